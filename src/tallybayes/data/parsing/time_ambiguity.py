"""Checks for time values that have several plausible formats with different orders."""

import re
from collections.abc import Callable, Collection, Sequence

import polars as pl

from tallybayes.data.parsing.time_zones import parse_offset_minutes
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError

NUMBER_FORMAT, VERSION_FORMAT = "number", "version"
"""The values of `date_format` that are not strftime formats."""
MONTH_DOT_YEAR_PATTERN = r"^(?:0?[1-9]|1[0-2])\.(?:19|20)[0-9]{2}$"
DOTTED_NUMBER_PATTERN = r"^[0-9]{1,4}(?:\.[0-9]{1,4}|(?:19|20)[0-9]{2})?$"
"""Numbers that may be dates or versions: 30.01, 1.10 or, without separators, 31122023."""
SHORT_DATE_PATTERN = r"^[0-9]{2}[-/.][0-9]{1,2}[-/.][0-9]{2}\b"
_MAX_DISTINCT_VALUES = 50_000
_SAMPLE_SIZE = 20
_MIN_DAY_RANGE = 10


class DistinctValueCollector:
    """Collects the distinct values of a column, provided that all match a pattern.

    Attributes:
        values: The values so far. Empty after a mismatch or more than `_MAX_DISTINCT_VALUES`.
    """

    def __init__(self, pattern: str) -> None:
        self._pattern, self._is_active = pattern, True
        self.values: set[str] = set()

    def update(self, column: pl.Series) -> None:
        """Add the part of each value that matches the pattern."""
        for values in column.head(_SAMPLE_SIZE), column:
            if not self._is_active:
                return
            text = values.drop_nulls().unique().cast(pl.String).str.strip_chars()
            matches = text.str.extract(self._pattern, 0).unique()
            self._is_active = (
                not matches.has_nulls()
                and max(len(matches), len(self.values)) <= _MAX_DISTINCT_VALUES
            )
            self.values = self.values.union(matches) if self._is_active else set()


def is_version_set(values: Collection[str]) -> bool:
    """Return whether the values include both 1.10 and 1.9, which no number format writes."""
    fractions = {value.partition(".")[2] for value in values} - {"", "0"}
    return (
        any(len(fraction) == 1 for fraction in fractions)
        and any(len(fraction) == 2 and fraction.endswith("0") for fraction in fractions)
        and not any(fraction.startswith("0") for fraction in fractions)
    )


def check_decimal_order(values: Collection[str], column_description: str) -> None:
    """Reject values such as 30.01 if a plausible format orders them unlike decimal numbers."""
    ordered = sorted(values, key=float)
    _check_compact_date_order(ordered, column_description)
    fields = [(value.partition(".")[0], value.partition(".")[2]) for value in ordered]
    if not any(fraction.strip("0") for _, fraction in fields):
        return
    formats = _list_plausible_formats(fields)
    advice = ", or ".join(text for text, _ in formats)
    for _, compute_key in formats:
        keys = [compute_key(int(whole), fraction) for whole, fraction in fields]
        for index in (i for i in range(len(keys) - 1) if keys[i] > keys[i + 1]):
            raise InputError(
                f"The order of the times {quote_label(ordered[index])} and "
                f"{quote_label(ordered[index + 1])} in {column_description} is ambiguous. Give "
                f'date_format (--date-format): "{NUMBER_FORMAT}" for decimal numbers, or {advice}.',
                "date_format",
            )


def _check_compact_date_order(ordered: Sequence[str], column_description: str) -> None:
    """Reject numbers that end with a year, such as 31122023, if they sort unlike those dates."""
    if not (ordered and all(value.isdigit() and len(value) > 4 for value in ordered)):
        return
    width = 6 if max(map(len, ordered)) <= 6 else 8
    text = pl.Series(ordered).str.zfill(width)
    dates_by_format = {
        date_format: text.str.to_date(date_format, strict=False)
        for date_format in (("%m%Y",) if width == 6 else ("%d%m%Y", "%m%d%Y"))
    }
    formats = [name for name, dates in dates_by_format.items() if not dates.has_nulls()]
    if not all(dates_by_format[name].is_sorted() for name in formats):
        raise InputError(
            f"The times in {column_description}, such as {quote_label(ordered[-1])}, may be dates "
            f"that end with the year. Give date_format (--date-format): {', '.join(formats)} or "
            f'"{NUMBER_FORMAT}". A date needs its leading zero.',
            "date_format",
        )


def _list_plausible_formats(
    fields: Sequence[tuple[str, str]],
) -> list[tuple[str, Callable[[int, str], tuple[int, ...]]]]:
    """Return the advice and the sort key of each format that fits the (whole, fraction) pairs."""
    wholes, fractions = {int(whole) for whole, _ in fields}, {fraction for _, fraction in fields}
    widths = set(map(len, fractions))
    numbers = {int(fraction or 0) for fraction in fractions}
    is_month_first = min(wholes) >= 1 and max(wholes) <= 12

    def compute_reversed_key(whole: int, fraction: str) -> tuple[int, ...]:
        return int(fraction), whole

    formats: list[tuple[str, Callable[[int, str], tuple[int, ...]]]] = []
    # A float has lost the final zero of 10.2020.
    years = {int(fraction.ljust(4, "0")) for fraction in fractions}
    if is_month_first and min(widths) >= 3 and min(years) >= 1900 and max(years) < 2100:
        formats.append(("%m.%Y for months", lambda month, year: (int(year.ljust(4, "0")), month)))
    has_days_and_months = wholes <= set(range(1, 32)) and numbers <= set(range(1, 13))
    if has_days_and_months and (max(widths) == 2 or max(wholes) > 12):
        formats.append(("%d.%m for days and months", compute_reversed_key))
    has_consecutive_years = max(numbers) - min(numbers) < len(numbers)
    if is_month_first and widths == {2} and has_consecutive_years and max(wholes) >= 10:
        formats.append(("%m.%y for months", compute_reversed_key))
    has_padding = any(len(fraction) > 1 and fraction[0] == "0" for fraction in fractions)
    if max(widths) == 2 and not has_padding and {n for n in numbers if n > 9} - {25, 75}:
        formats.append(
            (f'"{VERSION_FORMAT}" for versions', lambda major, minor: (major, int(minor or 0)))
        )
    if widths == {0, 3} and all(0 < int(whole) < 1000 for whole, part in fields if part):
        formats.append(
            (
                "remove the periods if they separate thousands",
                lambda whole, part: (int(f"{whole}{part}"),),
            )
        )
    return formats


def check_year_position(dates: Collection[str], column_description: str) -> None:
    """Reject dates such as 24/01/15, unless the first field varies as a day does, not as a year."""
    fields = sorted(tuple(map(int, re.split("[-/.]", date))) for date in dates)
    if not fields or not all(1 <= month <= 12 and 1 <= last <= 31 for _, month, last in fields):
        return
    first_fields, _, last_fields = zip(*fields, strict=True)
    first_range, last_range = (max(field) - min(field) for field in (first_fields, last_fields))
    has_same_order = fields == sorted(fields, key=lambda date: date[::-1])
    may_be_year = first_range < _MIN_DAY_RANGE or set(last_fields) == {1}
    if first_range < last_range or (may_be_year and not has_same_order):
        example = min(dates)
        year_first, day_first, month_first = (
            example[2].join(f"%{code}" for code in codes) for codes in ("ymd", "dmy", "mdy")
        )
        raise InputError(
            f"The dates in {column_description}, such as {quote_label(example)}, may start or end "
            f"with the year. Give date_format (--date-format): {year_first}, {day_first} or "
            f"{month_first}.",
            "date_format",
        )


def check_single_year(months: Collection[int], column_description: str) -> None:
    """Reject times without a year that cluster around the end of a year, as Nov to Feb do."""
    if {1, 12} <= set(months) and not {5, 6, 7, 8} & set(months):
        raise InputError(
            f"The times in {column_description} have no year, and December may precede January. "
            "Add the year to them, or omit time to use the row order.",
            "time",
        )


def check_zone_names(zone_names: Collection[str], column_description: str) -> None:
    """Reject several time zones if the UTC offset of one is unknown."""
    unknown_names = sorted(name for name in zone_names if parse_offset_minutes(name) is None)
    if unknown_names and len(zone_names) > 1:
        raise InputError(
            f"The times in {column_description} have several time zones, and the UTC offset of "
            f"{format_labels(unknown_names)} is unknown. Write offsets such as +05:30 instead.",
            "time",
        )
