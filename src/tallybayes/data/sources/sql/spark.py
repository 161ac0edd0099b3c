"""PySpark data frames."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC
from importlib.util import find_spec
from itertools import batched
from typing import Any, override

import polars as pl
import sqlalchemy as sa
from pyspark.errors import PySparkException
from sqlalchemy.engine.default import DefaultDialect

from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.labels import build_series
from tallybayes.data.sources.base import BATCH_ROW_COUNT, IN_MEMORY_SOURCE_NAME
from tallybayes.data.sources.scanned_files import list_spark_files
from tallybayes.data.sources.sql.aggregation import Query
from tallybayes.data.sources.sql.dialects import ColumnType, SparkDialect
from tallybayes.data.sources.sql.source import SqlSource, make_column_alias
from tallybayes.data.sources.sql.tables import make_query_error

_SQL_COMPILER = DefaultDialect(paramstyle="named", supports_native_boolean=True)
# `SparkSession.sql` replaces this format field with the frame.
_TABLE = sa.table(sa.quoted_name("{frame}", quote=False))
_TYPE_NAMES = {
    ColumnType.INTEGER: ("byte", "short", "integer", "long"),
    ColumnType.REAL: ("float", "double", "decimal"),
    ColumnType.TIMESTAMP: ("date", "timestamp_ntz"),
    ColumnType.ZONED_TIMESTAMP: ("timestamp",),
    ColumnType.TEXT: ("string",),
    ColumnType.PRINTABLE: ("boolean",),
    ColumnType.NESTED: ("array", "map", "struct", "binary"),
    ColumnType.OTHER: ("daytimeinterval", "time"),
}
_COLUMN_TYPES = {name: key for key, names in _TYPE_NAMES.items() for name in names}


class SparkSource(SqlSource):
    """A PySpark data frame, local or through Spark Connect."""

    def __init__(self, frame: Any, read_options: ReadOptions) -> None:
        projections, column_types = [], []
        for index, field in enumerate(frame.schema):
            alias, type_name = make_column_alias(index), field.dataType.typeName()
            # Any other type, such as a year-month interval, has no Polars equivalent.
            projections.append(alias if type_name in _COLUMN_TYPES else f"string({alias}) {alias}")
            column_types.append((field.name, _COLUMN_TYPES.get(type_name, ColumnType.TEXT)))
        super().__init__(IN_MEMORY_SOURCE_NAME, _TABLE, column_types, SparkDialect(), read_options)
        # Renaming by position avoids the names, in which Spark parses a dot as a field path.
        self._frame = frame.toDF(*self._aliases.values()).selectExpr(*projections)
        self.scanned_paths = list_spark_files(frame)

    @override
    def _run_query(self, query: Query) -> pl.DataFrame:
        with self._bind_query(query) as frame:
            if find_spec("pyarrow"):  # Faster, but PySpark does not require it.
                return pl.DataFrame(frame.toArrow())
            return _build_frame(frame.schema, frame.collect())

    @override
    def _stream_query(self, query: Query) -> Iterator[pl.DataFrame]:
        with self._bind_query(query) as frame:
            for rows in batched(frame.toLocalIterator(), BATCH_ROW_COUNT, strict=False):
                yield _build_frame(frame.schema, rows)

    @contextmanager
    def _bind_query(self, query: Query) -> Iterator[Any]:
        """Yield the lazy result of `query`, and convert Spark's errors to `InputError`."""
        state = query.compile(dialect=_SQL_COMPILER).construct_expanded_state()
        try:
            session = self._frame.sparkSession
            yield session.sql(state.statement, dict(state.parameters), frame=self._frame)
        except PySparkException as error:
            raise make_query_error(self.name, error) from None


def _build_frame(schema: Any, rows: Sequence[Any]) -> pl.DataFrame:
    columns = {}
    for index, field in enumerate(schema):
        values = [row[index] for row in rows]
        if field.dataType.typeName() == "timestamp":  # PySpark returns naive local times.
            values = [value and value.astimezone(UTC) for value in values]
        columns[field.name] = build_series(values)
    return pl.DataFrame(columns).cast({pl.Null: pl.String})
