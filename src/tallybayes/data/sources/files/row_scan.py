"""A vectorized scan of delimited text for the rows that a CSV parser cannot take as they are."""

from dataclasses import dataclass

import numpy as np

from tallybayes.typing import IntArray

_LINE_FEED, _CARRIAGE_RETURN, _QUOTE, _DASH = b'\n\r"-'
_TRAILER_ROW_COUNT = 6


@dataclass(frozen=True)
class RowScan:
    """The layout of a block, with one element per row."""

    starts: IntArray
    """The offset of each row."""
    ends: IntArray
    """The offset of each row's line feed."""
    field_counts: IntArray
    irregular_indices: IntArray
    """The rows that may be comments or rules, or that have a non-empty extra field."""


def scan_rows(block: bytes, delimiter: str, column_count: int) -> RowScan | None:
    """Locate the rows of `block`. Return None if a quote is unclosed or is inside a field."""
    codes = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
    separators = np.flatnonzero((codes == _LINE_FEED) | (codes == ord(delimiter)))
    if b'"' in block:
        quotes = np.flatnonzero(codes == _QUOTE)
        # The index -1, before a quote at offset 0, selects the final line feed.
        is_opening = np.isin(codes[quotes[::2] - 1], (_LINE_FEED, ord(delimiter), _QUOTE))
        if len(quotes) % 2 or not is_opening.all():
            return None
        separators = separators[np.searchsorted(quotes, separators) % 2 == 0]
    end_indices = np.flatnonzero(codes[separators] == _LINE_FEED)
    ends, field_counts = separators[end_indices], np.diff(end_indices, prepend=-1)
    starts = np.concatenate([[0], ends[:-1] + 1])
    first_codes = codes[starts]
    is_irregular = (first_codes == ord("#")) | (first_codes == ord("`"))
    if b"---" in block:
        is_dash = codes == _DASH
        dashes = np.flatnonzero(is_dash[:-2] & is_dash[1:-1] & is_dash[2:])
        is_irregular[np.searchsorted(ends, dashes)] = True
    is_irregular[-_TRAILER_ROW_COUNT:] = True  # A SQL client's messages follow its table.
    long_indices = np.flatnonzero(field_counts > column_count)
    extra_counts = field_counts[long_indices] - column_count
    content_ends = ends[long_indices] - (codes[ends[long_indices] - 1] == _CARRIAGE_RETURN)
    # If the extra fields are empty, the row ends with one delimiter for each.
    is_padded = separators[end_indices[long_indices] - extra_counts] == content_ends - extra_counts
    is_irregular[long_indices[~is_padded]] = True
    return RowScan(starts, ends, field_counts, np.flatnonzero(is_irregular))
