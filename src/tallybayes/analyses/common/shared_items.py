"""Selection of the items of `pair` that every group of a partition has tried."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallybayes.analyses.common.effective_counts import compute_unit_values
from tallybayes.analyses.common.notes import make_exclusion_notes
from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.tables import partition_groups, sum_trials
from tallybayes.data.design import DesignData
from tallybayes.display.formatting import format_group_name, format_labels
from tallybayes.errors import InputError
from tallybayes.notes import Note
from tallybayes.numerics.base.ragged import compute_offsets
from tallybayes.typing import FloatArray, IntArray


class SharedItems(NamedTuple):
    """The cells of the shared items, sorted by partition, then by item, then by group."""

    cell_indices: IntArray
    values: FloatArray
    """Each cell's value, as `compute_unit_values` defines it."""
    item_counts: IntArray
    """The number of shared items in each partition."""
    notes: tuple[Note, ...]
    """A note on the excluded items, if there are any."""


def select_shared_items(
    data: DesignData,
    quantity: Quantity,
    cell_groups: IntArray,
    group_partitions: IntArray,
    format_partition: Callable[[int], str],
) -> SharedItems:
    """Return the shared items. Raise `InputError` if a partition has none, or one is too small.

    Args:
        data: Counts with at most one row, a cell, for each group and item.
        quantity: Defines the value of a cell, and the trials that it requires.
        cell_groups: The group index of each cell.
        group_partitions: The partition index of each group, ascending in the order of `within`.
        format_partition: Returns the suffix that names the partition with an index, for errors.
    """
    cells, counts = data.count_data.groups, data.count_data.counts
    items, cell_items = partition_groups(cells, [*data.within, *data.pair])
    partition_sizes, trials = np.bincount(group_partitions), sum_trials(counts)
    item_partitions = np.empty(items.height, dtype=np.int64)
    item_partitions[cell_items] = group_partitions[cell_groups]
    item_sizes = np.bincount(cell_items[trials > 0], minlength=items.height)
    is_shared = item_sizes == partition_sizes[item_partitions]
    item_counts = np.bincount(item_partitions[is_shared], minlength=len(partition_sizes))
    if not item_counts.all():
        raise InputError(
            f"No value of {format_labels(data.pair)} has trials from every group"
            f"{format_partition(int(item_counts.argmin()))}, so no item can be paired. Omit pair, "
            "or select groups that share items with where.",
            parameter="pair",
        )

    # A cell's sorted index is its item's offset plus its group's position in the partition.
    item_offsets = compute_offsets(item_sizes * is_shared)[:-1]
    item_offsets -= compute_offsets(partition_sizes)[item_partitions]
    shared_cells = is_shared[cell_items].nonzero()[0]
    cell_indices = np.empty_like(shared_cells)
    cell_indices[item_offsets[cell_items[shared_cells]] + cell_groups[shared_cells]] = shared_cells

    if quantity.reduction.subset_size:
        smallest = int(cell_indices[trials[cell_indices].argmin()])
        label = format_group_name(cells.row(smallest, named=True), data.pair)
        quantity.reduction.validate_unit_size(" / ".join(data.pair), label, int(trials[smallest]))
    shared_counts = counts.take(cell_indices, axis=0)
    values = compute_unit_values(shared_counts, quantity.scores, quantity.reduction)
    excluded_count = int(np.count_nonzero(item_sizes) - item_counts.sum())
    notes = make_exclusion_notes(excluded_count, "item", "that not every group tried")
    return SharedItems(cell_indices, values, item_counts, notes)
