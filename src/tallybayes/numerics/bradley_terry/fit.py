"""The posterior of the strengths, with the prior's scale and the effect of ties estimated."""

from dataclasses import dataclass

import numpy as np

from tallybayes.numerics.bradley_terry.gaussian import (
    Gaussian,
    build_gaussian,
    make_convergence_error,
)
from tallybayes.numerics.bradley_terry.likelihood import PairCounts
from tallybayes.typing import FloatArray

_SEED = 1929
_ADVANTAGE_PRIOR_SCALE = 5.0
_DECISIVE_PSEUDO_GAMES = 2
_AVERAGE_PSEUDO_GAMES = 5
_MIN_SQUARED_RESIDUAL = 1e-12  # Avoids 0 / 0 if every game is a tie.
_MIN_RELATIVE_PRECISION = 1e-12  # Bounds the condition number of the precision matrix.
_MAX_ITERATIONS = 300
_MAX_HYPERPARAMETER_UPDATES = 100  # With very few games, σ drifts along a flat likelihood.
_MAX_HALVINGS = 40
_DECREMENT_TOLERANCE = 1e-6
_HYPERPARAMETER_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False)
class BradleyTerryFit:
    """The estimates, and the Normal approximation of the posterior around them."""

    strengths: FloatArray
    """Log odds, with mean 0."""
    advantage: float
    prior_scale: float
    dispersion: float
    """The variance of a score relative to that of a game without ties."""
    gaussian: Gaussian
    """The deviations of the parameters, given `prior_scale`."""
    scale_effects: FloatArray
    """The change in each parameter per standard error of a fitted `prior_scale`."""
    deviation_factors: FloatArray
    """The multiplier of each parameter's deviation: above 1 for a player with few ties."""

    def compute_variances(self) -> FloatArray:
        """Return the variance of each strength, and last that of the advantage."""
        return self.gaussian.compute_variances() * self.deviation_factors**2 + self.scale_effects**2

    def sample_strengths(self) -> FloatArray:
        """Return fixed posterior draws × players, in antithetic pairs."""
        rng = np.random.default_rng(_SEED)
        deviations = self.gaussian.sample_deviations() * self.deviation_factors[:-1]
        deviations = (
            deviations + rng.standard_normal((len(deviations), 1)) * self.scale_effects[:-1]
        )
        draws = np.concatenate([deviations, -deviations])
        draws += self.strengths
        return draws


def fit_bradley_terry(pairs: PairCounts, prior_scale: float | None) -> BradleyTerryFit:
    """Fit strengths with a Normal(0, σ²) prior, where σ is `prior_scale` or, if None, is fitted.

    Formula: damped Newton steps on the log likelihood divided by the dispersion, plus the log
             prior. For a given σ, they converge to the posterior mode. Otherwise each step is
             followed by an update of σ. Modes would underestimate σ where players have few games,
             so the likelihood is then averaged over the uncertainty of the strengths, and the
             result approximates the posterior mean.
    Error:   the last step is below 0.001 posterior standard deviations, and 0.1% of σ.
    """
    parameters = np.zeros(pairs.player_count + 1)
    scale, dispersion = prior_scale or 1.0, 1.0
    attenuation: FloatArray | float = 1.0
    min_precision = _MIN_RELATIVE_PRECISION * pairs.sum_by_parameter(pairs.games, 1).max()
    for iteration in range(_MAX_ITERATIONS):
        precision = np.full(len(parameters), max(scale**-2, min_precision / dispersion))
        precision[-1] = max(_ADVANTAGE_PRIOR_SCALE**-2, min_precision / dispersion)
        log_likelihood, expected, information = pairs.evaluate_parameters(parameters, attenuation)
        weights = pairs.games * information / dispersion
        gaussian = build_gaussian(pairs, weights, precision)
        residuals = (pairs.scores - pairs.games * expected) / dispersion
        gradient = pairs.sum_by_parameter(residuals) - precision * parameters
        step = gaussian.solve_system(gradient)
        step[:-1] -= step[:-1].mean()
        decrement = gradient @ step

        objective = log_likelihood / dispersion - precision @ parameters**2 / 2
        min_objective = objective - 1e-12 * abs(objective)  # Allows for rounding.
        for _ in range(_MAX_HALVINGS):
            candidate = parameters + step
            log_likelihood, expected, information = pairs.evaluate_parameters(
                candidate, attenuation
            )
            if log_likelihood / dispersion - precision @ candidate**2 / 2 >= min_objective:
                break
            step /= 2
        parameters = candidate

        change = 0.0
        if iteration < _MAX_HYPERPARAMETER_UPDATES:
            effective_count = max(gaussian.count_effective_strengths(), 0)
            new_scale = prior_scale or _estimate_scale(
                parameters[:-1], effective_count, pairs.games.sum() / dispersion
            )
            new_dispersion = _estimate_dispersion(pairs, expected, effective_count)
            change = max(abs(new_scale / scale - 1), abs(new_dispersion / dispersion - 1))
            scale, dispersion = new_scale, new_dispersion
            if prior_scale is None:  # Half steps, because full steps can oscillate.
                weights = pairs.games * information / dispersion
                ratios = _compute_attenuation(pairs, weights, precision) / attenuation
                attenuation, change = attenuation * ratios**0.5, max(change, abs(ratios - 1).max())
        if decrement < _DECREMENT_TOLERANCE and change < _HYPERPARAMETER_TOLERANCE:
            strengths, effects = parameters[:-1], np.zeros(len(parameters))
            if prior_scale is None:
                effects = _compute_scale_effects(gaussian, strengths, scale)
            factors = _compute_deviation_factors(pairs, expected)
            return BradleyTerryFit(
                strengths, float(parameters[-1]), scale, dispersion, gaussian, effects, factors
            )
    raise make_convergence_error()


def _compute_attenuation(
    pairs: PairCounts, weights: FloatArray, precision: FloatArray
) -> FloatArray:
    """Return each pair's a such that E expit(x + ε) ≈ expit(a x), for Normal ε of variance v.

    Formula: (1 + πv/8)^(-1/2), where v sums the conditional variances of the two strengths.
    """
    variances = 1 / (pairs.sum_by_parameter(weights, 1) + precision)
    return (1 + np.pi / 8 * (variances[pairs.first] + variances[pairs.second])) ** -0.5


def _compute_scale_effects(gaussian: Gaussian, strengths: FloatArray, scale: float) -> FloatArray:
    """Return the derivative of the parameters by log σ, times the standard error of log σ.

    Formula: the derivative is 2 H⁻¹ θ / σ². The information on log σ is 2 (γ² / (n - 1) + 1), for
             γ effective strengths among n.
    """
    information = 2 * (gaussian.count_effective_strengths() ** 2 / (len(strengths) - 1) + 1)
    return gaussian.solve_system(np.append(2 * strengths / scale**2, 0)) / np.sqrt(information)


def _estimate_scale(strengths: FloatArray, effective_count: float, game_count: float) -> float:
    """Return MacKay's update of σ, for `effective_count` = γ strengths θ.

    Formula: the root of (γ + 1) σ² + σ⁴ / 4 = Σθ² + c. The added terms are a hyperprior. It keeps
             σ from 0, where intervals collapse, and from infinity, if no game was an upset. c is
             six times a typical strength's sampling variance, 4 / games, and at most 2. A fixed c
             would overstate σ for nearly equal players, and so the certainty of their order.
    """
    games_per_player = 2 * game_count / len(strengths)
    sum_of_squares = strengths @ strengths + 24 / max(games_per_player, 12)
    degrees = effective_count + 1
    return float(np.sqrt(2 * (np.sqrt(degrees**2 + sum_of_squares) - degrees)))


def _estimate_dispersion(pairs: PairCounts, expected: FloatArray, effective_count: float) -> float:
    """Return the variance of the scores as a fraction of p(1 - p). It is 1 without ties.

    Formula: a score with mean p and tie probability t has the variance p(1 - p) - t/4. So the
             fraction is R / (R + ties/4), for the residual sum of squares R, which is corrected
             for the fitted strengths.
    """
    if not pairs.ties.any():
        return 1.0
    game_count, tie_term = pairs.games.sum(), pairs.ties.sum() / 4
    squares = pairs.compute_squared_residuals(expected).sum()
    correction = (game_count + 1) / (max(game_count - effective_count, 0) + 1)
    squares = max(squares, 0) * correction + _DECISIVE_PSEUDO_GAMES / 4
    return float(squares / (squares + tie_term))


def _compute_deviation_factors(pairs: PairCounts, expected: FloatArray) -> FloatArray:
    """Return the square root of each parameter's own dispersion over the pooled one, at least 1.

    Formula: that of `_estimate_dispersion` on a player's games, plus a few average games.
    """
    if not pairs.ties.any():
        return np.ones(pairs.player_count + 1)
    squares = np.maximum(pairs.compute_squared_residuals(expected), _MIN_SQUARED_RESIDUAL)
    squares_ratios, total_ratios = (
        pairs.sum_by_parameter(terms, 1) / terms.sum() + _AVERAGE_PSEUDO_GAMES / pairs.games.sum()
        for terms in (squares, squares + pairs.ties / 4)
    )
    return np.sqrt(np.maximum(squares_ratios / total_ratios, 1))
