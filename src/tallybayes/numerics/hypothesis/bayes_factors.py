"""Log Bayes factors of an effect against the null hypothesis of no effect.

Each alternative is an equal mixture of eight effect scales, spaced geometrically. A single wide
prior would have little power for small effects, and a single narrow one for large effects.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tallybayes.numerics.base.scalars import Real, map_parameter, map_rows
from tallybayes.typing import FloatArray

_SCALE_COUNT = 8
_MIN_EFFECT_SCALE = 0.02
_EFFECT_VARIANCES = np.geomspace(_MIN_EFFECT_SCALE, 2, _SCALE_COUNT)[:, None] ** 2
_LOG_ODDS_RATIO_VARIANCES = 2 * _EFFECT_VARIANCES[:, 0]  # Of two independent logits.
_COUNT_EPSILON = 1e-30  # Keeps the logarithm of a zero count finite.
_MAX_ITERATIONS = 100
_MAX_EXPONENT = 10.0  # Keeps 1 - r ng / (1 + ng) positive for one or two items.
_BLOCK_SIZE = 2048
_MAX_SCALAR_PAIRS = 3  # Each pair takes one solution per effect scale.


def compute_two_sample_log_factor(successes: FloatArray, failures: FloatArray) -> FloatArray:
    """Return the log Bayes factor that two rates differ, for real-valued counts of 2 × pairs.

    Formula: the log odds ratio δ is Normal(0, g), and the common intercept is profiled out. The
             fitted table at any δ lies between the observed and the expected table, so Newton's
             method finds the posterior mode along that line, and Laplace's method integrates.
    Error:   that of Laplace's method: below 0.01 with at least 30 counts in each cell, and below
             0.25 where a cell is 0.
    """
    cells, log_factors = np.concatenate([successes, failures]), np.empty(successes.shape[1])
    for start in range(0, len(log_factors), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        log_factors[block] = map_rows(
            _compute_log_factor, cells[:, block], max_scalar_rows=_MAX_SCALAR_PAIRS
        )[0]
    return log_factors


def fit_common_rate(cells: Sequence[Real]) -> tuple[list[Real], list[Real], Real]:
    """Return the positive counts [s1, s2, f1, f2], their expected values, and the excess of s2."""
    observed = s1, s2, f1, f2 = [count + _COUNT_EPSILON for count in cells]
    n1, n2, successes, failures = s1 + f1, s2 + f2, s1 + s2, f1 + f2
    total = n1 + n2
    share1, share2 = n1 / total, n2 / total
    expected = [successes * share1, successes * share2, failures * share1, failures * share2]
    return observed, expected, (s2 * f1 - s1 * f2) / total


def _compute_log_factor(xp: Any, *cells: Real) -> tuple[Real]:
    """Return the two-sample log Bayes factor for the `cells` [s1, s2, f1, f2]."""
    (s1, s2, f1, f2), (e1, e2, e3, e4), excess = fit_common_rate(cells)
    null_variance = 1 / e1 + 1 / e2 + 1 / e3 + 1 / e4

    def integrate_scale(prior_variance: Real) -> tuple[Real]:
        # The weight of the expected table in the fitted table, relative to the observed table's.
        odds, tolerance = null_variance / prior_variance, 1e-3 * xp.sqrt(prior_variance)
        for _ in range(_MAX_ITERATIONS):
            total = 1 + odds  # The fitted counts are m / total.
            m1, m2, m3, m4 = s1 + odds * e1, s2 + odds * e2, f1 + odds * e3, f2 + odds * e4
            log_odds_ratio = xp.log(m2 * m3 / (m1 * m4))
            variance = total * (1 / m1 + 1 / m2 + 1 / m3 + 1 / m4)
            fitted_score = prior_variance * excess * (odds / total)
            residual = log_odds_ratio - fitted_score
            is_converged = abs(residual) <= tolerance
            if xp.all(is_converged):
                break
            slope = fitted_score * (1 + variance / prior_variance) / total
            step = residual / xp.where(is_converged, math.inf, slope)
            odds = odds * xp.exp(xp.minimum(xp.maximum(step, -2.0), 2.0))
        log_likelihood_ratio = (
            s1 * xp.log((s1 / e1 + odds) / total)
            + s2 * xp.log((s2 / e2 + odds) / total)
            + f1 * xp.log((f1 / e3 + odds) / total)
            + f2 * xp.log((f2 / e4 + odds) / total)
        )
        penalty = log_odds_ratio * log_odds_ratio / prior_variance
        return (log_likelihood_ratio - (penalty + xp.log1p(prior_variance / variance)) / 2,)

    [log_factors] = map_parameter(xp, integrate_scale, _LOG_ODDS_RATIO_VARIANCES)
    return (_average_over_scales(log_factors, xp),)


def compute_paired_log_factor(
    item_count: FloatArray, difference_sum: FloatArray, sum_of_squares: FloatArray
) -> FloatArray:
    """Return the log Bayes factor that paired differences d have a nonzero mean, from n, Σd, Σd².

    Formula: (1 + ng)^(-1/2) (1 - r ng / (1 + ng))^(-n/2), with r = (Σd)² / (n Σd²), for normal
             differences with unknown σ and a Normal(0, g σ²) prior on their mean.
    """
    r_squared = np.minimum(
        difference_sum * difference_sum / np.maximum(item_count * sum_of_squares, _COUNT_EPSILON), 1
    )
    return _average_over_scales(_compute_paired_terms(item_count, r_squared))


def invert_paired_log_factor(item_count: FloatArray, log_factor: float) -> FloatArray:
    """Return the r at which `compute_paired_log_factor` is `log_factor`; above 1 if unattainable.

    The log factor is convex in r, so Newton's method descends from any r above the root. It starts
    at the smallest r where one effect scale alone gives `log_factor`.
    """
    variance_ratio = item_count * _EFFECT_VARIANCES
    shrinkage = variance_ratio / (1 + variance_ratio)
    exponent = (2 * (log_factor + math.log(_SCALE_COUNT)) + np.log1p(variance_ratio)) / item_count
    r_squared = (-np.expm1(-np.minimum(exponent, _MAX_EXPONENT)) / shrinkage).min(axis=0)
    for _ in range(_MAX_ITERATIONS):
        terms = _compute_paired_terms(item_count, r_squared)
        current = _average_over_scales(terms)
        if (current - log_factor < 1e-9).all():
            break
        slopes = np.exp(terms - current) * item_count * shrinkage / (1 - r_squared * shrinkage)
        r_squared -= 2 * np.maximum(current - log_factor, 0) / slopes.mean(axis=0)
    return np.asarray(r_squared)


def _compute_paired_terms(item_count: FloatArray, r_squared: FloatArray) -> FloatArray:
    """Return the paired log Bayes factor at each effect scale, as scales × contrasts."""
    variance_ratio = item_count * _EFFECT_VARIANCES
    log_residual = np.log1p(-r_squared * variance_ratio / (1 + variance_ratio))
    return -(np.log1p(variance_ratio) + item_count * log_residual) / 2


def _average_over_scales(log_factors: Real, xp: Any = np) -> Real:
    """Return the log of the mean Bayes factor over the effect scales on the first axis."""
    maximum = reduce(xp.maximum, log_factors)
    total = sum([xp.exp(log_factor - maximum) for log_factor in log_factors])
    return maximum + xp.log(total) - math.log(_SCALE_COUNT)
