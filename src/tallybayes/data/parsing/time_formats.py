"""Parsers for date, time and ordinal formats."""

import re
from collections.abc import Callable
from functools import partial

import polars as pl

from tallybayes.data.parsing.time_ambiguity import (
    MONTH_DOT_YEAR_PATTERN,
    NUMBER_FORMAT,
    VERSION_FORMAT,
)
from tallybayes.data.parsing.time_zones import (
    extract_zone_names,
    has_zone_name_directive,
    subtract_zone_offsets,
)
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError

type TimeParser = Callable[[pl.Series], pl.Series]
"""Parses a string series as times, with null for each value that does not match."""

_TIME_OF_DAY_PATTERN = (
    r"(?i)(?:^|(?: at)?[t ,]+)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap])?\.?m?\.?"
    r" ?(?:z|utc|gmt|[ecmp][sd]t)?(?:([+-])(\d\d?):?(\d\d)?)?(?: utc)?$"
)
# Google Forms exports abbreviations for North American time zones, and offsets for the others.
_UTC_OFFSETS = {" est": "-5", " cst": "-6", " mst": "-7", " pst": "-8"}
_UTC_OFFSETS |= {" edt": "-4", " cdt": "-5", " mdt": "-6", " pdt": "-7"}
_WEEKDAY_PATTERN = r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\([月火水木金土日]\)"
_MONTH_ABBREVIATIONS = [
    "jan",
    "feb",
    "mar",
    "apr",
    "may",
    "jun",
    "jul",
    "aug",
    "sep",
    "oct",
    "nov",
    "dec",
]
_MONTH_PATTERN = f"({'|'.join(_MONTH_ABBREVIATIONS)})[a-z]*"
# (pattern after separators become hyphens, suffix that completes the date, strftime format)
_DATE_FORMATS = (
    (r"\d{4}-\d+-\d+", "", "%Y-%m-%d"),
    (r"\d{4}-[a-z]+-\d+", "", "%Y-%b-%d"),
    (r"\d\d?-[a-z]+-\d{4}", "", "%d-%b-%Y"),
    (r"\d\d?-[a-z]+-\d\d", "", "%d-%b-%y"),
    (r"[a-z]+-\d+-\d{4}", "", "%b-%d-%Y"),
    (r"[a-z]+-\d+-\d\d", "", "%b-%d-%y"),
    (r"\d{8}", "", "%Y%m%d"),
    (r"\d{4}-\d\d?", "-1", "%Y-%m-%d"),
    (r"\d{4}-[a-z]+", "-1", "%Y-%b-%d"),
    (r"\d\d?-\d{4}", "-1", "%m-%Y-%d"),
    (r"[a-z]+-\d{4}", "-1", "%b-%Y-%d"),
    (r"\d{4}-w\d+", "-1", "%G-w%V-%u"),
)
_NANOSECONDS_PER_DAY = 86_400 * 10**9
_TIME_DIRECTIVE_PATTERN = "%-?[HIkTRXsc+]"
YEAR_DIRECTIVE_PATTERN = "%-?[YyGgFDxcs+]"
_SEASON_PATTERN = r"^([0-9]{4}) ?[-–/] ?(?:[0-9]{2})?([0-9]{2})$"
_QUARTER_START_MONTHS = {"q1": "jan", "q2": "apr", "q3": "jul", "q4": "oct"}


def parse_unique_values(column: pl.Series, parser: TimeParser) -> pl.Series:
    """Apply `parser` to `column`, once per unique value if at most half the values are unique."""
    unique_values = column.unique()
    if 2 * len(unique_values) > len(column):
        return parser(column)
    return column.replace_strict(unique_values, parser(unique_values))


def _parse_dates(text: pl.Series, day_month_format: str) -> pl.Series:
    """Parse dates in mixed formats. `day_month_format` disambiguates dates such as 01/02/2024."""
    normalized = (
        text.str.to_lowercase()
        .str.replace_all(_WEEKDAY_PATTERN, "")
        .str.replace_all(r"(\d)(?:st|nd|rd|th)\b", "$1")
        .str.replace_all(r"q[1-4]", "-$0-")
        .str.replace_many(_QUARTER_START_MONTHS)
        .str.replace(_MONTH_PATTERN, "-$1-")
        .str.replace_all(r"[-/., 年月日]+", "-")
        .str.strip_chars("-")
    )
    date_text = pl.first()
    formats = [
        *_DATE_FORMATS,
        (r"\d\d?-\d+-\d{4}", "", f"{day_month_format}-%Y"),
        (r"\d\d?-\d+-\d\d", "", f"{day_month_format}-%y"),
    ]
    date = pl.coalesce(
        pl.when(date_text.str.contains(f"^{pattern}$"))
        .then(date_text + suffix)
        .str.to_date(date_format, strict=False)
        for pattern, suffix, date_format in formats
    )
    return normalized.to_frame().select(date).to_series()


def _parse_times_of_day(text: pl.Series, *, allows_days: bool = False) -> pl.Series:
    """Parse times of day as durations since midnight UTC, with null if a field is out of range.

    A leap second and 24:00:00 are valid. With `allows_days`, so is any hour without am or pm.
    """
    get_group = pl.first().struct.field
    hour, minute, second, offset_hours, offset_minutes = (
        get_group(group).str.replace(",", ".").cast(float, strict=False).fill_null(0)
        for group in "12367"
    )
    is_24_hour, is_pm = get_group("4").is_null(), get_group("4") == "p"
    is_valid_hour = (
        pl.when(is_24_hour)
        .then((hour < 24) | (hour + minute + second == 24) | allows_days)
        .otherwise((hour <= 12) | (is_pm & (hour < 24)))
    )
    is_valid = pl.all_horizontal(
        is_valid_hour, minute < 60, second < 61, offset_hours < 24, offset_minutes < 60
    )
    hour = pl.when(is_24_hour).then(hour).otherwise(hour % 12 + 12 * is_pm)
    offset = (60 * offset_hours + offset_minutes) * (1 - 2 * get_group("5").eq_missing("-"))
    microseconds = ((60 * (60 * hour + minute - offset) + second) * 1e6).round().cast(pl.Int64)
    groups = (
        text.str.to_lowercase()
        .str.replace_many(_UTC_OFFSETS)
        .str.extract_groups(_TIME_OF_DAY_PATTERN)
        .to_frame()
    )
    return groups.select(pl.when(is_valid).then(pl.duration(microseconds=microseconds))).to_series()


def _parse_datetimes(text: pl.Series, parse_dates: TimeParser) -> pl.Series:
    """Parse dates with an optional time of day. Times with a UTC offset are converted to UTC."""
    date_text = text.str.replace(_TIME_OF_DAY_PATTERN, "")
    time_text = text.str.strip_prefix(date_text)
    times = parse_unique_values(date_text, parse_dates)
    if (time_text != "").any():
        times = times.cast(pl.Datetime("us")) + parse_unique_values(time_text, _parse_times_of_day)
    return times.set((time_text == "") & ~date_text.str.contains("[0-9]"), None)


def _parse_durations(text: pl.Series) -> pl.Series:
    """Parse a time that has no date, such as 9:30 pm or 25:10, as a duration since midnight."""
    has_other_text = text.str.replace(_TIME_OF_DAY_PATTERN, "") != ""
    return _parse_times_of_day(text, allows_days=True).set(has_other_text | (text == ""), None)


def _parse_clock_times(text: pl.Series) -> pl.Series:
    """Parse a time that has no date, and is within one day."""
    nanoseconds = _parse_durations(text).dt.total_nanoseconds()
    is_in_day = nanoseconds.is_between(0, _NANOSECONDS_PER_DAY, closed="left").fill_null(False)
    return nanoseconds.set(~is_in_day, None).cast(pl.Time)


def _parse_strftime(text: pl.Series, date_format: str) -> pl.Series:
    try:
        times = text.str.to_datetime(
            date_format, time_unit="us", strict=False
        ).dt.replace_time_zone(None)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"date_format is {quote_label(date_format)}, but must be a strftime format "
            "such as %d/%m/%Y.",
            "date_format",
        ) from None
    return times if re.search(_TIME_DIRECTIVE_PATTERN, date_format) else times.dt.date()


def parse_with_date_format(text: pl.Series, date_format: str) -> pl.Series:
    """Parse a strftime format. If it has no time directive, a time of day may follow the date."""
    if (
        not re.search(_TIME_DIRECTIVE_PATTERN, date_format)
        and text.str.contains(_TIME_OF_DAY_PATTERN).any()
    ):
        return _parse_datetimes(text, partial(parse_with_date_format, date_format=date_format))
    if not re.search(YEAR_DIRECTIVE_PATTERN, date_format):  # 2000 has a 29 February.
        if not re.search("%-?[dejmbB]", date_format):
            times = parse_with_date_format("2000-1-1 " + text, f"%F {date_format}")
            return times.dt.time() if times.dtype == pl.Datetime else times
        text, date_format = "2000 " + text, f"%Y {date_format}"
    times = _parse_strftime(text, date_format.replace(".%f", "%.f"))
    if has_zone_name_directive(date_format) and times.dtype == pl.Datetime:
        times = subtract_zone_offsets(times, extract_zone_names(text, date_format))
    return times.set(times.dt.year().lt(1000).fill_null(False), None)  # %Y parses 24 as AD 24.


def _parse_numbered_labels(text: pl.Series) -> pl.Series:
    """Parse 'week 2' or 'run-10' as its number, if its other text equals the first label's."""
    templates = text.str.to_lowercase().str.replace("[0-9]+", "#")
    numbers = text.str.extract("[0-9]+", 0).cast(pl.Int64, strict=False)
    return numbers.set((templates != templates[0]) | templates.str.contains("[0-9]"), None)


def _parse_seasons(text: pl.Series) -> pl.Series:
    """Parse a season such as 2015-16 or 2015/2016 as its start year."""
    start, end = (text.str.extract(_SEASON_PATTERN, i).cast(pl.Int64, strict=False) for i in (1, 2))
    return start.set(((end - start) % 100).ne_missing(1), None)


def _parse_month_names(text: pl.Series) -> pl.Series:
    names = text.str.to_lowercase().str.extract(f"^{_MONTH_PATTERN}$")
    return names.replace_strict(
        _MONTH_ABBREVIATIONS, range(1, 13), default=None, return_dtype=pl.Int64
    )


def _parse_dotted_months(text: pl.Series) -> pl.Series:
    """Parse a month such as 10.2023 as its first day."""
    months = text.str.extract(MONTH_DOT_YEAR_PATTERN, 0)
    return ("1." + months).str.to_date("%d.%m.%Y", strict=False)


def _parse_versions(text: pl.Series) -> pl.Series:
    """Return each version such as 1.10 or v2.0.1 unchanged. The detector orders them."""
    return text.str.extract(r"^[vV]?[0-9]+(?:\.[0-9]+)*$", 0)


def _parse_iso(text: pl.Series, date_format: str) -> pl.Series:
    """Parse one ISO 8601 format. Require a 4-digit year, since %Y accepts the 01 of 01-02-24."""
    text = text.str.strip_suffix("Z")
    # Polars parses fields of a fixed width ten times as fast as `%.f`, which fits any width.
    width = len(("".join(filter(None, text.head(1)))).partition(".")[2])
    fixed_format = date_format.replace("%.f", f".%{width}f" if width in (3, 6, 9) else "")
    times = _parse_strftime(text, fixed_format)
    if times.has_nulls() and fixed_format != date_format:
        times = _parse_strftime(text, date_format)
    return times.set(text.str.find("-", literal=True) != 4, None)


DAY_FIRST, MONTH_FIRST = "day/month/year", "month/day/year"
WHOLE_NUMBERS = "whole numbers"
NUMBERS, VERSIONS, MONTH_NAMES = "numbers", "versions", "months of one year"
TIMES_OF_DAY, _DURATIONS = "times of day", "durations"
# In priority order, fast formats first. The keys appear in notes.
TIME_PARSERS: dict[str, TimeParser] = {
    WHOLE_NUMBERS: lambda text: text.cast(pl.Int64, strict=False),
    "month.year": _parse_dotted_months,
    NUMBERS: lambda text: text.str.replace(r"^(\d+),(\d{3})$", "$1$2").cast(float, strict=False),
    "ISO dates": lambda text: _parse_iso(text, "%Y-%m-%d"),
    "ISO times": lambda text: _parse_iso(text, "%Y-%m-%dT%H:%M:%S%.f"),
    "spaced ISO times": lambda text: _parse_iso(text, "%Y-%m-%d %H:%M:%S%.f"),
    DAY_FIRST: partial(
        _parse_datetimes, parse_dates=partial(_parse_dates, day_month_format="%d-%m")
    ),
    MONTH_FIRST: partial(
        _parse_datetimes, parse_dates=partial(_parse_dates, day_month_format="%m-%d")
    ),
    TIMES_OF_DAY: _parse_clock_times,
    _DURATIONS: _parse_durations,
    "seasons": _parse_seasons,
    MONTH_NAMES: _parse_month_names,
    "numbered labels": _parse_numbered_labels,
    VERSIONS: _parse_versions,
}
FAST_TIME_FORMATS = list(TIME_PARSERS)[:6]  # Faster to parse than to deduplicate.
_CALENDAR_FORMATS = ["month.year", *FAST_TIME_FORMATS[3:], DAY_FIRST, MONTH_FIRST]
_CALENDAR_FORMATS += [TIMES_OF_DAY, _DURATIONS]
_NAMED_FORMATS = {NUMBER_FORMAT: NUMBERS, VERSION_FORMAT: VERSIONS}


def select_parsers(date_format: str | None, dates_only: bool) -> dict[str, TimeParser]:
    """Return the candidate parsers by name. `dates_only` excludes numbers and ordinal labels."""
    if not date_format:
        names = _CALENDAR_FORMATS if dates_only else list(TIME_PARSERS)
    elif date_format in _NAMED_FORMATS and not dates_only:
        names = [_NAMED_FORMATS[date_format]]
    else:
        return {"the date_format": partial(parse_with_date_format, date_format=date_format)}
    return {name: TIME_PARSERS[name] for name in names}
