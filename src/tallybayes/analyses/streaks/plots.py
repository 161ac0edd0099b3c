"""Plots of `streaks`: the rates after a success and after a failure."""

from collections.abc import Sequence

import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.tables import format_qualified_group_name
from tallybayes.analyses.common.verdicts import VERDICT_COLORS, Verdict, draw_verdict_markers
from tallybayes.display.axes import add_legend, draw_intervals, format_percent_axis, set_title
from tallybayes.display.figures import BLUE, NEAR_BLACK
from tallybayes.display.formatting import format_level

_MARKERS = {Verdict.UNDECIDED: "o", Verdict.STREAKY: "^", Verdict.ALTERNATING: "v"}
_MAX_VECTOR_POINTS = 1000


def plot_rate_intervals(
    ax: Axes, rates: pl.DataFrame, verdicts: pl.DataFrame, by: Sequence[str], level: float
) -> None:
    """Plot the two rows of `rates` for each row of `verdicts`."""
    groups = verdicts[rates["group_index"]]
    labels = [f"after a {previous}" for previous in rates["previous"]]
    mean, lower, upper = (rates[name].to_numpy() for name in ("mean", "lower", "upper"))
    if verdicts.height == 1:
        draw_intervals(ax, labels, mean, lower, upper, BLUE)
        set_title(ax, f"The rate by the last outcome: {verdicts['verdict'][0]}")
    else:
        names = (format_qualified_group_name(row, by) for row in groups.iter_rows(named=True))
        labels = [f"{name}, {label}" for name, label in zip(names, labels, strict=True)]
        colors = [VERDICT_COLORS[verdict] for verdict in groups["verdict"]]
        draw_intervals(ax, labels, mean, lower, upper, colors)
        draw_verdict_markers(ax, groups["verdict"], mean)
        add_legend(ax)
        set_title(ax, "The rate by the last outcome")
    ax.set_xlabel(f"success rate, with {format_level(level)} interval")


def plot_rate_scatter(ax: Axes, rows: pl.DataFrame) -> None:
    """Plot one point per group, over the diagonal on which independent trials lie."""
    for verdict, marker in _MARKERS.items():
        if (points := rows.filter(verdict=verdict.value)).height:
            ax.scatter(
                points["after_failure"],
                points["after_success"],
                s=18,
                c=VERDICT_COLORS[verdict],
                marker=marker,
                alpha=0.7,
                linewidths=0,
                label=verdict.value,
                rasterized=points.height > _MAX_VECTOR_POINTS,
            )
    # The diagonal spans both rates, which gives both axes the same limits.
    rates = rows.select("after_failure", "after_success").to_numpy()
    ends = rates.min(), rates.max()
    ax.plot(ends, ends, color=NEAR_BLACK, linewidth=1, label="independent")
    format_percent_axis(ax.xaxis)
    format_percent_axis(ax.yaxis)
    ax.set(xlabel="success rate after a failure", ylabel="success rate after a success")
    set_title(ax, "The rate by the last outcome, one point per group")
    add_legend(ax)
