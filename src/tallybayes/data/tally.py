"""The public `Tally` class and the `tally` verb."""

import os
from dataclasses import dataclass
from typing import Any, Unpack
lazy from html import escape

import polars as pl

from tallybayes.data.loading import load_counts, load_sequence
from tallybayes.data.model.counts import CountData
from tallybayes.data.options import DataInput, DataOptions
from tallybayes.display.tables import (
    DisplayColumn,
    make_label_columns,
    make_value_column,
    render_html_table,
    render_text_table,
    wrap_sentences,
)
lazy from tallybayes.data.operations.merge import has_same_layout, merge_counts
lazy from tallybayes.data.operations.serialization import serialize_counts
lazy from tallybayes.output import save_table

_MAX_EAGER_GROUPS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Tally(CountData):
    """The count of each category in each group. Tallies can be added, saved and printed."""

    def to_serialized_table(self) -> pl.DataFrame:
        """Return `table`, with the column `role` if reading it back requires one."""
        return serialize_counts(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the table as CSV, Parquet, JSON or xlsx, according to the extension of `path`."""
        save_table(self.to_serialized_table(), path, self.source_paths)

    def to_text(self) -> str:
        """Return the table, 80 columns wide, without the notes."""
        return render_text_table(*self.build_display_table())

    def __add__(self, other: Tally) -> Tally:
        if not isinstance(other, Tally):
            return NotImplemented
        if len(self.counts) > _MAX_EAGER_GROUPS and has_same_layout(self, other):
            return _DeferredSum((self, other))
        return merge_counts(self, other)

    def __radd__(self, other: int) -> Tally:
        return self if other == 0 else NotImplemented  # sum() starts from 0.

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.to_text(), wrap_sentences(self.notes)]))

    def _repr_html_(self) -> str:
        table = render_html_table(*self.build_display_table())
        return f"<div>{table}<p><small>{escape(' '.join(self.notes))}</small></p></div>"

    def build_display_table(self) -> tuple[pl.DataFrame, list[DisplayColumn]]:
        """Return `table` and its columns for display."""
        table = self.table
        return table, [*make_label_columns(table.columns[:-1]), make_value_column("count")]


class _DeferredSum(Tally):
    """A sum that merges its operands on first use, and then becomes an ordinary `Tally`.

    Merging at each `+` would regroup the running total, which makes `sum` quadratic.
    """

    def __init__(self, operands: tuple[Tally, ...]) -> None:
        object.__setattr__(self, "_operands", operands)

    def __add__(self, other: Tally) -> Tally:
        operands = object.__getattribute__(self, "_operands")
        if not (isinstance(other, Tally) and has_same_layout(operands[0], other)):
            return Tally.__add__(self, other)
        # Merging whenever the number of groups doubles bounds the memory, in linear time overall.
        if len(operands) * len(other.counts) > len(operands[0].counts):
            return merge_counts(*operands, other)
        return _DeferredSum((*operands, other))

    def __getattribute__(self, name: str) -> Any:
        state = object.__getattribute__(self, "__dict__")
        if operands := state.get("_operands"):
            state.update(vars(merge_counts(*operands)))
            object.__setattr__(self, "__class__", Tally)
            state.pop("_operands", None)
        return object.__getattribute__(self, name)


def tally(data: DataInput, **options: Unpack[DataOptions]) -> Tally:
    """How often did each outcome come up?

    Example: tallybayes tally games.csv --outcome result --by side

    A tally is valid data for every verb, adds to another with `+`, and saves as a table that
    reads back. With `time` it keeps the order of the rows, which `track` and `changes` require.
    With `period` it has one row per period and category.
    """
    is_ordered = options.get("time") not in (None, False) and options.get("period") is None
    load = load_sequence if is_ordered else load_counts
    return Tally(**vars(load(data, options)))
