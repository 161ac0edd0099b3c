"""Benchmarks of `fair`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import tallybayes as tb
from benchmarks.timing import Measurement, time_call


def benchmark_dice(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `fair` on the counts of one die, and on the rolls of many dice."""
    counts = tb.Tally.from_counts(rng.multinomial(1000, [0.05] * 20))
    yield Measurement("`fair`, one d20", time_call(partial(tb.fair, counts)))
    for die_count in 10, 10_000:
        rolls = pl.DataFrame(
            {"die": np.arange(die_count).repeat(500), "face": rng.integers(1, 21, 500 * die_count)}
        )
        seconds = time_call(partial(tb.fair, rolls, outcome="face", by="die"))
        yield Measurement(f"`fair` by die, {die_count:,} d20s of 500 rolls", seconds)
