"""Prefix sums of count series, which give any segment's marginal likelihood in constant time."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy import scipy

from tallybayes.numerics.base.parallel import run_in_blocks
from tallybayes.numerics.base.ragged import (
    compute_offsets,
    compute_sorted_union,
    concatenate_ranges,
)
from tallybayes.typing import BoolArray, FloatArray, IntArray

type PrefixSums = NDArray[Any]
"""Categories × (steps + 1): the integer or real-valued counts before each position."""

_FLAT_COMPONENT_WEIGHT = 0.1


def accumulate_counts(counts: IntArray | FloatArray) -> PrefixSums:
    """Return the prefix sums of `counts`, which has shape steps × categories."""
    prefix_sums = np.zeros((counts.shape[1], len(counts) + 1), dtype=counts.dtype)
    np.cumsum(counts.T, axis=1, out=prefix_sums[:, 1:])
    return prefix_sums


def accumulate_trials(
    codes: NDArray[Any], code_categories: IntArray, category_count: int
) -> PrefixSums:
    """Return the prefix sums of single trials, whose categories are `code_categories[codes]`."""
    prefix_sums = np.zeros((category_count, len(codes) + 1), dtype=np.int32)

    def encode_block(block: slice) -> None:
        categories = code_categories.take(codes[block])
        prefix_sums[:, 1:][:, block] = categories == np.arange(category_count)[:, None]

    run_in_blocks(encode_block, len(codes))
    return np.cumsum(prefix_sums, axis=1, out=prefix_sums)


@dataclass(frozen=True)
class CumulativeCounts:
    """Concatenated non-empty series. Series i has the steps `offsets[i]:offsets[i + 1]`."""

    prefix_sums: PrefixSums
    offsets: IntArray
    alpha: FloatArray
    """Categories × series: the Dirichlet prior of each segment."""
    has_flat_component: BoolArray
    """For each series, whether its prior is a mixture of `alpha` and the flat prior.

    The flat component gives a concentrated prior heavy tails, which an outage requires.
    """

    def select_series(self, series_indices: IntArray) -> tuple[Self, IntArray]:
        """Return only the sorted `series_indices`, and the position that each step has here."""
        lengths = np.diff(self.offsets)[series_indices]
        steps = concatenate_ranges(self.offsets[series_indices], lengths)
        if len(series_indices) == len(self.offsets) - 1:
            return self, steps
        selected = replace(
            self,
            prefix_sums=accumulate_counts(self.sum_counts(steps, steps + 1).T),
            offsets=compute_offsets(lengths),
            alpha=self.alpha[:, series_indices],
            has_flat_component=self.has_flat_component[series_indices],
        )
        return selected, steps

    def sum_series_counts(self) -> NDArray[Any]:
        """Return the total counts, as categories × series."""
        return self.sum_counts(self.offsets[:-1], self.offsets[1:])

    def find_series_indices(self, steps: IntArray) -> IntArray:
        """Return the index of the series that contains each step."""
        return self.offsets.searchsorted(steps, side="right") - 1

    def find_segment_bounds(self, changepoints: IntArray) -> tuple[IntArray, IntArray, IntArray]:
        """Return the start, stop and series index of each segment that `changepoints` define."""
        edges = compute_sorted_union(changepoints, self.offsets)
        return edges[:-1], edges[1:], self.find_series_indices(edges[:-1])

    def find_neighbors(self, changepoints: IntArray) -> tuple[IntArray, IntArray, IntArray]:
        """Return the series index, previous boundary and next boundary of sorted `changepoints`.

        A boundary is another change point, or the start or stop of the series.
        """
        series_indices = self.find_series_indices(changepoints)
        padded = np.concatenate([[0], changepoints, self.offsets[-1:]])
        starts = np.maximum(padded[:-2], self.offsets[series_indices])
        return series_indices, starts, np.minimum(padded[2:], self.offsets[series_indices + 1])

    def sum_counts(self, starts: IntArray, stops: IntArray) -> NDArray[Any]:
        """Return the counts in the steps `start:stop` of each segment, as categories × segments."""
        return self.prefix_sums.take(stops, axis=1) - self.prefix_sums.take(starts, axis=1)

    def compute_log_evidence(
        self, series_indices: IntArray, starts: IntArray, stops: IntArray
    ) -> FloatArray:
        """Return the log marginal likelihood of each segment, for 1-D arguments.

        Formula: log B(alpha + counts) - log B(alpha), from `gammaln`. That is several times as fast
                 as `special.dirichlet.compute_log_evidence`, and only absolute error matters here.
        Error:   absolute, about 1e-14 times the trials plus the prior's total concentration.
        """
        log_prior_beta, log_evidence = _compute_log_beta(self.alpha), np.empty(len(starts))

        def compute_block(block: slice) -> None:
            series = series_indices[block]
            counts = self.sum_counts(starts[block], stops[block])
            shapes = counts + self.alpha.take(series, axis=1)
            log_evidence[block] = _compute_log_beta(shapes) - log_prior_beta[series]
            if len(rows := np.flatnonzero(self.has_flat_component[series])):
                flat = _compute_log_beta(counts.take(rows, axis=1) + 1.0) + math.lgamma(len(counts))
                log_evidence[block][rows] = np.logaddexp(
                    log_evidence[block][rows] + math.log1p(-_FLAT_COMPONENT_WEIGHT),
                    flat + math.log(_FLAT_COMPONENT_WEIGHT),
                )

        run_in_blocks(compute_block, len(starts))
        return log_evidence

    def compute_split_log_evidence(
        self, series_indices: IntArray, starts: IntArray, changepoints: IntArray, stops: IntArray
    ) -> FloatArray:
        """Return the joint log marginal likelihood of the two segments at each change point."""
        left = self.compute_log_evidence(series_indices, starts, changepoints)
        return left + self.compute_log_evidence(series_indices, changepoints, stops)


def _compute_log_beta(shapes: FloatArray) -> FloatArray:
    """Return the log of the multivariate Beta function, with categories on the first axis."""
    return scipy.special.gammaln(shapes).sum(axis=0) - scipy.special.gammaln(shapes.sum(axis=0))
