"""Fast path for 1-D arrays with at most 256 distinct outcomes: no Polars, and at most one copy."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallybayes.data.model.counts import CountData
from tallybayes.data.model.grouping import SINGLE_GROUP
from tallybayes.data.model.sequences import CountSequence
from tallybayes.data.options import DEFAULT_READ_OPTIONS, ReadOptions
from tallybayes.data.sources.base import IN_MEMORY_SOURCE_NAME
from tallybayes.typing import IntArray
lazy from tallybayes.data.model.categories import CategoryMapping, build_category_mapping

type ByteArray = NDArray[np.uint8]

_BLOCK_SIZE = 1 << 16  # Elements. A block stays in the CPU cache between passes.
_BYTE_LABELS = tuple(map(str, range(256)))
_MAX_STRING_ARRAY_LENGTH = 20_000  # Above this, Polars is faster despite its fixed overhead.
_MAX_CODE_FOR_COMPARISON = 16  # Up to this code, one comparison per code is faster than bincount.


def count_array(data: object, read_options: ReadOptions) -> CountData | None:
    """Return the counts with their sequence, or None if `data` needs the general pipeline."""
    if read_options is not DEFAULT_READ_OPTIONS and read_options.requested_columns:
        return None
    array = _convert_to_array(data)
    if array is None or not len(array) or (encoded := _encode_outcomes(array)) is None:
        return None
    codes, labels = encoded
    histogram = _compute_histogram(codes, len(labels) - 1)
    observed_codes = [code for code, count in enumerate(histogram) if count]
    mapping = _build_identity_mapping(tuple(labels[code] for code in observed_codes), read_options)
    if mapping is None:
        return None
    # Integer values are their own codes, so an unobserved code also has a label and a category.
    label_to_category, counts = [0] * len(labels), [0] * len(mapping.categories)
    for code, label_index in zip(observed_codes, mapping.raw_to_label.tolist(), strict=True):
        label_to_category[code] = category_index = int(mapping.label_to_category[label_index])
        counts[category_index] += histogram[code]
    if len(labels) == len(counts) == 2 and len(observed_codes) == 1:
        label_to_category[1 - observed_codes[0]] = 1 - label_to_category[observed_codes[0]]
    sequence = CountSequence.from_codes(codes, labels, np.array(label_to_category), len(counts))
    return CountData(
        SINGLE_GROUP,
        mapping.categories,
        np.array([counts]),
        mapping.is_rate,
        mapping.notes,
        sequence=sequence,
    )


@lru_cache(maxsize=64)
def _build_identity_mapping(
    raw_labels: tuple[str, ...], read_options: ReadOptions
) -> CategoryMapping | None:
    """Return the category mapping, or None if it would merge, rewrite or drop a raw label.

    A mapping that keeps every raw label does not depend on the counts, so it can be cached.
    """
    label_counts = dict.fromkeys(raw_labels, 0)
    mapping = build_category_mapping(label_counts, read_options, IN_MEMORY_SOURCE_NAME)
    return mapping if set(raw_labels) <= set(mapping.labels) else None


def _convert_to_array(data: object) -> NDArray[Any] | None:
    """Return `data` if it is an array, or a pandas or Polars series that converts cheaply."""
    if isinstance(data, pl.Series):
        is_integral = data.dtype.is_integer() or data.dtype == pl.Boolean
        is_short_text = data.dtype == pl.String and len(data) <= _MAX_STRING_ARRAY_LENGTH
        return data.to_numpy() if (is_integral or is_short_text) and not data.has_nulls() else None
    pandas = sys.modules.get("pandas")
    # A series named "count" may be the result of value_counts(), whose values are not outcomes.
    if pandas and isinstance(data, pandas.Series) and data.name != "count":
        is_cheap = isinstance(data.dtype, np.dtype) or len(data) <= _MAX_STRING_ARRAY_LENGTH
        is_ordered = isinstance(data.dtype, pandas.CategoricalDtype) and data.dtype.ordered
        return np.asarray(data) if is_cheap and not is_ordered else None
    return data if isinstance(data, np.ndarray) else None


def _encode_outcomes(array: NDArray[Any]) -> tuple[ByteArray, tuple[str, ...]] | None:
    """Return a uint8 code per element and the label of each code, or None if that cannot be."""
    if array.dtype.kind not in "OUT":
        if (codes := _cast_to_uint8(array)) is None:
            return None
        is_boolean = array.dtype.kind == "b"
        return codes, ("false", "true") if is_boolean else _BYTE_LABELS[: int(codes.max()) + 1]
    if len(array) > _MAX_STRING_ARRAY_LENGTH:
        return None
    items = array.tolist()
    try:
        labels = tuple(dict.fromkeys(items))
    except TypeError:  # An item is unhashable.
        return None
    if len(labels) > len(_BYTE_LABELS) or set(map(type, labels)) != {str}:
        return None
    label_to_code = dict(zip(labels, range(len(labels)), strict=True))
    return np.frombuffer(bytearray(map(label_to_code.__getitem__, items)), np.uint8), labels


def _cast_to_uint8(array: NDArray[Any]) -> ByteArray | None:
    """Return `array` as uint8, or None unless every element is an integer from 0 to 255."""
    dtype_kind = array.dtype.kind
    if dtype_kind not in "biuf" or not array.dtype.isnative:
        return None
    if array.itemsize == 1:
        return None if dtype_kind == "i" and array.min() < 0 else array.view(np.uint8)
    codes = np.empty(len(array), dtype=np.uint8)
    for start in range(0, len(array), _BLOCK_SIZE):
        block, code_block = array[start : start + _BLOCK_SIZE], codes[start : start + _BLOCK_SIZE]
        if dtype_kind == "f":
            with np.errstate(invalid="ignore"):
                code_block[:] = block
            if (code_block != block).any():
                return None
        elif 0 <= np.bitwise_or.reduce(block) <= 255:
            code_block[:] = block
        else:
            return None
    return codes


def _compute_histogram(codes: ByteArray, max_code: int) -> list[int]:
    """Return the number of occurrences of each code from 0 to `max_code` (at least to 1)."""
    if max_code <= 1:
        nonzero_count = int(np.count_nonzero(codes))
        return [len(codes) - nonzero_count, nonzero_count]
    counts: IntArray = np.zeros(max_code + 1, dtype=np.int64)
    for start in range(0, len(codes), 4 * _BLOCK_SIZE):
        block = codes[start : start + 4 * _BLOCK_SIZE]
        if max_code <= _MAX_CODE_FOR_COMPARISON and len(block) > _BLOCK_SIZE // 8:
            counts += [np.count_nonzero(block == code) for code in range(max_code + 1)]
        else:
            counts += np.bincount(block, minlength=max_code + 1)
    return counts.tolist()
