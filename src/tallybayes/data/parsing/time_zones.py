"""UTC offsets of the time zone names that the `%Z` directive matches."""

import re

import polars as pl

# Abbreviations with several meanings in common use, such as IST, are omitted.
_OFFSET_HOURS = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1}
_OFFSET_HOURS |= {"EST": -5, "CST": -6, "MST": -7, "PST": -8, "AKST": -9, "HST": -10}
_OFFSET_HOURS |= {"EDT": -4, "CDT": -5, "MDT": -6, "PDT": -7, "AKDT": -8}
_OFFSET_HOURS |= {"CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "SGT": 8, "HKT": 8}
_OFFSET_HOURS |= {"JST": 9, "KST": 9, "AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONE_PATTERN = r"[A-Za-z][A-Za-z_/]*(?:[+-][0-9:]+)?|[+-][0-9:]+"
_NAME_AND_OFFSET_PATTERN = re.compile(r"([A-Z]*)(?:([+-])([01]?\d|2[0-3]):?([0-5]\d)?)?")


def has_zone_name_directive(date_format: str) -> bool:
    """Return whether only `%Z`, which strptime skips, gives the time zone in `date_format`."""
    return "%Z" in date_format and not re.search("%[:#]*z", date_format)


def extract_zone_names(text: pl.Series, date_format: str) -> pl.Series:
    """Return the part of each value that corresponds to `%Z` in `date_format`."""
    trailing_field_count = len(re.findall(r"\s+\S", date_format.partition("%Z")[2]))
    return text.str.extract(rf"({_ZONE_PATTERN})[\])]?(?:\s+\S+){{{trailing_field_count}}}$")


def parse_offset_minutes(zone_name: str) -> int | None:
    """Return the UTC offset of a zone such as EST, UTC+2 or -03:30, or None if it is unknown."""
    match = _NAME_AND_OFFSET_PATTERN.fullmatch(zone_name.upper())
    if not match or match[1] not in _OFFSET_HOURS:
        return None
    minutes = 60 * int(match[3] or 0) + int(match[4] or 0)
    return 60 * _OFFSET_HOURS[match[1]] + (-minutes if match[2] == "-" else minutes)


def subtract_zone_offsets(times: pl.Series, zone_names: pl.Series) -> pl.Series:
    """Convert local `times` to UTC. A time in an unknown zone is unchanged."""
    offsets = {name: parse_offset_minutes(name) for name in zone_names.drop_nulls().unique()}
    minutes = zone_names.replace_strict(offsets, default=0, return_dtype=pl.Int64).fill_null(0)
    return times - (minutes * 60_000_000).cast(pl.Duration("us"))
