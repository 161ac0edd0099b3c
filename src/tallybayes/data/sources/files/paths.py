"""Expansion of path arguments: labels, globs, directories and Hive partitions."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
lazy import glob
lazy from urllib.parse import unquote

from tallybayes.data.parsing.columns import suggest_closest_match
from tallybayes.data.parsing.labels import sort_paths_naturally
from tallybayes.display.formatting import format_label
from tallybayes.errors import InputError

STDIN_LOCATION = "-"
_URL_PATTERN = re.compile(r"[A-Za-z][\w+.:-]+://")

# Hidden files, Hadoop's markers and temporary directories, and the lock files of Office.
_IGNORED_PREFIXES = (".", "_", "~$")
_TRANSACTION_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def split_label(argument: str) -> tuple[str | None, str]:
    """Split `label=location`. The label is None if `argument` is itself a location.

    Both parts may contain `=`, so the location is the longest suffix that exists.
    """
    offsets = [match.end() for match in re.finditer("=", argument.partition("://")[0])]
    if not offsets or _is_location(argument):
        return None, argument
    offset = next((offset for offset in offsets if _is_location(argument[offset:])), None)
    if offset is None:  # Let the error name the part that is more probably the missing path.
        is_labelled = os.sep not in argument[: offsets[0]] and not os.path.isdir(
            os.path.dirname(argument)
        )
        offset = offsets[0] if is_labelled else 0
    return argument[:offset].removesuffix("=") or None, argument[offset:]


def expand_path_pattern(path_pattern: str) -> list[str]:
    """Return the files of a path, a directory or a glob, in natural order."""
    path = os.path.expanduser(path_pattern)
    if os.path.exists(path) and not os.path.isdir(path):
        return [path]
    matches = [path] if os.path.isdir(path) else glob.glob(path, recursive=True)
    # A glob stands for directories only if it matches no file: `logs/**` matches both.
    files = list(filter(os.path.isfile, matches)) or [
        file for match in filter(os.path.isdir, matches) for file in _iter_directory_files(match)
    ]
    if files:
        return sort_paths_naturally(files)
    name = format_label(path_pattern, 200)
    if matches:
        raise InputError(f"There is no data file in {name}. Check the path.", parameter="data")
    suggestion = ""
    with suppress(OSError, ValueError):
        sibling_names = os.listdir(os.path.dirname(path) or ".")
        suggestion = suggest_closest_match(os.path.basename(path), sibling_names)
    raise InputError(
        f"There is no file {name}.{suggestion or ' Check the path.'}", parameter="data"
    )


def parse_hive_partitions(path: str) -> dict[str, str | None]:
    """Return the value of each `key=value` directory in `path`."""
    parts = (name.partition("=") for name in Path(path).parent.parts)
    return {
        unquote(key): None if value == _HIVE_NULL else unquote(value)
        for key, separator, value in parts
        if key and separator
    }


def build_file_labels(
    paths: Sequence[str | None], input_names: Sequence[str]
) -> tuple[list[str], list[str | None]]:
    """Return the values of the columns `file` and `directory`.

    The directories that all paths share are omitted, so different paths have different values.
    An input with no path has no directory, and is named by `input_names` and its position.
    """
    # Bytes that are invalid in the file system's encoding cannot be in a Polars string.
    absolute_paths = {
        path: Path(os.fsencode(os.path.abspath(path)).decode(errors="backslashreplace"))
        for path in filter(None, paths)
    }
    parents = {path.parent for path in absolute_paths.values()} or {Path()}
    file_root = os.path.commonpath(parents)
    directory_root = os.path.commonpath({parent.parent for parent in parents})
    file_names: list[str] = []
    directory_names: list[str | None] = []
    for position, (path, name) in enumerate(zip(paths, input_names, strict=True), 1):
        if path is None:
            file_names.append(f"{name} ({position})" if len(paths) > 1 else name)
            directory_names.append(None)
        else:
            file_names.append(absolute_paths[path].relative_to(file_root).as_posix())
            directory = absolute_paths[path].parent.relative_to(directory_root)
            directory_names.append(directory.as_posix())
    return file_names, directory_names


def _is_location(text: str) -> bool:
    path = os.path.expanduser(text)
    return bool(
        text == STDIN_LOCATION
        or _URL_PATTERN.match(text)
        or os.path.exists(path)
        or next(glob.iglob(path, recursive=True), None)
    )


def _iter_directory_files(directory: str) -> Iterator[str]:
    """Yield the non-empty files below `directory`. An unreadable directory raises `OSError`."""
    names = os.listdir(directory)
    for log_name in _TRANSACTION_LOGS.keys() & names:
        raise InputError(
            f"{format_label(directory, 200)} is a {_TRANSACTION_LOGS[log_name]} table, whose files "
            "include deleted rows. Open it with Polars, DuckDB or Spark, and give the frame.",
            parameter="data",
        )
    for name in names:
        path = os.path.join(directory, name)
        if name.startswith(_IGNORED_PREFIXES) and "=" not in name:
            continue
        if os.path.isdir(path):
            yield from _iter_directory_files(path)
        elif os.path.getsize(path):
            yield path
