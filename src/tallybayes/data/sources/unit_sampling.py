"""Hashes of the labels of units (users or items), and a test for repeats in bounded memory.

The hashes have 64 bits. Among 100 million units, any two are merged with probability 0.03%.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from tallybayes.data.parsing.labels import convert_to_label_series
from tallybayes.data.sources.base import BATCH_ROW_COUNT, Source

_MISSING_UNIT_LABELS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", "#N/A"]
_SAMPLE_SIZE = 1_000_000
_HEAD_ROW_COUNT = 5000


def has_repeated_units(sources: Sequence[Source], column_name: str) -> bool:
    """Return whether a unit occurs in several rows. Exact up to `_SAMPLE_SIZE` rows.

    Beyond that, the test covers all rows of the units whose hash is below a threshold, and the
    first rows of each batch, which reveal a single very frequent unit.
    """
    hash_column = partial(hash_units, as_text=len(sources) > 1)
    if len(sources) == 1 and not (source := sources[0]).is_ordered:
        name = source.columns.resolve_name(column_name)
        if _has_duplicates(hash_column(source.read_head(_HEAD_ROW_COUNT)[name])):
            return True
        if (result := source.has_repeated_values(name)) is not None:
            return result
    sample, max_hash = pl.Series(dtype=pl.UInt64), 2**64 - 1
    for column in _iter_column_slices(sources, column_name):
        if _has_duplicates(hash_column(column.head(_HEAD_ROW_COUNT))):
            return True
        hashes = hash_column(column)
        sample.append(hashes.filter(hashes <= max_hash))
        if len(sample) > _SAMPLE_SIZE:
            if _has_duplicates(sample):
                return True
            max_hash //= 4
            sample = sample.filter(sample <= max_hash)
    return _has_duplicates(sample)


def hash_units(column: pl.Series, *, as_text: bool) -> pl.Series:
    """Hash the labels, with null for a missing one. `as_text` makes 5 and "5" the same unit."""
    if column.dtype.is_integer() and not as_text:
        hashes = column.hash()
        return hashes.set(column.is_null(), None) if column.has_nulls() else hashes
    hashes = convert_to_label_series(column).str.strip_chars().hash()
    is_missing = hashes.is_in(pl.Series(_MISSING_UNIT_LABELS).hash().implode())
    return hashes.set(is_missing, None) if is_missing.any() else hashes


def _has_duplicates(hashes: pl.Series) -> bool:
    values = np.sort(hashes.drop_nulls().to_numpy())
    return bool((values[1:] == values[:-1]).any())


def _iter_column_slices(sources: Sequence[Source], column_name: str) -> Iterator[pl.Series]:
    for source in sources:
        for batch in source.iter_batches([source.columns.resolve_name(column_name)], False):
            yield from (rows.to_series() for rows in batch.iter_slices(BATCH_ROW_COUNT))
