"""The clusters of each row of `estimate`'s table, and their design-based statistics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.special import ndtri, stdtrit

from tallybayes.analyses.common.effective_counts import (
    compute_trials_per_unit,
    compute_unit_moments,
)
from tallybayes.analyses.common.tables import sum_trials
from tallybayes.data.model.histograms import CountHistogram
from tallybayes.typing import BoolArray, FloatArray, IntArray

_EXTREME_MOMENTS = np.array([1, 1, 0])  # Of two clusters, with the rates 1 and 0.
_QUANTILE_PROBABILITY = 0.975  # Of the t quantile that allows for an estimated variance.


def compute_sequential_test_counts(moments: FloatArray) -> FloatArray:
    """Return effective successes and failures as rows × 2, from unit `moments` of rows × 3.

    The variance includes one pseudo-unit at each extreme. Otherwise a run of similar units would
    give a verdict before a rare unit of value 0 or 1 could have occurred.
    """
    return moments[:, :2] * compute_trials_per_unit(moments + _EXTREME_MOMENTS)[:, None]


@dataclass(frozen=True, eq=False)
class ClusterSample:
    """The clusters that have trials, once per reported category, against the other categories.

    Each entry represents `multiplicities` clusters of the table row `row_indices`.
    """

    row_indices: IntArray
    successes: IntArray
    trials: IntArray
    multiplicities: IntArray
    row_count: int

    @classmethod
    def from_histogram(
        cls, histogram: CountHistogram, group_count: int, reported_count: int
    ) -> ClusterSample:
        """Expand `histogram` to the first `reported_count` categories of each group."""
        trials = sum_trials(histogram.counts)
        has_trials = trials > 0
        first_rows = histogram.group_indices[has_trials, None].astype(np.int64) * reported_count
        return cls(
            row_indices=(first_rows + np.arange(reported_count)).ravel(),
            successes=histogram.counts[has_trials, :reported_count].ravel(),
            trials=trials[has_trials].repeat(reported_count),
            multiplicities=histogram.multiplicities[has_trials].repeat(reported_count),
            row_count=group_count * reported_count,
        )

    def sum_by_row(self, values: FloatArray | IntArray | BoolArray | int) -> FloatArray:
        """Return the sum of `values` over the clusters of each table row."""
        weights = self.multiplicities * np.asarray(values, dtype=np.float64)
        return np.bincount(self.row_indices, weights, self.row_count).astype(np.float64)

    @cached_property
    def cluster_counts(self) -> FloatArray:
        """The number of clusters in each row."""
        return self.sum_by_row(1)

    @cached_property
    def proportions(self) -> FloatArray:
        """The mean cluster rate and its complement, as 2 × rows. Both are 0 with no clusters."""
        counts = self.successes, self.trials - self.successes
        sums = np.array([self.sum_by_row(count / self.trials) for count in counts])
        return sums / np.maximum(self.cluster_counts, 1)

    def compute_test_counts(self) -> FloatArray:
        """Return the effective successes and failures for a sequential test, as rows × 2."""
        counts = np.stack([self.successes, self.trials - self.successes], axis=1)
        histogram = CountHistogram(self.row_indices, counts, self.multiplicities)
        moments = compute_unit_moments(histogram.sum_by_group(self.row_count), histogram)
        return compute_sequential_test_counts(moments)

    def compute_effective_trials(self) -> FloatArray:
        """Return the number of independent trials that would be as precise as each row's mean.

        Formula: for K clusters of n trials whose rates have mean m and sample variance s²,
                 K m (1 - m) / s², and at most the K² / Σ(1/n) of independent trials. That is
                 multiplied by the squared ratio of the normal to the t quantile with K - 1
                 degrees of freedom, and is at least K.
        """
        cluster_counts, degrees = self.cluster_counts, np.maximum(self.cluster_counts - 1, 1)
        deviations = self.successes / self.trials - self.proportions[0, self.row_indices]
        variance = self.sum_by_row(deviations**2) / degrees
        with np.errstate(divide="ignore", invalid="ignore"):  # `fmin` and `fmax` ignore NaN.
            trials = np.fmin(
                cluster_counts * self.proportions.prod(axis=0) / variance,
                cluster_counts**2 / self.sum_by_row(1 / self.trials),
            )
        quantile_ratio = ndtri(_QUANTILE_PROBABILITY) / stdtrit(degrees, _QUANTILE_PROBABILITY)
        return np.fmax(trials * quantile_ratio**2, cluster_counts)
