"""Recognition of the unit, date and segment columns that a verb may use by default."""

import re
from collections.abc import Collection

import polars as pl

from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.parsing.labels import is_missing_label
from tallybayes.data.sources.base import Source
lazy from tallybayes.data.parsing.datetimes import is_date_series

UNIT_COLUMN_NAMES = (
    *("user_id", "user", "visitor_id", "visitor", "customer_id", "customer", "account_id"),
    *("patient_id", "participant_id", "subject_id", "student_id", "device_id", "session_id"),
    *("task_id", "doc_id", "question_id", "problem_id", "example_id", "item_id", "item"),
)
"""In order of priority. Letter case and separators are ignored, so `userId` matches too."""

MAX_SEGMENTED_ROW_COUNT = 100_000
"""A longer table of totals is not searched for segments."""

_SAMPLE_ROW_COUNT = 100
_DATE_PREFILTER = re.compile(r"\d.*\W|\W.*\d").search


def list_unit_columns(source: Source, used_columns: Collection[str]) -> list[str]:
    """Return the other columns that are named as a unit, in order of priority."""
    names = {_remove_separators(name): name for name in source.columns.names[::-1]}
    matches = (names.get(key) for key in _UNIT_KEYS)
    candidates = [name for name in matches if name is not None and name not in used_columns]
    return source.select_scalar_columns(candidates) if candidates else []


def is_unit_column(name: str) -> bool:
    """Return whether `name` is one of `UNIT_COLUMN_NAMES`."""
    return _remove_separators(name) in _UNIT_KEYS


def find_date_column(source: Source, used_columns: Collection[str]) -> str | None:
    """Return the only other column of dates or timestamps, or None if there are none or several."""
    candidates = [name for name in source.columns.names if name not in used_columns]
    if not candidates:
        return None
    sample = source.read_head(_SAMPLE_ROW_COUNT)
    matches = [name for name in candidates if _contains_dates(sample[name])]
    return matches[0] if len(matches) == 1 else None


def find_segment_columns(source: Source, roles: ColumnRoles) -> list[str]:
    """Return the first unused columns that identify each row of totals within its group.

    A column qualifies only if its values repeat, as those that the groups share must. The result is
    empty if no columns are needed, or if all of them do not suffice.
    """
    names = [name for name in source.columns.names if name not in roles.used_columns]
    if not (names := names and source.select_scalar_columns(names)):
        return []
    sample = source.read_head(MAX_SEGMENTED_ROW_COUNT + 1)
    if sample.height > MAX_SEGMENTED_ROW_COUNT:
        return []
    keys = [sample[name] for name in roles.label_columns]
    segments: list[str] = []
    group_count = pl.DataFrame(keys).n_unique()
    for column in (sample[name] for name in names):
        if group_count == sample.height or 2 * column.n_unique() > sample.height + 1:
            continue
        if (new_count := pl.DataFrame([*keys, column]).n_unique()) > group_count:
            keys, segments, group_count = [*keys, column], [*segments, column.name], new_count
    return segments if group_count == sample.height else []


def _remove_separators(name: str) -> str:
    return re.sub(r"[ _.-]", "", normalize_column_name(name))


_UNIT_KEYS = tuple(map(_remove_separators, UNIT_COLUMN_NAMES))


def _contains_dates(column: pl.Series) -> bool:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column.dtype in (pl.Date, pl.Datetime)
    labels = [label for label in column.drop_nulls().unique() if not is_missing_label(label)]
    # Most columns fail the regular expression, which is far cheaper than the parsers.
    return bool(labels) and all(map(_DATE_PREFILTER, labels)) and is_date_series(pl.Series(labels))
