"""JSON parsing, and JSON objects as rows, with nested fields under dotted column names."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, override

import polars as pl

from tallybayes.data.limits import MAX_FIELD_COUNT, MAX_JSON_DEPTH
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import escape_column_name, normalize_column_name
from tallybayes.data.parsing.labels import build_series
from tallybayes.data.sources.base import Source, add_row_numbers, make_read_error
from tallybayes.errors import InputError
from tallybayes.validation import expand_comma_lists

type Record = dict[str, Any]
type FieldPath = tuple[str, ...]

_NON_WHITESPACE_PATTERN = re.compile(r"\S")
_SURROGATE_PATTERN = re.compile(rb"\\u[dD][89a-fA-F]")
# Escaped backslashes and surrogate pairs match too, so that the scan cannot start inside one.
_ESCAPE_PATTERN = re.compile(rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|(\\)(ud[89a-f])")


def escape_lone_surrogates(content: bytes) -> bytes:
    """Escape the backslash of each unpaired surrogate escape, so that it parses as plain text.

    JSON allows them, but UTF-8 cannot represent them: Polars raises, or substitutes NUL.
    """
    if not _SURROGATE_PATTERN.search(content):
        return content
    return _ESCAPE_PATTERN.sub(rb"\1\2\2\3", content)


def parse_json(content: bytes) -> Any:
    """Parse UTF-8 JSON. Raises `ValueError` or `RecursionError`."""
    return json.loads(_decode_content(content))


def _decode_content(content: bytes) -> str:
    return escape_lone_surrogates(content).decode().removeprefix("\ufeff")


def parse_json_document(content: bytes, source_name: str) -> Any:
    """Parse UTF-8 JSON. Concatenated values, as from jq, give a list. Raises `InputError`."""
    try:
        text, decoder = _decode_content(content), json.JSONDecoder()
        values, offset = [], 0
        while token := _NON_WHITESPACE_PATTERN.search(text, offset):
            value, offset = decoder.raw_decode(text, token.start())
            values.append(value)
        return values[0] if len(values) == 1 else values
    except RecursionError:
        raise make_depth_error(source_name) from None
    except ValueError as error:
        raise make_read_error(source_name, error) from None


def make_depth_error(source_name: str) -> InputError:
    """Return the `InputError` for JSON whose nesting exhausts the parser's stack."""
    return InputError(
        f"{source_name} is nested too deeply to parse. Fields are read to a depth of "
        f"{MAX_JSON_DEPTH} levels.",
        parameter="data",
    )


def list_requested_fields(read_options: ReadOptions) -> list[str]:
    """Return the requested columns under both interpretations of `a,b`: one name or a list."""
    return [*read_options.requested_columns, *expand_comma_lists(read_options.requested_columns)]


def _join_path(path: FieldPath) -> str:
    return ".".join(map(str, path))  # The keys of a Python dict may have any type.


class FieldIndex:
    """The fields that occur in a set of records, in order of first occurrence.

    Beyond `MAX_FIELD_COUNT` fields, as when the keys are IDs, only requested ones are indexed.
    """

    def __init__(self, requested_columns: Iterable[str]) -> None:
        self._requested_keys = set(map(normalize_column_name, requested_columns))
        self._leaf_paths: dict[FieldPath, None] = {}
        self._container_paths: set[FieldPath] = set()

    def add_record(self, record: Record, prefix: FieldPath = ()) -> None:
        """Index the fields of `record`, which is at `prefix` within a row."""
        for key, value in record.items():
            path = (*prefix, key)
            if type(value) is dict or type(value) is list:
                self._container_paths.add(path)
                if type(value) is dict and value and len(path) < MAX_JSON_DEPTH:
                    self.add_record(value, path)
                    continue
            if path not in self._leaf_paths and (
                not prefix
                or len(self._leaf_paths) < MAX_FIELD_COUNT
                or normalize_column_name(_join_path(path)) in self._requested_keys
            ):
                self._leaf_paths[path] = None

    def group_paths_by_column(self) -> dict[str, list[FieldPath]]:
        """Return the paths of each column, shallowest first: `a.b` is one key, or two."""
        paths_by_column: dict[str, list[FieldPath]] = {}
        for path in self._leaf_paths:
            paths_by_column.setdefault(escape_column_name(_join_path(path)), []).append(path)
        return {name: sorted(paths, key=len) for name, paths in paths_by_column.items()}

    def is_scalar(self, path: FieldPath) -> bool:
        """Return whether no record has a list or an object at `path`."""
        return path not in self._container_paths


class JsonSource(Source):
    """A source whose columns are the fields of a `FieldIndex`."""

    def __init__(self, name: str, fields: FieldIndex) -> None:
        paths_by_column = fields.group_paths_by_column()
        super().__init__(name, list(paths_by_column))
        self._scalar_paths = {
            column: scalar_paths
            for column, paths in paths_by_column.items()
            if (scalar_paths := list(filter(fields.is_scalar, paths)))
        }
        nested_columns = (name for name, paths in paths_by_column.items() if len(paths[0]) > 1)
        self.defaults = replace(self.defaults, nested_columns=frozenset(nested_columns))

    @override
    def select_scalar_columns(self, column_names: Sequence[str]) -> list[str]:
        return [name for name in column_names if name in self._scalar_paths]

    def _extract_values(self, records: Sequence[Record], column: str) -> list[Any]:
        """Return each record's first non-null value among the paths of `column`."""
        values: list[Any] = [None] * len(records)
        for path in self._scalar_paths.get(column, ()):
            nodes: Sequence[Any] = records
            for key in path:
                nodes = [node.get(key) if type(node) is dict else None for node in nodes]
            values = [new if old is None else old for old, new in zip(values, nodes, strict=True)]
        return values


class RecordsSource(JsonSource):
    """Records in memory. A column is converted only if it is read."""

    def __init__(
        self, records: Sequence[Record], name: str, requested_columns: Iterable[str]
    ) -> None:
        fields = FieldIndex(requested_columns)
        for record in records:
            fields.add_record(record)
        super().__init__(name, fields)
        self._records = records

    @override
    def read_head(self, row_count: int) -> pl.DataFrame:
        return self._build_frame(self._records[:row_count], self.columns.names)

    @override
    def iter_batches(
        self, column_names: Sequence[str], with_row_numbers: bool
    ) -> Iterator[pl.DataFrame]:
        batch = self._build_frame(self._records, column_names)
        yield add_row_numbers(batch, 1) if with_row_numbers else batch

    def _build_frame(self, records: Sequence[Record], column_names: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame(
            {name: build_series(self._extract_values(records, name)) for name in column_names}
        )
