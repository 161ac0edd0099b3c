"""Format inference for the `time` column, and detection of its missing values."""

import re
from collections.abc import Collection

import polars as pl

from tallybayes.data.parsing.labels import (
    compute_missing_label_mask,
    convert_to_label_series,
    normalize_label_series,
    trim_label_series,
)
from tallybayes.data.parsing.time_ambiguity import (
    DOTTED_NUMBER_PATTERN,
    NUMBER_FORMAT,
    SHORT_DATE_PATTERN,
    DistinctValueCollector,
    check_decimal_order,
    check_single_year,
    check_year_position,
    check_zone_names,
    is_version_set,
)
from tallybayes.data.parsing.time_formats import (
    DAY_FIRST,
    FAST_TIME_FORMATS,
    MONTH_FIRST,
    MONTH_NAMES,
    NUMBERS,
    TIME_PARSERS,
    TIMES_OF_DAY,
    VERSIONS,
    WHOLE_NUMBERS,
    YEAR_DIRECTIVE_PATTERN,
    parse_unique_values,
    select_parsers,
)
from tallybayes.data.parsing.time_zones import (
    extract_zone_names,
    has_zone_name_directive,
)
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind

_SAMPLE_SIZE = 20  # Most formats fail within the first few values.


def convert_to_naive_utc(times: pl.Series) -> pl.Series:
    """Convert zoned datetimes to UTC without a zone. Return other series unchanged."""
    if isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone:
        return times.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return times


def is_date_series(text: pl.Series) -> bool:
    """Return whether every label parses as a date, or as a time of day with seconds."""
    if not text.str.contains(r"\d+\D+\d+\D+\d|\d{4}\b.*[a-zA-Z]{3}|[a-zA-Z]{3}.*\d{4}").all():
        return False
    formats = (DAY_FIRST, MONTH_FIRST, TIMES_OF_DAY)
    return any(not TIME_PARSERS[name](text).has_nulls() for name in formats)


def _normalize_time_text(column: pl.Series) -> pl.Series:
    return normalize_label_series(convert_to_label_series(column))


def compute_missing_time_mask(column: pl.Series) -> pl.Series:
    """Return a boolean mask of the rows whose time is missing."""
    if column.dtype != pl.String:
        return (column.fill_nan(None) if column.dtype.is_float() else column).is_null()
    is_missing = column.is_null()
    # A missing-value marker does not start with a digit, and most times do.
    candidates = column.filter((column < "0") | (column >= ":"))
    if not candidates.cast(pl.Int64, strict=False).has_nulls():
        return is_missing
    candidates = candidates.unique()
    missing_labels = candidates.filter(compute_missing_label_mask(candidates))
    return (
        is_missing | column.is_in(missing_labels.implode()) if len(missing_labels) else is_missing
    )


class TimeFormatDetector:
    """Infers one format for a whole time column, incrementally over batches."""

    def __init__(self, column: str, date_format: str | None, *, dates_only: bool = False) -> None:
        """With `dates_only`, numbers and other ordinal formats are errors."""
        self._column_description, self._date_format = f"column {quote_label(column)}", date_format
        self._dates_only = dates_only
        self._parsers = select_parsers(date_format, dates_only)
        self._ambiguous_date: str | None = None
        self._dotted_numbers = DistinctValueCollector(DOTTED_NUMBER_PATTERN)
        self._short_dates = DistinctValueCollector(SHORT_DATE_PATTERN)
        self._versions: set[str] = set()
        self._zone_names: set[str] = set()
        self._months_without_year: set[int] = set()
        self._last_parse = pl.Series(), "", pl.Series()

    @property
    def format_name(self) -> str:
        """The name of the first format that has parsed every value so far."""
        return next(iter(self._parsers))

    @property
    def is_ambiguous(self) -> bool:
        """Whether day-first and month-first both parse every value so far, with other results."""
        return bool(self._ambiguous_date) and {DAY_FIRST, MONTH_FIRST} <= self._parsers.keys()

    def _needs_parsing(self, column: pl.Series) -> bool:
        if column.dtype.is_temporal():
            return self._dates_only and column.dtype not in (pl.Date, pl.Datetime)
        if column.dtype.is_numeric():
            return self._dates_only or self._date_format not in (None, NUMBER_FORMAT)
        return self._dates_only or bool(self._date_format) or column.dtype != pl.Enum

    def update(self, column: pl.Series) -> None:
        """Eliminate formats in priority order until one parses every value of this batch."""
        if not self._needs_parsing(column) or column.is_empty():
            return
        self._filter_formats(_normalize_time_text(column.head(_SAMPLE_SIZE)))
        if self._parse_fast_format(column) is None:
            self._filter_formats(_normalize_time_text(column.unique(maintain_order=True)))
        self._collect_ambiguous_values(column)

    def _parse_fast_format(self, column: pl.Series) -> pl.Series | None:
        """Return the times if the current format is fast and fits the raw text of `column`."""
        if self.format_name not in FAST_TIME_FORMATS or column.dtype != pl.String:
            return None
        # `parse_times` usually follows `update` with the same column.
        parsed_column, format_name, times = self._last_parse
        if parsed_column is not column or format_name != self.format_name:
            times = self._parsers[self.format_name](column)
            self._last_parse = column, self.format_name, times
        return None if times.has_nulls() else times

    def _collect_ambiguous_values(self, column: pl.Series) -> None:
        """Record the values whose order only the complete column determines."""
        date_format, parser = self._date_format or "", self._parsers[self.format_name]
        if not date_format:
            self._dotted_numbers.update(column)
            self._short_dates.update(column)
        if self.format_name == VERSIONS:
            self._versions.update(_convert_to_trimmed_text(column.unique()))
        elif self.format_name == MONTH_NAMES:
            self._months_without_year.update(parser(_normalize_time_text(column.unique())))
        elif "%" in date_format and not re.search(YEAR_DIRECTIVE_PATTERN, date_format):
            times = parser(_normalize_time_text(column.unique()))
            if times.dtype != pl.Time:
                self._months_without_year.update(times.dt.month().unique())
        if has_zone_name_directive(date_format):
            zone_names = extract_zone_names(_normalize_time_text(column.unique()), date_format)
            self._zone_names.update(zone_names.drop_nulls().unique())

    def _filter_formats(self, text: pl.Series) -> None:
        failure_indices = []
        for format_name, parser in list(self._parsers.items()):
            times = parser(text.head(_SAMPLE_SIZE))
            times = times if times.has_nulls() or len(text) <= _SAMPLE_SIZE else parser(text)
            if not times.has_nulls():
                return self._check_day_month_ambiguity(format_name, text, times)
            failure_indices.append(times.is_null().arg_true()[0])
            del self._parsers[format_name]
        raise self._make_parse_error(text[max(failure_indices)])

    def _make_parse_error(self, time_text: str) -> InputError:
        explanation = (
            f"does not fit date_format {quote_label(self._date_format)}. "
            "Correct the value or date_format"
        )
        if self._dates_only and not self._date_format:
            explanation = (
                "is not a date in the format of the other values. "
                "Correct it, or give date_format (%s for Unix time, %Y for years)"
            )
        elif not self._date_format:
            explanation = (
                "is not a date or a number in the format of the other values. "
                "Correct it, or give date_format"
            )
        return InputError(
            f"The time {quote_label(time_text)} in {self._column_description} {explanation}.",
            "date_format" if self._date_format else "time",
        )

    def _check_day_month_ambiguity(
        self, format_name: str, text: pl.Series, times: pl.Series
    ) -> None:
        """Eliminate the month-first format, or record a date on which it and day-first disagree."""
        if format_name == DAY_FIRST and MONTH_FIRST in self._parsers:
            month_first_times = self._parsers[MONTH_FIRST](text)
            if month_first_times.has_nulls():
                del self._parsers[MONTH_FIRST]
            elif (is_different := month_first_times != times).any():
                self._ambiguous_date = text.filter(is_different)[0]

    def build_notes(self) -> list[Note]:
        """Return a note that names the inferred format, unless no format had to be chosen.

        Raises:
            InputError: If several formats parse the column, with different orders.
        """
        check_year_position(self._short_dates.values, self._column_description)
        check_single_year(self._months_without_year, self._column_description)
        check_zone_names(self._zone_names, self._column_description)
        if self.format_name == NUMBERS and is_version_set(self._dotted_numbers.values):
            self._parsers = {VERSIONS: TIME_PARSERS[VERSIONS]}
        elif self.format_name in (WHOLE_NUMBERS, NUMBERS):
            check_decimal_order(self._dotted_numbers.values, self._column_description)
        remaining_orders = [
            format_name for format_name in (DAY_FIRST, MONTH_FIRST) if format_name in self._parsers
        ]
        if self.is_ambiguous and self._ambiguous_date:
            year = (
                "%Y"
                if any(len(digits) == 4 for digits in re.findall(r"\d+", self._ambiguous_date))
                else "%y"
            )
            separator = next(character for character in self._ambiguous_date if character in "/.- ")
            day_first, month_first = (
                separator.join([*directives, year]) for directives in (("%d", "%m"), ("%m", "%d"))
            )
            raise InputError(
                f"The dates in {self._column_description}, such as "
                f"{quote_label(self._ambiguous_date)}, parse as both "
                f"day/month and month/day. Give date_format (--date-format): {day_first} or "
                f"{month_first}.",
                "date_format",
            )
        if len(remaining_orders) == 2 or self._date_format:
            return []
        return [Note(NoteKind.TIMES, f"Read {self._column_description} as {self.format_name}.")]

    def parse_times(self, column: pl.Series) -> pl.Series:
        """Parse a batch already passed to `update`, as dates, datetimes, numbers or an Enum."""
        if not self._needs_parsing(column) or column.is_empty():
            return column
        format_name, parser = next(iter(self._parsers.items()))
        if (times := self._parse_fast_format(column)) is not None:
            return times.alias(column.name)
        times = parse_unique_values(column, lambda values: parser(_normalize_time_text(values)))
        if times.has_nulls():  # A later batch eliminated the format that matched this batch.
            raise self._make_parse_error(column.filter(times.is_null())[0])
        if format_name == VERSIONS:
            return _cast_to_version_enum(column, self._versions | self._dotted_numbers.values)
        return times.alias(column.name)


def _cast_to_version_enum(column: pl.Series, versions: Collection[str]) -> pl.Series:
    """Cast `column` to an Enum of `versions`, ordered by their numeric fields."""
    ordered = sorted(versions, key=lambda text: (list(map(int, re.findall("[0-9]+", text))), text))
    return _convert_to_trimmed_text(column).cast(pl.Enum(ordered))


def _convert_to_trimmed_text(column: pl.Series) -> pl.Series:
    """Convert to text without normalization, which would shorten the version 2.0 to 2."""
    return trim_label_series(convert_to_label_series(column))


def parse_time_column(column: pl.Series, date_format: str | None) -> tuple[pl.Series, list[Note]]:
    """Infer the format of a complete time column. Return the parsed times and the notes."""
    detector = TimeFormatDetector(column.name, date_format)
    detector.update(column)
    notes = detector.build_notes()
    return detector.parse_times(column), notes
