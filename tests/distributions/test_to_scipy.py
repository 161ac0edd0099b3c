import pytest
from numpy.testing import assert_allclose

import tallybayes as tb


@pytest.mark.parametrize(
    "distribution",
    [tb.Beta(3, 8), tb.Beta([3, 5], 8), tb.BetaBinomial([10, 4], 3, 8), tb.Dirichlet([2, 3, 7])],
)
def test_scipy_distribution_has_the_same_moments(distribution):
    frozen = distribution.to_scipy()
    assert_allclose([frozen.mean(), frozen.var()], [distribution.mean(), distribution.var()])


def test_batched_dirichlet_is_rejected():
    with pytest.raises(tb.InputError, match="Select one group"):
        tb.Dirichlet([[1, 2], [3, 4]]).to_scipy()
