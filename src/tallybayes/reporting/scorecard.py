"""The scorecard: one row per contrast, with its lift, its interval and its decision."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self
lazy from html import escape

import numpy as np
import polars as pl

from tallybayes.analyses.common.scores import format_score
from tallybayes.analyses.compare.phrases import format_baseline_name
from tallybayes.analyses.compare.result import Comparison
from tallybayes.display.formatting import (
    MISSING_VALUE_TEXT,
    format_group_name,
    format_label,
    format_level,
    format_list,
    format_percent,
    format_signed_percent,
)
from tallybayes.display.tables import TableRow

MAX_SCORECARD_ROWS = 200
_AXIS_PADDING_PERCENT = 4  # Keeps a marker at either end of the axis inside its cell.

type ValueFormatter = Callable[[float, float, float], str]
"""Formats a value with the precision that the bounds of its interval support."""


@dataclass(frozen=True)
class _Axis:
    """The range that all rows share. It contains 0."""

    minimum: float
    maximum: float

    @classmethod
    def from_rows(cls, rows: pl.DataFrame, column: str) -> Self:
        """Fit the intervals. A lift's upper bound diverges as the baseline nears 0, so cap it."""
        centers, lower, upper = (
            values[np.isfinite(values)]
            for values in (rows[column + suffix].to_numpy() for suffix in ("", "_lower", "_upper"))
        )
        cap = max(1, 2 * centers.max(initial=0)) if column == "lift" else math.inf
        maximum = min(upper.max(initial=0), cap) if len(upper) == rows.height else cap
        return cls(float(lower.min(initial=0)), float(maximum))

    def format_position(self, value: float) -> str:
        """Return the position of `value`, clipped to the axis, as a percentage of the width."""
        fraction = np.clip((value - self.minimum) / (self.maximum - self.minimum or 1), 0, 1)
        return f"{_AXIS_PADDING_PERCENT + (100 - 2 * _AXIS_PADDING_PERCENT) * fraction:.1f}%"


def _render_interval(axis: _Axis, center: float, lower: float, upper: float) -> str:
    """Return an SVG of the interval and the line at 0. A clipped interval runs to the edge."""
    zero = axis.format_position(0)
    shapes = f'<line class="zero" x1="{zero}" x2="{zero}" y1="0" y2="100%"/>'
    if not math.isnan(center):
        start = axis.format_position(lower)
        end = "100%" if upper > axis.maximum else axis.format_position(upper)
        shapes += (
            f'<line class="interval" x1="{start}" x2="{end}" y1="50%" y2="50%"/>'
            f'<circle cx="{axis.format_position(center)}" cy="50%" r="4.5"/>'
        )
    return f'<svg aria-hidden="true">{shapes}</svg>'


def _format_lift(value: float, lower: float, upper: float) -> str:
    return "+∞" if value == math.inf else format_signed_percent(value, lower, upper)


def _render_cell(tag: str, class_name: str, text: str) -> str:
    return f'<{tag} class="{class_name}">{escape(text)}</{tag}>'


def render_scorecard(comparison: Comparison) -> str:
    """Return the scorecard's section, with the `MAX_SCORECARD_ROWS` rows of most evidence."""
    design, metric = comparison.data.design, comparison.data.metric
    rows = comparison.data.display_rows
    column = "lift" if metric.has_lift else "difference"
    format_change: ValueFormatter = _format_lift if metric.has_lift else metric.format_difference
    format_value: ValueFormatter = format_percent if metric.scores is None else format_score
    baseline_name = format_baseline_name(design)
    baseline = f"the baseline, {baseline_name}," if baseline_name else "its own baseline"
    caption = (
        f"Each row goes from {baseline} to the group, and gives the {column} with its "
        f"{format_level(comparison.level)} interval. The vertical line is no change."
    )
    if (lower_rows := rows.filter("is_lower_better")).height:
        suffix = ""
        if metric.column:
            names = lower_rows[metric.column].unique(maintain_order=True)
            suffix = f" for {format_list(map(format_label, names))}"
        caption += f" Lower is better{suffix}."
    if rows.height > MAX_SCORECARD_ROWS:
        caption += f" These {MAX_SCORECARD_ROWS} of {rows.height:,} rows have the most evidence."
        rows = rows.top_k(MAX_SCORECARD_ROWS, by="log_bayes_factor")
    axis, key_columns = _Axis.from_rows(rows, column), (*design.within, *design.by)

    def render_row(row: TableRow) -> str:
        center, lower, upper = (row[column + suffix] for suffix in ("", "_lower", "_upper"))
        baseline, value = (
            format_value(row[name], row["lower"], row["upper"])
            for name in ("baseline_mean", "mean")
        )
        values = f"{baseline} → {value}" if row["trials"] else MISSING_VALUE_TEXT
        change, start, end = (format_change(x, lower, upper) for x in (center, lower, upper))
        return (
            f'<tr class="{row["decision"]}">'
            + _render_cell("td", "label", format_group_name(row, key_columns))
            + _render_cell("td", "values", values)
            + f'<td class="change"><strong>{escape(change)}</strong> '
            + f"<small>{escape(start)} to {escape(end)}</small></td>"
            + f'<td class="bar">{_render_interval(axis, center, lower, upper)}</td>'
            + _render_cell("td", "decision", row["decision"])
            + "</tr>"
        )

    headers = [
        ("label", " / ".join(map(format_label, key_columns))),
        ("values", metric.noun),
        ("change", column),
        ("bar", "interval"),
        ("decision", "decision"),
    ]
    header = "".join(_render_cell("th", *cell) for cell in headers)
    body = "".join(map(render_row, rows.iter_rows(named=True)))
    return (
        '<section id="scorecard" aria-label="Scorecard">'
        '<div class="table wide" tabindex="0"><table>'
        f"<caption>{escape(caption)}</caption><thead><tr>{header}</tr></thead>"
        f"<tbody>{body}</tbody></table></div></section>\n"
    )
