"""SQL expressions that reduce the rows returned to Python, without changing the counts.

Python evaluates every label, condition and period. The engine only excludes rows that certainly
fail a filter, and merges values that no condition or period distinguishes.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from itertools import accumulate, pairwise
from typing import NamedTuple

import polars as pl
import sqlalchemy as sa
from sqlalchemy import func

from tallybayes.data.limits import MAX_TRIALS
from tallybayes.data.model.roles import FUNNEL_STEP_ROLE
from tallybayes.data.parsing.conditions import Condition, parse_conditions
from tallybayes.data.parsing.filters import ColumnFilter
from tallybayes.data.parsing.labels import normalize_label, normalize_label_series
from tallybayes.data.sources.sql.dialects import (
    MAX_FINITE_NUMBER,
    NUMERIC_TYPES,
    SECONDS_PER_DAY,
    TEMPORAL_TYPES,
    ColumnType,
    Dialect,
    Expression,
)
from tallybayes.validation import expand_comma_lists

_RELATIVE_TOLERANCE = 1e-6  # Covers the difference between a float32 and its decimal label.
_ABSOLUTE_TOLERANCE = 1e-300
_TIME_TOLERANCE_SECONDS = 1
_TEXT_TYPES = (ColumnType.TEXT, ColumnType.DYNAMIC)


class _Interval(NamedTuple):
    """A closed interval around an operand, in which only Python can evaluate a comparison."""

    lower: float
    upper: float


class MergeKey(NamedTuple):
    """An expression that is equal for values that one role of a column does not distinguish."""

    expression: Expression
    is_partial: bool = True
    """Whether it is NULL for the values that it cannot merge, which then need another key."""


@dataclass(frozen=True)
class SqlColumn:
    """A column, with the expressions that its type and its engine support."""

    alias: str
    type: ColumnType
    dialect: Dialect
    date_format: str | None

    @property
    def expression(self) -> Expression:
        """A reference to the column with this alias, in any table or subquery."""
        return sa.column(self.alias)

    @property
    def may_contain_times(self) -> bool:
        """Whether the engine can parse its times. With `date_format`, text is not ISO 8601."""
        return self.type in TEMPORAL_TYPES or (self.type in _TEXT_TYPES and not self.date_format)

    def mask_unreadable_values(self) -> Expression:
        """Return the column with NULL for the values that a driver may fail to convert."""
        value = self.expression
        if self.type is ColumnType.NESTED:
            value = self.dialect.convert_to_text(sa.null())
        elif self.type in TEMPORAL_TYPES:
            value = self.dialect.mask_infinite_times(value)
        return value.label(self.alias)

    def convert_to_text(self) -> Expression:
        """Return the values as text."""
        return self.dialect.convert_to_text(self.expression)

    def convert_to_number(self) -> Expression | None:
        """Return the values as float64, or None if the type holds no numbers."""
        return self.dialect.convert_to_number(self.expression, self.type)

    def count_plain_values(self) -> Expression:
        """Return an aggregate that counts the finite numbers and the times, but no text."""
        if (stored := self.dialect.get_stored_value(self.expression)) is not None:
            return func.sum(stored < "", type_=sa.Integer)
        if self.type is ColumnType.REAL:
            return func.count(self.convert_to_number())
        is_plain = self.type in NUMERIC_TYPES + TEMPORAL_TYPES
        return func.count(self.expression) if is_plain else sa.literal(0)

    def build_period_key(self, period: str) -> MergeKey | None:
        """Return a key that is equal only within a `period`, or None if the type holds no times."""
        if not self.may_contain_times:
            return None
        return MergeKey(self.dialect.build_period_key(self.expression, self.type, period))

    def build_range_key(
        self, conditions: Sequence[Condition], labels: Iterable[str]
    ) -> MergeKey | None:
        """Return a key that is equal for the values between two adjacent operands.

        Each of `labels` that is a number or a time is an operand too. Values near an operand are
        not merged. None means that the engine cannot evaluate all `conditions`.
        """
        # A condition such as `!=404,500` lists labels, and labels are parsed as operands are.
        exclusions = (item.operand_text for item in conditions if item.operator == "!=")
        labels = [*labels, *expand_comma_lists(exclusions)]
        label_conditions = parse_conditions(f">{normalize_label(label)}" for label in labels)
        conditions = [condition for condition in conditions if condition.operand is not None]
        values = [self._convert_for_comparison(condition) for condition in conditions]
        is_time = {isinstance(condition.operand, date) for condition in conditions}
        if len(is_time) != 1 or any(value is None for value in values):
            return None
        value = values[0]
        assert value is not None
        intervals = sorted(
            interval
            for condition in (*conditions, *label_conditions)
            for interval in _list_intervals(condition)
        )
        if is_time == {False} and self.type is not ColumnType.TEXT:
            return MergeKey(self._round_to_range_bounds(value, intervals), is_partial=False)
        cases: list[tuple[Expression, Expression]] = []
        for index, (lower, upper) in enumerate(intervals):
            cases += [(value < lower, sa.literal(index)), (value <= upper, sa.null())]
        return MergeKey(sa.case(*cases, (value.is_not(None), len(intervals))))

    def _round_to_range_bounds(
        self, number: Expression, intervals: Sequence[_Interval]
    ) -> Expression:
        """Return the column with each `number` between `intervals` as a bound of its range."""
        column, stored = self.expression, self.dialect.get_stored_value(self.expression)
        lowers = [-MAX_FINITE_NUMBER, *accumulate((item.upper for item in intervals), max)]
        uppers = [*(item.lower for item in intervals), MAX_FINITE_NUMBER]
        ranges = list(zip(lowers, uppers, strict=True))
        integer_ranges = [  # Integers are faster to compare and to group.
            (math.ceil(max(lower, -MAX_TRIALS)), math.floor(min(upper, MAX_TRIALS)))
            for lower, upper in ranges
        ]
        keys: list[float] = [
            min(integers if integers[0] <= integers[1] else bounds, key=abs)
            for integers, bounds in zip(integer_ranges, ranges, strict=True)
        ]
        if self.type is ColumnType.REAL:  # No range includes NaN or infinity.
            column = sa.cast(column, sa.Double)
        attempts: list[tuple[Expression, Sequence[tuple[float, float]]]]
        if stored is not None:
            attempts = [(stored, integer_ranges), (stored, ranges), (number, ranges)]
        else:
            attempts = [(column, integer_ranges if self.type is ColumnType.INTEGER else ranges)]
        cases = [
            (value.between(lower, upper), key)
            for value, bounds in attempts
            for (lower, upper), key in zip(bounds, keys, strict=True)
            if lower <= upper
        ]
        return sa.case(*cases, else_=column)

    def build_predicate(self, column_filter: ColumnFilter) -> Expression:
        """Return a predicate for a superset of the rows that `column_filter` selects."""
        comparisons = list(self._iter_comparisons(column_filter.conditions))
        if not (filter_values := column_filter.list_candidate_values()):
            return sa.and_(sa.true(), *comparisons)
        if self.type not in NUMERIC_TYPES + TEMPORAL_TYPES:
            # A condition that occurs as a label is an alternative to the other labels.
            filter_values += [condition.text for condition in column_filter.conditions]
            comparisons = []
        labels = normalize_label_series(pl.Series(filter_values, dtype=pl.String))
        is_missing = self.expression.is_(None) if "" in labels else sa.false()
        return sa.and_(self._build_membership_test(labels) | is_missing, *comparisons)

    def build_label_test(self, conditions: Sequence[Condition]) -> Expression:
        """Return whether a value is the text of one of `conditions`, which makes that a label."""
        if self.type not in _TEXT_TYPES:
            return sa.false()
        return _is_in(self.expression, (condition.text for condition in conditions))

    def _convert_for_comparison(self, condition: Condition) -> Expression | None:
        """Return the values in the unit of `_list_intervals(condition)`, if that is possible."""
        if isinstance(condition.operand, int | float):
            return self.convert_to_number()
        if isinstance(condition.operand, date) and self.may_contain_times:
            return self.dialect.convert_to_epoch(self.expression, self.type)
        return None

    def _iter_comparisons(self, conditions: Iterable[Condition]) -> Iterator[Expression]:
        for condition in conditions:
            value = self._convert_for_comparison(condition)
            if value is not None and condition.operator != "!=":
                first, *_, last = 2 * _list_intervals(condition)
                is_lower_bound = condition.operator.startswith(">")
                comparison = value >= first.lower if is_lower_bound else value <= last.upper
                yield func.coalesce(comparison, sa.true(), type_=sa.Boolean)

    def _build_membership_test(self, labels: pl.Series) -> Expression:
        """Return a predicate for the non-null values that may normalize to one of `labels`."""
        numbers = labels.cast(pl.Float64, strict=False).drop_nulls()
        if self.type in TEMPORAL_TYPES:
            # The label of a zoned timestamp is in the session's time zone: allow ±1 day.
            seconds = self.dialect.convert_to_epoch(self.expression, self.type)
            days = labels.str.head(10).str.to_date("%F", strict=False).drop_nulls().cast(pl.Int64)
            ranges = (
                seconds.between((day - 1) * SECONDS_PER_DAY, (day + 2) * SECONDS_PER_DAY)
                for day in days.unique()
            )
            return sa.or_(seconds.is_(None), *ranges)
        is_equal_number: Expression = sa.false()
        if (number := self.convert_to_number()) is not None and len(numbers):
            candidates = filter(math.isfinite, {*numbers, *numbers.cast(pl.Float32)})
            is_equal_number = _is_in(number, sorted(candidates))
        if number is not None and self.type in NUMERIC_TYPES:
            return is_equal_number | number.is_(None)
        if self.type is ColumnType.OTHER:
            return sa.true()
        text = self.convert_to_text()
        # The suffixes that `normalize_label` removes from a number, as in 7.0 and 7.0e+00.
        number_tests = [text.like(f"%{separator}%") for separator in ".,+" if len(numbers)]
        return sa.or_(
            _is_in(func.lower(func.trim(text)), labels.str.to_lowercase()),
            self.dialect.has_special_characters(text),
            is_equal_number if self.type is ColumnType.DYNAMIC else sa.false(),
            *number_tests,
        )


def list_validity_tests(
    columns: Sequence[SqlColumn], total_roles: Sequence[str]
) -> list[Expression]:
    """Return tests of which one is true if the counts are in-range integers that fit `total_roles`.

    The fastest test is first. The list is empty if a column's type holds no numbers.
    """
    stored = [column.dialect.get_stored_value(column.expression) for column in columns]
    converted = [
        column.expression if column.type is ColumnType.INTEGER else column.convert_to_number()
        for column in columns
    ]
    tests = (_build_validity_test(columns, values, total_roles) for values in (stored, converted))
    return [test for test in tests if test is not None]


def _build_validity_test(
    columns: Sequence[SqlColumn], values: Sequence[Expression | None], total_roles: Sequence[str]
) -> Expression | None:
    """Return a nullable test of `values`, which represent `columns`, or None if one is None."""
    counts = [value for value in values if value is not None]
    if len(counts) < len(columns):
        return None
    chains = [[count] for count in counts]  # Each is in ascending order.
    if FUNNEL_STEP_ROLE in total_roles:
        chains = [counts[::-1]]
    elif "trials" in total_roles:
        chains = [[count, counts[-1]] for count in counts[:-1]]
    bounded_chains = ([sa.literal(0), *chain, sa.literal(MAX_TRIALS - 1)] for chain in chains)
    is_in_range = sa.and_(*(a <= b for chain in bounded_chains for a, b in pairwise(chain)))
    tests = [
        count == column.dialect.truncate_number(count)
        for column, count in zip(columns, counts, strict=True)
        if column.type is not ColumnType.INTEGER
    ]
    if tuple(total_roles) == ("successes", "failures", "trials"):
        tests.append(counts[2] - counts[0] == counts[1])
    # These tests can overflow on counts that are out of range, and AND need not short-circuit.
    return sa.case((is_in_range, sa.and_(*tests))) if tests else is_in_range


def _is_in(expression: Expression, values: Iterable[object]) -> Expression:
    literals = list(map(sa.literal, values))
    return expression.in_(literals) if literals else sa.false()


def _list_intervals(condition: Condition) -> list[_Interval]:
    """Return the interval of a number or a datetime, or those of the two ends of a date."""
    operand = condition.operand
    if isinstance(operand, int | float):
        tolerance = max(abs(operand) * _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE)
        return [_Interval(operand - tolerance, operand + tolerance)]
    if not isinstance(operand, date):
        return []
    is_day = not isinstance(operand, datetime)
    start = operand if isinstance(operand, datetime) else datetime.combine(operand, time())
    seconds = start.replace(tzinfo=UTC).timestamp()
    return [
        _Interval(bound - _TIME_TOLERANCE_SECONDS, bound + _TIME_TOLERANCE_SECONDS)
        for bound in ([seconds, seconds + SECONDS_PER_DAY] if is_day else [seconds])
    ]
