"""Benchmarks of `forecast`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import tallybayes as tb
from benchmarks.datasets import sample_group_totals
from benchmarks.timing import Measurement, time_call


def benchmark_groups(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `forecast` on many groups."""
    run_forecast = partial(tb.forecast, sample_group_totals(rng, 10**6))
    yield Measurement("`forecast`, a million groups", time_call(run_forecast, 2))
