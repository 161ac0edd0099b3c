import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tallybayes.numerics.hypothesis.boundaries import compute_horizon_critical_values


@pytest.mark.parametrize("alpha", [0.05, 0.3])
@pytest.mark.parametrize("last_fraction", [1, 1.2, 5])
def test_brownian_motion_crosses_boundary_with_probability_alpha(alpha, last_fraction):
    rng, step_count = np.random.default_rng(0), 40
    interim, last = compute_horizon_critical_values(np.array([0.25, last_fraction]), alpha)
    paths = rng.normal(0, step_count**-0.5, (step_count, 100_000)).cumsum(axis=0)
    # The probability that the Brownian bridge between two steps stays below each bound.
    gaps = np.maximum(interim / 2 + np.multiply.outer([1, -1], np.pad(paths, ((1, 0), (0, 0)))), 0)
    survival = (-np.expm1(-2 * step_count * gaps[:, 1:] * gaps[:, :-1])).prod(axis=(0, 1))
    ends = paths[-1] + rng.normal(0, np.sqrt(last_fraction - 1), 100_000)
    measured = 1 - (survival * (abs(ends) < last * np.sqrt(last_fraction))).mean()
    assert_allclose(measured, alpha, atol=3.5 * np.sqrt(alpha / 100_000))


@pytest.mark.parametrize("alpha", [1e-12, 1e-4, 0.05, 0.9])
def test_last_critical_value_is_between_single_look_and_bonferroni(alpha):
    values = compute_horizon_critical_values(np.geomspace(1, 1e6, 30), alpha)
    assert (np.diff(values) >= -1e-9).all()
    assert stats.norm.isf(alpha / 2) < values[0] < values[-1] < stats.norm.isf(alpha / 6) + 1e-3
