"""Median and central interval of the difference and the lift of two independent Beta variables.

The shapes `a` and `b` are arrays of [first, second] × pairs. A nearly normal contrast uses the
Cornish-Fisher expansion. The others use Fourier inversion or, if its error estimate is too large,
root finding on `compute_contrast_cdf`.

Range: shapes up to 1e12. With a shape below 0.005, a lift may overflow to infinity.
Error: below 1e-6 of the interval width for shapes from 0.05, and 2e-6 at 0.01.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
lazy import scipy

from tallybayes.numerics.base.parallel import apply_to_unique_rows, run_in_blocks
from tallybayes.numerics.base.root_finding import invert_cdf
from tallybayes.numerics.contrasts.cdf import compute_contrast_cdf, compute_term_variance
from tallybayes.numerics.contrasts.cornish_fisher import compute_cornish_fisher_quantiles
from tallybayes.numerics.contrasts.cumulants import (
    compute_mean_difference,
    compute_scaled_cumulants,
)
from tallybayes.numerics.contrasts.fourier import compute_fourier_quantiles
from tallybayes.numerics.special.logit_beta import compute_log_expit, compute_truncation_bounds
from tallybayes.typing import BoolArray, FloatArray, IntArray

_BLOCK_SIZE = 192  # Pairs whose terms fit in cache and keep BLAS single-threaded.
_SERIES_TOLERANCE = 3e-6  # Size of the last two orders, relative to the interval half-width.
_FOURIER_TOLERANCE = 3e-7  # Relative to the interval width.
_SECANT_SPACING = 1e-4  # In z.
_MAX_SECANT_STEP_ROOTS = 18
_MIN_SERIES_SHAPE = 10.0  # If every arm has a smaller shape, the expansion almost never converges.


def compute_contrast_quantiles(a: FloatArray, b: FloatArray, tail: float) -> FloatArray:
    """Return [difference, lift] × [median, lower, upper] × pairs, with mass `tail` on each side."""
    quantiles = apply_to_unique_rows(partial(_solve_quantiles, tail), a[0], a[1], b[0], b[1])
    with np.errstate(over="ignore"):
        np.expm1(quantiles[:, 1], out=quantiles[:, 1])
    return quantiles.swapaxes(0, 1)


def compute_p_within_margin(a: FloatArray, b: FloatArray, margin: float, tail: float) -> FloatArray:
    """Return P(|second - first| <= `margin`), with an absolute error below 1e-7 of `tail`."""
    points, shapes = np.repeat([margin, -margin], a.shape[1]), (np.tile(a, 2), np.tile(b, 2))
    is_ratio = np.zeros(len(points), dtype=bool)
    upper_cdf, lower_cdf = compute_contrast_cdf(*shapes, points, is_ratio, tail).reshape(2, -1)
    return np.clip(upper_cdf - lower_cdf, 0, 1)


def _solve_quantiles(tail: float, *columns: FloatArray) -> FloatArray:
    """Return [median, lower, upper] × [difference, log ratio] × pairs, for a1, a2, b1 and b2."""
    shapes, pair_count = np.array(columns), len(columns[0])
    a, b = shapes[:2], shapes[2:]
    quantiles, is_solved = np.empty((3, 2, pair_count)), np.zeros((2, pair_count), dtype=bool)
    if np.count_nonzero(np.minimum(a, b) >= _MIN_SERIES_SHAPE):
        cumulants = compute_scaled_cumulants(shapes)
        for start in range(0, pair_count, _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            quantiles[..., block], error = compute_cornish_fisher_quantiles(
                cumulants[..., block], tail
            )
            is_solved[:, block] = error < _SERIES_TOLERANCE
    if np.count_nonzero(is_solved) == is_solved.size:
        return quantiles
    contrast_indices, pair_indices = (~is_solved).nonzero()

    def solve_block(block: slice) -> None:
        contrasts, pairs = contrast_indices[block], pair_indices[block]
        quantiles[:, contrasts, pairs] = _solve_by_quadrature(
            a.take(pairs, axis=1), b.take(pairs, axis=1), contrasts == 1, tail
        )

    run_in_blocks(solve_block, len(pair_indices), _BLOCK_SIZE)
    # Identical arms have a median of exactly 0; root finding leaves a rounding error.
    quantiles[0, :, (a[0] == a[1]) & (b[0] == b[1])] = 0
    return quantiles


def _solve_by_quadrature(
    a: FloatArray, b: FloatArray, is_ratio: BoolArray, tail: float
) -> FloatArray:
    """Return [median, lower, upper] × rows by Fourier inversion, with root finding as fallback."""
    probabilities = np.array([[0.5], [tail], [1 - tail]])
    quantiles, densities, error = compute_fourier_quantiles(a, b, is_ratio, probabilities)
    width = quantiles[2] - quantiles[1]
    if (rows := (~(error < _FOURIER_TOLERANCE * width)).nonzero()[0]).size:
        a, b, is_ratio = a[:, rows], b[:, rows], is_ratio[rows]
        scale = np.sqrt(compute_term_variance(a, b, is_ratio).sum(axis=0))
        center = np.where(is_ratio, np.subtract(*np.log1p(b / a)), compute_mean_difference(*a, *b))
        z, densities = scipy.special.ndtri(probabilities), densities[:, rows]
        # Even an inaccurate inversion is a better start than the normal approximation.
        is_usable = (densities > 0).all(axis=0) & (width[rows] > 0) & ~(error > width)[rows]
        initial = np.where(is_usable, quantiles[:, rows], center + z * scale)
        normal_densities = np.exp(-z * z / 2) / math.sqrt(math.tau)
        slopes = np.divide(normal_densities, densities, out=np.tile(scale, (3, 1)), where=is_usable)
        quantiles[:, rows] = _solve_by_root_finding(a, b, is_ratio, probabilities, initial, slopes)
    return quantiles


def _solve_by_root_finding(
    a: FloatArray,
    b: FloatArray,
    is_ratio: BoolArray,
    probabilities: FloatArray,
    initial: FloatArray,
    slopes: FloatArray,
) -> FloatArray:
    """Return the quantiles as probabilities × rows, for any shapes, starting from `initial`.

    `slopes` estimates the derivative of each quantile with respect to its z-score.
    """
    tail, pairs = probabilities.min(), np.arange(initial.size) % len(is_ratio)
    log_bounds = compute_log_expit(np.array(compute_truncation_bounds(a, b, 1 - math.log(tail))))
    lower, upper = np.where(is_ratio, log_bounds, np.exp(log_bounds))

    def compute_cdf(points: FloatArray, rows: IntArray) -> FloatArray:
        shapes = a.take(pairs[rows], axis=1), b.take(pairs[rows], axis=1)
        return compute_contrast_cdf(*shapes, points, is_ratio[pairs[rows]], tail)

    p, rows = probabilities.repeat(len(is_ratio)), np.arange(initial.size)
    roots, scales = initial.flatten(), slopes.flatten()
    if len(rows) <= _MAX_SECANT_STEP_ROOTS:
        rows = _apply_secant_step(compute_cdf, p, roots, scales)
    if rows.size:
        bracket = (lower[1] - upper[0])[pairs[rows]], (upper[1] - lower[0])[pairs[rows]]
        roots[rows] = invert_cdf(
            lambda points, indices: compute_cdf(points, rows[indices]),
            p[rows],
            roots[rows],
            scales[rows],
            bracket,
        )
    return roots.reshape(initial.shape)


def _apply_secant_step(
    compute_cdf: Callable[[FloatArray, IntArray], FloatArray],
    p: FloatArray,
    roots: FloatArray,
    scales: FloatArray,
) -> IntArray:
    """Apply one secant step to `roots` and `scales` in place, and return the unconverged rows.

    Both points of the secant are evaluated in one call, because for a few rows most of the cost is
    per call. The step's error in z is of the order of the product of their residuals.
    """
    rows, spacings = np.arange(2 * len(p)) % len(p), _SECANT_SPACING * scales
    cdf = compute_cdf(np.concatenate([roots, roots + spacings]), rows)
    z = scipy.special.ndtri(cdf.clip(1e-17, 1 - 1e-16)).reshape(2, -1)
    residuals, increments = z[0] - scipy.special.ndtri(p), z[1] - z[0]
    is_linear = abs(increments - _SECANT_SPACING) < _SECANT_SPACING / 2
    np.divide(spacings, increments, out=scales, where=is_linear)
    roots -= residuals * scales * is_linear
    return (~(is_linear & (abs(residuals) < _SECANT_SPACING))).nonzero()[0]
