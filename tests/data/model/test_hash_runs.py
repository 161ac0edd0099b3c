import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.data.model.hash_runs import (
    factorize_series,
    find_hash_runs,
    hash_rows,
    merge_equal_rows,
)


@given(st.lists(st.integers(0, 40) | st.integers(2**64 - 9, 2**64 - 1), min_size=1))
def test_runs_separate_hashes_with_equal_high_bits(values):
    order, starts = find_hash_runs(np.array(values, dtype=np.uint64))
    assert sorted(order) == list(range(len(values)))
    assert [values[index] for index in order] == sorted(values)
    assert [values[index] for index in order[starts]] == sorted(set(values))


@given(st.lists(st.tuples(*2 * [st.none() | st.integers(0, 3)], st.integers(0, 99)), min_size=1))
def test_merge_equals_group_by(rows):
    frame = pl.DataFrame(rows, dict.fromkeys("abn", pl.Int64), orient="row")
    merged = merge_equal_rows(frame, hash_rows(frame, ["a", "b"]), ["n"])
    assert merged.sort("a", "b").equals(frame.group_by("a", "b").sum().sort("a", "b"))
    assert frame.rows() == rows


@given(st.lists(st.none() | st.text("ab", max_size=3), min_size=1))
def test_factorization_restores_column(values):
    positions, indices = factorize_series(pl.Series(values, dtype=pl.String))
    assert len(positions) == len(set(values))
    assert np.array(values, dtype=object)[positions[indices]].tolist() == values
