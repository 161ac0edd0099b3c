"""The highest density interval (HDI) of a Beta distribution, and the Beta fitted to an interval."""

from functools import partial

import numpy as np
lazy import scipy

from tallybayes.numerics.base.parallel import apply_to_unique_rows, run_in_blocks
from tallybayes.numerics.quantiles.beta import (
    compute_beta_interval,
    compute_beta_isf,
    compute_beta_ppf,
)
from tallybayes.numerics.special.dirichlet import compute_beta_log_density
from tallybayes.typing import FloatArray

_HDI_MIN_TAIL_LOGIT = -200.0  # For a smaller lower tail, the lower bound is returned as 0.
_HDI_TOLERANCE = 1e-6  # Convergence is quadratic: a step of this size leaves an error near 1e-12.
_HDI_MAX_ITERATIONS = 100

_FIT_TOLERANCE = 1e-11  # Relative to the interval's width.
_FIT_MAX_ERROR = 1e-6  # A fit whose final error is larger is rejected.
_FIT_MAX_ITERATIONS = 200
_FINITE_DIFFERENCE_STEP = 1e-6


def _solve_interior_hdi(a: FloatArray, b: FloatArray, tail_mass: float) -> FloatArray:
    """Return bounds[side, row] for 1 < a <= b, where the lower tail is the smaller one: q <= 0."""
    lower, upper, rows = np.empty_like(a), np.empty_like(a), np.arange(len(a))
    # Start from the first-order term in the skewness, which is exact in the limit of large shapes.
    z = -scipy.special.ndtri(tail_mass / 2)
    skew = (b - a) / np.sqrt((a - 1) * (b - 1) * (a + b))
    q = np.maximum(-8 / 3 * skew * np.exp(-z * z / 2) / (tail_mass * np.sqrt(2 * np.pi)), -20)
    for _ in range(_HDI_MAX_ITERATIONS):
        lower_tail = tail_mass * scipy.special.expit(q)
        upper_tail = tail_mass * scipy.special.expit(-q)
        left, right = compute_beta_ppf(a, b, lower_tail), compute_beta_isf(a, b, upper_tail)
        right = np.minimum(right, 1 - 2**-53)
        width = right - left
        # The residual is log(density(right) / density(left)). Derivatives are with respect to q.
        residual = (a - 1) * np.log1p(width / left) - (b - 1) * np.log1p(width / (1 - right))
        tail_derivative = lower_tail * scipy.special.expit(-q)
        left_log_density = compute_beta_log_density(a, b, left)
        left_derivative = tail_derivative * np.exp(-left_log_density)
        right_derivative = tail_derivative * np.exp(-left_log_density - residual)
        left_slope = left_derivative * ((a - 1) / left - (b - 1) / (1 - left))
        right_slope = right_derivative * ((a - 1) / right - (b - 1) / (1 - right))
        slope = left_slope - right_slope
        step = np.where(slope > 0, np.clip(q + residual / slope, _HDI_MIN_TAIL_LOGIT, 0) - q, 0)
        lower[rows] = np.where(q > _HDI_MIN_TAIL_LOGIT, left + step * left_derivative, 0)
        upper[rows] = right + step * right_derivative
        # The floating-point spacing of the bounds limits the attainable residual.
        rounding_error = 4e-16 * (a + b) * width / (1 - right)
        is_active = (abs(step) > _HDI_TOLERANCE) & (abs(residual) > rounding_error)
        if not is_active.any():
            return np.array([lower, upper])
        rows, a, b, q = rows[is_active], a[is_active], b[is_active], (q + step)[is_active]
    raise ArithmeticError(
        f"The HDI of Beta({a[0]}, {b[0]}) did not converge in {_HDI_MAX_ITERATIONS} iterations."
    )


def compute_beta_hdi(a: FloatArray, b: FloatArray, level: float) -> tuple[FloatArray, FloatArray]:
    """Return the bounds of the shortest interval of probability `level`, for equal-shaped arrays.

    Formula: with an interior mode, the bounds have equal density. Newton's method solves for the
             logit q of the lower tail's fraction of 1 - level. Otherwise the interval starts at
             the endpoint of higher density. The uniform density gets the equal-tailed interval.
    Error:   below 1e-9 of the width, or a few ulps if that is larger.
    """
    output_shape, a, b = a.shape, a.reshape(-1), b.reshape(-1)
    lower, upper = np.zeros(len(a)), np.ones(len(a))
    solver = partial(_solve_interior_hdi, tail_mass=1 - level)

    def compute_block(block: slice) -> None:
        min_shape, max_shape = np.minimum(a[block], b[block]), np.maximum(a[block], b[block])
        left, right = np.zeros_like(min_shape), np.empty_like(min_shape)
        is_interior = min_shape > 1
        with np.errstate(all="ignore"):
            left[is_interior], right[is_interior] = apply_to_unique_rows(
                solver, min_shape[is_interior], max_shape[is_interior]
            )
        right[~is_interior] = compute_beta_ppf(
            min_shape[~is_interior], max_shape[~is_interior], level
        )
        is_uniform = (min_shape == 1) & (max_shape == 1)
        left[is_uniform], right[is_uniform] = (1 - level) / 2, (1 + level) / 2
        is_reflected = a[block] > b[block]
        lower[block] = np.where(is_reflected, 1 - right, left)
        upper[block] = np.where(is_reflected, 1 - left, right)

    run_in_blocks(compute_block, len(a))
    return lower.reshape(output_shape), upper.reshape(output_shape)


def _convert_to_shapes(
    location: FloatArray, log_precision: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return a and b from `location` = log(a/b) and `log_precision` = log(ab/(a+b))."""
    precision = np.exp(log_precision)
    return precision * (1 + np.exp(location)), precision * (1 + np.exp(-location))


def fit_beta_to_interval(
    lower: FloatArray, upper: FloatArray, tail: float
) -> tuple[FloatArray, FloatArray]:
    """Return shapes a and b with the given equal-tailed interval. a is NaN where the fit fails.

    Formula: damped Newton's method on log(a/b) and log(ab/(a+b)), which determine the midpoint
             and the width of the interval on the logit scale almost independently.
    """

    def compute_midpoint_and_log_width(
        location: FloatArray, log_precision: FloatArray
    ) -> FloatArray:
        a, b = _convert_to_shapes(location, log_precision)
        bounds = np.array(compute_beta_interval(a, b, tail))
        complements = np.array(compute_beta_interval(b, a, tail))[::-1]
        left, right = np.log(np.maximum(bounds, 1e-300) / np.maximum(complements, 1e-300))
        return np.array([(left + right) / 2, np.log(right - left)])

    lower_logit, upper_logit = scipy.special.logit(lower), scipy.special.logit(upper)
    width, delta = upper_logit - lower_logit, _FINITE_DIFFERENCE_STEP
    with np.errstate(all="ignore"):
        target = np.array([(lower_logit + upper_logit) / 2, np.log(width)])
        location = target[0]
        log_precision = np.clip(2 * np.log(-2 * scipy.special.ndtri(tail) / width), -3, 70)
        for _ in range(_FIT_MAX_ITERATIONS):
            current = compute_midpoint_and_log_width(location, log_precision)
            residual = current - target
            error = np.maximum(abs(residual[0]) / width, abs(residual[1]))
            if not (error > _FIT_TOLERANCE).any():
                break
            # The Jacobian is [[p, q], [r, s]].
            p, r = (
                compute_midpoint_and_log_width(location + delta, log_precision) - current
            ) / delta
            q, s = (
                compute_midpoint_and_log_width(location, log_precision + delta) - current
            ) / delta
            step = np.array([s * residual[0] - q * residual[1], p * residual[1] - r * residual[0]])
            step /= p * s - q * r
            step = np.nan_to_num(step / np.maximum(abs(step).max(axis=0), 1))
            location = np.clip(location - step[0], -150, 150)
            log_precision = np.clip(log_precision - step[1], -9, 70)
        a, b = _convert_to_shapes(location, log_precision)
    return np.where(error < _FIT_MAX_ERROR, a, np.nan), b
