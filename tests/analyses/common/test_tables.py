import polars as pl
import pytest

import tallybayes as tb
from tallybayes.analyses.common.tables import partition_groups

GROUPS = pl.DataFrame({"arm": list("aabbb"), "site": ["s10", "s2", None, "s2", "S2"]})


def test_partitions_are_in_natural_order_with_null_last():
    partitions, partition_indices = partition_groups(GROUPS, ["site"])
    assert partitions["site"].to_list() == ["S2", "s2", "s10", None]
    assert partitions["site"][partition_indices].equals(GROUPS["site"])


def test_multiple_keys_give_one_partition_per_combination():
    partitions, partition_indices = partition_groups(GROUPS, ["site", "arm"])
    assert partitions.height == 5
    assert partitions[partition_indices].equals(GROUPS.select("site", "arm"))


def test_empty_keys_give_single_partition():
    partitions, partition_indices = partition_groups(GROUPS, [])
    assert (partitions.width, partition_indices.tolist()) == (0, [0] * 5)
    assert partition_groups(pl.DataFrame(), [])[1].tolist() == [0]


def test_group_column_with_result_column_name_is_rejected():
    data = pl.DataFrame({"mean": ["a", "b"], "won": [True, False]})
    with pytest.raises(tb.InputError, match="Input column 'mean'"):
        tb.estimate(data, outcome="won", by="mean")


def test_category_column_cycles_across_shared_chunks():
    table = tb.track(["a", "b", "c"] * 70_000).table
    assert table["category"].to_list() == ["a", "b", "c"] * 210_001
    assert table.filter(category="c")["count"].to_list() == [step // 3 for step in range(210_001)]
