"""Beta quantiles for small shapes at common levels, from a stored 3-D Chebyshev expansion.

With h^2 = 1/a + 1/b, s = (b-a)/(a+b), and z the z-score of the tail probability:

Formula: log(x / (1-x)) = log(a/b) + G(h, s, z) at the lower quantile. G is smooth even where a
         shape is infinite, and is stored as 33 x 33 x 33 coefficients. The upper quantile uses
         -G(h, -s, z), which only changes the signs of terms, so one evaluation gives both.
Range:   h^2 from 1e-12 to 2.05, which includes a = b = 1, and a = 1/2 with b >= 20; tail
         probabilities of at least 0.0005.
Error:   absolute in the logit, and therefore relative in x and in 1 - x: below 2e-13.
"""

import math
from functools import lru_cache

import numpy as np

from tallybayes.numerics.base.parallel import MAX_MATMUL_PRODUCTS
from tallybayes.numerics.quantiles.polynomials import load_coefficients
from tallybayes.typing import FloatArray

TERM_COUNT = 33
MIN_H2, MAX_H2 = 1e-12, 2.05
MAX_Z_SCORE = 3.3

_ORDERS = np.arange(float(TERM_COUNT))
_TERM_SIGNS = np.array([-np.ones(TERM_COUNT), (-1.0) ** _ORDERS])  # Lower and upper quantile.
_TILE_SIZE = MAX_MATMUL_PRODUCTS // TERM_COUNT**2 // 16 * 16  # Rows per matrix product.
_MAX_OMITTED_COEFFICIENT = 1e-15
_MAX_COSINE_POINTS = 16  # For so few, the cosines cost less than the calls of the recurrence.
_TILES_PER_BLOCK = 8  # As many as fit in cache together.


@lru_cache(maxsize=32)
def _compute_coefficients(z: float) -> FloatArray:
    """Return coefficients[order in s, order in h] at one z-score, without negligible orders."""
    z_basis = np.cos(_ORDERS * math.acos(2 * z / MAX_Z_SCORE - 1))
    coefficients = (load_coefficients("chebyshev_terms") @ z_basis).T
    term_count = np.argwhere(abs(coefficients) > _MAX_OMITTED_COEFFICIENT).max() + 1
    return coefficients[:term_count, :term_count].copy()


def _evaluate_doubled_basis(x: FloatArray, term_count: int) -> FloatArray:
    """Return 2 T_k(x) for k below `term_count`, with k on a new first axis.

    Each pass doubles the highest order, by the identity 2 T_m T_n = T_(m+n) + T_(m-n).
    """
    if x.size <= _MAX_COSINE_POINTS:
        return 2.0 * np.cos(np.multiply.outer(_ORDERS[:term_count], np.arccos(x)))
    basis = np.empty((term_count, *x.shape))
    basis[0] = 2.0
    np.add(x, x, out=basis[1])
    for m in 1, 2, 4, 8, 16:
        higher_orders = basis[m + 1 : 2 * m + 1]
        if count := len(higher_orders):
            np.multiply(basis[1 : count + 1], basis[m], out=higher_orders)
            higher_orders -= basis[m - count : m][::-1]
    return basis


def _evaluate_exponents(points: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Return -G as [..., side, row], for points[h or s, ..., row] that are scaled to [-1, 1]."""
    basis = _evaluate_doubled_basis(points, len(coefficients)).swapaxes(0, 1)
    terms = coefficients @ basis[0].swapaxes(0, -2)
    terms *= basis[1].swapaxes(0, -2)
    return _TERM_SIGNS[:, : len(coefficients)] @ terms


def _evaluate_exponents_in_tiles(points: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Return `_evaluate_exponents` for more rows than one matrix product should have."""
    row_count = points.shape[1]
    tiles = np.zeros((2, -(-row_count // _TILE_SIZE), _TILE_SIZE))
    flat_tiles = tiles.reshape(2, -1)[:, :row_count]
    flat_tiles[:] = points
    for start in range(0, tiles.shape[1], _TILES_PER_BLOCK):
        block = tiles[:, start : start + _TILES_PER_BLOCK]
        block[:] = _evaluate_exponents(block, coefficients).swapaxes(0, 1)
    return flat_tiles


def approximate_quantiles(a: FloatArray, b: FloatArray, z: float) -> FloatArray:
    """Return quantiles[side, row]: the lower quantiles, then the upper quantiles."""
    total = a + b
    points = np.array([np.sqrt(4 / MAX_H2 * total / (a * b)) - 1.0, (b - a) / total])
    evaluate = _evaluate_exponents if len(a) <= _TILE_SIZE else _evaluate_exponents_in_tiles
    denominator = np.exp(evaluate(points, _compute_coefficients(z)))
    denominator *= b
    denominator += a
    return np.divide(a, denominator, out=denominator)
