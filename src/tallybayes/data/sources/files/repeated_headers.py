"""Copies of the header among the rows, which result from concatenating files."""

from string import ascii_lowercase

import numpy as np
import polars as pl

from tallybayes.data.parsing.labels import drop_frequent_repeats
from tallybayes.data.sources.files.cells import Row
from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError

_PADDING = "\ufeff "
_MAX_PADDING_BYTES = 4  # A byte order mark and a space.


def may_contain_header(block: bytes, header_row: Row) -> bool:
    """Return False if `block` lacks an ASCII letter of `header_row`, and so cannot repeat it.

    A search for one byte runs at memory speed, and rules out most blocks of a log.
    """
    letters = set("".join(header_row).lower()) & set(ascii_lowercase)
    return all(ord(letter) in block or ord(letter.upper()) in block for letter in letters)


def has_header_name(column: pl.Series, header_row: Row) -> bool:
    """Return whether a cell of `column` is one of the names in `header_row`, in any letter case."""
    if not (keys := sorted(set(_list_keys(header_row)) - {""})):
        return False
    key_lengths = {len(key.encode()) for key in keys}
    cell_lengths = column.str.len_bytes().fill_null(0).to_numpy()
    is_candidate = np.zeros(len(column), np.bool_)
    for length in key_lengths:
        is_candidate |= (cell_lengths >= length) & (cell_lengths <= length + _MAX_PADDING_BYTES)
    if not is_candidate.any():
        return False
    cells = drop_frequent_repeats(column.filter(is_candidate))
    if all(map(str.isascii, keys)):  # Far faster than converting every cell.
        cells = cells.filter(cells.str.contains_any(keys, ascii_case_insensitive=True))
    return bool(len(cells)) and _convert_to_keys(cells.unique()).is_in(keys).any()


def find_repeated_headers(
    rows: pl.DataFrame, header_row: Row, source_name: str
) -> pl.Series | None:
    """Return the mask of `rows` that repeat `header_row` in any letter case, or None.

    Raises:
        InputError: If a row has the names of the header in other columns.
    """
    named_cells = [(column, cell) for column, cell in zip(rows, header_row, strict=False) if cell]
    if not any(has_header_name(column, header_row) for column, _ in named_cells[:1]):
        return None
    # A label may equal a column name, but a header has names in other columns too.
    other_columns = [column for column, cell in named_cells[1:] if cell.strip(_PADDING)]
    if other_columns and not any(has_header_name(column, header_row) for column in other_columns):
        return None
    columns, names = zip(*named_cells, strict=True)
    keys, cells = _list_keys(names), pl.DataFrame(list(map(_convert_to_keys, columns)))
    is_exact, is_aligned = (
        pl.select(
            pl.all_horizontal(map(pl.Series.eq_missing, values, expected, strict=True))
        ).to_series()
        for values, expected in (
            ([column.str.strip_chars(_PADDING) for column in columns], map(str.strip, names)),
            (cells.get_columns(), keys),
        )
    )
    row_keys = pl.concat_list(pl.all()).list.drop_nulls().list.unique()
    has_only_names = cells.select(pl.all_horizontal(pl.all().is_in(keys).fill_null(True)))
    candidates = has_only_names.to_series().arg_true()
    name_counts = cells[candidates].select(row_keys.list.len()).to_series()
    is_variant = is_aligned.clone().scatter(candidates.filter(name_counts > 1), True)
    # A name that is also a value of its column in an ordinary row is a label.
    variants, others = cells.filter(is_variant & ~is_exact), cells.filter(~is_variant)
    if others.is_empty() or any(
        column.is_in(others[column.name].drop_nulls().implode()).any() for column in variants
    ):
        return is_exact
    if (misaligned := rows.filter(is_variant & ~is_aligned)).height:
        raise InputError(
            f"In {source_name}, a later header has the columns "
            f"{format_labels(filter(None, misaligned.row(0)))}, but the first has "
            f"{format_labels(names)}. Pass the tables as separate files, whose columns are "
            "matched by name.",
            "data",
        )
    return is_aligned


def _list_keys(names: Row) -> list[str]:
    return [name.strip(_PADDING).lower() for name in names]


def _convert_to_keys(column: pl.Series) -> pl.Series:
    return column.str.strip_chars(_PADDING).str.to_lowercase()
