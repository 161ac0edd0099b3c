"""P(best) on one uniform logit grid: the fast path for up to 12 Beta arms of similar scale.

Arrays have shape arms × partitions.

Formula: each CDF is `integrate_sinc_cumulative` of the density, and an arm's P(best) is the sum
         of its density times the CDFs of the other arms. The error is the product of the arms'
         spectra at the aliasing frequency, so two arms need a step of 0.6 standard deviations,
         and K arms a step of 0.85 / √K.
"""

import numpy as np

from tallybayes.numerics.base.quadrature import integrate_sinc_cumulative
from tallybayes.numerics.special.logit_beta import (
    compute_relative_log_density,
    compute_truncation_bounds,
)
from tallybayes.typing import FloatArray

GRID_SIZES = np.array([32, 40, 48, 64, 80, 96, 128, 192, 256, 384])
MAX_UNIFORM_GRID_ARMS = 12

_LOG_DENSITY_CUTOFF = 26.0
ROUNDING_TOLERANCE = 1e-12  # Probabilities within this distance of 0 or 1 are rounded to it.


def compute_grid_requirements(
    a: FloatArray, b: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the minimum node count, first logit and length of each partition's grid."""
    lower, upper = compute_truncation_bounds(a, b, _LOG_DENSITY_CUTOFF)
    start = np.minimum.reduce(lower)
    length = np.maximum.reduce(upper) - start
    # For two arms, the w at which |Gamma(a + iw) Gamma(b - iw)| is exp(-14) of its value at 0.
    frequency = np.sqrt(np.maximum.reduce(a * b / (a + b)) * (14 * len(a)) + 50 * len(a))
    return length * frequency / np.pi, start, length


def integrate_uniform_grid(
    a: FloatArray, b: FloatArray, start: FloatArray, length: FloatArray, node_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return each arm's P(best), and the overlap term defined in the `probability` module."""
    step = length / (node_count - 1)
    mode_offset = (start - np.log(a / b))[:, None] + np.arange(node_count)[:, None] * step
    mass = np.exp(compute_relative_log_density(a[:, None], b[:, None], mode_offset))
    mass *= 1 / np.add.reduce(mass, axis=1, keepdims=True)
    integrate = _integrate_two_arms if len(a) == 2 else _integrate_multiple_arms
    p_best, overlap = integrate(mass, 1 / (a + b))
    is_interior = abs(p_best - 0.5) < 0.5 - ROUNDING_TOLERANCE
    return np.where(is_interior, p_best, p_best > 0.5), overlap / step


def _integrate_two_arms(
    mass: FloatArray, overlap_weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return P(best) and the overlap times the step, for `mass` of 2 × nodes × partitions."""
    p_second = np.einsum("np,np->p", integrate_sinc_cumulative(mass[0]), mass[1])
    overlap = np.einsum("np,np->p", mass[0], mass[1]) * (overlap_weights[0] + overlap_weights[1])
    return np.array([1 - p_second, p_second]), overlap


def _integrate_multiple_arms(
    mass: FloatArray, overlap_weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return P(best) and the overlap times the step, for `mass` of arms × nodes × partitions.

    Leave-one-out products are built from prefix and suffix products, because division by a CDF
    near 0 would amplify its rounding error.
    """
    cdf = np.array([integrate_sinc_cumulative(arm_mass) for arm_mass in mass])
    weighted_mass = mass * overlap_weights[:, None]
    leave_one_out, prefix_product = np.ones(mass.shape), cdf[0]
    # Sums of the CDF products in which one factor, or a pair of factors, is a density instead.
    single_sum, weighted_sum, pair_sum = mass[0], weighted_mass[0], 0.0
    for arm in range(1, len(mass)):
        leave_one_out[arm] = prefix_product
        pair_sum = pair_sum * cdf[arm] + mass[arm] * weighted_sum + weighted_mass[arm] * single_sum
        single_sum = single_sum * cdf[arm] + mass[arm] * prefix_product
        weighted_sum = weighted_sum * cdf[arm] + weighted_mass[arm] * prefix_product
        prefix_product = prefix_product * cdf[arm]
    for arm in range(len(mass) - 1, 0, -1):
        leave_one_out[arm - 1] *= cdf[arm]
        cdf[arm - 1] *= cdf[arm]
    p_best = np.einsum("anp,anp->ap", mass, leave_one_out)
    return p_best / p_best.sum(axis=0), np.sum(pair_sum, axis=0)
