"""The asymptotic series of the confidence sequence, up to the limits of their ranges."""

import mpmath as mp
import numpy as np
import pytest

from tallybayes.numerics.hypothesis.confidence_sequence import compute_confidence_sequence


def solve_bound(successes, failures, prior, start):
    with mp.workdps(40):
        a, b = map(mp.mpf, prior)
        log_threshold = mp.log(mp.beta(a + successes, b + failures) / mp.beta(a, b) / 20)
        return float(
            mp.findroot(
                lambda x: successes * mp.log(x) + failures * mp.log1p(-x) - log_threshold,
                (start, start * (1 - 1e-9)),
            )
        )


@pytest.mark.parametrize("prior", [(1.0, 1.0), (0.01, 0.5), (30.0, 2.0)])
@pytest.mark.parametrize("rate", [1e-4, 0.3, 0.5, 0.999])
@pytest.mark.parametrize("min_count", [1500, 2200, 4000, 40_000, 64_000, 10**9])
def test_bounds_of_a_long_block_are_within_the_error_bound(min_count, rate, prior):
    trials = np.ceil(min_count / min(rate, 1 - rate)).astype(np.int64) + np.arange(1000)
    successes = np.ceil(trials * rate).astype(np.int64)
    bounds = compute_confidence_sequence(np.array([prior]), successes[:, None], trials, 0.95)
    for bound in bounds:
        expected = solve_bound(int(successes[0]), int(trials[0] - successes[0]), prior, bound[0])
        assert bound[0] == pytest.approx(expected, rel=1e-10, abs=0)
    assert bounds[0][0] < successes[0] / trials[0] < bounds[1][0]


def test_each_category_uses_its_own_prior():
    priors, trials = np.array([[1.0, 3.5], [0.5, 4.0], [3.0, 1.5]]), 10**5 + np.arange(400)
    counts = (trials[:, None] * [0.2, 0.3, 0.5]).astype(np.int64)
    for bound in compute_confidence_sequence(priors, counts, trials, 0.95):
        for count, prior, actual in zip(counts[0].tolist(), priors, bound, strict=False):
            expected = solve_bound(count, 10**5 - count, prior, actual)
            assert actual == pytest.approx(expected, rel=1e-10, abs=0)
