"""`StreamSource`: an unbounded CSV or JSON Lines table.

The header and the newest rows are written to a temporary file, which the source of that format
reads. A stream therefore has the dialects, the cleaning and the errors of a file.
"""

import codecs
import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain
from typing import override

import polars as pl

from tallybayes.data.model.categories import make_dropped_rows_notes
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.labels import match_binary_labels
from tallybayes.data.sources.base import ROW_NUMBER_COLUMN, Source
from tallybayes.data.sources.files.csv import CsvSource
from tallybayes.data.sources.files.encoding import detect_encoding, make_decode_error
from tallybayes.data.sources.files.formats import FILE_FORMATS
from tallybayes.data.sources.files.json import JsonLinesSource
from tallybayes.data.sources.files.locations import LocalFile, write_temporary_file
from tallybayes.data.sources.files.table_start import locate_table
from tallybayes.data.sources.files.unsupported import check_binary_format, check_text_format
from tallybayes.data.sources.live_input import Chunk, LiveInput, RowBuffer
from tallybayes.data.sources.schema_inference import infer_column_roles
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind

_HEAD_ROW_COUNT = 1000
_MAX_INFERENCE_LINES = 100
"""Until this many lines have arrived, more of them may still reveal the header or the outcome."""
_HEADER_TIMEOUT_SECONDS = 2.0
"""How long a header that has the named columns may lag behind the lines above it."""
_COMPRESSION_SIGNATURES = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9")
_FILE_ONLY_OPTIONS = [name for entry in FILE_FORMATS for name in entry.option_names]


class StreamSource(Source):
    """The rows of a `LiveInput`, which can be read once. The constructor waits for the first."""

    def __init__(
        self, live_input: LiveInput, read_options: ReadOptions, exit_stack: ExitStack
    ) -> None:
        for name in _FILE_ONLY_OPTIONS:
            if getattr(read_options, name) is not None:
                raise InputError(f"follow reads CSV or JSON Lines, so omit {name}.", name)
        self._input, self._read_options = live_input, read_options
        path = write_temporary_file([], live_input.name, 0, exit_stack)
        self._file = LocalFile(path, live_input.name)
        self._skipped_row_counts, self._encoding_notes = Counter[str](), list[Note]()
        self._chunks = self._iter_row_chunks()
        exit_stack.callback(self._chunks.close)
        self._first_rows = self._open_first_rows()
        super().__init__(live_input.name, self._table.columns.names)
        self.notes += [*self._encoding_notes, *self._table.notes]
        self._head = self._table.read_head(_HEAD_ROW_COUNT)

    @override
    def read_head(self, row_count: int) -> pl.DataFrame:
        return self._head.head(row_count)

    @override
    def select_scalar_columns(self, column_names: Sequence[str]) -> list[str]:
        return self._table.select_scalar_columns(column_names)

    @override
    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        is_new_file = False
        for chunk in chain([Chunk(self._first_rows)], self._chunks):
            is_new_file |= chunk.starts_file
            if rows := chunk.content:
                rows = self._reopen_table(rows, column_names) if is_new_file else rows
                is_new_file = False
                for batch in self._parse_rows(rows, column_names):
                    yield batch if with_row_numbers else batch.drop(ROW_NUMBER_COLUMN)
        self.notes += self._input.notes
        for reason, row_count in self._skipped_row_counts.items():
            self.notes += make_dropped_rows_notes(row_count, reason)

    def _iter_row_chunks(self) -> Generator[Chunk]:
        """Yield the input as complete rows of UTF-8."""
        buffer, prefix = None, b""
        try:
            for chunk in chain(self._input.iter_chunks(), [None]):
                is_end = chunk is None and not self._input.is_stopped
                content = chunk.content if chunk else b""
                if buffer is None:  # The first line shows the format and the encoding.
                    content = prefix = prefix + content
                    if not (content.strip() and (is_end or _has_first_line(content))):
                        continue
                    buffer = self._create_buffer(content)
                yield Chunk(buffer.take_rows(content, is_last=is_end))
                if chunk is None or chunk.starts_file:
                    reason = "that the writer had not finished"
                    self._skipped_row_counts[reason] += buffer.discard_partial_row()
                    yield Chunk(b"", starts_file=True)
        except UnicodeError:
            raise make_decode_error(self._file, self._encoding) from None

    def _create_buffer(self, prefix: bytes) -> RowBuffer:
        """Detect the format and the encoding from the first bytes."""
        file = self._write_file(prefix)
        if prefix.startswith(_COMPRESSION_SIGNATURES):
            raise self._make_format_error("compressed")
        for file_format in FILE_FORMATS:
            if not file_format.is_text and file_format.matches(file):
                raise self._make_format_error(file_format.name)
        check_binary_format(file)
        encoding = self._read_options.encoding or self._input.declared_encoding
        if encoding is None and not _is_utf8_prefix(prefix):
            encoding = detect_encoding(file)
            text = f"Read {file.name} as {encoding} text; if labels look wrong, give encoding."
            self._encoding_notes.append(Note(NoteKind.SOURCE, text))
        self._encoding = encoding or "UTF-8"
        try:
            text = codecs.getincrementaldecoder(self._encoding)().decode(prefix)
        except LookupError:
            message = f"encoding is {quote_label(encoding)}, but must name a text encoding."
            raise InputError(message, "encoding") from None
        file = self._write_file(text.encode())
        name = next(entry.name for entry in FILE_FORMATS if entry.is_text and entry.matches(file))
        self._is_csv = name == "CSV"
        if self._is_csv:
            check_text_format(file)
        elif name != "JSON" or not text.lstrip("\ufeff \r\n").startswith("{"):
            raise self._make_format_error("a JSON document" if name == "JSON" else name)
        return RowBuffer(file.name, self._encoding, has_quoting=self._is_csv)

    def _make_format_error(self, description: str) -> InputError:
        return InputError(
            f"follow reads plain CSV or JSON Lines, but {self._file.name} is {description}. "
            "Convert it, or omit follow.",
            "data",
        )

    def _write_file(self, content: bytes) -> LocalFile:
        self._file.path.write_bytes(content)
        return self._file

    def _open_first_rows(self) -> bytes:
        """Wait until the lines determine the columns, open the table, and return its rows."""
        head, deadline = b"", float("inf")
        error: InputError | None = None
        for chunk in self._chunks:
            if chunk.content:
                head += chunk.content
                lines = [line for line in head.splitlines() if line and line[:1] != b"#"]
                # One line of CSV may be a header or a row.
                if not lines or (self._is_csv and len(lines) == 1 and not _is_outcome(lines[0])):
                    continue
                try:
                    return self._open_table(head)
                except InputError as new_error:
                    error = new_error
                if len(lines) >= _MAX_INFERENCE_LINES:
                    raise error
                if self._read_options.measure_columns:
                    deadline = min(deadline, time.monotonic() + _HEADER_TIMEOUT_SECONDS)
            if error and time.monotonic() > deadline:
                raise error
        if not head.strip():
            raise InputError(f"There are no usable rows in {self._file.name}.", "data")
        return self._open_table(head)

    def _open_table(self, head: bytes) -> bytes:
        """Open the table that starts in `head`, and return the rows below its header."""
        file, options = self._write_file(head), self._read_options
        table = CsvSource(file, options) if self._is_csv else JsonLinesSource(file, options)
        infer_column_roles(table, options)
        offset = locate_table(file, options).data_offset if self._is_csv else 0
        self._table, self._header = table, head[:offset]
        return head[offset:]

    def _reopen_table(self, head: bytes, column_names: Sequence[str]) -> bytes:
        """Return the rows of a new file. It may have its own header, or continue the old table."""
        previous = self._table, self._header
        if isinstance(self._table, CsvSource) and self._table.header.rows:
            with suppress(InputError):
                rows = self._open_table(head)
                if set(column_names) <= set(self._table.columns.names):
                    return rows
        self._table, self._header = previous
        self._set_row_offset(0)
        return head

    def _parse_rows(self, rows: bytes, column_names: Sequence[str]) -> list[pl.DataFrame]:
        """Return `rows` as batches, and advance the row numbers past them."""
        table = self._table
        self._write_file(self._header + rows)
        table.notes = []
        batches = list(table.iter_batches(column_names, True))
        if isinstance(table, CsvSource):
            self._skipped_row_counts += table.skipped_row_counts
            if end_notes := [note for note in table.notes if note.kind is NoteKind.SOURCE]:
                self.notes += end_notes  # Another table starts below this one.
                self._input.request_stop()
        if last_numbers := [batch[ROW_NUMBER_COLUMN][-1] for batch in batches if batch.height]:
            self._set_row_offset(last_numbers[-1])
        elif isinstance(table, CsvSource):
            self._set_row_offset(table.header.first_data_index + len(rows.splitlines()))
        return batches

    def _set_row_offset(self, row_count: int) -> None:
        """Number the next rows from `row_count` + 1."""
        if isinstance(self._table, CsvSource):
            self._table.header = replace(self._table.header, first_data_index=row_count)
        else:
            self._table.first_row_number = row_count + 1


def _has_first_line(prefix: bytes) -> bool:
    return len(prefix.lstrip().splitlines()) > 1 or prefix.endswith(b"\n")


def _is_outcome(line: bytes) -> bool:
    """Return whether `line` is a label such as 1 or pass, and so is not a header."""
    return bool(match_binary_labels([line.decode().strip().lower()]))


def _is_utf8_prefix(prefix: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(prefix)
    except UnicodeError:
        return False
    return 0 not in prefix  # ASCII text in UTF-16 is also valid UTF-8.
