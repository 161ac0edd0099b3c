import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import get_intervals, get_y_labels, plot_on_new_axes

COUNTS = np.array([[500, 300, 200], [380, 420, 200], [505, 290, 205]])
TALLY = tb.Tally.from_counts(COUNTS, ["x", "y", "z"], ["A", "B", "C"])


def test_verdicts_name_groups_and_categories_that_differ():
    result = tb.compare(TALLY)
    assert result.verdicts["group", "verdict"].rows() == [("B", "different"), ("C", "undecided")]
    assert result.table.filter(verdict="different")["group", "category"].rows() == [
        ("B", "x"),
        ("B", "y"),
    ]
    assert "x is 12.0 points lower" in result.summary
    assert "y is 12.0 points higher" in result.summary
    assert result.list_findings() == {"different", "undecided"}
    assert json.loads(result.to_json())["table"][3]["overall_verdict"] == "different"


def test_table_holds_dirichlet_marginals():
    result = tb.compare(TALLY, prior=[1, 2, 3])
    shapes = COUNTS + np.array([1, 2, 3])
    marginals = stats.beta(shapes.ravel(), 1006 - shapes.ravel())
    assert_allclose(result.table["mean"], marginals.mean())
    assert_allclose(result.table["lower"], marginals.ppf(0.025))
    assert_allclose(result.posterior.alpha, shapes)


def test_intervals_are_bonferroni_intervals():
    result = tb.compare(tb.Tally.from_counts(10 * COUNTS[:2]), final=True)
    rates = COUNTS[:2] / 1000
    radii = stats.norm.isf(0.025 / 3) * np.sqrt((rates * (1 - rates)).sum(axis=0) / 10_000)
    differences = rates[1] - rates[0]
    expected = np.column_stack([differences, differences - radii, differences + radii])
    assert_allclose(
        result.table["decision_lower", "decision_upper"][3:], expected[:, 1:], atol=2e-4
    )
    ax = plot_on_new_axes(result, "difference")
    assert_allclose(get_intervals(ax), expected, atol=2e-4)
    assert get_y_labels(ax) == ["2 / 1", "2 / 2", "2 / 3"]


def test_two_categories_are_one_test():
    actual = tb.compare(tb.Tally.from_counts([[50, 150], [80, 120]], ["red", "blue"]))
    expected = tb.compare("50/200 80/200")
    assert_allclose(actual.verdicts["bayes_factor"], expected.verdicts["bayes_factor"])


def test_equivalence_requires_every_category():
    assert tb.compare(TALLY, margin=0.1).verdicts["verdict"].to_list() == [
        "different",
        "equivalent",
    ]


@pytest.mark.parametrize("option", [{"cluster": "unit"}, {"strata": "site"}, {"pair": "unit"}])
def test_each_category_equals_its_rate(option):
    rng = np.random.default_rng(0)
    sizes = {"arm": 2, "unit": 40, "site": 3, "color": 3}
    frame = pl.DataFrame({name: rng.integers(size, size=900) for name, size in sizes.items()})
    options = {"outcome": "color", "by": "arm", **option}
    actual = tb.compare(frame, **options).table.filter(category="2")
    expected = tb.compare(frame, success=2, prior=[0.5, 1], **options).table
    columns = ["mean", "lower", "difference", "bayes_factor"]
    assert_allclose(actual[columns], expected[columns], rtol=1e-6)


def test_too_many_categories_raise_descriptive_error():
    with pytest.raises(tb.InputError, match="Give scores"):
        tb.compare(tb.Tally.from_counts(np.ones((2, 501))))
