"""The total-row rule beyond the sizes of its samples."""

import duckdb
import numpy as np
import polars as pl
import pytest

from tallybayes import InputError, tally
from tallybayes.data.sources import base

ROW_COUNT = 5000


def build_log(one_count, total, index):
    outcomes = [int(2500 <= row < 2500 + one_count) for row in range(ROW_COUNT)]
    names = [f"user {row}" for row in range(ROW_COUNT)]
    names.insert(index, "Total")
    outcomes.insert(index, total)
    return pl.DataFrame({"name": names, "ok": outcomes})


@pytest.mark.parametrize("label", ["Total", "SUBTOTAL north", "合計"])
@pytest.mark.parametrize("by", [None, "name"])
def test_small_total_in_large_table_is_in_doubt(load_into_engine, label, by):
    names = [*(f"store {row}" for row in range(ROW_COUNT)), label]
    frame = pl.DataFrame(
        {"name": names, "k": [1] * len(names), "n": [*range(100, 100 + ROW_COUNT), 2]}
    )
    for source in {"data": frame}, load_into_engine(frame):
        with pytest.raises(InputError, match="may be a total"):
            tally(**source, successes="k", trials="n", by=by)
        counts = tally(**source, successes="k", trials="n", by=by, totals="drop").counts
        assert counts[:, 0].sum() == ROW_COUNT


@pytest.mark.parametrize("index", [0, ROW_COUNT])
@pytest.mark.parametrize("one_count", [0, 1, 57])
def test_total_of_large_log_is_dropped(load_into_engine, monkeypatch, one_count, index):
    monkeypatch.setattr(base, "BATCH_ROW_COUNT", 1200)
    frame = build_log(one_count, one_count, index)
    for source in {"data": frame}, {"data": frame.lazy()}, load_into_engine(frame):
        counts = tally(**source, outcome="ok", success=1, failure=0).counts
        assert counts.tolist() == [[one_count, ROW_COUNT - one_count]]


def test_total_in_middle_of_large_log_is_found(monkeypatch):
    monkeypatch.setattr(base, "BATCH_ROW_COUNT", 1200)
    frame = build_log(57, 57, 3000)
    for data in frame, frame.lazy(), frame.cast(pl.String):
        assert tally(data, outcome="ok", success=1).counts.tolist() == [[57, ROW_COUNT - 57]]


def test_total_of_only_one_metric_is_dropped(load_into_engine):
    frame = build_log(57, 57, ROW_COUNT).with_columns(first=pl.Series([1, 0] * 2500 + [None]))
    for source in {"data": frame}, load_into_engine(frame):
        counts = tally(**source, outcome="first,ok", success=1).counts
        assert counts.tolist() == [[2500, 2500], [57, ROW_COUNT - 57]]


def build_votes(area_count):
    """Return a query for the votes by area and age, and for their totals in the area 'Country'."""
    details = (
        f"select 'area ' || (i // 100) as area, 18 + i % 100 as age, 1 + hash(i) % 7 as votes "
        f"from range({100 * area_count}) t(i)"
    )
    totals = "select 'Country', age, sum(votes) from details group by age"
    query = f"with details as ({details}) from details union all {totals}"
    return duckdb.sql(f"select area, age, votes::bigint as votes from ({query})")


@pytest.mark.parametrize("success", [None, ">=65"])
def test_named_totals_under_weight_require_where(load_into_engine, monkeypatch, success):
    monkeypatch.setattr(base, "BATCH_ROW_COUNT", 1200)
    frame, options = build_votes(50).pl(), {"outcome": "age", "weight": "votes", "success": success}
    for source in {"data": frame.lazy()}, load_into_engine(frame):
        with pytest.raises(InputError, match=r"'Country'.*exactly 2 times"):
            tally(**source, **options)
        result = tally(**source, **options, where={"area": "!=Country"})
        assert result.counts.sum() == frame["votes"].sum() / 2
        assert "Left out 100 rows that where does not select." in result.notes


def test_named_totals_are_found_past_a_million_rows():
    relation = build_votes(11_000)
    for data in relation, relation.pl():
        with pytest.raises(InputError, match=r"'Country'.*exactly 2 times"):
            tally(data, outcome="age", weight="votes")


def test_sum_of_measurements_is_dropped_past_a_million_rows():
    details = "select 'a' as g, 250 + 100 * (i % 2) as ms from range(1100000) t(i)"
    relation = duckdb.sql(f"{details} union all select 'Total', 330000000")
    assert tally(relation, outcome="ms", success=">300").counts.tolist() == [[550_000, 550_000]]


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
def test_sum_of_merged_measurements_is_dropped(load_into_engine, dtype):
    values = [100, 900, 250, 400] * 500
    frame = pl.DataFrame({"g": ["a"] * 2000 + ["Total"], "ms": [*values, sum(values)]})
    source = load_into_engine(frame.cast({"ms": dtype}))
    assert tally(**source, outcome="ms", success=">300").counts.tolist() == [[1000, 1000]]


@pytest.mark.parametrize("step", [1, -1])
def test_subtotals_of_long_blocks_require_where(load_into_engine, monkeypatch, step):
    monkeypatch.setattr(base, "BATCH_ROW_COUNT", 1200)
    trials = np.random.default_rng(0).integers(2, 50, (40, 700))
    blocks = [np.column_stack([item, item.sum(axis=1)]).ravel() for item in (trials // 2, trials)]
    frame = pl.DataFrame(blocks, ["k", "n"])[::step]
    for source in {"data": frame.lazy()}, load_into_engine(frame):
        with pytest.raises(InputError, match="exact sums of their adjacent rows"):
            tally(**source, successes="k", trials="n")


def test_blank_subtotals_of_numeric_key_are_dropped(load_into_engine):
    trials = np.random.default_rng(0).integers(2, 50, 3000)
    details = pl.DataFrame(
        {"shop": np.arange(3000) // 3, "day": [1, 2, 3] * 1000, "k": trials // 2, "n": trials}
    )
    subtotals = details.group_by("shop").agg(pl.col("k", "n").sum())
    source = load_into_engine(pl.concat([details, subtotals], how="diagonal"))
    assert tally(**source, successes="k", trials="n").counts.sum() == trials.sum()


def test_small_total_among_unlisted_labels_is_in_doubt(load_into_engine, monkeypatch):
    monkeypatch.setattr("tallybayes.data.sources.sql.source._MAX_LISTED_LABELS", 100)
    names = [*(f"store {row}" for row in range(ROW_COUNT)), "Total"]
    frame = pl.DataFrame({"name": names, "k": 1, "n": [*range(100, 100 + ROW_COUNT), 2]})
    with pytest.raises(InputError, match="may be a total"):
        tally(**load_into_engine(frame.cast({"k": pl.Int64})), successes="k", trials="n")
