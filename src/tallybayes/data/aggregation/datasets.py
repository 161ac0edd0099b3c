"""The inputs of the aggregation pipeline: tables of rows, or counts that already exist.

Both kinds are filtered, grouped and ordered by the same code. A `Dataset` supplies what differs:
how the column roles are resolved, and how a row yields counts.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import override

import numpy as np
import polars as pl

from tallybayes.data.aggregation.batches import OUTCOME_ALIAS, ROW_COUNT_ALIAS, BatchReader
from tallybayes.data.aggregation.cells import aggregate_cells, concatenate_frames
from tallybayes.data.aggregation.encoders import (
    CountColumnsEncoder,
    OutcomeColumnEncoder,
    OutcomeEncoder,
)
from tallybayes.data.aggregation.time_bins import TimeBinner
from tallybayes.data.model.categories import CategoryMapping
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.grouping import Grouping, group_rows, sort_by_first_appearance
from tallybayes.data.model.roles import METRIC_COLUMN, ColumnRoles
from tallybayes.data.model.sequences import CountSequence
from tallybayes.data.model.weights import WeightSums
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import ColumnResolver, normalize_column_name
from tallybayes.data.parsing.conditions import parse_condition
from tallybayes.data.sources.base import PolarsSource, Source
from tallybayes.data.sources.default_columns import (
    find_date_column,
    find_segment_columns,
    is_unit_column,
    list_unit_columns,
)
from tallybayes.data.sources.schema_inference import infer_column_roles
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.typing import IntArray
lazy from tallybayes.data.aggregation.metric_encoder import create_metric_encoder
lazy from tallybayes.data.sources.unit_sampling import has_repeated_units

COUNT_DATA_NAME = "the tally"
_STEP_INDEX_COLUMN = "<step index>"


class Dataset(ABC):
    """Data together with the options for reading it.

    Attributes:
        roles: The columns to group, filter and order by.
        original_roles: The roles in the table that the counts come from, for `CountData.roles`.
        source_paths: The files that the counts come from.
        preserves_input_order: Whether the groups keep their order instead of being sorted.
    """

    read_options: ReadOptions
    roles: ColumnRoles
    original_roles: ColumnRoles
    source_paths: tuple[Path, ...]
    preserves_input_order = False

    @abstractmethod
    def create_reader(self, *, include_time: bool) -> BatchReader:
        """Return a reader of the rows."""

    @abstractmethod
    def reduce_batches(
        self,
        reader: BatchReader,
        batches: Iterable[pl.DataFrame],
        keys: list[str],
        max_cell_count: int | None = None,
    ) -> pl.DataFrame:
        """Return cells: rows that may each represent several with the same `keys` and outcome."""

    @abstractmethod
    def create_encoder(self, reader: BatchReader, cells: pl.DataFrame) -> OutcomeEncoder:
        """Return the encoder for the outcomes that occur in `cells`."""

    @abstractmethod
    def group_cells(self, cells: pl.DataFrame, keys: pl.DataFrame) -> Grouping:
        """Group `cells` by `keys`, which has one row per cell."""

    @abstractmethod
    def select_count_rows(self) -> Dataset | None:
        """Return a dataset that merges only equal rows, or None unless its rows are totals."""

    @abstractmethod
    def find_segment_columns(self) -> list[str]:
        """Return the unused columns that may tell apart the rows of a group's totals."""

    @abstractmethod
    def _get_sources(self) -> Sequence[Source]:
        """Return tables with every column that an option could name."""

    @property
    def _unit_keys(self) -> list[str]:
        """The additional group columns that hold IDs, in which letter case is significant."""
        return list(filter(is_unit_column, self.roles.keys))

    def enable_time_truncation(self, binner: TimeBinner) -> None:  # noqa: B027
        """Let an engine truncate the times as far as `binner` certainly will."""

    def find_date_column(self) -> str | None:
        """Return the only column of dates that is not counted or grouped by, if there is one."""
        used_columns = replace(self.roles, where=()).used_columns
        return find_date_column(self._get_sources()[0], used_columns)

    def iter_repeated_unit_columns(self) -> Iterator[str]:
        """Yield the columns that are named as a unit, have no other role, and may have repeats."""
        # A condition such as user_id != bot excludes units, whereas a value selects one.
        filters = zip(self.roles.where, self.read_options.where.values(), strict=True)
        where = tuple(name for name, values in filters if not all(map(parse_condition, values)))
        sources = self._get_sources()
        for name in list_unit_columns(sources[0], replace(self.roles, where=where).used_columns):
            with suppress(InputError):  # Another file lacks the column.
                if self._has_repeated_units(name):
                    yield name

    def _has_repeated_units(self, column_name: str) -> bool:
        return has_repeated_units(self._get_sources(), column_name)


class TableDataset(Dataset):
    """Files or frames of any engine."""

    def __init__(self, sources: Sequence[Source], read_options: ReadOptions) -> None:
        self.sources, self.read_options = sources, read_options
        self._source_roles = [infer_column_roles(source, read_options) for source in sources]
        self.original_roles = self._source_roles[0]
        self.roles = self.original_roles.add_metric_column()
        self.source_paths = tuple(path for source in sources for path in source.input_paths)
        if not read_options.outcome:
            _check_same_outcome(sources, self._source_roles)
        if read_options.period:
            self._set_period(read_options.period)

    def enable_unit_merging(self, default_period: str) -> None:
        """Let an engine merge identical values of the first retained column, as units."""
        if len(self.sources) == 1:  # Otherwise a unit may have rows in several sources.
            period = self.read_options.period or default_period
            roles = self.original_roles
            self._source_roles = [replace(roles, unit=roles.keep[0], period=period)]

    @override
    def enable_time_truncation(self, binner: TimeBinner) -> None:
        source, time = self.sources[0], self.roles.time
        if not source.is_ordered and time is not None:
            times = source.read_head(binner.probe_row_count)[time]
            # With a filter, these rows may not be counted, so only the finest level is safe.
            if resolution := binner.find_min_resolution(times):
                self._set_period("second" if self.roles.where else resolution)

    @override
    def select_count_rows(self) -> Dataset | None:
        if not self.original_roles.has_counts_per_row:
            return None
        dataset = copy(self)
        dataset._source_roles = [
            replace(roles, keep=roles.count_columns) for roles in self._source_roles
        ]
        return dataset

    @override
    def find_segment_columns(self) -> list[str]:
        roles = self.original_roles
        has_segments = roles.by and roles.has_counts_per_row
        return find_segment_columns(self.sources[0], roles) if has_segments else []

    @override
    def _get_sources(self) -> Sequence[Source]:
        return self.sources

    def _set_period(self, period: str) -> None:
        self._source_roles = [replace(roles, period=period) for roles in self._source_roles]

    @override
    def create_reader(self, *, include_time: bool) -> BatchReader:
        return BatchReader(
            self.sources, self._source_roles, self.read_options, include_time=include_time
        )

    @override
    def reduce_batches(
        self,
        reader: BatchReader,
        batches: Iterable[pl.DataFrame],
        keys: list[str],
        max_cell_count: int | None = None,
    ) -> pl.DataFrame:
        keys = keys if self.roles.outcome is None else [*keys, OUTCOME_ALIAS]
        return aggregate_cells(batches, keys, reader.summed_aliases, max_cell_count)

    @override
    def create_encoder(self, reader: BatchReader, cells: pl.DataFrame) -> OutcomeEncoder:
        if self.roles.outcome is None:
            return CountColumnsEncoder(reader)
        if self.roles.metrics:
            return create_metric_encoder(reader, cells)
        return OutcomeColumnEncoder(reader, cells)

    @override
    def group_cells(self, cells: pl.DataFrame, keys: pl.DataFrame) -> Grouping:
        row_counts = cells[ROW_COUNT_ALIAS].to_numpy()
        return group_rows(keys, cells.height, self.read_options.case, row_counts, self._unit_keys)


class CountDataset(Dataset):
    """Existing counts as a table: one row per step if the sequence is needed, else per group.

    The counts stay in their arrays, because there may be 100,000 categories. The table holds the
    index of each row in those arrays, as its last retained column.
    """

    def __init__(
        self,
        count_data: CountData,
        read_options: ReadOptions,
        *,
        include_time: bool,
        in_order: bool,
    ) -> None:
        self._count_data, self.read_options = count_data, read_options
        self.roles = _resolve_roles(count_data, read_options, include_time)
        self.original_roles, self.source_paths = count_data.roles, count_data.source_paths
        self.preserves_input_order = count_data.preserves_input_order
        self._needs_sequence = in_order or not (
            set(self.roles.used_columns) <= set(count_data.groups.columns)
        )

    @override
    def select_count_rows(self) -> Dataset | None:
        if not (self._count_data.sequence and self.original_roles.has_counts_per_row):
            return None
        return CountDataset(self._count_data, self.read_options, include_time=False, in_order=True)

    @override
    def find_segment_columns(self) -> list[str]:
        names = self._get_sources()[0].columns.names
        return [name for name in names if name not in self.roles.used_columns]

    @override
    def _get_sources(self) -> Sequence[Source]:
        count_data = self._count_data
        frames = [
            count_data.groups,
            *([count_data.sequence.columns] if count_data.sequence else []),
        ]
        columns = {column.name: column for frame in frames for column in frame}
        # Only the names and the types matter, so the rows need not correspond.
        first_values = [column.drop_nulls().head(1) for column in columns.values()]
        return [PolarsSource(pl.DataFrame(list(filter(len, first_values))), COUNT_DATA_NAME)]

    @override
    def _has_repeated_units(self, column_name: str) -> bool:
        return True  # A group may represent any number of rows.

    @cached_property
    def _steps(self) -> CountSequence:
        count_data = self._count_data
        if count_data.sequence and self._needs_sequence:
            return count_data.sequence
        group_count, category_count = count_data.counts.shape
        return CountSequence(
            labels=count_data.categories,
            label_to_category=np.arange(category_count),
            category_count=category_count,
            counts=count_data.counts,
            group_indices=np.arange(group_count),
            group_count=group_count,
        )

    @override
    def create_reader(self, *, include_time: bool) -> BatchReader:
        steps, groups = self._steps, self._count_data.groups
        group_indices = slice(None) if steps.group_indices is None else steps.group_indices
        columns = [
            steps.columns[name] if name in steps.columns else groups[name][group_indices]
            for name in self.roles.used_columns
        ]
        step_indices = pl.Series(_STEP_INDEX_COLUMN, np.arange(steps.step_count))
        source = PolarsSource(pl.DataFrame([*columns, step_indices]), COUNT_DATA_NAME)
        return BatchReader(
            [source],
            [replace(self.roles, keep=(*self.roles.keep, _STEP_INDEX_COLUMN))],
            self.read_options,
            include_time=include_time,
            reports_filtered_rows=False,  # These rows are groups or steps, not the user's rows.
        )

    @override
    def reduce_batches(
        self,
        reader: BatchReader,
        batches: Iterable[pl.DataFrame],
        keys: list[str],
        max_cell_count: int | None = None,
    ) -> pl.DataFrame:
        return concatenate_frames(list(batches))

    @override
    def create_encoder(self, reader: BatchReader, cells: pl.DataFrame) -> OutcomeEncoder:
        return _StepIndexEncoder(self._count_data, self._steps, reader.retained_aliases[-1])

    @override
    def group_cells(self, cells: pl.DataFrame, keys: pl.DataFrame) -> Grouping:
        # Group labels are already canonical, unlike those of a column retained in the sequence.
        is_canonical = set(keys.columns) <= {*self._count_data.groups.columns, self.roles.time}
        case = self.read_options.case or ("keep" if is_canonical else None)
        grouping = group_rows(keys, cells.height, case, id_columns=self._unit_keys)
        return sort_by_first_appearance(grouping) if self.preserves_input_order else grouping


class _StepIndexEncoder(OutcomeEncoder):
    """Looks up the counts of each row in an existing sequence."""

    def __init__(self, count_data: CountData, steps: CountSequence, index_alias: str) -> None:
        self.category_mapping = CategoryMapping(
            labels=steps.labels,
            raw_to_label=np.arange(len(steps.labels)),
            categories=count_data.categories,
            label_to_category=steps.label_to_category,
            is_rate=count_data.is_rate,
            notes=count_data.typed_notes,
        )
        self._steps = self._build_sequence(codes=steps.codes, counts=steps.counts)
        self._index_alias, self._weights = index_alias, count_data.weights

    @override
    def sum_weights(
        self, reader: BatchReader, cells: pl.DataFrame, grouping: Grouping
    ) -> WeightSums | None:
        if self._weights is None:
            return None
        indices = cells[self._index_alias].to_numpy()  # Weighted counts have one step per group.
        return self._weights.map_arrays(lambda sums: grouping.sum_by_group(sums[indices]))

    @override
    def sum_by_group(self, cells: pl.DataFrame, grouping: Grouping) -> IntArray:
        steps = self.build_steps(cells)
        if steps.counts is not None:
            return grouping.sum_by_group(steps.counts)
        return grouping.cross_tabulate(steps.label_to_category[steps.codes], steps.category_count)

    @override
    def build_steps(self, batch: pl.DataFrame) -> CountSequence:
        if batch.height == self._steps.step_count:  # The reader dropped no row.
            return self._steps
        return self._steps.select_steps(batch[self._index_alias].to_numpy())


def _check_same_outcome(sources: Sequence[Source], source_roles: Sequence[ColumnRoles]) -> None:
    """Raise `InputError` if the inferred outcome columns have different names."""
    outcomes = {
        normalize_column_name(roles.outcome): (roles.outcome, source.name)
        for source, roles in zip(sources[::-1], source_roles[::-1], strict=True)
        # A file with no header has a placeholder name, and a format may define its outcome.
        if roles.outcome is not None
        and roles.outcome != "outcome"
        and not (roles.outcome.isdecimal() or source.defaults.outcome_columns)
    }
    if len(outcomes) > 1:
        *_, second, first = (f"{quote_label(name)} in {file}" for name, file in outcomes.values())
        raise InputError(
            f"The outcome column is {first}, but {second}. Count each file separately or, if the "
            "columns mean the same, give outcome as their position, such as 1.",
            "outcome",
        )


def _resolve_roles(
    count_data: CountData, read_options: ReadOptions, include_time: bool
) -> ColumnRoles:
    """Resolve the options against existing counts, whose `by` and `time` are the defaults."""
    names = count_data.groups.columns
    names += count_data.sequence.columns.columns if count_data.sequence else []
    resolver = ColumnResolver(list(dict.fromkeys(names)), COUNT_DATA_NAME)
    time = count_data.time_column
    if read_options.time:
        time = resolver.resolve_name(read_options.time, "time")
    time = time if include_time else None
    keys = resolver.resolve_names(read_options.extra_keys)
    keep = resolver.resolve_names(read_options.retained_columns)
    if read_options.by is None:
        by = tuple(name for name in count_data.by if name not in (*keys, *keep, time))
    else:
        by = resolver.resolve_names(read_options.by, "by")
    if count_data.has_metrics:
        by = tuple(dict.fromkeys((METRIC_COLUMN, *by)))
    return ColumnRoles(
        has_metric_column=count_data.has_metrics,
        by=by,
        keys=tuple(name for name in keys if name not in by),
        keep=keep,
        time=time,
        where=tuple(resolver.resolve_name(name, "where") for name in read_options.where),
    )
