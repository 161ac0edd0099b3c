"""Rank intervals, pairwise probabilities, `pair`, `cluster`, `scores` and direction in `rank`."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import get_intervals, plot_on_new_axes

ORDER_COLUMNS = ["group", "rank", "rank_lower", "rank_upper"]


def sample_counts(group_count, shapes=(3, 7), max_trials=200):
    rng = np.random.default_rng(1)
    trials = rng.integers(1, max_trials, group_count)
    return rng.binomial(trials, rng.beta(*shapes, group_count)), trials


def sample_items(abilities, item_count=200):
    """Return one row per model and item. The items' difficulties vary more than the models do."""
    rng, model_count = np.random.default_rng(2), len(abilities)
    latent = np.add.outer(abilities, rng.normal(0, 4, item_count))
    return pl.DataFrame(
        {
            "model": np.repeat([f"m{index}" for index in range(model_count)], item_count),
            "task_id": np.tile(np.arange(item_count), model_count),
            "passed": (rng.normal(latent) > 0).ravel(),
        }
    )


@pytest.mark.parametrize(
    ("group_count", "shapes", "max_trials"),
    [(100, (3, 7), 200), (400, (3, 7), 200), (1000, (0.3, 9), 50), (1000, (3, 7), 10**6)],
)
def test_rank_intervals_match_scipy_draws(group_count, shapes, max_trials):
    result = tb.rank(tb.Tally.from_trials(*sample_counts(group_count, shapes, max_trials)))
    draws = result.posterior.to_scipy().rvs((3000, group_count), random_state=0)
    expected = np.quantile(stats.rankdata(-draws, axis=1), [0.025, 0.975], axis=0)
    ranks, *bounds = result.table.select(ORDER_COLUMNS[1:]).to_numpy().T
    errors = abs(bounds - expected) / (expected[1] - expected[0] + 10)
    assert errors.mean() < 0.04
    assert errors.max() < 0.25
    assert ((bounds[0] <= ranks) & (ranks <= bounds[1])).all()


def test_separated_groups_have_certain_ranks_and_empty_groups_any_rank():
    table = tb.rank(tb.Tally.from_trials([900, 500, 0, 100], [1000, 1000, 0, 1000])).table
    assert table.select(ORDER_COLUMNS).rows() == [
        (1, 1, 1, 1),
        (2, 2, 2, 2),
        (4, 3, 3, 3),
        (3, 4, 1, 4),
    ]


def test_pairwise_of_two_groups_equals_p_best():
    result = tb.rank("A=30/100 B=22/100")
    assert result.pairwise.select("first", "second").rows() == [("A", "B"), ("B", "A")]
    assert_allclose(result.pairwise["probability"], result.table["p_best"], atol=0.01)


def test_pairwise_is_limited():
    result = tb.rank(tb.Tally.from_trials(*sample_counts(2001)))
    with pytest.raises(tb.InputError, match="2,000 groups"):
        _ = result.pairwise


def test_posterior_follows_the_table():
    result = tb.rank(tb.Tally.from_trials(*sample_counts(50, max_trials=5)))
    assert_allclose(result.posterior.mean(), result.table["mean"])


@pytest.mark.parametrize("group_count", [8, 400])
def test_lower_is_better_equals_ranking_the_failures(group_count):
    successes, trials = sample_counts(group_count)
    result = tb.rank(tb.Tally.from_trials(successes, trials), lower_is_better=True)
    expected = tb.rank(tb.Tally.from_trials(trials - successes, trials))
    assert result.table.select("group", "rank").equals(expected.table.select("group", "rank"))
    assert_allclose(result.table["mean"], 1 - expected.table["mean"], atol=1e-6)
    assert_allclose(result.table["p_best"], expected.table["p_best"], atol=1e-5)
    assert_allclose(result.table[ORDER_COLUMNS], expected.table[ORDER_COLUMNS], atol=1)
    assert_allclose(result.pairwise["probability"], expected.pairwise["probability"], atol=1e-3)


def test_each_metric_is_a_partition_with_its_own_direction():
    frame = pl.DataFrame({"arm": ["a", "b"], "n": 1000, "sales": [90, 200], "errors": [90, 200]})
    options = {"successes": ["sales", "errors"], "trials": "n", "by": "arm"}
    result = tb.rank(frame, **options, lower_is_better="errors")
    assert result.table.filter(rank=1).select("metric", "arm").rows() == [
        ("sales", "b"),
        ("errors", "a"),
    ]
    assert "lowest rate of 'errors' is that of a" in result.summary
    winners = result.pairwise.filter(pl.col("probability") > 0.99)
    assert winners.select("metric", "first").rows() == [("sales", "b"), ("errors", "a")]


def test_shared_items_are_inferred_and_sharpen_the_order():
    frame = sample_items(np.linspace(0, 3, 8))
    paired = tb.rank(frame, outcome="passed", by="model")
    unpaired = tb.rank(frame, outcome="passed", by="model", cluster=False)
    assert (paired.pair, unpaired.pair) == (("task_id",), ())
    widths = [(r.table["rank_upper"] - r.table["rank_lower"]).mean() for r in (paired, unpaired)]
    assert widths[0] < 0.6 * widths[1]
    assert paired.table["p_best"].sum() == pytest.approx(1)


def test_paired_probabilities_are_near_the_bayesian_bootstrap():
    frame = sample_items(np.linspace(0, 8, 20))
    result = tb.rank(frame, outcome="passed", by="model", pair="task_id")
    values = frame["passed"].to_numpy().reshape(20, -1)
    rng = np.random.default_rng(0)
    weights = rng.dirichlet([2] + [1] * 200, 20_000)  # The prior is a pseudo-item of weight 2.
    draws = weights[:, :1] * rng.random((20_000, 20)) + weights[:, 1:] @ values.T
    for first, second, probability in result.pairwise.rows():
        expected = np.mean(draws[:, int(first[1:])] > draws[:, int(second[1:])])
        assert probability == pytest.approx(expected, abs=0.03)


def test_paired_lower_is_better_reverses_the_order():
    options = {"data": sample_items([0, 1, 2]), "outcome": "passed", "by": "model"}
    result = tb.rank(**options, lower_is_better=True)
    assert result.table["model"].to_list() == ["m0", "m1", "m2"]
    assert result.table["p_best"][0] > 0.95
    assert result.pairwise.filter(first="m0", second="m2")["probability"][0] > 0.99


def test_unshared_items_are_dropped_and_reductions_apply():
    rows = [("a", 1, 1, 4), ("a", 2, 0, 4), ("a", 3, 4, 4), ("b", 1, 2, 4), ("b", 2, 3, 3)]
    frame = pl.DataFrame(rows, schema=["model", "task", "passed", "tries"], orient="row")
    options = {"successes": "passed", "trials": "tries", "by": "model", "pair": "task"}
    result = tb.rank(frame, **options, reduce="pass@2")
    assert result.table.select("model", "items", "trials").rows() == [("b", 2, 7), ("a", 2, 8)]
    assert_allclose(result.table["cluster_mean"], [(5 / 6 + 1) / 2, 0.25])
    assert "Left out 1 item that not every group tried." in result.notes
    with pytest.raises(tb.InputError, match="'2' has 3 trials"):
        tb.rank(frame, **options, reduce="pass@4")
    with pytest.raises(tb.InputError, match="no item can be paired"):
        tb.rank(frame[2:], **options)


def test_clusters_with_one_outcome_count_as_single_trials():
    rng = np.random.default_rng(3)
    users = pl.DataFrame(
        {"shop": np.arange(200) // 20, "user_id": np.arange(200), "bought": rng.random(200) < 0.4}
    )
    expected = tb.rank(users, outcome="bought", by="shop").table
    result = tb.rank(pl.concat([users] * 5), outcome="bought", by="shop")
    assert result.cluster == "user_id"
    columns = ["shop", "mean", "lower", "upper", "p_best"]
    assert_allclose(result.table[columns], expected[columns], atol=1e-6)


def test_weights_give_kish_effective_trials():
    frame = pl.DataFrame(
        {"g": list("aaabbb"), "y": [1, 0, 0, 1, 1, 0], "w": [4.0, 1, 1, 0.5, 0.5, 5]}
    )
    table = tb.rank(frame, outcome="y", by="g", sample_weight="w").table
    assert table["g"].to_list() == ["a", "b"]
    assert_allclose(table["mle", "effective_trials"], [[2 / 3, 2], [1 / 6, 36 / 25.5]])


def test_few_top_scores_shrink_below_many_good_ones():
    counts = [[0, 0, 0, 0, 2], [2, 3, 15, 60, 120], *[[10, 15, 30, 30 + n, 15] for n in range(10)]]
    result = tb.rank(tb.Tally.from_counts(counts), scores=True)
    assert result.table["group"][0] == 2
    row = result.table.filter(group=1).row(0, named=True)
    assert 3.3 < row["mean"] < row["upper"] < row["mle"] == 5
    assert "highest mean score" in result.summary
    expected = result.table.select("mean", "lower", "upper").to_numpy()
    assert_allclose(get_intervals(plot_on_new_axes(result)), expected)


def test_rank_plot_draws_the_rank_intervals():
    result = tb.rank(tb.Tally.from_trials(*sample_counts(12)))
    assert_allclose(
        get_intervals(plot_on_new_axes(result, "ranks")), result.table[ORDER_COLUMNS[1:]]
    )


def test_humaneval_leaderboard_prints_whole_names(real_data):
    result = tb.rank(real_data / "humaneval+.jsonl", outcome="pass1", by="model", pair="example_id")
    assert result.table["items"].to_list() == [164] * 49
    assert result.table["successes"].sum() == 4556
    text = result.to_text()
    assert all(name in text for name in result.table["model"])


def test_large_unanimous_group_does_not_make_a_small_one_certain():
    table = tb.rank(tb.Tally.from_counts([[0, 9, 0], [0, 10**11, 0], [5, 0, 0]]), scores=True).table
    lower, upper = table.filter(group=1).select("lower", "upper").row(0)
    assert upper - lower > 0.1


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_groups_without_successes_may_have_nearly_any_rank(lower_is_better):
    counts = tb.Tally.from_trials(np.zeros(500, int), np.arange(1, 501))
    table = tb.rank(counts, lower_is_better=lower_is_better).table
    assert table["rank_lower"].max() < 50
    assert table["rank_upper"].min() > 450


def test_votes_point_to_ratings():
    votes = {"model_a": list("aabb"), "winner": ["model_a", "tie", "model_b", "model_a"]}
    assert (
        "use ratings" in tb.rank(votes, outcome="winner", by="model_a", success="model_a").notes[-1]
    )
    with pytest.raises(tb.InputError, match="use ratings"):
        tb.rank(votes, outcome="winner", by="model_a")


def test_pairwise_has_the_schema_of_ratings_in_python_and_json():
    result = tb.rank("a=3/10 b=6/10")
    assert result.pairwise.schema == tb.ratings({"winner": ["a"], "loser": ["b"]}).pairwise.schema
    assert json.loads(result.to_json())["pairwise"] == result.pairwise.to_dicts()


def test_summary_does_not_order_tied_perfect_groups():
    assert "They share a rank." in tb.rank("a=30/30 b=30/30 c=0/30").summary


def test_shared_unit_column_is_the_default_pair_for_scores():
    grades = {"model": list("aaabbb"), "task_id": [1, 2, 3] * 2, "grade": [1, 3, 5, 2, 4, 5]}
    assert tb.rank(grades, outcome="grade", by="model", scores=True).pair == ("task_id",)
