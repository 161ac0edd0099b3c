import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import get_intervals, get_y_labels, plot_on_new_axes


def test_chances_plot_draws_predictive_pmf():
    ax = plot_on_new_axes(tb.forecast("3/10", future=5, at_least=2, level=0.9), "chances")
    predictive, counts = stats.betabinom(5, 4, 8), np.arange(6)
    assert_allclose([bar.get_center()[0] for bar in ax.patches], counts, atol=1e-12)
    assert_allclose([bar.get_height() for bar in ax.patches], predictive.pmf(counts))
    lower, upper = predictive.interval(0.9)
    interval_color = ax.patches[int(lower)].get_facecolor()
    is_highlighted = [bar.get_facecolor() == interval_color for bar in ax.patches]
    assert is_highlighted == [lower <= count <= upper for count in counts]
    assert_allclose(ax.lines[-1].get_xdata(), 1.5)


def test_interval_plot_draws_predictive_mean_and_interval():
    counts = tb.Tally.from_trials([3, 40], [10, 50], groups=["A", "B"])
    ax = plot_on_new_axes(tb.forecast(counts, future=30), "intervals")
    predictives = stats.betabinom(30, 41, 11), stats.betabinom(30, 4, 8)
    assert get_y_labels(ax) == ["B", "A"]
    assert_allclose(get_intervals(ax), [(p.mean(), *p.interval(0.95)) for p in predictives])
