import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from tallybayes.analyses.rank.plots import compute_control_limits


@pytest.mark.parametrize("rate", [1e-9, 1e-5, 0.02, 0.3, 0.98, 1 - 1e-5])
@pytest.mark.parametrize("trials", [1, 2.5, 10, 180, 1e5, 1e12])
def test_control_limits_invert_continuous_binomial_cdf(rate, trials):
    """The grid includes quantiles in (-1, 0), which `bdtrik` alone clamps to 0."""

    def compute_residual(count, probability):
        return stats.beta.sf(rate, count + 1, trials - count) - probability

    bracket = -1 + 1e-12, np.nextafter(trials, 0)
    counts = np.array([optimize.brentq(compute_residual, *bracket, (p,)) for p in (0.025, 0.975)])
    limits = compute_control_limits(np.array([trials], dtype=np.float64), rate, 0.025)
    assert_allclose(limits[:, 0], np.clip((counts + 0.5) / trials, 0, 1), rtol=1e-6)
