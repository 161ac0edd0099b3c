"""Comparison of independent arms: clusters, strata and overdispersion give effective counts."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from tallybayes.analyses.common.effective_counts import (
    compute_effective_counts,
    compute_pooling_scales,
    compute_unit_moments,
    compute_weight_variance_ratios,
    count_units,
    normalize_moments,
)
from tallybayes.analyses.common.notes import make_exclusion_notes
from tallybayes.analyses.compare.design import ComparisonDesign, build_design
from tallybayes.analyses.compare.dispersion import (
    Dispersion,
    PearsonSums,
    compute_row_sums,
    estimate_dispersion,
)
from tallybayes.analyses.compare.dispersion_sentences import (
    describe_heterogeneity,
    describe_precaution,
    describe_row_dispersion,
)
from tallybayes.analyses.compare.horizon import find_groups_after_horizon, remove_late_groups
from tallybayes.analyses.compare.metric import Metric
from tallybayes.analyses.compare.periods import MIN_TRIALS_PER_PERIOD
from tallybayes.analyses.compare.posteriors import compute_independent_statistics
from tallybayes.analyses.compare.statistics import (
    ComparisonOptions,
    MethodDiagnostics,
    MethodResult,
)
from tallybayes.analyses.compare.stratified import Stratification, stratify_arms
from tallybayes.data.design import DesignData
from tallybayes.data.model.counts import CountData
from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError
from tallybayes.notes import Note
from tallybayes.numerics.hypothesis.two_sample import TwoSampleEvidence
from tallybayes.typing import BoolArray, FloatArray, IntArray

_MIN_RANDOM_STRATA = 7
"""Fewer strata are fixed categories, such as devices: a gap that varies with them is not noise."""
_WEIGHT_SENTENCE = (
    "The rows are weighted. Unequal weights carry less information, and the intervals allow for it."
)


@dataclass(eq=False)
class _Arms:
    """The arms of one split of the data. Each adjustment updates the fields in place."""

    count_data: CountData
    design: ComparisonDesign
    split_columns: tuple[str, ...]
    group_sums: FloatArray
    """Each group's input to `normalize_moments`."""
    group_units: IntArray
    unit_name: str
    moments: FloatArray | None = None
    """Each arm's moments if they are stratified."""
    dispersion: Dispersion | None = None
    precaution: str = ""
    sentences: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def from_data(cls, data: DesignData, options: ComparisonOptions) -> Self:
        """Return the unadjusted arms of `data`."""
        count_data, metric = data.count_data, options.metric
        split_columns = data.strata or ((count_data.time,) if count_data.time else ())
        design = build_design(data, options.baseline, metric)
        sums = compute_unit_moments(
            count_data.counts, data.clusters, metric.scores, metric.reduction
        )
        units = count_units(sums)
        if (weights := count_data.weights) is not None:
            moments = compute_unit_moments(weights.sums, None, metric.scores)
            ratios = compute_weight_variance_ratios(weights.map_arrays(design.sum_by_arm))
            squared_sums = weights.squared_sums.sum(axis=1) * ratios[design.group_arm_indices]
            sums = np.column_stack([moments, squared_sums])
        unit_name = "cluster" if data.cluster else "trial"
        return cls(count_data, design, split_columns, sums, units, unit_name)

    @property
    def is_time(self) -> bool:
        """Whether the split is by time."""
        return self.count_data.time in self.split_columns

    def compute_pooled_moments(self) -> FloatArray:
        """Return each arm's moments without stratification."""
        return normalize_moments(self.design.sum_by_arm(self.group_sums))

    def compute_stratification(self) -> Stratification:
        """Return the arms' averages over the split."""
        return stratify_arms(
            self.count_data, self.design, self.split_columns, self.group_sums, self.group_units
        )


def compare_independent_arms(data: DesignData, options: ComparisonOptions) -> MethodResult:
    """Compare arms that have different units."""
    arms, metric = _Arms.from_data(data, options), options.metric
    if arms.split_columns:
        if arms.count_data.time and (horizon := options.stopping_rule.horizon):
            _truncate_at_horizon(arms, horizon)
        _apply_split(arms, options)
    else:
        arms = _apply_inferred_splits(arms, data, options)

    design, pooled_moments = arms.design, arms.compute_pooled_moments()
    moments = pooled_moments if arms.moments is None else arms.moments
    counts = compute_effective_counts(moments)
    unit_counts = np.bincount(design.group_arm_indices, arms.group_units).astype(np.int64)
    is_weighted, columns, max_ratio = arms.count_data.weights is not None, [], None
    if data.cluster:
        cluster_means = pooled_moments[:, 0] / np.where(unit_counts, unit_counts, np.nan)
        columns.append(pl.Series("clusters", unit_counts))
        columns.append(pl.Series("cluster_mean", metric.convert_rates(cluster_means)))
        arms.sentences.insert(0, _describe_clusters(data.cluster, metric))
    if is_weighted:
        arms.sentences.insert(0, _WEIGHT_SENTENCE)
    divisors, variances = np.ones(1), None
    if (dispersion := arms.dispersion) is not None:
        divisors, max_ratio = dispersion.divisors[:, None], float(dispersion.ratios.max()) or None
        counts = counts / divisors
        variances = dispersion.compute_contrast_variances(counts, design, options.stopping_rule)
    if is_adjusted := bool(data.cluster or arms.split_columns or max_ratio or is_weighted):
        columns.append(pl.Series("effective_trials", counts.sum(axis=1)))
    is_scored = metric.scores is not None and not metric.has_categories
    score_moments = moments / divisors if is_scored else None
    statistics = compute_independent_statistics(design, counts, options, score_moments)
    cells = counts.T.take(design.contrast_indices, axis=1)
    if data.cluster or is_scored:
        cells *= compute_pooling_scales(moments[design.contrast_indices])
    evidence = TwoSampleEvidence(cells.reshape(4, -1), metric.lift_offset)
    notes = (*arms.count_data.typed_notes, *arms.notes)
    diagnostics = MethodDiagnostics(
        tuple(arms.sentences), notes, tuple(columns), max_ratio, is_adjusted, arms.precaution
    )
    return MethodResult(design, statistics, evidence, unit_counts, diagnostics, variances)


def _truncate_at_horizon(arms: _Arms, horizon: int, mask: BoolArray | None = None) -> None:
    """Remove the times after the last look from the partitions in `mask`. Default: all."""
    is_late = find_groups_after_horizon(arms.count_data, arms.design, arms.group_units, horizon)
    if mask is not None:
        is_late &= mask[arms.design.group_partition_indices]
    arms.group_sums[is_late], arms.group_units[is_late] = 0, 0
    arms.design, notes = remove_late_groups(arms.count_data, arms.design, is_late)
    arms.notes += notes


def _apply_split(arms: _Arms, options: ComparisonOptions) -> None:
    """Stratify every partition by the given `strata` or `time`."""
    design, strata = arms.design, arms.compute_stratification()
    is_arm_dropped = ~strata.moments.any(axis=1) & design.counts.any(axis=1)
    if is_arm_dropped.any():
        raise InputError(
            f"No value of {format_labels(arms.split_columns)} has trials from every group"
            f"{design.format_arm_partition(int(is_arm_dropped.argmax()))}, so no stratum can be "
            "compared. Give coarser strata, or select fewer groups with where.",
            parameter="time" if arms.is_time else "strata",
        )
    _apply_stratification(arms, strata, np.ones(len(design.partition_sizes), dtype=bool))
    dispersion = estimate_dispersion(strata.heterogeneity, design, options)
    is_temporal = any(
        arms.count_data.groups[name].dtype.is_temporal() for name in arms.split_columns
    )
    is_noise = (strata.stratum_counts >= _MIN_RANDOM_STRATA) | arms.is_time | is_temporal
    arms.dispersion = dispersion.select_partitions(is_noise, None, design)._replace(
        ratios=dispersion.ratios
    )
    arms.sentences += describe_heterogeneity(
        arms.split_columns, dispersion.ratios, is_noise[design.partition_indices]
    )
    arms.precaution = describe_precaution(arms.split_columns, is_inferred_segment=False)


def _apply_inferred_splits(pooled: _Arms, data: DesignData, options: ComparisonOptions) -> _Arms:
    """Return the arms by period if some partition's mix changed over time, else `pooled`.

    Variation that the arms share cancels in a contrast. A partition's overdispersion is therefore
    that of its gap between periods, or else between segments, and only otherwise that of its rows.
    """
    arms, design = pooled, pooled.design
    measures: list[tuple[tuple[str, ...], PearsonSums, BoolArray]] = []
    unbalanced_columns: tuple[str, ...] = ()
    if timed := _stratify_inferred_split(data.by_period, design, options):
        candidate, strata = timed
        if (is_confounded := strata.has_overlap & strata.has_mix_change).any():
            arms = candidate
            if horizon := options.stopping_rule.horizon:
                _truncate_at_horizon(arms, horizon, is_confounded)
                strata = arms.compute_stratification()
            _apply_stratification(arms, strata, is_confounded)
        has_periods = strata.has_overlap & (strata.stratum_counts > 1)
        measures.append(
            (candidate.split_columns, strata.heterogeneity, is_confounded | has_periods)
        )
    if segmented := _stratify_inferred_split(data.by_segment, design, options):
        candidate, strata = segmented
        # Under a different mix, the variation between the rows does enter the pooled contrast.
        is_shared = (strata.stratum_counts > 1) & ~strata.has_mix_change
        unbalanced_columns = candidate.split_columns if strata.has_mix_change.any() else ()
        measures.append((candidate.split_columns, strata.heterogeneity, is_shared))
    is_unmeasured = np.ones(len(design.partition_sizes), dtype=bool)
    if data.rows is not None and data.rows.multiplicities.sum() > len(design.counts):
        row_sums = compute_row_sums(data.rows, design, pooled.compute_pooled_moments())
        measures.append(((), row_sums, is_unmeasured))
    for columns, sums, is_applicable in measures:
        mask, is_unmeasured = is_applicable & is_unmeasured, ~is_applicable & is_unmeasured
        if not mask.any():
            continue
        dispersion = estimate_dispersion(sums, design, options)
        arms.dispersion = dispersion.select_partitions(mask, arms.dispersion, design)
        arm_mask = mask[design.partition_indices]
        ratios = dispersion.ratios * arm_mask
        if columns:
            arms.sentences += describe_heterogeneity(columns, ratios, arm_mask)
        else:
            arms.sentences += describe_row_dispersion(ratios, unbalanced_columns)
        arms.precaution = arms.precaution or describe_precaution(
            columns, is_inferred_segment=data.by_period is None and bool(columns)
        )
    return arms


def _stratify_inferred_split(
    data: DesignData | None, design: ComparisonDesign, options: ComparisonOptions
) -> tuple[_Arms, Stratification] | None:
    """Return the arms of `data` and their stratification, or None unless they match `design`."""
    if data is not None:
        with suppress(InputError):  # An inferred column must never cause an error.
            arms = _Arms.from_data(data, options)
            if arms.design.keys.equals(design.keys):
                return arms, arms.compute_stratification()
    return None


def _apply_stratification(arms: _Arms, strata: Stratification, mask: BoolArray) -> None:
    """Use the stratified moments for the partitions in `mask`, and describe the strata."""
    design, column_names = arms.design, format_labels(arms.split_columns)
    pooled_moments = arms.compute_pooled_moments()
    arms.moments = np.where(mask[design.partition_indices, None], strata.moments, pooled_moments)
    if (stratum_count := int(strata.stratum_counts[mask].max())) > 1:
        scope = "" if mask.all() else f"In {mask.sum():,} of the {len(mask):,} contests, "
        sentence = (
            f"{scope}{'the' if scope else 'The'} groups are compared within "
            f"{'up to ' if design.within else ''}{stratum_count:,} "
            f"{'periods' if arms.is_time else 'values'} of {column_names}, so that a different mix "
            "cannot mislead. The rates give every group the same mix."
        )
    elif arms.is_time:
        sentence = (
            f"There are no two periods of {column_names} in which every group has "
            f"{MIN_TRIALS_PER_PERIOD} {arms.unit_name}s, so a drift over time could pass for a "
            "difference between the groups."
        )
    else:
        sentence = f"Only one value of {column_names} has trials from every group."
    arms.sentences.append(sentence)
    arms.notes += make_exclusion_notes(
        int(strata.dropped_unit_counts[mask].sum()),
        arms.unit_name,
        f"at values of {column_names} where some group has none",
    )


def _describe_clusters(column: str, metric: Metric) -> str:
    noun, reduction = metric.quantity.noun, metric.reduction
    start = f"Each value of {format_labels([column])} counts once, however many trials it has"
    if reduction.is_mean:
        return f"{start}: a group's {noun} is the average of their {noun}s."
    return f"{start}, by {reduction.describe_value()}. A group's {noun} is the average."
