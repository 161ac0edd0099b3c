"""Excel (xlsx) writer that stores labels as text cells, never as formulas or links."""

import io
from pathlib import Path

import polars as pl
lazy import xlsxwriter

from tallybayes.errors import InputError

_MAX_DATA_ROWS = 1_048_575  # Excel's row limit, minus the header row.
_MAX_CELL_CHARACTERS = 32_767
_DATE_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss"}
_MIN_YEAR = 1901  # Excel has no dates before 1900, and treats 1900 as a leap year.
_EXACT_INTEGER_LIMIT = 10**15  # Excel keeps 15 significant digits.


def _is_exactly_representable(column: pl.Series) -> bool:
    """Return whether Excel stores `column` exactly as numbers, dates or booleans."""
    if column.dtype in (pl.Date, pl.Datetime):
        time_zone = getattr(column.dtype, "time_zone", None)
        return not time_zone and (column.dt.year() >= _MIN_YEAR).all()
    if column.dtype.is_integer():
        return (column.cast(pl.Float64).abs() < _EXACT_INTEGER_LIMIT).all()
    return column.dtype.is_float() or column.dtype == pl.Boolean


def _convert_to_cell_values(column: pl.Series) -> pl.Series:
    """Return `column` with NaN as null, or as strings if Excel cannot represent it exactly."""
    if _is_exactly_representable(column):
        return column.fill_nan(None) if column.dtype.is_float() else column
    text = column.dt.to_string() if column.dtype == pl.Duration else column.cast(pl.String)
    if (text.str.len_chars() > _MAX_CELL_CHARACTERS).any():
        raise InputError(
            f"A value in column {column.name!r:.60} exceeds the xlsx limit of "
            f"{_MAX_CELL_CHARACTERS:,} characters per cell. Save as .csv or .parquet."
        )
    return text


def save_workbook(table: pl.DataFrame, path: Path) -> None:
    """Write `table` as one worksheet, with NaN as an empty cell."""
    if table.height > _MAX_DATA_ROWS:
        raise InputError(
            f"The table has {table.height:,} rows, but the xlsx limit is {_MAX_DATA_ROWS:,}. "
            "Save as .csv or .parquet."
        )
    table, buffer = pl.DataFrame(list(map(_convert_to_cell_values, table))), io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        sheet, header_format = workbook.add_worksheet(), workbook.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for column_index, column in enumerate(table):
            date_format = _DATE_FORMATS.get(column.dtype.base_type())
            cell_format = workbook.add_format({"num_format": date_format}) if date_format else None
            sheet.set_column(
                column_index, column_index, max(len(column.name), len(date_format or ""), 10) + 2
            )
            sheet.write_string(0, column_index, column.name, header_format)
            for row_index, value in enumerate(column, 1):
                # `write` converts some strings to formulas or links, and rejects infinity.
                if isinstance(value, str) or value in (float("inf"), float("-inf")):
                    sheet.write_string(row_index, column_index, str(value))
                elif value is not None:
                    sheet.write(row_index, column_index, value, cell_format)
    path.write_bytes(buffer.getbuffer())
