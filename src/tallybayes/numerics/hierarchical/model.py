"""The joint density of the counts and x = logit μ given κ, and the scale of the hyperpriors.

Formula: with a = μκ, b = (1 - μ)κ and R(a, v) = Γ(a + v) / Γ(a), a group with s successes and f
         failures has likelihood R(a, s) R(b, f) / R(κ, s + f).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
lazy import scipy

from tallybayes.numerics.base.parallel import run_concurrently, run_in_blocks
from tallybayes.numerics.hierarchical.histograms import Histogram, build_histogram
from tallybayes.numerics.special.dirichlet import compute_log_rising_factorial
from tallybayes.typing import FloatArray, IntArray

type GroupCounts = tuple[IntArray, IntArray | FloatArray, IntArray]
"""The partition index, successes and trials of each group. Effective successes are fractional."""

_RARE_RATE_THRESHOLD = 0.02
_BLOCK_ROW_COUNT = 512  # Histogram rows; each is evaluated at several hundred nodes.
_DIRECT_GAMMALN_THRESHOLD = 1e8  # Groups × argument up to which `gammaln` sums keep 6 decimals.
_MAX_INTERPOLATED_TOTAL = 20_000  # Successes or failures in a partition.
_STEPS_PER_LOG_UNIT = 8
_STENCIL = np.arange(-2.0, 4)
_QUINTIC_MATRIX = np.linalg.inv(np.vander(_STENCIL))  # From values to polynomial coefficients.
_MAX_ITERATIONS = 50
_MAX_ODDS_STEP = 20.0  # Limit on one Newton step, as a factor on the odds.


@dataclass(frozen=True)
class HierarchicalModel:
    """The counts and hyperpriors of some partitions. Method arguments are partitions × nodes."""

    successes: Histogram
    failures: Histogram
    trials: Histogram
    totals: FloatArray
    """Partitions × 2: the total successes and failures."""
    prior: FloatArray
    """Partitions × 2: the shapes of the Beta prior of μ."""
    prior_scale: FloatArray
    """Partitions × 1: the prior of 1/√(1 + κ/prior_scale) is uniform."""

    @classmethod
    def from_counts(cls, groups: GroupCounts, multiplicities: IntArray, prior: FloatArray) -> Self:
        """Build the model. Partition indices are consecutive from 0, with no empty partition.

        Where a rare outcome has a shape of at most 1 in `prior`, as in the flat and Jeffreys
        priors, the other shape is raised to at least the prior scale.
        """
        partition_indices, successes, trials = groups
        builders = [
            partial(build_histogram, partition_indices, counts, multiplicities)
            for counts in (successes, trials - successes, trials)
        ]
        histograms = run_concurrently(builders, len(trials))
        totals = np.hstack(
            [histogram.sum_by_partition(histogram.values[:, None]) for histogram in histograms[:2]]
        )
        outcome_scales = _compute_prior_scale(totals, groups, multiplicities)
        min_shapes = np.where((prior <= 1) & (outcome_scales > 1), outcome_scales, 0)[:, ::-1]
        return cls(
            successes=histograms[0],
            failures=histograms[1],
            trials=histograms[2],
            totals=totals,
            prior=np.maximum(prior, min_shapes),
            prior_scale=outcome_scales.max(axis=1, keepdims=True),
        )

    def run_in_partition_blocks(
        self, block_function: Callable[[HierarchicalModel, slice], object]
    ) -> None:
        """Call `block_function` with the submodel and the slice of each block of partitions."""

        def run_block(block: slice) -> None:
            submodel = HierarchicalModel(
                self.successes.slice_partitions(block),
                self.failures.slice_partitions(block),
                self.trials.slice_partitions(block),
                self.totals[block],
                self.prior[block],
                self.prior_scale[block],
            )
            block_function(submodel, block)

        partition_count = len(self.prior)
        row_count = max(len(self.successes.values), len(self.failures.values))
        block_size = max(_BLOCK_ROW_COUNT * partition_count // row_count, 1)
        run_in_blocks(run_block, partition_count, block_size)

    def compute_log_prior(self, logits: FloatArray) -> FloatArray:
        """Return the log prior density of logit μ."""
        a, b = self.prior.T[..., None]
        return a * logits - (a + b) * np.logaddexp(0, logits) - scipy.special.betaln(a, b)

    def compute_log_density(self, logits: FloatArray, kappa: FloatArray) -> FloatArray:
        """Return log p(counts, logit μ | κ) minus `compute_log_constant()`.

        `logits` and the result have shape partitions × κ nodes × μ nodes.
        """
        flat_logits = logits.reshape(len(logits), -1)
        flat_kappa = np.repeat(kappa, logits.shape[2], axis=1)
        rate, complement = scipy.special.expit(flat_logits), scipy.special.expit(-flat_logits)
        log_density = self.compute_log_prior(flat_logits)
        log_density += _sum_log_rising_ratios(self.successes, rate * flat_kappa)
        log_density += _sum_log_rising_ratios(self.failures, complement * flat_kappa)
        log_denominator = _sum_log_rising_ratios(self.trials, kappa)
        return log_density.reshape(logits.shape) - log_denominator[..., None]

    def compute_log_density_grid(self, logits: FloatArray, kappa: FloatArray) -> FloatArray:
        """Return `compute_log_density` at every pair of a κ node and a μ node.

        `logits` has shape partitions × μ nodes. With few trials, the result is interpolated.
        """
        if self.totals.max() > _MAX_INTERPOLATED_TOTAL:
            shape = (*kappa.shape, logits.shape[1])
            return self.compute_log_density(np.broadcast_to(logits[:, None], shape), kappa)
        log_kappa, log_expit = np.log(kappa)[..., None], scipy.special.log_expit
        log_density = _interpolate_log_rising_ratios(
            self.successes, log_kappa + log_expit(logits)[:, None]
        )
        log_density += _interpolate_log_rising_ratios(
            self.failures, log_kappa + log_expit(-logits)[:, None]
        )
        log_density += self.compute_log_prior(logits)[:, None]
        log_density -= _sum_log_rising_ratios(self.trials, kappa)[..., None]
        return log_density

    def compute_log_constant(self) -> FloatArray:
        """Return, for each partition, the log likelihood terms that are independent of μ and κ."""
        success_term, failure_term, trial_term = (
            histogram.sum_by_partition(scipy.special.gammaln(histogram.values[:, None] + 1))[:, 0]
            for histogram in (self.successes, self.failures, self.trials)
        )
        return success_term + failure_term - trial_term

    def find_conditional_modes(
        self, initial_logits: FloatArray, kappa: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the mode of logit μ given each κ, and the curvature of the log density there.

        The density is log-concave in μ, so it is unimodal. The Newton step is transformed to be
        exact for the form μ^A exp(-cμ) that rare outcomes give, and for its reflection in 1 - μ.
        """
        logits, curvature = initial_logits.copy(), np.empty(initial_logits.shape)
        is_active = np.ones(logits.shape, dtype=bool)
        for _ in range(_MAX_ITERATIONS):
            rate, complement = scipy.special.expit(logits), scipy.special.expit(-logits)
            success_slope, success_curvature = (
                _sum_derivative_terms(self.successes, rate * kappa) + self.prior[:, :1]
            )
            failure_slope, failure_curvature = (
                _sum_derivative_terms(self.failures, complement * kappa) + self.prior[:, 1:]
            )
            new_curvature = success_curvature * complement**2 + failure_curvature * rate**2
            np.copyto(curvature, new_curvature, where=is_active)
            newton_step = (success_slope * complement - failure_slope * rate) / curvature
            odds_factors = np.maximum(
                [1 + newton_step * rate, 1 - newton_step * complement], 1 / _MAX_ODDS_STEP
            )
            step = np.log(odds_factors[0] / odds_factors[1])
            logits += np.where(is_active, step, 0)
            is_active &= np.abs(step) > 0.2 / np.sqrt(np.maximum(curvature, 1))
            if not is_active.any():
                break
        return logits, curvature


def _compute_prior_scale(
    totals: FloatArray, groups: GroupCounts, multiplicities: IntArray
) -> FloatArray:
    """Return max(0.02 / rate, 1) for successes and for failures, as partitions × 2.

    An outcome's rate is the larger of its pooled rate and the mean of its group rates.

    The unscaled hyperpriors put so little mass on small rates that a few groups near 1e-4 would
    be explained as outliers of a population with mean 0.1. Rescaled by this factor, they treat
    every smaller rate as they treat 0.02.
    """
    partition_indices, successes, trials = groups
    rates = (totals + 1) / (totals.sum(axis=1, keepdims=True) + 2)
    if rates.min() < _RARE_RATE_THRESHOLD:
        weights = multiplicities / np.maximum(trials, 1)
        rate_sums = np.transpose(
            [
                np.bincount(partition_indices, weights * counts)
                for counts in (successes, trials - successes)
            ]
        )
        rates = np.maximum(rates, rate_sums / rate_sums.sum(axis=1, keepdims=True).clip(1))
    return np.maximum(_RARE_RATE_THRESHOLD / rates, 1)


def _sum_log_rising_ratios(histogram: Histogram, shape: FloatArray) -> FloatArray:
    """Return Σ log(R(shape, v) / v!) over the counts v. Terms scale with min(shape, v) only."""
    gammaln, values = scipy.special.gammaln, histogram.values[:, None]
    group_counts = histogram.sum_by_partition(np.ones(values.shape))
    if group_counts.max() * (shape.max() + values.max()) < _DIRECT_GAMMALN_THRESHOLD:
        log_factorials = histogram.sum_by_partition(gammaln(values + 1))
        log_gammas = histogram.sum_by_partition(gammaln(histogram.repeat_per_row(shape) + values))
        return log_gammas - group_counts * gammaln(shape) - log_factorials
    shape = histogram.repeat_per_row(shape)
    smaller, larger = np.minimum(shape, values + 1), np.maximum(shape, values + 1)
    return histogram.sum_by_partition(
        compute_log_rising_factorial(larger, smaller) - gammaln(smaller) - np.log(shape + values)
    )


def _interpolate_log_rising_ratios(histogram: Histogram, log_shape: FloatArray) -> FloatArray:
    """Return `_sum_log_rising_ratios` at `log_shape`, of partitions × κ nodes × μ nodes.

    Formula: each distinct count's term is tabulated once for all partitions, at steps of 1/8 in
             the log shape. Each partition's sum is interpolated by local quintics.
    Error:   below 5e-9 times the sum of the partition's counts.
    """
    positions = log_shape * _STEPS_PER_LOG_UNIT
    floors = np.floor(positions)
    steps = np.arange(floors.min() + _STENCIL[0], floors.max() + _STENCIL[-1] + 1)
    values, value_indices = np.unique(histogram.values, return_inverse=True)
    single_counts = Histogram(values, np.ones(len(values)), np.arange(len(values) + 1))
    shapes = np.broadcast_to(np.exp(steps / _STEPS_PER_LOG_UNIT), (len(values), len(steps)))
    weights = scipy.sparse.csr_array((histogram.weights, value_indices, histogram.offsets))
    sums = np.asarray(weights @ _sum_log_rising_ratios(single_counts, shapes))
    # Polynomial coefficients, highest degree first, as degrees × partitions × cells.
    cell_count = len(steps) - len(_STENCIL) + 1
    windows = np.lib.stride_tricks.sliding_window_view(sums, cell_count, axis=1)
    coefficients = (_QUINTIC_MATRIX @ np.ascontiguousarray(windows)).swapaxes(0, 1).copy()
    first_cells = cell_count * np.arange(len(sums))[:, None, None] - floors.min()
    cells, fractions = (floors + first_cells).astype(np.intp), positions - floors
    result = coefficients[0].take(cells)
    for coefficient in coefficients[1:]:
        result *= fractions
        result += coefficient.take(cells)
    return np.asarray(result)


def _sum_derivative_terms(histogram: Histogram, shape: FloatArray) -> FloatArray:
    """Return Σ r and Σ r² (within 3%) over the counts v and j < v, for r = shape / (shape + j)."""
    digamma, values = scipy.special.digamma, histogram.values[:, None]
    a = histogram.repeat_per_row(shape)
    ratio_sum = shape * histogram.sum_by_partition(
        digamma(a + values) - histogram.repeat_per_row(digamma(shape))
    )
    # The term j = 0 is 1; a midpoint integral approximates the remaining terms.
    remaining = np.maximum(values - 1, 0)
    square_sum = histogram.sum_by_partition(
        (values > 0) + a * a * remaining / ((a + 0.5) * (a + 0.5 + remaining))
    )
    return np.stack([ratio_sum, square_sum])
