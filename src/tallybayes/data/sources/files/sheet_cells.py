"""The cells of a sheet as text, and the checks that must precede loading a sheet."""

import io
import re
import zipfile
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import IO

import polars as pl
from python_calamine import CalamineWorkbook, CellError, MergedCellsNotSupported

from tallybayes.data.limits import MAX_WORKBOOK_BYTES, check_file_size, check_sheet_size
from tallybayes.data.sources.files.locations import LocalFile, iter_chunks
from tallybayes.data.sources.files.text_table import build_text_frame
from tallybayes.errors import InputError

# A used range above this size must have at least one value per `_MAX_CELLS_PER_VALUE` cells.
_MAX_SPARSE_CELLS = 2_000_000
_MAX_CELLS_PER_VALUE = 100
_FILLED_CELL_PATTERN = r'<(?:\w+:)?c\b[^>]*\br="[A-Z]{1,3}[0-9]{1,9}"(?:[^>]*[^/>])?><[^/]'
_ODS_ROW_SPAN_PATTERN = re.compile(rb'number-rows-spanned="(?!1")')
_STYLES_PATH = "xl/styles.xml"
_FORMAT_ID_PATTERN = re.compile(rb'(?<=numFmtId=")\d+')
_THAI_TIME_FORMAT_IDS = {b"%d" % index: b"22" for index in range(71, 82)} | {b"79": b"46"}
"""Built-in date and duration formats that calamine reads as numbers, and their equivalents."""
_EMPTY_RESULT_PATTERN = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_UNCOMPUTED_CELL_PATTERN = re.compile(
    rb'<c (?![^>]*\bt="str")[^>]*?\b(r="\w+")[^>]*><f\b[^>]*>[^<]*' + _EMPTY_RESULT_PATTERN.pattern
)


def open_workbook_stream(file: LocalFile) -> IO[bytes]:
    """Open `file`, or a copy without the xlsx constructs that calamine would misread."""
    if file.read_prefix(2) == b"PK":
        with zipfile.ZipFile(file.path) as archive:
            names = archive.namelist()
            patches = {name: xml for name in names if (xml := _patch_member(archive, name))}
            if patches:
                with zipfile.ZipFile(stream := io.BytesIO(), "w") as copy:
                    for name in names:
                        copy.writestr(name, patches.get(name) or archive.read(name))
                stream.seek(0)
                return stream
    return file.path.open("rb")


def _patch_member(archive: zipfile.ZipFile, name: str) -> bytes | None:
    """Return the corrected XML of the member `name`, or None if it needs no correction."""
    if name == _STYLES_PATH:
        styles = archive.read(name)
        # A workbook may define any ID as a format of its own.
        custom_ids = re.findall(rb'<(?:\w+:)?numFmt\b[^>]*\bnumFmtId="(\d+)', styles)
        ids = {old: new for old, new in _THAI_TIME_FORMAT_IDS.items() if old not in custom_ids}
        patched = _FORMAT_ID_PATTERN.sub(lambda match: ids.get(match[0], match[0]), styles)
        return patched if patched != styles else None
    if not _is_worksheet(name):
        return None
    with archive.open(name) as member:
        if not any(map(_EMPTY_RESULT_PATTERN.search, iter_chunks(member))):
            return None
    # A formula that was never computed is a missing value, whereas an empty count may be 0.
    return _UNCOMPUTED_CELL_PATTERN.sub(rb'<c \1 t="e"><v>#N/A</v></c>', archive.read(name))


def _is_worksheet(member_name: str) -> bool:
    return member_name.startswith("xl/worksheets/") and member_name.endswith(".xml")


def check_workbook_archive(file: LocalFile) -> None:
    """Raise `InputError` for a zipped workbook that would be misread or not fit in memory."""
    if file.read_prefix(2) != b"PK":
        return
    with zipfile.ZipFile(file.path) as archive:
        size_bytes = sum(member.file_size for member in archive.infolist())
        check_file_size(f"{file.name}, decompressed,", size_bytes, MAX_WORKBOOK_BYTES)
        for name in archive.namelist():
            if _is_worksheet(name):
                with archive.open(name) as member:
                    _check_used_range(member, file.name)
            elif name == "content.xml" and _ODS_ROW_SPAN_PATTERN.search(archive.read(name)):
                raise InputError(
                    f"{file.name} has cells that are merged across rows, which cannot be read from "
                    "an ods file. Save it as xlsx.",
                    parameter="data",
                )


def read_sheet_cells(workbook: CalamineWorkbook, sheet_name: str) -> pl.DataFrame:
    """Return the cells from row 1 and the first used column. Merged cells repeat their value."""
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=True)
    if sheet.start is None:
        return pl.DataFrame()
    first_row, first_column = sheet.start
    rows = [[""] * sheet.width] * first_row
    rows += (list(map(_format_cell, row)) for row in sheet.to_python(preserve_errors=True))
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            columns = range(left - first_column, min(right - first_column + 1, sheet.width))
            if first_row <= top < len(rows) and columns and columns[0] >= 0:
                _fill_merged_range(rows[top : bottom + 1], columns)
    return build_text_frame(rows, list(map(str, range(sheet.width))))


def _fill_merged_range(rows: list[list[str]], columns: range) -> None:
    """Repeat the top left value, unless it is a title or a footnote that spans its row alone."""
    if sum(map(bool, rows[0])) > 1 or len(columns) == 1:
        value = rows[0][columns[0]]
        for row in rows:
            row[columns.start : columns.stop] = [value] * len(columns)


def _format_cell(value: object) -> str:
    """Return a cell as a CSV export would have it. Excel keeps 15 significant digits."""
    match value:
        case str():
            return value
        case float():
            return str(int(value)) if value.is_integer() else f"{value:.15g}"
        case bool():
            return str(value).lower()
        case CellError():
            return value.value
        case datetime() if value.time() == time():
            return str(value.date())
        case timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            sign = "-" if value < timedelta() else ""
            return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _check_used_range(sheet_xml: IO[bytes], file_name: str) -> None:
    """Raise `InputError` if the rectangle around the values of a sheet is too large.

    A sheet is loaded as a dense matrix. Its declared dimension is no guide, because that includes
    cells that have only a format.
    """
    value_count = row_count = column_count = 0
    for chunk in iter_chunks(sheet_xml):
        tags = pl.Series([chunk.decode("latin-1")]).str.extract_all(_FILLED_CELL_PATTERN)[0]
        if tags.is_empty():
            continue
        value_count += len(tags)
        cells = tags.str.extract_groups(r'\br="([A-Z]+)(\d+)"').struct.unnest()
        row_count = max(row_count, cells.select(pl.nth(1).cast(int).max()).item())
        column_count = max(column_count, *map(_parse_column_letters, cells.to_series().unique()))
    cell_count = row_count * column_count
    check_sheet_size(file_name, cell_count)
    if cell_count > max(_MAX_SPARSE_CELLS, _MAX_CELLS_PER_VALUE * value_count):
        raise InputError(
            f"A sheet of {file_name} spans {row_count:,} rows and {column_count:,} columns, but "
            f"has only {value_count:,} values. Delete stray cells outside the table, or save the "
            "sheet as CSV.",
            parameter="data",
        )


def _parse_column_letters(letters: str) -> int:
    """Return the 1-based position of a column. Its letters are bijective base 26."""
    position = 0
    for letter in letters:
        position = position * 26 + ord(letter) - ord("A") + 1
    return position
