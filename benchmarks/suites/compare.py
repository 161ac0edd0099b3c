"""Benchmarks of `compare`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
lazy from bayesian_testing.experiments import DiscreteDataTest

import tallybayes as tb
from benchmarks.peers import time_bayesian_testing
from benchmarks.timing import Measurement, time_call
from scripts.calibration.sampling import TOTAL_COLUMNS, sample_totals

# (arm count, item count, trials per item)
_PAIRED_SIZES = (2, 164, 1), (2, 164, 10), (49, 164, 1), (49, 14_000, 1), (3, 500_000, 5)


def _measure_experiment(
    name: str, successes: list[int], trials_per_arm: int, speedup_goal: float | None = None
) -> Measurement:
    """Time one experiment from lists of counts to the table, against bayesian-testing."""
    trials = [trials_per_arm] * len(successes)
    arm_names = [f"arm {index}" for index in range(len(trials))]
    return Measurement(
        f"`compare`, {name}",
        time_call(lambda: tb.compare(tb.Tally.from_trials(successes, trials, arm_names)).table),
        "bayesian-testing",
        time_bayesian_testing(successes, trials),
        speedup_goal=speedup_goal,
    )


def _sample_frame(
    rng: np.random.Generator, rates: ArrayLike, trials: int, **key_sizes: int
) -> pl.DataFrame:
    """Return a row of totals for each combination of the key columns in `key_sizes`."""
    all_rates = np.broadcast_to(rates, tuple(key_sizes.values()))
    return sample_totals(rng, list(key_sizes), all_rates, trials)


def _measure_frame(name: str, frame: pl.DataFrame, **options: Any) -> Measurement:
    run_compare = partial(tb.compare, frame, **TOTAL_COLUMNS, by="arm", **options)
    return Measurement(f"`compare`, {name}", time_call(run_compare, 2))


def benchmark_single_experiments(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time single experiments with 2 to 20 arms."""
    yield _measure_experiment("200 and 233 of 4,000", [200, 233], 4000, speedup_goal=5)
    yield _measure_experiment("1 and 8 of 100", [1, 8], 100, speedup_goal=5)
    yield _measure_experiment("0 and 3 of 100", [0, 3], 100)
    for arm_count in 3, 20:
        successes = rng.binomial(4000, 0.05, arm_count).tolist()
        yield _measure_experiment(f"{arm_count} arms of 4,000", successes, 4000)


def benchmark_categories(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time mean scores, proportions and the split check on two arms."""
    counts = rng.multinomial(4000, [0.1, 0.1, 0.2, 0.3, 0.3], 2).tolist()

    def time_compare(**options: Any) -> float:
        return time_call(lambda: tb.compare(tb.Tally.from_counts(counts), **options).table)

    def evaluate_experiment() -> object:
        experiment = DiscreteDataTest([1, 2, 3, 4, 5])
        for arm, arm_counts in enumerate(counts):
            experiment.add_variant_data_agg(str(arm), arm_counts)
        return experiment.evaluate()

    yield Measurement(
        "`compare`, mean scores of 4,000 per arm",
        time_compare(scores=True),
        "bayesian-testing",
        time_call(evaluate_experiment),
        speedup_goal=5,
    )
    yield Measurement("`compare`, the same with `split`", time_compare(scores=True, split="1:1"))
    yield Measurement("`compare`, five proportions of 4,000 per arm", time_compare())


def benchmark_independent_arms(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time many partitions of two arms, and one partition of many arms."""
    for partition_count, trials in (10, 4000), (5000, 4000), (5000, 100):
        rates = rng.uniform(0.02, 0.5, (partition_count, 1))
        frame = _sample_frame(rng, rates, trials, test=partition_count, arm=2)
        name = f"{partition_count:,} contests of {trials:,} trials per arm"
        yield _measure_frame(name, frame, within="test")
    name = f"{name}, with `horizon`"
    yield _measure_frame(name, frame, within="test", horizon=trials)
    yield _measure_frame("100,000 arms", _sample_frame(rng, 0.05, 4000, arm=100_000))


def benchmark_metrics(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time many metrics of one log, and many partitions with rare successes."""
    metrics = {f"metric {index}": rng.random(100_000) < 0.1 for index in range(20)}
    log = pl.DataFrame({"arm": rng.integers(0, 2, 100_000)} | metrics)
    seconds = time_call(partial(tb.compare, log, by="arm", outcome=list(metrics)), 2)
    yield Measurement("`compare`, 20 metrics of 100,000 rows", seconds)
    frame = _sample_frame(rng, 0.01, 100, test=5000, arm=2)
    yield _measure_frame("5,000 contests of 1% of 100", frame, within="test")


def benchmark_stratified_arms(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `strata` and `time`."""
    for stratum_count in 6, 100_000:
        frame = _sample_frame(rng, 0.05, 200, shop=stratum_count, arm=2)
        yield _measure_frame(f"{stratum_count:,} strata", frame, strata="shop")
    for period_count, trials in (30, 1000), (10**6, 1):
        frame = _sample_frame(rng, 0.05, trials, period=period_count, arm=2)
        yield _measure_frame(f"{period_count:,} times", frame, time="period")


def benchmark_paired_arms(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `pair`."""
    for arm_count, item_count, trials in _PAIRED_SIZES:
        rates = rng.beta(1, 1, (item_count, 1))
        frame = _sample_frame(rng, rates, trials, item=item_count, arm=arm_count)
        suffix = f", {trials} trials each" if trials > 1 else ""
        name = f"{arm_count} models paired on {item_count:,} items{suffix}"
        yield _measure_frame(name, frame, pair="item")
    frame = _sample_frame(rng, 0.5, 1, test=1000, item=100, arm=2)
    name = "1,000 contests, each paired on 100 items"
    yield _measure_frame(name, frame, within="test", pair="item")
