"""A goodness-of-fit test for counts, and intervals for the proportions, valid under any looks.

The null hypothesis is a point, so each Bayes factor is a martingale with mean 1 under it. By
Ville's inequality, it ever reaches 1 / α with probability at most α.
"""

from functools import partial

import numpy as np

from tallybayes.numerics.base.parallel import apply_to_unique_rows, run_in_blocks
from tallybayes.numerics.hypothesis.confidence_sequence import compute_likelihood_interval
from tallybayes.numerics.special.dirichlet import (
    compute_log_bayes_factor,
    compute_log_evidence_ratio,
    sum_other_categories,
)
from tallybayes.numerics.special.stirling import compute_deviance
from tallybayes.typing import FloatArray

_SCALE_COUNT = 8
_SCALE_POWERS = np.linspace(0, 1, _SCALE_COUNT)
_MIN_RELATIVE_DEVIATION = 0.02
_MIN_RELATIVE_LOG = -50.0
_LIMIT_SIGNS = np.array([-1.0, 1])[:, None, None]
_BLOCK_SIZE = 8192  # Counts.


def compute_goodness_of_fit_log_factor(expected: FloatArray, counts: FloatArray) -> FloatArray:
    """Return the log Bayes factor against proportions `expected`, for groups × categories.

    Formula: an equal mixture of Dirichlet(κ expected) against the point null `expected`. κ ranges
             from the category count to where a proportion has a relative standard deviation of 2%.
    Error:   that of `compute_log_bayes_factor`.
    """
    priors, log_factors = _build_mixture_priors(expected), np.empty(len(counts))

    def compute_block(block: slice) -> None:
        log_factors[block] = _compute_log_mean_exp(compute_log_bayes_factor(priors, counts[block]))

    run_in_blocks(compute_block, len(counts), max(_BLOCK_SIZE // len(expected), 1))
    return log_factors


class ProportionEvidence:
    """Each category's count against all the others, for counts of groups × categories.

    Formula: the Bayes factor against a proportion x is the evidence of the two-category mixture
             around `expected`, over the likelihood of x. With two categories, the bounds
             therefore invert the goodness-of-fit test.
    """

    def __init__(self, expected: FloatArray, counts: FloatArray) -> None:
        self._expected, self._counts = expected, counts
        self._trials = counts.sum(axis=1, keepdims=True)
        self._other_counts = self._trials - counts
        if np.count_nonzero(expected != expected[0]):
            self._log_ratios = _compute_pair_log_ratios(expected, counts, self._other_counts)
        else:  # All categories have one prior, and many groups repeat the same counts.
            self._log_ratios = apply_to_unique_rows(
                partial(_compute_pair_log_ratios, expected, category_slice=slice(1)),
                counts.ravel(),
                self._other_counts.ravel(),
            ).reshape(counts.shape)

    def compute_bounds(self, log_thresholds: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return a confidence sequence for each proportion, given one threshold per group.

        Each fails to cover at some look with probability at most exp(-log_threshold).
        """
        max_log_ratios = log_thresholds[:, None] - self._log_ratios
        lower, upper = compute_likelihood_interval(
            self._counts.ravel(), self._other_counts.ravel(), max_log_ratios.ravel()
        )
        return lower.reshape(self._counts.shape), upper.reshape(self._counts.shape)

    def compute_equivalence_log_factor(self, tolerance: float) -> FloatArray:
        """Return each group's largest log threshold at which all bounds are within `tolerance`.

        This is an e-value against "some proportion is off by the relative `tolerance` or more".
        It is a minimum over the categories, so their number needs no correction.
        """
        limits = self._expected * (1 + _LIMIT_SIGNS * tolerance)
        is_possible = limits < 1
        limits = np.where(is_possible, limits, 0.5)
        limit_counts = self._trials * limits
        deviance = compute_deviance(self._counts, limit_counts)
        deviance += compute_deviance(self._other_counts, self._trials * (1 - limits))
        is_inside = _LIMIT_SIGNS * (limit_counts - self._counts) > 0
        log_factors = self._log_ratios + np.where(is_inside, deviance, 0.0)
        return np.where(is_possible, log_factors, np.inf).min(axis=0).min(axis=1)


def _compute_pair_log_ratios(
    expected: FloatArray,
    counts: FloatArray,
    other_counts: FloatArray,
    category_slice: slice = slice(None),
) -> FloatArray:
    """Return the mixture log ratio of each count, whose categories are `category_slice`."""
    proportions = np.array([expected, sum_other_categories(expected)]).T[category_slice]
    priors = _build_mixture_priors(proportions)
    pairs = np.array([counts, other_counts]).reshape(2, -1, len(proportions)).transpose(1, 2, 0)
    log_ratios = np.empty(pairs.shape[:2])

    def compute_block(block: slice) -> None:
        log_ratios[block] = _compute_log_mean_exp(compute_log_evidence_ratio(priors, pairs[block]))

    run_in_blocks(compute_block, len(pairs), max(_BLOCK_SIZE // len(proportions), 1))
    return log_ratios.reshape(counts.shape)


def _build_mixture_priors(expected: FloatArray) -> FloatArray:
    """Return the concentrations, of shape (scale_count, 1, *expected.shape)."""
    category_count = expected.shape[-1]  # Also the smallest concentration.
    mean_odds = np.add.reduce(1 / expected, axis=-1) / category_count - 1
    growth = mean_odds / (_MIN_RELATIVE_DEVIATION**2 * category_count)
    concentrations = category_count * np.power.outer(growth, _SCALE_POWERS).T
    return concentrations[:, None, ..., None] * expected


def _compute_log_mean_exp(log_values: FloatArray) -> FloatArray:
    """Return the log of the mean over the first axis, whose elements are the mixture's scales."""
    maximum = log_values.max(axis=0)
    # The clamp avoids the slow underflow path of `exp`.
    relative_values = np.exp(np.maximum(log_values - maximum, _MIN_RELATIVE_LOG))
    return np.asarray(maximum + np.log(np.add.reduce(relative_values) / _SCALE_COUNT))
