"""The readers of Parquet and Arrow IPC files."""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import override

import polars as pl
lazy import pyarrow.parquet as pq

from tallybayes.data.limits import MAX_ARROW_STREAM_BYTES, check_file_size
from tallybayes.data.parsing.columns import escape_column_name, unescape_column_name
from tallybayes.data.sources.base import (
    BATCH_ROW_COUNT,
    Source,
    add_row_numbers,
    make_read_error,
)
from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.data.sources.structs import FlattenedSource, flatten_structs
from tallybayes.errors import InputError

_ROW_INDEX_OVERFLOW_MESSAGE = "more than maximum allowed"


class LargeParquetSource(FlattenedSource):
    """A Parquet file with more rows than Polars' 32-bit row index allows, read by PyArrow."""

    def __init__(self, file: LocalFile) -> None:
        super().__init__(pl.scan_parquet(file.path, glob=False), file.name)
        self._path = file.path

    @override
    def read_head(self, row_count: int) -> pl.DataFrame:
        return next(self.iter_batches(self.columns.names, False)).head(row_count)

    @override
    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        row_number = 1
        try:
            with pq.ParquetFile(self._path, pre_buffer=False) as parquet_file:
                names = list(map(unescape_column_name, column_names))
                for arrow_batch in parquet_file.iter_batches(BATCH_ROW_COUNT, columns=names):
                    batch = flatten_structs(pl.DataFrame(arrow_batch)).lazy().collect()
                    batch.columns = list(map(escape_column_name, batch.columns))
                    yield add_row_numbers(batch, row_number) if with_row_numbers else batch
                    row_number += batch.height
        except (OSError, ValueError) as error:
            raise make_read_error(self.name, error) from None


def open_parquet(file: LocalFile) -> Source:
    """Open a Parquet file of any number of rows."""
    try:
        frame = pl.scan_parquet(file.path, glob=False)
        frame.select(pl.len()).collect()  # Reads only the metadata.
        return FlattenedSource(frame, file.name)
    except pl.exceptions.PolarsError as error:
        if _ROW_INDEX_OVERFLOW_MESSAGE not in str(error):
            raise make_read_error(file.name, error) from None
    if find_spec("pyarrow") is None:
        raise InputError(
            f"{file.name} has 2^32 rows or more, and reading it requires PyArrow. Run: "
            "pip install pyarrow",
            parameter="data",
        )
    return LargeParquetSource(file)


def open_arrow_file(file: LocalFile) -> Source:
    """Open the Arrow IPC file format, also known as Feather version 2."""
    return _open_frame(file, lambda: pl.scan_ipc(file.path, glob=False))


def open_arrow_stream(file: LocalFile) -> Source:
    """Open the Arrow IPC streaming format, which has no index and so is read into memory."""
    check_file_size(file.name, file.path.stat().st_size, MAX_ARROW_STREAM_BYTES)
    return _open_frame(file, lambda: pl.read_ipc_stream(file.path))


def _open_frame(file: LocalFile, read_frame: Callable[[], pl.DataFrame | pl.LazyFrame]) -> Source:
    try:
        return FlattenedSource(read_frame(), file.name)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise make_read_error(file.name, error) from None
