"""The interface between `rank` and its models, which fit each distinct row of data once."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tallybayes.numerics.base.ragged import compute_offsets, concatenate_ranges, group_equal_rows
from tallybayes.typing import BoolArray, FloatArray, IntArray

_MIN_GROUPS_TO_SAMPLE = 100_000
_SAMPLE_SCALE = 8  # The sample size over the square root of the group count.
_MIN_COPIES_TO_MERGE = 5  # For fewer groups per row, merging costs more than it saves.


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """Sets of groups with the same partition and data, in ascending order of partition."""

    group_order: IntArray | None
    """The groups of row 0, then those of row 1, and so on. None means that row i is group i."""
    multiplicities: IntArray
    partition_indices: IntArray

    @classmethod
    def from_keys(cls, group_partitions: IntArray, *keys: IntArray) -> Self:
        """Merge the groups that have equal `keys`. With no `keys`, each group is a row.

        Merging is also skipped in a single large partition where few groups have equal `keys`.
        """
        group_count = len(group_partitions)
        if not group_partitions.any() and (not keys or _has_few_duplicates(keys)):
            return cls(None, np.ones(group_count, np.int64), group_partitions)
        group_order, offsets = group_equal_rows(
            group_partitions, *(keys or [np.arange(group_count)])
        )
        return cls(group_order, np.diff(offsets), group_partitions[group_order[offsets[:-1]]])

    @cached_property
    def _offsets(self) -> IntArray:
        """The index into `group_order` at which each row starts."""
        return compute_offsets(self.multiplicities)[:-1]

    @property
    def has_merged_groups(self) -> bool:
        """Whether any row represents several groups."""
        return self.group_order is not None and len(self.group_order) > len(self.multiplicities)

    def select_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the `values`, which have groups on the first axis, of each row's first group."""
        if self.group_order is None:
            return values
        return values.take(self.group_order[self._offsets], axis=0)

    def find_partition_offsets(self) -> IntArray:
        """Return the first row of each partition, followed by the row count."""
        return self.partition_indices.searchsorted(np.arange(self.partition_indices[-1] + 2))

    def take_multiplicities(self, order: IntArray) -> IntArray:
        """Return `multiplicities` in `order`, a permutation of the rows."""
        return self.multiplicities.take(order) if self.has_merged_groups else self.multiplicities

    def list_groups(self, rows: IntArray) -> IntArray:
        """Return the indices of the groups of `rows`, in that order."""
        if self.has_merged_groups:
            rows = concatenate_ranges(self._offsets[rows], self.multiplicities[rows])
        return rows if self.group_order is None else self.group_order.take(rows)


def _has_few_duplicates(keys: Sequence[IntArray]) -> bool:
    """Return whether there are many groups, and a sample shows that few have equal `keys`.

    Formula: among m draws from n groups that each have c copies, about c m² / 2n are repeats.
    """
    if (group_count := len(keys[0])) < _MIN_GROUPS_TO_SAMPLE:
        return False
    sample = np.random.default_rng(0).integers(group_count, size=_SAMPLE_SCALE * isqrt(group_count))
    _, offsets = group_equal_rows(*(key[sample] for key in keys))
    return len(sample) - (len(offsets) - 1) < _MIN_COPIES_TO_MERGE * _SAMPLE_SCALE**2 / 2


class RowSummary(NamedTuple):
    """The statistics of the rows, from best to worst within each partition."""

    columns: dict[str, FloatArray]
    """`mean`, `lower`, `upper` and `p_best`."""
    rank_bounds: IntArray
    """[best, worst] × rows."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RankFit(ABC):
    """The posterior of each distinct row, on the scale from 0 to 1."""

    means: FloatArray
    shapes: tuple[FloatArray, FloatArray]
    """The Beta with each row's posterior mean and variance."""
    is_reversed: BoolArray
    """Whether a lower value is better, in each row."""
    population_shapes: tuple[FloatArray, FloatArray]
    """The Beta of a new group's value, in each partition."""
    is_heterogeneous: BoolArray
    """Whether the groups differ by more than sampling variation, in each partition."""
    prior: FloatArray
    """Partitions × 2."""

    @abstractmethod
    def summarize_rows(self, order: IntArray) -> RowSummary:
        """Return the statistics of the rows in `order`, which keeps the order of the partitions."""

    @abstractmethod
    def iter_order_draws(self, partition_rows: Iterable[IntArray]) -> Iterator[FloatArray]:
        """Yield joint draws × rows, in which higher is better, for the rows of each partition.

        `partition_rows` covers all partitions in order. A repeated row is another group.
        """
