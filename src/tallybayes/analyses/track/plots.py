"""The trajectory and density plots of `track`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.colors import LinearSegmentedColormap

from tallybayes.analyses.common.posterior import compute_marginal_shapes
from tallybayes.display.axes import (
    add_legend,
    format_count_axis,
    format_figure_label,
    format_percent_axis,
    format_time_axis,
    get_line_style,
    is_plottable_time_dtype,
    select_evenly_spaced_indices,
)
from tallybayes.display.figures import BLUE, NEAR_BLACK, RED
from tallybayes.display.formatting import format_level
from tallybayes.distributions.plots import compute_density_curves, configure_density_axes
from tallybayes.typing import FloatArray

_MAX_BUCKETS = 1500  # Exceeds the figure width in pixels.
_MAX_BANDS = 7
_MAX_DENSITIES = 500
_BURN_IN_FRACTION = 0.04  # The initial part of a long series that the axis limits ignore.
_ANYTIME_BAND_STYLE = {"facecolor": "none", "linewidth": 0.8, "linestyle": (0, (4, 2))}


class _DecimatedSeries:
    """The steps of one proportion, reduced to the minimum and maximum of each bucket."""

    def __init__(self, rows: pl.DataFrame, time_column: str | None) -> None:
        x = rows["step"]
        if time_column is not None and is_plottable_time_dtype(rows[time_column].dtype):
            times = rows[time_column]
            # Step 0 has no time. Of the steps with equal times, only the last is drawn.
            rows = rows.filter(times.is_not_null() & times.ne_missing(times.shift(-1)))
            x = rows[time_column]
        self.rows, self.x_name = rows, x.name
        self.is_decimated = rows.height > _MAX_BUCKETS
        self.bucket_offsets = select_evenly_spaced_indices(rows.height, _MAX_BUCKETS)
        self.x: NDArray[Any] = x.gather(self.bucket_offsets).to_numpy()

    def compute_minima(self, column: str) -> FloatArray:
        return np.fmin.reduceat(self.rows[column].to_numpy(), self.bucket_offsets)

    def compute_maxima(self, column: str) -> FloatArray:
        return np.fmax.reduceat(self.rows[column].to_numpy(), self.bucket_offsets)

    def draw_line(self, ax: Axes, column: str, **style: Any) -> None:
        x, y = self.x, self.compute_minima(column)
        if self.is_decimated:
            x, y = x.repeat(2), np.column_stack([y, self.compute_maxima(column)]).ravel()
        ax.plot(x, y, marker="o" if len(x) == 1 else None, **style)

    def draw_band(self, ax: Axes, prefix: str, **style: Any) -> None:
        lower, upper = self.compute_minima(f"{prefix}lower"), self.compute_maxima(f"{prefix}upper")
        ax.fill_between(self.x, lower, upper, **style)

    def compute_y_range(self, lower_column: str, upper_column: str) -> tuple[float, float]:
        """Return the range after the burn-in, whose wide intervals would flatten a rare rate."""
        start = int(_BURN_IN_FRACTION * len(self.bucket_offsets)) if self.is_decimated else 0
        return (
            float(np.fmin.reduce(self.compute_minima(lower_column)[start:], initial=1.0)),
            float(np.fmax.reduce(self.compute_maxima(upper_column)[start:], initial=0.0)),
        )


def draw_trajectories(
    ax: Axes,
    tables: Sequence[pl.DataFrame],
    labels: Sequence[str] | None,
    kind: str,
    time_column: str | None,
    level: float,
    threshold: float | None,
) -> None:
    """Draw the mean, or for `kind="mode"` the mode, of each series in `tables`.

    `kind="trajectory"` adds the interval bands and, for a single series, the mode and the MLE.
    """
    all_series = [_DecimatedSeries(rows, time_column) for rows in tables]
    first_series, is_single = all_series[0], len(all_series) == 1
    center_column = "mode" if kind == "mode" else "mean"
    has_bands = kind == "trajectory" and len(all_series) <= _MAX_BANDS
    has_anytime = has_bands and "anytime_lower" in tables[0].columns
    for index, series in enumerate(all_series):
        style = get_line_style(index)
        label = (
            center_column if is_single or labels is None else format_figure_label(labels[index], 28)
        )
        series.draw_line(ax, center_column, label=label, linewidth=1.5, zorder=3, **style)
        if has_bands and is_single:
            series.draw_line(ax, "mode", label="mode", color=RED, linestyle="dashed", lw=1)
            series.draw_line(ax, "mle", label="mle", color=NEAR_BLACK, linestyle="dotted", lw=1)
        color = style["color"]
        if has_bands:
            label = f"{format_level(level)} interval" if is_single else ""
            series.draw_band(ax, "", color=color, alpha=0.2, linewidth=0, label=label)
        if has_anytime:
            label = f"{format_level(level)} anytime band" if is_single else ""
            series.draw_band(ax, "anytime_", edgecolor=color, label=label, **_ANYTIME_BAND_STYLE)
    prefix = "anytime_" if has_anytime else ""
    bounds = (f"{prefix}lower", f"{prefix}upper") if has_bands else (center_column, center_column)
    minima, maxima = zip(*(series.compute_y_range(*bounds) for series in all_series), strict=True)
    y_min, y_max = min(minima), max(maxima)
    if threshold is not None:
        label = f"threshold {format_level(threshold)}"
        ax.axhline(threshold, color=NEAR_BLACK, linestyle="dashdot", linewidth=1, label=label)
        y_min, y_max = min(y_min, threshold), max(y_max, threshold)
    if first_series.is_decimated and y_min < y_max:
        margin = 0.05 * (y_max - y_min)
        ax.set_ylim(max(y_min - margin, 0), min(y_max + margin, 1))
    ax.margins(x=0)
    format_percent_axis(ax.yaxis)
    format_time_axis(ax, first_series.x, first_series.x_name)
    add_legend(ax)


def draw_density_sequence(ax: Axes, table: pl.DataFrame, alpha: FloatArray) -> None:
    """Draw the posterior density of a rate after each step, colored from blue to red."""
    rows = table[select_evenly_spaced_indices(table.height, _MAX_DENSITIES)]
    counts, trials = rows["successes"].to_numpy()[:, None], rows["trials"].to_numpy()
    x, y, y_limit = compute_density_curves(*compute_marginal_shapes(alpha, counts, trials))
    colormap = LinearSegmentedColormap.from_list("steps", [BLUE, "#BBBBBB", "#C0182B"])
    lines = LineCollection(list(np.stack([x, y], axis=-1)), cmap=colormap, linewidths=0.7)
    lines.set_array(rows["step"].to_numpy())
    ax.add_collection(lines)
    # In a long sequence, axis limits that cover the prior would hide the later densities.
    start = int(_BURN_IN_FRACTION * rows.height) if table.height > _MAX_BUCKETS else 0
    configure_density_axes(ax, x[start:], y_limit)
    colorbar = ax.figure.colorbar(lines, cax=ax.inset_axes((1.02, 0, 0.025, 1)), label="step")
    format_count_axis(colorbar.ax.yaxis)
