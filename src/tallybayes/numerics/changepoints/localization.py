"""The posterior of each change point's location, conditional on its two neighbors.

Formula: the posterior is proportional to the product of the marginal likelihoods of the two
         adjacent segments. Every position within 256 steps of the current location is evaluated,
         and more distant ones in cells whose width is 3% of their distance, so a series of any
         length needs about a thousand evaluations.
"""

from dataclasses import dataclass

import numpy as np

from tallybayes.numerics.base.ragged import (
    compute_element_indices,
    compute_offsets,
    find_row_argmax,
)
from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts
from tallybayes.typing import BoolArray, FloatArray, IntArray

_COARSE_DISTANCES = np.round(256 * 1.03 ** np.arange(600)).astype(np.int64)
_DISPLACEMENTS = np.concatenate([-_COARSE_DISTANCES[::-1], np.arange(-255, 256), _COARSE_DISTANCES])
_CELL_WIDTHS = np.gradient(_DISPLACEMENTS)
_MAX_SWEEPS = 8
_BATCH_SIZE = 2048  # Change points whose posteriors are in memory at once.

_MIN_LOG_FACTOR = np.log(3)
"""With several change points, each needs this against no change between its neighbors."""


@dataclass(frozen=True)
class LocationPosterior:
    """Tabulated location posteriors. Change point i has the entries `offsets[i]:offsets[i + 1]`."""

    offsets: IntArray
    positions: IntArray
    mass: FloatArray
    """The probability of the cell around each position."""
    density: FloatArray
    """The probability of the position itself."""
    log_factor: FloatArray
    """For each change point, the log Bayes factor of one change between its neighbors over none."""

    def find_modes(self) -> IntArray:
        """Return the most probable position of each change point."""
        return self.positions[find_row_argmax(self.density, self.offsets)]

    def compute_quantile(self, probability: float) -> IntArray:
        """Return each change point's first position at which the CDF reaches `probability`."""
        cumulative_mass = np.append(0, self.mass.cumsum())
        indices = cumulative_mass[1:].searchsorted(cumulative_mass[self.offsets[:-1]] + probability)
        return self.positions[indices.clip(self.offsets[:-1], self.offsets[1:] - 1)]


def compute_location_intervals(
    counts: CumulativeCounts, changepoints: IntArray, tail: float
) -> tuple[IntArray, IntArray]:
    """Return each change point's central interval, widened if necessary to contain it."""
    lower, upper = changepoints.copy(), changepoints.copy()
    for batch in _split_into_batches(np.arange(len(changepoints))):
        posterior = _compute_location_posterior(counts, changepoints, batch)
        lower[batch] = posterior.compute_quantile(tail)
        upper[batch] = posterior.compute_quantile(1 - tail)
    return np.minimum(lower, changepoints), np.maximum(upper, changepoints)


def find_best_splits(counts: CumulativeCounts, series: IntArray) -> tuple[IntArray, FloatArray]:
    """Return the mode of a single change point in each of `series`, and its log probability.

    Each series must have at least two steps.
    """
    centers = (counts.offsets[series] + counts.offsets[series + 1]) // 2
    log_probabilities = np.empty(len(series))
    for batch in _split_into_batches(np.arange(len(series))):
        posterior = _compute_location_posterior(counts, centers, batch)
        centers[batch] = posterior.find_modes()
        log_probabilities[batch] = np.log(
            np.maximum.reduceat(posterior.density, posterior.offsets[:-1])
        )
    return centers, log_probabilities


def refine_changepoints(counts: CumulativeCounts, changepoints: IntArray) -> IntArray:
    """Move change points to their conditional modes, and prune those below `_MIN_LOG_FACTOR`.

    The only remaining change point of a series is never pruned.
    """
    changepoints, log_factors = changepoints.copy(), np.empty(len(changepoints))
    is_stale = np.ones(len(changepoints), dtype=bool)
    while True:
        _run_coordinate_ascent(counts, changepoints, log_factors, is_stale)
        series_indices = counts.find_series_indices(changepoints)
        is_same_series = series_indices[1:] == series_indices[:-1]
        previous_factors, next_factors = np.full((2, len(changepoints)), np.inf)
        previous_factors[1:][is_same_series] = log_factors[:-1][is_same_series]
        next_factors[:-1][is_same_series] = log_factors[1:][is_same_series]
        is_local_minimum = (log_factors < previous_factors) & (log_factors <= next_factors)
        has_neighbor = np.minimum(previous_factors, next_factors) < np.inf
        is_pruned = is_local_minimum & has_neighbor & (log_factors < _MIN_LOG_FACTOR)
        if not is_pruned.any():
            return changepoints
        is_stale[1:] |= is_pruned[:-1] & is_same_series
        is_stale[:-1] |= is_pruned[1:] & is_same_series
        changepoints, log_factors, is_stale = (
            changepoints[~is_pruned],
            log_factors[~is_pruned],
            is_stale[~is_pruned],
        )


def _run_coordinate_ascent(
    counts: CumulativeCounts, changepoints: IntArray, log_factors: FloatArray, is_stale: BoolArray
) -> None:
    """Move stale change points to their conditional modes, then the neighbors of any that moved.

    Mutates `changepoints`, `log_factors` and `is_stale`.
    """
    for iteration in range(2 * _MAX_SWEEPS):
        # Even and odd indices are updated alternately, so that no two change points can cross.
        parity = iteration % 2
        for batch in _split_into_batches(np.flatnonzero(is_stale[parity::2]) * 2 + parity):
            posterior = _compute_location_posterior(counts, changepoints, batch)
            modes = posterior.find_modes()
            moved = batch[modes != changepoints[batch]]
            # A mode in a coarse cell is approximate, so it needs another update.
            is_stale[batch] = abs(modes - changepoints[batch]) >= _COARSE_DISTANCES[0]
            is_stale[np.append(moved - 1, moved + 1).clip(0, len(changepoints) - 1)] = True
            changepoints[batch], log_factors[batch] = modes, posterior.log_factor


def _compute_location_posterior(
    counts: CumulativeCounts, changepoints: IntArray, indices: IntArray
) -> LocationPosterior:
    """Return the posterior of each of `changepoints[indices]`, conditional on all the others."""
    series, starts, stops = (array[indices] for array in counts.find_neighbors(changepoints))
    centers = changepoints[indices]
    first_cells = _DISPLACEMENTS.searchsorted(starts - centers, side="right")
    cell_counts = _DISPLACEMENTS.searchsorted(stops - centers) - first_cells
    offsets, (rows, cells) = compute_offsets(cell_counts), compute_element_indices(cell_counts)
    cells = first_cells[rows] + cells
    positions = centers[rows] + _DISPLACEMENTS[cells]
    log_evidence = counts.compute_split_log_evidence(
        series[rows], starts[rows], positions, stops[rows]
    )
    log_maximum = np.maximum.reduceat(log_evidence, offsets[:-1])
    density = np.exp(log_evidence - log_maximum[rows])
    mass = density * _CELL_WIDTHS[cells]
    total = np.add.reduceat(mass, offsets[:-1])
    log_null = counts.compute_log_evidence(series, starts, stops)
    log_factor = log_maximum + np.log(total / (stops - starts - 1)) - log_null
    return LocationPosterior(
        offsets, positions, mass / total[rows], density / total[rows], log_factor
    )


def _split_into_batches(indices: IntArray) -> list[IntArray]:
    """Return consecutive slices of `indices` with at most `_BATCH_SIZE` entries each."""
    return [indices[start : start + _BATCH_SIZE] for start in range(0, len(indices), _BATCH_SIZE)]
