"""Count sequences: time parsing, `every`, and existing sequences as input."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes import InputError, tally
from tallybayes.data.design import load_design
from tallybayes.data.loading import load_counts, load_reusable_counts, load_sequence

ROWS = st.lists(
    st.tuples(st.sampled_from("ab"), st.integers(0, 5), st.sampled_from("xyz")),
    min_size=1,
    max_size=30,
)


def make_frame(rows):
    return pl.DataFrame(rows, schema=["g", "t", "o"], orient="row")


def get_step_counts(count_data):
    """Return the steps of each group as lists of counts."""
    sequence = count_data.sequence
    counts = sequence.counts
    if counts is None:
        identity = np.eye(len(count_data.categories), dtype=int)
        counts = identity[sequence.label_to_category[sequence.codes]]
    return [part.tolist() for part in np.split(counts, sequence.group_offsets[1:-1])]


def load_times(*values, **options):
    table = {"t": list(values), "x": [1] * len(values)}
    return tally(table, outcome="x", time="t", **options).sequence.columns["t"].to_list()


@pytest.mark.parametrize(
    "values",
    [
        ("2024-02-03", "2024-01-31"),
        ("2024/2/3", "2024/1/31"),
        ("03/02/2024", "31/01/2024"),
        ("2/3/24", "1/31/24"),
        ("3.2.2024", "31.1.2024"),
        ("3 Feb 2024", "Wednesday, January 31st, 2024"),
        ("2024年2月3日", "2024年1月31日"),
    ],
)
def test_common_date_formats_are_parsed_and_sorted(values):
    assert load_times(*values) == [date(2024, 1, 31), date(2024, 2, 3)]


def test_numbers_and_timestamps_are_parsed_and_sorted():
    assert load_times("10", "9") == [9, 10]
    assert load_times("week 10", "week 9") == [9, 10]
    assert load_times("2024-01-01T01:00:00+02:00", "2023-12-31 11:30 PM") == [
        datetime(2023, 12, 31, 23),
        datetime(2023, 12, 31, 23, 30),
    ]


def test_ambiguous_dates_require_date_format():
    with pytest.raises(InputError, match=r"date_format.*%d/%m/%Y or %m/%d/%Y"):
        load_times("01/02/2024", "02/01/2024")
    assert load_times("01/02/2024", date_format="%m/%d/%Y") == [date(2024, 1, 2)]
    with pytest.raises(InputError, match="'soon' in column 't'"):
        load_times("2024-01-01", "soon")


@pytest.mark.parametrize(
    ("later", "earlier", "date_format"),
    [
        ("2015-16", "2009-10", None),
        ("2000/2001", "1999/2000", None),
        ("01/03/2024 10:00", "02/01/2024 11:00", "%d/%m/%Y"),
        ("1/2/2024 1:00 PM", "1/2/2024 11:00 AM", "%m/%d/%Y"),
        ("1/2/24 10:00:00.123", "1/2/24 10:00:00.02", "%d/%m/%y %H:%M:%S.%f"),
        ("3月1日", "2月29日", "%m月%d日"),
        ("Jan-24", "Dec-23", "%b-%y"),
        ("10:30", "9:00", "%H:%M"),
    ],
)
def test_seasons_and_explicit_formats_order_rows(tally_content, later, earlier, date_format):
    content = f"t,x\n{later},1\n{earlier},0\n"
    sequence = tally_content(content, outcome="x", time="t", date_format=date_format).sequence
    assert sequence.label_to_category[sequence.codes].tolist() == [1, 0]


def test_four_digit_year_format_rejects_two_digit_year(tally_content):
    with pytest.raises(InputError, match=r"'01/02/24'.*does not (fit|match)"):
        tally_content("t,x\n01/02/24,1\n", outcome="x", time="t", date_format="%d/%m/%Y")


@pytest.mark.parametrize(
    ("timestamp", "utc_time"),
    [
        ("2020/03/15 1:00:00 PM EST", "18:00:00"),
        ("2020/03/15 1:00:00 AM PDT", "08:00:00"),
        ("2020/03/15 10:00:00 PM GMT+5:30", "16:30:00"),
        ("2020-03-15 10:00:00 +0000 UTC", "10:00:00"),
        ("2020-03-15 10:00:00,250", "10:00:00.250000"),
        ("Mar 15, 2020 at 10:00 PM", "22:00:00"),
    ],
)
def test_exported_timestamps_are_converted_to_utc(timestamp, utc_time):
    assert str(load_times(timestamp)[0]) == f"2020-03-15 {utc_time}"


@given(ROWS, st.integers(1, 4), st.booleans())
def test_sequence_equals_chunked_stable_sort(rows, every, has_time):
    time = "t" if has_time else None
    options = {"outcome": "o", "by": "g", "categories": list("xyz"), "time": time}
    sorted_rows = sorted(rows, key=lambda row: row[1]) if has_time else rows
    expected = []
    for group in sorted({row[0] for row in rows}):
        outcomes = [outcome for key, _, outcome in sorted_rows if key == group]
        chunks = [outcomes[start : start + every] for start in range(0, len(outcomes), every)]
        expected.append([[chunk.count(label) for label in "xyz"] for chunk in chunks])
    assert get_step_counts(load_sequence(make_frame(rows), options, every=every)) == expected
    reusable = load_reusable_counts(make_frame(rows), options)
    assert get_step_counts(load_sequence(reusable, {}, every=every)) == expected


@given(ROWS, st.sampled_from([{}, {"by": "g"}, {"by": "g", "time": "t"}, {"time": "t"}]))
def test_reusable_counts_match_original_table(rows, options):
    frame, table_options = make_frame(rows), {"outcome": "o", **options}
    reusable = load_reusable_counts(frame, table_options, extra_keys=["g", "t"])
    for arguments in {}, {"within": "g"}:
        actual, expected = (
            load_design(data, data_options, is_comparison=True, **arguments).count_data
            for data, data_options in [(reusable, options), (frame, table_options)]
        )
        assert actual.table.equals(expected.table)
    for arguments in {}, {"extra_keys": "t"}:
        expected = load_counts(frame, table_options, **arguments)
        assert load_counts(reusable, options, **arguments).table.equals(expected.table)
    for arguments in {}, {"sum_by_time": True}, {"retained_columns": "g"}:
        actual = load_sequence(reusable, options, **arguments)
        expected = load_sequence(frame, table_options, **arguments)
        assert get_step_counts(actual) == get_step_counts(expected)
        assert actual.sequence.columns.equals(expected.sequence.columns)


@given(ROWS, st.sampled_from(["g", "t"]), st.sampled_from([(), "g"]))
def test_where_on_reusable_counts_matches_original_table(rows, column, by):
    frame = make_frame(rows)
    table_options = {"outcome": "o", "categories": list("xyz"), "time": "t"}
    options = {"by": by, "where": {column: frame[column][0]}}
    reusable = load_reusable_counts(frame, table_options, extra_keys="g")
    assert load_counts(reusable, options) == load_counts(frame, table_options | options)
    expected = load_sequence(frame, table_options | options)
    assert get_step_counts(load_sequence(reusable, options)) == get_step_counts(expected)


def test_reusable_counts_support_rows_as_groups():
    table = {"s": [1, 2, 3], "n": [4, 5, 6], "t": [3, 1, 2]}
    options = {"successes": "s", "trials": "n", "time": "t"}
    actual = load_counts(load_reusable_counts(table, options), {}, rows_as_groups=True)
    assert actual.table.equals(load_counts(table, options, rows_as_groups=True).table)


def test_count_literals_have_no_sequence():
    with pytest.raises(InputError, match="no order"):
        load_sequence("168/200", {})
    assert load_reusable_counts("168/200", {}).sequence is None


def test_added_sequences_are_sorted_by_time():
    first = tally({"t": [1, 3], "x": ["win", "win"]}, outcome="x", time="t")
    second = tally({"t": [2], "x": ["loss"]}, outcome="x", time="t")
    assert get_step_counts(first + second) == [[[1, 0], [0, 1], [1, 0]]]


@pytest.mark.parametrize("labels", [("win", "loss"), ("sold", "kept")])
def test_saved_tally_has_one_step_per_time(tmp_path, labels):
    table = {"day": [2, 2, 2, 1, 1], "x": [labels[index] for index in (0, 0, 1, 0, 1)]}
    tally(table, outcome="x", success=labels[0], by="day").save(tmp_path / "days.csv")
    assert tally(tmp_path / "days.csv", time="day").sequence.counts.tolist() == [[1, 1], [2, 1]]


def test_every_aggregates_many_groups_across_blocks(monkeypatch):
    monkeypatch.setattr("tallybayes.data.model.sequences._BLOCK_ROW_COUNT", 20_000)
    monkeypatch.setattr("tallybayes.data.model.sequences.MIN_BLOCK_ROWS_PER_GROUP", 0)
    rng = np.random.default_rng(5)
    frame = pl.DataFrame(
        {"g": rng.integers(80_000, size=300_000), "x": rng.integers(2, size=300_000)}
    )
    sequence = load_sequence(frame, {"outcome": "x", "by": "g"}, every=3).sequence
    steps = frame.with_columns(step=pl.int_range(pl.len()).over("g") // 3)
    expected = steps.group_by("g", "step").agg(pl.sum("x"), pl.len()).sort("g", "step")
    assert np.array_equal(sequence.counts[:, 0], expected["x"])
    assert np.array_equal(sequence.counts.sum(axis=1), expected["len"])
