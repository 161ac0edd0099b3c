"""Detection of equal rows by sorting their hashes.

With a million distinct rows a hash table misses the CPU cache on every row, and NumPy's vectorized
sort is several times as fast. Among 20 million distinct rows, any two 64-bit hashes are equal
with probability 1e-5.
"""

from collections.abc import Sequence
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallybayes.typing import IntArray

type HashArray = NDArray[np.uint64]

_PARTITION_COUNT = 16


def hash_rows(frame: pl.DataFrame, names: Sequence[str]) -> HashArray:
    """Hash each row of the columns `names`."""
    return pl.DataFrame([frame[name] for name in names]).hash_rows().to_numpy()


def merge_equal_rows(rows: pl.DataFrame, hashes: HashArray, sums: Sequence[str]) -> pl.DataFrame:
    """Return one row for each distinct value of `hashes`, with the totals of the columns `sums`.

    The rows are partitioned by hash, so that each partition fits in the cache of one thread.
    """
    partitions = hashes.astype(np.uint8) & (_PARTITION_COUNT - 1)
    columns = {name: rows[name].to_numpy(writable=True) for name in sums}
    is_first = np.zeros(rows.height, np.bool_)

    def merge_partition(partition: int) -> None:
        indices = np.flatnonzero(partitions == partition)
        if len(indices):
            order, starts = find_hash_runs(hashes.take(indices))
            first_indices = indices.take(order.take(starts))
            is_first[first_indices] = True
            for column in columns.values():
                column[first_indices] = np.add.reduceat(column.take(indices).take(order), starts)

    with ThreadPoolExecutor(pl.thread_pool_size()) as executor:
        list(executor.map(merge_partition, range(_PARTITION_COUNT)))
    mask = pl.Series(is_first)
    # Filtering the whole frame would first copy its columns to align their chunks.
    return pl.DataFrame(
        [pl.Series(name, columns.get(name, rows[name])).filter(mask) for name in rows.columns]
    )


def find_hash_runs(values: HashArray) -> tuple[IntArray, IntArray]:
    """Return an order of the rows in which equal hashes are adjacent, and the start of each run."""
    index_mask = np.uint64((1 << len(values).bit_length()) - 1)
    # Sorting the high bits packed with the row index is several times as fast as argsort.
    packed = values & ~index_mask
    packed |= np.arange(len(values), dtype=np.uint64)
    packed.sort()
    packed &= index_mask
    order = packed.view(np.int64)
    ordered = values.take(order)
    if (is_inverted := ordered[1:] < ordered[:-1]).any():  # Some hashes share their high bits.
        prefixes = np.unique(ordered[1:][is_inverted] & ~index_mask)
        high_bits = ordered & ~index_mask
        bounds = (high_bits.searchsorted(prefixes, side) for side in ("left", "right"))
        for start, stop in zip(*bounds, strict=True):
            permutation = start + ordered[start:stop].argsort()
            order[start:stop], ordered[start:stop] = order[permutation], ordered[permutation]
    return order, np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))


def factorize_series(column: pl.Series) -> tuple[IntArray, IntArray]:
    """Return one row index per distinct value, and each row's index into those."""
    order, starts = find_hash_runs(column.hash().to_numpy())
    indices = np.empty(len(order), dtype=np.int64)
    indices[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    return order[starts], indices
