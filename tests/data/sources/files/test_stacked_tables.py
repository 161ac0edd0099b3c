"""Files that stack several tables."""

import pytest

from tallybayes.data.sources.files import csv
from tallybayes.errors import InputError

SEPARATORS = ["\n", ",\n", "\n# Start date: 20260101\n# End date: 20260131\n", "\nCountries\n"]


@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize("repeat_count", [1, 150, 10_000])
@pytest.mark.parametrize("padding", ["", ",7"], ids=["same width", "wider"])
def test_each_stacked_table_is_read(
    tally_content, get_cell_counts, separator, repeat_count, padding
):
    content = (
        "# Report\nChannel,Sessions\n"
        + "Search,6\nDirect,4\n" * repeat_count
        + f"{separator}Country,Users{padding and ',Events'}\nFR,5{padding}\nDE,3{padding}\n"
        + f"{separator}Device,Views\nphone,9\n"
    )
    for outcome, weight, expected in [
        ("Channel", "Sessions", {"Direct": 4 * repeat_count, "Search": 6 * repeat_count}),
        ("country", "Users", {"DE": 3, "FR": 5}),
        ("Device", "Views", {"phone": 9}),
    ]:
        assert get_cell_counts(tally_content(content, outcome=outcome, weight=weight)) == expected


@pytest.mark.parametrize("gap", ["\n# Next\n", "# --\n# Next\n"])
def test_table_end_is_found_at_every_block_boundary(
    tally_content, get_cell_counts, monkeypatch, gap
):
    content = "g,r,n\n" + "a,win,1\nb,loss,2\n" * 5 + f"{gap}day,kind,users\n" + "c,new,7\n" * 9
    for block_bytes in range(16, 110, 3):
        monkeypatch.setattr(csv, "BLOCK_BYTES", block_bytes)
        result = tally_content(content, outcome="r")
        assert get_cell_counts(result) == {"win": 5, "loss": 5}
        assert "Stopped at row 14, where another table starts" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("remainder", "expected"),
    [
        ("\nc,draw\nd,win\ne,loss\n", {"win": 2, "loss": 2, "draw": 1}),
        ("\ng,r\nc,win\n", {"win": 2, "loss": 1}),
        ("\nname,passed\nx,yes\ny,no\n", {"win": 1, "loss": 1}),
    ],
)
def test_blank_row_ends_table_only_before_header(
    tally_content, get_cell_counts, remainder, expected
):
    result = tally_content(f"g,r\na,win\nb,loss\n{remainder}", outcome="r")
    assert get_cell_counts(result) == expected


def test_error_in_lower_table_has_file_row_number(tally_content):
    content = "a,b\n" + "x,1\n" * 300 + "\nCountry,Users\nFR,5\nDE,-3\n"
    with pytest.raises(InputError, match="row 305: 'Users' is '-3'"):
        tally_content(content, outcome="Country", weight="Users")


def test_word_among_coded_outcomes_after_blank_row_is_ambiguous(tally_content):
    content = "g,r\nA,1\nB,0\n\nC,timeout\nA,1\nB,0\n"
    with pytest.raises(InputError, match="may be data or the header"):
        tally_content(content, outcome="r", success=1)
    for blank_rows, expected in ("\n", [2, 3]), ("\n\n\n", [1, 1]):
        result = tally_content(content.replace("\n\n", blank_rows), outcome="r", success=1)
        assert result.counts.tolist() == [expected]
