"""Each group's posterior interval and P(best), with μ and κ integrated out.

Formula: in a large partition the posterior of κ is concentrated, and the groups are treated as
         independent Betas with their posterior means and variances. In a small partition,
         uncertainty in κ makes the rates heavy-tailed and dependent, so the posterior is a mixture
         with separate Betas for each quartile range of κ.
Error:   interval bounds are usually within 2% of the interval width of the exact bounds.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
lazy import scipy

from tallybayes.numerics.base.parallel import run_in_blocks, take_concurrently
from tallybayes.numerics.base.ragged import concatenate_ranges
from tallybayes.numerics.base.root_finding import invert_cdf
from tallybayes.numerics.best_arm.binned_approximation import approximate_p_best
from tallybayes.numerics.best_arm.probability import compute_p_best
from tallybayes.numerics.hierarchical.model import GroupCounts
from tallybayes.numerics.hierarchical.shrinkage import PopulationPosterior
from tallybayes.numerics.quantiles.beta import compute_beta_interval
from tallybayes.numerics.special.beta_cdf import compute_beta_tail
from tallybayes.typing import BoolArray, FloatArray, IntArray

LARGE_PARTITION_THRESHOLD = 256
"""Groups from which each has one Beta. For intervals, only groups with distinct counts count."""

_STRATUM_COUNT = 4
_BLOCK_ARM_COUNT = 1024
_PANEL_SCALE = 2.5  # The quadrature's error stays far below that of the mixture.
_LOGIT_BOUNDS = -750.0, 40.0  # Outside these, a rate rounds to 0 or 1.


@dataclass(frozen=True, eq=False)
class GroupPosteriors:
    """The posteriors of rows of counts, which are sorted by partition."""

    population: PopulationPosterior
    counts: GroupCounts
    multiplicities: IntArray
    """The number of groups that each row represents."""
    is_reversed: BoolArray
    """Whether the lowest rate is the best, in each row. It is constant within a partition."""
    a: FloatArray
    b: FloatArray
    """With `a`, the shapes of the Beta with each row's posterior mean and variance."""
    order: IntArray | None = None
    """The index into `counts` of each row, if the rows were reordered."""

    @classmethod
    def from_counts(
        cls,
        population: PopulationPosterior,
        counts: GroupCounts,
        multiplicities: IntArray,
        is_reversed: BoolArray,
    ) -> Self:
        """Compute the shapes of each row."""
        a, b = population.compute_group_shapes(*counts)
        return cls(population, counts, multiplicities, is_reversed, a, b)

    def reorder_rows(self, order: IntArray, multiplicities: IntArray) -> Self:
        """Return the rows in an `order` that keeps the partitions, with their `multiplicities`."""
        a, b = take_concurrently([self.a, self.b], order)
        return replace(self, multiplicities=multiplicities, a=a, b=b, order=order)

    def find_count_indices(self, rows: IntArray) -> IntArray:
        """Return the index into `counts` of each of `rows`."""
        return rows if self.order is None else self.order[rows]

    @cached_property
    def means(self) -> FloatArray:
        """The posterior mean of each row."""
        totals = self.a + self.b
        return np.divide(self.a, totals, out=totals)

    @cached_property
    def offsets(self) -> IntArray:
        """The first row of each partition, followed by the row count."""
        return self.counts[0].searchsorted(np.arange(len(self.population.mass) + 1))

    @cached_property
    def is_candidate(self) -> BoolArray:
        """A mask of the rows that have trials, or whose whole partition has none."""
        has_trials = self.counts[2] > 0
        if has_trials.all():
            return has_trials
        has_trials = has_trials if self.order is None else has_trials.take(self.order)
        is_empty = ~np.logical_or.reduceat(has_trials, self.offsets[:-1])
        return np.asarray(has_trials | is_empty.repeat(np.diff(self.offsets)))

    @cached_property
    def candidate_counts(self) -> IntArray:
        """The number of groups that are candidates, in each partition."""
        counts, is_candidate = self.multiplicities, self.is_candidate
        counts = counts if is_candidate.all() else counts * is_candidate
        return np.add.reduceat(counts, self.offsets[:-1])

    def iter_large_partitions(self) -> Iterator[tuple[slice | IntArray, bool]]:
        """Yield the candidate rows of each large partition, and whether it is reversed."""
        for index in np.flatnonzero(self.candidate_counts >= LARGE_PARTITION_THRESHOLD):
            start, stop = self.offsets[index : index + 2].tolist()
            mask = self.is_candidate[start:stop]
            rows = slice(start, stop) if mask.all() else start + np.flatnonzero(mask)
            yield rows, bool(self.is_reversed[start])

    def list_small_partition_candidates(self) -> IntArray:
        """Return the candidate rows of the partitions that are not large."""
        rows = self._list_rows(self.candidate_counts < LARGE_PARTITION_THRESHOLD)
        return rows[self.is_candidate[rows]]

    def _list_rows(self, is_selected: BoolArray) -> IntArray:
        """Return the rows of the partitions that `is_selected`."""
        starts, row_counts = self.offsets[:-1], np.diff(self.offsets)
        return concatenate_ranges(starts[is_selected], row_counts[is_selected])

    def compute_intervals(self, tail: float) -> tuple[FloatArray, FloatArray]:
        """Return the equal-tailed interval of each row, extended to contain its mean."""
        lower, upper = compute_beta_interval(self.a, self.b, tail)
        if len(rows := self._list_rows(np.diff(self.offsets) < LARGE_PARTITION_THRESHOLD)):
            shapes = self._compute_stratum_shapes(self.population, rows)
            lower[rows], upper[rows] = _compute_mixture_interval(shapes, tail)
        # If nearly all observed rates are 0 or 1, a heavy tail can put the mean outside.
        return np.minimum(lower, self.means, out=lower), np.maximum(upper, self.means, out=upper)

    def compute_p_best(self) -> FloatArray:
        """Return P(best) for one group of each row. It is 0 unless the row is a candidate."""
        p_best = np.zeros(len(self.a))
        for span, is_reversed in self.iter_large_partitions():
            a, b = (self.b, self.a) if is_reversed else (self.a, self.b)
            p_best[span] = approximate_p_best(a[span], b[span], self.multiplicities[span])
        if len(rows := self.list_small_partition_candidates()):
            p_best[rows] = _compute_mixture_p_best(
                self.compute_order_shapes(rows),
                self.multiplicities[rows],
                self.candidate_counts[self.counts[0][rows]],
            )
        return p_best

    def compute_order_shapes(self, rows: IntArray) -> FloatArray:
        """Return [a, b] × strata × `rows`: a mixture of independent Betas, where higher is better.

        Uncertainty in μ shifts all groups together, and has little effect on their order, so it is
        omitted.
        """
        fixed_mean = replace(self.population, variance=0 * self.population.variance)
        shapes = self._compute_stratum_shapes(fixed_mean, rows)
        return np.where(self.is_reversed[rows], shapes[::-1], shapes)

    def _compute_stratum_shapes(
        self, population: PopulationPosterior, rows: IntArray
    ) -> FloatArray:
        """Return Beta shapes as [a, b] × strata × `rows`."""
        strata = population.stratify_by_kappa(_STRATUM_COUNT)
        partition_indices, successes, trials = self.counts
        tiled_rows = np.tile(self.find_count_indices(rows), _STRATUM_COUNT)
        stratum_offsets = np.arange(0, len(strata.mass), len(population.mass)).repeat(len(rows))
        shapes = strata.compute_group_shapes(
            partition_indices[tiled_rows] + stratum_offsets,
            successes[tiled_rows],
            trials[tiled_rows],
        )
        return np.reshape(shapes, (2, _STRATUM_COUNT, -1))


def _compute_mixture_interval(shapes: FloatArray, tail: float) -> FloatArray:
    """Return [lower, upper] × rows for each row's equal mixture of Betas over the strata."""
    (a, b), row_count = shapes, shapes.shape[2]
    bounds = scipy.special.logit(np.hstack(compute_beta_interval(a, b, tail))).clip(*_LOGIT_BOUNDS)
    scale = np.tile((bounds[:, row_count:] - bounds[:, :row_count]).mean(axis=0), 2)
    scale /= -2 * scipy.special.ndtri(tail)

    def compute_mixture_cdf(logits: FloatArray, bound_indices: IntArray) -> FloatArray:
        rows, rates = bound_indices % row_count, scipy.special.expit(logits)
        return compute_beta_tail(a[:, rows], b[:, rows], rates, upper=False).mean(axis=0)

    probabilities = np.repeat([tail, 1 - tail], row_count)
    bracket = bounds.min(axis=0), bounds.max(axis=0)
    quantiles = invert_cdf(compute_mixture_cdf, probabilities, bounds.mean(axis=0), scale, bracket)
    return scipy.special.expit(quantiles).reshape(2, row_count)


def _compute_mixture_p_best(
    shapes: FloatArray, multiplicities: IntArray, partition_sizes: IntArray
) -> FloatArray:
    """Return P(best) averaged over the strata, batching the partitions of equal size."""
    p_best = np.empty(len(multiplicities))

    def compute_block(arms: IntArray, block: slice) -> None:
        a, b = shapes[..., arms[block]]
        p_best[arms[block]] = compute_p_best(a, b, _PANEL_SCALE).mean(axis=0)

    for size in np.unique(partition_sizes).tolist():
        rows = np.flatnonzero(partition_sizes == size)
        arms = rows.repeat(multiplicities[rows]).reshape(-1, size)
        run_in_blocks(partial(compute_block, arms), len(arms), max(_BLOCK_ARM_COUNT // size, 1))
    return p_best
