"""The readers of JSON Lines and of JSON documents."""

import codecs
from collections.abc import Iterator, Sequence
from typing import Any, override

import polars as pl

from tallybayes.data.limits import (
    MAX_JSON_BYTES,
    MAX_KEY_SCAN_ROWS,
    MAX_LINE_BYTES,
    MAX_LOG_BYTES,
    check_file_size,
)
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import ColumnResolver
from tallybayes.data.parsing.labels import convert_to_label
from tallybayes.data.sources.base import Source, add_row_numbers
from tallybayes.data.sources.files.blocks import HEAD_BLOCK_BYTES, iter_row_blocks
from tallybayes.data.sources.files.eval_logs import (
    is_harness_sample,
    is_inspect_log,
    open_harness_samples,
    open_inspect_document,
)
from tallybayes.data.sources.files.json_columns import convert_columns_to_records
from tallybayes.data.sources.files.json_records import (
    FieldIndex,
    FieldPath,
    JsonSource,
    Record,
    RecordsSource,
    escape_lone_surrogates,
    list_requested_fields,
    make_depth_error,
    parse_json,
    parse_json_document,
)
from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.data.sources.files.record_paths import (
    iter_arrays,
    list_record_paths,
    make_no_rows_error,
    select_records,
)
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.validation import expand_comma_lists

_SAVED_RESULT_PATH = "table"


class JsonLinesSource(JsonSource):
    """JSON Lines, with every value read as text, so that a column may mix 1, 1.0 and "1"."""

    first_row_number = 1
    """The number of the file's first row in messages."""

    def __init__(self, file: LocalFile, read_options: ReadOptions) -> None:
        super().__init__(file.name, _scan_fields(file, list_requested_fields(read_options)))
        self._file = file

    @override
    def read_head(self, row_count: int) -> pl.DataFrame:
        scalar_columns = self.select_scalar_columns(self.columns.names)
        head = next(self.iter_batches(scalar_columns, False)).head(row_count)
        other_columns = (name for name in self.columns.names if name not in self._scalar_paths)
        return head.with_columns(pl.lit(None).alias(name) for name in other_columns)

    @override
    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        paths = {name: self._scalar_paths.get(name, []) for name in column_names}
        schema = _build_schema([path for name in paths for path in paths[name]])
        row_number = self.first_row_number
        for block, _ in iter_row_blocks(self._file, has_quoting=False):
            try:
                frame = pl.read_ndjson(block, schema=schema)
                columns = {name: _extract_series(frame, paths[name]) for name in paths}
                # Polars converts a lone high surrogate to NUL.
                if any(
                    column.str.contains("\0", literal=True).any() for column in columns.values()
                ):
                    frame = pl.read_ndjson(escape_lone_surrogates(block), schema=schema)
                    columns = {name: _extract_series(frame, paths[name]) for name in paths}
            except pl.exceptions.PolarsError:  # `json` accepts NaN, and can identify a bad row.
                records = list(filter(None, _iter_block_records(self._file, block, row_number)))
                columns = {name: self._extract_labels(records, name) for name in paths}
            batch = pl.DataFrame(columns)
            yield add_row_numbers(batch, row_number) if with_row_numbers else batch
            row_number += batch.height

    def _extract_labels(self, records: Sequence[Record], column: str) -> pl.Series:
        values = self._extract_values(records, column)
        if any(type(value) in (dict, list) for value in values):
            raise InputError(
                f"Column {quote_label(column)} of {self.name} holds lists or objects in some rows. "
                "Select a column of text, numbers or dates."
            )
        return pl.Series([convert_to_label(value) or None for value in values], dtype=pl.String)


def open_json(file: LocalFile, read_options: ReadOptions) -> Source:
    """Open JSON Lines or a JSON document, either of which may be an evaluation log."""
    prefix = file.read_prefix(MAX_LINE_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    first_line, _, remainder = prefix.partition(b"\n" if b"\n" in prefix else b"\r")
    first_record = _try_parse_record(first_line) if remainder.strip() else None
    file_bytes = file.path.stat().st_size
    if first_record is not None and read_options.record_path is None:
        if not is_harness_sample(first_record):
            return JsonLinesSource(file, read_options)
        check_file_size(file.name, file_bytes, MAX_LOG_BYTES)
        return open_harness_samples(_iter_file_records(file), file.name, read_options)
    check_file_size(file.name, file_bytes, MAX_JSON_BYTES)
    if first_record is not None:
        return _open_rows(list(_iter_file_records(file)), file.name, read_options)
    document = parse_json_document(file.path.read_bytes(), file.name)
    if read_options.record_path is None:
        if is_inspect_log(document):
            return open_inspect_document(document, file.name, read_options)
        items = document if type(document) is list else [document]
        if items and all(map(is_harness_sample, items)):
            return open_harness_samples(items, file.name, read_options)
        if type(document) is dict:
            requested_fields = list_requested_fields(read_options)
            if records := convert_columns_to_records(document, requested_fields):
                return RecordsSource(records, file.name, requested_fields)
            if _is_single_row(document, file.name, read_options):
                return RecordsSource([document], file.name, requested_fields)
    return _open_rows(document, file.name, read_options)


def _open_rows(document: Any, source_name: str, read_options: ReadOptions) -> Source:
    """Open the rows at `record_path`, which is inferred if it is omitted."""
    record_path, notes = read_options.record_path, []
    if record_path is None:
        record_path = _infer_record_path(document, source_name)
        if record_path not in ("", _SAVED_RESULT_PATH):
            text = f"Read the rows at {quote_label(record_path)} in {source_name}."
            notes.append(Note(NoteKind.SOURCE, text))
    requested_fields = list_requested_fields(read_options)
    records = select_records(document, record_path, requested_fields, source_name)
    source = RecordsSource(records, source_name, requested_fields)
    source.notes += notes
    return source


def _infer_record_path(document: Any, source_name: str) -> str:
    paths = list_record_paths(document)
    if not paths:
        raise make_no_rows_error(source_name)
    if _SAVED_RESULT_PATH in paths:
        return _SAVED_RESULT_PATH
    if "schema.fields" in paths and "data" in paths:  # A Table Schema, as pandas writes it.
        return "data"
    if len(paths) > 1:
        raise InputError(
            f"{source_name} has several arrays of rows. Give record_path (--record-path) as one "
            f"of {format_labels(paths)}. A * stands for every key of an object.",
            parameter="record_path",
        )
    return paths[0]


def _is_single_row(record: Record, source_name: str, read_options: ReadOptions) -> bool:
    """Return whether a document is one row, as opposed to a container of rows.

    It is if it has a scalar and no array, or if only its own fields include the measure columns.
    """
    arrays = [array for _, array in iter_arrays(record)]
    if not arrays and any(type(value) not in (dict, list) for value in record.values()):
        return True
    if not (measure_columns := read_options.measure_columns):
        return False

    def has_measure_columns(rows: Sequence[Any]) -> bool:
        records = [row for row in rows if type(row) is dict]
        columns = RecordsSource(records, source_name, list_requested_fields(read_options)).columns
        names = expand_comma_lists(measure_columns, columns.__contains__)
        return all(name in columns for name in names)

    return has_measure_columns([record]) and not any(map(has_measure_columns, arrays))


def _try_parse_record(line: bytes) -> Record | None:
    """Return the JSON object that `line` contains, or None if it contains anything else."""
    try:
        record = parse_json(line) if line.startswith(b"{") else None
    except ValueError, RecursionError:
        return None
    return record


def _build_schema(paths: Sequence[FieldPath]) -> dict[str, Any]:
    """Return the Polars schema that reads the fields at `paths` as text."""
    subpaths: dict[str, list[FieldPath]] = {}
    for path in paths:
        subpaths.setdefault(path[0], []).append(path[1:])
    return {
        key: pl.Struct(_build_schema(children)) if all(children) else pl.String
        for key, children in subpaths.items()
    }


def _extract_series(frame: pl.DataFrame, paths: Sequence[FieldPath]) -> pl.Series:
    """Return each row's first non-null value among the fields at `paths`."""
    result = None
    for first_key, *keys in paths:
        column = frame.get_column(first_key)
        for key in keys:
            column = column.struct.unnest().get_column(key)
        result = column if result is None else result.zip_with(result.is_not_null(), column)
    if result is None:
        return pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    return result.alias("")  # Series methods treat a name such as ^a$ as a selector.


def _scan_fields(file: LocalFile, requested_fields: Sequence[str]) -> FieldIndex:
    """Index the fields of the leading records.

    A field may be absent from the first records, so the scan continues until it has found all of
    `requested_fields` or has read `MAX_KEY_SCAN_ROWS` rows.
    """
    fields = FieldIndex(requested_fields)
    row_number = 1
    for block, _ in iter_row_blocks(file, block_bytes=HEAD_BLOCK_BYTES, has_quoting=False):
        for record in _iter_block_records(file, block, row_number):
            fields.add_record(record)
            row_number += 1
        columns = ColumnResolver([*fields.group_paths_by_column(), *file.path_columns], file.name)
        is_complete = all(name in columns or "," in name for name in requested_fields)
        if is_complete or row_number > MAX_KEY_SCAN_ROWS:
            break
    return fields


def _iter_file_records(file: LocalFile) -> Iterator[Record]:
    """Yield the non-empty object on each line of `file`."""
    row_number = 1
    for block, _ in iter_row_blocks(file, has_quoting=False):
        records = list(_iter_block_records(file, block, row_number))
        row_number += len(records)
        yield from filter(None, records)


def _iter_block_records(file: LocalFile, block: bytes, first_row_number: int) -> Iterator[Record]:
    """Yield the object on each line of `block`. A blank line gives an empty one."""
    for row_number, line in enumerate(block.splitlines(), first_row_number):
        try:
            record = parse_json(line.strip() or b"{}")
        except RecursionError:
            raise make_depth_error(f"Row {row_number:,} of {file.name}") from None
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"In {file.name}, row {row_number:,} is not a complete JSON object: "
                f"{quote_label(line.decode(errors='replace'))}. If the file is truncated, save or "
                "download it again."
            )
        yield record
