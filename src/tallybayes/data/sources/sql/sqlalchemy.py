"""SQLite files, database URLs and SQLAlchemy engines, on a read-only connection."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, override

import polars as pl
import sqlalchemy as sa

from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.labels import build_series
from tallybayes.data.sources.base import BATCH_ROW_COUNT, Source
from tallybayes.data.sources.sql.aggregation import Query
from tallybayes.data.sources.sql.dialects import ColumnType, Dialect, Expression, SqliteDialect
from tallybayes.data.sources.sql.source import SqlSource, make_column_alias
from tallybayes.data.sources.sql.tables import (
    format_source_name,
    make_missing_driver_error,
    make_query_error,
    resolve_table_name,
    validate_query,
)
from tallybayes.display.formatting import escape_control_characters, format_label
from tallybayes.errors import InputError
lazy from tallybayes.data.sources.sql.duckdb import open_duckdb_file
lazy from tallybayes.data.sources.sql.psycopg import register_time_loaders

_DEFAULT_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_EXTRAS_BY_MODULE = {"psycopg": "postgresql", "pymysql": "mysql"}
_SECRET_KEY_PATTERN = re.compile("pass|pwd|secret|token|key|odbc_connect", re.IGNORECASE)
_FIRST_USER_DEFINED_OID = 16_384
_POSTGRESQL_TYPE_OIDS = {
    ColumnType.INTEGER: (20, 21, 23),
    ColumnType.REAL: (700, 701, 1700),
    ColumnType.TIMESTAMP: (1082, 1114),
    ColumnType.ZONED_TIMESTAMP: (1184,),
    ColumnType.TEXT: (25, 1042, 1043),
    ColumnType.PRINTABLE: (16, 2950),
    # bytea, json, jsonb, and arrays of booleans, integers, text, floats, numerics and UUIDs.
    ColumnType.NESTED: (17, 114, 3802, 1000, 1005, 1007, 1016, 1009, 1015, 1021, 1022, 1231, 2951),
}
_POSTGRESQL_TYPES = {oid: key for key, oids in _POSTGRESQL_TYPE_OIDS.items() for oid in oids}


class _ConnectionSource(SqlSource):
    """The table or query that `read_options` selects on an open connection."""

    def __init__(
        self, connection: sa.Connection, database_name: str, read_options: ReadOptions
    ) -> None:
        self._connection, is_sqlite = connection, connection.dialect.name == "sqlite"
        with _translate_errors(database_name, connection.engine.url):
            table, table_name = _resolve_table(connection, database_name, read_options)
        name = format_source_name(table_name, database_name)
        with _translate_errors(name, connection.engine.url):
            query: Query = sa.select(sa.literal_column("*")).select_from(table).limit(0)
            with connection.execute(query) as result:
                description = result.cursor.description or ()
                column_types = [
                    (column_name, _classify_type(connection.dialect.name, type_code))
                    for column_name, (_, type_code, *_) in zip(
                        result.keys(), description, strict=True
                    )
                ]
            # A NOCASE collation would merge labels regardless of the option `case`.
            may_have_collation = is_sqlite and _can_have_collation(connection, table)
        columns = []
        for index, (column_name, _) in enumerate(column_types):
            column: Expression = sa.column(sa.quoted_name(column_name, quote=True))
            value = column.collate("BINARY") if may_have_collation else column
            columns.append(value.label(make_column_alias(index)))
        aliased_table = sa.select(*columns).select_from(table).subquery()
        dialect = SqliteDialect() if is_sqlite else Dialect()
        super().__init__(name, aliased_table, column_types, dialect, read_options)

    @override
    def _run_query(self, query: Query) -> pl.DataFrame:
        with _translate_errors(self.name, self._connection.engine.url):
            result = self._connection.execute(query)
            return _build_frame(list(result.keys()), result.all())

    @override
    def _stream_query(self, query: Query) -> Iterator[pl.DataFrame]:
        with (
            _translate_errors(self.name, self._connection.engine.url),
            self._connection.execute(query.execution_options(yield_per=BATCH_ROW_COUNT)) as result,
        ):
            for rows in result.partitions():
                yield _build_frame(list(result.keys()), rows)


def open_sqlite_file(
    path: Path, name: str, read_options: ReadOptions, exit_stack: ExitStack
) -> Source:
    """Open a SQLite file read-only, until `exit_stack` closes."""
    connect = partial(sqlite3.connect, f"{path.resolve().as_uri()}?mode=ro", uri=True)
    engine = sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)
    return _open_engine(engine, name, read_options, exit_stack)


def open_database(data: object, read_options: ReadOptions, exit_stack: ExitStack) -> Source:
    """Open a database URL or a SQLAlchemy engine read-only, until `exit_stack` closes."""
    if not isinstance(data, str | sa.URL | sa.Engine):
        raise InputError(
            f"Cannot count this {type(data).__name__}. data must be a SQLAlchemy Engine or URL, "
            "with table or query.",
            "data",
        )
    url = data.url if isinstance(data, sa.Engine) else _parse_url(data)
    backend = url.get_backend_name()
    name = f"the {format_label(backend)} database"
    path = Path(url.database or "") if backend in ("sqlite", "duckdb") else None
    if isinstance(data, sa.Engine):
        source = _open_engine(data, name, read_options, exit_stack)
    elif path is not None:
        name = escape_control_characters(url.database or name)
        if not path.is_file():
            raise InputError(f"There is no file for {name}. Check the path in the URL.", "data")
        open_file = open_sqlite_file if backend == "sqlite" else open_duckdb_file
        source = open_file(path, name, read_options, exit_stack)
    else:
        source = _open_engine(_create_engine(url, name), name, read_options, exit_stack)
    source.path = path.resolve() if path is not None and path.is_file() else None
    return source


def _parse_url(url: str | sa.URL) -> sa.URL:
    """Parse `url`. The error does not quote it, since a malformed URL cannot be redacted."""
    try:
        # After an unescaped @, the rest of the password would be resolved as the host name.
        if isinstance(url, str) and re.match(r"[^:]+://[^:/]*:[^@]*@.*@", url, re.DOTALL):
            raise ValueError
        return sa.make_url(url)
    except ValueError, sa.exc.ArgumentError:
        raise InputError(
            "The database URL is malformed. Write it as dialect://user:password@host:port/name, "
            "with %40 for each @ in the password.",
            "data",
        ) from None


def _create_engine(url: sa.URL, name: str) -> sa.Engine:
    url = url.set(drivername=_DEFAULT_DRIVERS.get(url.drivername, url.drivername))
    try:
        with _translate_errors(name, url):
            return sa.create_engine(url, poolclass=sa.NullPool)
    except ImportError as error:
        if extra := _EXTRAS_BY_MODULE.get(url.get_driver_name()):
            raise make_missing_driver_error(name, extra) from None
        raise InputError(
            f"The driver for {name} is not installed. Install the package that provides the "
            f"module {error.name or url.get_driver_name()}. For PostgreSQL and MySQL, omit the "
            "driver from the URL and install tallybayes[postgresql] or tallybayes[mysql].",
            "data",
        ) from None


def _open_engine(
    engine: sa.Engine, name: str, read_options: ReadOptions, exit_stack: ExitStack
) -> Source:
    """Start a read-only transaction. Closing the connection rolls it back."""
    with _translate_errors(name, engine.url):
        connection = exit_stack.enter_context(engine.connect())
        match engine.dialect.name:
            case "postgresql":  # The isolation level overrides AUTOCOMMIT, and fixes a snapshot.
                connection.execution_options(isolation_level="REPEATABLE READ")
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
                if engine.dialect.driver == "psycopg":
                    sa.event.listen(connection, "before_cursor_execute", register_time_loaders)
            case "sqlite":
                if not connection.exec_driver_sql("PRAGMA query_only").scalar():
                    connection.exec_driver_sql("PRAGMA query_only = ON")
                    exit_stack.callback(connection.exec_driver_sql, "PRAGMA query_only = OFF")
            case "mysql" | "mariadb" | "oracle":
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    return _ConnectionSource(connection, name, read_options)


def _resolve_table(
    connection: sa.Connection, database_name: str, read_options: ReadOptions
) -> tuple[sa.FromClause, str | None]:
    """Return the table that `read_options` selects and its name, or the query and None."""
    if (query := validate_query(read_options)) is not None:
        # Unescaped, :name would be a bound parameter.
        return sa.text(query.replace(":", r"\:")).columns().subquery("source"), None
    inspector, schema, table = sa.inspect(connection), None, read_options.table
    if table is not None and "." in table and not inspector.has_table(table):
        prefix, _, suffix = table.partition(".")
        if inspector.has_schema(prefix):
            schema, table = prefix, suffix
    view_names = inspector.get_view_names(schema)
    if connection.dialect.name == "postgresql":
        view_names += inspector.get_materialized_view_names(schema)
        view_names += inspector.get_foreign_table_names(schema)  # type: ignore[attr-defined]
    name = resolve_table_name(table, inspector.get_table_names(schema), view_names, database_name)
    return sa.table(name, schema=schema), name


def _can_have_collation(connection: sa.Connection, table: sa.FromClause) -> bool:
    """Return whether a SQLite `table` may have a collation. Overriding one slows every sort."""
    if not isinstance(table, sa.TableClause) or table.schema:
        return True
    query = "SELECT 1 FROM sqlite_master WHERE sql LIKE '%collate%' OR sql LIKE '%virtual%'"
    return connection.exec_driver_sql(query).first() is not None


def _classify_type(backend: str, type_code: Any) -> ColumnType:
    if backend == "postgresql":
        if type_code >= _FIRST_USER_DEFINED_OID:  # Such as an enum, which is fetched as text.
            return ColumnType.PRINTABLE
        return _POSTGRESQL_TYPES.get(type_code, ColumnType.OTHER)
    return ColumnType.DYNAMIC if backend == "sqlite" else ColumnType.OTHER


def _build_frame(names: Sequence[str], rows: Sequence[Sequence[object]]) -> pl.DataFrame:
    frame = pl.DataFrame(
        {name: _build_column([row[index] for row in rows]) for index, name in enumerate(names)}
    )
    return frame.cast({pl.Null: pl.String})


def _build_column(values: list[Any]) -> pl.Series:
    is_decimal = isinstance(next((value for value in values if value is not None), None), Decimal)
    if is_decimal and not all(value is None or value.is_finite() for value in values):
        # Polars panics on a Decimal that is NaN or infinite.
        return pl.Series([None if value is None else float(value) for value in values])
    return build_series(values)


@contextmanager
def _translate_errors(source_name: str, url: sa.URL) -> Iterator[None]:
    """Convert SQLAlchemy's errors to `InputError`, without the SQL or the secrets of `url`."""
    try:
        yield
    except sa.exc.SQLAlchemyError as error:
        message = str(getattr(error, "orig", error))
        secret_keys = filter(_SECRET_KEY_PATTERN.search, url.query)
        secrets = [value for key in secret_keys for value in url.normalized_query[key]]
        for secret in filter(None, [url.password, *secrets]):
            message = message.replace(secret, "***")
        raise make_query_error(source_name, ValueError(message)) from None
