"""Every SQL engine gives the counts and notes of the same rows in memory, from few result rows."""

from contextlib import ExitStack
from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tallybayes import compare, estimate, tally
from tallybayes.data.loading import load_reusable_counts, load_sequence
from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.options import ReadOptions
from tallybayes.data.sources.dispatch import normalize_input, open_sources
from tallybayes.data.sources.sql import source
from tallybayes.errors import InputError


@pytest.fixture
def fetched_row_counts(monkeypatch):
    """The number of rows in each result of a grouping query."""
    fetch_cells, row_counts = source.SqlSource._fetch_cells, []

    def fetch_and_record_size(*arguments):
        row_counts.append((cells := fetch_cells(*arguments)).height)
        return cells

    monkeypatch.setattr(source.SqlSource, "_fetch_cells", fetch_and_record_size)
    return row_counts


def test_sequence_requires_time(load_into_engine):
    options = load_into_engine(pl.DataFrame({"t": [3, 1, 2], "x": [1, 0, 1]})) | {"outcome": "x"}
    data = options.pop("data")
    with pytest.raises(InputError, match=r"no order\. Give time"):
        load_sequence(data, options)
    assert load_reusable_counts(data, options).sequence is None
    sequence = load_sequence(data, options | {"time": "t"}).sequence
    assert sequence.label_to_category[sequence.codes].tolist() == [1, 0, 0]


def test_summed_counts_are_validated(load_into_engine):
    table = {"k": list("aaaabc"), "s": [1.0, 1.0, None, np.nan, 1.5, 9], "n": [2, 2, 2, 2, 2, 2]}
    options = load_into_engine(pl.DataFrame(table)) | {"successes": "s", "trials": "n"}
    result = tally(where={"k": "a"}, **options)
    assert result.counts.tolist() == [[2, 2]]
    assert "Left out 2 rows with no count." in result.notes
    with pytest.raises(InputError, match=r"'s' is '1\.5'"):
        tally(**options)
    with pytest.raises(InputError, match="9 successes in 2 trials"):
        tally(where={"k": "c"}, **options)


def test_smallint_counts_do_not_overflow(load_into_engine):
    table = {"s": [30_000, 20_000, 9], "f": [2000, 30_000, 1], "n": [32_000, 32_000, 10]}
    options = load_into_engine(pl.DataFrame(table).cast(pl.Int16))
    assert tally(successes="s", failures="f", **options).counts.tolist() == [[50_009, 32_001]]
    with pytest.raises(InputError, match="20,000 successes and 30,000 failures in 32,000 trials"):
        tally(successes="s", failures="f", trials="n", **options)


def test_sum_past_int64_does_not_wrap(load_into_engine):
    # The sum is 2**64 + 5, which wraps to 5.
    frame = pl.DataFrame({"x": 1, "n": [2**52] * 2**12 + [5]}).cast(pl.Int64)
    with pytest.raises(InputError, match=r"The counts add up to 1\.845e\+19"):
        tally(outcome="x", weight="n", **load_into_engine(frame))


def test_names_and_values_are_not_sql(load_into_engine):
    by, outcome, value = "user.group", 'a "b" :c %s ?', "x'; -- {y} :z %s \\"
    frame = pl.DataFrame({by: ["a", "a", "b"], outcome: [1, 0, 1], "select": [value, value, "x"]})
    result = tally(outcome=outcome, by=by, where={"select": value}, **load_into_engine(frame))
    assert result.table.rows() == [("a", "1", 1), ("a", "0", 1)]


FILTER_FRAME = pl.DataFrame(
    {
        "x": [1, 0, 1, 1, 0, 1],
        "text": ["Win", " win ", "ｗin", "a,b", "7.0", None],
        "integer": [1, 2, 3, 1, None, 7],
        "real": pl.Series([0.1, 2, np.nan, 0.1, None, 7], dtype=pl.Float32),
        "flag": [True, False, True, None, True, False],
        "day": pl.date_range(date(2024, 1, 1), date(2024, 1, 6), eager=True),
    }
).with_columns(at=pl.col("day").cast(pl.Datetime("us")))


@pytest.fixture(scope="module")
def filter_table(load_into_engine):
    return load_into_engine(FILTER_FRAME)


@pytest.mark.parametrize(
    "where",
    [
        {"text": ["WIN", "a,b", 7, None], "integer": "1.0,3,7,9"},
        {"real": [0.1, 2, None], "flag": True},
        {"day": "2024-01-02,2024-01-03", "at": ">=2024-01-03"},
        {"real": "<=0.1", "text": "!=win"},
        {"real": ">0.1", "integer": [">=2", "!=7"]},
    ],
)
def test_filter_matches_polars_filter(filter_table, where):
    result = tally(outcome="x", where=where, **filter_table)
    expected = tally(FILTER_FRAME, outcome="x", where=where)
    assert (result, result.notes) == (expected, expected.notes)


@pytest.mark.parametrize("conditions", [["!=404,500"], [">=200", "!=404,500,timeout"]])
def test_excluded_list_is_not_merged_with_other_values(load_into_engine, conditions):
    source = load_into_engine(pl.DataFrame({"code": [200, 301, 404, 500, 503], "x": [1] * 5}))
    assert tally(outcome="x", where={"code": conditions}, **source).counts.tolist() == [[3, 0]]
    assert tally(outcome="code", success=conditions, **source).counts.tolist() == [[3, 2]]


def test_error_names_column_with_unmatched_value(filter_table):
    with pytest.raises(InputError, match=r"No row has 'one' in column 'integer', which .*'1'"):
        tally(outcome="x", where={"flag": True, "integer": "one"}, **filter_table)


@pytest.mark.parametrize(
    ("where", "expected"),
    [({"age": [">50", "30"]}, [[2, 0]]), ({"age": [">50", "30"], "g": "b"}, [[1, 0]])],
)
def test_condition_that_occurs_as_label_is_label(load_into_engine, where, expected):
    frame = pl.DataFrame({"age": [">50", "30", "60"], "g": ["a", "b", "b"], "x": [1, 1, 0]})
    assert tally(outcome="x", where=where, **load_into_engine(frame)).counts.tolist() == expected


def generate_events(row_count=3000):
    rng = np.random.default_rng(13)
    start = datetime(2025, 12, 1)
    seconds = [
        *rng.integers(0, 130 * 86_400, row_count - 3),
        *(90 * 86_400 + np.array([-1e-6, 0, 86_400])),
    ]
    frame = pl.DataFrame(
        {
            "g": rng.choice(["a", "b"], row_count),
            "x": rng.integers(0, 2, row_count),
            "user": rng.integers(0, row_count // 2, row_count),
            "latency": [*rng.uniform(0, 1000, row_count - 3), 300.0, None, np.nan],
            "at": [start + timedelta(seconds=float(value)) for value in seconds],
        }
    )
    return frame.with_columns(
        zoned=pl.col("at").dt.replace_time_zone("UTC"),
        day=pl.col("at").dt.date(),
        iso=pl.col("at").dt.to_string("%FT%T%.fZ"),
        digits=pl.col("user").cast(pl.String),
        name=pl.when(pl.col("user") > 20).then(pl.format("u{}", "user")).otherwise(pl.lit("NA")),
        n=pl.col("x") + 1,
    )


EVENTS = generate_events()


@pytest.fixture(scope="module")
def event_table(load_into_engine):
    return load_into_engine(EVENTS)


@pytest.mark.parametrize(
    ("options", "expected_mask"),
    [
        ({"where": {"latency": ">300"}}, pl.col("latency").fill_nan(None) > 300),
        ({"where": {"digits": [">=100", "<900"]}}, pl.col("user").is_between(100, 899)),
        ({"where": {"at": "<=2026-03-01"}}, pl.col("day") <= date(2026, 3, 1)),
        ({"where": {"zoned": ">=2026-03-01"}}, pl.col("day") >= date(2026, 3, 1)),
        ({"where": {"iso": ">2026-03-01T00:00"}}, pl.col("at") > datetime(2026, 3, 1)),
        ({"where": {"day": "!=2026-03-01"}}, pl.col("day") != date(2026, 3, 1)),
        ({"where": {"name": "U77"}}, pl.col("user") == 77),
    ],
)
def test_conditions_are_evaluated_in_engine(
    event_table, fetched_row_counts, options, expected_mask
):
    result = tally(outcome="x", **options, **event_table)
    outcomes = EVENTS.filter(expected_mask)["x"]
    assert result.counts.tolist() == [[outcomes.sum(), len(outcomes) - outcomes.sum()]]
    assert result.notes == tally(EVENTS, outcome="x", **options).notes
    assert 0 < sum(fetched_row_counts) <= 12


def test_success_condition_is_evaluated_in_engine(event_table, fetched_row_counts):
    result = tally(outcome="latency", success=">=300", **event_table)
    is_slow = EVENTS["latency"].drop_nulls().drop_nans() >= 300
    assert result.counts.tolist() == [[is_slow.sum(), (~is_slow).sum()]]
    assert 0 < sum(fetched_row_counts) <= 5


@pytest.mark.parametrize(
    ("time", "period"),
    [
        ("at", "hour"),
        ("zoned", "hour"),
        ("zoned", "day"),
        ("iso", "week"),
        ("zoned", "month"),
        ("day", "quarter"),
        ("at", "year"),
    ],
)
def test_periods_are_truncated_in_engine(event_table, fetched_row_counts, time, period):
    result = estimate(outcome="x", time=time, period=period, cluster=False, **event_table).table
    interval = {"month": "1mo"}.get(period, f"1{period[0]}")
    expected = (
        EVENTS.group_by(pl.col("at").dt.truncate(interval))
        .agg(successes=pl.col("x").sum(), trials=pl.len())
        .sort("at")
    )
    assert result[time].cast(pl.Datetime("us")).to_list() == expected["at"].to_list()
    assert result.select("successes", "trials").rows() == expected.drop("at").rows()
    assert 0 < sum(fetched_row_counts) <= 2 * expected.height + 4  # SQLite returns months.


@pytest.mark.parametrize(
    "options",
    [
        {"outcome": "x", "cluster": "user"},
        {"outcome": "x", "cluster": "name", "where": {"latency": "<700"}},
        {"successes": "x", "trials": "n", "cluster": "user"},
    ],
)
def test_clusters_are_merged_in_engine(engine_name, event_table, fetched_row_counts, options):
    result = estimate(**options, **event_table)
    expected = estimate(EVENTS, **options)
    assert result.table.row(0) == pytest.approx(expected.table.row(0), rel=1e-9)
    assert engine_name == "sqlite" or 0 < max(fetched_row_counts) < 150


@pytest.mark.parametrize("options", [{}, {"time": "zoned", "period": "month"}, {"time": "iso"}])
def test_clustered_comparison_matches_polars(load_into_engine, options):
    frame = EVENTS.with_columns(g=pl.col("user") % 2)
    options = options | {"outcome": "x", "by": "g", "cluster": "user"}
    result = compare(**options, **load_into_engine(frame))
    assert_frame_equal(result.table, compare(frame, **options).table, check_dtypes=False)


@pytest.mark.parametrize(("expression", "expected"), [("i", False), ("i // 2", True)])
def test_hash_sample_finds_repeated_units(monkeypatch, expression, expected):
    monkeypatch.setattr(source, "_HASH_SAMPLE_SIZE", 100)
    query = f"select if(i < 5000, 'NA', ({expression})::varchar) as u from range(20000) t(i)"
    with ExitStack() as exit_stack:
        (table,) = open_sources(duckdb.sql(query), ReadOptions(), exit_stack)
        assert table.has_repeated_values("u") is expected


def test_rows_are_streamed_and_sorted(event_table):
    options = ReadOptions(table=event_table.get("table"))
    with ExitStack() as exit_stack:
        (table,) = open_sources(normalize_input(event_table["data"]), options, exit_stack)
        rows = pl.concat(table.iter_batches(["user", "g"], False))
        assert sorted(rows.rows()) == sorted(EVENTS.select("user", "g").rows())
        largest = table.read_largest_rows(["latency"], "latency", 3, ColumnRoles(), [])
        assert largest["latency"].to_list() == sorted(EVENTS["latency"][:-2], reverse=True)[:3]
        assert table.has_repeated_values("user")


def test_spark_frame_is_collected_without_pyarrow(spark, monkeypatch):
    monkeypatch.setattr("tallybayes.data.sources.sql.spark.find_spec", lambda name: None)
    data = spark.sql(
        "select * from values (interval 1 month, 1), (interval 1 month, 0), (null, 1) as t(g, x)"
    )
    assert tally(data, outcome="x", by="g").counts.tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float32, pl.Float64])
@pytest.mark.parametrize(
    "success",
    [">0", "<=-2.5", ">=2.5,<4", ">3,<4,9", "<-3,>3", "!=0", ">1e30", "<-1e30", f">{2**53}"],
)
def test_merged_numbers_match_polars(number_table, dtype, success):
    options = {"outcome": str(dtype), "success": success, "totals": "keep"}
    result, expected = tally(**number_table, **options), tally(NUMBERS, **options)
    assert result.counts.tolist() == expected.counts.tolist()


NUMBERS = pl.DataFrame(
    {
        "Int64": [*range(-10, 10), None, 2**53, 2**53 + 1, -(2**60), 2**60],
        "Float64": [*np.arange(-10, 10) / 2, None, np.nan, 1e-310, -1e40, 2.5 - 1e-12],
    }
).with_columns(Float32=pl.col("Float64").cast(pl.Float32).clip(-1e35))


@pytest.fixture(scope="module")
def number_table(load_into_engine):
    return load_into_engine(NUMBERS)


def test_table_of_counts_without_totals_is_not_sorted(load_into_engine, monkeypatch):
    monkeypatch.delattr(source.SqlSource, "read_largest_rows")  # The base class forces a row scan.
    monkeypatch.setattr(source.SqlSource, "iter_batches", None)
    frame = EVENTS.select("day", "user", "g", "x", "n")
    counts = tally(**load_into_engine(frame), successes="x", trials="n").counts
    assert counts.tolist() == [[frame["x"].sum(), frame.height]]
