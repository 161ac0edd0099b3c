"""Conditions in `success` and `failure`, evaluated on the values of the outcome column."""

from collections.abc import Sequence
from functools import reduce
from operator import and_, or_

import polars as pl

from tallybayes.data.parsing.conditions import (
    ConditionEvaluator,
    contains_label,
    expand_condition_lists,
    has_disjoint_bounds,
    make_incomparable_value_error,
    parse_condition,
    parse_conditions,
)
from tallybayes.data.parsing.datetimes import convert_to_naive_utc
from tallybayes.data.parsing.labels import (
    compute_match_keys,
    compute_missing_label_mask,
    convert_to_label_series,
)
from tallybayes.validation import expand_comma_lists


class OutcomeSelector:
    """The labels and conditions of `success` or of `failure`.

    A value is selected if it is one of the labels or if it satisfies the conditions: all of them
    or, if the bounds exclude each other, any.
    """

    def __init__(self, parameter: str, values: Sequence[str], observed: pl.Series) -> None:
        """A value that occurs as written in `observed` is a label, even if it is a condition."""
        self.parameter, self.labels, self.conditions = parameter, list[str](), []
        for value in values:
            items = [value] if contains_label(observed, value) else expand_condition_lists([value])
            for item in items:
                if (condition := parse_condition(item)) and not contains_label(observed, item):
                    self.conditions.append(condition)
                else:
                    self.labels.append(item)

    @property
    def name(self) -> str:
        """The name of the category."""
        conjunction = " or " if has_disjoint_bounds(self.conditions) else " and "
        conditions = conjunction.join(condition.text.strip() for condition in self.conditions)
        labels = [label or "blank" for label in expand_comma_lists(self.labels)]
        return " or ".join(filter(None, [conditions, *labels]))

    def match_labels(self, values: pl.Series, case: str | None) -> pl.Series:
        """Return whether each value is one of the labels."""
        if not self.labels:
            return pl.repeat(False, len(values), eager=True)
        labels = pl.Series([*self.labels, *expand_comma_lists(self.labels)])
        unique_values = values.unique()
        keys = compute_match_keys(unique_values, case)
        matches = unique_values.filter(keys.is_in(compute_match_keys(labels, case).implode()))
        return values.is_in(matches.implode(), nulls_equal=True)

    def match_conditions(
        self, labels: pl.Series, evaluator: ConditionEvaluator, column_description: str
    ) -> pl.Series:
        """Return whether each label satisfies the conditions.

        Raises:
            InputError: If a label is not comparable with an operand.
        """
        bounds: list[pl.Series] = []
        is_allowed = pl.repeat(bool(self.conditions), len(labels), eager=True)
        for condition in sorted(self.conditions, key=lambda item: item.operator != "!="):
            mask = evaluator.compute_mask(labels, condition)
            if condition.operator == "!=":
                is_allowed &= mask
            elif len(invalid := labels.filter(mask.is_null() & is_allowed)):
                raise make_incomparable_value_error(
                    invalid[0], condition, column_description, self.parameter
                )
            else:
                bounds.append(mask.fill_null(False))
        combine = or_ if has_disjoint_bounds(self.conditions) else and_
        return is_allowed & reduce(combine, bounds) if bounds else is_allowed


class OutcomeReducer:
    """Replaces the outcomes that no condition or label separates with one of them.

    The number of distinct outcomes then depends on the options and not on the data, and
    `OutcomeSelector` selects the same rows as it would have.
    """

    def __init__(
        self, column: str, values: Sequence[str], case: str | None, date_format: str | None
    ) -> None:
        self._selector = OutcomeSelector("success", values, pl.Series(dtype=pl.String))
        self._evaluator, self._case = ConditionEvaluator(column, case, date_format), case
        self._conditions = parse_conditions(expand_condition_lists(values))

    def reduce_outcomes(self, outcomes: pl.Series) -> pl.Series:
        """Return the outcomes of one batch, with the first value of each equivalence class."""
        if any(contains_label(outcomes, condition.text) for condition in self._conditions):
            self._conditions = []  # These are labels, so there are few distinct outcomes.
        if not self._conditions:
            return outcomes
        outcomes = convert_to_naive_utc(outcomes)
        masks = [self._evaluator.compute_mask(outcomes, item) for item in self._conditions]
        is_retained = self._selector.match_labels(outcomes, self._case)
        is_retained = reduce(or_, (mask.is_null() for mask in masks), is_retained)
        comparisons = [item for item in self._conditions if item.operator != "!="]
        if not comparisons:
            is_retained |= compute_missing_label_mask(convert_to_label_series(outcomes))
        representatives = outcomes
        if comparisons and not (outcomes.dtype.is_temporal() or self._is_numeric(outcomes)):
            # Canonical text, because a few values cannot reveal the format of the column.
            outcomes = convert_to_label_series(outcomes)
            representatives = self._evaluator.parse_values(outcomes, comparisons[0])
        result = outcomes
        remaining = ~is_retained
        while (index := remaining.arg_max()) is not None and remaining[index]:
            is_equivalent = reduce(
                and_, (mask.eq_missing(mask[index]) for mask in masks), remaining
            )
            representative = representatives[index : index + 1]
            if representative.dtype != result.dtype:
                representative = convert_to_label_series(representative)
            result = result.zip_with(~is_equivalent, representative)
            remaining &= ~is_equivalent
        return result

    def _is_numeric(self, outcomes: pl.Series) -> bool:
        """Return whether numbers are compared with numbers, and so need no parsing."""
        has_numeric_operands = all(
            isinstance(item.operand, int | float | None) for item in self._conditions
        )
        return has_numeric_operands and (
            outcomes.dtype.is_numeric() or outcomes.dtype == pl.Boolean
        )

    def check_time_format(self) -> None:
        """Raise `InputError` unless the complete column confirms the inferred date format."""
        self._evaluator.check_time_format()
