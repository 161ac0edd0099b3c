import re
from datetime import datetime, time, timedelta

import polars as pl
import pytest

from tallybayes import InputError, changes, compare, tally, track
from tallybayes.data.design import load_design
from tallybayes.data.parsing.datetimes import parse_time_column


@pytest.mark.parametrize(
    ("cells", "date_format", "expected"),
    [
        (["09:30:00", "9:45 pm", "0:00"], None, [time(9, 30), time(21, 45), time(0)]),
        (["09h30"], "%Hh%M", [time(9, 30)]),
        (["23:00", "25:10"], None, [timedelta(hours=23), timedelta(hours=25, minutes=10)]),
    ],
)
def test_time_without_date_gets_no_date(cells, date_format, expected):
    assert parse_time_column(pl.Series("t", cells), date_format)[0].to_list() == expected


def test_times_of_day_cannot_mix_with_dates():
    with pytest.raises(InputError, match="format of the other values"):
        parse_time_column(pl.Series("t", ["2026-01-01 09:30", "09:45"]), None)


@pytest.mark.parametrize("first_hour", [0, 20])
def test_results_show_no_date(tmp_path, first_hour):
    times = [f"{first_hour + row // 20}:{row % 20:02}:00" for row in range(200)]
    data = {"t": times, "arm": ["A", "B"] * 100, "ok": [0] * 100 + [1] * 100}
    options = {"outcome": "ok", "time": "t"}
    for result in (
        track(data, **options),
        changes(data, **options),
        compare(data, by="arm", **options),
    ):
        assert "1970" not in repr(result)
        for extension in "csv", "json", "xlsx":
            result.save(tmp_path / f"result.{extension}")
        result.plot().figure.savefig(tmp_path / "result.png")
        assert "1970" not in (tmp_path / "result.csv").read_text()
    assert tally(data, outcome="ok", where={"t": "<01:00"}).counts.sum() == 20


def test_times_of_day_have_only_hours_as_periods():
    data = {"t": ["09:30", "09:45", "10:00"], "ok": [1, 0, 1]}
    assert tally(data, time="t", period="hour").groups["t"].to_list() == [time(9), time(10)]
    with pytest.raises(InputError, match="the times have no date"):
        tally(data, time="t", period="day")


def test_many_times_of_day_are_truncated():
    times = [f"{row // 3600}:{row // 60 % 60:02}:{row % 60:02}" for row in range(12_000)]
    data = {"t": times, "arm": ["A", "B"] * 6000, "ok": [0, 0, 1] * 4000}
    design = load_design(data, {"by": "arm", "time": "t"}, is_comparison=True)
    assert design.count_data.groups["t"].unique().sort().to_list() == [
        time(*divmod(minute, 60)) for minute in range(200)
    ]


@pytest.mark.parametrize(
    "invalid",
    [
        *("12:00:75", "12:00:61", "12:75", "12:60:00", "13:30 am", "25:10 pm"),
        *("12:00:00+02:75", "12:00:00+25:00"),
    ],
)
@pytest.mark.parametrize(
    ("prefix", "date_format"),
    [("", None), ("2026-03-01T", None), ("13/03/2026 ", None), ("13/03/2026 ", "%d/%m/%Y")],
)
def test_field_out_of_range_is_an_error(invalid, prefix, date_format):
    with pytest.raises(InputError, match=re.escape(prefix + invalid)):
        parse_time_column(pl.Series("t", [f"{prefix}09:30:00", prefix + invalid]), date_format)


@pytest.mark.parametrize("invalid", ["24:00:01", "24:30", "25:00"])
def test_hour_after_a_date_is_within_the_day(invalid):
    with pytest.raises(InputError, match=invalid):
        parse_time_column(pl.Series("t", [f"2026-03-01 {invalid}"]), None)


def test_boundary_times_are_valid():
    cells = ["23:59:60", "24:00", "12:00 am", "12:59:59 pm", "13:30 pm", "14:00+14:00"]
    times, _ = parse_time_column("2026-03-01 " + pl.Series("t", cells), None)
    seconds = (times - datetime(2026, 3, 1)).dt.total_seconds()
    assert seconds.to_list() == [86_400, 86_400, 0, 46_799, 48_600, 0]


def test_zone_offset_out_of_range_is_unknown():
    cells = pl.Series("t", ["2026-03-01 12:00 UTC+2:75", "2026-03-01 12:00 UTC+2:45"])
    with pytest.raises(InputError, match=r"offset of 'UTC\+2:75' is unknown"):
        parse_time_column(cells, "%F %R %Z")
