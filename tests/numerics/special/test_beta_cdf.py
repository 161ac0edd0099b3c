import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallybayes as tb
from tests import exact


@pytest.mark.parametrize("p", [0.3, 1e-3, 1e-40, 1e-235, 1e-245, 1e-290])
@pytest.mark.parametrize(
    ("a", "b"), [(2, 2e9), (30, 1e7), (3.5, 400), (39, 300), (0.3, 2e3), (150, 99), (5e3, 5e3)]
)
def test_cdf_and_sf_meet_relative_error_bound(a, b, p):
    beta = tb.Beta(a, b)
    if (lower := beta.ppf(p)) > 1e-300:
        expected = float(exact.compute_beta_cdf(a, b, lower))
        assert beta.cdf(lower) == pytest.approx(expected, rel=2e-12, abs=0)
    if (upper := beta.isf(p)) < 1:
        expected = float(exact.compute_beta_sf(a, b, upper))
        assert beta.sf(upper) == pytest.approx(expected, rel=2e-12, abs=0)


def test_cdf_is_accurate_for_equal_large_shapes():
    assert tb.Beta(1e8, 1e8).cdf(0.5) == pytest.approx(0.5, rel=1e-14)
    x = 0.5 - 2**-16
    expected = float(exact.compute_beta_cdf(2e10, 2e10, x))
    assert tb.Beta(2e10, 2e10).cdf(x) == pytest.approx(expected, rel=1e-9)


@given(st.floats(0.01, 1e6), st.floats(0.01, 1e6), st.floats(-0.5, 1.5))
def test_cdf_and_sf_sum_to_one(a, b, x):
    assert tb.Beta(a, b).cdf(x) + tb.Beta(a, b).sf(x) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("method", ["cdf", "sf"])
def test_saturated_tails_of_long_arrays_equal_unfiltered_tails(method):
    rng = np.random.default_rng(4)
    a, b = 10 ** rng.uniform(-1, 7, (2, 10, 500))
    x = rng.uniform(-0.05, 1.05, a.shape).clip(0, 1)
    expected = [getattr(tb.Beta(*row[:2]), method)(row[2]) for row in zip(a, b, x, strict=True)]
    actual = getattr(tb.Beta(a, b), method)(x)
    assert {0.0, 1.0} < set(actual.ravel())
    np.testing.assert_allclose(actual, expected, rtol=1e-15, atol=0)
