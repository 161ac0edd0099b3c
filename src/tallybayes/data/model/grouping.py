"""Assignment of rows to groups, with canonical labels and the groups in natural order."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallybayes.data.model.weights import get_sum_dtype
from tallybayes.data.parsing.labels import (
    canonicalize_labels,
    compute_merge_keys,
    compute_natural_order,
    convert_to_label_series,
    parse_plain_integers,
    trim_label_series,
)
from tallybayes.display.formatting import quote_label
from tallybayes.notes import Note
from tallybayes.typing import IntArray
lazy from tallybayes.data.model.categories import make_merged_labels_notes
lazy from tallybayes.data.model.density import check_matrix_size
lazy from tallybayes.data.model.hash_runs import factorize_series

SINGLE_GROUP = pl.DataFrame()
"""The group table of data that has no group columns."""
_MIN_FACTORIZED_ROWS = 100_000
_ISO_DATE_PATTERN = r"^\d{4}-\d\d-\d\d"
_TEXT_DTYPES = (pl.String, pl.Categorical, pl.Enum)


@dataclass(frozen=True)
class Grouping:
    """The distinct groups in order, and the group index of each row."""

    groups: pl.DataFrame
    group_indices: IntArray
    notes: tuple[Note, ...] = ()

    @property
    def group_count(self) -> int:
        """The number of groups."""
        return self.groups.height if self.groups.width else 1

    def sum_by_group(self, counts: NDArray[Any]) -> NDArray[Any]:
        """Reduce rows × categories to groups × categories."""
        totals = np.zeros((self.group_count, counts.shape[1]), dtype=get_sum_dtype(counts))
        if self.group_count == len(counts):
            totals[self.group_indices] = counts
        elif counts.shape[1] > len(counts):
            np.add.at(totals, self.group_indices, counts)
        else:
            for category_index, column in enumerate(counts.T):
                sums = np.bincount(self.group_indices, column, self.group_count)
                totals[:, category_index] = sums
        return totals

    def cross_tabulate(
        self, category_indices: IntArray, category_count: int, weights: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """Return groups × categories from the category index and weight of each row."""
        check_matrix_size(self.group_count, category_count, len(category_indices))
        cell_indices = self.group_indices * category_count + category_indices
        counts = np.bincount(cell_indices, weights, self.group_count * category_count)
        dtype = np.int64 if weights is None else get_sum_dtype(weights)
        return counts.astype(dtype, copy=False).reshape(self.group_count, category_count)


def unify_label_dtypes(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """Return the same key column of several tables in one dtype: their own, or else strings.

    Beside timestamps, ISO 8601 text is parsed, because that is how a saved table holds them.
    """
    dtypes = [column.dtype for column in columns]
    if timestamp := next((dtype for dtype in dtypes if isinstance(dtype, pl.Datetime)), None):
        columns = [_parse_timestamps(column, timestamp) for column in columns]
    has_same_dtype = all(column.dtype == columns[0].dtype for column in columns)
    return list(columns if has_same_dtype else map(convert_to_label_series, columns))


def _parse_timestamps(column: pl.Series, dtype: pl.Datetime) -> pl.Series:
    if column.dtype == pl.String and column.str.contains(_ISO_DATE_PATTERN).all():
        with suppress(pl.exceptions.PolarsError):
            return column.str.to_datetime(time_unit=dtype.time_unit, time_zone=dtype.time_zone)
    return column


def group_rows(
    keys: pl.DataFrame,
    height: int,
    case: str | None,
    row_counts: IntArray | None = None,
    id_columns: Collection[str] = (),
) -> Grouping:
    """Group `height` rows by the columns of `keys`.

    `row_counts` is the number of source rows that each row represents. It determines the most
    frequent variant of a label, which becomes the canonical one. In `id_columns`, `case` defaults
    to "keep".
    """
    if not keys.width:
        return Grouping(SINGLE_GROUP, np.zeros(height, dtype=np.int64))
    normalized = (
        _normalize_key_column(
            column, row_counts, case or ("keep" if column.name in id_columns else None)
        )
        for column in keys
    )
    columns, ranks_by_column, notes_by_column = zip(*normalized, strict=True)
    group_indices = ranks_by_column[0]
    for ranks in ranks_by_column[1:]:
        group_indices = _rank_integers(group_indices * (ranks.max() + 1) + ranks)
    representative_rows = np.empty(group_indices.max() + 1, dtype=np.int64)
    representative_rows[group_indices] = np.arange(height)
    notes = tuple(note for column_notes in notes_by_column for note in column_notes)
    return Grouping(pl.DataFrame(columns)[representative_rows], group_indices, notes)


def sort_by_first_appearance(grouping: Grouping) -> Grouping:
    """Reorder the groups by the index of their first row."""
    if not grouping.groups.width:
        return grouping
    order = np.argsort(np.unique(grouping.group_indices, return_index=True)[1])
    group_indices = np.argsort(order)[grouping.group_indices]
    return Grouping(grouping.groups[order], group_indices, grouping.notes)


def _normalize_key_column(
    column: pl.Series, row_counts: IntArray | None, case: str | None
) -> tuple[pl.Series, IntArray, list[Note]]:
    """Return the column with canonical labels, the rank of each value, and any notes."""
    if len(column) < _MIN_FACTORIZED_ROWS or column.dtype.is_float():
        return _normalize_values(column, row_counts, case)
    if parse_plain_integers(column[:1]).count():
        integers = parse_plain_integers(column).cast(pl.Int64, strict=False)
        if not integers.has_nulls():
            return column, _rank_integers(integers.to_numpy()), []
    positions, indices = factorize_series(column)
    frequencies = np.bincount(indices, row_counts).astype(np.int64)
    distinct = column.gather(positions)
    values, ranks, notes = _normalize_values(distinct, frequencies, case)
    is_unchanged = values is distinct or values.equals(distinct, check_dtypes=True)
    return column if is_unchanged else values.gather(indices), ranks[indices], notes


def _rank_integers(values: IntArray) -> IntArray:
    """Return the dense rank of each value, with a lookup table if the range is small."""
    minimum = int(values.min())
    if int(values.max()) - minimum > 4 * len(values):
        return np.unique(values, return_inverse=True)[1]
    offsets = values - minimum
    return (np.cumsum(np.bincount(offsets) > 0) - 1)[offsets]


def _normalize_values(
    column: pl.Series, row_counts: IntArray | None, case: str | None
) -> tuple[pl.Series, IntArray, list[Note]]:
    """Implement `_normalize_key_column`, at a cost per row rather than per distinct value."""
    if not isinstance(column.dtype, _TEXT_DTYPES):
        column = column.fill_nan(None) if column.dtype.is_float() else column
        return column, _compute_ranks(column, _find_unique_values(column)), []
    raw_labels = column.cast(pl.String)
    labels = trim_label_series(raw_labels)
    unique_labels = _find_unique_values(labels)
    replacements = _find_label_replacements(labels, unique_labels.drop_nulls(), row_counts, case)
    if replacements or (unique_labels == "").any():
        labels = labels.replace(replacements).replace("", None)
        unique_labels = _find_unique_values(labels)
    if labels is not raw_labels and not labels.equals(raw_labels):
        column = labels if column.dtype == pl.Enum else labels.cast(column.dtype)
    if column.dtype == pl.Enum:  # Its categories have an order of their own.
        labels, unique_labels = column, _find_unique_values(column)
    return column, _compute_ranks(labels, unique_labels), make_merged_labels_notes(replacements)


def _find_unique_values(column: pl.Series) -> pl.Series:
    """Return the distinct values. Without duplicates, they are in the order of `column`."""
    unique_values = column.unique()
    return column if len(unique_values) == len(column) else unique_values


def _find_label_replacements(
    column: pl.Series, unique_labels: pl.Series, row_counts: IntArray | None, case: str | None
) -> dict[str, str]:
    """Map each non-canonical variant of a label to the canonical one."""
    merge_keys = compute_merge_keys(unique_labels, case)
    if merge_keys.equals(unique_labels) or merge_keys.n_unique() == len(merge_keys):
        return {}
    variants = unique_labels.filter(merge_keys.is_duplicated())
    rows = pl.DataFrame({"label": column, "row_count": 1 if row_counts is None else row_counts})
    frequencies = rows.filter(column.is_in(variants.implode())).group_by("label").sum()
    description = f"column {quote_label(column.name)}"
    canonical_labels = canonicalize_labels(dict(frequencies.iter_rows()), case, description)
    return {variant: label for variant, label in canonical_labels.items() if variant != label}


def _compute_ranks(column: pl.Series, unique_values: pl.Series) -> IntArray:
    """Return the rank of each value among `unique_values`, with null last."""
    if column.dtype == pl.String:
        order = compute_natural_order(unique_values)
    else:
        order = unique_values.arg_sort(nulls_last=True)
    ranks = np.empty(len(order), dtype=np.int64)
    ranks[order.to_numpy()] = np.arange(len(order))
    if len(unique_values) == len(column):
        return ranks
    lookup = pl.DataFrame({"value": unique_values, "rank": ranks})
    rows = column.to_frame("value").join(lookup, "value", nulls_equal=True, maintain_order="left")
    return rows["rank"].to_numpy()
