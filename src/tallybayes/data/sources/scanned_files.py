"""The local files that a lazy frame or a relation reads, which output must not overwrite."""

import gc
import glob
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
lazy from urllib.parse import unquote

import polars as pl
lazy import duckdb

_SQL_TOKEN_PATTERN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|'((?:[^']|'')*)'|"((?:[^"]|"")*)"|(\w+(?:\.\w+)+)""", re.DOTALL
)
"""Matches a comment, or captures a string, a quoted name or a dotted name such as v.csv."""


def list_polars_files(frame: pl.LazyFrame) -> tuple[Path, ...]:
    """Return the files of every scan node in the plan. `explain` would abbreviate them."""
    locations, has_python_scan = _list_scan_paths(frame)
    return _resolve_files([*locations, *(_list_live_files() if has_python_scan else ())])


def _list_scan_paths(frame: pl.LazyFrame) -> tuple[list[str], bool]:
    """Return the paths in the plan, and whether it also scans an opaque Python object."""
    locations, has_python_scan = list[str](), False
    with suppress(pl.exceptions.PolarsError):  # Reading the frame reports the error.
        visitor = frame._ldf.visit()
        nodes = [visitor.get_node()]
        while nodes:
            visitor.set_node(nodes.pop())
            nodes += visitor.get_inputs()
            with suppress(NotImplementedError):  # A node that Python cannot represent.
                node = visitor.view_current_node()
                locations += getattr(node, "paths", ())
                has_python_scan |= type(node).__name__ == "PythonScan"
    return locations, has_python_scan


def _list_live_files() -> list[str]:
    """Return the files of all frames, relations and datasets, since an opaque one may be any."""
    locations: list[str] = []
    for item in gc.get_objects():
        match type(item).__name__:
            case "LazyFrame" if isinstance(item, pl.LazyFrame):
                locations += _list_scan_paths(item)[0]
            case "FileSystemDataset":
                locations += item.files
            case "DuckDBPyRelation":
                with suppress(duckdb.Error):  # Its connection may be closed.
                    locations += _list_named_files(item, ())
    return locations


def list_spark_files(frame: Any) -> tuple[Path, ...]:
    """Return the local files of a PySpark frame."""
    return _resolve_files(frame.inputFiles())


def list_duckdb_files(relation: Any) -> tuple[Path, ...]:
    """Return the database files, and the files that the relation's SQL names or its profile lists.

    DuckDB has no list of the files in a plan.
    """
    catalog_query = (
        "SELECT NULL, path FROM duckdb_databases() WHERE path IS NOT NULL "
        "UNION ALL SELECT view_name, sql FROM duckdb_views() WHERE NOT internal"
    )
    catalog = relation.query("tallybayes_source", catalog_query).fetchall()
    locations = [text for view, text in catalog if view is None]
    views = [(view.lower(), text) for view, text in catalog if view is not None]
    locations += _list_named_files(relation, views) + _list_profiled_files(relation)
    # If the SQL names a Python variable, DuckDB holds its value opaquely.
    if any(getattr(node, "_captured", ()) for node in _iter_relations(relation)):
        locations += _list_live_files()
    return _resolve_files(locations)


def _list_named_files(relation: Any, views: Sequence[tuple[str, str]]) -> list[str]:
    """Return the paths that match a string in `relation`, or in the `views` (name, SQL) it uses."""
    texts, patterns = list[str](), list[str]()
    for node in _iter_relations(relation):
        texts.append(node.sql_query())
        patterns += _iter_strings(getattr(node, "_params", None))
    for text in texts:  # It grows by the definition of each view that is named.
        texts += [sql for view, sql in views if view in text.lower() and sql not in texts]
        for string, quoted_name, dotted_name in _SQL_TOKEN_PATTERN.findall(text):
            patterns.append(string.replace("''", "'") or quoted_name or dotted_name)
    paths = [os.path.expanduser(p.removeprefix("file://")) for p in patterns if "\0" not in p]
    # A pattern without a period or a separator, such as '*', is more likely a label.
    globs = [path for path in set(paths) if "." in path or os.sep in path]
    return [*paths, *(p for path in globs for p in glob.glob(path, recursive=True))]


def _list_profiled_files(relation: Any) -> list[str]:
    """Return the files that DuckDB reports for one row, even if their paths are computed."""
    names: list[str] = []

    def collect_names(node: dict[str, Any]) -> dict[str, Any]:
        text = node.get("Filename(s)", "")
        names.extend([text, *text.split(", ")])
        return node

    with suppress(duckdb.Error):  # Reading the relation reports the error.
        json.loads(relation.limit(1).explain("analyze", format="json"), object_hook=collect_names)
    return names


def _iter_relations(relation: Any) -> Iterator[Any]:
    """Yield `relation` and the relations that it is derived from."""
    yield relation
    for child in getattr(relation, "_inputs", ()):
        yield from _iter_relations(child)


def _iter_strings(parameters: object) -> Iterator[str]:
    if isinstance(parameters, str):
        yield parameters
    elif isinstance(parameters, list | tuple | dict):
        for item in parameters.values() if isinstance(parameters, dict) else parameters:
            yield from _iter_strings(item)


def _resolve_files(locations: Iterable[str]) -> tuple[Path, ...]:
    """Return the existing files among paths and `file:` URLs."""
    paths = (
        unquote(re.sub("^file:(//)?", "", location)) if location.startswith("file:") else location
        for location in dict.fromkeys(locations)
    )
    return tuple(Path(path).resolve() for path in paths if os.path.isfile(path))
