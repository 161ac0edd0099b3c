"""Benchmarks of the methods of `Beta` and `BetaBinomial`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats

import tallybayes as tb
from benchmarks.peers import time_bayesian_testing, time_r_interval, time_scipy_interval
from benchmarks.timing import Measurement, time_call


def benchmark_beta_interval(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `Beta.interval` against the quantile functions of SciPy and R."""
    alpha, beta = 10 ** rng.uniform(0, 6, (2, 10**6))
    seconds = time_call(lambda: tb.Beta(alpha, beta).interval())
    name = "`Beta.interval`, a million shapes from 1 to 1e6"
    yield Measurement(name, seconds, "SciPy", time_scipy_interval(alpha, beta), speedup_goal=20)
    yield Measurement(name, seconds, "R", time_r_interval(alpha, beta))


def benchmark_beta_methods(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time the methods that `Beta` shares with `scipy.stats.beta`."""
    alpha, beta = 10 ** rng.uniform(0, 6, (2, 100_000))
    rates, probabilities = rng.beta(alpha, beta), rng.random(len(alpha))
    for method, values in ("ppf", probabilities), ("cdf", rates), ("sf", rates), ("logpdf", rates):
        seconds, peer_seconds = (
            time_call(partial(getattr(distribution, method), values))
            for distribution in (tb.Beta(alpha, beta), stats.beta(alpha, beta))
        )
        yield Measurement(f"`Beta.{method}`, 100,000 shapes", seconds, "scipy.stats", peer_seconds)


def benchmark_beta_binomial_interval(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `BetaBinomial.interval` against `scipy.stats.betabinom`."""
    seconds, peer_seconds = (
        time_call(partial(distribution.interval, 0.95), 1)
        for distribution in (tb.BetaBinomial(10**5, 169, 33), stats.betabinom(10**5, 169, 33))
    )
    name = "`BetaBinomial.interval`, 100,000 trials"
    yield Measurement(name, seconds, "scipy.stats", peer_seconds)


def benchmark_p_best(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `Beta.p_best` on many experiments, and on one experiment with many arms."""
    for arm_count, speedup_goal in (2, 500), (4, None):
        trials = rng.integers(500, 50_000, (10_000, 1)).repeat(arm_count, axis=1)
        successes = rng.binomial(trials, rng.uniform(0.01, 0.3, (10_000, 1)))
        yield Measurement(
            f"`p_best`, 10,000 experiments of {arm_count} arms",
            time_call(tb.Beta(successes + 1, trials - successes + 1).p_best),
            "bayesian-testing, timed on one",
            len(trials) * time_bayesian_testing(successes[0].tolist(), trials[0].tolist()),
            speedup_goal=speedup_goal,
        )
    trials = rng.integers(10, 1000, 10**6)
    successes = rng.binomial(trials, rng.beta(5, 20, len(trials)))
    posteriors = tb.Beta(successes + 5, trials - successes + 20)
    yield Measurement("`p_best`, a million arms", time_call(posteriors.p_best))
