"""Interval coverage of `rank`, and the false positive rate of its heterogeneity test."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import ndtr, softmax

import tallybayes as tb
from scripts.calibration.result import CalibrationResult
from scripts.calibration.sampling import (
    POPULATION_SHAPES,
    SCORE_DISTRIBUTIONS,
    TOTAL_COLUMNS,
    build_frame,
    compute_coverage,
    sample_totals,
)


def _rank_sample(rng: np.random.Generator, rates: np.ndarray, trials: ArrayLike) -> tb.Result:
    """Rank binomial totals drawn at `rates`, of shape (runs, groups)."""
    frame = sample_totals(rng, ["run", "group"], rates, trials)
    return tb.rank(frame, **TOTAL_COLUMNS, by="group", within="run")


def _compute_rank_coverage(table: pl.DataFrame, true_values: np.ndarray) -> float:
    """Return the coverage of the ranks of `true_values`, of shape (runs, groups)."""
    true_ranks = (-true_values).argsort(axis=1).argsort(axis=1) + 1
    bounds = table.sort("run", "group").select(lower="rank_lower", upper="rank_upper")
    return compute_coverage(bounds, true_ranks.ravel())


def calibrate_group_intervals(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield the coverage of each group's true rate."""
    for alpha, beta in POPULATION_SHAPES:
        rates = rng.beta(alpha, beta, (run_count, 10))
        table = _rank_sample(rng, rates, trials=10).table.sort("run", "group")
        coverage = compute_coverage(table, rates.ravel())
        name = f"10 groups of 10 trials from Beta({alpha}, {beta}): the interval covers the rate"
        yield CalibrationResult(name, "at least", 0.92, coverage, run_count)


def calibrate_equal_groups(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield the proportion of runs in which groups with equal rates are reported to differ."""
    ranking = _rank_sample(rng, np.full((run_count, 20), 0.2), trials=100)
    measured = ranking.contests["differ"].mean()
    yield CalibrationResult("20 equal groups: `differ`", "at most", 0.05, measured, run_count)


def calibrate_rank_intervals(
    rng: np.random.Generator, run_count: int = 300
) -> Iterator[CalibrationResult]:
    """Yield the coverage of each group's true rank, by draws and by the analytic approximation."""
    for group_count, max_trials, (alpha, beta) in (
        (10, 200, (3, 7)),
        (100, 200, (30, 70)),
        (300, 200, (0.5, 20)),
        (5000, 200, (3, 7)),
        (5000, 10**6, (3, 7)),
    ):
        runs = max(min(run_count, 100 * run_count // group_count), 1)
        rates = rng.beta(alpha, beta, (runs, group_count))
        trials = rng.integers(1, max_trials, rates.shape)
        coverage = _compute_rank_coverage(_rank_sample(rng, rates, trials).table, rates)
        name = (
            f"{group_count:,} groups of up to {max_trials:,} trials from Beta({alpha}, {beta}): "
            "the rank interval covers the rank"
        )
        yield CalibrationResult(name, "at least", 0.93, coverage, runs)


def calibrate_paired_groups(
    rng: np.random.Generator, run_count: int = 300
) -> Iterator[CalibrationResult]:
    """Yield the coverage of rates and ranks, and the false positive rate, under a probit model."""
    for group_count, item_count, spread in (5, 50, 0.5), (20, 200, 0.15), (10, 100, 0):
        abilities = rng.normal(0, spread, (run_count, group_count))
        latent = abilities[..., None] + rng.normal(0, 2, (run_count, 1, item_count))
        frame = build_frame(["run", "group", "item"], passed=rng.normal(latent) > 0)
        ranking = tb.rank(frame, outcome="passed", by="group", pair="item", within="run")
        name = f"`pair`, {group_count} {'' if spread else 'equal '}groups on {item_count} items"
        coverage = compute_coverage(
            ranking.table.sort("run", "group"), ndtr(abilities.ravel() / np.sqrt(5))
        )
        label = f"{name}: the interval covers the rate"
        yield CalibrationResult(label, "at least", 0.92, coverage, run_count)
        if spread:
            coverage = _compute_rank_coverage(ranking.table, abilities)
            label = f"{name}: the rank interval covers the rank"
            yield CalibrationResult(label, "at least", 0.93, coverage, run_count)
        else:
            measured = ranking.contests["differ"].mean()
            yield CalibrationResult(f"{name}: `differ`", "at most", 0.05, measured, run_count)


def calibrate_mean_scores(
    rng: np.random.Generator, run_count: int = 150
) -> Iterator[CalibrationResult]:
    """Yield the deviation from 95% of the coverage of 50 groups' mean scores."""
    for name, (scores, probabilities) in SCORE_DISTRIBUTIONS.items():
        tilts = rng.normal(0, 0.8, (run_count, 50, 1)) * np.linspace(-1, 1, len(scores))
        proportions = softmax(np.log(probabilities) + tilts, axis=2)
        frame = build_frame(["run", "group", "level"], count=rng.multinomial(30, proportions))
        table = tb.rank(
            frame,
            outcome="level",
            weight="count",
            by="group",
            within="run",
            scores=dict(enumerate(scores)),
        ).table.sort("run", "group")
        deviation = compute_coverage(table, (proportions @ scores).ravel()) - 0.95
        label = f"`scores`, 50 groups of 30 answers, {name}: coverage minus 95%"
        yield CalibrationResult(label, "within", 0.02, deviation, run_count)


def calibrate_clustered_groups(
    rng: np.random.Generator, run_count: int = 300
) -> Iterator[CalibrationResult]:
    """Yield the coverage of each group's mean cluster rate."""
    rates = rng.beta(6, 14, (run_count, 20, 1))
    user_rates = rng.beta(2 * rates, 2 * (1 - rates), (run_count, 20, 15))
    frame = sample_totals(rng, ["run", "group", "user"], user_rates, 10)
    table = tb.rank(frame, **TOTAL_COLUMNS, by="group", cluster="user", within="run").table
    coverage = compute_coverage(table.sort("run", "group"), rates.ravel())
    name = "`cluster`, 20 groups of 15 users with 10 trials: the interval covers the rate"
    yield CalibrationResult(name, "at least", 0.92, coverage, run_count)
