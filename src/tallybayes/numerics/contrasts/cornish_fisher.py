"""Quantiles of a nearly normal variable from its cumulants, by the Cornish-Fisher expansion.

Formula: with g_j = κ_(j+2) / ((j+2)! σ^(j+2)), the CDF is Φ(x) - φ(x) Z(x), where Z sums
         Π g_j^m / m! times a Hermite polynomial (Edgeworth). Lagrange inversion gives the
         quantile z + Σ_r (d/dp)^(r-1) [φ^(r-1) Z^r] / r!. A product of g's has order Σ j m, and
         all products up to `EXPANSION_ORDER` are kept.
Error:   the series is asymptotic, so the magnitude of its last two orders is returned with it.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from statistics import NormalDist

import numpy as np

from tallybayes.typing import FloatArray, IntArray

EXPANSION_ORDER = 8
CUMULANT_COUNT = EXPANSION_ORDER + 2

_COEFFICIENT_COUNT = 3 * EXPANSION_ORDER  # Length of the longest polynomial.
_STANDARDIZATION_EXPONENTS = np.arange(2.0, CUMULANT_COUNT + 1)[:, None]

type _Term = tuple[int, ...]
"""The index j of each factor g_j of a product, in ascending order."""

type _Series = dict[_Term, FloatArray]
"""The polynomial that multiplies each term, with coefficients in order of descending power."""


def compute_cornish_fisher_quantiles(
    scaled_cumulants: FloatArray, tail: float
) -> tuple[FloatArray, FloatArray]:
    """Return [median, lower, upper] × variables, and error estimates relative to the half-width.

    Row k of `scaled_cumulants` is κ_(k+1) / (k+1)!. The error is NaN or infinite on overflow.
    """
    z, weights = _compute_term_weights(tail)
    shape, scaled_cumulants = (
        scaled_cumulants.shape[1:],
        scaled_cumulants.reshape(CUMULANT_COUNT, -1),
    )
    with np.errstate(all="ignore"):
        standard_deviation = np.sqrt(scaled_cumulants[1] + scaled_cumulants[1])
        g = scaled_cumulants[1:] / standard_deviation**_STANDARDIZATION_EXPONENTS
        g[0] = 1
        sums = weights.dot(np.multiply.reduce(g.take(_derive_expansion()[0], axis=0)))
        quantiles = scaled_cumulants[0] + standard_deviation * (z + sums[:3])
        return quantiles.reshape(3, *shape), np.add.reduce(abs(sums[3:])).reshape(shape)


@lru_cache(maxsize=32)
def _compute_term_weights(tail: float) -> tuple[FloatArray, FloatArray]:
    """Return the normal quantiles z of [median, lower, upper], and the weight of each term.

    The weights have one row per z for the full series, then one per z for each of the last two
    orders.
    """
    factor_indices, polynomials = _derive_expansion()
    z = np.array([0.0, 1, -1]) * NormalDist().inv_cdf(tail)
    weights, orders = np.vander(z, _COEFFICIENT_COUNT) @ polynomials.T, factor_indices.sum(axis=0)
    error_weights = (weights / z[2] * (orders == EXPANSION_ORDER - i) for i in (0, 1))
    return z[:, None], np.vstack([weights, *error_weights])


@cache
def _derive_expansion() -> tuple[IntArray, FloatArray]:
    """Return each term's zero-padded factor indices and its polynomial in z, by ascending order."""
    terms = sorted(_iter_terms(EXPANSION_ORDER), key=sum)
    polynomials = np.zeros((len(terms), _COEFFICIENT_COUNT))
    series_power = edgeworth = _build_edgeworth_series()
    for r in range(1, EXPANSION_ORDER + 1):
        for term, polynomial in series_power.items():
            for k in range(r - 1, 0, -1):
                polynomial = _compute_weighted_derivative(polynomial, k)
            polynomials[terms.index(term), -len(polynomial) :] += polynomial / math.factorial(r)
        series_power = _multiply_series(series_power, edgeworth)
    factor_indices = np.array([term + (0,) * (EXPANSION_ORDER - len(term)) for term in terms]).T
    # Powers above the order plus one cancel exactly; remove their rounding errors.
    polynomials[np.arange(_COEFFICIENT_COUNT)[::-1] > factor_indices.sum(axis=0)[:, None] + 1] = 0
    return factor_indices, polynomials


def _iter_terms(max_order: int, min_index: int = 1) -> Iterator[_Term]:
    """Yield the integer partitions with sum up to `max_order` and parts from `min_index`."""
    for index in range(min_index, max_order + 1):
        yield (index,)
        yield from ((index, *suffix) for suffix in _iter_terms(max_order - index, index))


def _build_edgeworth_series() -> _Series:
    """Return Z, as a polynomial in x for each term."""
    hermite = [np.ones(1)]
    while len(hermite) < _COEFFICIENT_COUNT:
        hermite.append(-_compute_weighted_derivative(hermite[-1], 1))
    return {
        term: hermite[sum(term) + 2 * len(term) - 1]
        / math.prod(map(math.factorial, Counter(term).values()))
        for term in _iter_terms(EXPANSION_ORDER)
    }


def _compute_weighted_derivative(polynomial: FloatArray, exponent: int) -> FloatArray:
    """Return P' - exponent x P, which is (φ^exponent P)' / φ^exponent."""
    derivative = np.append(-exponent * polynomial, 0)
    derivative[2:] += polynomial[:-1] * np.arange(len(polynomial) - 1, 0, -1)
    return derivative


def _multiply_series(left: _Series, right: _Series) -> _Series:
    """Return the product of two series, truncated at `EXPANSION_ORDER`."""
    product: _Series = {}
    for left_term, left_polynomial in left.items():
        for right_term, right_polynomial in right.items():
            if sum(left_term) + sum(right_term) <= EXPANSION_ORDER:
                term = tuple(sorted(left_term + right_term))
                product[term] = product.get(term, 0) + np.convolve(
                    left_polynomial, right_polynomial
                )
    return product
