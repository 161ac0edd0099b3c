"""P(best) for any number of Beta arms of any scale, on adaptive Gauss-Legendre panels.

Arrays have shape arms × partitions.

Formula: each arm's CDF F is integrated from its density f on the panel's own nodes. With G the
         product of all F (the CDF of the maximum) and h = f / F the reversed hazard rate, an arm
         is best with probability ∫ G h. Panels descend the logit axis from above every arm until
         G is negligible, so an arm is not evaluated above its upper truncation bound.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.numerics.base.quadrature import build_gauss_legendre_rule
from tallybayes.numerics.special.logit_beta import (
    compute_expit_and_complement,
    compute_mode_log_density,
    compute_relative_log_density,
    compute_truncation_bounds,
)
from tallybayes.typing import FloatArray

_PANEL_NODE_COUNT = 16
_LOG_DENSITY_CUTOFF = 28.0
_BLOCK_SIZE = 1024  # Arms × partitions whose nodes fit in cache and keep BLAS single-threaded.
_MAX_PANEL_WIDTH = 2.2  # In local standard deviations.
_MIN_LOG_CHANGE, _MAX_LOG_CHANGE = 2.2, 9.0  # Range of a log density's allowed change per panel.


class ArmParameters(NamedTuple):
    """Beta shapes of the arms. Large partitions are sorted by descending `upper`."""

    a: FloatArray
    b: FloatArray
    upper: FloatArray
    """The upper truncation bound, as a logit."""
    multiplicities: FloatArray
    """The number of identical arms that each entry represents."""


def compute_integration_bounds(
    a: FloatArray, b: FloatArray, arm_count: float
) -> tuple[FloatArray, FloatArray]:
    """Return a lower bound on each partition's maximum logit, and each arm's upper bound."""
    cutoff = _LOG_DENSITY_CUTOFF + np.log(max(arm_count, len(a)))
    lower, upper = compute_truncation_bounds(a, b, cutoff)
    return lower.max(axis=0), upper


def integrate_adaptive_panels(
    arms: ArmParameters, lower_bound: FloatArray, panel_scale: float = 1.0
) -> tuple[FloatArray, FloatArray]:
    """Return P(best) for one instance of each arm, and the overlap term of each partition.

    A `panel_scale` above 1 widens the panels, at a loss of accuracy.
    """
    a, b, upper, multiplicities = arms
    rule, partition_count = build_gauss_legendre_rule(_PANEL_NODE_COUNT), a.shape[1]
    mode, mode_log_density = np.log(a / b), compute_mode_log_density(a, b)
    knee_point, overlap_weights = np.log((a + 1) / (b + 1)), multiplicities / (a + b)
    max_upper, block_size = upper.max(axis=1), max(_BLOCK_SIZE // partition_count, 1)
    integration_matrix, panel_top = rule.integration_matrix * rule.weights, upper.max(axis=0)
    top_cdf, p_best, overlap = np.ones(a.shape), np.zeros(a.shape), np.zeros(partition_count)
    log_max_cdf, total_hazard = np.zeros((2, _PANEL_NODE_COUNT, partition_count))
    while (is_active := (panel_top > lower_bound) & (log_max_cdf[-1] > -_LOG_DENSITY_CUTOFF)).any():
        panel_bottom = np.maximum(
            _find_panel_bottom(
                arms, knee_point, panel_top, log_max_cdf[-1], total_hazard[-1], panel_scale
            ),
            lower_bound,
        )
        # Shapes above 1e28 give a scale below one ulp; a minimum width guarantees termination.
        panel_bottom = np.minimum(panel_bottom, np.nextafter(panel_top, -np.inf))
        width = np.where(is_active, panel_top - panel_bottom, 0)
        node_offsets = (rule.nodes[:, None] * width)[:, None]
        active_arm_count = np.flatnonzero(max_upper >= (panel_top - width).min())[-1] + 1
        log_max_cdf, total_hazard, weighted_hazard, squared_hazard = np.zeros(
            (4, _PANEL_NODE_COUNT, partition_count)
        )
        block_hazards = []
        for start in range(0, active_arm_count, block_size):
            block = slice(start, min(start + block_size, active_arm_count))
            relative_log_density = compute_relative_log_density(
                a[block], b[block], panel_top - mode[block] - node_offsets
            )
            density = np.exp(relative_log_density + mode_log_density[block])
            flat_density = density.reshape(_PANEL_NODE_COUNT, -1)
            cdf = np.maximum(
                top_cdf[block] - (integration_matrix @ flat_density).reshape(density.shape) * width,
                1e-18,
            )
            top_cdf[block] -= (rule.weights @ flat_density).reshape(density.shape[1:]) * width
            hazard = np.divide(density, cdf, out=density)
            log_max_cdf += np.einsum("nap,ap->np", np.log(cdf), multiplicities[block])
            total_hazard += np.einsum("nap,ap->np", hazard, multiplicities[block])
            weighted_hazard += np.einsum("nap,ap->np", hazard, overlap_weights[block])
            squared_hazard += np.einsum("nap,ap->np", hazard * hazard, overlap_weights[block])
            block_hazards.append((block, hazard))
        node_weights = np.exp(log_max_cdf) * (rule.weights[:, None] * width)
        for block, hazard in block_hazards:
            p_best[block] += np.einsum("nap,np->ap", hazard, node_weights)
        overlap += (node_weights * (total_hazard * weighted_hazard - squared_hazard)).sum(axis=0)
        panel_top = panel_top - width
    return p_best / (p_best * multiplicities).sum(axis=0), overlap


def _find_panel_bottom(
    arms: ArmParameters,
    knee_point: FloatArray,
    panel_top: FloatArray,
    log_max_cdf: FloatArray,
    total_hazard: FloatArray,
    panel_scale: float,
) -> FloatArray:
    """Return the lower edge of the widest panel below `panel_top` with a smooth integrand."""
    a, b, upper, _ = arms
    rate, complement = compute_expit_and_complement(panel_top)
    # G is exp(-Σ tails), which is far steeper than any single tail once that sum nears 1.
    allowed_change = np.clip(
        np.log(0.01 / np.maximum(-log_max_cdf, 1e-300)), _MIN_LOG_CHANGE, _MAX_LOG_CHANGE
    )
    slope = np.maximum(b * rate - a * complement, 0) / allowed_change
    step = panel_scale / np.sqrt(
        (a + b) * (rate * complement / _MAX_PANEL_WIDTH**2) + slope * slope
    )
    # A tail with a small slope still has high curvature at `knee_point`, where both tails meet.
    step = np.minimum(step, np.maximum(1.2, 0.45 * abs(panel_top - knee_point)))
    panel_bottom = np.minimum(panel_top - step, upper).max(axis=0)
    return np.maximum(panel_bottom, panel_top - _MAX_LOG_CHANGE / np.maximum(total_hazard, 1e-300))
