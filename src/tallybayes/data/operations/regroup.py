"""Existing counts as input: recoded, then passed to the pipeline unless they already match."""

import math
from dataclasses import replace

import polars as pl

from tallybayes.data.aggregation.datasets import CountDataset
from tallybayes.data.aggregation.ordered import aggregate_sequence
from tallybayes.data.aggregation.unordered import ROW_GROUP_COLUMN, aggregate_counts
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.sequences import (
    aggregate_by_time,
    aggregate_every_n_rows,
    encode_single_trials,
)
from tallybayes.data.operations.recode import recode_categories
from tallybayes.data.options import ReadOptions
from tallybayes.data.sources.base import ROW_NUMBER_COLUMN
from tallybayes.errors import InputError


def regroup_counts(
    count_data: CountData,
    read_options: ReadOptions,
    *,
    by_time: bool = False,
    rows_as_groups: bool = False,
    max_time_count: int | None = None,
) -> CountData:
    """Apply the options to existing counts. See `count_input` for the parameters."""
    count_data = recode_categories(count_data, read_options)
    sequence = count_data.sequence
    has_row_numbers = sequence is not None and ROW_NUMBER_COLUMN in sequence.columns
    if sequence and has_row_numbers and rows_as_groups and read_options.by is None:
        columns = sequence.columns.drop(ROW_GROUP_COLUMN, strict=False)
        columns = columns.rename({ROW_NUMBER_COLUMN: ROW_GROUP_COLUMN})
        count_data = replace(count_data, sequence=replace(sequence, columns=columns))
        read_options = replace(read_options, by=(ROW_GROUP_COLUMN,))
    dataset = CountDataset(count_data, read_options, include_time=by_time, in_order=False)
    roles = dataset.roles
    keys = [name for name in dict.fromkeys([*roles.group_columns, roles.time]) if name is not None]
    is_time_parsed = roles.time in (None, count_data.time)
    if keys == count_data.groups.columns and is_time_parsed and not read_options.affects_rows:
        is_binned = roles.time is None or len(count_data.counts) <= (max_time_count or math.inf)
        if is_binned:
            return replace(count_data, by=roles.by)
    return aggregate_counts(dataset, by_time=by_time, max_time_count=max_time_count)


def regroup_sequence(
    count_data: CountData, read_options: ReadOptions, *, every: int = 1, sum_by_time: bool = False
) -> CountData:
    """Apply the options to existing counts, in order. See `load_sequence` for the parameters."""
    count_data = recode_categories(count_data, read_options)
    dataset = CountDataset(count_data, read_options, include_time=True, in_order=True)
    roles, original = dataset.roles, count_data.sequence
    # A sequence is sorted by group, so only times can restore the order across groups.
    merges_groups = not set(count_data.by) <= {*roles.group_columns, *roles.where}
    if roles.time is None and (original is None or merges_groups):
        raise InputError(
            "These counts have no order. Pass the original rows, or a tally that was made "
            "with time.",
            "time",
        )
    if (
        original
        and list(roles.group_columns) == count_data.groups.columns
        and roles.time == original.time
        and set(roles.keep) <= set(original.columns.columns)
        and not read_options.affects_rows
    ):
        names = dict.fromkeys([roles.time, *roles.keep])
        columns = pl.DataFrame([original.columns[name] for name in names if name is not None])
        sequence = replace(original, columns=columns)
    else:
        count_data = aggregate_sequence(dataset)
        assert count_data.sequence is not None
        sequence = count_data.sequence
    if roles.time is not None and (sum_by_time or (original is None and not roles.keep)):
        sequence = aggregate_by_time(sequence)
    if original is None and not sum_by_time:
        sequence = encode_single_trials(sequence)
    if every > 1:
        sequence = aggregate_every_n_rows([sequence], every)
    return replace(count_data, sequence=sequence)
