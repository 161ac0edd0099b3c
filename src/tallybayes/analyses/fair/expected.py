"""The `expected` argument of `fair`: weights by name or by position, as null proportions."""

from collections.abc import Sequence

import numpy as np

from tallybayes.analyses.fair.faces import has_listed_categories, has_numbered_faces
from tallybayes.data.loading import load_counts
from tallybayes.data.model.counts import RATE_CATEGORIES, CountData
from tallybayes.data.options import Label
from tallybayes.data.parsing.labels import normalize_label, sort_naturally
from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError
from tallybayes.typing import FloatArray
from tallybayes.validation import validate_elements, validate_open_probability

_MIN_RELATIVE_WEIGHT = 1e-15
_MAX_EXAMPLE_NAMES = 4


def add_named_categories(count_data: CountData, names: Sequence[Label]) -> CountData:
    """Return `count_data` with one category for each of `names`, observed or not, in that order.

    A rate whose two categories are `names` remains a rate.
    """
    if count_data.is_rate and _find_name_indices(names, count_data.categories):
        return count_data
    try:
        return load_counts(count_data, {"categories": list(names)})
    except InputError as error:
        raise _make_name_mismatch_error(names, count_data.categories) from error


def compute_expected_proportions(
    count_data: CountData,
    weights: FloatArray | None,
    names: Sequence[Label] | None,
    has_explicit_categories: bool,
) -> FloatArray:
    """Return one proportion per category: `weights` normalized, or equal proportions if None.

    `names` holds the category of each weight. Without it, the weights are in the table's order.
    """
    category_count = len(count_data.categories)
    if weights is None:
        _reject_pooled_faces(count_data)
        return np.full(category_count, 1 / category_count)
    has_own_order = has_explicit_categories or _has_own_order(count_data)
    if names is not None:
        if not (indices := _find_name_indices(names, count_data.categories)):
            raise _make_name_mismatch_error(names, count_data.categories)
        weights, has_own_order = weights[indices], True
    elif weights.shape == (1,) and category_count == 2:
        probability = validate_open_probability("expected", weights.item())
        weights = np.array([probability, 1 - probability])
        has_own_order |= count_data.is_rate  # One number is the probability of a success.
    if weights.shape != (category_count,):
        raise InputError(
            f"expected has {weights.size:,} weights, but there are {category_count:,} categories: "
            f"{format_labels(count_data.categories)}. Give one weight per category. To include "
            "unobserved categories, list all of them in categories.",
            parameter="expected",
        )
    relative_weights = weights / weights.max()
    is_valid = relative_weights >= _MIN_RELATIVE_WEIGHT
    requirement = f"at least {_MIN_RELATIVE_WEIGHT:g} of the largest"
    validate_elements("expected", weights, is_valid, requirement)
    if not has_own_order and relative_weights.min() < 1:
        raise _make_unnamed_weights_error(count_data.categories)
    return relative_weights / relative_weights.sum()


def _reject_pooled_faces(count_data: CountData) -> None:
    """Raise `InputError` for one numbered face against several others, which is not 1:1."""
    face, *others = count_data.categories
    if face.isdecimal() and others == [f"not {face}"] and count_data.counts[:, 1].any():
        raise InputError(
            f"success is {face!r} and several other outcomes are failures, so its expected share "
            "is unknown. Give expected, such as 1/6, or omit success to test every face.",
            parameter="expected",
        )


def _has_own_order(count_data: CountData) -> bool:
    """Return whether the order of the categories comes from the caller or from their numbers."""
    if has_listed_categories(count_data) or has_numbered_faces(count_data):
        return True
    if count_data.is_rate:
        return count_data.categories == RATE_CATEGORIES and not count_data.roles.outcome
    # Observed labels are sorted, so any other order was declared when the counts were made.
    return list(count_data.categories) != sort_naturally(count_data.categories)


def _find_name_indices(names: Sequence[Label], categories: Sequence[str]) -> list[int] | None:
    """Return the index in `names` of each category, or None unless they match one to one."""
    name_keys = [normalize_label(str(name)) for name in names]
    category_keys = list(map(normalize_label, categories))
    if set(name_keys) != set(category_keys):
        name_keys, category_keys = (
            [key.lower() for key in keys] for keys in (name_keys, category_keys)
        )
    indices = {key: index for index, key in enumerate(name_keys)}
    if len(indices) < len(names) or sorted(name_keys) != sorted(category_keys):
        return None
    return [indices[key] for key in category_keys]


def _make_name_mismatch_error(names: Sequence[Label], categories: Sequence[str]) -> InputError:
    return InputError(
        f"expected names {format_labels(list(map(str, names)))}, but the categories are "
        f"{format_labels(categories)}. Give one weight for each category.",
        parameter="expected",
    )


def _make_unnamed_weights_error(categories: Sequence[str]) -> InputError:
    pairs = [f"{label}=WEIGHT" for label in categories[:_MAX_EXAMPLE_NAMES]]
    example = ",".join(pairs) + ("…" if len(categories) > len(pairs) else "")
    return InputError(
        "expected has unequal weights without names, but the categories "
        f"{format_labels(categories)} have no order of their own. Name each weight, as in "
        f"{example!r} (in Python, a mapping), or give their order in categories.",
        parameter="expected",
    )
