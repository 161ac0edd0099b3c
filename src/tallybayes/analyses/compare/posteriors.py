"""The posterior statistics of each arm, and those of the contrasts of independent arms."""

import numpy as np

from tallybayes.analyses.common.effective_counts import compute_mean_shapes
from tallybayes.analyses.compare.design import ComparisonDesign
from tallybayes.analyses.compare.statistics import (
    ARM_COLUMNS,
    CONTRAST_COLUMNS,
    ComparisonOptions,
    ComparisonStatistics,
)
from tallybayes.numerics.best_arm.probability import compute_p_best_and_loss
from tallybayes.numerics.contrasts.independent import (
    compute_contrast_quantiles,
    compute_p_within_margin,
)
from tallybayes.numerics.hypothesis.offset_lift import convert_to_lifts
from tallybayes.numerics.quantiles.beta import compute_beta_interval
from tallybayes.typing import BoolArray, FloatArray


def initialize_statistics(
    design: ComparisonDesign,
    counts: FloatArray,
    options: ComparisonOptions,
    moments: FloatArray | None = None,
) -> ComparisonStatistics:
    """Allocate the statistics, and fill in each arm's Beta posterior mean and interval.

    Given the units' `moments`, the prior is pseudo-units at the ends of the scale, which stand for
    the rare extreme values that a small sample lacks. Otherwise it adds to the effective `counts`.
    """
    if moments is None:
        shapes = options.prior + counts
    else:
        shapes = compute_mean_shapes(moments + np.append(options.prior, 0)).T
    alpha, beta = shapes[:, 0], shapes[:, 1]
    arm_statistics = np.empty((len(ARM_COLUMNS), len(counts)))
    arm_statistics[0] = alpha / (alpha + beta)
    arm_statistics[1], arm_statistics[2] = compute_beta_interval(
        alpha, beta, options.tail_probability
    )
    contrast_count = design.contrast_indices.shape[1]
    return ComparisonStatistics(
        counts=counts,
        posterior_shapes=shapes,
        arm_statistics=arm_statistics,
        contrast_statistics=np.empty((len(CONTRAST_COLUMNS), contrast_count)),
        p_within_margin=np.zeros(contrast_count),
    )


def compute_independent_statistics(
    design: ComparisonDesign,
    counts: FloatArray,
    options: ComparisonOptions,
    moments: FloatArray | None,
) -> ComparisonStatistics:
    """Return the statistics of independent arms, from the inputs of `initialize_statistics`."""
    statistics = initialize_statistics(design, counts, options, moments)
    tail = options.tail_probability
    shapes = statistics.posterior_shapes.T
    if design.metric.has_categories:  # A proportion has no better direction.
        statistics.arm_statistics[3:] = statistics.contrast_statistics[0] = np.nan
    else:
        # The lowest rate is the highest complement.
        _fill_directional(
            statistics, design, np.where(design.is_lower_better, shapes[::-1], shapes)
        )
    alpha, beta = shapes[0][design.contrast_indices], shapes[1][design.contrast_indices]
    quantiles = statistics.contrast_quantiles
    quantiles[:] = compute_contrast_quantiles(alpha, beta, tail)
    if offset := design.metric.lift_offset:
        quantiles[1] = convert_to_lifts(quantiles[0], alpha, beta, offset)
    if (margin := options.scaled_margin) is not None:
        statistics.p_within_margin[:] = compute_p_within_margin(alpha, beta, margin, tail)
    return statistics


def _fill_directional(
    statistics: ComparisonStatistics, design: ComparisonDesign, shapes: FloatArray
) -> None:
    """Fill in P(best), the expected loss and P(beats baseline), for `shapes` of the gains."""
    pairs = design.contrast_indices.T
    p_best, loss = compute_p_best_and_loss(shapes[0][pairs], shapes[1][pairs])
    statistics.p_beats_baseline[:] = p_best[:, 1]
    if pairs.size == len(design.counts) and design.partition_sizes.max() == 2:
        statistics.p_best[pairs], statistics.expected_loss[pairs] = p_best, loss
    else:
        _fill_best_arm(statistics, design, shapes)
    has_trials = statistics.counts[:, 0] + statistics.counts[:, 1] > 0
    if np.count_nonzero(has_trials) < len(has_trials):
        # The prior alone must not make an arm the best.
        has_any_trials = np.logical_or.reduceat(has_trials, design.partition_offsets)
        statistics.p_best[has_any_trials[design.partition_indices]] = 0
        _fill_best_arm(statistics, design, shapes, has_trials)


def _fill_best_arm(
    statistics: ComparisonStatistics,
    design: ComparisonDesign,
    shapes: FloatArray,
    arm_mask: BoolArray | None = None,
) -> None:
    """Fill in P(best) and the expected loss among the arms in `arm_mask`. Default: all."""
    for _, arm_indices in design.iter_buckets(arm_mask):
        p_best, loss = compute_p_best_and_loss(shapes[0][arm_indices], shapes[1][arm_indices])
        statistics.p_best[arm_indices], statistics.expected_loss[arm_indices] = p_best, loss
