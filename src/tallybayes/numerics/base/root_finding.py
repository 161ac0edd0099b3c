"""Vectorized root finding: CDF inversion by the secant method, and integer bisection."""

from collections.abc import Callable

import numpy as np
lazy import scipy

from tallybayes.typing import BoolArray, FloatArray, IntArray

_TOLERANCE = 3e-7  # On the z-score. The final secant step leaves a far smaller error.
_MAX_ITERATIONS = 120  # More than bisection alone needs.


def invert_cdf(
    cdf: Callable[[FloatArray, IntArray], FloatArray],
    p: FloatArray,
    initial_guess: FloatArray,
    scale: FloatArray,
    bracket: tuple[FloatArray, FloatArray],
) -> FloatArray:
    """Return x where cdf(x, rows) = p[rows], in few evaluations. All arrays are 1-D, of one length.

    The secant method runs on the z-score of the probability, which is nearly linear in x. It falls
    back to bisection if a step leaves the bracket, or the previous one did not halve the residual.

    Args:
        cdf: Evaluates the CDFs of the given rows, at one point each.
        p: The target probabilities.
        initial_guess: The first iterate.
        scale: An estimate of the standard deviation.
        bracket: Lower and upper bounds on the root.
    """
    (lower, upper), rows, target_z = bracket, np.arange(len(p)), scipy.special.ndtri(p)
    is_bracketed = (initial_guess > lower) & (initial_guess < upper)
    x = np.where(is_bracketed, initial_guess, (lower + upper) / 2)
    roots, previous_x, previous_residual = x.copy(), x, np.full(len(p), np.inf)
    for _ in range(_MAX_ITERATIONS):
        residual = scipy.special.ndtri(np.clip(cdf(x, rows), 1e-17, 1 - 1e-16)) - target_z[rows]
        lower, upper = np.where(residual < 0, x, lower), np.where(residual > 0, x, upper)
        with np.errstate(all="ignore"):
            secant_slope = (x - previous_x) / (residual - previous_residual)
            secant_x = x - residual * np.where(
                previous_residual < np.inf, secant_slope, scale[rows]
            )
        is_bracketed = (secant_x > lower) & (secant_x < upper)
        is_converged = abs(residual) < _TOLERANCE
        is_accepted = is_bracketed & (is_converged | (abs(residual) < abs(previous_residual) / 2))
        fallback_x = np.where(is_converged, x, (lower + upper) / 2)
        roots[rows] = np.where(is_accepted, secant_x, fallback_x)
        is_active = ~is_converged & (upper - lower > 1e-13 * scale[rows] + 4e-16 * abs(x))
        if not is_active.any():
            break
        rows = rows[is_active]
        lower, upper, previous_x, previous_residual = (
            array[is_active] for array in (lower, upper, x, residual)
        )
        x = roots[rows]
    return roots


def bisect_integers(
    predicate: Callable[[FloatArray], BoolArray], lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """Return integers k in (lower, upper] where `predicate` is true at k and false at k - 1.

    `predicate` is assumed to be false at `lower` and true at `upper`.
    """
    while (upper - lower > 1).any():
        midpoint = lower + np.ceil((upper - lower) / 2)
        is_true = predicate(midpoint) | (midpoint == upper)
        lower, upper = np.where(is_true, lower, midpoint), np.where(is_true, midpoint, upper)
    return upper
