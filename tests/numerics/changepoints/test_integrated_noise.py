"""The marginal likelihoods of the noise components against dense matrices and quadrature."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

from tallybayes.numerics.changepoints.integrated_noise import (
    NoisySeries,
    compute_component_prior,
    fit_component_prior,
)
from tallybayes.numerics.changepoints.overdispersion import Dispersion
from tests.numerics.changepoints.series import build_series

NOISE_GRID = [(0, 0), *product([0.125, 0.5, 2, 8], [0.18, 0.36, 0.54, 0.72, 0.9])]
LEVEL_VARIANCES = 0.3 * 10.0 ** np.arange(7)


def compute_log_evidence(counts, changepoints, offsets=None):
    offsets = np.array(offsets or [0, len(counts)])
    ones = np.ones(len(offsets) - 1)
    cumulative_counts = replace(build_series(counts), offsets=offsets)
    series = NoisySeries(cumulative_counts, Dispersion(ones, ones), ones, 0.9 * ones)
    return series.compute_log_evidence(np.arange(len(ones)), np.array(changepoints, dtype=int))


def compute_dense_log_evidence(successes, trials, segment_lengths):
    """Return each component's log density of the contrasts that are free of the common mean."""
    expected = trials * successes.sum() / trials.sum()
    residuals = special.logit((successes + 1) / (trials + 2))
    residuals -= special.logit((expected + 1) / (trials + 2))
    residuals *= (expected + 1) * (trials - expected + 1) / (trials + 2)
    residuals /= np.sqrt(expected * (1 - expected / trials))
    weights = np.sqrt(trials / trials.mean())
    contrasts = linalg.null_space(weights[None])
    design = linalg.block_diag(*(np.ones((size, 1)) for size in segment_lengths)) * weights[:, None]
    level_prior = stats.invgamma(0.5, scale=0.5).pdf(LEVEL_VARIANCES) * LEVEL_VARIANCES
    nodes, node_weights = special.roots_legendre(400)
    log_scales = 10 * (nodes + 1)
    scale_weights = 10 * node_weights * stats.expon(scale=4).pdf(log_scales)
    log_evidence = []
    for q, rho in NOISE_GRID:
        blocks = [linalg.toeplitz(rho ** np.arange(size)) for size in segment_lengths]
        noise = np.eye(len(trials)) + q / (1 - rho**2) * linalg.block_diag(*blocks)
        terms = []
        for g in LEVEL_VARIANCES:
            covariance = contrasts.T @ (noise + g * (1 + q) * design @ design.T) @ contrasts
            square = residuals @ contrasts @ np.linalg.solve(covariance, residuals @ contrasts)
            scaled = -(len(covariance) * log_scales + square / np.exp(log_scales)) / 2
            log_densities = np.array([-square / 2, special.logsumexp(scaled, b=scale_weights)])
            terms.append(log_densities - np.linalg.slogdet(covariance)[1] / 2)
        log_evidence.append(special.logsumexp(terms, axis=0, b=level_prior[:, None]))
    return np.transpose(log_evidence).ravel()


@pytest.mark.parametrize("segment_lengths", [[5, 7], [1, 6, 1, 4]])
def test_likelihood_ratios_match_dense_reference(segment_lengths):
    rng = np.random.default_rng(3)
    trials = rng.integers(50, 2000, 12)
    successes = rng.binomial(trials, rng.beta(20, 180, 12))
    counts = np.c_[successes, trials - successes]
    actual = compute_log_evidence(counts, np.cumsum(segment_lengths)[:-1]).ravel()
    actual -= compute_log_evidence(counts, [])[0].item()
    expected = compute_dense_log_evidence(successes, trials, segment_lengths)
    expected -= compute_dense_log_evidence(successes, trials, [12])[0]
    assert_allclose(actual, expected, atol=1e-6)


def test_log_evidence_ignores_empty_steps_and_other_series():
    first, second = np.random.default_rng(3).integers(1, 100, (2, 8, 3))
    concatenated = np.vstack([first, np.insert(second, [0, 2], 0, axis=0)])
    actual = compute_log_evidence(concatenated, [3, 14], [0, 8, 18])
    assert_allclose(actual[..., :1], compute_log_evidence(first, [3]))
    assert_allclose(actual[..., 1:], compute_log_evidence(second, [4]))


def test_long_underdispersed_series_matches_closed_form():
    # With residuals of 0, the Pareto mean of v^(-df / 2) is shape / (shape + df / 2).
    binomial, scaled = compute_log_evidence(np.tile([10, 90], (2001, 1)), []).reshape(2, -1)
    assert_allclose(scaled - binomial, np.log(0.25 / 1000.25))


def test_prior_is_learned_from_other_series_only():
    default_prior = compute_component_prior(np.full(100, 0.9))
    assert_allclose(default_prior.sum(axis=0), 1)
    log_evidence = np.zeros(default_prior.shape)
    log_evidence[7, :, 0] = log_evidence[3, :, 1:] = 100
    actual = fit_component_prior(default_prior, log_evidence)[:, 0, 0]
    expected = (4 * default_prior[:, 0, 0] + 99 * (np.arange(len(actual)) == 3)) / 103
    assert_allclose(actual, expected)
