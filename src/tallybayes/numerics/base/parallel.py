"""Evaluation of large arrays: in cache-sized blocks on a thread pool, and once per unique row.

Threads run concurrently because NumPy releases the GIL.
"""

import operator
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from tallybayes.typing import FloatArray, IntArray

BLOCK_SIZE = 32768
"""Rows per block: small enough to fit in cache, large enough to keep GIL contention low."""

MAX_MATMUL_PRODUCTS = 2**18
"""Multiplications per matrix product. Above it BLAS starts threads, which stall under CPU load."""

_MAX_THREADS = 4  # Memory bandwidth and the GIL would leave further cores idle.
_MIN_BLOCKS_PER_THREAD = 3  # Amortizes the start of a thread.
_BATCHES_PER_THREAD = 12
_MMAP_THRESHOLD_BYTES = 30 * 2**20  # glibc adapts its threshold up to 32 MiB only.
_MIN_ROWS_TO_DEDUPLICATE = 256


def _raise_mmap_threshold() -> None:
    """Make glibc keep each block's temporary arrays on its heap, for the next block to reuse.

    Freeing a mapped allocation raises the dynamic mmap and trim thresholds (mallopt(3)). Until
    then, temporaries go back to the kernel after each block and page-fault again in the next.
    The array is never written, so it takes no physical memory.

    Measured on a million Beta intervals with shapes from 1 to 1000: 2,700 page faults and 75 ms
    of CPU time with this call, 31,000 page faults and 170 ms without it.
    """
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)


def run_in_blocks(
    block_function: Callable[[slice], object], row_count: int, block_size: int = BLOCK_SIZE
) -> None:
    """Call `block_function` on consecutive slices that cover range(row_count), in any order.

    The slices do not depend on the CPU count, so neither do the results.
    Threads do not inherit `np.errstate`: set it inside `block_function`.
    """
    if row_count <= block_size:
        if row_count:
            block_function(slice(0, row_count))
        return
    blocks = [
        slice(start, min(start + block_size, row_count))
        for start in range(0, row_count, block_size)
    ]
    _raise_mmap_threshold()
    thread_count = min(len(blocks) // _MIN_BLOCKS_PER_THREAD, _MAX_THREADS)
    if thread_count < 2 or (thread_count := min(thread_count, os.process_cpu_count() or 1)) < 2:
        for block in blocks:
            block_function(block)
        return

    # Batches of adjacent blocks keep the threads from faulting in the same pages.
    batch_size = -(-len(blocks) // (_BATCHES_PER_THREAD * thread_count))
    pending_batches = iter([blocks[i : i + batch_size] for i in range(0, len(blocks), batch_size)])

    def process_batches() -> None:
        try:
            for batch in pending_batches:
                for block in batch:
                    block_function(block)
        finally:  # After an exception or Ctrl-C, drain the queue so that the other threads stop.
            list(pending_batches)

    with ThreadPoolExecutor(thread_count - 1) as pool:
        futures = [pool.submit(process_batches) for _ in range(thread_count - 1)]
        process_batches()
        for future in futures:
            future.result()


def _should_use_threads(row_count: int) -> bool:
    return row_count >= _MIN_BLOCKS_PER_THREAD * BLOCK_SIZE and (os.process_cpu_count() or 1) > 1


def run_concurrently[T](functions: Sequence[Callable[[], T]], row_count: int) -> list[T]:
    """Return the result of each function, which makes whole-array passes over `row_count` rows.

    Such passes, and above all sorts, do not divide into blocks. Each function gets a thread.
    """
    if not _should_use_threads(row_count):
        return [function() for function in functions]
    with ThreadPoolExecutor(_MAX_THREADS) as pool:
        return list(pool.map(operator.call, functions))


def sort_concurrently(values: IntArray) -> None:
    """Sort `values` in place. The halves of a long array get a thread each."""
    if _should_use_threads(len(values)):
        values.partition(half := len(values) // 2)
        run_concurrently([values[:half].sort, values[half:].sort], len(values))
    else:
        values.sort()


def take_concurrently(arrays: Sequence[NDArray[Any]], indices: IntArray) -> list[NDArray[Any]]:
    """Return each of `arrays` at `indices`."""
    return run_concurrently([partial(array.take, indices) for array in arrays], len(indices))


def apply_to_unique_rows(function: Callable[..., FloatArray], *columns: FloatArray) -> FloatArray:
    """Return function(*columns) for 1-D columns, evaluating each unique row once.

    The last axis of the result indexes the rows. Duplicate rows are common where many groups
    have few trials.
    """
    if len(columns[0]) < _MIN_ROWS_TO_DEDUPLICATE:
        return function(*columns)
    # Sorting one hash per row is several times as fast as sorting rows.
    hashes = sum(column * np.pi**power for power, column in enumerate(columns))
    unique_hashes, inverse = np.unique(hashes, return_inverse=True)
    representatives = np.empty(len(unique_hashes), dtype=np.intp)
    representatives[inverse] = np.arange(len(inverse))
    unique_columns = [column[representatives] for column in columns]
    is_collision_free = all(
        (unique_column[inverse] == column).all()
        for unique_column, column in zip(unique_columns, columns, strict=True)
    )
    return function(*unique_columns)[..., inverse] if is_collision_free else function(*columns)
