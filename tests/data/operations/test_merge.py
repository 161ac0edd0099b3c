"""Addition of tallies."""

import pickle

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes import InputError, Tally, tally
from tallybayes.data.operations import merge
from tallybayes.notes import NoteKind

ROWS = st.lists(st.tuples(st.sampled_from(["a", "b", "10", None]), st.sampled_from("HDA")))


@given(ROWS, ROWS, st.sampled_from([None, "H"]))
def test_sum_of_batches_equals_tally_of_all_rows(tmp_path_factory, first, second, success):
    def count_rows(part):
        table = pl.DataFrame(part, schema={"g": str, "x": str}, orient="row")
        return tally(table, outcome="x", by="g", success=success)

    batches = [[("a", "H"), *first], [("b", "H"), *second]]
    expected, parts = count_rows(batches[0] + batches[1]), list(map(count_rows, batches))
    paths = [tmp_path_factory.getbasetemp() / f"day{day}.csv" for day in (1, 2)]
    for part, path in zip(parts, paths, strict=True):
        part.save(path)
    for total in sum(parts), tally(paths):
        assert total.table.equals(expected.table)
        assert total.is_rate == expected.is_rate


def test_incompatible_tallies_raise():
    with pytest.raises(InputError, match="same by"):
        Tally.from_trials(1, 2) + Tally.from_trials([1], [2])
    with pytest.raises(InputError, match="same success"):
        tally(list("ab"), success="a") + tally(list("ab"), success="b")


def test_sum_repeats_only_dropped_rows_notes():
    part = tally(["win", "loss", None])
    notes = (part + part).typed_notes
    assert [(note.kind, note.row_count) for note in notes] == [
        (NoteKind.CATEGORIES, 0),
        (NoteKind.DROPPED_ROWS, 1),
        (NoteKind.DROPPED_ROWS, 1),
    ]


def make_batch(index):
    return Tally.from_trials(1, [3] * 21, ["shared", *(f"{index}-{shop}" for shop in range(20))])


def test_sum_regroups_a_linear_number_of_rows(monkeypatch):
    batches, group_rows, heights = list(map(make_batch, range(100))), merge.group_rows, []

    def record_height(keys, height, case):
        heights.append(height)
        return group_rows(keys, height, case)

    monkeypatch.setattr(merge, "group_rows", record_height)
    total = sum(batches)
    assert total.counts.tolist() == [[100, 200]] + [[1, 2]] * 2000
    assert type(total) is Tally
    assert sum(heights) < 4 * 21 * len(batches)


def test_large_sum_is_an_ordinary_tally():
    batches = list(map(make_batch, range(20)))
    expected = merge.merge_counts(*batches)
    assert pickle.loads(pickle.dumps(sum(batches))) == expected == tally(sum(batches))
    assert sum(batches) + sum(batches) == expected + expected
    with pytest.raises(InputError, match="same by"):
        sum(batches) + Tally.from_trials(1, 2)


@pytest.mark.parametrize("extension", ["csv", "json", "parquet", "xlsx"])
@pytest.mark.parametrize("zone", ["", "+02:00"])
def test_saved_hours_line_up_with_timestamps(tmp_path, extension, zone):
    times = [f"2026-03-02 {time}{zone}" for time in ("00:10:00", "14:05:00")]
    hours = tally({"at": times, "x": [1, 0]}, outcome="x", period="hour")
    hours.save(path := tmp_path / f"hours.{extension}")
    assert tally(path) == hours
    assert (tally(path) + hours).counts.tolist() == [[2, 0], [0, 2]]
