"""The long-run variance of a series relative to independent trials, from its variogram.

Formula: the variogram at lag h is the sum of the squared differences between the proportions of
         steps h apart, with m and n trials, each times m n / (m + n), divided by the expectation
         of that sum for independent trials. A mean of ratios would be biased low where a few steps
         hold most of the events. Binomial noise plus AR(1) noise has the variogram
         1 + v (1 - ρ^h) and the long-run variance 1 + v (1 + ρ) / (1 - ρ), where ρ is fitted to
         the longer lags. A persistent change affects only h pairs. Empty steps are skipped.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tallybayes.numerics.base.parallel import run_in_blocks
from tallybayes.numerics.base.ragged import compute_element_indices
from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts, accumulate_counts
from tallybayes.typing import FloatArray, IntArray

MAX_AUTOCORRELATION = 0.9

_SMALL_STEP_RATIO = 2  # A step is skipped if both neighbors have over this multiple of its trials.
_MIN_DENOMINATOR = 1e-300
# Per series. Above this, rounding error in the log evidence could be detected as a change.
_MAX_EFFECTIVE_TRIALS = 1e12

# Change points coincide with the largest differences, so omitting them always lowers the
# variogram. Only a decrease by more than this ratio is attributed to real changes.
_INFLATION_THRESHOLD = 3
# The fraction of the pairs to trim, the multiplier of the threshold, and the minimum pair count.
# The second level is for recurring outages. In a short series it would trim every weekend.
_TRIMMING_LEVELS = (0.05, 1, 0), (0.25, 10, 30)
_MIN_TRIMMED_PAIRS = 2  # The start and the end of one outage.
_TRIMMING_PENALTY = 100  # Divided by the pair count: chance outliers dominate a short series.

_LAGS = 2 ** np.arange(1, 6)
_MIN_STEPS_PER_LAG = 6
_MAX_LAGGED_PAIRS = 100_000  # Per series and lag. A longer series is subsampled.
_AUTOCORRELATIONS = np.linspace(0, MAX_AUTOCORRELATION, 91)
# Row i has the mean of (1 - ρ^h) / (1 - ρ) over the first i + 1 lags, for each autocorrelation.
_VARIOGRAM_RATIOS = (
    np.cumsum((1 - _AUTOCORRELATIONS ** _LAGS[:, None]) / (1 - _AUTOCORRELATIONS), axis=0)
    / np.arange(1, len(_LAGS) + 1)[:, None]
)
# In standard errors of the variogram. An excess near 0 would leave ρ unidentified.
_MIN_EXCESS_VARIANCE = 4.5
# In standard errors. A smaller excess is sampling error, which would cost independent steps power.
_EXCESS_THRESHOLD = 5
_MAX_IGNORED_EXCESS = 0.45


@dataclass(frozen=True)
class Dispersion:
    """The overdispersion of each series."""

    ratio: FloatArray
    """The long-run variance over that of independent trials, at least 1."""
    reference_trials: FloatArray
    """The trials per step to which `ratio` applies."""

    def deflate_counts(self, counts: CumulativeCounts) -> CumulativeCounts:
        """Return `counts` divided by `ratio`, and by more for steps above `reference_trials`.

        If the rate varies between steps, `ratio` - 1 is proportional to the trials of a step.
        """
        trials = counts.sum_series_counts().sum(axis=0)
        min_divisors = np.maximum(self.ratio, trials / _MAX_EFFECTIVE_TRIALS)
        if (min_divisors == 1).all():
            return counts
        step_counts = np.diff(counts.prefix_sums)
        divisors = np.maximum(
            min_divisors.repeat(np.diff(counts.offsets)), self._compute_step_ratios(counts)
        )
        return replace(counts, prefix_sums=accumulate_counts((step_counts / divisors).T))

    def compute_relative_variances(self, counts: CumulativeCounts) -> FloatArray:
        """Return the dispersion of each step over the `ratio` of its series."""
        return self._compute_step_ratios(counts) / self.ratio.repeat(np.diff(counts.offsets))

    def _compute_step_ratios(self, counts: CumulativeCounts) -> FloatArray:
        slopes = ((self.ratio - 1) / self.reference_trials).repeat(np.diff(counts.offsets))
        return 1 + slopes * np.diff(counts.prefix_sums).sum(axis=0)


class _StepPairs(NamedTuple):
    """Statistics of pairs of non-empty steps, sorted by position."""

    series_indices: IntArray
    first_positions: IntArray
    second_positions: IntArray
    squared_differences: FloatArray
    expected_squares: FloatArray
    """The mean of `squared_differences` for independent trials, given the pair's total counts."""
    harmonic_trials: FloatArray


class DispersionEstimator:
    """Estimates the dispersion of each series, for any set of change points."""

    def __init__(self, counts: CumulativeCounts, residual_fractions: FloatArray) -> None:
        self._counts, self._residual_fractions = counts, residual_fractions
        self._steps, self._series_indices = _select_informative_steps(counts)
        self._step_counts = np.bincount(self._series_indices, minlength=len(residual_fractions))
        self._standard_error = 1 / np.sqrt(np.maximum(self._step_counts, 1))  # Relative.
        self._adjacent_pairs = self._build_pairs(1, self._step_counts - 1)
        self._total_variogram = self._compute_variogram(self._adjacent_pairs, self._steps[:0])
        lagged_counts = np.where(
            self._step_counts >= _MIN_STEPS_PER_LAG * _LAGS[:, None],
            np.minimum(self._step_counts - _LAGS[:, None], _MAX_LAGGED_PAIRS),
            0,
        )
        self._lag_counts = np.count_nonzero(lagged_counts, axis=0)
        self._lagged_pairs = [
            self._build_pairs(lag, pair_counts)
            for lag, pair_counts in zip(_LAGS.tolist(), lagged_counts, strict=True)
            if pair_counts.any()
        ]

    def find_jumps(self) -> IntArray:
        """Return the positions of the largest differences, in the series that they dominate.

        Unless these are omitted, an outage inflates the dispersion by which it is judged.
        """
        pairs, pair_counts = self._adjacent_pairs, np.maximum(self._step_counts - 1, 0)
        ranks = np.empty(len(pairs.series_indices), dtype=np.int64)
        order = np.lexsort([-pairs.squared_differences, pairs.series_indices])
        _, ranks[order] = compute_element_indices(pair_counts)
        threshold = _INFLATION_THRESHOLD + _TRIMMING_PENALTY / np.maximum(pair_counts, 1)
        variogram, is_jump = self._total_variogram, np.zeros(len(ranks), dtype=bool)
        for fraction, multiplier, min_pair_count in _TRIMMING_LEVELS:
            trimmed_counts = np.maximum(fraction * pair_counts, _MIN_TRIMMED_PAIRS)
            trimmed_counts[pair_counts < min_pair_count] = 0
            is_trimmed = ranks < np.minimum(trimmed_counts, pair_counts // 3)[pairs.series_indices]
            trimmed = self._compute_variogram(pairs, pairs.second_positions[is_trimmed])
            is_dominated = multiplier * threshold * np.maximum(trimmed, 1) < variogram
            variogram = np.where(is_dominated, trimmed, variogram)
            is_jump |= is_trimmed & is_dominated[pairs.series_indices]
        return pairs.second_positions[is_jump]

    def estimate_independent(self, jumps: IntArray) -> Dispersion:
        """Return the dispersion if the steps are independent: the lag-1 variogram between jumps."""
        pairs = self._adjacent_pairs
        ratio = self._compute_variogram(pairs, jumps)
        reference_trials = self._divide_sums(
            pairs, pairs.harmonic_trials * pairs.expected_squares, pairs.expected_squares
        )
        return Dispersion(self._shrink_to_one(ratio), np.maximum(reference_trials, 1))

    def estimate(self, changepoints: IntArray, max_autocorrelation: FloatArray) -> FloatArray:
        """Return each series' long-run dispersion within the segments of sorted `changepoints`."""
        variogram = self._compute_variogram(self._adjacent_pairs, changepoints)
        lagged_sum = sum(
            (self._compute_variogram(pairs, changepoints) for pairs in self._lagged_pairs),
            np.zeros(len(variogram)),
        )
        min_excess = np.minimum(_MIN_EXCESS_VARIANCE * self._standard_error, 1)
        excess = np.maximum(variogram - 1, min_excess * np.maximum(variogram, 1))
        variogram_ratio = 1 + (lagged_sum / np.maximum(self._lag_counts, 1) - variogram) / excess
        autocorrelation = np.zeros(len(variogram))
        for lag_count, ratios in enumerate(_VARIOGRAM_RATIOS[: len(self._lagged_pairs)], 1):
            rows = self._lag_counts == lag_count
            autocorrelation[rows] = np.interp(variogram_ratio[rows], ratios, _AUTOCORRELATIONS)
        autocorrelation = np.minimum(autocorrelation, max_autocorrelation)
        serial_excess = excess * ((1 + autocorrelation) / (1 - autocorrelation) ** 2 - 1)
        is_inflated = _INFLATION_THRESHOLD * np.maximum(variogram, 1) < self._total_variogram
        # If each segment has one outcome only, the total variogram consists of the changes alone.
        is_inflated |= (variogram == 0) & (self._lag_counts > 0)
        ratio = np.where(is_inflated, variogram, self._total_variogram)
        return self._shrink_to_one(ratio + serial_excess)

    def _shrink_to_one(self, ratio: FloatArray) -> FloatArray:
        """Return 1 up to a threshold, and nearly `ratio` far above it: a non-negative garrote."""
        threshold = np.minimum(_EXCESS_THRESHOLD * self._standard_error, _MAX_IGNORED_EXCESS)
        excess = np.maximum(ratio - 1, threshold)
        return 1 + excess * (1 - (threshold / excess) ** 2)

    def _compute_variogram(self, pairs: _StepPairs, changepoints: IntArray) -> FloatArray:
        """Return each series' variogram over the `pairs` that span none of `changepoints`."""
        first_segments = changepoints.searchsorted(pairs.first_positions, side="right")
        is_within = first_segments == changepoints.searchsorted(pairs.second_positions, "right")
        variogram = self._divide_sums(
            pairs, is_within * pairs.squared_differences, is_within * pairs.expected_squares
        )
        return variogram / self._residual_fractions

    def _divide_sums(
        self, pairs: _StepPairs, numerators: FloatArray, denominators: FloatArray
    ) -> FloatArray:
        """Return each series' ratio of sums over `pairs`, which is 0 if it has none."""
        numerator, denominator = (
            np.bincount(pairs.series_indices, terms, len(self._step_counts))
            for terms in (numerators, denominators)
        )
        return numerator / np.maximum(denominator, _MIN_DENOMINATOR)

    def _build_pairs(self, lag: int, pair_counts: IntArray) -> _StepPairs:
        """Return `pair_counts` evenly spaced pairs of steps that are `lag` apart, per series."""
        series, indices = compute_element_indices(np.maximum(pair_counts, 0))
        strides = (self._step_counts - lag) / np.maximum(pair_counts, 1)
        series_starts = self._step_counts.cumsum() - self._step_counts
        indices = series_starts[series] + (indices * strides[series]).astype(np.int64)
        first_positions, second_positions = self._steps[indices], self._steps[indices + lag]
        squares, expected, harmonic_trials = np.empty((3, len(indices)))

        def compute_block(block: slice) -> None:
            first, second = (
                self._counts.sum_counts(positions[block], positions[block] + 1) * 1.0
                for positions in (first_positions, second_positions)
            )
            m, n, pooled = first.sum(axis=0), second.sum(axis=0), first + second
            squares[block] = ((first * n - second * m) ** 2).sum(axis=0) / (m * n * (m + n))
            # After seasonal adjustment, a pair can have fewer than 2 trials.
            divisor = (m + n) * np.maximum(m + n - 1, (m + n) / 2)
            expected[block] = (pooled * (m + n - pooled)).sum(axis=0) / divisor
            harmonic_trials[block] = 2 * m * n / (m + n)

        run_in_blocks(compute_block, len(indices))
        return _StepPairs(
            series, first_positions, second_positions, squares, expected, harmonic_trials
        )


def _select_informative_steps(counts: CumulativeCounts) -> tuple[IntArray, IntArray]:
    """Return the positions and series indices of the steps to difference.

    A small step between two large ones is skipped: its sampling variance would mask their
    overdispersion.
    """
    trials = np.diff(counts.prefix_sums.sum(axis=0))
    steps = np.flatnonzero(trials)
    series_indices, trials = counts.find_series_indices(steps), trials[steps]
    is_small = _SMALL_STEP_RATIO * trials[1:-1] < np.minimum(trials[:-2], trials[2:])
    is_retained = np.ones(len(steps), dtype=bool)
    is_retained[1:-1] = ~is_small | (series_indices[:-2] != series_indices[2:])
    return steps[is_retained], series_indices[is_retained]
