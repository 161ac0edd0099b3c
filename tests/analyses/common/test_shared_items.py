import polars as pl
import pytest

import tallybayes as tb

OPTIONS = {"successes": "passed", "trials": "runs", "by": "model", "pair": "task"}
SHARED_ROWS = [("a", 1, 1, 3), ("b", 1, 3, 3), ("b", 2, 2, 4), ("a", 2, 0, 2)]


def build_frame(rows):
    return pl.DataFrame(rows, ["model", "task", "passed", "runs"], orient="row")


@pytest.mark.parametrize("verb", [tb.compare, tb.rank])
def test_unshared_items_do_not_affect_result(verb):
    unshared_rows = [("a", 3, 1, 1), ("a", 4, 2, 2), ("b", 4, 0, 0), ("a", 5, 0, 0)]
    result = verb(build_frame(unshared_rows + SHARED_ROWS), **OPTIONS, reduce="pass@2")
    expected = verb(build_frame(SHARED_ROWS), **OPTIONS, reduce="pass@2")
    assert result.table["mean"].equals(expected.table["mean"])
    assert "Left out 2 items that not every group tried." in result.notes


@pytest.mark.parametrize("verb", [tb.compare, tb.rank])
def test_shared_item_with_too_few_trials_raises(verb):
    with pytest.raises(tb.InputError, match="'2' has 2 trials"):
        verb(build_frame(SHARED_ROWS), **OPTIONS, reduce="pass@3")
