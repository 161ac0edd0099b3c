import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests import exact


def test_rate_estimate_matches_scipy():
    result = tb.estimate("168/200", prior=(2, 2), threshold=0.8)
    posterior = stats.beta(170, 34)
    assert result.table.columns == [
        *("successes", "trials", "mle", "mean", "mode"),
        "lower",
        "upper",
        "p_above",
    ]
    expected = [168, 200, 0.84, 170 / 204, 169 / 202, *posterior.interval(0.95), posterior.sf(0.8)]
    assert_allclose(result.table.row(0), expected, rtol=1e-12)
    assert result.posterior == tb.Beta(170, 34)
    assert result.log_evidence == pytest.approx(
        float(exact.compute_log_beta(170, 34) - exact.compute_log_beta(2, 2))
    )
    assert "Beta(2, 2)" in result.summary


def test_grouped_proportions_match_scipy():
    counts = np.array([[5, 0, 2], [1, 1, 9]])
    result = tb.estimate(tb.Tally.from_counts(counts, list("xyz"), ["p", "q"]), prior=[1, 2, 3])
    alpha = counts + np.array([1, 2, 3])
    assert result.table["group"].to_list() == list("pppqqq")
    assert result.table["category"].to_list() == list("xyzxyz")
    assert result.posterior == tb.Dirichlet(alpha)
    marginal = stats.beta(alpha, alpha.sum(axis=1, keepdims=True) - alpha)
    assert_allclose(result.table["upper"], marginal.ppf(0.975).ravel(), rtol=1e-12)
    assert_allclose(result.table["mode"], [5 / 10, 1 / 10, 4 / 10, 1 / 14, 2 / 14, 11 / 14])


@pytest.mark.parametrize("prior", [0.5, 1, (0.5, 3), tb.Beta(2, 5)])
def test_table_matches_posterior_methods(prior):
    tally = tb.Tally.from_trials([0, 0, 3, 4], [0, 4, 4, 4])
    for interval, compute_bounds in ("central", tb.Beta.interval), ("hdi", tb.Beta.hdi):
        result = tb.estimate(tally, prior=prior, interval=interval, level=0.9)
        posterior = result.posterior
        expected = [
            [np.nan, 0, 0.75, 1],
            posterior.mean(),
            posterior.mode(),
            *compute_bounds(posterior, 0.9),
        ]
        assert_allclose(result.table[:, -5:].to_numpy().T, expected, rtol=1e-12)


def test_summary_reports_dominant_prior():
    assert "outweighs" in tb.estimate("2/3", prior=50).summary
    assert "outweighs" not in tb.estimate("200/300", prior=50).summary


def test_missing_outcome_is_dropped_with_note():
    result = tb.estimate([1, 0, np.nan, 1])
    assert result.table.select("successes", "trials").row(0) == (2, 3)
    assert any("left out" in note.lower() for note in result.notes)


def test_clusters_widen_interval():
    rows = pl.DataFrame({"person": np.arange(10), "successes": [2, 38] * 5, "n": 40})
    unclustered = tb.estimate(rows, successes="successes", trials="n").table
    result = tb.estimate(rows, successes="successes", trials="n", cluster="person", threshold=0.5)
    assert result.table["lower"][0] < unclustered["lower"][0] - 0.1
    assert result.table["p_above"][0] == pytest.approx(0.5, abs=1e-6)
    assert result.posterior.mean() == pytest.approx(0.5, abs=1e-6)
    assert "10 clusters" in result.summary


def test_json_encodes_nan_as_null():
    document = json.loads(tb.estimate("0/0").to_json())
    assert document["table"][0]["mle"] is None
    assert document["posterior"] == {"alpha": 1, "beta": 1}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("12/10", {}, "more successes than trials"),
        ("1/2", {"level": 1}, "level is 1"),
        ("1/2", {"prior": (1, 2, 3)}, "2 categories"),
        ("1/2", {"prior": 0}, "prior is 0"),
        ("1/2", {"interval": "wide"}, "'central' or 'hdi'"),
        ("1/2", {"threshold": 80}, "write 0.8"),
        ("1/2", {"outcom": "x"}, "outcome"),
    ],
)
def test_invalid_input_error_names_value(data, options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.estimate(data, **options)


@pytest.mark.parametrize("verb", ["estimate", "track", "forecast", "report"])
def test_single_category_error_suggests_success(verb):
    with pytest.raises(tb.InputError, match="Give success"):
        getattr(tb, verb)(["draw", "draw"])


def test_summary_gives_bound_with_no_successes_or_no_failures():
    assert f"{stats.beta(1, 1001).ppf(0.975):.2%}" == "0.37%"
    assert tb.estimate("0/1000").summary.startswith("The rate is below 0.37%,")
    assert tb.estimate("1000/1000").summary.startswith("The rate is above 99.63%,")


@pytest.mark.parametrize("counts", ["0/0", "0/1"])
def test_group_with_no_trials_or_no_successes_is_not_highest(counts):
    assert "highest for c " in tb.estimate(["a=3/40", f"b={counts}", "c=9/35"]).summary


def test_groups_with_no_successes_are_not_ordered():
    summary = tb.estimate(["a=0/10", "b=0/1000"]).summary
    assert summary.startswith("The rate is below 28.5% for a and below 0.37% for b.")


def test_blank_label_is_in_table_but_not_highest():
    data = pl.DataFrame({"g": ["a", "", "c"], "s": [3, 90, 9], "n": [40, 95, 35]})
    result = tb.estimate(data, successes="s", trials="n", by="g")
    assert result.table["trials"].sum() == 170
    assert "highest for c " in result.summary
