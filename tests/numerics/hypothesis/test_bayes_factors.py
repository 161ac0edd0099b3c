"""Log Bayes factors against grid integration, closed forms and arbitrary precision."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from tallybayes.numerics.hypothesis.bayes_factors import (
    compute_paired_log_factor,
    compute_two_sample_log_factor,
)

EFFECT_SCALES = np.geomspace(0.02, 2, 8)
COUNTS = st.integers(0, 50) | st.integers(0, 10**12)


def compute_table_log_factor(s1, f1, s2, f2):
    successes, failures = np.array([[s1], [s2]], float), np.array([[f1], [f2]], float)
    return compute_two_sample_log_factor(successes, failures)[0]


def integrate_table_log_factor(s1, f1, s2, f2):
    """Maximize over a grid of intercepts, and integrate over a grid of log odds ratios."""
    effects = np.sinh(np.linspace(-8, 8, 801)) / 50
    first = np.linspace(-14, 14, 5601)[:, None] - effects * (s2 + f2) / (s1 + f1 + s2 + f2)
    logits = [first, -first, first + effects, -first - effects]
    log_likelihood = sum(
        count * special.log_expit(logit)
        for count, logit in zip((s1, f1, s2, f2), logits, strict=True)
    )
    profile, variances = log_likelihood.max(axis=0), 2 * EFFECT_SCALES[:, None] ** 2
    log_priors = -(effects**2) / (2 * variances) - np.log(2 * np.pi * variances) / 2
    return special.logsumexp(profile - profile[400] + log_priors, b=np.gradient(effects) / 8)


@pytest.mark.parametrize(
    ("cells", "tolerance"),
    [
        ((200, 3800, 233, 3767), 0.01),
        ((30, 70, 60, 40), 0.01),
        ((1, 99, 8, 92), 0.25),
        ((0, 1000, 10, 990), 0.25),
        ((0, 10, 10, 0), 0.25),
        ((10, 9990, 0, 100), 0.25),
        ((10, 0, 10, 99990), 0.25),
    ],
)
def test_two_sample_factor_matches_grid_integration(cells, tolerance):
    expected = integrate_table_log_factor(*cells)
    assert_allclose(compute_table_log_factor(*cells), expected, atol=tolerance)


@given(COUNTS, COUNTS, COUNTS, COUNTS)
def test_two_sample_factor_is_invariant_to_arm_and_outcome_order(s1, f1, s2, f2):
    log_factor = compute_table_log_factor(s1, f1, s2, f2)
    assert np.isfinite(log_factor)
    swapped = [compute_table_log_factor(s2, f2, s1, f1), compute_table_log_factor(f1, s1, f2, s2)]
    assert_allclose(swapped, log_factor, rtol=1e-9, atol=2e-3)


@pytest.mark.parametrize("cells", [(0, 0, 0, 0), (0, 0, 7, 9), (0, 50, 0, 1e9), (9, 0, 4, 0)])
def test_two_sample_factor_is_one_for_zero_marginal_total(cells):
    assert abs(compute_table_log_factor(*cells)) < 1e-12


def test_paired_factor_equals_ratio_of_multivariate_t_densities():
    differences = np.random.default_rng(0).normal(0.2, 0.5, 12)

    def compute_density(effect_variance):
        covariance = np.eye(12) + effect_variance
        quadratic_form = differences @ np.linalg.solve(covariance, differences)
        return np.linalg.det(covariance) ** -0.5 * quadratic_form**-6

    expected = np.mean([compute_density(scale**2) for scale in EFFECT_SCALES]) / compute_density(0)
    statistics = np.array([[12], [differences.sum()], [differences @ differences]])
    assert_allclose(compute_paired_log_factor(*statistics), np.log(expected), rtol=1e-12)
