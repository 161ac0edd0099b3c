"""Aggregation of an unbounded source, one batch at a time.

The cells of all rows so far are retained, and the groups and categories are derived from them anew
after each batch. Labels therefore merge as in a file, and memory follows the number of cells.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import override

import numpy as np
import polars as pl

from tallybayes.data.aggregation.batches import OUTCOME_ALIAS, TIME_ALIAS, BatchReader
from tallybayes.data.aggregation.cells import concatenate_frames
from tallybayes.data.aggregation.datasets import TableDataset
from tallybayes.data.aggregation.ordered import SequenceEncoder
from tallybayes.data.aggregation.total_messages import describe_row
from tallybayes.data.aggregation.total_rows import select_label_columns
from tallybayes.data.aggregation.unordered import AggregationResult, count_cells
from tallybayes.data.model.categories import make_dropped_rows_notes
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.sequences import CountSequence
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.datetimes import TimeFormatDetector
from tallybayes.data.parsing.labels import convert_to_label_series, is_missing_label
from tallybayes.data.parsing.total_labels import LabelKind, classify_labels
from tallybayes.data.sources.base import ROW_NUMBER_COLUMN, Source
from tallybayes.data.sources.schema_inference import infer_column_roles
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.typing import IntArray

_MAX_PENDING_ROWS = 10_000
"""The most rows that wait for their labels to determine the categories."""
_TOTAL_OUTCOME_PATTERN = r"^\s*(?:[2-9]|\d\d)"  # A number other than 0 and 1.


@dataclass(frozen=True)
class Increment:
    """The steps of the newest rows.

    Attributes:
        count_data: The counts of all rows so far.
        steps: The new steps in order of arrival, with the groups and categories of `count_data`.
        group_map: The index in `count_data` of each group of the previous increment.
        category_map: Likewise for each category.
    """

    count_data: CountData
    steps: CountSequence
    group_map: IntArray
    category_map: IntArray


class _LabeledTotalFilter(Source):
    """A source without the rows that are labelled as totals.

    A file's total rows are confirmed by summing all its rows, which a stream cannot do.
    """

    def __init__(self, source: Source, read_options: ReadOptions) -> None:
        super().__init__(source.name, source.columns.names)
        self._source, self.notes, self._totals = source, source.notes, read_options.totals
        self._roles = roles = infer_column_roles(source, read_options)
        self._label_columns = select_label_columns(source, roles, roles.where)

    @override
    def read_head(self, row_count: int) -> pl.DataFrame:
        return self._source.read_head(row_count)

    @override
    def select_scalar_columns(self, column_names: Sequence[str]) -> list[str]:
        return self._source.select_scalar_columns(column_names)

    @override
    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        names, dropped_count = list(dict.fromkeys([*column_names, *self._label_columns])), 0
        for batch in self._source.iter_batches(names, True):
            for name in self._label_columns:
                is_total = classify_labels(batch[name]) == LabelKind.TOTAL.value
                if is_total.any() and self._roles.outcome and not self._roles.count_columns:
                    outcomes = batch[self._roles.outcome].fill_null("")
                    is_total &= outcomes.str.contains(_TOTAL_OUTCOME_PATTERN)
                if not (totals := batch.filter(is_total)).height:
                    continue
                if self._totals != "drop":
                    row = describe_row(self, totals[ROW_NUMBER_COLUMN][0], name, totals[name][0])
                    raise InputError(
                        f"{row}: this row may be a total of other rows. Give "
                        'totals="drop" (--totals drop) to exclude such rows, or totals="keep" '
                        "(--totals keep) to count them.",
                        "totals",
                    )
                batch, dropped_count = batch.filter(~is_total), dropped_count + totals.height
            yield batch if with_row_numbers else batch.drop(ROW_NUMBER_COLUMN)
        self.notes += make_dropped_rows_notes(dropped_count, "with totals of the other rows")


class IncrementalAggregator:
    """Converts the batches of a source that can be read only once to `Increment`s.

    Attributes:
        label_error: The error that a file with the rows so far would give, because a label of
            `success` or `failure` has not occurred. In a stream it may yet occur.
    """

    def __init__(self, source: Source, read_options: ReadOptions) -> None:
        if read_options.totals != "keep":
            source = _LabeledTotalFilter(source, read_options)
        self._dataset = TableDataset([source], replace(read_options, totals="keep"))
        roles = self._dataset.roles
        if roles.metrics or roles.sample_weight:
            raise InputError(
                "A stream takes one unweighted metric. Omit funnel and sample_weight, and give "
                "one column as outcome or successes."
            )
        self._reader = self._dataset.create_reader(include_time=True)
        self._detector = TimeFormatDetector(roles.time or "", read_options.date_format)
        self._previous: AggregationResult | None = None
        self._last_time: pl.Series | None = None
        self.label_error: InputError | None = None

    @property
    def notes(self) -> tuple[Note, ...]:
        """The notes so far. The counts of skipped rows are added when the source ends."""
        assert self._previous is not None
        notes = [*self._previous.count_data.typed_notes, *self._detector.build_notes()]
        if self.label_error:
            notes.append(Note(NoteKind.LABELS, f"So far: {self.label_error}"))
        notes += [*self._reader.sources[0].notes, *self._reader.roles.notes, *self._reader.notes]
        return tuple(dict.fromkeys(notes))

    def iter_increments(self) -> Iterator[Increment]:
        """Yield an increment for each batch, once the labels determine the categories."""
        reader, pending = self._reader, list[pl.DataFrame]()
        cells: list[pl.DataFrame] = []
        error = None
        for batch in reader.iter_batches(in_order=True):
            pending.append(batch)
            new_cells = self._dataset.reduce_batches(reader, [batch], reader.key_aliases)
            cells = [self._dataset.reduce_batches(reader, [*cells, new_cells], reader.key_aliases)]
            try:
                result = self._count_cells(cells[0])
            except InputError as new_error:
                error = new_error
                is_final = error.parameter == "categories" or self._previous is not None
                if is_final or sum(map(len, pending)) > _MAX_PENDING_ROWS:
                    raise
                continue
            yield self._build_increment(result, concatenate_frames(pending))
            pending, error = [], None
        if error:
            raise error

    def _count_cells(self, cells: pl.DataFrame) -> AggregationResult:
        """Count `cells`. Raise `InputError` unless they have at least two categories."""
        reader, options = self._reader, self._reader.read_options
        try:
            result = count_cells(self._dataset, reader, cells, split_by_time=False)
            self.label_error = None
        except InputError as error:
            if OUTCOME_ALIAS not in cells.columns or bool(options.success) == bool(options.failure):
                raise
            result, self.label_error = self._count_as_complement(cells, error), error
        if len(categories := result.count_data.categories) < 2:
            raise InputError(
                f"The only outcome in {reader.name} is {format_labels(categories)}. Give success "
                "to count that outcome, or categories to list every possible outcome.",
                "success",
            )
        return result

    def _count_as_complement(self, cells: pl.DataFrame, error: InputError) -> AggregationResult:
        """Count every label as the opposite of `success` or `failure`, or else raise `error`."""
        options = self._reader.read_options
        labels = convert_to_label_series(cells[OUTCOME_ALIAS].unique(maintain_order=True))
        observed = tuple(label for label in labels if not is_missing_label(label))
        options = replace(
            options, success=options.success or observed, failure=options.failure or observed
        )
        reader = BatchReader(self._reader.sources, [self._reader.roles], options, include_time=True)
        with suppress(InputError):
            return count_cells(self._dataset, reader, cells, split_by_time=False)
        raise error

    def _build_increment(self, result: AggregationResult, rows: pl.DataFrame) -> Increment:
        count_data, previous = result.count_data, self._previous or result
        if self._reader.has_time:
            self._detector.update(result.outcome_encoder.encode_batch(rows)[TIME_ALIAS])
            self._detector.build_notes()  # Raises if the format is ambiguous.
        encoder = SequenceEncoder(self._reader, self._dataset, result, self._detector)
        steps = encoder.encode_rows(rows)
        self._check_time_order(steps)
        category_map = _map_categories(previous.count_data, count_data, self._reader.name)
        group_map = np.zeros(previous.grouping.group_count, np.int64)
        if keys := self._reader.key_aliases:
            new_groups = result.cells.select(*keys, group=result.grouping.group_indices).unique()
            old_cells = previous.cells.select(keys)
            joined = old_cells.join(new_groups, keys, nulls_equal=True, maintain_order="left")
            group_map[previous.grouping.group_indices] = joined["group"].to_numpy()
        self._previous = result
        return Increment(count_data, steps, group_map, category_map)

    def _check_time_order(self, steps: CountSequence) -> None:
        if steps.time is None or not steps.step_count:
            return
        times = steps.columns[steps.time]
        last_time, self._last_time = self._last_time, times[-1:]
        if not times.is_sorted() or (last_time is not None and (times[:1] < last_time).any()):
            raise InputError(
                f"The times in column {quote_label(steps.time)} decrease, but follow cannot sort "
                "rows. To take them in order of arrival, give the column as keep instead of time.",
                "time",
            )


def _map_categories(old: CountData, new: CountData, source_name: str) -> IntArray:
    """Return the new index of each old category, unless new labels changed what is estimated."""
    if old.is_rate and new.is_rate:
        return np.arange(2)
    # The most frequent spelling of a label is the canonical one, and it may change.
    indices = {label.lower(): index for index, label in enumerate(new.categories)}
    indices |= {label: index for index, label in enumerate(new.categories)}
    new_indices = [indices.get(label, indices.get(label.lower())) for label in old.categories]
    if old.is_rate or new.is_rate or None in new_indices:
        raise InputError(
            f"The outcomes in {source_name} were read as {format_labels(old.categories)}, but are "
            f"now {format_labels(new.categories)}. Give success, or categories to list every "
            "possible outcome.",
            "success",
        )
    return np.array(new_indices)
