"""Mapping of outcome labels to categories."""

from enum import Enum

import numpy as np
import pytest

from tallybayes import InputError, tally


@pytest.mark.parametrize(
    "labels",
    [
        ["True", "TRUE", "false"],
        [1, "1.0", 0],
        [" yes", "ＹＥＳ ", "No"],
        ["Win", "win.", "loss"],
        ["pass", "pass", "fail", None, "NA", "n/a", "NaN", "null", "\\N", ""],
        np.array([b"win", b"win", b"loss"]),
        ["○", "〇", "●"],
        ["◯", "○", "×"],
        [True, True, False],
        np.array([1.0, np.nan, 1.0, 0.0]),
        np.ma.array([1, 1, 0, 0], mask=[0, 0, 0, 1]),
    ],
    ids=str,
)
def test_binary_label_pair_yields_rate(labels):
    result = tally(labels)
    assert result.is_rate
    assert result.counts.tolist() == [[2, 1]]


@pytest.mark.parametrize("pair", ["PASSED FAILED", "Won Lost", "W L", "y n"])
def test_abbreviated_and_past_tense_pairs_yield_rate(pair):
    success, failure = pair.split()
    result = tally([failure, success, failure])
    assert (result.is_rate, result.counts.tolist()) == (True, [[1, 2]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"A": 1, "D": 1, "H": 2}),
        ({"success": "H"}, {"H": 2, "not H": 2}),
        ({"success": ["H", "D"]}, {"H or D": 3, "A": 1}),
        ({"success": "H", "failure": "A"}, {"H": 2, "A": 1}),
        ({"success": "X", "failure": "A"}, {"X": 0, "A": 1}),
        ({"categories": ["H", "D", "A", "X"]}, {"H": 2, "D": 1, "A": 1, "X": 0}),
    ],
)
def test_label_options_define_categories(get_cell_counts, options, expected):
    for data in list("HADH"), tally(list("HADH")):
        assert list(get_cell_counts(tally(data, **options)).items()) == list(expected.items())


def test_notes_report_dropped_rows():
    notes = tally(["H", "A", "D", None, "NA"], success="H", failure="A").notes
    assert "Left out 2 rows with no outcome." in notes
    assert "Left out 1 row with neither a success nor a failure: 'D'." in notes


def test_unobserved_success_is_valid_in_binary_pair(get_cell_counts):
    assert get_cell_counts(tally(["loss"], success="win")) == {"win": 0, "loss": 1}
    assert get_cell_counts(tally(np.zeros(3, dtype=bool))) == {"true": 0, "false": 3}


def test_booleans_and_enum_members_match_their_values(get_cell_counts):
    assert get_cell_counts(tally([True, False, True], success=1)) == {"true": 2, "false": 1}
    assert get_cell_counts(tally([1, 0, 1], success=False)) == {"0": 1, "1": 2}
    side = Enum("side", {"HEADS": "h", "TAILS": "t"})
    assert get_cell_counts(tally([side.HEADS, side.TAILS], success=side.HEADS)) == {"h": 1, "t": 1}


def test_case_option_merges_or_keeps_variants(get_cell_counts):
    genotypes = ["AA", "Aa", "aa", "aa"]
    with pytest.raises(InputError, match=r'case="merge".*case="keep"'):
        tally(genotypes)
    assert get_cell_counts(tally(genotypes, case="merge")) == {"aa": 4}
    assert get_cell_counts(tally(genotypes, case="keep")) == {"AA": 1, "Aa": 1, "aa": 2}
    assert get_cell_counts(tally(["Red", "red", "red"])) == {"red": 3}
