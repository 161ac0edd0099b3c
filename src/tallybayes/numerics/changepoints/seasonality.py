"""Seasonal adjustment: the detection and removal of a repeating pattern, such as a weekly one.

Formula: a category's expected count in a period is the trials times a level for the cycle (the
         week) times a factor for the phase (the weekday), by iterative proportional fitting. The
         levels absorb changes of the rate. The factors are applied if an F test of the deviance
         and one of normalized residuals both reject. Counts are divided by their factors, and
         scaled to keep their information.
"""

from dataclasses import dataclass, replace

import numpy as np
lazy import scipy

from tallybayes.numerics.base.ragged import (
    compute_row_indices,
    compute_sorted_union,
    find_run_offsets,
)
from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts, accumulate_counts
from tallybayes.typing import BoolArray, FloatArray, IntArray

_SIGNIFICANCE_LEVEL = 0.001
_CONFIRMATION_LEVEL = 0.01
_MIN_RESIDUAL_FRACTION = 0.5  # Of the degrees of freedom. Two complete cycles leave this much.
_ITERATION_COUNT = 6
_OUTLIER_RATIO = 4  # A cycle is omitted above this multiple of the median deviance.
_EPSILON = 1e-12


@dataclass(frozen=True)
class SeasonalAdjustment:
    """Counts without their seasonal pattern."""

    counts: CumulativeCounts
    is_seasonal: BoolArray
    """For each series, whether it has the pattern. The other series are unchanged."""
    residual_fractions: FloatArray
    """For each series, the proportion of its degrees of freedom that the factors leave."""


@dataclass(frozen=True)
class _PeriodTable:
    """The counts of each period, as a two-way layout of cycles and phases for each series."""

    counts: FloatArray
    """Categories × periods."""
    series_indices: IntArray
    cycle_indices: IntArray
    phase_indices: IntArray
    """The series index times `cycle_length`, plus the phase."""
    cycle_length: int

    def fit_factors(self, iteration_count: int) -> tuple[FloatArray, FloatArray]:
        """Return the factors as categories × phases, and the deviance of each period."""
        trials = self.counts.sum(axis=0)
        cycle_counts = _sum_by_index(self.cycle_indices, self.counts)
        phase_counts = _sum_by_index(self.phase_indices, self.counts)
        factors = np.ones(phase_counts.shape)
        for iteration in range(iteration_count + 1):
            exposures = trials * factors[:, self.phase_indices]
            levels = cycle_counts / (_sum_by_index(self.cycle_indices, exposures) + _EPSILON)
            levels = levels[:, self.cycle_indices]
            if iteration < iteration_count:
                baseline = _sum_by_index(self.phase_indices, trials * levels)
                factors = (phase_counts + _EPSILON) / (baseline + _EPSILON)
        return factors, 2 * scipy.special.kl_div(self.counts, exposures * levels).sum(axis=0)

    def omit_outlying_cycles(self) -> _PeriodTable:
        """Return the table with zero counts in the cycles that may contain an outage or a jump.

        The cycle with the largest deviance is always omitted, so that one event is no pattern.
        """
        offsets = find_run_offsets(self.cycle_indices)
        cycle_series = self.series_indices[offsets[:-1]]
        series_offsets = find_run_offsets(cycle_series)
        is_retained = np.ones(len(cycle_series), dtype=bool)
        for iteration_count in 0, _ITERATION_COUNT:
            deviances = np.add.reduceat(self.fit_factors(iteration_count)[1], offsets[:-1])
            order = np.lexsort([deviances, cycle_series])
            medians = deviances[order[(series_offsets[:-1] + series_offsets[1:]) // 2]]
            expected = np.maximum(medians, (len(self.counts) - 1) * (self.cycle_length - 1))
            is_retained &= deviances <= _OUTLIER_RATIO * expected[cycle_series]
            if not iteration_count:
                is_retained[order[series_offsets[1:] - 1]] = False
        return replace(self, counts=self.counts * is_retained[self.cycle_indices])

    def test_factors(self, deviances: FloatArray) -> tuple[BoolArray, FloatArray]:
        """Return whether each series requires the factors, and its residual fraction."""
        has_trials = self.counts.any(axis=0)

        def count_distinct(indices: IntArray) -> IntArray:
            _, first_periods = np.unique(indices[has_trials], return_index=True)
            series_indices = self.series_indices[has_trials][first_periods]
            return np.bincount(series_indices, minlength=self.series_indices[-1] + 1)

        period_counts = np.maximum(np.bincount(self.series_indices, has_trials), 1)
        factor_counts = count_distinct(self.phase_indices) - 1
        residual_counts = period_counts - count_distinct(self.cycle_indices) - factor_counts
        residual_fractions = 1 - factor_counts / period_counts
        is_testable = (factor_counts > 0) & (residual_counts > 0)
        is_testable &= residual_fractions >= _MIN_RESIDUAL_FRACTION
        observed_counts = (_sum_by_index(self.series_indices, self.counts) > 0).sum(axis=0)
        factor_df, residual_df = np.maximum(
            np.array([factor_counts, residual_counts]) * (observed_counts - 1), 1
        )
        residual = np.bincount(self.series_indices, deviances)
        explained = np.bincount(self.series_indices, self.fit_factors(0)[1]) - residual
        statistic = np.maximum(explained, 0) / factor_df / np.maximum(residual / residual_df, 1)
        p_values = scipy.special.fdtrc(factor_df, residual_df, statistic)
        is_testable &= p_values < _SIGNIFICANCE_LEVEL
        explained, residual = self._partition_normalized_residuals()
        statistic = explained / factor_df / np.maximum(residual / residual_df, _EPSILON)
        p_values = scipy.special.fdtrc(factor_df, residual_df, statistic)
        return is_testable & (p_values < _CONFIRMATION_LEVEL), residual_fractions

    def _partition_normalized_residuals(self) -> tuple[FloatArray, FloatArray]:
        """Return each series' sums of squares between and within phases.

        The residuals of each cycle are detrended and scaled to a sum of squares of 1. Unlike the
        deviance, they do not make a pattern of a drift, or of outages at irregular times.
        """
        cycles, root_trials = self.cycle_indices, np.sqrt(self.counts.sum(axis=0))

        def remove_projection(values: FloatArray, basis: FloatArray) -> FloatArray:
            slopes = _sum_by_index(cycles, values * basis)
            slopes /= np.bincount(cycles, basis**2) + _EPSILON
            return values - slopes[:, cycles] * basis

        phases = self.phase_indices % self.cycle_length
        (trend,) = remove_projection(np.array([phases * root_trials]), root_trials)
        residuals = remove_projection(self.counts / (root_trials + _EPSILON), root_trials)
        residuals = remove_projection(residuals, trend)
        residuals /= np.sqrt(np.bincount(cycles, (residuals**2).sum(axis=0)) + _EPSILON)[cycles]
        period_counts = np.maximum(np.bincount(self.phase_indices, root_trials > 0), 1)
        means = (_sum_by_index(self.phase_indices, residuals) / period_counts)[
            :, self.phase_indices
        ]
        means *= root_trials > 0
        between, within = (
            np.bincount(self.series_indices, (terms**2).sum(axis=0))
            for terms in (means, residuals - means)
        )
        return between, within


def adjust_for_seasonality(
    counts: CumulativeCounts, periods: IntArray, cycle_length: int
) -> SeasonalAdjustment:
    """Remove the pattern that repeats every `cycle_length` periods, from each series that has one.

    `periods` holds the period number of each step, such as its day since an epoch.
    """
    edges = compute_sorted_union(find_run_offsets(periods), counts.offsets)
    series_indices = counts.find_series_indices(edges[:-1])
    cycles, phases = np.divmod(periods[edges[:-1]], cycle_length)
    table = _PeriodTable(
        counts=counts.sum_counts(edges[:-1], edges[1:]) * 1.0,
        series_indices=series_indices,
        cycle_indices=compute_row_indices(find_run_offsets(series_indices, cycles)),
        phase_indices=series_indices * cycle_length + phases,
        cycle_length=cycle_length,
    )
    table = table.omit_outlying_cycles()
    factors, deviances = table.fit_factors(_ITERATION_COUNT)
    is_seasonal, residual_fractions = table.test_factors(deviances)
    if is_seasonal.any():
        weights = _compute_period_weights(table, factors[:, table.phase_indices])
        weights[:, ~is_seasonal[series_indices]] = 1
        step_counts = np.diff(counts.prefix_sums) * weights.repeat(np.diff(edges), axis=1)
        counts = replace(counts, prefix_sums=accumulate_counts(step_counts.T))
    # A step that is shorter than a period shares its factor with the other steps of that period.
    periods_per_step = np.bincount(series_indices) / np.diff(counts.offsets)
    fitted_fractions = is_seasonal * (1 - residual_fractions) * periods_per_step
    return SeasonalAdjustment(counts, is_seasonal, 1 - fitted_fractions)


def _compute_period_weights(table: _PeriodTable, factors: FloatArray) -> FloatArray:
    """Return the multipliers, categories × periods, that remove `factors`.

    The trials are scaled by the ratio of the variances. For a rare event, this rescales the
    exposure and leaves the event count as it is.
    """
    series_counts = _sum_by_index(table.series_indices, table.counts) + _EPSILON
    shares = (series_counts / series_counts.sum(axis=0))[:, table.series_indices]
    phase_shares = shares * factors
    phase_shares /= phase_shares.sum(axis=0)
    phase_variance, variance = (
        (proportions * (1 - proportions)).sum(axis=0) for proportions in (phase_shares, shares)
    )
    weights = shares / phase_shares * phase_variance / np.maximum(variance, _EPSILON)
    return np.minimum(weights, table.cycle_length)


def _sum_by_index(indices: IntArray, values: FloatArray) -> FloatArray:
    """Return the sums of `values`, which is categories × periods, by the periods' `indices`."""
    return np.array([np.bincount(indices, row) for row in values])
