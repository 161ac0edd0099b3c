"""pandas and PyArrow frames, which aggregate their own rows through Narwhals."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, override

import narwhals as nw
import polars as pl

from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.parsing.columns import deduplicate_column_names, escape_column_name
from tallybayes.data.parsing.filters import ColumnFilter
from tallybayes.data.parsing.labels import build_series, convert_to_label
from tallybayes.data.sources.base import (
    IN_MEMORY_SOURCE_NAME,
    ROW_COUNT_COLUMN,
    Source,
    add_row_numbers,
    check_unique_column_names,
    summarize_error,
)
from tallybayes.errors import InputError

_NON_SCALAR_DTYPES = (nw.List, nw.Array, nw.Struct, nw.Binary)


class NarwhalsSource(Source):
    """A pandas or PyArrow frame or series."""

    def __init__(self, data: Any) -> None:
        try:
            frame = nw.from_native(
                _normalize_native_frame(data), eager_only=True, allow_series=True
            )
        except (TypeError, nw.exceptions.NarwhalsError) as error:
            raise InputError(
                f"Cannot count this {type(data).__name__}: {summarize_error(error)}. "
                "data must be a data frame or a series.",
                parameter="data",
            ) from None
        if isinstance(frame, nw.Series):
            frame = frame.alias(frame.name or "outcome").to_frame()
        check_unique_column_names(frame.columns)
        names = list(map(escape_column_name, frame.columns))
        super().__init__(IN_MEMORY_SOURCE_NAME, names)
        self._frame = frame.rename(dict(zip(frame.columns, names, strict=True)))

    @override
    def read_head(self, row_count: int) -> pl.DataFrame:
        return _convert_frame(self._frame.head(row_count))

    @override
    def select_scalar_columns(self, column_names: Sequence[str]) -> list[str]:
        schema = self._frame.select(column_names).schema
        return [name for name in column_names if not isinstance(schema[name], _NON_SCALAR_DTYPES)]

    @override
    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        batch = _convert_frame(self._frame.select(column_names))
        yield add_row_numbers(batch, 1) if with_row_numbers else batch

    @override
    def iter_aggregated_batches(
        self, column_names: Sequence[str], roles: ColumnRoles, filters: Sequence[ColumnFilter]
    ) -> Iterator[pl.DataFrame]:
        """Yield the distinct rows, to convert fewer values to Polars. Most times are distinct."""
        if roles.count_columns or roles.keep or roles.time in column_names:
            return self.iter_batches(column_names, False)
        try:
            groups = self._frame.group_by(column_names).agg(nw.len().alias(ROW_COUNT_COLUMN))
        except NotImplementedError:  # PyArrow cannot group by chunks with different dictionaries.
            return self.iter_batches(column_names, False)
        except TypeError as error:
            raise InputError(
                f"Cannot group the rows of {self.name}: {summarize_error(error)}. "
                "Choose columns of text, numbers or dates."
            ) from None
        return iter([_convert_frame(groups.filter(nw.col(ROW_COUNT_COLUMN) > 0))])


def _normalize_native_frame(data: Any) -> Any:
    """Return an object that Narwhals accepts, with string names and named indexes as columns."""
    pandas, pyarrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pyarrow is not None and isinstance(data, pyarrow.Array | pyarrow.RecordBatch):
        return pyarrow.table({"outcome": data} if isinstance(data, pyarrow.Array) else data)
    if pandas is not None and isinstance(data, pandas.Index | pandas.api.extensions.ExtensionArray):
        data = pandas.Series(data)
    if pandas is None or not isinstance(data, pandas.DataFrame | pandas.Series):
        return data
    if isinstance(data, pandas.Series):
        # The result of value_counts() has the outcomes in its index and counts as its values.
        if data.name == "count" and not isinstance(data.index, pandas.RangeIndex):
            index_names = [*data.index.names[:-1], "category"]
            return _normalize_native_frame(data.rename_axis(index_names).reset_index())
        data = data.to_frame("outcome" if data.name is None else data.name)
    elif levels := [name for name in data.index.names if not (name is None or name in data)]:
        data = data.reset_index(levels)
    data = data.set_axis(deduplicate_column_names(map(str, data.columns)), axis=1)
    # pandas cannot group by a float16 column.
    casts = {name: "float32" for name, dtype in data.dtypes.items() if dtype == "float16"}
    return data.astype(casts) if casts else data


def _convert_frame(frame: nw.DataFrame[Any]) -> pl.DataFrame:
    """Convert `frame` to Polars. `to_polars` would require PyArrow for pandas strings."""
    return pl.DataFrame([_convert_column(column) for column in frame.iter_columns()])


def _convert_column(series: nw.Series[Any]) -> pl.Series:
    """Convert `series` to Polars. A dtype that Polars lacks, such as a period, becomes labels."""
    with suppress(ImportError, TypeError, ValueError):  # No PyArrow, or objects of mixed types.
        dtype = (column := series.to_polars()).dtype
        if dtype == pl.Categorical and isinstance(series.dtype, nw.Enum):  # Ordered categories.
            return column.cast(pl.Enum(series.dtype.categories))
        if not (dtype.is_nested() or isinstance(dtype, pl.Extension)):
            return column
    values = series.to_list()
    column = build_series(values)
    if column.dtype.is_nested():
        column = pl.Series([convert_to_label(value) or None for value in values], dtype=pl.String)
    return column.alias(series.name)
