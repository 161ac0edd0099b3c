"""Locating a table in delimited text: its dialect, its header and its first data row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tallybayes.data.options import ReadOptions
from tallybayes.data.sources.files.blocks import (
    BLOCK_BYTES,
    HEAD_BLOCK_BYTES,
    iter_lines,
    iter_row_blocks,
    split_lines,
)
from tallybayes.data.sources.files.cells import (
    SAMPLE_ROW_COUNT,
    Row,
    is_content_row,
)
from tallybayes.data.sources.files.dialect import (
    DialectDetector,
)
from tallybayes.data.sources.files.header import Header, list_required_names
from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.data.sources.files.stacked_tables import find_header_candidates
from tallybayes.errors import InputError


@dataclass(frozen=True)
class TableStart:
    """The dialect and the header of a table, and where its data rows start."""

    delimiter: str
    header: Header
    sample_rows: list[Row]
    data_offset: int


def locate_table(file: LocalFile, read_options: ReadOptions) -> TableStart:
    """Find the first table that has the requested columns, or else the one at the top."""
    lines = _read_sample_lines(file, 0)
    detector = DialectDetector(lines, read_options)
    names = list_required_names(read_options, ())
    stored_names = list_required_names(read_options, file.path_columns)
    dialect = detector.find_dialect_by_names(names)
    if dialect is None and stored_names != names:
        dialect = detector.find_dialect_by_names(stored_names)
    if dialect is None and stored_names:
        for offset, line_count in _iter_header_candidates(file, stored_names):
            lower_lines = _read_sample_lines(file, offset)
            lower_detector = DialectDetector(lower_lines, read_options)
            if lower_dialect := lower_detector.find_dialect_by_names(stored_names):
                start = _build_table_start(lower_lines, lower_detector, *lower_dialect)
                header = start.header.shift_rows(line_count)
                return replace(start, header=header, data_offset=offset + start.data_offset)
    return _build_table_start(lines, detector, *(dialect or detector.infer_dialect()))


def _build_table_start(
    lines: Sequence[str], detector: DialectDetector, delimiter: str, header: Header
) -> TableStart:
    data_index = header.first_data_index
    sample_rows = list(filter(is_content_row, detector.rows[delimiter][data_index:]))
    line_count = detector.row_end_lines[delimiter][data_index - 1] if data_index else 0
    return TableStart(delimiter, header, sample_rows, len("".join(lines[:line_count]).encode()))


def _iter_header_candidates(file: LocalFile, names: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the offset and the 0-based number of each line that may head a table with `names`."""
    offset = line_count = 0
    for block, _ in iter_row_blocks(file, block_bytes=BLOCK_BYTES, has_quoting=False):
        lines = split_lines(file, block)
        for index in find_header_candidates(lines, names):
            yield offset + int(lines[:index].str.len_bytes().sum()) + index, line_count + index
        offset, line_count = offset + len(block), line_count + len(lines)


def _read_sample_lines(file: LocalFile, offset: int) -> list[str]:
    """Return `SAMPLE_ROW_COUNT` lines from `offset`. Raise `InputError` for binary data."""
    block = next(iter_row_blocks(file, offset, HEAD_BLOCK_BYTES), (b"", True))[0]
    if 4 * block.count(0) > len(block):
        raise InputError(
            f"{file.name} is not UTF-8 text. Give encoding, such as utf-16-le.",
            parameter="encoding",
        )
    return list(islice(iter_lines(file, block), SAMPLE_ROW_COUNT))
