"""The `where` row filter, which matches normalized labels and evaluates conditions."""

from functools import reduce
from operator import and_

import polars as pl

from tallybayes.data.parsing.columns import suggest_closest_match
from tallybayes.data.parsing.conditions import (
    Condition,
    ConditionEvaluator,
    contains_label,
    expand_condition_lists,
    make_incomparable_value_error,
    parse_condition,
    parse_conditions,
)
from tallybayes.data.parsing.labels import (
    canonicalize_labels,
    compute_match_keys,
    compute_missing_label_mask,
    convert_to_label_series,
    normalize_label,
    sort_naturally,
)
from tallybayes.data.parsing.total_labels import LabelKind, classify_labels
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.validation import expand_comma_lists

_MAX_EXAMPLE_LABELS = 200


class ColumnFilter:
    """Selects rows whose value in `column` is one of `filter_values` and satisfies `conditions`.

    It records matched and example labels across batches, to report values that match no row.

    Attributes:
        filter_values: The labels, which are alternatives. Empty if there are only conditions.
        conditions: The conditions. One that occurs as a label moves to `filter_values`.
    """

    def __init__(
        self,
        column: str,
        filter_values: tuple[str, ...],
        case: str | None,
        date_format: str | None = None,
    ) -> None:
        values = expand_condition_lists(filter_values)
        self.column, self.case = column, case
        self.conditions = tuple(parse_conditions(values))
        self.filter_values = tuple(
            _unescape_label(value) for value in values if not parse_condition(value)
        )
        self._evaluator = ConditionEvaluator(column, case, date_format)
        self._has_selected_rows = False
        self._effective_conditions: set[Condition] = set()  # Those that have excluded a row.
        self._incomparable: tuple[str, Condition] | None = None
        self._filter_keys: set[str] = set()
        self._matched_labels: set[str] = set()
        self._example_labels: set[str] = set()

    def _compute_key(self, label: str) -> str:
        return normalize_label(label) if self.case == "keep" else normalize_label(label).lower()

    def list_candidate_values(self) -> list[str]:
        """Return the filter values under both interpretations of `a,b`: one value or a list."""
        return [*self.filter_values, *expand_comma_lists(self.filter_values)]

    def list_unmatched_values(self) -> list[str]:
        """Return the filter values that have matched no row so far."""
        matched_keys = set(map(self._compute_key, self._matched_labels))
        return [
            value for value in self.filter_values if self._compute_key(value) not in matched_keys
        ]

    def compute_mask(self, column: pl.Series) -> pl.Series:
        """Return a boolean mask of the rows of one batch that match."""
        self._convert_conditions_to_labels(column)
        masks = [self._compute_condition_mask(column, item) for item in self.conditions]
        if self.filter_values or not masks:
            masks.append(self._compute_label_mask(column))
        elif not self._example_labels:
            self._example_labels.update(convert_to_label_series(column.head(_MAX_EXAMPLE_LABELS)))
        mask = reduce(and_, masks)
        self._has_selected_rows |= mask.any()
        return mask

    def _convert_conditions_to_labels(self, column: pl.Series) -> None:
        """Move each condition that occurs as written in `column` to `filter_values`."""
        for condition in self.conditions:
            if not contains_label(column, condition.text):
                continue
            if self._has_selected_rows:
                raise InputError(
                    f"{quote_label(condition.text)} is both a condition and a label in column "
                    f"{quote_label(self.column)}. For the label, give "
                    f"{quote_label(f'={condition.text}')}.",
                    "where",
                )
            self.conditions = tuple(item for item in self.conditions if item != condition)
            self.filter_values += (condition.text,)
            self._filter_keys.add(self._compute_key(condition.text))

    def _compute_condition_mask(self, column: pl.Series, condition: Condition) -> pl.Series:
        """Return the rows that satisfy `condition`, and record a value that is not comparable."""
        mask = self._evaluator.compute_mask(column, condition)
        if mask.null_count() > column.null_count() and not self._incomparable:
            labels = convert_to_label_series(column.filter(mask.is_null()).unique()).sort()
            is_invalid = ~compute_missing_label_mask(labels)
            is_invalid &= classify_labels(labels) != LabelKind.TOTAL.value
            for exclusion in (item for item in self.conditions if item.operator == "!="):
                is_invalid &= self._evaluator.compute_mask(labels, exclusion)
            if is_invalid.any():
                self._incomparable = labels.filter(is_invalid)[0], condition
        if not mask.all():
            self._effective_conditions.add(condition)
        return mask.fill_null(False)

    def _compute_label_mask(self, column: pl.Series) -> pl.Series:
        unique_values = column.unique()
        unique_labels = convert_to_label_series(unique_values)
        keys = compute_match_keys(unique_labels, self.case)
        # `a,b` is a list, unless the first non-empty batch contains it as one label.
        if len(column) and not self._example_labels:
            values = expand_comma_lists(
                self.filter_values,
                lambda value: ", " in value or (keys == self._compute_key(value)).any(),
            )
            self.filter_values = tuple(values)
            self._filter_keys = set(map(self._compute_key, values))
        if len(self._example_labels) < _MAX_EXAMPLE_LABELS:
            self._example_labels.update(unique_labels.head(_MAX_EXAMPLE_LABELS))
        is_match = keys.is_in(list(self._filter_keys))
        self._matched_labels.update(unique_labels.filter(is_match))
        return column.is_in(unique_values.filter(is_match).implode(), nulls_equal=True)

    def build_notes(self) -> list[Note]:
        """Return a note that lists the unmatched filter values, if there are any.

        Raises:
            InputError: If no row matched, a value is not comparable, or matched labels differ
                ambiguously in letter case.
        """
        column_description = f"column {quote_label(self.column)}"
        canonicalize_labels(dict.fromkeys(self._matched_labels, 1), self.case, column_description)
        self._check_conditions(column_description)
        unmatched_values = self.list_unmatched_values()
        if not (self._matched_labels or self._has_selected_rows) and self._example_labels:
            hint = (
                suggest_closest_match(unmatched_values[0], self._example_labels)
                if unmatched_values
                else ""
            )
            if any(value.startswith(("<", ">")) for value in unmatched_values):
                hint += " A condition takes a number, or an ISO 8601 date such as 2026-03-01."
            raise InputError(
                f"No row has {format_labels(unmatched_values) or 'a filter value'} in "
                f"{column_description}, which holds "
                f"{format_labels(sort_naturally(list(self._example_labels)))}.{hint} "
                "Correct the value in where.",
                "where",
            )
        unmatched_values += [
            condition.operand_text
            for condition in self.conditions
            if condition.operand is None
            and condition.operand_text
            and condition not in self._effective_conditions
        ]
        if not unmatched_values:
            return []
        text = f"No row has {format_labels(unmatched_values)} in {column_description}."
        return [Note(NoteKind.LABELS, text)]

    def _check_conditions(self, column_description: str) -> None:
        if not self.conditions:
            return
        self._evaluator.check_time_format()
        if self._incomparable and self._incomparable[1] in self.conditions:
            raise make_incomparable_value_error(*self._incomparable, column_description, "where")
        if self._example_labels and not self._has_selected_rows:
            requirements = [condition.text for condition in self.conditions]
            raise InputError(
                f"No row satisfies {format_labels([*requirements, *self.filter_values])} in "
                f"{column_description}. Correct the condition in where.",
                "where",
            )


def _unescape_label(value: str) -> str:
    """Remove the `=` that marks a value such as `=<5` as a label and not a condition."""
    return value[1:] if value.startswith("=") and parse_condition(value[1:]) else value
