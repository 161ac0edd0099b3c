"""Parsing of counts, with locale-specific thousands separators and decimal marks."""

import re
from collections.abc import Callable
from decimal import Decimal

import polars as pl

from tallybayes.data.limits import MAX_TRIALS
from tallybayes.data.parsing.labels import (
    BINARY_LABEL_PAIRS,
    compute_match_keys,
    convert_to_label_series,
    is_missing_label,
    normalize_label,
)
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError

_MAX_PLAIN_DIGITS = 15  # Such a number is within `MAX_TRIALS`.
_AMBIGUOUS_PERIOD_PATTERN = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_GROUPED_DIGITS_PATTERN = re.compile(
    r"([1-9]\d{0,2}(?:([,.'’_ ])(?:\d\d\2)*\d{3})(?:\2\d{3})*)(?:(?!\2)[.,]0*)?"
)
_COMMON_COUNT_PATTERN = r"^ *(?:[0-9]{1,15}|[1-9][0-9]{0,2}(?:,[0-9]{3}){1,4})(?:\.00?)? *$"
"""Formats such as 53.0 and 1,200, which take the vectorized path."""
_NUMBER_PATTERN = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_FRACTION_ADVICE = (
    "give a column of frequencies, not of proportions. For survey weights, give the column as "
    "sample_weight (--sample-weight)"
)
_FLAG_COUNTS = {
    label: count for pair in BINARY_LABEL_PAIRS for label, count in zip(pair, "10", strict=True)
}


def parse_count(text: str) -> int | None:
    """Parse a count, or return None for a missing value.

    Raises:
        ValueError: If `text` is not a count. The message is a clause that follows the value.
    """
    if text.isdecimal() and len(text) <= _MAX_PLAIN_DIGITS:
        return int(text)
    if is_missing_label(text):
        return None
    normalized = normalize_label(text).replace("−", "-")
    if _AMBIGUOUS_PERIOD_PATTERN.fullmatch(normalized):
        digits = normalized.replace(".", "")
        raise ValueError(
            f"but a count must be a whole number. If the period separates thousands, write "
            f"{digits}. If it is a decimal point, {_FRACTION_ADVICE}"
        )
    if grouped_match := _GROUPED_DIGITS_PATTERN.fullmatch(normalized):
        normalized = re.sub(r"\D", "", grouped_match[1])
    if not _NUMBER_PATTERN.fullmatch(normalized):
        raise ValueError("which is not a number. Write a count, or leave the cell empty")
    value = Decimal(normalized.replace(",", "."))
    if value < 0:
        raise ValueError("but a count cannot be negative. Correct it, or leave the cell empty")
    if value > MAX_TRIALS:
        raise ValueError(f"but the limit for a count is {MAX_TRIALS:,}. Choose a column of counts")
    if value != value.to_integral_value():
        raise ValueError(f"but a count must be a whole number. Instead, {_FRACTION_ADVICE}")
    return int(value)


def convert_flag_labels(column: pl.Series) -> pl.Series:
    """Replace labels such as yes and no with 1 and 0, and leave any other value as it is."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    if (integers := text.cast(pl.Int64, strict=False)).null_count() == text.null_count():
        return integers
    labels = text.unique().drop_nulls()
    counts = compute_match_keys(labels, None).replace_strict(_FLAG_COUNTS, default=None)
    return text.replace(labels, counts.fill_null(labels))


def parse_count_series(
    column: pl.Series, format_row_location: Callable[[int], str] | None
) -> pl.Series:
    """Parse `column` as Int64, with null for missing values.

    `format_row_location` converts a row index to the location given in an error message. If it
    is None, an invalid value is null instead of an error.
    """
    if column.dtype.is_float() or column.dtype.is_decimal():
        column = column.cast(pl.Float64).fill_nan(None)
    elif not (column.dtype.is_integer() or column.dtype in (pl.Boolean, pl.String)):
        column = convert_to_label_series(column)
    counts = column.cast(pl.Int64, strict=False)
    if column.dtype == pl.String and counts.null_count() > column.null_count():
        digits = column.str.replace_all(r"\.0+|[ ,]", "").cast(pl.Int64, strict=False)
        counts = digits.zip_with(
            column.str.contains(_COMMON_COUNT_PATTERN).fill_null(False), counts
        )
    is_in_range = counts.is_between(0, MAX_TRIALS).fill_null(False)
    needs_scalar_parse = (
        ~(is_in_range & (counts == column) if column.dtype.is_float() else is_in_range)
        & column.is_not_null()
    )
    if not needs_scalar_parse.any():
        return counts
    text = column.filter(needs_scalar_parse).cast(pl.String)
    counts_by_text = {}
    for cell in text.unique(maintain_order=True):
        try:
            # The period of a float is a decimal point; the exponent makes that explicit.
            counts_by_text[cell] = parse_count(
                f"{cell}e0" if _is_float_with_ambiguous_text(column, cell) else cell
            )
        except ValueError as error:
            if format_row_location is None:
                counts_by_text[cell] = None
                continue
            row_index = needs_scalar_parse.arg_true().filter(text == cell)[0]
            message = (
                f"{format_row_location(row_index)}: "
                f"{quote_label(column.name)} is {quote_label(cell)}, {error}."
            )
            raise InputError(message) from None
    return counts.scatter(
        needs_scalar_parse.arg_true(), text.replace_strict(counts_by_text, return_dtype=pl.Int64)
    )


def _is_float_with_ambiguous_text(column: pl.Series, cell: str) -> bool:
    return column.dtype.is_float() and bool(_AMBIGUOUS_PERIOD_PATTERN.fullmatch(cell))
