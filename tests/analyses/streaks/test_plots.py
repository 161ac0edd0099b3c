from numpy.testing import assert_allclose

import tallybayes as tb
from tests.plotted_data import get_intervals, get_scatter_points, get_y_labels, plot_on_new_axes

DATA = {"test": ["a"] * 100 + ["b"] * 5, "passed": ([1] * 12 + [0] * 8) * 5 + [1, 0, 1, 1, 0]}


def test_interval_plot_draws_both_rates_of_each_group():
    result = tb.streaks(DATA, by="test")
    ax = plot_on_new_axes(result)
    expected = result.table.select("^after_.*$").to_numpy().reshape(4, 3)
    assert_allclose(get_intervals(ax), expected)
    assert get_y_labels(ax)[1:3] == ["a, after a failure", "b, after a success"]


def test_scatter_plot_puts_streaky_group_above_diagonal():
    undecided, streaky = get_scatter_points(
        plot_on_new_axes(tb.streaks(DATA, by="test"), "scatter")
    )
    assert_allclose(streaky, [[5 / 41, 56 / 62]])
    assert_allclose(undecided, [[2 / 3, 2 / 5]])
