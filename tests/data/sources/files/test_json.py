"""JSON Lines and JSON documents."""

import json

import pandas as pd
import pytest

from tallybayes.data.limits import MAX_FIELD_COUNT, MAX_JSON_DEPTH
from tallybayes.errors import InputError


@pytest.mark.parametrize(
    "content",
    [
        '{"x": 1}\n{"x": 1.0, "y": [1]}\n\n{"x": "0"}\n{"y": {"a": 1}}\n{"x": null}',
        '{"x": 1}\r\n{"x": NaN}\r\n{"x": 1}\r\n{"x": 0}\r\n',
        '{"y": "filler to push the key down"}\n' * 5000 + '{"x": 1}\n{"x": 1}\n{"x": 0}\n',
        '\ufeff[{"x": 1}, {"x": "1"},\n {"x": 0}, {}]',
        '{"table": [{"x": 1}, {"x": 1}, {"x": 0}], "summary": ""}',
        '{\n"table": [{"x": 1}, {"x": 1}, {"x": 0}]\n}',
    ],
    ids=["mixed lines", "NaN", "late key", "list", "result", "indented result"],
)
def test_json_variants_give_equal_counts(tally_content, get_cell_counts, content):
    assert get_cell_counts(tally_content(content, "a.json", outcome="x")) == {"1": 2, "0": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"x": 1}\n' * 30_000 + '{"x": ', "row 30,001 is not a complete JSON object"),
        ('[{"x": 1}, {"x"', "truncated"),
        ('{"x": [1], "y": 1}\n', "lists or objects"),
    ],
    ids=["lines", "list", "nested"],
)
def test_invalid_json_error_names_file(tally_content, content, message):
    with pytest.raises(InputError, match=message) as caught:
        tally_content(content, "batch", outcome="x")
    assert "batch" in str(caught.value)


NESTED_ROWS = [
    {"doc": {"subject": "law", "tags": ["a"]}, "score": {"ok": True}},
    {"doc": {"subject": "law"}, "score": {"ok": False}},
    {"doc.subject": "art", "doc": None, "score": {"ok": True}},
]
EVALPLUS_RESULTS = {
    "date": "2026-03-01 10:00",
    "eval": {
        "HumanEval/0": [{"base_status": "pass", "base_fail_tests": []}, {"base_status": "fail"}],
        "HumanEval/1": [{"base_status": "pass", "base_fail_tests": [[1]]}],
    },
}


def format_json_lines(records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    ("content", "record_path"),
    [
        (format_json_lines(NESTED_ROWS), None),
        (format_json_lines([*NESTED_ROWS[:2], NESTED_ROWS[2] | {"doc": "text"}]), None),
        (json.dumps(NESTED_ROWS), None),
        ("\n".join(json.dumps(row, indent=2) for row in NESTED_ROWS), None),
        (json.dumps({"seeds": [1, 2], "run": {"samples": NESTED_ROWS}}), None),
        (json.dumps({"run": {"samples": NESTED_ROWS}}, indent=2), None),
        (json.dumps({"score": {"ok": 2}, "samples": NESTED_ROWS}), None),
        (json.dumps({"a": [{}], "v1.0": {"samples": NESTED_ROWS}}), "v1.0.samples"),
        (json.dumps({"runs": [{"samples": [row]} for row in NESTED_ROWS]}), "runs.samples"),
        (json.dumps({"runs": [{"samples": [row]} for row in NESTED_ROWS]}), "runs.*.samples"),
        (json.dumps(dict(enumerate(NESTED_ROWS))), "*"),
        (format_json_lines({"samples": [row]} for row in NESTED_ROWS), "samples"),
    ],
)
def test_nested_fields_have_dotted_names(tally_content, content, record_path):
    result = tally_content(content, outcome="score.ok", by="doc.subject", record_path=record_path)
    assert result.groups.rows() == [("art",), ("law",)]
    assert result.counts.tolist() == [[1, 0], [1, 1]]


def test_wildcard_key_and_enclosing_fields_are_columns(tally_content):
    options = {"record_path": "eval.*", "outcome": "base_status", "by": "date,key"}
    result = tally_content(json.dumps(EVALPLUS_RESULTS), **options)
    assert result.groups["key"].to_list() == ["HumanEval/0", "HumanEval/1"]
    assert result.counts.tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("record_path", [None, "evals"])
def test_record_path_error_suggests_wildcard(tally_content, record_path):
    with pytest.raises(InputError, match=r"'eval\.\*'") as caught:
        tally_content(json.dumps(EVALPLUS_RESULTS), record_path=record_path)
    assert caught.value.parameter == "record_path"


@pytest.mark.parametrize("indent", [None, 2])
def test_record_with_unrelated_array_is_one_row(tally_content, indent):
    content = json.dumps({"ok": True, "messages": [{"role": "a"}, {"role": "b"}]}, indent=indent)
    assert tally_content(content, outcome="ok").counts.tolist() == [[1, 0]]


def test_top_level_outcome_is_preferred_to_nested_fields(tally_content, get_cell_counts):
    rows = [{"color": color, "meta": {"host": "a"}} for color in ("red", "red", "blue")]
    assert get_cell_counts(tally_content(format_json_lines(rows))) == {"red": 2, "blue": 1}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('[\n  "win",\n  "loss",\n  "win"\n]\n', [2, 1]),
        ("[true, false, null, true]", [2, 1]),
        ('{"results": [1, 0, 1.0]}', [2, 1]),
        (json.dumps(["win", "loss"] * 5000), [5000, 5000]),
    ],
    ids=["text", "boolean", "in an object", "longer than the signature"],
)
def test_array_of_scalars_is_a_sequence_of_outcomes(tally_content, content, expected):
    assert tally_content(content).counts.tolist() == [expected]


@pytest.mark.parametrize("serialize", [format_json_lines, json.dumps])
@pytest.mark.parametrize("surrogate", [chr(0xD83D), chr(0xDE00)], ids=["high", "low"])
def test_lone_surrogate_is_read_as_text(tally_content, get_cell_counts, serialize, surrogate):
    labels = [f"a{surrogate}", "😀", r"\ud800"]
    content = serialize([{"x": 1, "text": label, surrogate: 0} for label in labels])
    assert tally_content(content, outcome="x").counts.tolist() == [[3, 0]]
    expected = {label.encode(errors="backslashreplace").decode(): 1 for label in labels}
    assert get_cell_counts(tally_content(content, outcome="text")) == expected


def test_requested_field_is_found_beyond_field_limit(tally_content):
    rows = [{"scores": {f"id{index}": 1}} for index in range(MAX_FIELD_COUNT + 10)]
    result = tally_content(json.dumps(rows), outcome=f"scores.id{MAX_FIELD_COUNT + 5}", failure=0)
    assert result.counts.tolist() == [[1, 0]]


def test_fields_are_columns_up_to_depth_limit(tally_content):
    def tally_nested_field(depth):
        content = "[" + '{"a":' * depth + "1" + "}" * depth + "]"
        return tally_content(content, outcome=".".join("a" * depth))

    assert tally_nested_field(MAX_JSON_DEPTH).counts.tolist() == [[1, 0]]
    with pytest.raises(InputError, match="no column"):
        tally_nested_field(MAX_JSON_DEPTH + 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[" * 10**6 + "]" * 10**6, "nested too deeply"),
        ('{"x": 1}\n{"x": ' + "[" * 10**6 + "]" * 10**6 + "}", "nested too deeply"),
        ("[[1, 0], [0, 1]]", "are arrays"),
        ("[]", "no rows"),
        ('["win", "lo', "truncated"),
    ],
    ids=["deep document", "deep line", "arrays", "empty", "truncated scalars"],
)
def test_json_without_readable_rows_is_rejected(tally_content, content, message):
    with pytest.raises(InputError, match=message):
        tally_content(content)


@pytest.mark.parametrize("layout", ["columns", "split", "table", "records", "list"])
def test_pandas_layouts_give_equal_counts(tally_content, layout):
    frame = pd.DataFrame({"g": list("aab"), "x": [True, False, True]})
    is_list = layout == "list"
    content = json.dumps(frame.to_dict("list")) if is_list else frame.to_json(orient=layout)
    assert tally_content(content, outcome="x", by="g").counts.tolist() == [[1, 1], [1, 0]]
