"""Notes on the data that an analysis excludes."""

from tallybayes.display.formatting import format_count_with_noun
from tallybayes.notes import Note, NoteKind


def make_exclusion_notes(count: int, noun: str, reason: str) -> tuple[Note, ...]:
    """Return a note on `count` excluded trials, clusters or items, or no note if `count` is 0."""
    if not count:
        return ()
    return (
        Note(NoteKind.DROPPED_ROWS, f"Left out {format_count_with_noun(count, noun)} {reason}."),
    )
