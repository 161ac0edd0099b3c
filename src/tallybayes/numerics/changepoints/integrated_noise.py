"""The marginal likelihood of a segmentation, with the noise parameters integrated out.

A dispersion that is fitted within segments is too low if their change points fit the noise. Here
no change is a hypothesis with its own noise parameters, so autocorrelated noise competes with the
change points, and the ratio has the heavy tails that a short series requires.

Formula: a step's residual on the log odds scale is its segment's level plus Gaussian noise, whose
         covariance is v (I + q A⁻¹) in units of the binomial variance. A is the precision matrix of
         an AR(1) process with autocorrelation ρ, which restarts in each segment. The scale v is 1,
         or has a Pareto prior above 1. The levels have the variance g v (1 + q), around a mean with
         a flat prior. The levels and v are integrated in closed form, and g on a grid. A noise
         component is a grid point of q and ρ with one of the two priors of v. With more than two
         categories, each is taken against the others, and the likelihood ratios are averaged.
"""

from dataclasses import dataclass

import numpy as np
lazy import scipy

from tallybayes.numerics.base.parallel import BLOCK_SIZE, run_in_blocks
from tallybayes.numerics.base.ragged import compute_row_indices, find_run_offsets
from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts
from tallybayes.numerics.changepoints.overdispersion import Dispersion
from tallybayes.typing import BoolArray, FloatArray, IntArray

_BINOMIAL_PROBABILITY, _INDEPENDENT_PROBABILITY, _AUTOCORRELATED_PROBABILITY = 0.3, 0.45, 0.25
_PRIOR_SERIES_COUNT = 4  # The weight of the default prior against the other series.
_EM_ITERATIONS = 30
_PARETO_SHAPE = 0.25
# The grid of q and of ρ as a fraction of its maximum. The first point is independent noise.
_INNOVATION_VARIANCES = np.append(0, np.repeat([0.125, 0.5, 2, 8], 5))[:, None]
_AUTOCORRELATION_FRACTIONS = np.append(0, np.tile([0.2, 0.4, 0.6, 0.8, 1], 4))[:, None]
_LEVEL_VARIANCES = 0.3 * 10.0 ** np.arange(7)[:, None, None, None]  # The grid of g.
# An inverse gamma prior on g gives each level a Cauchy prior with scale 1.
_LEVEL_WEIGHTS = np.exp(-0.5 / _LEVEL_VARIANCES) / np.sqrt(_LEVEL_VARIANCES)
_LEVEL_PRIOR = np.array([_LEVEL_VARIANCES, np.log(_LEVEL_WEIGHTS / _LEVEL_WEIGHTS.sum())])
_EPSILON = 1e-12


@dataclass(frozen=True)
class NoisySeries:
    """Count series with unknown noise. The fields are as in `search_overdispersed_changepoints`."""

    counts: CumulativeCounts
    dispersion: Dispersion
    """Only weights the steps of a series relative to each other."""
    residual_fractions: FloatArray
    max_autocorrelation: FloatArray

    def can_have_noise(self) -> BoolArray:
        """Return whether each series has two outcomes, two steps and a step of several trials."""
        trials, starts = np.diff(self.counts.prefix_sums.sum(axis=0)), self.counts.offsets[:-1]
        return (
            (np.count_nonzero(self.counts.sum_series_counts(), axis=0) > 1)
            & (np.add.reduceat(trials > 0, starts) > 1)
            & (np.maximum.reduceat(trials, starts) > 1)
        )

    def compute_log_evidence(self, series: IntArray, changepoints: IntArray) -> FloatArray:
        """Return log marginal likelihoods, as noise components × categories × the sorted `series`.

        They omit a constant of each category and series. Each series must be able to have noise.
        """
        return self._integrate_noise(series, changepoints)[0]

    def estimate_unsegmented_dispersion(self, series: IntArray) -> FloatArray:
        """Return the posterior mean dispersion of each of the sorted `series`, given no change.

        Unlike a point estimate, it allows for autocorrelation that a short series cannot exclude.
        """
        log_evidence, ratios = self._integrate_noise(series, series[:0])
        log_prior = np.log(compute_component_prior(self.max_autocorrelation[series]))
        weights = scipy.special.softmax(log_prior + log_evidence, axis=0)
        return np.asarray((weights * ratios).sum(axis=0).mean(axis=0))

    def _integrate_noise(self, series: IntArray, changepoints: IntArray) -> FloatArray:
        """Return the log evidence and the dispersion of the mean level, stacked on a first axis."""
        model = self._build_model(series, changepoints)
        step_counts = np.bincount(model.series_indices)
        degrees_of_freedom = np.maximum(step_counts * self.residual_fractions[series] - 1, 0)
        shape = len(model.residuals), len(series)
        log_evidence, ratios = results = np.empty((2, 2, len(_INNOVATION_VARIANCES), *shape))

        def compute_block(block: slice) -> None:
            log_weights, half_squares, precisions = model.integrate_levels(block)
            log_likelihoods = -half_squares, _integrate_scale(half_squares, degrees_of_freedom)
            log_sums = np.logaddexp.reduce(log_weights + np.array(log_likelihoods), axis=1)
            log_evidence[:, block] = log_sums.swapaxes(1, 2)
            scales = np.maximum(2 * half_squares[0] / np.maximum(degrees_of_freedom - 2, 1), 1)
            level_ratios = np.array([np.ones(scales.shape), scales]) * step_counts / precisions[0]
            ratios[:, block] = level_ratios.swapaxes(1, 2)

        block_size = max(BLOCK_SIZE // model.residuals.size, 1)
        run_in_blocks(compute_block, len(_INNOVATION_VARIANCES), block_size)
        return results.reshape(2, -1, *shape)

    def _build_model(self, series: IntArray, changepoints: IntArray) -> _NoiseModel:
        counts, steps = self.counts.select_series(series)
        step_counts, totals = np.diff(counts.prefix_sums), counts.sum_series_counts()
        nonempty = np.flatnonzero(step_counts.any(axis=0))
        steps, step_counts = steps[nonempty], step_counts[:, nonempty]
        series_indices, trials = counts.find_series_indices(nonempty), step_counts.sum(axis=0)
        categories = slice(1 if len(totals) == 2 else None)
        shares = (totals[categories] / totals.sum(axis=0))[:, series_indices]
        residuals = _compute_log_odds_residuals(step_counts[categories], trials, shares)
        variances = self.dispersion.compute_relative_variances(self.counts)[steps]
        precisions = trials / variances
        mean_precisions = np.bincount(series_indices, precisions) / np.bincount(series_indices)
        return _NoiseModel(
            series_indices,
            find_run_offsets(series_indices, changepoints.searchsorted(steps, "right")),
            residuals=residuals / np.sqrt(variances),
            weights=np.sqrt(precisions / mean_precisions[series_indices]),
            autocorrelations=_AUTOCORRELATION_FRACTIONS * self.max_autocorrelation[series],
        )


def compute_component_prior(max_autocorrelation: FloatArray) -> FloatArray:
    """Return the default probabilities as noise components × 1 × series.

    The prior of ρ is Beta(1, 2.75), truncated at `max_autocorrelation`. More mass near 1 would cost
    power, and less would give false positives at ρ = 0.8.
    """
    densities = (1 - _AUTOCORRELATION_FRACTIONS[1:] * max_autocorrelation) ** 1.75
    densities *= _AUTOCORRELATED_PROBABILITY / (2 * densities.sum(axis=0))  # Half per prior of v.
    return np.concatenate(
        [
            np.insert(densities, 0, probability, axis=0)
            for probability in (_BINOMIAL_PROBABILITY, _INDEPENDENT_PROBABILITY)
        ]
    )[:, None]


def fit_component_prior(default_prior: FloatArray, log_evidence: FloatArray) -> FloatArray:
    """Return each series' prior of the noise components, learned from the other series.

    Formula: expectation-maximization that leaves each series out of its own prior. That prior is
             the mean of the other posteriors and of `_PRIOR_SERIES_COUNT` copies of the default.
    """
    likelihoods, prior = np.exp(log_evidence - log_evidence.max(axis=0)), default_prior
    for _ in range(_EM_ITERATIONS):
        posterior = prior * likelihoods
        posterior /= posterior.sum(axis=0)
        other_sums = np.maximum(posterior.sum(axis=2, keepdims=True) - posterior, 0)
        prior = other_sums + _PRIOR_SERIES_COUNT * default_prior
    return prior / prior.sum(axis=0)


def compute_mixture_log_ratio(
    prior: FloatArray, log_evidence: FloatArray, null_log_evidence: FloatArray
) -> FloatArray:
    """Return each series' log ratio of the two marginal likelihoods under the component `prior`."""
    log_ratios = np.logaddexp.reduce(np.log(prior) + log_evidence)
    log_ratios -= np.logaddexp.reduce(np.log(prior) + null_log_evidence)
    return np.asarray(np.logaddexp.reduce(log_ratios) - np.log(log_evidence.shape[1]))


def _compute_log_odds_residuals(
    successes: FloatArray, trials: FloatArray, shares: FloatArray
) -> FloatArray:
    """Return log odds ratios against `shares`, scaled to equal Pearson residuals near 0.

    Noise that is skewed on the scale of rates is nearly symmetric here. Each count gains 1.
    """
    expected_successes, expected_failures = trials * shares + 1, trials * (1 - shares) + 1
    log_odds_ratios = np.log((successes + 1) / expected_successes)
    log_odds_ratios -= np.log((trials - successes + 1) / expected_failures)
    slopes = 1 / expected_successes + 1 / expected_failures
    return log_odds_ratios / slopes / np.sqrt(trials * shares * (1 - shares) + _EPSILON)


@dataclass(frozen=True)
class _NoiseModel:
    """The residuals of the non-empty steps, as `weights` times a level per segment, plus noise."""

    series_indices: IntArray
    segment_offsets: IntArray
    residuals: FloatArray
    """Categories × steps."""
    weights: FloatArray
    autocorrelations: FloatArray
    """Grid points × series."""

    def integrate_levels(self, block: slice) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return v's log weights and half sums of squares, and the mean level's precision at v = 1.

        All broadcast to the grid of g × categories × the grid points in `block` × series.
        """
        segment_offsets = self.segment_offsets
        series_offsets = find_run_offsets(self.series_indices[segment_offsets[:-1]])

        def sum_by_segment(values: FloatArray) -> FloatArray:
            return np.add.reduceat(values, segment_offsets[:-1], axis=-1)

        def sum_by_series(values: FloatArray) -> FloatArray:
            return np.add.reduceat(values, series_offsets[:-1], axis=-1)

        solutions, log_determinants = _solve_covariance(
            np.vstack([self.weights, self.residuals]),
            segment_offsets,
            self.autocorrelations[block][:, self.series_indices],
            _INNOVATION_VARIANCES[block],
        )
        weighted_sums = sum_by_segment(solutions * self.weights)
        precisions, levels = weighted_sums[0], weighted_sums[1:] / weighted_sums[0]
        within = sum_by_segment(solutions[1:] * self.residuals[:, None]) - precisions * levels**2
        # With one level per series, the likelihood does not depend on g.
        has_changes = len(segment_offsets) > len(series_offsets)
        level_variances, level_log_weights = (
            _LEVEL_PRIOR if has_changes else np.zeros((2, 1, 1, 1, 1))
        )
        level_variances = level_variances * (1 + _INNOVATION_VARIANCES[block])
        shrunk_precisions = 1 / (1 / precisions + level_variances)
        total_precisions = sum_by_series(shrunk_precisions)
        means = sum_by_series(shrunk_precisions * levels) / total_precisions
        deviations = levels - means[..., compute_row_indices(series_offsets)]
        squares = sum_by_series(within + shrunk_precisions * deviations**2)
        log_determinants = np.log(total_precisions) + sum_by_series(
            sum_by_segment(log_determinants) + np.log(precisions / shrunk_precisions)
        )
        log_weights = level_log_weights - log_determinants / 2
        return log_weights, np.maximum(squares / 2, _EPSILON), total_precisions


def _solve_covariance(
    vectors: FloatArray,
    segment_offsets: IntArray,
    autocorrelations: FloatArray,
    innovation_variances: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return C⁻¹ `vectors` for C = I + q A⁻¹, and each step's term of log det C.

    `autocorrelations` is grid points × steps, and the solutions are vectors × grid points × steps.

    Formula: C⁻¹ = I - q (A + q I)⁻¹, where A + q I is tridiagonal.
    """
    first_steps, last_steps = segment_offsets[:-1], segment_offsets[1:] - 1
    couplings = -autocorrelations
    couplings[:, last_steps] = 0
    stationary_terms = np.ones(couplings.shape)  # Their product is det A.
    stationary_terms[:, first_steps] -= autocorrelations[:, first_steps] ** 2
    diagonal = stationary_terms + couplings**2 + innovation_variances
    pivots, multipliers, _ = scipy.linalg.lapack.dpttrf(diagonal.ravel(), couplings.ravel()[:-1])
    smoothed, _ = scipy.linalg.lapack.dpttrs(pivots, multipliers, np.tile(vectors, len(diagonal)).T)
    solutions = vectors[:, None] - innovation_variances * smoothed.T.reshape(-1, *diagonal.shape)
    return solutions, np.log(pivots.reshape(diagonal.shape) / stationary_terms)


def _integrate_scale(half_squares: FloatArray, degrees_of_freedom: FloatArray) -> FloatArray:
    """Return the log of the prior mean of v^(-degrees_of_freedom / 2) exp(-half_squares / v).

    Formula: a lower incomplete gamma function. Where it underflows, its series is nearly geometric.
    """
    shape = degrees_of_freedom / 2 + _PARETO_SHAPE
    probability = scipy.special.gammainc(shape, half_squares)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(_PARETO_SHAPE) + np.where(
            probability > 0,
            np.log(probability) + scipy.special.gammaln(shape) - shape * np.log(half_squares),
            -half_squares - np.log(shape) - np.log1p(-half_squares / (shape + 1)),
        )
