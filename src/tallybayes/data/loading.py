"""The entry points through which the verbs convert any input to `CountData`."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import numpy as np

from tallybayes.data.caching import cache_loads
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.sequences import CountSequence
from tallybayes.data.options import (
    DEFAULT_READ_OPTIONS,
    DataInput,
    DataOptions,
    ReadOptions,
    validate_data_options,
)
from tallybayes.data.sources.arrays import count_array
from tallybayes.data.sources.base import PolarsSource, Source
from tallybayes.data.sources.dispatch import normalize_input, open_sources
from tallybayes.errors import InputError
from tallybayes.notes import NoteKind
from tallybayes.validation import validate_integer
lazy from tallybayes.data.aggregation.clusters import aggregate_table_rows
lazy from tallybayes.data.aggregation.datasets import TableDataset
lazy from tallybayes.data.aggregation.ordered import aggregate_sequence
lazy from tallybayes.data.aggregation.time_bins import MAX_STEP_TIMES, MAX_STRATUM_TIMES
lazy from tallybayes.data.aggregation.unordered import aggregate_counts, aggregate_rows_as_groups
lazy from tallybayes.data.operations.regroup import regroup_counts, regroup_sequence
lazy from tallybayes.data.operations.serialization import deserialize_counts
lazy from tallybayes.data.sources.default_columns import find_date_column
lazy from tallybayes.data.sources.frequency_column import RoleResolver, infer_weight
lazy from tallybayes.data.sources.schema_inference import (
    apply_source_defaults,
    has_tally_columns,
    infer_column_roles,
)

type OpenInput = CountData | list[Source]
"""Data that is already counted, or the open sources of its rows."""


@cache_loads
def load_counts(
    data: DataInput,
    options: DataOptions,
    *,
    extra_keys: str | Iterable[str] = (),
    rows_as_groups: bool = False,
    accepts_weights: bool = False,
) -> CountData:
    """Count the data, with one group per combination of keys that occurs, in sorted order.

    With `period`, the period is the last column of `CountData.by`.

    Args:
        data: The verb's `data` argument.
        options: The verb's data options.
        extra_keys: Columns to group by after those of `by`.
        rows_as_groups: Without `by`, make each row of a table of totals or of a wide table a
            group, numbered from 1 in the column `row`.
        accepts_weights: Whether the caller uses `CountData.weights`. If not, they are an error.
    """
    read_options, data = validate_data_options(options, extra_keys), normalize_input(data)
    if not accepts_weights:
        check_unweighted(data, read_options)
    if not read_options.period and (count_data := count_array(data, read_options)):
        return replace(count_data, sequence=None)
    if (
        isinstance(data, CountData)
        and read_options is DEFAULT_READ_OPTIONS
        and not data.sequence
        and len(data.by) == data.groups.width
    ):
        return data
    with open_input(data, read_options) as (opened, read_options):
        if read_options.period:
            return count_input(opened, read_options, by_time=True).move_time_to_by()
        return count_input(opened, read_options, rows_as_groups=rows_as_groups)


def check_unweighted(data: DataInput, read_options: ReadOptions) -> None:
    """Raise `InputError` if the options or the counted `data` have sample weights."""
    if read_options.sample_weight is not None or (isinstance(data, CountData) and data.weights):
        raise InputError(
            "This verb needs whole counts, so it cannot use sample_weight. Omit sample_weight, or "
            "use estimate, compare, rank or report.",
            "sample_weight",
        )


def has_uncounted_units(count_data: CountData) -> bool:
    """Return whether some units that were read may have no trial in `count_data`."""
    has_dropped_rows = any(note.kind is NoteKind.DROPPED_ROWS for note in count_data.typed_notes)
    return has_dropped_rows or count_data.roles.is_funnel


def count_input(
    opened: OpenInput,
    read_options: ReadOptions,
    *,
    rows_as_groups: bool = False,
    by_time: bool = False,
    max_time_count: int | None = None,
) -> CountData:
    """Count an open input. See `load_counts` and `aggregate_counts` for the parameters.

    With `by_time`, the last group column is the parsed time, and `CountData.time` names it.
    """
    if isinstance(opened, CountData):
        return regroup_counts(
            opened,
            read_options,
            by_time=by_time,
            rows_as_groups=rows_as_groups,
            max_time_count=max_time_count,
        )
    dataset = TableDataset(opened, read_options)
    if rows_as_groups and dataset.roles.outcome is None and read_options.by is None:
        return aggregate_rows_as_groups(dataset, by_time=by_time)
    return aggregate_counts(dataset, by_time=by_time, max_time_count=max_time_count)


@cache_loads
def load_sequence(
    data: DataInput,
    options: DataOptions,
    *,
    retained_columns: str | Iterable[str] = (),
    every: int = 1,
    sum_by_time: bool = False,
) -> CountData:
    """Count the data by group, and attach the order of the rows as `CountData.sequence`.

    Args:
        data: The verb's `data` argument.
        options: The verb's data options.
        retained_columns: Columns to retain in the sequence.
        every: The number of a group's rows to sum into each step.
        sum_by_time: If there is a time column, make one step per distinct time. `period`
            implies it. Without one, very many distinct times are truncated.
    """
    read_options = validate_data_options(options, retained_columns=retained_columns)
    data = normalize_input(data)
    check_unweighted(data, read_options)
    every = every if type(every) is int and every == 1 else validate_integer("every", every, 1)
    if not read_options.period and (count_data := count_array(data, read_options)):
        if every == 1:
            return count_data
        return regroup_sequence(count_data, DEFAULT_READ_OPTIONS, every=every)
    sum_by_time = sum_by_time or read_options.period is not None
    needs_time = options.get("time") is not False
    with open_input(data, read_options, needs_time=needs_time) as (opened, read_options):
        if isinstance(opened, CountData):
            return regroup_sequence(opened, read_options, every=every, sum_by_time=sum_by_time)
        return _read_sequence(opened, read_options, every=every, sum_by_time=sum_by_time)


@cache_loads
def load_reusable_counts(
    data: DataInput,
    options: DataOptions,
    extra_keys: str | Iterable[str] = (),
    *,
    infer_unit: bool = False,
    count_units: bool = False,
) -> CountData:
    """Read the data once, into counts that every verb can regroup.

    If the data has an order, `CountData.sequence` holds it, with the columns `extra_keys`.
    Otherwise `extra_keys` are additional group columns, and only a table of totals has a
    sequence: its rows, in arbitrary order. The date column and, if `infer_unit`, the unit columns
    that `load_design` would infer are kept like `extra_keys`. Weighted counts have no sequence.
    With `count_units`, the result supports the same parameter of `load_design`.
    """
    read_options = validate_data_options(options, retained_columns=extra_keys)
    data, needs_time = normalize_input(data), options.get("time") is not False
    if not read_options.period and (count_data := count_array(data, read_options)):
        return count_data
    with open_input(data, read_options, needs_time=needs_time) as (opened, read_options):
        if isinstance(opened, CountData):
            if opened.sequence or opened.time or read_options.time is not None:
                return regroup_sequence(opened, read_options)
            return regroup_counts(opened, _group_by_retained_columns(read_options))
        read_options = replace(read_options, counts_exposures=count_units)
        count_data, read_options = _read_with_inferred_columns(
            opened, read_options, infer_unit=infer_unit, infer_time=needs_time
        )
        if not (count_units and count_data.exposures is None and has_uncounted_units(count_data)):
            return count_data
        # Rows without a time are units too.
        untimed = aggregate_counts(TableDataset(opened, _group_by_retained_columns(read_options)))
        return replace(count_data, exposures=untimed.exposures)


def _read_with_inferred_columns(
    sources: list[Source], read_options: ReadOptions, *, infer_unit: bool, infer_time: bool
) -> tuple[CountData, ReadOptions]:
    """Return reusable counts, and `read_options` with the unit columns that they retain."""
    dataset = TableDataset(sources, read_options)
    units = list(dataset.iter_repeated_unit_columns()) if infer_unit else []
    if infer_time and dataset.roles.time is None:
        units += [name for name in dataset.find_segment_columns() if name not in units]
    infer_time = infer_time and bool(dataset.original_roles.by) and dataset.roles.time is None
    date_column = dataset.find_date_column() if infer_time else None
    units = [name for name in units if name != date_column]
    unit_options = replace(read_options, retained_columns=(*read_options.retained_columns, *units))
    # If the fault is not in an inferred column, it recurs without it.
    if date_column:
        with suppress(InputError):
            return _read_reusable_with_dates(sources, unit_options, date_column), unit_options
    if units:
        with suppress(InputError):
            return _read_reusable(sources, unit_options), unit_options
    return _read_reusable(sources, read_options), read_options


@contextmanager
def open_input(
    data: DataInput,
    read_options: ReadOptions,
    *,
    needs_time: bool = False,
    resolve_roles: RoleResolver | None = None,
) -> Iterator[tuple[OpenInput, ReadOptions]]:
    """Open normalized `data`, and yield it with the options that its table and `period` imply."""
    with ExitStack() as stack:
        opened: OpenInput = data
        if not isinstance(data, CountData):
            sources = open_sources(data, read_options, stack)
            needs_time = needs_time or read_options.period is not None
            read_options = apply_source_defaults(sources, read_options, needs_time=needs_time)
            opened = deserialize_counts(sources, read_options) or sources
            if opened is sources:
                read_options = infer_weight(
                    sources, read_options, resolve_roles or infer_column_roles
                )
        if read_options.period and read_options.time is None:
            read_options = replace(read_options, time=_find_period_column(opened))
        yield opened, read_options


def _find_period_column(opened: OpenInput) -> str:
    """Return the time column for a `period` that was given without `time`."""
    if isinstance(opened, CountData):
        time = opened.time_column or find_date_column(PolarsSource(opened.groups), ())
    else:
        time = find_date_column(opened[0], ())
    if time is None:
        raise InputError("period needs time, the column of dates to truncate.", "time")
    return time


def _read_reusable(sources: list[Source], read_options: ReadOptions) -> CountData:
    if read_options.sample_weight is not None:
        dataset = TableDataset(sources, _group_by_retained_columns(read_options))
        return aggregate_counts(dataset, by_time=True, max_time_count=MAX_STRATUM_TIMES)
    if sources[0].is_ordered:
        dataset = TableDataset(sources, read_options)
        is_single_table = dataset.roles.outcome is None and not dataset.roles.metrics
        return aggregate_sequence(dataset, number_rows=is_single_table and read_options.by is None)
    if read_options.time is not None:
        return _read_sequence(sources, read_options)
    dataset = TableDataset(sources, _group_by_retained_columns(read_options))
    if not (dataset.roles.by and (rows_dataset := dataset.select_count_rows())):
        return aggregate_counts(dataset)
    # A comparison needs the rows of a table of totals for their dispersion, in any order.
    count_data, rows = aggregate_table_rows(rows_dataset)
    sequence = CountSequence(
        labels=count_data.categories,
        label_to_category=np.arange(len(count_data.categories)),
        category_count=len(count_data.categories),
        counts=rows.counts.repeat(rows.multiplicities, axis=0),
        group_indices=rows.group_indices.repeat(rows.multiplicities),
        group_count=len(count_data.counts),
    )
    return replace(count_data, sequence=sequence)


def _read_reusable_with_dates(
    sources: list[Source], read_options: ReadOptions, date_column: str
) -> CountData:
    """Return `_read_reusable` with `date_column` retained, and truncated inside an engine."""
    if not sources[0].is_ordered or read_options.sample_weight is not None:
        grouped_options = _group_by_retained_columns(read_options)
        dataset = TableDataset(sources, replace(grouped_options, time=date_column))
        if not dataset.roles.count_columns:
            plain_options = replace(
                read_options, outcome=dataset.roles.outcome_columns, retained_columns=()
            )
            plain = aggregate_counts(TableDataset(sources, plain_options))
            timed = aggregate_counts(dataset, by_time=True, max_time_count=MAX_STRATUM_TIMES)
            if timed.counts.sum() == plain.counts.sum():  # No row lacks its time.
                return replace(timed, time=None, typed_notes=plain.typed_notes, roles=plain.roles)
    retained_columns = (*read_options.retained_columns, date_column)
    return _read_reusable(sources, replace(read_options, retained_columns=retained_columns))


def _read_sequence(
    sources: list[Source], read_options: ReadOptions, *, every: int = 1, sum_by_time: bool = False
) -> CountData:
    """Order the rows of tables: directly or, where possible, after aggregating them by time."""
    retained_columns, is_ordered = read_options.retained_columns, sources[0].is_ordered
    # A saved tally has one row per category, and the rows of one time form one step.
    is_saved_tally = has_tally_columns(sources[0]) and not (
        read_options.measure_columns or retained_columns
    )
    has_time = read_options.time is not None
    if is_ordered and not (has_time and (sum_by_time or is_saved_tally)):
        return aggregate_sequence(TableDataset(sources, read_options), every)
    if not has_time:
        raise InputError(
            "This engine's rows have no order. Give time, the column to sort by.", "time"
        )
    if is_ordered and retained_columns:
        count_data = aggregate_sequence(TableDataset(sources, read_options))
    else:
        dataset = TableDataset(sources, _group_by_retained_columns(read_options))
        max_time_count = MAX_STEP_TIMES if sum_by_time else None
        count_data = aggregate_counts(dataset, by_time=True, max_time_count=max_time_count)
    regroup_options = ReadOptions(by=count_data.by, retained_columns=retained_columns)
    return regroup_sequence(count_data, regroup_options, every=every, sum_by_time=sum_by_time)


def _group_by_retained_columns(read_options: ReadOptions) -> ReadOptions:
    """Return options in which the retained columns are group keys, to preserve them unordered."""
    return replace(read_options, extra_keys=read_options.retained_columns, retained_columns=())
