"""The Beta CDF (the regularized incomplete beta function) and survival function.

Both call SciPy's `betainc`, except in three regions where version 1.17 loses precision:

- An integer shape below 40 with a very large one (error 4e-8 at Beta(2, 2e9)), which SciPy
  evaluates as a binomial sum. Perturbing the shape by one ulp avoids that branch.
- Equal, very large shapes (1e-4 in the tails at 1e10), where `betaincc` is accurate.
- Tail probabilities below 1e-270 with one small shape (1e-3), where we use a continued fraction.

Error: relative, below 1e-12 plus the effect of rounding x.
"""

import numpy as np
lazy import scipy

from tallybayes.numerics.base.parallel import run_in_blocks
from tallybayes.numerics.special.dirichlet import compute_beta_log_density
from tallybayes.typing import FloatArray, IntArray

EXTREME_TAIL_THRESHOLD = 1e-240
"""Below this tail probability, a row with a small shape uses the continued fraction."""

_BLOCK_SIZE = 4096  # A row takes about a microsecond, so small blocks already amortize a thread.
_MIN_ROWS_TO_FILTER = 1000  # For fewer, the filter's calls cost more than it can save.
_MEAN_ROUNDING_ERROR = 1e-15
_ROUNDOFF_EXPONENT = 38.0  # 1 - exp(-38) rounds to 1.
_UNDERFLOW_EXPONENT = 746.0  # exp(-746) rounds to 0.
_SMALL_SHAPE_THRESHOLD = 100.0
_LARGE_SHAPE_THRESHOLD = 1000.0
_CONTINUED_FRACTION_TERMS = 16  # In an extreme tail, 10 terms give full precision.


def _evaluate_continued_fraction(
    a: FloatArray, b: FloatArray, x: FloatArray, y: FloatArray, log_density: FloatArray
) -> FloatArray:
    """Return the CDF at x = 1 - y, by DiDonato and Morris (1992), equation 40."""
    lambda_ = np.where(x < y, a - (a + b) * x, (a + b) * y - b)

    def compute_denominator(n: int) -> FloatArray:
        even_term = n + n * (b - n) * x / (a + 2 * n - 1) if n else 0
        return even_term + (a + n) / (a + 2 * n + 1) * (lambda_ + 1 + n * (1 + y))

    fraction = compute_denominator(_CONTINUED_FRACTION_TERMS)
    for n in range(_CONTINUED_FRACTION_TERMS, 0, -1):
        ratio = x / (a + 2 * n - 1)
        numerator = (a + (n - 1)) * ratio * (a + b + (n - 1)) * ratio * n * (b - n)
        fraction = compute_denominator(n - 1) + numerator / fraction
    return np.exp(log_density + np.log(x) + np.log(y) - np.log(fraction))


def _perturb_integer_shape(shape: FloatArray, other_shape: FloatArray) -> FloatArray:
    """Return `shape`, increased by one ulp wherever SciPy could use its binomial sum."""
    if not (is_other_large := other_shape > _LARGE_SHAPE_THRESHOLD).any():
        return shape
    is_small_integer = (shape < _SMALL_SHAPE_THRESHOLD) & (shape == np.floor(shape))
    return np.nextafter(
        shape, np.inf, out=shape.astype(np.float64), where=is_small_integer & is_other_large
    )


def _compute_block_tail(a: FloatArray, b: FloatArray, x: FloatArray, upper: bool) -> FloatArray:
    safe_a, safe_b = _perturb_integer_shape(a, b), _perturb_integer_shape(b, a)
    is_large_symmetric = (a == b) & (a > _LARGE_SHAPE_THRESHOLD)
    # betaincc is ten times as slow, so an upper tail is reflected wherever 1 - x is accurate.
    can_reflect = (x >= 0.5) | (safe_a + safe_b < _LARGE_SHAPE_THRESHOLD) & (x > 0.01)
    needs_betaincc = is_large_symmetric | (upper & ~can_reflect)
    first, second, point, complement = (
        (safe_b, safe_a, 1 - x, x) if upper else (safe_a, safe_b, x, 1 - x)
    )
    tail = scipy.special.betainc(first, second, point)
    if len(rows := needs_betaincc.nonzero()[0]):
        tail[rows] = scipy.special.betaincc(second[rows], first[rows], complement[rows])
    if (is_extreme := tail < EXTREME_TAIL_THRESHOLD).any():
        is_extreme &= (np.minimum(a, b) < _SMALL_SHAPE_THRESHOLD) & (x > 0) & (x < 1)
    if is_extreme.any():
        a, b, x = a[is_extreme], b[is_extreme], x[is_extreme]
        log_density = compute_beta_log_density(a, b, x)
        a, b, x, complement = (b, a, 1 - x, x) if upper else (a, b, x, 1 - x)
        tail[is_extreme] = _evaluate_continued_fraction(a, b, x, complement, log_density)
    return np.asarray(tail, np.float64)


def _compute_saturated_tail(a: FloatArray, b: FloatArray, x: FloatArray, upper: bool) -> FloatArray:
    """Return 0 or 1 where a bound shows that the tail rounds to it, and NaN elsewhere.

    Formula: X is sub-Gaussian, so the mass beyond a distance t from its mean, on either side, is
             at most exp(-2 (a + b + 1) t²).
    """
    total = a + b
    offset = x - a / total
    includes_mean = offset < 0 if upper else offset > 0
    exponent = 2 * (total + 1) * np.maximum(abs(offset) - _MEAN_ROUNDING_ERROR, 0) ** 2
    is_saturated = exponent > np.where(includes_mean, _ROUNDOFF_EXPONENT, _UNDERFLOW_EXPONENT)
    return np.where(is_saturated, includes_mean, np.nan)


def compute_beta_tail(
    a: FloatArray, b: FloatArray, x: FloatArray | float, upper: bool
) -> FloatArray:
    """Return P(X > x) if `upper`, otherwise P(X <= x), for X ~ Beta(a, b) and 0 <= x <= 1."""
    a, b, points = np.broadcast_arrays(a, b, x)
    output_shape, tail = a.shape, np.empty(a.size)
    a, b, points = a.ravel(), b.ravel(), points.ravel()

    def compute_block(block: slice) -> None:
        rows: slice | IntArray = block
        if len(a) >= _MIN_ROWS_TO_FILTER:
            tail[block] = _compute_saturated_tail(a[block], b[block], points[block], upper)
            rows = block.start + np.flatnonzero(np.isnan(tail[block]))
        tail[rows] = _compute_block_tail(a[rows], b[rows], points[rows], upper)

    run_in_blocks(compute_block, len(a), _BLOCK_SIZE)
    return tail.reshape(output_shape)
