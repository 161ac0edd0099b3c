from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from tallybayes import InputError, tally
from tallybayes.data import loading
from tallybayes.data.aggregation import time_runs
from tallybayes.data.loading import load_sequence
from tallybayes.data.parsing.datetimes import parse_time_column


@pytest.mark.parametrize(
    ("time_format", "offset_minutes"),
    [
        ("%FT%T%.6f", 0),
        ("%F %TZ", 0),
        ("%FT%T%.3f+05:30", 330),
        ("%F %T-0800", -480),
        ("%F %T+02", 120),
        ("%d %b %Y %T", 0),
    ],
)
@pytest.mark.parametrize(
    ("span_seconds", "interval"), [(90, "1s"), (5000, "1m"), (300_000, "1h"), (10**6, "1d")]
)
def test_text_is_truncated_like_parsed_times(
    time_format, offset_minutes, span_seconds, interval, monkeypatch
):
    monkeypatch.setattr(loading, "MAX_STEP_TIMES", 100)
    generator = np.random.default_rng(0)
    seconds = generator.uniform(0, span_seconds, 1000)
    times = pl.Series([datetime(2026, 3, 1) + timedelta(seconds=value) for value in seconds])
    text = (times + timedelta(minutes=offset_minutes)).dt.to_string(time_format)
    frame = pl.DataFrame({"t": text, "ok": generator.integers(2, size=1000)})
    sequence = load_sequence(frame, {"outcome": "ok", "time": "t"}, sum_by_time=True).sequence
    expected = tally(frame.with_columns(t=times.dt.truncate(interval)), outcome="ok", by="t")
    assert sequence.columns["t"].cast(pl.Datetime).to_list() == expected.groups["t"].to_list()
    assert sequence.counts.tolist() == expected.counts.tolist()


@pytest.mark.parametrize("seconds", [":0x.000", ":00.0 0", "-00.000", ":00.00é"])
def test_malformed_discarded_digits_are_an_error(monkeypatch, seconds):
    monkeypatch.setattr(loading, "MAX_STEP_TIMES", 10)
    text = [f"2026-03-01T{row // 60:02}:{row % 60:02}:30.250" for row in range(300)]
    text[-1] = text[-1][:16] + seconds
    frame = pl.DataFrame({"t": text, "ok": [1, 0] * 150})
    with pytest.raises(InputError, match="is not a date"):
        load_sequence(frame, {"outcome": "ok", "time": "t"}, sum_by_time=True)


def test_second_60_is_truncated_like_its_parsed_time(monkeypatch):
    monkeypatch.setattr(loading, "MAX_STEP_TIMES", 10)
    text = [f"2026-03-01T{row // 60:02}:{row % 60:02}:30" for row in range(299)]
    frame = pl.DataFrame({"t": [*text, "2026-03-01T04:59:60"], "ok": [1, 0] * 150})
    sequence = load_sequence(frame, {"outcome": "ok", "time": "t"}, sum_by_time=True).sequence
    assert sequence.counts.sum(axis=1).tolist() == [60, 60, 60, 60, 59, 1]


def test_row_without_outcome_does_not_decide_time_format(monkeypatch):
    monkeypatch.setattr(loading, "MAX_STEP_TIMES", 10)
    frame = pl.DataFrame({"t": [*map(str, range(50)), "End"], "ok": [1, 0] * 25 + [None]})
    count_data = load_sequence(frame, {"outcome": "ok", "time": "t"}, sum_by_time=True)
    assert count_data.sequence.columns["t"].to_list() == [0, 10, 20, 30, 40]
    assert count_data.sequence.counts.tolist() == [[5, 5]] * 5


@pytest.mark.parametrize("time", ["04:58:75", "04:75:00", "24:00:30", "25:00:00"])
def test_field_out_of_range_is_an_error_after_truncation(monkeypatch, time):
    monkeypatch.setattr(loading, "MAX_STEP_TIMES", 10)
    text = [f"2026-03-01T{row // 60:02}:{row % 60:02}:30" for row in range(299)]
    frame = pl.DataFrame({"t": [*text, f"2026-03-01T{time}"], "ok": [1, 0] * 150})
    with pytest.raises(InputError, match=time):
        load_sequence(frame, {"outcome": "ok", "time": "t"}, sum_by_time=True)


@pytest.mark.parametrize("resolution", ["second", "minute"])
@pytest.mark.parametrize("fractions", [[""], [".250"], ["", ".5", ".123456"]])
@pytest.mark.parametrize("zones", [[""], ["+02:00", "+03:00"]])
def test_deduplicated_text_restores_truncated_rows(monkeypatch, resolution, fractions, zones):
    monkeypatch.setattr(time_runs, "_LAYOUT_BLOCK_SIZE", 70)
    generator = np.random.default_rng(0)
    seconds = np.sort(generator.integers(200, size=600))
    minutes = pl.Series([f"2026-03-01T12:{value // 60:02}" for value in seconds])
    prefixes = minutes + pl.Series([f":{value % 60:02}" for value in seconds])
    offsets = pl.Series(generator.choice(zones, 600))
    text = prefixes + pl.Series(generator.choice(fractions, 600)) + offsets
    values, indices = time_runs.deduplicate_time_text(pl.concat([text[:99], text[99:]]), resolution)
    expected = (prefixes if resolution == "second" else minutes + ":00") + offsets
    assert values[indices].to_list() == expected.to_list()
    assert len(values) < 400


def test_fractions_of_different_widths_are_parsed():
    text = [f"2026-03-01T12:00:01{fraction}" for fraction in (".250", "", ".5", ".123456789")]
    times, _ = parse_time_column(pl.Series("t", text), None)
    assert times.dt.microsecond().to_list() == [250_000, 0, 500_000, 123_456]
