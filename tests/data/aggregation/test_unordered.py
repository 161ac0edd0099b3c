"""Aggregation of tables to counts: filters, row groups and column roles."""

import pytest

from tallybayes import InputError, tally
from tallybayes.data.loading import load_counts


def test_where_filters_rows():
    table = {"year": [2023, 2024, 2025, 2025], "league": list("AAAB"), "x": [1, 0, 1, 1]}
    result = tally(table, outcome="x", where={"League": "A", "year": ["2024", 2025.0]})
    assert result.counts.tolist() == [[1, 1]]
    assert "Left out 2 rows that where does not select." in result.notes
    with pytest.raises(InputError, match="No row has 'C' in column 'league', which holds 'A' and"):
        tally(table, outcome="x", where={"league": "C"})


def test_rows_as_groups_numbers_rows_of_totals():
    result = load_counts({"s": [1, 1, 2], "f": [3, 3, 0]}, {"successes": "s", "failures": "f"})
    assert result.counts.tolist() == [[4, 6]]
    options = {"successes": "s", "failures": "f"}
    result = load_counts({"s": [1, 1, 2], "f": [3, 3, 0]}, options, rows_as_groups=True)
    assert result.groups["row"].to_list() == [1, 2, 3]
    assert "Took each row as a group. Give by to name the groups." in result.notes


@pytest.mark.parametrize(
    ("table", "has_hint"),
    [
        ("x,Freq\nyes,4\nno,9\nyes,2\n", True),
        ("x,Times\n1,14\n2,9\n3,12\n", True),
        ("x,age\n1,14\n2,9\n2,12\n3,12\n", False),
    ],
)
def test_frequency_column_yields_weight_hint(tally_content, table, has_hint):
    assert (
        any("give it as weight" in note for note in tally_content(table, outcome="x").notes)
        == has_hint
    )


def test_layout_error_suggests_correct_option(tally_content):
    with pytest.raises(InputError, match=r"only 'b'.*as weight"):
        tally_content("a,b\n1,0\n", counts="b")


def test_roles_include_inferred_columns_and_survive_regrouping():
    result = tally({"Arm": ["a", "b"], "successes": [1, 2], "trials": [3, 4]}, by="arm")
    assert result.roles.total_roles == ("successes", "trials")
    assert result.roles.used_columns == ("Arm", "successes", "trials")
    assert tally(result, by=()).roles == result.roles
