"""Candidate change points, and the grid of positions over which segmentations are summed."""

from itertools import count

import numpy as np

from tallybayes.numerics.base.ragged import compute_element_indices, compute_sorted_union
from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts
from tallybayes.typing import FloatArray, IntArray

MAX_EXACT_STEPS = 256
"""A series up to this length has a grid node at every position."""

_TARGET_BLOCK_COUNT = 256
_BLOCK_TRIAL_BOUNDS = 4, 16  # Minimum and maximum trials per initial block.
# Each window of candidates loses at most one per pass, and never its last, so that no two adjacent
# candidates are removed together.
_WINDOW_SIZE = 4

_UNIFORM_CELL_COUNT = 64
_MAX_GRID_CANDIDATES = 16  # Per series. The cost of the sum is quadratic in the node count.
_BOUNDARY_DISTANCES = np.unique(np.round(1.5 ** np.arange(50)).astype(np.int64))
_CANDIDATE_DISTANCES = 3 ** np.arange(20)


def find_candidate_changepoints(counts: CumulativeCounts, selected_series: IntArray) -> IntArray:
    """Return approximate positions of abrupt changes in `selected_series`, by bottom-up merging.

    The number of change points and the length of the segments are not limited.

    Formula: start from small blocks, and repeatedly remove the weakest boundary in each window,
             until the Bayes factor of every remaining boundary is at least the length of its
             series. A pass removes up to a quarter of the boundaries, so the cost is linear.
    """
    series_starts, series_stops = (
        counts.offsets[selected_series],
        counts.offsets[selected_series + 1],
    )
    lengths = series_stops - series_starts
    trials = counts.sum_counts(series_starts, series_stops).sum(axis=0)
    block_trials = np.clip(trials / _TARGET_BLOCK_COUNT, *_BLOCK_TRIAL_BOUNDS)
    block_lengths = np.clip(block_trials * lengths // np.maximum(trials, 1), 1, lengths)
    block_lengths = block_lengths.astype(np.int64)
    rows, block_indices = compute_element_indices((lengths - 1) // block_lengths)
    candidates = series_starts[rows] + (block_indices + 1) * block_lengths[rows]
    penalty = np.log(np.diff(counts.offsets))
    scores, stale_indices = np.empty(len(candidates)), np.arange(len(candidates))
    for iteration in count():
        series, starts, stops = (
            array[stale_indices] for array in counts.find_neighbors(candidates)
        )
        log_factor = counts.compute_split_log_evidence(
            series, starts, candidates[stale_indices], stops
        )
        log_factor -= counts.compute_log_evidence(series, starts, stops)
        scores[stale_indices] = log_factor - penalty[series]
        if (scores >= 0).all():
            break
        windows = np.full((len(candidates) // _WINDOW_SIZE + 2, _WINDOW_SIZE), np.inf)
        shift = iteration % _WINDOW_SIZE
        windows.ravel()[shift : shift + len(candidates)] = scores
        minima = windows[:, :-1].argmin(axis=1) + np.arange(0, windows.size, _WINDOW_SIZE)
        is_removed = np.zeros(len(candidates) + 2, dtype=bool)  # Padded by one on each side.
        is_removed[minima[windows.ravel()[minima] < 0] - shift + 1] = True
        is_retained = ~is_removed[1:-1]
        candidates, scores = candidates[is_retained], scores[is_retained]
        stale_indices = np.flatnonzero((is_removed[:-2] | is_removed[2:])[is_retained])
    return candidates


def build_candidate_grid(counts: CumulativeCounts, candidates: IntArray) -> IntArray:
    """Return the sorted positions of the grid nodes, including the series boundaries.

    Above `MAX_EXACT_STEPS`, a node represents the positions that are nearest to it. Nodes are
    uniform, with geometric refinement at both boundaries and around each of `candidates`.
    """
    starts, stops, lengths = counts.offsets[:-1], counts.offsets[1:], np.diff(counts.offsets)
    cell_counts = np.where(lengths <= MAX_EXACT_STEPS, lengths, _UNIFORM_CELL_COUNT)
    series, indices = compute_element_indices(cell_counts)
    uniform_nodes = starts[series] + indices * lengths[series] // cell_counts[series]

    series, indices = compute_element_indices(
        _BOUNDARY_DISTANCES.searchsorted(2 * lengths // cell_counts)
    )
    distances = _BOUNDARY_DISTANCES[indices]
    boundary_nodes = starts[series] + distances, stops[series] - distances

    series = counts.find_series_indices(candidates)
    is_within_limit = np.bincount(series)[series] <= _MAX_GRID_CANDIDATES
    series, candidates = series[is_within_limit], candidates[is_within_limit]
    rows, indices = compute_element_indices(
        _CANDIDATE_DISTANCES.searchsorted(lengths[series] // _UNIFORM_CELL_COUNT)
    )
    bounds = starts[series[rows]], stops[series[rows]]
    neighbor_nodes = [
        np.clip(candidates[rows] + sign * _CANDIDATE_DISTANCES[indices], *bounds)
        for sign in (-1, 1)
    ]
    return compute_sorted_union(
        uniform_nodes, *boundary_nodes, candidates, *neighbor_nodes, stops[-1:]
    )


def compute_node_widths(positions: IntArray) -> FloatArray:
    """Return the number of positions that each node represents, which is 0 at the boundaries.

    `positions` has shape series × nodes, and includes both boundaries of each series.
    """
    widths = np.zeros(positions.shape)
    widths[:, 1:-1] = (positions[:, 2:] - positions[:, :-2]) / 2
    widths[positions == positions[:, -1:]] = 0
    return widths
