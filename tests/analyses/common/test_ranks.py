import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from tallybayes import InputError
from tallybayes.analyses.common.ranks import build_pairwise_table, summarize_ranks


@pytest.mark.parametrize("item_count", [1, 3, 64, 65, 300])
def test_rank_summary_matches_scipy_ranks(item_count):
    draws = np.random.default_rng(1).normal(np.linspace(0, 4, item_count), 1, (4001, item_count))
    ranks = stats.rankdata(-draws, axis=1)
    summary = summarize_ranks(draws, 0.025)
    assert_array_equal(summary[:2], np.quantile(ranks, [0.025, 0.975], axis=0, method="nearest"))
    assert_allclose(summary.p_best, (ranks == 1).mean(axis=0))


def test_pairwise_table_matches_normal_probabilities():
    means = {"a": 1.0, "b": 0.0, "c": -2.0}
    draws = np.random.default_rng(1).normal(list(means.values()), 1, (100_000, 3))
    table = build_pairwise_table(pl.DataFrame({"league": ["x"]}), pl.Series(list(means)), draws)
    assert table.columns == ["league", "first", "second", "probability"]
    assert table.height == 6
    for _, first, second, probability in table.iter_rows():
        expected = stats.norm.cdf(means[first] - means[second], scale=2**0.5)
        assert probability == pytest.approx(expected, abs=0.005)


def test_pairwise_table_rejects_too_many_items():
    with pytest.raises(InputError, match="2,001 items"):
        build_pairwise_table(pl.DataFrame(), pl.Series(range(2001)), np.zeros((2, 2001)))
