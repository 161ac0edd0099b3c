"""Streaming reduction of rows to cells: one row per distinct key, with its counts summed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
import polars as pl

from tallybayes.data.aggregation.batches import OUTCOME_ALIAS, ROW_COUNT_ALIAS
from tallybayes.data.limits import MAX_CATEGORIES, check_category_count, check_group_count
from tallybayes.data.sources.base import BATCH_ROW_COUNT
from tallybayes.typing import FloatArray
lazy from tallybayes.data.aggregation.masked_counts import MaskedCounter
lazy from tallybayes.data.model.hash_runs import HashArray, hash_rows, merge_equal_rows

_MAX_BUFFERED_ROWS = 4 * BATCH_ROW_COUNT
_SPARSE_BUFFERS = 3  # A merge rereads every cell, so sparse rows are merged less often.
_INTEGER_BUFFERS = 6  # `MaskedCounter` holds at most 8 bytes per row.
_MIN_SORTED_ROWS = 100_000
_KEY_SAMPLE_SIZE = 2000


class CellLimitError(Exception):
    """The cells exceed the `max_cell_count` that the caller set."""


def concatenate_frames(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate frames vertically, casting to common dtypes. A single frame is not copied."""
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed")


def collect_aggregation(query: pl.LazyFrame, row_count: int) -> pl.DataFrame:
    """Run a group-by over `row_count` rows. The streaming engine is faster, but slower to start."""
    return query.collect(engine="streaming" if row_count > BATCH_ROW_COUNT else "in-memory")


def aggregate_cells(
    batches: Iterable[pl.DataFrame],
    keys: list[str],
    count_columns: list[str],
    max_cell_count: int | None = None,
) -> pl.DataFrame:
    """Reduce batches as they arrive, so that memory is proportional to cells and not to rows."""
    parts: list[pl.DataFrame] = []
    is_merged, buffered_row_count, merge_threshold = True, 0, _MAX_BUFFERED_ROWS
    for part, is_distinct in _iter_parts(batches, keys, count_columns):
        is_merged = is_distinct and not parts
        parts.append(part)
        buffered_row_count += len(part)
        min_threshold = 0 if is_distinct else _SPARSE_BUFFERS * _MAX_BUFFERED_ROWS
        if not is_merged and buffered_row_count > max(merge_threshold, min_threshold):
            parts = _compact_parts(parts, keys, count_columns, max_cell_count)
            buffered_row_count = sum(map(len, parts))
            merge_threshold = buffered_row_count + max(buffered_row_count // 2, _MAX_BUFFERED_ROWS)
    return parts[0] if is_merged else _merge_rows(concatenate_frames(parts), keys, count_columns)


def _iter_parts(
    batches: Iterable[pl.DataFrame], keys: list[str], count_columns: list[str]
) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Yield cells that together represent the rows, and whether each frame's keys are distinct."""
    is_sparse, counter = False, None
    for rows in (rows for batch in batches for rows in batch.iter_slices(_MAX_BUFFERED_ROWS)):
        is_large = rows.height >= _MIN_SORTED_ROWS
        if keys and (is_large or is_sparse):
            sample = _sample_rows(key_rows := _select_columns(rows, keys))
            if is_large:  # With over about 50,000 keys, only merging many batches reduces the size.
                is_sparse = sample.hash_rows().n_unique() > 0.98 * sample.height
            if not count_columns and ROW_COUNT_ALIAS not in rows.columns:
                counter = counter or MaskedCounter()
                rows = counter.add_rows(key_rows, sample, is_sparse=is_sparse)
        if rows.height:
            reduce_rows = _select_cell_columns if is_sparse else _aggregate_batch
            yield reduce_rows(rows, keys, count_columns), not is_sparse
        buffer_count = _INTEGER_BUFFERS if is_sparse else 1
        if counter and counter.row_count > buffer_count * _MAX_BUFFERED_ROWS:
            yield _check_cells(counter.flush_cells(), keys), True
    if counter and counter.row_count:
        yield _check_cells(counter.flush_cells(), keys), True


def _select_columns(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Select without a query, which would wait for the threads that parse the next block."""
    return pl.DataFrame(list(map(rows.get_column, names)))


@cache
def _draw_sorted_fractions(count: int) -> FloatArray:
    return np.sort(pl.Series(np.arange(count)).hash().to_numpy() % 2**32) / 2**32


def _sample_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Sample pseudorandomly: evenly spaced rows of sorted data may all differ despite few keys."""
    positions = (_draw_sorted_fractions(_KEY_SAMPLE_SIZE) * rows.height).astype(np.uint32)
    indices = pl.Series(positions[np.append(True, positions[1:] != positions[:-1])])
    return pl.DataFrame([column[indices] for column in rows])


def _compact_parts(
    parts: list[pl.DataFrame], keys: list[str], count_columns: list[str], max_cell_count: int | None
) -> list[pl.DataFrame]:
    """Merge `parts` if that at least halves their rows."""
    rows = concatenate_frames(parts)
    hashes = hash_rows(rows, keys)
    if 2 * _estimate_cell_count(hashes, max_cell_count) < rows.height:
        return [_merge_rows(rows, keys, count_columns, hashes)]
    return parts


def _merge_rows(
    rows: pl.DataFrame, keys: list[str], count_columns: list[str], hashes: HashArray | None = None
) -> pl.DataFrame:
    """Return `_aggregate_batch` of `rows`, by sorting the `hashes` of `keys` if there are many."""
    if not keys or rows.height < _MIN_SORTED_ROWS:
        return _aggregate_batch(rows, keys, count_columns)
    hashes = hash_rows(rows, keys) if hashes is None else hashes
    return _check_cells(merge_equal_rows(rows, hashes, [ROW_COUNT_ALIAS, *count_columns]), keys)


def _aggregate_batch(
    batch: pl.DataFrame, keys: list[str], count_columns: list[str]
) -> pl.DataFrame:
    """Return one row per distinct key, with `ROW_COUNT_ALIAS` and the sums of `count_columns`."""
    row_count = pl.col(ROW_COUNT_ALIAS).sum() if ROW_COUNT_ALIAS in batch.columns else pl.len()
    sums = [row_count.alias(ROW_COUNT_ALIAS)]
    sums += [pl.col(count_columns).sum()] if count_columns else []
    query = batch.lazy().group_by(keys).agg(sums) if keys else batch.lazy().select(sums)
    cells = collect_aggregation(query, batch.height)
    # A cast inside the aggregation would make it three times as slow.
    return _check_cells(cells.cast({ROW_COUNT_ALIAS: pl.Int64}), keys)


def _check_cells(cells: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    if OUTCOME_ALIAS in keys and cells.height > MAX_CATEGORIES:
        check_category_count(cells[OUTCOME_ALIAS].n_unique())
    check_group_count(cells.height)
    return cells


def _select_cell_columns(
    batch: pl.DataFrame, keys: list[str], count_columns: list[str]
) -> pl.DataFrame:
    """Return the columns of `_aggregate_batch`, without merging any rows."""
    if ROW_COUNT_ALIAS not in batch.columns:
        batch = batch.hstack([pl.Series(ROW_COUNT_ALIAS, [1]).new_from_index(0, batch.height)])
    return _select_columns(batch, [*keys, ROW_COUNT_ALIAS, *count_columns])


def _estimate_cell_count(hashes: HashArray, max_cell_count: int | None) -> int:
    """Estimate the number of cells, and enforce the limit before a merge exhausts the memory."""
    estimate = pl.Series(hashes).approx_n_unique()
    assert isinstance(estimate, int)
    if max_cell_count is not None and estimate > max_cell_count:
        raise CellLimitError
    check_group_count(estimate * 19 // 20)  # The relative error of the estimate is about 1%.
    return estimate
