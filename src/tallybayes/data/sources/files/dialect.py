"""Field splitting and delimiter detection for delimited text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from tallybayes.data.limits import MAX_LINE_BYTES
from tallybayes.data.options import ReadOptions
from tallybayes.data.sources.files.cells import CommentRow, Row, is_content_row, is_numeric_cell
from tallybayes.data.sources.files.header import (
    Header,
    detect_header_row,
    find_header_by_names,
    infer_header,
)

SINGLE_SPACE = " "
"""The delimiter of aligned columns that any run of spaces or tabs separates."""
MULTIPLE_SPACES = "  "
"""The delimiter of aligned columns that two or more spaces separate. A label may contain one."""
WHITESPACE_DELIMITERS = (SINGLE_SPACE, MULTIPLE_SPACES)

_COMMENT_PATTERN = re.compile(r"#( |#|\s*$)")
_RULE_PATTERN = re.compile(r"```\w*\s*$|[-=+|: ]*---[-=+|: ]*\s*$")  # Or a code fence.
# The prompts and status lines of psql, MySQL, sqlcmd and SQL*Plus.
_CLIENT_MESSAGE_PATTERN = re.compile(
    r"(\(\d+ rows?( affected)?\)|\d+ rows? (in set.* sec\)|selected\.)|Time: [\d.]+ ms( \(.*\))?"
    r"|Completion time: \S+|(\w+=[#>]|mysql>|SQL>)( .*;| ?))\s*$"
)
_HEADER_EVIDENCE_ROW_COUNT = 30

# In order of preference. The comma is last because it also occurs in numbers and sentences.
_DELIMITERS = ("\t", ";", "|", ",")
# Lines that are skipped only at the start of a file: `#text`, Excel's `sep=;` and blank lines.
_PREAMBLE_PATTERN = re.compile(r'#(?![,;|\t\d]|N/A)|"?sep=.?"?\s*$|\s*$')


def is_comment_line(line: str, fields: Row, delimiter: str, column_count: int) -> bool:
    """Return whether `line` is a rule or a SQL client's message, or has `#` and not a row's shape.

    Any text has the shape of a single column or of aligned columns, and a spreadsheet pads a
    comment with empty fields. In those cases a space or a second `#` marks a comment.
    """
    if not line.startswith("#"):
        return bool(_RULE_PATTERN.match(line) or _CLIENT_MESSAGE_PATTERN.match(line))
    has_other_cells = any(map(str.strip, fields[1:]))
    if len(fields) < column_count or any(map(str.strip, fields[column_count:])):
        return True
    is_shape_evidence = has_other_cells and delimiter not in WHITESPACE_DELIMITERS
    return not is_shape_evidence and bool(_COMMENT_PATTERN.match(line))


def split_fields(
    lines: Iterable[str], delimiter: str, *, strict: bool
) -> Iterator[tuple[list[str], int]]:
    """Yield each row's fields and the 1-based number of its last line.

    If `strict`, a misplaced closing quote or an unclosed quote raises `csv.Error`.
    """
    if delimiter == MULTIPLE_SPACES:
        lines, delimiter = (re.sub(r"\s{2,}", "\t", line.strip()) for line in lines), "\t"
    elif delimiter == SINGLE_SPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    elif strict:  # Accept spaces after a closing quote.
        padding_pattern = re.compile(rf'(?<=[^"]") +(?=[{delimiter}\r\n]|$)')
        lines = (padding_pattern.sub("", line) if '" ' in line else line for line in lines)
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return ((fields, reader.line_num) for fields in reader)


class DialectDetector:
    """Splits the first lines of a file by each candidate delimiter, and selects one.

    Attributes:
        rows: For each candidate delimiter, the parsed rows.
        row_end_lines: For each candidate delimiter, the 1-based number of each row's last line.
    """

    def __init__(self, lines: Sequence[str], read_options: ReadOptions) -> None:
        self._read_options = read_options
        self.rows: dict[str, list[Row]] = {}
        self.row_end_lines: dict[str, list[int]] = {}
        text = "".join(lines)
        for delimiter in (*_DELIMITERS, MULTIPLE_SPACES, SINGLE_SPACE):
            is_tab_aligned = delimiter == SINGLE_SPACE and "\t\t" in text
            if delimiter in text or delimiter == "," or is_tab_aligned:
                parsed_rows = list(split_fields(lines, delimiter, strict=False))
                end_lines = self.row_end_lines[delimiter] = [end for _, end in parsed_rows]
                first_lines = [lines[index] for index in [0, *end_lines][:-1]]
                rows = [fields for fields, _ in parsed_rows]
                self.rows[delimiter] = _mark_comments(rows, first_lines, delimiter, read_options)

    def infer_dialect(self) -> tuple[str, Header]:
        """Return the delimiter and the header that the cells alone suggest."""
        delimiter = self._select_likeliest_delimiter()
        return delimiter, infer_header(self.rows[delimiter], self._read_options)

    def find_dialect_by_names(self, names: Sequence[str]) -> tuple[str, Header] | None:
        """Return the delimiter and the header that give all of `names`, if there are any."""
        likeliest = self._select_likeliest_delimiter()
        delimiters = sorted(
            self.rows,
            key=lambda delimiter: (delimiter != likeliest, delimiter in WHITESPACE_DELIMITERS),
        )
        candidates = []
        for delimiter in delimiters:
            if header := find_header_by_names(self.rows[delimiter], names, self._read_options):
                is_multicolumn = len(header.cells) > 1
                if delimiter == likeliest and (is_multicolumn or delimiter == ","):
                    return delimiter, header
                table = self.rows[delimiter][header.first_data_index - 1 :]
                score = _compute_field_count_consistency(table) if is_multicolumn else 0
                if score or delimiter not in WHITESPACE_DELIMITERS:
                    # Two spaces may separate all values, but only some of the names.
                    width_difference = abs(len(table[-1]) - len(header.cells))
                    candidates.append(((score, -width_difference), delimiter, header))
        return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else None

    def _select_likeliest_delimiter(self) -> str:
        """Return the delimiter with the most consistent field count, or a comma for one column."""
        scores = {
            delimiter: _compute_field_count_consistency(self.rows[delimiter])
            for delimiter in _DELIMITERS
            if delimiter in self.rows
        }
        best_delimiter = max(scores, key=scores.__getitem__)
        is_tab_aligned = (  # Runs of tabs of varying length pad the columns.
            best_delimiter == "\t"
            and scores[best_delimiter] < 1
            and _compute_field_count_consistency(self.rows.get(SINGLE_SPACE, [])) == 1
        )
        if scores[best_delimiter] and not is_tab_aligned:
            return best_delimiter
        for delimiter in WHITESPACE_DELIMITERS:
            if _is_aligned_table(self.rows.get(delimiter, []), self._read_options):
                return delimiter
        return ","


def _mark_comments(
    rows: Sequence[Row], lines: Sequence[str], delimiter: str, read_options: ReadOptions
) -> list[Row]:
    """Return `rows` with each comment as a `CommentRow`. `lines` has the first line of each row."""
    preamble_count = len(list(takewhile(_PREAMBLE_PATTERN.match, lines)))
    widths = [len(row) for row in rows if is_content_row(row) and not row[0].startswith("#")]
    column_count = Counter(widths or [*map(len, filter(None, rows)), 0]).most_common(1)[0][0]
    marked_rows = [
        CommentRow(row) if row and is_comment_line(line, row, delimiter, column_count) else row
        for row, line in zip(rows, lines, strict=True)
    ]
    # A leading line with the table's shape is data, unless it is a header or is above one.
    body_keys = [row[0] for row in marked_rows[preamble_count:] if is_content_row(row)]
    # In a single column any line has the shape, so the labels below must start with `#` too.
    is_data = column_count > 1 or not widths or any(key.startswith("#") for key in body_keys)
    for index in reversed(range(preamble_count)):
        row, body = marked_rows[index], marked_rows[index + 1 :][:_HEADER_EVIDENCE_ROW_COUNT]
        if not row:
            continue
        is_data = is_data and is_content_row(row) and row[0].startswith("#")
        is_data = is_data and not any(
            detect_header_row(table, read_options)
            for table in (body, [row, *body])
            if table and is_content_row(table[0])
        )
        if not is_data:
            marked_rows[index] = CommentRow(row)
    return marked_rows


def _compute_field_count_consistency(rows: Sequence[Row]) -> float:
    """Return the fraction of rows with the modal field count, or 0 if that count is below 2."""
    frequencies = Counter(len(row) for row in rows if is_content_row(row))
    field_count, row_count = frequencies.most_common(1)[0] if frequencies else (0, 0)
    return row_count / frequencies.total() if field_count > 1 else 0


def _is_aligned_table(rows: Sequence[Row], read_options: ReadOptions) -> bool:
    """Return whether whitespace separates columns in `rows`, as opposed to words of one label."""
    rows = list(filter(is_content_row, rows))
    if _compute_field_count_consistency(rows) < 1:
        return False
    if read_options.requested_columns:
        return True
    first_field_varies = len({row[0] for row in rows}) > 1  # False for "Lottery 1", "Lottery 2".
    return first_field_varies and any(map(is_numeric_cell, rows[-1]))
