import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import tallybayes as tb


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [("9990/10000", "above"), ("9800/10000", "below"), ("9910/10000", "undecided")],
)
def test_threshold_gives_verdict(counts, verdict):
    result = tb.estimate(counts, threshold=0.99)
    assert result.verdict == json.loads(result.to_json())["verdict"] == verdict
    assert f"Verdict: {verdict}" in result.summary


def test_no_threshold_gives_no_verdict():
    result = tb.estimate("9/10")
    assert result.verdict is None
    assert json.loads(result.to_json())["verdicts"] == []


def test_bayes_factor_and_interval_match_beta_binomial_mixture():
    row = tb.estimate("70/200", threshold=0.25).verdicts.row(0, named=True)
    concentrations = np.geomspace(2, (3 + 1 / 3) / 2 / 0.02**2, 8)
    log_pmfs = stats.betabinom.logpmf(70, 200, 0.25 * concentrations, 0.75 * concentrations)
    rates = [0.25, row["decision_lower"], row["decision_upper"]]
    factors = np.exp(special.logsumexp(log_pmfs) - stats.binom.logpmf(70, 200, rates)) / 8
    assert factors == pytest.approx([row["bayes_factor"], 20, 20], rel=1e-8)


@given(
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 500)), min_size=1, max_size=6),
    st.sampled_from([0, 1e-6, 0.1, 0.5, 0.999, 1]),
)
def test_decision_interval_excludes_threshold_exactly_with_verdict(counts, threshold):
    successes, failures = np.transpose(counts)
    tally = tb.Tally.from_trials(successes, successes + failures)
    verdicts = tb.estimate(tally, threshold=threshold).verdicts
    assert (verdicts["verdict"] == "above").equals(verdicts["decision_lower"] > threshold)
    assert (verdicts["verdict"] == "below").equals(verdicts["decision_upper"] < threshold)


def test_correction_raises_required_evidence():
    tally = tb.Tally.from_trials([68] + [50] * 49, 100)
    corrected, uncorrected = (
        tb.estimate(tally, threshold=0.5, correction=correction).verdicts
        for correction in ("fdr", "none")
    )
    assert 20 < corrected["bayes_factor"][0] < 1000
    assert (corrected["verdict"][0], uncorrected["verdict"][0]) == ("undecided", "above")


def test_each_category_gets_verdict():
    result = tb.estimate("a=100,b=300,c=600", threshold=0.3)
    expected = [("a", "below"), ("b", "undecided"), ("c", "above")]
    assert result.verdicts.select("category", "verdict").rows() == expected
    assert "Below 30%: a. Above 30%: c." in result.summary


def test_repeated_trials_of_few_clusters_give_no_verdict():
    data = pl.DataFrame({"id": range(6), "s": [1000] * 4 + [0] * 2, "n": 1000})
    options = {"successes": "s", "trials": "n", "threshold": 0.5}
    assert tb.estimate(data, **options).verdict == "above"
    assert tb.estimate(data, **options, cluster="id").verdict == "undecided"
    many_clusters = pl.concat([data] * 50).with_columns(id=pl.int_range(300))
    assert tb.estimate(many_clusters, **options, cluster="id").verdict == "above"


def test_similar_clusters_give_no_verdict_that_one_extreme_cluster_would_reverse():
    data = pl.DataFrame({"id": range(40), "s": 1, "n": 1000})
    result = tb.estimate(data, successes="s", trials="n", cluster="id", threshold=0.02)
    assert result.verdict == "undecided"


@pytest.mark.parametrize("name", ["verdict", "clusters"])
def test_group_column_with_name_of_optional_column_gets_suffix(name):
    data = pl.DataFrame({name: list("aaab"), "user_id": [1, 1, 2, 3], "won": [1, 0, 1, 1]})
    result = tb.estimate(data, outcome="won", by=name, threshold=0.5)
    assert result.verdicts[f"{name} (group)"].to_list() == ["a", "b"]
    assert "undecided" in result.to_text()


def test_repeated_counts_get_the_verdicts_of_single_calls():
    successes = np.random.default_rng(0).integers(0, 30, 300)
    options = {"threshold": 0.4, "correction": "none"}
    verdicts = tb.estimate(tb.Tally.from_trials(successes, 30), **options).verdicts
    for index in range(0, 300, 37):
        expected = tb.estimate(f"{successes[index]}/30", **options).verdicts.row(0)
        assert verdicts.row(index)[1:] == pytest.approx(expected)


def test_undecided_threshold_at_bound_has_one_side():
    assert "It may be exactly 100%." in tb.estimate("5/5", threshold=1).summary
