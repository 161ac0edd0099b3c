import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallybayes as tb
from tallybayes.numerics.special.dirichlet import compute_log_bayes_factor
from tests.exact import compute_log_beta

COUNT_VECTORS = st.lists(st.integers(0, 10**9), min_size=3, max_size=3)


def test_log_evidence_matches_reference_table(reference):
    for row in reference("log_evidence"):
        alpha, counts = (np.array(row[name].split(";"), float) for name in ("alpha", "counts"))
        expected = pytest.approx(float(row["log_evidence"]), rel=1e-12, abs=1e-12)
        assert tb.Dirichlet(alpha).log_evidence(counts) == expected
        if len(alpha) == 2:
            assert tb.Beta(*alpha).log_evidence(successes=counts[0], failures=counts[1]) == expected


@given(COUNT_VECTORS, COUNT_VECTORS)
def test_log_evidence_obeys_chain_rule(first_batch, second_batch):
    prior = tb.Dirichlet([0.5, 2, 1e6])
    expected = prior.log_evidence(first_batch) + prior.update(first_batch).log_evidence(
        second_batch
    )
    actual = prior.log_evidence(np.add(first_batch, second_batch))
    assert actual == pytest.approx(expected, rel=1e-12, abs=1e-12)


@given(COUNT_VECTORS, st.sampled_from([0.1, 3, 2500, 1e12]))
@mp.workdps(60)
def test_log_bayes_factor_matches_mpmath(counts, concentration):
    alpha = concentration * np.array([1e-4, 0.3, 0.6999])
    prior = [mp.mpf(value) for value in alpha]
    pairs = list(zip(prior, counts, strict=True))
    expected = compute_log_beta(*(a + n for a, n in pairs)) - compute_log_beta(*prior)
    expected -= sum(n * mp.log(a / sum(prior)) for a, n in pairs)
    tolerance = 1e-13 + 1e-15 * sum(counts)  # The effect of rounding the proportions.
    actual = compute_log_bayes_factor(alpha, counts)
    assert actual == pytest.approx(float(expected), rel=1e-13, abs=tolerance)
