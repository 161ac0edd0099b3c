"""Overdispersion: counts that vary more between rows or strata than independent trials would.

Formula: trials of one cell have correlation ρ, so a cell of n trials has 1 + ρ (n - 1) times the
         binomial variance (Williams' model). Pearson's χ² gives a moment estimate of ρ for each
         partition. The counts are divided only if χ² is significant, but every verdict must also
         pass Student's t-test with the estimate, because few cells rarely make χ² significant.
"""

from typing import NamedTuple, Self

import numpy as np
lazy import scipy

from tallybayes.analyses.common.effective_counts import (
    compute_trials_per_unit,
    compute_unit_moments,
    divide_or_zero,
    sum_by_partition,
)
from tallybayes.analyses.compare.design import ComparisonDesign
from tallybayes.analyses.compare.statistics import ComparisonOptions
from tallybayes.data.model.histograms import CountHistogram
from tallybayes.numerics.hypothesis.decisions import StoppingRule, VarianceEstimates
from tallybayes.typing import BoolArray, FloatArray, IntArray

_SIGNIFICANCE_LEVEL = 0.01
_MAX_LOGIT_NOISE = 0.5
"""The largest standard deviation of a cell's logit that the t-test assumes beyond the estimate."""
_MAX_OPEN_LOGIT_NOISE = 0.2  # The open design multiplies it by a larger critical value.
_MIN_DISPERSION = 1.1  # A smaller dispersion widens an interval by less than 5%.
_MIN_DEGREES_OF_FREEDOM = 2  # Of the Student correction, which is 42-fold at 1.
_MAX_FIT_ITERATIONS = 50
_FIT_TOLERANCE = 1e-3  # In standard deviations of a marginal count.


class PearsonSums(NamedTuple):
    """Sums over each arm's cells. Every field has one element per arm."""

    chi_square: FloatArray
    degrees_of_freedom: FloatArray
    variance: FloatArray
    """The null variance of χ², with Haldane's correction for rare events."""
    correlation_slope: FloatArray
    """The derivative of the expectation of χ² with respect to ρ."""
    trials: FloatArray
    squared_trials: FloatArray

    @classmethod
    def from_cells(
        cls, counts: FloatArray | IntArray, fitted: FloatArray, residual_fractions: FloatArray
    ) -> Self:
        """Return each cell's terms. `residual_fractions` is 1 minus the cell's leverage."""
        trials = counts.sum(axis=-1, dtype=np.float64)
        precisions = divide_or_zero(trials, fitted.prod(axis=-1)) * (residual_fractions > 1e-9)
        fractions = residual_fractions * (precisions > 0)
        excess_variance = np.maximum(precisions - divide_or_zero(6, trials), 0)
        return cls(
            (counts[..., 0] - fitted[..., 0]) ** 2 * precisions,
            fractions,
            2 * fractions + excess_variance,
            fractions * (trials - 1),
            trials,
            trials * trials,
        )


class Dispersion(NamedTuple):
    """The dispersion of a comparison. Every field has one element per arm."""

    ratios: FloatArray
    """The χ² per degree of freedom of the arm's partition, or 0 where it is not significant."""
    divisors: FloatArray
    """The factor by which the effective counts are divided."""
    scaled_terms: FloatArray
    offsets: FloatArray
    """With `scaled_terms`, the terms of 1 + ρ (n - 1), significant or not. 0 if unmeasured."""
    degrees_of_freedom: FloatArray
    cell_sizes: FloatArray
    """The size-weighted mean number of trials in a cell."""

    @classmethod
    def from_design(cls, design: ComparisonDesign) -> Self:
        """Return the dispersion of independent trials."""
        zeros, ones = np.zeros(len(design.counts)), np.ones(len(design.counts))
        return cls(zeros, ones, zeros, zeros, ones, ones)

    def select_partitions(
        self, mask: BoolArray, other: Dispersion | None, design: ComparisonDesign
    ) -> Dispersion:
        """Return this dispersion for the partitions in `mask`, and else `other` or none."""
        other = other or Dispersion.from_design(design)
        return Dispersion._make(np.where(mask[design.partition_indices], self, other))

    def compute_contrast_variances(
        self, counts: FloatArray, design: ComparisonDesign, stopping_rule: StoppingRule
    ) -> VarianceEstimates:
        """Return the input of the t-test, for effective `counts` that are already divided."""
        trials, contrasts = counts.sum(axis=1), design.contrast_indices
        trial_variances = divide_or_zero(counts.prod(axis=1), trials * trials)
        max_noise = _MAX_OPEN_LOGIT_NOISE if stopping_rule.is_open else _MAX_LOGIT_NOISE
        max_factors = 1 + max_noise**2 * trial_variances * (self.cell_sizes - 1)
        max_ratios = np.clip(self.scaled_terms + self.offsets, 1, self.cell_sizes) * max_factors
        arm_terms = np.array([self.scaled_terms, self.offsets, max_ratios]) / self.divisors
        # An arm's part of the contrast's variance is proportional to the other arm's trials.
        weights = divide_or_zero(trials[contrasts[::-1]], trials[contrasts].sum(axis=0))
        terms = (arm_terms[:, contrasts] * weights).sum(axis=1)
        return VarianceEstimates._make([*terms, self.degrees_of_freedom[contrasts[1]]])


def estimate_dispersion(
    sums: PearsonSums, design: ComparisonDesign, options: ComparisonOptions
) -> Dispersion:
    """Return the dispersion. The divisors turn the normal quantile into Student's."""
    chi_square, freedom, variance, slope = np.add.reduceat(sums[:4], design.partition_offsets, 1)
    ratios = divide_or_zero(chi_square, freedom) * (slope > 0)
    is_significant = _compute_p_values(chi_square, freedom, variance) < _SIGNIFICANCE_LEVEL
    is_significant &= ratios > _MIN_DISPERSION
    tail, partitions = options.tail_probability, design.partition_indices
    quantiles = scipy.special.stdtrit(np.maximum(freedom, _MIN_DEGREES_OF_FREEDOM), tail)
    inflation = (quantiles / scipy.special.ndtri(tail)) ** 2
    cell_sizes = np.maximum(divide_or_zero(sums.squared_trials, sums.trials), 1)
    # ρ is (χ² - freedom) / slope, so an arm's variance ratio is linear in χ² / freedom.
    gains = divide_or_zero(freedom, slope)[partitions] * (cell_sizes - 1)
    scaled_terms, offsets = gains * ratios[partitions], (1 - gains) * (gains > 0)
    divisors = np.clip(scaled_terms + offsets, 1, cell_sizes) * inflation[partitions]
    return Dispersion(
        (ratios * is_significant)[partitions],
        np.where(is_significant[partitions], divisors, 1),
        scaled_terms,
        offsets,
        np.maximum(freedom, 1)[partitions],
        cell_sizes,
    )


def _compute_p_values(
    chi_square: FloatArray, freedom: FloatArray, variance: FloatArray
) -> FloatArray:
    """Return the tail of the Gamma distribution with the null mean and variance (Satterthwaite)."""
    rates = divide_or_zero(freedom, variance)
    return scipy.special.gammaincc(np.maximum(freedom * rates, 1e-9), chi_square * rates)


def compute_row_sums(
    rows: CountHistogram, design: ComparisonDesign, arm_moments: FloatArray
) -> PearsonSums:
    """Return the sums for the null hypothesis that all rows of an arm have the same mean."""
    arms = design.group_arm_indices[rows.group_indices]
    scales = compute_trials_per_unit(arm_moments)[arms, None]
    counts = compute_unit_moments(rows.counts, None, design.metric.scores)[:, :2] * scales
    arm_counts = arm_moments[arms, :2] * scales
    proportions = divide_or_zero(counts.sum(axis=1), arm_counts.sum(axis=1))
    terms = PearsonSums.from_cells(counts, arm_counts * proportions[:, None], 1 - proportions)
    return PearsonSums._make(
        np.bincount(arms, term * rows.multiplicities, len(design.counts)) for term in terms
    )


def compute_heterogeneity_sums(partitions: IntArray, counts: FloatArray) -> FloatArray:
    """Return the sums for the null hypothesis that the odds ratios are equal in all strata.

    Args:
        partitions: Each stratum's partition index, in ascending order.
        counts: Effective counts, of shape (stratum_count, arm_count, 2).

    Returns:
        The fields of `PearsonSums`, each of shape (partition_count, arm_count).
    """
    fitted = _fit_common_odds_ratios(partitions, counts)
    variances = divide_or_zero(fitted.prod(axis=2), fitted.sum(axis=2))
    arm_leverages = divide_or_zero(variances, sum_by_partition(variances, partitions)[partitions])
    stratum_leverages = divide_or_zero(variances, variances.sum(axis=1, keepdims=True))
    terms = PearsonSums.from_cells(counts, fitted, (1 - arm_leverages) * (1 - stratum_leverages))
    # Given its margins, a table of N trials has a mean χ² of N / (N - 1) per degree of freedom.
    terms.chi_square[:] *= np.maximum(1 - divide_or_zero(1, terms.trials.sum(axis=1)), 0)[:, None]
    weights = _compute_stratum_weights(partitions, counts, terms.degrees_of_freedom.sum(axis=1))
    powers = PearsonSums(*np.array([1, 1, 2, 1, 0, 0]))
    return np.array(
        [
            sum_by_partition(term * weights[:, None] ** power, partitions)
            for term, power in zip(terms, powers, strict=True)
        ]
    )


def _compute_stratum_weights(
    partitions: IntArray, counts: FloatArray, freedom: FloatArray
) -> FloatArray:
    """Return each stratum's weight in χ²: its variance per trial, as in the contrast.

    Noise is often proportional to the rate, and an unweighted χ² then understates that of the
    strata that matter most. The scale makes the weighted degrees of freedom Satterthwaite's.
    """
    totals = counts.sum(axis=1)
    weights = divide_or_zero(totals.prod(axis=1), totals.sum(axis=1) ** 2)
    first, second = (sum_by_partition(freedom * weights**power, partitions) for power in (1, 2))
    return weights * divide_or_zero(first, second)[partitions]


def _fit_common_odds_ratios(partitions: IntArray, counts: FloatArray) -> FloatArray:
    """Return the counts without a three-way interaction, by iterative proportional fitting."""
    trials, stratum_totals = counts.sum(axis=2, keepdims=True), counts.sum(axis=1, keepdims=True)
    arm_totals = sum_by_partition(counts, partitions)
    fitted = divide_or_zero(trials * stratum_totals, trials.sum(axis=1, keepdims=True))
    for _ in range(_MAX_FIT_ITERATIONS):
        fitted_totals = sum_by_partition(fitted, partitions)
        is_active = (fitted_totals - arm_totals) ** 2 > _FIT_TOLERANCE**2 * arm_totals
        if not (is_active := is_active.any(axis=(1, 2), keepdims=True)).any():
            break
        fitted *= np.where(is_active, divide_or_zero(arm_totals, fitted_totals), 1)[partitions]
        step = divide_or_zero(stratum_totals, fitted.sum(axis=1, keepdims=True))
        fitted *= np.where(is_active[partitions], step, 1)
        fitted *= divide_or_zero(trials, fitted.sum(axis=2, keepdims=True))
    return fitted
