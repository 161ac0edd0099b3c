"""Classification of the `data` argument, and `INPUT_READERS`, which opens it as sources.

To support a new kind of object, write a `Source` subclass and add one `InputReader`. A new file
format belongs in `files.formats.FILE_FORMATS` instead.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any
lazy from importlib.metadata import entry_points

import numpy as np
import polars as pl

from tallybayes.data.model.counts import CountData
from tallybayes.data.options import DataInput, PathArguments, ReadOptions
from tallybayes.data.parsing.labels import build_frame_from_records, build_series, convert_to_label
from tallybayes.data.sources.base import IN_MEMORY_SOURCE_NAME, Source
from tallybayes.data.sources.literals import is_count_literal, parse_count_literals
from tallybayes.errors import InputError
lazy from tallybayes.data.sources.dataframes import NarwhalsSource
lazy from tallybayes.data.sources.files.formats import FILE_NAME_PATTERN, open_files
lazy from tallybayes.data.sources.files.json_records import RecordsSource, list_requested_fields
lazy from tallybayes.data.sources.scanned_files import list_polars_files
lazy from tallybayes.data.sources.sql.duckdb import open_duckdb_relation
lazy from tallybayes.data.sources.sql.spark import SparkSource
lazy from tallybayes.data.sources.sql.sqlalchemy import open_database
lazy from tallybayes.data.sources.structs import FlattenedSource, flatten_requested_structs

_DATABASE_URL_PATTERN = re.compile(r"(?P<dialect>\w+)(?:\+\w+)?://")
_NESTING_SAMPLE_ROW_COUNT = 1000
_BUILTIN_DIALECTS = (
    "duckdb",
    "mariadb",
    "mssql",
    "mysql",
    "oracle",
    "postgres",
    "postgresql",
    "sqlite",
)


class OpenSources(tuple[Source, ...]):
    """Sources as the `data` of a loader. The caller opened them, and closes them."""


class _NestedRecords(list[dict[Any, Any]]):
    """Dicts that contain dicts. They are read as the objects of a JSON array are."""


@dataclass(frozen=True)
class InputReader:
    """How to recognize and open one kind of normalized input."""

    matches: Callable[[DataInput], bool]
    """Whether this reader accepts the object. It must not import an optional library."""
    open_sources: Callable[[DataInput, ReadOptions, ExitStack], list[Source]]
    """Opens the object, and registers any temporary file or connection on the exit stack."""
    accepts_query: bool = False
    """Whether the object may be a database, and so checks `table` and `query` itself."""


def _make_package_matcher(*package_names: str) -> Callable[[object], bool]:
    """Return a test of whether one of the packages defines an object's class or a base class."""
    return lambda data: any(
        cls.__module__.partition(".")[0] in package_names for cls in type(data).__mro__
    )


def _is_database_url(data: object) -> bool:
    if not (isinstance(data, PathArguments) and len(data) == 1):
        return False
    match = _DATABASE_URL_PATTERN.match(data[0])
    if match is None or match["dialect"] in ("http", "https"):
        return False
    dialect = match["dialect"]
    return (
        dialect in _BUILTIN_DIALECTS or dialect in entry_points(group="sqlalchemy.dialects").names
    )


def _open_polars_frame(data: DataInput) -> Source:
    if isinstance(data, np.ndarray):
        data = build_series(data.tolist() if data.dtype.kind in "OU" else data)
    frame = data.to_frame(data.name or "outcome") if isinstance(data, pl.Series) else data
    source = FlattenedSource(frame)
    if isinstance(frame, pl.LazyFrame):
        source.scanned_paths = list_polars_files(frame)
    return source


_is_narwhals_wrapper = _make_package_matcher("narwhals")

# The first match wins. The lambdas defer each lazy import until its reader is used.
INPUT_READERS = (
    InputReader(
        lambda data: isinstance(data, OpenSources),
        lambda data, _options, _stack: list(data),
        accepts_query=True,
    ),
    InputReader(
        lambda data: isinstance(data, (np.ndarray, pl.Series, pl.DataFrame, pl.LazyFrame)),
        lambda data, _options, _stack: [_open_polars_frame(data)],
    ),
    InputReader(
        _make_package_matcher("pandas", "pyarrow"),
        lambda data, options, _stack: [
            NarwhalsSource(flatten_requested_structs(data, list_requested_fields(options)))
        ],
    ),
    InputReader(
        lambda data: isinstance(data, _NestedRecords),
        lambda data, options, _stack: [
            RecordsSource(data, IN_MEMORY_SOURCE_NAME, list_requested_fields(options))
        ],
    ),
    InputReader(
        _make_package_matcher("duckdb", "_duckdb"),
        lambda data, options, _stack: [open_duckdb_relation(data, options)],
    ),
    InputReader(
        lambda data: _make_package_matcher("pyspark")(data) and hasattr(type(data), "selectExpr"),
        lambda data, options, _stack: [SparkSource(data, options)],
    ),
    InputReader(
        _make_package_matcher("sqlalchemy"),
        lambda data, options, stack: [open_database(data, options, stack)],
        accepts_query=True,
    ),
    InputReader(
        _is_database_url,
        lambda data, options, stack: [open_database(data[0], options, stack)],
        accepts_query=True,
    ),
    InputReader(
        lambda data: isinstance(data, PathArguments) or hasattr(data, "read"),
        lambda data, options, stack: open_files(data, options, stack),
        accepts_query=True,
    ),
)


def normalize_input(data: DataInput) -> DataInput:
    """Convert `data` to `CountData`, or to an object that one of `INPUT_READERS` accepts.

    A string that is not a count literal becomes `PathArguments`, as a command-line argument does.
    """
    if isinstance(data, np.ndarray):
        if data.dtype.names:
            return pl.DataFrame(data)
        if data.ndim != 1:
            raise _make_dimension_error()
        # For a masked array, tolist() converts the masked elements to None.
        return data if type(data) is np.ndarray else _normalize_list(data.tolist())
    if isinstance(data, CountData):
        return data
    if isinstance(data, str | os.PathLike):
        count_data = parse_count_literals([data]) if isinstance(data, str) else None
        return count_data or PathArguments([os.fspath(data)])
    if isinstance(data, Mapping):
        return _normalize_mapping(data)
    if _is_narwhals_wrapper(data) and hasattr(data, "to_native"):
        return normalize_input(data.to_native())
    if _find_reader(data):
        return data
    if isinstance(data, Iterable) and not isinstance(data, bytes | set | frozenset):
        return _normalize_list(data if isinstance(data, list) else list(data))
    raise _make_unsupported_type_error(data)


def open_sources(data: DataInput, read_options: ReadOptions, exit_stack: ExitStack) -> list[Source]:
    """Open the result of `normalize_input`. The sources are valid until `exit_stack` closes."""
    reader = _find_reader(data)
    if reader is None:
        raise _make_unsupported_type_error(data)
    for name in ("table", "query"):
        if getattr(read_options, name) is not None and not reader.accepts_query:
            raise InputError(
                f"{name} applies to a database file, URL or SQLAlchemy engine, but data is a "
                f"{type(data).__name__}. Omit {name}.",
                parameter=name,
            )
    return reader.open_sources(data, read_options, exit_stack)


def _find_reader(data: DataInput) -> InputReader | None:
    for reader in INPUT_READERS:
        if reader.matches(data):
            return reader
    return None


def _is_path(item: object) -> bool:
    """Return whether a list item is a path or a URL, as opposed to an outcome label."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    if "." not in item and "/" not in item:  # Most labels: the file modules stay unimported.
        return False
    paths = (item, item.partition("=")[2])  # The second is for `label=path`.
    return bool(FILE_NAME_PATTERN.fullmatch(item)) or any(
        "/" in path and os.path.exists(path) for path in paths
    )


def _normalize_list(items: list[Any]) -> DataInput:
    if not items:
        raise InputError("data is empty. Give at least one outcome.", parameter="data")
    first_item = items[0]
    if all(map(_is_path, items)):
        return PathArguments(map(os.fspath, items))
    are_literals = all(isinstance(item, str) and is_count_literal(item) for item in items)
    if are_literals and "=" in first_item:
        return parse_count_literals(items)
    if isinstance(first_item, Mapping):
        return _normalize_records(items)
    if isinstance(first_item, list | tuple | np.ndarray):
        raise _make_dimension_error()
    if isinstance(first_item, int | float | np.number | np.bool_):
        with suppress(ValueError):
            if (array := np.array(items)).dtype.kind in "biuf":
                return array
    return np.fromiter(items, object, len(items))


def _normalize_records(items: list[Any]) -> DataInput:
    if not all(issubclass(item_type, Mapping) for item_type in set(map(type, items))):
        raise InputError(
            "data mixes dicts with other values. Give one dict per row.", parameter="data"
        )
    if any(dict in map(type, item.values()) for item in items[:_NESTING_SAMPLE_ROW_COUNT]):
        return _NestedRecords(map(dict, items))
    return build_frame_from_records(items)


def _normalize_mapping(data: Mapping[Any, Any]) -> DataInput:
    """Convert {category: count}, {group: count literal or path} or {column name: values}."""
    if all(isinstance(value, int | float | np.number) for value in data.values()):
        return CountData.from_counts(data)
    if all(isinstance(value, str) for value in data.values()) and (
        count_data := parse_count_literals([f"{key}={value}" for key, value in data.items()])
    ):
        return count_data
    if all(isinstance(value, str | os.PathLike) for value in data.values()):
        return PathArguments(
            f"{convert_to_label(label)}={os.fspath(path)}" for label, path in data.items()
        )
    if not all(isinstance(value, Iterable) for value in data.values()):
        raise _make_unsupported_type_error(data)
    columns = {convert_to_label(name): build_series(values) for name, values in data.items()}
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise InputError(
            f"The columns of data differ in length, from {min(lengths):,} to {max(lengths):,} "
            "values. Give each column one value per row.",
            parameter="data",
        )
    return pl.DataFrame(columns)


def _make_dimension_error() -> InputError:
    return InputError(
        "data has more than one dimension. Give a flat sequence of outcomes or a data frame, "
        "or pass a matrix of counts to Tally.from_counts(...).",
        parameter="data",
    )


def _make_unsupported_type_error(data: object) -> InputError:
    return InputError(
        f"Cannot count this {type(data).__name__}. data must be a path, a database, a data frame, "
        "a sequence of outcomes, a Tally, or counts such as '168/200'.",
        parameter="data",
    )
