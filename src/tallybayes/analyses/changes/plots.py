"""The segment and timeline plots of `changes`."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes

from tallybayes.analyses.changes.summary import SegmentedSeries, format_rates_around_change
from tallybayes.display.axes import (
    add_legend,
    format_figure_label,
    format_time_axis,
    is_plottable_time_dtype,
)
from tallybayes.display.figures import BLUE, GREY, ORANGE, RED, SERIES_COLORS
from tallybayes.display.formatting import format_level
from tallybayes.typing import FloatArray, IntArray

MAX_OVERLAID_SERIES = 4
MAX_TIMELINE_ROWS = 40

_MAX_BINS = 200
_MAX_MARKED_CHANGES = 200  # The interval bands of more changes would hide the data.


def draw_segments(ax: Axes, all_series: list[SegmentedSeries], level: float) -> None:
    """Draw the binned data, each segment's mean and interval, and each change point's interval."""
    first_series, is_single = all_series[0], len(all_series) == 1
    if categories := first_series.categories:
        # Select the categories with the widest range of means; break ties by the initial mean.
        means = first_series.get_matrix("mean")
        indices = np.sort(np.lexsort([-means[0], -np.ptp(means, axis=0)])[: len(SERIES_COLORS)])
        lines = [(first_series, index, categories[index]) for index in indices]
    else:
        lines = [(series, 0, series.name) for series in all_series]
    single_line_label = f"rate, {format_level(level)} interval"
    for (series, category_index, name), color in zip(lines, SERIES_COLORS, strict=False):
        label = format_figure_label(name, 20) if len(lines) > 1 else single_line_label
        _draw_category(ax, series, category_index, color, label)
    band_colors = [GREY if categories else ORANGE] if is_single else SERIES_COLORS
    for series, color in zip(all_series, band_colors, strict=False):
        if 0 < series.change_count <= _MAX_MARKED_CHANGES:
            _, lower, upper = _compute_change_locations(series)
            ax.broken_barh(
                list(zip(lower, upper - lower, strict=True)),
                (0, 1),
                transform=ax.get_xaxis_transform(),
                label="where a change may lie" if series is first_series else None,
                alpha=0.25,
                color=color,
                linewidth=1,
                zorder=0,
            )
    _format_x_axis(ax, first_series)
    add_legend(ax, loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=4 if is_single else 3)


def draw_timeline(ax: Axes, all_series: list[SegmentedSeries], level: float) -> None:
    """Draw one row per series, with a direction marker and an interval at each change point."""
    for y, series in enumerate(all_series):
        ax.plot(_compute_segment_edges(series)[[0, -1]], [y, y], color=GREY, alpha=0.4, linewidth=1)
        before, after = series.get_rows_around_change(series.change_count)
        category_index = series.categories.index(after["category"]) if series.categories else 0
        is_increase = np.diff(series.get_matrix("mean")[:, category_index]) > 0
        x, lower, upper = _compute_change_locations(series)
        for mask, marker, color in (is_increase, "^", BLUE), (~is_increase, "v", RED):
            y_values = np.full(mask.sum(), y)
            ax.hlines(y_values, lower[mask], upper[mask], color=color, linewidth=2.5, alpha=0.6)
            ax.plot(x[mask], y_values, marker, color=color, markersize=5.5)
        prefix = f"{format_figure_label(after['category'], 12)}: " if series.categories else ""
        text = prefix + " → ".join(format_rates_around_change(before, after))
        ax.annotate(text, (1.01, y), xycoords=ax.get_yaxis_transform(), va="center", fontsize=8)
    labels = [format_figure_label(series.name, 28) for series in all_series]
    ax.set_yticks(range(len(all_series)), labels)
    ax.set_ylim(len(all_series) - 0.4, -0.6)
    ax.grid(visible=False, axis="y")
    _format_x_axis(ax, all_series[0])
    caption = f"▲ rose, ▼ fell, with the {format_level(level)} interval; at right, the last change"
    ax.set_xlabel(f"{ax.get_xlabel()}\n{caption}", fontsize=9)


def _draw_category(
    ax: Axes, series: SegmentedSeries, category_index: int, color: str, label: str
) -> None:
    """Draw one category's binned proportions, and its mean and interval in each segment."""
    edges = _compute_segment_edges(series)
    bin_centers, proportions = _compute_binned_proportions(series)
    # A step plot requires a value at the last edge too.
    mean, lower, upper = (
        np.pad(series.get_matrix(name)[:, category_index], (0, 1), mode="edge")
        for name in ("mean", "lower", "upper")
    )
    is_dense = series.change_count > _MAX_MARKED_CHANGES
    ax.scatter(bin_centers, proportions[category_index], s=11, color=color, alpha=0.55, lw=0)
    if not is_dense:
        ax.fill_between(edges, lower, upper, step="post", color=color, alpha=0.2, linewidth=0)
    ax.step(edges, mean, where="post", color=color, lw=0.5 if is_dense else 1.6, label=label)


def _compute_binned_proportions(series: SegmentedSeries) -> tuple[NDArray[Any], FloatArray]:
    """Return the x coordinates of the non-empty bins, and their proportions by category and bin."""
    totals = series.cumulative_counts
    step_count, trial_count = totals.shape[1] - 1, (totals[:, -1] - totals[:, 0]).sum()
    bin_count = min(int(np.sqrt(trial_count / (len(totals) - 1))) + 1, _MAX_BINS, step_count)
    # Each segment is binned separately, so that no bin spans a change and each segment has a bin.
    boundaries = np.append(series.get_matrix("start")[:, 0] - 1, step_count)
    if series.change_count > _MAX_MARKED_CHANGES:
        boundaries = boundaries[[0, -1]]
    bin_offsets = np.append(0, np.ceil(np.diff(boundaries) * bin_count / step_count).cumsum())
    edges = np.interp(np.arange(bin_offsets[-1] + 1), bin_offsets, boundaries)
    edge_indices = edges.round().astype(np.int64)
    counts = np.diff(totals[:, edge_indices])
    has_trials = counts.any(axis=0)
    centers = (edge_indices[:-1] + edge_indices[1:] + 1) // 2
    counts = counts[:, has_trials]
    return _convert_steps_to_x(series, centers[has_trials]), counts / counts.sum(axis=0)


def _compute_segment_edges(series: SegmentedSeries) -> NDArray[Any]:
    """Return the x coordinate of each segment's start, followed by that of the last step."""
    steps = np.append(series.get_matrix("start")[:, 0], series.get_matrix("end")[-1, 0])
    return _convert_steps_to_x(series, steps)


def _compute_change_locations(series: SegmentedSeries) -> list[NDArray[Any]]:
    """Return the x coordinates of the change points, and of their lower and upper bounds."""
    names = "start", "start_lower", "start_upper"
    return [_convert_steps_to_x(series, series.get_matrix(name)[1:, 0]) for name in names]


def _get_plottable_times(series: SegmentedSeries) -> pl.Series | None:
    times = series.times
    return times if times is not None and is_plottable_time_dtype(times.dtype) else None


def _convert_steps_to_x(series: SegmentedSeries, steps: IntArray | FloatArray) -> NDArray[Any]:
    """Return the x coordinates of 1-based `steps`: their times if plottable, otherwise `steps`."""
    steps, times = steps.astype(np.int64), _get_plottable_times(series)
    return steps if times is None else times.gather(steps - 1).to_numpy()


def _format_x_axis(ax: Axes, series: SegmentedSeries) -> None:
    times = _get_plottable_times(series)
    first_x = _convert_steps_to_x(series, np.ones(1))
    format_time_axis(ax, first_x, "step" if times is None else times.name)
