"""Plots of `confusion`: the matrix, and the intervals of the metrics."""

from collections.abc import Sequence

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import PowerNorm

from tallybayes.display.axes import (
    MAX_LABELED_ROWS,
    draw_intervals,
    format_figure_label,
    format_percent_axis,
    select_evenly_spaced_indices,
    select_rows_to_plot,
    set_title,
)
from tallybayes.display.figures import NEAR_BLACK, FigureSize
from tallybayes.display.formatting import format_count_with_noun, format_group_name, format_level

_MAX_IMAGE_SIZE = 250
_MAX_ANNOTATED_CLASSES = 16
_MAX_TICK_COUNT = 40
_MAX_TICK_LABEL_LENGTH = 20
_MAX_HORIZONTAL_LABEL_CHARACTERS = 45


def compute_matrix_figure_size(class_count: int) -> FigureSize:
    """Return a figure size that fits the counts in the cells."""
    height = min(3.4 + 0.25 * class_count, 7.2)
    return height + 1.4, height


def plot_matrix(ax: Axes, cells: pl.DataFrame, categories: Sequence[str], group_count: int) -> None:
    """Plot each cell's proportion of its actual class. Very many classes are merged into blocks."""
    class_count = len(categories)
    size = min(class_count, _MAX_IMAGE_SIZE)
    rows, columns = (
        cells[name].cast(pl.Enum(categories)).to_physical().cast(pl.Int64).to_numpy()
        * size
        // class_count
        for name in ("actual", "predicted")
    )
    counts = np.bincount(rows * size + columns, cells["count"].to_numpy(), size**2).reshape(
        size, -1
    )
    proportions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    extent = (-0.5, class_count - 0.5, class_count - 0.5, -0.5)
    # The square-root scale keeps rare errors visible.
    norm = PowerNorm(0.5, 0, 1)
    image = ax.imshow(proportions, cmap="Blues", norm=norm, extent=extent, interpolation="nearest")
    colorbar_axes = ax.inset_axes((1.03, 0, 0.04, 1))
    ax.figure.colorbar(
        image, colorbar_axes, label="share of the actual class", ticks=[0, 0.05, 0.25, 0.5, 1]
    )
    format_percent_axis(colorbar_axes.yaxis)
    colorbar_axes.tick_params(labelsize=9)
    ax.grid(False)
    if class_count <= _MAX_ANNOTATED_CLASSES:
        font_size = min(10, 520 / (class_count * (len(f"{counts.max():,.0f}") + 1)))
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if proportions[row, column] > 0.4 else NEAR_BLACK
            ax.text(
                column, row, f"{count:,.0f}", ha="center", va="center", color=color, size=font_size
            )
    ticks = select_evenly_spaced_indices(class_count, _MAX_TICK_COUNT)
    labels = [format_figure_label(categories[index], _MAX_TICK_LABEL_LENGTH) for index in ticks]
    is_rotated = len(labels) * max(map(len, labels)) > _MAX_HORIZONTAL_LABEL_CHARACTERS
    ax.set_xticks(ticks, labels, rotation=90 * is_rotated)
    ax.set_yticks(ticks, labels)
    ax.set(xlabel="predicted", ylabel="actual")
    title = format_count_with_noun(counts.sum(), "prediction")
    title += f" of {class_count:,} classes" if class_count > _MAX_TICK_COUNT else ""
    set_title(ax, title + (f", all {group_count:,} groups together" if group_count > 1 else ""))


def plot_metrics(ax: Axes, table: pl.DataFrame, by: Sequence[str], level: float) -> None:
    """Plot the posterior mean and the interval of each row of `table`."""
    rows, labels = select_rows_to_plot(table, "mean", preserve_order=True), None
    if rows.height <= MAX_LABELED_ROWS:
        labels = [
            format_group_name(row, [*by, "metric", *["category"] * (row["category"] is not None)])
            for row in rows.iter_rows(named=True)
        ]
    else:
        ax.set_ylabel(f"accuracy and macro F1 of {table.height // 2:,} groups, highest first")
    draw_intervals(
        ax, labels, rows["mean"].to_numpy(), rows["lower"].to_numpy(), rows["upper"].to_numpy()
    )
    set_title(ax, f"Metrics, with {format_level(level)} intervals")
