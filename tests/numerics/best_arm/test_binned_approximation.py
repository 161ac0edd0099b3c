"""The binned approximation of P(best) against unbinned quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tallybayes.numerics.best_arm.binned_approximation import approximate_p_best
from tallybayes.numerics.best_arm.probability import compute_p_best


@pytest.mark.parametrize(("a", "b", "max_trials"), [(20, 56, 500), (2, 8, 5000), (0.5, 0.5, 50)])
def test_binned_p_best_within_error_bound(a, b, max_trials):
    rng = np.random.default_rng(3)
    trials = rng.integers(0, max_trials, 3000)
    successes = rng.binomial(trials, rng.beta(a, b, len(trials)))
    shapes = a + successes * 1.0, b + (trials - successes) * 1.0
    p_best = approximate_p_best(*shapes, np.ones(len(trials), int))
    assert_allclose(p_best, compute_p_best(*shapes), rtol=0, atol=1e-3)
    assert p_best.sum() == pytest.approx(1)
