"""The rule that decides which rows of a table of counts are totals of the other rows.

It reads a summary whose size does not depend on the number of rows: the sums and maxima of the
counts for each combination of `LabelKind`. A set of marked rows is a set of totals if it repeats
the counts of the other rows, the detail rows, a whole number of times.
"""

import math
import operator
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import product

from tallybayes.data.parsing.total_labels import LabelKind

_TOTAL, _POSSIBLE, _BLANK = LabelKind.TOTAL, LabelKind.POSSIBLE_TOTAL, LabelKind.BLANK
_MARKER_SETS = ({_TOTAL}, {_TOTAL, _POSSIBLE}, {_TOTAL, _BLANK}, {_TOTAL, _POSSIBLE, _BLANK})
MIN_SIGNIFICANT_SUM = 20  # Smaller sums are often equal by coincidence.
MIN_UNLABELED_DETAIL_ROWS = 3
MAX_DECISIVE_PROBABILITY, _MAX_DOUBTFUL_PROBABILITY = 1e-4, 1e-2
"""Bounds on the probability that sums are equal by coincidence."""
_UNSORTED_BOUNDARY_PROBABILITY = 0.1  # That the largest row is the first or the last.
_NUMERIC_LABEL_FACTOR = 100  # A total is seldom labeled with a number.
_ROUND_SUM_DIVISOR = 50  # A design may give half of a round number of trials to one row.
_MAX_SUBTOTALS_PER_DETAIL_ROW = 2 / 3
# The ratio of an inexact total to the detail rows, whose counts may be rounded or suppressed.
_LABELED_RATIO_RANGE, _UNLABELED_RATIO_RANGE = (0.98, 1.1), (0.99, 1.02)


@dataclass(frozen=True, eq=False)
class RowClass:
    """The rows that have the same `LabelKind` in each label column."""

    kinds: tuple[int, ...]
    row_count: int
    sums: tuple[int, ...]
    maxima: tuple[int, ...]
    first_row_number: int = 0
    first_labels: tuple[str, ...] = ()
    first_counts: tuple[int, ...] = ()
    is_boundary: bool = False
    """Whether the class is the first row alone, or the last row alone."""


class Certainty(Enum):
    """The conclusion about a set of rows."""

    CERTAIN = auto()
    DOUBTFUL = auto()
    UNLIKELY = auto()
    """The sums are equal, but a coincidence is the more probable cause."""


@dataclass(frozen=True)
class Finding:
    """Rows that are, or may be, totals."""

    row_classes: Sequence[RowClass]
    certainty: Certainty
    column_index: int = 0
    """The label column that identifies the first of `row_classes` in a message."""


@dataclass(frozen=True)
class RowSet:
    """The union of several row classes."""

    row_classes: Sequence[RowClass]

    @cached_property
    def row_count(self) -> int:
        """The number of rows."""
        return sum(row_class.row_count for row_class in self.row_classes)

    @cached_property
    def sums(self) -> tuple[int, ...]:
        """The sum of each count column."""
        return tuple(map(sum, zip(*(item.sums for item in self.row_classes), strict=True)))

    @cached_property
    def maxima(self) -> tuple[int, ...]:
        """The maximum of each count column."""
        return tuple(map(max, zip(*(item.maxima for item in self.row_classes), strict=True)))

    @property
    def has_two_counts(self) -> bool:
        """Whether at least two count columns have a sum above 0."""
        return sum(map(bool, self.sums)) >= 2

    @property
    def is_significant(self) -> bool:
        """Whether the sums are too large to be equal to other counts by coincidence."""
        return max(self.sums) >= MIN_SIGNIFICANT_SUM

    def exclude_classes(self, row_classes: Collection[RowClass]) -> RowSet:
        """Return the rows that are not in `row_classes`."""
        return RowSet([item for item in self.row_classes if item not in row_classes])


@dataclass(frozen=True)
class TotalRule:
    """The rule for one table. Columns are indices into `RowClass.kinds`."""

    key_columns: Collection[int]
    """The columns that identify a row, in which a blank is evidence of a total."""
    outcome_column: int | None
    ignores_labels: bool = False
    """Whether a row labeled Total is data unless it nearly adds up, as in a saved tally."""

    def iter_findings(self, row_classes: Sequence[RowClass]) -> Iterator[Finding]:
        """Yield sets of total rows. Each is found among the rows that earlier ones leave."""
        rows, rule = RowSet(row_classes), self
        while rows.row_classes and (findings := list(rule._iter_candidates(rows))):
            finding = min(findings, key=lambda item: item.certainty is Certainty.DOUBTFUL)
            yield finding
            rows = rows.exclude_classes(finding.row_classes)
            if finding.certainty is Certainty.CERTAIN:  # It includes every row that remains.
                rule = replace(self, ignores_labels=True)

    def find_unlabeled_total(self, rows: RowSet) -> Finding | None:
        """Return a first or last row that is the exact sum of two or more others.

        This is for a table in which `iter_findings` yields nothing. The evidence is then a single
        count column or two detail rows, so the conclusion depends on the size of the sums.
        """
        for item in rows.row_classes:
            if not item.is_boundary or tuple(2 * count for count in item.sums) != rows.sums:
                continue
            details, column = rows.exclude_classes([item]), self.outcome_column or 0
            has_outcome = self.outcome_column is not None
            # A copy of one row is no evidence, and a row with no outcome is not counted.
            if item.sums == details.maxima or (has_outcome and item.kinds[column] == _BLANK):
                continue
            probability = _estimate_coincidence_probability(item, details)
            if has_outcome and re.fullmatch(r"[-+.,\d]+", item.first_labels[column]):
                probability *= _NUMERIC_LABEL_FACTOR
            if probability > _MAX_DOUBTFUL_PROBABILITY or not details.is_significant:
                return None if self.ignores_labels else Finding([item], Certainty.UNLIKELY, column)
            if self.ignores_labels:
                return Finding([item], Certainty.UNLIKELY, column)
            is_decisive = (
                probability <= MAX_DECISIVE_PROBABILITY
                and details.row_count >= MIN_UNLABELED_DETAIL_ROWS
                and item.sums[0] % _ROUND_SUM_DIVISOR > 0
            )
            return Finding([item], Certainty.CERTAIN if is_decisive else Certainty.DOUBTFUL, column)
        return None

    def _iter_candidates(self, rows: RowSet) -> Iterator[Finding]:
        kinds_by_column = zip(*(item.kinds for item in rows.row_classes), strict=True)
        columns = [index for index, kinds in enumerate(kinds_by_column) if len(set(kinds)) > 1]
        statistics = _select_marked(rows, columns, {LabelKind.STATISTIC})
        scopes = [columns, *([index] for index in columns)] if columns else []
        for markers, scope in product(_MARKER_SETS, scopes):
            marked = _select_marked(rows, scope, markers)
            if not marked or len(marked) == len(rows.row_classes):
                continue
            column = next(index for index in scope if marked[0].kinds[index] in markers)
            details = rows.exclude_classes(marked)
            if certainty := self._classify_marked_rows(RowSet(marked), details, scope, markers):
                yield Finding(marked, certainty, column)
            # An average is not data if the total of the other rows does not include it.
            details = details.exclude_classes(statistics)
            if statistics and details.row_classes:
                certainty = self._classify_marked_rows(RowSet(marked), details, scope, markers)
                if certainty is Certainty.CERTAIN:
                    yield Finding(list(dict.fromkeys(marked + statistics)), certainty, column)
        yield from self._iter_average_rows(rows, columns)
        yield from self._iter_boundary_totals(rows, columns)

    def _classify_marked_rows(
        self, marked: RowSet, details: RowSet, scope: Sequence[int], markers: set[LabelKind]
    ) -> Certainty | None:
        """Compare the rows that have one of `markers` in a column of `scope` with the others."""
        multiple = round(sum(marked.sums) / sum(details.sums)) if any(details.sums) else 0
        is_exact = (
            multiple > 0
            and marked.sums == tuple(multiple * total for total in details.sums)
            and all(map(operator.le, marked.maxima, details.sums, strict=True))
        )
        has_grand_total = marked.maxima == details.sums and any(details.sums)
        # A row with no outcome is not counted, whether or not it is a total.
        affects_counts = self.outcome_column is None or any(
            item.kinds[self.outcome_column] != _BLANK for item in marked.row_classes
        )
        doubt = Certainty.DOUBTFUL if affects_counts else None
        if markers == {_TOTAL}:
            # An advertising report follows the total of its rows with totals of wider scopes.
            starts_with_total = details.has_two_counts and any(
                item.first_counts == details.sums for item in marked.row_classes
            )
            if is_exact or has_grand_total or starts_with_total:
                return Certainty.CERTAIN
            is_near = _is_near(marked.sums, details.sums, _LABELED_RATIO_RANGE)
            return doubt if is_near or not self.ignores_labels else None
        if not multiple or any(map(operator.lt, marked.maxima, details.maxima, strict=True)):
            return None
        marks = {
            (index, item.kinds[index])
            for item, index in product(marked.row_classes, scope)
            if item.kinds[index] in markers
        }
        has_label = any(kind != _BLANK for _, kind in marks)
        is_response = marks == {(self.outcome_column, _POSSIBLE)}  # Such as None, Some, All.
        is_key = has_label or any(index in self.key_columns for index, _ in marks)
        is_significant = details.is_significant
        is_aggregate = marked.row_count <= _MAX_SUBTOTALS_PER_DETAIL_ROW * details.row_count
        if not is_exact:
            is_labeled = has_label and not is_response
            bounds = _LABELED_RATIO_RANGE if is_labeled else _UNLABELED_RATIO_RANGE
            is_near = _is_near(marked.maxima, details.sums, bounds) or (
                is_aggregate
                and (is_labeled or details.has_two_counts)
                and _is_near(marked.sums, details.sums, bounds)
            )
            return (
                doubt if is_near and is_key and is_significant and details.row_count > 1 else None
            )
        if details.row_count == 1:
            is_certain = (
                details.has_two_counts
                and all(kind != _POSSIBLE for _, kind in marks)
                and (has_label or is_significant or multiple > 1)
            )
            return (Certainty.CERTAIN if is_certain else doubt) if is_key else None
        if multiple > 1 and has_grand_total:
            return Certainty.CERTAIN
        if is_aggregate and (is_key or is_significant):
            # A row that has one outcome is not the grand total of all outcomes.
            is_blank_total = has_grand_total and is_significant and self.outcome_column is None
            is_certain = details.has_two_counts or (
                not is_response if has_label else is_key and (is_blank_total or not affects_counts)
            )
            return Certainty.CERTAIN if is_certain else doubt
        if is_aggregate and marked.maxima != details.maxima:  # Small subtotals, or a coincidence.
            return doubt
        # Subtotals of one row each are copies of the detail rows, as constant rows also are.
        is_copy = (
            details.has_two_counts
            and marked.maxima == details.maxima
            and max(details.maxima) >= MIN_SIGNIFICANT_SUM / 2
            and sum(details.maxima) * details.row_count > sum(details.sums)
        )
        return doubt if is_significant and (is_copy or (has_label and not is_response)) else None

    def _iter_average_rows(self, rows: RowSet, columns: Sequence[int]) -> Iterator[Finding]:
        """Yield a first or last row that is labeled as a statistic, and is the others' mean."""
        for item, column in product(rows.row_classes, columns):
            if item.kinds[column] != LabelKind.STATISTIC or column == self.outcome_column:
                continue
            details = rows.exclude_classes([item])
            is_mean = all(
                abs(value * details.row_count - total) < details.row_count
                for value, total in zip(item.sums, details.sums, strict=True)
            )
            if item.is_boundary and is_mean and details.row_count > 1:
                yield Finding([item], Certainty.DOUBTFUL, column)

    def _iter_boundary_totals(self, rows: RowSet, columns: Sequence[int]) -> Iterator[Finding]:
        """Yield a first or last row that is the exact sum of the others, whatever their labels."""
        for item in rows.row_classes:
            details = rows.exclude_classes([item])
            # Rows of flags are often equal to the only other row that is not all 0.
            if not (item.is_boundary and item.sums == details.sums and max(item.sums) > 1):
                continue
            for column in columns:
                if (kind := LabelKind(item.kinds[column])) in _MARKER_SETS[-1] and (
                    certainty := self._classify_marked_rows(
                        RowSet([item]), details, [column], {kind}
                    )
                ):
                    yield Finding([item], certainty, column)
            if details.row_count >= MIN_UNLABELED_DETAIL_ROWS and len(item.sums) >= 2:
                is_small_copy = item.sums == details.maxima and not details.is_significant
                is_certain = details.has_two_counts and not is_small_copy
                yield Finding([item], Certainty.CERTAIN if is_certain else Certainty.DOUBTFUL)


def _estimate_coincidence_probability(row: RowClass, details: RowSet) -> float:
    """Return roughly how likely a boundary `row` of data is to equal the sums of `details`.

    Under a heavy tail, a count reaches the sum `s` of the others with a probability near their
    maximum over `s`, and is then exactly `s` with a probability near their common divisor over `s`.
    """
    boundaries = [item for item in details.row_classes if item.is_boundary]
    columns = zip(details.sums, details.maxima, *(item.sums for item in boundaries), strict=True)
    probability = math.prod(
        maximum * math.gcd(total, maximum, *counts) / total**2
        for total, maximum, *counts in columns
        if total
    )
    # Sorting by count puts the largest row at one end, and a small row at the other.
    is_sorted = all(sum(item.sums) * details.row_count <= sum(row.sums) for item in boundaries)
    return probability if is_sorted else probability * _UNSORTED_BOUNDARY_PROBABILITY


def _select_marked(
    rows: RowSet, columns: Sequence[int], markers: Collection[LabelKind]
) -> list[RowClass]:
    """Return the classes that have one of `markers` in one of `columns`."""
    return [
        item for item in rows.row_classes if any(item.kinds[index] in markers for index in columns)
    ]


def _is_near(totals: Sequence[int], sums: Sequence[int], bounds: tuple[float, float]) -> bool:
    return all(
        bounds[0] * value - 1 <= total <= bounds[1] * value + 1
        for total, value in zip(totals, sums, strict=True)
    )
