"""The mapping from outcome labels to categories, and the notes that describe it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallybayes.data.limits import check_category_count, check_cell_count
from tallybayes.data.model.header_labels import check_implied_failures, find_header_labels
from tallybayes.data.model.weights import get_sum_dtype
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import suggest_closest_match
from tallybayes.data.parsing.conditions import (
    ConditionEvaluator,
    expand_condition_lists,
    parse_conditions,
)
from tallybayes.data.parsing.labels import (
    BINARY_LABELS,
    canonicalize_labels,
    compute_missing_label_mask,
    is_missing_label,
    match_binary_labels,
    normalize_label,
    trim_label,
)
from tallybayes.data.parsing.outcome_conditions import OutcomeSelector
from tallybayes.data.parsing.scales import sort_outcome_labels
from tallybayes.display.formatting import (
    format_count_with_noun,
    format_labels,
    format_list,
    quote_label,
)
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.typing import IntArray
from tallybayes.validation import expand_comma_lists

DROPPED_INDEX = -1
"""The label or category index of a value that is not counted."""
_BOOLEAN_ALIASES = {"1": "true", "0": "false", "true": "1", "false": "0"}  # As in Python.


@dataclass(frozen=True)
class CategoryMapping:
    """Maps the observed raw labels to canonical labels, and those to categories."""

    labels: tuple[str, ...]
    raw_to_label: IntArray
    """The label index of each raw label, or `DROPPED_INDEX`."""
    categories: tuple[str, ...]
    label_to_category: IntArray
    """The category index of each label."""
    is_rate: bool
    notes: tuple[Note, ...]

    @property
    def raw_to_category(self) -> IntArray:
        """The category index of each raw label, or `DROPPED_INDEX`."""
        return np.append(self.label_to_category, DROPPED_INDEX)[self.raw_to_label]

    def sum_by_category(self, counts: NDArray[Any]) -> NDArray[Any]:
        """Reduce rows × raw labels to rows × categories."""
        raw_to_category = self.raw_to_category
        if np.array_equal(raw_to_category, np.arange(len(self.categories))):
            return np.ascontiguousarray(counts)
        check_cell_count(len(counts), len(self.categories))
        sums = np.zeros((len(counts), len(self.categories)), dtype=get_sum_dtype(counts))
        for raw_index in np.flatnonzero(raw_to_category != DROPPED_INDEX):
            sums[:, raw_to_category[raw_index]] += counts[:, raw_index]
        return sums


def build_category_mapping(
    row_counts: Mapping[str, int],
    read_options: ReadOptions,
    column_description: str,
    *,
    is_normalized: bool = False,
    is_ordered: bool = False,
    column_name: str | None = None,
) -> CategoryMapping:
    """Assign raw labels to categories.

    Args:
        row_counts: The number of rows that have each raw label.
        read_options: Supplies `success`, `failure`, `categories` and `case`.
        column_description: The name of the outcome column in error messages.
        is_normalized: Whether the raw labels are already categories, distinct and in order.
        is_ordered: Whether the raw labels are in the order of an ordered categorical.
        column_name: The name of the outcome column, to recognize a repeated header.
    """
    header_labels = (
        [] if is_normalized else find_header_labels(row_counts, read_options, column_name)
    )
    if mapping := _build_condition_mapping(
        row_counts, header_labels, read_options, column_description
    ):
        return mapping
    check_category_count(len(row_counts))
    data_counts = {raw: count for raw, count in row_counts.items() if raw not in header_labels}
    if is_normalized and read_options.case != "merge":
        canonical_labels = {label: label for label in row_counts}
    else:
        canonical_labels = _canonicalize_outcomes(data_counts, read_options, column_description)
    if not canonical_labels:
        raise InputError(
            f"There are no usable rows: every value in {column_description} is missing."
        )
    labels = list(dict.fromkeys(canonical_labels.values()))
    labels = labels if is_normalized or is_ordered else sort_outcome_labels(labels)
    if read_options.categories:
        labels = _resolve_declared_categories(read_options, labels, column_description)
    is_rate = bool(read_options.success or read_options.failure) or (
        not read_options.categories and _is_binary_pair(labels)
    )
    categories: tuple[str, ...]
    if is_rate:
        success, failure = _resolve_rate_labels(read_options, labels, column_description)
        category_indices = dict.fromkeys(success, 0) | dict.fromkeys(failure, 1)
        if not (is_normalized or read_options.failure or read_options.categories):
            check_implied_failures(data_counts, success, column_name, column_description)
        categories = _format_rate_categories(success, failure, read_options)
        failure_clause = f" and {format_labels(failure, 5)} as failure" if failure else ""
        text = f"Read {format_labels(success, 5) or 'no label'} as success{failure_clause}."
    else:
        category_indices = {label: index for index, label in enumerate(labels)}
        categories = tuple(labels)
        category_count = format_count_with_noun(len(labels), "category", "categories")
        text = f"Read {category_count}: {format_labels(labels, 6)}."
    notes = (
        Note(NoteKind.CATEGORIES, text),
        *make_merged_labels_notes(canonical_labels),
        *_make_dropped_outcome_notes(data_counts, canonical_labels, category_indices),
        *_make_header_notes(row_counts, header_labels),
    )
    label_indices = {label: index for index, label in enumerate(category_indices)}
    raw_to_label = dict.fromkeys(row_counts, DROPPED_INDEX) | {
        raw: label_indices.get(label, DROPPED_INDEX) for raw, label in canonical_labels.items()
    }
    return CategoryMapping(
        labels=tuple(label_indices),
        raw_to_label=np.array(list(raw_to_label.values())),
        categories=categories,
        label_to_category=np.array(list(category_indices.values()), dtype=np.int64),
        is_rate=is_rate,
        notes=notes,
    )


def _build_condition_mapping(
    row_counts: Mapping[str, int],
    header_labels: Sequence[str],
    read_options: ReadOptions,
    column_description: str,
) -> CategoryMapping | None:
    """Return the rate that `success` and `failure` define, or None if they have no condition."""
    if not parse_conditions(expand_condition_lists(read_options.success + read_options.failure)):
        return None
    raw_labels = pl.Series(list(row_counts), dtype=pl.String)
    success = OutcomeSelector("success", read_options.success, raw_labels)
    failure = OutcomeSelector("failure", read_options.failure, raw_labels)
    if not (success.conditions or failure.conditions):
        return None
    masks = [
        selector.match_labels(raw_labels, read_options.case) for selector in (success, failure)
    ]
    is_listed, is_header = masks[0] | masks[1], raw_labels.is_in(header_labels)
    is_missing = compute_missing_label_mask(raw_labels) & ~is_listed
    if read_options.categories:
        observed = raw_labels.filter(~(is_missing | is_header))
        labels = [_to_display_label(trim_label(label)) for label in observed]
        _resolve_declared_categories(read_options, labels, column_description)
    indices = (~(is_listed | is_missing | is_header)).arg_true()
    evaluator = ConditionEvaluator("outcome", read_options.case, read_options.date_format)
    for mask, selector in zip(masks, (success, failure), strict=True):
        matches = selector.match_conditions(raw_labels[indices], evaluator, column_description)
        mask.scatter(indices, matches)
    evaluator.check_time_format()
    is_success, is_failure = masks
    is_other = ~(is_success | is_failure | is_missing | is_header)
    if len(overlap := raw_labels.filter(is_success & is_failure)):
        raise InputError(
            f"{quote_label(overlap[0])} cannot be both a success and a failure.", "failure"
        )
    if not read_options.failure:
        is_failure |= is_other
    elif not read_options.success:
        is_success |= is_other
    categories = (success.name or f"not {failure.name}", failure.name or f"not {success.name}")
    counts = np.array(list(row_counts.values()))
    is_neither = is_other & ~(is_success | is_failure)
    text = (
        f"Read {quote_label(categories[0])} as success and {quote_label(categories[1])} as failure."
    )
    notes = (
        Note(NoteKind.CATEGORIES, text),
        *make_dropped_rows_notes(int(counts[is_missing.to_numpy()].sum()), "with no outcome"),
        *make_dropped_rows_notes(
            int(counts[is_neither.to_numpy()].sum()), "with neither a success nor a failure"
        ),
        *_make_header_notes(row_counts, header_labels),
    )
    raw_to_label = np.select([is_success.to_numpy(), is_failure.to_numpy()], [0, 1], DROPPED_INDEX)
    return CategoryMapping(categories, raw_to_label, categories, np.arange(2), True, notes)


def _make_header_notes(row_counts: Mapping[str, int], header_labels: Sequence[str]) -> list[Note]:
    row_count = sum(row_counts[label] for label in header_labels)
    reason = f"with the column's name or unit: {format_labels(header_labels, 3)}"
    return make_dropped_rows_notes(row_count, reason)


def make_dropped_rows_notes(row_count: int, reason: str) -> list[Note]:
    """Return the note for `row_count` dropped rows, or no note if `row_count` is 0."""
    if not row_count:
        return []
    text = f"Left out {format_count_with_noun(row_count, 'row')} {reason}."
    return [Note(NoteKind.DROPPED_ROWS, text, row_count)]


def make_merged_labels_notes(canonical_labels: Mapping[str, str]) -> list[Note]:
    """Return the note for labels that were merged across letter case, if there are any."""
    merges = {
        f"{quote_label(trim_label(raw))} as {quote_label(label)}"
        for raw, label in canonical_labels.items()
        if raw != label and normalize_label(raw) != normalize_label(label)
    }
    return [Note(NoteKind.LABELS, f"Read {format_list(sorted(merges), 3)}.")] if merges else []


def _make_dropped_outcome_notes(
    row_counts: Mapping[str, int], canonical_labels: Mapping[str, str], counted: Collection[str]
) -> list[Note]:
    """Return the notes for rows whose outcome is missing, or is not a label in `counted`."""
    missing_count = sum(count for raw, count in row_counts.items() if raw not in canonical_labels)
    notes = make_dropped_rows_notes(missing_count, "with no outcome")
    if uncounted := {raw: label for raw, label in canonical_labels.items() if label not in counted}:
        examples = format_labels(dict.fromkeys(uncounted.values()), 5)
        notes += make_dropped_rows_notes(
            sum(row_counts[raw] for raw in uncounted),
            f"with neither a success nor a failure: {examples}",
        )
    return notes


def _canonicalize_outcomes(
    row_counts: Mapping[str, int], read_options: ReadOptions, column_description: str
) -> dict[str, str]:
    """Map each raw label to its canonical label, omitting undeclared missing-value markers."""
    declared = set(read_options.outcome_labels) - {""}
    if "" in expand_comma_lists(read_options.failure):
        declared.update(raw for raw in row_counts if not trim_label(raw))
    present = {
        raw: count
        for raw, count in row_counts.items()
        if raw in declared or not is_missing_label(raw)
    }
    categories = read_options.categories
    has_case_variants = len({label.lower() for label in categories}) < len(categories)
    case = read_options.case or ("keep" if has_case_variants else None)
    canonical_labels = canonicalize_labels(present, case, column_description)
    return {raw: _to_display_label(label) for raw, label in canonical_labels.items()}


def _to_display_label(label: str) -> str:
    """Return the normalized form of an integer or a binary label, and other labels unchanged."""
    normalized = normalize_label(label)
    is_integer = normalized.lstrip("-").isdecimal()
    return normalized if is_integer or normalized in BINARY_LABELS else label


def _is_binary_pair(labels: Collection[str]) -> bool:
    """Return whether the labels belong to one success/failure pair, without case variants."""
    has_case_variants = len({label.lower() for label in labels}) < len(labels)
    return not has_case_variants and bool(match_binary_labels(labels))


def _match_labels(
    requested: Sequence[str], observed: Collection[str], case: str | None
) -> list[str]:
    """Return the observed spelling of each requested label, or the label if it is unobserved."""
    by_key = {normalize_label(label): label for label in observed}
    by_lowercase = {} if case == "keep" else {key.lower(): label for key, label in by_key.items()}
    exact_matches = {by_key.get(normalize_label(label)) for label in requested}

    def find_match(label: str) -> str | None:
        if label in observed:
            return label
        key = normalize_label(label)
        alias = _BOOLEAN_ALIASES.get(key.lower(), key)
        inexact_match = by_lowercase.get(key.lower()) or by_lowercase.get(alias)
        return by_key.get(key, None if inexact_match in exact_matches else inexact_match)

    if (joined := " or ".join(requested)) in observed:  # A tally's name for several labels.
        return [joined]
    parts = expand_comma_lists(requested, find_match)
    if parts != list(requested) and any(map(find_match, parts)):
        return _match_labels(parts, observed, case)
    return [find_match(label) or _to_display_label(trim_label(label)) for label in requested]


def _resolve_declared_categories(
    read_options: ReadOptions, observed: Sequence[str], column_description: str
) -> list[str]:
    """Return the labels of the option `categories`, which must include every observed label."""
    declared = _match_labels(read_options.categories, set(observed), read_options.case)
    check_category_count(len(declared))
    if len(declared_set := set(declared)) < len(declared):
        raise InputError(
            f"categories contains a duplicate label: {format_labels(declared)}. List each once.",
            "categories",
        )
    if undeclared := [label for label in observed if label not in declared_set]:
        raise InputError(
            f"Found {format_labels(undeclared)} in {column_description}, but categories is "
            f"{format_labels(declared)}. Extend categories, or correct the data.",
            "categories",
        )
    return declared


def _resolve_rate_labels(
    read_options: ReadOptions, observed: Sequence[str], column_description: str
) -> tuple[list[str], list[str]]:
    """Return the success labels and the failure labels."""
    observed_set = set(observed)
    success, failure = (
        _match_labels(requested, observed_set, read_options.case) if requested else []
        for requested in (read_options.success, read_options.failure)
    )
    if overlap := [label for label in success if label in failure]:
        raise InputError(
            f"{format_labels(overlap)} cannot be both a success and a failure.", "failure"
        )
    all_labels = [*observed, *success, *failure]
    if binary_pair := match_binary_labels(all_labels):
        by_lowercase = {label.lower(): label for label in all_labels}
        pair = [by_lowercase.get(label, label) for label in binary_pair]
        if not (success or failure):
            return pair[:1], pair[1:]
        complement = [label for label in pair if label not in success + failure]
        return success or complement, failure or complement

    def describe_unobserved(option_name: str, label: str) -> str:
        return (
            f"The {option_name} {quote_label(label)} never occurs in {column_description}, where "
            f"the labels are {format_labels(observed)}."
        )

    has_observed_failure = not observed_set.isdisjoint(failure)
    if not success:
        # A status code such as 503 may be absent, whereas an absent word is probably misspelled.
        are_codes = all(label.isdecimal() for label in all_labels if label)
        if not (has_observed_failure or are_codes or failure == [""]):
            raise InputError(
                f"{describe_unobserved('failure', failure[0])}"
                f"{suggest_closest_match(failure[0], observed)} If the rate is 1, pass "
                "success too.",
                "failure",
            )
        return [label for label in observed if label not in failure], failure
    unobserved = [label for label in success if label not in observed_set]
    if unobserved and not has_observed_failure and not (failure and len(unobserved) < len(success)):
        suggestion = suggest_closest_match(unobserved[0], observed)
        raise InputError(
            f"{describe_unobserved('success', unobserved[0])}{suggestion} If the rate is 0, pass "
            "failure too.",
            "success",
        )
    if failure and not has_observed_failure:
        other_labels = sorted(observed_set.difference(success, failure))
        if suggestion := suggest_closest_match(failure[0], other_labels):
            raise InputError(
                f"{describe_unobserved('failure', failure[0])}{suggestion} If the rate is 1, list "
                "all the labels in categories.",
                "failure",
            )
    return success, failure or [label for label in observed if label not in success]


def _format_rate_categories(
    success: list[str], failure: list[str], read_options: ReadOptions
) -> tuple[str, str]:
    """Return the names of the success category and of the failure category."""
    success_name = " or ".join(success)
    failure_name = " or ".join(label or "blank" for label in failure)
    if not read_options.failure and len(failure) != 1:
        return success_name, f"not {success_name}"
    if not read_options.success and len(success) != 1:
        return f"not {failure_name}", failure_name
    return success_name, failure_name
