"""Beta quantiles for one small shape, as an asymptotic series in the Gamma quantile g.

With a <= b and nu = b + (a-1)/2, the density of t = -nu log(1-x) is that of Gamma(a), multiplied
by (sinh(t/2nu) / (t/2nu))^(a-1).

Formula: t = g (1 + c_1/nu^2 + c_2/nu^4 + ...), where each c_k is a polynomial in a and g.
Range:   `compute_series_scale` / nu up to the last stored limit: b above about 10 at a tail of
         0.025.
Error:   relative, that of g plus 2e-14. For a < 1, the error of g is amplified by 1/a.
"""

import numpy as np
lazy import scipy

from tallybayes.numerics.base.ragged import find_run_offsets
from tallybayes.numerics.quantiles.polynomials import (
    count_monomials,
    evaluate_polynomials,
    load_coefficients,
    partition_rows_by_order,
)
from tallybayes.typing import FloatArray, IntArray

_MIN_RUNS_TO_PARTITION = 256  # From here, partitioning the rows by series order is faster.


def compute_series_scale(a: FloatArray, g: FloatArray) -> FloatArray:
    """Return the scale s such that c_k grows as s^2k. The series needs nu large relative to s."""
    return a + 0.3 * g + 4


def _compute_gamma_quantile(a: FloatArray, tail: float | FloatArray, is_upper: bool) -> FloatArray:
    inverse = scipy.special.gammainccinv if is_upper else scipy.special.gammaincinv
    return np.asarray(inverse(a, tail), np.float64)


def _encode_run_lengths(a: FloatArray) -> tuple[FloatArray, IntArray]:
    """Return the value and length of each run. A sequence of rare events has few runs."""
    offsets = find_run_offsets(a)
    return a[offsets[:-1]], offsets[1:] - offsets[:-1]


def _sum_series(
    a: FloatArray, g: FloatArray, inverse_nu: FloatArray, order: int, run_lengths: IntArray | None
) -> FloatArray:
    """Return t / nu. With `run_lengths`, each element of `a` and `g` applies to a run of rows."""
    table = load_coefficients("gamma_terms")[: order + 1, : count_monomials(2 * order)]
    coefficients = evaluate_polynomials(table, a, g, 2 * order) * g

    def expand_runs(values: FloatArray) -> FloatArray:
        return values if run_lengths is None or len(values) == 1 else values.repeat(run_lengths)

    inverse_nu_squared, total = inverse_nu * inverse_nu, expand_runs(coefficients[order])
    for k in range(order - 1, -1, -1):
        total = total * inverse_nu_squared
        total += expand_runs(coefficients[k])
    return total * inverse_nu


def compute_quantile_exponents(
    a: FloatArray, b: FloatArray, tail: float | FloatArray, upper_flags: tuple[bool, ...]
) -> FloatArray:
    """Return -log(1-x) as [side, row], with one side for each of `upper_flags`.

    Rows outside the range of the series are NaN.
    """
    order_limits = load_coefficients("gamma_limits")
    inverse_nu = a * 0.5
    inverse_nu += b
    inverse_nu -= 0.5
    np.maximum(inverse_nu, 1.0, out=inverse_nu)  # nu < 1 is out of range, and could be negative.
    np.divide(1.0, inverse_nu, out=inverse_nu)
    run_shapes, run_lengths = (
        _encode_run_lengths(a) if isinstance(tail, float) else (a, np.ones(len(a), np.int64))
    )
    g = np.array([_compute_gamma_quantile(run_shapes, tail, is_upper) for is_upper in upper_flags])
    scales = compute_series_scale(run_shapes, g.max(axis=0))
    order = int(order_limits.searchsorted(scales.max() * inverse_nu.max()))
    if order < len(order_limits) and len(run_shapes) < _MIN_RUNS_TO_PARTITION:
        return np.array(
            [_sum_series(run_shapes, side_g, inverse_nu, order, run_lengths) for side_g in g]
        )
    exponents, g = np.full((len(upper_flags), len(a)), np.nan), g.repeat(run_lengths, axis=1)
    for rows, order in partition_rows_by_order(
        scales.repeat(run_lengths) * inverse_nu, order_limits
    ):
        tiled_rows = np.concatenate([rows] * len(upper_flags))
        sums = _sum_series(a[tiled_rows], g[:, rows].ravel(), inverse_nu[tiled_rows], order, None)
        exponents[:, rows] = sums.reshape(len(upper_flags), -1)
    return exponents
