"""The rows of one source that satisfy `where`, with parsed counts and without total rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import polars as pl

from tallybayes.data.aggregation.outcome_totals import OutcomeTotalFilter
from tallybayes.data.aggregation.total_rows import TotalRowFilter
from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.parsing.filters import ColumnFilter
from tallybayes.data.parsing.integers import convert_flag_labels, parse_count_series
from tallybayes.data.parsing.labels import convert_to_label_series, trim_label_series
from tallybayes.data.parsing.total_labels import LabelKind, classify_labels
from tallybayes.data.sources.base import ROW_COUNT_COLUMN, ROW_NUMBER_COLUMN, Source
from tallybayes.errors import InputError
from tallybayes.notes import Note
lazy from tallybayes.data.aggregation.total_screen import TotalScreen

FILTERED_REASON = "that where does not select"
NO_COUNT_REASON = "with no count"
_STATISTIC_REASON = "with an average of other rows"
_RAW_PREFIX = "<raw> "
_FRACTION_PATTERN = r"[.,](?:[1-9]\d?|0[1-9]|\d{4,})$"  # Three digits may be thousands.

type _BoundFilters = Sequence[tuple[str, ColumnFilter]]
"""Filters, each with the name of its column in the source."""


class SourceRowReader:
    """Reads the columns `names` of one source, once or as often as the total-row rule requires."""

    def __init__(
        self,
        source: Source,
        roles: ColumnRoles,
        names: list[str],
        filters: Sequence[ColumnFilter],
        totals: str | None,
    ) -> None:
        self._source, self._roles, self._names = source, roles, names
        self._filters, self._totals = filters, totals
        self._bound_filters = list(zip(roles.where, filters, strict=True))
        self._label_filters = [pair for pair in self._bound_filters if not pair[1].conditions]
        self._total_filters: list[TotalRowFilter | OutcomeTotalFilter] = []
        self._statistic_columns: list[str] = []
        # Each stage resets its counter when it reads the source again.
        self._selection_counts, self._preselection_counts = Counter[str](), Counter[str]()

    @property
    def dropped_row_counts(self) -> Counter[str]:
        """The number of rows that were dropped for each reason, except for total rows."""
        return self._preselection_counts + self._selection_counts

    @property
    def notes(self) -> list[Note]:
        """The notes on total rows."""
        return [note for total_filter in self._total_filters for note in total_filter.notes]

    def iter_batches(self, *, in_order: bool) -> Iterator[pl.DataFrame]:
        """Yield the rows. Unless `in_order`, an engine may reorder and merge them."""
        source, roles = self._source, self._roles
        read_batches = partial(self._read_raw_batches, in_order)
        if self._totals == "keep" or not (roles.count_columns or roles.outcome):
            return self._parse_batches(read_batches(), self._bound_filters)
        # A row whose label `where` lists is data, even if the label is "Total".
        selected = [name for name, _ in self._label_filters]
        if roles.count_columns:
            return self._read_count_rows(selected, in_order)
        total_filter = OutcomeTotalFilter(source, roles, self._totals, selected)
        self._total_filters = [total_filter]
        batches = total_filter.drop_total_rows(read_batches, self._names)
        return self._parse_batches(batches, self._bound_filters)

    def _read_raw_batches(self, in_order: bool) -> Iterator[pl.DataFrame]:
        source, has_counts = self._source, bool(self._roles.count_columns)
        if in_order or (has_counts and source.is_ordered):
            return source.iter_batches(self._names, has_counts)  # Errors name a count's row.
        return source.iter_aggregated_batches(self._names, self._roles, self._filters)

    def _read_count_rows(self, selected: list[str], in_order: bool) -> Iterator[pl.DataFrame]:
        """Return the batches of a table of counts. An engine that has no totals aggregates them.

        A condition may exclude detail rows and retain their total. The totals that are certain
        are therefore dropped before the conditions apply, and the doubtful ones are sought after.
        """
        source, roles = self._source, self._roles
        total_filter = TotalRowFilter(source, roles, self._totals, selected)
        names = list(dict.fromkeys(self._names + total_filter.label_columns))
        condition_filters = [pair for pair in self._bound_filters if pair[1].conditions]
        if not (in_order or source.is_ordered):
            screen = TotalScreen(
                source, roles, self._names, self._bound_filters, total_filter, self._parse_sample
            )
            if (batches := screen.read_aggregates()) is not None:
                return self._parse_batches(batches, self._bound_filters)
        self._total_filters, self._statistic_columns = [total_filter], total_filter.label_columns
        if not condition_filters:
            return total_filter.drop_total_rows(
                lambda: self._parse_batches(source.iter_batches(names, True), self._bound_filters)
            )
        prefilter = TotalRowFilter(source, roles, "keep", selected)
        self._total_filters.insert(0, prefilter)

        def read_selected_rows() -> Iterator[pl.DataFrame]:
            batches = prefilter.drop_total_rows(partial(self._read_preselected_rows, names))
            return self._parse_batches(map(self._restore_raw_counts, batches), condition_filters)

        return total_filter.drop_total_rows(read_selected_rows)

    def _parse_sample(self, batch: pl.DataFrame, filters: _BoundFilters) -> pl.DataFrame:
        return self._parse_valid_counts(_apply_filters(batch, filters, Counter()))

    def _read_preselected_rows(self, names: list[str]) -> Iterator[pl.DataFrame]:
        """Yield the rows that have the labels of `where`, with their counts both raw and parsed."""
        self._preselection_counts.clear()
        for batch in self._source.iter_batches(names, True):
            batch = _apply_filters(batch, self._label_filters, self._preselection_counts)
            copies = [batch[name].alias(_RAW_PREFIX + name) for name in self._roles.count_columns]
            yield self._parse_valid_counts(batch).with_columns(copies)

    def _restore_raw_counts(self, batch: pl.DataFrame) -> pl.DataFrame:
        names = self._roles.count_columns
        return batch.with_columns(batch[_RAW_PREFIX + name].alias(name) for name in names)

    def _parse_valid_counts(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Parse the count columns, with null for each invalid value."""
        return batch.with_columns(self._parse_count_columns(batch, None))

    def _parse_count_columns(
        self, batch: pl.DataFrame, format_location: Callable[[int], str] | None
    ) -> list[pl.Series]:
        columns: Iterable[pl.Series] = (batch[name] for name in self._roles.count_columns)
        columns = map(convert_flag_labels, columns) if self._roles.is_funnel else columns
        return [parse_count_series(column, format_location) for column in columns]

    def _parse_batches(
        self, batches: Iterable[pl.DataFrame], filters: _BoundFilters
    ) -> Iterator[pl.DataFrame]:
        """Apply `filters` and parse the counts, for one pass over the source."""
        self._selection_counts.clear()
        is_aggregated = True
        for batch in batches:
            is_aggregated = ROW_COUNT_COLUMN in batch.columns
            batch = _apply_filters(batch, filters, self._selection_counts)
            yield self._parse_counts(batch) if self._roles.count_columns else batch
        self._selection_counts[FILTERED_REASON] += is_aggregated * self._source.filtered_row_count

    def _parse_counts(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Parse the count columns, and drop the rows in which all are missing."""
        roles, format_location = self._roles, partial(format_row_location, self._source, batch)
        try:
            counts = self._parse_count_columns(batch, format_location)
        except InputError:
            if not (is_statistic := self._compute_statistic_mask(batch)).any():
                raise
            batch = drop_rows(batch, is_statistic, self._selection_counts, _STATISTIC_REASON)
            return self._parse_counts(batch)
        if not any(column.has_nulls() for column in counts):
            return batch.with_columns(counts)
        is_empty = pl.select(pl.all_horizontal(column.is_null() for column in counts)).to_series()
        if roles.is_funnel or (roles.outcome is None and not roles.total_roles):
            counts = [_fill_blank_counts(batch[column.name], column) for column in counts]
        # A row with only some counts missing is dropped later: a total row includes its others.
        batch = batch.with_columns(counts)
        return drop_rows(batch, is_empty, self._selection_counts, NO_COUNT_REASON)

    def _compute_statistic_mask(self, batch: pl.DataFrame) -> pl.Series:
        """Return the rows that have both a label such as Average and a fractional count."""
        is_labeled = [
            classify_labels(batch[name]) == LabelKind.STATISTIC.value
            for name in self._statistic_columns
            if name != self._roles.outcome
        ]
        is_fractional = [
            convert_to_label_series(batch[name]).str.contains(_FRACTION_PATTERN)
            for name in self._roles.count_columns
        ]
        mask = pl.any_horizontal(False, *is_labeled) & pl.any_horizontal(is_fractional)
        return pl.select(mask).to_series()


def drop_rows(
    batch: pl.DataFrame,
    is_dropped: pl.Series,
    dropped_row_counts: Counter[str],
    reason: str,
    row_count_column: str = ROW_COUNT_COLUMN,
) -> pl.DataFrame:
    """Drop rows, and record under `reason` the number of source rows that they represent."""
    if not is_dropped.any():
        return batch
    has_row_counts = row_count_column in batch.columns
    row_counts = batch[row_count_column].filter(is_dropped) if has_row_counts else is_dropped
    dropped_row_counts[reason] += int(row_counts.sum())
    return batch.filter(~is_dropped)


def format_row_location(source: Source, batch: pl.DataFrame, index: int) -> str:
    """Return the location of row `index` of `batch`, to start an error message."""
    if ROW_NUMBER_COLUMN not in batch.columns:
        return f"In {source.name}"
    return f"In {source.name}, row {batch[ROW_NUMBER_COLUMN][index]:,}"


def _apply_filters(
    batch: pl.DataFrame, filters: _BoundFilters, dropped_row_counts: Counter[str]
) -> pl.DataFrame:
    if not filters:
        return batch
    masks = [column_filter.compute_mask(batch[name]) for name, column_filter in filters]
    is_selected = pl.select(pl.all_horizontal(masks)).to_series()
    return drop_rows(batch, ~is_selected, dropped_row_counts, FILTERED_REASON)


def _fill_blank_counts(cells: pl.Series, counts: pl.Series) -> pl.Series:
    """Return `counts` with 0 for each blank in `cells`. A marker such as NA stays missing."""
    is_blank = trim_label_series(convert_to_label_series(cells)) == ""
    return counts.set(is_blank, 0)
