"""Shared plot components: labels, axis formatters, legends and interval plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from rich.cells import cell_len
lazy from matplotlib.axes import Axes
lazy from matplotlib.axis import Axis
lazy from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
lazy from matplotlib.ticker import FuncFormatter, MaxNLocator, StrMethodFormatter

from tallybayes.display.figures import BLUE, DEFAULT_FIGURE_SIZE, SERIES_COLORS, FigureSize
from tallybayes.display.formatting import format_label
from tallybayes.typing import FloatArray, IntArray

MAX_LABELED_ROWS = 60
_MAX_PLOTTED_ROWS = 1000
_ROW_HEIGHT_INCHES = 0.19  # A 9-point label plus spacing.
_MAX_LABEL_WIDTH_FRACTION = 0.5  # Of the figure's width. Longer labels get a smaller font.
_MAX_ROW_LABEL_LENGTH = 90  # At this length the font is 5 points.
_LINE_STYLES = ("solid", "dashed", "dotted", "dashdot")


def format_figure_label(value: object, max_length: int = 36) -> str:
    """Format a label for Matplotlib, escaping `$`, which would start mathtext.

    Legends omit labels that start with an underscore, so those are prefixed with a hair space.
    """
    text = format_label(value, max_length).replace("$", r"\$")
    return f"\u200a{text}" if text.startswith("_") else text


def get_line_style(series_index: int) -> dict[str, Any]:
    """Return the `color` and `linestyle` keyword arguments for a series."""
    cycle_index, color_index = divmod(series_index, len(SERIES_COLORS))
    return {
        "color": SERIES_COLORS[color_index],
        "linestyle": _LINE_STYLES[cycle_index % len(_LINE_STYLES)],
    }


def set_title(ax: Axes, title: str) -> None:
    """Set the title. Labels in `title` must already be escaped by `format_figure_label`."""
    ax.set_title(title, loc="left", fontsize=11)


def add_legend(ax: Axes, **options: Any) -> None:
    """Add a legend to the right of `ax`, where it cannot overlap the data."""
    column_count = 1 + (len(ax.get_legend_handles_labels()[1]) - 1) // 20
    layout_options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": column_count}
    ax.legend(**{"frameon": False, "fontsize": 9, "labelspacing": 0.3, **layout_options, **options})


def format_percent_axis(axis: Axis, sign: str = "", unit: str = "%") -> None:
    """Format ticks as percentages with the digits they need. `sign` prefixes positive ticks."""

    def format_tick(value: float, _: object) -> str:
        digits = np.format_float_positional(round(100 * value, 13) + 0.0, 12, trim="-")
        return f"{sign if value > 1e-15 else ''}{digits}{unit}"

    axis.set_major_formatter(FuncFormatter(format_tick))
    if axis.axis_name == "x" and axis.get_scale() == "linear":  # type: ignore[attr-defined]
        axis.get_major_locator().set_params(nbins=6)  # type: ignore[call-arg]


def format_count_axis(axis: Axis) -> None:
    """Use integer ticks with thousands separators."""
    axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def is_plottable_time_dtype(dtype: pl.DataType) -> bool:
    """Return whether a time column of `dtype` can provide x coordinates."""
    return dtype.is_numeric() or dtype in (pl.Date, pl.Datetime)


def format_time_axis(ax: Axes, positions: NDArray[Any], name: str) -> None:
    """Format the x axis for steps, numbers or dates, according to the dtype of `positions`."""
    if positions.dtype.kind == "M":
        locator = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif positions.dtype.kind in "iu" and name == "step":
        format_count_axis(ax.xaxis)
    ax.set_xlabel(format_figure_label(name))


def compute_interval_figure_size(row_count: int) -> FigureSize:
    """Return a figure size that fits the row labels of `draw_intervals`."""
    if row_count > MAX_LABELED_ROWS:
        return DEFAULT_FIGURE_SIZE
    return DEFAULT_FIGURE_SIZE[0], max(2.6, 1.4 + _ROW_HEIGHT_INCHES * row_count)


def select_rows_to_plot(
    table: pl.DataFrame, sort_column: str, preserve_order: bool = False
) -> pl.DataFrame:
    """Sort by `sort_column`, descending, and downsample evenly to `_MAX_PLOTTED_ROWS` rows.

    With `preserve_order`, a table of at most `MAX_LABELED_ROWS` rows is returned unchanged.
    """
    if preserve_order and table.height <= MAX_LABELED_ROWS:
        return table
    order = np.argsort(-table[sort_column].to_numpy(), kind="stable")
    return table[order[select_evenly_spaced_indices(table.height, _MAX_PLOTTED_ROWS)]]


def select_evenly_spaced_indices(size: int, max_count: int) -> IntArray:
    """Return up to `max_count` evenly spaced indices from 0 to `size - 1`, inclusive."""
    return np.linspace(0, size - 1, min(size, max_count)).round().astype(np.int64)


def draw_intervals(
    ax: Axes,
    row_labels: Sequence[str] | None,
    estimates: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
    color: str | Sequence[str] = BLUE,
    label: str | None = None,
) -> None:
    """Draw a point estimate and an interval per row on a percent axis, with row 0 at the top.

    Pass `row_labels=None` above `MAX_LABELED_ROWS` rows. If the axes are too short for all labels,
    the font size is reduced first, and then only every nth label is drawn.
    """
    row_indices = np.arange(len(estimates))
    is_sparse = row_labels is not None or len(row_indices) <= MAX_LABELED_ROWS
    line_options: dict[str, Any] = (
        {"linewidth": 2} if is_sparse else {"linewidth": 0.6, "alpha": 0.25}
    )
    ax.hlines(row_indices, lower, upper, colors=color, rasterized=not is_sparse, **line_options)
    ax.scatter(
        estimates,
        row_indices,
        s=22 if is_sparse else 3,
        c=color,
        zorder=3,
        label=label,
        rasterized=not is_sparse,
    )
    ax.set_ylim(len(row_indices) - 0.4, -0.6)
    format_percent_axis(ax.xaxis)
    if row_labels is None:
        ax.set_yticks([])
        return
    row_height_points = (
        72 * ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi / len(row_indices)
    )
    stride = int(np.ceil(6 / row_height_points))
    labels = [format_label(label, _MAX_ROW_LABEL_LENGTH) for label in row_labels[::stride]]
    # On average, a character is 0.55 times as wide as the font size.
    width_points = _MAX_LABEL_WIDTH_FRACTION * 72 * ax.figure.bbox.width / ax.figure.dpi
    font_size = min(
        9,
        0.85 * row_height_points * stride,
        width_points / (0.55 * max(map(cell_len, labels), default=1)),
    )
    tick_labels = [format_figure_label(label, _MAX_ROW_LABEL_LENGTH) for label in labels]
    ax.set_yticks(row_indices[::stride], tick_labels, fontsize=font_size)
