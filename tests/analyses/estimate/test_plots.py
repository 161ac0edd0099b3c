import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import (
    assert_simplex_density,
    get_bands,
    get_intervals,
    get_line,
    get_y_labels,
    plot_on_new_axes,
)

COUNTS = tb.Tally.from_trials([3, 40], [10, 50], groups=["A", "B"])
POSTERIORS = {"A": stats.beta(4, 8), "B": stats.beta(41, 11)}


def test_density_plot_draws_posterior_pdf_and_credible_interval():
    ax = plot_on_new_axes(tb.estimate(COUNTS, level=0.9), "density")
    for (name, posterior), band in zip(POSTERIORS.items(), get_bands(ax), strict=True):
        x, y = get_line(ax, name).get_data()
        assert_allclose(y, posterior.pdf(x), rtol=1e-9)
        assert posterior.cdf(x[-1]) - posterior.cdf(x[0]) > 0.999
        assert_allclose(band[[0, -1], 0], posterior.interval(0.9))
        assert_allclose(band[:, 1], 0)
        assert_allclose(band[:, 2], posterior.pdf(band[:, 0]), rtol=1e-3)


def test_interval_plot_draws_posterior_mean_and_credible_interval():
    ax = plot_on_new_axes(tb.estimate(COUNTS, level=0.9), "intervals")
    expected = [(beta.mean(), *beta.interval(0.9)) for beta in map(POSTERIORS.get, "BA")]
    assert_allclose(get_intervals(ax), expected)
    assert get_y_labels(ax) == ["B", "A"]


@pytest.mark.parametrize("kind", ["density", "intervals"])
def test_plot_marks_threshold(kind):
    ax = plot_on_new_axes(tb.estimate(COUNTS, threshold=0.4), kind)
    assert_allclose(ax.lines[-1].get_xdata(), 0.4)


def test_simplex_plot_draws_dirichlet_density():
    counts = tb.Tally.from_counts([4, 9, 19], categories=["red", "green", "blue"])
    ax = plot_on_new_axes(tb.estimate(counts), "simplex")
    assert_simplex_density(ax, stats.dirichlet([5, 10, 20]))
    assert [text.get_text().split()[-1] for text in ax.texts] == ["red", "green", "blue"]
    positions = np.array([text.get_position() for text in ax.texts])
    assert_allclose(positions[:, 0], [0, 1, 0.5])


def test_interval_plot_draws_marginal_posterior_of_each_category():
    counts = tb.Tally.from_counts([4, 19, 9], categories=["red", "green", "blue"])
    ax = plot_on_new_axes(tb.estimate(counts, prior=1), "intervals")
    marginals = {"red": stats.beta(5, 30), "green": stats.beta(20, 15), "blue": stats.beta(10, 25)}
    labels = get_y_labels(ax)
    assert sorted(labels) == sorted(marginals)
    expected = [(beta.mean(), *beta.interval(0.95)) for beta in map(marginals.get, labels)]
    assert_allclose(get_intervals(ax), expected)


def test_threshold_label_outside_the_axes_does_not_affect_layout(tmp_path):
    tb.estimate("10/10000", threshold=0.5).save_plot(tmp_path / "figure.png")  # A warning fails.
    ax = plot_on_new_axes(tb.estimate("5/10", threshold=0.5))
    assert [text.get_text() for text in ax.texts] == ["threshold"]
