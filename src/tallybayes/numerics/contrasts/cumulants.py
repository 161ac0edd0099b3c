"""Cumulants of the difference and of the log ratio of two independent Beta variables.

Formula: with n = a + b, the c_k = κ_(k+1) / k! of a rate satisfy, by Kummer's equation,
         (n + k) c_k = c_(k-1) - Σ c_i c_(k-1-i). Its logarithm has κ_(k+1) = ψ^(k)(a) - ψ^(k)(n),
         from the asymptotic series of the digamma function ψ, subtracted termwise.
Range:   the log ratio requires both shapes a to be at least 8, and is NaN otherwise.
"""

import math
import operator
from typing import Any

import numpy as np

from tallybayes.numerics.base.parallel import MAX_MATMUL_PRODUCTS
from tallybayes.numerics.base.scalars import Real, map_rows
from tallybayes.numerics.contrasts.cornish_fisher import CUMULANT_COUNT
from tallybayes.typing import FloatArray

_MIN_DIGAMMA_SHAPE = 8.0  # From this shape, the asymptotic digamma series meets the error bound.
# DLMF 5.11.2
_DIGAMMA_COEFFICIENTS = (1 / 2, 1 / 12, 0, -1 / 120, 0, 1 / 252, 0, -1 / 240, 0, 1 / 132)
_POWER_COUNT = CUMULANT_COUNT + len(_DIGAMMA_COEFFICIENTS) - 1


def _build_log_ratio_matrix() -> FloatArray:
    """Return the matrix from the digamma terms of `_compute_terms` to the log ratio's κ_k / k!."""
    # Row k is the k-th derivative of digamma. Column 0 multiplies log x, and column j does x^-j.
    matrix = np.zeros((CUMULANT_COUNT, 1 + _POWER_COUNT))
    matrix[0, : len(_DIGAMMA_COEFFICIENTS) + 1] = 1, *np.negative(_DIGAMMA_COEFFICIENTS)
    derivative_factors = np.append(1, -np.arange(1, _POWER_COUNT))
    for k in range(1, CUMULANT_COUNT):
        matrix[k, 1:] = matrix[k - 1, :-1] * derivative_factors
    orders = np.arange(1, CUMULANT_COUNT + 1)[:, None]
    matrix /= orders.cumprod(axis=0)
    return np.hstack([matrix * (orders % 2 == 1), matrix * (orders % 2 == 0)])


_LOG_RATIO_MATRIX = _build_log_ratio_matrix()
_BLOCK_SIZE = MAX_MATMUL_PRODUCTS // _LOG_RATIO_MATRIX.size


def compute_scaled_cumulants(shapes: FloatArray) -> FloatArray:
    """Return κ_k / k! as orders × [difference, log ratio] × pairs, for [a1, a2, b1, b2] × pairs."""
    cumulants = np.empty((CUMULANT_COUNT, 2, shapes.shape[1]))
    for start in range(0, shapes.shape[1], _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        terms = map_rows(_compute_terms, shapes[:, block])
        cumulants[:, 0, block] = terms[:CUMULANT_COUNT]
        cumulants[:, 1, block] = _LOG_RATIO_MATRIX.dot(terms[CUMULANT_COUNT:])
    return cumulants


def compute_mean_difference(a1: Real, a2: Real, b1: Real, b2: Real) -> Real:
    """Return E[second] - E[first], without cancellation for rates near 0 or 1."""
    return (a2 * b1 - a1 * b2) / ((a1 + b1) * (a2 + b2))


def _compute_terms(xp: Any, a1: Real, a2: Real, b1: Real, b2: Real) -> list[Real]:
    """Return the difference's κ_k / k!, then the differences and sums of the digamma terms."""
    # The negated first rate has the cumulants of its complement, apart from the mean.
    first, second = _compute_rate_terms(b1, a1), _compute_rate_terms(a2, b2)
    first_digamma = _compute_digamma_terms(xp, a1, b1)
    second_digamma = _compute_digamma_terms(xp, a2, b2)
    return [
        compute_mean_difference(a1, a2, b1, b2),
        *[(first[k] + second[k]) / (k + 1) for k in range(1, CUMULANT_COUNT)],
        *map(operator.sub, second_digamma, first_digamma, strict=True),
        *map(operator.add, second_digamma, first_digamma, strict=True),
    ]


def _compute_rate_terms(a: Real, b: Real) -> list[Real]:
    """Return c_k of the rate minus 1/2, which cancels the term c_(k-1) of the recurrence."""
    n = a + b
    terms = [(a - b) / (n + n), a * b / (n * n * (n + 1))]
    for k in range(2, CUMULANT_COUNT):
        terms.append(math.sumprod(terms, terms[::-1]) / (-k - n))
    return terms


def _compute_digamma_terms(xp: Any, a: Real, b: Real) -> list[Real]:
    """Return log a - log n, then a^-j - n^-j for each power j, without cancellation."""
    inverse_a, inverse_n = xp.where(a < _MIN_DIGAMMA_SHAPE, math.nan, 1 / a), 1 / (a + b)
    term = increment = b * inverse_a * inverse_n
    terms = [-xp.log1p(b * inverse_a), term]
    for _ in range(1, _POWER_COUNT):
        increment = increment * inverse_a
        term = term * inverse_n + increment
        terms.append(term)
    return terms
