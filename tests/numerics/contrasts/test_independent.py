"""Contrasts of independent Betas against reference tables, closed forms and root finding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special

from tallybayes.numerics.contrasts import independent
from tallybayes.numerics.contrasts.independent import (
    compute_contrast_quantiles,
    compute_p_within_margin,
)


def build_pair_shapes(a1, b1, a2, b2):
    return np.array([[[a1], [a2]], [[b1], [b2]]], dtype=float)


def compute_pair_quantiles(a1, b1, a2, b2, tail=0.025):
    return compute_contrast_quantiles(*build_pair_shapes(a1, b1, a2, b2), tail)[:, :, 0]


def measure_fast_path_errors(tolerance_name, a, b, tail, monkeypatch):
    """Return the change in the quantiles, in interval widths, when `tolerance_name` is set to 0."""
    actual = compute_contrast_quantiles(a, b, tail)
    monkeypatch.setattr(independent, tolerance_name, 0)
    expected = compute_contrast_quantiles(a, b, tail)
    return abs(actual - expected).max(axis=1) / (expected[:, 2] - expected[:, 1])


def test_quantiles_match_reference(reference):
    for row in reference("beta_contrast"):
        *shapes, p, difference, ratio = map(float, row.values())
        quantiles = compute_pair_quantiles(*shapes, tail=0.025 if p == 0.5 else min(p, 1 - p))
        column = 0 if p == 0.5 else 1 if p < 0.5 else 2
        widths = quantiles[:, 2] - quantiles[:, 1]
        errors = abs(quantiles[:, column] - [difference, ratio - 1]) / widths
        assert errors.max() < 1e-6, row


@pytest.mark.parametrize("tail", [0.4, 0.025, 1e-5])
def test_cornish_fisher_matches_quadrature_across_method_threshold(tail, monkeypatch):
    rng = np.random.default_rng(1)
    a = np.exp(rng.uniform(1.5, 8, (2, 200)))
    b = np.maximum(a * np.exp(rng.uniform(-4, 8, a.shape)), 0.5)
    errors = measure_fast_path_errors("_SERIES_TOLERANCE", a, b, tail, monkeypatch)
    assert 0.1 < (errors > 0).mean() < 0.9
    assert errors.max() < 1e-6


@pytest.mark.parametrize("tail", [0.25, 0.025, 1e-4])
def test_fourier_inversion_matches_root_finding_across_method_threshold(tail, monkeypatch):
    a, b = np.exp(np.random.default_rng(3).uniform(0, [[[4]], [[6]]], (2, 2, 150)))
    errors = measure_fast_path_errors("_FOURIER_TOLERANCE", a, b, tail, monkeypatch)
    assert 0.1 < (errors > 0).mean() < 0.9
    assert errors.max() < 1e-6


@pytest.mark.parametrize(("a1", "a2"), [(0.05, 0.1), (1, 1), (0.3, 40), (5000, 7000), (1e12, 3e12)])
def test_lift_of_power_distributions_matches_closed_form(a1, a2):
    """-log Beta(a, 1) is exponential, so the log ratio has an asymmetric Laplace distribution."""
    p, cdf_at_zero = np.array([0.5, 0.025, 0.975]), a1 / (a1 + a2)
    log_ratios = np.where(
        p < cdf_at_zero, np.log(p / cdf_at_zero) / a2, np.log((1 - cdf_at_zero) / (1 - p)) / a1
    )
    expected = np.expm1(log_ratios)
    actual = compute_pair_quantiles(a1, 1, a2, 1)[1]
    assert_allclose(actual, expected, rtol=0, atol=1e-6 * np.ptp(expected))


def test_swapping_arms_negates_difference():
    a, b = np.exp(np.random.default_rng(2).uniform(-3, 16, (2, 2, 100)))
    original = compute_contrast_quantiles(a, b, 0.025)[0]
    swapped = compute_contrast_quantiles(a[::-1], b[::-1], 0.025)[0]
    assert (abs(original + swapped[[0, 2, 1]]) <= 1e-6 * (original[2] - original[1]) + 1e-15).all()


def test_lift_interval_is_positive_for_small_success_counts():
    median, lower, upper = compute_pair_quantiles(2, 100, 9, 93)[1]
    assert 0 < lower < median < upper


def test_difference_of_non_overlapping_arms_matches_gamma_limit():
    difference = compute_pair_quantiles(2, 1e9, 1e9 + 1, 1)[0]
    assert_allclose(1 - difference, special.gammaincinv(3, [0.5, 0.975, 0.025]) / 1e9, atol=6e-15)


@pytest.mark.parametrize("shapes", [(1, 1, 1, 1), (3, 40, 5, 38), (201, 3801, 234, 3768)])
@pytest.mark.parametrize("margin", [0.01, 0.6])
def test_p_within_margin_matches_scipy_quadrature(shapes, margin):
    a1, b1, a2, b2 = shapes

    def evaluate_integrand(u):
        x = special.betaincinv(a1, b1, u)
        return np.ptp(special.betainc(a2, b2, np.clip([x - margin, x + margin], 0, 1)))

    actual = compute_p_within_margin(*build_pair_shapes(*shapes), margin, 0.025)
    assert_allclose(actual, integrate.quad(evaluate_integrand, 0, 1, limit=200)[0], atol=1e-7)


@pytest.mark.parametrize("prior", [0.1, 0.5, 1])
def test_single_secant_step_matches_iteration_for_nearly_identical_arms(prior, monkeypatch):
    """The density of the difference has a singularity at 0, near the median of such arms."""
    rng = np.random.default_rng(4)
    a = prior + rng.choice([0, 0, 0, 1, 3], (2, 30))
    b = 10 ** rng.uniform(0, 4, 30) * (1 + 10 ** rng.uniform(-5, 0, (2, 30)))
    actual = np.dstack([compute_contrast_quantiles(a[:, [i]], b[:, [i]], 0.025) for i in range(30)])
    monkeypatch.setattr(independent, "_MAX_SECANT_STEP_ROOTS", 0)
    expected = compute_contrast_quantiles(a, b, 0.025)
    errors = abs(actual - expected).max(axis=1) / (expected[:, 2] - expected[:, 1])
    assert errors.max() < 1e-6
