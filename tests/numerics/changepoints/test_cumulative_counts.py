"""Segment marginal likelihoods against SciPy."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from tests.numerics.changepoints.series import build_series


def test_flat_component_gives_mixture_of_beta_binomials():
    counts = replace(
        build_series([[4, 6], [999, 1]], (900, 1)), has_flat_component=np.array([True])
    )
    actual = counts.compute_log_evidence(np.array([0, 0]), np.array([0, 1]), np.array([1, 2]))
    successes, trials = np.array([4, 999]), np.array([10, 1000])
    mixture = 0.9 * stats.betabinom.pmf(successes, trials, 900, 1) + 0.1 / (trials + 1)
    assert_allclose(actual, np.log(mixture / [210, 1000]), rtol=1e-9)
