"""Adaptive quadrature nodes for the posterior of μ and κ.

Formula: 1/√κ = sinh(u) / √n, with n the maximum trial count of a group. The integrand is even in
         u and decays at large u, so the midpoint rule converges geometrically, even where the
         groups are homogeneous and the posterior extends to κ = ∞. The range of u is narrowed
         until the posterior, with μ integrated by Laplace's method, covers most of it. Nodes for
         logit μ are sinh-spaced around its conditional mode.
Range:   1 to millions of groups, with 0 to 1e12 trials each.
Error:   posterior means within 1e-3 of their standard deviation, and usually 1e-5.
"""

from dataclasses import dataclass

import numpy as np
lazy import scipy

from tallybayes.numerics.hierarchical.model import HierarchicalModel
from tallybayes.typing import FloatArray

LOG_DENSITY_CUTOFF = 16.0
"""The integration range ends where the log density is this far below its maximum."""

KAPPA_NODE_COUNT = 24

_MAX_INVERSE_SQRT_KAPPA = 3000.0  # The prior mass above this 1/√κ is 1e-7.
_MIN_RANGE_COVERAGE = 0.6  # Fraction of the range of u that must be within the cutoff.
_MAX_REFINEMENTS = 20
_MAX_ABS_LOGIT = 300.0  # Keeps μκ and its square within the float64 range.


@dataclass(frozen=True)
class ConditionalModes:
    """Nodes of κ, and the mode of logit μ given each. Arrays are partitions × nodes."""

    kappa: FloatArray
    log_weight: FloatArray
    """The log prior mass of each node."""
    logit_mode: FloatArray
    curvature: FloatArray
    """The negative second derivative of the log density at `logit_mode`."""
    log_mass_deficit: FloatArray
    """The partition's maximum log posterior mass minus each node's, by Laplace's method."""

    def compute_bounds(self, cutoff: FloatArray | float) -> tuple[FloatArray, FloatArray]:
        """Return the logits on both sides of each mode where the log density drops by `cutoff`."""
        rate = scipy.special.expit(self.logit_mode)
        complement = scipy.special.expit(-self.logit_mode)
        normal_offset = np.sqrt(2 * cutoff / self.curvature)
        # Bounds of the Beta with this mode and curvature, whose tails are exponential in logit μ.
        lower_offset, upper_offset = (
            normal_offset + cutoff * factor / self.curvature for factor in (complement, rate)
        )
        return self.logit_mode - lower_offset, self.logit_mode + upper_offset

    def compute_scale(self) -> FloatArray:
        """Return the distance in logit μ that the nodes must resolve at each mode."""
        return 1 / np.sqrt(np.maximum(self.curvature, 1))


def build_kappa_grid(model: HierarchicalModel) -> ConditionalModes:
    """Return nodes of κ that cover its posterior, with the conditional modes of logit μ."""
    trials = model.trials
    sinh_scale = 1 / np.sqrt(np.maximum.reduceat(trials.values, trials.offsets[:-1])[:, None] + 1)
    group_counts = trials.sum_by_partition(np.ones((len(trials.values), 1)))
    lower = np.zeros(sinh_scale.shape)
    upper = np.arcsinh(
        _MAX_INVERSE_SQRT_KAPPA * np.sqrt(group_counts / model.prior_scale) / sinh_scale
    )
    log_pooled = np.log(model.totals + model.prior)
    initial_logits = np.repeat(log_pooled[:, :1] - log_pooled[:, 1:], KAPPA_NODE_COUNT, axis=1)
    midpoints = np.arange(KAPPA_NODE_COUNT) + 0.5
    for _ in range(_MAX_REFINEMENTS):
        step = (upper - lower) / KAPPA_NODE_COUNT
        modes = _evaluate_kappa_nodes(
            model, lower + step * midpoints, step, sinh_scale, initial_logits
        )
        support = np.where(modes.log_mass_deficit < LOG_DENSITY_CUTOFF, midpoints, np.nan)
        first = np.maximum(np.nanmin(support, axis=1, keepdims=True) - 1, 0)
        last = np.minimum(np.nanmax(support, axis=1, keepdims=True) + 1, KAPPA_NODE_COUNT)
        needs_refinement = last - first < _MIN_RANGE_COVERAGE * KAPPA_NODE_COUNT
        if not needs_refinement.any():
            break
        nearest_nodes = (first + (last - first) * midpoints / KAPPA_NODE_COUNT).astype(np.int64)
        nearest_modes = np.take_along_axis(modes.logit_mode, nearest_nodes, axis=1)
        initial_logits = np.where(needs_refinement, nearest_modes, initial_logits)
        lower, upper = np.where(
            needs_refinement, [lower + step * first, lower + step * last], [lower, upper]
        )
    return modes


def _evaluate_kappa_nodes(
    model: HierarchicalModel,
    u: FloatArray,
    step: FloatArray,
    sinh_scale: FloatArray,
    initial_logits: FloatArray,
) -> ConditionalModes:
    """Return the conditional modes at 1/√κ = sinh_scale sinh(u), for nodes `step` apart in u."""
    kappa = (sinh_scale * np.sinh(u)) ** -2
    log_weight = np.log(step * sinh_scale * np.cosh(u) * np.sqrt(model.prior_scale))
    log_weight -= 1.5 * np.log1p(model.prior_scale / kappa)
    logit_mode, curvature = model.find_conditional_modes(initial_logits, kappa)
    log_density = model.compute_log_density(logit_mode[..., None], kappa)[..., 0]
    log_mass = log_weight + log_density - np.log(curvature) / 2
    log_mass_deficit = log_mass.max(axis=1, keepdims=True) - log_mass
    return ConditionalModes(kappa, log_weight, logit_mode, curvature, log_mass_deficit)


def build_sinh_nodes(
    center: FloatArray, scale: FloatArray, lower: FloatArray, upper: FloatArray, node_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return logits from `lower` to `upper`, densest at `center`, and their log weights.

    The nodes are on a new last axis.
    """
    sinh_scale = 2 * scale[..., None]
    start, stop = (
        np.arcsinh(
            (np.clip(bound, -_MAX_ABS_LOGIT, _MAX_ABS_LOGIT) - center)[..., None] / sinh_scale
        )
        for bound in (lower, upper)
    )
    z = start + (stop - start) * np.linspace(0, 1, node_count)
    step = (stop - start) / (node_count - 1)
    growth = np.exp(z)  # One `exp` costs a fifth of `sinh` and `cosh`.
    decay, half_scale = 1 / growth, sinh_scale / 2
    logits = center[..., None] + half_scale * (growth - decay)
    return logits, np.log(step * half_scale * (growth + decay))


def normalize_log_mass(log_mass: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the softmax and the log-sum-exp of `log_mass` over the last axis."""
    maximum = log_mass.max(axis=-1, keepdims=True)
    mass = np.exp(log_mass - maximum)
    total = mass.sum(axis=-1, keepdims=True)
    return mass / total, (maximum + np.log(total))[..., 0]


def compute_rate_moments(
    logits: FloatArray, mass: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return E[μ], E[1 - μ] and Var[μ] over the last axis."""
    rate, complement = scipy.special.expit(logits), scipy.special.expit(-logits)
    mean, mean_complement = (mass * rate).sum(axis=-1), (mass * complement).sum(axis=-1)
    # μ - E[μ], in a form without cancellation near 0 and 1.
    deviation = rate * mean_complement[..., None] - complement * mean[..., None]
    return mean, mean_complement, (mass * deviation**2).sum(axis=-1)


def match_beta_moments(
    mean: FloatArray, complement: FloatArray, variance: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the shapes of the Beta with this `mean` and `variance`; `complement` is 1 - mean."""
    total_concentration = mean * complement / variance - 1
    return mean * total_concentration, complement * total_concentration
