"""Groups whose label is blank. They hold data, but are never an arm or a ranked group."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tallybayes.data.model.counts import CountData
from tallybayes.display.formatting import format_count_with_noun, format_labels
from tallybayes.notes import Note, NoteKind
from tallybayes.typing import BoolArray


def find_blank_labels(rows: pl.DataFrame, label_columns: Sequence[str]) -> BoolArray:
    """Return whether all of `label_columns` are null in each row. False if there are none."""
    columns = [rows[name] for name in label_columns]
    if not (columns and all(column.has_nulls() for column in columns)):
        return np.zeros(rows.height, dtype=bool)
    return np.asarray(np.all([column.is_null().to_numpy() for column in columns], axis=0))


def drop_blank_groups(count_data: CountData, label_columns: Sequence[str]) -> CountData:
    """Remove the groups with a blank label, and add a note. `count_data` has no sequence."""
    is_blank = find_blank_labels(count_data.groups, label_columns)
    if not is_blank.any():
        return count_data
    trials = format_count_with_noun(int(count_data.counts[is_blank].sum()), "trial")
    text = f"Left out the rows with a blank {format_labels(label_columns)} ({trials})."
    return replace(
        count_data,
        groups=count_data.groups.filter(~is_blank),
        counts=count_data.counts[~is_blank],
        weights=count_data.weights and count_data.weights.map_arrays(lambda sums: sums[~is_blank]),
        typed_notes=(*count_data.typed_notes, Note(NoteKind.DROPPED_ROWS, text)),
    )
