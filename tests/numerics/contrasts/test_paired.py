"""Paired contrasts against SciPy quadrature, Monte Carlo estimates and conjugate posteriors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special

from tallybayes.numerics.contrasts.paired import (
    DRAW_COUNT,
    compute_paired_contrast_quantiles,
    compute_paired_p_best_and_loss,
    compute_paired_p_within_margin,
    compute_sample_quantiles,
    sample_paired_rates,
)

PROBABILITIES = np.array([0.5, 0.025, 0.975])
CELLS = [(90.5, 10.5, 23.5, 41.5), (0.5, 0.5, 0.5, 0.5), (20.5, 0.5, 3.5, 0.5), (9e4, 800, 30, 2e3)]


def compute_reference_cdfs(cells, difference, lift):
    """Return the CDFs at `difference` and `lift`, by a different factorization of the Dirichlet.

    Given the second arm's proportion of the discordant mass, both CDFs are Beta tails.
    """
    both, first_only, second_only, neither = cells

    def evaluate_conditional_cdf(u, point, is_lift):
        proportion = special.betaincinv(second_only, first_only, u)
        # The event is discordant mass × slope <= point.
        slope = 2 * proportion - 1 + is_lift * point * proportion
        concordant = both if is_lift else both + neither
        mass = special.betainc(first_only + second_only, concordant, np.clip(point / slope, 0, 1))
        return mass if slope > 0 else 1 - mass

    def integrate_cdf(point, is_lift):
        edges = np.clip(np.array([1, 1 + point]) / (2 + is_lift * point), 0, 1)
        breakpoints = special.betainc(second_only, first_only, edges)
        return integrate.quad(
            evaluate_conditional_cdf, 0, 1, (point, is_lift), points=breakpoints, limit=200
        )[0]

    return integrate_cdf(difference, False), integrate_cdf(lift, True)


@pytest.mark.parametrize("cells", CELLS)
def test_paired_quantiles_match_scipy_quadrature(cells):
    quantiles = compute_paired_contrast_quantiles(np.array(cells)[:, None], 0.025)[:, :, 0]
    cdfs = np.array([compute_reference_cdfs(cells, *points) for points in quantiles.T])
    assert_allclose(cdfs, PROBABILITIES[:, None].repeat(2, axis=1), atol=2e-7)


@pytest.mark.parametrize("cells", CELLS)
def test_paired_probabilities_and_losses_match_monte_carlo(cells):
    draws = np.random.default_rng(0).dirichlet(cells, 400_000)
    difference, column = draws[:, 2] - draws[:, 1], np.array(cells)[:, None]
    p_best, losses = compute_paired_p_best_and_loss(column)
    assert_allclose(p_best[:, 0], [(difference < 0).mean(), (difference > 0).mean()], atol=0.003)
    expected_losses = [difference.clip(0).mean(), (-difference).clip(0).mean()]
    assert_allclose(losses[:, 0], expected_losses, atol=difference.std() / 150)
    p_within_margin = compute_paired_p_within_margin(column, 0.08)
    assert_allclose(p_within_margin, (abs(difference) < 0.08).mean(), atol=0.003)


@pytest.mark.parametrize("item_count", [3, 150, 3000])
def test_sampled_rates_of_single_trials_match_beta_posteriors(item_count):
    rates = np.linspace(0.1, 0.9, 9)
    scores = (np.random.default_rng(1).random((item_count, 9)) < rates).astype(float)
    quantiles = compute_sample_quantiles(sample_paired_rates(scores, np.array([1.0, 2])), 0.025)
    successes = scores.sum(axis=0)
    cdfs = special.betainc(1 + successes, 2 + item_count - successes, quantiles)
    standard_errors = np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / DRAW_COUNT)
    assert (abs(cdfs.T - PROBABILITIES) < 4 * standard_errors).all()
