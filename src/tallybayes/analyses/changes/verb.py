"""The `changes` verb: change point detection, with a verdict per group and a row per segment."""

from typing import NamedTuple, Unpack

import numpy as np
import polars as pl

from tallybayes.analyses.changes.detection import Detection, detect_changes
from tallybayes.analyses.changes.result import Changes
from tallybayes.analyses.common.multiple_testing import Correction, validate_correction
from tallybayes.analyses.common.priors import JEFFREYS_CONCENTRATION, Prior, resolve_prior
from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.result import build_base_fields
from tallybayes.analyses.common.tables import (
    ColumnValues,
    build_count_columns,
    build_result_table,
    count_reported_categories,
    repeat_rows,
    sum_trials,
)
from tallybayes.analyses.common.verdicts import Verdict, build_verdict_table
from tallybayes.data.limits import check_cell_count
from tallybayes.data.loading import load_sequence
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.sequences import CountSequence
from tallybayes.data.options import DataInput, DataOptions
from tallybayes.errors import InputError
from tallybayes.numerics.base.ragged import compute_sorted_union, find_run_offsets
from tallybayes.numerics.changepoints.cumulative_counts import (
    CumulativeCounts,
    PrefixSums,
    accumulate_counts,
    accumulate_trials,
)
from tallybayes.numerics.changepoints.localization import compute_location_intervals
from tallybayes.numerics.quantiles.beta import compute_beta_interval
from tallybayes.numerics.special.dirichlet import sum_other_categories
from tallybayes.typing import FloatArray, IntArray
from tallybayes.validation import compute_tail_probability

MAX_CATEGORIES = 200

# Above this concentration, the default prior alone would make an outage too improbable to detect.
_MAX_LIGHT_TAILED_CONCENTRATION = 10
_TIME_COLUMNS = {
    "start": "start_time",
    "end": "end_time",
    "start_lower": "start_lower_time",
    "start_upper": "start_upper_time",
}


def changes(
    data: DataInput,
    *,
    prior: Prior = None,
    level: float = 0.95,
    correction: Correction = "fdr",
    **options: Unpack[DataOptions],
) -> Changes:
    """Did the rate change, and when?

    Example: tallybayes changes tests.csv --outcome result --by test --time run

    Args:
        data: Ordered outcomes or totals: a file, a data frame, a sequence, or a tally with time.
        prior: The prior of each segment. Default: Jeffreys for its rate, and for the search a
            weak prior centered on the group's overall rate.
        level: The probability of each credible interval. A change requires a Bayes factor of
            at least 1 / (1 - level).
        correction: With several groups, fdr controls the false discovery rate, and none judges
            each group alone.
    """
    tail_probability = compute_tail_probability(level)
    validate_correction(correction)
    count_data = load_sequence(data, options, sum_by_time=True)
    sequence = count_data.sequence
    assert sequence is not None
    # A group is empty if all of its rows were dropped.
    nonempty_groups = np.flatnonzero(np.diff(sequence.group_offsets))
    groups = count_data.groups[nonempty_groups] if count_data.groups.width else count_data.groups
    alpha = _resolve_search_prior(prior, count_data.counts[nonempty_groups])
    has_flat_component = (prior is None) & (alpha.max(axis=1) > _MAX_LIGHT_TAILED_CONCENTRATION)
    rate_prior = resolve_prior(prior, alpha.shape[1], default=JEFFREYS_CONCENTRATION)
    prefix_sums = _compute_prefix_sums(sequence, len(count_data.categories))
    offsets = compute_sorted_union(sequence.group_offsets)
    cumulative_counts = CumulativeCounts(prefix_sums, offsets, alpha.T, has_flat_component)
    times = None if sequence.time is None else sequence.columns[sequence.time]
    detection = detect_changes(
        cumulative_counts, times, level, correction, has_single_trials=sequence.counts is None
    )
    segments = _build_segment_table(
        count_data, groups, cumulative_counts, detection, rate_prior, tail_probability
    )
    return Changes(
        table=segments.table,
        verdicts=build_verdict_table(
            groups, detection.segmentation.log_factor, {Verdict.CHANGED: detection.is_changed}
        ),
        dispersion=detection.dispersion if groups.width else float(detection.dispersion[0]),
        categories=None if count_data.is_rate else count_data.categories,
        quantity=Quantity.from_counts(count_data),
        correction=correction,
        _cumulative_counts=cumulative_counts,
        _times=times,
        _row_offsets=segments.row_offsets,
        _test_count=detection.test_count,
        _seasonality=detection.seasonality,
        _prior=rate_prior,
        _prior_dominated_count=segments.prior_dominated_count,
        by=tuple(groups.columns),
        **build_base_fields(count_data, level),
    )


def _resolve_search_prior(prior: Prior, counts: IntArray) -> FloatArray:
    """Return the concentrations that the search uses, of shape (group_count, category_count).

    By default, only the most frequent category has a concentration above 1. Centering on every
    proportion would let one rare category make the prior of all the others too concentrated.
    """
    if not 2 <= (category_count := counts.shape[1]) <= MAX_CATEGORIES:
        raise InputError(
            f"changes requires 2 to {MAX_CATEGORIES} categories, but the data has "
            f"{category_count:,}. Give success to analyze one outcome, or categories to list them.",
            "success",
        )
    if prior is not None:
        return np.broadcast_to(resolve_prior(prior, category_count), counts.shape)
    second_largest = np.sort(counts, axis=1)[:, -2:-1]
    return np.maximum((counts + 1) / (second_largest + 1), 1)


def _compute_prefix_sums(sequence: CountSequence, category_count: int) -> PrefixSums:
    check_cell_count(int(sequence.group_offsets[-1]), category_count)
    if sequence.counts is not None:
        return accumulate_counts(sequence.counts)
    assert sequence.codes is not None
    return accumulate_trials(sequence.codes, sequence.label_to_category, category_count)


class _SegmentTable(NamedTuple):
    table: pl.DataFrame
    row_offsets: IntArray
    """The first row of each group, followed by the number of rows."""
    prior_dominated_count: int
    """The number of segments with fewer trials than the total concentration of their prior."""


def _build_segment_table(
    count_data: CountData,
    groups: pl.DataFrame,
    cumulative_counts: CumulativeCounts,
    detection: Detection,
    prior: FloatArray,
    tail_probability: float,
) -> _SegmentTable:
    """Return one row per segment and reported category.

    The count columns come from `cumulative_counts`. A segment's posterior is `prior` plus its own
    effective counts.
    """
    changepoints = detection.segmentation.changepoints
    starts, ends, series_indices = cumulative_counts.find_segment_bounds(changepoints)
    reported_count = count_reported_categories(count_data)

    start_lower, start_upper = starts.copy(), starts.copy()
    later_segments = starts.searchsorted(changepoints)
    start_lower[later_segments], start_upper[later_segments] = compute_location_intervals(
        detection.segmentation.cumulative_counts, changepoints, tail_probability
    )
    positions = dict(zip(_TIME_COLUMNS, [starts, ends - 1, start_lower, start_upper], strict=True))
    series_offsets = cumulative_counts.offsets[series_indices]
    columns: dict[str, ColumnValues] = {
        name: (indices - series_offsets + 1).repeat(reported_count)
        for name, indices in positions.items()
    }
    if (sequence := count_data.sequence) and sequence.time is not None:
        times = sequence.columns[sequence.time]
        for name, indices in positions.items():
            columns[_TIME_COLUMNS[name]] = times[indices.repeat(reported_count)]
    counts = cumulative_counts.sum_counts(starts, ends).T.astype(np.int64)
    columns |= build_count_columns(count_data, counts[:, :reported_count], sum_trials(counts))

    posterior = prior + detection.effective_counts.sum_counts(starts, ends).T
    a = posterior[:, :reported_count].ravel()
    b = sum_other_categories(posterior)[:, :reported_count].ravel()
    lower, upper = compute_beta_interval(a, b, tail_probability)
    columns |= {"mean": a / (a + b), "lower": lower, "upper": upper}
    keys = repeat_rows(groups, np.bincount(series_indices) * reported_count)
    return _SegmentTable(
        table=build_result_table(keys, columns),
        row_offsets=find_run_offsets(series_indices) * reported_count,
        prior_dominated_count=int((prior.sum() > counts.sum(axis=1)).sum()),
    )
