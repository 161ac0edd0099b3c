"""Benchmarks of `simulate`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import tallybayes as tb
from benchmarks.timing import Measurement, time_call


def benchmark_die_rolls(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `simulate` on six categories."""
    run_simulate = partial(tb.simulate, [6, 5, 4, 3, 2, 1], 10**7)
    yield Measurement("`simulate`, 10 million rolls", time_call(run_simulate, 2))
