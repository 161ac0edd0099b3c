"""The leading rows of a table, uncounted, and the tables that a file offers."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path
lazy import sqlite3

import polars as pl
lazy import duckdb
lazy from python_calamine import CalamineError, CalamineWorkbook

from tallybayes.data.caching import cache_loads
from tallybayes.data.options import DataInput, DataOptions, validate_data_options
from tallybayes.data.sources.defaults import SourceDefaults
from tallybayes.data.sources.dispatch import normalize_input, open_sources
from tallybayes.data.sources.files.formats import FILE_FORMATS
from tallybayes.data.sources.files.locations import resolve_input_files
from tallybayes.notes import Note


@cache_loads
def read_first_rows(
    data: DataInput, options: DataOptions, row_count: int
) -> tuple[pl.DataFrame, SourceDefaults, tuple[Note, ...]]:
    """Return up to `row_count` rows of the scalar columns, and the source's defaults and notes."""
    with ExitStack() as stack:
        source = open_sources(normalize_input(data), validate_data_options(options), stack)[0]
        head = source.read_head(row_count)
        scalar_columns = [head[name] for name in source.select_scalar_columns(head.columns)]
        return pl.DataFrame(scalar_columns), source.defaults, tuple(source.notes)


@cache_loads
def list_tables(data: DataInput) -> dict[str, list[str]]:
    """Return `table` or `sheet` with its values for the first file, or nothing for other formats.

    An unreadable file also gives nothing, since `read_first_rows` reports it.
    """
    with ExitStack() as stack:
        file = resolve_input_files(data, stack)[0]
        for entry in FILE_FORMATS:
            if entry.name in _TABLE_LISTERS and entry.matches(file):
                return {entry.option_names[0]: _TABLE_LISTERS[entry.name](file.path)}
    return {}


def _list_sheets(path: Path) -> list[str]:
    with (
        suppress(CalamineError),
        path.open("rb") as stream,
        CalamineWorkbook.from_filelike(stream) as workbook,
    ):
        return workbook.sheet_names
    return []


def _list_sqlite_tables(path: Path) -> list[str]:
    query = (
        "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') "
        "AND name NOT GLOB 'sqlite_*' ORDER BY type, name"
    )
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
        return [name for (name,) in connection.execute(query)]
    return []


def _list_duckdb_tables(path: Path) -> list[str]:
    query = (
        "SELECT if(table_schema = 'main', '', table_schema || '.') || table_name AS name "
        "FROM information_schema.tables ORDER BY table_type, name"
    )
    with (
        suppress(ImportError),  # DuckDB is optional.
        suppress(duckdb.Error),
        duckdb.connect(path, read_only=True, config={"enable_external_access": False}) as database,
    ):
        return [name for (name,) in database.sql(query).fetchall()]
    return []


_TABLE_LISTERS = {
    "workbook": _list_sheets,
    "SQLite": _list_sqlite_tables,
    "DuckDB": _list_duckdb_tables,
}
