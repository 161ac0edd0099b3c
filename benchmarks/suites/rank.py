"""Benchmarks of `rank`, against an empirical Bayes fit with SciPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from scipy import optimize, special

import tallybayes as tb
from benchmarks.peers import compute_scipy_interval
from benchmarks.timing import Measurement, measure_peak_memory, time_call

_PEER_NAME = "SciPy's fit and quantiles"


def _fit_with_scipy(successes: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each group's posterior mean and interval under a maximum likelihood Beta prior."""
    failures, raw_rates = trials - successes, successes / trials

    def compute_loss(log_shapes: np.ndarray) -> float:
        alpha, beta = np.exp(log_shapes)
        log_posterior_norms = special.betaln(alpha + successes, beta + failures)
        return special.betaln(alpha, beta) - log_posterior_norms.mean()

    proportions = np.array([raw_rates.mean(), 1 - raw_rates.mean()])
    moment_estimate = proportions * (proportions.prod() / raw_rates.var() - 1)
    with np.errstate(all="ignore"):  # The shapes diverge if the groups are homogeneous.
        fit = optimize.minimize(compute_loss, np.log(moment_estimate), method="L-BFGS-B")
        alpha, beta = np.exp(fit.x)
    alpha, beta = alpha + successes, beta + failures
    return alpha / (alpha + beta), *compute_scipy_interval(alpha, beta)


def _rank_arrays(successes: np.ndarray, trials: np.ndarray) -> tb.Result:
    return tb.rank(tb.Tally.from_trials(successes, trials))


def benchmark_group_sizes(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `rank` on several distributions of the number of trials."""
    for name, group_sizes, speedup_goal in [
        ("a million groups of 10 to 500 trials", rng.integers(10, 500, 10**6), 40),
        ("a million groups of very unequal size", rng.lognormal(4, 1.5, 10**6) + 1, 40),
        ("a million groups of 1 to 5,000 trials", rng.integers(1, 5000, 10**6), 25),
        ("a million groups of 1e5 to 1e7 trials", rng.integers(10**5, 10**7, 10**6), 25),
        ("18 groups", np.full(18, 45), None),
    ]:
        trials = group_sizes.astype(np.int64)
        successes = rng.binomial(trials, rng.beta(20, 56, len(trials)))
        run_rank = partial(_rank_arrays, successes, trials)
        yield Measurement(
            f"`rank`, {name}",
            time_call(run_rank),
            _PEER_NAME,
            time_call(partial(_fit_with_scipy, successes, trials), 1),
            speedup_goal=speedup_goal,
            peak_bytes=measure_peak_memory(run_rank),
        )


def benchmark_leaderboard(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `rank` with `pair`, against rank intervals from a NumPy bootstrap of the items."""
    passed = rng.normal(rng.normal(0, 0.5, (100, 1)) + rng.normal(0, 2, 5000)) > 0
    models, items = np.indices(passed.shape).reshape(2, -1)
    frame = pl.DataFrame({"model": models, "item": items, "passed": passed.ravel()})

    def bootstrap_ranks() -> np.ndarray:
        rates = rng.dirichlet(np.ones(5000), 16384) @ passed.T
        return np.quantile(rates.argsort(axis=1).argsort(axis=1), [0.025, 0.975], axis=0)

    yield Measurement(
        "`rank` with `pair`, 100 models on 5,000 items",
        time_call(partial(tb.rank, frame, outcome="passed", by="model", pair="item")),
        "a NumPy bootstrap with as many draws",
        time_call(bootstrap_ranks, 1),
    )


def benchmark_partitions(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `rank` with `within`. The peer is timed on every tenth partition, and extrapolated."""
    trials = rng.integers(10, 500, (1000, 10))
    successes = rng.binomial(trials, rng.beta(20, 56, trials.shape))
    ids = np.arange(trials.size)
    frame = pl.DataFrame(
        {"id": ids, "test": ids // 10, "successes": successes.ravel(), "trials": trials.ravel()}
    )
    seconds = time_call(
        partial(tb.rank, frame, successes="successes", trials="trials", by="id", within="test")
    )
    sample = list(zip(successes[::10], trials[::10], strict=True))
    sample_seconds = time_call(lambda: [_fit_with_scipy(*counts) for counts in sample], 1)
    peer_name = f"{_PEER_NAME}, on every tenth"
    yield Measurement("`rank`, 1,000 contests of 10", seconds, peer_name, 10 * sample_seconds)
