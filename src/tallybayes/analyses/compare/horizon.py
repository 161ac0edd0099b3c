"""Removal of the times after the last look, so that later data cannot change a verdict."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tallybayes.analyses.common.notes import make_exclusion_notes
from tallybayes.analyses.common.tables import partition_groups
from tallybayes.analyses.compare.design import ComparisonDesign
from tallybayes.data.model.counts import CountData
from tallybayes.display.formatting import quote_label
from tallybayes.notes import Note
from tallybayes.numerics.base.ragged import find_run_offsets
from tallybayes.typing import BoolArray, IntArray


def find_groups_after_horizon(
    count_data: CountData, design: ComparisonDesign, units: IntArray, horizon: int
) -> BoolArray:
    """Return a mask of the groups after the time at which all arms of a partition reach `horizon`.

    `units` has one element per group of `count_data`.
    """
    time_ranks = _rank_times(count_data)
    arm_ranks = _find_horizon_ranks(design.group_arm_indices, time_ranks, units, horizon)
    last_ranks = np.maximum.reduceat(
        arm_ranks * design.counts.any(axis=1), design.partition_offsets
    )
    return np.asarray(time_ranks > last_ranks[design.group_partition_indices])


def find_groups_after_paired_horizon(
    count_data: CountData, design: ComparisonDesign, item_columns: Sequence[str], horizon: int
) -> BoolArray:
    """Return a mask of the groups after the time at which a partition shares `horizon` items."""
    time_ranks, partitions = _rank_times(count_data), design.group_partition_indices
    never = len(time_ranks)
    _, items = partition_groups(count_data.groups, [*design.within, *item_columns])
    cells, group_cells = np.unique(
        items * len(design.counts) + design.group_arm_indices, return_inverse=True
    )
    first_ranks = np.full(len(cells), never)
    np.minimum.at(
        first_ranks, group_cells, np.where(count_data.counts.any(axis=1), time_ranks, never)
    )
    offsets = find_run_offsets(cells // len(design.counts))
    item_partitions = design.partition_indices[cells[offsets[:-1]] % len(design.counts)]
    is_shared = np.diff(offsets) == design.partition_sizes[item_partitions]
    shared_ranks = np.maximum.reduceat(first_ranks, offsets[:-1])
    last_ranks = _find_horizon_ranks(item_partitions, shared_ranks, is_shared * 1, horizon, never)
    return np.asarray(time_ranks > last_ranks[partitions])


def remove_late_groups(
    count_data: CountData, design: ComparisonDesign, is_late: BoolArray
) -> tuple[ComparisonDesign, tuple[Note, ...]]:
    """Return `design` without the counts of the groups in `is_late`, and the note that says so."""
    arm_counts = design.sum_by_arm(count_data.counts * np.where(is_late, 0.0, 1)[:, None])
    reason = f"after the value of {quote_label(count_data.time)} at which the horizon was reached"
    notes = make_exclusion_notes(int(count_data.counts[is_late].sum()), "trial", reason)
    return replace(design, counts=arm_counts.astype(np.int64)), notes


def _rank_times(count_data: CountData) -> IntArray:
    return partition_groups(count_data.groups, [count_data.time or ""])[1]


def _find_horizon_ranks(
    series: IntArray, time_ranks: IntArray, units: IntArray, horizon: int, never: int | None = None
) -> IntArray:
    """Return the time rank at which each series' `units` reach `horizon`, or else `never`.

    `series` holds every index from 0. `never` defaults to the number of elements.
    """
    order = np.lexsort((time_ranks, series))
    series, cumulative_units = series[order], units[order].cumsum()
    offsets = find_run_offsets(series)[:-1]
    cumulative_units -= (cumulative_units - units[order])[offsets][series]
    ranks = np.where(cumulative_units >= horizon, time_ranks[order], never or len(series))
    return np.minimum.reduceat(ranks, offsets)
