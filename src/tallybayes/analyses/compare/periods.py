"""The arms' allocation over time: overlap, periods and changes of mix.

Throughout, `partitions` holds each time's partition index, in ascending order, and `trials` holds
the units of each time and arm, in time order within a partition.
"""

import numpy as np
import polars as pl
lazy import scipy

from tallybayes.analyses.common.effective_counts import divide_or_zero, sum_by_partition
from tallybayes.numerics.base.ragged import find_run_offsets
from tallybayes.typing import BoolArray, FloatArray, IntArray

MIN_TRIALS_PER_PERIOD = 30
"""Consecutive times are merged into a period until each arm has this many trials."""

_MIN_OVERLAP_FRACTION = 0.25  # Of some arm's trials. Less is the changeover of a before/after test.
_MIX_SIGNIFICANCE_LEVEL = 0.01
_MIX_BLOCK_COUNTS = (4, 64)  # Few blocks detect a slow ramp, and many a short imbalance.
_MIN_EXPECTED_TRIALS = 5  # Of the smallest arm in a block, for the χ² approximation.
_MAX_DISPERSION_BLOCKS = 60
_MIN_DAY_COUNT = 2


def find_overlap(partitions: IntArray, trials: IntArray) -> tuple[BoolArray, BoolArray]:
    """Return a mask of the times to retain, and one of the partitions whose arms overlap in time.

    An arm is inactive over a run of times without trials if its overall allocation predicts at
    least `MIN_TRIALS_PER_PERIOD` there. Merging that run into an adjacent period would compare the
    arms at different times. A partition keeps all its times if masking would reduce an arm to
    fewer than `MIN_TRIALS_PER_PERIOD` trials.
    """
    arm_totals, time_totals = sum_by_partition(trials, partitions), trials.sum(axis=1)
    allocations = arm_totals / np.maximum(arm_totals.sum(axis=1, keepdims=True), 1)
    is_active = np.ones(len(partitions), dtype=bool)
    for is_absent, allocation in zip((trials == 0).T, allocations.T, strict=True):
        run_offsets = find_run_offsets(partitions, is_absent)
        run_totals = np.add.reduceat(time_totals, run_offsets[:-1]).repeat(np.diff(run_offsets))
        expected_trials = run_totals * allocation[partitions]
        is_active &= ~is_absent | (expected_trials < MIN_TRIALS_PER_PERIOD)
    active_totals = sum_by_partition(trials * is_active[:, None], partitions)
    is_too_small = ((active_totals < MIN_TRIALS_PER_PERIOD) & (arm_totals > 0)).any(axis=1)
    has_overlap = (active_totals > _MIN_OVERLAP_FRACTION * arm_totals).any(axis=1)
    return is_active | is_too_small[partitions], has_overlap & ~is_too_small


def find_period_offsets(partitions: IntArray, trials: IntArray) -> IntArray:
    """Return the index of each period's first time, for `MIN_TRIALS_PER_PERIOD` in every arm."""
    partition_offsets, time_count = find_run_offsets(partitions), len(partitions)
    partition_stops = partition_offsets[1:][partitions]
    period_stops = np.arange(1, time_count + 1)  # Exclusive end of a period starting at each time.
    has_trials = sum_by_partition(trials, partitions) > 0
    for arm_trials, arm_has_trials in zip(trials.T, has_trials.T, strict=True):
        cumulative_trials = np.cumulative_sum(arm_trials, include_initial=True)
        arm_stops = cumulative_trials.searchsorted(cumulative_trials[:-1] + MIN_TRIALS_PER_PERIOD)
        period_stops = np.maximum(period_stops, arm_stops * arm_has_trials[partitions])
    # A remainder below the minimum joins the preceding period. Index `time_count` is a sentinel.
    is_valid_start = np.append(period_stops <= partition_stops, False)
    successors = np.where(period_stops < partition_stops, period_stops, time_count)
    successors, offsets = np.append(successors, time_count), partition_offsets[:-1]
    # Pointer doubling: each iteration doubles the number of known offsets.
    while (new_offsets := (candidates := successors[offsets])[is_valid_start[candidates]]).size:
        offsets, successors = np.concatenate([offsets, new_offsets]), successors[successors]
    return np.sort(offsets)


def detect_mix_changes(partitions: IntArray, trials: IntArray) -> BoolArray:
    """Return a mask of the partitions whose allocation varies over time by more than chance.

    Formula: Pearson's χ² test of arms × blocks of consecutive times, at two block sizes.
    """
    arm_totals = sum_by_partition(trials, partitions)
    allocations = divide_or_zero(arm_totals, arm_totals.sum(axis=1, keepdims=True))
    smallest_totals = arm_totals.min(axis=1, initial=arm_totals.max(), where=arm_totals > 0)
    has_changed = np.zeros(len(arm_totals), dtype=bool)
    for max_block_count in _MIX_BLOCK_COUNTS:
        block_counts = np.clip(smallest_totals // _MIN_EXPECTED_TRIALS, 1, max_block_count)
        offsets = find_run_offsets(partitions, _assign_blocks(partitions, trials, block_counts))
        observed, block_partitions = np.add.reduceat(trials, offsets[:-1]), partitions[offsets[:-1]]
        expected = observed.sum(axis=1, keepdims=True) * allocations[block_partitions]
        terms = divide_or_zero((observed - expected) ** 2, expected).sum(axis=1)
        freedom = np.bincount(block_partitions, observed.any(axis=1)) - 1
        freedom *= np.count_nonzero(arm_totals, axis=1) - 1
        p_values = scipy.special.chdtrc(freedom.clip(1), np.bincount(block_partitions, terms))
        has_changed |= p_values * len(_MIX_BLOCK_COUNTS) < _MIX_SIGNIFICANCE_LEVEL
    return has_changed


def assign_dispersion_blocks(partitions: IntArray, trials: IntArray, days: IntArray) -> IntArray:
    """Return each period's block index, ascending from 0.

    Noise that persists over many short periods is visible only in their sum. A block is therefore
    a whole number of `days`, unless the partition has too few, and the blocks are few.
    """
    day_starts = find_run_offsets(partitions, days)[:-1]
    has_few_days = np.bincount(partitions[day_starts]) < _MIN_DAY_COUNT
    is_candidate = has_few_days[partitions]
    is_candidate[day_starts] = True
    starts = is_candidate.nonzero()[0]
    block_counts = np.full(len(has_few_days), _MAX_DISPERSION_BLOCKS)
    blocks = _assign_blocks(partitions[starts], np.add.reduceat(trials, starts), block_counts)
    is_start = np.zeros(len(partitions), dtype=bool)
    is_start[starts[find_run_offsets(partitions[starts], blocks)[:-1]]] = True
    return is_start.cumsum() - 1


def convert_to_days(times: pl.Series) -> IntArray:
    """Return the day number of each timestamp, or 0 throughout if `times` has another type."""
    if times.dtype != pl.Datetime:
        return np.zeros(len(times), dtype=np.int64)
    return times.dt.date().cast(pl.Int64).fill_null(0).to_numpy()


def _assign_blocks(
    partitions: IntArray, trials: IntArray, block_counts: FloatArray | IntArray
) -> IntArray:
    """Return each time's index among its partition's `block_counts` blocks of equal trials."""
    totals = trials.sum(axis=1)
    midpoints = totals.cumsum() - totals / 2
    partition_totals = sum_by_partition(totals, partitions)
    midpoints -= (partition_totals.cumsum() - partition_totals)[partitions]
    return (midpoints * divide_or_zero(block_counts, partition_totals)[partitions]).astype(np.int64)
