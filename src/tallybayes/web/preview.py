"""The first rows of a table, and the columns and labels that they supply to the menus."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
from starlette.datastructures import QueryParams

from tallybayes.data.options import OPTION_SPECS, DataOptions
from tallybayes.data.parsing.labels import convert_to_label_series, is_missing_label
from tallybayes.data.parsing.scales import sort_outcome_labels
from tallybayes.data.preview import read_first_rows
from tallybayes.data.sources.defaults import SourceDefaults
from tallybayes.web.inputs import EXCLUDED_OPTIONS, PageInput

FILE_COLUMN = "file"
"""The column that the reader derives from each file's name."""

_SAMPLE_ROW_COUNT = 5000
_MAX_MENU_LABELS = 100


@dataclass(frozen=True)
class Preview:
    """The leading rows of the first file as text, and how it was opened."""

    sample: pl.DataFrame
    defaults: SourceDefaults
    notes: tuple[str, ...]
    file_count: int

    @property
    def columns(self) -> list[str]:
        """The names that a column option accepts."""
        return [*self.sample.columns, *[FILE_COLUMN] * (self.file_count > 1)]

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """The sorted distinct labels of each column, or none if there are too many."""
        return {column.name: _list_column_labels(column) for column in self.sample}

    def list_labels(self, column_names: Iterable[str]) -> list[str]:
        """Return the labels of those of `column_names` that exist."""
        return [label for name in column_names for label in self.labels.get(name, ())]


def _list_column_labels(column: pl.Series) -> list[str]:
    labels = column.drop_nulls().unique()
    if len(labels) > _MAX_MENU_LABELS:
        return []
    return sort_outcome_labels([label for label in labels if not is_missing_label(label)])


def select_table_options(query: QueryParams) -> dict[str, Any]:
    """Return the options of `query` that locate the table, such as `sheet`."""
    return {
        name: query[name]
        for name, option in OPTION_SPECS.items()
        if option.metadata.locates_table and name not in EXCLUDED_OPTIONS and query.get(name)
    }


def read_preview(page_input: PageInput, table_options: dict[str, Any]) -> Preview:
    """Read the leading rows. No column option applies, so an invalid one loses no menu."""
    options: DataOptions = {**table_options}  # type: ignore[typeddict-item]
    head, defaults, notes = read_first_rows(page_input.open_data(), options, _SAMPLE_ROW_COUNT)
    sample = pl.DataFrame([convert_to_label_series(column).alias(column.name) for column in head])
    upload = page_input.get_upload()
    file_count = len(upload.paths) if upload else 1
    return Preview(sample, defaults, tuple(note.text for note in notes), file_count)
