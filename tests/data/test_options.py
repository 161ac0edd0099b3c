"""Declaration and validation of the data options."""

from collections.abc import Mapping
from dataclasses import fields

import pytest

from tallybayes import DataOptions, InputError
from tallybayes.data.options import OPTION_SPECS, Arity, Period, ReadOptions, validate_data_options


def test_read_options_has_one_field_per_data_option():
    field_names = {field.name for field in fields(ReadOptions)}
    assert field_names == {
        *DataOptions.__annotations__,
        "extra_keys",
        "retained_columns",
        "counts_exposures",
        "infers_weight",
        "notes",
    }


@pytest.mark.parametrize(
    "field",
    [field for field in fields(ReadOptions) if field.name in OPTION_SPECS],
    ids=lambda field: field.name,
)
def test_read_options_field_type_matches_arity(field):
    expected = {
        Arity.ONE: [str | None, Period | None],
        Arity.MANY: [tuple[str, ...], tuple[str, ...] | None],
        Arity.MAPPING: [Mapping[str, tuple[str, ...]]],
    }
    assert field.type in expected[OPTION_SPECS[field.name].arity]


def test_option_metadata_determines_requested_columns():
    options = {"outcome": "x", "success": 1, "by": ["a", "b"], "time": "t", "where": {"w": 2}}
    read_options = validate_data_options(options | {"sheet": 3}, "key", "retained")
    assert read_options.measure_columns == ("x",)
    assert read_options.requested_columns == ("x", "a", "b", "t", "w", "key", "retained")
    assert read_options.outcome_labels == ("1",)
    assert read_options.affects_rows
    assert not validate_data_options({"by": "a"}).affects_rows


@pytest.mark.parametrize(
    ("name", "value"), [("case", "fold"), ("time", ["a", "b"]), ("where", "a")]
)
def test_invalid_value_names_its_option(name, value):
    with pytest.raises(InputError, match=f"^{name} is") as error:
        validate_data_options({name: value})
    assert error.value.parameter == name
