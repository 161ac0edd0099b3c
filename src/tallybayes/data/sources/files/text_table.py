"""The base class of CSV and sheet sources, whose cells are text and whose rows need cleaning."""

import re
from abc import abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from tallybayes.data.model.categories import make_dropped_rows_notes
from tallybayes.data.sources.base import ROW_NUMBER_COLUMN, Source, add_row_numbers
from tallybayes.data.sources.files.cells import Row
from tallybayes.data.sources.files.header import Header
from tallybayes.data.sources.files.repeated_headers import find_repeated_headers
from tallybayes.data.sources.files.stacked_tables import ColumnEndDetector, TableEndDetector
from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind

_MAX_FOOTER_ROWS = 30
_FOOTNOTE_PATTERN = re.compile(
    r"\(\d+ rows?( affected)?\)$|(sources?|notes?) ?: |\*+ \w", re.IGNORECASE
)


@dataclass(frozen=True)
class RowBlock:
    """Consecutive rows, in which a comment is a blank row."""

    rows: pl.DataFrame
    is_last: bool
    comment_indices: Sequence[int] = ()
    invalid_row: tuple[int, InputError] | None = None
    """The index of the first malformed row, and the error to raise if it is part of the table."""
    may_repeat_header: bool = True


class TextTableSource(Source):
    """A table of text cells that may have blank rows, repeated headers, or other tables below.

    Attributes:
        header: The detected header.
        skipped_row_counts: The number of skipped rows, keyed by the reason that the note gives.
    """

    def __init__(self, name: str, header: Header, column_count: int) -> None:
        if header.is_empty or not column_count:
            raise InputError(f"The table in {name} is empty. Give a table with at least one row.")
        super().__init__(name, header.build_column_names(column_count))
        self.header = header
        self.notes += header.notes
        self.skipped_row_counts = Counter[str]()

    @abstractmethod
    def iter_blocks(self, column_names: Sequence[str] | None) -> Iterator[RowBlock]:
        """Yield the rows below the header.

        A block has every column, or at least `column_names` if it has only data rows and
        comments. If `column_names` is None, the caller reads only the first block, which may be
        small.
        """

    def read_head(self, row_count: int) -> pl.DataFrame:
        empty_rows = pl.DataFrame(schema=dict.fromkeys(self.columns.names, pl.String))
        block = next(self._iter_table_blocks(self.iter_blocks(None)), RowBlock(empty_rows, True))
        return self._drop_non_data_rows(block.rows, block).head(row_count)

    def select_scalar_columns(self, column_names: Sequence[str]) -> list[str]:
        return list(column_names)

    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        self.skipped_row_counts.clear()
        output_columns = [*column_names, ROW_NUMBER_COLUMN] if with_row_numbers else column_names
        row_number = self.header.first_data_index + 1
        for block in self._iter_table_blocks(self.iter_blocks(column_names)):
            batch = add_row_numbers(block.rows, row_number) if with_row_numbers else block.rows
            row_number += block.rows.height
            comment_count = bisect_left(block.comment_indices, block.rows.height)
            self.skipped_row_counts["of comment"] += comment_count
            # Blank rows are retained in a single column, and not sought in a projection.
            if comment_count and block.rows.width < max(len(self.columns.names), 2):
                batch = batch.filter(~pl.row_index().is_in(block.comment_indices))
            if block.rows.width == len(self.columns.names):
                batch = self._drop_non_data_rows(batch, block)
            yield pl.DataFrame([batch[name] for name in output_columns])
        for reason, row_count in self.skipped_row_counts.items():
            self._add_notes(make_dropped_rows_notes(row_count, reason))

    def _add_notes(self, notes: Sequence[Note]) -> None:
        """Append the `notes` that an earlier pass over the rows has not appended."""
        self.notes += [note for note in notes if note not in self.notes]

    def _iter_table_blocks(self, blocks: Iterator[RowBlock]) -> Iterator[RowBlock]:
        """Yield `blocks` up to the next stacked table. Raise for a malformed row before it."""
        detector_class = TableEndDetector if len(self.columns.names) > 1 else ColumnEndDetector
        detector = detector_class(self.header, self.read_head)
        row_number = self.header.first_data_index + 1
        for block_index, block in enumerate(blocks):
            has_all_columns = block.rows.width == len(self.columns.names)
            end = detector.find_end(block.rows, block_index == 0) if has_all_columns else None
            row_count = end[0] if end else block.rows.height
            if block.invalid_row and not (end and block.invalid_row[0] >= row_count):
                raise block.invalid_row[1]
            if end:
                names = format_labels(list(filter(None, block.rows.row(end[1]))), 3)
                text = (
                    f"Stopped at row {row_number + end[1]:,}, where another table starts: {names}."
                )
                self._add_notes([Note(NoteKind.SOURCE, text)])
                yield RowBlock(block.rows.head(row_count), True, block.comment_indices)
                return
            row_number += row_count
            yield block

    def _drop_non_data_rows(self, rows: pl.DataFrame, block: RowBlock) -> pl.DataFrame:
        """Drop blank rows, repeated headers and any footer from `rows`, which are of `block`."""
        column_count = len(self.columns.names)
        if block.is_last:
            rows = self._drop_footer(rows)
        # In a single column, a blank row is a missing outcome.
        if column_count > 1 and rows.to_series().has_nulls():
            rows = rows.filter(pl.any_horizontal(pl.nth(range(column_count)).is_not_null()))
        for header_row in self.header.rows if block.may_repeat_header else ():
            rows = self._drop_repeated_header(rows, header_row)
        return rows

    def _drop_footer(self, block: pl.DataFrame) -> pl.DataFrame:
        """Drop trailing blank rows and footnotes.

        A footnote is a row whose only content is several words in the first cell, and which
        follows a blank row or matches `_FOOTNOTE_PATTERN`.
        """
        footer_row_count = pending_footnote_count = 0
        trailing_rows = block.tail(_MAX_FOOTER_ROWS)[:, : len(self.columns.names)].rows()
        for distance_from_end, (first_cell, *other_cells) in enumerate(reversed(trailing_rows), 1):
            if any(other_cells) or (first_cell and " " not in first_cell.strip()):
                break
            if first_cell:
                pending_footnote_count += 1
                starts_footer = bool(_FOOTNOTE_PATTERN.match(first_cell.strip()))
            else:  # In a single column, a blank row may be a missing outcome between labels.
                starts_footer = bool(other_cells) or not pending_footnote_count
            if starts_footer:
                self.skipped_row_counts["of notes below the table"] += pending_footnote_count
                footer_row_count, pending_footnote_count = distance_from_end, 0
        return block[: block.height - footer_row_count]

    def _drop_repeated_header(self, block: pl.DataFrame, header_row: Row) -> pl.DataFrame:
        """Drop the copies of `header_row`, which result from concatenating files."""
        rows = block[:, : len(self.columns.names)]
        if (is_header := find_repeated_headers(rows, header_row, self.name)) is None:
            return block
        self.skipped_row_counts["with the column names again"] += int(is_header.sum())
        return block.filter(~is_header)


def build_text_frame(rows: Sequence[Row], column_names: Sequence[str]) -> pl.DataFrame:
    """Return `rows`, which have one cell per column, as a frame in which an empty cell is null."""
    columns = zip(*rows, strict=True) if rows else [()] * len(column_names)
    named_columns = zip(column_names, columns, strict=True)
    return pl.DataFrame(
        [pl.Series(name, cells, pl.String).replace("", None) for name, cells in named_columns]
    )
