"""Counts in order, and the operations that sort, concatenate and aggregate them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallybayes.typing import BoolArray, IntArray
lazy from tallybayes.data.model.density import check_matrix_size

NO_COLUMNS = pl.DataFrame()
MIN_BLOCK_ROWS_PER_GROUP = 4
"""Each block costs time for every group, so it must have at least this many rows per group."""
_BLOCK_ROW_COUNT = 1 << 20
_ROW_INDEX_BITS = 36
_ARRAY_FIELDS = ("group_indices", "codes", "counts", "positions")

type IndexArray = NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False, kw_only=True)
class CountSequence:
    """A sequence of steps, each of which holds one or more trials of one group.

    Exactly one of `codes` and `counts` is set. In `CountData.sequence`, the steps are sorted by
    group, and within a group by time.
    """

    labels: tuple[str, ...]
    """The outcome labels as the data spells them. Several may belong to one category."""
    label_to_category: IntArray
    """The category index of each label."""
    category_count: int
    codes: NDArray[np.unsignedinteger[Any]] | None = None
    """If each step is one trial: the index of its outcome in `labels`, in the smallest dtype."""
    counts: IntArray | None = None
    """If a step holds any number of trials: steps × categories."""
    group_indices: IndexArray | None = None
    """The group index of each step, or None if there are no group columns."""
    group_count: int = 1
    positions: IntArray | None = None
    """If `every` merged rows: the number of its group's rows up to the end of each step."""
    columns: pl.DataFrame = field(default_factory=lambda: NO_COLUMNS)
    """The time and the retained columns, from each step's last row. May have no columns."""
    time: str | None = None
    """The name of the time column in `columns`. Its values are parsed."""

    @classmethod
    def from_codes(
        cls,
        codes: NDArray[np.unsignedinteger[Any]],
        labels: tuple[str, ...],
        label_to_category: IntArray,
        category_count: int,
    ) -> Self:
        """Return the sequence of a single group in which each step is one trial."""
        return cls(
            codes=codes,
            labels=labels,
            label_to_category=label_to_category,
            category_count=category_count,
        )

    @property
    def step_count(self) -> int:
        """The number of steps in all groups."""
        values = self.counts if self.codes is None else self.codes
        assert values is not None
        return len(values)

    @cached_property
    def group_offsets(self) -> IntArray:
        """Group g has the steps from offset g to offset g + 1. Requires steps sorted by group."""
        if self.group_indices is None:
            return np.array([0, self.step_count])
        groups = np.arange(self.group_count, dtype=self.group_indices.dtype)
        return np.append(np.searchsorted(self.group_indices, groups), self.step_count)

    def select_steps(self, indices: IndexArray | slice) -> Self:
        """Return the steps at `indices`."""
        arrays = {name: getattr(self, name) for name in _ARRAY_FIELDS}
        selected = {name: array[indices] for name, array in arrays.items() if array is not None}
        columns = self.columns[indices] if self.columns.width else self.columns
        return replace(self, columns=columns, **selected)


def downcast_indices(indices: IndexArray, size: int) -> NDArray[np.unsignedinteger[Any]]:
    """Cast indices below `size` to the smallest unsigned dtype."""
    return indices.astype(np.min_scalar_type(max(size - 1, 0)), copy=False)


def encode_one_hot(
    category_indices: IndexArray, category_count: int, weights: IntArray | int = 1
) -> IntArray:
    """Return steps × categories for steps that each hold trials of a single category."""
    check_matrix_size(len(category_indices), category_count, len(category_indices))
    counts = np.zeros((len(category_indices), category_count), dtype=np.int64)
    counts[np.arange(len(category_indices)), category_indices] = weights
    return counts


def encode_single_trials(sequence: CountSequence) -> CountSequence:
    """Replace `counts` with `codes` if each step is one trial. Labels must be the categories."""
    if sequence.counts is None or (sequence.counts.sum(axis=1) != 1).any():
        return sequence
    codes = downcast_indices(sequence.counts.argmax(axis=1), sequence.category_count)
    return replace(sequence, codes=codes, counts=None)


def concatenate_sequences(sequences: Sequence[CountSequence]) -> CountSequence:
    """Concatenate sequences that have the same labels, groups and columns."""
    first = sequences[0]
    if len(sequences) == 1:
        return first
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(sequence, name) for sequence in sequences])
        for name in _ARRAY_FIELDS
        if getattr(first, name) is not None
    }
    columns = pl.concat([sequence.columns for sequence in sequences], how="vertical_relaxed")
    return replace(first, columns=columns, **arrays)


def sort_by_time(sequence: CountSequence) -> CountSequence:
    """Sort the steps by time, if there is a time column. The sort is stable."""
    if sequence.time is None or (times := sequence.columns[sequence.time]).is_sorted():
        return sequence
    order = times.to_frame("time").select(pl.arg_sort_by("time", maintain_order=True))
    return sequence.select_steps(order.to_series().to_numpy())


def sort_by_group(sequence: CountSequence) -> CountSequence:
    """Sort the steps by group. The sort is stable."""
    group_indices = sequence.group_indices
    if group_indices is None or (group_indices[1:] >= group_indices[:-1]).all():
        return sequence
    if group_indices.itemsize <= 2:  # NumPy uses a radix sort for these dtypes.
        return sequence.select_steps(np.argsort(group_indices, kind="stable"))
    # Sorting (group, row) packed into one integer is several times as fast as a stable argsort.
    keys = group_indices.astype(np.int64) << _ROW_INDEX_BITS | np.arange(len(group_indices))
    keys.sort()
    return sequence.select_steps(keys & (1 << _ROW_INDEX_BITS) - 1)


def aggregate_by_time(sequence: CountSequence) -> CountSequence:
    """Return one step per group and distinct time. Requires steps sorted by group and time."""
    assert sequence.time is not None
    times = sequence.columns[sequence.time]
    return _aggregate_runs(sequence, (times[1:] != times[:-1]).to_numpy())


def aggregate_every_n_rows(parts: Iterable[CountSequence], every: int) -> CountSequence:
    """Sum each `every` rows of a group into one step, with one block of rows in memory."""

    def aggregate_steps(*sequences: CountSequence) -> CountSequence:
        sequence = sort_by_group(concatenate_sequences(sequences))
        assert sequence.positions is not None
        return _aggregate_runs(sequence, sequence.positions[:-1] % every == 0)

    aggregated: list[CountSequence] = []
    rows_per_group: IntArray | int = 0
    step_count = compacted_step_count = 0
    for part in parts:
        block_size = max(_BLOCK_ROW_COUNT, MIN_BLOCK_ROWS_PER_GROUP * part.group_count)
        for start in range(0, part.step_count, block_size):
            block = sort_by_group(part.select_steps(slice(start, start + block_size)))
            group_sizes = np.diff(block.group_offsets)
            offsets = np.repeat(rows_per_group - block.group_offsets[:-1], group_sizes)
            positions = np.arange(1, block.step_count + 1) + offsets
            aggregated.append(aggregate_steps(replace(block, positions=positions)))
            rows_per_group = rows_per_group + group_sizes
            step_count += aggregated[-1].step_count
            # Each block ends with an incomplete step per group. Merge these to bound the memory.
            if step_count > 2 * compacted_step_count + block_size:
                aggregated = [aggregate_steps(*aggregated)]
                step_count = compacted_step_count = aggregated[0].step_count
    return aggregate_steps(*aggregated)


def _aggregate_runs(sequence: CountSequence, is_boundary: BoolArray) -> CountSequence:
    """Sum consecutive steps of a group. `is_boundary[i]` separates step i from step i + 1."""
    if (group_indices := sequence.group_indices) is not None:
        is_boundary = is_boundary | (group_indices[1:] != group_indices[:-1])
    ends = np.append(np.flatnonzero(is_boundary), sequence.step_count - 1)
    starts = np.append(0, ends[:-1] + 1)
    category_count = sequence.category_count
    if sequence.counts is not None:
        counts = np.add.reduceat(sequence.counts, starts)
    else:
        check_matrix_size(len(ends), category_count, sequence.step_count)
        cell_indices = np.repeat(np.arange(len(ends)) * category_count, ends + 1 - starts)
        cell_indices += sequence.label_to_category[sequence.codes]
        counts = np.bincount(cell_indices, minlength=len(ends) * category_count)
        counts = counts.reshape(-1, category_count)
    return replace(sequence.select_steps(ends), codes=None, counts=counts)
