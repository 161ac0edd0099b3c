import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import get_intervals, get_span_limits, get_y_labels, plot_on_new_axes

COUNTS = tb.Tally.from_trials([200, 120, 300], [1000] * 3, groups=["A", "B", "C"])


@pytest.mark.parametrize("kind", ["difference", "lift"])
def test_contrast_plot_draws_decision_intervals_in_descending_order(kind):
    result = tb.compare(COUNTS, baseline="A")
    ax = plot_on_new_axes(result, kind)
    prefix = "decision_lift" if kind == "lift" else "decision"
    bounds = result.verdicts.reverse().select(f"{prefix}_lower", f"{prefix}_upper")
    expected = result.table[[2, 1]].select(kind).hstack(bounds)
    intervals = get_intervals(ax)
    assert get_y_labels(ax) == ["C", "B"]
    assert_allclose(intervals, expected.to_numpy())
    observed = {"difference": [0.1, -0.08], "lift": [0.5, -0.4]}
    assert_allclose(intervals[:, 0], observed[kind], rtol=0.02)


def test_difference_plot_shades_margin():
    ax = plot_on_new_axes(tb.compare(COUNTS, baseline="A", margin=0.02), "difference")
    assert_allclose(get_span_limits(ax, "margin"), [-0.02, 0.02])


def test_rates_plot_draws_posterior_mean_and_credible_interval():
    ax = plot_on_new_axes(tb.compare(COUNTS, baseline="A", prior=1, level=0.9), "rates")
    posteriors = [stats.beta(1 + successes, 1001 - successes) for successes in (300, 200, 120)]
    assert get_y_labels(ax) == ["C", "A", "B"]
    assert_allclose(get_intervals(ax), [(beta.mean(), *beta.interval(0.9)) for beta in posteriors])
