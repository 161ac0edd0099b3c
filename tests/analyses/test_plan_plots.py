import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import plot_on_new_axes


def test_power_plot_passes_through_planned_sample_sizes():
    result = tb.plan(0.2, lift=0.25, power=0.8)
    curve, horizon_curve, final_curve, _, marker = plot_on_new_axes(result, "power").lines
    for line, column in (horizon_curve, "horizon_trials"), (final_curve, "final_trials"):
        assert_allclose(np.interp(result.table[column][0], *line.get_data()), 0.8, atol=0.01)
    assert_allclose(marker.get_xydata(), [[result.trials, result.table["power"].item()]])
    for power in (0.3, 0.8, 0.95):
        trials = tb.plan(0.2, lift=0.25, power=power).trials
        assert_allclose(np.interp(trials, *curve.get_data()), power, atol=0.01)


def test_width_plot_draws_credible_interval_width():
    result = tb.plan(0.3, width=0.05)
    curve, _, marker = plot_on_new_axes(result, "width").lines
    trials, widths = curve.get_data()
    lower, upper = stats.beta(1 + 0.3 * trials, 1 + 0.7 * trials).interval(0.95)
    assert trials[0] < result.trials < trials[-1]
    assert_allclose(widths, upper - lower)
    assert_allclose(marker.get_xydata(), [[result.trials, 0.05]], rtol=1e-3)


@pytest.mark.parametrize(
    ("rate", "options"), [(0.05, {"lift": 0.2}), (0.3, {"lift": -1}), (0.001, {"margin": 0.01})]
)
def test_interpolated_power_curve_matches_exact_power(rate, options):
    result = tb.plan(rate, **options)
    lines = plot_on_new_axes(result, "power").lines
    for line, curve in zip(lines, result.curves.values(), strict=False):
        assert_allclose(line.get_ydata(), list(map(curve, line.get_xdata())), atol=0.005)
