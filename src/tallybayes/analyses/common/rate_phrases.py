"""Phrases that describe one rate, from a table row with `mean`, `lower` and `upper`."""

import polars as pl

from tallybayes.analyses.common.quantity import RATE, Quantity
from tallybayes.display.formatting import format_level, format_percent
from tallybayes.display.tables import TableRow

_NEGLIGIBLE_COUNT = 0.05  # An exponentially weighted count decays towards 0 and never reaches it.


def format_rate_bound(row: TableRow, center_column: str = "mean") -> str | None:
    """Return 'below 0.37%' if `row` has no successes, or 'above 99.63%' if it has no failures.

    In those cases the posterior mean is determined by the prior. Otherwise return None.
    """
    successes = row["successes"] if "successes" in row else row["count"]
    trials, lower, upper = row["trials"], row["lower"], row["upper"]
    is_low, is_high = successes < _NEGLIGIBLE_COUNT, trials - successes < _NEGLIGIBLE_COUNT
    if center_column == "cluster_mean":  # A reduction can be 0 or 1 with mixed outcomes.
        is_low, is_high = row[center_column] == 0, row[center_column] == 1
    if is_low == is_high:
        return None
    direction, bound = ("below", upper) if is_low else ("above", lower)
    return f"{direction} {format_percent(bound, lower, upper)}"


def format_rate_estimate(
    row: TableRow, level: float, center_column: str = "mean", quantity: Quantity = RATE
) -> str:
    """Return a phrase such as 'about 83%, and between 78% and 88% with 95% probability'."""
    if not quantity.scores and (bound := format_rate_bound(row, center_column)):
        return f"{bound}, with at least {format_level(level)} probability"
    center, lower, upper = (
        quantity.format_value(row[name], row["lower"], row["upper"])
        for name in (center_column, "lower", "upper")
    )
    return f"about {center}, and between {lower} and {upper} with {format_level(level)} probability"


def format_short_rate_estimate(
    row: TableRow, center_column: str = "mean", quantity: Quantity = RATE
) -> str:
    """Return a phrase such as '83%, range 78% to 88%', or the bound of `format_rate_bound`."""
    center = quantity.format_value(row[center_column], row["lower"], row["upper"])
    interval = quantity.format_interval(row["lower"], row["upper"])
    bound = None if quantity.scores else format_rate_bound(row, center_column)
    return bound or f"{center}, range {interval}"


def find_extreme_indices(
    rows: pl.DataFrame, center_column: str = "mean", quantity: Quantity = RATE
) -> tuple[int, int]:
    """Return the indices of the rows to describe as highest and as lowest.

    A row without trials is neither. A row without successes is not the highest, and one without
    failures is not the lowest, unless all rows are alike: only the prior could put it there.
    """
    centers, observed = rows[center_column], rows["mle"].fill_nan(None)

    def mask_centers(boundary: float) -> pl.Series:
        is_eligible = observed != boundary
        if not is_eligible.any():
            is_eligible = observed.is_not_null()
        return pl.select(pl.when(is_eligible).then(centers)).to_series()

    minimum, maximum = quantity.bounds
    return mask_centers(minimum).arg_max() or 0, mask_centers(maximum).arg_min() or 0
