"""Model constructors, and reference posteriors of the hierarchical model by direct integration."""

from functools import cache

import mpmath as mp
import numpy as np
from scipy import special

from tallybayes.numerics.hierarchical.model import HierarchicalModel

# Each value is (successes, trials).
SMALL_CASES = {
    "two groups": ((2, 1), (2, 5)),
    "identical": ((2, 2, 2), (4, 4, 4)),
    "no successes": ((0, 0, 0), (3, 5, 2)),
    "no trials": ((0, 5, 1), (0, 6, 6)),
}


def build_group_counts(successes, trials):
    return np.zeros(len(trials), dtype=np.int64), np.array(successes), np.array(trials)


def build_model(successes, trials):
    groups = build_group_counts(successes, trials)
    return HierarchicalModel.from_counts(groups, np.ones(len(trials), int), np.ones(2))


def compute_scaled_rising_factorial(proportion, rho, count):
    """Return rho^count Γ(proportion · κ + count) / Γ(proportion · κ), with rho = 1 / (1 + κ)."""
    return mp.fprod(proportion * (1 - rho) + j * rho for j in range(count))


@cache
def make_integrator(successes, trials):
    """Return a function that integrates `function(μ, rho)` times the likelihood over μ and √rho."""

    @cache
    def compute_likelihood(mu, sqrt_rho):
        rho = sqrt_rho**2
        return mp.fprod(
            compute_scaled_rising_factorial(mu, rho, s)
            * compute_scaled_rising_factorial(1 - mu, rho, n - s)
            / compute_scaled_rising_factorial(1, rho, n)
            for s, n in zip(successes, trials, strict=True)
        )

    def integrate_function(function, max_mu=1):
        def evaluate_integrand(mu, sqrt_rho):
            return compute_likelihood(mu, sqrt_rho) * function(mu, sqrt_rho**2)

        with mp.workdps(15):
            return float(
                mp.quad(
                    evaluate_integrand, [0, max_mu], [0, 1], method="gauss-legendre", maxdegree=4
                )
            )

    return integrate_function


def build_dense_grid(successes, trials, logit_bounds, log_kappa_bounds):
    """Return the weights, μ and κ of a uniform grid. The bounds must cover the posterior."""
    logits, kappa = np.meshgrid(
        np.linspace(*logit_bounds, 151), np.exp(np.linspace(*log_kappa_bounds, 151))
    )
    mu = special.expit(logits)
    a, b = mu * kappa, (1 - mu) * kappa
    log_weights = np.log(mu * (1 - mu) * kappa) - 1.5 * np.log1p(kappa)
    for s, n in zip(successes, trials, strict=True):
        log_weights += special.betaln(a + s, b + n - s) - special.betaln(a, b)
    return special.softmax(log_weights).ravel(), mu.ravel(), kappa.ravel()
