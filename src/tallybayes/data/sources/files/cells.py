"""Rows of text cells, and the classification of cells that structure detection relies on."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.parsing.labels import is_missing_label

type Row = Sequence[str]

SAMPLE_ROW_COUNT = 200
"""The number of leading rows that delimiter and header detection examine."""

_NUMBER_OR_DATE_PATTERN = re.compile(r"[-+−]?[\d.,]*\d([eE][-+]?\d+|%)?|\d+[-/.年]\w+[-/.月]\d+.*")
_GAME_RESULT_PATTERN = re.compile(
    r"\(?(?:(?:[01½]|1/2|0?[.,]5) ?[-–:] ?(?:[01½]|1/2|0?[.,]5)|1/2|½)\)?"
)
_SCORE_PATTERN = re.compile(r"\d+ ?[-–:/] ?\d+")


class CommentRow(list[str]):
    """The fields of a comment line, which is skipped unless it has the requested column names."""


def get_cell(row: Row, index: int) -> str:
    """Return the trimmed cell at `index`, which is blank beyond the end of `row`."""
    return row[index].strip() if index < len(row) else ""


def is_numeric_cell(cell: str) -> bool:
    """Return whether `cell` is a number or a date."""
    return bool(_NUMBER_OR_DATE_PATTERN.fullmatch(cell.strip()))


def is_game_result(cell: str) -> bool:
    """Return whether `cell` is the result of a game, such as 1-0, 1/2 or 1/2-1/2."""
    return bool(_GAME_RESULT_PATTERN.fullmatch(cell.strip()))


def is_score_cell(cell: str) -> bool:
    """Return whether `cell` is a pair of numbers, such as the score 2-1 or the fraction 3/4."""
    return bool(_SCORE_PATTERN.fullmatch(cell.strip()))


def list_sorted_names(row: Row) -> list[str]:
    """Return a key that is equal for headers that differ only in letter case or column order."""
    return sorted(filter(None, map(normalize_column_name, row)))


def is_word_cell(cell: str) -> bool:
    """Return whether `cell` has a letter, and is neither a number nor a missing value."""
    return any(map(str.isalpha, cell)) and not (is_numeric_cell(cell) or is_missing_label(cell))


def is_content_row(row: Row) -> bool:
    """Return whether `row` is neither blank nor a comment."""
    return not isinstance(row, CommentRow) and any(map(str.strip, row))


def compute_filled_width(row: Row) -> int:
    """Return the number of cells up to and including the last non-blank one."""
    return next((width for width in range(len(row), 0, -1) if row[width - 1].strip()), 0)


def find_numeric_columns(rows: Sequence[Row]) -> list[int]:
    """Return the indices of the columns that have a number or a date, and no word."""
    columns = map(set, zip_longest(*rows, fillvalue=""))
    return [
        index
        for index, cells in enumerate(columns)
        if any(map(is_numeric_cell, cells)) and not any(map(is_word_cell, cells))
    ]
