import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats

import tallybayes as tb
from scripts.calibration.sampling import TOTAL_COLUMNS, build_frame, sample_totals

OPTIONS = {**TOTAL_COLUMNS, "by": "arm", "within": "run"}
DESIGN_OPTIONS = [{}, {"horizon": 20}, {"final": True}]


def sample_random_tables(count):
    rng = np.random.default_rng(0)
    trials = np.exp(rng.uniform(-1, 9, (count, 2))).round().astype(int)
    rates = rng.beta(0.5, 0.5, (count, 1)) * rng.uniform(0.6, 1, (count, 2))
    return sample_totals(rng, ["run", "arm"], rates, trials)


def assert_intervals_agree_with_verdicts(verdicts):
    is_different = verdicts["verdict"] == "different"
    assert 0.05 < is_different.mean() < 0.95
    for prefix in "decision", "decision_lift":
        lower, upper = verdicts[f"{prefix}_lower"], verdicts[f"{prefix}_upper"]
        assert (lower.to_numpy() < upper.to_numpy()).all()
        assert (((lower > 0) | (upper < 0)) == is_different).all()


@pytest.mark.parametrize("correction", ["fdr", "none"])
@pytest.mark.parametrize("design", DESIGN_OPTIONS)
def test_intervals_exclude_zero_exactly_when_different(design, correction):
    result = tb.compare(sample_random_tables(400), correction=correction, **design, **OPTIONS)
    assert_intervals_agree_with_verdicts(result.verdicts)
    if not design:
        is_rejected = result.verdicts["bayes_factor"] >= 1 / result.data.decisions.alpha
        assert (is_rejected == (result.verdicts["verdict"] == "different")).all()


@pytest.mark.parametrize("trials", [1, 4])
@pytest.mark.parametrize("design", DESIGN_OPTIONS)
def test_paired_intervals_exclude_zero_exactly_when_different(design, trials):
    rng = np.random.default_rng(0)
    rates = np.broadcast_to(rng.beta(0.5, 0.5, (80, 1, 2)), (80, 40, 2))
    frame = sample_totals(rng, ["run", "item", "arm"], rates, trials)
    frame = frame.filter(pl.col("item") <= pl.col("run") // 2)
    verdicts = tb.compare(frame, pair="item", correction="none", **design, **OPTIONS).verdicts
    assert_intervals_agree_with_verdicts(verdicts)
    if not design:
        assert ((verdicts["bayes_factor"] >= 20) == (verdicts["verdict"] == "different")).all()


@pytest.mark.parametrize("correction", ["fdr", "none"])
def test_final_design_matches_benjamini_hochberg_on_corrected_g_test(correction):
    rng = np.random.default_rng(0)
    successes = rng.binomial(500, np.linspace([0.2, 0.2], [0.2, 0.3], 80))
    p_values = np.array(
        [stats.chi2_contingency([row, 500 - row], lambda_=0).pvalue for row in successes]
    )
    if correction == "fdr":
        p_values = stats.false_discovery_control(p_values)
    frame = build_frame(["run", "arm"], successes=successes, trials=500)
    verdicts = tb.compare(frame, final=True, correction=correction, **OPTIONS).verdicts
    assert (verdicts["verdict"] == "different").to_list() == (p_values <= 0.05).tolist()


def test_open_design_rejects_largest_set_that_meets_e_bh_threshold():
    verdicts = tb.compare(sample_random_tables(300), **OPTIONS).verdicts
    verdicts = verdicts.sort("bayes_factor", descending=True)
    ranks = np.arange(1, 301)
    discovery_count = ranks[verdicts["bayes_factor"].to_numpy() >= 20 * 300 / ranks].max()
    assert (verdicts["verdict"] == "different").to_list() == (ranks <= discovery_count).tolist()


@pytest.mark.parametrize("design", DESIGN_OPTIONS)
def test_equivalent_exactly_when_interval_is_within_margin(design):
    verdicts = tb.compare(sample_random_tables(100), margin=0.15, **design, **OPTIONS).verdicts
    is_inside = (verdicts["decision_lower"] > -0.15) & (verdicts["decision_upper"] < 0.15)
    assert is_inside.any()
    assert (is_inside == (verdicts["verdict"] == "equivalent")).all()


@pytest.mark.parametrize("design", DESIGN_OPTIONS)
def test_verdicts_and_decision_intervals_do_not_depend_on_prior(design):
    default, strong = (
        tb.compare(sample_random_tables(30), margin=0.1, prior=prior, **design, **OPTIONS).verdicts
        for prior in (None, 1000)
    )
    assert_frame_equal(default.drop("p_within_margin"), strong.drop("p_within_margin"))


def test_text_shows_decision_interval_and_names_planned_designs():
    result = tb.compare("A=200/4000 B=245/4000")
    lower, upper = (100 * result.verdicts[f"decision_{side}"][0] for side in ("lower", "upper"))
    assert lower < 0 < result.table["difference_lower"][1]
    assert f"({lower:+.1f} to {upper:+.1f})" in result.to_text()
    assert f"between {-lower:.1f} points lower and {upper:.1f} points higher" in result.summary
    assert any("horizon" in text and "final" in text for text in result.build_summary().details)


@pytest.mark.parametrize(
    ("horizon", "verdict", "phrase"),
    [(4000, "different", "this is the last look"), (4001, "undecided", "4,000 of the planned")],
)
def test_horizon_spends_remaining_alpha_at_last_look(horizon, verdict, phrase):
    result = tb.compare("A=200/4000 B=245/4000", horizon=horizon)
    assert result.verdict == verdict
    assert phrase in result.summary


def test_horizon_ignores_periods_after_last_look():
    rates = np.tile(np.repeat([[0.1, 0.1], [0.1, 0.3]], 5, axis=0), (2, 1, 1))
    trials = np.array([1000, 2000])[:, None, None]
    frame = sample_totals(np.random.default_rng(0), ["run", "day", "arm"], rates, trials)
    options = {"time": "day", "horizon": 3500, **OPTIONS}
    result = tb.compare(frame, **options)
    expected = tb.compare(frame.filter(pl.col("day") < 4 - 2 * pl.col("run")), **options)
    assert_frame_equal(result.table, expected.table)
    assert_frame_equal(result.verdicts, expected.verdicts)
    assert "Left out 44,000 trials after" in result.notes[-1]


def test_cookie_cats_differs_with_planned_designs(real_data):
    options = {"outcome": "retention_7", "by": "version"}
    final = tb.compare(real_data / "cookie_cats.csv", final=True, **options)
    horizon = tb.compare(real_data / "cookie_cats.csv", horizon=45_000, **options)
    assert (final.verdict, horizon.verdict) == ("different", "different")
    bounds = final.verdicts.select("decision_lower", "decision_upper").row(0)
    assert_allclose(bounds, [-0.0133, -0.0031], atol=5e-5)


@pytest.mark.parametrize("counts", ["A=50/1000 B=60/1000", "A=50/1000 B=60/1000 C=55/1000"])
@pytest.mark.parametrize(
    ("options", "is_last_look"),
    [({}, False), ({"horizon": 2000}, False), ({"horizon": 1000}, True), ({"final": True}, True)],
)
def test_last_look_does_not_suggest_more_data(counts, options, is_last_look):
    result = tb.compare(counts, **options)
    assert ("not yet" in result.summary) == ("to stop" in result.summary) == (not is_last_look)
    assert ("factor" in result.to_text()) == (not options)
