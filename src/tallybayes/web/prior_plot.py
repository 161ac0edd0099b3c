"""The prior, likelihood and posterior of one proportion, as points of an inline SVG."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tallybayes.analyses.common.proportion_result import ProportionResult
from tallybayes.analyses.common.result import Result
from tallybayes.display.formatting import format_group_name, format_percent
from tallybayes.distributions.beta import Beta
from tallybayes.typing import FloatArray

PLOT_WIDTH, PLOT_HEIGHT = 300, 90

_MAX_SLIDERS = 6
_POINT_COUNT = 150
_PLOTTED_PROBABILITY = 0.9999


@dataclass(frozen=True)
class PriorPlot:
    """The sliders and the curves of the prior panel."""

    concentrations: dict[str, float]
    """The prior concentration of each category."""
    curves: dict[str, str]
    """The `points` attribute of each curve, scaled to its own maximum."""
    axis_labels: list[str]
    subject: str
    """The group and category that the curves describe. Empty for a single rate."""


def build_prior_plot(result: Result) -> PriorPlot | None:
    """Return the panel for the prior that `result` states, or None if sliders cannot set it.

    The likelihood and the posterior are drawn only if the conjugate update reproduces the row of
    the table. It does not with clusters, shrinkage or scores.
    """
    alpha = result.build_json_fields().get("prior")
    if not isinstance(alpha, np.ndarray) or alpha.ndim != 1 or len(alpha) > _MAX_SLIDERS:
        return None
    distributions = {"prior": (prior := Beta(alpha[0], alpha[1:].sum()))}
    lower, upper, subject = 0.0, 1.0, ""
    keys = [name for name in (*result.by, "category") if name in result.table.columns]
    if row := _select_row(result.table, keys):
        successes = row.get("successes", row.get("count"))
        counts = {"successes": successes, "failures": row["trials"] - successes}
        posterior = prior.update(**counts)
        mean = posterior.mean()
        if np.isclose(row.get("mean", mean) or 0, mean, rtol=1e-9, atol=0):
            distributions |= {"likelihood": Beta(1, 1).update(**counts), "posterior": posterior}
            bounds = np.array(
                [each.interval(_PLOTTED_PROBABILITY) for each in list(distributions.values())[1:]]
            )
            margin = np.ptp(bounds)
            lower, upper = max(bounds.min() - margin, 0), min(bounds.max() + margin, 1)
            subject = format_group_name(row, keys) if keys else ""
    rates = np.linspace(lower, upper, 2 * _POINT_COUNT + 1)[1::2]  # Midpoints avoid 0 and 1.
    return PriorPlot(
        dict(zip(_list_categories(result, len(alpha)), alpha.tolist(), strict=True)),
        {name: _format_points(each.logpdf(rates)) for name, each in distributions.items()},
        [format_percent(rate, lower, upper) for rate in (lower, (lower + upper) / 2, upper)],
        subject,
    )


def _select_row(table: pl.DataFrame, keys: list[str]) -> dict[str, Any] | None:
    """Return the row with the most trials among those with the first row's `keys`."""
    if "trials" not in table.columns or {"successes", "count"}.isdisjoint(table.columns):
        return None
    rows = table.join(table.head(1), keys, "semi", nulls_equal=True) if keys else table
    return rows.row(rows["trials"].arg_max() or 0, named=True)


def _list_categories(result: Result, category_count: int) -> list[str]:
    if isinstance(result, ProportionResult) and not result.is_rate:
        return list(result.categories)
    if {"category", "count"} <= set(result.table.columns):
        categories = result.table["category"].unique(maintain_order=True).to_list()
        if len(categories) == category_count:
            return categories
    if category_count == 2:
        return ["successes", "failures"]
    return [f"category {number}" for number in range(1, category_count + 1)]


def _format_points(log_density: FloatArray) -> str:
    heights = PLOT_HEIGHT * (1 - 0.95 * np.exp(log_density - log_density.max()))
    positions = np.linspace(0, PLOT_WIDTH, len(heights))
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(positions, heights, strict=True))
