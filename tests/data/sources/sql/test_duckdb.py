"""DuckDB files, and the DuckDB types that Polars lacks."""

import subprocess
import sys

import duckdb
import pytest

from tallybayes import InputError, estimate, tally


@pytest.fixture
def database_path(tmp_path):
    (tmp_path / "other.csv").write_text("x\n1\n")
    with duckdb.connect(path := tmp_path / "events.duckdb") as connection:
        connection.sql(
            'create table "My Events" as from values (1), (1), (0) t(x); '
            'create view wins as from "My Events" where x = 1; '
            f"create view external as from '{tmp_path / 'other.csv'}'"
        )
    return path


def test_only_table_is_default_and_lock_is_released(database_path):
    assert tally(database_path).counts.tolist() == [[2, 1]]
    assert tally(f"duckdb:///{database_path}", table="WINS").counts.tolist() == [[2, 0]]
    assert tally(database_path, query="from wins; ").counts.tolist() == [[2, 0]]
    with duckdb.connect(database_path) as connection:
        connection.sql("create schema s; create table s.t as select 0 as x")
        with pytest.raises(InputError, match="already open in this process"):
            tally(database_path)
    assert tally(database_path, table="s.t").counts.tolist() == [[0, 1]]
    with pytest.raises(InputError, match=r"several tables .* Give table"):
        tally(database_path)


@pytest.mark.parametrize(
    "query", ['delete from "My Events"', "copy wins to 'out.csv'", "select 1; drop view wins"]
)
def test_query_must_be_one_select(database_path, monkeypatch, query):
    monkeypatch.chdir(database_path.parent)
    content = database_path.read_bytes()
    with pytest.raises(InputError, match="single SELECT"):
        tally(database_path, query=query)
    assert database_path.read_bytes() == content
    assert not (database_path.parent / "out.csv").exists()


def test_view_in_file_cannot_read_other_files(database_path):
    with pytest.raises(InputError, match=r"Cannot read table 'external'.*Permission"):
        tally(database_path, table="external")


def test_missing_driver_names_extra(database_path):
    script = (
        "import sys; sys.modules['duckdb'] = None; import tallybayes as tb; tb.tally(sys.argv[1])"
    )
    process = subprocess.run([sys.executable, "-c", script, database_path], capture_output=True)
    assert b"pip install 'tallybayes[duckdb]'" in process.stderr


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["interval 1 day", "interval 2 month"], ["1 day", "2 months"]),
        (["date '2026-01-02'", "date 'infinity'"], ["2026-01-02", "infinity"]),
        (["timestamp '-infinity'", "timestamp '2026-01-02'"], ["-infinity", "2026-01-02"]),
        (["timestamptz 'infinity'", "null"], ["infinity", None]),
        (["timetz '01:00:00+02'", "null"], ["01:00:00+02", None]),
        (["'1'::bit", "null"], ["1", None]),
    ],
)
def test_types_without_polars_equivalent_are_labels(values, expected):
    relation = duckdb.sql(f"from values ({values[0]}, 1), ({values[1]}, 0) t(g, x)")
    result = estimate(relation, outcome="x", by="g")
    assert dict(result.table.select("g", "successes").rows()) == {expected[0]: 1, expected[1]: 0}
    assert expected[0] in str(result)
    assert tally(relation, outcome="x", where={"g": expected[0]}).counts.tolist() == [[1, 0]]


def test_infinite_time_is_rejected():
    relation = duckdb.sql("from values (date '2026-01-02', 1), (date 'infinity', 0) t(day, x)")
    with pytest.raises(InputError, match="The time 'infinity'"):
        estimate(relation, outcome="x", time="day", period="month")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select 1 as x where false", "no usable rows"),
        ("select 1 as x, 0 as x", "duplicate name"),
        ("select [1] as x", "lists or objects"),
        ("select if(i = 1, error('bad row'), i) as x from range(2) t(i)", "bad row"),
    ],
)
def test_unusable_relation_is_rejected(query, message):
    with pytest.raises(InputError, match=message):
        tally(duckdb.sql(query), outcome="x")
