"""Approximate P(best) for thousands of Beta arms, from a few hundred representative arms.

Formula: find a threshold that the maximum exceeds with probability near 1. An arm with negligible
         tail mass above it gets 0. Arms far below it are binned by the size and slope of their
         tails. Each bin is integrated as one arm, and its P(best) is divided among its members in
         proportion to their tail masses.
Error:   below 1e-3, absolute. For a binned arm, the relative error is usually below 0.1.
"""

import numpy as np
import scipy

from tallybayes.numerics.base.parallel import run_in_blocks
from tallybayes.numerics.base.ragged import compute_row_indices, group_equal_rows
from tallybayes.numerics.best_arm.probability import compute_p_best_with_multiplicities
from tallybayes.numerics.special.logit_beta import (
    compute_relative_log_density,
    compute_truncation_offsets,
)
from tallybayes.numerics.special.stirling import HALF_LOG_TAU
from tallybayes.typing import BoolArray, FloatArray, IntArray

_MAX_UNBINNED_ARMS = 512  # Up to this count, binning saves no time.
_THRESHOLD_NEGATIVE_LOG_CDF = 10.0  # P(maximum < threshold) is at most exp(-10).
_MEDIAN_NEGATIVE_LOG_CDF = 0.7  # About log 2: tails are compared near the median of the maximum.
_MAX_Z_SCORE = 30.0  # Prevents underflow of the tail mass.
_MAX_DROPPED_MASS = 1e-3  # Expected number of dropped arms that exceed the threshold.
_BINNING_Z_THRESHOLD = 2.5  # Arms this many standard deviations below the threshold are binned.
_BINS_PER_Z_SCORE = 6
_BINS_PER_LOG_DISTANCE = 20
_PANEL_SCALE = 4.0  # The quadrature's error stays far below that of the binning.
_MAX_ITERATIONS = 60


def approximate_p_best(a: FloatArray, b: FloatArray, multiplicities: IntArray) -> FloatArray:
    """Return P(best) in one partition, where arm i is one of `multiplicities[i]` identical arms."""
    if len(a) <= _MAX_UNBINNED_ARMS:
        return compute_p_best_with_multiplicities(a, b, multiplicities)
    candidates, threshold, median = _find_threshold(a, b, multiplicities)
    p_best = np.zeros(len(a))
    a, b, multiplicities = a[candidates], b[candidates], multiplicities[candidates]
    mode = np.log(a / b)
    distance = median - mode
    z_scores = np.minimum(_compute_z_scores(a, b, distance), _MAX_Z_SCORE)
    is_binned = _compute_z_scores(a, b, threshold - mode) > _BINNING_Z_THRESHOLD
    order, offsets = _assign_bins(z_scores, distance, is_binned)
    bin_indices, representatives = np.empty_like(order), order[(offsets[:-1] + offsets[1:]) // 2]
    bin_indices[order] = compute_row_indices(offsets)
    tail_mass = scipy.special.ndtr(-z_scores)
    relative_mass = tail_mass / tail_mass[representatives][bin_indices]
    bin_multiplicities = np.bincount(bin_indices, relative_mass * multiplicities).astype(np.float64)
    bin_p_best = compute_p_best_with_multiplicities(
        a[representatives], b[representatives], bin_multiplicities, _PANEL_SCALE
    )
    p_best[candidates] = relative_mass * bin_p_best[bin_indices]
    return p_best


def _assign_bins(
    z_scores: FloatArray, distance: FloatArray, is_binned: BoolArray
) -> tuple[IntArray, IntArray]:
    """Return arm indices sorted by bin, and the bin offsets. An unbinned arm has its own bin."""
    z_bins, distance_bins = np.zeros(len(z_scores), dtype=np.int64), np.arange(len(z_scores))
    z_bins[is_binned] = z_scores[is_binned] * _BINS_PER_Z_SCORE
    log_distance = np.log(distance[is_binned])
    distance_bins[is_binned] = (log_distance - log_distance.min(initial=0)) * _BINS_PER_LOG_DISTANCE
    return group_equal_rows(z_bins, distance_bins)


def _compute_z_scores(a: FloatArray, b: FloatArray, distance: FloatArray) -> FloatArray:
    """Return the signed z with -z²/2 equal to the relative log density at mode + `distance`."""
    z_scores = np.empty(len(a))

    def compute_block(block: slice) -> None:
        relative_log_density = compute_relative_log_density(a[block], b[block], distance[block])
        np.copysign(np.sqrt(2 * abs(relative_log_density)), distance[block], out=z_scores[block])

    run_in_blocks(compute_block, len(a))
    return z_scores


def _find_possible_candidates(a: FloatArray, b: FloatArray, logit: float, max_z: float) -> IntArray:
    """Return the arms whose z-score at `logit` may be below `max_z`, without any logarithm.

    Formula: z²/2 is n = a + b times the divergence of the rate x from m = a / n. For x > m, that
             is at least (x - m)² / 2v, where v = min(x, 1/4, 1 - m) bounds t (1 - t) on [m, x].
    """
    rate, complement = scipy.special.expit([logit, -logit])
    is_possible = np.empty(len(a), dtype=bool)

    def compute_block(block: slice) -> None:
        variance = np.minimum((a[block] + b[block]) * min(rate, 0.25), b[block])
        is_possible[block] = b[block] * rate - a[block] * complement < max_z * np.sqrt(variance)

    run_in_blocks(compute_block, len(a))
    return np.flatnonzero(is_possible)


def _find_threshold(
    a: FloatArray, b: FloatArray, multiplicities: IntArray
) -> tuple[IntArray, float, float]:
    """Return the candidate arms, and a lower bound and approximate median of the maximum logit.

    The maximum is below a threshold with probability exp(-negative_log_cdf). Newton's method is
    applied to log(negative_log_cdf), with bisection when a step leaves the bracket.
    """
    top_arm = (a / b).argmax()
    threshold, upper = np.log(a[top_arm] / b[top_arm]), np.inf
    lower_offset, _ = compute_truncation_offsets(
        a[top_arm], b[top_arm], _THRESHOLD_NEGATIVE_LOG_CDF
    )
    lower = threshold - lower_offset
    max_z = -scipy.special.ndtri(_MAX_DROPPED_MASS / multiplicities.sum())
    candidates = _find_possible_candidates(a, b, lower, max_z)
    a, b, multiplicities = a[candidates], b[candidates], multiplicities[candidates]
    mode = np.log(a / b)
    for _ in range(_MAX_ITERATIONS):
        z = _compute_z_scores(a, b, threshold - mode)
        retained = np.flatnonzero(z < max_z)
        z, weights = z[retained], multiplicities[retained]
        log_cdf = scipy.special.log_ndtr(z)
        negative_log_cdf = max(-(weights * log_cdf).sum(), 1e-300)
        z_slopes = abs(z) / np.maximum(abs(threshold - mode[retained]), 1e-300)
        total_hazard = (weights * z_slopes * np.exp(-z * z / 2 - log_cdf - HALF_LOG_TAU)).sum()
        decay_rate = total_hazard / negative_log_cdf
        if negative_log_cdf < _THRESHOLD_NEGATIVE_LOG_CDF:
            upper = threshold
        else:
            lower, candidates, multiplicities = threshold, candidates[retained], weights
            a, b, mode = a[retained], b[retained], mode[retained]
            if negative_log_cdf < 3 * _THRESHOLD_NEGATIVE_LOG_CDF:
                median = lower + np.log(negative_log_cdf / _MEDIAN_NEGATIVE_LOG_CDF) / decay_rate
                return candidates, lower, median
        residual = np.log(negative_log_cdf / (2 * _THRESHOLD_NEGATIVE_LOG_CDF))
        threshold += residual / max(decay_rate, 1e-300)
        threshold = threshold if lower < threshold < upper else (lower + upper) / 2
    return candidates, lower, lower
