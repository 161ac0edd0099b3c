import os
import shutil
from itertools import count

import duckdb
import polars as pl
import pytest
import sqlalchemy as sa

from tallybayes import tally


@pytest.fixture
def tally_content(tmp_path):
    """Return a function that writes text or bytes to a file and tallies that file."""

    def write_and_tally(content, file_name="data.csv", **options):
        path = tmp_path / file_name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tally(path, **options)

    return write_and_tally


@pytest.fixture(scope="session")
def get_cell_counts():
    """Return a function that maps a tally to {category or (*group, category): count}."""

    def convert_to_dict(result):
        return {row[0] if len(row) == 2 else row[:-1]: row[-1] for row in result.table.rows()}

    return convert_to_dict


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    from pyspark.sql import SparkSession

    spark_config = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.session.timeZone": "Asia/Kathmandu",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("spark")),
    }
    session = SparkSession.builder.master("local[1]").config(map=spark_config).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def postgresql_engine():
    """An engine for a new schema on the server that `.ci/with-postgresql` starts."""
    if not (url := os.environ.get("TALLYBAYES_POSTGRESQL_URL")):
        pytest.skip("TALLYBAYES_POSTGRESQL_URL does not name a PostgreSQL server")
    schema = f"test_{os.urandom(6).hex()}"
    settings = {"options": f"-c search_path={schema} -c timezone=Asia/Kathmandu"}
    engine = sa.create_engine(sa.make_url(url).update_query_dict(settings))
    with engine.begin() as connection:
        connection.execute(sa.schema.CreateSchema(schema))
    yield engine
    with engine.begin() as connection:
        connection.execute(sa.schema.DropSchema(schema, cascade=True))
    engine.dispose()


SQL_TYPES = {
    pl.String: sa.Text(),
    pl.Boolean: sa.Boolean(),
    pl.Int16: sa.SmallInteger(),
    pl.Int64: sa.BigInteger(),
    pl.Float32: sa.REAL(),
    pl.Float64: sa.Double(),
    pl.Date: sa.Date(),
    pl.Datetime("us"): sa.DateTime(),
    pl.Datetime("us", "UTC"): sa.DateTime(timezone=True),
}


def insert_frame(engine, table_name, frame):
    columns = [
        sa.Column(name, next(SQL_TYPES[key] for key in SQL_TYPES if key == dtype), key=f"c{index}")
        for index, (name, dtype) in enumerate(frame.schema.items())
    ]
    table = sa.Table(table_name, sa.MetaData(), *columns)
    with engine.begin() as connection:
        table.create(connection)
        rows = [dict(zip(table.c.keys(), row, strict=True)) for row in frame.rows()]
        connection.execute(table.insert(), rows)


@pytest.fixture(scope="session", params=["duckdb", "duckdb_file", "sqlite", "postgresql", "spark"])
def engine_name(request):
    return request.param


@pytest.fixture(scope="session")
def load_into_engine(request, engine_name, tmp_path_factory):
    """Return a function that copies a frame to a SQL engine, and returns a verb's keywords."""
    directory, table_numbers = tmp_path_factory.mktemp(engine_name), count()
    fixture_name = {"spark": "spark", "postgresql": "postgresql_engine"}.get(engine_name)
    server = fixture_name and request.getfixturevalue(fixture_name)

    def load_frame(frame):
        name = f"table_{next(table_numbers)}"
        match engine_name:
            case "duckdb":
                return {"data": duckdb.from_arrow(frame.to_arrow())}
            case "spark":
                return {"data": server.createDataFrame(frame.to_arrow(), build_spark_schema(frame))}
            case "postgresql":
                insert_frame(server, name, frame)
                return {"data": server, "table": name}
            case "duckdb_file":
                with duckdb.connect(directory / name) as connection:
                    connection.from_arrow(frame.to_arrow()).create("events")
            case "sqlite":  # It has neither float32 nor booleans: store the labels' values.
                frame = frame.cast({pl.Boolean: pl.String}).with_columns(
                    pl.col(pl.Float32).cast(pl.String).cast(pl.Float64)
                )
                engine = sa.create_engine(f"sqlite:///{directory / name}", poolclass=sa.NullPool)
                insert_frame(engine, "events", frame)
        return {"data": directory / name}

    return load_frame


def build_spark_schema(frame):
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(frame.to_arrow().schema, prefer_timestamp_ntz=True)
