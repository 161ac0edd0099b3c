"""Counts as a table that reads back as the same counts.

The table is ordinary input. If the default reading would change it (a success label that is not
recognized, a category named NA or Total, a custom order), the column `role` states the role of
each category, and such a table is read verbatim.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from tallybayes.data.aggregation.datasets import TableDataset
from tallybayes.data.aggregation.unordered import aggregate_counts
from tallybayes.data.limits import check_trial_count
from tallybayes.data.model.counts import GROUP_COLUMN_SUFFIX, RATE_CATEGORIES, CountData
from tallybayes.data.model.grouping import group_rows, sort_by_first_appearance
from tallybayes.data.model.roles import METRIC_COLUMN
from tallybayes.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from tallybayes.data.parsing.integers import parse_count_series
from tallybayes.data.parsing.labels import convert_to_label_series
from tallybayes.data.sources.base import PolarsSource, Source
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
lazy from tallybayes.data.operations.merge import infer_case_mode, merge_counts

ROLE_COLUMN = "role"
_PROPORTION_ROLES = ("share",)
_TRAILING_COLUMNS = ["category", "count", ROLE_COLUMN]
_SAMPLE_ROW_COUNT = 100


class _SavedTable(NamedTuple):
    """A source, and its rows if it has `ROLE_COLUMN`."""

    source: Source
    rows: pl.DataFrame | None


def serialize_counts(count_data: CountData) -> pl.DataFrame:
    """Return `count_data.table`, with `ROLE_COLUMN` if reading it back requires one."""
    table = count_data.table
    if _is_preserved_by_default_options(count_data, table):
        return table
    roles = pl.Series(ROLE_COLUMN, RATE_CATEGORIES if count_data.is_rate else _PROPORTION_ROLES)
    table = table.rename({ROLE_COLUMN: f"{ROLE_COLUMN}{GROUP_COLUMN_SUFFIX}"}, strict=False)
    return table.hstack([roles.gather(np.arange(table.height) % len(roles))])


def deserialize_counts(sources: Sequence[Source], read_options: ReadOptions) -> CountData | None:
    """Return the sum of saved tallies, or None if no source has `ROLE_COLUMN`."""
    tables = list(map(_read_saved_table, sources))
    if all(table.rows is None for table in tables):
        return None
    runs = (list(run) for _, run in groupby(tables, _compute_layout_key))
    total = merge_counts(*chain.from_iterable(map(_iter_operands, runs)))
    # As in any table whose measure columns are named, only `by` then defines the groups.
    return replace(total, by=()) if read_options.measure_columns else total


def _is_preserved_by_default_options(count_data: CountData, table: pl.DataFrame) -> bool:
    """Return whether `table`, as text, reads back as `count_data` without `ROLE_COLUMN`.

    This runs the reader, because the answer depends on all its rules (missing values, label
    merging, success detection, sort order, total rows, column inference). A predicate would have
    to duplicate them, and any disagreement would silently change saved counts. The check takes
    about 0.2 s of CPU time for 100,000 groups, and runs only when a tally is saved or exported.
    """
    text = _convert_to_text(table)
    try:
        restored = _read_with_default_options(PolarsSource(text))
    except InputError:
        return False
    return (
        restored.is_rate == count_data.is_rate
        and restored.groups.columns == count_data.groups.columns
        and _convert_to_text(restored.table).equals(text)
    )


def _convert_to_text(table: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(list(map(convert_to_label_series, table)))


def _read_saved_table(source: Source) -> _SavedTable:
    if list(source.columns.names[-len(_TRAILING_COLUMNS) :]) == _TRAILING_COLUMNS:
        batches = filter(len, source.iter_batches(source.columns.names, False))
        if (first := next(batches, None)) is not None:
            roles = set(first[ROLE_COLUMN][:_SAMPLE_ROW_COUNT].cast(pl.String))
            if roles in (set(RATE_CATEGORIES), set(_PROPORTION_ROLES)):
                return _SavedTable(source, pl.concat([first, *batches]))
    return _SavedTable(source, None)


def _compute_layout_key(table: _SavedTable) -> object:
    """Return a key that is equal for tables with the same columns, categories and roles."""
    if table.rows is None:
        return None
    categories = table.rows[["category", ROLE_COLUMN]].unique(maintain_order=True)
    return table.rows.schema, categories.rows()


def _iter_operands(tables: Sequence[_SavedTable]) -> Iterator[CountData]:
    """Yield counts whose sum is that of `tables`, which have the same layout key."""
    sources = [table.source for table in tables]
    frames = [table.rows for table in tables if table.rows is not None]
    if not frames:
        yield from map(_read_with_default_options, sources)
    elif len(tables) == 1:
        yield _parse_verbatim(sources, frames)
    elif not infer_case_mode((total := _parse_verbatim(sources, frames)).groups):
        yield total
    else:  # Whether labels that differ in letter case merge depends on the table of each.
        yield from chain.from_iterable(_iter_operands([table]) for table in tables)


def _read_with_default_options(source: Source) -> CountData:
    return aggregate_counts(TableDataset([source], DEFAULT_READ_OPTIONS))


def _parse_verbatim(sources: Sequence[Source], frames: Sequence[pl.DataFrame]) -> CountData:
    """Sum tables of one layout that have `ROLE_COLUMN`, without normalizing or dropping a label."""
    table, offsets = pl.concat(frames, rechunk=True), np.cumsum([0, *map(len, frames)])

    def find_source_index(row_index: int) -> int:
        return int(offsets.searchsorted(row_index, "right")) - 1

    def format_location(row_index: int) -> str:
        index = find_source_index(row_index)
        return f"In {sources[index].name}, data row {row_index - offsets[index] + 1:,}"

    weights = parse_count_series(table["count"], format_location)
    check_trial_count(float(weights.cast(pl.Float64).sum()))
    labels, roles = (convert_to_label_series(table[name]) for name in ("category", ROLE_COLUMN))
    is_rate = roles[0] not in _PROPORTION_ROLES
    valid_roles = RATE_CATEGORIES if is_rate else _PROPORTION_ROLES
    if (is_invalid := weights.is_null() | ~roles.is_in(valid_roles)).any():
        source = sources[find_source_index(is_invalid.arg_true()[0])]
        raise InputError(
            f"{source.name} is a saved tally in which a row has a missing count or an invalid "
            f"{ROLE_COLUMN}. Save the tally again."
        )
    if is_rate:
        category_indices = (roles != RATE_CATEGORIES[0]).to_numpy()
        categories = tuple(
            " or ".join(labels.filter(roles == role).unique(maintain_order=True))
            for role in RATE_CATEGORIES
        )
    else:
        categories = tuple(labels.unique(maintain_order=True))
        category_indices = labels.cast(pl.Enum(categories)).to_physical().to_numpy()
    keys = table.drop(_TRAILING_COLUMNS).rename(lambda name: name.removesuffix(GROUP_COLUMN_SUFFIX))
    grouping = group_rows(keys, table.height, "keep")
    # As in `merge_counts`, the groups are sorted unless every table has an order of its own.
    preserves_input_order = all(
        (np.diff(indices) < 0).any() for indices in np.split(grouping.group_indices, offsets[1:-1])
    )
    grouping = sort_by_first_appearance(grouping) if preserves_input_order else grouping
    names = dict.fromkeys(source.name for source in sources)
    return CountData(
        grouping.groups,
        categories,
        grouping.cross_tabulate(category_indices, len(categories), weights.to_numpy()),
        is_rate,
        typed_notes=tuple(
            Note(NoteKind.SOURCE, f"Read {name} as a saved tally.") for name in names
        ),
        preserves_input_order=preserves_input_order,
        source_paths=tuple(dict.fromkeys(path for item in sources for path in item.input_paths)),
        by=tuple(keys.columns),
        has_metrics=keys.columns[:1] == [METRIC_COLUMN],
    )
