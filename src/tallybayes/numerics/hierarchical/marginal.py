"""The marginal posterior of the population mean rate μ, with κ integrated out.

Formula: all nodes of κ use the same 64 nodes of logit μ. The log of their summed density is
         interpolated by local quintics onto a grid 16 times as fine, and integrated by the
         trapezoid rule.
Error:   quantiles within 1e-3 of the interval width; probabilities within 1e-4.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
lazy import scipy
lazy from scipy.sparse import csr_array

from tallybayes.numerics.hierarchical.model import HierarchicalModel
from tallybayes.numerics.hierarchical.quadrature import (
    LOG_DENSITY_CUTOFF,
    ConditionalModes,
    build_kappa_grid,
    build_sinh_nodes,
    compute_rate_moments,
    normalize_log_mass,
)
from tallybayes.typing import FloatArray

_NODE_COUNT = 64
_FINE_NODE_COUNT = 16 * (_NODE_COUNT - 1) + 1
_STENCIL_SIZE = 6
_MIN_LOG_MASS = -80.0  # Prevents oscillation of the interpolant where the log density is steep.
_BISECTION_COUNT = 24


@dataclass(frozen=True)
class MeanRatePosterior:
    """The tabulated posterior of μ in each partition. Arrays are partitions × nodes."""

    logits: FloatArray
    log_density: FloatArray
    """The log density of μ (not of logit μ), up to a constant."""
    cdf: FloatArray
    moments: tuple[FloatArray, FloatArray, FloatArray]
    """E[μ], E[1 - μ] and Var[μ] of each partition."""
    log_evidence: FloatArray
    """The log marginal likelihood of each partition."""

    def compute_quantile(self, probability: FloatArray | float) -> FloatArray:
        """Return the quantile of μ at `probability` in each partition."""
        return scipy.special.expit(_interpolate_rows(probability, self.cdf, self.logits))

    def compute_p_above(self, rate: float) -> FloatArray:
        """Return P(μ > `rate`) in each partition."""
        return 1 - _interpolate_rows(scipy.special.logit(rate), self.logits, self.cdf)

    def compute_mode(self) -> FloatArray:
        """Return the vertex of the parabola through the highest node and its two neighbors."""
        max_index = self.log_density.argmax(axis=1, keepdims=True).clip(1, _FINE_NODE_COUNT - 2)
        stencil = max_index + np.arange(-1, 2)
        left, center, right = np.take_along_axis(self.log_density, stencil, axis=1).T
        left_logit, center_logit, right_logit = np.take_along_axis(self.logits, stencil, axis=1).T
        shift = (right - left) / (2 * np.maximum(2 * center - left - right, 1e-300))
        logit_mode = center_logit + shift.clip(-1, 1) * (right_logit - left_logit) / 2
        return scipy.special.expit(logit_mode)

    def compute_hdi(self, level: float) -> tuple[FloatArray, FloatArray]:
        """Return the interval of mass `level` with equal density at both bounds, by bisection."""
        lower_tail = np.full(len(self.logits), (1 - level) / 2)
        for exponent in range(2, _BISECTION_COUNT):
            lower_log_density, upper_log_density = (
                _interpolate_rows(lower_tail + mass, self.cdf, self.log_density)
                for mass in (0, level)
            )
            lower_tail += np.sign(upper_log_density - lower_log_density) * (1 - level) / 2**exponent
        return self.compute_quantile(lower_tail), self.compute_quantile(lower_tail + level)


def compute_mean_rate_posterior(model: HierarchicalModel) -> MeanRatePosterior:
    """Return the marginal posterior of μ in each partition."""
    modes = build_kappa_grid(model)
    grid_parameters = _compute_grid_parameters(modes)
    logits, log_weights = build_sinh_nodes(*grid_parameters, _NODE_COUNT)
    log_joint = model.compute_log_density_grid(logits, modes.kappa) + modes.log_weight[..., None]
    log_mass = normalize_log_mass(log_joint.transpose(0, 2, 1))[1] + log_weights
    mass, log_total = normalize_log_mass(log_mass)
    fine_logits, fine_log_weights = build_sinh_nodes(*grid_parameters, _FINE_NODE_COUNT)
    clamped_log_mass = np.maximum(log_mass - log_total[:, None], _MIN_LOG_MASS)
    fine_log_mass = np.ascontiguousarray((_build_interpolation_matrix() @ clamped_log_mass.T).T)
    fine_mass = np.exp(fine_log_mass)
    cdf = fine_mass.cumsum(axis=1) - (fine_mass + fine_mass[:, :1]) / 2
    # The Jacobian from logit μ to μ is 1 / (μ (1 - μ)) = e^-x (1 + e^x)², where |x| <= 300.
    log_jacobian = 2 * np.log(1 + np.exp(fine_logits)) - fine_logits
    log_density = fine_log_mass - fine_log_weights + log_jacobian
    return MeanRatePosterior(
        logits=fine_logits,
        log_density=log_density,
        cdf=cdf / cdf[:, -1:],
        moments=compute_rate_moments(logits, mass),
        log_evidence=log_total + model.compute_log_constant(),
    )


def _compute_grid_parameters(
    modes: ConditionalModes,
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the center and scale of each partition's narrowest mode, and bounds for all modes."""
    is_within_cutoff = modes.log_mass_deficit < LOG_DENSITY_CUTOFF
    lower, upper = modes.compute_bounds(np.maximum(LOG_DENSITY_CUTOFF - modes.log_mass_deficit, 0))
    scale = modes.compute_scale()
    narrowest = np.arange(len(scale)), (modes.log_mass_deficit + 3 * np.log(scale)).argmin(axis=1)
    return (
        modes.logit_mode[narrowest],
        scale[narrowest],
        lower.min(axis=1, where=is_within_cutoff, initial=np.inf),
        upper.max(axis=1, where=is_within_cutoff, initial=-np.inf),
    )


@cache
def _build_interpolation_matrix() -> csr_array[np.float64]:
    """Return the matrix, fine nodes × nodes, of local quintic interpolation.

    A dense product would be large enough to start BLAS threads, which stall under CPU load.
    """
    positions = np.linspace(0, _NODE_COUNT - 1, _FINE_NODE_COUNT)
    stencil_starts = positions.astype(np.int64) - _STENCIL_SIZE // 2 + 1
    stencil_starts = stencil_starts.clip(0, _NODE_COUNT - _STENCIL_SIZE)
    stencil = np.arange(_STENCIL_SIZE)
    weights = np.vander(positions - stencil_starts, _STENCIL_SIZE) @ np.linalg.inv(
        np.vander(stencil)
    )
    matrix = np.zeros((_FINE_NODE_COUNT, _NODE_COUNT))
    np.put_along_axis(matrix, stencil_starts[:, None] + stencil, weights, axis=1)
    return csr_array(matrix)


def _interpolate_rows(
    points: FloatArray | float, knots: FloatArray, values: FloatArray
) -> FloatArray:
    """Interpolate each row linearly at one point; constant outside the ascending `knots`."""
    right_index = (knots < np.reshape(points, (-1, 1))).sum(axis=1).clip(1, knots.shape[1] - 1)
    left, right = ((np.arange(len(knots)), right_index + shift) for shift in (-1, 0))
    spacing = np.maximum(knots[right] - knots[left], 1e-300)
    fraction = np.clip(points - knots[left], 0, spacing) / spacing
    return values[left] + fraction * (values[right] - values[left])
