"""Outcome labels that must not count as failures."""

from pathlib import Path

import pytest

from tallybayes import InputError, tally

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize(
    ("file_name", "options", "expected"),
    [
        ("tick_columns.csv", {"counts": "Heads,Tails"}, [3, 2]),
        ("tick_columns.csv", {"outcome": "Heads", "failure": ""}, [3, 2]),
        ("tick_columns.csv", {"outcome": "Heads", "success": 1, "failure": ""}, [3, 2]),
        ("tick_columns.csv", {"outcome": "Heads", "failure": 0}, [3, 0]),
        ("units_row.csv", {"outcome": "r", "success": 1}, [2, 1]),
        ("repeated_header_one_column.csv", {"success": "win"}, [3, 1]),
        ("spill_error.csv", {"outcome": "r", "success": "win"}, [2, 1]),
    ],
)
def test_exported_table_has_expected_counts(file_name, options, expected):
    assert tally(CASES / file_name, **options).counts.tolist() == [expected]


def test_column_of_ticks_requires_failure():
    with pytest.raises(InputError, match='count blanks as failures, give failure=""'):
        tally(CASES / "tick_columns.csv", outcome="Heads")


@pytest.mark.parametrize("label", ["r", "(0/1)", "[ms]", "0/1"])
def test_header_among_numbers_is_dropped(label):
    table = {"r": [label, "1", "0", "1"]}
    assert tally(table, success=1).counts.tolist() == [[2, 1]]
    assert tally(table, success=">0").counts.tolist() == [[2, 1]]


def test_header_among_words_requires_failure():
    table = {"color": ["red", "blue", "color", "red"]}
    with pytest.raises(InputError, match="repeated header"):
        tally(table, success="red")
    assert tally(table, success="red", failure="blue").counts.tolist() == [[2, 1]]


@pytest.mark.parametrize(("name", "success"), [("error", "ok"), ("fail", "pass")])
def test_column_may_be_named_after_its_failure(name, success):
    assert tally({name: [name, success, success]}, success=success).counts.tolist() == [[2, 1]]
