"""Bias and coverage of `estimate` with `cluster`, and the error rates of its threshold verdicts."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import tallybayes as tb
from scripts.calibration.result import CalibrationResult
from scripts.calibration.sampling import (
    POPULATION_SHAPES,
    SCORE_DISTRIBUTIONS,
    TOTAL_COLUMNS,
    build_frame,
    compute_coverage,
    sample_informative_weights,
    sample_totals,
)

# The cluster count, the trials per cluster, and the shapes of the Beta of the cluster rates.
_CLUSTER_SCENARIOS = (
    *((40, 10, shapes) for shapes in [(0.5, 0.5), *POPULATION_SHAPES]),
    (3, 200, (49, 1)),
    (2, 200, (49, 1)),
    (2, 100, (2, 1998)),
    (2, 1000, (1, 999)),
    (2, 100_000, (5, 49_995)),
    (3, 100_000, (0.5, 4999.5)),
    (5, 100_000, (5, 49_995)),
    (8, 1000, (0.3, 59.7)),
)


def _estimate_runs(frame: pl.DataFrame) -> pl.DataFrame:
    """Return one row per `run` of `frame`, with `item` as the cluster column."""
    return tb.estimate(frame, **TOTAL_COLUMNS, by="run", cluster="item").table


def calibrate_clustered_intervals(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield the coverage of the population mean, where cluster rates follow a Beta distribution."""
    for cluster_count, trials, (alpha, beta) in _CLUSTER_SCENARIOS:
        rates = rng.beta(alpha, beta, (run_count, cluster_count))
        table = _estimate_runs(sample_totals(rng, ["run", "item"], rates, trials))
        true_mean = alpha / (alpha + beta)
        name = f"`cluster`, {cluster_count} items of {trials:,} trials from Beta({alpha}, {beta})"
        coverage = compute_coverage(table, true_mean)
        yield CalibrationResult(
            f"{name}: the interval covers the mean", "at least", 0.92, coverage, run_count
        )
        if (alpha, beta) == (49, 1):
            bias = table["cluster_mean"].mean() - true_mean
            yield CalibrationResult(
                f"{name}: the bias of `cluster_mean`", "within", 0.003, bias, run_count
            )


def calibrate_informative_cluster_sizes(
    rng: np.random.Generator, run_count: int = 1000
) -> Iterator[CalibrationResult]:
    """Yield the coverage of the mean cluster rate, where large clusters have lower rates."""
    for cluster_count in 100, 2000:
        is_large = rng.random((run_count, cluster_count)) < 0.5
        rates, trials = np.where(is_large, 0.1, 0.5), np.where(is_large, 50, 2)
        table = _estimate_runs(sample_totals(rng, ["run", "item"], rates, trials))
        name = (
            f"`cluster`, {cluster_count:,} items, 50 trials at 10% or 2 at 50%: "
            "the interval covers the mean"
        )
        yield CalibrationResult(name, "at least", 0.92, compute_coverage(table, 0.3), run_count)


def calibrate_threshold_verdicts(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield the proportion of runs with a verdict at any of 100 looks."""
    for rate, threshold, trials in (
        (0.5, 0.5, 1),
        (0.05, 0.05, 200),
        (0.999, 0.999, 100),
        (0.999, 0.999, 100_000),
        (0.998, 0.999, 300),
    ):
        frame = build_frame(
            ["run", "look"],
            successes=rng.binomial(trials, rate, (run_count, 100)).cumsum(axis=1),
            trials=trials * np.arange(1, 101),
        )
        options = {"by": ["run", "look"], "threshold": threshold, "correction": "none"}
        verdicts = tb.estimate(frame, **TOTAL_COLUMNS, **options).verdicts
        measured = verdicts.filter(pl.col("verdict") != "undecided")["run"].n_unique() / run_count
        name = (
            f"`threshold` {100 * threshold:g}%, rate {100 * rate:g}%, "
            f"100 looks up to {100 * trials:,} trials: ever a verdict"
        )
        goal = ("at most", 0.05) if rate == threshold else ("at least", 0.8)
        yield CalibrationResult(name, *goal, measured, run_count)


def calibrate_many_threshold_verdicts(
    rng: np.random.Generator, run_count: int = 300
) -> Iterator[CalibrationResult]:
    """Yield the proportion of runs in which any of 100 groups at the threshold gets a verdict."""
    error_count = 0
    for _ in range(run_count):
        cumulative_successes = rng.binomial(500, 0.99, (20, 100)).cumsum(axis=0)
        tallies = (
            tb.Tally.from_trials(successes, 500 * look)
            for look, successes in enumerate(cumulative_successes, 1)
        )
        error_count += any(
            (tb.estimate(tally, threshold=0.99).verdicts["verdict"] != "undecided").any()
            for tally in tallies
        )
    name = "`threshold` 99%, 100 groups at that rate, 20 looks: ever any verdict"
    yield CalibrationResult(name, "at most", 0.05, error_count / run_count, run_count)


def calibrate_clustered_threshold_verdicts(
    rng: np.random.Generator, run_count: int = 1000
) -> Iterator[CalibrationResult]:
    """Yield the proportion of runs with a verdict as clusters arrive, the mean at the threshold."""
    shape = run_count, 300
    for population, trials, mean, rates in (
        ("Beta(1, 4)", 9, 0.2, rng.beta(1, 4, shape)),
        ("Beta(0.1, 9.9)", 1000, 0.01, rng.beta(0.1, 9.9, shape)),
        ("1% with one in 50 at 100%", 1000, 0.0298, np.where(rng.random(shape) < 0.02, 1, 0.01)),
    ):
        frame = sample_totals(rng, ["run", "item"], rates, trials)
        options = {"by": "run", "cluster": "item", "correction": "none"}
        has_verdict = np.zeros(run_count, dtype=bool)
        for cluster_count in np.geomspace(2, 300, 12).round():
            verdicts = tb.estimate(
                frame.filter(pl.col("item") < cluster_count),
                **TOTAL_COLUMNS,
                **options,
                threshold=mean,
            ).verdicts
            has_verdict |= (verdicts["verdict"] != "undecided").to_numpy()
        name = (
            f"`threshold` at the mean of {population}, 12 looks at 2 to 300 clusters of "
            f"{trials:,} trials: ever a verdict"
        )
        yield CalibrationResult(name, "at most", 0.05, has_verdict.mean(), run_count)


def calibrate_mean_scores(
    rng: np.random.Generator, run_count: int = 20_000
) -> Iterator[CalibrationResult]:
    """Yield the deviation from 95% of the coverage of a mean score."""
    for name, (scores, probabilities) in SCORE_DISTRIBUTIONS.items():
        for answer_count in 30, 300:
            counts = rng.multinomial(answer_count, probabilities, run_count)
            table = tb.estimate(tb.Tally.from_counts(counts), scores=scores).table
            deviation = compute_coverage(table, np.dot(scores, probabilities)) - 0.95
            label = f"`scores`, {answer_count} answers, {name}: coverage minus 95%"
            yield CalibrationResult(label, "within", 0.02, deviation, run_count)


def calibrate_reductions(
    rng: np.random.Generator, run_count: int = 4000
) -> Iterator[CalibrationResult]:
    """Yield the coverage of the mean reduced value, for tasks of 10 tries with Beta rates."""
    for task_count, (alpha, beta) in (20, (0.3, 0.5)), (50, (2, 2)), (200, (0.2, 2)):
        rates = rng.beta(alpha, beta, (run_count, task_count))
        frame = sample_totals(rng, ["run", "item"], rates, 10)
        true_values = {
            "pass@5": 1 - tb.BetaBinomial(5, alpha, beta).pmf(0),
            "pass^3": tb.BetaBinomial(3, alpha, beta).pmf(3),
            "any": 1 - tb.BetaBinomial(10, alpha, beta).pmf(0),
        }
        for reduce, true_value in true_values.items():
            result = tb.estimate(frame, **TOTAL_COLUMNS, by="run", cluster="item", reduce=reduce)
            name = (
                f"`reduce` {reduce}, {task_count} tasks from Beta({alpha}, {beta}): "
                "the interval covers the mean"
            )
            coverage = compute_coverage(result.table, true_value)
            yield CalibrationResult(name, "at least", 0.93, coverage, run_count)


def calibrate_sample_weights(
    rng: np.random.Generator, run_count: int = 4000
) -> Iterator[CalibrationResult]:
    """Yield the coverage of a weighted rate, where 20% of the rows have four times the weight."""
    for light_rate, heavy_rate in (0.3, 0.3), (0.5, 0.2), (0.2, 0.5):
        is_heavy = rng.random((run_count, 200)) < 0.2
        is_success = rng.random(is_heavy.shape) < np.where(is_heavy, heavy_rate, light_rate)
        frame = build_frame(["run", "row"], answer=is_success, weight=np.where(is_heavy, 2.0, 0.5))
        table = tb.estimate(frame, outcome="answer", by="run", sample_weight="weight").table
        name = (
            f"`sample_weight`, 200 rows, {heavy_rate:.0%} in heavy rows and {light_rate:.0%} in "
            "light ones: the interval covers the rate"
        )
        coverage = compute_coverage(table, (light_rate + heavy_rate) / 2)
        yield CalibrationResult(name, "at least", 0.92, coverage, run_count)


def calibrate_informative_weights(
    rng: np.random.Generator, run_count: int = 4000
) -> Iterator[CalibrationResult]:
    """Yield the coverage where a row's probability of success is proportional to its weight."""
    for row_count, rate in (200, 0.1), (1000, 0.1), (1000, 0.02):
        frame = sample_informative_weights(rng, ["run", "row"], (run_count, row_count), rate)
        table = tb.estimate(frame, outcome="answer", by="run", sample_weight="weight").table
        name = (
            f"`sample_weight`, {row_count:,} rows at {rate:.0%}, successes in proportion to the "
            "weight: the interval covers the rate"
        )
        yield CalibrationResult(name, "at least", 0.92, compute_coverage(table, rate), run_count)


def calibrate_weighted_clusters(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield the coverage for clusters of 5 rows, of which 20% have four times the weight."""
    for light_rate, heavy_rate in (0.3, 0.3), (0.5, 0.2), (0.2, 0.5):
        is_heavy = rng.random((run_count, 100, 1)) < 0.2
        means = np.where(is_heavy, heavy_rate, light_rate)
        is_success = rng.random((run_count, 100, 5)) < rng.beta(2 * means, 2 * (1 - means))
        weights = np.where(is_heavy, 2.0, 0.5)
        frame = build_frame(["run", "household", "row"], answer=is_success, weight=weights)
        table = tb.estimate(
            frame, outcome="answer", by="run", cluster="household", sample_weight="weight"
        ).table
        name = (
            f"`sample_weight` with `cluster`, 100 clusters, {heavy_rate:.0%} in heavy ones and "
            f"{light_rate:.0%} in light ones: the interval covers the rate"
        )
        coverage = compute_coverage(table, (light_rate + heavy_rate) / 2)
        yield CalibrationResult(name, "at least", 0.92, coverage, run_count)
