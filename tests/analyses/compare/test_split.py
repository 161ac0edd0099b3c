import json

import polars as pl
import pytest

import tallybayes as tb

TOTALS = {"successes": "s", "trials": "n", "by": "arm"}


def build_experiments(rows):
    return pl.DataFrame(rows, schema=["test", "arm", "n"], orient="row").with_columns(s=10)


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("9:1", "ok"),
        ([0.9, 0.1], "ok"),
        ({"treatment": 10, "Control": 90}, "ok"),
        ("treatment=10,control=90", "ok"),
        ("1:1", "mismatch"),
        ("control=10,treatment=90", "mismatch"),
        (None, None),
    ],
)
def test_split_verdict_compares_sizes_with_allocation(split, expected):
    result = tb.compare("control=450/9020 treatment=50/980", split=split)
    assert result.split_verdict == json.loads(result.to_json())["split_verdict"] == expected
    assert ("mismatch" in result.list_findings()) == (expected == "mismatch")


@pytest.mark.parametrize(
    ("arms", "split", "baseline", "is_accepted"),
    [
        (["control", "treatment"], "8:1", None, True),
        (["A", "B", "C"], "8:1:2", None, True),
        (["control", "x1", "x2"], "8:1:1", None, True),
        (["current", "next"], "8:1", "current", True),
        (["prod", "canary"], "8:1", None, False),
        (["prod", "canary"], "8:1", "prod", False),
        (["control", "small", "large"], "8:1:2", None, False),
    ],
)
def test_unnamed_weights_need_evident_order_of_table(arms, split, baseline, is_accepted):
    frame = build_experiments(
        [(1, arm, 1000 * int(weight)) for arm, weight in zip(arms, split.split(":"), strict=True)]
    )
    options = {"split": split, "baseline": baseline, **TOTALS}
    if is_accepted:
        assert tb.compare(frame, **options).split_verdict == "ok"
    else:
        with pytest.raises(tb.InputError, match="ambiguous"):
            tb.compare(frame, **options)


def test_mismatch_leads_text_once():
    result = tb.compare("A=100/5000 B=110/5600", split="1:1")
    assert result.to_text().startswith("Split mismatch")
    assert "A has 5,000 (47.2%, not 50%)" in result.build_summary().headline
    assert result.to_text().count("mismatch") == result._repr_html_().count("mismatch") == 1


def test_split_counts_units_and_not_rows():
    users = pl.DataFrame({"user_id": range(1000), "arm": ["a", "b"] * 500, "clicked": 1})
    events = pl.concat([users, *[users.filter(arm="b").with_columns(clicked=0)] * 3])
    options = {"outcome": "clicked", "by": "arm", "split": "1:1"}
    assert tb.compare(events, **options).split_verdict == "ok"
    assert tb.compare(events, cluster=False, **options).split_verdict == "mismatch"


def test_split_ignores_later_funnel_steps():
    frame = pl.DataFrame({"arm": ["a", "b"], "visit": 9000, "cart": [4000, 900], "buy": 50})
    result = tb.compare(frame, funnel=["visit", "cart", "buy"], by="arm", split="1:1")
    assert result.split_verdict == "ok"


def test_mismatch_names_its_partition():
    rows = [(1, "a", 5000), (1, "b", 5050), (2, "c", 4000), (2, "d", 4000), (2, "e", 5000)]
    result = tb.compare(build_experiments(rows), within="test", split="1:1", **TOTALS)
    assert "in test 2 are not divided as intended: e has 5,000" in result.split_sentence


def test_absent_arm_is_a_mismatch():
    rows = [(1, "a", 500), (1, "b", 505), (2, "a", 400)]
    result = tb.compare(build_experiments(rows), within="test", split="1:1", **TOTALS)
    assert "b has 0" in result.split_sentence


def test_cookie_cats_split_is_within_the_strict_level(real_data):
    path = real_data / "cookie_cats.csv"
    result = tb.compare(path, outcome="retention_1,retention_7", by="version", split="1:1")
    assert result.split_verdict == "ok"


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("1:1:1", "3 weights, but there are 2 groups"),
        ("1", "one weight per group"),
        ("1:0", "above 0"),
        ("half", "not a number"),
        ({"new": 1, "olde": 1}, "no number for 'old'"),
        ({"new": 1, "old": 1, "newer": 1}, "names 'newer'"),
        ("9:1", "ambiguous"),
    ],
)
def test_invalid_split_raises_descriptive_error(split, message):
    with pytest.raises(tb.InputError, match=message):
        tb.compare("new=5/100 old=45/900", split=split)
