"""Labels that mark total rows."""

import pytest

from tallybayes import tally


@pytest.mark.parametrize(
    ("label", "successes", "trials", "expected"),
    [("test_cart_total", 9, 10, [27, 3]), ("north_total", 18, 20, [18, 2])],
)
def test_identifier_is_a_total_only_if_it_is_the_sum(label, successes, trials, expected):
    columns = {"t": ["a", "b", label], "s": [10, 8, successes], "n": [10, 10, trials]}
    assert tally(columns, successes="s", trials="n").counts.tolist() == [expected]
