import pytest

import tallybayes as tb
from tallybayes.parameters import ParameterSpec, ValueKind, describe_parameters
from tallybayes.registry import VERBS


@pytest.mark.parametrize("verb", VERBS, ids=lambda verb: verb.name)
def test_every_parameter_has_description(verb):
    specs = describe_parameters(verb.load_function(), include_descriptions=True)
    assert [spec.name for spec in specs if not spec.description] == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("by", ["country", "a,b", "Yes, often"]),
        ("where", {"year": ["2024", "2025"], "side": ["a,b"]}),
        ("prior", [0.5, 3.0]),
        ("level", 0.9),
        ("future", 5000),
        ("weight", "a,b"),
    ],
)
def test_formatted_value_parses_to_original(name, value):
    spec = next(spec for spec in describe_parameters(tb.forecast) if spec.name == name)
    assert spec.parse_texts(spec.format_value(value)) == value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("day>=2026-03-01", {"day": [">=2026-03-01"]}),
        ("latency<300", {"latency": ["<300"]}),
        ("status!=500,503", {"status": ["!=500", "!=503"]}),
        ("income=>50K", {"income": [">50K"]}),
        ("age>30=yes", {"age>30": ["yes"]}),
    ],
)
def test_conditions_keep_their_operator(text, expected):
    assert ParameterSpec("where", ValueKind.CONDITIONS, None).parse_texts([text]) == expected


@pytest.mark.parametrize("text", ["a=90,b=10", "a=90, b=10", "a=90,b=20/2"])
def test_named_numbers_parse_to_mapping(text):
    spec = ParameterSpec("expected", ValueKind.NUMBERS, None, accepts_names=True)
    assert spec.parse_texts([text]) == {"a": 90, "b": 10}
    assert spec.format_value({"a": 90, "b": 10}) == ["a=90,b=10"]
