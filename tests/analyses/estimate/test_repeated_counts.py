import numpy as np
import pytest
from scipy import stats

from tallybayes import Tally, estimate


def test_groups_that_share_counts_match_scipy():
    generator = np.random.default_rng(0)
    trials = generator.integers(1, 12, 1000)
    successes = generator.binomial(trials, 0.4)
    table = estimate(Tally.from_trials(successes, trials), prior=2).table
    posterior = stats.beta(successes + 2, trials - successes + 2)
    assert table["mle"].to_numpy() == pytest.approx(successes / trials)
    assert table["mean"].to_numpy() == pytest.approx(posterior.mean())
    assert table["lower"].to_numpy() == pytest.approx(posterior.ppf(0.025), rel=1e-9)
    assert table["upper"].to_numpy() == pytest.approx(posterior.ppf(0.975), rel=1e-9)
