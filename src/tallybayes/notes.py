"""Typed notes on how the data was read. Code tests a note's `kind`, never its `text`."""

from dataclasses import dataclass
from enum import StrEnum, auto


class NoteKind(StrEnum):
    """The subject of a note."""

    SOURCE = auto()
    """How a source was opened: its encoding, sheet, header or file count."""
    COLUMNS = auto()
    """A column role that was inferred, or a suggestion for one."""
    CATEGORIES = auto()
    """The mapping from outcome labels to categories. Recoding the categories replaces it."""
    LABELS = auto()
    """Labels that were merged, or filter values that matched no row."""
    TIMES = auto()
    """How the time column was parsed."""
    DROPPED_ROWS = auto()
    """Rows or trials that were excluded from the counts."""
    ANALYSIS = auto()
    """An assumption of an analysis, or the reason that one was skipped."""


@dataclass(frozen=True)
class Note:
    """One sentence for the user, with the facts that code may depend on."""

    kind: NoteKind
    text: str
    row_count: int = 0
    """The number of rows that the note concerns, or 0 if it has no such count."""

    def __str__(self) -> str:
        return self.text
