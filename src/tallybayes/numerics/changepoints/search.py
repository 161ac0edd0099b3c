"""Each series' Bayes factor for a change, and the locations of its change points."""

from dataclasses import dataclass, replace

import numpy as np

from tallybayes.numerics.base.ragged import compute_sorted_union
from tallybayes.numerics.changepoints.candidates import (
    MAX_EXACT_STEPS,
    build_candidate_grid,
    find_candidate_changepoints,
)
from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts
from tallybayes.numerics.changepoints.localization import refine_changepoints
from tallybayes.numerics.changepoints.marginalization import (
    compute_segmentation_log_prior,
    marginalize_segmentations,
)
from tallybayes.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Segmentation:
    """The result of a change point search."""

    cumulative_counts: CumulativeCounts
    """The counts that were searched, after any deflation for overdispersion."""
    log_factor: FloatArray
    """For each series, the log Bayes factor of at least one change against none."""
    changepoints: IntArray
    """Sorted positions in the concatenated series."""

    def select_changepoints(self, is_selected: BoolArray) -> IntArray:
        """Return the change points of the series in the mask `is_selected`."""
        series_indices = self.cumulative_counts.find_series_indices(self.changepoints)
        return self.changepoints[is_selected[series_indices]]


def search_changepoints(counts: CumulativeCounts, log_threshold: float) -> Segmentation:
    """Segment each series whose log Bayes factor for a change is at least `log_threshold`."""
    needs_candidates = (np.diff(counts.offsets) > MAX_EXACT_STEPS) | counts.has_flat_component
    candidates = find_candidate_changepoints(counts, np.flatnonzero(needs_candidates))
    candidates = refine_changepoints(counts, candidates)
    # The sum has quadratic cost, so it omits the flat component of the prior.
    grid_log_factor, changepoints = marginalize_segmentations(
        replace(counts, has_flat_component=np.zeros_like(counts.has_flat_component)),
        build_candidate_grid(counts, candidates),
        log_threshold,
    )
    # The candidates' single term exceeds the grid's sum if there are more changes than the grid
    # resolves, or if a segment requires the flat component.
    candidate_log_factor = compute_segmentation_log_factor(counts, candidates)
    uses_candidates = candidate_log_factor > np.maximum(grid_log_factor, log_threshold)
    changepoints = compute_sorted_union(
        changepoints[~uses_candidates[counts.find_series_indices(changepoints)]],
        candidates[uses_candidates[counts.find_series_indices(candidates)]],
    )
    log_factor = np.maximum(grid_log_factor, candidate_log_factor)
    return Segmentation(counts, log_factor, refine_changepoints(counts, changepoints))


def compute_segmentation_log_factor(counts: CumulativeCounts, changepoints: IntArray) -> FloatArray:
    """Return the log of the term that this one segmentation adds to each series' Bayes factor."""
    series_starts, series_stops = counts.offsets[:-1], counts.offsets[1:]
    starts, stops, series = counts.find_segment_bounds(changepoints)
    log_evidence = np.bincount(series, counts.compute_log_evidence(series, starts, stops))
    changepoint_counts = np.bincount(series) - 1
    position_counts = np.maximum(series_stops - series_starts - 1, 1)
    log_prior = compute_segmentation_log_prior(changepoint_counts, position_counts)
    log_null = counts.compute_log_evidence(
        np.arange(len(series_starts)), series_starts, series_stops
    )
    return np.where(changepoint_counts > 0, log_evidence - log_null + log_prior, -np.inf)
