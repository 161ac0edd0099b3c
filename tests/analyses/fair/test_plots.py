import numpy as np
from numpy.testing import assert_allclose

import tallybayes as tb
from tests.plotted_data import get_intervals, get_span_limits, get_y_labels, plot_on_new_axes


def test_shares_plot_draws_relative_deviation_from_expected_share():
    counts = tb.Tally.from_counts([500, 200, 300], categories=["red", "green", "blue"])
    result = tb.fair(counts, tolerance=0.05)
    ax = plot_on_new_axes(result, "shares")
    intervals = get_intervals(ax)
    assert get_y_labels(ax) == ["red", "green", "blue"]
    shares = result.table.select("mean", "decision_lower", "decision_upper").to_numpy()
    assert_allclose(intervals, 3 * shares - 1)
    assert np.sign(intervals[:, 0]).tolist() == [1, -1, -1]
    assert_allclose(get_span_limits(ax, "tolerance"), [-0.05, 0.05])


def test_evidence_plot_draws_log10_bayes_factors_in_descending_order():
    result = tb.fair(tb.Tally.from_trials([500, 600, 540], [1000] * 3, groups=["A", "B", "C"]))
    ax = plot_on_new_axes(result, "evidence")
    log_factors = dict(result.verdicts.select("group", "log_bayes_factor").iter_rows())
    expected = np.array([log_factors[name] for name in "BCA"]) / np.log(10)
    assert expected[0] > 0 > expected[-1]
    assert get_y_labels(ax) == ["B", "C", "A"]
    assert_allclose(get_intervals(ax).T, [expected, expected.clip(max=0), expected.clip(min=0)])
    (threshold_line,) = (line for line in ax.lines if len(line.get_xdata()))
    assert_allclose(threshold_line.get_xdata(), np.log10(3 * 20))  # One discovery in 3 tests.


def test_shares_plot_divides_by_expected_share_of_each_category():
    counts = tb.Tally.from_counts([6000, 2000, 2000], categories=["red", "green", "blue"])
    ax = plot_on_new_axes(tb.fair(counts, expected=[0.5, 0.4, 0.1]), "shares")
    assert_allclose(get_intervals(ax)[:, 0], [0.2, -0.5, 1], rtol=0.05)


def test_shares_plot_draws_each_group():
    counts = tb.Tally.from_trials([4000, 6500], [10_000] * 2, groups=["A", "B"])
    ax = plot_on_new_axes(tb.fair(counts), "shares")
    assert get_y_labels(ax) == ["A", "B"]
    assert_allclose(get_intervals(ax)[:, 0], [-0.2, 0.3], rtol=0.05)
