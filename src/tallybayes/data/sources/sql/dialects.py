"""The SQL expressions that differ between engines.

A conversion yields NULL unless the engine certainly interprets the value as the Python parsers do.
Values that convert to NULL are returned to Python unchanged, so a conversion affects only speed.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, override

import sqlalchemy as sa
from sqlalchemy import func
from sqlalchemy.sql import operators

type Expression = sa.ColumnElement[Any]

MAX_FINITE_NUMBER = 1e300  # Every engine orders NaN above this.
_INTEGER_PATTERN = "^-?[0-9]{1,15}$"
_UTC_TIMESTAMP_PATTERN = (
    "^[12][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
    "([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,6})?)?(Z|[+]00:00)?)?$"
)
SECONDS_PER_DAY = 86_400
_PERIOD_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": SECONDS_PER_DAY}
_SQLITE_PERIOD_FORMATS = {
    "second": "%Y%j%H%M%S",
    "minute": "%Y%j%H%M",
    "hour": "%Y%j%H",
    "day": "%Y%j",
    "week": "%Y%W",
    "month": "%Y%m",
    "quarter": "%Y%m",
    "year": "%Y",
}


class ColumnType(Enum):
    """The classes of SQL types that need different expressions."""

    INTEGER = auto()
    REAL = auto()
    TIMESTAMP = auto()
    """A date, or a timestamp without a time zone."""
    ZONED_TIMESTAMP = auto()
    TEXT = auto()
    DYNAMIC = auto()
    """A SQLite column, in which each value has its own type."""
    PRINTABLE = auto()
    """A boolean, an enum or a UUID: its cast to text equals its label."""
    NESTED = auto()
    OTHER = auto()


NUMERIC_TYPES = (ColumnType.INTEGER, ColumnType.REAL)
TEMPORAL_TYPES = (ColumnType.TIMESTAMP, ColumnType.ZONED_TIMESTAMP)


class Dialect:
    """The expressions of PostgreSQL. A subclass overrides those that its engine lacks."""

    supports_hashing = True

    def convert_to_text(self, column: Expression) -> Expression:
        """Cast `column` to text."""
        return sa.cast(column, sa.Text)

    def convert_to_number(self, column: Expression, column_type: ColumnType) -> Expression | None:
        """Return `column` as a finite float64, or None if its type has no such conversion."""
        number = sa.cast(column, sa.Double)
        if column_type is ColumnType.REAL:
            return sa.case((func.abs(number) <= MAX_FINITE_NUMBER, number))
        if column_type is ColumnType.TEXT:  # A period in text may be a thousands separator.
            return sa.case((self.match_pattern(column, _INTEGER_PATTERN), number))
        return number if column_type is ColumnType.INTEGER else None

    def convert_valid_number(self, column: Expression, column_type: ColumnType) -> Expression:
        """Return `column` as a number, or any value where `convert_to_number` is NULL."""
        if column_type is ColumnType.INTEGER:
            return column
        number = self.convert_to_number(column, column_type)
        return sa.cast(sa.null(), sa.Double) if number is None else number

    def sum_numbers(self, column: Expression, column_type: ColumnType) -> Expression:
        """Return the sum of `convert_valid_number`, as a float64 that cannot wrap."""
        return sa.cast(func.sum(self.convert_valid_number(column, column_type)), sa.Double)

    def get_stored_value(self, column: Expression) -> Expression | None:
        """Return a dynamically typed `column` such that text is greater than any number.

        Comparing it is faster than `convert_to_number`. None means that the types are static.
        """
        return None

    def convert_to_epoch(self, column: Expression, column_type: ColumnType) -> Expression:
        """Return a temporal or text column as seconds since 1970 in UTC, within one second."""
        return func.date_part("epoch", self._convert_to_timestamp(column, column_type))

    def build_period_key(
        self, column: Expression, column_type: ColumnType, period: str
    ) -> Expression:
        """Return a key that is equal only for values within the same `period`, in UTC."""
        return func.date_trunc(period, self._convert_to_timestamp(column, column_type))

    def mask_infinite_times(self, times: Expression) -> Expression:
        """Return `times` with NULL for `infinity` and `-infinity`."""
        return sa.case((func.isfinite(times), times))

    def truncate_number(self, number: Expression) -> Expression:
        """Return the integer part of a non-negative `number`."""
        return func.floor(number)

    def has_special_characters(self, text: Expression) -> Expression:
        """Return whether `text` contains anything other than printable ASCII."""
        return self.match_pattern(text, "[^ -~]")

    def build_keyword_test(self, column: Expression, keywords: Sequence[str]) -> Expression:
        """Return a test that passes non-ASCII text, and a lowercase keyword in any letter case."""
        return self.match_pattern(self.convert_to_text(column), "|".join(["(?i)[^ -~]", *keywords]))

    def match_pattern(self, text: Expression, pattern: str) -> Expression:
        """Return whether `text` contains a match of the regular expression `pattern`."""
        return text.bool_op("~")(pattern)

    def hash_values(self, *values: Expression) -> Expression:
        """Return a 64-bit hash that depends on the position of each value, NULL included."""
        return func.hashtextextended(self.convert_to_text(func.row(*values)), 0)

    def build_signature(self, values: Sequence[Expression]) -> Expression:
        """Return an aggregate that is equal for groups with the same distinct rows of `values`."""
        return func.bit_xor(self.hash_values(*values))

    def _convert_to_timestamp(self, column: Expression, column_type: ColumnType) -> Expression:
        if column_type is ColumnType.ZONED_TIMESTAMP:
            return func.timezone("UTC", column)
        timestamp = self._cast_to_timestamp(column)
        if column_type is ColumnType.TEXT:
            return sa.case((self.match_pattern(column, _UTC_TIMESTAMP_PATTERN), timestamp))
        return timestamp

    def _cast_to_timestamp(self, column: Expression) -> Expression:
        return sa.cast(column, sa.TIMESTAMP)


class DuckDbDialect(Dialect):
    """The expressions of DuckDB."""

    @override
    def match_pattern(self, text: Expression, pattern: str) -> Expression:
        return func.regexp_matches(text, pattern)

    @override
    def build_keyword_test(self, column: Expression, keywords: Sequence[str]) -> Expression:
        # Unlike a regular expression, these run once for each entry of a dictionary-encoded column.
        text = self.convert_to_text(column)
        matches = (func.contains(func.lower(text), keyword) for keyword in keywords)
        return sa.or_(func.strlen(text) != func.length(text), *matches)

    @override
    def hash_values(self, *values: Expression) -> Expression:
        # The inner hash XORs in its last argument, which would cancel in a signature.
        return func.hash(func.hash(*values))

    @override
    def _convert_to_timestamp(self, column: Expression, column_type: ColumnType) -> Expression:
        return self.mask_infinite_times(super()._convert_to_timestamp(column, column_type))


class _NamedType(sa.types.UserDefinedType[Any]):
    """A SQL type that SQLAlchemy does not define."""

    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_options: Any) -> str:
        """Return the name in a CAST."""
        return self.name


class SparkDialect(Dialect):
    """The expressions of Spark SQL, whose `date_trunc` depends on the session's time zone."""

    @override
    def convert_to_text(self, column: Expression) -> Expression:
        return sa.cast(column, _NamedType("STRING"))

    @override
    def sum_numbers(self, column: Expression, column_type: ColumnType) -> Expression:
        return func.sum(sa.cast(self.convert_valid_number(column, column_type), sa.Double))

    @override
    def mask_infinite_times(self, times: Expression) -> Expression:
        return times

    @override
    def convert_to_epoch(self, column: Expression, column_type: ColumnType) -> Expression:
        if column_type is ColumnType.ZONED_TIMESTAMP:
            return func.floor(sa.cast(func.unix_micros(column), sa.Double) / 1e6)
        timestamp = self._convert_to_timestamp(column, column_type)
        day = sa.cast(func.unix_date(func.to_date(timestamp)), sa.BigInteger)
        minute = (24 * day + func.hour(timestamp)) * 60 + func.minute(timestamp)
        return 60 * minute + func.second(timestamp)

    @override
    def build_period_key(
        self, column: Expression, column_type: ColumnType, period: str
    ) -> Expression:
        seconds = self.convert_to_epoch(column, column_type)
        index = func.floor(
            sa.cast(seconds, sa.Double) / (_PERIOD_SECONDS.get(period, SECONDS_PER_DAY))
        )
        if period in _PERIOD_SECONDS:
            return index
        return func.trunc(func.date_from_unix_date(sa.cast(index, sa.Integer)), period)

    @override
    def match_pattern(self, text: Expression, pattern: str) -> Expression:
        return func.regexp_like(text, pattern)

    @override
    def hash_values(self, *values: Expression) -> Expression:
        return func.xxhash64(*values, *(value.is_(None) for value in values))  # It skips NULL.

    @override
    def _cast_to_timestamp(self, column: Expression) -> Expression:
        return sa.cast(column, _NamedType("TIMESTAMP_NTZ"))


class SqliteDialect(Dialect):
    """The expressions of SQLite, which stores times as ISO 8601 text and has no regexes."""

    supports_hashing = False

    @override
    def convert_to_number(self, column: Expression, column_type: ColumnType) -> Expression | None:
        is_finite = self.get_stored_value(column).between(-MAX_FINITE_NUMBER, MAX_FINITE_NUMBER)
        is_integer_text = self.convert_to_text(sa.cast(column, sa.Integer)) == column
        return sa.case((is_finite | is_integer_text, sa.cast(column, sa.REAL)))

    @override
    def convert_valid_number(self, column: Expression, column_type: ColumnType) -> Expression:
        return sa.cast(column, sa.REAL)  # A cast never fails.

    @override
    def sum_numbers(self, column: Expression, column_type: ColumnType) -> Expression:
        return func.total(column)

    @override
    def get_stored_value(self, column: Expression) -> Expression:
        # The unary plus removes the affinity, which would convert the other operand to text.
        return sa.UnaryExpression(column, operator=operators.custom_op("+"))

    @override
    def convert_to_epoch(self, column: Expression, column_type: ColumnType) -> Expression:
        return sa.cast(self._format_time(column, "%s"), sa.Integer)

    @override
    def build_period_key(
        self, column: Expression, column_type: ColumnType, period: str
    ) -> Expression:
        return self._format_time(column, _SQLITE_PERIOD_FORMATS[period])

    @override
    def truncate_number(self, number: Expression) -> Expression:
        return sa.cast(number, sa.Integer)

    @override
    def has_special_characters(self, text: Expression) -> Expression:
        return text.bool_op("GLOB")("*[^ -~]*")

    @override
    def build_keyword_test(self, column: Expression, keywords: Sequence[str]) -> Expression:
        text = self.convert_to_text(column)
        matches = (text.like(f"%{keyword}%") for keyword in keywords)  # LIKE ignores ASCII case.
        is_text = column >= ""  # Every number is less than any text.
        return is_text & sa.or_(self.has_special_characters(text), *matches)

    def _format_time(self, column: Expression, time_format: str) -> Expression:
        # strftime would also accept a number, as a Julian day.
        is_date = column.bool_op("GLOB")("[12][0-9][0-9][0-9]-[01][0-9]-[0-3][0-9]*")
        return sa.case((is_date, func.strftime(time_format, column)))
