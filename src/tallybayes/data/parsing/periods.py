"""Truncation of times to calendar periods."""

from typing import Literal

import polars as pl

from tallybayes.errors import InputError
lazy from tallybayes.data.parsing.datetimes import convert_to_naive_utc

type Period = Literal["hour", "day", "week", "month", "quarter", "year"]

_INTERVALS = {
    "hour": "1h",
    "day": "1d",
    "week": "1w",
    "month": "1mo",
    "quarter": "1q",
    "year": "1y",
}
_NANOSECONDS = {"second": 10**9, "minute": 60 * 10**9, "hour": 3600 * 10**9}


def truncate_times(times: pl.Series, period: str) -> pl.Series:
    """Return the start of the period of each date or datetime: a date, except for "hour".

    Zoned times are first converted to UTC. Weeks start on Monday.
    """
    if times.dtype in (pl.Time, pl.Duration):
        return _truncate_times_of_day(times, period)
    dtype = pl.Datetime("us") if period == "hour" else pl.Date()
    return convert_to_naive_utc(times).cast(dtype).dt.truncate(_INTERVALS[period])


def _truncate_times_of_day(times: pl.Series, unit: str) -> pl.Series:
    if unit not in _NANOSECONDS:
        raise InputError(
            f"period is {unit!r}, but the times have no date. Give a column of dates as time, or "
            'period="hour".',
            "period",
        )
    step = _NANOSECONDS[unit]
    nanoseconds = times.cast(pl.Duration("ns")).to_physical() // step * step
    return nanoseconds.cast(pl.Time if times.dtype == pl.Time else pl.Duration("ns"))
