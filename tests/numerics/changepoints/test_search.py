"""The change point Bayes factor against exhaustive enumeration and a full forward recursion."""

from itertools import combinations, pairwise
from math import comb

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from tallybayes.numerics.changepoints.search import search_changepoints
from tests.exact import compute_log_beta
from tests.numerics.changepoints.series import build_series, encode_one_hot


def compute_log_factor_by_enumeration(counts, alpha):
    """Return the log Bayes factor, summed over every segmentation."""
    step_count, position_count = len(counts), len(counts) - 1
    log_evidence = {
        (i, j): compute_log_beta(*(alpha + counts[i:j].sum(axis=0))) - compute_log_beta(*alpha)
        for i, j in combinations(range(step_count + 1), 2)
    }
    total = mp.fsum(
        mp.exp(sum(log_evidence[bounds] for bounds in pairwise([0, *changepoints, step_count])))
        / 2**k
        / comb(position_count, k)
        for k in range(1, step_count)
        for changepoints in combinations(range(1, step_count), k)
    )
    return float(mp.log(total / (1 - 0.5**position_count)) - log_evidence[0, step_count])


def compute_log_factor_by_recursion(outcomes):
    """Return the log Bayes factor for up to 12 change points at any positions, for a flat prior."""
    position_count, prefix_sums = len(outcomes) - 1, np.append(0, np.cumsum(outcomes))
    starts, stops = np.triu_indices(len(prefix_sums), 1)
    successes = prefix_sums[stops] - prefix_sums[starts]
    log_evidence = np.full((len(prefix_sums),) * 2, -np.inf)
    log_evidence[starts, stops] = special.betaln(1 + successes, 1 + stops - starts - successes)
    log_path_sums, log_terms = log_evidence[0], []
    for k in range(1, 13):
        log_path_sums = np.logaddexp.reduce(log_path_sums[:, None] + log_evidence)
        log_terms.append(log_path_sums[-1] - np.log(2.0**k * comb(position_count, k)))
    return special.logsumexp(log_terms) - log_evidence[0, -1]


@given(
    st.lists(st.integers(0, 2), min_size=2, max_size=9),
    st.sampled_from([(1.0, 1.0, 1.0), (0.5, 2.0, 7.5)]),
)
def test_single_trials_match_exhaustive_enumeration(outcomes, alpha):
    counts = encode_one_hot(outcomes, 3)
    actual = search_changepoints(build_series(counts, alpha), 3.0).log_factor[0]
    expected = compute_log_factor_by_enumeration(counts, np.array(alpha))
    assert actual == pytest.approx(expected, abs=1e-10)


@given(st.lists(st.tuples(st.integers(0, 900), st.integers(0, 900)), min_size=2, max_size=8))
def test_aggregated_counts_match_exhaustive_enumeration(counts):
    actual = search_changepoints(build_series(counts), 3.0).log_factor[0]
    expected = compute_log_factor_by_enumeration(np.array(counts), np.ones(2))
    assert actual == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("rates", "lengths"),
    [([0.4], [600]), ([0.3, 0.45], [250, 350]), ([0.9, 0.1, 0.9], [301, 14, 285])],
)
@pytest.mark.parametrize(("step_count", "tolerance"), [(240, 1e-3), (600, 0.2)])
def test_long_series_match_full_recursion(rates, lengths, step_count, tolerance):
    rates = np.repeat(rates, np.array(lengths) * step_count // 600)
    outcomes = np.random.default_rng(4).random(len(rates)) < rates
    actual = search_changepoints(build_series(encode_one_hot(outcomes)), 3.0).log_factor[0]
    assert actual == pytest.approx(compute_log_factor_by_recursion(outcomes), abs=tolerance)
