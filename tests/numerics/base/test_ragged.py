from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.numerics.base.ragged import (
    concatenate_ranges,
    find_unique_pairs,
    group_equal_rows,
    sum_by_unique_pair,
)

INTEGERS = st.sampled_from([0, 1, 2, 7, 10**9, 10**12, 2**62, 2**62 + 1])


@given(st.lists(st.tuples(INTEGERS, INTEGERS), min_size=1, max_size=30))
def test_row_grouping_matches_python_sort(rows):
    columns, unique_rows = np.transpose(rows), sorted(set(rows))
    order, offsets = group_equal_rows(*columns)
    assert order.tolist() == sorted(range(len(rows)), key=rows.__getitem__)
    assert np.diff(offsets).tolist() == [rows.count(row) for row in unique_rows]
    row_indices, values, inverse = find_unique_pairs(*columns)
    assert list(zip(row_indices, values, strict=True)) == unique_rows
    assert [unique_rows[i] for i in inverse] == rows


@given(st.lists(st.tuples(INTEGERS, INTEGERS, st.integers(0, 1000)), min_size=1, max_size=30))
def test_pair_sums_match_counter(rows):
    expected = Counter()
    for row_index, value, weight in rows:
        expected[row_index, value] += weight
    row_indices, values, sums = sum_by_unique_pair(*np.transpose(rows))
    pairs = zip(row_indices, values, strict=True)
    assert list(zip(pairs, sums, strict=True)) == sorted(expected.items())


def test_concatenate_ranges_preserves_input_order():
    actual = concatenate_ranges(np.array([7, 0, 3]), np.array([2, 1, 3]))
    assert actual.tolist() == [7, 8, 0, 3, 4, 5]


def test_long_rows_match_numpy_lexsort():
    rng = np.random.default_rng(0)
    first = rng.integers(3, size=120_000)
    second = rng.integers(40_000, size=len(first)) << 45 | rng.integers(2, size=len(first))
    order, offsets = group_equal_rows(first, second)
    assert (order == np.lexsort([second, first])).all()
    assert len(offsets) - 1 == len(set(zip(first.tolist(), second.tolist(), strict=True)))
