"""Benchmarks of `changes`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import tallybayes as tb
from benchmarks.timing import Measurement, measure_peak_memory, time_call


def _measure_changes(name: str, data: object, **options: Any) -> Measurement:
    run_changes = partial(tb.changes, data, **options)
    seconds = time_call(run_changes)
    return Measurement(f"`changes`, {name}", seconds, peak_bytes=measure_peak_memory(run_changes))


def benchmark_sequences(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time single sequences of increasing length, and one with many change points."""
    for size in 200, 10**5, 10**6, 10**7:
        outcomes = rng.random(size) < np.repeat([0.3, 0.4, 0.3, 0.4], size // 4)
        yield _measure_changes(f"{size:,} trials", outcomes)
    outcomes = rng.random(10**6) < np.repeat([0.2, 0.5] * 500, 1000)
    yield _measure_changes("1,000,000 trials, 999 changes", outcomes)


def benchmark_groups(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time many sequences with a constant rate."""
    for run_count in 200, 1000:
        outcomes = rng.random(1000 * run_count) < 0.98
        frame = pl.DataFrame({"test": np.arange(1000).repeat(run_count), "passed": outcomes})
        name = f"1,000 tests of {run_count:,} runs"
        yield _measure_changes(name, frame, outcome="passed", by="test")


def benchmark_daily_totals(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time overdispersed totals."""
    successes = rng.binomial(1000, rng.beta(20, 180, 3650))
    frame = pl.DataFrame({"day": range(3650), "successes": successes, "trials": 1000})
    yield _measure_changes(
        "ten years of daily totals", frame, successes="successes", trials="trials", time="day"
    )
