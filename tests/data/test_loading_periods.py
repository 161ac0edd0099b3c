from collections import Counter
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import tallybayes as tb
from tallybayes.data.loading import load_sequence

OPTIONS = {"outcome": "ok", "time": "t"}
TRUNCATIONS = {
    "hour": lambda time: time.replace(minute=0),
    "day": datetime.date,
    "week": lambda time: time.date() - timedelta(days=time.weekday()),
    "month": lambda time: date(time.year, time.month, 1),
    "quarter": lambda time: date(time.year, time.month - (time.month - 1) % 3, 1),
    "year": lambda time: date(time.year, 1, 1),
}


@pytest.fixture(scope="module")
def frame():
    generator = np.random.default_rng(0)
    minutes = generator.integers(200 * 24 * 60, size=400).tolist()
    times = [datetime(2025, 11, 20) + timedelta(minutes=value) for value in minutes]
    arms = generator.choice(["A", "B"], 400)
    return pl.DataFrame({"t": times, "arm": arms, "ok": generator.integers(2, size=400)})


def count_by_period(frame, period):
    counts = Counter((TRUNCATIONS[period](time), ok) for time, ok in frame["t", "ok"].rows())
    starts = sorted({start for start, _ in counts})
    return starts, [[counts[start, 1], counts[start, 0]] for start in starts]


@pytest.mark.parametrize("period", TRUNCATIONS)
@pytest.mark.parametrize("kind", ["frame", "csv", "ordered tally", "tally by hour", "saved tally"])
def test_periods_match_calendar(frame, period, kind, tmp_path):
    data, options, path = frame, OPTIONS | {"period": period}, tmp_path / "rows.csv"
    if kind == "csv":
        frame.write_csv(data := path)
    elif kind != "frame":
        data = tb.tally(frame, **OPTIONS, period=None if kind == "ordered tally" else "hour")
        options = {"period": period}
    if kind == "saved tally":
        data.save(data := path)
    result, sequence = tb.tally(data, **options), load_sequence(data, options).sequence
    expected = count_by_period(frame, period)
    assert (result.groups["t"].to_list(), result.counts.tolist()) == expected
    assert (sequence.columns["t"].to_list(), sequence.counts.tolist()) == expected


@pytest.mark.parametrize("period", ["hour", "week", "quarter"])
def test_engines_give_same_periods(frame, period, load_into_engine):
    result = tb.tally(**load_into_engine(frame), **OPTIONS, period=period)
    assert (result.groups["t"].to_list(), result.counts.tolist()) == count_by_period(frame, period)


@pytest.mark.parametrize("verb", [tb.estimate, tb.rank, tb.track, tb.forecast, tb.fair])
def test_verb_has_row_for_each_period(frame, verb):
    table = verb(frame, **OPTIONS, period="month").table
    assert set(table["t"].drop_nulls()) == set(count_by_period(frame, "month")[0])


@pytest.mark.parametrize("verb", [tb.compare, tb.changes])
def test_period_equals_truncated_column(frame, verb):
    truncated = frame.with_columns(pl.col("t").dt.truncate("1mo").dt.date())
    expected = verb(truncated, **OPTIONS, by="arm").table
    assert verb(frame, **OPTIONS, by="arm", period="month").table.equals(expected)


def test_period_uses_only_date_column(frame):
    assert tb.tally(frame, outcome="ok", period="day") == tb.tally(frame, **OPTIONS, period="day")


@pytest.mark.parametrize("data", ["3/10", [1, 0, 1], {"ok": [1, 0], "t": [5, 6]}])
def test_period_without_dates_is_rejected(data):
    with pytest.raises(tb.InputError, match="period needs time"):
        tb.tally(data, period="day")
