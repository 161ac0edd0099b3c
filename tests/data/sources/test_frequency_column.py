"""The default `weight` of a frequency table."""

import polars as pl
import pytest

import tallybayes as tb

ADMISSIONS = {
    "rownames": [1, 2, 3, 4, 5, 6, 7, 8],
    "admitted": ["yes", "no"] * 4,
    "gender": ["m", "m", "f", "f"] * 2,
    "department": ["a"] * 4 + ["b"] * 4,
}
FREQUENCIES = [50, 30, 9, 2, 35, 20, 17, 8]


@pytest.mark.parametrize("name", ["Freq", "frequency", "Count", "n"])
def test_frequency_table_is_weighted(name):
    result = tb.estimate(ADMISSIONS | {name: FREQUENCIES}, outcome="admitted", by="gender")
    assert result.table.select("gender", "successes", "trials").rows() == [
        ("f", 26, 36),
        ("m", 85, 135),
    ]
    assert any(f"as often as '{name}' says" in note for note in result.notes)


@pytest.mark.parametrize(
    "rows",
    [
        "pass,1200.0\nfail,30.0\n",
        "pass, 1200\nfail, 30\n",
        'pass,"1,200"\nfail,3e1\n',
        "pass,1200\n  \n,\nfail,３０\n,\n",
    ],
    ids=["decimal points", "spaces", "separators and exponents", "blank rows and wide digits"],
)
def test_spelling_of_frequencies_does_not_matter(tmp_path, rows):
    (path := tmp_path / "totals.csv").write_text(f"result,Freq\n{rows}", encoding="utf-8")
    result = tb.estimate(path, outcome="result")
    assert result.table.select("successes", "trials").row(0) == (1200, 1230)


@pytest.mark.parametrize("value", ["about 50", "1.200", "0.5"])
def test_invalid_frequency_is_an_error(value):
    frequencies = [value, *map(str, FREQUENCIES[1:])]
    with pytest.raises(tb.InputError, match=f"'Freq' is '{value}'"):
        tb.estimate(ADMISSIONS | {"Freq": frequencies}, outcome="admitted")


def test_false_weight_counts_each_row_once():
    result = tb.estimate(ADMISSIONS | {"Freq": FREQUENCIES}, outcome="admitted", weight=False)
    assert result.table.select("successes", "trials").row(0) == (4, 8)


def test_table_of_outcomes_alone_is_weighted():
    result = tb.estimate({"result": ["pass", "fail"], "count": [90, 10]}, outcome="result")
    assert result.table.select("successes", "trials").row(0) == (90, 100)


def test_first_file_decides_for_all(tmp_path):
    (tmp_path / "a.csv").write_text("result,count\npass,90\nfail,10\n")
    (tmp_path / "b.csv").write_text("result,count\npass,5\n")
    result = tb.estimate(str(tmp_path / "*.csv"), outcome="result")
    assert result.table.select("successes", "trials").row(0) == (95, 105)


def test_confusion_matrix_in_long_form_is_weighted():
    table = {"actual": list("aabb"), "predicted": list("abab"), "n": [80, 20, 5, 95]}
    assert tb.confusion(table).table.equals(tb.confusion(table, weight="n").table)


@pytest.mark.parametrize(
    "columns",
    [
        {"order": [11, 25, 32, 47, 58, 63], "count": [2, 1, 3, 1, 2, 5]},
        {"shop": list("aabbcc"), "day": [1, 2] * 3, "count": [2, 1, 3, 1, 2, 5]},
        {"shop": list("aabbcc"), "n": [1, 2, 3, 4, 5, 6]},
        {"shop": list("aabbcc"), "frequency": ["daily", "weekly", "never"] * 2},
    ],
    ids=["repeated combinations", "one outcome per key", "row numbers", "words"],
)
def test_event_log_is_not_weighted(columns):
    result = tb.estimate(pl.DataFrame(columns | {"paid": [1, 0] * 3}), outcome="paid")
    assert result.table.select("successes", "trials").row(0) == (3, 6)
