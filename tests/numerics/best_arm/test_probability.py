"""P(best) and expected loss against reference tables, closed forms and SciPy quadrature."""

from itertools import groupby

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special

from tallybayes.numerics.best_arm import probability
from tallybayes.numerics.best_arm.probability import (
    compute_expected_loss,
    compute_p_best,
    compute_p_best_and_loss,
)
from tallybayes.numerics.best_arm.uniform_grid import GRID_SIZES, compute_grid_requirements


def parse_columns(rows, *names):
    return np.array([[float(row[name]) for name in names] for row in rows])


def test_two_arms_match_reference_individually_and_batched(reference):
    rows = reference("beta_compare")
    a, b = parse_columns(rows, "a1", "a2"), parse_columns(rows, "b1", "b2")
    p_second = parse_columns(rows, "p_second_greater")[:, 0]
    expected_losses = parse_columns(rows, "loss_choose_first", "loss_choose_second")
    individual = np.array([compute_p_best_and_loss(*pair) for pair in zip(a, b, strict=True)])
    for p_best, losses in individual.swapaxes(0, 1), compute_p_best_and_loss(a, b):
        assert_allclose(p_best, np.stack([1 - p_second, p_second], axis=1), rtol=0, atol=1e-9)
        errors = abs(losses - expected_losses).max(axis=1)
        assert (errors <= 1e-8 * expected_losses.max(axis=1)).all()


def test_multiple_arms_match_reference(reference):
    for _, rows in groupby(reference("beta_best"), lambda row: row["case"]):
        a, b, p_best, losses = parse_columns(rows, "a", "b", "p_best", "expected_loss").T
        assert_allclose(compute_p_best(a, b), p_best, rtol=0, atol=1e-9)
        assert_allclose(compute_expected_loss(a, b), losses, rtol=0, atol=1e-8 * losses.max())


@pytest.mark.parametrize(
    ("a", "b", "expected", "tolerance"),
    [
        ([101, 121, 116], [99901, 99881, 99886], [0.041, 0.604, 0.355], 5e-4),
        ([1, 11], [1001, 991], [0.0005, 0.9995], 5e-5),
        ([201, 234], [3801, 3768], [0.052, 0.948], 5e-4),
        ([1.5, 1.5], [10, 10], [0.5, 0.5], 1e-12),
        ([3], [4], [1], 0),
    ],
)
def test_p_best_on_known_failure_cases_of_other_libraries(a, b, expected, tolerance):
    p_best = compute_p_best(np.array(a, float), np.array(b, float))
    assert_allclose(p_best, expected, atol=tolerance)


def test_expected_loss_is_indexed_by_selected_arm():
    losses = compute_expected_loss(np.array([11.0, 21]), np.array([91.0, 81]))
    assert_allclose(losses, [0.098518574990272265, 0.00047935930399775472], rtol=0, atol=1e-10)


@pytest.mark.parametrize("arm_count", [2, 3, 3000])
def test_non_overlapping_arms_have_degenerate_p_best(arm_count):
    a, b = np.full(arm_count, 2.0), np.full(arm_count, 1e9)
    a[-1], b[-1] = 1e9 + 1, 1
    p_best, losses = compute_p_best_and_loss(a, b)
    means = a / (a + b)
    assert_allclose(p_best, np.arange(arm_count) == arm_count - 1, rtol=0, atol=1e-12)
    assert_allclose(losses, means[-1] - means, rtol=0, atol=1e-12)


@pytest.mark.parametrize("arm_count", [2, 7, 500, 30_000])
def test_power_distributions_match_closed_form(arm_count):
    """The maximum of Beta(a, 1) variables is Beta(Σa, 1), and P(best) is proportional to a."""
    a = np.exp(np.random.default_rng(arm_count).uniform(-4, 8, arm_count))
    p_best, losses = compute_p_best_and_loss(a, np.ones(arm_count))
    assert_allclose(p_best, a / a.sum(), rtol=0, atol=1e-9)
    expected = 1 / (a + 1) - 1 / (a.sum() + 1)
    assert_allclose(losses, expected, rtol=0, atol=1e-8 * expected.max())


@pytest.mark.parametrize("arm_count", [2, 3, 5, 12])
def test_uniform_grid_matches_adaptive_quadrature(arm_count, monkeypatch):
    rng = np.random.default_rng(arm_count)
    scales = np.exp(rng.uniform(0, 12, (2, 100, 1)))
    a, b = scales * np.exp(rng.normal(0, 1, (2, 100, arm_count)) / np.sqrt(scales.min(axis=0)))
    assert (compute_grid_requirements(a.T, b.T)[0] <= GRID_SIZES[-1]).mean() > 0.5
    p_best, losses = compute_p_best_and_loss(a, b)
    monkeypatch.setattr(probability, "MAX_UNIFORM_GRID_ARMS", 0)
    adaptive_p_best, adaptive_losses = compute_p_best_and_loss(a, b)
    assert not np.array_equal(p_best, adaptive_p_best), "The same method ran twice."
    assert_allclose(p_best, adaptive_p_best, rtol=0, atol=1e-9)
    assert (abs(losses - adaptive_losses).max(axis=1) <= 1e-8 * losses.max(axis=1)).all()


def test_million_arms_with_duplicates_match_scipy_quadrature():
    a, b = np.array([5.0, 60, 900, 30]), np.array([40.0, 110, 1000, 300])
    multiplicities = np.array([700_000, 5_000, 1, 294_999])

    def evaluate_integrand(x, index):
        log_density = (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - special.betaln(a, b)
        log_cdf = np.log1p(-special.betaincc(a, b, x))
        log_integrand = log_density[index] + log_cdf @ multiplicities - log_cdf[index]
        return multiplicities[index] * np.exp(log_integrand)

    expected = [
        integrate.quad(evaluate_integrand, 0.42, 0.9, (index,), points=[0.5, 0.6])[0]
        for index in range(4)
    ]
    indices = np.repeat(np.arange(4), multiplicities)
    actual = np.bincount(indices, compute_p_best(a[indices], b[indices]))
    assert_allclose(actual, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("arm_count", [2, 4])
def test_multidimensional_batch_matches_individual_partitions(arm_count):
    a, b = np.exp(np.random.default_rng(0).uniform(-2, 9, (2, 3, 5, arm_count)))
    individual = [compute_p_best(a[index], b[index]) for index in np.ndindex(3, 5)]
    assert_allclose(compute_p_best(a, b), np.reshape(individual, a.shape), rtol=0, atol=1e-9)
