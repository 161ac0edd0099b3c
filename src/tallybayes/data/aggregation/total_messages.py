"""The errors and the notes about total rows."""

from tallybayes.data.sources.base import Source
from tallybayes.display.formatting import format_count_with_noun, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind


def describe_row(source: Source, row_number: int, column: str | None, label: str) -> str:
    """Return the location of a row and its label, to start an error message."""
    location = f"In {source.name}, row {row_number:,}"
    if column is None:
        return location
    return f"{location}, where {quote_label(column)} is {quote_label(label) if label else 'blank'}"


def make_doubt_error(row_description: str, row_count: int) -> InputError:
    """Return the error for `row_count` rows that may be totals, of which one is described."""
    others = format_count_with_noun(row_count - 1, "similar row")
    subject = f"this row and {others} may be totals" if row_count > 1 else "this row may be a total"
    return InputError(
        f"{row_description}: {subject} of other rows, but the counts do not confirm it. Give "
        'totals="drop" (--totals drop) to exclude such rows, or totals="keep" (--totals keep) to '
        "count them, or select the rows with where.",
        "totals",
    )


def make_unlabeled_total_error(row_description: str, detail_row_count: int) -> InputError:
    """Return the error for a row with an ordinary label that is the sum of the others."""
    return InputError(
        f"{row_description}: this row is the exact sum of the other {detail_row_count:,} rows, so "
        'it may be their total, or a coincidence. Give totals="drop" (--totals drop) to exclude '
        'it, or totals="keep" (--totals keep) to count it.',
        "totals",
    )


def make_named_totals_error(row_description: str, evidence: str) -> InputError:
    """Return the error for a table that has several levels of rows."""
    return InputError(
        f"{row_description}: {evidence}, so the table seems to include totals under ordinary "
        'labels. Select one level of rows with where (--where), or give totals="keep" (--totals '
        "keep) to count every row.",
        "where",
    )


def make_coincidence_note(row_description: str, detail_row_count: int) -> Note:
    """Return the note for a counted row that is the sum of the others."""
    return Note(
        NoteKind.LABELS,
        f"{row_description}: counted this row, although it is the sum of the other "
        f'{detail_row_count:,} rows. If it is their total, give totals="drop" (--totals drop).',
    )


def make_total_rows_note(source: Source, row_count: int, first_row_number: int) -> Note:
    """Return the note for `row_count` dropped total rows."""
    text = f"Left out {row_count:,} rows of {source.name} with totals of the other rows."
    if row_count == 1:
        location = f"row {first_row_number:,} of {source.name}"
        text = f"Left out {location}, which is the total of the other rows."
    return Note(NoteKind.DROPPED_ROWS, text, row_count)
