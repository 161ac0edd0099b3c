"""Effective counts: the successes and failures of independent trials with the same information.

A unit is a trial or a cluster, and has a value v in [0, 1]. The moments of a set of units are
[Σv, Σ(1 - v), Σv(1 - v)] on the last axis. They add over disjoint sets, and for single trials they
are the successes, the failures and 0.
"""

import numpy as np

from tallybayes.analyses.common.reductions import MEAN_REDUCTION, Reduction
from tallybayes.analyses.common.scores import Scores
from tallybayes.data.model.histograms import CountHistogram
from tallybayes.data.model.weights import WeightSums
from tallybayes.numerics.base.ragged import find_run_offsets
from tallybayes.typing import BoolArray, FloatArray, IntArray

_MIN_VARIANCE_FRACTION = 1e-15  # Below this, the variance is rounding error.
_WEIGHT_SHRINKAGE_ROWS = 10
_MIN_WEIGHT_VARIANCE_RATIO = 1.1  # A smaller ratio widens an interval by less than 5%.


def compute_unit_moments(
    counts: IntArray | FloatArray,
    clusters: CountHistogram | None,
    scores: Scores | None = None,
    reduction: Reduction = MEAN_REDUCTION,
) -> FloatArray:
    """Return the moments of each group's units, of shape (group_count, 3).

    The units are the trials in `counts`, or else `clusters`, with the values of
    `compute_unit_values`.
    """
    if clusters is None and scores is not None:
        return np.asarray(counts @ compute_moment_terms(scores.scaled_values).T)
    moments = np.zeros((len(counts), 3))
    if clusters is None:
        moments[:, :2] = counts
        return moments
    values = compute_unit_values(clusters.counts, scores, reduction)
    for index, terms in enumerate(compute_moment_terms(values)):
        weights = terms * clusters.multiplicities
        moments[:, index] = np.bincount(clusters.group_indices, weights, len(counts))
    return moments


def compute_unit_values(
    counts: IntArray | FloatArray, scores: Scores | None, reduction: Reduction
) -> FloatArray:
    """Return each unit's mean scaled score, or else its reduced outcome. Categories are last."""
    if scores is None:
        return reduction.compute_values(counts)
    return divide_or_zero(counts @ scores.scaled_values, counts.sum(axis=-1))


def compute_weighted_counts(weights: WeightSums) -> FloatArray:
    """Return counts with the weighted proportions, and each group's effective trials.

    Formula: Kish's (Σw)² / Σw², divided by `compute_weight_variance_ratios`.
    """
    squared_sums = weights.squared_sums.sum(axis=1) * compute_weight_variance_ratios(weights)
    return weights.sums * divide_or_zero(weights.sums.sum(axis=1), squared_sums)[:, None]


def compute_weight_variance_ratios(weights: WeightSums) -> FloatArray:
    """Return each group's variance over Kish's, which assumes weights unrelated to the outcome.

    Formula: a proportion p has the linearized variance Σw²(y - p)² / (Σw)². If its rows hold the
             fraction q of Σw², the ratio is q (1 - p) / p + (1 - q) p / (1 - p). The result is the
             largest of any category, and at least 1. The excess of a category with few rows is
             mostly noise, and is shrunk.
    """
    shares, squared_shares = (
        divide_or_zero(sums, sums.sum(axis=1, keepdims=True))
        for sums in (weights.sums, weights.squared_sums)
    )
    excess = divide_or_zero((squared_shares - shares) * (1 - 2 * shares), shares * (1 - shares))
    row_counts = divide_or_zero(weights.sums**2, weights.squared_sums)
    excess *= row_counts / (row_counts + _WEIGHT_SHRINKAGE_ROWS)
    ratios = 1 + excess.max(axis=1, initial=0)
    return np.where(ratios > _MIN_WEIGHT_VARIANCE_RATIO, ratios, 1)


def normalize_moments(sums: FloatArray) -> FloatArray:
    """Return the moments of `sums`, which are moments, or weighted moments followed by Σw².

    The weighted form adds over disjoint sets, and its normalized form does not.
    """
    if sums.shape[-1] == 3:
        return sums
    return sums[..., :3] * divide_or_zero(sums[..., 0] + sums[..., 1], sums[..., 3])[..., None]


def compute_moment_terms(values: FloatArray) -> FloatArray:
    """Return v, 1 - v and v (1 - v) on a new first axis."""
    return np.array([values, 1 - values, values * (1 - values)])


def count_units(moments: FloatArray) -> IntArray:
    """Return the number of units in unweighted `moments`."""
    return np.rint(moments[..., 0] + moments[..., 1]).astype(np.int64)


def compute_trials_per_unit(moments: FloatArray) -> FloatArray:
    """Return the effective trials per unit: 1 for binary values, and more for less variable ones.

    Formula: m (1 - m) / s² for K units with mean m. The variance s² = (K var(v) + m (1 - m)) /
             (K + 1) includes one binary pseudo-unit, so that a few equal values prove little.
    """
    successes, failures, spread = moments[..., 0], moments[..., 1], moments[..., 2]
    unit_count = successes + failures
    explained = np.minimum(divide_or_zero(spread * unit_count, successes * failures), 1)
    return np.asarray((unit_count + 1) / (unit_count * (1 - explained) + 1))


def compute_effective_counts(moments: FloatArray) -> FloatArray:
    """Return the effective successes and failures, on the last axis."""
    if not np.count_nonzero(moments[..., 2]):
        return moments[..., :2]
    return moments[..., :2] * compute_trials_per_unit(moments)[..., None]


def compute_mean_shapes(moments: FloatArray) -> FloatArray:
    """Return the Beta shapes of the mean as 2 × rows, from rows × 3 moments that include the prior.

    Formula: for total concentration A, and values with mean m and variance s², the mean has the
             variance s² / (A + 1). The Beta's shapes thus sum to (A + 1) m (1 - m) / s² - 1.
    """
    successes, failures, spread = moments.T
    total = successes + failures
    explained = np.minimum(spread * total / (successes * failures), 1 - _MIN_VARIANCE_FRACTION)
    return np.asarray(moments.T[:2] * (1 + explained / total) / (1 - explained))


def compute_pooling_scales(moments: FloatArray) -> FloatArray:
    """Return the factor, at most 1, on the effective counts of arms that are tested together.

    A small sample of skewed values often lacks the large ones, so its mean and its variance are
    both too low. Each arm on the first axis is therefore given at least the pooled variability.
    """
    pooled = compute_trials_per_unit(moments.sum(axis=0))
    return np.minimum(pooled / compute_trials_per_unit(moments), 1)


def average_strata(partitions: IntArray, moments: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Return each arm's moments under common stratum weights, and a mask of the strata used.

    Formula: a stratum with units from every non-empty arm has weight w ∝ 1 / Σ(1/n), summed over
             the arms' units n. An arm has its w-weighted moments per unit, and 1 / Σ(w²/n) units.

    Args:
        partitions: Each stratum's partition index, in ascending order.
        moments: Of shape (stratum_count, arm_count, 3).
    """
    units = moments[..., 0] + moments[..., 1]
    reciprocals = divide_or_zero(1, units)
    is_arm_empty = (sum_by_partition(units, partitions) == 0)[partitions]
    is_complete = ((units > 0) | is_arm_empty).all(axis=1) & units.any(axis=1)
    weights = divide_or_zero(1, reciprocals.sum(axis=1) * is_complete)[:, None]
    variances = sum_by_partition(weights**2 * reciprocals, partitions)
    scales = divide_or_zero(sum_by_partition(weights, partitions), variances)
    weighted_means = sum_by_partition(moments * (weights * reciprocals)[..., None], partitions)
    return weighted_means * scales[..., None], is_complete


def sum_by_partition(values: IntArray | FloatArray, partitions: IntArray) -> FloatArray:
    """Sum `values` over the runs of `partitions`, which holds every index in ascending order."""
    return np.add.reduceat(values, find_run_offsets(partitions)[:-1])


def divide_or_zero(
    numerator: float | FloatArray | IntArray, denominator: FloatArray | IntArray
) -> FloatArray:
    """Return `numerator / denominator` where `denominator` is positive, and 0 elsewhere."""
    quotient = np.zeros(np.broadcast(numerator, denominator).shape)
    return np.divide(numerator, denominator, out=quotient, where=denominator > 0)
