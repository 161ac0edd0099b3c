import pytest
from numpy.testing import assert_allclose

import tallybayes as tb
from tests.plotted_data import get_intervals, get_y_labels, plot_on_new_axes


@pytest.mark.parametrize(
    ("kind", "columns"),
    [("intervals", ["rating", "lower", "upper"]), ("ranks", ["rank", "rank_lower", "rank_upper"])],
)
def test_plot_draws_intervals_strongest_first(kind, columns):
    games = {"first": ["$a$", "b"], "second": ["b", "c"], "won": [2, 9], "lost": [18, 11]}
    result = tb.ratings(games, wins="won,lost")
    ax = plot_on_new_axes(result, kind)
    assert get_y_labels(ax) == ["c", "b", r"\$a\$"]
    assert_allclose(get_intervals(ax), result.table.select(columns))
