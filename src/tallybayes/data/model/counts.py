"""Counts by group and category: the only form of the data that an analysis receives."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from tallybayes.data.limits import MAX_TRIALS, check_category_count, check_trial_count
from tallybayes.data.model.grouping import SINGLE_GROUP, unify_label_dtypes
from tallybayes.data.model.roles import METRIC_COLUMN, ColumnRoles
from tallybayes.data.model.sequences import CountSequence
from tallybayes.data.model.weights import WeightSums
from tallybayes.data.parsing.labels import (
    build_series,
    convert_to_label_series,
    normalize_label,
    normalize_label_series,
)
from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError
from tallybayes.notes import Note
from tallybayes.typing import IntArray
from tallybayes.validation import (
    validate_broadcast_shape,
    validate_elements,
    validate_integer_count_array,
)

RATE_CATEGORIES = ("success", "failure")
GROUP_COLUMN_SUFFIX = " (group)"
"""Appended to the name of a group column that collides with a column of the output table."""
UNIT_TOTAL_COLUMN = "<unit total>"
_PLACEHOLDER_NAMES = ("outcome", "category", "successes")
_MAX_PYTHON_PATH_LENGTH = 100  # Shorter lists are validated faster in Python.
_NO_ROLES = ColumnRoles()


@dataclass(frozen=True, eq=False, repr=False)
class CountData:
    """The count of each category in each group."""

    groups: pl.DataFrame
    """One row per group, sorted unless `preserves_input_order`. No columns means one group."""
    categories: tuple[str, ...]
    """The category labels. A rate has two: the success, then the failure."""
    counts: IntArray
    """Groups × categories."""
    is_rate: bool
    typed_notes: tuple[Note, ...] = ()
    preserves_input_order: bool = False
    """Whether the groups are in the order in which the caller listed them."""
    source_paths: tuple[Path, ...] = ()
    """The files that were read, which saving must not overwrite."""
    sequence: CountSequence | None = None
    """The same counts in order, if the caller requested the order."""
    by: tuple[str, ...] = ()
    """The columns of `groups` that define the groups. A verb's extra keys follow them."""
    time: str | None = None
    """The column of `groups` that holds the time, if the counts are split by time."""
    roles: ColumnRoles = _NO_ROLES
    """The resolved columns of the table that was read. Empty for literals and arrays."""
    has_metrics: bool = False
    """Whether the first column of `groups` and of `by` is `METRIC_COLUMN`."""
    weights: WeightSums | None = None
    """With `sample_weight`, the sums of the weights of the trials in `counts`."""
    unit_counts: pl.DataFrame | None = None
    """If requested from `load_design`: the arm and `within` columns, and `UNIT_TOTAL_COLUMN`."""
    exposures: CountData | None = None
    """If requested: the trials of the same rows, whatever their outcome, as successes."""

    @classmethod
    def from_trials(
        cls, successes: ArrayLike, trials: ArrayLike, groups: Iterable[Any] | None = None
    ) -> Self:
        """Return the counts of one rate, or of one rate per group. Groups default to 1, 2, ..."""
        successes = _validate_counts("successes", successes)
        trials = _validate_counts("trials", trials)
        shape = validate_broadcast_shape(successes=successes, trials=trials)
        if len(shape) > 1:
            raise InputError(
                f"successes and trials have the shape {shape}, but must be numbers, or lists "
                "with one number per group."
            )
        validate_elements("successes", successes, successes <= trials, "no more than the trials")
        counts = np.empty((*(shape or [1]), 2), dtype=np.int64)
        counts[:, 0] = successes
        np.subtract(trials, successes, out=counts[:, 1], casting="unsafe")
        return cls._from_array(counts, RATE_CATEGORIES, groups, is_rate=True, is_2d=bool(shape))

    @classmethod
    def from_counts(
        cls,
        counts: ArrayLike | Mapping[Any, float],
        categories: Iterable[Any] | None = None,
        groups: Iterable[Any] | None = None,
    ) -> Self:
        """Return the counts of proportions: one count per category, or one such row per group.

        Categories and groups default to 1, 2, ... The keys of a mapping are its categories.
        """
        if isinstance(counts, Mapping):
            counts, categories = list(counts.values()), list(counts)
        array = _validate_counts("counts", counts)
        if array.ndim not in (1, 2):
            raise InputError(
                f"counts has {array.ndim} dimensions, but must be a list with one count per "
                "category, or rows of such lists."
            )
        check_category_count(category_count := array.shape[-1])
        if categories is None:
            labels = tuple(map(str, range(1, category_count + 1)))
        else:
            validated = _validate_labels("categories", categories, category_count)
            labels = tuple(convert_to_label_series(validated).to_list())
        matrix = np.atleast_2d(array).astype(np.int64)
        return cls._from_array(matrix, labels, groups, is_rate=False, is_2d=array.ndim == 2)

    @classmethod
    def _from_array(
        cls,
        counts: IntArray,
        categories: tuple[str, ...],
        groups: Iterable[Any] | None,
        *,
        is_rate: bool,
        is_2d: bool,
    ) -> Self:
        """Attach the labels in `groups`, or number the groups if the input had a group axis."""
        if groups is not None:
            frame = _validate_labels("groups", groups, len(counts)).to_frame("group")
        elif is_2d:
            frame = pl.DataFrame({"group": np.arange(1, len(counts) + 1)})
        else:
            return cls(SINGLE_GROUP, categories, counts, is_rate, preserves_input_order=True)
        return cls(frame, categories, counts, is_rate, preserves_input_order=True, by=("group",))

    @property
    def notes(self) -> tuple[str, ...]:
        """How the labels were interpreted, and which rows were dropped and why."""
        return tuple(note.text for note in self.typed_notes)

    @property
    def metric_names(self) -> tuple[str, ...]:
        """The metrics in order. Empty if the data does not name its measure."""
        if self.has_metrics:
            return tuple(
                convert_to_label_series(self.groups[METRIC_COLUMN].unique(maintain_order=True))
            )
        roles = self.roles
        if roles.metrics:
            return (roles.metrics[0].name,)
        name = roles.count_columns[0] if "successes" in roles.total_roles else roles.outcome
        # A file with no header has positions as its column names.
        return () if name is None or name in _PLACEHOLDER_NAMES or name.isdecimal() else (name,)

    @property
    def metric_name(self) -> str | None:
        """The name of the only metric, or None if it has none or `has_metrics`."""
        return None if self.has_metrics else next(iter(self.metric_names), None)

    @property
    def time_column(self) -> str | None:
        """The name of the time column, whether it orders `sequence` or splits the counts."""
        return self.sequence.time if self.sequence else self.time

    @property
    def table(self) -> pl.DataFrame:
        """One row per group and category: the group columns, `category` and `count`."""
        group_count, category_count = self.counts.shape
        new_names = {name: f"{name}{GROUP_COLUMN_SUFFIX}" for name in ("category", "count")}
        keys = self.groups.rename(new_names, strict=False)
        if keys.width:
            keys = keys[np.repeat(np.arange(group_count), category_count)]
        category_indices = np.tile(np.arange(category_count), group_count)
        category = pl.Series("category", self.categories).gather(category_indices)
        return pl.DataFrame([*keys, category, pl.Series("count", self.counts.ravel())])

    def move_time_to_by(self) -> Self:
        """Return the counts with the column `time`, if there is one, as the last column of `by`."""
        if self.time is None or self.time in self.by:
            return self
        return replace(self, by=(*self.by, self.time))

    def __eq__(self, other: object) -> bool:
        """Return whether both tables hold the same labels and counts, in any order."""
        if not isinstance(other, CountData):
            return NotImplemented
        has_same_columns = self.groups.columns == other.groups.columns
        if not has_same_columns or sorted(self.categories) != sorted(other.categories):
            return False
        pairs = list(map(unify_label_dtypes, zip(self.groups, other.groups, strict=True)))
        groups, counts = self._sort_by_labels([column for column, _ in pairs])
        other_groups, other_counts = other._sort_by_labels([column for _, column in pairs])
        return groups.equals(other_groups) and np.array_equal(counts, other_counts)

    def _sort_by_labels(self, columns: list[pl.Series]) -> tuple[pl.DataFrame, IntArray]:
        """Return the normalized group labels in `columns` and the counts, sorted by label."""
        category_order = sorted(range(len(self.categories)), key=self.categories.__getitem__)
        counts = self.counts[:, category_order]
        if not self.groups.width:
            return self.groups, counts
        keys = pl.DataFrame(
            {
                str(index): normalize_label_series(convert_to_label_series(column))
                for index, column in enumerate(columns)
            }
        )
        group_order = keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy()
        return keys[group_order], counts[group_order]


def _validate_counts(name: str, values: ArrayLike) -> NDArray[Any]:
    """Return `values` as a non-empty array of counts whose sum is exact in float64."""
    items = values if isinstance(values, list) and len(values) <= _MAX_PYTHON_PATH_LENGTH else []
    if items and all(type(item) is int and 0 <= item <= MAX_TRIALS for item in items):
        check_trial_count(sum(items))
        return np.array(items)
    array: NDArray[Any]
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu" and values.min(initial=0) == 0:
        array = values  # Non-negative integers need no conversion to float.
    else:
        array = validate_integer_count_array(name, values)
    if not array.size:
        raise InputError(f"{name} is empty, but must hold at least one count.")
    check_trial_count(float(array.max()))  # First, so that the sum cannot overflow.
    check_trial_count(float(array.sum(dtype=np.float64)))
    return array


def _validate_labels(name: str, values: Iterable[Any], expected_count: int) -> pl.Series:
    """Return `values` as a series of `expected_count` distinct labels."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    items = values if isinstance(values, np.ndarray | pl.Series) else list(values)
    if len(items) <= _MAX_PYTHON_PATH_LENGTH and all(isinstance(item, str) for item in items):
        labels = pl.Series(list(map(str.strip, items)))
        unique_count = len(set(map(normalize_label, items)))
    elif (labels := build_series(items)).dtype == pl.String:
        labels = labels.str.strip_chars()
        unique_count = normalize_label_series(labels).n_unique()
    else:
        unique_count = labels.n_unique()
    if len(labels) != expected_count:
        raise InputError(
            f"{name} has {len(labels):,} labels, but the counts need {expected_count:,}."
        )
    if unique_count < expected_count:
        is_duplicated = normalize_label_series(convert_to_label_series(labels)).is_duplicated()
        duplicates = format_labels(labels.filter(is_duplicated).unique().sort())
        raise InputError(f"{name} has {duplicates} more than once. Each label must be unique.")
    return labels
