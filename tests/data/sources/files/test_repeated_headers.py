"""Rows that are, or only resemble, a header: results, concatenated files and stacked columns."""

import pytest

from tallybayes import InputError
from tallybayes.data.sources.files import csv


@pytest.mark.parametrize("result", ["1/2", "1/2-1/2", "1-0", "0-1", "½-½", "3/4"])
@pytest.mark.parametrize(
    "template", ["score\n{0}\n1\n0\n1\n", "name,score\nAl,{0}\nBo,1\nCy,0\nDi,1\n"]
)
def test_result_in_first_row_is_not_a_unit(tally_content, get_cell_counts, template, result):
    counts = get_cell_counts(tally_content(template.format(result), outcome="score"))
    assert counts == {result: 1, "1": 2, "0": 1}


@pytest.mark.parametrize(
    "content",
    ["1/2\n1\n0\n1\n", "1-0\n0-1\n1/2-1/2\n0-1\n", "2-1\n3-0\n2-2\n3-0\n", "x\nm\n1\nm\n2\n"],
)
def test_first_value_is_not_a_header(tally_content, content):
    assert tally_content(content).counts.sum() == 4


@pytest.mark.parametrize("repeat_count", [2, 3000])
@pytest.mark.parametrize(
    "options", [{"outcome": "ok", "success": "hit"}, {"outcome": 2, "success": "hit"}]
)
def test_later_header_in_other_case_or_order(tally_content, monkeypatch, options, repeat_count):
    monkeypatch.setattr(csv, "BLOCK_BYTES", 4096)
    rows = "1,hit,red\n2,miss,blue\n" * repeat_count
    result = tally_content(f"id,ok,team\n{rows}ID,OK,Team\n{rows}", **options)
    assert result.counts.tolist() == [[2 * repeat_count] * 2]
    assert "Left out 1 row with the column names again." in result.notes
    for header in "id,Team,ok", "ok,id,team", "ok,team":
        with pytest.raises(InputError, match="a later header has the columns"):
            tally_content(f"id,ok,team\n{rows}{header}\n{rows}", **options)


def test_single_column_header_in_other_case(tally_content):
    assert tally_content("result\n1\n0\nResult\n1\n", success=1).counts.tolist() == [[2, 1]]


def test_labels_that_equal_column_names_are_data(tally_content):
    content = "home,away\nAway,Home\nAway,Other\nHOME,AWAY\nOther,Home\n"
    assert tally_content(content, outcome="home").counts.sum() == 4


@pytest.mark.parametrize(
    ("first", "second"), [("1 0 1", "1 1 1"), ("yes no yes", "0 1"), ("H T H H", "ab cd ab ab")]
)
def test_stacked_single_columns_are_not_pooled(tally_content, first, second):
    first, second = ("\n".join(cells.split()) for cells in (f"clicked {first}", f"bought {second}"))
    result = tally_content(f"{first}\n\n\n{second}\n", outcome="clicked")
    assert result.counts.sum() == first.count("\n")
    assert any("another table starts: 'bought'" in note for note in result.notes)
    assert tally_content(f"{first}\n\n\n{second}\n", outcome="bought").counts.sum() == second.count(
        "\n"
    )
    with pytest.raises(InputError, match="may be data or the header of another table"):
        tally_content(f"{first}\n\n{second}\n", outcome="clicked")


@pytest.mark.parametrize(
    "cells", ["1,0,,,draw,1,0", "1,,0,,,refused,1,0", "1,0,,refused,1,refused", "ab,ab,,cd,cd,ab"]
)
def test_blank_in_single_column_is_a_missing_value(tally_content, cells):
    result = tally_content("\n".join(["answer", *cells.split(","), ""]), outcome="answer")
    assert result.counts.sum() == len(list(filter(None, cells.split(","))))
