import numpy as np
from numpy.testing import assert_allclose

import tallybayes as tb
from tests.plotted_data import get_intervals, get_y_labels, plot_on_new_axes

DATA = {"actual": ["$a", "$a", "b"], "predicted": ["$a", "b", "b"], "n": [3, 1, 5]}


def test_matrix_plot_has_actual_classes_as_rows():
    ax = plot_on_new_axes(tb.confusion(DATA, weight="n"))
    assert_allclose(ax.images[0].get_array(), [[0.75, 0.25], [0, 1]])
    texts = {text.get_position(): text.get_text() for text in ax.texts}
    assert texts == {(0, 0): "3", (1, 0): "1", (0, 1): "0", (1, 1): "5"}
    assert (ax.get_ylabel(), get_y_labels(ax)) == ("actual", [r"\$a", "b"])


def test_matrix_plot_merges_many_classes_into_blocks():
    ax = plot_on_new_axes(tb.confusion({"actual": np.arange(1000), "predicted": np.arange(1000)}))
    assert_allclose(ax.images[0].get_array(), np.eye(250))


def test_interval_plot_draws_each_metric():
    result = tb.confusion(DATA, weight="n", success="b")
    ax = plot_on_new_axes(result, "intervals")
    assert_allclose(get_intervals(ax), result.table.select("mean", "lower", "upper"))
    assert get_y_labels(ax) == ["accuracy", "macro_f1", "precision / b", "recall / b", "f1 / b"]
