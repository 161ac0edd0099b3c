"""Removal of total rows from a table of counts, in one pass wherever memory permits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np
import polars as pl

from tallybayes.data.aggregation.total_hierarchy import (
    CellHierarchyDetector,
    SubtotalDetector,
    count_hierarchy_levels,
    extract_counts,
    find_hierarchy_root,
    match_row,
)
from tallybayes.data.aggregation.total_rule import Certainty, Finding, RowClass, RowSet, TotalRule
from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.parsing.labels import convert_to_label
from tallybayes.data.parsing.total_labels import LabelKind, classify_labels
from tallybayes.data.sources.base import ROW_NUMBER_COLUMN, Source
from tallybayes.data.sources.schema_inference import has_tally_columns
from tallybayes.errors import InputError
from tallybayes.notes import Note
from tallybayes.typing import IntArray
lazy from tallybayes.data.aggregation.total_messages import (
    describe_row,
    make_coincidence_note,
    make_doubt_error,
    make_named_totals_error,
    make_total_rows_note,
    make_unlabeled_total_error,
)

MAX_GRAND_TOTAL_DIVISOR = 32
"""A grand total is at least this fraction of its column's sum."""
_MIN_LABEL_COLUMNS, _MAX_LABEL_COLUMNS = 3, 6
_MAX_BUFFERED_ROWS = 4_000_000

type _BatchFactory = Callable[[], Iterable[pl.DataFrame]]


def select_label_columns(source: Source, roles: ColumnRoles, excluded: Sequence[str]) -> list[str]:
    """Return the columns that may mark a total: the leading ones, and those that have a role."""
    measure_columns = roles.count_columns or roles.outcome_columns
    names = list(source.columns.names)
    measure_index = min(names.index(name) for name in measure_columns)
    other_columns = source.select_scalar_columns([n for n in names if n not in measure_columns])
    leading_count = min(max(measure_index, _MIN_LABEL_COLUMNS), _MAX_LABEL_COLUMNS)
    candidates = [*other_columns[:leading_count], *roles.by, roles.outcome, roles.time]
    return [
        name
        for name in dict.fromkeys(candidates)
        if name is not None and name not in (*measure_columns, *excluded)
    ]


class TotalRowFilter:
    """Drops the total rows of one source that has count columns.

    Attributes:
        label_columns: The columns that are searched for a label such as "Total".
        cell_columns: Under `weight`, the group and outcome columns. Otherwise empty.
        notes: The rows that were dropped, or counted in spite of a coincidence.
    """

    def __init__(
        self, source: Source, roles: ColumnRoles, totals: str | None, selected: Sequence[str]
    ) -> None:
        """Prepare to filter `source`.

        Args:
            source: The table.
            roles: The roles of its columns.
            totals: What to do with doubtful rows: "keep", "drop", or None to raise an error.
            selected: The columns whose labels `where` lists, which are therefore data.
        """
        self._source, self._count_columns = source, roles.count_columns
        self._totals = totals
        self._outcome, self._is_outcome_selected = roles.outcome, roles.outcome in selected
        self.label_columns = names = select_label_columns(source, roles, selected)
        self.notes: list[Note] = []
        key_names = (*names[:1], *roles.by, roles.outcome, roles.time)
        is_tally = has_tally_columns(source)
        self._rule = TotalRule(
            key_columns=[index for index, name in enumerate(names) if name in key_names],
            outcome_column=names.index(roles.outcome) if roles.outcome in names else None,
            ignores_labels=is_tally,
        )
        # In a saved tally, a blank or "All" is a group or a category that was already counted.
        self._min_kind = LabelKind.TOTAL if is_tally else LabelKind.BLANK
        has_outcome = roles.outcome is not None and totals != "keep"
        cell_columns = (*roles.group_columns, *roles.outcome_columns) if has_outcome else ()
        self.cell_columns = list(dict.fromkeys(cell_columns))

    def has_total_candidates(self, rows: pl.DataFrame) -> bool:
        """Return whether the parsed `rows` of a whole table may have totals, in some row order."""
        size = pl.sum_horizontal(pl.selectors.by_name(self._count_columns))
        rows = rows.sort(size, descending=True).with_row_index(ROW_NUMBER_COLUMN)
        if any(LabelKind.STATISTIC in kinds for kinds in self._classify_rows(rows)):
            return True
        trial = copy(self)
        try:
            list(trial.drop_total_rows(lambda: [rows]))
        except InputError:
            return True
        return bool(trial.notes)

    def drop_total_rows(self, read_batches: _BatchFactory) -> Iterator[pl.DataFrame]:
        """Yield the parsed, numbered batches of `read_batches` without their total rows.

        Batches pass through until one has a row that may be a total. The remaining batches wait
        for the end of the table: in memory or, if they are too many, to be read again.
        """
        subtotal_detector = SubtotalDetector()
        cell_detector = CellHierarchyDetector(self.cell_columns, self._count_columns[0])
        row_classes: list[RowClass] = []
        buffered: list[pl.DataFrame] = []
        yielded_batch_count = withheld_row_count = 0
        for index, (batch, is_last) in enumerate(mark_last_batch(read_batches())):
            counts = extract_counts(batch, self._count_columns)
            batch_classes = self._summarize_batch(
                batch, counts, is_first=not index, is_last=is_last
            )
            row_classes = _merge_row_classes(row_classes + batch_classes)
            subtotal_detector.update(batch, counts)
            if self.cell_columns:
                cell_detector.update(batch, counts[0])
            if withheld_row_count or is_last or _has_total_candidate(batch_classes):
                withheld_row_count += batch.height
                fits_memory = withheld_row_count <= _MAX_BUFFERED_ROWS or not index
                buffered = [*buffered, batch] if fits_memory else []
            else:
                yielded_batch_count += 1
                yield batch
        if not row_classes:
            return

        def read_all_batches() -> Iterable[pl.DataFrame]:
            is_buffered = buffered and not yielded_batch_count
            return buffered if is_buffered else filter(len, read_batches())

        totals = self._find_totals(RowSet(row_classes), read_all_batches)
        if not totals and self._totals != "keep":
            self._check_named_totals(subtotal_detector, cell_detector, read_all_batches)
        boundary_rows = [item.first_row_number for item in row_classes if item.is_boundary]
        for batch in buffered or islice(read_all_batches(), yielded_batch_count, None):
            yield self._drop_row_classes(batch, totals, boundary_rows) if totals else batch

    def _classify_rows(self, batch: pl.DataFrame) -> list[np.ndarray]:
        """Return the `LabelKind` of each value, for each label column."""
        columns = (classify_labels(batch[name]).to_numpy() for name in self.label_columns)
        return [kinds * (kinds >= self._min_kind.value) for kinds in columns]

    def _summarize_batch(
        self, batch: pl.DataFrame, counts: Sequence[IntArray], *, is_first: bool, is_last: bool
    ) -> list[RowClass]:
        """Return the classes of `batch`. The table's first and last rows are classes alone."""
        kinds, height = self._classify_rows(batch), batch.height
        start, stop = int(is_first), max(height - is_last, int(is_first))
        starts = indices = np.array(sorted({0, start, stop} - {height}))
        sorted_counts = counts
        if marked := [column for column in kinds if column[start:stop].any()]:
            order = np.arange(height)
            order[start:stop] = start + np.lexsort([column[start:stop] for column in marked])
            is_changed = np.any([np.diff(column[order]) for column in marked], axis=0)
            starts = np.union1d(starts, np.flatnonzero(is_changed) + 1)
            indices, sorted_counts = order[starts], [column[order] for column in counts]
        sums, maxima = (
            zip(*(ufunc.reduceat(column, starts).tolist() for column in sorted_counts), strict=True)
            for ufunc in (np.add, np.maximum)
        )
        row_counts = np.diff(starts, append=height).tolist()
        return [
            RowClass(
                kinds=tuple(int(column[index]) for column in kinds),
                row_count=row_count,
                sums=class_sums,
                maxima=class_maxima,
                first_row_number=batch[ROW_NUMBER_COLUMN][index],
                first_labels=self._get_labels(batch, index),
                first_counts=tuple(int(column[index]) for column in counts),
                is_boundary=not start <= index < stop,
            )
            for index, row_count, class_sums, class_maxima in sorted(
                zip(indices.tolist(), row_counts, sums, maxima, strict=True)
            )
        ]

    def _get_labels(self, batch: pl.DataFrame, index: int) -> tuple[str, ...]:
        return tuple(convert_to_label(batch[name][index]) for name in self.label_columns)

    def _find_totals(self, rows: RowSet, read_batches: _BatchFactory) -> list[RowClass]:
        """Return the classes to drop, and add the note.

        Raises:
            InputError: If rows may be totals, and `totals` does not say what to do with them.
        """
        findings = list(self._rule.iter_findings(rows.row_classes))
        is_unlabeled = not findings
        findings = findings or self._find_unlabeled_total(rows, read_batches)
        if self._totals == "keep":
            findings = list(takewhile(lambda item: item.certainty is Certainty.CERTAIN, findings))
        elif not findings or findings[0].certainty is not Certainty.CERTAIN:
            self._check_hierarchy(rows, bool(findings), read_batches)
        totals: list[RowClass] = []
        for finding in findings:
            if finding.certainty is Certainty.CERTAIN or self._totals:
                totals += finding.row_classes
                continue
            first = finding.row_classes[0]
            row = self._describe_row(
                first.first_row_number, first.first_labels, finding.column_index
            )
            if not is_unlabeled:
                raise make_doubt_error(row, RowSet(finding.row_classes).row_count)
            if finding.certainty is Certainty.DOUBTFUL:
                raise make_unlabeled_total_error(row, rows.row_count - 1)
            self.notes = [make_coincidence_note(row, rows.row_count - 1)]
        if totals:
            row_count = RowSet(totals).row_count
            self.notes = [make_total_rows_note(self._source, row_count, totals[0].first_row_number)]
        return totals

    def _find_unlabeled_total(self, rows: RowSet, read_batches: _BatchFactory) -> list[Finding]:
        if (finding := self._rule.find_unlabeled_total(rows)) is None:
            return []
        is_row = pl.col(ROW_NUMBER_COLUMN) == finding.row_classes[0].first_row_number
        frames = (batch.filter(is_row) for batch in read_batches())
        row = pl.concat(frames, how="vertical_relaxed")
        return [] if self._has_ordinary_outcome(row, read_batches) else [finding]

    def _has_ordinary_outcome(self, row: pl.DataFrame, read_batches: _BatchFactory) -> bool:
        """Return whether `row` is no grand total, as its outcome recurs or `where` lists it."""
        if self._outcome is None or self._is_outcome_selected:
            return self._is_outcome_selected
        return sum(match_row(batch, row, [self._outcome]).sum() for batch in read_batches()) > 1

    def _describe_row(self, row_number: int, labels: Sequence[str], column_index: int) -> str:
        if not labels:
            return describe_row(self._source, row_number, None, "")
        column = self.label_columns[column_index]
        return describe_row(self._source, row_number, column, labels[column_index])

    def _check_hierarchy(
        self, rows: RowSet, has_findings: bool, read_batches: _BatchFactory
    ) -> None:
        """Reject a hierarchy of totals that have ordinary labels, such as regions and a country."""
        levels = count_hierarchy_levels(rows)
        if levels < (3 if has_findings else 2) or self._rule.ignores_labels:
            return
        root = find_hierarchy_root(read_batches(), self._count_columns, rows.maxima)
        if root is not None and not self._has_ordinary_outcome(root, read_batches):
            self._reject_row(root, f"the rows sum to exactly {levels} times this row")

    def _check_named_totals(
        self,
        subtotal_detector: SubtotalDetector,
        cell_detector: CellHierarchyDetector,
        read_batches: _BatchFactory,
    ) -> None:
        """Reject totals that have ordinary labels, in a table that has no single grand total."""
        if (row := subtotal_detector.first_subtotal) is not None and not self._rule.ignores_labels:
            self._reject_row(row, "this row and a later one are exact sums of their adjacent rows")
        if cell_detector.is_suspect and (root := cell_detector.find_root(read_batches())):
            row, levels = root
            self._reject_row(
                row, f"the rows of each outcome sum to exactly {levels} times the largest one"
            )

    def _reject_row(self, row: pl.DataFrame, evidence: str) -> None:
        description = self._describe_row(row[ROW_NUMBER_COLUMN][0], self._get_labels(row, 0), 0)
        raise make_named_totals_error(description, evidence)

    def _drop_row_classes(
        self, batch: pl.DataFrame, row_classes: Sequence[RowClass], boundary_rows: list[int]
    ) -> pl.DataFrame:
        kinds, row_numbers = self._classify_rows(batch), batch[ROW_NUMBER_COLUMN].to_numpy()
        is_interior, is_total = ~np.isin(row_numbers, boundary_rows), np.zeros(batch.height, bool)
        for item in row_classes:
            if item.is_boundary:
                is_total |= row_numbers == item.first_row_number
            else:
                masks = map(np.equal, kinds, item.kinds, strict=True)
                is_total |= np.all([is_interior, *masks], axis=0)
        return batch.filter(~is_total)


def mark_last_batch(batches: Iterable[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Yield each non-empty batch, and whether it is the last."""
    previous = None
    for batch in filter(len, batches):
        if previous is not None:
            yield previous, False
        previous = batch
    if previous is not None:
        yield previous, True


def _has_total_candidate(row_classes: Sequence[RowClass]) -> bool:
    """Return whether a batch has a marked row, or starts with a row that may be the grand total."""
    first, sums = row_classes[0], RowSet(row_classes).sums
    is_dominant = first.is_boundary and sum(first.sums) * MAX_GRAND_TOTAL_DIVISOR >= sum(sums)
    return is_dominant or any(any(item.kinds) for item in row_classes)


def _merge_row_classes(row_classes: Iterable[RowClass]) -> list[RowClass]:
    """Merge the interior classes that have equal kinds."""
    merged: dict[object, RowClass] = {}
    for item in row_classes:
        key = item if item.is_boundary else item.kinds
        if (first := merged.setdefault(key, item)) is not item:
            rows = RowSet([first, item])
            merged[key] = replace(
                first, row_count=rows.row_count, sums=rows.sums, maxima=rows.maxima
            )
    return list(merged.values())
