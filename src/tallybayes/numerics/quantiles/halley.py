"""Beta quantiles by Halley's method, for shapes and tails outside the range of the expansions.

The logarithm of the CDF F is concave in the logit t, so Newton's method on log(F/p) = 0 converges
from any starting point. Halley's correction is applied where it is small.

Range: any shapes, but slow above 1e5, where a series always applies. 0 < p <= 1/2.
Error: relative in x and in 1 - x: that of `betainc`, times 1/a or 1/b where those exceed 1.
"""

import numpy as np
lazy import scipy

from tallybayes.numerics.special.beta_cdf import EXTREME_TAIL_THRESHOLD, compute_beta_tail
from tallybayes.typing import FloatArray

_MAX_LOGIT = 690.0  # Beyond it, x or 1 - x nearly underflows and F is a power law.
_REFLECTION_THRESHOLD = 3.0  # Above this logit, F is evaluated from 1 - x, which is more precise.
_TOLERANCE = 1e-5  # Convergence is cubic: a step of this size leaves an error near 1e-15.
_MAX_ITERATIONS = 200


def _compute_cdf(
    a: FloatArray, b: FloatArray, t: FloatArray, x: FloatArray, has_extreme_tail: bool
) -> FloatArray:
    """Return the CDF at x = expit(t)."""
    cdf = (
        compute_beta_tail(a, b, x, upper=False)
        if has_extreme_tail
        else scipy.special.betainc(a, b, x)
    )
    if t.max() > _REFLECTION_THRESHOLD:
        is_reflected = t > _REFLECTION_THRESHOLD
        arguments = b[is_reflected], a[is_reflected], scipy.special.expit(-t[is_reflected])
        cdf[is_reflected] = (
            compute_beta_tail(*arguments, upper=True)
            if has_extreme_tail
            else scipy.special.betaincc(*arguments)
        )
    return np.asarray(cdf, np.float64)


def _estimate_initial_logit(a: FloatArray, b: FloatArray, p: FloatArray) -> FloatArray:
    """Return the Cornish-Fisher quantile of the logit (Abramowitz and Stegun 26.5.22)."""
    z = scipy.special.ndtri(p)
    u, v = 1 / np.maximum(2 * a - 1, 1), 1 / np.maximum(2 * b - 1, 1)
    h, lambda_ = 2 / (u + v), (z * z - 3) / 6
    w = z * np.sqrt(h + lambda_) / h - (u - v) * (lambda_ + 5 / 6 - 2 / (3 * h))
    return np.log(a / b) + 2 * w


def solve_quantile_logits(a: FloatArray, b: FloatArray, p: FloatArray) -> FloatArray:
    """Return log(x / (1-x)) at the p-quantiles. The arrays are 1-D and of equal length."""
    log_beta, has_extreme_tail = scipy.special.betaln(a, b), bool(p.min() < EXTREME_TAIL_THRESHOLD)
    # F < exp(a t) / (a B) and 1 - F < exp(-b t) / (b B), which brackets the root.
    lower = (np.log(p) + np.log(a) + log_beta) / a
    upper = -(np.log1p(-p) + np.log(b) + log_beta) / b
    logits = np.where(lower < -_MAX_LOGIT, lower, upper)
    rows = ((lower >= -_MAX_LOGIT) & ((upper <= _MAX_LOGIT) | (b >= 1))).nonzero()[0]
    a, b, p, log_beta, lower, upper = (array[rows] for array in (a, b, p, log_beta, lower, upper))
    t = np.minimum(np.maximum(_estimate_initial_logit(a, b, p), lower), upper)
    lower, upper = lower - 1, np.minimum(upper, _MAX_LOGIT) + 1  # A margin for rounding errors.
    with np.errstate(all="ignore"):  # Where F underflows, the step is NaN and the row bisects.
        for _ in range(_MAX_ITERATIONS):
            if not len(rows):
                return logits
            x = scipy.special.expit(t)
            cdf, total = _compute_cdf(a, b, t, x, has_extreme_tail), a + b
            residual = np.log(cdf / p)
            slope = np.exp(a * t - total * np.logaddexp(0, t) - log_beta) / cdf
            step = residual / slope
            step /= 1 - np.minimum(np.maximum(0.5 * step * (a - total * x - slope), -0.5), 0.5)
            lower, upper = np.where(residual < 0, t, lower), np.where(residual > 0, t, upper)
            t = t - step
            t = np.where((t >= lower) & (t <= upper), t, 0.5 * (lower + upper))
            logits[rows] = t
            is_active = ~((abs(step) * (1 + slope) < _TOLERANCE) | (upper - lower < 1e-15 * abs(t)))
            if not is_active.all():
                rows, a, b, p, log_beta, t, lower, upper = (
                    array[is_active] for array in (rows, a, b, p, log_beta, t, lower, upper)
                )
    raise ArithmeticError(
        f"The quantile of Beta({a[0]}, {b[0]}) at p={p[0]} did not converge "
        f"in {_MAX_ITERATIONS} iterations."
    )
