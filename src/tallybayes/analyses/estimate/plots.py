"""The time series plot of `estimate` with `period`, and the line at `threshold`."""

from collections.abc import Sequence

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.display.axes import (
    add_legend,
    format_figure_label,
    format_percent_axis,
    format_time_axis,
    get_line_style,
    set_title,
)
from tallybayes.display.figures import NEAR_BLACK
from tallybayes.display.formatting import format_group_name, format_level

_MAX_SERIES = 20
_MAX_BANDS = 7
_MAX_MARKERS = 60


def draw_time_series(
    ax: Axes,
    table: pl.DataFrame,
    time_column: str,
    series_columns: Sequence[str],
    center_column: str,
    level: float,
) -> None:
    """Draw `center_column` and its interval against time, one line per `series_columns` value."""
    series_count, series = 1, [table]
    if series_columns:
        keys = table.select(series_columns).unique(maintain_order=True)
        series_count = keys.height
        shown = table.join(
            keys.head(_MAX_SERIES), series_columns, "semi", nulls_equal=True, maintain_order="left"
        )
        series = shown.partition_by(series_columns)
    has_bands = series_count <= _MAX_BANDS
    for index, rows in enumerate(series):
        times, style = rows[time_column].to_numpy(), get_line_style(index)
        # A period with no trials has only the prior, and is drawn as a gap.
        center, lower, upper = (
            np.where(rows["trials"].to_numpy() > 0, rows[name].to_numpy(), np.nan)
            for name in (center_column, "lower", "upper")
        )
        label = format_figure_label(format_group_name(rows.row(0, named=True), series_columns), 28)
        marker = "o" if rows.height <= _MAX_MARKERS else None
        ax.plot(times, center, marker=marker, markersize=3, linewidth=1.5, label=label, **style)
        if has_bands and rows.height == 1:
            ax.vlines(times, lower, upper, color=style["color"], alpha=0.4)
        elif has_bands:
            ax.fill_between(times, lower, upper, color=style["color"], alpha=0.2, linewidth=0)
    format_percent_axis(ax.yaxis)
    format_time_axis(ax, table[time_column].head(1).to_numpy(), time_column)
    if series_columns:
        add_legend(ax)
    title = "The estimate in each period"
    if has_bands:
        title += f", with its {format_level(level)} interval"
    elif series_count > len(series):
        title += f" (the first {len(series)} of {series_count:,})"
    set_title(ax, title)


def draw_threshold(ax: Axes, threshold: float, *, is_horizontal: bool) -> None:
    """Draw a labeled dashed line at `threshold`."""
    draw_line = ax.axhline if is_horizontal else ax.axvline
    line = draw_line(threshold, color=NEAR_BLACK, linestyle="dashed", linewidth=1)
    ax.annotate(
        "threshold",
        (1, threshold) if is_horizontal else (threshold, 1),
        xycoords=line.get_transform(),
        xytext=(-3, -3),
        textcoords="offset points",
        rotation=0 if is_horizontal else 90,
        ha="right",
        va="top",
        fontsize=8,
        annotation_clip=True,
    )
