"""Plots of `fair`: relative deviations from the expected proportions, and Bayes factors."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import FixedLocator, FuncFormatter

from tallybayes.analyses.common.verdicts import (
    VERDICT_COLORS,
    build_tick_labels,
    draw_verdict_markers,
)
from tallybayes.display.axes import (
    add_legend,
    draw_intervals,
    format_percent_axis,
    select_rows_to_plot,
    set_title,
)
from tallybayes.display.figures import BLUE, GREEN, NEAR_BLACK
from tallybayes.display.formatting import format_bayes_factor, format_count_with_noun, format_level

_MAX_TICK_COUNT = 6


def plot_relative_deviations(
    ax: Axes,
    table: pl.DataFrame,
    verdicts: pl.DataFrame,
    by: Sequence[str],
    level: float,
    *,
    tolerance: float,
    success_label: str | None,
) -> None:
    """Plot proportion / expected - 1 for each row of `table`, over the band ±`tolerance`.

    `success_label` is the success category of a rate, or None if `table` has a row per category.
    """
    label_columns = [*by, "category"] if success_label is None else by
    row_verdicts = verdicts["verdict"][np.arange(table.height) * verdicts.height // table.height]
    deviations = table.with_columns(pl.col("mean", "lower", "upper") / pl.col("expected") - 1)
    rows = select_rows_to_plot(deviations.hstack([row_verdicts]), "mean", preserve_order=True)
    labels = build_tick_labels(rows, label_columns) if label_columns else [str(success_label)]
    mean, lower, upper = (rows[name].to_numpy() for name in ("mean", "lower", "upper"))
    if verdicts.height == 1:
        draw_intervals(ax, labels, mean, lower, upper, BLUE)
        trials = format_count_with_noun(table["trials"][0], "trial")
        title = f"{verdicts['verdict'][0].capitalize()}, after {trials}"
    else:
        colors = [VERDICT_COLORS[verdict] for verdict in rows["verdict"]]
        draw_intervals(ax, labels, mean, lower, upper, colors)
        draw_verdict_markers(ax, rows["verdict"], mean)
        title = "Shares"
    ax.axvline(0, color=NEAR_BLACK, linewidth=1, label="expected")
    ax.axvspan(-tolerance, tolerance, color=GREEN, alpha=0.12, linewidth=0, label="tolerance")
    format_percent_axis(ax.xaxis, "+")
    ax.set_xlabel(f"More or less often than expected, with {format_level(level)} interval")
    if labels is None:
        ax.set_ylabel(f"{table.height:,} shares, highest first")
    set_title(ax, title)
    add_legend(ax)


def plot_bayes_factors(
    ax: Axes, verdicts: pl.DataFrame, by: Sequence[str], log_threshold: float
) -> None:
    """Plot each group's Bayes factor, and the threshold of the verdict biased."""
    rows = select_rows_to_plot(verdicts, "log_bayes_factor")
    exponents = rows["log_bayes_factor"].to_numpy() / math.log(10)
    colors = [VERDICT_COLORS[verdict] for verdict in rows["verdict"]]
    labels = build_tick_labels(rows, by)
    # On a linear scale of exponents, one extreme factor would compress all the others.
    ax.set_xscale("asinh", linear_width=2)
    lower, upper = np.minimum(exponents, 0), np.maximum(exponents, 0)
    draw_intervals(ax, labels, exponents, lower, upper, colors)
    draw_verdict_markers(ax, rows["verdict"], exponents)
    ax.axvline(
        log_threshold / math.log(10),
        color=NEAR_BLACK,
        linewidth=1,
        linestyle="dashed",
        label=f"needed: {format_bayes_factor(log_threshold)}",
    )
    ax.xaxis.set_major_locator(FixedLocator(_select_exponent_ticks(*ax.get_xlim())))
    ax.xaxis.minorticks_off()
    ax.xaxis.set_major_formatter(
        FuncFormatter(lambda exponent, _: format_bayes_factor(exponent * math.log(10)))
    )
    ax.set_xlabel("Bayes factor")
    if labels is None:
        ax.set_ylabel(f"{verdicts.height:,} groups, most suspect first")
    set_title(ax, "The evidence for a bias")
    add_legend(ax)


def _select_exponent_ticks(x_min: float, x_max: float) -> list[float]:
    """Return at most `_MAX_TICK_COUNT` base-10 exponents from 0, ±1, ±3, ±10, ±30, ..."""
    magnitudes = np.outer(10.0 ** np.arange(16), [1, 3]).ravel()
    ticks = np.concatenate([-magnitudes[::-1], [0], magnitudes])
    is_visible = (ticks >= x_min) & (ticks <= x_max)
    stride = math.ceil(is_visible.sum() / _MAX_TICK_COUNT)
    offsets_from_zero = np.arange(len(ticks)) - len(magnitudes)
    return ticks[is_visible & (offsets_from_zero % stride == 0)].tolist()
