import numpy as np
import polars as pl
from numpy.testing import assert_allclose

import tallybayes as tb
from tests.plotted_data import (
    get_band_vertices,
    get_horizontal_segments,
    get_line,
    get_scatter_points,
    get_y_labels,
    plot_on_new_axes,
)

LOW_RATE = [0, 0, 1, 0, 0] * 40
HIGH_RATE = [1, 1, 0, 1, 1] * 40


def test_segments_plot_draws_segment_means_and_intervals():
    result = tb.changes(LOW_RATE + HIGH_RATE)
    ax = plot_on_new_axes(result, "segments")
    first, second = result.table.iter_rows(named=True)
    (line,) = ax.lines
    assert line.get_drawstyle() == "steps-post"
    assert_allclose(line.get_xdata(), [1, second["start"], 400])
    assert_allclose(line.get_ydata(), [first["mean"], second["mean"], second["mean"]])
    assert_allclose(line.get_ydata(), [0.2, 0.8, 0.8], atol=0.02)
    (vertices,) = get_band_vertices(ax)
    assert set(map(tuple, vertices)) == {
        (x, segment[bound])
        for segment, limits in [(first, (1, second["start"])), (second, (second["start"], 400))]
        for x in limits
        for bound in ("lower", "upper")
    }


def test_segments_plot_draws_binned_rates_and_change_point_interval():
    result = tb.changes(LOW_RATE + HIGH_RATE)
    ax = plot_on_new_axes(result, "segments")
    second = result.table.row(1, named=True)
    x, y = get_scatter_points(ax)[0].T
    assert len(x) >= 10
    assert_allclose(y, np.where(x < second["start"], 0.2, 0.8), atol=0.06)
    (span,) = ax.collections[-1].get_paths()
    assert_allclose(span.get_extents().intervalx, [second["start_lower"], second["start_upper"]])


def test_timeline_plot_marks_direction_and_interval_of_each_change():
    outcomes = LOW_RATE + HIGH_RATE + HIGH_RATE * 2 + LOW_RATE
    frame = pl.DataFrame({"series": ["rising"] * 400 + ["falling"] * 600, "passed": outcomes})
    result = tb.changes(frame, outcome="passed", by="series")
    ax = plot_on_new_axes(result, "timeline")
    intervals = np.concatenate([rows for rows in get_horizontal_segments(ax) if len(rows)])
    for name, marker in {"rising": "^", "falling": "v"}.items():
        row_index = get_y_labels(ax).index(name)
        segment = result.table.filter(series=name).row(1, named=True)
        lines = [line for line in ax.lines if line.get_marker() == marker]
        points = np.concatenate([line.get_xydata() for line in lines])
        assert points.tolist() == [[segment["start"], row_index]]
        expected = [row_index, segment["start_lower"], segment["start_upper"]]
        assert intervals[row_index].tolist() == expected


def test_segments_plot_draws_each_group():
    outcomes = LOW_RATE + HIGH_RATE + HIGH_RATE + LOW_RATE
    frame = pl.DataFrame({"series": ["rising"] * 400 + ["falling"] * 400, "passed": outcomes})
    ax = plot_on_new_axes(tb.changes(frame, outcome="passed", by="series"), "segments")
    for name, expected in {"rising": [0.2, 0.8, 0.8], "falling": [0.8, 0.2, 0.2]}.items():
        assert_allclose(get_line(ax, name).get_ydata(), expected, atol=0.02)


def test_segments_plot_draws_each_category():
    first_segment = ["red"] * 7 + ["green"] * 2 + ["blue"]
    second_segment = ["red"] + ["green"] * 3 + ["blue"] * 6
    ax = plot_on_new_axes(tb.changes(first_segment * 30 + second_segment * 30), "segments")
    for name, (before, after) in {
        "red": (0.7, 0.1),
        "green": (0.2, 0.3),
        "blue": (0.1, 0.6),
    }.items():
        assert_allclose(get_line(ax, name).get_ydata(), [before, after, after], atol=0.02)
