"""Conversion of the measure columns of a batch to counts by category: one encoder per layout."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, override

import numpy as np
import polars as pl

from tallybayes.data.aggregation.batches import OUTCOME_ALIAS, ROW_COUNT_ALIAS, BatchReader
from tallybayes.data.aggregation.cells import collect_aggregation
from tallybayes.data.limits import check_category_count
from tallybayes.data.model.categories import DROPPED_INDEX, CategoryMapping, build_category_mapping
from tallybayes.data.model.counts import RATE_CATEGORIES
from tallybayes.data.model.grouping import Grouping
from tallybayes.data.model.sequences import (
    CountSequence,
    IndexArray,
    downcast_indices,
    encode_one_hot,
)
from tallybayes.data.model.weights import WeightSums
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import unescape_column_name
from tallybayes.data.parsing.labels import convert_to_label_series
from tallybayes.display.formatting import format_labels
from tallybayes.typing import IntArray

_CODE_ALIAS = "code"
_TOTALS_MAPPING = CategoryMapping(
    RATE_CATEGORIES, np.arange(2), RATE_CATEGORIES, np.arange(2), is_rate=True, notes=()
)
_MAX_KEYS_COMPARISON_PATH = 6  # Up to here, one comparison per key is faster than hashing.


class OutcomeEncoder(ABC):
    """Converts batches or cells to counts by category."""

    category_mapping: CategoryMapping

    def encode_batch(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Return the rows that have a category, in the form that the other methods require."""
        return batch

    @abstractmethod
    def sum_by_group(self, cells: pl.DataFrame, grouping: Grouping) -> IntArray:
        """Return groups × categories from encoded cells."""

    @abstractmethod
    def build_steps(self, batch: pl.DataFrame) -> CountSequence:
        """Return one step per encoded row. The caller sets the groups and the columns."""

    def sum_weights(
        self, reader: BatchReader, cells: pl.DataFrame, grouping: Grouping
    ) -> WeightSums | None:
        """Return the sums of the sample weights of encoded cells, or None if there are none."""
        sums = [
            self.sum_by_group(cells.with_columns(**aliases), grouping).astype(np.float64)
            for aliases in reader.weight_aliases
        ]
        return WeightSums(*sums) if sums else None

    def _build_sequence(self, **arrays: Any) -> CountSequence:
        mapping = self.category_mapping
        return CountSequence(
            labels=mapping.labels,
            label_to_category=mapping.label_to_category,
            category_count=len(mapping.categories),
            **arrays,
        )


class OutcomeColumnEncoder(OutcomeEncoder):
    """The long layout: a column of outcome labels, with an optional weight column."""

    def __init__(
        self,
        reader: BatchReader,
        cells: pl.DataFrame,
        column_names: Sequence[str] = (),
        read_options: ReadOptions | None = None,
    ) -> None:
        """`column_names` and `read_options` replace those of `reader`, for a subset of metrics."""
        column_names = column_names or reader.roles.outcome_columns
        row_count = pl.col(ROW_COUNT_ALIAS).sum()
        query = cells.lazy().group_by(OUTCOME_ALIAS, maintain_order=True).agg(row_count)
        frequencies = collect_aggregation(query, cells.height)
        check_category_count(frequencies.height)
        if is_ordered := frequencies[OUTCOME_ALIAS].dtype == pl.Enum:
            frequencies = frequencies.sort(OUTCOME_ALIAS)
        self._raw_values = frequencies[OUTCOME_ALIAS]
        raw_labels = convert_to_label_series(self._raw_values).to_list()
        row_counts = dict.fromkeys(raw_labels, 0)  # Null, NaN and "" have the same label.
        for label, count in zip(raw_labels, frequencies[ROW_COUNT_ALIAS].to_list(), strict=True):
            row_counts[label] += count
        noun = "columns" if len(column_names) > 1 else "column"
        description = f"{noun} {format_labels(column_names)} of {reader.name}"
        self.category_mapping = build_category_mapping(
            row_counts,
            read_options or reader.read_options,
            description,
            is_ordered=is_ordered,
            column_name=column_names[0],
        )
        codes = dict(zip(row_counts, self.category_mapping.raw_to_label, strict=True))
        self._codes = np.array([codes[label] for label in raw_labels])
        self._weight_alias = next(iter(reader.count_aliases), None)

    def compute_codes(self, batch: pl.DataFrame) -> IndexArray:
        """Return the label index of each row, or `DROPPED_INDEX`."""
        return map_values(batch[OUTCOME_ALIAS], self._raw_values, self._codes)

    @override
    def encode_batch(self, batch: pl.DataFrame) -> pl.DataFrame:
        codes = self.compute_codes(batch)
        is_counted = codes != DROPPED_INDEX
        batch = batch.hstack([pl.Series(_CODE_ALIAS, codes)])
        return batch if is_counted.all() else batch.filter(is_counted)

    @override
    def sum_by_group(self, cells: pl.DataFrame, grouping: Grouping) -> IntArray:
        mapping = self.category_mapping
        category_indices = mapping.label_to_category[cells[_CODE_ALIAS].to_numpy()]
        weights = cells[self._weight_alias or ROW_COUNT_ALIAS].to_numpy()
        return grouping.cross_tabulate(category_indices, len(mapping.categories), weights)

    @override
    def build_steps(self, batch: pl.DataFrame) -> CountSequence:
        mapping, codes = self.category_mapping, batch[_CODE_ALIAS].to_numpy()
        if self._weight_alias is None:
            return self._build_sequence(codes=downcast_indices(codes, len(mapping.labels)))
        weights = batch[self._weight_alias].to_numpy()
        counts = encode_one_hot(mapping.label_to_category[codes], len(mapping.categories), weights)
        return self._build_sequence(counts=counts)


class CountColumnsEncoder(OutcomeEncoder):
    """The totals layout and the wide layout: one count column per raw label."""

    def __init__(self, reader: BatchReader) -> None:
        self._count_aliases = reader.count_aliases
        if reader.roles.total_roles:
            self.category_mapping = _TOTALS_MAPPING
        else:
            row_counts = dict.fromkeys(map(unescape_column_name, reader.roles.count_columns), 0)
            self.category_mapping = build_category_mapping(
                row_counts, reader.read_options, "the columns of counts", is_normalized=True
            )

    @override
    def sum_by_group(self, cells: pl.DataFrame, grouping: Grouping) -> IntArray:
        counts = grouping.sum_by_group(cells.select(self._count_aliases).to_numpy())
        return self.category_mapping.sum_by_category(counts)

    @override
    def build_steps(self, batch: pl.DataFrame) -> CountSequence:
        counts = batch.select(self._count_aliases).to_numpy()
        return self._build_sequence(counts=self.category_mapping.sum_by_category(counts))


class ExposureEncoder(OutcomeEncoder):
    """Counts every trial as a success, including those with a missing or an excluded outcome."""

    def __init__(self, reader: BatchReader) -> None:
        self.category_mapping = _TOTALS_MAPPING
        # A row of flags is a unit even if it reaches no step of the funnel.
        self._count_aliases = [] if reader.roles.has_flags else reader.count_aliases

    @override
    def sum_by_group(self, cells: pl.DataFrame, grouping: Grouping) -> IntArray:
        return grouping.sum_by_group(self._count_trials(cells))

    @override
    def sum_weights(self, reader: BatchReader, cells: pl.DataFrame, grouping: Grouping) -> None:
        return None

    @override
    def build_steps(self, batch: pl.DataFrame) -> CountSequence:
        return self._build_sequence(counts=self._count_trials(batch))

    def _count_trials(self, batch: pl.DataFrame) -> IntArray:
        counts = np.zeros((batch.height, 2), dtype=np.int64)
        for alias in self._count_aliases or [ROW_COUNT_ALIAS]:
            counts[:, 0] += batch[alias].to_numpy() if alias in batch.columns else 1
        return counts


def map_values(column: pl.Series, keys: pl.Series, values: IntArray) -> IndexArray:
    """Replace each element of `column`, which must be in `keys`, with its value (-1 or more)."""
    column = column.cast(keys.dtype)
    if len(keys) > _MAX_KEYS_COMPARISON_PATH or values.max() >= np.iinfo(np.int8).max:
        return column.replace_strict(keys, pl.Series(values)).to_numpy()
    mapped = np.full(len(column), values[0], dtype=np.int8)
    for index in range(1, len(keys)):
        is_match = column.eq_missing(keys[index : index + 1]).to_numpy()
        mapped += is_match * np.int8(values[index] - values[0])
    return mapped
