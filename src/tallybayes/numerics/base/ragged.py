"""Ragged arrays in CSR layout: row i holds the elements offsets[i] to offsets[i + 1] - 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallybayes.numerics.base.parallel import run_in_blocks, sort_concurrently
from tallybayes.typing import BoolArray, FloatArray, IntArray

_MAX_KEY_BITS = 63  # A packed sort key is a non-negative int64.


def compute_offsets(lengths: IntArray) -> IntArray:
    """Return the start offset of each row, followed by the total element count."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def compute_row_indices(offsets: IntArray) -> IntArray:
    """Return the row index of each element."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def compute_element_indices(lengths: IntArray) -> tuple[IntArray, IntArray]:
    """Return the row index of each element, and its index within that row."""
    offsets = compute_offsets(lengths)
    row_indices = compute_row_indices(offsets)
    return row_indices, np.arange(len(row_indices)) - offsets[row_indices]


def concatenate_ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """Concatenate range(starts[i], starts[i] + lengths[i]) over i."""
    offsets = compute_offsets(lengths)
    indices = (starts - offsets[:-1]).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def _find_run_boundaries(*columns: NDArray[Any]) -> BoolArray:
    """Return whether each row starts a run over which every column is constant, and then True."""
    is_boundary = np.ones(len(columns[0]) + 1, dtype=bool)
    np.not_equal(columns[0][1:], columns[0][:-1], out=is_boundary[1:-1])
    for column in columns[1:]:
        is_boundary[1:-1] |= column[1:] != column[:-1]
    return is_boundary


def find_run_offsets(*columns: NDArray[Any]) -> IntArray:
    """Return the offsets of the runs over which every column is constant, the end included."""
    return np.flatnonzero(_find_run_boundaries(*columns))


def compute_sorted_union(*arrays: IntArray) -> IntArray:
    """Return the unique values of all the arrays, in ascending order."""
    values = np.sort(np.concatenate(arrays))
    return values[find_run_offsets(values)[:-1]]


def group_equal_rows(*columns: IntArray) -> tuple[IntArray, IntArray]:
    """Return the order of `sort_rows`, and the offsets of the runs of equal rows in it."""
    order, is_boundary = sort_rows(*columns)
    return order, np.flatnonzero(is_boundary)


def sort_rows(*columns: IntArray) -> tuple[IntArray, BoolArray]:
    """Return the stable lexicographic sort order of rows of non-negative integers, and a mask.

    The mask tells whether each sorted row differs from the one before it, and ends with True.
    """
    row_count = len(columns[0])
    index_bits = row_count.bit_length()
    # np.sort is many times as fast as np.argsort, so each key holds its row index in the low bits.
    # The other bits hold as many of the leading bits of the columns as fit.
    fields, remainders, shift = [], [], _MAX_KEY_BITS
    for column in columns:
        bit_width = int(column.max()).bit_length()
        dropped_bits = max(bit_width - (shift - index_bits), 0)
        shift -= bit_width - dropped_bits
        if bit_width > dropped_bits:
            fields.append((column, dropped_bits, shift))
        if dropped_bits:
            remainders.append((column, (1 << dropped_bits) - 1))
    packed_keys = np.empty(row_count, dtype=np.int64)

    def pack_block(block: slice) -> None:
        keys = packed_keys[block]
        keys[:] = np.arange(block.start, block.stop)
        for column, dropped_bits, shift in fields:
            values = column[block].astype(np.int64, copy=False)
            keys |= (values >> dropped_bits if dropped_bits else values) << shift

    run_in_blocks(pack_block, row_count)
    sort_concurrently(packed_keys)
    order = packed_keys & (1 << index_bits) - 1
    packed_keys >>= index_bits
    is_boundary = _find_run_boundaries(packed_keys)
    if not remainders:
        return order, is_boundary
    # Runs of equal keys are sorted again if their rows differ in the dropped bits.
    tied = np.flatnonzero(~(is_boundary[:-1] & is_boundary[1:]))
    rows, is_run_start = order.take(tied), is_boundary.take(tied)
    tie_columns = [column.take(rows).astype(np.int64) & mask for column, mask in remainders]
    run_indices = is_run_start.cumsum()
    mixed_runs = run_indices[_find_run_boundaries(*tie_columns)[:-1] & ~is_run_start]
    if len(mixed := np.flatnonzero(np.bincount(mixed_runs, minlength=len(tied) + 1)[run_indices])):
        tie_order, is_tie_boundary = sort_rows(*(c[mixed] for c in (run_indices, *tie_columns)))
        order[tied[mixed]], is_boundary[tied[mixed]] = rows[mixed[tie_order]], is_tie_boundary[:-1]
    return order, is_boundary


def _is_dense(table_size: int, element_count: int) -> bool:
    """Return whether a lookup table of `table_size` costs less than sorting the elements."""
    return table_size <= 4 * element_count + 4096


def find_unique_pairs(
    row_indices: IntArray, values: IntArray
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the sorted unique (row index, value) pairs as two arrays, and the inverse indices.

    Both arguments must hold non-negative integers. Dense pairs use a lookup table, not a sort.
    """
    stride = int(values.max()) + 1
    table_size = stride * (int(row_indices.max()) + 1)
    if not _is_dense(table_size, len(row_indices)):
        order, offsets = group_equal_rows(row_indices, values)
        inverse = np.empty(len(row_indices), dtype=np.int64)
        inverse[order], representatives = compute_row_indices(offsets), order[offsets[:-1]]
        return row_indices[representatives], values[representatives], inverse
    keys = row_indices * stride + values if table_size > stride else values
    is_present = np.zeros(table_size, dtype=bool)
    is_present[keys] = True
    unique_keys, index_by_key = np.flatnonzero(is_present), np.empty(table_size, dtype=np.int64)
    index_by_key[unique_keys] = np.arange(len(unique_keys))
    return unique_keys // stride, unique_keys % stride, index_by_key.take(keys)


def sum_by_unique_pair(
    row_indices: IntArray, values: IntArray, weights: IntArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the pairs of `find_unique_pairs`, and the sum of each one's non-negative `weights`."""
    row_count, stride = int(row_indices.max()) + 1, int(values.max()) + 1
    weight_bits = 0 if (weights == 1).all() else int(weights.max()).bit_length() or 1
    key_bits = (row_count * stride).bit_length() + weight_bits
    if key_bits > _MAX_KEY_BITS:
        unique_rows, unique_values, inverse = find_unique_pairs(row_indices, values)
        return unique_rows, unique_values, np.bincount(inverse, weights).astype(np.float64)
    keys = row_indices * stride + values if row_count > 1 else values
    if _is_dense(row_count * stride, len(keys)):
        unique_keys = np.flatnonzero(counts := np.bincount(keys))
        sums = (np.bincount(keys, weights) if weight_bits else counts)[unique_keys]
    else:
        # With the weights in the sort keys, no array is read in random order.
        keys = keys << weight_bits | weights if weight_bits else keys
        keys = keys.astype(np.int32 if key_bits < 32 else np.int64)  # int32 sorts twice as fast.
        keys.sort()
        pair_keys = keys >> weight_bits
        offsets = find_run_offsets(pair_keys)
        unique_keys = pair_keys.take(offsets[:-1]).astype(np.int64)
        if weight_bits:
            offsets = compute_offsets(keys & (1 << weight_bits) - 1).take(offsets)
        sums = np.diff(offsets)
    if row_count == 1:
        return np.zeros(len(sums), np.int64), unique_keys, sums.astype(np.float64)
    return unique_keys // stride, unique_keys % stride, sums.astype(np.float64)


def find_row_argmax(values: FloatArray, offsets: IntArray) -> IntArray:
    """Return the index into `values` of each row's first maximum. No row may be empty."""
    row_maxima = np.repeat(np.maximum.reduceat(values, offsets[:-1]), np.diff(offsets))
    maximum_indices = np.flatnonzero(values == row_maxima)
    return maximum_indices[maximum_indices.searchsorted(offsets[:-1])]
