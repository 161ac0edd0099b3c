"""Transition counts and longest runs of binary sequences, and the probability of a run."""

import numpy as np
import scipy

from tallybayes.numerics.quantiles.beta import compute_beta_interval
from tallybayes.typing import BoolArray, FloatArray, IntArray

_NODE_COUNT = 20
_MAX_EXPECTED_RUNS = 14.0  # Beyond this, the probability of no run is below 1e-6.
_RELATIVE_TOLERANCE = 1e-10


def count_transitions(is_success: BoolArray, offsets: IntArray) -> tuple[IntArray, IntArray]:
    """Return the transition counts and the longest run of successes of each non-empty sequence.

    Sequence g is `is_success[offsets[g] : offsets[g + 1]]`. The counts have the shape
    [to success, to failure] × [from success, from failure] × sequences.
    """
    is_run_start = np.empty(len(is_success), dtype=bool)
    np.not_equal(is_success[1:], is_success[:-1], out=is_run_start[1:])
    is_run_start[offsets[:-1]] = True
    starts = np.flatnonzero(is_run_start)
    is_success_run, first_runs = is_success[starts], starts.searchsorted(offsets[:-1])
    success_lengths = np.diff(starts, append=len(is_success)) * is_success_run
    successes = np.add.reduceat(success_lengths, first_runs)
    success_runs = np.add.reduceat(is_success_run, first_runs, dtype=np.int64)
    failure_runs = np.diff(first_runs, append=len(starts)) - success_runs
    starts_with_success = is_success[offsets[:-1]]
    # Each run except the first starts with a switch, and all other trials repeat the last outcome.
    to_success = [successes - success_runs, success_runs - starts_with_success]
    to_failure = [failure_runs - ~starts_with_success, np.diff(offsets) - successes - failure_runs]
    return np.array([to_success, to_failure]), np.maximum.reduceat(success_lengths, first_runs)


def compute_run_probability(
    trials: IntArray, run_lengths: IntArray, alpha: FloatArray, beta: FloatArray
) -> FloatArray:
    """Return the probability of `run_lengths` successes in a row, at a rate from Beta(α, β).

    Formula: Gauss-Hermite quadrature over the normal score of the rate's quantile.
    Error:   absolute, below 1e-4 if α and β include the counts of the trials.
    """
    rows, indices = np.unique([trials, run_lengths, alpha, beta], axis=1, return_inverse=True)
    scores, weights = np.polynomial.hermite_e.hermegauss(_NODE_COUNT)
    total = np.zeros(rows.shape[1])
    for score, weight in zip(scores[scores < 0], weights[scores < 0], strict=True):
        for failure_rates in compute_beta_interval(rows[3], rows[2], scipy.special.ndtr(score)):
            total += weight * _sum_run_series(rows[0], rows[1], failure_rates)
    probabilities = np.clip(total / weights.sum(), 0, 1)[indices.ravel()]
    return np.where(run_lengths > 0, probabilities, 1)


def _sum_run_series(n: FloatArray, r: FloatArray, q: FloatArray) -> FloatArray:
    """Return the probability of at least r successes in a row in n trials with failure rate q.

    Formula: Σⱼ (-1)ʲ⁺¹ (p + (n - jr + 1) q / j) C(n - jr, j - 1) pʲʳ qʲ⁻¹ over j ≥ 1, by inclusion
             and exclusion. Unlike a recursion over the trials, its cost does not grow with n.
    Error:   below 1e-6. The terms reach exp(expected runs), so many expected runs return 1.
    """
    run_probability = np.exp(scipy.special.xlog1py(r, -q))
    is_certain = (run_probability * (1 + (n - r) * q) > _MAX_EXPECTED_RUNS) | (r == 0)
    total, indices, j = is_certain.astype(np.float64), np.flatnonzero(~is_certain), 1
    while len(indices := indices[n[indices] - j * r[indices] >= j - 1]):
        remaining, rate, power = n[indices] - j * r[indices], q[indices], run_probability[indices]
        k = np.arange(j - 1)[:, None]
        factors = (remaining - k) / (k + 1) * (rate * power)
        terms = (1 - rate + (remaining + 1) * rate / j) * power * factors.prod(axis=0)
        total[indices] += terms if j % 2 else -terms
        indices, j = (
            indices[terms > _RELATIVE_TOLERANCE * np.minimum(abs(total[indices]), 1)],
            j + 1,
        )
    return total
