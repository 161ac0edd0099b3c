"""Per-group posterior summaries against mpmath quadrature, a dense grid and Monte Carlo."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from tallybayes.numerics.hierarchical.groups import GroupPosteriors
from tallybayes.numerics.hierarchical.shrinkage import fit_population
from tests.numerics.hierarchical.reference import (
    SMALL_CASES,
    build_dense_grid,
    build_group_counts,
    build_model,
    make_integrator,
)


def compute_summaries(successes, trials):
    population = fit_population(build_model(successes, trials))
    groups = build_group_counts(successes, trials)
    size = len(trials)
    posteriors = GroupPosteriors.from_counts(
        population, groups, np.ones(size, int), np.zeros(size, bool)
    )
    lower, upper = posteriors.compute_intervals(0.025)
    return {
        "mean": posteriors.means,
        "lower": lower,
        "upper": upper,
        "p_best": posteriors.compute_p_best(),
    }


@pytest.mark.parametrize(("successes", "trials"), SMALL_CASES.values(), ids=SMALL_CASES)
def test_group_moments_match_mpmath(successes, trials):
    integrate = make_integrator(successes, trials)
    evidence = integrate(lambda mu, rho: 1)

    def compute_conditional_mean(mu, rho, s=successes[0], n=trials[0]):
        return (mu * (1 - rho) + s * rho) / (1 - rho + n * rho)

    def compute_conditional_second_moment(mu, rho):
        updated_mean = compute_conditional_mean(mu, rho, successes[0] + 1, trials[0] + 1)
        return compute_conditional_mean(mu, rho) * updated_mean

    mean = integrate(compute_conditional_mean) / evidence
    std = (integrate(compute_conditional_second_moment) / evidence - mean**2) ** 0.5
    population = fit_population(build_model(successes, trials))
    shapes = population.compute_group_shapes(*build_group_counts(successes, trials))
    a, b = (shape[0] for shape in shapes)
    actual = a / (a + b), np.sqrt(a * b / (a + b + 1)) / (a + b)
    assert_allclose(actual, (mean, std), rtol=0, atol=1e-3 * std)


@pytest.mark.parametrize(
    ("shapes", "group_count", "trial_bounds", "logit_bounds", "log_kappa_bounds"),
    [
        ((3, 7), 10, (10, 11), (-4, 3), (-3, 20)),
        ((200, 560), 18, (45, 46), (-2.5, 0.5), (0, 22)),
        ((1, 9), 30, (1, 300), (-4.5, 0), (-1, 9)),
        ((5, 50_000), 60, (100_000, 100_001), (-10, -8.4), (8, 18)),
        ((20, 56), 200, (1000, 50_000), (-1.2, -0.9), (3, 6)),
    ],
)
def test_means_and_intervals_match_dense_grid(
    shapes, group_count, trial_bounds, logit_bounds, log_kappa_bounds
):
    rng = np.random.default_rng(group_count)
    trials = rng.integers(*trial_bounds, group_count)
    successes = rng.binomial(trials, rng.beta(*shapes, group_count))
    weights, mu, kappa = build_dense_grid(successes, trials, logit_bounds, log_kappa_bounds)
    summaries = compute_summaries(successes, trials)
    for group in summaries["mean"].argmin(), summaries["mean"].argmax():
        a, b = mu * kappa + successes[group], (1 - mu) * kappa + (trials - successes)[group]

        def compute_cdf_residual(x, p, a=a, b=b):
            return weights @ special.betainc(a, b, x) - p

        max_rate = min(2 * summaries["upper"][group], 1)
        lower, upper = (
            optimize.brentq(compute_cdf_residual, 0, max_rate, (p,), rtol=1e-6)
            for p in (0.025, 0.975)
        )
        width = upper - lower
        assert summaries["mean"][group] == pytest.approx(weights @ (a / (a + b)), abs=3e-4 * width)
        bounds = summaries["lower"][group], summaries["upper"][group]
        assert_allclose(bounds, (lower, upper), rtol=0, atol=0.02 * width)


def test_p_best_matches_joint_posterior_draws():
    successes, trials = np.array([2, 19, 12, 30, 0]), np.array([2, 25, 20, 60, 4])
    rng = np.random.default_rng(1)
    weights, mu, kappa = build_dense_grid(successes, trials, (-5, 5), (-4, 20))
    nodes = rng.choice(len(weights), (200_000, 1), p=weights)
    rates = rng.beta(
        (mu * kappa)[nodes] + successes, (kappa - mu * kappa)[nodes] + trials - successes
    )
    expected = np.bincount(rates.argmax(axis=1)) / len(rates)
    assert_allclose(compute_summaries(successes, trials)["p_best"], expected, atol=0.01)
