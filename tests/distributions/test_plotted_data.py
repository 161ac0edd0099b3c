from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests.plotted_data import assert_simplex_density, get_bands, get_line, plot_on_new_axes


def test_beta_plot_draws_pdf_and_central_interval():
    ax = plot_on_new_axes(tb.Beta([2, 30], [5, 10]), level=0.8)
    for (alpha, beta), band in zip([(2, 5), (30, 10)], get_bands(ax), strict=True):
        x, y = get_line(ax, f"Beta({alpha}, {beta})").get_data()
        assert_allclose(y, stats.beta.pdf(x, alpha, beta), rtol=1e-9)
        assert_allclose(band[[0, -1], 0], stats.beta.interval(0.8, alpha, beta))
        assert y.max() < ax.get_ylim()[1]


def test_three_category_dirichlet_plot_draws_density_on_simplex():
    assert_simplex_density(plot_on_new_axes(tb.Dirichlet([12, 4, 7])), stats.dirichlet([12, 4, 7]))


def test_four_category_dirichlet_plot_draws_marginal_pdfs():
    ax = plot_on_new_axes(tb.Dirichlet([2, 3, 5, 10]))
    for alpha, line in zip([2, 3, 5, 10], ax.lines, strict=True):
        x, y = line.get_data()
        assert_allclose(y, stats.beta.pdf(x, alpha, 20 - alpha), rtol=1e-9)
