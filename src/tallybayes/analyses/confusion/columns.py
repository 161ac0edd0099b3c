"""Resolution of the columns that hold the actual and the predicted classes."""

from dataclasses import dataclass

from tallybayes.data.labeled_rows import PairColumns, find_named_column
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import ColumnResolver
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind

_DEFAULT_NAMES = {
    "actual": (
        "actual",
        "y_true",
        "true_label",
        "truth",
        "ground_truth",
        "gold",
        "label",
        "target",
    ),
    "predicted": ("predicted", "prediction", "y_pred", "predicted_label", "pred"),
}


@dataclass(frozen=True)
class ClassColumnSelector:
    """The options `actual` and `predicted`."""

    actual: str | None
    predicted: str | None

    def select_columns(self, columns: ColumnResolver, read_options: ReadOptions) -> PairColumns:
        """Return the actual column as the first, and the predicted column as the second."""
        names, notes = [], []
        for parameter, name in ("actual", self.actual), ("predicted", self.predicted):
            if name is not None:
                names.append(columns.resolve_name(name, parameter))
            elif name := find_named_column(columns, _DEFAULT_NAMES[parameter]):
                names.append(name)
                text = f"Took column {quote_label(name)} as the {parameter} class."
                notes.append(Note(NoteKind.COLUMNS, text))
            else:
                raise InputError(
                    f"Cannot infer the {parameter} class in {columns.source_name}, whose columns "
                    f"are {format_labels(columns.names, 20)}. Give {parameter} (--{parameter}).",
                    parameter,
                )
        return PairColumns(names[0], names[1], notes=tuple(notes))


def has_confusion_columns(columns: ColumnResolver) -> bool:
    """Return whether the names of `columns` identify an actual and a predicted class."""
    return all(find_named_column(columns, names) for names in _DEFAULT_NAMES.values())
