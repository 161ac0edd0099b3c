"""Extra header rows: units, and the lower levels of a header whose cells span several columns."""

import re
from collections.abc import Collection, Sequence

from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.parsing.labels import match_binary_labels
from tallybayes.data.sources.files.cells import (
    Row,
    compute_filled_width,
    find_numeric_columns,
    get_cell,
    is_game_result,
    is_numeric_cell,
    is_word_cell,
)

MAX_SUBHEADER_ROWS = 4

_BRACKETED_PATTERN = re.compile(r"\(.*\)|\[.*\]")
_UNIT_PATTERN = re.compile(
    r"\(.*\)|\[.*\]|(?!\d+/\d+$)\w+/\w+|[01]/[01]|[%#$€£¥人件回]|n|counts?|number|percent|units?|bool(ean)?|int(eger)?"
    r"|binary|flag|numeric|[mµkc]?[smg]|sec|min",
    re.IGNORECASE,
)
_YEAR_PATTERN = re.compile(r"(19|20)\d\d")
_SURVEY_MONKEY_CELLS = {"Response", "Open-Ended Response"}


def count_subheaders(header: Row, rows: Sequence[Row]) -> int:
    """Return the number of leading `rows` that continue `header`."""
    if len(rows) > 1 and get_cell(rows[1], 0).startswith('{"ImportId"'):  # Qualtrics.
        return 2
    level_count = 0
    for index, row in enumerate(rows[:MAX_SUBHEADER_ROWS]):
        body = rows[index + 1 :]
        if index == level_count and is_lower_header_level(header, row, body):
            level_count += 1
        elif not (
            _is_units_row(row, body)
            or _is_description_row(header, row, body)
            or _is_index_name_row([header, *rows[:index]], row)
        ):
            return index
    return min(len(rows), MAX_SUBHEADER_ROWS)


def is_lower_header_level(header: Row, row: Row, body: Sequence[Row]) -> bool:
    """Return whether `row` has no key, and names the columns that a cell of `header` spans."""
    cells = [cell.strip() for cell in row]
    if not cells or cells[0] not in ("", get_cell(header, 0)) or not body:
        return False
    if not cells[0] and not _SURVEY_MONKEY_CELLS.isdisjoint(cells):
        return True
    if any(is_numeric_cell(cell) and not _YEAR_PATTERN.fullmatch(cell) for cell in cells):
        return False
    if not get_cell(body[-1], 0) and not get_cell(body[len(body) // 2], 0):
        return False  # The first column is not a key, so its blank cell is no evidence.
    top_cells = [get_cell(header, index) for index in range(len(cells))]
    spanned_indices = [
        index
        for index in range(2, len(cells))
        if cells[index]
        and any(top_cells[1:index])
        and top_cells[index] in ("", top_cells[index - 1])
    ]
    return bool(spanned_indices) and not _has_recurring_cell(row, body[MAX_SUBHEADER_ROWS - 2 :])


def combine_header_rows(header_rows: Sequence[Row], requested_names: Collection[str]) -> list[str]:
    """Return one name per column of a header that has several rows.

    A column answers to its cell in any row, and to its levels joined by spaces. The name is the
    first of these that is requested, or else the topmost cell.
    """
    requested_keys = set(map(normalize_column_name, requested_names))
    names, spanning_cell = [], ""
    for index in range(max(map(len, header_rows))):
        top_cell, *lower_cells = (get_cell(row, index) for row in header_rows)
        top_cell = "" if top_cell == spanning_cell else top_cell  # A merged cell repeats.
        spanning_cell = top_cell or spanning_cell
        levels = list(dict.fromkeys(filter(None, [spanning_cell, *lower_cells])))
        joined_names = [" ".join(levels[:count]) for count in range(2, len(levels) + 1)]
        candidates = list(filter(None, [top_cell, *joined_names, *lower_cells])) or [""]
        matches = (name for name in candidates if normalize_column_name(name) in requested_keys)
        names.append(next(matches, candidates[0]))
    return names


def _is_description_row(header: Row, row: Row, body: Sequence[Row]) -> bool:
    """Return whether `row` adds spaces to a column name, as Qualtrics does in `Start Date`."""
    pairs = zip(map(normalize_column_name, header), map(normalize_column_name, row), strict=False)
    has_spaced_name = any(" " in cell and cell.replace(" ", "") == name for name, cell in pairs)
    return has_spaced_name and len(row) > 1 and not _has_recurring_cell(row, body)


def _is_index_name_row(upper_rows: Sequence[Row], row: Row) -> bool:
    """Return whether `row` names only the key columns that several `upper_rows` leave unnamed.

    pandas writes such a row for a frame whose columns have several levels.
    """
    key_count = compute_filled_width(row)
    return (
        len(upper_rows) > 1
        and key_count < compute_filled_width(upper_rows[-1])
        and all(map(is_word_cell, row[:key_count]))
        and not any(cell.strip() for upper_row in upper_rows for cell in upper_row[:key_count])
    )


def _is_units_row(row: Row, body: Sequence[Row]) -> bool:
    """Return whether `row` has no number, and has units or words above numeric columns."""
    cells, body = [cell.strip() for cell in row], [other for other in body if other != row]
    if not any(cells) or not body or any(map(is_numeric_cell, cells)):
        return False
    if any(map(is_game_result, cells)) or _has_recurring_cell(row, body):
        return False
    if all(map(_BRACKETED_PATTERN.fullmatch, filter(None, cells))):
        return not any(_BRACKETED_PATTERN.fullmatch(cell) for other in body for cell in other)
    if all(cell in ("", "-") or _UNIT_PATTERN.fullmatch(cell) for cell in cells) and "-" in cells:
        return bool(find_numeric_columns(body))  # A dash marks a column that has no unit.
    if any(_is_label_legend(cell, index, body) for index, cell in enumerate(cells)):
        return True
    numeric_cells = [get_cell(row, index) for index in find_numeric_columns(body)]
    return any(map(_UNIT_PATTERN.fullmatch, numeric_cells)) or (
        sum(map(is_word_cell, numeric_cells)) > 1
    )


def _is_label_legend(cell: str, index: int, body: Sequence[Row]) -> bool:
    """Return whether `cell` lists both labels of the binary column `index`, as `pass/fail` does."""
    if len(words := set(re.findall(r"\w+", cell.lower()))) < 2:
        return False
    labels = match_binary_labels({get_cell(row, index) for row in body} - {""})
    return labels is not None and words.issuperset(labels)


def _has_recurring_cell(row: Row, body: Sequence[Row]) -> bool:
    """Return whether a cell of `row` occurs in the same column of a different row of `body`."""
    return any(
        cell.strip() and get_cell(other, index) == cell.strip()
        for other in body
        if other != row
        for index, cell in enumerate(row)
    )
