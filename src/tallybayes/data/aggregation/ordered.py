"""Aggregation of a dataset to counts with the sequence of its rows.

The first pass finds the groups, the labels and the time format. The second pass encodes the rows:
from memory or, if `every` is above 1, from the source again, so that no row is buffered.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import polars as pl

from tallybayes.data.aggregation.batches import OUTCOME_ALIAS, TIME_ALIAS, BatchReader
from tallybayes.data.aggregation.cells import concatenate_frames
from tallybayes.data.aggregation.datasets import Dataset
from tallybayes.data.aggregation.encoders import map_values
from tallybayes.data.aggregation.unordered import AggregationResult, count_cells
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.sequences import (
    MIN_BLOCK_ROWS_PER_GROUP,
    CountSequence,
    IndexArray,
    aggregate_every_n_rows,
    concatenate_sequences,
    downcast_indices,
    sort_by_group,
    sort_by_time,
)
from tallybayes.data.parsing.datetimes import TimeFormatDetector
from tallybayes.data.sources.base import ROW_NUMBER_COLUMN


class _UnsortedTimesError(Exception):
    """The rows are not sorted by time, so they must be buffered and sorted."""


def aggregate_sequence(dataset: Dataset, every: int = 1, *, number_rows: bool = False) -> CountData:
    """Count the dataset by group, and attach its rows as `CountData.sequence`.

    Args:
        dataset: The data, whose rows must have a deterministic order.
        every: The number of a group's rows to sum into each step.
        number_rows: Add `ROW_NUMBER_COLUMN` to the sequence, so that each row can later become a
            group. Requires `every` to be 1.
    """
    reader, buffered = dataset.create_reader(include_time=True), list[pl.DataFrame]()
    detector = TimeFormatDetector(reader.roles.time or "", reader.read_options.date_format)
    batches = _iter_first_pass(reader, detector, buffered if every == 1 else None)
    retained_aliases = reader.retained_aliases if reader.read_options.counts_exposures else []
    cells = dataset.reduce_batches(reader, batches, [*reader.key_aliases, *retained_aliases])
    result = count_cells(dataset, reader, cells, split_by_time=False)
    notes = (*result.count_data.typed_notes, *detector.build_notes())
    encoder = SequenceEncoder(reader, dataset, result, detector)
    if every > 1:
        sequence = _aggregate_second_pass(reader, encoder, every, result.grouping.group_count)
    else:
        sequence = encoder.encode_rows(concatenate_frames(buffered))
        if number_rows:
            numbers = pl.int_range(1, sequence.step_count + 1, eager=True).alias(ROW_NUMBER_COLUMN)
            sequence = replace(sequence, columns=pl.DataFrame([*sequence.columns, numbers]))
        sequence = sort_by_group(sort_by_time(sequence))
    exposures = result.exposures and _attach_cell_sequence(reader, result.exposures)
    return replace(result.count_data, typed_notes=notes, sequence=sequence, exposures=exposures)


def _attach_cell_sequence(reader: BatchReader, result: AggregationResult) -> CountData:
    """Return the counts with one step per cell, to preserve the retained columns."""
    aliases = zip(reader.roles.keep, reader.retained_aliases, strict=True)
    sequence = replace(
        result.outcome_encoder.build_steps(result.cells),
        group_indices=result.grouping.group_indices,
        group_count=result.grouping.group_count,
        columns=pl.DataFrame({name: result.cells[alias] for name, alias in aliases}),
    )
    return replace(result.count_data, sequence=sort_by_group(sequence))


class SequenceEncoder:
    """Converts batches to steps, using the groups, labels and time format of the first pass."""

    def __init__(
        self,
        reader: BatchReader,
        dataset: Dataset,
        result: AggregationResult,
        detector: TimeFormatDetector,
    ) -> None:
        self._reader, self._result, self._detector = reader, result, detector
        self._roles, self._group_count = dataset.roles, result.grouping.group_count
        self._cell_groups = downcast_indices(result.grouping.group_indices, self._group_count)

    def encode_rows(self, batch: pl.DataFrame) -> CountSequence:
        """Return one step per counted row of `batch`."""
        batch = self._result.outcome_encoder.encode_batch(batch)
        return replace(
            self._result.outcome_encoder.build_steps(batch),
            group_indices=self._lookup_groups(batch),
            group_count=self._group_count,
            columns=self._select_columns(batch),
            time=self._roles.time,
        )

    @cached_property
    def _group_lookup(self) -> pl.DataFrame:
        """The distinct raw keys, with their group index."""
        cells = self._result.cells
        return cells.select(*self._reader.key_aliases, group=self._cell_groups).unique()

    def _lookup_groups(self, batch: pl.DataFrame) -> IndexArray | None:
        if not (keys := self._reader.key_aliases):
            return None
        if batch is self._result.cells:  # The first pass grouped these very rows.
            return self._cell_groups
        lookup = self._group_lookup
        if len(keys) == 1:
            group_indices = lookup["group"].cast(pl.Int64).to_numpy()
            mapped = map_values(batch[keys[0]], lookup[keys[0]], group_indices)
            return downcast_indices(mapped, self._group_count)
        raw_keys = batch.select(keys).cast(lookup.drop("group").schema)
        rows = raw_keys.join(lookup, keys, nulls_equal=True, maintain_order="left")
        return rows["group"].to_numpy()

    def _select_columns(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Return the parsed time, then the retained columns of `Dataset.roles`."""
        time = self._roles.time
        columns = {} if time is None else {time: self._detector.parse_times(batch[TIME_ALIAS])}
        for name, alias in zip(self._roles.keep, self._reader.retained_aliases, strict=False):
            columns.setdefault(name, batch[alias])
        return pl.DataFrame(columns)


def _iter_first_pass(
    reader: BatchReader, detector: TimeFormatDetector, buffered: list[pl.DataFrame] | None
) -> Iterator[pl.DataFrame]:
    """Yield the batches, while updating `detector` and appending to `buffered` if it is a list."""
    for batch in reader.iter_batches(in_order=True):
        if buffered is not None:
            buffered.append(batch)
        if reader.has_time:
            # A footer row has no outcome, and its text must not influence the time format.
            rows = batch.drop_nulls(OUTCOME_ALIAS) if OUTCOME_ALIAS in batch.columns else batch
            detector.update(rows[TIME_ALIAS])
        yield batch


def _aggregate_second_pass(
    reader: BatchReader, encoder: SequenceEncoder, every: int, group_count: int
) -> CountSequence:
    """Reread the rows and sum each `every` of them. Only unsorted times require buffering."""

    def iter_parts() -> Iterator[CountSequence]:
        min_row_count = MIN_BLOCK_ROWS_PER_GROUP * group_count
        batches = _combine_batches(reader.iter_batches(in_order=True), min_row_count)
        return map(encoder.encode_rows, batches)

    try:
        return aggregate_every_n_rows(_require_sorted_times(iter_parts()), every)
    except _UnsortedTimesError:
        sequence = concatenate_sequences(list(iter_parts()))
        return aggregate_every_n_rows([sort_by_time(sequence)], every)


def _require_sorted_times(parts: Iterable[CountSequence]) -> Iterator[CountSequence]:
    """Yield the parts, and raise `_UnsortedTimesError` when a time decreases."""
    last_time = None
    for part in parts:
        if part.time is not None and part.step_count:
            times = part.columns[part.time]
            if not times.is_sorted() or (last_time is not None and (times[:1] < last_time).any()):
                raise _UnsortedTimesError
            last_time = times[-1:]
        yield part


def _combine_batches(batches: Iterable[pl.DataFrame], min_row_count: int) -> Iterator[pl.DataFrame]:
    """Concatenate consecutive batches until each, except the last, has `min_row_count` rows."""
    pending: list[pl.DataFrame] = []
    for batch in batches:
        pending.append(batch)
        if sum(map(len, pending)) >= min_row_count:
            yield concatenate_frames(pending)
            pending = []
    if pending:
        yield concatenate_frames(pending)
