"""Aggregation of a dataset to counts by group and category, without the order of the rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl

from tallybayes.data.aggregation.batches import ROW_COUNT_ALIAS, TIME_ALIAS, BatchReader
from tallybayes.data.aggregation.cells import concatenate_frames
from tallybayes.data.aggregation.datasets import Dataset
from tallybayes.data.aggregation.encoders import ExposureEncoder, OutcomeEncoder
from tallybayes.data.aggregation.time_bins import TimeBinner
from tallybayes.data.limits import check_group_count
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.grouping import Grouping
from tallybayes.data.sources.base import ROW_NUMBER_COLUMN
from tallybayes.data.sources.frequency_column import suggest_weight_column
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
lazy from tallybayes.data.parsing.datetimes import parse_time_column

ROW_GROUP_COLUMN = "row"
"""The group column, numbered from 1, when each row of a table is a group."""
_ROW_GROUPS_NOTE = Note(NoteKind.COLUMNS, "Took each row as a group. Give by to name the groups.")


class AggregationResult(NamedTuple):
    """The counts, the encoder of their outcomes, the counted cells and the groups of the cells."""

    count_data: CountData
    outcome_encoder: OutcomeEncoder
    cells: pl.DataFrame
    grouping: Grouping
    exposures: AggregationResult | None = None
    """The source of `count_data.exposures`."""


def aggregate_counts(
    dataset: Dataset, *, by_time: bool = False, max_time_count: int | None = None
) -> CountData:
    """Count the dataset by group and, if `by_time` and there is a time column, by time.

    Unless a period is given, times are truncated until at most `max_time_count` are distinct.
    """
    binner, time, read_options = None, dataset.roles.time, dataset.read_options
    if by_time and time and max_time_count and not read_options.period:
        binner = TimeBinner(time, read_options.date_format, max_time_count)
        dataset.enable_time_truncation(binner)
    reader = dataset.create_reader(include_time=by_time)
    keys = [*reader.key_aliases, TIME_ALIAS] if reader.has_time else reader.key_aliases
    reduce = partial(dataset.reduce_batches, reader, keys=keys)
    if binner:
        cells = binner.reduce_batches(reader, reduce)
    else:
        cells = reduce(reader.iter_batches(in_order=False))
    result = count_cells(dataset, reader, cells, split_by_time=reader.has_time, binner=binner)
    return result.count_data


def aggregate_rows_as_groups(dataset: Dataset, *, by_time: bool = False) -> CountData:
    """Count a table of totals or a wide table that has no `by`, with one group per row."""
    reader = dataset.create_reader(include_time=by_time)
    if reader.roles.metrics:
        option = "funnel" if reader.roles.is_funnel else "several successes"
        raise InputError(f"With {option}, the rows are not groups. Give by to name them.", "by")
    if not reader.sources[0].is_ordered:
        raise InputError("This engine's rows have no order to number them by. Give by.", "by")
    batches, row_count = [], 0
    for batch in reader.iter_batches(in_order=True):
        batches.append(batch)
        check_group_count(row_count := row_count + batch.height)
    cells = concatenate_frames(batches).with_columns(
        pl.int_range(1, pl.len() + 1).alias(ROW_NUMBER_COLUMN), pl.lit(1).alias(ROW_COUNT_ALIAS)
    )
    reader.key_aliases = [ROW_NUMBER_COLUMN, *reader.key_aliases]
    reader.roles = replace(reader.roles, by=(ROW_GROUP_COLUMN,))
    reader.notes.append(_ROW_GROUPS_NOTE)
    return count_cells(dataset, reader, cells, split_by_time=reader.has_time).count_data


def count_cells(
    dataset: Dataset,
    reader: BatchReader,
    cells: pl.DataFrame,
    *,
    split_by_time: bool,
    binner: TimeBinner | None = None,
) -> AggregationResult:
    """Encode the outcomes of `cells`, and sum them by group and, if `split_by_time`, by time."""
    encoder = dataset.create_encoder(reader, cells)
    result = _sum_cells(dataset, reader, encoder, cells, split_by_time=split_by_time, binner=binner)
    if not reader.read_options.counts_exposures or reader.has_untimed_rows:
        return result
    exposures = _sum_cells(dataset, reader, ExposureEncoder(reader), cells)
    count_data = replace(result.count_data, exposures=exposures.count_data)
    return result._replace(count_data=count_data, exposures=exposures)


def _sum_cells(
    dataset: Dataset,
    reader: BatchReader,
    encoder: OutcomeEncoder,
    cells: pl.DataFrame,
    *,
    split_by_time: bool = False,
    binner: TimeBinner | None = None,
) -> AggregationResult:
    roles = reader.roles
    mapping, notes = encoder.category_mapping, list[Note]()
    cells = encoder.encode_batch(cells)
    if cells.is_empty():
        reason = " ".join(note.text for note in mapping.notes)
        raise InputError(f"There are no usable rows in {reader.name}. {reason}")
    aliases = zip(reader.key_aliases, roles.group_columns, strict=True)
    keys = {name: cells[alias].alias(name) for alias, name in aliases}
    time = roles.time if split_by_time else None
    if time is not None:
        times = cells[TIME_ALIAS].alias(time)
        keys[time], notes = parse_time_column(times, reader.read_options.date_format)
        if binner:
            keys[time] = binner.bin_times(keys[time])
            notes += binner.build_notes()
    grouping = dataset.group_cells(cells, pl.DataFrame(keys))
    counts = encoder.sum_by_group(cells, grouping)
    if roles.outcome is not None and not roles.count_columns:
        has_unique_outcomes = not keys and cells.height > 2 and (cells[ROW_COUNT_ALIAS] == 1).all()
        notes += suggest_weight_column(reader.sources[0], roles, has_unique_outcomes)
    count_data = CountData(
        grouping.groups,
        mapping.categories,
        counts,
        mapping.is_rate,
        typed_notes=(*mapping.notes, *grouping.notes, *notes, *reader.notes),
        preserves_input_order=dataset.preserves_input_order,
        source_paths=dataset.source_paths,
        by=roles.by,
        time=time,
        roles=dataset.original_roles,
        has_metrics=roles.has_metric_column,
        weights=encoder.sum_weights(reader, cells, grouping),
    )
    return AggregationResult(count_data, encoder, cells, grouping)
