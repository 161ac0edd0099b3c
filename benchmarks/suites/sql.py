"""Benchmarks of counting inside a database, against its plain GROUP BY on a new connection.

PostgreSQL is measured only under `.ci/with-postgresql`, which starts a server.
"""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import psycopg

import tallybayes as tb
from benchmarks.timing import Measurement, time_call

_ROW_COUNT = 10_000_000
_SPEEDUP_GOAL = 1 / 1.3
_CREATE_TABLE = """
    CREATE TABLE events AS {prefix} SELECT
        'variant' || (i % 3) AS variant,
        CASE WHEN i % 17 = 0 THEN 1 ELSE 0 END AS converted,
        i % 1009 AS latency,
        1 + i % 5 AS visits
    FROM {numbers}
"""
_TASKS = {
    "an event log": (
        {"outcome": "converted"},
        "SELECT variant, converted, count(*) FROM events GROUP BY 1, 2",
    ),
    "a success condition": (
        {"outcome": "latency", "success": ">300"},
        "SELECT variant, latency > 300, count(*) FROM events GROUP BY 1, 2",
    ),
    "successes and trials": (
        {"successes": "converted", "trials": "visits"},
        "SELECT variant, sum(converted), sum(visits) FROM events GROUP BY 1",
    ),
}


def _run_statement(connect: Callable[[], Any], statement: str) -> None:
    with closing(connect()) as connection:
        cursor = connection.execute(statement)
        if cursor.description:
            cursor.fetchall()


def _measure_tasks(
    name: str, data: str | Path, connect: Callable[[], Any]
) -> Iterator[Measurement]:
    for task, (options, statement) in _TASKS.items():
        yield Measurement(
            f"`estimate`, {name}, {task}, {_ROW_COUNT:,} rows",
            time_call(partial(tb.estimate, data, table="events", by="variant", **options)),
            "`GROUP BY`",
            time_call(partial(_run_statement, connect, statement)),
            speedup_goal=_SPEEDUP_GOAL,
        )


def benchmark_large_postgresql(_rng: np.random.Generator) -> Iterator[Measurement]:
    """Time a PostgreSQL table."""
    if not (url := os.environ.get("TALLYBAYES_POSTGRESQL_URL")):
        return
    connect = partial(psycopg.connect, url, autocommit=True)
    numbers = f"generate_series(1, {_ROW_COUNT}) AS numbers(i)"
    _run_statement(connect, _CREATE_TABLE.format(prefix="", numbers=numbers))
    try:
        _run_statement(connect, "VACUUM ANALYZE events")
        yield from _measure_tasks("PostgreSQL", url, connect)
    finally:
        _run_statement(connect, "DROP TABLE events")


def benchmark_large_duckdb(_rng: np.random.Generator) -> Iterator[Measurement]:
    """Time a DuckDB file."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "events.duckdb")
        statement = _CREATE_TABLE.format(prefix="", numbers=f"range({_ROW_COUNT}) AS numbers(i)")
        _run_statement(partial(duckdb.connect, path), statement)
        yield from _measure_tasks("DuckDB", path, partial(duckdb.connect, path, read_only=True))


def benchmark_large_sqlite(_rng: np.random.Generator) -> Iterator[Measurement]:
    """Time a SQLite file."""
    prefix = (
        "WITH RECURSIVE numbers(i) AS "
        f"(SELECT 1 UNION ALL SELECT i + 1 FROM numbers LIMIT {_ROW_COUNT})"
    )
    with tempfile.TemporaryDirectory() as directory:
        connect = partial(sqlite3.connect, path := Path(directory, "events.db"))
        _run_statement(connect, _CREATE_TABLE.format(prefix=prefix, numbers="numbers"))
        yield from _measure_tasks("SQLite", path, connect)
