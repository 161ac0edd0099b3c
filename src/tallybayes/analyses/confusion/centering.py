"""Class means under a prior that is centered on the group's average class.

A prior centered on 1/2 biases the means of all small classes in the same direction. The intervals
keep that prior, so that they also cover an atypical class.
"""

from collections.abc import Callable

import numpy as np

from tallybayes.analyses.common.effective_counts import divide_or_zero
from tallybayes.analyses.confusion.matrix import ConfusionMatrices
from tallybayes.typing import FloatArray


def average_proportions(
    matrices: ConfusionMatrices, correct: FloatArray, errors: FloatArray, prior: FloatArray
) -> FloatArray:
    """Return each group's average proportion, weighted by the data's share of each posterior."""
    totals = correct + errors + prior.sum()
    return divide_or_zero(
        matrices.sum_by_group(correct / totals), matrices.sum_by_group((correct + errors) / totals)
    )


def center_class_means(
    matrices: ConfusionMatrices,
    summary: FloatArray,
    compute_means: Callable[[FloatArray], FloatArray],
    prior: FloatArray,
    group_targets: FloatArray,
) -> FloatArray:
    """Return `summary`, of [mle, mean, lower, upper] × classes, with centered means.

    `compute_means` maps a prior to the classes' posterior means.

    Formula: interpolate between the priors whose pseudocounts are all wrong and all correct, so
             that each group's means average to its target. With K classes, a mean moves the
             fraction 1 - 2/K of the way there, and so not at all for a binary classifier.
    """
    mle, mean, lower, upper = summary
    all_correct, all_wrong = map(compute_means, np.eye(2) * prior.sum())
    weights = divide_or_zero(
        group_targets - matrices.average_by_group(all_wrong),
        matrices.average_by_group(all_correct - all_wrong),
    ).clip(0, 1)
    centered = all_wrong + weights[matrices.class_groups] * (all_correct - all_wrong)
    fractions = np.maximum(1 - 2 / np.bincount(matrices.class_groups), 0)
    mean = mean + fractions[matrices.class_groups] * (centered - mean)
    return np.array([mle, mean, np.minimum(lower, mean), np.maximum(upper, mean)])
