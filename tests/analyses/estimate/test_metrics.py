"""Several metrics, funnels and sampling weights in `estimate`, and the names of the metrics."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import get_line, plot_on_new_axes

TOTALS = pl.DataFrame({"arm": ["a", "b"], "visit": [100, 200], "cart": [40, 60], "buy": [10, 30]})
SURVEY = pl.DataFrame({"agrees": [1, 1, 0, 0, 1], "w": [0.5, 1.5, 2.0, 1.0, 0.25]})


def test_each_metric_equals_its_own_call():
    result = tb.estimate(TOTALS, successes=["cart", "buy"], trials="visit", by="arm")
    assert result.table.columns[:2] == ["metric", "arm"]
    for metric in "cart", "buy":
        expected = tb.estimate(TOTALS, successes=metric, trials="visit", by="arm").table
        assert result.table.filter(metric=metric).drop("metric").equals(expected)
    assert "rate of 'cart' is highest for a" in result.summary
    assert "rate of 'buy' is highest for b" in result.summary


def test_funnel_gives_each_step_and_the_whole():
    table = tb.estimate(TOTALS, funnel=["visit", "cart", "buy"], by=[]).table
    assert table.select("metric", "successes", "trials").rows() == [
        ("cart/visit", 100, 300),
        ("buy/cart", 40, 100),
        ("buy/visit", 40, 300),
    ]


def test_forecast_has_a_row_per_metric():
    result = tb.forecast(TOTALS, successes=["cart", "buy"], trials="visit", by="arm", future=102)
    assert_allclose(result.table.filter(arm="a")["count_mean"], [41, 11])


@pytest.mark.parametrize("verb", [tb.estimate, tb.rank, tb.forecast])
def test_text_and_figure_name_the_metric(verb):
    result = verb(TOTALS.rename({"buy": "errors"}), successes="errors", trials="visit", by="arm")
    assert "errors" in result.summary
    assert "errors" in result.to_text().splitlines()[0]
    assert "success" not in result.to_text()
    assert "errors" in plot_on_new_axes(result).get_xlabel()


@pytest.mark.parametrize("scale", [1, 1e-6, 1000])
def test_weighted_rate_has_kish_effective_trials(scale):
    result = tb.estimate(
        SURVEY.with_columns(pl.col("w") * scale), outcome="agrees", sample_weight="w"
    )
    weights, row = SURVEY["w"].to_numpy(), result.table.row(0, named=True)
    rate, trials = (
        np.average(SURVEY["agrees"], weights=weights),
        weights.sum() ** 2 / (weights @ weights),
    )
    expected = stats.beta(1 + rate * trials, 1 + (1 - rate) * trials)
    assert (row["successes"], row["trials"]) == (3, 5)
    assert_allclose([row["mle"], row["effective_trials"]], [rate, trials])
    assert_allclose([row["lower"], row["upper"]], expected.interval(0.95))
    assert result.posterior.mean() == pytest.approx(expected.mean())


def test_weights_apply_to_proportions_and_scores():
    frame = SURVEY.with_columns(stars=pl.Series([1, 2, 5, 5, 2]))
    proportions = tb.estimate(frame, outcome="stars", sample_weight="w").table
    assert_allclose(proportions["mle"], np.array([0.5, 1.75, 3]) / 5.25)
    mean_score = tb.estimate(frame, outcome="stars", sample_weight="w", scores=True).table
    assert mean_score["mle"][0] == pytest.approx(19 / 5.25)


def test_density_plot_draws_only_a_prior_that_matters():
    x, y = get_line(plot_on_new_axes(tb.estimate("30/100", prior=(40, 40))), "prior").get_data()
    assert_allclose(y, stats.beta.pdf(x, 40, 40))
    assert len(plot_on_new_axes(tb.estimate("30/100")).lines) == 1


def test_rare_outcome_in_heavy_rows_has_linearized_variance():
    weights = np.repeat([6.0, 6, 1, 1], [400, 600, 200, 8800])
    answers = np.repeat([1, 0, 1, 0], [400, 600, 200, 8800])
    rate = np.average(answers, weights=weights)
    variance = np.sum((weights * (answers - rate)) ** 2) / weights.sum() ** 2
    frame = pl.DataFrame({"answer": answers, "weight": weights})
    table = tb.estimate(frame, outcome="answer", sample_weight="weight").table
    assert table["effective_trials"][0] == pytest.approx(rate * (1 - rate) / variance, rel=0.002)
