"""`follow` gives the rows of `track`, however the input is split into chunks."""

import gzip
import io
import json
import os
import threading
import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tallybayes as tb
from tallybayes.analyses.track import follow


class ChunkedStream(io.RawIOBase):
    """A stream that returns one of `chunks` per read, as a pipe does."""

    def __init__(self, chunks):
        self._chunks = iter(chunks)

    def read(self, _size=-1):
        return next(self._chunks, b"")


def split_bytes(content, size):
    return ChunkedStream(content[start : start + size] for start in range(0, len(content), size))


def build_log(row_count=40):
    rng = np.random.default_rng(3)
    trials = rng.integers(1, 30, row_count)
    return pl.DataFrame(
        {
            "second": np.arange(row_count),
            "team": rng.choice(["west", "東", "a,\nb"], row_count),
            "result": rng.choice(["win", "loss", "loss", "loss"], row_count),
            "face": rng.choice(["x", "y", "z"], row_count),
            "latency": rng.integers(1, 400, row_count),
            "hits": rng.binomial(trials, 0.8),
            "requests": trials,
        }
    )


@pytest.mark.parametrize("file_format", ["csv", "ndjson"])
@pytest.mark.parametrize(
    "options",
    [
        {"outcome": "result", "threshold": 0.8, "anytime": True},
        {"outcome": "result", "by": "team", "every": 3, "keep": "face"},
        {"outcome": "result", "by": "team", "half_life": 4, "anytime": True, "time": "second"},
        {"outcome": "face", "categories": ["z", "y", "x"], "half_life": 3, "every": 7},
        {"outcome": "face", "failure": "z", "where": {"team": "west"}},
        {"outcome": "latency", "success": "<200", "prior": 2},
        {"outcome": "result", "weight": "requests"},
        {"successes": "hits", "trials": "requests", "threshold": 0.5, "every": 6},
    ],
    ids=str,
)
def test_rows_equal_those_of_track(options, file_format):
    content = getattr(build_log(), f"write_{file_format}")().encode()
    expected = tb.track(io.BytesIO(content), **options)
    monitor = follow(split_bytes(content, len(content) // 7), **options)
    table = pl.concat(monitor.iter_tables()).sort(*expected.by, "step", maintain_order=True)
    expected_table = expected.table.filter(pl.col("step") > 0).cast({"outcome": pl.String})
    if "every" in options:  # `track` sums the rows of a step, which then has no outcome.
        table, expected_table = table.drop("outcome"), expected_table.drop("outcome")
    assert_frame_equal(table, expected_table, check_dtypes=False, rel_tol=1e-9)
    assert monitor.result.summary == expected.summary
    assert set(monitor.result.notes) == set(expected.notes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_partial_rows_wait_for_their_end(encoding, line_break):
    text = '# log\nnote;ok\n"two\nlines";true\n5" 釘;false\n\nnote;ok\nc;true'
    content = text.replace("\n", line_break).encode(encoding)
    monitor = follow(split_bytes(content, 3), outcome="ok")
    assert [(row["successes"], row["trials"]) for row in monitor] == [(1, 1), (1, 2), (2, 3)]
    assert "Left out 1 row with the column names again." in monitor.result.notes


def test_row_is_reported_before_the_next_is_read():
    def iter_chunks():
        yield b"1\n"
        raise AssertionError("The second chunk was requested.")

    assert next(follow(ChunkedStream(iter_chunks())))["successes"] == 1


def test_new_categories_and_case_variants_give_the_result_of_the_whole_file():
    chunks = [b"team,face\n", b"b,r\n", b"B,z\nB,z\n", b"a,k\n", b"b,R\nb,R\n"]
    options = {"outcome": "face", "by": "team", "half_life": 2, "case": "merge"}
    monitor = follow(ChunkedStream(chunks), **options)
    list(monitor)
    expected = tb.track(io.BytesIO(b"".join(chunks)), **options).final
    assert_frame_equal(monitor.result.final.drop("outcome"), expected.drop("outcome"))


def test_stop_on_ends_at_the_first_such_row_between_reported_steps():
    outcomes = (np.random.default_rng(1).random(3000) < 0.8).astype(int)
    verdicts = tb.track(outcomes, threshold=0.9).table["verdict"]
    expected_step = (verdicts == "below").arg_true()[0]
    content = "".join(f"{value}\n" for value in outcomes).encode()
    monitor = follow(io.BytesIO(content), threshold=0.9, stop_on="below", every=1000)
    assert [(row["step"], row["verdict"]) for row in monitor] == [(expected_step, "below")]
    assert monitor.result.verdict == "below"


def test_declared_label_may_occur_late_but_not_never():
    chunks = [b"status\nok\n", b"ok\n"]
    monitor = follow(ChunkedStream([*chunks, b"error\n"]), outcome="status", failure="error")
    assert next(monitor)["successes"] == 1
    assert any("never occurs" in note for note in monitor.result.notes)
    assert [row["successes"] for row in monitor] == [2, 2]
    assert not any("never occurs" in note for note in monitor.result.notes)
    with pytest.raises(tb.InputError, match="'eror' never occurs"):
        list(follow(ChunkedStream(chunks), outcome="status", failure="eror"))


def test_total_row_is_never_counted_silently():
    chunks = [b"day,successes,trials\nMon,3,10\n", b"Tue,4,10\n", b"Total,7,20\n"]
    with pytest.raises(tb.InputError, match=r"row 4.*may be a total"):
        list(follow(ChunkedStream(chunks)))
    assert list(follow(ChunkedStream(chunks), totals="drop"))[-1]["trials"] == 20
    assert list(follow(ChunkedStream(chunks), totals="keep"))[-1]["trials"] == 40


@pytest.mark.parametrize("new_content", ["ok,id\n0,c\n0,d\n0,e\n", "c,0\nd,0\ne,0\n"])
@pytest.mark.parametrize("is_renamed", [False, True])
def test_truncated_or_rotated_file_continues_the_counts(tmp_path, is_renamed, new_content):
    path = tmp_path / "log.csv"
    path.write_text("id,ok\na,1\nb,1\nc,")
    monitor = follow(path, outcome="ok")
    assert [next(monitor)["trials"] for _ in range(2)] == [1, 2]
    if is_renamed:
        path.rename(tmp_path / "log.csv.1")
    path.write_text(new_content)
    assert [next(monitor)["outcome"] for _ in range(3)] == ["0"] * 3
    monitor.stop()
    assert list(monitor) == []
    assert monitor.result.final.select("successes", "trials").row(0) == (2, 5)
    assert "Left out 1 row that the writer had not finished." in monitor.result.notes
    assert any("truncated or replaced 1 time" in note for note in monitor.result.notes)


def test_new_file_may_have_only_its_header_at_first(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("id,ok\na,1\n")
    monitor = follow(path, outcome="ok")
    assert next(monitor)["trials"] == 1
    path.write_text("ok,id\n")

    def append_row():
        with path.open("a") as stream:
            stream.write("0,b\n")

    (writer := threading.Timer(0.5, append_row)).start()
    assert next(monitor)["outcome"] == "0"
    writer.join()


def test_file_replaced_by_a_longer_copy_is_not_recounted(tmp_path):
    path, copy_path = tmp_path / "log.csv", tmp_path / "copy.csv"
    path.write_text("id,ok\na,1\n")
    monitor = follow(path, outcome="ok", keep="id")
    assert next(monitor)["id"] == "a"
    copy_path.write_text("id,ok\na,1\nb,0\n")
    os.replace(copy_path, path)
    assert next(monitor)["id"] == "b"
    monitor.stop()
    assert list(monitor) == []


def test_memory_does_not_grow_with_the_rows():
    monitor = follow(ChunkedStream([b"1\n0\n" * 5000] * 40), every=10_000)
    tracemalloc.start()
    try:
        sizes = [tracemalloc.get_traced_memory()[0] for _ in monitor]
    finally:
        tracemalloc.stop()
    assert len(sizes) == 40
    assert sizes[-2] - sizes[8] < 300_000  # Less than one byte per row.


@pytest.mark.parametrize(
    ("chunks", "options", "message"),
    [
        ([], {}, "no usable rows"),
        ([b"a,ok\n"], {"outcome": "ok"}, "no usable rows"),
        ([b"a,ok\nx,1\n"], {"outcome": "okay"}, "okay"),
        ([b"a,ok\nx,1\n", b"y,0\n", b"z,1,1\n"], {"outcome": "ok"}, "row 4 has 3 fields"),
        ([b'{"ok": 1}\n', b'{"ok": 0}\n', b'{"ok"\n'], {}, "row 3 is not a complete JSON"),
        ([b"result\nwin\nloss\n", b"draw\n"], {}, "Give success, or categories"),
        ([b"t,ok\n2,1\n", b"1,0\n"], {"outcome": "ok", "time": "t"}, "cannot sort"),
        ([b"a,ok\nx,1\n", b"\xff,0\n"], {"outcome": "ok"}, "not UTF-8 text"),
        ([gzip.compress(b"1\n0\n")], {}, "is compressed"),
        ([json.dumps([{"ok": 1}], indent=1).encode()], {}, "is a JSON document"),
        ([b"1\n"], {"encoding": "no such"}, "must name a text encoding"),
        ([b"1\n"], {"period": "day"}, "instead of period"),
        ([b"a,b\n1,0\n"], {"outcome": ["a", "b"]}, "one unweighted metric"),
        ([b"1\n"], {"sheet": 1}, "omit sheet"),
        ([b"1\n"], {"stop_on": "below"}, "requires threshold"),
        ([b"1\n"], {"threshold": 0.5, "half_life": 9}, "Give one of them"),
    ],
)
def test_bad_input_raises(chunks, options, message):
    with pytest.raises(tb.InputError, match=message):
        list(follow(ChunkedStream(chunks), **options))


@pytest.mark.parametrize("data", [[1, 0], ["a.csv", "b.csv"], pl.DataFrame({"ok": [1]}), "."])
def test_bounded_or_multiple_inputs_are_refused(data):
    with pytest.raises(tb.InputError, match="follow reads one input"):
        follow(data)


def test_error_probabilities_of_late_groups_sum_to_at_most_one_minus_level():
    """Each group arrives after the last has ended, so each is tested at its own weakest level."""
    chunks = [b"team,ok\n", *(f"t{k},1\nt{k},0\n".encode() * 10 for k in range(1, 7))]
    monitor = follow(ChunkedStream(chunks), outcome="ok", by="team", threshold=0.5, every=20)
    for k, row in enumerate(monitor, 1):
        level = 1 - 0.05 / (k * (k + 1))
        expected = tb.estimate("10/20", threshold=0.5, level=level).verdicts["decision_lower"][0]
        assert row["decision_lower"] == pytest.approx(expected)
    assert k == 6
