"""The Stirling remainder and the deviance, for numerically stable ratios of Gamma functions."""

import math
from bisect import bisect_left

import numpy as np
lazy import scipy

from tallybayes.typing import FloatArray

HALF_LOG_TAU = 0.5 * math.log(math.tau)

_STIRLING_COEFFICIENTS = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_SERIES_THRESHOLD = 10.0
_MAX_OMITTED_TERM = 4e-16
# Above each of these ascending values of x, one more term is negligible.
_TERM_THRESHOLDS = sorted(
    (abs(coefficient) / _MAX_OMITTED_TERM) ** (1 / (2 * k + 1))
    for k, coefficient in enumerate(_STIRLING_COEFFICIENTS[1:], 1)
)


def compute_stirling_remainder(x: FloatArray) -> FloatArray:
    """Return lgamma(x) - ((x - 1/2) log x - x + log(2 pi) / 2).

    Formula: for x >= 10, B(2k) / (2k (2k-1) x^(2k-1)) summed over k up to 7 (DLMF 5.11.1).
    Range:   x > 0.
    Error:   absolute, below 1e-14 for x >= 0.01.
    """
    min_x = float(x.min(initial=np.inf))
    order = len(_TERM_THRESHOLDS) - bisect_left(_TERM_THRESHOLDS, min_x)
    if not order:
        return _STIRLING_COEFFICIENTS[0] / x
    inverse = 1 / (x if min_x >= _SERIES_THRESHOLD else np.maximum(x, _SERIES_THRESHOLD))
    inverse_squared, remainder = inverse * inverse, np.full(x.shape, _STIRLING_COEFFICIENTS[order])
    for coefficient in _STIRLING_COEFFICIENTS[order - 1 :: -1]:
        remainder *= inverse_squared
        remainder += coefficient
    remainder *= inverse
    if min_x < _SERIES_THRESHOLD:
        is_small = x < _SERIES_THRESHOLD
        y = x[is_small]
        remainder[is_small] = scipy.special.gammaln(y) - (y - 0.5) * np.log(y) + y - HALF_LOG_TAU
    return remainder


def compute_deviance(observed: FloatArray, expected: FloatArray) -> FloatArray:
    """Return o log(o/e) + e - o for o = `observed` and e = `expected`: 0 if o = e, e if o = 0.

    Error: absolute, about 2e-16 (|e - o| + the result), equal to the effect of rounding e.
    """
    with np.errstate(all="ignore"):
        ratio = expected / observed
        # ratio - 1 is exact near 1, so both terms have the same rounding error, which cancels.
        return np.where(observed > 0, observed * ((ratio - 1) - np.log(ratio)), expected)
