"""JSON documents that store a table by column, or as arrays below a list of column names."""

from collections.abc import Collection
from typing import Any

from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.sources.files.json_records import Record

_SPLIT_LAYOUT_KEYS = {"columns", "index", "data"}


def convert_columns_to_records(
    document: Record, requested_columns: Collection[str]
) -> list[Record] | None:
    """Return the rows of a table in a layout of pandas' `to_json`, or None for any other document.

    An object of columns has the shape of an object of rows, so it is recognized only if one of
    `requested_columns` is a top-level key.
    """
    if _is_split_layout(document):
        names = list(map(str, document["columns"]))
        return [dict(zip(names, row, strict=True)) for row in document["data"]]
    if set(map(normalize_column_name, requested_columns)).isdisjoint(
        map(normalize_column_name, document)
    ):
        return None
    columns = [
        dict(enumerate(value)) if type(value) is list else value for value in document.values()
    ]
    if not all(_is_scalar_mapping(item) and item.keys() == columns[0].keys() for item in columns):
        return None
    named_columns = list(zip(document, columns, strict=True))
    return [{name: column[key] for name, column in named_columns} for key in columns[0]]


def _is_split_layout(document: Record) -> bool:
    names, rows = document.get("columns"), document.get("data")
    if not (document.keys() <= _SPLIT_LAYOUT_KEYS and type(names) is type(rows) is list):
        return False
    return all(type(row) is list and len(row) == len(names) for row in rows)


def _is_scalar_mapping(value: Any) -> bool:
    return type(value) is dict and {dict, list}.isdisjoint(map(type, value.values()))
