"""The encoder for several outcome columns, each of which may spell its labels differently."""

from collections.abc import Sequence
from dataclasses import replace
from typing import override

import numpy as np
import polars as pl

from tallybayes.data.aggregation.batches import OUTCOME_ALIAS, BatchReader
from tallybayes.data.aggregation.encoders import OutcomeColumnEncoder
from tallybayes.data.model.categories import DROPPED_INDEX, CategoryMapping
from tallybayes.data.model.counts import RATE_CATEGORIES
from tallybayes.data.model.sequences import IndexArray
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.conditions import expand_condition_lists, parse_conditions
from tallybayes.data.parsing.labels import compute_match_keys
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.validation import expand_comma_lists


def create_metric_encoder(reader: BatchReader, cells: pl.DataFrame) -> OutcomeColumnEncoder:
    """Return an encoder of one rate per metric or, failing that, of categories that all share."""
    metrics, encoders = reader.roles.metrics, []
    metric_indices = cells[reader.key_aliases[0]].to_physical()
    for index, metric in enumerate(metrics):
        if (metric_cells := cells.filter(metric_indices == index)).is_empty():
            raise InputError(
                f"There are no usable rows in column {quote_label(metric.name)} of {reader.name}.",
                "outcome",
            )
        read_options = _select_observed_labels(reader.read_options, metric_cells[OUTCOME_ALIAS])
        encoders.append(OutcomeColumnEncoder(reader, metric_cells, [metric.name], read_options))
    mappings = [encoder.category_mapping for encoder in encoders]
    names = [metric.name for metric in metrics]
    if all(mapping.is_rate for mapping in mappings):
        return _MetricRateEncoder(reader, encoders)
    _check_shared_labels(names, mappings)
    shared = OutcomeColumnEncoder(reader, cells, names)
    notes = [
        note for note in shared.category_mapping.notes if note.kind is not NoteKind.DROPPED_ROWS
    ]
    notes += [note for note in _merge_notes(names, mappings) if note.kind is NoteKind.DROPPED_ROWS]
    shared.category_mapping = replace(shared.category_mapping, notes=tuple(notes))
    return shared


class _MetricRateEncoder(OutcomeColumnEncoder):
    """Encodes the outcomes of each metric as a success or a failure, with that metric's encoder."""

    def __init__(self, reader: BatchReader, encoders: Sequence[OutcomeColumnEncoder]) -> None:
        self._encoders, self._metric_alias = encoders, reader.key_aliases[0]
        self._weight_alias = next(iter(reader.count_aliases), None)
        mappings = [encoder.category_mapping for encoder in encoders]
        categories, *other_categories = {mapping.categories for mapping in mappings}
        categories = RATE_CATEGORIES if other_categories else categories
        notes = _merge_notes([metric.name for metric in reader.roles.metrics], mappings)
        indices = np.arange(2)
        self.category_mapping = CategoryMapping(
            categories, indices, categories, indices, is_rate=True, notes=notes
        )

    @override
    def compute_codes(self, batch: pl.DataFrame) -> IndexArray:
        codes = np.empty(batch.height, dtype=np.int8)
        metric_indices = batch[self._metric_alias].to_physical().to_numpy()
        for index, encoder in enumerate(self._encoders):
            is_metric = metric_indices == index
            label_codes = encoder.compute_codes(batch.select(OUTCOME_ALIAS).filter(is_metric))
            categories = np.append(encoder.category_mapping.label_to_category, DROPPED_INDEX)
            codes[is_metric] = categories[label_codes]
        return codes


def _select_observed_labels(read_options: ReadOptions, outcomes: pl.Series) -> ReadOptions:
    """Restrict `success` and `failure` to the labels in `outcomes`, if some of them occur."""
    if parse_conditions(expand_condition_lists(read_options.success + read_options.failure)):
        return read_options
    observed = set(compute_match_keys(outcomes.unique(), None)) | {""}

    def is_observed(label: str) -> bool:
        return compute_match_keys(pl.Series([label]), None)[0] in observed

    success, failure = (
        tuple(filter(is_observed, expand_comma_lists(labels, is_observed))) or labels
        for labels in (read_options.success, read_options.failure)
    )
    return replace(read_options, success=success, failure=failure)


def _check_shared_labels(names: Sequence[str], mappings: Sequence[CategoryMapping]) -> None:
    """Raise `InputError` if one metric is a rate whose labels no categorical metric has."""
    categorical = [mapping for mapping in mappings if not mapping.is_rate]
    keys = {label.lower() for mapping in categorical for label in mapping.categories}
    for name, mapping in zip(names, mappings, strict=True):
        is_numeric = all(label.isdecimal() for label in (*keys, *mapping.categories))
        if mapping.is_rate and not is_numeric and keys.isdisjoint(map(str.lower, mapping.labels)):
            other = next(n for n, item in zip(names, mappings, strict=True) if not item.is_rate)
            raise InputError(
                f"Column {quote_label(name)} is a rate, but column {quote_label(other)} has the "
                f"categories {format_labels(categorical[0].categories, 6)}. Give success with the "
                "success labels of all columns, or analyze the columns separately.",
                "outcome",
            )


def _merge_notes(names: Sequence[str], mappings: Sequence[CategoryMapping]) -> tuple[Note, ...]:
    """Return the notes of all metrics. A note that only some have is prefixed with their names."""
    names_by_note: dict[Note, list[str]] = {}
    for name, mapping in zip(names, mappings, strict=True):
        for note in mapping.notes:
            names_by_note.setdefault(note, []).append(name)
    return tuple(
        note
        if len(note_names) == len(names) and note.kind is not NoteKind.DROPPED_ROWS
        else replace(
            note, text=f"For {format_labels(note_names)}, {_lowercase_first_letter(note.text)}"
        )
        for note, note_names in names_by_note.items()
    )


def _lowercase_first_letter(text: str) -> str:
    return text[:1].lower() + text[1:]
