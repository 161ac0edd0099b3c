"""`estimate` with `scores` and `reduce`."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import get_intervals, plot_on_new_axes

STAR_COUNTS = {1: 4, 2: 2, 3: 6, 4: 11, 5: 17}
TASK_OUTCOMES = [[1, 0, 0, 0], [1, 1, 1, 1], [0, 0, 0], [1, 1, 0, 1, 0]]
TASKS = pl.DataFrame(
    [(f"t{index}", outcome) for index, row in enumerate(TASK_OUTCOMES) for outcome in row],
    schema=["task", "passed"],
    orient="row",
)


def test_mean_score_matches_dirichlet_draws():
    result = tb.estimate(tb.Tally.from_counts(STAR_COUNTS), scores=True, threshold=3.5)
    alpha = np.array(list(STAR_COUNTS.values())) + 0.2
    draws = np.random.default_rng(0).dirichlet(alpha, 200_000) @ list(STAR_COUNTS)
    row = result.table.row(0, named=True)
    assert row["trials"] == 40
    assert row["mle"] == pytest.approx(155 / 40)
    assert row["mean"] == pytest.approx(draws.mean(), abs=0.002)
    assert_allclose([row["lower"], row["upper"]], np.quantile(draws, [0.025, 0.975]), atol=0.01)
    assert row["p_above"] == pytest.approx((draws > 3.5).mean(), abs=0.003)
    assert_allclose(result.posterior.alpha, alpha)
    assert "The mean score is about 3.85" in result.summary
    lower, upper = result.verdicts.select("decision_lower", "decision_upper").row(0)
    assert 1 < lower < row["lower"] < row["upper"] < upper < 5


def test_affine_map_of_scores_maps_the_estimates():
    counts, columns = tb.Tally.from_counts(STAR_COUNTS), ["mle", "mean", "mode", "lower", "upper"]
    plain = tb.estimate(counts, scores=True).table.select(columns).to_numpy()
    mapped = tb.estimate(counts, scores=[-20, -10, 0, 10, 20]).table.select(columns).to_numpy()
    assert_allclose(mapped, 10 * plain - 30)


def test_net_promoter_score_of_promoters_only_is_uncertain():
    row = tb.estimate([9, 10, 10, 9, 10], scores="nps").table.row(0, named=True)
    assert row["mle"] == 100
    assert -100 < row["lower"] < 30 < row["mean"] < row["upper"] <= 100


@pytest.mark.parametrize("threshold", [0.5, 6, float("nan"), "4"])
def test_threshold_outside_the_scores_is_rejected(threshold):
    with pytest.raises(tb.InputError, match="from 1 to 5"):
        tb.estimate(tb.Tally.from_counts(STAR_COUNTS), scores=True, threshold=threshold)


def test_clustered_scores_count_each_cluster_once():
    frame = pl.DataFrame({"user_id": list("aaaabc"), "stars": [5, 5, 5, 5, 1, 3]})
    row = tb.estimate(frame, outcome="stars", scores=True).table.row(0, named=True)
    assert (row["clusters"], row["mle"], row["cluster_mean"]) == (3, 4, 3)


def test_score_plots_use_the_score_scale():
    result = tb.estimate(tb.Tally.from_counts([[1, 3, 30], [9, 9, 2]]), scores=True)
    intervals = get_intervals(plot_on_new_axes(result, "intervals"))
    assert_allclose(intervals, result.table.select("mean", "lower", "upper").to_numpy())
    ax = plot_on_new_axes(result, "density")
    x, y = ax.lines[1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.001)
    assert np.trapezoid(x * y, x) == pytest.approx(result.table["mean"][1], abs=0.002)
    assert ax.get_xlabel() == "mean score"


@pytest.mark.parametrize(("reduce", "quantifier"), [("pass@2", any), ("pass^2", all)])
def test_reduction_equals_the_mean_over_all_subsets(reduce, quantifier):
    values = [np.mean([*map(quantifier, combinations(row, 2))]) for row in TASK_OUTCOMES]
    result = tb.estimate(TASKS, outcome="passed", cluster="task", reduce=reduce)
    assert result.table["cluster_mean"][0] == pytest.approx(np.mean(values))
    assert reduce in result.summary


def test_any_gives_the_jeffreys_interval_of_the_clusters():
    result = tb.estimate(TASKS, outcome="passed", cluster="task", reduce="any")
    assert_allclose(
        result.table.select("lower", "upper").row(0), stats.beta(3.5, 1.5).interval(0.95)
    )


def test_reduction_names_a_cluster_with_too_few_rows():
    with pytest.raises(tb.InputError, match="'t2' has 3 trials"):
        tb.estimate(TASKS, outcome="passed", cluster="task", reduce="pass@4")


def test_reduction_requires_clusters():
    with pytest.raises(tb.InputError, match="no unit"):
        tb.estimate("3/10", reduce="any")


def test_cruxeval_matches_published_figures(real_data):
    path, options = real_data / "cruxeval_codellama7b.csv", {"by": "task", "cluster": "problem"}
    for reduce, expected in ("pass@1", [0.3595, 0.342125]), ("pass@5", [0.44991071, 0.40286706]):
        table = tb.estimate(path, outcome="passed", reduce=reduce, **options).table
        assert_allclose(table["cluster_mean"], expected, atol=1e-8)


@pytest.mark.parametrize(("k", "expected"), [(1, 0.420), (2, 0.273), (3, 0.220), (4, 0.200)])
def test_taubench_matches_published_figures(real_data, k, expected):
    path = real_data / "taubench_airline_gpt4o.csv"
    table = tb.estimate(path, outcome="passed", cluster="task", reduce=f"pass^{k}").table
    assert table["cluster_mean"][0] == pytest.approx(expected, abs=0.0005)


@pytest.mark.parametrize("verb", [tb.estimate, tb.rank])
def test_goodbooks_matches_published_average_ratings(real_data, verb):
    books = pl.read_csv(real_data / "goodbooks_stars.csv").sort("book_id")
    counts = [f"ratings_{stars}" for stars in range(1, 6)]
    table = verb(books, counts=counts, by="book_id", scores=True).table.sort("book_id")
    assert_allclose(table["mle"], books["average_rating"], atol=0.00501)
    assert_allclose(table["mean"], books["average_rating"], atol=0.01)


@pytest.mark.parametrize(
    ("reduce", "phrase"),
    [
        ("any", "at-least-once rate of 'passed' is above"),
        ("all", "every-time rate of 'passed' is below"),
    ],
)
def test_summary_gives_bound_if_reduced_values_are_all_extreme(reduce, phrase):
    data = pl.DataFrame({"task": np.arange(40) // 2, "passed": [0, 1] * 20})
    assert phrase in tb.estimate(data, outcome="passed", cluster="task", reduce=reduce).summary
