"""Recoding of the categories of existing counts with `success`, `failure` or `categories`."""

from dataclasses import replace

import numpy as np

from tallybayes.data.aggregation.datasets import COUNT_DATA_NAME
from tallybayes.data.model.categories import DROPPED_INDEX, CategoryMapping, build_category_mapping
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.sequences import CountSequence
from tallybayes.data.options import ReadOptions
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.notes import NoteKind


def recode_categories(count_data: CountData, read_options: ReadOptions) -> CountData:
    """Treat the categories as outcome labels, and map them to new categories."""
    for name in (*read_options.measure_columns, read_options.sample_weight):
        if name not in ("category", "count", None):
            raise InputError(
                f"The data is already counted, and has no column {quote_label(name)}. "
                "Omit the option that names it."
            )
    if not read_options.outcome_labels:
        return count_data
    mapping = _build_mapping(count_data, read_options)
    # The note of a rate stays true: it says which labels its two categories contain.
    retained_notes = [
        note
        for note in count_data.typed_notes
        if count_data.is_rate or note.kind is not NoteKind.CATEGORIES
    ]
    return replace(
        count_data,
        categories=mapping.categories,
        counts=mapping.sum_by_category(count_data.counts),
        weights=count_data.weights and count_data.weights.map_arrays(mapping.sum_by_category),
        is_rate=mapping.is_rate,
        typed_notes=tuple(dict.fromkeys([*mapping.notes, *retained_notes])),
        sequence=count_data.sequence and _recode_sequence(count_data.sequence, mapping),
    )


def _build_mapping(count_data: CountData, read_options: ReadOptions) -> CategoryMapping:
    """Return the mapping whose raw labels are the current categories."""
    totals = dict(zip(count_data.categories, count_data.counts.sum(axis=0).tolist(), strict=True))
    if read_options.categories:  # A category with a count of 0 need not be listed.
        totals = {label: total for label, total in totals.items() if total} or totals
    mapping = build_category_mapping(totals, read_options, COUNT_DATA_NAME, is_normalized=True)
    label_indices = dict(zip(totals, mapping.raw_to_label.tolist(), strict=True))
    raw_to_label = [label_indices.get(label, DROPPED_INDEX) for label in count_data.categories]
    return replace(mapping, raw_to_label=np.array(raw_to_label))


def _recode_sequence(sequence: CountSequence, mapping: CategoryMapping) -> CountSequence:
    label_to_category = mapping.raw_to_category[sequence.label_to_category]
    is_dropped = label_to_category == DROPPED_INDEX
    if sequence.counts is not None:
        sequence = replace(sequence, counts=mapping.sum_by_category(sequence.counts))
    elif is_dropped.any():
        sequence = sequence.select_steps(np.flatnonzero(~is_dropped[sequence.codes]))
    # No step has a dropped label any longer, but every label needs a valid category index.
    return replace(
        sequence,
        label_to_category=label_to_category.clip(0),
        category_count=len(mapping.categories),
    )
