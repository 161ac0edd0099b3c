"""Conditions such as `>300` or `>=2026-03-01`, and their evaluation on columns of any dtype."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from itertools import product
from typing import Any

import polars as pl

from tallybayes.data.parsing.labels import (
    compute_match_keys,
    convert_to_label_series,
    normalize_label_series,
)
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.validation import expand_comma_lists
lazy from tallybayes.data.parsing.datetimes import (
    TimeFormatDetector,
    convert_to_naive_utc,
    is_date_series,
    parse_time_column,
)

type Operand = int | float | date | datetime | time

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_CONDITION_PATTERN = re.compile(rf"\s*({'|'.join(_OPERATORS)})\s*(.*?)\s*", re.DOTALL)
_GROUPED_NUMBER_PATTERN = r"^-?[1-9]\d{0,2}(?:[, ']\d{3})+(?:\.\d+)?$"
_CANONICAL_TIME_PATTERN = r"^\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d(?:\.\d+)?)?$"
_MAX_INTEGER_OPERAND = 2**63 - 1


@dataclass(frozen=True)
class Condition:
    """A comparison of a value with a constant."""

    text: str
    """The condition as it was written."""
    operator: str
    operand_text: str
    operand: Operand | None
    """A datetime is naive, in UTC. None if the operator is `!=` and the operand is a label."""

    def compare(self, expression: Any) -> Any:
        """Apply the operator to `expression`, of any library, and the operand."""
        return _OPERATORS[self.operator](expression, self.operand)


def parse_condition(text: str) -> Condition | None:
    """Parse `text`, or return None if it can only be a label, as `>50K` is."""
    if not (match := _CONDITION_PATTERN.fullmatch(text)):
        return None
    operand = _parse_operand(match[2])
    if operand is None and match[1] != "!=":
        return None
    return Condition(text, match[1], match[2], operand)


def parse_conditions(values: Iterable[str]) -> list[Condition]:
    """Return the conditions among `values`."""
    return [condition for value in values if (condition := parse_condition(value))]


def expand_condition_lists(values: Iterable[str]) -> list[str]:
    """Split each list that contains a condition, such as `>=200,<300` or `>300,timeout`."""
    expanded: list[str] = []
    for value in values:
        items = expand_comma_lists([value])
        condition_count = len(parse_conditions(items))
        # `!=a,b` and `>1,000` are single conditions.
        is_list = condition_count > (1 if parse_condition(value) else 0)
        expanded += items if is_list else [value]
    return expanded


def _parse_operand(text: str) -> Operand | None:
    """Parse a finite number, or an ISO 8601 date, datetime or time of day."""
    if re.fullmatch(_GROUPED_NUMBER_PATTERN, text):
        text = re.sub("[, ']", "", text)
    with suppress(ValueError):
        if abs(integer := int(text)) <= _MAX_INTEGER_OPERAND:
            return integer
    with suppress(ValueError):
        return number if math.isfinite(number := float(text)) else None
    with suppress(ValueError):
        return date.fromisoformat(text)
    with suppress(ValueError, OverflowError):
        timestamp = datetime.fromisoformat(text)
        return timestamp.astimezone(UTC).replace(tzinfo=None) if timestamp.tzinfo else timestamp
    if re.fullmatch(r"\d\d?:\d\d(:\d\d(\.\d+)?)?", text):
        with suppress(ValueError):
            return time.fromisoformat(text if text[2] == ":" else f"0{text}")
    return None


def contains_label(column: pl.Series, label: str) -> bool:
    """Return whether a text column has `label`, whatever spaces surround it."""
    if not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return False
    text, label = column.cast(pl.String), label.strip()
    return (text.filter(text.str.contains(label, literal=True)).str.strip_chars() == label).any()


def has_disjoint_bounds(conditions: Sequence[Condition]) -> bool:
    """Return whether the bounds exclude each other, as `<100` and `>500` do."""
    lower_bounds = [condition for condition in conditions if condition.operator[0] == ">"]
    upper_bounds = [condition for condition in conditions if condition.operator[0] == "<"]
    with suppress(TypeError):  # The operands have different types.
        return any(
            not (lower.compare(upper.operand) and upper.compare(lower.operand))
            for lower, upper in product(lower_bounds, upper_bounds)
        )
    return False


class ConditionEvaluator:
    """Evaluates conditions on the successive batches of one column."""

    def __init__(self, column: str, case: str | None, date_format: str | None) -> None:
        self._column, self._case = column, case
        self._detector = TimeFormatDetector(column, date_format, dates_only=True)
        self._assumed_time_formats: set[str] = set()
        self._has_decimal_comma = False

    def compute_mask(self, column: pl.Series, condition: Condition) -> pl.Series:
        """Return whether each value satisfies `condition`, with null if it is not comparable."""
        if condition.operator != "!=":
            return self._compare_values(column, condition)
        column, text = convert_to_naive_utc(column), condition.operand_text
        excluded_labels = pl.Series([text, *expand_comma_lists([text])])
        unique_values = column.unique()
        is_excluded = compute_match_keys(unique_values, self._case).is_in(
            compute_match_keys(excluded_labels, self._case).implode()
        )
        mask = ~column.is_in(unique_values.filter(is_excluded).implode(), nulls_equal=True)
        if condition.operand is None:
            return mask
        return mask & self._compare_values(column, condition).fill_null(True)

    def parse_values(self, column: pl.Series, condition: Condition) -> pl.Series:
        """Parse `column` as numbers or as times, like the operand. Other values become null."""
        if isinstance(condition.operand, int | float):
            return self._parse_numbers(column)
        if isinstance(condition.operand, time) and column.dtype == pl.Time:
            return column
        times = self._parse_times(column)
        if times.dtype not in (pl.Time, pl.Duration):
            return times.cast(pl.Datetime("us"))
        if not isinstance(condition.operand, time):  # A time of day has no date to compare.
            return pl.repeat(None, len(times), dtype=pl.Datetime("us"), eager=True)
        return (times.cast(pl.Duration("ns")).cast(pl.Duration("us")) + datetime.min).dt.time()

    def _compare_values(self, column: pl.Series, condition: Condition) -> pl.Series:
        values = self.parse_values(column, condition)
        if values.dtype == pl.Datetime and not isinstance(condition.operand, datetime):
            values = values.dt.time() if isinstance(condition.operand, time) else values.dt.date()
        mask: pl.Series = condition.compare(values)
        return mask

    def check_time_format(self) -> None:
        """Raise `InputError` unless the complete column confirms the inferred date format."""
        self._detector.build_notes()
        if self._assumed_time_formats - {self._detector.format_name}:
            raise InputError(
                f"The first dates in column {quote_label(self._column)} parse as both day/month "
                "and month/day. Give date_format (--date-format), such as %m/%d/%Y.",
                "date_format",
            )

    def _parse_numbers(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_integer():
            return column.cast(pl.Int128 if column.dtype == pl.UInt64 else pl.Int64, strict=False)
        if column.dtype.is_float():
            return column.fill_nan(None)
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return column.cast(pl.Float64)
        text = column if column.dtype == pl.String else convert_to_label_series(column)
        for dtype in pl.Int64, pl.Float64:  # Int64 is exact above 2**53.
            if not text.head(1).cast(dtype, strict=False).has_nulls():
                numbers = text.cast(dtype, strict=False)
                if numbers.null_count() == text.null_count():
                    return numbers.fill_nan(None) if dtype == pl.Float64 else numbers
        numbers = text.cast(pl.Float64, strict=False)
        indices = (numbers.is_null() & text.is_not_null()).arg_true()
        if len(indices):
            numbers = numbers.scatter(indices, self._parse_formatted_numbers(text[indices]))
        return numbers.fill_nan(None)

    def _parse_formatted_numbers(self, text: pl.Series) -> pl.Series:
        """Parse numbers with padding, thousands separators or a decimal comma."""
        text = normalize_label_series(text).str.replace("−", "-")
        is_grouped = text.str.contains(_GROUPED_NUMBER_PATTERN)
        self._has_decimal_comma |= (text.str.contains(r"^-?\d+,\d+$") & ~is_grouped).any()
        if not self._has_decimal_comma:
            text = text.str.replace_all("[, ']", "").zip_with(is_grouped, text)
        return text.str.replace(",", ".").cast(pl.Float64, strict=False)

    def _parse_times(self, column: pl.Series) -> pl.Series:
        if column.dtype in (pl.Date, pl.Datetime):
            return convert_to_naive_utc(column)
        text = convert_to_label_series(column)
        values = text.unique(maintain_order=True)
        values = values.filter(values.str.contains("^[^#]*[0-9]"))
        if values.is_empty():
            return pl.repeat(None, len(column), dtype=pl.Date, eager=True)
        if values.str.contains(_CANONICAL_TIME_PATTERN).all():  # Whatever date_format is.
            times = parse_time_column(values, None)[0]
        else:
            self._detector.update(values)
            if self._detector.is_ambiguous:
                self._assumed_time_formats.add(self._detector.format_name)
            times = self._detector.parse_times(values)
        return text.replace_strict(values, times, default=None)


def make_incomparable_value_error(
    label: str, condition: Condition, column_description: str, parameter: str
) -> InputError:
    """Return the error for a value that does not have the type of the operand of `condition`."""
    type_name = "number" if isinstance(condition.operand, int | float) else "date or time"
    remedy = (
        f"exclude it with {quote_label(f'!={label}')}"
        if parameter == "where"
        else "list it in success or failure"
    )
    if type_name == "number" and is_date_series(pl.Series([label])):
        remedy = "compare with a date such as 2026-03-01"
    return InputError(
        f"The condition {quote_label(condition.text)} needs a {type_name}, but "
        f"{column_description} has {quote_label(label)}. Correct the value, or {remedy}.",
        parameter,
    )
