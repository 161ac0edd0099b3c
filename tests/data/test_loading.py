"""Equivalence of the input types, and errors for invalid input."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes import InputError, Tally, tally
from tallybayes.data.parsing.integers import parse_count, parse_count_series
from tallybayes.data.parsing.labels import (
    normalize_label,
    normalize_label_series,
    trim_label,
    trim_label_series,
)
from tallybayes.data.sources.literals import parse_data_arguments


@given(st.lists(st.sampled_from(["win", "Win", "loss", "draw", "NA", "1.0", "1"]), min_size=1))
def test_short_lists_match_tables(texts):
    result, expected = tally([*texts, "draw"]), tally({"x": [*texts, "draw"]})
    assert result.table.equals(expected.table)
    assert result.notes == expected.notes


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int64, ">i4", np.float32])
@pytest.mark.parametrize("values", [[0, 1], [1, 2, 6], [0, 200, 40], [-1, 1], [1, 300]])
def test_numeric_arrays_match_string_arrays(dtype, values):
    array = np.random.default_rng(1).choice(values, 70_000).astype(dtype)
    result, expected = tally(array), tally(array.astype(int).astype(str))
    assert result.table.equals(expected.table)


@given(
    st.lists(st.text("aB1 0.,eE+-\xa0\u3000\u200b\x00\t〇◯✕１Ａé\u0301", max_size=6), min_size=1)
)
def test_vectorized_label_normalization_matches_scalar(texts):
    texts += ["1.0e+00", "-3,00", "1.000", "Win."]
    column = pl.Series(texts)
    assert normalize_label_series(column).to_list() == list(map(normalize_label, texts))
    assert trim_label_series(column).to_list() == list(map(trim_label, texts))


@given(st.from_regex(r" ?[0-9]{1,4}(,[0-9]{2,3}){0,2}(\.[05]{0,3})? ?", fullmatch=True))
def test_vectorized_count_parsing_matches_scalar(text):
    column = pl.Series([text, "1"])
    try:
        expected = parse_count(text)
    except ValueError:
        with pytest.raises(InputError):
            parse_count_series(column, str)
    else:
        assert parse_count_series(column, str).to_list() == [expected, 1]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["168/200"], Tally.from_trials(168, 200)),
        (["1,200/4,000"], Tally.from_trials(1200, 4000)),
        (["B=1/4", "A=2/4"], Tally.from_trials([1, 2], 4, ["B", "A"])),
        (["34,20,19"], Tally.from_counts([34, 20, 19])),
        (["34", "20", "19"], Tally.from_counts([34, 20, 19])),
        (["A=1,2 B=3,4"], Tally.from_counts([[1, 2], [3, 4]], groups=["A", "B"])),
        (["red=3,green=5"], Tally.from_counts({"red": 3, "green": 5})),
    ],
)
def test_count_literals_match_constructors(texts, expected):
    assert parse_data_arguments(texts).table.equals(expected.table)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["201/200"], "more successes than trials"),
        (["1.5/3"], "whole number"),
        (["3,-1"], "negative"),
        (["A=1/2", "A=1/3"], "more than once"),
        (["A=1/2", "games.csv"], "does not have the same form"),
    ],
)
def test_invalid_count_literals_raise(texts, message):
    with pytest.raises(InputError, match=message):
        parse_data_arguments(texts)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (["win", "draw"], {"success": "wim"}, "never occurs.*'draw' and 'win'.*mean 'win'"),
        (["win", "loss"], {"success": "win", "failure": "los"}, "never occurs.*mean 'loss'"),
        (["a", "b"], {"categories": ["a", "c"]}, "Found 'b'"),
        (["a", "b"], {"success": "a", "failure": "a"}, "both a success and a failure"),
        ([None, "NA"], {}, "no usable rows"),
        ([], {}, "empty"),
        ([[1, 0], [0, 1]], {}, "more than one dimension"),
        ({"a": [1, 0, 1], "b": [1, 1, 0]}, {}, "Cannot infer the outcome column"),
        ({"a": [1]}, {"outcom": "a"}, "Did you mean 'outcome'"),
        ({"a": [1]}, {"successes": "a"}, "needs successes with trials"),
        ({"a": [1]}, {"outcome": "a", "counts": "a"}, "different table layouts"),
        ({"a": [1], "w": [0.5]}, {"outcome": "a", "weight": "w"}, "row 1: 'w' is '0.5'"),
        ({"a": [1, 0], "w": [2**53] * 2}, {"outcome": "a", "weight": "w"}, "the limit"),
        (3, {}, "Cannot count this int"),
    ],
)
def test_invalid_input_raises_descriptive_error(data, options, message):
    with pytest.raises(InputError, match=message):
        tally(data, **options)
