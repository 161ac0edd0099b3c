"""P(best) and expected loss of independent Beta arms; selects the method.

Public functions take shapes `a` and `b` with arms on the last axis, after any batch shape. The
arms that are compared with each other form a partition.

Formula: with p the probabilities of being best and m the means, the expected loss of arm i is
         Σ_j p_j (m_j - m_i) plus an overlap term common to all arms: the sum over j and k ≠ j of
         ∫ f_j f_k Π F / (a_j + b_j), with densities on the logit scale and the product over the
         other arms. It follows from integration by parts, since (x - m_j) f_j is a derivative.
Range:   shapes from 0.01 to 1e12; from one arm to millions.
Error:   P(best) below 1e-9, absolute; losses below 1e-8 of the largest loss in the partition.
"""

import numpy as np

from tallybayes.numerics.base.parallel import apply_to_unique_rows, run_in_blocks
from tallybayes.numerics.base.ragged import find_run_offsets
from tallybayes.numerics.best_arm.adaptive_quadrature import (
    ArmParameters,
    compute_integration_bounds,
    integrate_adaptive_panels,
)
from tallybayes.numerics.best_arm.two_arm_series import sum_two_arm_series
from tallybayes.numerics.best_arm.uniform_grid import (
    GRID_SIZES,
    MAX_UNIFORM_GRID_ARMS,
    compute_grid_requirements,
    integrate_uniform_grid,
)
from tallybayes.typing import FloatArray, IntArray

_MAX_SERIES_PAIRS = 3
_UNIFORM_GRID_BLOCK_SIZE = 49152  # Arms × nodes × partitions that fit in cache.
_ADAPTIVE_BLOCK_SIZE = 1024  # Arms × partitions.


def compute_p_best(a: FloatArray, b: FloatArray, panel_scale: float = 1.0) -> FloatArray:
    """Return the probability that each arm has the highest rate.

    `panel_scale` is that of `integrate_adaptive_panels`.
    """
    if (results := _try_two_arm_series(a, b)) is not None:
        return results[0]
    p_best, _ = _integrate_arms(_move_arms_first(a), _move_arms_first(b), panel_scale)
    return p_best.T.reshape(a.shape)


def compute_expected_loss(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return E[max_j rate_j - rate_i] for each arm i."""
    return compute_p_best_and_loss(a, b)[1]


def compute_p_best_and_loss(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return P(best) and the expected loss from a single integration."""
    if (results := _try_two_arm_series(a, b)) is not None:
        return results[0], results[1]
    shape, a, b = a.shape, _move_arms_first(a), _move_arms_first(b)
    p_best, overlap = _integrate_arms(a, b)
    best_index = p_best.argmax(axis=0), np.arange(a.shape[1])
    a_best, b_best = a[best_index], b[best_index]
    # Subtracting the means directly would cancel for rates near 1.
    mean_difference = (a * b_best - a_best * b) / ((a + b) * (a_best + b_best))
    losses = np.maximum((p_best * mean_difference).sum(axis=0) + overlap - mean_difference, 0)
    return p_best.T.reshape(shape), losses.T.reshape(shape)


def compute_p_best_with_multiplicities(
    a: FloatArray, b: FloatArray, multiplicities: FloatArray | IntArray, panel_scale: float = 1.0
) -> FloatArray:
    """Return P(best) in one partition, where arm i is one of `multiplicities[i]` identical arms."""
    a, b, weights = a[:, None], b[:, None], multiplicities[:, None].astype(np.float64)
    lower_bound, upper = compute_integration_bounds(a, b, weights.sum())
    arms = ArmParameters(a, b, upper, weights)
    return _integrate_unique_arms(arms, lower_bound, panel_scale)[0][:, 0]


def _try_two_arm_series(a: FloatArray, b: FloatArray) -> FloatArray | None:
    """Return [P(best), expected loss] for a few pairs of arms, or None if it does not apply."""
    if a.shape[-1] != 2 or a.size > 2 * _MAX_SERIES_PAIRS:
        return None
    p_best: list[float] = []
    losses: list[float] = []
    for (a1, a2), (b1, b2) in zip(
        a.reshape(-1, 2).tolist(), b.reshape(-1, 2).tolist(), strict=True
    ):
        if (series := sum_two_arm_series(a1, b1, a2, b2)) is None:
            return None
        p1, p2, density_product = series
        n1, n2 = a1 + b1, a2 + b2
        overlap, difference = density_product * (1 / n1 + 1 / n2), (a2 * b1 - a1 * b2) / (n1 * n2)
        p_best += p1, p2
        losses += max(overlap + p2 * difference, 0.0), max(overlap - p1 * difference, 0.0)
    return np.array(p_best + losses).reshape(2, *a.shape)


def _move_arms_first(shapes: FloatArray) -> FloatArray:
    """Return `shapes` as a contiguous array of arms × partitions."""
    return np.ascontiguousarray(shapes.reshape(-1, shapes.shape[-1]).T)


def _integrate_arms(
    a: FloatArray, b: FloatArray, panel_scale: float = 1.0
) -> tuple[FloatArray, FloatArray]:
    """Return P(best) for arms × partitions, and the overlap term of each partition."""
    if len(a) == 1 or not a.size:
        return np.ones(a.shape), np.zeros(a.shape[1])
    if len(a) > MAX_UNIFORM_GRID_ARMS:
        return _integrate_adaptively(a, b, panel_scale)
    if a.shape[1] == 1:
        return _integrate_by_grid_size(a, b)

    def integrate_unique_partitions(*shapes: FloatArray) -> FloatArray:
        return np.vstack(_integrate_by_grid_size(*np.reshape(shapes, (2, len(a), -1))))

    integrals = apply_to_unique_rows(integrate_unique_partitions, *a, *b)
    return integrals[:-1], integrals[-1]


def _integrate_by_grid_size(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Integrate each partition on the smallest sufficient uniform grid, or else adaptively."""
    min_node_counts, start, length = compute_grid_requirements(a, b)
    size_indices = GRID_SIZES.searchsorted(min_node_counts)
    if len(size_indices) == 1 and size_indices[0] < len(GRID_SIZES):
        return integrate_uniform_grid(a, b, start, length, int(GRID_SIZES[size_indices[0]]))
    p_best, overlap = np.empty(a.shape), np.empty(len(size_indices))
    for size_index in np.flatnonzero(np.bincount(size_indices)):
        selected = np.flatnonzero(size_indices == size_index)
        if size_index == len(GRID_SIZES):
            p_best[:, selected], overlap[selected] = _integrate_adaptively(
                a[:, selected], b[:, selected]
            )
            continue
        node_count = int(GRID_SIZES[size_index])
        block_size = _UNIFORM_GRID_BLOCK_SIZE // (node_count * len(a))
        for block_start in range(0, len(selected), block_size):
            block = selected[block_start : block_start + block_size]
            shapes = a.take(block, axis=1), b.take(block, axis=1)
            p_best[:, block], overlap[block] = integrate_uniform_grid(
                *shapes, start[block], length[block], node_count
            )
    return p_best, overlap


def _integrate_adaptively(
    a: FloatArray, b: FloatArray, panel_scale: float = 1.0
) -> tuple[FloatArray, FloatArray]:
    """Integrate blocks of partitions on adaptive panels, in parallel."""
    lower_bound, upper = compute_integration_bounds(a, b, len(a))
    p_best, overlap = np.empty(a.shape), np.empty(len(lower_bound))
    block_size = max(_ADAPTIVE_BLOCK_SIZE // len(a), 1)

    def integrate_block(block: slice) -> None:
        arrays = [np.ascontiguousarray(array[:, block]) for array in (a, b, upper)]
        arms = ArmParameters(arrays[0], arrays[1], arrays[2], np.ones(arrays[0].shape))
        integrate = _integrate_unique_arms if block_size == 1 else integrate_adaptive_panels
        p_best[:, block], overlap[block] = integrate(arms, lower_bound[block], panel_scale)

    run_in_blocks(integrate_block, len(lower_bound), block_size)
    return p_best, overlap


def _integrate_unique_arms(
    arms: ArmParameters, lower_bound: FloatArray, panel_scale: float = 1.0
) -> tuple[FloatArray, FloatArray]:
    """Integrate one partition, merging identical arms and omitting those below `lower_bound`."""
    upper = arms.upper[:, 0]
    candidates = np.flatnonzero(upper > lower_bound)
    order = candidates[np.argsort(-upper[candidates])]
    a, b = arms.a[order], arms.b[order]
    offsets = find_run_offsets(a[:, 0], b[:, 0])[:-1]
    multiplicities = np.add.reduceat(arms.multiplicities[order], offsets)
    unique_arms = ArmParameters(a[offsets], b[offsets], arms.upper[order[offsets]], multiplicities)
    unique_p_best, overlap = integrate_adaptive_panels(unique_arms, lower_bound, panel_scale)
    p_best = np.zeros(arms.a.shape)
    p_best[order] = np.repeat(unique_p_best, np.diff(offsets, append=len(order)), axis=0)
    return p_best, overlap
