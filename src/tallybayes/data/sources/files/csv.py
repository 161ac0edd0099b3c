"""The reader of delimited text: CSV, TSV, Markdown tables and whitespace-aligned columns.

Polars parses each block, and the standard `csv` module only its comments and overlong rows. A block
with stray or padded quotes goes wholly to `csv`, which accepts them as spreadsheets do.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import ColumnResolver
from tallybayes.data.sources.files.blocks import (
    BLOCK_BYTES,
    HEAD_BLOCK_BYTES,
    count_bytes,
    decode_block,
    iter_lines,
    iter_row_blocks,
    iter_task_results,
    split_lines,
)
from tallybayes.data.sources.files.cells import (
    Row,
    is_numeric_cell,
    is_word_cell,
)
from tallybayes.data.sources.files.dialect import (
    SINGLE_SPACE,
    WHITESPACE_DELIMITERS,
    is_comment_line,
    split_fields,
)
from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.data.sources.files.repeated_headers import has_header_name, may_contain_header
from tallybayes.data.sources.files.row_validation import RowValidator
from tallybayes.data.sources.files.table_start import locate_table
from tallybayes.data.sources.files.text_table import RowBlock, TextTableSource, build_text_frame
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.output.text import unescape_formulas
lazy from tallybayes.data.sources.files.row_scan import scan_rows

_WORKER_COUNT = 2  # Polars alone leaves a core idle while it splits a block and we check it.
_SHORT_ROW_BYTES, _SHORT_ROW_BLOCK_BYTES = 24, 1 << 22
_TRAILER_PATTERN = re.compile(rb"```|\n\(?\d+ row")


class CsvSource(TextTableSource):
    """A delimited UTF-8 file, read in blocks."""

    def __init__(self, file: LocalFile, read_options: ReadOptions) -> None:
        start = locate_table(file, read_options)
        delimiter, header, sample_rows = start.delimiter, start.header, start.sample_rows
        if delimiter.isspace() and _has_unnamed_index(header.cells, sample_rows):
            header = replace(header, cells=["", *header.cells], rows=())
        column_count = len(header.cells or (sample_rows[0] if sample_rows else ()))
        super().__init__(file.name, header, column_count)
        self._file, self._delimiter = file, delimiter
        self._validator = RowValidator(file.name, delimiter, column_count, sample_rows)
        self._data_offset = start.data_offset
        # A parsed cell takes 16 bytes however short it is, so short rows get smaller blocks.
        row_bytes = max((len(delimiter.join(row)) + 1 for row in sample_rows), default=1)
        self._is_long = file.path.stat().st_size > BLOCK_BYTES
        has_small_blocks = self._is_long and row_bytes <= _SHORT_ROW_BYTES
        self._block_bytes = (
            min(BLOCK_BYTES, _SHORT_ROW_BLOCK_BYTES) if has_small_blocks else BLOCK_BYTES
        )
        # A saved tally was written with spreadsheet formulas escaped.
        self._is_tally = "category" in self.columns.names and "count" in self.columns.names
        if self._is_tally:
            column_names = unescape_formulas(pl.Series(self.columns.names)).to_list()
            self.columns = ColumnResolver(column_names, self.name)

    def iter_blocks(self, column_names: Sequence[str] | None) -> Iterator[RowBlock]:
        row_number, projection = self.header.first_data_index + 1, column_names
        block_bytes = HEAD_BLOCK_BYTES if column_names is None else self._block_bytes
        blocks = iter_row_blocks(self._file, self._data_offset, block_bytes)
        # Worker threads parse ahead, before the row number and the projection are known for sure.
        tasks = (partial(self._try_parse_block, *item, projection) for item in blocks)
        worker_count = _WORKER_COUNT if self._is_long and column_names is not None else 0
        for block, is_last, parsed in iter_task_results(tasks, worker_count):
            if parsed is None or (self._is_projected(parsed) and projection is None):
                parsed = self._parse_block(block, is_last, projection, row_number)
            row_number += parsed.rows.height
            projection = column_names if self._allows_next_projection(block, parsed) else None
            yield parsed

    def _is_projected(self, parsed: RowBlock) -> bool:
        return parsed.rows.width < len(self.columns.names)

    def _allows_next_projection(self, block: bytes, parsed: RowBlock) -> bool:
        """Return whether the block that follows `block` may be parsed with a projection."""
        last_column = parsed.rows.to_series(-1)
        if last_column.last() is None:  # Another table may follow.
            return False
        # Do not try a projection that would have failed for this block.
        has_short_rows = last_column.null_count() > len(parsed.comment_indices)
        return self._is_projected(parsed) or not (has_short_rows or b'"' in block)

    def _try_parse_block(
        self, block: bytes, is_last: bool, column_names: Sequence[str] | None
    ) -> tuple[bytes, bool, RowBlock | None]:
        """Return `block`, `is_last` and the rows, or None for them if an error must name a row."""
        try:
            parsed = self._parse_block(block, is_last, column_names, 0)
        except InputError:
            return block, is_last, None
        return block, is_last, None if parsed.invalid_row else parsed

    def _parse_block(
        self, block: bytes, is_last: bool, column_names: Sequence[str] | None, first_row_number: int
    ) -> RowBlock:
        """Parse `block` with the fastest applicable method."""
        projection = None if is_last else column_names  # The footer needs every column.
        frame = self._parse_regular_block(block, projection)
        parsed = (
            RowBlock(frame, is_last)
            if frame is not None
            else self._parse_scanned_block(block, projection, first_row_number, is_last)
            or self._parse_block_with_csv(block, first_row_number, is_last)
        )
        if self._is_tally and b"'" in block:
            parsed = replace(parsed, rows=pl.DataFrame(list(map(unescape_formulas, parsed.rows))))
        may_repeat_header = not self._is_projected(parsed) and any(
            may_contain_header(block, row) for row in self.header.rows
        )
        return replace(parsed, may_repeat_header=may_repeat_header)

    def _parse_regular_block(
        self, block: bytes, column_names: Sequence[str] | None
    ) -> pl.DataFrame | None:
        """Parse `block` with the fastest applicable Polars method, or return None."""
        if _has_comment_marker(block) or _needs_lenient_parser(block, self._delimiter):
            return None
        if self._delimiter in WHITESPACE_DELIMITERS:
            return self._parse_aligned_block(block)
        frame = self._parse_unescaped_tsv(block) if self._delimiter == "\t" else None
        if frame is None and column_names:
            frame = self._read_selected_columns(block, column_names)
        return self._parse_with_polars(block) if frame is None else frame

    def _parse_with_polars(
        self,
        block: bytes,
        column_indices: list[int] | None = None,
        quote_char: str | None = '"',
        *,
        truncate: bool = False,
    ) -> pl.DataFrame | None:
        """Return the rows of `block` as text, or None if Polars raises an error."""
        # Polars would take `x^`, as in x^2, for a zlib signature.
        prefix = b"\n" if block.startswith(b"x") else b""
        try:
            return pl.read_csv(
                prefix + block,
                skip_lines=len(prefix),
                has_header=False,
                columns=column_indices,
                separator=self._delimiter,
                quote_char=quote_char,
                schema=dict.fromkeys(self.columns.names, pl.String),
                truncate_ragged_lines=truncate,
                null_values="" if b'"' in block else None,
            )
        except pl.exceptions.PolarsError:
            return None

    def _parse_unescaped_tsv(self, block: bytes) -> pl.DataFrame | None:
        """Parse TSV that contains quotes as one row per line, if every line has every field.

        TSV writers seldom escape quotes, and an unmatched one would merge the following rows.
        """
        frame = self._parse_with_polars(block, quote_char=None) if b'"' in block else None
        if frame is None or block.count(b"\t") != frame.height * (frame.width - 1):
            return None
        cells = pl.all()
        unquoted_cells = cells.str.extract('^"(.*)"$').str.replace_all('""', '"', literal=True)
        return frame.select(unquoted_cells.fill_null(cells).replace("", None))

    def _parse_aligned_block(self, block: bytes) -> pl.DataFrame | None:
        """Parse whitespace-delimited rows, if there are no quotes and no missing fields."""
        if b'"' in block:
            return None
        lines = split_lines(self._file, block)
        delimiter_pattern = r"[ \t]+" if self._delimiter == SINGLE_SPACE else r"\s{2,}"
        fields = lines.str.strip_chars().str.replace_all(delimiter_pattern, "\t").str.split("\t")
        names = self.columns.names
        if len(names) < 2 or (fields.list.len() != len(names)).any():
            return None
        return pl.DataFrame({name: fields.list.get(index) for index, name in enumerate(names)})

    def _read_selected_columns(
        self, block: bytes, column_names: Sequence[str]
    ) -> pl.DataFrame | None:
        """Parse only `column_names` and the last column, if every row has the full field count.

        With a projection Polars is faster, but does not check field counts. No row is short if
        the last column has no nulls, and then none is long if the delimiter count is as expected.
        """
        indices = self._list_projected_indices(column_names)
        frame = self._parse_with_polars(block, indices) if indices else None
        if frame is None:
            return None
        delimiter_count = frame.height * (len(self.columns.names) - 1)
        is_rectangular = count_bytes(block, self._delimiter.encode()) == delimiter_count
        return frame if is_rectangular and self._has_only_data_rows(block, frame, 0) else None

    def _list_projected_indices(self, column_names: Sequence[str]) -> list[int] | None:
        """Return the indices of `column_names` and the last column, or None if that is all."""
        all_names = self.columns.names
        selected_names = {*column_names, all_names[-1]}
        indices = [index for index, name in enumerate(all_names) if name in selected_names]
        return indices if len(indices) < len(all_names) else None

    def _has_only_data_rows(self, block: bytes, frame: pl.DataFrame, comment_count: int) -> bool:
        """Return whether the last column rules out blank rows, short rows and repeated headers."""
        last_column = frame.to_series(-1)
        has_repeated_header = any(
            may_contain_header(block, row) and has_header_name(last_column, row)
            for row in self.header.rows[:1]
        )
        return last_column.null_count() == comment_count and not has_repeated_header

    def _parse_scanned_block(
        self, block: bytes, column_names: Sequence[str] | None, first_row_number: int, is_last: bool
    ) -> RowBlock | None:
        """Parse `block` with Polars and patch its irregular rows, or return None."""
        delimiter, column_count = self._delimiter, len(self.columns.names)
        if delimiter in WHITESPACE_DELIMITERS or _needs_lenient_parser(block, delimiter):
            return None
        if (scan := scan_rows(block, delimiter, column_count)) is None:
            return None

        def read_line(index: int) -> str:
            return decode_block(self._file, block[scan.starts[index] : scan.ends[index] + 1])

        def is_possible_header(index: int) -> bool:
            if index == len(scan.ends):  # The row is in the next block.
                return True
            fields, _ = next(split_fields([read_line(index)], delimiter, strict=False))
            return not any(map(is_numeric_cell, fields[:column_count]))

        is_irregular = self._validator.is_shifted(scan.field_counts)
        is_irregular[scan.irregular_indices] = True
        indices = np.flatnonzero(is_irregular).tolist()
        patch = self._parse_lines(list(map(read_line, indices)), indices, first_row_number, is_last)
        # Detecting a table that is stacked below a comment needs every column.
        comments = set(patch.comment_indices)
        may_end = any(
            is_possible_header(index + 1) for index in comments if index + 1 not in comments
        )
        projection = self._list_projected_indices(column_names) if column_names else None
        # Polars takes the width from the first row, so a blank one of the right width is added.
        padded_block = (delimiter * (column_count - 1) + "\n").encode() + block
        for column_indices in [projection, None] if projection and not may_end else [None]:
            frame = self._parse_with_polars(padded_block, column_indices, truncate=True)
            if frame is None or frame.height - 1 != len(scan.ends):
                return None
            frame = frame[1:]
            if indices:
                frame = pl.DataFrame(
                    [item.scatter(indices, patch.rows[item.name]) for item in frame]
                )
            if self._has_only_data_rows(block, frame, len(comments)):
                break
        assert frame is not None
        return replace(patch, rows=frame)

    def _parse_block_with_csv(self, block: bytes, first_row_number: int, is_last: bool) -> RowBlock:
        lines = list(iter_lines(self._file, block))
        return self._parse_lines(lines, range(len(lines)), first_row_number, is_last)

    def _parse_lines(
        self, lines: Sequence[str], row_indices: Sequence[int], first_row_number: int, is_last: bool
    ) -> RowBlock:
        """Parse `lines` with the `csv` module, into the rows at `row_indices` of a block."""
        column_count, line_index = len(self.columns.names), 0
        rows: list[Row] = []
        comment_indices: list[int] = []
        invalid_row = None
        try:
            for fields, end_line in split_fields(lines, self._delimiter, strict=True):
                line, line_index, index = lines[line_index], end_line, row_indices[len(rows)]
                if is_comment_line(line, fields, self._delimiter, column_count):
                    comment_indices.append(index)
                    fields = []
                elif _has_trailing_label(fields, column_count):
                    fields = [fields[-1], *fields[1:-1]]
                elif len(fields) != column_count and not invalid_row:
                    error = self._validator.find_error(fields, first_row_number + index)
                    invalid_row = (index, error) if error else None
                if len(fields) != column_count:
                    fields = (fields + [""] * column_count)[:column_count]
                rows.append(fields)
        except csv.Error:
            index = row_indices[len(rows)]
            raise InputError(
                f"In {self.name}, row {first_row_number + index:,}, a quote is not closed at "
                f"the end of its field: {quote_label(lines[line_index].strip())}. If the file is "
                'truncated, save or download it again. Escape a quote inside a quoted field as "".'
            ) from None
        frame = build_text_frame(rows, self.columns.names)
        return RowBlock(frame, is_last, comment_indices, invalid_row)


def _has_comment_marker(block: bytes) -> bool:
    """Return whether `block` may have comments, a leading rule, or a trailing fence or status."""
    has_comment = b"#" in block and (block.startswith(b"#") or b"\n#" in block)
    return has_comment or b"---" in block[:200] or bool(_TRAILER_PATTERN.search(block[-200:]))


def _needs_lenient_parser(block: bytes, delimiter: str) -> bool:
    """Return whether `block` has padded quotes or bare carriage returns."""
    if b'"' in block and f'{delimiter} "'.encode() in block:
        return True
    codes = np.frombuffer(block, np.uint8)
    return b"\r" in block and bool(((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))).any())


def _has_unnamed_index(header_cells: Row, rows: list[Row]) -> bool:
    """Return whether `rows` start with row numbers that have no header, as R and pandas print."""
    first_fields = [row[0] for row in rows if len(row) == len(header_cells) + 1]
    indexes = ([str(start + offset) for offset in range(len(rows))] for start in (0, 1))
    return bool(header_cells and rows) and first_fields in indexes


def _has_trailing_label(fields: Row, column_count: int) -> bool:
    """Return whether a row of numbers has its label after the last column instead of in the first.

    Google Analytics writes its grand total in this way.
    """
    if len(fields) != column_count + 1 or fields[0] or not is_word_cell(fields[-1]):
        return False
    return is_numeric_cell(fields[-2]) and not any(map(is_word_cell, fields[:-1]))
