"""`Source`, the interface of a table that is read in batches, and its Polars implementation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.parsing.columns import ColumnResolver, escape_column_name
from tallybayes.data.sources.defaults import SourceDefaults
from tallybayes.display.formatting import escape_control_characters, format_labels
from tallybayes.errors import InputError
from tallybayes.notes import Note
lazy from tallybayes.data.parsing.filters import ColumnFilter

BATCH_ROW_COUNT = 500_000
IN_MEMORY_SOURCE_NAME = "the data"
ROW_NUMBER_COLUMN = "<source row number>"
"""Batch column with each row's 1-based number, as an editor or a spreadsheet shows it."""
ROW_COUNT_COLUMN = "<aggregated row count>"
"""Batch column with the number of source rows that an engine aggregated into each row."""
IS_SUMMED_COLUMN = "<counts are summed>"
"""Marker column, present if the batch's count columns are sums over the aggregated rows."""
MAXIMUM_PREFIX, SUM_PREFIX = "<maximum> ", "<sum> "
"""Prefixes of a column's name, for its statistics over the aggregated rows.

An engine adds the maximum of the last summed count column, and both statistics of an outcome
column whose values it merges under a condition, unless it merges units.
"""
UNIT_COUNT_COLUMN = "<represented unit count>"
"""Batch column with the number of identical units that an engine merged into each row's unit."""

_MAX_ERROR_LENGTH = 200


class Source(ABC):
    """A table in a file, a data frame or a query engine.

    Attributes:
        name: The name used in messages.
        columns: The column names, escaped with `escape_column_name`.
        path: The user's input file, if there is one.
        scanned_paths: The local files that a lazy frame or a query reads.
        notes: How the source was opened, and which rows it skipped.
        defaults: The option values that the source's format implies.
        is_ordered: Whether the row order is deterministic.
        filtered_row_count: The number of rows that the engine excluded by applying `where`.
    """

    defaults = SourceDefaults()
    is_ordered = True
    filtered_row_count = 0
    scanned_paths: tuple[Path, ...] = ()

    def __init__(self, name: str, column_names: Sequence[str]) -> None:
        self.name = name
        self.columns = ColumnResolver(column_names, name)
        self.path: Path | None = None
        self.notes: list[Note] = []

    @property
    def input_paths(self) -> tuple[Path, ...]:
        """The files that the rows come from. Output must not overwrite them."""
        return (self.path, *self.scanned_paths) if self.path else self.scanned_paths

    @abstractmethod
    def read_head(self, row_count: int) -> pl.DataFrame:
        """Return up to `row_count` leading rows, with every column."""

    @abstractmethod
    def select_scalar_columns(self, column_names: Sequence[str]) -> list[str]:
        """Return the `column_names` whose values are scalars, and so can be labels."""

    @abstractmethod
    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        """Yield `column_names` in row order, plus `ROW_NUMBER_COLUMN` if `with_row_numbers`."""

    def iter_aggregated_batches(
        self, column_names: Sequence[str], roles: ColumnRoles, filters: Sequence[ColumnFilter]
    ) -> Iterator[pl.DataFrame]:
        """Yield `column_names` in any row order.

        A query engine overrides this to group equal rows and add `ROW_COUNT_COLUMN`. It may also
        exclude rows that fail `filters` (one for each of `roles.where`), and then sets
        `filtered_row_count`. The caller applies `filters` in either case. An engine does not group
        by a column that has no role: it yields the highest `LabelKind`, or null if that is unknown.
        """
        return self.iter_batches(column_names, False)

    def has_repeated_values(self, column_name: str) -> bool | None:
        """Return whether a hash sample of the column has a non-null value in several rows.

        None means that the source cannot sample faster than the caller can read its batches.
        """
        return None

    def has_total_labels(
        self, column_names: Sequence[str], roles: ColumnRoles, filters: Sequence[ColumnFilter]
    ) -> bool | None:
        """Return whether a row that may pass `filters` has a label such as Total in these columns.

        None means that the source cannot search faster than the caller can read its batches.
        """
        return None

    def read_largest_rows(
        self,
        column_names: Sequence[str],
        order_column: str,
        row_count: int,
        roles: ColumnRoles,
        filters: Sequence[ColumnFilter],
    ) -> pl.DataFrame | None:
        """Return the `row_count` rows that may pass `filters` with the largest `order_column`.

        None means that the source cannot sort faster than the caller can read its batches.
        """
        return None


class PolarsSource(Source):
    """An eager Polars frame, or a lazy one such as a Parquet scan."""

    def __init__(
        self, frame: pl.DataFrame | pl.LazyFrame, name: str = IN_MEMORY_SOURCE_NAME
    ) -> None:
        escaped_names = {old: escape_column_name(old) for old in frame.collect_schema().names()}
        super().__init__(name, list(escaped_names.values()))
        renames = {old: new for old, new in escaped_names.items() if new != old}
        self._frame = frame.rename(renames) if renames else frame

    def read_head(self, row_count: int) -> pl.DataFrame:
        try:
            return self._frame.lazy().head(row_count).collect()
        except pl.exceptions.PolarsError as error:
            raise make_read_error(self.name, error) from None

    def select_scalar_columns(self, column_names: Sequence[str]) -> list[str]:
        non_scalar_columns = {
            name
            for name, dtype in self._frame.collect_schema().items()
            if dtype.is_nested() or dtype in (pl.Object, pl.Binary)
        }
        return [name for name in column_names if name not in non_scalar_columns]

    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        batches: Iterable[pl.DataFrame]
        try:
            if isinstance(self._frame, pl.DataFrame):
                batches = [pl.DataFrame([self._frame[name] for name in column_names])]
            else:
                projection = self._frame.select(pl.selectors.by_name(column_names))
                batches = projection.collect_batches(chunk_size=BATCH_ROW_COUNT)
            row_number = 1
            for batch in batches:
                yield add_row_numbers(batch, row_number) if with_row_numbers else batch
                row_number += batch.height
        except pl.exceptions.PolarsError as error:
            raise make_read_error(self.name, error) from None


def add_row_numbers(batch: pl.DataFrame, first_row_number: int) -> pl.DataFrame:
    """Return `batch` with `ROW_NUMBER_COLUMN`, counting from `first_row_number`."""
    row_numbers = pl.int_range(first_row_number, first_row_number + batch.height)
    return batch.with_columns(row_numbers.alias(ROW_NUMBER_COLUMN))


def check_unique_column_names(names: Sequence[str]) -> None:
    """Raise `InputError` if a frame or a query has two columns with the same name."""
    if len(set(names)) < len(names):
        raise InputError(
            f"The columns {format_labels(names, 20)} contain a duplicate name. "
            "Rename one of the duplicates.",
            parameter="data",
        )


def summarize_error(error: Exception) -> str:
    """Return the first line of a library's error, truncated and with control characters escaped."""
    first_line = str(error).strip().partition("\n")[0]
    return escape_control_characters(first_line[:_MAX_ERROR_LENGTH]).rstrip(".")


def make_read_error(source_name: str, error: Exception) -> InputError:
    """Return the `InputError` for a source that a library failed to read."""
    return InputError(
        f"Cannot read {source_name}: {summarize_error(error)}. The file may be truncated or "
        "corrupt. Save or download it again."
    )
