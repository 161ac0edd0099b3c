"""Reduction of rows to cells by unit (a user or an item), in bounded memory."""

from collections.abc import Iterable, Iterator
from functools import partial

import polars as pl

from tallybayes.data.aggregation.batches import ROW_COUNT_ALIAS, TIME_ALIAS, BatchReader
from tallybayes.data.aggregation.cells import CellLimitError, concatenate_frames
from tallybayes.data.aggregation.datasets import Dataset, TableDataset
from tallybayes.data.aggregation.time_bins import TimeBinner
from tallybayes.data.parsing.labels import convert_to_label_series
from tallybayes.data.sources.base import UNIT_COUNT_COLUMN
from tallybayes.data.sources.unit_sampling import hash_units

UNIT_ALIAS = "unit"
"""Cell column with the hash of the unit, which is null if the label is blank."""

_MAX_CELLS_PER_PASS = 12_000_000
_PARTITION_FACTOR = 4
_MAX_PARTITION_COUNT = 256


def reduce_unit_cells(
    dataset: Dataset, reader: BatchReader, binner: TimeBinner | None
) -> pl.DataFrame:
    """Return cells with `UNIT_ALIAS` and `UNIT_COUNT_COLUMN`. The unit is `roles.keep[0]`.

    Units with identical cells are merged: the counts of a cell are then totals over
    `UNIT_COUNT_COLUMN` units. With a `binner`, the time of a cell is the first of its unit.
    If the cells exceed the memory budget, each of several passes reads a subset of the units.
    """
    keys = [*reader.key_aliases, UNIT_ALIAS, *([TIME_ALIAS] if reader.has_time else [])]
    keys += [] if reader.sources[0].is_ordered else [UNIT_COUNT_COLUMN]

    def reduce_partition(index: int, count: int, batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
        batches = (_add_unit_columns(reader, batch) for batch in batches)
        if count > 1:
            batches = (
                batch.filter(pl.col(UNIT_ALIAS).fill_null(0) % count == index) for batch in batches
            )
        max_cell_count = _MAX_CELLS_PER_PASS if count < _MAX_PARTITION_COUNT else None
        return dataset.reduce_batches(reader, batches, keys, max_cell_count)

    def iter_partitions(index: int, count: int) -> Iterator[pl.DataFrame]:
        reduce, cells = partial(reduce_partition, index, count), None
        try:
            if binner:
                cells = _assign_first_times(binner.reduce_batches(reader, reduce))
            else:
                cells = reduce(reader.iter_batches(in_order=False))
        except CellLimitError:
            pass  # Leave the handler first: its traceback holds the buffered cells.
        if cells is None:
            for offset in range(0, count * _PARTITION_FACTOR, count):
                yield from iter_partitions(index + offset, count * _PARTITION_FACTOR)
            return
        if UNIT_COUNT_COLUMN not in cells.columns:
            cells = cells.with_columns(pl.lit(1, pl.Int64).alias(UNIT_COUNT_COLUMN))
        yield _merge_identical_units(cells, reader) if isinstance(dataset, TableDataset) else cells

    return concatenate_frames(list(iter_partitions(0, 1)))


def find_unit_label(dataset: Dataset, unit_hash: int, *, by_time: bool) -> object:
    """Read the dataset again, and return the label of the unit whose hash is `unit_hash`."""
    reader = dataset.create_reader(include_time=by_time)
    for batch in reader.iter_batches(in_order=False):
        is_match = _add_unit_columns(reader, batch)[UNIT_ALIAS] == unit_hash
        if is_match.any():
            return batch[reader.retained_aliases[0]].filter(is_match)[0]
    return None


def _add_unit_columns(reader: BatchReader, batch: pl.DataFrame) -> pl.DataFrame:
    units = batch[reader.retained_aliases[0]]
    if reader.read_options.case == "merge":
        units = convert_to_label_series(units).str.to_lowercase()
    columns = [hash_units(units, as_text=len(reader.sources) > 1).alias(UNIT_ALIAS)]
    if not reader.sources[0].is_ordered and UNIT_COUNT_COLUMN not in batch.columns:
        columns.append(pl.ones(batch.height, pl.Int64, eager=True).alias(UNIT_COUNT_COLUMN))
    return batch.hstack(columns)


def _assign_first_times(cells: pl.DataFrame) -> pl.DataFrame:
    time = pl.col(TIME_ALIAS)
    has_unit = pl.col(UNIT_ALIAS).is_not_null()
    return cells.with_columns(pl.when(has_unit).then(time.min().over(UNIT_ALIAS)).otherwise(time))


def _merge_identical_units(cells: pl.DataFrame, reader: BatchReader) -> pl.DataFrame:
    """Keep one of each set of units with equal cells, and scale its counts by the set's size."""
    summed_columns = [ROW_COUNT_ALIAS, *reader.summed_aliases]
    if reader.has_time:  # The cells of a unit now have the same time.
        keys = [name for name in cells.columns if name not in summed_columns]
        cells = cells.group_by(keys).agg(pl.col(summed_columns).sum())
    unit, signature, size = pl.col(UNIT_ALIAS), pl.col("signature"), pl.col("size")
    # The sum of the cells' hashes wraps around, and does not depend on their order.
    hashes = pl.DataFrame(
        [cells[UNIT_ALIAS], cells.drop(UNIT_ALIAS).hash_rows().alias("signature")]
    )
    representatives = (
        hashes.lazy()
        .group_by(unit)
        .agg(signature.sum())
        .group_by(signature, unit.is_null().alias("is blank"))
        .agg(unit.first(), size=pl.len())
        .select(unit, size)
    )
    merged = cells.lazy().join(representatives, UNIT_ALIAS, nulls_equal=True)
    scaled = pl.col(*summed_columns, UNIT_COUNT_COLUMN) * size
    return merged.with_columns(scaled).drop("size").collect()
