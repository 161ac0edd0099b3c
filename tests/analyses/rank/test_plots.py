import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import (
    get_horizontal_segments,
    get_intervals,
    get_line,
    get_scatter_points,
    get_y_labels,
    plot_on_new_axes,
)

SUCCESSES = np.array([3, 40, 90, 11, 150, 0])
TRIALS = np.array([4, 100, 300, 20, 250, 5])


@pytest.fixture(scope="module")
def ranking():
    return tb.rank(tb.Tally.from_trials(SUCCESSES, TRIALS, groups=list("ABCDEF")))


def test_shrinkage_plot_draws_raw_and_shrunken_rates(ranking):
    ax = plot_on_new_axes(ranking, "shrinkage")
    table = ranking.table
    raw_rates = dict(zip("ABCDEF", SUCCESSES / TRIALS, strict=True))
    assert get_y_labels(ax) == table["group"].to_list()
    assert_allclose(get_intervals(ax), table.select("mean", "lower", "upper").to_numpy())
    expected = [(raw_rates[name], row) for row, name in enumerate(table["group"])]
    assert_allclose(get_scatter_points(ax)[1], expected)
    assert_allclose(get_line(ax, "average").get_xdata(), table["mean"].mean())


def test_shrinkage_plot_of_many_groups_draws_rates_against_rank():
    result = tb.rank(tb.Tally.from_trials(np.arange(80) % 31, np.full(80, 40)))
    ax = plot_on_new_axes(result, "shrinkage")
    table, ranks = result.table, np.arange(1, 81)
    assert_allclose(ax.lines[0].get_data(), [table["mean"], ranks])
    assert_allclose(get_horizontal_segments(ax)[0].T, [ranks, table["lower"], table["upper"]])
    assert_allclose(get_scatter_points(ax)[0].T, [table["successes"] / 40, ranks])


def test_funnel_plot_draws_raw_rates_against_trials(ranking):
    ax = plot_on_new_axes(ranking, "funnel")
    (points,) = get_scatter_points(ax)
    expected = zip(TRIALS, SUCCESSES / TRIALS, strict=True)
    assert_allclose(sorted(points.tolist()), sorted(expected))
    assert_allclose(get_line(ax, "overall rate").get_ydata(), SUCCESSES.sum() / TRIALS.sum())


@pytest.mark.parametrize(
    ("line_index", "probability"), [(1, 0.025), (2, 0.975), (3, 0.001), (4, 0.999)]
)
def test_funnel_limits_are_binomial_quantiles(ranking, line_index, probability):
    trials, limits = plot_on_new_axes(ranking, "funnel").lines[line_index].get_data()
    is_interior = (limits > 0) & (limits < 1)
    assert is_interior.sum() > 40
    trials, counts = trials[is_interior], (limits * trials - 0.5)[is_interior]
    pooled_rate = (SUCCESSES.sum() + 0.5) / (TRIALS.sum() + 1)
    # The binomial CDF, extended to real-valued counts and trials.
    cdf = stats.beta.sf(pooled_rate, counts + 1, trials - counts)
    assert_allclose(cdf, probability, rtol=1e-6)


def test_funnel_plot_labels_only_groups_outside_limits():
    counts = tb.Tally.from_trials([150, 150, 150, 140, 15], [500] * 4 + [20], groups=list("ABCDE"))
    (label,) = plot_on_new_axes(tb.rank(counts), "funnel").texts
    assert label.get_text() == "E"
    assert_allclose(label.xy, [20, 0.75])
