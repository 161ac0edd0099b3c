"""Label conversion, normalization and merging; missing-value markers; natural sort order."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from enum import Enum
from typing import Any

import numpy as np
import polars as pl

from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError

BINARY_LABEL_PAIRS = (
    ("true", "false"),
    ("1", "0"),
    ("yes", "no"),
    ("win", "loss"),
    ("pass", "fail"),
    ("passed", "failed"),
    ("won", "lost"),
    ("w", "l"),
    ("y", "n"),
    ("success", "failure"),
    ("○", "●"),
    ("○", "×"),
)
BINARY_LABELS = frozenset(label for pair in BINARY_LABEL_PAIRS for label in pair)

_SYMBOL_ALIASES = {"〇": "○", "◯": "○", "✕": "×", "✖": "×"}
_SPREADSHEET_ERROR_VALUES = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
_SPREADSHEET_ERROR_VALUES += ["#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!"]
_SPREADSHEET_ERROR_VALUES += ["#unknown!", "#python!", "#external!", "#timeout!", "#getting_data"]
_SPREADSHEET_ERROR_VALUES += ["#error!", "#data!"]
# The same errors in German, French, Spanish, Italian, Portuguese, Dutch and Russian.
_SPREADSHEET_ERROR_VALUES += ["#nv", "#wert!", "#bezug!", "#zahl!", "#überlauf!", "#kalk!"]
_SPREADSHEET_ERROR_VALUES += ["#valeur!", "#nom?", "#nombre!", "#nul!", "#epars!", "#n/d"]
_SPREADSHEET_ERROR_VALUES += ["#¡valor!", "#¡ref!", "#¡div/0!", "#¿nombre?", "#¡num!", "#¡nulo!"]
_SPREADSHEET_ERROR_VALUES += ["#valore!", "#rif!", "#nome?", "#valor!", "#núm!", "#nulo!"]
_SPREADSHEET_ERROR_VALUES += ["#n/b", "#waarde!", "#verw!", "#naam?", "#deel/0!", "#getal!"]
_SPREADSHEET_ERROR_VALUES += ["#н/д", "#знач!", "#ссылка!", "#имя?", "#дел/0!", "#число!"]
_SPREADSHEET_ERROR_VALUES += [f"err:{code}" for code in range(501, 541)]  # LibreOffice
_MISSING_LABELS = frozenset(
    ["", "na", "n/a", "nan", "null", "<na>", "\\n", *_SPREADSHEET_ERROR_VALUES]
)
_INVISIBLE_CHARACTERS = "\u200b\u200e\u200f\ufeff\x00\x1a\x1c\x1d\x1e\x1f"
# Exactly three zeros do not match: the period in 1.000 may be a thousands separator.
_DECIMAL_INTEGER_PATTERN = re.compile(r"(-?[0-9]+)[.,](?:0|00|0{4,})")
_SCIENTIFIC_NOTATION_PATTERN = re.compile(
    r"-?[0-9](?:\.[0-9]+)?[eE]\+0[0-9]"
)  # numpy.savetxt output.
NEEDS_NORMALIZATION_PATTERN = r"[^ -~]|^ | $|[.,]0+$|\+0[0-9]$"
"""Matches every label that `normalize_label` changes."""
_TRAILING_PERIOD_PATTERN = re.compile(r"([^\W\d_]{3})\.$")
_SHORT_WORD_PATTERN = re.compile(r"(?<![^\W\d_])[^\W\d_]{1,2}(?![^\W\d_])")
_GENOTYPE_PATTERN = re.compile(r"(?:(\w)\1)+")
_DIGITS = "0123456789"
_MAX_NUMERIC_KEYS = 4  # Each costs two sort keys. Further digit runs are zero-padded instead.
_PADDED_WIDTH = 20
_REPEAT_SAMPLE_SIZE = 2000
_CACHE_BITS, _HASH_BLOCK_SIZE = 18, 1 << 16
_INTEGER_DTYPES = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)


def convert_to_label(value: object) -> str:
    """Convert a Python value to a label, consistently with `convert_to_label_series`."""
    if isinstance(value, Enum):
        return convert_to_label(value.value)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None or str(value) in ("nan", "NaT", "<NA>") else str(value)


def convert_to_label_series(column: pl.Series) -> pl.Series:
    """Convert a series of any dtype to labels. Null and NaN become empty strings."""
    if column.dtype == pl.Datetime:
        column = column.dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
    elif column.dtype.is_float():
        column = column.fill_nan(None)
    elif column.dtype == pl.Duration:
        column = column.dt.to_string()
    return column.cast(pl.String).fill_null("")


def drop_frequent_repeats(labels: pl.Series) -> pl.Series:
    """Return each label at least once, without most of its repeats.

    A direct-mapped cache of 64-bit hashes is several times as fast as `unique`. Its entries are
    updated between blocks, and a block that has mostly new labels ends the deduplication.
    """
    if len(labels) <= _REPEAT_SAMPLE_SIZE:
        return labels
    cache, is_new, start = np.zeros(1 << _CACHE_BITS, np.uint64), np.ones(len(labels), np.bool_), 0
    while start < len(labels):
        size = min(max(start, _REPEAT_SAMPLE_SIZE), _HASH_BLOCK_SIZE)
        hashes = labels.slice(start, size).hash().to_numpy()
        slots = (hashes >> (64 - _CACHE_BITS)).view(np.int64)
        mask = np.not_equal(cache.take(slots), hashes | 1, out=is_new[start : start + size])
        mask[1:] &= hashes[1:] != hashes[:-1]
        indices = np.flatnonzero(mask)
        if 2 * len(indices) > _HASH_BLOCK_SIZE:
            break
        cache[slots[indices]] = hashes[indices] | 1  # The low bit marks an occupied slot.
        start += size
    return labels.filter(is_new)


def parse_plain_integers(column: pl.Series) -> pl.Series:
    """Return the integers of `column`, with null for text other than their shortest spelling."""
    if column.dtype != pl.String:
        return (
            column
            if column.dtype in _INTEGER_DTYPES
            else pl.Series(column.name, [None], pl.Int64).new_from_index(0, len(column))
        )
    integers = column.cast(pl.Int64, strict=False)
    # A sign or a leading zero sorts before 1. This is ten times as fast as a regular expression.
    candidates = (column < "1").arg_true()
    padded = candidates.filter(column.gather(candidates) != "0")
    return integers.scatter(padded, None) if len(padded) else integers


def build_series(values: Iterable[object]) -> pl.Series:
    """Build a series of the values' common dtype, or of labels if they have none."""
    items = values if isinstance(values, list | np.ndarray | pl.Series) else list(values)
    try:
        series = pl.Series(items)
        if series.dtype == pl.Binary:
            return series.cast(pl.String)
        if series.dtype != pl.Object:
            return series
    except TypeError, ValueError, OverflowError, pl.exceptions.PolarsError:
        pass
    return pl.Series([convert_to_label(value) or None for value in items], dtype=pl.String)


def build_frame_from_records(records: Sequence[Mapping[Any, object]]) -> pl.DataFrame:
    """Build a data frame with one column per key that occurs in `records`."""
    names = dict.fromkeys(name for record in records for name in record)
    return pl.DataFrame(
        {
            convert_to_label(name): build_series([record.get(name) for record in records])
            for name in names
        }
    )


def trim_label(label: str) -> str:
    """Apply NFC normalization and strip surrounding whitespace and invisible characters."""
    if label.isascii() and label.isprintable():
        return label.strip()
    composed = unicodedata.normalize("NFC", label).replace("\xa0", " ")
    return composed.strip().strip(_INVISIBLE_CHARACTERS).strip()


def normalize_label(label: str) -> str:
    """Return the case-sensitive comparison key of `label`."""
    key = trim_label(unicodedata.normalize("NFKC", label))
    if _SCIENTIFIC_NOTATION_PATTERN.fullmatch(key):
        key = str(float(key))
    integer_match = _DECIMAL_INTEGER_PATTERN.fullmatch(key)
    return integer_match[1] if integer_match else _SYMBOL_ALIASES.get(key, key)


def trim_label_series(column: pl.Series) -> pl.Series:
    """Apply `trim_label` to a string series, vectorized."""
    if not column.str.contains(NEEDS_NORMALIZATION_PATTERN).any():
        return column
    composed = column.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    return composed.str.strip_chars().str.strip_chars(_INVISIBLE_CHARACTERS).str.strip_chars()


def normalize_label_series(column: pl.Series) -> pl.Series:
    """Apply `normalize_label` to a string series, vectorized."""
    if not column.str.contains(NEEDS_NORMALIZATION_PATTERN).any():
        return column
    keys = trim_label_series(column.str.normalize("NFKC")).str.replace(
        f"^{_DECIMAL_INTEGER_PATTERN.pattern}$", "$1"
    )
    scalar_path_keys = keys.filter(
        keys.str.contains(
            f"^(?:{_SCIENTIFIC_NOTATION_PATTERN.pattern}|[{''.join(_SYMBOL_ALIASES)}])$"
        )
    )
    return (
        keys.replace({key: normalize_label(key) for key in scalar_path_keys.unique()})
        if len(scalar_path_keys)
        else keys
    )


def compute_merge_keys(column: pl.Series, case: str | None) -> pl.Series:
    """Return keys that are equal for labels that `canonicalize_labels` may merge."""
    keys = normalize_label_series(column)
    if case == "keep":
        return keys
    if keys.str.ends_with(".").any():
        keys = keys.str.replace(_TRAILING_PERIOD_PATTERN.pattern, "$1")
    return keys.str.to_lowercase()


def compute_match_keys(column: pl.Series, case: str | None) -> pl.Series:
    """Return the keys by which values of any dtype match the labels in an option."""
    keys = normalize_label_series(convert_to_label_series(column))
    return keys if case == "keep" else keys.str.to_lowercase()


def is_missing_label(label: str) -> bool:
    """Return whether `label` denotes a missing value. 'Na' (sodium) and 'Nan' (a name) do not."""
    key = normalize_label(label)
    return key.lower() in _MISSING_LABELS and key not in ("Na", "Nan")


def compute_missing_label_mask(labels: pl.Series) -> pl.Series:
    """Apply `is_missing_label` to a string series, vectorized. Null is missing."""
    keys = normalize_label_series(labels.fill_null(""))
    return keys.str.to_lowercase().is_in(list(_MISSING_LABELS)) & ~keys.is_in(["Na", "Nan"])


def match_binary_labels(labels: Iterable[str]) -> tuple[str, str] | None:
    """Return the first (success, failure) pair that contains all `labels`, or None."""
    keys = {normalize_label(label).lower() for label in labels}
    return next((pair for pair in BINARY_LABEL_PAIRS if keys and keys <= set(pair)), None)


def _check_case_ambiguity(keys: Collection[str], column_description: str) -> None:
    """Reject labels whose letter case may be significant, such as the genotypes AA, Aa and aa."""
    lowercase_key = next(iter(keys)).lower()
    keys_without_short_words = {_SHORT_WORD_PATTERN.sub("", key) for key in keys}
    if lowercase_key not in BINARY_LABELS and (
        len(keys_without_short_words) < len(keys) or _GENOTYPE_PATTERN.fullmatch(lowercase_key)
    ):
        raise InputError(
            f"The labels {format_labels(sorted(keys))} in {column_description} "
            "differ only in letter case. "
            'Give case="merge" (--case merge) if they are one label, '
            'or case="keep" (--case keep) if they are not.',
            "case",
        )


def _normalize_without_period(label: str) -> str:
    """Return the comparison key of `label`, without a period that follows three or more letters."""
    return _TRAILING_PERIOD_PATTERN.sub(r"\1", normalize_label(label))


def canonicalize_labels(
    label_counts: Mapping[str, float], case: str | None, column_description: str
) -> dict[str, str]:
    """Map each raw label to the most frequent variant with the same merge key, trimmed."""
    variants_by_key: dict[str, list[str]] = {}
    for label in label_counts:
        key = normalize_label(label) if case == "keep" else _normalize_without_period(label).lower()
        variants_by_key.setdefault(key, []).append(label)
    canonical_labels = {}
    for variants in variants_by_key.values():
        if (
            case is None
            and len(variants) > 1
            and len(keys := set(map(_normalize_without_period, variants))) > 1
        ):
            _check_case_ambiguity(keys, column_description)
        most_frequent = min(
            variants, key=lambda label: (-label_counts[label], len(label), label.swapcase())
        )
        canonical_labels.update(dict.fromkeys(variants, trim_label(most_frequent)))
    return canonical_labels


def compute_natural_order(labels: pl.Series) -> pl.Series:
    """Return the indices that sort a string series naturally, ignoring case, with nulls last."""
    numbers = labels.cast(pl.Float64, strict=False)
    keys = [numbers] if numbers.null_count() == labels.null_count() else _build_sort_keys(labels)
    varying_keys = [key for key in keys if key.has_nulls() or key.min() != key.max()]
    if len(varying_keys) == 1 and varying_keys[0].n_unique() == len(labels):
        # Several times faster than a sort by two keys.
        return varying_keys[0].arg_sort(nulls_last=True)
    frame = pl.DataFrame({str(i): key for i, key in enumerate([*varying_keys, labels])})
    return frame.select(pl.arg_sort_by(frame.columns, nulls_last=True)).to_series()


def _build_sort_keys(labels: pl.Series) -> list[pl.Series]:
    """Split lowercased labels into alternating text and numeric keys."""
    keys: list[pl.Series] = []
    remainder = labels.str.to_lowercase()
    while remainder.str.contains("[0-9]").any():
        if len(keys) == 2 * _MAX_NUMERIC_KEYS:
            padded = remainder.str.replace_all("[0-9]+", "0" * _PADDED_WIDTH + "$0")
            return [*keys, padded.str.replace_all(f"0*([0-9]{{{_PADDED_WIDTH},}})", "$1")]
        prefix = remainder.str.extract("^[^0-9]*", 0)
        suffix = remainder.str.strip_prefix(prefix)
        remainder = suffix.str.strip_chars_start(_DIGITS)
        numbers = suffix.str.strip_suffix(remainder).cast(pl.Float64, strict=False)
        keys += [prefix, numbers.fill_null(-1)]
    return [*keys, remainder]


def sort_naturally(labels: Sequence[str]) -> list[str]:
    """Return `labels` in natural order."""
    if all(label.isascii() and label.isdigit() and len(label) < 20 for label in labels):
        return sorted(labels, key=lambda label: (int(label), label))
    return [labels[i] for i in compute_natural_order(pl.Series(labels, dtype=pl.String))]


def sort_paths_naturally(paths: Sequence[str]) -> list[str]:
    """Sort `paths` naturally without their extensions, so that log.csv precedes log2.csv."""
    # Polars rejects the surrogates that represent undecodable bytes in a file name.
    stems = {
        path: re.sub(r"(\.[A-Za-z][A-Za-z]+)+$", "", path).encode(errors="replace").decode()
        for path in paths
    }
    ranks = {stem: rank for rank, stem in enumerate(sort_naturally(list(set(stems.values()))))}
    return sorted(paths, key=lambda path: (ranks[stems[path]], path))
