"""Filtered and validated rows of one or more sources, in batches with fixed column aliases."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from tallybayes.data.aggregation.source_rows import (
    FILTERED_REASON,
    NO_COUNT_REASON,
    SourceRowReader,
    drop_rows,
    format_row_location,
)
from tallybayes.data.limits import check_trial_count
from tallybayes.data.model.categories import make_dropped_rows_notes
from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.conditions import expand_condition_lists, parse_conditions
from tallybayes.data.parsing.filters import ColumnFilter
from tallybayes.data.parsing.labels import convert_to_label_series
from tallybayes.data.parsing.periods import truncate_times
from tallybayes.data.parsing.sample_weights import SampleWeightParser
from tallybayes.data.sources.base import (
    IS_SUMMED_COLUMN,
    ROW_COUNT_COLUMN,
    UNIT_COUNT_COLUMN,
    Source,
)
from tallybayes.display.formatting import format_count_with_noun, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
lazy from tallybayes.data.aggregation.row_counts import split_funnel_step, split_trials
lazy from tallybayes.data.parsing.datetimes import TimeFormatDetector, compute_missing_time_mask
lazy from tallybayes.data.parsing.outcome_conditions import OutcomeReducer
lazy from tallybayes.data.parsing.time_ambiguity import (
    DOTTED_NUMBER_PATTERN,
    DistinctValueCollector,
    check_decimal_order,
)

OUTCOME_ALIAS, TIME_ALIAS, ROW_COUNT_ALIAS = "outcome", "time", "row count"
_NO_TIME_REASON, _NO_OUTCOME_REASON = "with no time", "with no outcome"
_WEIGHT_COLUMN = "<sample weight>"
_SAMPLE_ROW_COUNT = 2000


class BatchReader:
    """Reads the rows that satisfy `where` and have their counts, without total rows.

    A batch has the columns `key_aliases`, `retained_aliases` and `count_aliases` and, where they
    apply, `OUTCOME_ALIAS`, `TIME_ALIAS` and `ROW_COUNT_ALIAS` (the number of source rows that
    each row represents). The counts of a table of totals are its successes and failures. Labels
    and times are raw, unless the options have outcome conditions or a `period`. With several
    metrics, the rows are read once and yield one batch per metric, whose first key is the metric.

    Attributes:
        roles: The column roles of the first source, with the metric column if there is one.
        weight_aliases: With `sample_weight`, two mappings from the alias of a count to the alias
            of its product with the weight, and with the squared weight.
        has_time: Whether the batches have `TIME_ALIAS`.
        name: The name of the sources in messages.
        notes: What was inferred or dropped. Complete once `iter_batches` is exhausted.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        source_roles: Sequence[ColumnRoles],
        read_options: ReadOptions,
        *,
        include_time: bool,
        reports_filtered_rows: bool = True,
    ) -> None:
        _check_same_layout(sources, source_roles)
        self.sources, self.read_options = sources, read_options
        self.roles = roles = source_roles[0].add_metric_column()
        metric_names = [metric.name for metric in roles.metrics]
        self._metric_labels = pl.Series(metric_names, dtype=pl.Enum(metric_names))
        self.has_time = include_time and roles.time is not None
        self.key_aliases = [f"key {index}" for index in range(len(roles.group_columns))]
        self.retained_aliases = [f"retained {index}" for index in range(len(roles.keep))]
        count_column_count = 2 if roles.total_roles else len(roles.count_columns)
        self.count_aliases = [f"count {index}" for index in range(count_column_count)]
        self.weight_aliases = [
            {alias: f"{prefix} {alias}" for alias in self.count_aliases or [ROW_COUNT_ALIAS]}
            for prefix in ("weighted", "square-weighted")
            if roles.sample_weight is not None
        ]
        self.name = sources[0].name if len(sources) == 1 else f"the {len(sources):,} files"
        self.notes: list[Note] = []
        self._source_roles, self._reports_filtered_rows = source_roles, reports_filtered_rows

    @property
    def summed_aliases(self) -> list[str]:
        """The columns that add up when rows are merged, apart from `ROW_COUNT_ALIAS`."""
        products = (alias for aliases in self.weight_aliases for alias in aliases.values())
        return [*self.count_aliases, *products]

    @property
    def has_untimed_rows(self) -> bool:
        """Whether rows were dropped that a reader without the time would have yielded."""
        return any(
            reason.startswith((_NO_TIME_REASON, _NO_OUTCOME_REASON))
            for reason in self._dropped_row_counts
        )

    def iter_batches(self, *, in_order: bool) -> Iterator[pl.DataFrame]:
        """Yield non-empty batches. Unless `in_order`, a source may reorder and merge its rows."""
        self.notes, self._dropped_row_counts, self._trial_count = [], Counter[str](), 0.0
        options = self.read_options
        self._filters = [
            ColumnFilter(name, values, options.case, options.date_format)
            for name, values in zip(self.roles.where, options.where.values(), strict=True)
        ]
        batches = self._read_sources(in_order)
        # `categories` must be checked against every distinct outcome.
        outcome_values = () if options.categories else options.success + options.failure
        if self.roles.outcome is not None and parse_conditions(
            expand_condition_lists(outcome_values)
        ):
            batches = self._reduce_outcomes(batches, outcome_values)
        if len(self.roles.outcome_columns) > 1:
            batches = map(_convert_outcomes_to_text, batches)
        if self.has_time and options.period:
            batches = self._truncate_times(batches, options.period)
        elif self.has_time and self._reports_filtered_rows and not options.date_format:
            batches = self._check_float_times(batches)
        has_rows = False
        for batch in batches:
            has_rows = True
            yield batch
        self._finalize_notes()
        if not has_rows:
            reason = (
                " ".join(note.text for note in self.notes)
                or "At least one row must follow the header."
            )
            raise InputError(f"There are no usable rows in {self.name}. {reason}")

    def _read_sources(self, in_order: bool) -> Iterator[pl.DataFrame]:
        for source, roles in zip(self.sources, self._source_roles, strict=True):
            yield from filter(len, self._read_source(source, roles, in_order))
            self.notes += [*source.notes, *roles.notes]

    def _reduce_outcomes(
        self, batches: Iterable[pl.DataFrame], values: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        """Merge the outcomes that the conditions among `values` do not distinguish."""
        options = self.read_options
        reducers = [
            OutcomeReducer(column, values, options.case, options.date_format)
            for column in self.roles.outcome_columns
        ]
        for batch in batches:
            reducer = reducers[self._get_metric_index(batch)]
            yield batch.with_columns(reducer.reduce_outcomes(batch[OUTCOME_ALIAS]))
        for reducer in reducers:
            reducer.check_time_format()

    def _truncate_times(
        self, batches: Iterable[pl.DataFrame], period: str
    ) -> Iterator[pl.DataFrame]:
        """Replace each time with the start of its period."""
        options = self.read_options
        detector = TimeFormatDetector(self.roles.time or "", options.date_format, dates_only=True)
        pending: list[pl.DataFrame] = []
        for batch in batches:
            if OUTCOME_ALIAS in batch.columns and "" not in options.failure:
                # A footer row has no outcome, and its text must not influence the time format.
                is_missing = batch[OUTCOME_ALIAS].is_null()
                reason = self._format_drop_reason(_NO_OUTCOME_REASON, self._get_metric_index(batch))
                batch = drop_rows(
                    batch, is_missing, self._dropped_row_counts, reason, ROW_COUNT_ALIAS
                )
            pending += filter(len, [batch])
            detector.update(batch[TIME_ALIAS])
            # A later batch may tell day/month from month/day.
            while pending and not detector.is_ambiguous:
                times = detector.parse_times(pending[0][TIME_ALIAS])
                yield pending.pop(0).with_columns(truncate_times(times, period))
        self.notes += detector.build_notes()

    def _check_float_times(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Reject times such as 10.2023 that another library has parsed as floats."""
        collector = DistinctValueCollector(DOTTED_NUMBER_PATTERN)
        for batch in batches:
            if batch[TIME_ALIAS].dtype.is_float() or batch[TIME_ALIAS].dtype.is_decimal():
                collector.update(batch[TIME_ALIAS])
            yield batch
        check_decimal_order(collector.values, f"column {quote_label(self.roles.time)}")

    def _finalize_notes(self) -> None:
        for column_filter in self._filters:
            self.notes += column_filter.build_notes()
        for reason, row_count in self._dropped_row_counts.items():
            if reason != FILTERED_REASON or self._reports_filtered_rows:
                self.notes += make_dropped_rows_notes(row_count, reason)
        self.notes = list(dict.fromkeys(self.notes))
        if len(self.sources) > 1:
            text = f"Read {format_count_with_noun(len(self.sources), 'file')}."
            self.notes.insert(0, Note(NoteKind.SOURCE, text))

    def _read_source(
        self, source: Source, roles: ColumnRoles, in_order: bool
    ) -> Iterator[pl.DataFrame]:
        """Yield the usable rows of one source, with the column aliases."""
        names = list((roles if self.has_time else replace(roles, time=None)).used_columns)
        for name in set(names) - set(source.select_scalar_columns(names)):
            raise InputError(
                f"Column {quote_label(name)} of {source.name} holds lists or objects. "
                "Select a column of text, numbers or dates."
            )
        rows = SourceRowReader(source, roles, names, self._filters, self.read_options.totals)
        roles_by_metric = [roles.select_metric(metric) for metric in roles.metrics] or [roles]
        weight_parser = SampleWeightParser()
        needs_rows = in_order or self.has_time or roles.keep or roles.sample_weight
        has_few_values = roles.has_flags or not roles.count_columns
        merges_rows = len(roles.metrics) > 1 and has_few_values and not needs_rows
        for batch in rows.iter_batches(in_order=in_order):
            if roles.sample_weight is not None:
                batch = self._parse_weights(source, batch, roles.sample_weight, weight_parser)
            if self.has_time and roles.time is not None:
                is_missing = compute_missing_time_mask(batch[roles.time])
                batch = drop_rows(batch, is_missing, self._dropped_row_counts, _NO_TIME_REASON)
            if merges_rows:
                batch = _merge_equal_rows(batch, names)
            for metric_index, metric_roles in enumerate(roles_by_metric):
                yield self._select_aliased_columns(source, metric_roles, batch, metric_index)
        self._dropped_row_counts = rows.dropped_row_counts + self._dropped_row_counts
        self.notes += rows.notes

    def _parse_weights(
        self, source: Source, batch: pl.DataFrame, name: str, parser: SampleWeightParser
    ) -> pl.DataFrame:
        """Return the rows that have a positive weight, with `_WEIGHT_COLUMN`."""
        weights = parser.parse_weights(batch[name], partial(format_row_location, source, batch))
        batch = batch.with_columns(weights.alias(_WEIGHT_COLUMN))
        reason = f"in which {quote_label(name)} is 0 or missing"
        return drop_rows(batch, weights.fill_null(0) == 0, self._dropped_row_counts, reason)

    def _get_metric_index(self, batch: pl.DataFrame) -> int:
        """Return the metric of a non-empty batch, all of whose rows have the same one."""
        return batch[self.key_aliases[0]].to_physical()[0] if len(self._metric_labels) > 1 else 0

    def _format_drop_reason(self, reason: str, metric_index: int) -> str:
        """Return `reason` with the name of the metric, if there are several."""
        if len(self._metric_labels) < 2:
            return reason
        return f"{reason} for {quote_label(self._metric_labels[metric_index])}"

    def _select_aliased_columns(
        self, source: Source, roles: ColumnRoles, batch: pl.DataFrame, metric_index: int
    ) -> pl.DataFrame:
        """Return the rows of one metric that have their counts. `roles` selects the metric."""
        if any(batch[name].has_nulls() for name in roles.count_columns):
            masks = [batch[name].is_null() for name in roles.count_columns]
            is_missing = pl.select(pl.any_horizontal(masks)).to_series()
            reason = self._format_drop_reason(NO_COUNT_REASON, metric_index)
            batch = drop_rows(batch, is_missing, self._dropped_row_counts, reason)
        keys = [batch[name] for name in roles.group_columns]
        if len(self._metric_labels) > 1:
            keys.insert(0, self._metric_labels.new_from_index(metric_index, batch.height))
        names = (
            *zip(self.retained_aliases, roles.keep, strict=True),
            (OUTCOME_ALIAS, roles.outcome),
            (TIME_ALIAS, roles.time if self.has_time else None),
        )
        columns = dict(zip(self.key_aliases, keys, strict=True))
        columns |= {alias: batch[name] for alias, name in names if name is not None}
        counts = self._extract_counts(source, roles, batch, metric_index)
        columns.update(zip(self.count_aliases, counts, strict=True))
        if ROW_COUNT_COLUMN in batch.columns:
            columns[ROW_COUNT_ALIAS] = batch[ROW_COUNT_COLUMN].cast(pl.Int64)
        if UNIT_COUNT_COLUMN in batch.columns:
            columns[UNIT_COUNT_COLUMN] = batch[UNIT_COUNT_COLUMN].cast(pl.Int64)
        for power, aliases in enumerate(self.weight_aliases, 1):
            for count_alias, alias in aliases.items():
                columns[alias] = batch[_WEIGHT_COLUMN] ** power * columns.get(count_alias, 1)
        return pl.DataFrame(columns)

    def _extract_counts(
        self, source: Source, roles: ColumnRoles, batch: pl.DataFrame, metric_index: int
    ) -> list[pl.Series]:
        """Return the columns for `count_aliases`, scaled by the multiplicity of each row."""
        counts = [batch[name] for name in roles.count_columns]
        if roles.is_funnel:
            counts, skipped_row_count = split_funnel_step(source, roles.count_columns, batch)
            later, earlier = map(quote_label, roles.count_columns)
            reason = self._format_drop_reason(f"with {later} but no {earlier}", metric_index)
            self._dropped_row_counts[reason] += skipped_row_count
        elif "trials" in roles.total_roles:
            counts = split_trials(source, roles, batch)
        needs_scaling = ROW_COUNT_COLUMN in batch.columns and IS_SUMMED_COLUMN not in batch.columns
        multiplicity = batch[ROW_COUNT_COLUMN].cast(pl.Int64) if needs_scaling else 1
        for column in counts:
            self._trial_count += float((column.cast(pl.Float64) * multiplicity).sum())
        check_trial_count(self._trial_count)  # First, so that the products cannot overflow.
        return [column * multiplicity for column in counts] if needs_scaling else counts


def _merge_equal_rows(batch: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Merge the rows of a large batch that are equal in `names`, once instead of per metric."""
    if ROW_COUNT_COLUMN in batch.columns or batch.height < _SAMPLE_ROW_COUNT:
        return batch
    rows = batch.select(names)
    if 2 * rows.head(_SAMPLE_ROW_COUNT).n_unique() > _SAMPLE_ROW_COUNT:
        return batch
    return rows.lazy().group_by(names).len(ROW_COUNT_COLUMN).collect(engine="streaming")


def _convert_outcomes_to_text(batch: pl.DataFrame) -> pl.DataFrame:
    """Give the outcomes of every metric the same dtype. A missing outcome stays null."""
    outcomes = batch[OUTCOME_ALIAS]
    if outcomes.dtype == pl.String:
        return batch
    labels = convert_to_label_series(outcomes)
    return batch.with_columns(labels.set(outcomes.is_null(), None))


def _check_same_layout(sources: Sequence[Source], source_roles: Sequence[ColumnRoles]) -> None:
    layouts = [
        (roles.total_roles, len(roles.count_columns), len(roles.by), len(roles.metrics))
        for roles in source_roles
    ]
    for source, layout in zip(sources, layouts, strict=True):
        if layout != layouts[0]:
            raise InputError(
                f"{source.name} and {sources[0].name} have different count or group columns. "
                "Call tally on each, and add the results."
            )
