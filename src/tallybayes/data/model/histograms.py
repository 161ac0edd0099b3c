"""The distribution of count vectors within each group."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tallybayes.typing import BoolArray, IntArray


@dataclass(frozen=True, eq=False)
class CountHistogram:
    """The distinct counts of each group's members (clusters or table rows), with frequencies."""

    group_indices: IntArray
    """The group of each bin, in ascending order."""
    counts: IntArray
    """Bins × categories: the counts of one member."""
    multiplicities: IntArray
    """The number of members in each bin."""

    @classmethod
    def from_members(
        cls, group_indices: IntArray, counts: IntArray, multiplicities: IntArray
    ) -> Self:
        """Sort the members, merge the equal ones, and drop those that have no trials."""
        rows = np.column_stack([group_indices, counts]).astype(np.int64, copy=False)
        is_counted = counts.any(axis=1) & (multiplicities > 0)
        order = np.flatnonzero(is_counted)[np.lexsort(rows[is_counted].T[::-1])]
        rows = rows[order]
        starts = np.flatnonzero(np.diff(rows, axis=0, prepend=-1).any(axis=1))
        return cls(
            rows[starts, 0], rows[starts, 1:], np.add.reduceat(multiplicities[order], starts)
        )

    def sum_by_group(self, group_count: int) -> IntArray:
        """Return the total counts, as groups × categories."""
        totals = np.zeros((group_count, self.counts.shape[1]), dtype=np.int64)
        np.add.at(totals, self.group_indices, self.counts * self.multiplicities[:, None])
        return totals

    def map_groups(self, new_indices: IntArray) -> Self:
        """Move the members of group g to group `new_indices[g]`."""
        return self.from_members(new_indices[self.group_indices], self.counts, self.multiplicities)

    def select_groups(self, is_selected: BoolArray) -> Self:
        """Return the members of the selected groups, which are renumbered consecutively."""
        multiplicities = self.multiplicities * is_selected[self.group_indices]
        new_indices = np.cumsum(is_selected) - 1
        return self.from_members(new_indices[self.group_indices], self.counts, multiplicities)
