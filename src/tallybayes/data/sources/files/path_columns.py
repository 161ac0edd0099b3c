"""Constant columns derived from a file's location: its label, its name and its Hive partitions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import override

import polars as pl

from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import ColumnResolver, normalize_column_name
from tallybayes.data.parsing.filters import ColumnFilter
from tallybayes.data.sources.base import Source
from tallybayes.data.sources.files.locations import LABEL_COLUMN, LocalFile
from tallybayes.notes import Note, NoteKind
from tallybayes.validation import expand_comma_lists


def add_path_columns(source: Source, file: LocalFile, read_options: ReadOptions) -> Source:
    """Return `source` with the columns of `file.path_columns` that are in use.

    A column is added only if an option names it, so that it cannot be inferred as the outcome.
    The exceptions are `file.partition_columns`, and the label if it is the default `by`. A column
    of the table takes precedence over any but the label.
    """
    used_names = {*expand_comma_lists(read_options.requested_columns), *file.partition_columns}
    used_keys = set(map(normalize_column_name, used_names))
    constants = {
        name: column
        for name, column in file.path_columns.items()
        if normalize_column_name(name) in used_keys and name not in source.columns
    }
    label_column = file.path_columns.get(LABEL_COLUMN)
    # Labels are an Enum, unlike a Hive partition of the same name.
    if label_column is not None and label_column.dtype == pl.Enum:
        if read_options.by is None or LABEL_COLUMN in used_keys:
            constants[LABEL_COLUMN] = label_column
            if LABEL_COLUMN in source.columns:
                text = f"The labels of the files replace their own column '{LABEL_COLUMN}'."
                source.notes.append(Note(NoteKind.COLUMNS, text))
            # The default `by` of a saved tally is already every leading column.
            if not _is_saved_tally(source) or read_options.measure_columns:
                source.defaults = replace(source.defaults, by=(LABEL_COLUMN,))
        else:
            text = f"Pooled the labelled files. To keep them apart, add '{LABEL_COLUMN}' to by."
            source.notes.append(Note(NoteKind.COLUMNS, text))
    return PathColumnsSource(source, constants) if constants else source


class PathColumnsSource(Source):
    """Another source, plus columns that have the same value in every row."""

    def __init__(self, source: Source, constants: dict[str, pl.Series]) -> None:
        keys = set(map(normalize_column_name, constants))
        names = [name for name in source.columns.names if normalize_column_name(name) not in keys]
        # Appending preserves column positions, but a saved tally is known by its last columns.
        names = [*constants, *names] if _is_saved_tally(source) else [*names, *constants]
        self._source, self._constants = source, constants
        self.name, self.path, self.notes = source.name, source.path, source.notes
        self.columns = ColumnResolver(names, source.name)
        self.defaults, self.is_ordered = source.defaults, source.is_ordered
        self.scanned_paths = source.scanned_paths

    @override
    def read_head(self, row_count: int) -> pl.DataFrame:
        return self._add_constants(self._source.read_head(row_count), self.columns.names)

    @override
    def select_scalar_columns(self, column_names: Sequence[str]) -> list[str]:
        scalar_names = self._source.select_scalar_columns(self._exclude_constants(column_names))
        return [name for name in column_names if name in scalar_names or name in self._constants]

    @override
    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        for batch in self._source.iter_batches(self._select_stored(column_names), with_row_numbers):
            yield self._add_constants(batch, column_names)

    @override
    def iter_aggregated_batches(
        self, column_names: Sequence[str], roles: ColumnRoles, filters: Sequence[ColumnFilter]
    ) -> Iterator[pl.DataFrame]:
        for batch in self._source.iter_aggregated_batches(
            self._select_stored(column_names), *self._build_stored_query(roles, filters)
        ):
            yield self._add_constants(batch, column_names)
        self.filtered_row_count = self._source.filtered_row_count

    @override
    def has_repeated_values(self, column_name: str) -> bool | None:
        is_constant = column_name in self._constants
        return None if is_constant else self._source.has_repeated_values(column_name)

    @override
    def has_total_labels(
        self, column_names: Sequence[str], roles: ColumnRoles, filters: Sequence[ColumnFilter]
    ) -> bool | None:
        return self._source.has_total_labels(
            self._exclude_constants(column_names), *self._build_stored_query(roles, filters)
        )

    @override
    def read_largest_rows(
        self,
        column_names: Sequence[str],
        order_column: str,
        row_count: int,
        roles: ColumnRoles,
        filters: Sequence[ColumnFilter],
    ) -> pl.DataFrame | None:
        if order_column in self._constants:
            return None
        rows = self._source.read_largest_rows(
            self._select_stored(column_names),
            order_column,
            row_count,
            *self._build_stored_query(roles, filters),
        )
        return None if rows is None else self._add_constants(rows, column_names)

    def _exclude_constants(self, column_names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in column_names if name not in self._constants)

    def _select_stored(self, column_names: Sequence[str]) -> Sequence[str]:
        """Return the columns to read: at least one, which determines the row count."""
        return self._exclude_constants(column_names) or self._source.columns.names[:1]

    def _build_stored_query(
        self, roles: ColumnRoles, filters: Sequence[ColumnFilter]
    ) -> tuple[ColumnRoles, list[ColumnFilter]]:
        """Return `roles` and `filters` without the constant columns."""
        stored_roles = replace(
            roles,
            outcome=None if roles.outcome in self._constants else roles.outcome,
            metrics=tuple(item for item in roles.metrics if item.outcome not in self._constants),
            time=None if roles.time in self._constants else roles.time,
            by=self._exclude_constants(roles.by),
            keys=self._exclude_constants(roles.keys),
            keep=self._exclude_constants(roles.keep),
            where=self._exclude_constants(roles.where),
        )
        named_filters = zip(roles.where, filters, strict=False)
        return stored_roles, [item for name, item in named_filters if name not in self._constants]

    def _add_constants(self, batch: pl.DataFrame, column_names: Sequence[str]) -> pl.DataFrame:
        """Return `column_names` in order, then the bookkeeping columns of `batch`."""
        columns = [
            self._constants[name].new_from_index(0, batch.height)
            if name in self._constants
            else batch[name]
            for name in column_names
        ]
        extra_columns = (item for item in batch if item.name not in self._source.columns.names)
        return pl.DataFrame([*columns, *extra_columns])


def _is_saved_tally(source: Source) -> bool:
    return "category" in source.columns.names[-3:] and "count" in source.columns.names[-2:]
