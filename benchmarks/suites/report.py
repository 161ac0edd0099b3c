"""Benchmarks of `report`, figures included."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import tallybayes as tb
from benchmarks.timing import Measurement, time_call


def benchmark_readout(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time the read-out of one experiment with two metrics, and that of thirty experiments."""
    row_count = 1_000_000
    log = pl.DataFrame(
        {
            "experiment": rng.integers(0, 30, row_count),
            "arm": rng.integers(0, 2, row_count),
            "converted": rng.random(row_count) < 0.1,
            "error": rng.random(row_count) < 0.01,
        }
    )
    report = partial(tb.report, log, by="arm", split="1:1")
    seconds = time_call(partial(report, outcome=["converted", "error"], lower_is_better="error"))
    yield Measurement("`report`, two metrics, a million rows", seconds)
    seconds = time_call(partial(report, outcome="converted", within="experiment"))
    yield Measurement("`report`, thirty experiments, a million rows", seconds)
