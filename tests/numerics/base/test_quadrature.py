import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import sici

from tallybayes.numerics.base.quadrature import integrate_sinc_cumulative


@pytest.mark.parametrize("node_count", [32, 384])
def test_sinc_weights_match_scipy_sine_integral(node_count):
    lags = np.subtract.outer(np.arange(node_count), np.arange(node_count))
    expected = 0.5 + sici(np.pi * lags)[0] / np.pi
    assert_allclose(integrate_sinc_cumulative(np.eye(node_count)), expected, rtol=0, atol=2e-15)
