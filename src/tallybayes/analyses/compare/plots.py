"""Interval plots of a comparison, with one row per contrast or arm."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import ScalarFormatter

from tallybayes.analyses.common.verdicts import (
    ASSESSMENT_COLORS,
    VERDICT_COLORS,
    draw_verdict_markers,
)
from tallybayes.analyses.compare.phrases import format_baseline_name
from tallybayes.analyses.compare.statistics import ComparisonData
from tallybayes.display.axes import (
    MAX_LABELED_ROWS,
    add_legend,
    compute_interval_figure_size,
    draw_intervals,
    format_figure_label,
    format_percent_axis,
    select_rows_to_plot,
    set_title,
)
from tallybayes.display.figures import BLUE, NEAR_BLACK, FigureSize
from tallybayes.display.formatting import format_label, format_level
from tallybayes.typing import FloatArray

_SORT_COLUMN, _BASELINE_COLUMN = "\0sort key", "\0is baseline"
_MAX_LABELED_CONTRASTS = 300
_MAX_LIFT_RATIO = 3.0
"""The axis ends at this multiple of max(1, largest estimate): the upper bound of a lift diverges as
the baseline rate approaches 0."""


def compute_figure_size(row_count: int) -> FigureSize:
    """Return a figure size that fits a label for each row, up to `_MAX_LABELED_CONTRASTS`."""
    if not MAX_LABELED_ROWS < row_count <= _MAX_LABELED_CONTRASTS:
        return compute_interval_figure_size(row_count)
    width, height = compute_interval_figure_size(MAX_LABELED_ROWS)
    return width, height * row_count / MAX_LABELED_ROWS


def plot_contrasts(
    ax: Axes, data: ComparisonData, rows: pl.DataFrame, keys: Sequence[str], column: str
) -> None:
    """Plot `column`, "difference" or "lift", with its decision interval.

    The colors follow the decision or, for proportions, which have no direction, the verdict.
    """
    metric, margin, row_count = data.metric, data.options.margin, rows.height
    rows = _select_rows(data, rows, keys, column)
    has_decisions = "decision" in rows.columns and "decision" not in keys
    labels = rows["decision" if has_decisions else "verdict"]
    palette: Mapping[Any, str] = ASSESSMENT_COLORS if has_decisions else VERDICT_COLORS
    values = rows.select(column + suffix for suffix in ("", "_lower", "_upper")).to_numpy().T
    x_limit = _compute_lift_limit(values) if column == "lift" else np.inf
    estimates, lower, upper = np.minimum(values, x_limit)
    colors = [palette[label] for label in labels]
    draw_intervals(ax, _build_row_labels(rows, keys), estimates, lower, upper, colors)
    ax.axvline(0, color=NEAR_BLACK, linewidth=1)
    if values[2].max() > x_limit:
        ax.set_xlim(right=x_limit)
    draw_verdict_markers(ax, labels, estimates, palette)
    if margin is not None and column == "difference":
        ax.axvspan(-margin, margin, color=palette["equivalent"], alpha=0.1, lw=0, label="margin")
    noun, interval = _format_noun(data), f"{format_level(data.options.level)} interval"
    if column == "lift":
        format_percent_axis(ax.xaxis, "+")
        ax.set_xlabel(f"Lift in the {noun}, with {interval}")
    elif metric.scores is None:
        format_percent_axis(ax.xaxis, "+", "")
        ax.set_xlabel(f"Difference in percentage points, with {interval}")
    else:
        ax.xaxis.set_major_formatter(ScalarFormatter(useOffset=False))
        ax.set_xlabel(f"Difference in the {metric.quantity.noun}, with {interval}")
    name = format_baseline_name(data.design)
    title = (
        f"gainst the baseline, {format_figure_label(name, 28)}" if name else "gainst the baselines"
    )
    subject = metric.quantity.subject and format_figure_label(metric.quantity.subject, 36)
    set_title(ax, f"{subject}, a{title}" if subject else f"A{title}")
    if row_count > _MAX_LABELED_CONTRASTS:
        ax.set_ylabel(f"{row_count:,} comparisons, highest first")
    add_legend(ax)


def plot_arm_means(
    ax: Axes, data: ComparisonData, rows: pl.DataFrame, keys: Sequence[str], is_baseline: pl.Series
) -> None:
    """Plot each row's mean and interval, with the baselines in black."""
    row_count = rows.height
    rows = _select_rows(data, rows.with_columns(is_baseline.alias(_BASELINE_COLUMN)), keys, "mean")
    colors = np.where(rows[_BASELINE_COLUMN], NEAR_BLACK, BLUE).tolist()
    mean, lower, upper = (rows[name].to_numpy() for name in ("mean", "lower", "upper"))
    draw_intervals(ax, _build_row_labels(rows, keys), mean, lower, upper, colors)
    if data.metric.scores is not None:
        ax.xaxis.set_major_formatter(ScalarFormatter(useOffset=False))
    ax.plot([], [], "o-", color=NEAR_BLACK, markersize=4.5, label="baseline")
    quantity = data.metric.quantity.noun.capitalize()
    ax.set_xlabel(f"{quantity}, with {format_level(data.options.level)} interval")
    set_title(ax, f"Each group's {_format_noun(data)}")
    if row_count > _MAX_LABELED_CONTRASTS:
        ax.set_ylabel(f"{row_count:,} groups, highest first")
    add_legend(ax)


def _format_noun(data: ComparisonData) -> str:
    return format_figure_label(data.metric.noun, 48)


def _compute_lift_limit(values: FloatArray) -> float:
    """Return the largest lift to draw, from [estimate, lower, upper] × rows."""
    return _MAX_LIFT_RATIO * float(np.max(values[:2], initial=1, where=values[:2] < np.inf))


def _build_row_labels(rows: pl.DataFrame, keys: Sequence[str]) -> list[str] | None:
    """Return one label per row, or None if there are too many rows."""
    if rows.height > _MAX_LABELED_CONTRASTS:
        return None
    return [" / ".join(format_label(row[key]) for key in keys) for row in rows.to_dicts()]


def _select_rows(
    data: ComparisonData, rows: pl.DataFrame, keys: Sequence[str], column: str
) -> pl.DataFrame:
    """Return the rows to draw. If they are sorted by `column`, those without trials are last."""
    if len(keys) > len(data.design.by) and rows.height <= _MAX_LABELED_CONTRASTS:
        return rows
    sort_key = pl.when(pl.col("trials") > 0).then(pl.col(column).fill_nan(None)).fill_null(-np.inf)
    return select_rows_to_plot(rows.with_columns(sort_key.alias(_SORT_COLUMN)), _SORT_COLUMN)
