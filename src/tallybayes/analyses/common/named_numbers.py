"""Arguments that give one number per label, by position or by name: `scores` and `split`."""

from collections.abc import Mapping, Sequence
from typing import Any

from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.parsing.labels import convert_to_label, normalize_label
from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError
from tallybayes.parameters import ParameterSpec, ValueKind
from tallybayes.typing import FloatArray
from tallybayes.validation import validate_float_array


def parse_numbers_argument(parameter: str, value: Any) -> tuple[FloatArray, list[str] | None]:
    """Return the numbers of a list, a mapping or their text form, and a mapping's keys."""
    if isinstance(value, str):
        spec = ParameterSpec(parameter, ValueKind.NUMBERS, None, accepts_names=True)
        value = spec.parse_texts([value])
    names = list(map(convert_to_label, value)) if isinstance(value, Mapping) else None
    values = list(value.values()) if isinstance(value, Mapping) else value
    numbers = validate_float_array(parameter, values).copy()
    if numbers.ndim != 1 or not numbers.size:
        raise InputError(
            f"{parameter} is {value!r:.60}, but must be a list or a mapping of numbers.", parameter
        )
    return numbers, names


def align_named_numbers(
    parameter: str,
    numbers: FloatArray,
    names: Sequence[str],
    labels: Sequence[str],
    *,
    allow_unused: bool = False,
) -> FloatArray:
    """Return the number for each of `labels`. An exact name takes precedence over a normalized one.

    Every label requires a name. Unless `allow_unused`, every name requires a label.
    """
    exact_indices = {name: index for index, name in enumerate(names)}
    normalized_indices = {_compute_match_key(name): index for index, name in enumerate(names)}
    indices = {
        label: exact_indices.get(label, normalized_indices.get(_compute_match_key(label), -1))
        for label in labels
    }
    if missing := [label for label, index in indices.items() if index < 0]:
        raise InputError(
            f"{parameter} has no number for {format_labels(missing)}. It names "
            f"{format_labels(names)}.",
            parameter,
        )
    used_indices = set(indices.values())
    unused = [name for index, name in enumerate(names) if index not in used_indices]
    if unused and not allow_unused:
        raise InputError(
            f"{parameter} names {format_labels(unused)}, but the data has only "
            f"{format_labels(indices)}.",
            parameter,
        )
    return numbers[[indices[label] for label in labels]]


def _compute_match_key(label: str) -> str:
    return normalize_column_name(normalize_label(label))
