"""The queries that decide whether a SQL engine's table of counts may have total rows.

The aggregates that the caller needs anyway clear most tables. Each further query costs the engine
a scan, and a table that none clears is streamed through `TotalRowFilter`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from tallybayes.data.aggregation.total_hierarchy import (
    SubtotalDetector,
    extract_counts,
    is_repeated_maximum,
)
from tallybayes.data.aggregation.total_rows import MAX_GRAND_TOTAL_DIVISOR, TotalRowFilter
from tallybayes.data.aggregation.total_rule import MIN_SIGNIFICANT_SUM
from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.parsing.filters import ColumnFilter
from tallybayes.data.parsing.labels import convert_to_label
from tallybayes.data.parsing.total_labels import LabelKind, classify_labels
from tallybayes.data.sources.base import (
    BATCH_ROW_COUNT,
    IS_SUMMED_COLUMN,
    MAXIMUM_PREFIX,
    ROW_COUNT_COLUMN,
    Source,
)

_SAMPLE_ROW_COUNT = 1000
_MIN_SUBTOTAL_RATIO = 1.2
_HEAD_SUM_RATIO = 8
"""The leading rows that are searched for subtotals sum to about this multiple of the largest."""
_SUM, _MAXIMUM = "<sum>", "<maximum>"

type _BoundFilters = Sequence[tuple[str, ColumnFilter]]


@dataclass(frozen=True)
class TotalScreen:
    """Screens the columns `names` of one unordered source, for the rows that pass `filters`."""

    source: Source
    roles: ColumnRoles
    names: Sequence[str]
    filters: _BoundFilters
    total_filter: TotalRowFilter
    parse_rows: Callable[[pl.DataFrame, _BoundFilters], pl.DataFrame]
    """Applies filters to a batch, and parses its counts with null for an invalid value."""

    def read_aggregates(self) -> list[pl.DataFrame] | None:
        """Return the engine's raw aggregates, or None if the table may have total rows."""
        roles = self.roles if self.roles.time in self.names else replace(self.roles, time=None)
        # Merged units hide the counts and the labels of all but one unit.
        screened_roles = replace(roles, keep=(), unit=None) if roles.unit else roles
        batches, cells = self._read_cells(screened_roles, self.filters)
        if self._has_total_candidates(cells, screened_roles):
            return None
        if roles.unit:
            filters = [item for _, item in self.filters]
            return list(self.source.iter_aggregated_batches(self.names, roles, filters))
        return batches

    def _read_cells(
        self, roles: ColumnRoles, filters: _BoundFilters
    ) -> tuple[list[pl.DataFrame], list[pl.DataFrame]]:
        """Return raw aggregates, and the selected ones with the last count's sum and maximum."""
        roles, column_filters = _bind_filters(roles, filters)
        names = list(dict.fromkeys([*roles.used_columns, *self.total_filter.label_columns]))
        count_name, batches, cells = roles.count_columns[-1], [], []
        for batch in self.source.iter_aggregated_batches(names, roles, column_filters):
            batches.append(batch)
            rows = self.parse_rows(batch, filters)
            sums = maxima = rows[count_name].fill_null(0).cast(pl.Float64)
            if IS_SUMMED_COLUMN in rows.columns:
                maxima = rows[MAXIMUM_PREFIX + count_name]
            else:
                sums *= rows[ROW_COUNT_COLUMN]
            cells.append(rows.hstack([sums.alias(_SUM), maxima.alias(_MAXIMUM)]))
        return batches, cells

    def _has_total_candidates(self, cells: Sequence[pl.DataFrame], roles: ColumnRoles) -> bool:
        row_count = sum(int(batch[ROW_COUNT_COLUMN].sum()) for batch in cells)
        count_sum = sum(float(batch[_SUM].sum()) for batch in cells)
        maximum = max(batch[_MAXIMUM].to_numpy().max(initial=0) for batch in cells)
        is_small = row_count < _SAMPLE_ROW_COUNT
        if not is_small and maximum * MAX_GRAND_TOTAL_DIVISOR >= count_sum > 0:
            return True
        head_row_count = int(_HEAD_SUM_RATIO * maximum * row_count / max(count_sum, 1))
        if head_row_count > BATCH_ROW_COUNT:
            return True
        head = self.parse_rows(self.source.read_head(max(head_row_count, _SAMPLE_ROW_COUNT)), ())
        detector = SubtotalDetector()
        detector.update(head, extract_counts(head, self.roles.count_columns))
        kinds = {
            name: _find_highest_kind([batch[name] for batch in cells], name in roles.used_columns)
            for name in self.total_filter.label_columns
        }
        if (
            LabelKind.TOTAL in kinds.values()
            or detector.first_subtotal is not None
            or (not is_small and maximum >= MIN_SIGNIFICANT_SUM and self._has_cell_hierarchy(cells))
        ):
            return True
        # A condition may exclude detail rows, and retain their total.
        label_filters = [pair for pair in self.filters if not pair[1].conditions]
        has_conditions = len(label_filters) < len(self.filters)
        if has_conditions and self._has_large_candidates(label_filters, head):
            return True
        may_be_marked = any(kind != LabelKind.ORDINARY for kind in kinds.values())
        if (is_small or may_be_marked) and self._has_large_candidates(self.filters, head):
            return True
        # A row that is labeled as a total is in doubt, however small its counts are.
        names = [name for name, kind in kinds.items() if kind is None]
        return bool(self.source.has_total_labels(names, *_bind_filters(roles, self.filters)))

    def _read_largest_rows(self, filters: _BoundFilters, row_count: int) -> pl.DataFrame | None:
        names = list(dict.fromkeys([*self.names, *self.total_filter.label_columns]))
        return self.source.read_largest_rows(
            names, self.roles.count_columns[-1], row_count, *_bind_filters(self.roles, filters)
        )

    def _has_cell_hierarchy(self, cells: Sequence[pl.DataFrame]) -> bool:
        """Return whether each group and outcome sums to a small multiple of its largest row."""
        roles, names = self.roles, self.total_filter.cell_columns
        if not names:
            return False
        outcome = roles.outcome_columns[0]
        if MAXIMUM_PREFIX + outcome in cells[0].columns:
            # The cells merge outcomes under a condition, so one outcome is aggregated alone.
            if (rows := self._read_largest_rows(self.filters, 1)) is None:
                return True
            sample = outcome, ColumnFilter(outcome, (convert_to_label(rows[outcome][0]),), "keep")
            filtered_row_count = self.source.filtered_row_count
            sample_roles = ColumnRoles(count_columns=roles.count_columns, by=tuple(names))
            cells = self._read_cells(sample_roles, [*self.filters, sample])[1]
            self.source.filtered_row_count = filtered_row_count
        frames = (batch.select(*names, _SUM, _MAXIMUM) for batch in cells)
        totals = (
            pl.concat(frames, how="vertical_relaxed")
            .filter(pl.col(_SUM) > 0)
            .group_by(names)
            .agg(pl.col(_SUM).sum(), pl.col(_MAXIMUM).max())
        )
        matches = map(is_repeated_maximum, totals[_SUM], totals[_MAXIMUM], strict=True)
        return totals.height > 0 and all(matches)

    def _has_large_candidates(self, filters: _BoundFilters, head: pl.DataFrame) -> bool:
        """Screen the largest rows that pass `filters`, among which any totals are."""
        if (rows := self._read_largest_rows(filters, _SAMPLE_ROW_COUNT)) is None:
            return True
        is_complete, rows = rows.height < _SAMPLE_ROW_COUNT, self.parse_rows(rows, filters)
        if is_complete:
            return self.total_filter.has_total_candidates(rows)
        counts = rows[self.roles.count_columns[-1]].fill_null(0)
        if rows.is_empty() or counts[0] * MAX_GRAND_TOTAL_DIVISOR >= counts.sum():
            return True
        return any(
            _has_subtotal_candidates(rows[name], counts, head[name])
            for name in self.total_filter.label_columns
        )


def _find_highest_kind(columns: Sequence[pl.Series], has_labels: bool) -> int | None:
    """Return the highest `LabelKind` of labels, or of an engine's kinds unless one is unknown."""
    has_labels |= columns[0].dtype != pl.UInt8  # A column of the path is not the engine's.
    kinds = [classify_labels(item) if has_labels else item for item in columns]
    if any(item.has_nulls() for item in kinds):
        return None
    return max(int(item.to_numpy().max(initial=0)) for item in kinds)


def _bind_filters(
    roles: ColumnRoles, filters: _BoundFilters
) -> tuple[ColumnRoles, list[ColumnFilter]]:
    """Return `filters` in the form that the methods of `Source` take."""
    return replace(roles, where=tuple(name for name, _ in filters)), [item for _, item in filters]


def _has_subtotal_candidates(labels: pl.Series, counts: pl.Series, first_labels: pl.Series) -> bool:
    """Return whether the `labels` of a table's largest `counts` may include those of subtotals."""
    kinds = classify_labels(labels)
    if (kinds == LabelKind.TOTAL.value).any():
        return True
    is_marked = kinds != LabelKind.ORDINARY.value
    if is_marked.all():  # Unless the whole column is blank.
        return not classify_labels(first_labels).min()
    # Subtotals are larger than the detail rows, unlike rows that merely lack a label.
    marked_mean = int(counts.filter(is_marked).sum()) / max(int(is_marked.sum()), 1)
    is_larger = marked_mean > _MIN_SUBTOTAL_RATIO * int(counts.sum()) / len(counts)
    return is_larger or is_marked.head(len(counts) // 10).all()
