"""The boundaries of tables that one file or sheet stacks, separated by blank or comment rows."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import override

import polars as pl

from tallybayes.data.options import DEFAULT_READ_OPTIONS
from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.parsing.labels import match_binary_labels
from tallybayes.data.sources.files.cells import (
    SAMPLE_ROW_COUNT,
    Row,
    compute_filled_width,
    find_numeric_columns,
    is_numeric_cell,
    is_word_cell,
    list_sorted_names,
)
from tallybayes.data.sources.files.header import COMMON_THIRD_OUTCOMES, Header, detect_header_row
from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError

_MAX_TITLE_ROWS = 2
_MAX_CANDIDATES = 20
_LOOKAHEAD_ROW_COUNT = 20
_MIN_ROWS_PER_CODE = 3


def find_header_candidates(lines: pl.Series, names: Sequence[str]) -> list[int]:
    """Return the indices of the `lines` that contain all `names` and closely follow a separator."""
    line = pl.first()
    is_separator = line.str.contains(r"^(#|[\s,;|]*$)")
    follows_separator = pl.any_horizontal(
        is_separator.shift(distance) for distance in range(1, _MAX_TITLE_ROWS + 2)
    )
    candidates = lines.to_frame().with_columns(index=pl.row_index()).filter(follows_separator)
    key = line.str.normalize("NFKC").str.to_lowercase()
    for word in re.findall(r"\w+", unicodedata.normalize("NFKC", " ".join(names)).lower()):
        candidates = candidates.filter(key.str.contains(word, literal=True))
    return candidates["index"].head(_MAX_CANDIDATES).to_list()


class TableEndDetector:
    """Finds the header of the next table in consecutive blocks of rows.

    That header follows a blank row and any titles. It has at least two cells and no number, no
    cell of it occurs in the same column of the table, and one of these holds:

    - It has words in the table's numeric columns.
    - It and the next row have the same width, which is less than that of any row of the table.
    - It looks like a header of the rows below it, and they share no value with the table.
    """

    def __init__(self, header: Header, read_head: Callable[[int], pl.DataFrame]) -> None:
        self._header_rows = [list_sorted_names(row) for row in header.rows]
        self._read_head = read_head
        self._ends_in_gap = False

    def find_end(self, block: pl.DataFrame, is_first: bool) -> tuple[int, int] | None:
        """Return the number of rows of `block` in the table, and the index of the next header."""
        for row_count, index in self._find_gaps(block):
            table = block[:row_count] if is_first else self._read_head(SAMPLE_ROW_COUNT)
            table_rows = _list_rows(table, SAMPLE_ROW_COUNT)
            rows = _list_rows(block[index:], _LOOKAHEAD_ROW_COUNT)
            if self._is_next_header(rows, table_rows):
                is_single_blank = index - row_count == 1 and row_count > 0
                if is_single_blank and _is_possible_outcome_row(rows, table_rows):
                    raise _make_ambiguous_row_error(rows[0])
                return row_count, index
        return None

    def _is_own_header(self, row: Row) -> bool:
        return list_sorted_names(row) in self._header_rows

    def _find_gaps(self, block: pl.DataFrame) -> list[tuple[int, int]]:
        """Return the bounds of each run of blank rows and titles that a header may follow."""
        if not (self._ends_in_gap or block.to_series().has_nulls()):
            return []
        has_one_cell = pl.all_horizontal(pl.nth(range(1, block.width)).is_null())
        starts_gap = pl.when(~has_one_cell).then(False).when(pl.first().is_null()).then(True)
        in_gap = block.select(starts_gap.forward_fill().fill_null(self._ends_in_gap)).to_series()
        starts = (in_gap & ~in_gap.shift(1, fill_value=False)).arg_true()
        ends = (in_gap.shift(1, fill_value=False) & ~in_gap).arg_true()
        gaps = pl.DataFrame({"start": starts.head(len(ends)), "end": ends})
        if self._ends_in_gap and not in_gap.first():
            gaps = pl.concat([pl.DataFrame([(0, 0)], gaps.schema, orient="row"), gaps])
        self._ends_in_gap = bool(in_gap.last())
        # Discard most candidates here, since a file may have a blank line after every row.
        is_data = pl.all().str.contains(r"^\s*[\d.,]+\s*$")
        if gaps.height > _MAX_CANDIDATES:
            is_data |= pl.all().is_not_null() & ~pl.all().is_first_distinct()
        has_data = block[gaps["end"]].select(pl.any_horizontal(is_data).fill_null(False))
        return gaps.filter(~has_data.to_series()).head(_MAX_CANDIDATES).rows()

    def _is_next_header(self, rows: Sequence[Row], table_rows: Sequence[Row]) -> bool:
        row, *body = rows
        table_rows = [item for item in table_rows if not self._is_own_header(item)]
        if not table_rows or self._is_own_header(row):
            return False
        columns = [set(cells) - {""} for cells in zip(*table_rows, strict=True)]

        def has_known_value(cells: Row) -> bool:
            return any(cell in column for cell, column in zip(cells, columns, strict=True))

        if sum(map(bool, row)) < 2 or any(map(is_numeric_cell, row)) or has_known_value(row):
            return False
        cells = [cell for index in find_numeric_columns(table_rows) if (cell := row[index])]
        if cells and all(map(is_word_cell, cells)):
            return True
        width, min_width = compute_filled_width(row), min(map(compute_filled_width, table_rows))
        if body and compute_filled_width(body[0]) == width < min_width:
            return True
        return bool(detect_header_row(rows, DEFAULT_READ_OPTIONS)) and not any(
            map(has_known_value, body)
        )


class ColumnEndDetector(TableEndDetector):
    """Finds the header of the next table in a single column, where a blank may be a missing value.

    Only the first gap that the table's own header does not follow can end the table. The header
    after it is a word that occurs once, above rows of numbers, of binary labels or of new labels.
    """

    _has_missing_values = False
    _trailing_blank_count = 0

    @override
    def find_end(self, block: pl.DataFrame, is_first: bool) -> tuple[int, int] | None:
        column, carried_count = block.to_series(), self._trailing_blank_count
        if self._has_missing_values or not (carried_count or column.has_nulls()):
            return None
        indices = column.is_not_null().arg_true().cast(pl.Int64)
        self._trailing_blank_count = block.height - 1 - (indices[-1] if len(indices) else -1)
        blank_counts = indices - indices.shift(1, fill_value=-1 - carried_count) - 1
        for index, blank_count in (
            pl.DataFrame([indices, blank_counts.alias("blanks")])
            .filter(blank_counts > 0)
            .iter_rows()
        ):
            if self._is_own_header([column[index]]) or (is_first and index == blank_count):
                continue
            self._has_missing_values, row_count = True, max(index - blank_count, 0)
            table = block[:row_count] if is_first else self._read_head(SAMPLE_ROW_COUNT)
            rows = _list_rows(block[index:], _LOOKAHEAD_ROW_COUNT)
            is_unique = (column == column[index]).sum() == 1
            if not (is_unique and self._is_next_header(rows, _list_rows(table, SAMPLE_ROW_COUNT))):
                break
            if blank_count == 1:
                raise _make_ambiguous_row_error(rows[0])
            return row_count, index
        return None

    @override
    def _is_next_header(self, rows: Sequence[Row], table_rows: Sequence[Row]) -> bool:
        cell, *body = (normalize_column_name(row[0]) for row in rows)
        table = [
            normalize_column_name(row[0]) for row in table_rows if not self._is_own_header(row)
        ]
        is_label = cell in table or cell in COMMON_THIRD_OUTCOMES or match_binary_labels([cell])
        if is_label or not is_word_cell(cell) or len(table) < 2 or len(body) < 2:
            return False
        if _is_coded_column(table) and _is_coded_column(body[:_MIN_ROWS_PER_CODE]):
            return True
        has_repeats = all(2 * len(set(cells)) <= len(cells) for cells in (table, body))
        return has_repeats and len(cell) > 1 and set(table).isdisjoint(body)


def _is_coded_column(cells: Sequence[str]) -> bool:
    return all(map(is_numeric_cell, cells)) or bool(match_binary_labels(cells))


def _make_ambiguous_row_error(row: Row) -> InputError:
    return InputError(
        f"The row {format_labels(list(filter(None, row)), 3)} follows a blank row, and may be data "
        "or the header of another table. If it is data, delete the blank row. If it is a header, "
        "add a second blank row.",
        parameter="data",
    )


def _is_possible_outcome_row(rows: Sequence[Row], table_rows: Sequence[Row]) -> bool:
    """Return whether `rows[0]` may be data that has a word in a column of coded outcomes."""
    indices = find_numeric_columns(table_rows)
    if len(indices) != 1:
        return False
    codes = {row[indices[0]] for row in table_rows} - {""}
    is_coded = match_binary_labels(codes) or _MIN_ROWS_PER_CODE * len(codes) <= len(table_rows)
    return bool(is_coded) and codes >= {row[indices[0]] for row in rows[1:]} - {""}


def _list_rows(block: pl.DataFrame, max_row_count: int) -> list[Row]:
    """Return the non-blank rows among the first `max_row_count`."""
    return list(filter(any, block.head(max_row_count).fill_null("").rows()))
