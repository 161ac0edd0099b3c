import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb

STATISTIC_COLUMNS = ["cluster_mean", "mode", "lower", "upper"]


def estimate_with_clusters(successes, trials, **options):
    data = pl.DataFrame({"s": successes, "n": trials}).with_row_index("id")
    return tb.estimate(data, successes="s", trials="n", cluster="id", **options)


def test_clustered_coin_flips_match_published_same_side_bias(real_data):
    path, totals = real_data / "dat.bartos2023.txt", {"successes": "same", "trials": "flips"}
    by_person, pooled = (
        tb.estimate(path, **totals, cluster=key).table.row(0, named=True)
        for key in ("person", False)
    )
    assert (by_person["successes"], by_person["trials"]) == (178_078, 350_757)
    assert_allclose([by_person["mean"], by_person["lower"]], [0.508, 0.506], atol=0.0025)
    assert 0.5 < by_person["lower"] < pooled["lower"] < pooled["upper"] < by_person["upper"] < 0.516


@pytest.mark.parametrize("interval", ["central", "hdi"])
def test_single_trial_clusters_match_unclustered_posterior(interval):
    options = {"prior": (2, 3), "threshold": 0.2, "interval": interval, "level": 0.9}
    result, unclustered = (
        estimate_with_clusters([1] * 6 + [0] * 34, [1] * 40, **options),
        tb.estimate("6/40", **options),
    )
    shared_columns = result.table.drop("clusters", "cluster_mean")
    assert shared_columns.columns == unclustered.table.columns
    assert_allclose(shared_columns.row(0), unclustered.table.row(0), atol=1e-12)
    assert_allclose([result.posterior.alpha, result.posterior.beta], [8, 37], rtol=1e-4)
    assert result.log_evidence == pytest.approx(unclustered.log_evidence, abs=1e-3)


def test_perfectly_correlated_clusters_count_as_single_trials():
    table = estimate_with_clusters([100] * 30 + [0] * 70, [100] * 100, prior=1).table
    # Integrating over small κ divides the posterior of 100 single trials by 30(1 - μ) + 70μ.
    mu = np.linspace(0, 1, 10_001)
    mass = (stats.beta(31, 71).pdf(mu) / (30 + 40 * mu)).cumsum()
    expected = np.interp([0.025, 0.975], mass / mass[-1], mu)
    assert_allclose(table.select("lower", "upper").row(0), expected, atol=5e-4)


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_few_rare_event_clusters_give_small_rate(is_mirrored):
    counts = np.array([7, 12, 9, 15, 6])
    row = estimate_with_clusters(100_000 - counts if is_mirrored else counts, [100_000] * 5).table
    mean, *bounds = abs(is_mirrored - row.select("mean", "lower", "upper").to_numpy()[0])
    assert 5e-5 < min(bounds) < 1e-4 < mean < max(bounds) < 1e-3


def test_single_huge_cluster_does_not_dominate_mean():
    assert estimate_with_clusters([0, *[5] * 50], [10**9, *[10] * 50]).table["mean"][0] > 0.4


def test_rare_event_interval_matches_normal_approximation():
    rng = np.random.default_rng(1)
    counts = rng.binomial(100_000, rng.beta(5, 50_000, 300))
    row = estimate_with_clusters(counts, [100_000] * 300).table.row(0, named=True)
    normal_interval = stats.norm(counts.mean(), stats.sem(counts)).interval(0.95)
    assert_allclose([row["lower"], row["upper"]], np.divide(normal_interval, 100_000), rtol=0.01)


def test_zero_successes_give_mode_and_hdi_bound_at_zero():
    row = estimate_with_clusters([0] * 40, [10] * 40, interval="hdi").table.row(0, named=True)
    assert row["mode"] == row["lower"] == 0
    assert stats.beta(0.5, 400.5).ppf(0.95) < row["upper"] < stats.beta(0.5, 40.5).ppf(0.95)


def test_groups_and_categories_are_estimated_independently():
    rng = np.random.default_rng(2)
    data = pl.DataFrame(
        {"g": rng.choice(["a", "b"], 400), "id": rng.integers(0, 20, 400), "y": rng.choice(3, 400)}
    )
    table = tb.estimate(data, outcome="y", by="g", cluster="id").table
    assert table.height == 6
    for row in table.iter_rows(named=True):
        options = {"success": row["category"], "where": {"g": row["g"]}, "prior": (0.5, 1)}
        expected = tb.estimate(data, outcome="y", cluster="id", **options).table
        assert_allclose(
            [row[name] for name in STATISTIC_COLUMNS],
            expected.select(STATISTIC_COLUMNS).row(0),
            atol=1e-7,
        )


def test_summary_leads_with_unweighted_cluster_mean():
    result = estimate_with_clusters([49, 970, 198], [50, 1000, 200])
    assert result.table.select("clusters", "cluster_mean").row(0) == (3, pytest.approx(0.98))
    assert result.summary.startswith("The rate of 's' is about 98")


def test_clustered_proportions_sum_to_one():
    data = pl.DataFrame({"id": [1, 2], "a": [900, 950], "b": [99, 40], "c": [1, 10]})
    result = tb.estimate(data, counts=["a", "b", "c"], cluster="id")
    assert_allclose(result.table.select("mean", "cluster_mean").sum().row(0), 1, rtol=1e-12)
    assert_allclose(result.posterior.mean(), result.table["mean"], rtol=1e-12)


@pytest.mark.parametrize("cluster_count", [200, 20_000])
def test_interval_contains_cluster_mean_if_size_predicts_rate(cluster_count):
    rng = np.random.default_rng(3)
    is_large = np.arange(cluster_count) % 2 == 0
    trials = np.where(is_large, 200, 1)
    successes = rng.binomial(trials, np.where(is_large, 0.1, 0.5))
    row = estimate_with_clusters(successes, trials).table.row(0, named=True)
    assert row["cluster_mean"] == pytest.approx(np.mean(successes / trials))
    assert row["lower"] < min(row["cluster_mean"], 0.3) <= max(row["cluster_mean"], 0.3)
    assert max(row["cluster_mean"], 0.3) < row["upper"]


def test_many_clusters_match_t_interval():
    rng = np.random.default_rng(4)
    trials = rng.integers(1, 30, 5000)
    successes = rng.binomial(trials, rng.choice([0.05, 0.9], 5000, p=[0.8, 0.2]))
    expected = stats.ttest_1samp(successes / trials, 0).confidence_interval()
    table = estimate_with_clusters(successes, trials).table
    assert_allclose(table.select("lower", "upper").row(0), expected, atol=2e-4)


def test_clusters_and_groups_with_no_trials_are_not_counted():
    data = pl.DataFrame(
        {"g": list("aaab"), "id": [1, 2, 3, 4], "s": [1, 9, 0, 0], "n": [10, 30, 0, 0]}
    )
    result = tb.estimate(data, successes="s", trials="n", by="g", cluster="id", threshold=0.5)
    assert result.table["clusters"].to_list() == [2, 0]
    assert_allclose(result.table["cluster_mean"], [0.2, np.nan])
    assert result.log_evidence[1] == 0
    assert result.summary.startswith("For a, the rate of 's' is about 20%")


def test_unit_column_is_default_cluster():
    data = pl.DataFrame({"user_id": [1, 1, 1, 1, 2, 2, 3], "won": [1, 1, 1, 1, 0, 1, 0]})
    result = tb.estimate(data, outcome="won")
    assert result.cluster == "user_id"
    assert result.table.equals(tb.estimate(data, outcome="won", cluster="user_id").table)
    assert any("user_id" in note for note in result.notes)
    assert tb.estimate(data, outcome="won", cluster=False).table.equals(tb.estimate("5/7").table)


def test_unit_column_without_repeats_gives_unclustered_result():
    data = pl.DataFrame({"user_id": range(7), "won": [1, 1, 1, 1, 0, 1, 0]})
    assert tb.estimate(data, outcome="won").table.equals(tb.estimate("5/7").table)
