"""Counts of rows by two columns that share one label set: two players, or two classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl

from tallybayes.data.aggregation.batches import (
    OUTCOME_ALIAS,
    ROW_COUNT_ALIAS,
    TIME_ALIAS,
    BatchReader,
)
from tallybayes.data.aggregation.cells import aggregate_cells, concatenate_frames
from tallybayes.data.caching import cache_loads
from tallybayes.data.loading import open_input
from tallybayes.data.model.categories import (
    DROPPED_INDEX,
    CategoryMapping,
    build_category_mapping,
    make_dropped_rows_notes,
)
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.grouping import Grouping, group_rows
from tallybayes.data.model.hash_runs import factorize_series
from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.options import DataInput, DataOptions, ReadOptions, validate_data_options
from tallybayes.data.parsing.columns import ColumnResolver, normalize_column_name
from tallybayes.data.parsing.datetimes import parse_time_column
from tallybayes.data.parsing.labels import (
    convert_to_label_series,
    is_missing_label,
    normalize_label,
)
from tallybayes.data.sources.base import PolarsSource, Source
from tallybayes.data.sources.default_columns import find_date_column
from tallybayes.data.sources.dispatch import normalize_input
from tallybayes.data.sources.frequency_column import suggest_weight_column
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.typing import IntArray

_BOOLEAN_DIGITS = {"true": "1", "false": "0"}
_MAX_BOOLEAN_SPELLINGS = 20
_TIME_COLUMN_NAMES = ("tstamp", "timestamp", "datetime")


@dataclass(frozen=True)
class PairColumns:
    """The columns that a verb reads from one table, as that table spells them."""

    first: str
    second: str
    value_columns: tuple[str, ...] = ()
    """Columns whose raw values also distinguish the rows."""
    count_columns: tuple[str, ...] = ()
    """Columns to sum. Without any, the rows are counted, with `weight` if it is given."""
    notes: tuple[Note, ...] = ()


class ColumnSelector(Protocol):
    """A verb's column options. Its `repr` is a cache key, so it must show all of them."""

    def select_columns(self, columns: ColumnResolver, read_options: ReadOptions) -> PairColumns:
        """Resolve the options against the column names of one table."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LabeledRows:
    """Cells: rows that may each represent several source rows. Equal cells may recur."""

    columns: PairColumns
    """The columns of the first source."""
    labels: tuple[str, ...]
    """The shared labels. A rate has two: the success, then the failure."""
    first_indices: IntArray
    second_indices: IntArray
    values: tuple[pl.Series, ...]
    """The raw values of each of `columns.value_columns`."""
    unfiltered_labels: pl.Series | None = None
    """If `where` leaves only 0 and 1 in a single value column: that column's labels in all rows."""
    counts: IntArray
    """Cells × count columns, or cells × 1 for counted rows."""
    row_counts: IntArray
    """The number of source rows that each cell represents."""
    grouping: Grouping
    step_indices: IntArray | None
    """If the order was requested: the dense rank, from 0, of each cell's time or row number."""
    case: str | None
    typed_notes: tuple[Note, ...]
    source_paths: tuple[Path, ...]


@cache_loads
def load_labeled_rows(
    data: DataInput, options: DataOptions, selector: ColumnSelector, *, in_order: bool = False
) -> LabeledRows:
    """Count the rows by group and by the columns that `selector` selects.

    `success`, `failure`, `categories` and `case` apply to the shared labels. With `period`, and
    without `in_order`, the period is the last group column.
    """
    label_options = validate_data_options(options)
    unused_options = ["successes", "failures", "trials", "counts", "funnel", "sample_weight"]
    reject_options(options, unused_options, "pairs of labels")
    # The sources must not merge or drop the labels of only one column.
    source_options = replace(
        label_options, success=(), failure=(), categories=(), by=label_options.by or ()
    )
    needs_time = in_order and options.get("time") is not False

    def resolve_roles(source: Source, current: ReadOptions) -> ColumnRoles:
        return _resolve_roles(source, selector.select_columns(source.columns, current), current)

    with open_input(
        normalize_input(data), source_options, needs_time=needs_time, resolve_roles=resolve_roles
    ) as (sources, read_options):
        if isinstance(sources, CountData):
            sources, read_options = _open_count_data(sources, read_options, in_order)
        selections = [selector.select_columns(source.columns, read_options) for source in sources]
        label_options = replace(label_options, case=read_options.case)
        read_rows = partial(_read_rows, sources, selections, label_options, in_order)
        if not (
            needs_time and read_options.time is None and (time := _find_time_column(sources[0]))
        ):
            return read_rows(read_options)
        column = quote_label(time)
        try:
            rows = read_rows(replace(read_options, time=time))
            text = f"Took column {column} as the time. To ignore it, give time=False (--no-time)."
        except InputError:  # If the fault is not in the inferred column, it recurs here.
            rows = read_rows(read_options)
            text = f"Used the order of the rows, because column {column} has unreadable times."
        return replace(rows, typed_notes=(*rows.typed_notes, Note(NoteKind.COLUMNS, text)))


def reject_options(options: DataOptions, names: Iterable[str], subject: str) -> None:
    """Raise `InputError` if one of the data options `names`, which `subject` lack, is set."""
    for name in names:
        if options.get(name) is not None:
            raise InputError(f"{name} does not apply to {subject}. Omit {name}.", name)


def find_named_column(columns: ColumnResolver, names: Sequence[str]) -> str | None:
    """Return the column with the first of `names` that occurs, ignoring case and separators."""
    columns_by_key = {_compute_name_key(name): name for name in reversed(columns.names)}
    return next(filter(None, (columns_by_key.get(_compute_name_key(name)) for name in names)), None)


def factorize_labels(column: pl.Series) -> tuple[pl.Series, IntArray]:
    """Return the distinct raw labels of a column of any dtype, and each row's index into them."""
    labels = convert_to_label_series(column)
    positions, indices = factorize_series(labels)
    return labels.gather(positions), indices


def _compute_name_key(name: str) -> str:
    return "".join(filter(str.isalnum, normalize_column_name(name)))


def _read_rows(
    sources: Sequence[Source],
    selections: Sequence[PairColumns],
    label_options: ReadOptions,
    in_order: bool,
    read_options: ReadOptions,
) -> LabeledRows:
    """Read the open `sources`, each with its element of `selections`."""
    roles = [
        _resolve_roles(source, columns, read_options)
        for source, columns in zip(sources, selections, strict=True)
    ]
    include_time = in_order or read_options.period is not None
    reader = BatchReader(sources, roles, read_options, include_time=include_time)
    cells = _read_cells(reader, in_order)
    notes = [] if reader.count_aliases else suggest_weight_column(sources[0], roles[0], False)
    rows = _encode_cells(reader, cells, selections[0], label_options, notes, in_order)
    return replace(rows, unfiltered_labels=_read_unfiltered_labels(reader, roles, rows.values))


def _find_time_column(source: Source) -> str | None:
    """Return a column of timestamps by its name, or else the only or the named column of dates."""
    return (
        find_named_column(source.columns, _TIME_COLUMN_NAMES)
        or find_date_column(source, ())
        or find_named_column(source.columns, ["date"])
    )


def _read_unfiltered_labels(
    reader: BatchReader, roles: Sequence[ColumnRoles], values: Sequence[pl.Series]
) -> pl.Series | None:
    """Return `LabeledRows.unfiltered_labels`. This reads the sources again only if it applies."""
    if len(values) != 1 or not reader.roles.where or reader.roles.outcome in reader.roles.where:
        return None
    labels = factorize_labels(values[0])[0]
    if any(
        normalize_label(label) not in ("0", "1") and not is_missing_label(label) for label in labels
    ):
        return None
    unfiltered_reader = BatchReader(
        reader.sources,
        [ColumnRoles(outcome=source_roles.outcome) for source_roles in roles],
        replace(reader.read_options, where={}),
        include_time=False,
    )
    return factorize_labels(_read_cells(unfiltered_reader, in_order=False)[OUTCOME_ALIAS])[0]


def _open_count_data(
    count_data: CountData, read_options: ReadOptions, in_order: bool
) -> tuple[list[Source], ReadOptions]:
    """Return a tally as a weighted table, whose `category` column has the outcome's name."""
    if in_order and read_options.time is None:
        raise InputError("A tally's rows have no order. Give time, the column to sort by.", "time")
    table, outcome = count_data.table, count_data.roles.outcome
    if outcome is not None and outcome not in table.columns:
        table = table.rename({"category": outcome})
    source = PolarsSource(table, "the tally")
    source.scanned_paths = count_data.source_paths
    return [source], replace(read_options, weight="count", totals="keep")


def _resolve_roles(source: Source, columns: PairColumns, read_options: ReadOptions) -> ColumnRoles:
    """Return roles whose `by` ends with the label columns, so that they may mark a total row.

    The last value column, or else the second label column, has the role of the outcome.
    """
    resolver, weight, time = source.columns, read_options.weight, read_options.time
    if weight is not None and columns.count_columns:
        raise InputError(
            f"weight does not apply to the totals {format_labels(columns.count_columns)}. "
            "Omit weight.",
            "weight",
        )
    weight_columns = () if weight is None else (resolver.resolve_name(weight, "weight"),)
    keys = (columns.first, columns.second, *columns.value_columns)
    count_columns = columns.count_columns or weight_columns
    names = (*keys, *count_columns)
    for name in names:
        if names.count(name) > 1:
            raise InputError(
                f"Column {quote_label(name)} of {source.name} has two roles. Give a different "
                "column for each."
            )
    by = resolver.resolve_names(read_options.by or (), "by")
    has_outcome = not columns.count_columns
    return ColumnRoles(
        outcome=keys[-1] if has_outcome else None,
        count_columns=count_columns,
        by=by + (keys[:-1] if has_outcome else keys),
        time=None if time is None else resolver.resolve_name(time, "time"),
        period=read_options.period,
        where=tuple(resolver.resolve_name(name, "where") for name in read_options.where),
        notes=(*columns.notes, *read_options.notes),
    )


def _list_key_aliases(reader: BatchReader) -> list[str]:
    """Return the aliases of the group columns, the two label columns and the value columns."""
    return reader.key_aliases + ([] if reader.roles.outcome is None else [OUTCOME_ALIAS])


def _read_cells(reader: BatchReader, in_order: bool) -> pl.DataFrame:
    """Merge equal rows, unless only their row numbers give the requested order."""
    if reader.has_time or not in_order:
        keys = _list_key_aliases(reader) + [TIME_ALIAS] * reader.has_time
        return aggregate_cells(reader.iter_batches(in_order=False), keys, reader.count_aliases)
    if not all(source.is_ordered for source in reader.sources):
        raise InputError(
            "This engine's rows have no order. Give time, the column to sort by.", "time"
        )
    rows = concatenate_frames(list(reader.iter_batches(in_order=True)))
    return rows.with_columns(pl.lit(1, pl.Int64).alias(ROW_COUNT_ALIAS))


def _encode_cells(
    reader: BatchReader,
    cells: pl.DataFrame,
    columns: PairColumns,
    label_options: ReadOptions,
    notes: list[Note],
    in_order: bool,
) -> LabeledRows:
    """Encode the labels, drop the cells that lack one, and assign the groups and the steps."""
    aliases = _list_key_aliases(reader)
    by_count = len(aliases) - 2 - len(columns.value_columns)
    first_alias, second_alias, *value_aliases = aliases[by_count:]
    row_counts = cells[ROW_COUNT_ALIAS].to_numpy()
    description = f"columns {format_labels([columns.first, columns.second])} of {reader.name}"
    mapping, first, second = _encode_labels(
        cells[first_alias], cells[second_alias], row_counts, label_options, description
    )
    # The mapping counts dropped labels, whereas a row has two.
    notes = [*(note for note in mapping.notes if note.kind != NoteKind.DROPPED_ROWS), *notes]
    is_counted = (first != DROPPED_INDEX) & (second != DROPPED_INDEX)
    if not is_counted.all():
        label = "success or failure" if label_options.failure else "label"
        reason = f"with no {label} in {quote_label(columns.first)} or {quote_label(columns.second)}"
        notes += make_dropped_rows_notes(int(row_counts[~is_counted].sum()), reason)
        if not is_counted.any():
            raise InputError(f"There are no usable rows in {reader.name}. {notes[-1]}")
        cells, first, second = cells.filter(is_counted), first[is_counted], second[is_counted]
        row_counts = row_counts[is_counted]

    by = zip(reader.roles.by[:by_count], aliases, strict=False)
    keys = {name: cells[alias].alias(name) for name, alias in by}
    step_indices = np.arange(cells.height) if in_order else None
    if reader.has_time:
        raw_times = cells[TIME_ALIAS].alias(reader.roles.time or "")
        times, time_notes = parse_time_column(raw_times, label_options.date_format)
        notes += time_notes
        if in_order:
            step_indices = times.rank("dense").to_numpy().astype(np.int64) - 1
        else:
            keys[times.name] = times
    grouping = group_rows(pl.DataFrame(keys), cells.height, label_options.case, row_counts)
    return LabeledRows(
        columns=columns,
        labels=mapping.categories,
        first_indices=first,
        second_indices=second,
        values=tuple(
            cells[alias].alias(name)
            for alias, name in zip(value_aliases, columns.value_columns, strict=True)
        ),
        counts=cells.select(reader.count_aliases or ROW_COUNT_ALIAS).to_numpy(),
        row_counts=row_counts,
        grouping=grouping,
        step_indices=step_indices,
        case=label_options.case,
        typed_notes=(*notes, *grouping.notes, *reader.notes),
        source_paths=tuple(path for source in reader.sources for path in source.input_paths),
    )


def _encode_labels(
    first: pl.Series,
    second: pl.Series,
    row_counts: IntArray,
    label_options: ReadOptions,
    description: str,
) -> tuple[CategoryMapping, IntArray, IntArray]:
    """Return the shared mapping, and the category index of each value of both columns."""
    both = pl.concat([convert_to_label_series(first), convert_to_label_series(second)])
    distinct_labels, indices = factorize_labels(both)
    raw_labels = _normalize_boolean_labels(distinct_labels.to_list())
    frequencies = dict.fromkeys(sorted(raw_labels), 0)
    for label, count in zip(raw_labels, np.bincount(indices, np.tile(row_counts, 2)), strict=True):
        frequencies[label] += int(count)
    mapping = build_category_mapping(frequencies, label_options, description)
    category_indices = dict(zip(frequencies, mapping.raw_to_category.tolist(), strict=True))
    encoded = np.array([category_indices[label] for label in raw_labels])[indices]
    return mapping, encoded[: len(first)], encoded[len(first) :]


def _normalize_boolean_labels(labels: list[str]) -> list[str]:
    """Spell true and false as 1 and 0, if the labels mix these two notations and no other."""
    if len(labels) > _MAX_BOOLEAN_SPELLINGS:
        return labels
    keys = ["" if is_missing_label(label) else normalize_label(label).lower() for label in labels]
    if {"0", "1"} & set(keys) and set(keys) <= {"", "0", "1", *_BOOLEAN_DIGITS}:
        return [_BOOLEAN_DIGITS.get(key, key) for key in keys]
    return labels
