"""Power of the two-sample test for arms of equal size, summed over their counts."""

import itertools
from collections.abc import Callable

import numpy as np

from tallybayes.numerics.hypothesis.decisions import HypothesisTest, StoppingRule
from tallybayes.numerics.hypothesis.two_sample import TwoSampleEvidence
from tallybayes.numerics.special.beta_cdf import compute_beta_tail
from tallybayes.numerics.special.dirichlet import compute_beta_log_density
from tallybayes.typing import FloatArray

_TRUNCATION_Z_SCORE = 6.0
_MAX_SUMMATION_TERMS = 160
_MAX_NEWTON_STEPS = 6  # Later steps bisect, which bounds the iterations.
_PAIR_OFFSETS = np.array([[-1.0], [0]])


def compute_power(
    trials: float, rates: tuple[float, float], stopping_rule: StoppingRule, alpha: float
) -> float:
    """Return P(the test rejects and the higher-rate arm has more successes), at one look.

    Error: absolute, below 0.002.
    """

    def compute_margins(successes: FloatArray) -> FloatArray:
        signs = np.sign(successes[1] - successes[0])
        return _build_test(successes, trials, stopping_rule).compute_margins(alpha, signs)

    return float(_sum_upper_tails(trials, min(rates), max(rates), compute_margins).sum())


def compute_equivalence_power(
    trials: float, rate: float, margin: float, stopping_rule: StoppingRule, alpha: float
) -> float:
    """Return P(the interval of the difference is within ±`margin`), for two arms at `rate`.

    Error: absolute, below 0.003.
    """

    def compute_bounds(successes: FloatArray) -> FloatArray:
        return np.asarray(_build_test(successes, trials, stopping_rule).compute_bounds(alpha)[0])

    entered = _sum_upper_tails(trials, rate, rate, lambda s: compute_bounds(s)[0] + margin)
    exited = _sum_upper_tails(trials, rate, rate, lambda s: compute_bounds(s)[1] - margin)
    return float(np.maximum(entered - exited, 0).sum())


def _build_test(successes: FloatArray, trials: float, rule: StoppingRule) -> HypothesisTest:
    evidence = TwoSampleEvidence(np.concatenate([successes, trials - successes]))
    return HypothesisTest(evidence, rule, np.full(successes.shape[1], int(trials)))


def _sum_upper_tails(
    trials: float,
    first_rate: float,
    second_rate: float,
    function: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Return, for each count of the first arm, the probability of that count and `function` >= 0.

    `function` takes [first, second] × counts, and its sign increases with the second arm's count,
    so the probability is a binomial tail. A wide binomial is summed over evenly spaced counts.
    """
    start, stop = _compute_count_bounds(trials, first_rate)
    min_count, max_count = _compute_count_bounds(trials, second_rate)
    first_counts = np.arange(start, stop + 1, np.ceil((stop + 1 - start) / _MAX_SUMMATION_TERMS))
    mass = np.ones(1)
    if first_rate > 0:
        log_mass = compute_beta_log_density(
            first_counts + 1, trials - first_counts + 1, np.asarray(first_rate)
        )
        mass = np.exp(log_mass - log_mass.max())
    initial_counts = first_counts + round(trials * (second_rate - first_rate))
    critical_counts = _find_critical_counts(
        function, first_counts, initial_counts, min_count, max_count
    )
    tails = (critical_counts <= 0).astype(np.float64)
    is_interior = (critical_counts > 0) & (critical_counts <= trials)
    interior_counts = critical_counts[is_interior]
    tails[is_interior] = compute_beta_tail(
        interior_counts, trials - interior_counts + 1, second_rate, upper=False
    )
    return np.asarray(mass * tails / mass.sum())


def _find_critical_counts(
    function: Callable[[FloatArray], FloatArray],
    first_counts: FloatArray,
    counts: FloatArray,
    min_count: float,
    max_count: float,
) -> FloatArray:
    """Return the least second count from `min_count` with `function` >= 0, or `max_count` + 1.

    `function` is nearly linear in that count. Its values at two adjacent counts give a Newton
    step, and close the bracket once they differ in sign. From the initial `counts`, this takes two
    or three calls.
    """
    rows, critical_counts = np.arange(len(first_counts)), np.empty(len(first_counts))
    lower, upper = np.full(len(rows), min_count - 1), np.full(len(rows), max_count + 1)
    for step_count in itertools.count():
        # The two counts coincide only if the bracket has no others.
        counts = np.minimum(np.maximum(counts, lower + 2), upper - 1)
        successes = np.empty((2, 2, len(rows)))
        successes[0], successes[1] = (
            first_counts[rows],
            np.maximum(counts + _PAIR_OFFSETS, lower + 1),
        )
        pairs, values = successes[1], function(successes.reshape(2, -1)).reshape(2, -1)
        upper = np.minimum.reduce(np.where(values >= 0, pairs, upper))
        lower = np.maximum.reduce(np.where(pairs < upper, pairs, lower))
        critical_counts[rows] = upper
        if not (is_open := upper - lower > 1).any():
            break
        slopes = values[1] - values[0]
        is_newton = (slopes > 0) & (step_count < _MAX_NEWTON_STEPS)
        roots = pairs[1] - values[1] / np.where(is_newton, slopes, 1)
        counts = np.ceil(np.where(is_newton, roots, (lower + upper) / 2))
        rows, lower, upper, counts = rows[is_open], lower[is_open], upper[is_open], counts[is_open]
    return critical_counts


def _compute_count_bounds(trials: float, rate: float) -> tuple[float, float]:
    """Return the counts outside which Binomial(`trials`, `rate`) has a mass below 1e-7."""
    if rate == 0:
        return 0, 0
    mean, margin = trials * rate, _TRUNCATION_Z_SCORE * (np.sqrt(trials * rate * (1 - rate)) + 1)
    return max(np.floor(mean - margin), 0), min(np.ceil(mean + margin), trials)
