import mpmath as mp
import numpy as np
import pytest

from tallybayes.numerics.special.stirling import compute_stirling_remainder


@pytest.mark.parametrize("x", [0.01, 1, 9.999, 10, 11, 14, 24, 50, 58, 290, 19_000, 2e4, 1e15])
@mp.workdps(60)
def test_stirling_remainder_matches_mpmath_around_thresholds(x):
    z = mp.mpf(x)
    expected = float(mp.loggamma(z) - (z - 0.5) * mp.log(z) + z - mp.log(2 * mp.pi) / 2)
    assert compute_stirling_remainder(np.array([x], float))[0] == pytest.approx(expected, abs=1e-14)
