import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit, log_expit

from tallybayes.numerics.bradley_terry.fit import fit_bradley_terry
from tallybayes.numerics.bradley_terry.likelihood import PairCounts


def sample_pairs(player_count, game_count, has_advantage=True):
    rng = np.random.default_rng(3)
    strengths, first = rng.normal(0, 0.8, player_count), rng.integers(player_count, size=game_count)
    second = (first + rng.integers(1, player_count, game_count)) % player_count
    is_win = rng.random(game_count) < expit(strengths[first] - strengths[second] + 0.3)
    results = np.array([is_win, np.zeros(game_count), ~is_win])
    return PairCounts.from_rows(player_count, first, second, results, has_advantage)


def test_fit_matches_general_optimizer_and_explicit_hessian():
    pairs = sample_pairs(6, 80)
    design = np.eye(7)[pairs.first] - np.eye(7)[pairs.second] + np.eye(7)[6]
    precision = np.array([1 / 4] * 6 + [1 / 25])

    def compute_loss(x):
        losses = pairs.games - pairs.scores
        log_likelihood = pairs.scores @ log_expit(design @ x) + losses @ log_expit(-design @ x)
        return precision @ x**2 / 2 - log_likelihood

    mode = optimize.minimize(compute_loss, np.zeros(7)).x
    weights = pairs.games * expit(design @ mode) * expit(-design @ mode)
    centering = np.eye(7) - np.pad(np.full((6, 6), 1 / 6), (0, 1))
    covariance = (
        centering @ np.linalg.inv(design.T * weights @ design + np.diag(precision)) @ centering
    )
    fit = fit_bradley_terry(pairs, 2)
    assert_allclose([*fit.strengths, fit.advantage], mode, atol=1e-4)
    assert_allclose(fit.compute_variances(), covariance.diagonal(), rtol=1e-3)
    # Three standard errors of a variance of 0.36, from 5,000 independent draws.
    assert_allclose(np.cov(fit.sample_strengths().T), covariance[:6, :6], atol=0.022)


@pytest.mark.parametrize("has_advantage", [False, True])
@pytest.mark.parametrize("prior_scale", [None, 3])
def test_sparse_solver_matches_dense_solver(monkeypatch, prior_scale, has_advantage):
    pairs = sample_pairs(200, 3000, has_advantage)
    dense = fit_bradley_terry(pairs, prior_scale)
    monkeypatch.setattr("tallybayes.numerics.bradley_terry.gaussian.MAX_DENSE_PLAYERS", 0)
    sparse = fit_bradley_terry(pairs, prior_scale)
    variances = dense.compute_variances()
    assert_allclose(sparse.strengths, dense.strengths, atol=0.01)
    assert sparse.advantage == pytest.approx(dense.advantage, abs=0.001)
    assert_allclose(sparse.compute_variances(), variances, rtol=0.05)
    ratios = sparse.sample_strengths().var(axis=0) / variances[:-1]
    assert ratios.mean() == pytest.approx(1, abs=0.02)


def test_fitted_scale_recovers_population_scale():
    assert fit_bradley_terry(sample_pairs(300, 9000), None).prior_scale == pytest.approx(
        0.8, rel=0.1
    )


def test_dispersion_equals_score_variance_ratio():
    results = np.array([[2000.0], [6000], [2000]])
    pairs = PairCounts.from_rows(2, np.array([0]), np.array([1]), results, False)
    assert fit_bradley_terry(pairs, None).dispersion == pytest.approx(0.1 / 0.25, abs=0.001)
