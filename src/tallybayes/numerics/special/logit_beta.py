"""Beta(a, b) on the logit scale, where its density x^a (1-x)^b / B(a, b) has no singularities.

The density is log-concave with its mode at t = log(a / b). The tails of its logarithm have slopes
a and -b.
"""

from typing import Any

import numpy as np

from tallybayes.numerics.special.stirling import HALF_LOG_TAU, compute_stirling_remainder
from tallybayes.typing import FloatArray

_LINEAR_TAIL_THRESHOLD = 600.0  # Above it exp can overflow, and the log density is linear.


def compute_mode_log_density(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the log density at the mode."""
    n = a + b
    remainders = compute_stirling_remainder(np.array([n, a, b]))
    return 0.5 * np.log(a * b / n) - HALF_LOG_TAU + remainders[0] - remainders[1] - remainders[2]


def compute_relative_log_density(a: FloatArray, b: FloatArray, offset: FloatArray) -> FloatArray:
    """Return the log density at mode + `offset`, minus the log density at the mode.

    Formula: s u - n log1p(expm1(u) s / n), with n = a + b and the offset u reflected so that s is
             the smaller shape.
    Error:   absolute, about 2e-16 s |u|, which is 1e-9 in the tails for shapes of 1e12.
    """
    min_shape, n = np.minimum(a, b), a + b
    u = offset * np.copysign(1.0, b - a)
    can_overflow = u.max(initial=0) > _LINEAR_TAIL_THRESHOLD
    log_term = np.expm1(np.minimum(u, _LINEAR_TAIL_THRESHOLD) if can_overflow else u)
    log_term *= min_shape / n
    np.log1p(log_term, out=log_term)
    if can_overflow:
        log_term += np.maximum(u - _LINEAR_TAIL_THRESHOLD, 0)
    log_term *= n
    u *= min_shape
    u -= log_term
    return u


def compute_truncation_offsets(
    a: FloatArray, b: FloatArray, log_cutoff: float, xp: Any = np
) -> tuple[FloatArray, FloatArray]:
    """Return the distances below and above the mode at which to truncate the density.

    Beyond them, the density is below exp(-log_cutoff) times its maximum. `xp` is the namespace of
    `map_rows`.
    """
    shift = xp.sqrt(2 * log_cutoff * a * b / (a + b)) + log_cutoff
    shift_over_a, shift_over_b = shift / a, shift / b
    return shift_over_a + xp.log1p(shift_over_b), shift_over_b + xp.log1p(shift_over_a)


def compute_truncation_bounds(
    a: FloatArray, b: FloatArray, log_cutoff: float, xp: Any = np
) -> tuple[FloatArray, FloatArray]:
    """Return the logits outside which the probability is below exp(-log_cutoff)."""
    lower_offset, upper_offset = compute_truncation_offsets(a, b, log_cutoff, xp)
    mode = xp.log(a / b)
    return mode - lower_offset, mode + upper_offset


def compute_log_expit(logit: FloatArray, xp: Any = np) -> FloatArray:
    """Return log(expit(logit)), without overflow."""
    return xp.minimum(logit, 0.0) - xp.log1p(xp.exp(-abs(logit)))


def compute_expit_and_complement(logit: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return x = expit(logit) and 1 - x, both to full relative precision."""
    odds = np.exp(np.minimum(np.maximum(logit, -700), 700))
    complement = 1 / (1 + odds)
    return odds * complement, complement
