"""Times that several formats could order differently."""

from pathlib import Path

import polars as pl
import pytest

from tallybayes import InputError, changes, track
from tallybayes.data.parsing.datetimes import parse_time_column

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize(
    ("ordered", "date_format"),
    [
        ("10.2023 11.2023 1.2024 02.2024", None),
        ("1.7 1.9 1.10 1.11 2.0", None),
        ("2023.9 2023.10 2024.1", None),
        ("v1.2.9 v1.2.10 v1.10.0", None),
        ("0.25 0.5 0.75 1 1.25", None),
        ("0.05 0.1 0.15 0.2", None),
        ("0.12345 0.2 10.5", None),
        ("2023.09 2023.10 2024.01", None),
        ("28/01/24 03/02/24 15/02/24", None),
        ("13/01/24 14/01/24", None),
        ("12000 22000 32000", None),
        ("31122023 01012024", "%d%m%Y"),
        ("122023 012024", "%m%Y"),
        ("1.9 1.11", "version"),
        ("1.11 1.9", "number"),
        ("30.01 31.01 01.02", "%d.%m"),
        ("23/12/30 24/01/15", "%y/%m/%d"),
    ],
)
def test_times_are_ordered(ordered, date_format):
    times, _ = parse_time_column(pl.Series("t", ordered.split()[::-1]), date_format)
    assert times.arg_sort().to_list() == list(range(len(times)))[::-1]


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ("30.01 31.01 01.02", "%d.%m"),
        ("30.1 31.1 1.2", "%d.%m"),
        ("11.23 12.23 01.24", "%m.%y"),
        ("1.9 1.11", "version"),
        ("800 1.200", "thousands"),
        ("24/01/15 24/02/03 23/12/30", "%y/%m/%d"),
        ("24-01-15 24-01-16", "%y-%m-%d"),
        ("31122023 01012024 15012024", "%d%m%Y"),
        ("12312023 1012024", "%m%d%Y"),
        ("122023 012024", "%m%Y"),
        ("Nov Dec Jan", "no year"),
    ],
)
def test_ambiguous_times_are_rejected(values, advice):
    with pytest.raises(InputError, match=advice):
        parse_time_column(pl.Series("t", values.split()), None)


@pytest.mark.parametrize(
    ("file_name", "column", "expected"),
    [("time_month_dot_year.csv", "month", "2024-01-01"), ("time_versions.csv", "release", "1.10")],
)
def test_rise_is_found_in_dotted_times(file_name, column, expected):
    options = {"successes": "s", "trials": "n", "time": column}
    text = str(changes(CASES / file_name, **options))
    assert "rose" in text
    assert expected in text
    with pytest.raises(InputError, match="date_format"):
        changes(pl.read_csv(CASES / file_name), **options)


def test_year_first_dates_require_date_format():
    with pytest.raises(InputError, match="date_format"):
        track(CASES / "time_yy_mm_dd.csv", outcome="r", success="L0", time="t")


def test_zone_name_is_converted_to_utc():
    options = {"outcome": "r", "success": "L0", "time": "t", "date_format": "%Y-%m-%d %H:%M %Z"}
    table = track(CASES / "time_zone_format.csv", **options).table.tail(2)
    assert table["successes"].to_list() == [1, 1]
    assert table["t"].dt.hour().to_list() == [15, 17]


def test_zone_name_may_precede_year_or_be_offset():
    values = ["Jan 01 10:00 CET 2024", "Jan 01 10:00 UTC-2 2024", "Jan 01 10:00 +05:00 2024"]
    times, _ = parse_time_column(pl.Series("t", values), "%b %d %H:%M %Z %Y")
    assert times.dt.hour().to_list() == [9, 12, 5]


def test_unknown_zone_is_rejected_beside_another():
    values = pl.Series("t", ["2024-01-01 10:00 IST", "2024-01-01 11:00 EST"])
    assert parse_time_column(values[:1], "%F %H:%M %Z")[0].dt.hour().to_list() == [10]
    with pytest.raises(InputError, match="'IST' is unknown"):
        parse_time_column(values, "%F %H:%M %Z")
