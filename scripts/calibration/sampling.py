"""Simulated input frames and summary statistics that several verbs' simulations share."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

import tallybayes as tb

TOTAL_COLUMNS = {"successes": "successes", "trials": "trials"}
"""The data options that select the columns of `sample_totals`."""

POPULATION_SHAPES = (2, 2), (3, 7), (1, 4), (2, 18), (30, 70)
"""(alpha, beta) of the Beta distributions from which true rates are drawn."""

SCORE_DISTRIBUTIONS = {
    "symmetric stars": ([1, 2, 3, 4, 5], [0.1, 0.2, 0.4, 0.2, 0.1]),
    "mostly 4 and 5 stars": ([1, 2, 3, 4, 5], [0.015, 0.025, 0.11, 0.3, 0.55]),
    "J-shaped stars": ([1, 2, 3, 4, 5], [0.15, 0.05, 0.08, 0.17, 0.55]),
    "mostly 3 and 4 stars": ([1, 2, 3, 4, 5], [0.02, 0.08, 0.4, 0.42, 0.08]),
    "net promoter": ([-100, 0, 100], [0.2, 0.3, 0.5]),
}
"""The scores and the probabilities of the categories."""


def build_frame(axis_names: Sequence[str], **columns: ArrayLike) -> pl.DataFrame:
    """Return a row for each element of the broadcast `columns`, with its index on each axis."""
    arrays = np.broadcast_arrays(*columns.values())
    indices = dict(zip(axis_names, np.indices(arrays[0].shape), strict=True))
    values = dict(zip(columns, arrays, strict=True))
    return pl.DataFrame({name: array.ravel() for name, array in (indices | values).items()})


def sample_totals(
    rng: np.random.Generator, axis_names: Sequence[str], rates: ArrayLike, trials: ArrayLike
) -> pl.DataFrame:
    """Return a row of binomial `successes` and `trials` for each element of `rates`."""
    return build_frame(axis_names, successes=rng.binomial(trials, rates), trials=trials)


def sample_informative_weights(
    rng: np.random.Generator, axis_names: Sequence[str], shape: tuple[int, ...], rate: float
) -> pl.DataFrame:
    """Return rows whose `answer` is true with a probability proportional to their `weight`.

    The weights are log-normal, and `rate` is the weighted rate of the population.
    """
    log_deviation = 0.7
    weights = rng.lognormal(0, log_deviation, shape)
    probabilities = rate * weights / np.exp(1.5 * log_deviation**2)
    return build_frame(axis_names, answer=rng.random(shape) < probabilities, weight=weights)


def compute_coverage(table: pl.DataFrame, true_values: ArrayLike) -> float:
    """Return the proportion of rows with `lower <= true_values <= upper`."""
    lower, upper = table["lower"].to_numpy(), table["upper"].to_numpy()
    return float(np.mean((lower <= true_values) & (true_values <= upper)))


def measure_power(
    rng: np.random.Generator,
    run_count: int,
    trials: int,
    rate: float,
    lift: float,
    arm_count: int = 2,
) -> float:
    """Return the proportion of runs in which `compare` gives the last arm the verdict `different`.

    The last arm has the rate `rate * (1 + lift)`, and the other arms have `rate`.
    """
    rates = np.tile([rate] * (arm_count - 1) + [rate * (1 + lift)], (run_count, 1))
    frame = sample_totals(rng, ["run", "arm"], rates, trials)
    # Each run has one true difference, so its threshold is that of the Bonferroni correction.
    level = 1 - 0.05 / (arm_count - 1)
    verdicts = tb.compare(
        frame, **TOTAL_COLUMNS, by="arm", within="run", correction="none", level=level
    ).verdicts
    return (verdicts.filter(arm=arm_count - 1)["verdict"] == "different").mean()
