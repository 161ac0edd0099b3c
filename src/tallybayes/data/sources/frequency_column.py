"""Detection of an unused column that holds the frequency of each row, as `Freq` does in R."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.parsing.integers import parse_count_series
from tallybayes.data.parsing.labels import compute_missing_label_mask, convert_to_label_series
from tallybayes.data.sources.base import Source
from tallybayes.display.formatting import quote_label
from tallybayes.notes import Note, NoteKind

type RoleResolver = Callable[[Source, ReadOptions], ColumnRoles]

_SAMPLE_ROW_COUNT = 1000
_FREQUENCY_COLUMN_NAMES = ("freq", "frequency", "count", "counts", "n")
_COUNT_PATTERN = "^[0-9]+$"
_DECIMAL_PATTERN = r"^ *[0-9]+[.,][0-9]+ *$"
_MIN_SHARED_KEY_FRACTION = 0.25


def infer_weight(
    sources: Sequence[Source], read_options: ReadOptions, resolve_roles: RoleResolver
) -> ReadOptions:
    """Return `read_options` with `weight` set if it is omitted from a frequency table.

    The first of `sources` decides, and all must have the column.
    """
    source = sources[0]
    if read_options.weight or not read_options.infers_weight:
        return read_options
    if not (names := _select_frequency_names(source.columns.names)):
        return read_options
    roles = resolve_roles(source, read_options)
    names = [name for name in names if name not in roles.used_columns]
    if len(names) != 1 or roles.count_columns or not roles.outcome_columns:
        return read_options
    (name,) = names
    if not (
        all(name in other.columns for other in sources) and _is_frequency_table(source, roles, name)
    ):
        return read_options
    text = (
        f"Counted each row as often as {quote_label(name)} says. To count each row once, give "
        "weight=False (--no-weight)."
    )
    return replace(read_options, weight=name, notes=(Note(NoteKind.COLUMNS, text),))


def suggest_weight_column(
    source: Source, roles: ColumnRoles, are_outcomes_unique: bool
) -> list[Note]:
    """Return a note if an unweighted table seems to have an unused frequency column.

    The column is recognized by its name or, if `are_outcomes_unique` (each outcome label is in
    exactly one row), by containing only non-negative integers.
    """
    unused_columns = [name for name in source.columns.names if name not in roles.used_columns]
    candidates = _select_frequency_names(unused_columns)
    if are_outcomes_unique and unused_columns and not candidates:
        sample = _read_label_sample(source, unused_columns)
        candidates = [column.name for column in sample if column.str.contains(_COUNT_PATTERN).all()]
    template = "Counted each row once. If {} says how often a row happened, give it as weight."
    return [Note(NoteKind.COLUMNS, template.format(quote_label(name))) for name in candidates[-1:]]


def _select_frequency_names(names: Sequence[str]) -> list[str]:
    return [name for name in names if normalize_column_name(name) in _FREQUENCY_COLUMN_NAMES]


def _read_label_sample(source: Source, names: Sequence[str]) -> pl.DataFrame:
    """Return the first rows of the scalar columns among `names`, as text."""
    sample = source.read_head(_SAMPLE_ROW_COUNT)
    scalar_names = source.select_scalar_columns(list(names))
    return pl.DataFrame({name: convert_to_label_series(sample[name]) for name in scalar_names})


def _is_frequency_table(source: Source, roles: ColumnRoles, frequency_name: str) -> bool:
    """Return whether the first rows have one row for each combination of key and outcome.

    The key is every other column, except unused ones whose values are all distinct, such as a row
    number. An event log either repeats a combination, or has only one outcome for each key.
    """
    sample = _read_label_sample(source, source.columns.names)
    if not {frequency_name, *roles.outcome_columns} <= set(sample.columns):
        return False
    sample = sample.filter(~compute_missing_label_mask(sample[roles.outcome_columns[0]]))
    if not _has_frequencies(sample[frequency_name]):
        return False
    key_names = [
        column.name
        for column in sample.drop(frequency_name, *roles.outcome_columns)
        if column.name in roles.used_columns or not column.is_unique().all()
    ]
    if sample.select(*key_names, *roles.outcome_columns).is_duplicated().any():
        return False
    if not key_names:
        return True
    return sample.select(key_names).is_duplicated().sum() >= _MIN_SHARED_KEY_FRACTION * len(sample)


def _has_frequencies(column: pl.Series) -> bool:
    """Return whether `column` is mostly numbers, other than row numbers or only 1.

    A value that is not a count is reported when the column is read as `weight`.
    """
    counts = parse_count_series(column, None)
    is_number = counts.is_not_null() | column.str.contains(_DECIMAL_PATTERN)
    is_row_number = len(counts) > 2 and counts.diff()[1:].eq_missing(1).all()
    return 2 * is_number.sum() > len(column) and not (is_row_number or counts.eq_missing(1).all())
