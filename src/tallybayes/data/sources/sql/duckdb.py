"""DuckDB files and relations."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import override

import polars as pl
import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect
lazy import duckdb

from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.labels import convert_to_label_series
from tallybayes.data.sources.base import BATCH_ROW_COUNT, IN_MEMORY_SOURCE_NAME, Source
from tallybayes.data.sources.scanned_files import list_duckdb_files
from tallybayes.data.sources.sql.aggregation import Query
from tallybayes.data.sources.sql.dialects import ColumnType, DuckDbDialect
from tallybayes.data.sources.sql.source import SqlSource, make_column_alias
from tallybayes.data.sources.sql.tables import (
    format_source_name,
    make_missing_driver_error,
    make_query_error,
    resolve_table_name,
    validate_query,
)
from tallybayes.errors import InputError

_VIEW_NAME = "tallybayes_source"
_SQL_COMPILER = DefaultDialect(paramstyle="qmark", supports_native_boolean=True)
_INTEGER_SIZES = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_TYPE_IDS = {
    ColumnType.INTEGER: (*_INTEGER_SIZES, *(f"u{size}" for size in _INTEGER_SIZES)),
    ColumnType.REAL: ("float", "double", "decimal"),
    ColumnType.TIMESTAMP: ("date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"),
    ColumnType.ZONED_TIMESTAMP: ("timestamp with time zone",),
    ColumnType.TEXT: ("varchar",),
    ColumnType.PRINTABLE: ("boolean", "enum", "uuid"),
    ColumnType.NESTED: ("list", "array", "struct", "map", "union", "blob"),
    ColumnType.OTHER: ("time",),
}
_COLUMN_TYPES = {type_id: key for key, type_ids in _TYPE_IDS.items() for type_id in type_ids}


class _RelationSource(SqlSource):
    """A DuckDB relation. Its API has no bound parameters, so SQLAlchemy escapes the values."""

    def __init__(
        self,
        relation: duckdb.DuckDBPyRelation,
        read_options: ReadOptions,
        name: str = IN_MEMORY_SOURCE_NAME,
    ) -> None:
        projections, column_types = [], []
        for index, (column_name, dtype) in enumerate(
            zip(relation.columns, relation.types, strict=True)
        ):
            # A position avoids the name, which may be `*`. Any other type, such as INTERVAL, may
            # have no Polars equivalent, and becomes text.
            cast = "" if dtype.id in _COLUMN_TYPES else "::VARCHAR"
            projections.append(f"#{index + 1}{cast} AS {make_column_alias(index)}")
            column_types.append((column_name, _COLUMN_TYPES.get(dtype.id, ColumnType.TEXT)))
        super().__init__(name, sa.table(_VIEW_NAME), column_types, DuckDbDialect(), read_options)
        with _translate_errors(name):
            self._relation = relation.project(", ".join(projections))

    @override
    def _run_query(self, query: Query) -> pl.DataFrame:
        with _translate_errors(self.name):
            # The Arrow C stream interface needs no PyArrow.
            return _label_infinite_times(pl.DataFrame(self._bind_query(query)))

    @override
    def _stream_query(self, query: Query) -> Iterator[pl.DataFrame]:
        with _translate_errors(self.name):
            rows = pl.scan_arrow_c_stream(self._bind_query(query))
            yield from map(_label_infinite_times, rows.collect_batches(chunk_size=BATCH_ROW_COUNT))

    def _bind_query(self, query: Query) -> duckdb.DuckDBPyRelation:
        compiled = query.compile(dialect=_SQL_COMPILER, compile_kwargs={"literal_binds": True})
        result = self._relation.query(_VIEW_NAME, str(compiled))
        assert result is not None  # Only a statement without rows returns None.
        return result


class _FileSource(_RelationSource):
    """A relation whose connection is known, so that values can be bound parameters."""

    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        relation: duckdb.DuckDBPyRelation,
        read_options: ReadOptions,
        name: str,
    ) -> None:
        super().__init__(relation, read_options, name)
        self._connection = connection
        with _translate_errors(name):
            connection.register(_VIEW_NAME, self._relation)

    @override
    def _bind_query(self, query: Query) -> duckdb.DuckDBPyRelation:
        state = query.compile(dialect=_SQL_COMPILER).construct_expanded_state()
        return self._connection.sql(state.statement, params=list(state.positional_parameters))


def open_duckdb_relation(relation: object, read_options: ReadOptions) -> Source:
    """Wrap a relation, and record the files that it reads."""
    if not isinstance(relation, duckdb.DuckDBPyRelation):
        raise InputError(
            f"Cannot count this {type(relation).__name__}. data must be a DuckDB relation, such "
            'as connection.table("name").',
            "data",
        )
    with _translate_errors(IN_MEMORY_SOURCE_NAME):
        source = _RelationSource(relation, read_options)
        source.scanned_paths = list_duckdb_files(relation)
    return source


def open_duckdb_file(
    path: Path, name: str, read_options: ReadOptions, exit_stack: ExitStack
) -> Source:
    """Open a DuckDB file read-only, until `exit_stack` closes.

    External access is disabled, so that a view in the file cannot read other files or URLs.
    """
    try:
        connect = duckdb.connect
    except ImportError:
        raise make_missing_driver_error(name, "duckdb") from None
    query, table_name = validate_query(read_options), None
    with _translate_errors(name):
        try:
            connection = connect(path, read_only=True, config={"enable_external_access": False})
        except duckdb.ConnectionException:
            raise InputError(
                f"{name} is already open in this process. Close that connection, or give one of "
                'its relations as data: connection.table("name").',
                "data",
            ) from None
        exit_stack.enter_context(connection)
        if query is None:
            table_name, query = _resolve_table(connection, name, read_options.table)
    name = format_source_name(table_name, name)
    with _translate_errors(name):
        # `sql` would execute any other statement immediately.
        statement_types = [statement.type for statement in connection.extract_statements(query)]
        if statement_types != [duckdb.StatementType.SELECT]:
            raise InputError("query must be a single SELECT statement.", "query")
        return _FileSource(connection, connection.sql(query), read_options, name)


def _resolve_table(
    connection: duckdb.DuckDBPyConnection, database_name: str, table: str | None
) -> tuple[str, str]:
    """Return the name of the table that `table` selects, and a query for its rows."""
    catalog = connection.sql(
        "SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables"
    ).fetchall()
    queries, names_by_kind = {}, {False: list[str](), True: list[str]()}
    for schema, table_name, is_view in catalog:
        qualified_name = f"{schema}.{table_name}"
        name = table_name if schema == "main" and table != qualified_name else qualified_name
        names_by_kind[is_view].append(name)
        identifiers = map(_SQL_COMPILER.identifier_preparer.quote_identifier, (schema, table_name))
        queries[name] = f"SELECT * FROM {'.'.join(identifiers)}"
    name = resolve_table_name(table, names_by_kind[False], names_by_kind[True], database_name)
    return name, queries[name]


def _label_infinite_times(frame: pl.DataFrame) -> pl.DataFrame:
    """Convert each column that contains `infinity`, which Polars cannot format, to labels."""
    for column in frame.select(pl.col(pl.Date, pl.Datetime)):
        integers = column.to_physical()
        sentinel = 2**31 - 1 if column.dtype == pl.Date else 2**63 - 1
        is_infinite = integers.abs().eq_missing(sentinel)
        if is_infinite.any():
            labels = convert_to_label_series(column.set(is_infinite, None)).replace("", None)
            labels = labels.set(is_infinite & (integers > 0), "infinity")
            frame = frame.with_columns(labels.set(is_infinite & (integers < 0), "-infinity"))
    return frame


@contextmanager
def _translate_errors(source_name: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        raise make_query_error(source_name, error) from None
