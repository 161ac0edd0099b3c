"""Beta quantiles for two large shapes, as an asymptotic series in the normal quantile z.

With eps = 1/(a+b), mu = a eps, h^2 = 1/a + 1/b and sigma = (1 - 2 mu) h:

Formula: x = mu + mu (1-mu) h (E + sigma O), where E and O are polynomials in sigma^2 and eps.
         E is odd in z and O is even, so one evaluation gives both bounds of an interval.
Range:   h^2 up to `get_degree_limits`: about 0.15 at a tail of 0.025, less for smaller tails.
Error:   relative, below 1e-13. The limits keep each of the next two orders below 2e-14.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
lazy import scipy

from tallybayes.numerics.quantiles.polynomials import (
    count_monomials,
    evaluate_low_degree,
    evaluate_polynomials,
    load_coefficients,
)
from tallybayes.typing import FloatArray

Z_BIN_WIDTH = 0.25
MAX_Z_SCORE = 39.0  # Above the z-score of the smallest positive float.

_STANDARD_NORMAL = NormalDist()
_MIN_Z_SQUARED = 1e-40  # A divisor that is nonzero at the median, and does not move it.
_CONSTANT_COEFFICIENT_TOLERANCE = 8e-14  # Relative error allowed for one k and g in a block.


def compute_z_score(tail: float | FloatArray) -> float | FloatArray:
    """Return z >= 0 such that P(Z > z) = tail <= 1/2. A scalar does not import `scipy.special`."""
    if isinstance(tail, float):
        return -_STANDARD_NORMAL.inv_cdf(tail)
    return -scipy.special.ndtri(tail)


def get_degree_limits(z: float) -> FloatArray:
    """Return, for each degree, the largest h^2 that meets the error bound at z-scores up to `z`."""
    return load_coefficients("normal_limits")[math.ceil(z / Z_BIN_WIDTH)]


@lru_cache(maxsize=256)
def _compute_coefficients(z: float, degree: int) -> FloatArray:
    """Return coefficients[parity, monomial] of E and O at one z-score."""
    table = load_coefficients("normal_terms")[:, : count_monomials(degree)]
    return table @ z ** np.arange(table.shape[2])


def _evaluate_even_and_odd_parts(
    sigma2: FloatArray, eps: FloatArray, z: float | FloatArray, degree: int
) -> FloatArray | list[FloatArray]:
    """Return E and O."""
    if isinstance(z, float):
        coefficients = _compute_coefficients(z, degree)
        if degree == 2:
            return [evaluate_low_degree(row, sigma2, eps) for row in coefficients.tolist()]
        return evaluate_polynomials(coefficients, sigma2, eps, degree)
    table = load_coefficients("normal_terms")[:, : count_monomials(degree), : 2 * degree + 3]
    coefficients = table.transpose(2, 0, 1).reshape(-1, table.shape[1])
    z_coefficients = evaluate_polynomials(coefficients, sigma2, eps, degree).reshape(-1, 2, len(z))
    return np.asarray(np.polynomial.polynomial.polyval(z, z_coefficients, tensor=False), np.float64)


class BlockRange(NamedTuple):
    """Bounds on n = a + b and on 1/v = 1 / (mu (1-mu)), over the rows of a block."""

    min_total: float
    max_total: float
    min_inverse_variance: float
    max_inverse_variance: float

    @property
    def max_h2(self) -> float:
        """An upper bound on h^2."""
        return self.max_inverse_variance / self.min_total


@lru_cache(maxsize=256)
def _compute_first_degree_constants(z: float) -> tuple[float, float, float, float, float]:
    """Return k0, k1, g0, g1 and g2 of `evaluate_first_degree`."""
    k0, k1 = (13 * z * z - 37) / 18, (7 - z * z) / 18
    g0, sigma2_coefficient, eps_coefficient = (2 * _compute_coefficients(z, 1)[1]).tolist()
    return (
        k0,
        k1,
        g0,
        sigma2_coefficient + k1 * g0,
        eps_coefficient - 4 * sigma2_coefficient + k0 * g0,
    )


def _has_constant_coefficients(block_range: BlockRange, z: float) -> bool:
    """Return whether k and g of `evaluate_first_degree` may take one value in the whole block."""
    _, k1, _, g1, g2 = _compute_first_degree_constants(z)
    min_total, max_total, min_inverse_variance, max_inverse_variance = block_range
    max_h2, min_h2 = block_range.max_h2, min_inverse_variance / max_total
    k_radius = abs(k1) * (max_inverse_variance - min_inverse_variance) / 2
    g_radius = (abs(g1) + abs(g2) / 4) * (max_h2 - min_h2) / 2
    error = (z * math.sqrt(max_h2) * k_radius / min_total + max_h2 * g_radius) / 2
    # Near the limit of degree 1, its truncation error leaves less of the error bound.
    return bool(error < _CONSTANT_COEFFICIENT_TOLERANCE * (1 - max_h2 / get_degree_limits(z)[1]))


def evaluate_first_degree(
    mu: FloatArray,
    n: FloatArray,
    z: float,
    out: tuple[FloatArray, FloatArray],
    block_range: BlockRange | None = None,
) -> None:
    """Write the center and half-width of the series of degree 1 to `out`. Overwrites `n` = a + b.

    Degree 1 suffices for most rows of a long sequence. With v = mu (1-mu) and u = 1/(n + k), the
    half-width is z sqrt(v u) and the center is mu + (1/2 - mu) u g, where k = k0 + k1/v and
    g = g0 + (g1/v + g2) u. Over a narrow `block_range`, k and g are those of its midpoint.
    """
    k0, k1, g0, g1, g2 = _compute_first_degree_constants(z)
    z_squared, (center, v) = max(z * z, _MIN_Z_SQUARED), out
    np.subtract(1 + 2**-52, mu, out=v)  # Nonzero even where mu has rounded to 1.
    v *= mu
    scaled_g: float | FloatArray
    if block_range and _has_constant_coefficients(block_range, z):
        inverse_v = (block_range.min_inverse_variance + block_range.max_inverse_variance) / 2
        n += k0 + k1 * inverse_v
        scaled_u = np.divide(z_squared, n, out=n)
        u = 2 / (block_range.min_total + block_range.max_total)
        scaled_g = (g0 + (g1 * inverse_v + g2) * u) / z_squared
    else:
        n += np.divide(k1, v, out=center)
        n += k0
        scaled_u = np.divide(z_squared, n, out=n)
        scaled_g = g1 / z_squared**2 / v
        scaled_g += g2 / z_squared**2
        scaled_g *= scaled_u
        scaled_g += g0 / z_squared
    np.subtract(0.5, mu, out=center)
    center *= scaled_u
    center *= scaled_g
    center += mu
    v *= scaled_u
    np.sqrt(v, out=v)


def compute_center_and_half_width(
    a: FloatArray, b: FloatArray, z: float | FloatArray, degree: int
) -> tuple[FloatArray, FloatArray]:
    """Return c and w such that the quantiles at -z and z are c - w and c + w."""
    if degree <= 1 and isinstance(z, float):
        total, outputs = a + b, (np.empty(a.shape), np.empty(a.shape))
        evaluate_first_degree(a / total, total, z, outputs)
        return outputs
    eps = a + b
    np.divide(1.0, eps, out=eps)
    mu, variance = a * eps, b * eps
    sigma2 = variance - mu  # 1 - 2 mu so far; updated in place to avoid temporaries.
    variance *= mu
    odd_scale = sigma2 * eps  # mu (1-mu) h sigma.
    sigma2 *= odd_scale
    sigma2 /= variance
    half_width, center = _evaluate_even_and_odd_parts(sigma2, eps, z, degree)
    center *= odd_scale
    center += mu
    variance *= eps
    half_width *= np.sqrt(variance, out=variance)
    return center, half_width
