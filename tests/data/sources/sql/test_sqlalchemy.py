"""SQLite files, database URLs and SQLAlchemy engines."""

import sqlite3
import sys
import traceback
from contextlib import closing

import pytest
import sqlalchemy as sa

from tallybayes import InputError, estimate, tally


@pytest.fixture
def sqlite_path(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a b?#.db")) as connection:
        connection.executescript(
            "create table events (g text collate nocase, x);"
            "insert into events values ('AA', 1), ('AA', '1'), ('aa', 0.0), ('aa', null);"
        )
    return path


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request, sqlite_path):
    """An engine with a table `trials` of two successes and one failure, which commits at once."""
    if request.param == "sqlite":
        url = sa.URL.create("sqlite", database=str(sqlite_path))
    else:
        url = request.getfixturevalue("postgresql_engine").url
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql("create table trials (g text, x integer)")
        connection.exec_driver_sql("insert into trials values ('a:b', 1), ('a:b', 0), ('c', 1)")
    yield engine
    with engine.connect() as connection:  # The pooled connection is writable again.
        connection.exec_driver_sql("drop table trials")
    engine.dispose()


def test_only_table_is_default(sqlite_path, cli):
    assert tally(sqlite_path, outcome="x").counts.tolist() == [[2, 1]]
    assert tally(sqlite_path, outcome="x", by="g", case="keep").counts.tolist() == [[2, 0], [0, 1]]
    assert cli("tally", sqlite_path, "--outcome", "x", "--table", "events")[0] == 0


def test_engine_url_table_and_query_agree(engine):
    query = "select x from trials where g like '%' or g = ':b' -- A comment"
    for data in engine, engine.url, engine.url.render_as_string(hide_password=False):
        for options in {"table": "Trials"}, {"query": query}, {"query": "select x from trials;"}:
            assert tally(data, outcome="x", **options).counts.tolist() == [[2, 1]]


def test_filter_values_are_bound_parameters(engine):
    executions = []
    sa.event.listen(engine, "before_cursor_execute", lambda *args: executions.append(args[2:4]))
    assert tally(engine, table="trials", outcome="x", where={"g": "a:b"}).counts.sum() == 2
    assert not any("a:b" in statement for statement, _ in executions)
    assert any("GROUP BY" in statement and "a:b" in str(values) for statement, values in executions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "trial"}, "There is no table 'trial' .* Did you mean 'trials'"),
        ({"table": "trials; drop table trials"}, "There is no table"),
        ({"table": "trials", "query": "select 1"}, "table and query are both given"),
        ({"query": "select y from trials"}, "Cannot read the query on .*column"),
        ({"query": "delete from trials returning x"}, "Cannot read the query"),
        ({"query": "select 1) a; commit; delete from trials; select * from (select 1"}, "Cannot"),
        ({"query": "select x from trials where x > 1"}, "no usable rows"),
    ],
)
def test_invalid_table_or_query_is_rejected(engine, options, message):
    with pytest.raises(InputError, match=message):
        tally(engine, outcome="x", **options)
    assert tally(engine, table="trials", outcome="x").counts.sum() == 3


@pytest.mark.parametrize("engine", ["postgresql"], indirect=True)
def test_function_cannot_write(engine):
    with engine.connect() as connection:
        connection.exec_driver_sql(
            "create function delete_trials() returns integer language sql "
            "as 'delete from trials returning x'"
        )
    with pytest.raises(InputError, match="read-only transaction"):
        tally(engine, query="select delete_trials() as x")


def test_postgresql_types_and_qualified_names(postgresql_engine):
    query = (
        "select x::numeric(3, 1), gen_random_uuid() u, interval '1 day' i, 'a'::char(3) c, "
        "'{}'::json j, 'NaN'::numeric m from (values (1), (0), (1)) t(x)"
    )
    result = tally(postgresql_engine, query=query, outcome="x", by=["i", "m"], where={"c": "a"})
    assert result.counts.tolist() == [[2, 1]]
    assert tally(postgresql_engine, query=query, outcome="x", by="u").counts.shape == (3, 2)
    with pytest.raises(InputError, match="lists or objects"):
        tally(postgresql_engine, query=query, outcome="j")
    assert tally(postgresql_engine, table="pg_catalog.pg_am", outcome="amtype").counts.sum() > 0


def test_unused_postgresql_column_may_hold_infinity(postgresql_engine):
    query = "select x, 'infinity'::date valid_to, array[x] a from (values (1), (0), (1)) t(x)"
    assert estimate(postgresql_engine, query=query).table["successes"].to_list() == [2]


@pytest.mark.parametrize("type_name", ["date", "timestamp"])
def test_postgresql_infinity_is_label(postgresql_engine, type_name):
    query = f"select g::{type_name}, x from (values ('2026-01-02', 1), ('infinity', 0)) t(g, x)"
    result = tally(postgresql_engine, query=query, outcome="x", by="g")
    assert result.groups["g"].to_list() == ["2026-01-02", "infinity"]


def test_postgresql_enum_is_filtered(postgresql_engine):
    with postgresql_engine.begin() as connection:
        connection.exec_driver_sql("create type side as enum ('First', 'Second')")
    query = "select x, g::side from (values (1, 'First'), (0, 'Second')) t(x, g)"
    result = tally(postgresql_engine, query=query, outcome="x", where={"g": "first"})
    assert result.counts.tolist() == [[1, 0]]


def test_sqlite_column_may_mix_types(sqlite_path):
    query = "select column1 g, 1 x from (values (x'ff'), ('a'), (1), (2.5), (9e999), (null))"
    assert tally(sqlite_path, query=query, outcome="x", by="g").counts.tolist() == [[1, 0]] * 6
    assert tally(sqlite_path, query=query, outcome="x", where={"g": [1, 2.5]}).counts.sum() == 2


def test_password_is_in_no_output(postgresql_engine, cli, tmp_path):
    url = postgresql_engine.url
    options = ["--query", "select 1 as x union all select 0", "--outcome", "x"]
    text = url.render_as_string(hide_password=False)
    outputs = [
        cli("estimate", text, *options),
        cli("estimate", text, *options, "--format", "json"),
        cli("report", text, *options, "--output", tmp_path / "report.html"),
        cli("estimate", text, "--table", "absent"),
        cli("estimate", text, text, *options),
        cli("estimate", text.replace(url.password, f"{url.password}0"), *options),
    ]
    assert [status != 0 for status, _, _ in outputs] == [False] * 3 + [True] * 3
    assert url.password not in str(outputs) + (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "template",
    ["postgresql://user:x@{}@127.0.0.1/db", "postgresql://user:{}", "postgresql+absent://u:{}@/db"],
)
def test_malformed_url_is_not_quoted(template):
    password = "hunter2"
    with pytest.raises(InputError) as error:
        tally(template.format(password), table="events")
    assert password not in "".join(traceback.format_exception(error.value))


def test_missing_driver_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InputError, match=r"pip install 'tallybayes\[postgresql\]'"):
        tally("postgres://user:secret@127.0.0.1/db", table="events")


def test_missing_or_corrupt_file_is_rejected(tmp_path, sqlite_path):
    with pytest.raises(InputError, match="There is no file"):
        tally(f"sqlite:///{tmp_path}/absent.db")
    assert not (tmp_path / "absent.db").exists()
    sqlite_path.write_bytes(sqlite_path.read_bytes()[:150])
    with pytest.raises(InputError, match=r"Cannot read .*malformed"):
        tally(sqlite_path)


def test_table_is_rejected_for_other_data(tally_content):
    with pytest.raises(InputError, match="table applies to"):
        tally({"x": [1, 0]}, table="events")
    with pytest.raises(InputError, match="query applies to"):
        tally_content("x\n1\n", query="select 1")


def test_output_cannot_overwrite_database(sqlite_path):
    path = sqlite_path.rename(sqlite_path.with_name("events.csv"))
    engine = sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool)
    for data in path, f"sqlite:///{path}", engine:
        with pytest.raises(InputError, match="is an input"):
            estimate(data, outcome="x").save(path)
