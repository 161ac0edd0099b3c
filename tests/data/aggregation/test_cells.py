import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tallybayes import tally
from tallybayes.data.aggregation import cells
from tallybayes.data.model import grouping

NUMBERS = pl.col("g")


@pytest.mark.parametrize(
    "labels",
    [
        NUMBERS,
        NUMBERS * 10**12 - 5,
        NUMBERS / 4,
        NUMBERS.cast(pl.String),
        NUMBERS.cast(pl.String).cast(pl.Categorical),
        pl.when(NUMBERS > 3).then(NUMBERS),
        pl.when(pl.col("n") > 3).then(pl.format("{}.0", "g")).otherwise(NUMBERS.cast(pl.String)),
        pl.when(pl.col("n") > 3)
        .then(pl.format("Shop {} ", "g"))
        .otherwise(pl.format("shop {}", "g")),
    ],
    ids=range(8),
)
def test_sorted_reduction_equals_hash_aggregation(labels, monkeypatch):
    generator = np.random.default_rng(0)
    sizes = {"g": 900, "ok": 2, "n": 6}
    frame = pl.DataFrame(
        {name: generator.integers(size, size=6000) for name, size in sizes.items()}
    )
    frame = frame.with_columns(g=labels)
    expected = tally(frame, outcome="ok", weight="n", by="g")
    monkeypatch.setattr(cells, "_MIN_SORTED_ROWS", 100)
    monkeypatch.setattr(cells, "_KEY_SAMPLE_SIZE", 10)
    monkeypatch.setattr(cells, "_MAX_BUFFERED_ROWS", 500)
    monkeypatch.setattr(grouping, "_MIN_FACTORIZED_ROWS", 100)
    result = tally(frame, outcome="ok", weight="n", by="g")
    assert result.table.equals(expected.table)
    assert result.counts.sum() == frame["n"].sum()


@pytest.mark.parametrize("seed", range(40))
def test_cells_equal_group_by(seed, monkeypatch):
    monkeypatch.setattr(cells, "_MIN_SORTED_ROWS", 100)
    monkeypatch.setattr(cells, "_KEY_SAMPLE_SIZE", 20)
    monkeypatch.setattr(cells, "_MAX_BUFFERED_ROWS", 300)
    generator = np.random.default_rng(seed)

    def draw_column(values, rare_values=()):
        pool = pl.Series([*values] * (100 // len(values) + 1) + [*rare_values])
        return pool.gather(generator.integers(len(pool), size=4000))

    numbers = range(-5, 2000)
    spellings = ["007", "+7", "7.0", " 7", "7 ", "7e0", "", None, "x", "-0", "00", "9" * 20]
    candidates = [
        draw_column(list(map(str, numbers)), spellings * 5),
        draw_column(numbers, [None, 2**62]).sort(),
        draw_column(numbers).hash(),
        draw_column(numbers).cast(pl.Datetime("ms", "Asia/Tokyo")),
        draw_column(numbers).cast(pl.Date),
    ]
    labels = [
        draw_column(["a", "a label longer than a string view"], [None, *"bcdefghijk"]),
        draw_column([0.0, float("nan")], [None]),
        draw_column([True, False]),
        draw_column(["x", "y"]).cast(pl.Categorical),
    ]
    columns = [*candidates[seed % 6 :][:1], *labels[seed % 4 :][: 1 + seed % 3]]
    frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
    result = cells.aggregate_cells(frame.iter_slices(900), frame.columns, [])
    expected = frame.group_by(frame.columns).agg(pl.len().cast(pl.Int64).alias("row count"))
    assert_frame_equal(result, expected, check_row_order=False)


def test_integer_ids_of_different_dtypes_are_merged(monkeypatch):
    monkeypatch.setattr(cells, "_MIN_SORTED_ROWS", 100)
    monkeypatch.setattr(cells, "_KEY_SAMPLE_SIZE", 20)
    frame = pl.DataFrame({"id": range(5000)})
    result = cells.aggregate_cells([frame, frame.cast(pl.String), frame], ["id"], [])
    assert sorted(result.rows()) == sorted((str(number), 3) for number in range(5000))
