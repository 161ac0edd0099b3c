"""Deduplication of timestamp text, so that a log's times are parsed once per second or minute."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallybayes.typing import IntArray

_ISO_TIMESTAMP_PATTERN = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]+)?"
_ZONE_LENGTHS = {"Z?": 0, "[+-][0-9]{2}:[0-9]{2}": 6, "[+-][0-9]{4}": 5, "[+-][0-9]{2}": 3}
_MINUTE_LENGTH, _SECOND_LENGTH = len("2026-03-01T12:00"), len("2026-03-01T12:00:00")
_LAYOUT_BLOCK_SIZE = 16_384
_WORD_BYTES = 8
_MIN_MEAN_RUN_LENGTH = 50  # Longer runs leave so little to parse that duplicates do not matter.


def deduplicate_time_text(text: pl.Series, resolution: str | None) -> tuple[pl.Series, pl.Series]:
    """Return fewer values that stand for `text` at `resolution`, and each row's index into them.

    ISO 8601 timestamps lose the digits below the second or, at any coarser `resolution`, below
    the minute. The rows of a log are nearly sorted, so equal values then form few runs.
    """
    length = _SECOND_LENGTH if resolution == "second" else _MINUTE_LENGTH
    runs = _find_iso_runs(text, length) if resolution else None
    values, run_lengths = runs or _encode_runs(text)
    indices = np.arange(len(values), dtype=np.uint32)
    if len(values) * _MIN_MEAN_RUN_LENGTH > len(text):
        distinct = values.unique(maintain_order=True)
        if len(distinct) < len(values):
            indices = values.replace_strict(
                distinct, pl.Series(indices[: len(distinct)])
            ).to_numpy()
            values = distinct
    if runs and length == _MINUTE_LENGTH:
        values = values.str.slice(0, length) + ":00" + values.str.slice(length)
    return values, pl.Series(indices.repeat(run_lengths))


def _encode_runs(text: pl.Series) -> tuple[pl.Series, IntArray]:
    lengths, values = text.rle().struct.unnest()
    return values.alias(text.name), lengths.to_numpy().astype(np.int64)


def _find_iso_runs(text: pl.Series, length: int) -> tuple[pl.Series, IntArray] | None:
    """Return the key and the length of each run, if all values are ISO 8601 timestamps of one form.

    A key consists of the first `length` characters and the UTC offset.
    """
    first = text.drop_nulls().head(1).item() if text.count() else ""
    patterns = {f"^{_ISO_TIMESTAMP_PATTERN}{zone}$": size for zone, size in _ZONE_LENGTHS.items()}
    if not (pattern := next((item for item in patterns if re.fullmatch(item, first)), None)):
        return None
    zone_length = patterns[pattern]
    starts = _find_uniform_run_starts(text, length, zone_length)
    if starts is None and not text.str.contains(pattern).all():
        return None
    values = text if starts is None else text[starts]
    keys = values.str.slice(0, length)
    keys = keys + values.str.tail(zone_length) if zone_length else keys
    runs = _encode_runs(keys) if starts is None else (keys, np.diff(starts, append=len(text)))
    # The hour 24 is valid only if the omitted digits are all 0.
    return None if runs[0].str.contains("[T ]24").any() else runs


def _find_uniform_run_starts(text: pl.Series, length: int, zone_length: int) -> IntArray | None:
    """Return the rows whose key may differ from the previous row's, by comparing their bytes.

    That takes a fifth of the time of a regular expression and string slices. The result is None
    unless all values differ from the first, a timestamp, only in their digits.
    """
    first = np.frombuffer((text[0] or "").encode(), np.uint8)
    if text.has_nulls() or (text.str.len_bytes() != len(first)).any():
        return None
    is_digit = (first >= ord("0")) & (first <= ord("9"))
    spans = is_digit * np.uint8(9)
    spans[_MINUTE_LENGTH + 1] = 5  # The tens of seconds.
    minima = np.tile(np.where(is_digit, np.uint8(ord("0")), first), _LAYOUT_BLOCK_SIZE)
    spans = np.tile(spans, _LAYOUT_BLOCK_SIZE)
    word_offsets = {0, _WORD_BYTES, length - _WORD_BYTES}
    masks = []
    for block in _iter_byte_blocks(text, len(first)):
        # A byte below its minimum wraps around.
        if (block.ravel() - minima[: block.size] > spans[: block.size]).any():
            return None
        words = [block[:, i : i + _WORD_BYTES].view(np.uint64)[:, 0] for i in word_offsets]
        masks.append(is_start := np.zeros(len(block), np.bool_))
        is_start[0] = True
        for field in *words, *block.T[len(first) - zone_length :]:
            is_start[1:] |= field[1:] != field[:-1]
    return np.flatnonzero(np.concatenate(masks))


def _iter_byte_blocks(text: pl.Series, byte_count: int) -> Iterator[NDArray[np.uint8]]:
    """Yield the bytes of `text`, whose values all have `byte_count`, as cache-sized matrices."""
    rows = text.cast(pl.Binary).bin.reinterpret(dtype=pl.Array(pl.UInt8, byte_count))
    for matrix in map(pl.Series.to_numpy, rows.get_chunks()):
        for start in range(0, len(matrix), _LAYOUT_BLOCK_SIZE):
            yield matrix[start : start + _LAYOUT_BLOCK_SIZE]
