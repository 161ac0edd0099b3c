import pickle
from functools import partial

import pytest

from tallybayes import validation
from tallybayes.errors import InputError
from tallybayes.validation import expand_comma_lists, split_comma_list


@pytest.mark.parametrize(
    ("validate", "value"),
    [
        (validation.validate_float_array, "x"),
        (validation.validate_positive_array, [[1, 1], [1, 0]]),
        (validation.validate_count_array, [1, -1]),
        (validation.validate_integer_count_array, 1.5),
        (validation.validate_probability_array, float("nan")),
        (validation.validate_open_probability_array, 1),
        (validation.validate_open_probability, 95),
        (validation.validate_probability, -1),
        (validation.validate_positive_number, 0),
        (validation.validate_integer, 1.5),
        (partial(validation.validate_choice, choices=["a"]), "b"),
    ],
)
def test_validator_sets_error_parameter(validate, value):
    with pytest.raises(InputError, match=r"^margin") as error:
        validate("margin", value)
    assert error.value.parameter == "margin"


def test_descriptive_name_is_not_reported_as_parameter():
    with pytest.raises(InputError) as error:
        validation.validate_choice("The extension of a.doc", "doc", ["png"])
    assert error.value.parameter is None


def test_input_error_survives_pickling():
    error = pickle.loads(pickle.dumps(InputError("message", "level")))
    assert (str(error), error.parameter) == ("message", "level")


@pytest.mark.parametrize("text", ["", "a", "a,b", "a, b", ",a,,b,", "a\nb,c\n", 'a"b,c'])
def test_split_comma_list_matches_str_split_without_quoted_items(text):
    assert split_comma_list(text) == text.split(",")


def test_split_comma_list_keeps_quoted_commas_and_commas_before_spaces():
    items = split_comma_list('"a,b",Yes, often,c', keep_comma_before_space=True)
    assert items == ["a,b", "Yes, often", "c"]


def test_expand_comma_lists_keeps_single_items():
    items = expand_comma_lists(["a,b", "c,d", '"e"'], lambda value: value == "a,b")
    assert items == ["a,b", "c", "d", '"e"']
