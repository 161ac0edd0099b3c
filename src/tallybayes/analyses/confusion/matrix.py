"""The confusion matrices of all groups, stored sparsely."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tallybayes.data.labeled_rows import LabeledRows
from tallybayes.errors import InputError
from tallybayes.typing import FloatArray, IntArray


@dataclass(frozen=True, eq=False, kw_only=True)
class ConfusionMatrices:
    """The nonzero cells. A class is a label that occurs in one group, as actual or as predicted."""

    group_indices: IntArray
    """The index of each group that has counts, among the groups of the data."""
    class_groups: IntArray
    """Each class's index into `group_indices`, ascending."""
    class_labels: IntArray
    """Each class's index into the shared labels."""
    actual: IntArray
    """Each cell's actual class."""
    predicted: IntArray
    counts: FloatArray

    @classmethod
    def from_rows(cls, rows: LabeledRows) -> Self:
        """Merge equal cells, and drop those whose weight is 0."""
        has_count, label_count = rows.counts[:, 0] > 0, len(rows.labels)
        if not has_count.any():
            raise InputError("weight is 0 in every row, so there are no predictions.", "weight")
        offsets = rows.grouping.group_indices * label_count
        keys = (offsets + np.array([rows.first_indices, rows.second_indices]))[:, has_count]
        classes, indices = np.unique(keys.ravel(), return_inverse=True)
        actual, predicted = indices.reshape(2, -1)
        cells, cell_indices = np.unique(actual * len(classes) + predicted, return_inverse=True)
        group_indices, class_groups = np.unique(classes // label_count, return_inverse=True)
        return cls(
            group_indices=group_indices,
            class_groups=class_groups,
            class_labels=classes % label_count,
            actual=cells // len(classes),
            predicted=cells % len(classes),
            counts=np.bincount(cell_indices, rows.counts[has_count, 0]).astype(np.float64),
        )

    @cached_property
    def class_counts(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The true positives, false positives and false negatives of each class."""
        correct = self.counts * (self.actual == self.predicted)
        errors = self.counts - correct
        return (
            self.sum_by_class(self.actual, correct),
            self.sum_by_class(self.predicted, errors),
            self.sum_by_class(self.actual, errors),
        )

    def sum_by_class(self, class_indices: IntArray, values: FloatArray) -> FloatArray:
        """Sum one value per cell by `class_indices`, which is `actual` or `predicted`."""
        return np.bincount(class_indices, values, len(self.class_groups)).astype(np.float64)

    def sum_by_group(self, values: FloatArray) -> FloatArray:
        """Sum one value per class by group."""
        return np.bincount(self.class_groups, values).astype(np.float64)

    def average_by_group(self, values: FloatArray) -> FloatArray:
        """Average one value per class by group."""
        return self.sum_by_group(values) / np.bincount(self.class_groups)
