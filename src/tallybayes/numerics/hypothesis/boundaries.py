"""Critical values of a two-sided z-test that may be repeated up to a planned sample size.

Formula: the score is a Brownian motion W in the fraction t of the planned sample. Before t = 1 the
         test rejects where |W| reaches a constant, which spends two thirds of α. The first look
         with t >= 1 spends the rest; its critical value follows from the density of the paths that
         were not absorbed, by the method of images.
Error:   below 0.002 in the critical value.
"""

from functools import lru_cache

import numpy as np
lazy import scipy

from tallybayes.typing import FloatArray

_CORRELATION_ANGLES = np.linspace(0.02, np.pi / 2, 33)
"""Values of arccos(t^(-1/2)) at which the last critical value is tabulated."""
_NODE_COUNT = 601
_NEWTON_STEP_COUNT = 6
_MIN_FRACTION = 1e-16


def compute_horizon_critical_values(fractions: FloatArray, alpha: float) -> FloatArray:
    """Return the critical value of |z| after `fractions` of the planned sample size."""
    interim_bound, last_values = _build_boundary_table(alpha)
    correlations = np.maximum(fractions, _MIN_FRACTION) ** -0.5
    angles = np.arccos(np.minimum(correlations, 1))
    last = np.interp(angles, _CORRELATION_ANGLES, last_values)
    return np.where(fractions < 1, interim_bound * correlations, last)


@lru_cache(maxsize=256)
def _build_boundary_table(alpha: float) -> tuple[float, FloatArray]:
    """Return the bound on |W| before t = 1, and the last critical value at each angle."""
    ndtr, ndtri = scipy.special.ndtr, scipy.special.ndtri
    bound = -float(ndtri(alpha / 6))
    terms = np.arange(6)
    remaining_alpha = alpha - 4 * ((-1.0) ** terms * ndtr(-(2 * terms + 1) * bound)).sum()
    nodes, spacing = np.linspace(-bound, bound, _NODE_COUNT, retstep=True)
    images = np.arange(-4, 5)[:, None]
    weights = ((-1.0) ** images * _compute_normal_density(nodes - 2 * images * bound)).sum(axis=0)
    weights *= 2 * spacing  # Both tails. The density is 0 at both ends.
    cosines, sines = np.cos(_CORRELATION_ANGLES), np.sin(_CORRELATION_ANGLES)
    values = np.full(len(sines), -ndtri(alpha / 2))
    for _ in range(_NEWTON_STEP_COUNT):
        z = (cosines[:, None] * nodes - values[:, None]) / sines[:, None]
        tail, density = ndtr(z) @ weights, _compute_normal_density(z) @ weights / sines
        values += np.log(tail / remaining_alpha) * tail / density
    return bound, values


def _compute_normal_density(z: FloatArray) -> FloatArray:
    return np.exp(-z * z / 2) / float(np.sqrt(2 * np.pi))
