import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

import tallybayes as tb
from tallybayes.analyses.confusion import has_confusion_columns
from tallybayes.data.parsing.columns import ColumnResolver

MESSAGES = pl.DataFrame(
    {
        "actual": ["spam", "spam", "ham", "ham"],
        "predicted": ["spam", "ham", "spam", "ham"],
        "messages": [84, 16, 9, 891],
    }
)


def get_metric(result, metric, column="mle"):
    return result.table.filter(metric=metric)[column].to_numpy()


def sample_predictions(class_count, row_count):
    rng = np.random.default_rng(class_count)
    actual = rng.integers(class_count, size=row_count)
    guesses = rng.integers(1, class_count + 1, row_count)  # One class is never actual.
    return {"actual": actual, "predicted": np.where(rng.random(row_count) < 0.7, actual, guesses)}


@pytest.mark.parametrize(("class_count", "row_count"), [(2, 30), (12, 25), (1000, 5000)])
def test_mle_equals_scikit_learn(class_count, row_count):
    data = sample_predictions(class_count, row_count)
    result, labels = tb.confusion(data), (data["actual"], data["predicted"])
    *expected, support = precision_recall_fscore_support(*labels, average=None, zero_division=0)
    assert_allclose([get_metric(result, name) for name in ("precision", "recall", "f1")], expected)
    assert_allclose(get_metric(result, "recall", "support"), support)
    assert_allclose(get_metric(result, "accuracy"), accuracy_score(*labels))
    assert_allclose(get_metric(result, "macro_f1"), f1_score(*labels, average="macro"))


def test_success_equals_scikit_learn_on_binarized_labels():
    data = sample_predictions(5, 200)
    result, labels = tb.confusion(data, success=3), (data["actual"] == 3, data["predicted"] == 3)
    precision, recall, f1, _ = precision_recall_fscore_support(*labels, average="binary")
    expected = [accuracy_score(*labels), f1_score(*labels, average="macro"), precision, recall, f1]
    assert_allclose(result.table["mle"], expected)
    assert result.table["category"].to_list() == [None, None, "3", "3", "3"]


def test_cifar10_matches_references(real_data):
    result = tb.confusion(
        real_data / "cifar10_predictions.csv", actual="label", predicted="prediction"
    )
    assert_allclose(result.table["mle"][:2], [0.9294, 0.92949054], atol=1e-8)
    # The bounds of prob_conf_mat 0.4.0, which samples them.
    assert_allclose(result.table.select("lower", "upper").row(1), [0.9246, 0.9345], atol=3e-4)


def test_posteriors_match_scipy_and_dirichlet_draws():
    result = tb.confusion(MESSAGES, weight="messages", success="spam")
    rows = dict(
        zip(
            result.table["metric"],
            result.table.select("mean", "lower", "upper").rows(),
            strict=True,
        )
    )
    for metric, counts in {"accuracy": (975, 25), "precision": (84, 9), "recall": (84, 16)}.items():
        posterior = stats.beta(*np.add(counts, 0.5))
        assert_allclose(rows[metric], [posterior.mean(), *posterior.interval(0.95)], rtol=1e-8)
    tp, errors, tn = np.random.default_rng(1).dirichlet([84.5, 25.5, 891.5], 400_000).T
    f1, negative_f1 = 2 * tp / (2 * tp + errors), 2 * tn / (2 * tn + errors)
    for metric, draws, tolerance in ("f1", f1, 3e-4), ("macro_f1", (f1 + negative_f1) / 2, 2e-3):
        expected = [draws.mean(), *np.quantile(draws, [0.025, 0.975])]
        assert_allclose(rows[metric], expected, atol=tolerance)


@pytest.mark.parametrize("predicted", [["a", "b"], ["b", "a"], ["a", "a"], ["x", "y"]])
@pytest.mark.parametrize("weight", [1, 10**12])
def test_degenerate_matrices_have_ordered_bounds(predicted, weight):
    data = pl.DataFrame({"actual": ["a", "b"], "predicted": predicted, "n": weight})
    result = tb.confusion(data, weight="n")
    lower, mean, upper = result.table.select("lower", "mean", "upper").to_numpy().T
    assert ((lower >= 0) & (lower < mean) & (mean < upper) & (upper <= 1)).all()
    assert "accuracy" in result.summary
    assert any("No predicted label" in note for note in result.notes) == ("x" in predicted)


@pytest.mark.parametrize("accuracy", [0.2, 0.7, 0.95])
def test_class_means_are_unbiased_with_many_small_classes(accuracy):
    rng = np.random.default_rng(1)
    actual = rng.integers(1000, size=10_000)
    is_error = rng.random(len(actual)) > accuracy
    predicted = (actual + is_error * rng.integers(1, 1000, len(actual))) % 1000
    result = tb.confusion({"actual": actual, "predicted": predicted})
    # By symmetry, every true metric equals the accuracy.
    for metric in "precision", "recall", "f1":
        assert get_metric(result, metric, "mean").mean() == pytest.approx(accuracy, abs=0.015)
    lower, mean, upper = result.table.select("lower", "mean", "upper").to_numpy().T
    assert ((lower <= mean) & (mean <= upper)).all()


def test_given_prior_is_not_centered():
    result = tb.confusion(sample_predictions(12, 100), prior=2)
    mle, mean, support = (get_metric(result, "recall", name) for name in ("mle", "mean", "support"))
    assert_allclose(mean, (mle * support + 2) / (support + 4))


def test_macro_f1_has_no_more_trials_than_predictions():
    result = tb.confusion({"actual": range(20), "predicted": range(20)})
    assert_allclose(get_metric(result, "macro_f1", "lower"), stats.beta(20.5, 0.5).ppf(0.025))


def test_probabilities_are_rejected_as_predictions():
    with pytest.raises(tb.InputError, match="must hold classes, but has the scores"):
        tb.confusion({"actual": [1, 0, 1], "predicted": [1.0, 0.2, 0.9]})
    assert tb.confusion({"actual": [1, 1.5], "predicted": [2.5, 1.5]}).table["mle"][0] == 0.5


def test_summary_counts_tied_classes_and_mistakes():
    summary = tb.confusion({"actual": list("aaabbb"), "predicted": list("abbbaa")}).summary
    assert "One of the 2 classes that it found least often" in summary
    assert "One of its 2 most frequent mistakes" in summary


def test_weight_equals_repeated_rows():
    rows = MESSAGES[np.arange(4).repeat(MESSAGES["messages"])]
    assert_frame_equal(tb.confusion(rows).table, tb.confusion(MESSAGES, weight="messages").table)


@pytest.mark.parametrize("success", [None, 1])
def test_groups_are_evaluated_alone(success):
    frames = {
        name: pl.DataFrame(sample_predictions(size, 60)) for name, size in [("a", 3), ("b", 7)]
    }
    data = pl.concat(frame.with_columns(model=pl.lit(name)) for name, frame in frames.items())
    result = tb.confusion(data, by="model", success=success)
    for name, frame in frames.items():
        expected = tb.confusion(frame, success=success)
        assert_frame_equal(result.table.filter(model=name).drop("model"), expected.table)
        assert_frame_equal(result.matrix.filter(model=name).drop("model"), expected.matrix)
    assert result.summary.startswith("Of 2 groups")


@pytest.mark.parametrize(
    "predicted", [[1.0, 0.0, 0.0, None], [True, False, False, None], ["1", " 0", "0", "NA"]]
)
def test_columns_of_different_types_share_labels(predicted):
    result = tb.confusion({"actual": [1, 1, 0, 1], "predicted": predicted})
    assert result.matrix.rows() == [("1", "1", 1), ("1", "0", 1), ("0", "0", 1)]
    assert "Left out 1 row with no label in 'actual' or 'predicted'." in result.notes


def test_success_condition_applies_to_both_columns():
    result = tb.confusion({"actual": [1, 1, 0], "predicted": [0.9, 0.2, 0.1]}, success=">=0.5")
    assert result.matrix["count"].to_list() == [1, 1, 1]
    assert_allclose(result.table["mle"][2:4], [1, 0.5])


def test_margins_of_weighted_table_are_dropped(tmp_path):
    path = tmp_path / "matrix.csv"
    path.write_text(MESSAGES.write_csv() + "spam,Total,100\nham,Total,900\nTotal,Total,1000\n")
    actual, expected = (tb.confusion(data, weight="messages").table for data in (path, MESSAGES))
    assert_frame_equal(actual, expected)


def test_summary_names_baseline_and_commonest_error():
    result = tb.confusion(
        MESSAGES.with_columns(messages=pl.Series([1, 9, 2, 88])), weight="messages"
    )
    assert "got 89 of 100 predictions right" in result.summary
    assert "Always answering 'ham' would be right in 90% of these cases." in result.summary
    assert "predict 'ham' for 'spam': 9 times" in result.summary
    assert json.loads(result.to_json())["matrix"] == result.matrix.to_dicts()


def test_long_table_prints_one_row_per_class():
    text = tb.confusion(sample_predictions(30, 900)).to_text()
    assert ["category", "support", "precision", "recall", "f1"] in [
        line.split()[:5] for line in text.splitlines()
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actual": "predicted"}, "two roles"),
        ({"outcome": "actual"}, "takes actual and predicted"),
        ({"success": "spma"}, "Did you mean 'spam'"),
        ({"counts": ["actual", "predicted"]}, "counts does not apply"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.confusion(MESSAGES, **options)


def test_unknown_column_names_need_options():
    assert has_confusion_columns(ColumnResolver(["y_true", "yPred"], "the data"))
    assert not has_confusion_columns(ColumnResolver(["label", "guess"], "the data"))
    with pytest.raises(tb.InputError, match="Give predicted"):
        tb.confusion({"label": [1], "guess": [1]})
