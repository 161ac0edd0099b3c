"""CSV and JSON writers that escape spreadsheet formulas and terminal control characters."""

import io
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

# A spreadsheet evaluates a cell with this prefix unless it starts with an apostrophe. A label with
# leading apostrophes is escaped too, so that `unescape_formulas` is an exact inverse.
_FORMULA_PREFIX_PATTERN = r"'*\s*[=+\-@]"
_SIGNED_NUMBER_PATTERN = r"^[+-]?[0-9.]*$"
_CONTROL_CODE_POINTS = [*range(9), *range(11, 32), *range(127, 160), *range(0x202A, 0x202F)]
_CONTROL_CHARACTER_ESCAPES = {chr(code): ascii(chr(code))[1:-1] for code in _CONTROL_CODE_POINTS}
_UNESCAPED_JSON_CONTROL_PATTERN = re.compile("[\x7f-\x9f\u202a-\u202e]")
_CSV_BATCH_ROW_COUNT = 200_000

type LabelTransform = Callable[[pl.Series], pl.Series]


def _escape_formulas(labels: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each label that a spreadsheet would evaluate as a formula."""
    is_formula = labels.str.contains(f"^{_FORMULA_PREFIX_PATTERN}") & ~labels.str.contains(
        _SIGNED_NUMBER_PATTERN
    )
    return ("'" + labels).zip_with(is_formula.fill_null(False), labels)


def unescape_formulas(labels: pl.Series) -> pl.Series:
    """Remove the apostrophe that `save_csv` prefixes to formula-like labels."""
    return labels.str.replace(f"^'({_FORMULA_PREFIX_PATTERN})", "$1")


def _escape_for_terminal(labels: pl.Series) -> pl.Series:
    return _escape_formulas(labels).str.replace_many(_CONTROL_CHARACTER_ESCAPES)


def _write_csv_batches(
    table: pl.DataFrame, stream: IO[bytes], escape_labels: LabelTransform
) -> None:
    table = table.with_columns(pl.col(pl.Duration).dt.to_string())  # ISO 8601, as in JSON.
    header = escape_labels(pl.Series(table.columns, dtype=pl.String))
    # Quoting prevents a label that starts with # from being parsed as a comment.
    needs_quotes, replacements = header.str.starts_with("#").any(), []
    for column in table.select(pl.col(pl.String, pl.Categorical, pl.Enum)):
        unique_labels = column.unique().cast(pl.String)
        needs_quotes = needs_quotes or unique_labels.str.starts_with("#").any()
        if not (escaped_labels := escape_labels(unique_labels)).equals(unique_labels):
            replacements.append(
                pl.nth(table.get_column_index(column.name))
                .cast(str)
                .replace(unique_labels, escaped_labels)
            )
    for start in range(0, max(table.height, 1), _CSV_BATCH_ROW_COUNT):
        batch = table.slice(start, _CSV_BATCH_ROW_COUNT).with_columns(replacements).fill_nan(None)
        batch.columns = header.to_list()
        # Write through a buffer: Polars would wrap stream errors such as BrokenPipeError.
        buffer = io.BytesIO()
        batch.write_csv(
            buffer, include_header=not start, quote_style="non_numeric" if needs_quotes else None
        )
        stream.write(buffer.getbuffer())
    stream.flush()


def write_csv(table: pl.DataFrame, stream: IO[bytes]) -> None:
    """Write CSV to `stream`, with NaN as an empty field. Escape formulas and control characters."""
    _write_csv_batches(table, stream, _escape_for_terminal)


def save_csv(table: pl.DataFrame, path: Path) -> None:
    """Write CSV to `path`, with NaN as an empty field and formulas escaped."""
    with path.open("wb") as file:
        _write_csv_batches(table, file, _escape_formulas)


def serialize_table_to_json(table: pl.DataFrame) -> str:
    """Return a JSON array of row objects, with NaN as null and control characters escaped."""
    text = table.write_json()
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNESCAPED_JSON_CONTROL_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def save_json(table: pl.DataFrame, path: Path) -> None:
    """Write a JSON array of row objects to `path`, with NaN as null."""
    table.write_json(path)


def format_json(value: object) -> str:
    """Serialize numbers, arrays, data frames and dicts of them as JSON, with NaN as null."""
    if isinstance(value, pl.DataFrame):
        return serialize_table_to_json(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}": {format_json(item)}' for key, item in value.items()) + "}"
    if isinstance(value, float | np.ndarray | np.number):
        value = np.where(np.isfinite(value), value, np.array(None)).tolist()
    return json.dumps(value, ensure_ascii=False)
