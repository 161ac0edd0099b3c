from collections import Counter
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tallybayes.numerics.serial_dependence import compute_run_probability, count_transitions


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=12), min_size=1, max_size=5))
def test_transitions_and_runs_match_direct_count(sequences):
    offsets = np.cumsum([0, *map(len, sequences)])
    transitions, longest_runs = count_transitions(np.concatenate(sequences), offsets)
    for index, sequence in enumerate(sequences):
        pairs = Counter(pairwise(sequence))
        expected = [[pairs[old, new] for old in (True, False)] for new in (True, False)]
        assert transitions[..., index].tolist() == expected
        assert longest_runs[index] == max(sum(run) for _, run in groupby(sequence))


@pytest.mark.parametrize("prior", [0.5, 1])
@pytest.mark.parametrize(
    ("trials", "successes", "run_length"),
    [
        *[(1, 1, 1), (10, 10, 10), (10, 1, 1), (10, 9, 5), (200, 168, 29), (200, 100, 1)],
        *[(200, 100, 3), (200, 199, 150), (200, 2, 2), (100, 50, 50), (10**7, 5 * 10**6, 20)],
    ],
)
def test_run_probability_matches_markov_chain(trials, successes, run_length, prior):
    alpha, beta = successes + prior, trials - successes + prior
    nodes, weights = np.polynomial.legendre.leggauss(200 if run_length < 100 else 60)
    expected = 0
    for rate, weight in zip(stats.beta.ppf((nodes + 1) / 2, alpha, beta), weights / 2, strict=True):
        chain = np.eye(run_length + 1, k=1) * rate  # The state is the current run's length.
        chain[:-1, 0], chain[-1, -1] = 1 - rate, 1
        expected += weight * np.linalg.matrix_power(chain, trials)[0, -1]
    actual = compute_run_probability(*np.array([[trials], [run_length], [alpha], [beta]]))
    assert actual[0] == pytest.approx(expected, abs=1e-4)
