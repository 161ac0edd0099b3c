"""Validation of the field counts of delimited text."""

import math
from collections.abc import Sequence

import numpy as np

from tallybayes.data.sources.files.cells import (
    Row,
)
from tallybayes.data.sources.files.dialect import (
    WHITESPACE_DELIMITERS,
)
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.typing import BoolArray, IntArray

_MAX_STRAY_DELIMITERS = 3  # More extra empty fields than this at the end of a row are padding.


class RowValidator:
    """Detects wrong field counts, which the parsers accept silently."""

    def __init__(
        self, file_name: str, delimiter: str, column_count: int, sample_rows: Sequence[Row]
    ) -> None:
        self._file_name, self._delimiter, self._column_count = file_name, delimiter, column_count
        # Extra empty fields are harmless if the last column is always filled. If it can be empty,
        # an extra field may be the result of an unquoted delimiter, as in 1,200.
        is_last_column_filled = all(
            len(row) >= column_count and row[column_count - 1].strip() for row in sample_rows
        )
        self._max_field_count = (
            math.inf if is_last_column_filled else max(min(map(len, sample_rows)), column_count)
        )

    def is_shifted(self, field_counts: IntArray) -> BoolArray:
        """Return whether extra fields, even if empty, suggest an unquoted delimiter."""
        extra_counts = field_counts - self._max_field_count
        return (extra_counts > 0) & (extra_counts <= _MAX_STRAY_DELIMITERS)

    def find_error(self, fields: Row, row_number: int) -> InputError | None:
        """Return the error for extra fields, or for missing fields in aligned columns.

        In aligned columns no delimiter shows which field is missing.
        """
        column_count, is_aligned = self._column_count, self._delimiter in WHITESPACE_DELIMITERS
        is_shifted = len(fields) > column_count and self.is_shifted(np.array(len(fields)))
        is_too_long = is_shifted or any(map(str.strip, fields[column_count:]))
        is_too_short = is_aligned and len(fields) < column_count
        if any(map(str.strip, fields)) and (is_too_long or is_too_short):
            remedy = "Write NA in an empty field, and put" if is_aligned else "Put"
            delimiter_name = "a space" if is_aligned else quote_label(self._delimiter)
            return InputError(
                f"In {self._file_name}, row {row_number:,} has {len(fields):,} fields, but the "
                f"table has {column_count:,}: {quote_label(self._delimiter.join(fields))}. "
                f"{remedy} quotes around a value that contains {delimiter_name}."
            )
        return None
