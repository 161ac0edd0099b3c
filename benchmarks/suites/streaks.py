"""Benchmarks of `streaks`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import tallybayes as tb
from benchmarks.timing import Measurement, time_call


def benchmark_sequences(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `streaks` on one sequence, and on many."""
    for trials in 200, 10_000_000:
        seconds = time_call(partial(tb.streaks, rng.random(trials) < 0.8))
        yield Measurement(f"`streaks`, {trials:,} trials", seconds)
    runs = pl.DataFrame(
        {"test": np.tile(np.arange(10_000), 200), "passed": rng.random(2_000_000) < 0.8}
    )
    seconds = time_call(partial(tb.streaks, runs, outcome="passed", by="test"))
    yield Measurement("`streaks` by test, 10,000 tests of 200 runs", seconds)
