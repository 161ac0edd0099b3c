"""An anytime-valid interval for a rate: its coverage holds at all steps simultaneously.

Under the true rate x, evidence / likelihood(x) is a martingale with mean 1, so by Ville's
inequality it ever reaches 1 / (1 - level) with probability at most 1 - level.

Formula: the x with s log(s/(n x)) + f log(f/(n (1-x))) <= -log((1-level) evidence / maximum
         likelihood). The left side is convex in the log-odds, so Newton's method converges.
         For large counts, the evidence and the bounds each have a short asymptotic series.
Error:   relative, below 1e-10.
"""

from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from tallybayes.numerics.base.parallel import BLOCK_SIZE, run_in_blocks
from tallybayes.numerics.base.scalars import Real, map_rows
from tallybayes.numerics.quantiles.polynomials import count_monomials, evaluate_low_degree
from tallybayes.numerics.special.dirichlet import compute_log_evidence_ratio
from tallybayes.numerics.special.stirling import HALF_LOG_TAU
from tallybayes.typing import FloatArray

_TOLERANCE = 1e-5  # Relative step size; the final Newton step squares the error.
_MAX_ITERATIONS = 100
_MAX_LOGIT_DISTANCE = 700.0  # Beyond this, the rate underflows.
# With p the rate, v = p (1-p), D the divergence and e^2 = 2 D / v, the bounds are p + v y(±e),
# where y y' = e (1 + (1 - 2p) y - v y^2). In y = e E + (1 - 2p) e^2 O, E and O are polynomials in
# s = (1 - 2p)^2 e^2 and w = v e^2. These are their coefficients of 1, s, w, s^2, s w and w^2.
_SERIES_COEFFICIENTS = (
    (1, 1 / 36, -1 / 4, 1 / 4320, -1 / 240, 5 / 96),
    (1 / 3, -1 / 270, -1 / 10, 1 / 17010, 1 / 945, 11 / 630),
)
_MAX_SERIES_PARAMETER = 0.012  # Of e^2. The omitted terms are below 1.3e-4 e^7 = 3e-11.
_MAX_LINEAR_PARAMETER = 5e-4  # The quadratic terms are below 3.3e-3 e^5 = 2e-11.
_MIN_SERIES_ROWS = 1000  # For fewer rows, the check of the range costs more than it saves.
_MIN_SERIES_COUNT = 2000  # Per unit of prior concentration, for an error below 1e-11.


def compute_confidence_sequence(
    priors: FloatArray, successes: NDArray[Any], trials: NDArray[Any], level: float
) -> tuple[FloatArray, FloatArray]:
    """Return the flattened lower and upper bounds of steps × categories.

    Args:
        priors: The Beta shapes of each category, as categories × 2.
        successes: Steps × categories.
        trials: One per step.
        level: The simultaneous coverage.
    """
    lower, upper = np.empty((2, *successes.shape))
    min_series_count = _MIN_SERIES_COUNT * max(priors.sum(axis=1).max(), 2)

    def compute_block(block: slice) -> None:
        counts = np.empty((2, *successes[block].shape))
        counts[0] = successes[block]
        np.subtract(trials[block, None], counts[0], out=counts[1])
        if counts.min() >= min_series_count:
            log_evidence_ratio = _approximate_log_evidence_ratio(priors, *counts)
        elif counts[:, (half := counts.shape[1] // 2) :].min() >= min_series_count:
            # Counts grow along a sequence, so its first block is mostly within range of the series.
            compute_block(slice(block.start, block.start + half))
            compute_block(slice(block.start + half, block.stop))
            return
        else:
            log_evidence_ratio = compute_log_evidence_ratio(priors, np.moveaxis(counts, 0, -1))
        max_log_ratio = np.subtract(-np.log1p(-level), log_evidence_ratio, out=log_evidence_ratio)
        bounds = compute_likelihood_interval(
            counts[0].ravel(), counts[1].ravel(), max_log_ratio.ravel()
        )
        lower[block], upper[block] = (bound.reshape(-1, len(priors)) for bound in bounds)

    run_in_blocks(compute_block, len(trials), max(2 * BLOCK_SIZE // len(priors), 1))
    return lower.ravel(), upper.ravel()


def _approximate_log_evidence_ratio(
    priors: FloatArray, successes: FloatArray, failures: FloatArray
) -> FloatArray:
    """Return `compute_log_evidence_ratio` for counts that are much larger than the priors.

    Formula: lgamma(x + h) - x log x + x = (h - 1/2) log x + log(2 pi) / 2 + B2(h) / 2x
             - B3(h) / 6x^2 + ..., with the Bernoulli polynomials (DLMF 5.11.8).
    Error:   absolute, about h (h/x)^3 / 12, which moves a bound by less than 1e-12 √h of its value.
    """
    (a, b), trials = priors.T, successes + failures
    inverse_trials = 1.0 / trials
    # The logarithms add up to log(s f / n^3) / 2, plus the log prior density at s / n.
    log_ratio = successes * failures
    for _ in range(3):
        log_ratio *= inverse_trials
    np.log(log_ratio, out=log_ratio)
    log_ratio *= 0.5
    log_ratio += _collapse_constant(HALF_LOG_TAU - scipy.special.betaln(a, b))
    for x, shapes, sign in (successes, a, 1), (failures, b, 1), (trials, a + b, -1):
        h = _collapse_constant(shapes)
        if sign > 0 and np.any(h != 1):
            log_ratio += (h - 1) * np.log(x * inverse_trials)
        g = h * (h - 1)
        terms = sign * (g + 1 / 6) / 2
        if np.any(g):
            terms = terms - sign * g * (h - 0.5) / 6 / x
        log_ratio += terms / x
    return log_ratio


def _collapse_constant(values: FloatArray) -> FloatArray:
    """Return `values`, or its first element if all are equal, which broadcasts far faster."""
    return values[:1] if (values == values[0]).all() else values


def _approximate_likelihood_interval(
    successes: FloatArray, failures: FloatArray, max_log_ratio: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """Return the bounds from their series, or None unless every row is within its range."""
    with np.errstate(all="ignore"):  # A zero count gives infinity or NaN, which fails the check.
        inverse_trials = 1 / (successes + failures)
        rate, variance = successes * inverse_trials, failures * inverse_trials
        asymmetry = variance - rate
        variance *= rate
        double_divergence = np.multiply(inverse_trials, max_log_ratio, out=inverse_trials)
        double_divergence *= 2
        parameter = double_divergence / variance
    if not (max_parameter := parameter.max()) <= _MAX_SERIES_PARAMETER:
        return None
    term_count = count_monomials(1 if max_parameter <= _MAX_LINEAR_PARAMETER else 2)
    parameter *= asymmetry
    parameter *= asymmetry
    half_width, center = (
        evaluate_low_degree(coefficients[:term_count], parameter, double_divergence)
        for coefficients in _SERIES_COEFFICIENTS
    )
    variance *= double_divergence
    half_width *= np.sqrt(variance, out=variance)
    center *= asymmetry
    center *= double_divergence
    center += rate
    return center - half_width, np.add(center, half_width, out=center)


def compute_likelihood_interval(
    successes: FloatArray, failures: FloatArray, max_log_ratio: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the bounds of the rates whose log likelihood is within `max_log_ratio` of its maximum.

    The counts are 1-D and may be fractional. `max_log_ratio` is positive.
    """
    if len(successes) >= _MIN_SERIES_ROWS and (
        bounds := _approximate_likelihood_interval(successes, failures, max_log_ratio)
    ):
        return bounds
    lower, upper = map_rows(_solve_bounds, np.array([successes, failures, max_log_ratio]))
    return lower, upper


def _solve_bounds(xp: Any, successes: Real, failures: Real, max_log_ratio: Real) -> list[Real]:
    """Return the bounds of `compute_likelihood_interval` by Newton's method."""
    trials = successes + failures
    trials = xp.where(trials > 0, trials, 1.0)
    divergence, is_interior = max_log_ratio / trials, (successes > 0) & (failures > 0)
    rate = xp.where(is_interior, successes / trials, 0.5)
    complement = xp.where(is_interior, failures / trials, 0.5)
    scaled_rate = rate * xp.exp(-_solve_logit_distance(xp, rate, complement, divergence))
    scaled_complement = complement * xp.exp(
        -_solve_logit_distance(xp, complement, rate, divergence)
    )
    lower, upper = scaled_rate / (scaled_rate + complement), rate / (rate + scaled_complement)
    if not xp.all(is_interior):  # With no successes or no failures, the bounds have a closed form.
        lower = xp.where(is_interior, lower, xp.where(successes > 0, xp.exp(-divergence), 0.0))
        upper = xp.where(is_interior, upper, xp.where(failures > 0, -xp.expm1(-divergence), 1.0))
    return [lower, upper]


def _solve_logit_distance(xp: Any, rate: Real, complement: Real, divergence: Real) -> Real:
    """Return the d > 0 with rate d + log(1 + rate (e^-d - 1)) = divergence, for 0 < rate < 1.

    The left side is the Kullback-Leibler divergence between `rate` and expit(logit(rate) - d).
    """
    distance = xp.sqrt(2 * divergence / (rate * complement))
    # The series to third order, after which one Newton step suffices for large counts.
    correction = ((complement - rate) * distance + divergence) / 6
    correction = xp.minimum(xp.maximum(correction, -0.5), 0.5)
    distance = xp.minimum(distance / (1 - correction), _MAX_LOGIT_DISTANCE)
    # Written in terms of a proportion near 1, the divergence would cancel; use the smaller one.
    smaller, sign = xp.minimum(rate, complement), xp.where(rate > complement, 1.0, -1.0)
    signed_larger = sign * (1 - smaller)
    for _ in range(_MAX_ITERATIONS):
        logit_shift = sign * distance
        mass_change = smaller * xp.expm1(logit_shift)
        residual = xp.log1p(mass_change) - smaller * logit_shift - divergence
        step = residual * (1 + 1 / mass_change) / signed_larger
        previous, distance = distance, xp.minimum(distance - step, _MAX_LOGIT_DISTANCE)
        if xp.all(abs(distance - previous) <= _TOLERANCE * distance):
            return distance
    raise ArithmeticError(
        f"The confidence sequence did not converge to a relative tolerance of {_TOLERANCE:g} "
        f"in {_MAX_ITERATIONS} Newton iterations."
    )
