"""Addition of sets of counts, with their categories, groups and sequences aligned."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, compress

import numpy as np
import polars as pl

from tallybayes.data.limits import check_cell_count, check_trial_count
from tallybayes.data.model.categories import DROPPED_INDEX
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.density import check_matrix_size
from tallybayes.data.model.grouping import group_rows, sort_by_first_appearance, unify_label_dtypes
from tallybayes.data.model.sequences import (
    NO_COLUMNS,
    CountSequence,
    concatenate_sequences,
    downcast_indices,
    encode_one_hot,
    sort_by_group,
    sort_by_time,
)
from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.parsing.labels import (
    BINARY_LABEL_PAIRS,
    canonicalize_labels,
    compute_merge_keys,
    normalize_label,
)
from tallybayes.data.parsing.scales import sort_outcome_labels
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import NoteKind
from tallybayes.typing import IntArray

_SUCCESS_LABELS = {success for success, _ in BINARY_LABEL_PAIRS}


def merge_counts[Counts: CountData](first: Counts, *others: CountData) -> Counts:
    """Return the sum, in time linear in the operands' sizes.

    It has a sequence if every operand has one, with the same kind of time.
    """
    if not others:
        return first
    operands: list[CountData] = [first, *others]
    categories, category_maps = _merge_categories(operands)
    check_trial_count(sum(float(operand.counts.sum()) for operand in operands))
    case = infer_case_mode(column for operand in operands for column in operand.groups)
    offsets = np.cumsum([len(operand.counts) for operand in operands])
    grouping = group_rows(_concatenate_groups(operands), offsets[-1], case)
    preserves_input_order = all(operand.preserves_input_order for operand in operands)
    grouping = sort_by_first_appearance(grouping) if preserves_input_order else grouping
    group_maps = np.split(grouping.group_indices, offsets[:-1])
    check_matrix_size(
        grouping.group_count, len(categories), sum(operand.counts.size for operand in operands)
    )
    counts = np.zeros((grouping.group_count, len(categories)), dtype=np.int64)
    for operand, group_map, category_map in zip(operands, group_maps, category_maps, strict=True):
        is_retained = category_map != DROPPED_INDEX
        cells = np.ix_(group_map, category_map[is_retained])
        np.add.at(counts, cells, operand.counts[:, is_retained])
    # Equal notes about dropped rows concern different rows, so all are retained.
    notes = {
        (note, index if note.kind is NoteKind.DROPPED_ROWS else 0): note
        for index, note in enumerate(chain(*(operand.typed_notes for operand in operands)))
    }
    total = replace(
        first,
        groups=grouping.groups,
        categories=categories,
        counts=counts,
        is_rate=all(operand.is_rate for operand in operands),
        typed_notes=tuple(notes.values()),
        preserves_input_order=preserves_input_order,
        source_paths=tuple(dict.fromkeys(chain(*(operand.source_paths for operand in operands)))),
        sequence=None,
    )
    sequences = [operand.sequence for operand in operands if operand.sequence]
    if len(sequences) < len(operands) or len(set(map(_classify_time, sequences))) > 1:
        return total
    return replace(total, sequence=_merge_sequences(total, sequences, group_maps, category_maps))


def has_same_layout(first: CountData, second: CountData) -> bool:
    """Return whether the counts have the same group columns and, if either is a rate, success.

    The sum of such counts can fail only on a limit, or on labels that differ in letter case.
    """
    return (
        first.is_rate == second.is_rate
        and first.groups.columns == second.groups.columns
        and (not first.is_rate or first.categories[0] == second.categories[0])
    )


def infer_case_mode(label_columns: Iterable[pl.Series]) -> str | None:
    """Return "keep" if a column already distinguishes labels that differ only in letter case."""
    has_case_variants = any(
        compute_merge_keys(column, None).n_unique() < column.n_unique()
        for column in label_columns
        if column.dtype == pl.String
    )
    return "keep" if has_case_variants else None


def _merge_categories(operands: Sequence[CountData]) -> tuple[tuple[str, ...], list[IntArray]]:
    """Return the categories of the sum and, per operand, the new index of each category."""
    if all(operand.is_rate for operand in operands):
        return _merge_rate_categories(operands), [np.arange(2)] * len(operands)
    shared_labels = set(operands[0].categories).intersection(
        *(operand.categories for operand in operands)
    )
    label_lists, is_sorted = [], True
    for operand in operands:
        # A rate's category with a count of 0 may be an inferred label that the data never had.
        is_used = (operand.counts.sum(axis=0) > 0) | (not operand.is_rate)
        labels = list(compress(operand.categories, is_used))
        complement = f"not {operand.categories[0]}"
        if operand.is_rate and complement in labels and complement not in shared_labels:
            raise InputError(
                f"One tally is a rate with the failure {quote_label(complement)}, and the other "
                "has separate categories. Pass the same success for both."
            )
        label_lists.append(labels)
        is_sorted = is_sorted and (operand.is_rate or labels == sort_outcome_labels(labels))
    # The higher frequency makes the earliest operand's spelling canonical.
    frequencies = {label: rank for rank, labels in enumerate(label_lists[::-1]) for label in labels}
    case = infer_case_mode(pl.Series(labels, dtype=pl.String) for labels in label_lists)
    canonical_labels = canonicalize_labels(frequencies, case, "the tallies")
    categories = list(dict.fromkeys(canonical_labels[label] for label in chain(*label_lists)))
    categories = sort_outcome_labels(categories) if is_sorted else categories
    category_indices = {label: index for index, label in enumerate(categories)}
    new_indices = {raw: category_indices[label] for raw, label in canonical_labels.items()}
    category_maps = [
        np.array([new_indices.get(label, DROPPED_INDEX) for label in operand.categories])
        for operand in operands
    ]
    return tuple(categories), category_maps


def _merge_rate_categories(operands: Sequence[CountData]) -> tuple[str, str]:
    """Return the success and failure of the sum of rates, whose successes must agree."""
    success, first_failure = operands[0].categories
    labels = [operand.categories[0] for operand in operands]
    success_keys = {normalize_label(label).lower(): label for label in labels}
    if len(success_keys) > 1 and not success_keys.keys() <= _SUCCESS_LABELS:
        other = list(success_keys.values())[1]
        raise InputError(
            f"One tally's success is {quote_label(success)} and the other's is "
            f"{quote_label(other)}. Pass the same success for both."
        )
    failures = [operand.categories[1] for operand in operands if operand.counts[:, 1].any()]
    if len(success_keys) == 1 and len({normalize_label(label).lower() for label in failures}) > 1:
        return success, f"not {success}"
    return success, failures[0] if failures else first_failure


def _align_categories(counts: IntArray, category_map: IntArray, category_count: int) -> IntArray:
    """Move each column of `counts` to its index in `category_map`, of `category_count` columns."""
    check_cell_count(len(counts), category_count)
    aligned = np.zeros((len(counts), category_count), dtype=np.int64)
    is_retained = category_map != DROPPED_INDEX
    np.add.at(aligned.T, category_map[is_retained], counts.T[is_retained])
    return aligned


def _concatenate_groups(operands: Sequence[CountData]) -> pl.DataFrame:
    """Concatenate the group tables, matching columns by name. Unequal dtypes become strings."""
    tables = [
        {normalize_column_name(column.name): column for column in operand.groups}
        for operand in operands
    ]
    for operand, table in zip(operands, tables, strict=True):
        if table.keys() != tables[0].keys():
            first_names, other_names = (
                format_labels(item.groups.columns) or "no column" for item in (operands[0], operand)
            )
            raise InputError(
                f"One tally is grouped by {first_names} and the other by {other_names}. "
                "Pass the same by for both."
            )
    columns = [pl.concat(unify_label_dtypes([table[key] for table in tables])) for key in tables[0]]
    return pl.DataFrame(columns).rechunk()


def _classify_time(sequence: CountSequence) -> str | None:
    if sequence.time is None:
        return None
    return "number" if sequence.columns[sequence.time].dtype.is_numeric() else "date"


def _merge_sequences(
    total: CountData,
    sequences: Sequence[CountSequence],
    group_maps: Sequence[IntArray],
    category_maps: Sequence[IntArray],
) -> CountSequence:
    """Concatenate the sequences in the groups and categories of `total`, and sort by any time."""
    category_count, time = len(total.categories), sequences[0].time
    label_to_category = {
        label: max(int(category_map[category_index]), 0)
        for sequence, category_map in zip(sequences, category_maps, strict=True)
        for label, category_index in zip(sequence.labels, sequence.label_to_category, strict=True)
    }
    label_indices = {label: index for index, label in enumerate(label_to_category)}
    parts, has_count_steps = [], any(sequence.codes is None for sequence in sequences)
    for sequence, group_map, category_map in zip(sequences, group_maps, category_maps, strict=True):
        codes = counts = None
        if sequence.counts is not None:
            counts = _align_categories(sequence.counts, category_map, category_count)
        elif has_count_steps:
            category_indices = category_map[sequence.label_to_category[sequence.codes]]
            counts = encode_one_hot(category_indices, category_count)
        else:
            code_map = np.array([label_indices[label] for label in sequence.labels])
            codes = downcast_indices(code_map, len(label_indices))[sequence.codes]
        new_groups = downcast_indices(group_map, len(total.counts))
        group_indices = np.repeat(new_groups, np.diff(sequence.group_offsets))
        times = None if sequence.time is None else sequence.columns[sequence.time]
        parts.append(
            CountSequence(
                labels=tuple(label_to_category),
                label_to_category=np.array(list(label_to_category.values())),
                category_count=category_count,
                codes=codes,
                counts=counts,
                group_indices=group_indices if total.groups.width else None,
                group_count=len(total.counts),
                columns=NO_COLUMNS if times is None else times.to_frame(time),
                time=time,
            )
        )
    return sort_by_group(sort_by_time(concatenate_sequences(parts)))
