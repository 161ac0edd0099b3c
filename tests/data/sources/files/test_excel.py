"""Workbooks: sheet selection, row numbers and invalid files."""

import io
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

from tallybayes.errors import InputError

GAMES = [["day", "result"], [date(2024, 3, 2), "win"], [date(2024, 3, 1), "loss"]]


def build_workbook(merged_ranges=(), hidden_sheets=(), **sheets):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell_range in merged_ranges:
            sheet.merge_cells(cell_range)
        if name in hidden_sheets:
            sheet.sheet_state = "hidden"
    workbook.save(stream)
    return stream.getvalue()


def test_sheet_with_requested_columns_is_selected(tally_content):
    content = build_workbook(notes=[["About this"]], games=[["Season"], [], *GAMES])
    result = tally_content(content, "a.xlsx", outcome="result", time="day")
    assert result.sequence.columns["day"].to_list() == [date(2024, 3, 1), date(2024, 3, 2)]
    assert "Read sheet 'games'." in result.notes


def test_multiple_matching_sheets_require_sheet_option(tally_content):
    content = build_workbook(first=GAMES, second=GAMES[:2])
    with pytest.raises(InputError, match=r"'first' and 'second'.*--sheet"):
        tally_content(content, "a.xlsx", outcome="result")
    for sheet in "Second", 2:
        assert tally_content(content, "a.xlsx", outcome="result", sheet=sheet).counts.sum() == 1
    with pytest.raises(InputError, match="Did you mean 'second'"):
        tally_content(content, "a.xlsx", outcome="result", sheet="secnd")


def test_error_reports_sheet_row_number(tally_content):
    content = build_workbook(a=[[], [], [None, "s", "n"], [None, 1, 2], [None, 1.5, 2]])
    with pytest.raises(InputError, match=r"row 5: 's' is '1\.5'"):
        tally_content(content, "a.xlsx", successes="s", trials="n")


def test_oversized_used_range_is_rejected(tally_content):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "x"
    workbook.save(stream)
    with pytest.raises(InputError, match="stray cells"):
        tally_content(stream.getvalue(), "a.xlsx")


def test_non_workbook_zip_archive_is_rejected(tally_content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("a.csv", "x\n1\n")
    with pytest.raises(InputError, match="Extract it"):
        tally_content(stream.getvalue(), "a.zip")


@pytest.mark.parametrize(
    ("content", "message"),
    [(build_workbook(a=GAMES)[:-200], "truncated"), (build_workbook(a=[]), "is empty")],
    ids=["truncated", "empty"],
)
def test_invalid_workbook_error_names_file(tally_content, content, message):
    with pytest.raises(InputError, match=message) as caught:
        tally_content(content, "batch", outcome="x")
    assert "batch" in str(caught.value)


def test_merged_cells_repeat_their_value(tally_content):
    rows = [
        [],
        [None, "Weekly report"],
        [None, "variant", "week", "s", "n"],
        *([None, "old", week, successes, 100] for week, successes in [(1, 10), (2, 30)]),
        *([None, "new", week, successes, 100] for week, successes in [(1, 20), (2, 5)]),
        [None, "Source: the shop"],
    ]
    content = build_workbook(["B2:E2", "B4:B5", "B6:B7", "B8:E8"], a=rows)
    result = tally_content(content, "a.xlsx", successes="s", trials="n", by="variant")
    assert result.groups["variant"].to_list() == ["new", "old"]
    assert result.counts.tolist() == [[25, 175], [40, 160]]


def test_merged_header_levels_are_joined(tally_content):
    rows = [["Area", "Voters", "", "Red", ""], ["", "am", "pm", "am", "pm"]]
    rows += [["Alder", 100, 90, 30, 35], ["Birch", 100, 80, 50, 55]]
    content = build_workbook(["A1:A2", "B1:C1", "D1:E1"], a=rows)
    result = tally_content(content, "a.xlsx", successes="Red pm", trials="Voters pm")
    assert result.counts.tolist() == [[90, 80]]


def test_hidden_sheet_is_read_only_on_request(tally_content):
    content = build_workbook(hidden_sheets=["old"], games=GAMES, old=GAMES[:2])
    assert tally_content(content, "a.xlsx", outcome="result").counts.sum() == 2
    assert tally_content(content, "a.xlsx", outcome="result", sheet="old").counts.sum() == 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (time(9, 30), "09:30:00"),
        (datetime(2024, 3, 1), "2024-03-01"),
        (datetime(2024, 3, 1, 9, 30), "2024-03-01 09:30:00"),
        (timedelta(hours=26, seconds=5), "26:00:05"),
        (2e-10, "2e-10"),
        (123456789012345, "123456789012345"),
        (0.29 * 100, "29"),
        (True, "true"),
        ("#DIV/0!", "#DIV/0!"),
    ],
)
def test_cell_is_converted_to_text(tally_content, value, expected):
    content = build_workbook(a=[["g", "r"], [value, "win"]])
    assert tally_content(content, "a.xlsx", outcome="r", by="g").groups["g"].to_list() == [expected]


def test_distant_cell_counts_only_if_it_has_a_value(tally_content):
    workbook = openpyxl.Workbook()
    for value in "r", 1, 0, 1:
        workbook.active.append([value])
    workbook.active["AT1000001"].number_format = "0.00"
    workbook.save(stream := io.BytesIO())
    assert tally_content(stream.getvalue(), "a.xlsx", outcome="r").counts.tolist() == [[2, 1]]
    workbook.active["AT1000001"] = "x"
    workbook.save(stream := io.BytesIO())
    with pytest.raises(InputError, match="only 5 values"):
        tally_content(stream.getvalue(), "a.xlsx", outcome="r")


def test_stacked_tables_in_sheet_are_separate(tally_content, get_cell_counts):
    rows = [["Channel", "Sessions"], *[["Search", 2]] * 300, [], ["Country", "Users"], ["FR", 5]]
    content = build_workbook(a=rows)
    for outcome, weight, expected in [("Channel", "Sessions", 600), ("Country", "Users", 5)]:
        result = tally_content(content, "a.xlsx", outcome=outcome, weight=weight)
        assert list(get_cell_counts(result).values()) == [expected]


@pytest.mark.parametrize(
    ("format_id", "expected"),
    [(14, "2024-03-02"), (31, "2024-03-02"), (71, "2024-03-02"), (81, "2024-03-02"), (0, "45353")],
)
def test_built_in_date_format_of_any_locale_is_a_date(tally_content, format_id, expected):
    workbook, original, stream = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in ["day", "result"], [45353, "win"]:
        workbook.active.append(row)
    workbook.active["A2"].number_format = "mm-dd-yy"  # The built-in format 14.
    workbook.save(original)
    with zipfile.ZipFile(original) as archive, zipfile.ZipFile(stream, "w") as copy:
        for name in archive.namelist():
            content = archive.read(name).replace(b'numFmtId="14"', b'numFmtId="%d"' % format_id)
            copy.writestr(name, content)
    result = tally_content(stream.getvalue(), "a.xlsx", outcome="result", by="day")
    assert result.groups["day"].to_list() == [expected]


def test_uncomputed_formula_is_missing_and_not_zero(tally_content):
    content = build_workbook(a=[["g", "a", "b"], ["x", 1, 2], ["y", "=B2+1", 5], ["z", None, 7]])
    result = tally_content(content, "a.xlsx", counts="a,b")
    assert result.counts.tolist() == [[1, 9]]
    assert "Left out 1 row with no count." in result.notes
