from datetime import datetime

import polars as pl
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import tallybayes as tb

EVENTS = pl.DataFrame(
    {
        "at": [
            datetime(2026, 3, day, hour) for day, hour in [(10, 1), (2, 9), (8, 23), (9, 0)] * 2
        ],
        "region": ["east"] * 4 + ["west"] * 4,
        "ok": [1, 1, 0, 1, 0, 0, 1, 1],
    }
)
OPTIONS = {"outcome": "ok", "time": "at", "period": "week"}


def test_period_gives_row_for_each_period_in_order():
    result = tb.estimate(EVENTS, **OPTIONS)
    assert result.table["at"].dt.day().to_list() == [2, 9]
    assert result.table.drop("at").equals(tb.estimate(["a=2/4", "b=3/4"]).table.drop("group"))
    assert "In the latest period, 2026-03-09, it is 67%" in result.summary


def test_time_without_period_gives_one_row():
    assert tb.estimate(EVENTS, outcome="ok", time="at").table.height == 1


def test_cluster_counts_in_every_period_in_which_it_occurs():
    table = tb.estimate(EVENTS, **OPTIONS, cluster="region").table
    assert table.select("successes", "trials", "clusters").rows() == [(2, 4, 2), (3, 4, 2)]


@pytest.mark.parametrize("by", [None, "region"])
def test_default_plot_draws_each_series_against_time(by):
    result = tb.estimate(EVENTS, **OPTIONS, by=by)
    ax = result.plot(ax=Figure().subplots())
    series = result.table.partition_by(by) if by else [result.table]
    for line, band, rows in zip(ax.lines, ax.collections, series, strict=True):
        assert_allclose(line.get_xydata().T, [date2num(rows["at"].to_numpy()), rows["mean"]])
        y = band.get_paths()[0].vertices[:, 1]
        assert_allclose([y.min(), y.max()], [rows["lower"].min(), rows["upper"].max()])
    assert ax.get_xlabel() == "at"


def test_track_uses_periods_as_steps():
    table = tb.track(EVENTS, **OPTIONS).table
    assert table.select("step", "successes", "trials").rows() == [(0, 0, 0), (1, 2, 4), (2, 5, 8)]
    assert table["at"].dt.day().to_list() == [None, 2, 9]
