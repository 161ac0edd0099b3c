"""Normalization of column names, and column lookup by name or 1-based position."""

import unicodedata
from collections.abc import Iterable, Sequence
lazy from difflib import get_close_matches

from tallybayes.display.formatting import format_labels, format_list, quote_label
from tallybayes.errors import InputError
from tallybayes.validation import expand_comma_lists


def normalize_column_name(name: str) -> str:
    """Return the comparison key of `name`: NFKC, case-folded, with whitespace collapsed."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().strip("\ufeff").split())


def suggest_closest_match(name: str, candidates: Iterable[str]) -> str:
    """Return ' Did you mean ...?' with the candidate most similar to `name`, or '' if none is."""
    candidates_by_key = {normalize_column_name(candidate): candidate for candidate in candidates}
    matches = get_close_matches(normalize_column_name(name), candidates_by_key, n=1)
    return f" Did you mean {quote_label(candidates_by_key[matches[0]])}?" if matches else ""


def escape_column_name(name: str) -> str:
    """Append a space to a name that Polars would treat as a selector: `*` or `^...$`."""
    return f"{name} " if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def unescape_column_name(name: str) -> str:
    """Invert `escape_column_name`."""
    return name[:-1] if escape_column_name(name[:-1]) == name else name


def deduplicate_column_names(header: Iterable[str | None]) -> list[str]:
    """Return unique names. A blank name becomes its position; a duplicate gets it as a suffix."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = escape_column_name((cell or "").strip()) or str(position)
        while name in names:
            name = f"{name} (column {position})"
        names[name] = None
    return list(names)


class ColumnResolver:
    """Resolves user-supplied names or 1-based positions to the column names of one table."""

    def __init__(self, names: Sequence[str], source_name: str) -> None:
        self.names, self.source_name = names, source_name
        self._names_by_key: dict[str, list[str]] = {}
        for position, name in enumerate(names, 1):
            stem = name.removesuffix(f" (column {position})")
            self._names_by_key.setdefault(normalize_column_name(stem), []).append(name)

    def __contains__(self, name: str) -> bool:
        return normalize_column_name(name) in self._names_by_key

    def resolve_name(self, name: str, parameter: str | None = None) -> str:
        """Return the column that `name` identifies. Errors are attributed to `parameter`."""
        matches = self._names_by_key.get(normalize_column_name(name), [])
        is_duplicated = any(other.startswith(f"{matches[0]} (column ") for other in matches[1:])
        if len(matches) == 1:
            return matches[0]
        if name in matches and not is_duplicated:
            return name
        if matches:
            positions = format_list(str(self.names.index(match) + 1) for match in matches)
            raise InputError(
                f"Columns {positions} of {self.source_name} are all named {quote_label(name)}. "
                "Rename one, or give its position instead of the name.",
                parameter,
            )
        if name.strip().isdecimal() and 1 <= int(name) <= len(self.names):
            return self.names[int(name) - 1]
        available_columns = (
            f"Its columns are {format_labels(self.names, 20)}."
            if self.names
            else "It has no columns."
        )
        raise InputError(
            f"There is no column {quote_label(name)} in {self.source_name}."
            f"{suggest_closest_match(name, self.names)} {available_columns}",
            parameter,
        )

    def resolve_names(self, names: Iterable[str], parameter: str | None = None) -> tuple[str, ...]:
        """Resolve `names` without duplicates. `a,b` is a list unless a column has that name."""
        items = expand_comma_lists(names, self.__contains__)
        return tuple(dict.fromkeys(self.resolve_name(item, parameter) for item in items))
