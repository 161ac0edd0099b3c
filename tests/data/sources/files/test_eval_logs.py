"""Inspect logs and lm-evaluation-harness samples.

Inspect 0.3.299 wrote both files in fixtures/: three samples, two epochs, and an accuracy of 0.5.
"""

import io
import json
import zipfile
from pathlib import Path

import pytest

from tallybayes import tally
from tallybayes.data.design import load_design
from tallybayes.data.sources.files import eval_logs
from tallybayes.errors import InputError

FIXTURES = Path(__file__).parent / "fixtures"
HEADER = {"version": 2, "status": "success", "eval": {"model": "m", "task": "t"}}


def build_sample(item, **values):
    scores = {scorer: {"value": value} for scorer, value in values.items()}
    return {"id": item, "epoch": 1, "scores": scores}


def build_log(*scores):
    samples = [build_sample(item, **values) for item, values in enumerate(scores)]
    return json.dumps(HEADER | {"samples": samples})


def build_archive(*members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(name, json.dumps(content))
    return stream.getvalue()


def build_harness_samples(filters, metrics=("exact_match",), *, is_legacy=False):
    """Return four documents for each filter. `filters` maps each to its number of successes."""
    return [
        {"doc_id": index, "doc": {"subject": "ab"[index % 2]}, "resps": [], "filtered_resps": []}
        | ({} if is_legacy else {"filter": name, "metrics": list(metrics)})
        | dict.fromkeys(metrics, float(index < success_count))
        for name, success_count in filters.items()
        for index in range(4)
    ]


def format_json_lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize("file_name", ["inspect.eval", "inspect.json"])
@pytest.mark.parametrize(
    ("by", "expected"),
    [
        (["model", "task"], {("mockllm/model", "sample_task"): [3, 3]}),
        ("item", {(1,): [2, 0], (2,): [1, 1], (3,): [0, 2]}),
        ("epoch", {(1,): [2, 1], (2,): [1, 2]}),
        ("metadata.topic", {("a",): [2, 2], ("b",): [1, 1]}),
    ],
)
def test_inspect_log_needs_no_outcome_options(file_name, by, expected):
    result = tally(FIXTURES / file_name, by=by)
    assert result.is_rate
    assert dict(zip(result.groups.rows(), result.counts.tolist(), strict=True)) == expected


def test_no_answer_is_failure_and_unscored_sample_is_dropped(tally_content):
    result = tally_content(build_log({"s": "C"}, {"s": "I"}, {"s": "N"}, {}, {"s": float("nan")}))
    assert result.counts.tolist() == [[1, 2]]
    assert "Left out 2 rows with no outcome." in result.notes


@pytest.mark.parametrize(("grade", "expected"), [("C", [2, 0]), ("I", [0, 2]), (1.0, [2, 0])])
def test_log_with_one_grade_is_a_rate(tally_content, grade, expected):
    assert tally_content(build_log({"s": grade}, {"s": grade})).counts.tolist() == [expected]


def test_partial_credit_is_a_category(tally_content, get_cell_counts):
    log = build_log({"s": "C"}, {"s": "I"}, {"s": "P"})
    result = tally_content(log)
    assert get_cell_counts(result) == {"C": 1, "I": 1, "P": 1}
    assert any("partial credit" in note for note in result.notes)
    assert tally_content(log, success="C").counts.tolist() == [[1, 2]]


def test_several_scorers_require_outcome(tally_content):
    log = build_log({"model": "C", "rubric": {"style": "I"}})
    with pytest.raises(InputError, match=r"'scores\.model' and 'rubric\.style'"):
        tally_content(log)
    assert tally_content(log, outcome="rubric.style").counts.tolist() == [[0, 1]]


def test_logs_with_different_scorers_are_read_together(tmp_path):
    (tmp_path / "a.json").write_text(build_log({"match": "C"}))
    (tmp_path / "b.json").write_text(build_log({"choice": "I"}, {"choice": "N"}))
    assert tally(tmp_path / "*.json").counts.tolist() == [[1, 2]]


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_interrupted_archive_with_superseded_and_chunked_samples(tally_content):
    archive = build_archive(
        ("_journal/start.json", {"eval": HEADER["eval"]}),
        ("samples/1_epoch_1.json", build_sample(1, s="I")),
        ("samples/1_epoch_1.json", build_sample(1, s="C")),
        ("samples/2_epoch_1/sample.json", build_sample(2, s="I")),
        ("samples/2_epoch_1/metadata.json", {"topic": "a"}),
        ("samples/2_epoch_1/events/0.json", []),
    )
    result = tally_content(archive)
    assert result.counts.tolist() == [[1, 1]]
    assert any("status 'started'" in note for note in result.notes)
    assert tally_content(archive, where={"metadata.topic": "a"}).counts.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(HEADER), "no scored samples"),
        (json.dumps(HEADER | {"samples": [{"id": 1}]}), "not a valid Inspect log"),
        (build_archive(("header.json", [])), "not a valid Inspect log"),
        ((FIXTURES / "inspect.eval").read_bytes()[:-100], "truncated"),
        ((FIXTURES / "inspect.eval").read_bytes().replace(b"\xb5\x2f\xfd", b"abc"), "corrupt"),
    ],
    ids=["no samples", "sample", "header", "truncated", "corrupt member"],
)
def test_invalid_inspect_log_is_rejected(tally_content, content, message):
    with pytest.raises(InputError, match=message):
        tally_content(content)


@pytest.mark.parametrize(
    ("name", "limit"), [("MAX_JSON_BYTES", 1000), ("compute_decompression_limit", lambda _: 1000)]
)
def test_archive_size_limits_are_enforced(monkeypatch, name, limit):
    monkeypatch.setattr(eval_logs, name, limit)
    with pytest.raises(InputError, match="limit"):
        tally(FIXTURES / "inspect.eval")


@pytest.mark.parametrize("serialize", [format_json_lines, json.dumps])
@pytest.mark.parametrize(("is_legacy", "first_filter"), [(False, "flexible"), (True, 1)])
def test_harness_filters_are_never_pooled(tally_content, serialize, is_legacy, first_filter):
    content = serialize(build_harness_samples({"flexible": 2, "strict": 0}, is_legacy=is_legacy))
    for options in {}, {"outcome": "exact_match"}, {"by": "doc.subject"}:
        with pytest.raises(InputError, match="--by filter"):
            tally_content(content, **options)
    assert tally_content(content, by="filter").counts.tolist() == [[2, 2], [0, 4]]
    assert tally_content(content, where={"filter": first_filter}).counts.tolist() == [[2, 2]]


def test_harness_metric_is_inferred(tally_content):
    content = format_json_lines(build_harness_samples({"none": 3}, ("acc_norm", "acc")))
    result = tally_content(content, by="doc.subject")
    assert result.counts.tolist() == [[2, 0], [1, 1]]
    assert "Took column 'acc' as the outcome." in result.notes
    with pytest.raises(InputError, match="'em' and 'f1'"):
        tally_content(format_json_lines(build_harness_samples({"none": 3}, ("em", "f1"))))


def test_labelled_logs_keep_format_defaults(cli):
    logs = (f"old={FIXTURES / 'inspect.eval'}", f"new={FIXTURES / 'inspect.json'}")
    status, output, _ = cli("compare", *logs, "--format", "json")
    rows = json.loads(output)["table"]
    assert status == 0
    assert [(row["group"], row["successes"], row["trials"]) for row in rows] == [
        ("old", 3, 6),
        ("new", 3, 6),
    ]


def test_items_of_different_tasks_are_different_units(tmp_path):
    for task in "ab":
        samples = [build_sample(item, s="C") | {"epoch": n} for item in (1, 2) for n in (1, 2)]
        header = HEADER | {"eval": {"model": "m", "task": task}}
        (tmp_path / f"{task}.json").write_text(json.dumps(header | {"samples": samples}))
    logs = tmp_path / "*.json"
    clusters = load_design(logs, {}).clusters
    assert (clusters.counts.tolist(), clusters.multiplicities.tolist()) == ([[2, 0]], [4])
    assert not load_design(logs, {"by": "task"}, is_comparison=True).pair
    paired = load_design(logs, {"by": "task"}, pair="item", is_comparison=True)
    assert paired.count_data.groups.rows() == [("a", 1), ("a", 2), ("b", 1), ("b", 2)]
