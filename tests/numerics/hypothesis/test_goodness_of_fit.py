"""The goodness-of-fit test against mpmath, and its intervals against SciPy."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tallybayes.numerics.hypothesis.goodness_of_fit import (
    ProportionEvidence,
    compute_goodness_of_fit_log_factor,
)


@pytest.mark.parametrize("counts", [(34, 20, 19, 16, 7, 4), (0, 0), (10**12, 10**12 + 3 * 10**6)])
def test_goodness_of_fit_factor_matches_mpmath(counts):
    category_count = len(counts)
    concentrations = np.geomspace(category_count, (category_count - 1) / 0.02**2, 8)
    with mpmath.workdps(50):
        factors = [
            mpmath.fprod(
                mpmath.rf(concentration / category_count, count)
                * mpmath.mpf(category_count) ** count
                for count in counts
            )
            / mpmath.rf(concentration, sum(counts))
            for concentration in map(mpmath.mpf, concentrations)
        ]
        expected = float(mpmath.log(sum(factors) / 8))
    proportions = np.full(category_count, 1 / category_count)
    actual = compute_goodness_of_fit_log_factor(proportions, np.array([counts], float))
    assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.parametrize("counts", [(34, 20, 7), (1, 1, 900), (5000, 3100, 1900)])
def test_bayes_factor_against_each_bound_equals_threshold(counts):
    expected, trials = np.array([0.5, 0.3, 0.2]), sum(counts)
    bounds = np.ravel(
        ProportionEvidence(expected, np.array([counts], float)).compute_bounds(np.log([20]))
    )
    for count, share, pair in zip(counts, expected, bounds.reshape(2, 3).T, strict=True):
        mean_odds = (share / (1 - share) + (1 - share) / share) / 2
        concentrations = np.geomspace(2, mean_odds / 0.02**2, 8)
        evidence = stats.betabinom.pmf(
            count, trials, concentrations * share, concentrations * (1 - share)
        )
        assert pair[0] < count / trials < pair[1]
        assert_allclose(evidence.mean() / stats.binom.pmf(count, trials, pair), 20, rtol=1e-6)


def test_zero_trials_give_unit_interval():
    bounds = ProportionEvidence(np.array([0.5, 0.5]), np.zeros((1, 2))).compute_bounds(np.log([20]))
    assert np.ravel(bounds).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("expected", [(0.5, 0.5), (0.95, 0.05), (0.5, 0.3, 0.2)])
def test_equivalence_factor_reaches_threshold_exactly_if_bounds_are_within_tolerance(expected):
    trials = np.geomspace(1, 10**6, 500).astype(np.int64)
    counts = np.random.default_rng(3).multinomial(trials, expected)
    evidence = ProportionEvidence(np.array(expected), counts * 1.0)
    bounds = np.array(evidence.compute_bounds(np.full(500, np.log(20))))
    is_within = abs(bounds / expected - 1).max(axis=(0, 2)) <= 0.1
    assert 0 < is_within.sum() < 500
    assert ((evidence.compute_equivalence_log_factor(0.1) >= np.log(20)) == is_within).all()
