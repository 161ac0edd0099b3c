"""Construction of result tables, and the partitioning of groups by key columns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallybayes.analyses.common.effective_counts import compute_weighted_counts
from tallybayes.data.model.counts import GROUP_COLUMN_SUFFIX, CountData
from tallybayes.data.model.grouping import group_rows
from tallybayes.display.formatting import format_group_name, format_label
from tallybayes.display.tables import TableRow
from tallybayes.errors import InputError
from tallybayes.typing import IntArray

type ColumnValues = NDArray[Any] | pl.Series

_SHARED_CHUNK_LENGTH = 1 << 18
_MAX_SLICED_VALUES = 8
_MAX_STACKED_LENGTH = 2048  # A copy of this many floats costs less than a new series.


def build_result_table(keys: pl.DataFrame, columns: Mapping[str, ColumnValues]) -> pl.DataFrame:
    """Return the columns of `keys`, followed by `columns`. Long arrays are not copied."""
    short_arrays = {
        name: values
        for name, values in columns.items()
        if isinstance(values, np.ndarray)
        and values.dtype == float
        and len(values) <= _MAX_STACKED_LENGTH
    }
    series = {}
    if short_arrays:
        stacked = split_into_columns(short_arrays, np.array(list(short_arrays.values())))
        series = dict(zip(short_arrays, stacked, strict=True))
    for name, values in columns.items():
        if name not in series:
            series[name] = (
                values.alias(name) if isinstance(values, pl.Series) else pl.Series(name, values)
            )
    return append_columns(keys, [series[name] for name in columns])


def append_columns(keys: pl.DataFrame, columns: list[pl.Series]) -> pl.DataFrame:
    """Return `keys` with `columns` appended. Raise `InputError` if a name occurs in both."""
    try:
        if keys.width or not columns:
            return keys.hstack(columns)
        return columns[0].to_frame().hstack(columns[1:])  # A quarter of the constructor's cost.
    except pl.exceptions.DuplicateError:
        name = next(column.name for column in columns if column.name in keys.columns)
        raise InputError(
            f"Input column {name!r} has the same name as a column of the result. "
            "Rename it in the data."
        ) from None


def rename_group_columns(count_data: CountData, reserved_names: Collection[str]) -> CountData:
    """Append `GROUP_COLUMN_SUFFIX` to the `by` columns that are in `reserved_names`."""
    names = {name: name + GROUP_COLUMN_SUFFIX for name in count_data.by if name in reserved_names}
    if not names:
        return count_data
    by = tuple(names.get(name, name) for name in count_data.by)
    return replace(count_data, groups=count_data.groups.rename(names), by=by)


def compute_independent_counts(count_data: CountData) -> NDArray[Any]:
    """Return the counts or, with sampling weights, the effective counts, which are floats."""
    if (weights := count_data.weights) is None:
        return count_data.counts
    return compute_weighted_counts(weights)


def split_into_columns(names: Iterable[str], values: NDArray[Any]) -> list[pl.Series]:
    """Return one series per row of `values`. Slices of one series cost a third of new series."""
    series, length = pl.Series("", values.ravel()), values.shape[1]
    return [series.slice(index * length, length).alias(name) for index, name in enumerate(names)]


def select_values(series: pl.Series, indices: IntArray) -> pl.Series:
    """Return `series[indices]`. For a few indices, slices cost a tenth of a gather."""
    if not 0 < len(indices) <= _MAX_SLICED_VALUES:
        return series[indices]
    slices = [series.slice(index, 1) for index in indices.tolist()]
    return reduce(pl.Series.append, slices).rechunk(in_place=True)


def count_reported_categories(count_data: CountData) -> int:
    """Return the number of table rows per group. A rate reports only its success category."""
    return 1 if count_data.is_rate else len(count_data.categories)


def sum_trials(counts: NDArray[Any]) -> NDArray[Any]:
    """Return the row sums of `counts`. NumPy's `sum` is slow along such a short axis."""
    return counts[:, 0] + counts[:, 1] if counts.shape[1] == 2 else np.einsum("ij->i", counts)


def repeat_rows(keys: pl.DataFrame, repeats: int | IntArray) -> pl.DataFrame:
    """Repeat each row of `keys`, as `numpy.repeat` does."""
    if not keys.width or (isinstance(repeats, int) and repeats == 1):
        return keys
    return keys[pl.Series(np.arange(keys.height, dtype=np.uint32).repeat(repeats))]


def build_count_columns(
    count_data: CountData, counts: NDArray[Any], trials: NDArray[Any]
) -> dict[str, ColumnValues]:
    """Return `successes` and `trials` for a rate, otherwise `category`, `count` and `trials`.

    `counts` has shape (row_count, reported_category_count) and `trials` has shape (row_count,).
    """
    if count_data.is_rate:
        return {"successes": counts[:, 0], "trials": trials}
    return {
        "category": _tile_labels(count_data.categories, len(counts)),
        "count": counts.reshape(-1),
        "trials": trials.repeat(len(count_data.categories)),
    }


def _tile_labels(labels: Sequence[str], repeat_count: int) -> pl.Series:
    """Repeat `labels`, as `numpy.tile` does. The chunks of a long result share one buffer."""
    if repeat_count == 1:
        return pl.Series(labels, dtype=pl.String)
    chunk_repeat_count = min(repeat_count, -(-_SHARED_CHUNK_LENGTH // len(labels)))
    indices = np.tile(np.arange(len(labels), dtype=np.uint32), chunk_repeat_count)
    chunk = pl.Series(labels, dtype=pl.String)[pl.Series(indices)]
    if chunk_repeat_count == repeat_count:
        return chunk
    chunks = [chunk] * -(-repeat_count // chunk_repeat_count)
    return pl.concat(chunks, rechunk=False).slice(0, repeat_count * len(labels))


def partition_groups(groups: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, IntArray]:
    """Return the sorted unique rows of the `keys` columns, and each group's index into them.

    A partition is a set of groups that are compared with each other. If `keys` is empty, there
    is one partition, and its frame has no columns.
    """
    key_columns = pl.DataFrame([groups[key] for key in keys])
    # Labels were canonicalized during loading, so case variants must not be merged again.
    grouping = group_rows(key_columns, max(groups.height, 1), case="keep")
    return grouping.groups, grouping.group_indices


def format_qualified_group_name(row: TableRow, keys: Sequence[str]) -> str:
    """Return a group's name for a sentence. A number gets the column name as prefix: 'row 3'."""
    name = format_group_name(row, keys)
    return f"{format_label(keys[0])} {name}" if name.isdecimal() else name
