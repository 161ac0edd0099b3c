"""Conditions in success, failure and where."""

import operator
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest

from tallybayes import InputError, tally, track
from tallybayes.data.sources import base

OPERATORS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "!=": operator.ne,
}


def count_selected_rows(values, conditions, **options):
    table = pl.DataFrame({"x": values}).with_columns(ok=True)
    return tally(table, outcome="ok", where={"x": conditions}, **options).counts.sum()


@pytest.mark.parametrize("symbol", OPERATORS)
@pytest.mark.parametrize("dtype", [pl.Int16, pl.Float32, pl.Decimal(9, 2), pl.String])
def test_numeric_condition_matches_numpy(symbol, dtype):
    values = np.random.default_rng(0).integers(-20, 20, 300)
    expected = OPERATORS[symbol](values, 5).sum()
    column = pl.Series("x", values).cast(dtype)
    assert tally(column, success=f"{symbol}5").counts.tolist() == [[expected, 300 - expected]]
    assert tally(column, failure=f"{symbol} 5").counts.tolist() == [[300 - expected, expected]]
    assert count_selected_rows(column, f"{symbol}5") == expected


@pytest.mark.parametrize(
    ("options", "categories", "expected"),
    [
        ({"success": ">300"}, (">300", "not >300"), [3, 2]),
        ({"success": [">=200", "<500"]}, (">=200 and <500", "not >=200 and <500"), [3, 2]),
        ({"success": "<250,>500"}, ("<250 or >500", "not <250 or >500"), [2, 3]),
        ({"success": "<300", "failure": ">=500"}, ("<300", ">=500"), [1, 2]),
        ({"success": ">9000"}, (">9000", "not >9000"), [0, 5]),
        ({"success": ">1,000"}, (">1,000", "not >1,000"), [0, 5]),
        ({"failure": "500,503"}, ("not 500 or 503", "500 or 503"), [3, 2]),
        ({"failure": 504}, ("not 504", "504"), [5, 0]),
        ({"failure": [">=500", 404]}, ("not >=500 or 404", ">=500 or 404"), [2, 3]),
    ],
)
def test_outcome_conditions_define_rate(tally_content, options, categories, expected):
    result = tally_content("x\n200\n300\nNA\n404\n500\n503\n", outcome="x", **options)
    assert (result.categories, result.counts.tolist()) == (categories, [expected])
    assert "Left out 1 row with no outcome." in result.notes


def test_outcome_may_exceed_category_limit(tmp_path):
    table = pl.DataFrame({"x": np.random.default_rng(0).exponential(300, 250_000)})
    table.write_csv(tmp_path / "x.csv")
    expected = (table["x"] > 300).sum()
    for data in table, table["x"].to_numpy(), tmp_path / "x.csv":
        assert tally(data, success=">300").counts[0, 0] == expected
    assert track(table, success=">300", every=100_000).table["successes"][-1] == expected


@pytest.mark.parametrize(
    ("labels", "value"),
    [([">50K", "<=50K", ">50K"], ">50K"), (["<5", "7", "12", "<5", "3"], "<5")],
)
def test_label_that_occurs_as_written_stays_label(labels, value):
    assert tally(labels, success=value).counts.tolist() == [[2, len(labels) - 2]]
    assert count_selected_rows(labels, value) == 2


def test_label_in_later_batch_is_not_mistaken_for_condition(monkeypatch):
    monkeypatch.setattr(base, "BATCH_ROW_COUNT", 10)
    table = pl.LazyFrame({"x": ["3", "7"] * 20 + ["<5"]})
    assert tally(table, success="<5").counts.tolist() == [[1, 40]]
    with pytest.raises(InputError, match="give '=<5'"):
        tally(table.with_columns(ok=True), outcome="ok", where={"x": "<5"})
    assert tally(table.with_columns(ok=True), outcome="ok", where={"x": "=<5"}).counts.sum() == 1


def test_incomparable_value_is_reported():
    values = ["100", "timeout", "400"]
    with pytest.raises(InputError, match=r"needs a number.*'timeout'"):
        tally(values, success="<300")
    with pytest.raises(InputError, match=r"needs a number.*'timeout'"):
        count_selected_rows(values, "<300")
    assert tally(values, success="<300", failure=">=300,timeout").counts.tolist() == [[1, 2]]
    assert count_selected_rows(values, ["<300", "!=timeout"]) == 1


@pytest.mark.parametrize(
    ("values", "condition", "expected"),
    [
        (["1,200", "900", " 2 500 ", None], ">1000", 2),
        (["1,5", "1,250", "3"], "<2", 2),
        ([str(2**60), str(2**60 + 1)], f">{2**60}", 1),
        ([1.5, float("nan"), None], ">1", 1),
        (["a", "B", "c", None], "!=a,b", 2),
        (["a", "b", None], "!=", 2),
        ([1, 2, 3, 4], [">1", "<4"], 2),
        (["08:59", "09:00", "17:30"], ">=9:00", 2),
    ],
)
def test_where_condition_selects_rows(values, condition, expected):
    assert count_selected_rows(values, condition) == expected


TIMES = [datetime(2026, 2, 28, 23), datetime(2026, 3, 1, 12), datetime(2026, 3, 2, 1)]


@pytest.mark.parametrize(
    "values",
    [
        TIMES,
        [time.date() for time in TIMES],
        [time.isoformat() for time in TIMES],
        [time.strftime("%d/%m/%Y %H:%M") for time in TIMES],
        [time.strftime("%m/%d/%Y") for time in TIMES],
        [int(time.strftime("%Y%m%d")) for time in TIMES],
        [
            time.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=9))).isoformat()
            for time in TIMES
        ],
        pl.Series(TIMES).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    ],
)
def test_date_condition_compares_whole_days(values):
    for symbol, compare in OPERATORS.items():
        expected = sum(compare(time.date(), date(2026, 3, 1)) for time in TIMES)
        assert count_selected_rows(values, f"{symbol}2026-03-01") == expected
        assert (
            tally(pl.DataFrame({"x": values}), success=f"{symbol}2026-03-01").counts[0, 0]
            == expected
        )
    assert count_selected_rows(values, ">2026-03-01T22:00+01:00") == 1


def test_ambiguous_dates_require_date_format():
    values = ["01/02/2026", "02/03/2026"]
    with pytest.raises(InputError, match="date_format"):
        count_selected_rows(values, ">=2026-02-02")
    assert count_selected_rows(values, ">=2026-02-02", date_format="%d/%m/%Y") == 1


def test_misspelled_failure_is_reported():
    with pytest.raises(InputError, match="Did you mean 'error'"):
        tally(["ok", "error", "slow"], failure="eror")
    assert tally(["ok", "error", "slow"], failure="error").counts.tolist() == [[2, 1]]


def test_exclusion_that_matches_no_row_is_noted():
    result = tally({"g": ["bot", "user"], "x": [1, 0]}, outcome="x", where={"g": "!=bto"})
    assert "No row has 'bto' in column 'g'." in result.notes


def test_categories_are_validated_beside_condition():
    assert tally([1, 3, 4], success=">2", categories=[1, 2, 3, 4]).counts.tolist() == [[2, 1]]
    with pytest.raises(InputError, match="Found '5'"):
        tally([1, 3, 5], success=">2", categories=[1, 2, 3, 4])
