"""Profile likelihood bounds for the difference and the ratio of two binomial rates.

Formula: a lower bound minimizes the contrast θ subject to a deviance D <= c². For a Lagrange
         multiplier λ, the two rates have closed forms, and a safeguarded Newton iteration solves
         D(λ) = c². The result is the dual value θ(λ) + (D(λ) - c²) / (2λ), which never exceeds the
         true bound, and whose error is quadratic in the residual.
Range:   real-valued counts up to 1e15.
Error:   below 1e-5 of the interval width.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tallybayes.numerics.base.scalars import Real, map_parameter, map_rows
from tallybayes.typing import FloatArray

type Evaluation = tuple[Real, Real, Real, Real]
"""λ, θ, D / 2, and the derivative of D / 2 with respect to the iterate."""

_BOUND_SIGNS = np.array([1.0, -1])
_MAX_SCALAR_CONTRASTS = 6
_COUNT_EPSILON = 1e-8  # Replaces a zero count.
_TOLERANCE = 2e-3  # On log(D / c²).
_MAX_STEP = 12.0
_MAX_ITERATE = 90.0
_MAX_ITERATIONS = 80
_TINY = 1e-200


def compute_profile_bounds(
    cells: FloatArray, critical_values: FloatArray, continuity_correction: float
) -> FloatArray:
    """Return [difference, lift] × [lower, upper] × contrasts, second arm against first.

    Args:
        cells: The counts [s1, s2, f1, f2] × contrasts, of successes and failures.
        critical_values: The square root of the deviance at the bounds, for each contrast.
        continuity_correction: The successes by which each arm is shifted towards each bound.
    """
    columns = np.concatenate([cells, critical_values[None]])
    bounds = map_rows(
        _solve_bounds,
        columns,
        continuity_correction,
        max_scalar_rows=_MAX_SCALAR_CONTRASTS,
        deduplicate=True,
    )
    return bounds.reshape(2, 2, -1)


def _solve_bounds(
    xp: Any, s1: Real, s2: Real, f1: Real, f2: Real, critical_value: Real, correction: float
) -> list[Real]:
    """Return the lower and the upper bound of the difference, then those of the lift."""

    def solve_side(sign: Real) -> tuple[Real, Real]:
        # An upper bound is the negated lower bound of the swapped arms.
        cells = [xp.where(sign > 0, *pair) for pair in ((s1, s2), (s2, s1), (f1, f2), (f2, f1))]
        difference, log_ratio = _solve_lower_bounds(xp, cells, critical_value, correction)
        return sign * difference, xp.expm1(sign * log_ratio)

    differences, lifts = map_parameter(xp, solve_side, _BOUND_SIGNS)
    return [*differences, *lifts]


def _solve_lower_bounds(
    xp: Any, cells: list[Real], critical_value: Real, correction: float
) -> tuple[Real, Real]:
    """Return the lower bounds of p2 - p1 and of log(p2 / p1)."""
    s1, s2, f1, f2 = cells
    if correction:
        shift1, shift2 = xp.minimum(correction, f1), xp.minimum(correction, s2)
        s1, s2, f1, f2 = s1 + shift1, s2 - shift2, f1 - shift1, f2 + shift2
    s1, s2, f1, f2 = [xp.maximum(count, _COUNT_EPSILON) for count in (s1, s2, f1, f2)]
    n1, n2 = s1 + f1, s2 + f2
    difference, log_ratio = (s2 * f1 - s1 * f2) / (n1 * n2), xp.log(s2 * n1 / (s1 * n2))

    def evaluate_difference(log_multiplier: Real) -> Evaluation:
        multiplier = xp.exp(log_multiplier)
        shift1, deviance1, slope1 = _solve_lower_rate(xp, f1, s1, multiplier)
        shift2, deviance2, slope2 = _solve_lower_rate(xp, s2, f2, multiplier)
        slope = multiplier * multiplier * (slope1 + slope2)
        return multiplier, difference - shift1 - shift2, deviance1 + deviance2, slope

    def evaluate_ratio(logit: Real) -> Evaluation:
        # p1 = (s1 + λ) / (n1 + λ) and p2 = (s2 - λ) / (n2 - λ), with λ = s2 expit(logit).
        odds = xp.exp(logit)
        remainder = s2 / (1 + odds)
        multiplier = odds * remainder
        log_shift1 = xp.log1p(multiplier * f1 / (s1 * (n1 + multiplier)))
        log_shift2 = xp.log1p(odds * f2 / n2)
        deviance1 = f1 * xp.log1p(multiplier / n1) - s1 * log_shift1
        deviance2 = s2 * log_shift2 - f2 * xp.log1p(multiplier / (f2 + remainder))
        slope1 = remainder * f1 / ((s1 + multiplier) * (n1 + multiplier))
        slope = multiplier * multiplier * (slope1 + f2 / (f2 + remainder)) / s2
        return multiplier, log_ratio - log_shift1 - log_shift2, deviance1 + deviance2, slope

    # The initial λ is c / σ, from the normal approximation.
    target = critical_value * critical_value / 2
    variance = (s1 + 1) * (f1 + 1) / (n1 + 2) ** 3 + (s2 + 1) * (f2 + 1) / (n2 + 2) ** 3
    log_variance = (f1 + 1) / ((s1 + 1) * n1) + (f2 + 1) / ((s2 + 1) * n2)
    lower_difference = _solve_dual(
        xp, evaluate_difference, xp.log(2 * target / variance) / 2, target
    )
    initial_logit = xp.log(2 * target / (log_variance * s2 * s2)) / 2
    lower_log_ratio = _solve_dual(xp, evaluate_ratio, initial_logit, target)
    return xp.maximum(lower_difference, -1.0), lower_log_ratio


def _solve_lower_rate(
    xp: Any, successes: Real, failures: Real, multiplier: Real
) -> tuple[Real, Real, Real]:
    """Solve s - n p = λ p (1 - p). Return s / n - p, half the deviance, and -dp/dλ."""
    trials = successes + failures
    mu, observed_q = multiplier / trials, failures / trials
    root = xp.sqrt((1 - mu) * (1 - mu) + 4 * mu * observed_q)
    p, stable_sum = 2 * successes / (trials * (1 + mu + root)), abs(1 - mu) + root
    q = xp.where(mu < 1, 2 * observed_q / stable_sum, stable_sum / (2 * mu))
    deviance = successes * xp.log1p(mu * q) - failures * xp.log1p(mu * p * q / observed_q)
    return mu * p * q, deviance, p * q / (trials * root)


def _solve_dual(xp: Any, evaluate: Callable[[Real], Evaluation], x: Real, target: Real) -> Real:
    """Return the dual value at the iterate `x` where D / 2, increasing in `x`, is `target`."""
    lower, upper = -10 * _MAX_ITERATE, 10 * _MAX_ITERATE
    for _ in range(_MAX_ITERATIONS):
        multiplier, contrast, deviance, slope = evaluate(x)
        deviance = xp.maximum(deviance, _TINY)
        residual = xp.log(deviance / target)
        is_below = residual < 0
        is_converged = (abs(residual) < _TOLERANCE) | (is_below & (x >= _MAX_ITERATE))
        if xp.all(is_converged):
            break
        lower, upper = xp.where(is_below, x, lower), xp.where(is_below, upper, x)
        step = -residual * deviance / (slope + _TINY)
        step = xp.maximum(xp.minimum(step, _MAX_STEP), -_MAX_STEP)
        proposal = xp.minimum(x + step, _MAX_ITERATE)
        # A step that crosses most of the bracket may be part of a cycle around a kink.
        proposal = xp.where(abs(step) < 0.75 * (upper - lower), proposal, (lower + upper) / 2)
        x = xp.where(is_converged, x, proposal)
    return contrast + (deviance - target) / multiplier
