"""Validation of public arguments, and the parser of comma-separated lists.

Each validator tests for validity rather than invalidity, so that NaN is rejected. `name` is the
subject of the error message, and becomes `InputError.parameter` if it is an identifier.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from tallybayes.errors import InputError
from tallybayes.typing import BoolArray, FloatArray


def _make_value_error(name: str, value_text: str, requirement: str, hint: str = "") -> InputError:
    # `name` may include an array index, or be a phrase such as "The sum of x".
    parameter = name.partition("[")[0]
    return InputError(
        f"{name} is {value_text}, but must be {requirement}.{hint}",
        parameter if parameter.isidentifier() else None,
    )


def validate_float_array(name: str, values: ArrayLike) -> FloatArray:
    """Return `values` as a float64 array, without copying an array of that dtype."""
    try:
        return np.asarray(values, dtype=np.float64)
    except TypeError, ValueError, OverflowError:
        raise _make_value_error(name, f"{values!r:.60}", "a number or numbers") from None


def validate_elements(
    name: str, array: FloatArray, is_valid: BoolArray, requirement: str
) -> FloatArray:
    """Return `array`, or raise an error with the index and value of its first invalid element."""
    if np.count_nonzero(is_valid) < is_valid.size:
        index = np.argwhere(~is_valid)[0].tolist()
        value = np.broadcast_to(array, is_valid.shape)[tuple(index)]
        raise _make_value_error(f"{name}{index or ''}", f"{value:.15g}", requirement)
    return array


def validate_positive_array(name: str, values: ArrayLike) -> FloatArray:
    """Return an array of finite, positive numbers."""
    array = validate_float_array(name, values)
    return validate_elements(name, array, (array > 0) & (array < np.inf), "finite and above 0")


def validate_count_array(name: str, values: ArrayLike) -> FloatArray:
    """Return an array of finite, non-negative numbers. Weighted counts need not be integers."""
    array = validate_float_array(name, values)
    is_valid = (array >= 0) & (array < np.inf)
    return validate_elements(name, array, is_valid, "a finite count, 0 or more")


def validate_integer_count_array(name: str, values: ArrayLike) -> FloatArray:
    """Return an array of non-negative integers, as float64."""
    array = validate_count_array(name, values)
    return validate_elements(name, array, array == np.floor(array), "a whole number")


def validate_probability_array(name: str, values: ArrayLike) -> FloatArray:
    """Return an array of numbers in the closed interval [0, 1]."""
    array = validate_float_array(name, values)
    return validate_elements(name, array, (array >= 0) & (array <= 1), "from 0 to 1")


def validate_open_probability_array(name: str, values: ArrayLike) -> FloatArray:
    """Return an array of numbers in the open interval (0, 1)."""
    array = validate_float_array(name, values)
    return validate_elements(name, array, (array > 0) & (array < 1), "above 0 and below 1")


def validate_broadcast_shape(**arrays: FloatArray) -> tuple[int, ...]:
    """Return the broadcast shape of `arrays`. A mismatch is attributed to no single parameter."""
    try:
        return np.broadcast(*arrays.values()).shape
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"The shapes must broadcast together, but they are {shapes}.") from None


def validate_open_probability(name: str, value: object) -> float:
    """Return a scalar in the open interval (0, 1), such as a credible level or a rate."""
    hint = ""
    if isinstance(value, Real):
        if 0 < float(value) < 1:
            return float(value)
        if 1 < float(value) < 100:
            hint = f" For {value}%, write {float(value) / 100:g}."
    raise _make_value_error(name, repr(value), "a number above 0 and below 1", hint)


def validate_probability(name: str, value: object) -> float:
    """Return a scalar in the closed interval [0, 1]."""
    if isinstance(value, Real) and float(value) in (0, 1):
        return float(value)
    return validate_open_probability(name, value)


def compute_tail_probability(level: object) -> float:
    """Validate `level` and return the probability in each tail of an equal-tailed interval."""
    return (1 - validate_open_probability("level", level)) / 2


def validate_positive_number(name: str, value: object) -> float:
    """Return a finite, positive scalar."""
    if isinstance(value, Real) and 0 < float(value) < math.inf:
        return float(value)
    raise _make_value_error(name, repr(value), "a finite number above 0")


def validate_integer(name: str, value: object, minimum: int = 0, maximum: int = 2**53) -> int:
    """Return an integer in the closed interval [`minimum`, `maximum`]."""
    if isinstance(value, Real) and minimum <= float(value) <= maximum and float(value).is_integer():
        return int(float(value))
    raise _make_value_error(name, repr(value), f"a whole number from {minimum} to {maximum:,}")


def validate_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if isinstance(value, str) and value in choices:
        return value
    raise _make_value_error(name, repr(value), " or ".join(map(repr, choices)))


def validate_seed(value: object) -> int:
    """Return a random seed: a non-negative integer of any size."""
    if isinstance(value, Integral) and int(value) >= 0:
        return int(value)
    raise _make_value_error("seed", repr(value), "a whole number, 0 or more")


def split_comma_list(text: str, *, keep_comma_before_space: bool = False) -> list[str]:
    """Split `text` at commas, except within a double-quoted item, whose quotes are removed.

    With `keep_comma_before_space`, a comma followed by whitespace is part of its item, as in
    "Yes, often". Items are not trimmed.
    """
    item_character = r"[^,]|,(?=\s)" if keep_comma_before_space else "[^,]"
    pattern = rf'(?:^|,)(?:"([^"]*)"(?=,|$)|((?:{item_character})*))'
    return [quoted or unquoted for quoted, unquoted in re.findall(pattern, text)]


def expand_comma_lists(
    values: Iterable[str], is_single_item: Callable[[str], object] | None = None
) -> list[str]:
    """Return `values` with each comma-separated list replaced by its items.

    A value for which `is_single_item` is true, such as an existing column name, is not split.
    """
    items = []
    for value in values:
        is_list = "," in value and not (is_single_item and is_single_item(value))
        items.extend(split_comma_list(value) if is_list else [value])
    return items
