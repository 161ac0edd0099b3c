"""`FILE_FORMATS`, which selects a file's reader from its content and never from its name.

To support a new format, write a module with a function that returns a `Source`, and add one
`FileFormat`.
"""

import codecs
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any
lazy import zipfile

from tallybayes.data.options import PathArguments, ReadOptions
from tallybayes.data.sources.base import Source, make_read_error
from tallybayes.data.sources.files.encoding import transcode_to_utf8
from tallybayes.data.sources.files.locations import LocalFile, resolve_input_files
from tallybayes.data.sources.files.path_columns import add_path_columns
from tallybayes.data.sources.files.unsupported import (
    XML_PROLOG,
    check_binary_format,
    check_text_format,
)
from tallybayes.errors import InputError
from tallybayes.notes import Note
lazy from tallybayes.data.sources.files.columnar import (
    open_arrow_file,
    open_arrow_stream,
    open_parquet,
)
lazy from tallybayes.data.sources.files.csv import CsvSource
lazy from tallybayes.data.sources.files.eval_logs import (
    is_inspect_archive,
    make_task_items_unique,
    open_inspect_archive,
)
lazy from tallybayes.data.sources.files.excel import open_workbook
lazy from tallybayes.data.sources.files.json import open_json
lazy from tallybayes.data.sources.files.junit import open_junit_report
lazy from tallybayes.data.sources.files.pgn import open_pgn
lazy from tallybayes.data.sources.sql.duckdb import open_duckdb_file
lazy from tallybayes.data.sources.sql.sqlalchemy import open_sqlite_file

_SIGNATURE_BYTES = 1 << 14
_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE2_SIGNATURE = b"\xd0\xcf\x11\xe0"
_JSON_TOKENS = (
    rb'(?:[\s\[\]{},:]|"(?:[^"\\\n]|\\.)*+"|-?\d[\d.]*+(?:[eE][+-]?\d+)?|true|false|null|NaN)'
)
# An object, an array of objects, or an array of JSON tokens up to the end of the prefix, where the
# last may be incomplete. That excludes CSV cells such as [0,10) and [2026-03-01].
_JSON_PATTERN = (
    rb'\s*(?:(?:\[\s*)?\{\s*["}]|\[(?!\d{4}-)' + _JSON_TOKENS + rb'*+(?:"[^\n]*|[\w.+-]{0,5})\z)'
)
_ARCHIVE_EXTENSIONS = ("gz", "zst", "zstd", "bz2", "xz", "zip")


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    """How to recognize and open one file format."""

    name: str
    """The name used in messages."""
    extensions: tuple[str, ...]
    """Used only to tell a list of paths from a list of outcome labels."""
    is_text: bool
    """Whether `matches` and `open_source` receive the file transcoded to UTF-8."""
    matches: Callable[[LocalFile], bool]
    """Whether the decompressed file has this format."""
    open_source: Callable[[LocalFile, ReadOptions, ExitStack], Source]
    """Opens the file, and registers any connection on the exit stack."""
    option_names: tuple[str, ...] = ()
    """The `ReadOptions` fields that are an error for any format that does not list them."""


def _make_signature_matcher(pattern: bytes) -> Callable[[LocalFile], bool]:
    """Return a test of whether a file starts with the regular expression `pattern`."""

    def match_signature(file: LocalFile) -> bool:
        prefix = file.read_prefix(_SIGNATURE_BYTES).removeprefix(codecs.BOM_UTF8)
        return re.match(pattern, prefix, re.DOTALL) is not None

    return match_signature


def _list_zip_members(file: LocalFile) -> list[str]:
    """Return the member names of a ZIP archive, and an empty list for any other file."""
    if file.read_prefix(len(_ZIP_SIGNATURE)) != _ZIP_SIGNATURE:
        return []
    try:
        with zipfile.ZipFile(file.path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise make_read_error(file.name, error) from None


def _is_workbook(file: LocalFile) -> bool:
    if file.read_prefix(len(_OLE2_SIGNATURE)) == _OLE2_SIGNATURE:
        return True
    names = [name.lower().replace("\\", "/") for name in _list_zip_members(file)]
    return any(name.startswith("xl/") or name == "content.xml" for name in names)


# Binary formats are tried before text formats, and otherwise the first match wins. CSV has no
# signature, so it must be last. The lambdas defer each lazy import until its format is used.
FILE_FORMATS = (
    FileFormat(
        name="workbook",
        extensions=("xls", "xlsx", "xlsm", "xlsb", "ods"),
        is_text=False,
        matches=_is_workbook,
        open_source=lambda file, read_options, _stack: open_workbook(file, read_options),
        option_names=("sheet",),
    ),
    FileFormat(
        name="Inspect log",
        extensions=("eval",),
        is_text=False,
        matches=lambda file: bool(names := _list_zip_members(file)) and is_inspect_archive(names),
        open_source=lambda file, read_options, _stack: open_inspect_archive(file, read_options),
    ),
    FileFormat(
        name="Parquet",
        extensions=("parquet",),
        is_text=False,
        matches=_make_signature_matcher(rb"PAR1"),
        open_source=lambda file, _options, _stack: open_parquet(file),
    ),
    FileFormat(
        name="Arrow IPC",
        extensions=("arrow", "feather", "ipc"),
        is_text=False,
        matches=_make_signature_matcher(rb"ARROW1\0\0"),
        open_source=lambda file, _options, _stack: open_arrow_file(file),
    ),
    FileFormat(
        name="Arrow IPC stream",
        extensions=("arrows",),
        is_text=False,
        matches=_make_signature_matcher(rb"\xff\xff\xff\xff"),
        open_source=lambda file, _options, _stack: open_arrow_stream(file),
    ),
    FileFormat(
        name="SQLite",
        extensions=("sqlite", "sqlite3", "db"),
        is_text=False,
        matches=_make_signature_matcher(rb"SQLite format 3\0"),
        open_source=lambda file, options, stack: open_sqlite_file(
            file.path, file.name, options, stack
        ),
        option_names=("table", "query"),
    ),
    FileFormat(
        name="DuckDB",
        extensions=("duckdb", "ddb"),
        is_text=False,
        matches=_make_signature_matcher(rb".{8}DUCK..\0\0"),
        open_source=lambda file, options, stack: open_duckdb_file(
            file.path, file.name, options, stack
        ),
        option_names=("table", "query"),
    ),
    FileFormat(
        name="JUnit XML",
        extensions=("xml",),
        is_text=True,
        matches=_make_signature_matcher(XML_PROLOG + rb"<testsuites?[\s/>]"),
        open_source=lambda file, _options, _stack: open_junit_report(file),
    ),
    FileFormat(
        name="PGN",
        extensions=("pgn",),
        is_text=True,
        matches=_make_signature_matcher(
            rb'(?:\s|[;%#][^\n]*+|\{[^"}]*+\})*+\[\s*[A-Za-z]\w*\s*"[^\n]*"\s*\]'
        ),
        open_source=lambda file, _options, _stack: open_pgn(file),
    ),
    FileFormat(
        name="JSON",
        extensions=("json", "jsonl", "ndjson"),
        is_text=True,
        matches=_make_signature_matcher(_JSON_PATTERN),
        open_source=lambda file, read_options, _stack: open_json(file, read_options),
        option_names=("record_path",),
    ),
    FileFormat(
        name="CSV",
        extensions=("csv", "tsv", "txt", "dat"),
        is_text=True,
        matches=lambda _file: True,
        open_source=lambda file, read_options, _stack: CsvSource(file, read_options),
    ),
)

_EXTENSIONS = (*_ARCHIVE_EXTENSIONS, *(name for entry in FILE_FORMATS for name in entry.extensions))
FILE_NAME_PATTERN = re.compile(rf"https?://.+|.+\.({'|'.join(_EXTENSIONS)})", re.IGNORECASE)
"""Matches a URL, or a file name with a known extension."""


def open_files(
    data: PathArguments | IO[Any], read_options: ReadOptions, exit_stack: ExitStack
) -> list[Source]:
    """Return one source per file. Closing `exit_stack` deletes any temporary copies."""
    files = resolve_input_files(data, exit_stack)
    sources = [_open_file(file, read_options, exit_stack) for file in files]
    if any(source.defaults.outcome_columns for source in sources[1:]):  # Several evaluation logs.
        make_task_items_unique(sources, read_options)
    return [
        add_path_columns(source, file, read_options)
        for source, file in zip(sources, files, strict=True)
    ]


def _open_file(file: LocalFile, read_options: ReadOptions, exit_stack: ExitStack) -> Source:
    encoding_notes: list[Note] = []
    binary_formats = (entry for entry in FILE_FORMATS if not entry.is_text)
    file_format = next((entry for entry in binary_formats if entry.matches(file)), None)
    if file_format is None:
        check_binary_format(file)
        file, encoding_notes = transcode_to_utf8(file, read_options.encoding, exit_stack)
        file_format = next(entry for entry in FILE_FORMATS if entry.is_text and entry.matches(file))
    if file_format is FILE_FORMATS[-1]:
        check_text_format(file)
    _check_format_options(file, file_format, read_options)
    source = file_format.open_source(file, read_options, exit_stack)
    source.path = file.original_path
    source.notes[:0] = encoding_notes
    return source


def _check_format_options(
    file: LocalFile, file_format: FileFormat, read_options: ReadOptions
) -> None:
    """Raise `InputError` if an option is set that only another format supports."""
    for other_format in FILE_FORMATS:
        for name in other_format.option_names:
            if name not in file_format.option_names and getattr(read_options, name) is not None:
                raise InputError(
                    f"{name} applies to {other_format.name} files, but the format of {file.name} "
                    f"is {file_format.name}. Omit {name}.",
                    parameter=name,
                )
