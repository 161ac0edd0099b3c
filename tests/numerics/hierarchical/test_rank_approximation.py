import numpy as np
import pytest
from scipy import special, stats

from tallybayes.numerics.hierarchical.rank_approximation import (
    approximate_rank_intervals,
    get_stratified_normals,
    sample_beta_logits,
)


@pytest.mark.parametrize(
    ("a", "b"), [(0.1, 50), (4.9, 4.9), (5, 5), (5, 1e6), (300, 5), (1e9, 1e10)]
)
def test_logits_follow_the_beta_distribution(a, b):
    logits = sample_beta_logits(np.array([a]), np.array([b]), get_stratified_normals(1, 100_000))
    assert stats.kstest(special.expit(logits[0]), stats.beta(a, b).cdf).statistic < 0.006


def test_exchangeable_variables_have_uniform_ranks():
    intervals = np.array(stats.beta(5, 20).interval(0.95))[:, None]
    shapes, multiplicities = np.array([[5.0], [20.0]]), np.array([10**6])
    bounds = approximate_rank_intervals(shapes, intervals, multiplicities, 0.025)
    assert bounds.ravel().tolist() == pytest.approx([25_000, 975_000], abs=2000)


@pytest.mark.parametrize("spread", [1.0, 1e-5])
def test_rank_intervals_cover_true_ranks_at_any_scale(spread):
    """The narrow spread is below the resolution of float32 logits."""
    rng = np.random.default_rng(0)
    rates = special.expit(rng.normal(-1, 0.3 * spread, 70_000))
    a, b = np.array([rates, 1 - rates]) * 1000 / spread**2
    std = np.sqrt(rates * (1 - rates) / (a + b))
    intervals = rates - 1.96 * std, rates + 1.96 * std
    best, worst = approximate_rank_intervals((a, b), intervals, np.ones(len(a), int), 0.025)
    ranks = stats.rankdata(-rng.beta(a, b))
    assert np.mean((best <= ranks) & (ranks <= worst)) == pytest.approx(0.95, abs=0.005)
