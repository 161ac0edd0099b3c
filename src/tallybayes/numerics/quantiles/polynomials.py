"""Coefficient tables, bivariate polynomials and order selection for the quantile expansions."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from tallybayes.numerics.base.parallel import MAX_MATMUL_PRODUCTS
from tallybayes.typing import FloatArray, IntArray

COEFFICIENT_DIRECTORY = Path(__file__).parent / "coefficients"

_PARTITION_THRESHOLD = 1500  # Up to this row count, partitioning costs more than it saves.
_PARTITION_ORDERS = (2, 4, 7)
_MAX_POWER_POINTS = 32  # For so few, the powers cost less than the calls of the recurrence.
_MONOMIAL_BLOCK_SIZE = 1024  # Approximate number of points whose monomials are built at once.


@cache
def load_coefficients(name: str) -> FloatArray:
    """Return a table that scripts/make_series.py generated."""
    return np.load(COEFFICIENT_DIRECTORY / f"{name}.npy")


def count_monomials(degree: int) -> int:
    """Return the number of bivariate monomials of total degree at most `degree`."""
    return (degree + 1) * (degree + 2) // 2


@cache
def _list_monomial_powers(degree: int) -> tuple[IntArray, IntArray]:
    """Return the total degree and the power of y of each monomial up to `degree`."""
    return np.tril_indices(degree + 1)


def build_monomials(x: FloatArray, y: FloatArray, degree: int) -> FloatArray:
    """Return monomials[index, point] up to `degree`, in the order 1; x, y; x^2, xy, y^2; ..."""
    if len(x) <= _MAX_POWER_POINTS:
        degrees, y_powers = _list_monomial_powers(degree)
        powers = np.array([x, y])[:, None] ** np.arange(degree + 1.0)[:, None]
        return powers[0].take(degrees - y_powers, axis=0) * powers[1].take(y_powers, axis=0)
    monomials = np.empty((count_monomials(degree), len(x)))
    monomials[0] = 1
    for d in range(degree):
        start, stop = count_monomials(d - 1), count_monomials(d)
        np.multiply(monomials[start:stop], x, out=monomials[stop : stop + d + 1])
        np.multiply(monomials[stop - 1], y, out=monomials[stop + d + 1])
    return monomials


def evaluate_low_degree(c: Sequence[float], x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the polynomial with coefficients `c` of 1, x, y and optionally x^2, xy and y^2.

    On a long block, Horner's rule is faster than `evaluate_polynomials`.
    """
    if len(c) == count_monomials(1):
        value, term = c[1] * x, c[2] * y
    else:
        value, term = c[3] * x, c[4] * y
        value += term
        value += c[1]
        value *= x
        np.multiply(y, c[5], out=term)
        term += c[2]
        term *= y
    value += term
    value += c[0]
    return value


def evaluate_polynomials(
    coefficients: FloatArray, x: FloatArray, y: FloatArray, degree: int
) -> FloatArray:
    """Return values[polynomial, point] for coefficients[polynomial, monomial]."""
    values = np.empty((len(coefficients), len(x)))
    tile_size = max(MAX_MATMUL_PRODUCTS // coefficients.size // 8, 1) * 8
    block_size = max(_MONOMIAL_BLOCK_SIZE // tile_size, 1) * tile_size
    for start in range(0, len(x), block_size):
        block = slice(start, start + block_size)
        monomials, block_values = build_monomials(x[block], y[block], degree), values[:, block]
        for tile_start in range(0, monomials.shape[1], tile_size):
            tile = slice(tile_start, tile_start + tile_size)
            np.matmul(coefficients, monomials[:, tile], out=block_values[:, tile])
    return values


def partition_rows_by_order(
    expansion_parameters: FloatArray, order_limits: FloatArray
) -> Iterator[tuple[IntArray, int]]:
    """Yield disjoint arrays of row indices, each with the lowest order that suffices for it.

    Order n suffices for an expansion parameter up to order_limits[n]. Rows above the last limit
    are omitted.
    """
    should_partition = len(expansion_parameters) > _PARTITION_THRESHOLD
    breakpoints = [order_limits[n] for n in _PARTITION_ORDERS if n < len(order_limits) - 1]
    bounds = [-np.inf, *(breakpoints if should_partition else []), order_limits[-1]]
    for lower, upper in pairwise(bounds):
        rows = ((expansion_parameters > lower) & (expansion_parameters <= upper)).nonzero()[0]
        if len(rows):
            yield rows, int(order_limits.searchsorted(expansion_parameters[rows].max()))
