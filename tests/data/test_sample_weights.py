import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tallybayes import InputError, changes, estimate, fair, forecast, tally, track
from tallybayes.data.design import load_design
from tallybayes.data.loading import load_reusable_counts

OPTIONS = {"outcome": "answer", "by": "region", "sample_weight": "w"}


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(1)
    return pl.DataFrame(
        {
            "region": rng.choice(["north", "south"], 300),
            "date": rng.choice(["2026-01-01", "2026-01-02"], 300),
            "answer": rng.choice(["yes", "no"], 300),
            "n": rng.integers(1, 4, 300),
            "w": rng.choice([0.25, 0.8, 1.694, 3.0], 300),
        }
    )


def assert_weight_sums(count_data, survey, frequency=1):
    for power, actual in enumerate((count_data.weights.sums, count_data.weights.squared_sums), 1):
        sums = survey.group_by("region", "answer").agg((pl.col("w") ** power * frequency).sum())
        expected = sums.sort("region", "answer", descending=[False, True])["w"]
        assert_allclose(actual.ravel(), expected, rtol=1e-12)


@pytest.mark.parametrize("is_comparison", [False, True])
def test_weight_sums_match_direct_sums(survey, is_comparison):
    reusable = load_reusable_counts(survey, OPTIONS, "n")
    for data, options in (survey, OPTIONS), (survey.to_pandas(), OPTIONS), (reusable, {}):
        count_data = load_design(data, options, is_comparison=is_comparison).count_data
        assert_weight_sums(count_data, survey)
        assert count_data.counts.sum() == survey.height


def test_weights_combine_with_frequencies_and_totals(survey, load_into_engine):
    survey = survey.with_columns(k=pl.col("n") * (pl.col("answer") == "yes"))
    layouts = [{"weight": "n"}, {"outcome": None, "successes": "k", "trials": "n"}]
    for source in {"data": survey}, load_into_engine(survey):
        data = source.pop("data")
        assert_weight_sums(load_design(data, OPTIONS | source).count_data, survey)
        for layout in layouts:
            count_data = load_design(data, OPTIONS | source | layout).count_data
            assert_weight_sums(count_data, survey, pl.col("n"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.694", " 2 ", "0", "NA", None], 3.694),
        (["1,694", "2"], 3.694),
        (["1,694", "0,5", "200"], 202.194),
        (["1,694", "987"], 2681),
        (["1,694.5", "2"], 1696.5),
    ],
)
def test_weights_are_parsed_from_text(cells, expected):
    design = load_design({"x": [True] * len(cells), "w": cells}, {"sample_weight": "w"})
    assert design.count_data.weights.sums[0].tolist() == pytest.approx([expected, 0])
    has_note = "Left out 3 rows in which 'w' is 0 or missing." in design.count_data.notes
    assert has_note == (None in cells)


@pytest.mark.parametrize("weight", [-1.0, float("inf"), 1e200, "heavy"])
def test_invalid_weight_is_rejected(weight):
    with pytest.raises(InputError, match="sample_weight must be 0 or a number"):
        load_design({"x": [1, 0], "w": [1.0, weight]}, {"outcome": "x", "sample_weight": "w"})


@pytest.mark.parametrize("verb", [tally, track, changes, forecast, fair])
def test_verbs_of_whole_counts_reject_weights(survey, verb):
    with pytest.raises(InputError, match="cannot use sample_weight"):
        verb(survey, **OPTIONS)


def test_cluster_is_one_trial_with_its_mean_weight(survey, load_into_engine):
    survey = survey.with_columns(user_id=pl.Series([*range(140)] * 2 + [None] * 20))
    weight, unit = pl.col("w"), pl.coalesce("user_id", -1 - pl.int_range(pl.len()))
    rate = (weight * (pl.col("answer") == "yes")).sum() / weight.sum()
    expected = (
        survey.group_by("region", unit)
        .agg(weight.mean(), rate=rate)
        .group_by("region")
        .agg(pl.col("rate").dot(weight) / weight.sum(), size=weight.sum() ** 2 / weight.dot(weight))
        .sort("region")
    )
    source, reusable = load_into_engine(survey), load_reusable_counts(survey, OPTIONS, "user_id")
    for data, options in (survey, OPTIONS), (source.pop("data"), OPTIONS | source), (reusable, {}):
        for is_comparison in False, True:
            weights = load_design(data, options, is_comparison=is_comparison).count_data.weights
            totals = weights.sums.sum(axis=1)
            assert_allclose(weights.sums[:, 0] / totals, expected["rate"], rtol=1e-12)
            sizes = totals**2 / weights.squared_sums.sum(axis=1)
            assert_allclose(sizes, expected["size"], rtol=1e-12)


@pytest.mark.parametrize("concentration", [0.01, 1])
def test_weighted_clusters_have_nominal_coverage(concentration):
    rng, group_count, unit_count = np.random.default_rng(4), 500, 60
    size = group_count * unit_count
    units = np.repeat(np.arange(size), rng.integers(1, 6, size))
    rates, weights = rng.beta(concentration, 2 * concentration, size), rng.lognormal(0, 0.6, size)
    rows = {"user_id": units, "g": units // unit_count, "w": weights[units]}
    rows["x"] = rng.random(len(units)) < rates[units]
    table = estimate(pl.DataFrame(rows), outcome="x", by="g", sample_weight="w").table
    assert ((table["lower"] < 1 / 3) & (table["upper"] > 1 / 3)).mean() >= 0.93


def test_weights_reject_pair_and_counted_data(survey):
    with pytest.raises(InputError, match="cannot be combined with pair"):
        load_design(survey, OPTIONS, pair="n", is_comparison=True)
    with pytest.raises(InputError, match="already counted"):
        load_design("3/10", {"sample_weight": "w"})


@pytest.mark.parametrize("weight", ["1.694", "0.5"])
def test_fractional_frequency_suggests_sample_weight(tally_content, weight):
    with pytest.raises(InputError, match="--sample-weight"):
        tally_content(f"x,w\nyes,{weight}\nno,2\n", outcome="x", weight="w")
