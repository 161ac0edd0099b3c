import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import get_bands, get_line, plot_on_new_axes

OUTCOMES = [1, 0, 1, 1, 0, 1, 1, 1]
STEPS = np.arange(len(OUTCOMES) + 1)
SUCCESSES = np.cumsum([0, *OUTCOMES])
POSTERIOR = stats.beta(2 + SUCCESSES, 3 + STEPS - SUCCESSES)
ESTIMATES = {"mean": POSTERIOR.mean(), "mode": (1 + SUCCESSES) / (3 + STEPS)}


def test_trajectory_plot_draws_estimates_and_credible_band():
    ax = plot_on_new_axes(tb.track(OUTCOMES, prior=[2, 3], level=0.9), "trajectory")
    for name, expected in ESTIMATES.items():
        assert_allclose(get_line(ax, name).get_data(), [STEPS, expected])
    assert_allclose(get_line(ax, "mle").get_ydata()[1:], SUCCESSES[1:] / STEPS[1:])
    (band,) = get_bands(ax)
    assert_allclose(band.T, [STEPS, *POSTERIOR.interval(0.9)])


def test_trajectory_plot_draws_anytime_band():
    result = tb.track(OUTCOMES * 5, anytime=True)
    _, band = get_bands(plot_on_new_axes(result, "trajectory"))
    assert_allclose(band, result.table.select("step", "anytime_lower", "anytime_upper").to_numpy())


def test_downsampled_band_is_envelope_of_each_bucket():
    result = tb.track(OUTCOMES * 500)
    (band,) = get_bands(plot_on_new_axes(result, "trajectory"))
    assert len(band) < result.table.height
    split_indices = band[1:, 0].astype(int)
    lower, upper = (np.split(result.table[n].to_numpy(), split_indices) for n in ("lower", "upper"))
    assert_allclose(band[:, 1], [bucket.min() for bucket in lower])
    assert_allclose(band[:, 2], [bucket.max() for bucket in upper])


@pytest.mark.parametrize("kind", ["mean", "mode"])
def test_single_estimate_plot_draws_one_line(kind):
    ax = plot_on_new_axes(tb.track(OUTCOMES, prior=[2, 3]), kind)
    (line,) = ax.lines
    assert_allclose(line.get_data(), [STEPS, ESTIMATES[kind]])
    assert not get_bands(ax)


def test_grouped_plot_draws_each_group_against_time():
    days = [dt.date(2026, 3, day) for day in (1, 2, 5)]
    frame = pl.DataFrame({"day": days * 2, "arm": list("AAABBB"), "won": [1, 1, 0, 0, 0, 1]})
    ax = plot_on_new_axes(tb.track(frame, outcome="won", by="arm", time="day"), "mean")
    for name, expected in {"A": [2 / 3, 3 / 4, 3 / 5], "B": [1 / 3, 1 / 4, 2 / 5]}.items():
        x, y = get_line(ax, name).get_data()
        assert x.astype("datetime64[D]").tolist() == days
        assert_allclose(y, expected)


def test_densities_plot_draws_posterior_pdf_of_each_step():
    (curves,) = plot_on_new_axes(tb.track(OUTCOMES, prior=[2, 3]), "densities").collections
    x, y = np.transpose(curves.get_segments())
    assert_allclose(y, POSTERIOR.pdf(x), rtol=1e-9)
    assert curves.get_array().tolist() == STEPS.tolist()


def test_trajectory_plot_draws_marginal_posterior_of_each_category():
    outcomes = np.array(["red", "blue", "red", "green", "red", "blue"])
    ax = plot_on_new_axes(tb.track(outcomes.tolist(), prior=1), "trajectory")
    assert sorted(line.get_label() for line in ax.lines) == ["blue", "green", "red"]
    steps = np.arange(7)
    for line, band in zip(ax.lines, get_bands(ax), strict=True):
        counts = np.cumsum([0, *(outcomes == line.get_label())])
        marginal = stats.beta(1 + counts, 2 + steps - counts)
        assert_allclose(line.get_data(), [steps, marginal.mean()])
        assert_allclose(band.T, [steps, *marginal.interval(0.95)])
