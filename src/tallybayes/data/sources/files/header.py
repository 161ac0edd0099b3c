"""Header detection: where a table starts below titles and comments, and whether it has names."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from tallybayes.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from tallybayes.data.parsing.columns import deduplicate_column_names, normalize_column_name
from tallybayes.data.parsing.labels import is_missing_label, match_binary_labels
from tallybayes.data.sources.files.cells import (
    CommentRow,
    Row,
    compute_filled_width,
    is_content_row,
    is_game_result,
    is_numeric_cell,
    is_score_cell,
    is_word_cell,
    list_sorted_names,
)
from tallybayes.data.sources.files.subheaders import (
    combine_header_rows,
    count_subheaders,
    is_lower_header_level,
)
from tallybayes.display.formatting import format_count_with_noun, format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.validation import expand_comma_lists, split_comma_list

_WIDTH_SAMPLE_ROW_COUNT = 50
_MAX_PREAMBLE_FULL_ROWS = 12
_COLUMN_POSITIONS_PATTERN = re.compile(r"\d{1,3}(,\d+)*")
# Words that decide whether a first line that recurs in a single column is a name or a label.
_COMMON_COLUMN_NAMES = {"outcome", "result", "status", "label", "answer", "response", "value"}
COMMON_THIRD_OUTCOMES = {"draw", "tie", "skip", "skipped", "error", "maybe", "unknown"}


@dataclass(frozen=True)
class Header:
    """The result of header detection."""

    cells: Row
    """The cells of the header row. Empty if the table has no header."""
    first_data_index: int
    """The 0-based index of the first row below the header."""
    notes: tuple[Note, ...] = ()
    rows: tuple[Row, ...] = ()
    """The header rows as written. A copy of one among the data is not data."""
    is_empty: bool = False
    """Whether the table has no rows, because another table follows its header."""

    def has_names(self, names: Sequence[str]) -> bool:
        """Return whether every one of `names` is a column name."""
        return _contains_names(self.cells, names)

    def shift_rows(self, row_count: int) -> Header:
        """Return the header of a table that is stacked below `row_count` other rows."""
        text = f"Passed over {format_count_with_noun(row_count, 'line')} above the table."
        notes = (Note(NoteKind.SOURCE, text, row_count), *self.notes)
        return replace(self, first_data_index=self.first_data_index + row_count, notes=notes)

    def build_column_names(self, column_count: int) -> list[str]:
        """Return `column_count` unique names. An unnamed column gets its 1-based position."""
        return deduplicate_column_names([*self.cells, *[""] * (column_count - len(self.cells))])


def list_required_names(read_options: ReadOptions, optional_names: Collection[str]) -> list[str]:
    """Return the columns that are requested by name, except `optional_names`."""
    optional_keys = set(map(normalize_column_name, optional_names))

    def is_optional(name: str) -> bool:
        return normalize_column_name(name) in optional_keys

    names = expand_comma_lists(
        read_options.requested_columns,
        lambda name: not any(map(is_optional, split_comma_list(name))),
    )
    return [
        name
        for name in names
        if not (is_optional(name) or _COLUMN_POSITIONS_PATTERN.fullmatch(name.strip()))
    ]


def find_header_by_names(
    rows: Sequence[Row], requested_names: Sequence[str], read_options: ReadOptions
) -> Header | None:
    """Return the header that has all of `requested_names`, or None if there is none."""
    if not requested_names:
        return None
    without_comments = [() if isinstance(row, CommentRow) else row for row in rows]
    # A header may be written as a comment, and a name may start with #, as in "# of games".
    for candidates in without_comments, list(map(_strip_comment_marker, rows)), rows:
        matching_indices = (
            index for index, row in enumerate(candidates) if _contains_names(row, requested_names)
        )
        if (header_index := next(matching_indices, None)) is not None:
            # The first match may be a title that contains the name: prefer a wider match below.
            width = compute_filled_width(rows[header_index])
            start = _find_table_start(rows, read_options) if header_index or width <= 2 else 0
            if (
                start > header_index
                and start in matching_indices
                and compute_filled_width(rows[start]) > width
            ):
                header_index = start
            return _build_header(rows, header_index, candidates[header_index], read_options)
    if (start := _find_table_start(rows, read_options)) == len(rows):
        return None
    header = _build_header(rows, start, rows[start], read_options)  # It may have several rows.
    return header if header.has_names(requested_names) else None


def infer_header(rows: Sequence[Row], read_options: ReadOptions) -> Header:
    """Infer the header from the cells alone, with a note if the evidence is inconclusive."""
    start = _find_table_start(rows, read_options)
    has_header = start < len(rows) and detect_header_row(rows[start:], read_options)
    if has_header is False and start < len(rows):
        has_header = _is_repeated_header(rows[start:], read_options)
    cells = () if has_header is False else rows[start]
    return _build_header(rows, start, cells, read_options, is_assumed=has_header is None)


def _is_repeated_header(rows: Sequence[Row], read_options: ReadOptions) -> bool:
    """Return whether `rows[0]` resembles data only because concatenation has repeated it.

    Raises `InputError` for a single column in which it could equally be a third label.
    """
    first_row = rows[0]
    names = list_sorted_names(first_row)
    other_rows = [row for row in rows if list_sorted_names(row) != names]
    evidence = _collect_header_evidence([first_row, *other_rows], read_options)
    if False in evidence:
        return False
    if len(first_row) > 1:
        return True in evidence
    key = normalize_column_name(first_row[0])
    if key in _COMMON_COLUMN_NAMES:
        return True
    if True not in evidence or key in COMMON_THIRD_OUTCOMES or len(key) == 1:
        return False
    raise InputError(
        f"The first line, {quote_label(first_row[0])}, recurs, and may be a repeated header or a "
        "label. If it is the header, give it as outcome. If it is a label, add a header line.",
        parameter="outcome",
    )


def _build_header(
    rows: Sequence[Row],
    start: int,
    cells: Row,
    read_options: ReadOptions,
    *,
    is_assumed: bool = False,
) -> Header:
    """Return the `Header` of a table that starts at `rows[start]`, with its notes."""
    notes = []
    if preamble_count := sum(map(is_content_row, rows[:start])):
        text = f"Passed over {format_count_with_noun(preamble_count, 'line')} above the table."
        notes.append(Note(NoteKind.SOURCE, text, preamble_count))
    if not cells:
        return Header(cells, start, tuple(notes))
    if is_assumed:
        text = f"Took {format_labels(cells, 3)} in row {start + 1} as the header."
        notes.append(Note(NoteKind.SOURCE, text))
    body_indices = [index for index in range(start + 1, len(rows)) if is_content_row(rows[index])]
    if body_indices and _is_empty_table(rows[start + 1 : body_indices[0]], rows[body_indices[0] :]):
        return Header(cells, start + 1, tuple(notes), (cells,), is_empty=True)
    content_count, header_key = len(body_indices), list_sorted_names(cells)
    body_indices = [index for index in body_indices if list_sorted_names(rows[index]) != header_key]
    header_count = 1 + content_count - len(body_indices)
    body = [rows[index] for index in body_indices]
    labels = set(expand_comma_lists(read_options.outcome_labels)) - {""}
    # Part of a header recurs only where the header does, and has no label that an option names.
    subheaders = takewhile(
        lambda row: body.count(row) <= header_count and (len(row) > 1 or row[0] not in labels),
        body[: count_subheaders(cells, body)],
    )
    subheader_count = len(list(subheaders))
    header_rows = (cells, *(rows[index] for index in body_indices[:subheader_count]))
    if subheader_count:
        lines = format_count_with_noun(subheader_count, "more line")
        examples = format_labels([cell for cell in header_rows[1] if cell.strip()], 3)
        notes.append(Note(NoteKind.SOURCE, f"Read {lines} as header: {examples}.", subheader_count))
        names = read_options.requested_columns
        cells = combine_header_rows(header_rows, [*names, *expand_comma_lists(names)])
        start = body_indices[subheader_count - 1]
    elif len(cells) == 1 and _is_possible_label(cells[0], read_options):
        return Header(cells, start + 1, tuple(notes))
    return Header(cells, start + 1, tuple(notes), header_rows)


def _is_empty_table(gap: Sequence[Row], lower_rows: Sequence[Row]) -> bool:
    """Return whether the `gap` below a header is followed by the header of another table."""
    has_separator = len(gap) > 1 and not all(isinstance(row, CommentRow) for row in gap)
    first_row = lower_rows[0]
    return (
        has_separator
        and len(first_row) > 1
        and all(map(is_word_cell, first_row))
        and detect_header_row(lower_rows, DEFAULT_READ_OPTIONS) is True
    )


def _is_possible_label(name: str, read_options: ReadOptions) -> bool:
    """Return whether the `name` of a single column may also be one of its values, as `pass` is."""
    labels = map(normalize_column_name, expand_comma_lists(read_options.outcome_labels))
    key = normalize_column_name(name)
    return (
        len(key) == 1 or key in labels or is_numeric_cell(key) or bool(match_binary_labels([key]))
    )


def _find_table_start(rows: Sequence[Row], read_options: ReadOptions) -> int:
    """Return the index of the first row of at least median width, below any metadata block."""
    content_indices = [index for index, row in enumerate(rows) if is_content_row(row)]
    if not content_indices:
        return len(rows)
    body_indices = content_indices[len(content_indices) // 2 :][:_WIDTH_SAMPLE_ROW_COUNT]
    body_widths = sorted(compute_filled_width(rows[index]) for index in body_indices)
    median_width = body_widths[(len(body_widths) - 1) // 2]
    full_indices = [
        index for index in content_indices if compute_filled_width(rows[index]) >= median_width
    ]
    previous_index = full_indices[0] - 1
    if previous_index in content_indices and compute_filled_width(rows[previous_index]) > 1:
        # A header may have fewer fields than its data rows, or end with a spanning cell.
        previous_row, first_row, *body = rows[previous_index:]
        if is_lower_header_level(previous_row, first_row, list(filter(is_content_row, body))) or (
            len(previous_row) < median_width
            and not detect_header_row([first_row, *body], read_options)
        ):
            full_indices.insert(0, previous_index)
    # A metadata block may be as wide as the table: look for a header below a blank or comment row.
    for index in full_indices[1:_MAX_PREAMBLE_FULL_ROWS]:
        follows_separator = index - 1 not in content_indices
        is_in_first_half = 2 * index < len(rows) + full_indices[0]
        if follows_separator and is_in_first_half and detect_header_row(rows[index:], read_options):
            return index
    return full_indices[0]


def detect_header_row(rows: Sequence[Row], read_options: ReadOptions) -> bool | None:
    """Return whether `rows[0]` is a header, or None if no column gives evidence."""
    first_row = rows[0]
    if list(first_row) == ["outcome"]:
        return True
    if read_options.counts and _contains_names(first_row, read_options.counts):
        return True
    evidence = _collect_header_evidence(rows, read_options)
    return True if True in evidence else False if False in evidence else None


def _collect_header_evidence(rows: Sequence[Row], read_options: ReadOptions) -> set[bool | None]:
    """Return the distinct results of `_detect_header_cell` for the cells of `rows[0]`."""
    first_row, body = rows[0], list(filter(is_content_row, rows[1:]))
    columns = [
        [row[index].strip() for row in body if index < len(row)] for index in range(len(first_row))
    ]
    if not first_row[0].strip() and columns[0][:2] == ["0", "1"]:  # An unnamed pandas index.
        return {True}
    return {
        _detect_header_cell(cell, column, read_options)
        for cell, column in zip(first_row, columns, strict=True)
    }


def _detect_header_cell(cell: str, column: list[str], read_options: ReadOptions) -> bool | None:
    """Return True if `cell` names the `column` below it, False if it is a value, else None."""
    if not cell.strip():
        return None
    values = set(map(normalize_column_name, column)) - {""}
    requested_labels = (*read_options.success, *read_options.failure, *read_options.categories)
    known_values = {*values, *map(normalize_column_name, requested_labels)}
    is_known_value = normalize_column_name(cell) in known_values
    if is_known_value or is_numeric_cell(cell) or is_missing_label(cell):
        return False
    if is_game_result(cell) or (is_score_cell(cell) and any(map(is_score_cell, values))):
        return False
    values = {value for value in values if not is_missing_label(value)}
    if match_binary_labels([cell, *values]):
        return False if values else None
    if match_binary_labels(values) or 2 * sum(map(is_numeric_cell, values)) > len(values):
        return True
    # One character above a column of single capital letters is another code, as in H, D and A.
    is_letter_column = {(len(value), value.isupper()) for value in column} == {(1, True)}
    return False if len(cell) == 1 and is_letter_column else None


def _contains_names(row: Row, names: Sequence[str]) -> bool:
    """Return whether `row` contains each of `names`, as one cell or as a comma-separated list."""
    cells = set(map(normalize_column_name, row))
    return all(
        normalize_column_name(name) in cells
        or cells.issuperset(map(normalize_column_name, split_comma_list(name)))
        for name in names
    )


def _strip_comment_marker(row: Row) -> Row:
    if not isinstance(row, CommentRow):
        return row
    return row[1:] if row[0] == "#" else [row[0].lstrip("# "), *row[1:]]
