import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import get_intervals, plot_on_new_axes

RNG = np.random.default_rng(0)
STARS = np.array(
    [RNG.choice(5, 2000, p=p) + 1 for p in ([0.1, 0.1, 0.2, 0.3, 0.3], [0.05, 0.1, 0.15, 0.3, 0.4])]
)
FRAME = pl.DataFrame(
    {"arm": np.repeat([0, 1], 2000), "rater": np.tile(range(2000), 2), "stars": STARS.ravel()}
)
OPTIONS = {"outcome": "stars", "by": "arm", "scores": True, "final": True}


@pytest.mark.parametrize("pair", [None, "rater"])
def test_difference_matches_t_interval_and_lift_matches_bootstrap(pair):
    result = tb.compare(FRAME, pair=pair, **OPTIONS)
    expected = (stats.ttest_rel if pair else stats.ttest_ind)(*STARS[::-1]).confidence_interval()
    row, verdict = result.table.row(1, named=True), result.verdicts.row(0, named=True)
    assert_allclose(result.table["mean"], STARS.mean(axis=1), atol=0.001)
    assert_allclose([row["difference_lower"], row["difference_upper"]], expected, atol=0.003)
    assert_allclose([verdict["decision_lower"], verdict["decision_upper"]], expected, atol=0.003)
    means = STARS[:, np.random.default_rng(1).integers(2000, size=(2000, 2000))].mean(axis=2)
    lifts = np.quantile(means[1] / means[0] - 1, [0.025, 0.975])
    assert_allclose([row["lift_lower"], row["lift_upper"]], lifts, atol=0.003)
    assert_allclose(
        result.verdicts["decision_lift_lower", "decision_lift_upper"], [lifts], atol=0.003
    )
    assert_allclose(1 + 4 * result.posterior.ppf(0.025), result.table["lower"], atol=0.002)
    assert_allclose(
        get_intervals(plot_on_new_axes(result, "difference"))[0, 1:], expected, atol=0.003
    )
    assert "mean score in 'stars'" in result.summary
    assert "points" not in result.to_text()


def test_affine_scores_rescale_results():
    plain = tb.compare(FRAME, margin=0.5, **OPTIONS)
    scaled = tb.compare(FRAME, margin=5, **OPTIONS | {"scores": [-20, -10, 0, 10, 20]})
    assert_allclose(scaled.table["mean"], 10 * plain.table["mean"] - 30)
    for name in "difference_lower", "expected_loss":
        assert_allclose(scaled.table[name], 10 * plain.table[name])
    assert_allclose(scaled.verdicts["p_within_margin"], plain.verdicts["p_within_margin"])
    assert scaled.verdict == plain.verdict == "equivalent"
    assert scaled.table["lift"].is_nan().all()
    assert "lift" not in scaled.kinds


def test_indicator_scores_equal_rate():
    scores = {1: 0, 2: 0, 3: 0, 4: 1, 5: 1}
    actual = tb.compare(FRAME, **OPTIONS | {"scores": scores})
    expected = tb.compare(FRAME, success=[4, 5], **OPTIONS | {"scores": None})
    assert actual.table.equals(expected.table.drop("successes"))


def test_nps_is_promoters_less_detractors():
    answers = {"a": [0, 6, 7, 8, 9, 10, 10, 9] * 500, "b": [3, 7, 9, 10] * 1000}
    frame = pl.DataFrame(answers).unpivot()
    result = tb.compare(frame, outcome="value", by="variable", scores="nps")
    assert_allclose(result.table["mean"], [25, 25], atol=0.02)


def test_cluster_counts_each_mean_score_once():
    frame = pl.DataFrame(
        {"arm": [0, 0, 0, 0, 1, 1], "user": [1, 1, 1, 2, 3, 4], "stars": [5, 5, 2, 1, 3, 4]}
    )
    assert_allclose(tb.compare(frame, cluster="user", **OPTIONS).table["cluster_mean"], [2.5, 3.5])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": [1, 2, 3]}, "3 numbers, but there are 5 categories"),
        ({"scores": {1: 0, 2: 1}}, "no number for '3'"),
        ({"scores": [2] * 5}, "two distinct values"),
        ({"scores": [1, 2, 3, 4, np.nan]}, "finite"),
        ({"scores": [0, 1], "success": 5}, "no natural order"),
        ({"margin": 4}, "below 4"),
        ({"pair": "rater", "reduce": "any"}, "binary outcome"),
    ],
)
def test_invalid_scores_raise_descriptive_error(options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.compare(FRAME, **OPTIONS | options)


@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [(["a", "b", "c"], True, "numeric categories"), ([1, 5, 11], "nps", "0 to 10")],
)
def test_labels_must_suit_scores(labels, scores, message):
    with pytest.raises(tb.InputError, match=message):
        tb.compare(tb.Tally.from_counts([[1, 2, 3], [3, 2, 1]], labels), scores=scores)
