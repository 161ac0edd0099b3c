"""The data of a request: a grid of counts, pasted rows or an upload.

No text from a request is ever passed to a verb as `data`, where it could name a path or a URL.
"""

import inspect
import io
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import zip_longest
from typing import Any, Self

from starlette.datastructures import QueryParams

from tallybayes.data.model.counts import CountData
from tallybayes.data.options import DataInput, PathArguments
from tallybayes.data.parsing.integers import parse_count
from tallybayes.data.preview import list_tables
from tallybayes.data.sources.files.formats import FILE_NAME_PATTERN
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.registry import VerbSpec
from tallybayes.web.uploads import Upload, UploadStore

INPUT_KEYS = ("input", "row_name", "row_count", "row_trials", "rows", "upload")
"""The query keys that hold the data."""

EXCLUDED_OPTIONS = ("data", "query")
"""The parameters that no request may set. SQL can name paths and addresses."""

PASTED_FILE_NAME = "data.csv"


def has_data_parameter(verb: VerbSpec) -> bool:
    """Return whether `verb` has the parameter `data`."""
    return "data" in inspect.signature(verb.load_function()).parameters


class InputMode(StrEnum):
    """How the data is entered."""

    RATES = auto()
    CATEGORIES = auto()
    ROWS = auto()
    FILE = auto()


@dataclass(frozen=True)
class GridRow:
    """One row of the grid as typed: a group or a category."""

    name: str = ""
    count: str = ""
    trials: str = ""


@dataclass(frozen=True)
class PageInput:
    """The data fields of a request, unvalidated, so that the form can show them again."""

    mode: InputMode
    grid_rows: tuple[GridRow, ...]
    pasted_text: str
    upload_token: str
    store: UploadStore

    @classmethod
    def from_query(cls, query: QueryParams, store: UploadStore) -> Self:
        """Read the `INPUT_KEYS` of `query`."""
        mode = InputMode(query["input"]) if query.get("input") in InputMode else InputMode.RATES
        columns = (query.getlist(f"row_{name}") for name in ("name", "count", "trials"))
        rows = (GridRow(*map(str.strip, cells)) for cells in zip_longest(*columns, fillvalue=""))
        grid_rows = tuple(row for row in rows if row != GridRow())
        return cls(mode, grid_rows, query.get("rows", ""), query.get("upload", ""), store)

    @property
    def is_table(self) -> bool:
        """Whether the data has columns."""
        return self.mode in (InputMode.ROWS, InputMode.FILE)

    def get_upload(self) -> Upload | None:
        """Return the uploaded files, or None in another mode."""
        return self.store.get_upload(self.upload_token) if self.mode is InputMode.FILE else None

    def open_data(self) -> DataInput:
        """Return the `data` argument of a verb."""
        if upload := self.get_upload():
            return upload.paths
        if self.mode is not InputMode.ROWS:
            return self._parse_grid()
        if not self.pasted_text.strip():
            raise InputError("Paste or type some rows, with the column names first.", "data")
        return io.BytesIO(self.pasted_text.encode())

    def describe_data(self) -> DataInput:
        """Return the data as the equivalent command names it. It is never opened."""
        if upload := self.get_upload():
            return PathArguments(  # Without a directory, another name could be read as counts.
                name if FILE_NAME_PATTERN.fullmatch(name) else f"./{name}"
                for name in upload.file_names
            )
        return PathArguments([PASTED_FILE_NAME]) if self.is_table else self._parse_grid()

    def call_verb(self, verb: VerbSpec, options: Mapping[str, Any]) -> Any:
        """Call `verb` on this data, if it takes any."""
        return verb.load_function()(
            *[self.open_data()] if has_data_parameter(verb) else [], **options
        )

    def list_tables(self) -> dict[str, list[str]]:
        """Return `table` or `sheet` with its values, if an uploaded file has several."""
        with suppress(InputError):  # `open_data` and the verb raise it again.
            if upload := self.get_upload():
                return {k: v for k, v in list_tables(upload.paths).items() if len(v) > 1}
        return {}

    def replace_source_names(self, text: str) -> str:
        """Return `text` with the data named as the user knows it."""
        if self.mode is InputMode.ROWS:
            return text.replace("the open file", "the pasted table")
        return self.store.strip_directories(text)

    def _parse_grid(self) -> CountData:
        rows = [row for row in self.grid_rows if row.count or row.trials]
        if not rows:
            raise InputError("Type the counts to begin.", "data")
        names = [row.name or str(number) for number, row in enumerate(rows, 1)]
        for name in (name for name, count in Counter(names).items() if count > 1):
            raise InputError(f"Two rows are named {quote_label(name)}. Rename one.", "data")
        counts = [_parse_cell(row.count, name) for row, name in zip(rows, names, strict=True)]
        if self.mode is InputMode.CATEGORIES:
            return CountData.from_counts(counts, names)
        trials = [_parse_cell(row.trials, name) for row, name in zip(rows, names, strict=True)]
        for name, success_count, trial_count in zip(names, counts, trials, strict=True):
            if success_count > trial_count:
                raise InputError(f"Row {quote_label(name)} has more successes than trials.", "data")
        if len(rows) == 1 and not rows[0].name:
            return CountData.from_trials(counts[0], trials[0])
        return CountData.from_trials(counts, trials, names)


def _parse_cell(text: str, row_name: str) -> int:
    try:
        count = parse_count(text)
    except ValueError as error:
        problem = str(error).partition(". ")[0]  # The advice that follows is for files.
        message = f"Row {quote_label(row_name)} has {quote_label(text)}, {problem}."
        raise InputError(message, "data") from None
    if count is None:
        raise InputError(f"Row {quote_label(row_name)} lacks a count.", "data")
    return count
