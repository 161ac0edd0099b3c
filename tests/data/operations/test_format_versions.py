"""Tallies saved in an earlier format version must load without loss.

The files in format_v1/ were written by `Tally.save` of tallybayes 0.1.0. Never regenerate them:
a change to the format adds a directory.
"""

import datetime as dt
from pathlib import Path
from typing import NamedTuple

import pytest

import tallybayes as tb

FORMAT_V1_DIRECTORY = Path(__file__).parent / "format_v1"
EXTENSIONS = ["csv", "json", "parquet", "xlsx"]
# Group column -> formats that do not preserve its dtype, so that its labels load as strings.
STRING_LABEL_EXTENSIONS = {"year": ["csv", "xlsx"], "day": ["csv", "json", "xlsx"]}


class TallyContents(NamedTuple):
    is_rate: bool
    categories: tuple
    groups: dict
    counts: list


FORMAT_V1_CONTENTS = {
    "rate": TallyContents(True, ("win", "loss"), {}, [[3, 2]]),
    "custom_success": TallyContents(True, ("6", "not 6"), {}, [[2, 3]]),
    "shares": TallyContents(False, ("red", "green", "blue"), {}, [[30, 0, 10**12]]),
    "groups": TallyContents(
        True,
        ("win", "loss"),
        {"side": ["first", "first", "second", "second"], "year": [2025, 2026, 2025, 2026]},
        [[1, 0], [1, 1], [0, 2], [1, 1]],
    ),
    "group_order": TallyContents(
        True,
        ("success", "failure"),
        {"group": ["old", "new", "empty"]},
        [[200, 3800], [233, 3767], [0, 0]],
    ),
    "time_groups": TallyContents(
        True,
        ("win", "loss"),
        {"day": [dt.date(2026, 3, 2), dt.date(2026, 3, 9), dt.date(2026, 3, 10)]},
        [[2, 1], [0, 1], [1, 1]],
    ),
    # Counted with `time="day"`. Version 1 saves the totals, without the row order.
    "time_order": TallyContents(True, ("win", "loss"), {}, [[3, 3]]),
    "special_categories": TallyContents(
        False,
        ("NA", "Total", "=1+1", 'a,"b"', "007", "勝ち", "two\nlines"),
        {},
        [[1, 2, 3, 4, 5, 6, 7]],
    ),
    "special_groups": TallyContents(
        True,
        ("success", "failure"),
        {"group": ["NA", "Total", "=1+1", "007", "先手"]},
        [[1, 9], [2, 18], [3, 27], [4, 36], [5, 45]],
    ),
}


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("name", FORMAT_V1_CONTENTS)
def test_format_v1_loads_without_loss(name, extension):
    expected = FORMAT_V1_CONTENTS[name]
    for column, labels in expected.groups.items():
        if extension in STRING_LABEL_EXTENSIONS.get(column, []):
            expected = expected._replace(groups=expected.groups | {column: list(map(str, labels))})
    tally = tb.tally(FORMAT_V1_DIRECTORY / f"{name}.{extension}")
    groups = tally.groups.to_dict(as_series=False)
    assert TallyContents(tally.is_rate, tally.categories, groups, tally.counts.tolist()) == expected
    assert list(groups) == list(expected.groups)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_format_v1_date_groups_can_be_used_as_time(extension):
    result = tb.track(FORMAT_V1_DIRECTORY / f"time_groups.{extension}", time="day")
    assert result.table.select("successes", "trials").rows() == [(0, 0), (2, 3), (2, 4), (3, 6)]


@pytest.mark.parametrize("name", ["rate", "custom_success", "shares", "special_groups"])
def test_format_v1_files_of_different_formats_add_up(name):
    total = sum(tb.tally(FORMAT_V1_DIRECTORY / f"{name}.{extension}") for extension in EXTENSIONS)
    expected = FORMAT_V1_CONTENTS[name]
    assert total.categories == expected.categories
    assert total.counts.tolist() == [[4 * count for count in row] for row in expected.counts]
