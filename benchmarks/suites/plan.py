"""Benchmarks of `plan`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import tallybayes as tb
from benchmarks.timing import Measurement, time_call


def benchmark_sample_sizes(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `plan` for a target power and for a target interval width."""
    yield Measurement("`plan`, 5% to 6%", time_call(partial(tb.plan, 0.05, lift=0.2)))
    yield Measurement("`plan`, a margin", time_call(partial(tb.plan, 0.05, margin=0.01), 2))
    yield Measurement("`plan`, a width", time_call(partial(tb.plan, 0.05, width=0.02)))
