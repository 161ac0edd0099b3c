"""The posteriors of accuracy, precision, recall, F1 and macro F1.

Each summary is [mle, mean, lower, upper] × rows. `prior` holds the pseudocounts of a correct
and of a wrong prediction, for each metric separately, so it does not grow with the class count.
"""

import numpy as np

from tallybayes.analyses.common.effective_counts import divide_or_zero
from tallybayes.analyses.confusion.matrix import ConfusionMatrices
from tallybayes.numerics.quantiles.beta import compute_beta_interval
from tallybayes.typing import FloatArray

_SERIES_TERM_COUNT = 54  # Each term is at most half the previous one.


def compute_proportion_mean(
    correct: FloatArray, errors: FloatArray, prior: FloatArray
) -> FloatArray:
    """Return the mean of B ~ Beta(correct + prior[0], errors + prior[1])."""
    return np.asarray((correct + prior[0]) / (correct + errors + prior.sum()))


def compute_f1_mean(correct: FloatArray, errors: FloatArray, prior: FloatArray) -> FloatArray:
    """Return the mean of F1 = 2B / (1 + B).

    Formula: F1 = 1 - Σₖ ((1 - B) / 2)ᵏ over k ≥ 1, and the moments of a Beta are products.
    """
    return 1 - _sum_moment_series(errors + prior[1], correct + errors + prior.sum(), 1)


def summarize_proportion(
    correct: FloatArray, errors: FloatArray, prior: FloatArray, tail: float
) -> FloatArray:
    """Summarize Beta(correct + prior[0], errors + prior[1]). Without trials, `mle` is 0."""
    mle = divide_or_zero(correct, correct + errors)
    bounds = compute_beta_interval(correct + prior[0], errors + prior[1], tail)
    return np.array([mle, compute_proportion_mean(correct, errors, prior), *bounds])


def summarize_f1(
    correct: FloatArray, errors: FloatArray, prior: FloatArray, tail: float
) -> FloatArray:
    """Summarize F1 = 2B / (1 + B), where B is the proportion of `correct` against `errors`."""
    proportions = summarize_proportion(correct, errors, prior, tail)
    summary = 2 * proportions / (1 + proportions)
    summary[1] = compute_f1_mean(correct, errors, prior)
    return summary


def summarize_macro_f1(matrices: ConfusionMatrices, prior: FloatArray, tail: float) -> FloatArray:
    """Summarize each group's mean F1 as a proportion, with an effective number of trials.

    Averaging the classes' posteriors instead would keep the bias of their priors, whereas the
    standard error falls with the number of classes.

    Formula: the trials are m(1 - m) / v, for the mean m and the delta-method variance v, both at
             the classes' posterior counts, and at most the number of predictions. A cell off the
             diagonal lowers two classes' F1, which gives their covariance.
             The observed mean is nearly unbiased if the class sizes are
             fixed, but too low if they are random. The F1 series, with unbiased estimates of the
             powers of 1 - B, corrects that. The data does not tell the design, so the interval
             spans both posteriors, and the mean is their average.
    """
    correct, false_positives, false_negatives = matrices.class_counts
    errors = false_positives + false_negatives
    mle = matrices.average_by_group(2 * correct / (2 * correct + errors))
    alpha, beta = correct + prior[0], errors + prior[1]
    denominator = 2 * alpha + beta
    error_slopes = 2 * alpha / denominator**2
    variances = alpha * (2 * beta / denominator**2) ** 2 + beta * error_slopes**2
    cell_terms = matrices.counts * (matrices.actual != matrices.predicted)
    cell_terms *= error_slopes[matrices.predicted]
    variances += 2 * error_slopes * matrices.sum_by_class(matrices.actual, cell_terms)
    variance = matrices.average_by_group(variances) / np.bincount(matrices.class_groups)
    smoothed_mean = matrices.average_by_group(2 * alpha / denominator)
    trials = smoothed_mean * matrices.average_by_group(beta / denominator) / variance
    trials = np.minimum(trials, matrices.sum_by_group(correct + false_negatives))

    corrected = matrices.average_by_group(1 - _sum_moment_series(errors, correct + errors, -1))
    fixed_design, random_design = (
        summarize_proportion(trials * center, trials * (1 - center), prior, tail)
        for center in (mle, corrected)
    )
    return np.array(
        [mle, (fixed_design[1] + random_design[1]) / 2, fixed_design[2], random_design[3]]
    )


def _sum_moment_series(errors: FloatArray, trials: FloatArray, increment: int) -> FloatArray:
    """Return Σₖ 2⁻ᵏ Πⱼ (errors + j increment) / (trials + j increment), over 0 ≤ j < k."""
    term, total = np.ones(len(errors)), np.zeros(len(errors))
    for offset in range(0, increment * _SERIES_TERM_COUNT, increment):
        numerator = errors + offset
        term *= np.divide(
            numerator, 2 * (trials + offset), out=np.zeros(len(term)), where=numerator > 0
        )
        total += term
    return total
