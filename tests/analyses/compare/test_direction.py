import io
import json

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tallybayes.display.figures import GREEN, RED
from tests.plotted_data import get_y_labels, plot_on_new_axes

DIRECTIONAL_COLUMNS = ["p_best", "expected_loss", "p_beats_baseline"]
METRICS = pl.DataFrame(
    {"arm": ["a", "b"], "sales": [500, 700], "errors": [100, 200], "visits": [10_000, 10_000]}
)
METRIC_OPTIONS = {"successes": ["sales", "errors"], "trials": "visits", "by": "arm"}


@pytest.mark.parametrize(
    ("counts", "margin", "decision", "reversed_decision"),
    [
        ("A=500/10000 B=700/10000", None, "better", "worse"),
        ("A=500/10000 B=700/10000", 0.015, "better", "worse"),
        ("A=500/10000 B=560/10000", None, "undecided", "undecided"),
        ("A=500/10000 B=560/10000", 0.01, "noninferior", "undecided"),
        ("A=500/10000 B=510/10000", 0.02, "equivalent", "equivalent"),
    ],
)
def test_decision_follows_direction_and_margin(counts, margin, decision, reversed_decision):
    higher, lower = (tb.compare(counts, margin=margin, lower_is_better=x) for x in (False, True))
    assert (higher.decision, lower.decision) == (decision, reversed_decision)
    assert higher.verdicts.drop("decision").equals(lower.verdicts.drop("decision"))
    assert decision in higher.summary.lower()
    assert json.loads(lower.to_json())["decision"] == reversed_decision


def test_noninferior_contrast_is_not_an_undecided_finding():
    counts = "A=500/10000 B=560/10000"
    assert tb.compare(counts, margin=0.01).list_findings() == {"noninferior"}
    assert tb.compare(counts).list_findings() == {"undecided"}
    assert tb.compare("A=7/100 B=60/100").list_findings() == {"different", "better"}


@pytest.mark.parametrize("arm_count", [2, 3])
@pytest.mark.parametrize("pair", [None, "item"])
def test_lower_is_better_equals_counting_failures(arm_count, pair):
    outcomes = np.random.default_rng(0).random((80, arm_count)) < [0.3, 0.4, 0.35][:arm_count]
    items, arms = np.indices(outcomes.shape).reshape(2, -1)
    frame = pl.DataFrame({"item": items, "arm": arms, "error": outcomes.ravel()})
    options = {"outcome": "error", "by": "arm", "pair": pair, "cluster": False}
    actual = tb.compare(frame, lower_is_better=True, **options).table
    expected = tb.compare(frame, success=False, **options).table
    atol = 0.01 if pair and arm_count > 2 else 1e-9
    assert_allclose(actual[DIRECTIONAL_COLUMNS], expected[DIRECTIONAL_COLUMNS], atol=atol)
    assert_allclose(actual["difference"], -expected["difference"], atol=0.003)


def test_named_metric_reverses_only_its_own_decision_and_color():
    result = tb.compare(METRICS, lower_is_better="errors", **METRIC_OPTIONS)
    assert result.verdicts.select("metric", "decision").rows() == [
        ("sales", "better"),
        ("errors", "worse"),
    ]
    assert result.table["p_best"].round(3).to_list() == [0, 1, 1, 0]
    assert "b is worse than the baseline, a, on errors (1.00 points higher)." in result.summary
    assert "successes" not in result.to_text()
    ax = plot_on_new_axes(result, "lift")
    assert get_y_labels(ax) == ["sales / b", "errors / b"]
    assert [to_hex(color).upper() for color in ax.collections[0].get_colors()] == [GREEN, RED]


def test_metrics_equal_separate_calls_without_correction():
    result = tb.compare(METRICS, correction="none", **METRIC_OPTIONS)
    for metric in METRIC_OPTIONS["successes"]:
        expected = tb.compare(METRICS, **METRIC_OPTIONS | {"successes": metric})
        actual = result.verdicts.filter(metric=metric).select(pl.col(pl.Float64))
        assert_allclose(actual, expected.verdicts.select(pl.col(pl.Float64)), rtol=1e-6)
        assert f"the rate of '{metric}' for b" in expected.summary


def test_funnel_steps_are_metrics():
    frame = pl.DataFrame(
        {"arm": ["a", "b"], "visit": [1000, 1000], "cart": [400, 200], "purchase": [40, 80]}
    )
    result = tb.compare(frame, funnel=["visit", "cart", "purchase"], by="arm", final=True)
    assert result.verdicts.select("metric", "decision").rows() == [
        ("cart/visit", "worse"),
        ("purchase/cart", "better"),
        ("purchase/visit", "better"),
    ]


@pytest.mark.parametrize(("value", "message"), [("erors", "Did you mean 'errors'"), (3, "must be")])
def test_invalid_direction_raises_descriptive_error(value, message):
    with pytest.raises(tb.InputError, match=message):
        tb.compare(METRICS, lower_is_better=value, **METRIC_OPTIONS)


def test_saved_table_has_verdict_decision_and_bayes_factor(tmp_path):
    result = tb.compare("A=500/10000 B=700/10000 C=510/10000")
    result.save(tmp_path / "table.csv")
    text = (tmp_path / "table.csv").read_text("utf-8-sig")
    table = pl.read_csv(io.StringIO(text))
    assert table.select("verdict", "decision").rows() == [
        (None, None),
        ("different", "better"),
        ("undecided", "undecided"),
    ]
    assert_allclose(table["bayes_factor"][1:], result.verdicts["bayes_factor"])


def test_posterior_has_one_beta_per_row():
    posterior = tb.compare("A=5/100 B=9/50").posterior
    assert_allclose(posterior.mean(), stats.beta([5.5, 9.5], [95.5, 41.5]).mean())


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_many_groups_are_listed_best_first_with_whole_names(lower_is_better):
    successes = [30, 10, 50, 70, 20, 60, 40]
    names = [f"organization/a-long-model-name-{count}-instruct" for count in successes]
    counts = tb.Tally.from_trials(successes, 100, names)
    lines = tb.compare(counts, lower_is_better=lower_is_better).to_text().split("\n\n")[0].split()
    assert [word for word in lines if word in names] == sorted(names, reverse=not lower_is_better)


def test_every_contrast_has_a_label():
    frame = pl.DataFrame({"test": np.arange(180) // 2, "arm": np.arange(180) % 2, "s": 5, "n": 50})
    result = tb.compare(frame, successes="s", trials="n", by="arm", within="test")
    assert get_y_labels(result.plot()) == [f"{test} / 1" for test in range(90)]
