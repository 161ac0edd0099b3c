"""Header detection."""

import pytest

from tallybayes.errors import InputError
from tallybayes.notes import NoteKind


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("outcome\n1\n2\n2\n", {}, {"1": 1, "2": 2}),
        ("1\n2\n2\n", {}, {"1": 1, "2": 2}),
        ("#d6\n#rolled by hand\n1\n2\n2\n", {}, {"1": 1, "2": 2}),
        ("sep=,\nface\n1\n2\n2\n", {}, {"1": 1, "2": 2}),
        ("My rolls\n\nface\n1\n2\n2\n", {}, {"1": 1, "2": 2}),
        ("outcome\n1\n2\noutcome\n2\n", {}, {"1": 1, "2": 2}),
        (",0\n0,2\n1,3\n2,3\n", {}, {"2": 1, "3": 2}),
        ("1.000000000000000000e+00\n0.000000000000000000e+00\n", {}, {"1": 1, "0": 1}),
        ("win\nloss\nloss\n", {}, {"win": 1, "loss": 2}),
        ("win\n1\n0\n0\n", {}, {"1": 1, "0": 2}),
        ("D\nH\nA\nH\n", {}, {"A": 1, "D": 1, "H": 2}),
        ("red\nblue\nred\n", {}, {"blue": 1, "red": 2}),
        ("vote\nLottery A\nLottery B\n", {}, {"Lottery A": 1, "Lottery B": 1}),
        ("Lottery 1\nLottery 2\nLottery 1\n", {}, {"Lottery 1": 2, "Lottery 2": 1}),
        ("colour\n#f00\n#0f0\n#f00\n", {"outcome": "colour"}, {"#0f0": 1, "#f00": 2}),
        ("1,2\n2,5\n", {"outcome": 1, "weight": 2}, {"1": 2, "2": 5}),
        ("a 2\nb 5\n", {"outcome": 1, "weight": 2}, {"a": 2, "b": 5}),
        ("face,n\n1,2\n2,5\n", {"outcome": 1, "weight": 2}, {"1": 2, "2": 5}),
        ("book,1,2\nx,7,8\n", {"counts": [1, 2]}, {"1": 7, "2": 8}),
        ("2020,2021\n7,8\n", {"counts": [2020, 2021]}, {"2020": 7, "2021": 8}),
        ("# of wins,n\n2,5\n", {"successes": "# of wins", "trials": "n"}, None),
        ("city  all wins  n\nNew York  2  5\n", {"successes": "all wins", "trials": "n"}, None),
        ("Result\nid,result\n1,a\n2,b\n", {"outcome": "result"}, {"a": 1, "b": 1}),
        ("The result of it\nresult\na\nb\n", {"outcome": "result"}, {"a": 1, "b": 1}),
        ("id;result\n1,5;a\n2,5;b\n", {"outcome": "result"}, {"a": 1, "b": 1}),
        ("x,g\nwin,a\nloss,a\n(2 rows)\n", {"outcome": "x"}, {"win": 1, "loss": 1}),
        ("x\nbig win\n\nbig loss\n\n", {"outcome": "x"}, {"big win": 1, "big loss": 1}),
        ("id,result\n1,win\n2,loss\n3,win\n", {}, {"win": 2, "loss": 1}),
    ],
)
def test_header_is_detected(tally_content, get_cell_counts, content, options, expected):
    assert get_cell_counts(tally_content(content, **options)) == (
        expected or {"success": 2, "failure": 3}
    )


def test_ambiguous_header_adds_note(tally_content):
    assert "Took 'red' in row 1 as the header." in tally_content("red\nblue\ngreen\nblue\n").notes


@pytest.mark.parametrize(
    "subheader",
    [",Response\n", 'Response ID,Do you?\n"{""ImportId"":""id""}","{""ImportId"":""Q1""}"\n'],
)
def test_survey_subheaders_are_skipped(tally_content, get_cell_counts, subheader):
    assert get_cell_counts(
        tally_content(f"id,Q1\n{subheader}1,Yes\n2,No\n3,Yes\n", outcome="Q1")
    ) == {"Yes": 2, "No": 1}


def test_skipped_rows_have_typed_notes(tally_content):
    content = "Title\n\nside,result\na,win\nside,result\nb,loss\nSource: the club\n"
    notes = tally_content(content, outcome="result").typed_notes
    assert [(note.kind, note.row_count) for note in notes if note.row_count] == [
        (NoteKind.SOURCE, 1),
        (NoteKind.DROPPED_ROWS, 1),
        (NoteKind.DROPPED_ROWS, 1),
    ]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("g,r\n(name),(0/1)\nA,1\nB,0\nA,1\n", {"outcome": "r", "success": 1}, [2, 1]),
        ("g,r\nname,0/1\nA,1\nB,0\nA,1\n", {"outcome": "r", "success": 1}, [2, 1]),
        ("r\n[0/1]\n1\n0\n1\n", {"outcome": "r", "success": 1}, [2, 1]),
        ("g,r\n,(win/loss)\nA,win\nB,loss\n", {"outcome": "r", "success": "win"}, [1, 1]),
        ("g,r\n(name),(0/1)\nA,1\nB,0\n" * 2, {"outcome": "r", "success": 1}, [2, 2]),
        ("g,s,n\n,buyers,visitors\nA,1,5\n", {"successes": "s", "trials": "n"}, [1, 4]),
        ("result\nwin\nloss\nresult\nwin\nwin\n", {"success": "win"}, [3, 1]),
        ("game\nwin\nloss\ngame\nwin\n", {"outcome": "game", "success": "win"}, [2, 1]),
        ("arm,ok\nA,1\narm,ok\nB,0\n", {"outcome": 2, "success": 1}, [1, 1]),
        ("g,r\nname,pass/fail\nA,pass\nB,fail\n", {"outcome": "r", "success": "pass"}, [1, 1]),
        ("\ufeffresult\nwin\nloss\n" * 2, {"outcome": "result", "success": "win"}, [2, 2]),
        # These first rows are data.
        ("g,r\nA,timeout\nA,1\nB,0\n", {"outcome": "r", "success": 1}, [1, 2]),
        ("id,r\n,win\n2,loss\n3,loss\n", {"outcome": "r", "success": "win"}, [1, 2]),
        ("g,r\n(not set),win\nA,loss\n", {"outcome": "r", "success": "win"}, [1, 1]),
        ("pass\nfail\npass\n", {"outcome": "pass"}, [1, 1]),
        ("draw\nwin\nloss\ndraw\n", {"success": "win"}, [1, 3]),
    ],
)
def test_units_and_repeated_headers_are_not_failures(tally_content, content, options, expected):
    assert tally_content(content, **options).counts.tolist() == [expected]


def test_recurring_first_line_of_single_column_is_ambiguous(tally_content):
    with pytest.raises(InputError, match="'game', recurs"):
        tally_content("game\nwin\nloss\ngame\nwin\n", success="win")


@pytest.mark.parametrize(
    ("successes", "trials", "expected"),
    [("Red", "Voters", [80, 120]), ("Red second", "Voters second 2024", [90, 110])],
)
def test_header_levels_are_combined(tally_content, successes, trials, expected):
    content = (
        "Area;Voters;;Red;\n;first;second;first;second\n;2024;2024;2024;2024\n"
        "Alder;100;100;30;35\nBirch;100;100;50;55\n"
    )
    assert tally_content(content, successes=successes, trials=trials).counts.tolist() == [expected]


def test_columns_are_named_by_either_header_row(tally_content):
    content = (
        "id,Which did you try?,,Rate it,,Gender\n,Tea,Coffee,Tea taste,Coffee taste,Response\n"
        "1,Tea,,Good,Bad,F\n2,Tea,Coffee,Good,Good,M\n3,,Coffee,Bad,Good,F\n4,Tea,,Good,Bad,M\n"
    )
    for outcome, expected in ("Coffee taste", [[1, 1], [1, 1]]), ("Tea taste", [[1, 1], [2, 0]]):
        result = tally_content(content, outcome=outcome, success="Good", by="Gender")
        assert result.counts.tolist() == expected
