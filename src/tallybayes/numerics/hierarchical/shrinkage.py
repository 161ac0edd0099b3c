"""The posterior of μ and κ, and each group's posterior mean and variance under it."""

from dataclasses import dataclass

import numpy as np
lazy import scipy

from tallybayes.numerics.base.parallel import BLOCK_SIZE, run_in_blocks
from tallybayes.numerics.base.ragged import find_unique_pairs
from tallybayes.numerics.hierarchical.model import HierarchicalModel
from tallybayes.numerics.hierarchical.quadrature import (
    KAPPA_NODE_COUNT,
    LOG_DENSITY_CUTOFF,
    build_kappa_grid,
    build_sinh_nodes,
    compute_rate_moments,
    match_beta_moments,
    normalize_log_mass,
)
from tallybayes.typing import FloatArray, IntArray

_MEAN_NODE_COUNT = 20
_ROUNDING_ERROR_PER_TRIAL = 1e-11  # Upper bound for a log likelihood.
_TRIAL_COUNT_BITS = 10  # Significant bits of the trial counts that index the coefficient table.
_DROPPED_MANTISSA_BITS = 53 - _TRIAL_COUNT_BITS
_MIN_FLOAT_CODE = 2 ** (_TRIAL_COUNT_BITS - 1)
_FLOAT_CODE_OFFSET = (
    int(np.float64(_MIN_FLOAT_CODE).view(np.int64)) >> _DROPPED_MANTISSA_BITS
) - _MIN_FLOAT_CODE
_BLOCK_SIZE = 1024  # Distinct trial counts; each is evaluated at every node of κ.


@dataclass(frozen=True)
class PopulationPosterior:
    """The posterior of μ and κ in each partition. Arrays are partitions × κ nodes."""

    kappa: FloatArray
    mass: FloatArray
    mean: FloatArray
    """E[μ | κ]."""
    complement: FloatArray
    """E[1 - μ | κ]."""
    variance: FloatArray
    """Var[μ | κ]."""
    log_likelihood_ratio: FloatArray
    """For each partition, the maximum log likelihood minus that of a single common rate."""

    def stratify_by_kappa(self, stratum_count: int) -> PopulationPosterior:
        """Return all partitions once for each of `stratum_count` equiprobable ranges of κ."""
        edges = np.linspace(0, 1, stratum_count + 1)[:, None, None]
        cdf = self.mass.cumsum(axis=1).clip(edges[:-1], edges[1:]) - edges[:-1]
        mass = stratum_count * np.diff(cdf, prepend=0).reshape(-1, cdf.shape[-1])
        fields = {
            name: np.concatenate([array] * stratum_count) for name, array in vars(self).items()
        }
        return PopulationPosterior(**fields | {"mass": mass})

    def compute_group_shapes(
        self, partition_indices: IntArray, successes: IntArray | FloatArray, trials: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the shapes of the Beta with each group's posterior mean and variance.

        Formula: given μ and κ, a group's rate is Beta(μκ + s, (1 - μ)κ + f). Averaged over the
                 nodes, its mean is linear in s and f and its variance quadratic, with coefficients
                 that depend only on the trial count, so they are computed once per distinct count.
                 The population's pseudo-counts vary slowly with the trial count, so above 1,024
                 trials they are those of a group up to 0.2% smaller.
        """
        codes = np.empty(len(trials), np.int64)

        def encode_block(block: slice) -> None:
            codes[block] = _encode_trial_counts(trials[block])

        run_in_blocks(encode_block, len(trials))
        row_partitions, row_codes, inverse = find_unique_pairs(partition_indices, codes)
        row_trials = _decode_trial_counts(row_codes)
        table = np.empty((10, len(row_trials)))

        def tabulate_block(block: slice) -> None:
            table[:, block] = self._compute_coefficients(
                row_partitions[block], row_trials[block, None]
            )

        run_in_blocks(tabulate_block, len(row_trials), _BLOCK_SIZE)
        a, b = np.empty((2, len(trials)))

        def evaluate_block(block: slice) -> None:
            rows = inverse[block]

            def take_coefficient(index: int) -> FloatArray:
                return table[index].take(rows, mode="clip")

            success_count = successes[block].astype(np.float64)
            trial_count = trials[block].astype(np.float64)
            failure_count = trial_count - success_count
            scale = row_trials.take(rows, mode="clip") / np.maximum(trial_count, 1.0)
            s, f = success_count * scale, failure_count * scale
            success_intercept, failure_intercept, slope = (
                take_coefficient(0),
                take_coefficient(1),
                take_coefficient(2),
            )
            residual = s * failure_intercept - f * success_intercept
            variance = (
                take_coefficient(3)
                + s * take_coefficient(4)
                + f * (take_coefficient(5) + s * take_coefficient(6))
            )
            variance += take_coefficient(7) + residual * (
                take_coefficient(8) + residual * take_coefficient(9)
            )
            scaled_a, scaled_b = match_beta_moments(
                success_intercept + s * slope, failure_intercept + f * slope, variance
            )
            np.add(success_count - s, scaled_a, out=a[block])
            np.add(failure_count - f, scaled_b, out=b[block])

        run_in_blocks(evaluate_block, len(trials), 2 * BLOCK_SIZE)
        return a, b

    def _compute_coefficients(self, partition_indices: IntArray, trials: FloatArray) -> FloatArray:
        """Return 10 coefficients × rows: 3 for the mean, 4 for E[Var | κ] and 3 for Var[E | κ]."""
        arrays = self.kappa, self.mass, self.mean, self.complement, self.variance
        is_single_partition = partition_indices[0] == partition_indices[-1]
        rows = partition_indices[:1] if is_single_partition else partition_indices
        kappa, mass, mean, complement, variance = (array[rows] for array in arrays)
        a, b = kappa * mean, kappa * complement
        trial_weight = 1 / (kappa + trials)
        shrinkage = kappa * trial_weight  # The weight of the population mean in the group's mean.
        success_intercept, failure_intercept, slope = (
            np.vecdot(trial_weight, mass * factor) for factor in (a, b, 1)
        )
        variance_weight = trial_weight * trial_weight / (kappa + 1 + trials)
        constant = a * b + kappa**2 * variance * (kappa + trials)
        within = [np.vecdot(variance_weight, mass * factor) for factor in (constant, b, a, 1)]
        # A node's mean minus the overall mean is offset + gradient · residual, where
        # residual = s · failure_intercept - f · success_intercept.
        mean_shrinkage = (success_intercept + failure_intercept)[:, None]
        offset = (
            shrinkage
            * (mean * failure_intercept[:, None] - complement * success_intercept[:, None])
            / mean_shrinkage
        )
        gradient = (trial_weight - slope[:, None]) / mean_shrinkage
        factor_pairs = (offset, offset), (offset, 2 * gradient), (gradient, gradient)
        between = [np.vecdot(mass * left, right) for left, right in factor_pairs]
        return np.array([success_intercept, failure_intercept, slope, *within, *between])


def _encode_trial_counts(trials: IntArray) -> IntArray:
    """Return consecutive codes for `trials`, rounded down to `_TRIAL_COUNT_BITS` bits.

    A small count is its own code. That of a large count is the leading bits of its float.
    """
    float_codes = trials.astype(np.float64).view(np.int64) >> _DROPPED_MANTISSA_BITS
    float_codes -= _FLOAT_CODE_OFFSET
    return np.maximum(float_codes, np.minimum(trials, _MIN_FLOAT_CODE), out=float_codes)


def _decode_trial_counts(codes: IntArray) -> FloatArray:
    floats = (codes + _FLOAT_CODE_OFFSET << _DROPPED_MANTISSA_BITS).view(np.float64)
    return np.where(codes < _MIN_FLOAT_CODE, codes, floats)


def fit_population(model: HierarchicalModel) -> PopulationPosterior:
    """Return the posterior of μ and κ in each partition."""
    node_statistics = np.empty((5, len(model.prior), KAPPA_NODE_COUNT))
    log_likelihood_ratio = np.empty(len(model.prior))

    def fit_block(submodel: HierarchicalModel, block: slice) -> None:
        modes = build_kappa_grid(submodel)
        lower, upper = modes.compute_bounds(LOG_DENSITY_CUTOFF)
        logits, log_weights = build_sinh_nodes(
            modes.logit_mode, modes.compute_scale(), lower, upper, _MEAN_NODE_COUNT
        )
        log_joint = submodel.compute_log_density(logits, modes.kappa)
        conditional_mass, log_kappa_likelihood = normalize_log_mass(log_joint + log_weights)
        mass, _ = normalize_log_mass(log_kappa_likelihood + modes.log_weight)
        node_statistics[:, block] = (
            modes.kappa,
            mass,
            *compute_rate_moments(logits, conditional_mass),
        )
        log_prior = submodel.compute_log_prior(logits.reshape(len(logits), -1))
        log_likelihood = log_joint.reshape(len(logits), -1) - log_prior
        totals, trials = submodel.totals, submodel.totals.sum(axis=1)
        pooled_log_likelihood = scipy.special.xlogy(totals, totals / trials[:, None].clip(1))
        log_likelihood_ratio[block] = (
            log_likelihood.max(axis=1)
            + submodel.compute_log_constant()
            - pooled_log_likelihood.sum(axis=1)
            - _ROUNDING_ERROR_PER_TRIAL * trials
        )

    model.run_in_partition_blocks(fit_block)
    kappa, mass, mean, complement, variance = node_statistics
    return PopulationPosterior(kappa, mass, mean, complement, variance, log_likelihood_ratio)
