"""`rank` for groups with independent trials: the hierarchical beta-binomial model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import ndtri

from tallybayes.analyses.common.effective_counts import divide_or_zero
from tallybayes.analyses.common.ranks import summarize_ranks
from tallybayes.analyses.rank.fit import DistinctRows, RankFit, RowSummary
from tallybayes.numerics.hierarchical.groups import LARGE_PARTITION_THRESHOLD, GroupPosteriors
from tallybayes.numerics.hierarchical.model import HierarchicalModel
from tallybayes.numerics.hierarchical.rank_approximation import (
    approximate_rank_intervals,
    get_stratified_normals,
    sample_beta_logits,
)
from tallybayes.numerics.hierarchical.shrinkage import fit_population
from tallybayes.typing import BoolArray, FloatArray, IntArray

_RANK_DRAW_COUNT = 1024
_PAIRWISE_DRAW_COUNTS = 16384, 4096  # In a small partition, and in a large one.
_POOLED_DISPERSION_DEGREES = 10  # The weight of the partition's dispersion in a group's.
_MAX_POOLING_DEGREES = 30  # Keeps one large group from determining the pooled dispersion.
_MAX_EFFECTIVE_TRIALS = 1e12


@dataclass(frozen=True, eq=False, kw_only=True)
class IndependentFit(RankFit):
    """The posterior under the hierarchical beta-binomial model."""

    rows: DistinctRows
    posteriors: GroupPosteriors
    tail: float

    def summarize_rows(self, order: IntArray) -> RowSummary:
        """Compute the statistics in `order`, so that none of them has to be permuted."""
        posteriors = self.posteriors.reorder_rows(order, self.rows.take_multiplicities(order))
        lower, upper = posteriors.compute_intervals(self.tail)
        rank_bounds = _compute_rank_bounds(posteriors, (lower, upper), self.tail)
        p_best = posteriors.compute_p_best()
        columns = {"mean": posteriors.means, "lower": lower, "upper": upper, "p_best": p_best}
        return RowSummary(columns, rank_bounds)

    def iter_order_draws(self, partition_rows: Iterable[IntArray]) -> Iterator[FloatArray]:
        """Yield logits from the mixture that `p_best` uses."""
        shapes = self.posteriors.compute_order_shapes(np.arange(len(self.means)))
        for rows in partition_rows:
            draw_count = _PAIRWISE_DRAW_COUNTS[len(rows) >= LARGE_PARTITION_THRESHOLD]
            yield _sample_mixture(shapes[..., rows], draw_count)


def fit_independent_groups(
    rows: DistinctRows,
    successes: IntArray | FloatArray,
    trials: IntArray,
    alpha: FloatArray,
    tail: float,
    is_reversed: BoolArray,
) -> IndependentFit:
    """Fit each partition. `successes`, `trials` and `is_reversed` have one element per row."""
    unique_counts = rows.partition_indices, successes, trials
    model = HierarchicalModel.from_counts(unique_counts, rows.multiplicities, alpha)
    population = fit_population(model)
    posteriors = GroupPosteriors.from_counts(
        population, unique_counts, rows.multiplicities, is_reversed
    )
    # A new group's rate has the posterior of a group with no trials.
    partitions = np.arange(len(model.prior))
    zeros = np.zeros_like(partitions)
    return IndependentFit(
        means=posteriors.means,
        shapes=(posteriors.a, posteriors.b),
        is_reversed=is_reversed,
        population_shapes=population.compute_group_shapes(partitions, zeros, zeros),
        is_heterogeneous=2 * population.log_likelihood_ratio > ndtri(tail) ** 2,
        prior=model.prior,
        rows=rows,
        posteriors=posteriors,
        tail=tail,
    )


def convert_moments_to_counts(
    moments: FloatArray, partition_indices: IntArray
) -> tuple[FloatArray, IntArray]:
    """Return each row's effective successes and trials, from its unit `moments` of rows × 3.

    Formula: n units with mean m and variance s² are n / φ trials, where φ = s² / (m (1 - m)). A
             few units say little about φ, so it is averaged with the partition's pooled φ, which
             has the weight of 10 degrees of freedom and includes one binary pseudo-unit.
    """
    totals, complements, spread = moments.T
    unit_counts = totals + complements
    degrees, means = np.maximum(unit_counts - 1, 0), divide_or_zero(totals, unit_counts)
    # Unbiased estimates of s² and of m (1 - m), each multiplied by the degrees of freedom.
    squares = np.maximum(means * complements - spread, 0)
    binary_squares = squares + degrees * divide_or_zero(spread, unit_counts)
    pooling_weights = _MAX_POOLING_DEGREES / np.maximum(degrees, _MAX_POOLING_DEGREES)
    pooled_squares, pooled_binary_squares = (
        np.bincount(partition_indices, values * pooling_weights) + 0.25
        for values in (squares, binary_squares)
    )
    pooled = (pooled_squares / pooled_binary_squares)[partition_indices]
    own_degrees = degrees * (binary_squares > 0)
    dispersions = own_degrees * divide_or_zero(squares, binary_squares)
    dispersions += _POOLED_DISPERSION_DEGREES * pooled
    # Subtracting 2 gives the variance of Student's t, which allows for the error in φ.
    dispersions = np.minimum(dispersions / (own_degrees + _POOLED_DISPERSION_DEGREES - 2), 1)
    trials = np.rint(np.minimum(unit_counts / dispersions, _MAX_EFFECTIVE_TRIALS))
    return means * trials, trials.astype(np.int64)


def _sample_mixture(shapes: FloatArray, draw_count: int) -> FloatArray:
    """Return draws × groups of logits, from `shapes` of [a, b] × strata × groups."""
    a, b = shapes.transpose(0, 2, 1)
    normals = get_stratified_normals(len(a), draw_count).reshape(*a.shape, -1)
    return sample_beta_logits(a, b, normals).reshape(len(a), -1).T


def _compute_rank_bounds(
    posteriors: GroupPosteriors,
    intervals: tuple[FloatArray, FloatArray],
    tail: float,
) -> IntArray:
    """Return [best, worst] × rows."""
    multiplicities, offsets = posteriors.multiplicities, posteriors.offsets
    bounds = np.empty((2, len(multiplicities)), dtype=np.int64)
    if len(rows := np.flatnonzero(~posteriors.is_candidate)):  # These may have any rank.
        group_counts = np.add.reduceat(multiplicities, offsets[:-1])
        bounds[0, rows], bounds[1, rows] = 1, group_counts[posteriors.counts[0][rows]]
    for span, is_reversed in posteriors.iter_large_partitions():
        a, b, lower, upper = (array[span] for array in (posteriors.a, posteriors.b, *intervals))
        bounds[:, span] = approximate_rank_intervals(
            (a, b), (lower, upper), multiplicities[span], tail, is_reversed
        )
    if len(rows := posteriors.list_small_partition_candidates()):
        rows = rows[
            posteriors.find_count_indices(rows).argsort()
        ]  # Draws follow the counts' order.
        group_rows = rows.repeat(multiplicities[rows])
        shapes, group_counts = (
            posteriors.compute_order_shapes(group_rows),
            posteriors.candidate_counts,
        )
        group_bounds, start = np.empty((2, len(group_rows)), dtype=np.int64), 0
        for count in group_counts[group_counts < LARGE_PARTITION_THRESHOLD].tolist():
            span, start = slice(start, start + count), start + count
            draws = _sample_mixture(shapes[..., span], _RANK_DRAW_COUNT)
            group_bounds[:, span] = summarize_ranks(draws, tail)[:2]
        bounds[:, group_rows] = group_bounds  # The groups of one row are exchangeable.
    return bounds
