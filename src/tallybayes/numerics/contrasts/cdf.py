"""The CDF of the difference, or the log ratio, of two independent Beta variables.

Formula: the events Y <= X + d and Y <= r X both state that Y is below a line y(x). On the segment
         where x and y both lie in (0, 1), each is start + span σ(t). Then P = ∫ f_X F_Y, plus the
         mass of X above the segment. In t the integrand has no poles and decays exponentially, so
         the trapezoid rule converges geometrically. The step is halved until the integrand's
         spectrum is negligible near the Nyquist frequency. X is the variable of smaller variance,
         and the computation is in log space to prevent underflow.
Range:   shapes from 0.001 to 1e12.
Error:   absolute, below 1e-7 of `tail`, limited by the accuracy of `compute_beta_tail`.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tallybayes.numerics.base.scalars import Real, map_rows
from tallybayes.numerics.special.beta_cdf import compute_beta_tail
from tallybayes.numerics.special.logit_beta import (
    compute_log_expit,
    compute_mode_log_density,
    compute_relative_log_density,
    compute_truncation_bounds,
)
from tallybayes.typing import BoolArray, FloatArray

_NODE_COUNTS = [56 << doubling for doubling in range(10)]
_BLOCK_SIZE = 32768  # Nodes × rows that fit in cache.
_LOG_DENSITY_CUTOFF = 36.0
_TINY = 1e-300
_POWER_LAW_THRESHOLD = -500.0  # Below this log x, F(x) is proportional to a power of x.


class LogSegment(NamedTuple):
    """Log lengths of the parts of (0, 1) below, on and above the segment, for one variable."""

    below: Real
    span: Real
    above: Real


def compute_contrast_cdf(
    a: FloatArray, b: FloatArray, points: FloatArray, is_ratio: BoolArray, tail: float
) -> FloatArray:
    """Return P(second - first <= point), or P(log(second / first) <= point) where `is_ratio`.

    `a` and `b` have shape [first, second] × rows; `points` and `is_ratio` have one entry per row.
    """
    columns = np.concatenate([a, b, [points, is_ratio]])
    parameters = map_rows(_prepare_integral, columns, 17 - math.log(tail))
    is_swapped, parameters = parameters[0] > 0, parameters[1:]
    a_x, b_x, x = parameters[0], parameters[1], LogSegment(*parameters[8:11])
    parameters = np.concatenate([parameters, [compute_mode_log_density(a_x, b_x)]])
    cdf, aliasing, rows = np.empty(len(points)), np.empty(len(points)), np.arange(len(points))
    for node_count in _NODE_COUNTS:
        for start in range(0, len(rows), _BLOCK_SIZE // node_count):
            block = rows[start : start + _BLOCK_SIZE // node_count]
            cdf[block], aliasing[block] = _integrate_segment(parameters[:, block], node_count)
        if not (rows := rows[aliasing[rows] > 3e-5 * tail + 1e-13]).size:
            break
    cdf += _compute_beta_cdf(b_x, a_x, x.above, np.logaddexp(x.below, x.span))
    return np.where(is_swapped, 1 - cdf, cdf)


def compute_term_variance(a: FloatArray, b: FloatArray, is_ratio: BoolArray, xp: Any = np) -> Real:
    """Return the variance of Beta(a, b), or approximately that of its log where `is_ratio`."""
    n = a + b
    return b / (n * (n + 1)) * xp.where(is_ratio, (1 + 1 / a) * (1 + 1 / n) * n / a, a / n)


def _prepare_integral(
    xp: Any, a1: Real, a2: Real, b1: Real, b2: Real, point: Real, ratio_flag: Real, cutoff: float
) -> list[Real]:
    """Return whether X is the second variable, the shapes of X and Y, the grid and the segments."""
    is_ratio = ratio_flag > 0
    is_swapped = compute_term_variance(a1, b1, is_ratio, xp) > compute_term_variance(
        a2, b2, is_ratio, xp
    )
    a, b, a_y, b_y, point = xp.where(is_swapped, (a2, b2, a1, b1, -point), (a1, b1, a2, b2, point))
    x, y = _compute_segments(xp, point, is_ratio)
    return [is_swapped, a, b, a_y, b_y, *_build_sinh_grid(xp, a, b, x, cutoff), *x, *y]


def _compute_segments(xp: Any, point: Real, is_ratio: Real) -> tuple[LogSegment, LogSegment]:
    """Return the projections onto X and Y of the line on which the contrast equals `point`."""
    magnitude = xp.maximum(abs(point), _TINY)
    difference, log_zero = xp.minimum(magnitude, 1 - 1e-16), 0 * magnitude - math.inf
    log_span = xp.where(is_ratio, -magnitude, xp.log1p(-difference))
    log_gap = xp.log(xp.where(is_ratio, -xp.expm1(-magnitude), difference))
    # On the line, the larger variable extends to 1 and the smaller variable extends to 0.
    larger = xp.where(is_ratio, log_zero, log_gap), xp.where(is_ratio, 0.0, log_span), log_zero
    smaller = log_zero, log_span, log_gap
    return (
        LogSegment(*xp.where(point >= 0, smaller, larger)),
        LogSegment(*xp.where(point >= 0, larger, smaller)),
    )


def _build_sinh_grid(xp: Any, a: Real, b: Real, x: LogSegment, cutoff: float) -> list[Real]:
    """Return [center, scale, start, length] of t = center + scale sinh(s); the last two in s."""
    lower, upper = compute_truncation_bounds(a, b, cutoff, xp)

    def make_side(log_gap: Real, bound: Real) -> Callable[[Real, float], Real]:
        """Return a function of a logit and a margin: the log distance past the segment's start.

        A logit before the start is clamped the margin, in log units, inside the segment.
        """
        bound_distance = _compute_log_distance(xp, bound, log_gap)
        floor = xp.minimum(xp.minimum(log_gap, x.span), xp.maximum(bound_distance, log_gap - 40))
        return lambda logit, margin: xp.minimum(
            xp.maximum(_compute_log_distance(xp, logit, log_gap), floor - margin), x.span
        )

    measure_left, measure_right = make_side(x.below, upper), make_side(x.above, -lower)
    t_min, t_max, center = (
        measure_left(logit, margin) - measure_right(-logit, margin)
        for logit, margin in ((lower, cutoff), (upper, cutoff), (xp.log((a + 1) / (b + 1)), 2.0))
    )
    center = xp.minimum(xp.maximum(center, t_min), t_max)
    scale = xp.minimum(xp.maximum((t_max - t_min) / 3, 1e-12), 3.0)
    start = xp.asinh((t_min - center) / scale)
    return [center, scale, start, xp.asinh((t_max - center) / scale) - start]


def _compute_log_distance(xp: Any, logit: Real, log_gap: Real) -> Real:
    """Return log(expit(`logit`) - exp(`log_gap`)), or -inf if the difference is not positive."""
    log_rate = compute_log_expit(logit, xp)
    fraction = -xp.expm1(xp.minimum(log_gap - log_rate, 0.0))
    return xp.where(fraction > 0, log_rate + xp.log(xp.maximum(fraction, _TINY)), -math.inf)


def _integrate_segment(parameters: FloatArray, node_count: int) -> tuple[FloatArray, FloatArray]:
    """Return ∫ f_X F_Y over the segment, and the amplitude near the Nyquist frequency."""
    a, b, a_y, b_y, center, scale, start, length, *segments, mode_log_density = parameters
    x, y = LogSegment(*segments[:3]), LogSegment(*segments[3:])
    s = start + np.arange(float(node_count))[:, None] * (length / (node_count - 1))
    t = center + scale * np.sinh(s)
    log_left, log_right = compute_log_expit(np.array([t, -t]))
    log_x, log_complement_x, log_y, log_complement_y = (
        np.logaddexp(log_gap, segment.span + log_fraction)
        for segment in (x, y)
        for log_gap, log_fraction in ((segment.below, log_left), (segment.above, log_right))
    )
    mode_offset = log_x - log_complement_x - np.log(a / b)
    log_mass = compute_relative_log_density(a, b, mode_offset) + mode_log_density
    log_mass += x.span + log_left + log_right - log_x - log_complement_x
    integrand = np.exp(log_mass) * np.cosh(s) * _compute_beta_cdf(a_y, b_y, log_y, log_complement_y)
    integral, *fourier_coefficients = (
        _build_projection_matrix(node_count) @ integrand * (scale * length / (node_count - 1))
    )
    return integral, np.hypot(*fourier_coefficients)


@cache
def _build_projection_matrix(node_count: int) -> FloatArray:
    """Return 3 × nodes: a row of ones, and the cosine and sine with a period of 2.2 steps."""
    phase = np.arange(node_count) * (0.9 * np.pi)
    return np.array([np.ones(node_count), np.cos(phase), np.sin(phase)])


def _compute_beta_cdf(
    a: FloatArray, b: FloatArray, log_x: FloatArray, log_complement: FloatArray
) -> FloatArray:
    """Return F(x), evaluated at the smaller of x and 1 - x to preserve precision."""
    mode_offset = np.minimum(np.maximum(log_x - log_complement - np.log(a / b), -1e6), 1e6)
    cdf = (mode_offset > 0).astype(np.float64)
    # The relative density bounds the tail mass (Chernoff), so the CDF is 0 or 1 elsewhere.
    is_interior = compute_relative_log_density(a, b, mode_offset) > -_LOG_DENSITY_CUTOFF
    if np.count_nonzero(is_interior):
        columns = is_interior.nonzero()[-1]
        a, b, log_x, log_complement = (
            a[columns],
            b[columns],
            log_x[is_interior],
            log_complement[is_interior],
        )
        is_reflected, log_point = log_x > log_complement, np.minimum(log_x, log_complement)
        first_shape, second_shape = np.where(is_reflected, b, a), np.where(is_reflected, a, b)
        log_clamped = np.maximum(log_point, _POWER_LAW_THRESHOLD)
        mass = compute_beta_tail(first_shape, second_shape, np.exp(log_clamped), upper=False)
        mass *= np.exp(first_shape * (log_point - log_clamped))
        cdf[is_interior] = np.where(is_reflected, 1 - mass, mass)
    return cdf
