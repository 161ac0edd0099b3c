"""Outcome labels that must not count as failures: repeated headers, units, and unticked cells."""

import re
from collections.abc import Collection, Mapping

from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.labels import (
    BINARY_LABELS,
    is_missing_label,
    match_binary_labels,
    normalize_label,
    trim_label,
)
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError

_UNIT_PATTERN = re.compile(
    r"\(.*\)|\[.*\]|%|(?:[mµμn]?s|sec|seconds|bool|boolean|int|integer|float|string|binary|flag)"
    r"|(?:0/1|1/0|y/n|yes/no|true/false|t/f|pass/fail|win/loss|w/l)|[01] ?= ?\w+.*",
    re.IGNORECASE,
)
_NUMBER_PATTERN = re.compile(r"[-+]?[0-9.,]+(?:[eE][-+]?[0-9]+)?")
_RESULT_WORDS = frozenset(["win", "won", "w", "pass", "passed", "success", "true"])
"""Labels that, unlike a tick, imply a word for the opposite outcome."""


def _list_suspects(
    row_counts: Mapping[str, int], declared: Collection[str], column_name: str | None
) -> list[str]:
    """Return the labels that equal the column's name, or that occur once and resemble a unit."""
    if column_name is None:
        return []
    return [
        raw
        for raw, row_count in row_counts.items()
        if (
            raw.strip("\ufeff ") == column_name or (row_count == 1 and _UNIT_PATTERN.fullmatch(raw))
        )
        and raw not in declared
        and raw.lower() not in BINARY_LABELS
        and not _NUMBER_PATTERN.fullmatch(raw)
    ]


def _list_other_labels(row_counts: Mapping[str, int], excluded: Collection[str]) -> list[str]:
    return [raw for raw in row_counts if raw not in excluded and not is_missing_label(raw)]


def find_header_labels(
    row_counts: Mapping[str, int], read_options: ReadOptions, column_name: str | None
) -> list[str]:
    """Return the name or unit of the column, if all its other labels are binary or numbers."""
    if not (suspects := _list_suspects(row_counts, read_options.outcome_labels, column_name)):
        return []
    others = _list_other_labels(row_counts, suspects)
    are_numbers = all(_NUMBER_PATTERN.fullmatch(raw.strip()) for raw in others)
    return suspects if others and (are_numbers or match_binary_labels(others)) else []


def check_implied_failures(
    row_counts: Mapping[str, int],
    success: Collection[str],
    column_name: str | None,
    column_description: str,
) -> None:
    """Reject a rate without `failure` whose failures may be headers, or may be the blank cells."""
    suspects = _list_suspects(row_counts, success, column_name)
    others = _list_other_labels(row_counts, suspects)
    for raw in suspects:
        if len(others) > 1 and all(row_counts[raw] <= row_counts[other] for other in others):
            raise InputError(
                f"The label {quote_label(raw)} in {column_description} may be a repeated header "
                "or a unit. Give failure (--failure) to list the labels that are failures.",
                "failure",
            )
    keys = {normalize_label(raw).lower() for raw in (*others, *suspects, *success)}
    blank_count = sum(count for raw, count in row_counts.items() if not trim_label(raw))
    if blank_count and len(keys) == 1 and keys.isdisjoint(_RESULT_WORDS):
        raise InputError(
            f"Every value in {column_description} is {quote_label(others[0])} or blank. To count "
            'blanks as failures, give failure="" (--failure ""). To leave them out, give the '
            "label that a failure would have, such as failure=0.",
            "failure",
        )
