"""The shrinkage, rank and funnel plots of `rank`."""

from collections.abc import Callable

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
lazy from matplotlib.transforms import offset_copy
lazy from scipy.special import bdtrik

from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.ranks import format_rank_axis
from tallybayes.display.axes import (
    MAX_LABELED_ROWS,
    add_legend,
    draw_intervals,
    format_figure_label,
    select_evenly_spaced_indices,
    set_title,
)
from tallybayes.display.figures import BLUE, GREY, NEAR_BLACK, ORANGE, RED
from tallybayes.display.formatting import format_level
from tallybayes.typing import FloatArray

type LabelFormatter = Callable[[pl.DataFrame], list[str]]

_MAX_PLOTTED_ROWS = 1000
_MAX_SCATTER_POINTS = 20_000
_MAX_LABELED_OUTLIERS = 6
_MIN_LABEL_SEPARATION = (0.25, 0.05)  # Horizontal and vertical, in axes coordinates.
_OUTER_TAIL_PROBABILITY = 0.001


def draw_shrinkage_plot(
    ax: Axes,
    table: pl.DataFrame,
    format_labels: LabelFormatter,
    level: float,
    quantity: Quantity,
    *,
    has_average: bool,
) -> None:
    """Draw each group's raw rate, shrunken rate and credible interval, in the order of `table`."""
    has_labels = table.height <= MAX_LABELED_ROWS
    if not has_labels and (has_trials := table["trials"] > 0).any():
        table = table.filter(has_trials)
    rows = _select_ranked_rows(table)
    mle, mean, lower, upper = (rows[name].to_numpy() for name in ("mle", "mean", "lower", "upper"))
    label = f"shrunken {quantity.noun}, {format_level(level)} interval"
    if has_labels:
        y = np.arange(rows.height)
        draw_intervals(ax, format_labels(rows), mean, lower, upper, label=label)
    else:
        y = select_evenly_spaced_indices(table.height, rows.height) + 1
        ax.hlines(y, lower, upper, color=BLUE, alpha=0.3, linewidth=min(250 / rows.height, 2))
        ax.plot(mean, y, color=BLUE, linewidth=2, label=label, zorder=4)
        ax.set(ylim=(1.02 * table.height, -0.02 * table.height), ylabel="rank")
        format_rank_axis(ax.yaxis, table.height)
    area = 30 if has_labels else 5
    ax.scatter(
        mle, y, s=area, marker="x", c=ORANGE, linewidths=area**0.5 / 4, label=f"raw {quantity.noun}"
    )
    if has_average:  # Each partition is shrunk towards its own average.
        average = table["mean"].to_numpy().mean()
        ax.axvline(average, color=GREY, linestyle="dashed", linewidth=1, label="average")
    quantity.format_axis(ax.xaxis)
    title_suffix = f" ({rows.height:,} shown)" if rows.height < table.height else ""
    set_title(ax, f"Raw and shrunken {quantity.noun}s of {table.height:,} groups{title_suffix}")
    _add_legend_below(ax)


def draw_rank_plot(
    ax: Axes, table: pl.DataFrame, format_labels: LabelFormatter, level: float, quantity: Quantity
) -> None:
    """Draw each group's rank and the credible interval of its rank."""
    rows = _select_ranked_rows(table)
    labels = format_labels(rows) if rows.height <= MAX_LABELED_ROWS else None
    ranks, lower, upper = (rows[name].to_numpy() for name in ("rank", "rank_lower", "rank_upper"))
    draw_intervals(ax, labels, ranks, lower, upper)
    format_rank_axis(ax.xaxis, upper.max())
    ax.set_xlabel(format_figure_label(f"rank by {quantity.name} (1 is best)", 80))
    if labels is None:
        ax.set_ylabel(f"{table.height:,} groups, best first")
    set_title(ax, f"Ranks, with {format_level(level)} intervals")


def _select_ranked_rows(table: pl.DataFrame) -> pl.DataFrame:
    """Return all rows if they can be labeled, and otherwise an even sample, best first."""
    if table.height <= MAX_LABELED_ROWS:
        return table
    order = table["rank"].arg_sort()
    return table[order[select_evenly_spaced_indices(table.height, _MAX_PLOTTED_ROWS)]]


def draw_funnel_plot(
    ax: Axes, table: pl.DataFrame, format_labels: LabelFormatter, level: float, quantity: Quantity
) -> None:
    """Draw raw rates against trials, with the binomial control limits of the pooled rate."""
    rows = table.filter(pl.col("trials") > 0)
    title_suffix = f" ({_MAX_SCATTER_POINTS:,} shown)" if rows.height > _MAX_SCATTER_POINTS else ""
    set_title(ax, f"Raw rates, and how far chance would scatter equal groups{title_suffix}")
    if rows.is_empty():
        return
    trials, mle = rows["trials"].to_numpy(), rows["mle"].to_numpy()
    total_successes = float(rows["successes"].sum())
    # The pseudocount of 1/2 keeps the limits distinct if all trials have the same outcome.
    pooled_rate = (total_successes + 0.5) / (trials.sum() + 1)
    indices = select_evenly_spaced_indices(rows.height, _MAX_SCATTER_POINTS)
    ax.scatter(
        trials[indices],
        mle[indices],
        s=np.clip(4000 / len(indices), 2, 22),
        c=BLUE,
        alpha=np.clip(3000 / len(indices), 0.2, 0.85),
        linewidths=0,
        rasterized=len(indices) > 1000,
    )
    ax.axhline(total_successes / trials.sum(), color=NEAR_BLACK, linewidth=1, label="overall rate")
    trial_grid = np.geomspace(max(trials.min() / 1.3, 1), trials.max() * 1.3, 80)
    inner_tail_probability = (1 - level) / 2
    for tail_probability, color, line_style in (
        (inner_tail_probability, ORANGE, "solid"),
        (_OUTER_TAIL_PROBABILITY, RED, "dashed"),
    ):
        limits = compute_control_limits(trial_grid, pooled_rate, tail_probability)
        lines = ax.plot(trial_grid, limits.T, color=color, linestyle=line_style, linewidth=1.2)
        lines[0].set_label(f"{format_level(1 - 2 * tail_probability)} limits")
    ax.set(xscale="log", xlabel="trials")
    is_narrow_range = trial_grid[-1] < 40 * trial_grid[0]
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_narrow_range else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.15g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    quantity.format_axis(ax.yaxis, "raw ")
    _label_outliers(ax, rows, format_labels, pooled_rate, inner_tail_probability)
    _add_legend_below(ax)


def compute_control_limits(trials: FloatArray, rate: float, tail_probability: float) -> FloatArray:
    """Return the lower and upper binomial quantiles as rates, of shape (2, len(trials)).

    Formula: (s + 1/2) / n, clipped to [0, 1], where s in (-1, n) solves
             P(Beta(s + 1, n - s) > rate) = p: the binomial CDF, continuous in s and n.
    """
    probabilities = np.array([[tail_probability], [1 - tail_probability]])
    successes = bdtrik(probabilities, trials, rate)
    # bdtrik returns 0 for a root below 0. The quantile of the failures, n - 1 - s, covers those.
    failures = bdtrik(1 - probabilities, trials, 1 - rate)
    quantiles = np.where(successes > 0, successes, trials - 1 - failures)
    return np.clip((quantiles + 0.5) / trials, 0, 1)


def _label_outliers(
    ax: Axes,
    table: pl.DataFrame,
    format_labels: LabelFormatter,
    rate: float,
    tail_probability: float,
) -> None:
    """Label the most extreme groups outside the control limits, skipping overlapping labels."""
    trials, mle = table["trials"].to_numpy(), table["mle"].to_numpy()
    candidates = np.argsort(-trials * (mle - rate) ** 2)[:_MAX_LABELED_OUTLIERS]
    lower, upper = compute_control_limits(trials[candidates] * 1.0, rate, tail_probability)
    outliers = candidates[(mle[candidates] < lower) | (mle[candidates] > upper)]
    ax.autoscale_view()
    label_positions: list[FloatArray] = []
    for index, label in zip(outliers, format_labels(table[outliers]), strict=True):
        point = trials[index], mle[index]
        position = (ax.transData - ax.transAxes).transform(point)
        if all((abs(position - other) > _MIN_LABEL_SEPARATION).any() for other in label_positions):
            label_positions.append(position)
            x_offset, alignment = (-5, "right") if position[0] > 0.7 else (5, "left")
            ax.annotate(
                format_figure_label(label, 24),
                point,
                xytext=(x_offset, 0),
                textcoords="offset points",
                ha=alignment,
                va="center",
                fontsize=8,
                bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5},
            )
            ax.plot(*point, "o", color=NEAR_BLACK, markersize=4.5)


def _add_legend_below(ax: Axes) -> None:
    """Add the legend below the x-axis label, at an offset independent of the figure height."""
    transform = offset_copy(ax.transAxes, ax.get_figure(root=True), y=-32, units="points")
    add_legend(ax, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=transform, ncols=4)
