"""The workbook reader, which selects the sheet that contains the table."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import normalize_column_name, suggest_closest_match
from tallybayes.data.sources.base import make_read_error
from tallybayes.data.sources.files.cells import SAMPLE_ROW_COUNT, Row
from tallybayes.data.sources.files.header import (
    Header,
    find_header_by_names,
    infer_header,
    list_required_names,
)
from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.data.sources.files.path_columns import add_path_columns
from tallybayes.data.sources.files.sheet_cells import (
    check_workbook_archive,
    open_workbook_stream,
    read_sheet_cells,
)
from tallybayes.data.sources.files.stacked_tables import find_header_candidates
from tallybayes.data.sources.files.text_table import RowBlock, TextTableSource
from tallybayes.data.sources.schema_inference import apply_source_defaults, infer_column_roles
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind


class SheetSource(TextTableSource):
    """One sheet, held in memory with every cell as text."""

    def __init__(
        self, cells: pl.DataFrame, name: str, file: LocalFile, read_options: ReadOptions
    ) -> None:
        header = _locate_header(cells, file, read_options)
        super().__init__(name, header, cells.width)
        self._data_rows = cells[header.first_data_index :]
        self._data_rows.columns = list(self.columns.names)

    def iter_blocks(self, column_names: Sequence[str] | None) -> Iterator[RowBlock]:
        yield RowBlock(self._data_rows, True)


def open_workbook(file: LocalFile, read_options: ReadOptions) -> SheetSource:
    """Open `read_options.sheet`, or else the only visible sheet that has the requested columns."""
    try:
        check_workbook_archive(file)
        with (
            open_workbook_stream(file) as stream,
            CalamineWorkbook.from_filelike(stream) as workbook,
        ):
            sheet_names = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
                and sheet.typ == SheetTypeEnum.WorkSheet
            ]
            if read_options.sheet is not None:
                sheet_names = [_resolve_sheet_name(read_options.sheet, workbook.sheet_names, file)]
            nonempty_sheets = {
                name: cells
                for name in sheet_names
                if (cells := read_sheet_cells(workbook, name)).height
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise make_read_error(file.name, error) from None
    if len(nonempty_sheets) > 1:
        return _select_sheet(nonempty_sheets, file, read_options)
    cells = next(iter(nonempty_sheets.values()), pl.DataFrame())
    return SheetSource(cells, file.name, file, read_options)


def _locate_header(cells: pl.DataFrame, file: LocalFile, read_options: ReadOptions) -> Header:
    """Find the first table that has the requested columns, or else the one at the top."""

    def list_sample_rows(start: int) -> Sequence[Row]:
        return cells.slice(start, SAMPLE_ROW_COUNT).fill_null("").rows()

    rows = list_sample_rows(0)
    stored_names = list_required_names(read_options, file.path_columns)
    for names in list_required_names(read_options, ()), stored_names:
        if header := find_header_by_names(rows, names, read_options):
            return header
    if stored_names and cells.height > SAMPLE_ROW_COUNT:
        lines = cells.select(pl.concat_str(pl.all().fill_null(""), separator=",")).to_series()
        for index in find_header_candidates(lines, stored_names):
            if header := find_header_by_names(list_sample_rows(index), stored_names, read_options):
                return header.shift_rows(index)
    return infer_header(rows, read_options)


def _select_sheet(
    sheets: dict[str, pl.DataFrame], file: LocalFile, read_options: ReadOptions
) -> SheetSource:
    """Return the only one of `sheets` for which the column roles resolve."""

    def open_sheet(name: str) -> SheetSource:
        source_name = f"sheet {quote_label(name)} of {file.name}"
        return SheetSource(sheets[name], source_name, file, read_options)

    matching_names = []
    for name in sheets:
        with suppress(InputError):
            candidate = add_path_columns(open_sheet(name), file, read_options)
            options = apply_source_defaults([candidate], read_options, needs_time=False)
            infer_column_roles(candidate, options)
            matching_names.append(name)
    if len(matching_names) > 1:
        raise InputError(
            f"The sheets {format_labels(matching_names)} of {file.name} each have usable columns. "
            "Give sheet (--sheet) to select one.",
            parameter="sheet",
        )
    # If no sheet matches, return the longest, so that the caller's error lists its columns.
    name = max(matching_names or sheets, key=lambda name: sheets[name].height)
    source = open_sheet(name)
    source.notes.append(Note(NoteKind.SOURCE, f"Read sheet {quote_label(name)}."))
    return source


def _resolve_sheet_name(sheet: str, sheet_names: list[str], file: LocalFile) -> str:
    """Return the name of `sheet`, which is a case-insensitive name or a 1-based position."""
    for name in sheet_names:
        if normalize_column_name(name) == normalize_column_name(sheet):
            return name
    if sheet.isdecimal() and 1 <= int(sheet) <= len(sheet_names):
        return sheet_names[int(sheet) - 1]
    raise InputError(
        f"There is no sheet {quote_label(sheet)} in {file.name}."
        f"{suggest_closest_match(sheet, sheet_names)} Its sheets are {format_labels(sheet_names)}.",
        parameter="sheet",
    )
