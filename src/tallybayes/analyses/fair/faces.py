"""The faces of a die, including unobserved ones.

A category with a count of 0 is strong evidence of bias, so the test must include it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tallybayes.data.limits import check_cell_count
from tallybayes.data.model.counts import CountData
from tallybayes.display.formatting import format_count_with_noun, format_labels, format_list
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind

_STANDARD_SIDE_COUNTS = (2, 4, 6, 8, 10, 12, 20, 100)
_MAX_COMMON_SMALL_FACE_COUNT = 3  # Three outcomes are more often all there are than part of a d4.


def has_die_categories(count_data: CountData) -> bool:
    """Return whether the categories are more than half of the faces of a standard die."""
    faces = _parse_face_numbers(count_data)
    return faces is not None and _is_standard_die(faces)


def has_listed_categories(count_data: CountData) -> bool:
    """Return whether the caller listed one count per category: typed in, or as table columns."""
    roles = count_data.roles
    return count_data.preserves_input_order or (bool(roles.count_columns) and not roles.outcome)


def has_numbered_faces(count_data: CountData) -> bool:
    """Return whether the categories are consecutive integers in ascending order."""
    faces = _parse_face_numbers(count_data)
    return faces is not None and faces == list(range(faces[0], faces[0] + len(faces)))


def resolve_categories(
    count_data: CountData, sides: int | None, weight_count: int, has_explicit_categories: bool
) -> CountData:
    """Add unobserved categories, unless `categories` or one weight per category fixes the set."""
    if sides is not None:
        return _expand_to_sides(count_data, sides)
    category_count = len(count_data.categories)
    if category_count > 1 and (has_explicit_categories or weight_count == category_count):
        return count_data
    return _infer_unobserved_faces(count_data)


def _infer_unobserved_faces(count_data: CountData) -> CountData:
    """Add the missing faces of a standard die. Raise `InputError` if the faces are ambiguous."""
    faces = _parse_face_numbers(count_data)
    if faces is not None and _is_standard_die(faces):
        return _expand_to_sides(count_data, max(faces))
    if len(count_data.categories) < 2 or (faces is not None and _has_missing_faces(faces)):
        raise InputError(
            f"The data contains only {format_labels(count_data.categories, 12)}, so some faces may "
            "be unobserved. Give sides, the number of faces, or list all of them in categories. "
            "If the values are counts and not outcomes, pass one string, such as '34,20,19'.",
            parameter="sides",
        )
    if faces is None or has_listed_categories(count_data):
        return count_data
    if min(faces) != 1 or (next_face := max(faces) + 1) not in _STANDARD_SIDE_COUNTS:
        return count_data
    if len(faces) > _MAX_COMMON_SMALL_FACE_COUNT:
        raise InputError(
            f"The faces are 1 to {len(faces)}, so this may be a die with {next_face} sides on "
            f"which {next_face} never came up. Give sides, either {next_face} or {len(faces)}.",
            parameter="sides",
        )
    text = f"Took the faces to be 1 to {len(faces)}. If there is a higher one, give sides."
    return _append_note(count_data, text)


def _expand_to_sides(count_data: CountData, sides: int) -> CountData:
    """Return `count_data` with `sides` categories, the unobserved ones having a count of 0."""
    if count_data.is_rate:
        if sides == 2:
            return count_data
        if count_data.categories != ("1", "0") or count_data.counts[:, 1].any():
            raise InputError(
                f"sides is {sides}, but the outcome is binary, with the categories "
                f"{format_labels(count_data.categories)}. To test the probability of one face, "
                "give expected instead of sides.",
                parameter="sides",
            )
        # Every outcome is 1, which was parsed as a success but is a face number.
        count_data = replace(
            count_data, categories=("1",), counts=count_data.counts[:, :1], is_rate=False
        )
    observed_count = len(count_data.categories)
    if observed_count > sides:
        raise InputError(
            f"sides is {sides}, but there are {observed_count:,} categories: "
            f"{format_labels(count_data.categories)}. Correct sides or the data.",
            parameter="sides",
        )
    if observed_count == sides:
        return count_data
    if (faces := _parse_face_numbers(count_data)) is not None:
        return _expand_numbered_faces(count_data, faces, sides)
    placeholders = [f"(unseen {number})" for number in range(1, sides - observed_count + 1)]
    categories = [*count_data.categories, *placeholders]
    text = f"Added {format_count_with_noun(len(placeholders), 'side')} that never came up."
    return _append_note(_scatter_counts(count_data, categories, range(observed_count)), text)


def _expand_numbered_faces(count_data: CountData, faces: list[int], sides: int) -> CountData:
    """Return `count_data` with `sides` consecutive face numbers that include `faces`."""
    first_face = min(1, *faces)  # Ten-sided dice are often numbered from 0.
    all_faces = range(first_face, first_face + sides)
    if max(faces) > all_faces[-1]:
        raise InputError(
            f"sides is {sides}, but the outcomes range from {min(faces)} to {max(faces)}. "
            "Correct sides, or list the faces in categories.",
            parameter="sides",
        )
    unobserved = format_list(map(str, sorted(set(all_faces) - set(faces))))
    text = (
        f"Took the faces to be {first_face} to {all_faces[-1]}, of which {unobserved} never came "
        "up."
    )
    indices = [face - first_face for face in faces]
    return _append_note(_scatter_counts(count_data, list(map(str, all_faces)), indices), text)


def _scatter_counts(
    count_data: CountData, categories: Sequence[str], category_indices: Sequence[int]
) -> CountData:
    """Return counts over `categories`, with the existing columns at `category_indices`."""
    check_cell_count(len(count_data.counts), len(categories))
    counts = np.zeros((len(count_data.counts), len(categories)), dtype=np.int64)
    counts[:, category_indices] = count_data.counts
    return replace(count_data, categories=tuple(categories), counts=counts)


def _append_note(count_data: CountData, text: str) -> CountData:
    return replace(count_data, typed_notes=(*count_data.typed_notes, Note(NoteKind.ANALYSIS, text)))


def _parse_face_numbers(count_data: CountData) -> list[int] | None:
    """Return the categories as distinct integers, or None for a rate or for any other labels."""
    labels = count_data.categories
    if count_data.is_rate or not all(label.isdecimal() and len(label) < 19 for label in labels):
        return None
    faces = list(map(int, labels))
    return faces if len(set(faces)) == len(faces) else None


def _is_standard_die(faces: list[int]) -> bool:
    return min(faces) >= 1 and max(faces) in _STANDARD_SIDE_COUNTS and 2 * len(faces) > max(faces)


def _has_missing_faces(faces: list[int]) -> bool:
    """Return whether `faces` skips an integer. Numbers in the range of dice must start by 1."""
    first_face = min(1, *faces) if max(faces) <= _STANDARD_SIDE_COUNTS[-1] else min(faces)
    return len(faces) <= max(faces) - first_face
