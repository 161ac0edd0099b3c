"""Selection of the rows of a JSON document by `record_path`, and inference of that path."""

from collections.abc import Collection, Iterator
from typing import Any

from tallybayes.data.limits import MAX_JSON_DEPTH
from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.sources.files.json_records import FieldPath, Record
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError

_WILDCARD = "*"
_KEY_COLUMN = "key"
_VALUE_COLUMN = "value"


def list_record_paths(document: Any) -> list[str]:
    """Return the paths of the arrays of objects or, if there are none, of the other arrays.

    Sibling arrays are also listed, first, under one path with a wildcard.
    """
    arrays = dict(iter_arrays(document))
    paths = [path for path, array in arrays.items() if type(array[0]) is dict] or list(arrays)
    names = [".".join(path) for path in paths]
    if len(paths) > 1 and len(set(map(len, paths))) == 1:
        keys_by_level = zip(*paths, strict=True)
        pattern = (keys[0] if len(set(keys)) == 1 else _WILDCARD for keys in keys_by_level)
        return [".".join(pattern), *names]
    return names


def select_records(
    document: Any, record_path: str, requested_columns: Collection[str], source_name: str
) -> list[Record]:
    """Return the rows at `record_path`, or at the root if it is empty.

    Each row gains the key that each wildcard matched, and any field of an enclosing object that
    `requested_columns` names. The row's own fields take precedence.
    """
    if record_path.count(".") >= MAX_JSON_DEPTH:
        raise InputError(
            f"record_path has more than {MAX_JSON_DEPTH} levels, which is the limit.", "record_path"
        )
    names = set(map(normalize_column_name, requested_columns))
    requested_keys = names | {name.partition(".")[0] for name in names}
    records = []
    for node, context in _iter_matches(document, record_path, {}, requested_keys):
        for item in node if type(node) is list else [node]:
            if type(item) is list:
                raise InputError(
                    f"The rows of {source_name} are arrays, whose values have no column names. "
                    'Give an array of objects, such as [{"result": "win"}], or of outcomes.',
                    parameter="data",
                )
            record = item if type(item) is dict else {_VALUE_COLUMN: item}
            records.append(context | record if context else record)
    if records:
        return records
    if not record_path:
        raise make_no_rows_error(source_name)
    paths = list_record_paths(document)
    hint = f"It has arrays at {format_labels(paths)}." if paths else "Omit record_path."
    raise InputError(
        f"{source_name} has no rows at record_path {quote_label(record_path)}. {hint}",
        parameter="record_path",
    )


def make_no_rows_error(source_name: str) -> InputError:
    """Return the `InputError` for a JSON document without a non-empty array."""
    return InputError(
        f'{source_name} contains no rows. Give an array of objects, such as [{{"result": "win"}}], '
        "or record_path (--record-path '*') if each value of an object is a row.",
        parameter="data",
    )


def iter_arrays(node: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, list[Any]]]:
    """Yield the non-empty arrays that are not inside another array."""
    if type(node) is list and node:
        yield path, node
    elif type(node) is dict and len(path) < MAX_JSON_DEPTH:
        for key, value in node.items():
            yield from iter_arrays(value, (*path, key))


def _iter_matches(
    node: Any, path: str, context: Record, requested_keys: Collection[str], key_number: int = 1
) -> Iterator[tuple[Any, Record]]:
    """Yield each non-null value at `path`, with the fields that its rows inherit.

    An array on the way is traversed, with or without a wildcard for it.
    """
    if not path:
        if node is not None:
            yield node, context
        return
    segment, _, remainder = path.partition(".")
    if type(node) is list:
        item_path = remainder if segment == _WILDCARD else path
        for item in node:
            if type(item) is dict or segment == _WILDCARD:
                yield from _iter_matches(item, item_path, context, requested_keys, key_number)
    elif type(node) is dict and segment == _WILDCARD:
        column = _KEY_COLUMN if key_number == 1 else f"{_KEY_COLUMN}_{key_number}"
        for key, child in node.items():
            child_context = context | {column: key}
            yield from _iter_matches(
                child, remainder, child_context, requested_keys, key_number + 1
            )
    elif type(node) is dict:
        inherited = {
            key: value
            for key, value in node.items()
            if key != segment and normalize_column_name(key) in requested_keys
        }
        for key, child in node.items():
            if f"{path}.".startswith(f"{key}."):  # A key may itself contain periods.
                yield from _iter_matches(
                    child, path[len(key) + 1 :], context | inherited, requested_keys, key_number
                )
