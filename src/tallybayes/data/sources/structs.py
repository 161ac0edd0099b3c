"""Flattening of struct columns into one column per field, under dotted names as in JSON."""

import sys
from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from tallybayes.data.parsing.columns import escape_column_name, normalize_column_name
from tallybayes.data.sources.base import IN_MEMORY_SOURCE_NAME, PolarsSource
from tallybayes.data.sources.defaults import SourceDefaults


class FlattenedSource(PolarsSource):
    """A Polars frame in which each field of a struct is a column."""

    def __init__(
        self, frame: pl.DataFrame | pl.LazyFrame, name: str = IN_MEMORY_SOURCE_NAME
    ) -> None:
        flat_frame = flatten_structs(frame)
        super().__init__(flat_frame, name)
        if flat_frame is not frame:
            nested_columns = frozenset(self.columns.names).difference(frame.collect_schema())
            self.defaults = SourceDefaults(nested_columns=nested_columns)


def flatten_structs(frame: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame | pl.LazyFrame:
    """Return `frame` with each struct replaced by its fields, or `frame` itself if it has none.

    A column that is itself named `a.b` takes precedence over the field `b` of the struct `a`.
    """
    schema = frame.collect_schema()
    if not any(isinstance(dtype, pl.Struct) for dtype in schema.values()):
        return frame
    columns = {
        escape_column_name(name): expression
        for index, (root_name, dtype) in enumerate(schema.items())
        for name, expression in _iter_leaf_fields(root_name, pl.nth(index), dtype)
        if name == root_name or name not in schema
    }
    return frame.select(expression.alias(name) for name, expression in columns.items())


def flatten_requested_structs(data: Any, requested_columns: Collection[str]) -> Any:
    """Add each of `requested_columns` that is a nested field of a pandas or PyArrow frame."""
    keys = set(map(normalize_column_name, requested_columns))

    def is_requested(name: object) -> bool:
        return any(key.startswith(f"{normalize_column_name(str(name))}.") for key in keys)

    pandas, pyarrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pyarrow is not None and isinstance(data, pyarrow.Table | pyarrow.RecordBatch):
        while any(
            is_requested(item.name) and pyarrow.types.is_struct(item.type) for item in data.schema
        ):
            data = pyarrow.table(data).flatten()
    elif pandas is not None and isinstance(data, pandas.DataFrame):
        for name in list(filter(is_requested, data.columns)):
            records = [{name: value} if isinstance(value, dict) else {} for value in data[name]]
            fields = pandas.json_normalize(records).items()
            data = data.assign(**{key: item.array for key, item in fields if key not in data})
    return data


def _iter_leaf_fields(
    name: str, expression: pl.Expr, dtype: object
) -> Iterator[tuple[str, pl.Expr]]:
    if isinstance(dtype, pl.Struct) and dtype.fields:
        for index, field in enumerate(dtype.fields):
            field_name = f"{name}.{field.name}"
            yield from _iter_leaf_fields(field_name, expression.struct[index], field.dtype)
    else:
        yield name, expression
