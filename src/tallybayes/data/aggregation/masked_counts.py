"""Counting of rows without hashing, where every key has few labels except for one of integers.

Most logs are of this kind: arms and outcomes, and perhaps an ID, a unit's hash or a time. A bit
mask selects the rows of each combination of labels, and their integers are then sorted alone.
With many integers, that takes a third of the time of merging the rows by their hashes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tallybayes.data.aggregation.batches import ROW_COUNT_ALIAS
from tallybayes.data.parsing.labels import parse_plain_integers
lazy from tallybayes.numerics.base.parallel import run_concurrently
lazy from tallybayes.numerics.base.ragged import find_run_offsets

_MAX_LABEL_COUNT = 8  # Each label costs a pass over its column.
_MAX_INLINE_BYTES = 12  # Polars stores longer text out of line, where it is slow to compare.


@dataclass
class _Combination:
    """The rows whose labels equal those of the row `template`, and their integers, if any."""

    template: pl.DataFrame
    row_count: int = 0
    integers: list[pl.Series] = field(default_factory=list)

    def build_cells(self) -> pl.DataFrame:
        """Return the distinct rows with `ROW_COUNT_ALIAS`."""
        if not self.integers:
            return self.template.hstack([pl.Series(ROW_COUNT_ALIAS, [self.row_count])])
        name = self.integers[0].name
        values = np.concatenate([part.to_numpy() for part in self.integers])
        self.integers.clear()
        if (values[1:] < values[:-1]).any():  # The times of a log are sorted already.
            values.sort()
        offsets = find_run_offsets(values)
        keys = pl.Series(name, values.take(offsets[:-1])).cast(self.template[name].dtype)
        columns = [
            keys if column.name == name else column.new_from_index(0, len(keys))
            for column in self.template
        ]
        return pl.DataFrame([*columns, pl.Series(ROW_COUNT_ALIAS, np.diff(offsets))])


class MaskedCounter:
    """Accumulates batches of rows, all of whose columns are keys."""

    def __init__(self) -> None:
        self._layout: object = None
        self._combinations: dict[str, _Combination] = {}

    @property
    def row_count(self) -> int:
        """The number of rows that were accepted since the last `flush_cells`."""
        return sum(item.row_count for item in self._combinations.values())

    def add_rows(
        self, rows: pl.DataFrame, sample: pl.DataFrame, *, is_sparse: bool
    ) -> pl.DataFrame:
        """Accept the rows that masks count faster than a group-by, and return the others.

        `is_sparse` means that the distinct rows are too many for a hash table in the CPU cache.
        """
        label_counts = {column.name: column.n_unique() for column in sample}
        integer_name = None
        # Otherwise Polars groups one or two keys faster than their integers can be sorted.
        if (is_sparse or rows.width > 2) and sum(label_counts.values()) > _MAX_LABEL_COUNT:
            integer_name = max(label_counts, key=label_counts.__getitem__)
            del label_counts[integer_name]
        layout = integer_name, rows.schema
        if (
            sum(label_counts.values()) > _MAX_LABEL_COUNT
            or (not is_sparse and any(_has_long_text(sample[name]) for name in label_counts))
            or (integer_name and not _convert_to_integers(sample[integer_name]).count())
            or (self._combinations and layout != self._layout)
        ):
            return rows
        self._layout = layout
        integers = _convert_to_integers(rows[integer_name]) if integer_name else None
        is_remaining = pl.Series([True]).new_from_index(0, rows.height)
        labels = list(map(rows.get_column, label_counts))
        is_countable = is_remaining if integers is None else integers.is_not_null()
        for mask in _split_mask(is_countable, labels):
            index = mask.arg_max() or 0
            key = repr([column.to_physical()[index] for column in labels])  # NaN equals itself.
            if key not in self._combinations:
                # Unlike a slice, a gathered row does not keep the whole batch in memory.
                template = pl.DataFrame([column[[index]] for column in rows])
                self._combinations[key] = _Combination(template)
            combination = self._combinations[key]
            combination.row_count += int(mask.sum())
            if integers is not None:
                combination.integers.append(integers.filter(mask))
            is_remaining ^= mask
        return rows.filter(is_remaining) if is_remaining.any() else rows.clear()

    def flush_cells(self) -> pl.DataFrame:
        """Return the distinct accepted rows with `ROW_COUNT_ALIAS`, and reset the counter."""
        combinations, self._combinations = self._combinations.values(), {}
        integer_count = sum(item.row_count for item in combinations if item.integers)
        functions = [item.build_cells for item in combinations]
        return pl.concat(run_concurrently(functions, integer_count))


def _has_long_text(column: pl.Series) -> bool:
    return column.dtype == pl.String and (column.str.len_bytes() > _MAX_INLINE_BYTES).any()


def _convert_to_integers(column: pl.Series) -> pl.Series:
    """Return integers that cast back to the values of `column`, or null where there are none."""
    values = column.to_physical() if column.dtype.is_temporal() else column
    return parse_plain_integers(values).shrink_dtype()


def _split_mask(mask: pl.Series, columns: Sequence[pl.Series]) -> list[pl.Series]:
    """Split `mask` by the labels of `columns`. Rows whose label exceeds the limit are omitted."""
    masks = [mask]
    for column in columns:
        label_masks: list[pl.Series] = []
        is_pending = mask
        while len(label_masks) < _MAX_LABEL_COUNT and is_pending.any():
            label_masks.append(column.eq_missing(column.slice(is_pending.arg_max() or 0, 1)))
            is_pending &= ~label_masks[-1]
        masks = [
            part for first in masks for second in label_masks if (part := first & second).any()
        ]
    return masks
