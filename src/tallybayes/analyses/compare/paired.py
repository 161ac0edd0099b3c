"""Paired comparison of arms that ran the same items. Only discordant items separate the arms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tallybayes.analyses.common.effective_counts import compute_moment_terms
from tallybayes.analyses.common.shared_items import SharedItems, select_shared_items
from tallybayes.analyses.common.tables import partition_groups
from tallybayes.analyses.compare.design import ComparisonDesign, build_design
from tallybayes.analyses.compare.horizon import find_groups_after_paired_horizon, remove_late_groups
from tallybayes.analyses.compare.posteriors import initialize_statistics
from tallybayes.analyses.compare.statistics import (
    ComparisonOptions,
    ComparisonStatistics,
    MethodDiagnostics,
    MethodResult,
)
from tallybayes.data.design import DesignData
from tallybayes.data.model.grouping import Grouping
from tallybayes.display.formatting import format_count_with_noun, format_labels
from tallybayes.errors import InputError
from tallybayes.numerics.base.parallel import run_in_blocks
from tallybayes.numerics.base.ragged import compute_offsets
from tallybayes.numerics.contrasts.paired import (
    DRAW_COUNT,
    compute_paired_contrast_quantiles,
    compute_paired_p_best_and_loss,
    compute_paired_p_within_margin,
    compute_sample_quantiles,
    sample_paired_rates,
)
from tallybayes.numerics.hypothesis.paired import PairedEvidence, compute_paired_terms
from tallybayes.typing import FloatArray, IntArray

MAX_PAIRED_ARMS = 2000
"""Bounds memory: the posterior draws of all the arms of a partition are held at once."""

_SUM_COUNT = 7  # The rows of `PairedEvidence.sums`.
_EXACT_BLOCK_SIZE = 256  # Partitions per block, so that their quadrature nodes stay in cache.
_SAMPLING_BLOCK_SIZE = 4  # Partitions per block.


@dataclass(frozen=True, eq=False)
class _ItemBucket:
    """The items with trials from every arm, for one bucket of equally sized partitions."""

    arm_indices: IntArray
    """Of shape (partition_count, partition_size)."""
    item_offsets: IntArray
    """Partition p has the items `item_offsets[p]:item_offsets[p + 1]`."""
    scores: FloatArray
    """Mean outcomes, of shape (item_count, partition_size)."""

    def sum_by_partition(self, values: FloatArray) -> FloatArray:
        """Sum `values` over each partition's items."""
        return np.add.reduceat(values, self.item_offsets[:-1])


def compare_paired_arms(data: DesignData, options: ComparisonOptions) -> MethodResult:
    """Compare the arms item by item. Each item has weight 1, whatever its number of trials."""
    count_data, item_columns, metric = data.count_data, data.pair, options.metric
    design, notes = build_design(data, options.baseline, metric), count_data.typed_notes
    group_counts = count_data.counts
    if count_data.time and (horizon := options.stopping_rule.horizon):
        is_late = find_groups_after_paired_horizon(count_data, design, item_columns, horizon)
        design, horizon_notes = remove_late_groups(count_data, design, is_late)
        group_counts, notes = group_counts * ~is_late[:, None], notes + horizon_notes
    shared_items = _select_items(data, design, group_counts)
    buckets = list(_iter_buckets(shared_items, design))
    moments = np.empty((len(design.counts), 3))
    for items in buckets:
        terms = np.moveaxis(compute_moment_terms(items.scores), 0, -1)
        moments[items.arm_indices] = items.sum_by_partition(terms)
    counts = moments[:, :2]
    statistics = initialize_statistics(design, counts, options, moments)
    sums = np.empty((_SUM_COUNT, len(design.treatment_indices)))
    uses_sampling = False
    for items in buckets:
        uses_sampling |= _fill_bucket_statistics(statistics, sums, design, items, options)
    # Arms with identical scores are exchangeable; quadrature and draws leave a rounding error.
    is_identical = sums[2] == 0
    statistics.contrast_quantiles[:, 0, is_identical] = 0
    statistics.p_beats_baseline[is_identical] = 0.5

    item_counts = statistics.effective_trials.round().astype(np.int64)
    sentences = [
        f"The groups are compared item by item, on {'up to ' if design.within else ''}"
        f"{format_count_with_noun(int(item_counts.max()), 'value')} of "
        f"{format_labels(item_columns)}."
    ]
    if uses_sampling:
        sentences.append(
            f"Chances come from a fixed set of {DRAW_COUNT:,} draws, so they may be off by up to a "
            "point. The verdicts and their intervals use no draws."
        )
    notes += shared_items.notes
    columns = [pl.Series("items", item_counts)]
    if not metric.reduction.is_mean:
        columns.append(pl.Series("cluster_mean", statistics.observed_rates))
        sentences.insert(1, f"An item's value is {metric.reduction.describe_value()}.")
    diagnostics = MethodDiagnostics(tuple(sentences), notes, tuple(columns))
    return MethodResult(design, statistics, PairedEvidence(sums), item_counts, diagnostics)


def _select_items(data: DesignData, design: ComparisonDesign, counts: IntArray) -> SharedItems:
    """Return the shared items of `counts`, which has one row per group of `data`."""
    if (max_arm_count := design.partition_sizes.max()) > MAX_PAIRED_ARMS:
        raise InputError(
            f"pair supports at most {MAX_PAIRED_ARMS:,} groups, but there are {max_arm_count:,}. "
            "Check that by and pair are not swapped. For more groups, use rank.",
            parameter="pair",
        )
    cells, cell_arms = data.count_data.groups, design.group_arm_indices
    if cells.width > len(key_columns := [*design.label_columns, *data.pair]):  # Sum over times.
        cells, cell_indices = partition_groups(cells, key_columns)
        counts = Grouping(cells, cell_indices).sum_by_group(counts)
        cell_arms = np.empty(cells.height, dtype=np.int64)
        cell_arms[cell_indices] = design.group_arm_indices
    return select_shared_items(
        replace(data, count_data=replace(data.count_data, groups=cells, counts=counts)),
        design.metric.quantity,
        cell_arms,
        design.partition_indices,
        lambda partition: design.format_arm_partition(int(design.partition_offsets[partition])),
    )


def _iter_buckets(items: SharedItems, design: ComparisonDesign) -> Iterator[_ItemBucket]:
    """Yield the shared items of each bucket of `design`."""
    sizes = design.partition_sizes
    for partitions, arm_indices in design.iter_buckets():
        size = arm_indices.shape[1]
        scores = items.values[(sizes == size).repeat(items.item_counts * sizes)].reshape(-1, size)
        yield _ItemBucket(arm_indices, compute_offsets(items.item_counts[partitions]), scores)


def _fill_bucket_statistics(
    statistics: ComparisonStatistics,
    sums: FloatArray,
    design: ComparisonDesign,
    items: _ItemBucket,
    options: ComparisonOptions,
) -> bool:
    """Fill in `statistics` and `sums` for one bucket, and return whether it required sampling."""
    arm_indices, scores = items.arm_indices, items.scores
    partition_count, partition_size = arm_indices.shape
    first_arms = arm_indices[:, 0]
    baseline_positions = design.baseline_indices[design.partition_indices[first_arms]] - first_arms
    is_treatment = np.arange(partition_size) != baseline_positions[:, None]
    contrasts = design.treatment_indices.searchsorted(arm_indices[is_treatment])
    contrasts = contrasts.reshape(partition_count, -1)

    item_baselines = baseline_positions.repeat(np.diff(items.item_offsets))
    baseline_scores = scores[np.arange(len(scores)), item_baselines, None]
    offset = design.metric.lift_offset
    all_terms = compute_paired_terms(baseline_scores + offset, scores - baseline_scores)
    for row, terms in enumerate(all_terms):
        totals = np.broadcast_to(items.sum_by_partition(terms), is_treatment.shape)
        sums[row, contrasts.ravel()] = totals[is_treatment]

    # Two arms with binary scores reduce to a 2 × 2 table, which requires no sampling.
    is_exact = ~items.sum_by_partition(scores % 1).any(axis=1) & (
        partition_size == 2 and not offset
    )
    if is_exact.any():
        joint_successes = items.sum_by_partition(scores.prod(axis=1))[is_exact]
        _fill_exact_statistics(statistics, design, contrasts[is_exact, 0], joint_successes, options)
    sampled_partitions = (~is_exact).nonzero()[0]

    def compute_block(block: slice) -> None:
        for partition in sampled_partitions[block]:
            _fill_sampled_statistics(
                statistics,
                contrasts[partition],
                arm_indices[partition],
                baseline_positions[partition],
                scores[items.item_offsets[partition] : items.item_offsets[partition + 1]],
                -1 if design.is_lower_better[first_arms[partition]] else 1,
                options,
            )

    run_in_blocks(compute_block, len(sampled_partitions), _SAMPLING_BLOCK_SIZE)
    return len(sampled_partitions) > 0


def _fill_exact_statistics(
    statistics: ComparisonStatistics,
    design: ComparisonDesign,
    contrasts: IntArray,
    joint_successes: FloatArray,
    options: ComparisonOptions,
) -> None:
    """Fill in two-arm partitions, given the number of items on which both arms succeeded."""
    arm_indices = design.contrast_indices[:, contrasts]
    baseline_counts, treatment_counts = statistics.counts[arm_indices]
    cell_counts = [
        joint_successes,
        baseline_counts[:, 0] - joint_successes,
        treatment_counts[:, 0] - joint_successes,
        baseline_counts[:, 1] - treatment_counts[:, 0] + joint_successes,
    ]
    # The Dirichlet prior has two independent outcomes at the prior mean, so that each arm's
    # marginal prior is the Beta prior.
    prior = options.prior
    concentrations = cell_counts + np.outer(prior, prior).reshape(4, 1) / prior.sum()
    # Reversing the cells exchanges success and failure.
    gain_cells = np.where(
        design.is_lower_better[arm_indices[0]], concentrations[::-1], concentrations
    )
    p_best, statistics.expected_loss[arm_indices] = compute_paired_p_best_and_loss(gain_cells)
    statistics.p_best[arm_indices], statistics.p_beats_baseline[contrasts] = p_best, p_best[1]

    def compute_block(block: slice) -> None:
        statistics.contrast_quantiles[..., contrasts[block]] = compute_paired_contrast_quantiles(
            concentrations[:, block], options.tail_probability
        )
        if (margin := options.scaled_margin) is not None:
            statistics.p_within_margin[contrasts[block]] = compute_paired_p_within_margin(
                concentrations[:, block], margin
            )

    run_in_blocks(compute_block, len(contrasts), _EXACT_BLOCK_SIZE)


def _fill_sampled_statistics(
    statistics: ComparisonStatistics,
    contrasts: IntArray,
    arm_indices: IntArray,
    baseline_position: int,
    scores: FloatArray,
    sign: int,
    options: ComparisonOptions,
) -> None:
    """Fill in one partition from posterior draws.

    `baseline_position` indexes `arm_indices`, and `sign` is -1 if lower is better.
    """
    rates = sample_paired_rates(scores, options.prior)
    tail = options.tail_probability
    # The Beta interval is exact only for an arm whose scores are all 0 or 1.
    is_fractional = (scores % 1).any(axis=0)
    rate_quantiles = compute_sample_quantiles(rates[is_fractional], tail)
    statistics.rate_bounds[:, arm_indices[is_fractional]] = rate_quantiles[1:]

    losses = abs((rates.max(axis=0) if sign > 0 else rates.min(axis=0)) - rates)
    is_best = losses == 0
    statistics.p_best[arm_indices] = (is_best / is_best.sum(axis=0)).mean(axis=1)
    statistics.expected_loss[arm_indices] = losses.mean(axis=1)

    baseline_rates = rates[baseline_position]
    differences = np.delete(rates, baseline_position, axis=0) - baseline_rates
    statistics.p_beats_baseline[contrasts] = (1 + sign * np.sign(differences).mean(axis=1)) / 2
    difference_quantiles, lift_quantiles = statistics.contrast_quantiles
    difference_quantiles[:, contrasts] = compute_sample_quantiles(differences, tail)
    lift_quantiles[:, contrasts] = compute_sample_quantiles(
        differences / (baseline_rates + (options.metric.lift_offset or 1e-300)), tail
    )
    if (margin := options.scaled_margin) is not None:
        statistics.p_within_margin[contrasts] = (abs(differences) < margin).mean(axis=1)
