"""Truncation of times to periods inside the reader."""

from collections import Counter
from datetime import date, datetime, timedelta

import polars as pl
import pytest

from tallybayes import InputError
from tallybayes.data.loading import load_counts
from tallybayes.data.sources import base

TIMES = [datetime(2025, 12, 1) + timedelta(minutes=997 * index) for index in range(200)]
PERIOD_STARTS = {
    "hour": lambda time: time.replace(minute=0),
    "day": lambda time: time.date(),
    "week": lambda time: time.date() - timedelta(days=time.weekday()),
    "month": lambda time: date(time.year, time.month, 1),
    "quarter": lambda time: date(time.year, (time.month - 1) // 3 * 3 + 1, 1),
    "year": lambda time: date(time.year, 1, 1),
}


def count_periods(times, period, **options):
    table = pl.LazyFrame({"t": times}).with_columns(ok=True)
    counts = load_counts(table, {"outcome": "ok", "time": "t", "period": period, **options})
    return dict(zip(counts.groups["t"], counts.counts[:, 0], strict=True))


@pytest.mark.parametrize("period", PERIOD_STARTS)
@pytest.mark.parametrize("text_format", [None, "%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %H:%M"])
def test_periods_match_calendar(period, text_format, monkeypatch):
    monkeypatch.setattr(base, "BATCH_ROW_COUNT", 15)  # The first batch has no day above 12.
    times = [time.strftime(text_format) for time in TIMES] if text_format else TIMES
    assert count_periods(times, period) == Counter(map(PERIOD_STARTS[period], TIMES))


def test_numbers_require_date_format():
    with pytest.raises(InputError, match=r"not a date.*%s"):
        count_periods([1767225600], "day")
    assert count_periods([1767225600], "day", date_format="%s") == {date(2026, 1, 1): 1}
