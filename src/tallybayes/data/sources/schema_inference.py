"""Resolution of column options against a source, and inference of the omitted ones."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from tallybayes.data.model.roles import FUNNEL_STEP_ROLE, METRIC_COLUMN, ColumnRoles
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.datetimes import is_date_series
from tallybayes.data.parsing.labels import (
    convert_to_label_series,
    is_missing_label,
    match_binary_labels,
    normalize_label,
)
from tallybayes.data.sources.base import Source
from tallybayes.data.sources.metric_columns import has_flag_steps, resolve_metrics
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.validation import expand_comma_lists

_SAMPLE_ROW_COUNT = 1000


def apply_source_defaults(
    sources: Sequence[Source], read_options: ReadOptions, *, needs_time: bool
) -> ReadOptions:
    """Return `read_options` with omitted options set from the `defaults` that all sources declare.

    The default `time` applies only if `needs_time`. The default outcome may differ between the
    sources, so `infer_column_roles` applies it.

    Raises:
        InputError: If the options would pool the values of a `partition_column`.
    """
    for name in ("by", "case", "time") if needs_time else ("by", "case"):
        value, *other_values = {getattr(source.defaults, name) for source in sources}
        if value is not None and not other_values and getattr(read_options, name) is None:
            read_options = replace(read_options, **{name: value})
    for source in sources:
        _check_partition_column(source, read_options)
    return _apply_default_rate_labels(sources, read_options)


def infer_column_roles(source: Source, read_options: ReadOptions) -> ColumnRoles:
    """Resolve the column options to columns of `source`, inferring the measure if it is omitted."""
    read_options, notes = _infer_measure_options(source, read_options)
    columns = source.columns

    def resolve_option(parameter: str) -> str | None:
        name = getattr(read_options, parameter)
        return None if name is None else columns.resolve_name(name, parameter)

    def resolve_columns(parameter: str) -> tuple[str, ...]:
        names = getattr(read_options, parameter)
        if isinstance(names, str):
            return (columns.resolve_name(names, parameter),)
        return columns.resolve_names(names or (), parameter)

    metrics = resolve_metrics(source, read_options)
    steps = columns.resolve_names(read_options.funnel, "funnel")
    total_columns = [(FUNNEL_STEP_ROLE, name) for name in steps] + [
        (role, name)
        for role in ("successes", "failures", "trials")
        for name in resolve_columns(role)
    ]
    count_columns = (
        tuple(name for _, name in total_columns)
        or resolve_columns("counts")
        or resolve_columns("weight")
    )
    _check_counts_arity(read_options, count_columns)
    outcomes, sample_weight = resolve_columns("outcome"), resolve_option("sample_weight")
    measure_columns = [*outcomes, *count_columns, sample_weight]
    if duplicates := [name for name in measure_columns if measure_columns.count(name) > 1]:
        raise InputError(
            f"Column {quote_label(duplicates[0])} of {source.name} would be counted twice. Give "
            "different columns for outcome, weight, sample_weight, successes, failures and trials."
        )
    by, extra_keys, keep = (
        _resolve_key_columns(source, names, parameter, has_metrics=len(metrics) > 1)
        for names, parameter in (
            (read_options.by or (), "by"),
            (read_options.extra_keys, None),
            (read_options.retained_columns, None),
        )
    )
    has_metric_column = (
        has_tally_columns(source)
        and columns.names[0] == METRIC_COLUMN
        and measure_columns == ["category", "count", None]
    )
    by = tuple(dict.fromkeys((METRIC_COLUMN, *by))) if has_metric_column else by
    return ColumnRoles(
        outcome=next(iter(outcomes), None),
        count_columns=count_columns,
        total_roles=tuple(role for role, _ in total_columns),
        metrics=metrics,
        has_metric_column=has_metric_column,
        has_flags=bool(steps) and has_flag_steps(source, steps),
        sample_weight=sample_weight,
        by=by,
        keys=tuple(name for name in extra_keys if name not in by),
        keep=keep,
        time=resolve_option("time"),
        where=tuple(columns.resolve_name(name, "where") for name in read_options.where),
        notes=(*notes, *read_options.notes),
    )


def has_tally_columns(source: Source) -> bool:
    """Return whether the last columns of `source` are those of `Tally.table`."""
    return list(source.columns.names[-2:]) == ["category", "count"]


def _check_partition_column(source: Source, read_options: ReadOptions) -> None:
    """Raise `InputError` if the partition column has several values and no option uses it."""
    column = source.defaults.partition_column
    if column is None:
        return
    names = (*(read_options.by or ()), *read_options.extra_keys, *read_options.where)
    if column in source.columns.resolve_names(names):
        return
    batches = source.iter_batches([column], False)
    values = sorted({label for batch in batches for label in _list_distinct_labels(batch[column])})
    if len(values) > 1:
        raise InputError(
            f"{source.name} repeats its trials for each value of column {quote_label(column)}: "
            f"{format_labels(values)}. Add the column to by (--by {column}), or select one value "
            f"with where (--where {quote_label(f'{column}={values[0]}')}).",
            parameter="where",
        )


def _apply_default_rate_labels(sources: Sequence[Source], read_options: ReadOptions) -> ReadOptions:
    """Set `success` and `failure`. If one names declared labels, the other gets the remainder."""
    if read_options.categories or (read_options.success and read_options.failure):
        return read_options
    success: dict[str, None] = {}
    failure: dict[str, None] = {}
    for source in sources:
        if not source.defaults.rate_labels:
            return read_options
        for outcome in infer_column_roles(source, read_options).outcome_columns or ("",):
            if (labels := source.defaults.rate_labels.get(outcome)) is None:
                return read_options
            success |= dict.fromkeys(labels.success)
            failure |= dict.fromkeys(labels.failure)
    requested = set(expand_comma_lists(read_options.outcome_labels))
    if not requested:
        return replace(read_options, success=tuple(success), failure=tuple(failure))
    if not requested < (success | failure).keys():
        return read_options
    remainder = tuple(label for label in success | failure if label not in requested)
    return replace(
        read_options,
        success=read_options.success or remainder,
        failure=read_options.failure or remainder,
    )


def _infer_measure_options(
    source: Source, read_options: ReadOptions
) -> tuple[ReadOptions, tuple[Note, ...]]:
    """Return `read_options` with the measure columns filled in, and notes on the inference."""
    columns, weight = source.columns, read_options.weight
    # `weight` alone does not say what to count; any other measure option does.
    if len(read_options.measure_columns) > (weight is not None):
        return read_options, ()
    used_columns = columns.resolve_names(read_options.requested_columns)
    unused_columns = [name for name in columns.names if name not in used_columns]
    is_weighted_by_count = weight == "count" or (weight is None and "count" in unused_columns)
    if "category" in unused_columns and is_weighted_by_count:
        by = read_options.by
        if by is None and weight is None and has_tally_columns(source):
            by = tuple(name for name in unused_columns[:-1] if name != "category")
        note = Note(
            NoteKind.COLUMNS, "Counted column 'category', each row as often as 'count' says."
        )
        return replace(read_options, outcome=("category",), weight="count", by=by), (note,)
    if not (weight or read_options.success or read_options.categories) and "successes" in columns:
        if "trials" in columns:
            return replace(read_options, successes=("successes",), trials="trials"), ()
        if "failures" in columns:
            return replace(read_options, successes=("successes",), failures="failures"), ()
    outcome = _infer_outcome_column(source, unused_columns, read_options)
    note = Note(NoteKind.COLUMNS, f"Took column {quote_label(outcome)} as the outcome.")
    return replace(read_options, outcome=(outcome,)), (note,) if len(unused_columns) > 1 else ()


def _infer_outcome_column(
    source: Source, unused_columns: list[str], read_options: ReadOptions
) -> str:
    """Return the only one of `unused_columns` that is not a date, an ID or empty."""
    if not source.columns.names:
        raise InputError(
            f"There are no columns in {source.name}. Give a table with at least one row.",
            parameter="data",
        )
    if len(declared_columns := source.defaults.outcome_columns) > 1:
        raise InputError(
            f"{source.name} has several outcome columns: {format_labels(declared_columns, 20)}. "
            "Give one or more as outcome (--outcome).",
            parameter="outcome",
        )
    if declared_columns:
        return declared_columns[0]
    if len(unused_columns) == 1:
        return unused_columns[0]
    sample = source.read_head(_SAMPLE_ROW_COUNT)
    candidates = [
        name for name in unused_columns if _is_outcome_candidate(sample[name], read_options)
    ]
    if len(candidates) == 1:
        return candidates[0]
    non_unique_columns = [name for name in candidates if not sample[name].is_unique().all()]
    if len(non_unique_columns) == 1:
        (outcome,) = non_unique_columns
        if match_binary_labels(_list_distinct_labels(sample[outcome])) or all(
            _is_consecutive(sample[name]) for name in candidates if name != outcome
        ):
            return outcome
    top_level_columns = [name for name in candidates if name not in source.defaults.nested_columns]
    if len(top_level_columns) == 1 and top_level_columns[0] in non_unique_columns:
        return top_level_columns[0]
    raise InputError(
        f"Cannot infer the outcome column of {source.name}, whose columns are "
        f"{format_labels(source.columns.names, 20)}. Give outcome (--outcome) for one outcome per "
        "row, successes with trials for totals, or counts for one column per category.",
        parameter="outcome",
    )


def _list_distinct_labels(column: pl.Series) -> list[str]:
    """Return the distinct non-missing labels of `column`."""
    labels = convert_to_label_series(column.unique())
    return [label for label in labels if not is_missing_label(label)]


def _is_consecutive(column: pl.Series) -> bool:
    """Return whether `column` contains consecutive integers, as a row ID does."""
    integers = convert_to_label_series(column).cast(int, strict=False)
    return integers.diff()[1:].eq_missing(1).all()


def _is_outcome_candidate(column: pl.Series, read_options: ReadOptions) -> bool:
    if column.dtype.is_nested() or column.dtype == pl.Object:
        return False
    labels = _list_distinct_labels(column)
    requested_labels = (*read_options.success, *read_options.categories)
    requested_keys = {normalize_label(label).lower() for label in requested_labels}
    label_keys = (normalize_label(label).lower() for label in labels)
    if requested_keys and requested_keys.isdisjoint(label_keys):
        return False
    return bool(labels) and not is_date_series(pl.Series(labels))


def _check_counts_arity(read_options: ReadOptions, count_columns: tuple[str, ...]) -> None:
    """Raise `InputError` if `counts` names only one column."""
    if read_options.counts and len(count_columns) == 1:
        raise InputError(
            f"counts needs one column per category, but names only "
            f"{quote_label(count_columns[0])}. If that column contains each label's frequency, "
            "give it as weight, and the label column as outcome.",
            parameter="counts",
        )


def _resolve_key_columns(
    source: Source, names: Sequence[str], parameter: str | None, *, has_metrics: bool
) -> tuple[str, ...]:
    """Resolve `names`. With several metrics, `METRIC_COLUMN` is implied, and so is omitted."""
    if not has_metrics:
        return source.columns.resolve_names(names, parameter)
    if METRIC_COLUMN not in source.columns:
        items = expand_comma_lists(names, source.columns.__contains__)
        names = [name for name in items if name != METRIC_COLUMN]
    if METRIC_COLUMN in (resolved := source.columns.resolve_names(names, parameter)):
        raise InputError(
            f"Several metrics add the group column {quote_label(METRIC_COLUMN)}, but {source.name} "
            "is grouped by its own column of that name. Rename that column.",
            parameter,
        )
    return resolved
