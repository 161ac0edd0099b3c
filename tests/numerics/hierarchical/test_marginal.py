"""The marginal posterior of the population mean against mpmath quadrature."""

import numpy as np
import pytest

from tallybayes.numerics.hierarchical.marginal import compute_mean_rate_posterior
from tallybayes.numerics.hierarchical.model import HierarchicalModel
from tests.numerics.hierarchical.reference import SMALL_CASES, build_model, make_integrator


@pytest.mark.parametrize(("successes", "trials"), SMALL_CASES.values(), ids=SMALL_CASES)
def test_mean_rate_posterior_matches_mpmath(successes, trials):
    integrate = make_integrator(successes, trials)
    evidence = integrate(lambda mu, rho: 1)
    posterior = compute_mean_rate_posterior(build_model(successes, trials))
    assert posterior.log_evidence[0] == pytest.approx(np.log(evidence), abs=1e-3)
    expected_mean = integrate(lambda mu, rho: mu) / evidence
    assert posterior.moments[0][0] == pytest.approx(expected_mean, abs=1e-4)
    cdf = integrate(lambda mu, rho: 1, max_mu=posterior.compute_quantile(0.975)[0]) / evidence
    assert cdf == pytest.approx(0.975, abs=1e-4)


@pytest.mark.parametrize("max_trials", [3, 900])
def test_interpolated_log_density_matches_direct_evaluation(max_trials):
    rng = np.random.default_rng(0)
    trials = rng.integers(1, max_trials, 60)
    groups = np.arange(60) // 20, rng.binomial(trials, 0.4), trials
    model = HierarchicalModel.from_counts(groups, np.ones(60, int), np.ones(2))
    logits, kappa = rng.uniform(-30, 30, (3, 50)), np.exp(rng.uniform(-15, 15, (3, 20)))
    expected = model.compute_log_density(np.broadcast_to(logits[:, None], (3, 20, 50)), kappa)
    assert abs(model.compute_log_density_grid(logits, kappa) - expected).max() < 1e-4
