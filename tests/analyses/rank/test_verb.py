import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import tallybayes as tb

STATISTIC_COLUMNS = ["mean", "lower", "upper", "p_best"]
TOTAL_OPTIONS = {"successes": "s", "trials": "n"}
HOMOGENEITY_PHRASE = "do not differ more than chance"


def rank_counts(successes, trials, **options):
    return tb.rank(tb.Tally.from_trials(successes, trials), **options)


def simulate_groups(group_count, trial_range, a=20, b=56):
    rng = np.random.default_rng(group_count)
    trials = rng.integers(*trial_range, group_count)
    return rng.binomial(trials, rng.beta(a, b, group_count)), trials


def assert_valid_ranking(result):
    mean, lower, upper, p_best = result.table.select(STATISTIC_COLUMNS).to_numpy().T
    assert ((lower >= 0) & (lower <= mean) & (mean <= upper) & (upper <= 1)).all()
    has_trials = result.table["trials"].to_numpy() > 0
    assert (np.diff(mean[has_trials]) <= 0).all()
    assert has_trials[: has_trials.sum()].all()
    assert p_best.min() >= 0
    assert p_best.sum() == pytest.approx(1)


def test_rank_matches_published_rat_tumor_means(real_data):
    result = tb.rank(real_data / "rat-tumors.csv", successes="y", trials="K")
    assert_allclose(result.table.sort("row")["mean"][[0, 70]], [0.0636, 0.2109], atol=0.002)
    assert "really differ" in result.summary


def test_shrinkage_reduces_batting_prediction_error(real_data):
    path = real_data / "efron-morris-75-data.tsv"
    table = tb.rank(path, successes="Hits", trials="At-Bats", by="LastName").table
    joined = table.join(pl.read_csv(path, separator="\t"), on="LastName")
    shrunken, raw = (((joined[c] - joined["RemainingAverage"]) ** 2).sum() for c in ("mean", "mle"))
    assert joined.height == 18
    assert shrunken <= 0.45 * raw


def test_cli_ranks_bristol_first_by_death_rate(real_data, cli):
    options = "--successes", "Deaths", "--trials", "Operations", "--by", "Hospital"
    exit_code, stdout, _ = cli("rank", real_data / "child-heart-surgery-1991.csv", *options)
    assert exit_code == 0
    assert stdout.splitlines()[1].split()[:2] == ["1", "Bristol"]
    assert "The highest rate of 'Deaths' is that of Bristol" in stdout


def test_rank_shrinks_small_sample_below_large_sample():
    result = rank_counts([2, 190], [2, 200])
    assert result.table.columns == [
        "group",
        "rank",
        "successes",
        "trials",
        "mle",
        *STATISTIC_COLUMNS,
        "rank_lower",
        "rank_upper",
    ]
    assert result.table.select("group", "rank").rows() == [(2, 1), (1, 2)]


def test_rank_ties_identical_groups():
    result = rank_counts([5] * 6, [10] * 6)
    assert result.table["rank"].to_list() == [1] * 6
    assert_allclose(result.table.select("mean", "p_best").to_numpy(), [[0.5, 1 / 6]] * 6)
    assert HOMOGENEITY_PHRASE in result.build_summary().headline


def test_zero_trial_group_gets_population_mean_and_affects_no_other():
    result, reference = rank_counts([3, 9, 0], [10, 12, 0]), rank_counts([3, 9], [10, 12])
    means = result.table.sort("group")["mean"]
    assert_allclose(
        means, [*reference.table.sort("group")["mean"], reference.population.mean()], 1e-4
    )
    assert json.loads(result.to_json())["table"][-1]["mle"] is None


def test_rank_rescales_prior_for_few_rare_event_groups():
    result = rank_counts([7, 12, 9, 15, 6], [100_000] * 5)
    assert 1e-4 < result.population.mean() < 2e-4
    assert "Beta(1, 200)" in result.build_summary().prior


def test_rank_recovers_rare_event_population():
    result = rank_counts(*simulate_groups(400, (100_000, 100_001), 10, 100_000))
    assert_valid_ranking(result)
    assert result.population.mean() == pytest.approx(1e-4, rel=0.1)
    assert result.population.std() == pytest.approx(10**0.5 / 100_000, rel=0.2)


@pytest.mark.parametrize(
    ("successes", "trials"),
    [
        ([0, 0, 0], [10, 20, 1000]),
        ([0] * 1000, range(1000)),
        ([7, 9], [7, 9]),
        ([0, 0], [0, 0]),
        ([1, 0, 1], [1, 1, 1]),
        ([0] * 200 + [50] * 200, [50] * 400),
        ([0, 10**9], [10**9] * 2),
        ([0, 1, 10**11], [0, 1, 10**12]),
    ],
)
def test_rank_is_valid_on_extreme_counts(successes, trials):
    result = rank_counts(successes, list(trials))
    assert_valid_ranking(result)
    assert max(map(len, repr(result).splitlines())) <= 80


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 300)), min_size=2, max_size=8))
def test_swapping_success_and_failure_mirrors_rates(counts):
    successes, failures = np.transpose(counts)
    original, swapped = (
        rank_counts(success_counts, successes + failures)
        for success_counts in (successes, failures)
    )
    assert_valid_ranking(original)
    mirrored = 1 - swapped.table.sort("group").select("mean", "upper", "lower").to_numpy()
    assert_allclose(
        original.table.sort("group").select(STATISTIC_COLUMNS[:3]).to_numpy(), mirrored, atol=1e-6
    )


def test_rank_aligns_many_groups_with_their_counts():
    successes, trials = simulate_groups(100_000, (0, 3000))
    result = rank_counts(successes, trials)
    assert_valid_ranking(result)
    table = result.table.sort("group")
    assert table.select("successes", "trials").to_numpy().T.tolist() == [[*successes], [*trials]]
    sort_keys = table["mean"] * (table["trials"] > 0)
    assert table["rank"].equals(sort_keys.rank("min", descending=True))
    assert_allclose([result.population.alpha, result.population.beta], [20, 56], rtol=0.03)
    assert_allclose(table["mean"], (successes + 20) / (trials + 76), atol=0.002)


def test_rounding_error_does_not_separate_huge_equal_groups():
    rng = np.random.default_rng(1)
    trials = rng.integers(10**11, 10**12, 300)
    assert HOMOGENEITY_PHRASE in rank_counts(rng.binomial(trials, 0.3), trials).summary


def test_partitions_are_ranked_independently():
    successes, trials = simulate_groups(320, (1, 200), 2, 5)
    league = np.repeat(["c", "a", "b"], [300, 15, 5])
    data = pl.DataFrame({"id": range(320), "league": league, "s": successes, "n": trials})
    result = tb.rank(data, **TOTAL_OPTIONS, by="id", within="league")
    assert result.population.alpha.shape == (3,)
    assert "each of the 3 contests" in result.build_summary().headline
    for name in "abc":
        expected = tb.rank(data, **TOTAL_OPTIONS, by="id", where={"league": name}).table
        actual = result.table.filter(league=name).select(expected.columns)
        assert_allclose(actual.to_numpy(), expected.to_numpy(), atol=1e-7)


def test_prior_applies_to_population_mean():
    result = rank_counts([3, 4], [10, 10], prior=(9e4, 1e4))
    assert result.population.mean() == pytest.approx(0.9, abs=1e-3)
    assert "Beta(90000, 10000)" in result.build_summary().prior


def test_rank_rejects_single_group_and_multiple_categories():
    with pytest.raises(tb.InputError, match="two groups or more"):
        tb.rank("3/10")
    with pytest.raises(tb.InputError, match="Give success"):
        tb.rank(pl.DataFrame({"g": list("aabb"), "y": list("xyzx")}), outcome="y", by="g")


@pytest.mark.parametrize("kind", ["shrinkage", "funnel"])
@pytest.mark.parametrize("group_count", [10, 30_000])
def test_plots_draw_on_given_axes(kind, group_count):
    ax = Figure().add_subplot()
    assert rank_counts(*simulate_groups(group_count, (0, 500))).plot(kind, ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ("shown" in ax.get_title("left")) == (group_count > 10)


def test_group_with_no_trials_is_ranked_last():
    result = tb.rank(["a=3/40", "b=0/0", "c=9/35"])
    assert result.table.select("group", "rank").rows() == [("c", 1), ("a", 2), ("b", 3)]
    assert "The highest rate is that of c," in result.summary
    expected = tb.rank(["a=3/40", "c=9/35"]).table["p_best"]
    assert_allclose(result.table["p_best"], [*expected, 0], atol=1e-4)


def test_group_with_no_trials_is_last_in_each_partition():
    data = pl.DataFrame(
        {"w": [1, 1, 2, 2], "g": list("abab"), "s": [0, 0, 0, 0], "n": [0, 50, 9, 0]}
    )
    table = tb.rank(data, successes="s", trials="n", by="g", within="w").table
    assert table.select("trials", "rank").rows() == [(50, 1), (0, 2), (9, 1), (0, 2)]


def test_blank_label_is_not_ranked():
    data = pl.DataFrame({"g": ["a", " ", "c", None], "s": [3, 90, 9, 5], "n": [40, 95, 35, 5]})
    options = {"successes": "s", "trials": "n", "by": "g"}
    result = tb.rank(data, **options)
    assert result.table.equals(tb.rank(data[[0, 2]], **options).table)
    assert "Left out the rows with a blank 'g' (100 trials)." in result.notes
    for row_indices in [0, 1], [1, 3]:
        with pytest.raises(tb.InputError, match="two groups or more"):
            tb.rank(data[row_indices], **options)


def test_group_with_no_successes_is_not_called_highest():
    result = tb.rank(["a=0/1", "b=1/1000", "c=2/1000", "d=30/1000000"])
    assert result.table["group"][0] == "a"
    assert "highest rate" not in result.summary


def test_summary_gives_bound_if_no_group_has_successes():
    assert "most trials is below 0." in tb.rank(["a=0/1000", "b=0/3000"]).summary


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_unmerged_groups_match_merged_groups(lower_is_better):
    """Groups with equal counts stay separate rows in one large partition, but not in two."""
    rng = np.random.default_rng(5)
    trials = rng.integers(0, 3000, 110_000)
    successes = rng.binomial(trials, rng.beta(20, 56, len(trials)))
    frame = pl.DataFrame({"id": np.arange(len(trials)), "k": successes, "n": trials, "part": 1})
    options = {"successes": "k", "trials": "n", "by": "id", "lower_is_better": lower_is_better}
    other_partition = frame.head(2).with_columns(part=2)
    actual = tb.rank(frame, **options).table
    expected = tb.rank(pl.concat([frame, other_partition]), within="part", **options).table
    expected = expected.head(actual.height)
    for name in "id", "rank", "successes", "trials":
        assert actual[name].to_list() == expected[name].to_list()
    for name in "mean", "lower", "upper":
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-7)
    np.testing.assert_allclose(actual["p_best"], expected["p_best"], atol=1e-3)
    for name in "rank_lower", "rank_upper":  # The draws differ; the noise is below √110,000.
        np.testing.assert_allclose(actual[name], expected[name], atol=330)
    assert actual.n_unique(["successes", "trials"]) == actual.drop("id").n_unique()
