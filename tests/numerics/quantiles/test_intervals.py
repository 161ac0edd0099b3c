import numpy as np
import pytest
from numpy.testing import assert_allclose

import tallybayes as tb


def test_hdi_matches_reference_table(reference):
    for row in reference("beta_hdi"):
        a, b, level, *bounds = map(float, row.values())
        tolerance = 1e-8 * (bounds[1] - bounds[0]) + 4 * np.spacing(bounds)
        assert (abs(np.subtract(tb.Beta(a, b).hdi(level), bounds)) <= tolerance).all(), row


@pytest.mark.parametrize(
    ("a", "b", "expected"), [(1, 2, (0, 0.9)), (2, 1, (0.1, 1)), (1, 1, (0.005, 0.995))]
)
def test_hdi_without_interior_mode(a, b, expected):
    assert_allclose(tb.Beta(a, b).hdi(0.99), expected, rtol=1e-12)


def test_hdi_covers_level_and_is_no_wider_than_equal_tailed_interval():
    beta = tb.Beta(*np.random.default_rng(1).integers(1, 40, (2, 3000)))
    lower, upper = beta.hdi(0.9)
    assert_allclose(beta.cdf(upper) - beta.cdf(lower), 0.9, rtol=1e-9)
    assert (upper - lower <= np.ptp(beta.interval(0.9), axis=0) + 1e-12).all()
