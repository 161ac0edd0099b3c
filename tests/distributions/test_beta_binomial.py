import numpy as np
import pytest
from numpy.testing import assert_allclose

import tallybayes as tb
from tests import exact


@pytest.mark.parametrize(
    ("n", "a", "b"), [(1, 2, 2), (40, 0.3, 0.4), (700, 169, 33), (1500, 0.5, 3), (1200, 4e6, 6e6)]
)
def test_beta_binomial_matches_exact_sums(n, a, b):
    pmf = np.array([exact.compute_beta_binomial_pmf(n, a, b, k) for k in range(n + 1)])
    cdf, sf = np.cumsum(pmf), np.append(np.cumsum(pmf[::-1])[-2::-1], 0)
    predictive, k = tb.Beta(a, b).predictive(n), np.arange(n + 1)
    for method, expected in (predictive.pmf, pmf), (predictive.cdf, cdf), (predictive.sf, sf):
        assert_allclose(method(k), expected.astype(float), rtol=1e-11, atol=1e-300)
    mean = (pmf * k).sum()
    assert_allclose(
        [predictive.mean(), predictive.var()], [float(mean), float((pmf * (k - mean) ** 2).sum())]
    )
    p = [1e-9, 0.025, 0.4, 0.975, 1 - 1e-9]
    assert predictive.ppf(p).tolist() == [int((cdf < probability).sum()) for probability in p]


def test_logpmf_is_accurate_under_concentrated_prior():
    actual = tb.Beta(5e12, 5e12).predictive(1000).logpmf(500)
    assert actual == pytest.approx(-3.6799189921441293, rel=1e-13)


def test_uniform_prior_gives_uniform_counts():
    predictive = tb.Beta(1, 1).predictive(10**12 - 1)
    assert predictive.cdf(25 * 10**9 - 1) == pytest.approx(0.025, rel=1e-12)
    assert tb.Beta(1, 1).predictive(3).ppf([0, 0.25, 0.5, 0.51, 1]).tolist() == [0, 0, 1, 2, 3]


def test_pmf_and_cdf_outside_support():
    predictive = tb.BetaBinomial(5, 2, 3)
    assert predictive.pmf([-1, 0.5, 6]).tolist() == [0, 0, 0]
    assert predictive.cdf([-np.inf, -1, 5, np.inf]).tolist() == [0, 0, 1, 1]
