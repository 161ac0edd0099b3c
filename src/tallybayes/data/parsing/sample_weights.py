"""Parsing of survey weights: non-negative numbers, with a decimal point or a decimal comma."""

from collections.abc import Callable

import polars as pl

from tallybayes.data.parsing.labels import compute_missing_label_mask, convert_to_label_series
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError

_MIN_WEIGHT, _MAX_WEIGHT = 1e-100, 1e100  # Squares and their sums stay in the range of float64.
_THOUSANDS_PATTERN = r"^[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?$"
_MIN_UNGROUPED_WEIGHT = 32  # Nearer to 1,000 than to 1 on a log scale.


class SampleWeightParser:
    """Parses the batches of one column. The first batch with a comma determines its meaning."""

    def __init__(self) -> None:
        self._has_decimal_comma: bool | None = None

    def parse_weights(self, column: pl.Series, format_location: Callable[[int], str]) -> pl.Series:
        """Return `column` as Float64, with null for missing values.

        Raises:
            InputError: If a value is not a weight. `format_location` describes its row index.
        """
        if column.dtype.is_numeric():
            weights = column.cast(pl.Float64).fill_nan(None)
            is_missing = weights.is_null()
        else:
            text = convert_to_label_series(column).str.strip_chars()
            weights = self._parse_text(text).fill_nan(None)
            is_missing = weights.is_null()
            if is_missing.any():
                is_missing = is_missing.scatter(
                    is_missing.arg_true(), compute_missing_label_mask(text.filter(is_missing))
                )
        is_valid = (weights == 0) | weights.is_between(_MIN_WEIGHT, _MAX_WEIGHT)
        if (is_invalid := ~(is_valid.fill_null(False) | is_missing)).any():
            index = is_invalid.arg_true()[0]
            raise InputError(
                f"{format_location(index)}: {quote_label(column.name)} is "
                f"{quote_label(str(column[index]))}, but sample_weight must be 0 or a number from "
                f"{_MIN_WEIGHT:g} to {_MAX_WEIGHT:g}. Correct it, or leave the cell empty.",
                "sample_weight",
            )
        return weights

    def _parse_text(self, text: pl.Series) -> pl.Series:
        weights = text.cast(pl.Float64, strict=False)
        if not (has_comma := text.str.contains(",", literal=True)).any():
            return weights
        is_grouped = text.str.contains(_THOUSANDS_PATTERN)
        if self._has_decimal_comma is None:
            has_large_weights = (weights >= _MIN_UNGROUPED_WEIGHT).any()
            has_period = text.str.contains(".", literal=True).any()
            has_thousands = is_grouped.equals(has_comma) and (has_large_weights or has_period)
            self._has_decimal_comma = not has_thousands
        if self._has_decimal_comma:
            return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        ungrouped = text.str.replace_all(",", "", literal=True).zip_with(is_grouped, text)
        return ungrouped.cast(pl.Float64, strict=False)
