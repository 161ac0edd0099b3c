"""The plot of `ratings`: each player's rating or rank, with its interval."""

from collections.abc import Sequence

import polars as pl
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import StrMethodFormatter

from tallybayes.analyses.common.ranks import format_rank_axis
from tallybayes.analyses.common.verdicts import build_tick_labels
from tallybayes.analyses.ratings.leagues import MEAN_RATING
from tallybayes.display.axes import (
    draw_intervals,
    select_rows_to_plot,
    set_title,
)
from tallybayes.display.figures import GREY
from tallybayes.display.formatting import format_level


def plot_intervals(
    ax: Axes, table: pl.DataFrame, by: Sequence[str], level: float, *, shows_ranks: bool
) -> None:
    """Plot one row per player, strongest first."""
    rows = select_rows_to_plot(table, "rating", preserve_order=True)
    labels = build_tick_labels(rows, [*by, "player"])
    names = ("rank", "rank_lower", "rank_upper") if shows_ranks else ("rating", "lower", "upper")
    estimates, lower, upper = (rows[name].to_numpy() for name in names)
    draw_intervals(ax, labels, estimates, lower, upper)
    if shows_ranks:
        format_rank_axis(ax.xaxis, upper.max())
        ax.set_xlabel("rank, where 1 is the strongest")
    else:
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.axvline(MEAN_RATING, color=GREY, linewidth=1, linestyle="dashed")
        ax.set_xlabel(f"rating on the Elo scale, where the average player has {MEAN_RATING:g}")
    if labels is None:
        ax.set_ylabel(f"{table.height:,} players, strongest first")
    set_title(ax, f"{'Ranks' if shows_ranks else 'Ratings'}, with {format_level(level)} intervals")
