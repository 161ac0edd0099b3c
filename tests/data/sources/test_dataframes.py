"""pandas, PyArrow and Polars frames."""

import subprocess
import sys

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tallybayes import tally
from tallybayes.data.aggregation import cells
from tallybayes.data.loading import load_sequence


@pytest.mark.parametrize(
    "data",
    [
        pd.Series([True, None, True, False]),
        pd.Series([1, None, 1, 0], dtype="Int64", name=7),
        pd.Series(["win", None, "win", "loss"], dtype="category"),
        pd.Series([1, "1", 0.0, None]),
        pd.Series(["win", "win", "loss"]).value_counts(),
        pl.Series([1.0, np.nan, 1.0, 0.0]),
        pl.Series("x", ["win", "win", "loss"], pl.Categorical),
        pa.chunked_array([[1, 1], [0]]),
        pa.array([1, 1, 0]),
        pd.Series(["win", "win", "loss"]).array,
    ],
)
def test_series_types_give_equal_counts(data):
    result = tally(data)
    assert result.is_rate
    assert result.counts.tolist() == [[2, 1]]


def test_periods_and_intervals_are_labels():
    months = pd.period_range("2020", periods=2, freq="M")
    frame = pd.DataFrame({"x": [1, 0], "month": months, "age": pd.cut([1, 5], [0, 2, 9])})
    result = tally(frame, outcome="x", by=["month", "age"])
    assert result.groups.rows() == [("2020-01", "(0, 2]"), ("2020-02", "(2, 9]")]


def test_named_index_is_a_column():
    frame = pd.DataFrame({"t": [2, 1], "x": [1, 0]}).set_index("t")
    assert tally(frame, outcome="x", time="t").sequence.columns["t"].to_list() == [1, 2]


def test_ordered_categorical_defines_time_order():
    stage = pd.Categorical(["late", "early"], ["early", "late"], ordered=True)
    sequence = tally(pd.DataFrame({"t": stage, "x": [1, 0]}), outcome="x", time="t").sequence
    assert sequence.label_to_category[sequence.codes].tolist() == [1, 0]


def test_group_counts_accumulate_across_batches(monkeypatch):
    monkeypatch.setattr(cells, "BATCH_ROW_COUNT", 100)
    monkeypatch.setattr(cells, "_MAX_BUFFERED_ROWS", 400)
    group, outcome, weight = np.random.default_rng(4).integers([[500], [2], [9]], size=(3, 5000))
    frame = pl.DataFrame({"g": group, "x": outcome, "w": weight})
    expected = np.zeros((500, 2), dtype=int)
    np.add.at(expected, (group, 1 - outcome), weight)
    result = tally(frame, outcome="x", by="g", weight="w")
    assert result.counts.tolist() == expected[np.unique(group)].tolist()


NO_PYARROW_SCRIPT = """
import sys

class PyArrowBlocker:
    def find_spec(self, name, *_):
        if name == "pyarrow":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, PyArrowBlocker())
import duckdb, pandas, tallybayes
for data in duckdb.sql("select 'a' as g, 1 as x"), pandas.DataFrame({"g": ["a"], "x": [1]}):
    print(tallybayes.tally(data, outcome="x", by="g").table.rows()[0])
"""


def test_pandas_and_duckdb_work_without_pyarrow():
    process = subprocess.run(
        [sys.executable, "-c", NO_PYARROW_SCRIPT], capture_output=True, text=True
    )
    assert process.stdout.splitlines() == ["('a', '1', 1)"] * 2, process.stderr


def test_half_precision_floats_are_numbers():
    frame = pd.DataFrame({"x": [1, 0, 1, np.nan], "n": [1, 2, 3, 4]}, dtype="float16")
    assert tally(frame, outcome="x", weight="n").counts.tolist() == [[4, 2]]
    assert tally(frame, outcome="x", by="n").counts.tolist() == [[1, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("names", [["*", "^x$", "^n$", "^t$"], ["^g$", "^x$", "*", "^.*$"]])
def test_column_name_is_not_a_selector_pattern(tmp_path, names):
    g, x, n, t = names
    frame = pd.DataFrame([["a", 1, 5, 2], ["a", 0, 7, 1], ["b", 1, 2, 3]], columns=names)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    ordered = [frame, pl.from_pandas(frame), pa.table(frame), *tmp_path.iterdir()]
    for data in [*ordered, duckdb.from_df(frame)]:
        result = tally(data, outcome=x, weight=n, by=g, where={t: [1, 2]})
        assert result.table.rows() == [("a", "1", 5), ("a", "0", 7)]
        assert tally(data, counts=[x, n]).table.rows() == [(x, 2), (n, 14)]
        sequence = load_sequence(data, {"outcome": x, "time": t}, retained_columns=g).sequence
        assert sequence.label_to_category[sequence.codes].tolist() == [1, 0, 0]
        assert sequence.columns.to_series(1).to_list() == ["a", "a", "b"]
    result.save(tmp_path / "saved.csv")
    assert tally(tmp_path / "saved.csv") == result


@pytest.mark.parametrize("index_type", [pa.int8(), pa.int32()])
@pytest.mark.parametrize("options", [{}, {"weight": "n"}, {"time": "n"}])
def test_arrow_chunks_may_have_different_dictionaries(index_type, options):
    # Together, the dictionaries have more values than an int8 can index.
    chunks = [[f"g{index}" for index in range(start, start + 100)] for start in (0, 50)]
    groups = [pa.array(chunk).cast(pa.dictionary(index_type, pa.string())) for chunk in chunks]
    outcomes = [pa.array([label] * 100).dictionary_encode() for label in ("win", "loss")]
    table = pa.table(
        {"g": pa.chunked_array(groups), "x": pa.chunked_array(outcomes), "n": [1] * 200}
    )
    result = tally(table, outcome="x", by="g", **options)
    assert result.counts.tolist() == [[1, 0]] * 50 + [[1, 1]] * 50 + [[0, 1]] * 50
    assert tally(table["x"]).counts.tolist() == [[100, 100]]


def test_narwhals_frames_are_unwrapped():
    frame = pl.DataFrame({"x": [1, 1, 0]})
    for native in frame, frame.lazy(), frame.to_pandas(), duckdb.from_arrow(frame.to_arrow()):
        assert tally(nw.from_native(native)).counts.tolist() == [[2, 1]]
