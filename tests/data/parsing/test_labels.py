import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.data.parsing.labels import (
    drop_frequent_repeats,
    sort_naturally,
    sort_paths_naturally,
)


@given(st.lists(st.tuples(*[st.sampled_from([0, 2, 10])] * 6), min_size=1, unique=True))
def test_sort_naturally_compares_every_digit_run_numerically(versions):
    labels = ["v" + ".".join(map(str, version)) for version in versions]
    actual = [tuple(map(int, re.findall(r"\d+", label))) for label in sort_naturally(labels)]
    assert actual == sorted(versions)


def test_sort_paths_naturally_ignores_extensions_and_letter_case():
    names = ["a.csv", "B.csv", "log.csv", "log.tsv", "log2.csv.gz", "log10.csv", "z\udcff.csv"]
    expected = [f"run1/2024-01-02/{name}" for name in names]
    assert sort_paths_naturally(expected[::-1]) == expected


@pytest.mark.parametrize("distinct_count", [3, 20_000, 10**6])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_drop_frequent_repeats_retains_every_label(distinct_count, dtype):
    numbers = np.random.default_rng(0).integers(distinct_count, size=300_000)
    labels = pl.Series([*map(str, numbers), "last", None], dtype=dtype)
    retained = drop_frequent_repeats(labels)
    assert set(retained) == set(labels)
    assert len(retained) < 3000 + 3 * distinct_count
