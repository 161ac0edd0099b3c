"""Removal of total rows from a log of single outcomes, such as `Total,57` below a 0/1 column.

The outcome column alone shows that a log has no such row, so an ordinary log is read once and
without additional columns. Only a suspect outcome causes a pass over the label columns.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tallybayes.data.aggregation.total_rows import mark_last_batch, select_label_columns
from tallybayes.data.aggregation.total_rule import MIN_SIGNIFICANT_SUM
from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.parsing.labels import (
    compute_missing_label_mask,
    convert_to_label,
    convert_to_label_series,
    is_missing_label,
    normalize_label,
    normalize_label_series,
)
from tallybayes.data.parsing.total_labels import LabelKind, classify_labels
from tallybayes.data.sources.base import (
    MAXIMUM_PREFIX,
    ROW_COUNT_COLUMN,
    ROW_NUMBER_COLUMN,
    SUM_PREFIX,
    Source,
)
from tallybayes.errors import InputError
from tallybayes.notes import Note
from tallybayes.typing import FloatArray
lazy from tallybayes.data.aggregation.total_messages import (
    describe_row,
    make_doubt_error,
    make_total_rows_note,
)

_BINARY_VALUES = ["0", "1"]
_NUMBER_PATTERN = r"^-?\.?[0-9]"
_SAMPLE_ROW_COUNT = 1000
_BINARY_TOTAL_ONE_COUNTS = (0, 2)
"""The number of ones in a log whose total is 0 or 1, and so is also a valid outcome."""
_MAX_SUSPECT_SHARE = 0.5
_MAX_DISTINCT_OUTCOMES = 200
_SUM_TOLERANCE = 1e-9  # Relative, for the rounding error in a sum of floats.


class OutcomeTotalFilter:
    """Drops the total rows of one source that has outcome columns and no count columns.

    Attributes:
        notes: The rows that were dropped.
    """

    def __init__(
        self, source: Source, roles: ColumnRoles, totals: str | None, selected: Sequence[str]
    ) -> None:
        """`selected` names the columns whose labels `where` lists, which are therefore data."""
        self._source = source
        self._detectors = [
            _TotalDetector(source, roles, outcome, totals, selected)
            for outcome in roles.outcome_columns
        ]
        self.notes: list[Note] = []

    def drop_total_rows(
        self, read_batches: Callable[[], Iterable[pl.DataFrame]], column_names: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        """Yield the raw batches of `read_batches` or, if there are totals, the other rows."""
        batches, is_searched = mark_last_batch(read_batches()), False
        for index, (batch, is_last) in enumerate(batches):
            if ROW_COUNT_COLUMN in batch.columns:  # An engine's aggregates, in no order.
                cells = [batch, *(other for other, _ in batches)]
                is_suspect = any(item.has_suspect_cell(cells) for item in self._detectors)
                totals = self._find_totals() if is_suspect else []
                yield from self._iter_other_rows(column_names, totals, 0) if totals else cells
                return
            if not is_searched and any(
                item.has_suspect_row(batch, is_first=not index, is_last=is_last)
                for item in self._detectors
            ):
                if totals := self._find_totals():
                    yield from self._iter_other_rows(column_names, totals, index)
                    return
                is_searched = True
            yield batch

    def _find_totals(self) -> list[int]:
        """Return the numbers of the rows that are totals in any outcome, and add the note."""
        row_numbers = sorted({number for item in self._detectors for number in item.find_totals()})
        if row_numbers:
            self.notes = [make_total_rows_note(self._source, len(row_numbers), row_numbers[0])]
        return row_numbers

    def _iter_other_rows(
        self, column_names: Sequence[str], row_numbers: list[int], skipped_batch_count: int
    ) -> Iterator[pl.DataFrame]:
        """Yield the rows that are not in `row_numbers`, after the batches already yielded."""
        batches = filter(len, self._source.iter_batches(column_names, True))
        for index, batch in enumerate(batches):
            other_rows = batch.filter(~pl.col(ROW_NUMBER_COLUMN).is_in(row_numbers))
            if index >= skipped_batch_count:
                yield other_rows
            elif other_rows.height < batch.height:
                raise InputError(
                    f"{describe_row(self._source, row_numbers[0], None, '')}: this row is a "
                    'subtotal. Exclude such rows with where, and give totals="keep".',
                    "where",
                )


class _TotalDetector:
    """Screens one outcome column for totals, and confirms them from the label columns."""

    def __init__(
        self,
        source: Source,
        roles: ColumnRoles,
        outcome: str,
        totals: str | None,
        selected: Sequence[str],
    ) -> None:
        self._source, self._roles, self._outcome = source, roles, outcome
        self._drops_doubtful_rows, self._selected = totals == "drop", selected
        self._head = pl.Series()
        self._one_count: int | None = None

    def has_suspect_row(self, batch: pl.DataFrame, *, is_first: bool, is_last: bool) -> bool:
        """Return whether the next batch of ordered rows suggests that the log has a total."""
        outcomes = batch[self._outcome]
        if is_first:
            self._head = outcomes.head(_SAMPLE_ROW_COUNT)
            self._one_count = 0 if len(self._source.columns.names) > 1 else None
        is_complete = is_first and is_last and len(outcomes) <= 2 * _SAMPLE_ROW_COUNT
        samples = [outcomes] if is_complete or _has_number_among_flags(self._head, outcomes) else []
        if not is_complete and (is_first or is_last):
            samples.append(_concatenate_head_and_tail(self._head, outcomes))
        if any(self._has_suspect_outcome(sample, None) for sample in samples):
            return True
        self._one_count = _count_few_ones(outcomes, self._one_count)
        if is_last and self._one_count in _BINARY_TOTAL_ONE_COUNTS:
            return True
        return is_first and self._one_count is not None and self._has_leading_total_label()

    def _has_leading_total_label(self) -> bool:
        row = self._source.read_head(1)
        names = select_label_columns(self._source, self._roles, self._selected)
        return any(classify_labels(row[name]).max() == LabelKind.TOTAL for name in names)

    def has_suspect_cell(self, cells: Sequence[pl.DataFrame]) -> bool:
        """Return whether an engine's aggregates suggest that the log has a total."""
        columns = [self._outcome, ROW_COUNT_COLUMN]
        frame = pl.concat([batch.select(columns) for batch in cells], how="vertical_relaxed")
        frame = frame.group_by(self._outcome).sum()
        outcomes, row_counts = frame[self._outcome], frame[ROW_COUNT_COLUMN]
        if self._has_suspect_outcome(outcomes, row_counts):
            return True
        roles, name = replace(self._roles, where=()), self._outcome
        if roles.unit and (_parse_numbers(outcomes) > 1).any():  # Merged units have no statistics.
            cells = list(self._source.iter_aggregated_batches([name], ColumnRoles(name), ()))
        if SUM_PREFIX + name in cells[0].columns and _has_dominant_merged_number(cells[0], name):
            return True
        if _count_ones(outcomes, row_counts) not in _BINARY_TOTAL_ONE_COUNTS:
            return False
        names = select_label_columns(self._source, self._roles, self._selected)
        return self._source.has_total_labels(names, roles, ()) is not False

    def _has_suspect_outcome(self, outcomes: pl.Series, row_counts: pl.Series | None) -> bool:
        """Return whether the outcomes, each with its number of rows, include a possible total."""
        if outcomes.dtype == pl.Boolean or len(self._source.columns.names) == 1:
            return False
        if row_counts is None:
            outcomes, row_counts = _count_values(outcomes)
        unique_outcomes = outcomes.filter(row_counts == 1)
        if len(unique_outcomes) and classify_labels(unique_outcomes).max() == LabelKind.TOTAL:
            return True
        if _has_dominant_number(outcomes, row_counts):
            return True
        if len(outcomes) > _MAX_DISTINCT_OUTCOMES:
            return False
        return _has_suspect_number(_count_labels(outcomes, row_counts))

    def find_totals(self) -> list[int]:
        """Read the label columns, and return the numbers of the rows to drop.

        Raises:
            InputError: If rows may be totals, and `totals` does not say what to do with them.
        """
        source, outcome = self._source, self._outcome
        label_columns = select_label_columns(source, self._roles, self._selected)
        names = [*label_columns, outcome]
        marked_batches, detail_counts, number_sum = [], Counter[str](), 0.0
        for batch in filter(len, source.iter_batches(names, True)):
            keys = _convert_to_keys(batch[outcome])
            is_counted = ~compute_missing_label_mask(keys)
            is_marked = self._mark_rows(batch, label_columns, keys) & is_counted
            marked_batches.append(batch.filter(is_marked).with_columns(keys.filter(is_marked)))
            details = keys.filter(is_counted & ~is_marked)
            detail_counts.update(rows=len(details), ones=int((details == "1").sum()))
            number_sum += _parse_numbers(keys).sum()
        marked = pl.concat(marked_batches, how="vertical_relaxed")
        if row_numbers := _find_sum_row(marked, outcome, label_columns, number_sum):
            return row_numbers
        if marked.is_empty() or marked.height > _MAX_SUSPECT_SHARE * detail_counts["rows"]:
            return []
        numbers = marked[outcome].str.replace_all(",", "").cast(pl.Int64, strict=False)
        is_exact = not numbers.has_nulls() and any(
            total in (numbers.sum(), numbers.max()) for total in detail_counts.values()
        )
        row_numbers = marked[ROW_NUMBER_COLUMN].to_list()
        if marked.height > 1 and marked[outcome].is_in(_BINARY_VALUES).all():
            return []  # The trials of a group that is named Total.
        if not is_exact:
            totals = [classify_labels(marked[name]) == LabelKind.TOTAL.value for name in names]
            is_labeled = pl.select(pl.any_horizontal(totals)).to_series()
            if not is_labeled.any() or marked[outcome].is_in(_BINARY_VALUES).all():
                return []
            if not self._drops_doubtful_rows:
                index = is_labeled.arg_true()[0]
                column = next(mask.name for mask in totals if mask[index])
                label = convert_to_label(marked[column][index])
                row = describe_row(source, row_numbers[index], column, label)
                raise make_doubt_error(row, marked.height)
        return row_numbers

    def _mark_rows(
        self, batch: pl.DataFrame, label_columns: Sequence[str], keys: pl.Series
    ) -> pl.Series:
        """Return the mask of rows with a total label, or with no label and an invalid outcome."""
        is_number = keys.str.contains(_NUMBER_PATTERN)
        is_invalid = is_number & ~keys.is_in(_BINARY_VALUES)
        masks = [classify_labels(keys) == LabelKind.TOTAL.value]
        for name in label_columns:
            kinds = classify_labels(batch[name])
            is_total = kinds == LabelKind.TOTAL.value
            masks += [is_total & is_number, (kinds != LabelKind.ORDINARY.value) & is_invalid]
        return pl.select(pl.any_horizontal(masks)).to_series()


def _convert_to_keys(outcomes: pl.Series) -> pl.Series:
    return normalize_label_series(convert_to_label_series(outcomes))


def _count_values(outcomes: pl.Series) -> list[pl.Series]:
    """Return the distinct outcomes, and the number of rows of each."""
    return outcomes.alias("outcome").value_counts().get_columns()


def _parse_numbers(outcomes: pl.Series) -> FloatArray:
    """Return the outcomes as numbers, with 0 for any other value."""
    if not outcomes.dtype.is_numeric():
        outcomes = convert_to_label_series(outcomes).str.replace_all(",", "", literal=True)
    numbers = outcomes.cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isfinite(numbers), numbers, 0)


def _has_dominant_number(outcomes: pl.Series, row_counts: pl.Series) -> bool:
    """Return whether one row's outcome is above 1, and at least the sum of the others."""
    numbers = _parse_numbers(outcomes)
    return _is_dominant(numbers.max(initial=0), float(numbers @ row_counts.to_numpy()))


def _has_dominant_merged_number(cells: pl.DataFrame, name: str) -> bool:
    """Return `_has_dominant_number` for an engine's cells, which merge the values of `name`."""
    numbers, maxima = _parse_numbers(cells[name]), cells[MAXIMUM_PREFIX + name]
    # A value that the engine does not parse, such as 1,200, has a cell of its own.
    is_parsed = maxima.is_not_null().to_numpy() & (_parse_numbers(maxima) >= numbers)
    own_sums = numbers * cells[ROW_COUNT_COLUMN].to_numpy()
    sums = np.where(is_parsed, _parse_numbers(cells[SUM_PREFIX + name]), own_sums)
    return _is_dominant(np.maximum(numbers, _parse_numbers(maxima)).max(), float(sums.sum()))


def _is_dominant(largest: float, number_sum: float) -> bool:
    other_sum = number_sum - largest
    return bool(largest > 1 and other_sum > 0 and largest >= other_sum * (1 - _SUM_TOLERANCE))


def _find_sum_row(
    marked: pl.DataFrame, outcome: str, label_columns: Sequence[str], number_sum: float
) -> list[int]:
    """Return the number of a marked row that is the sum of all other measurements, if any."""
    numbers = _parse_numbers(marked[outcome])
    if (largest := numbers.max(initial=0)) <= 1:
        return []
    row = marked[int(numbers.argmax())]
    is_labeled = any(classify_labels(row[name])[0] == LabelKind.TOTAL for name in label_columns)
    is_sum = math.isclose(largest, number_sum - largest, rel_tol=_SUM_TOLERANCE)
    is_total = is_sum and (is_labeled or largest >= MIN_SIGNIFICANT_SUM)
    return row[ROW_NUMBER_COLUMN].to_list() if is_total else []


def _concatenate_head_and_tail(head: pl.Series, outcomes: pl.Series) -> pl.Series:
    """Return `head`, then the last values of `outcomes`, whose dtype may differ."""
    frames = [head.to_frame(), outcomes.tail(_SAMPLE_ROW_COUNT).to_frame()]
    return pl.concat(frames, how="vertical_relaxed").to_series()


def _count_ones(outcomes: pl.Series, row_counts: pl.Series) -> int | None:
    """Return the number of rows with the outcome 1, or None unless all have 0, 1 or none."""
    if outcomes.dtype == pl.Boolean or len(outcomes) > _MAX_DISTINCT_OUTCOMES:
        return None
    frequencies = _count_labels(outcomes, row_counts)
    return frequencies["1"] if frequencies.keys() <= set(_BINARY_VALUES) else None


def _count_labels(outcomes: pl.Series, row_counts: pl.Series) -> Counter[str]:
    """Return the number of rows of each normalized label that is not missing."""
    frequencies = Counter[str]()
    for value, row_count in zip(outcomes, row_counts, strict=True):
        if not is_missing_label(label := convert_to_label(value)):
            frequencies[normalize_label(label)] += int(row_count)
    return frequencies


def _count_few_ones(outcomes: pl.Series, previous_count: int | None) -> int | None:
    """Add the ones to `previous_count`. None means too many ones, or outcomes that are not 0/1."""
    if previous_count is None or outcomes.dtype == pl.Boolean:
        return None
    for sample in outcomes.head(_SAMPLE_ROW_COUNT), outcomes:  # The head usually decides.
        one_count = _count_ones(*_count_values(sample))
        if one_count is None or previous_count + one_count > max(_BINARY_TOTAL_ONE_COUNTS):
            return None
    return previous_count + (one_count or 0)


def _has_number_among_flags(head: pl.Series, outcomes: pl.Series) -> bool:
    """Return whether `outcomes` may have a number above 1, although the log's `head` has none."""

    def exceeds_one(values: pl.Series) -> bool:
        if values.dtype == pl.String:
            # One comparison rules out every row of a usual log: the upper bound if it has words.
            if (head >= ":").any():
                return (values.filter(values < ":") > "1").any()
            return (values.filter(values > "1") < ":").any()
        return values.dtype.is_numeric() and (values > 1).any()

    return not exceeds_one(head) and exceeds_one(outcomes)


def _has_suspect_number(frequencies: Counter[str]) -> bool:
    """Return whether a few numbers occur among outcomes that are otherwise 0, 1 or text."""
    numbers = {
        key: row_count
        for key, row_count in frequencies.items()
        if key not in _BINARY_VALUES and re.match(_NUMBER_PATTERN, key)
    }
    number_count, one_count = sum(numbers.values()), frequencies["1"]
    if not number_count:
        return False
    if number_count > _MAX_SUSPECT_SHARE * (frequencies.total() - number_count):
        return False
    integers = {int(key): count for key, count in numbers.items() if key.isdecimal()}
    subtotal_sum = sum(integer * count for integer, count in integers.items())
    # Subtotals repeat the number of ones, and a grand total is at least that number.
    return (
        number_count == 1
        or (one_count > 0 and max(integers, default=0) >= one_count)
        or 0.8 * one_count <= subtotal_sum <= 1.25 * one_count
    )
