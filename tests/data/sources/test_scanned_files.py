"""Output never overwrites a file that a lazy frame or a relation reads."""

from pathlib import Path

import duckdb
import polars as pl
import pyarrow.dataset
import pytest

from tallybayes import InputError, estimate


def open_dataset(path):
    return pyarrow.dataset.dataset(path, format="csv")


def select_from_view():
    connection = duckdb.connect()
    connection.sql("create view a as from 'v*.csv'; create view b as from a")
    return connection.table("b")


def select_from_local_variable():
    events = duckdb.read_csv("v2.csv")  # noqa: F841
    return duckdb.sql("from events")


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "v1.csv", "v2.csv", "unused.csv":
        Path(name).write_text("x\n1\n0\n")


def assert_input_is_protected(data):
    result = estimate(data, outcome="x")
    with pytest.raises(InputError, match="is an input"):
        result.save("v2.csv")
    assert Path("v2.csv").read_text() == "x\n1\n0\n"
    result.save("unused.csv")


@pytest.mark.parametrize(
    "open_data",
    [
        lambda: pl.scan_csv("v2.csv"),
        lambda: pl.scan_csv("v*.csv").map_batches(lambda frame: frame),
        lambda: pl.LazyFrame({"x": [1]}).join(pl.scan_csv(["v1.csv", "v2.csv"]), "x"),
        lambda: duckdb.read_csv("v2.csv").filter("x >= 0"),
        lambda: duckdb.sql("from v2.csv"),
        lambda: duckdb.sql("-- It's a glob.\nfrom read_csv(['v1.csv', 'v?.csv'])"),
        lambda: duckdb.sql("from read_csv($1)", params=["v2.csv"]),
        lambda: duckdb.sql("from read_csv('v' || 2 || '.csv')"),
        lambda: pl.scan_pyarrow_dataset(open_dataset("v2.csv")),
        lambda: duckdb.read_csv("v2.csv").pl(lazy=True),
        select_from_view,
        select_from_local_variable,
    ],
)
def test_scanned_file_is_not_overwritten(open_data):
    assert_input_is_protected(open_data())


@pytest.mark.parametrize("scan_file", [duckdb.read_csv, pl.scan_csv, open_dataset])
def test_file_of_python_variable_in_sql_is_not_overwritten(scan_file):
    events = scan_file("v2.csv")  # noqa: F841
    assert_input_is_protected(duckdb.sql("from events"))


def test_spark_input_is_not_overwritten(spark):
    assert_input_is_protected(spark.read.csv(str(Path("v2.csv").resolve()), header=True))
