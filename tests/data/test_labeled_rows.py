import sqlite3
from collections import Counter
from contextlib import closing

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tallybayes as tb
from tallybayes.analyses.ratings.columns import GameColumnSelector
from tallybayes.data.labeled_rows import load_labeled_rows

ROWS = pl.DataFrame(
    [
        ("x", "Anna", "Bobby", "H", 2),
        ("x", "anna ", "Bobby", "H", 3),
        ("x", "Bobby", "Anna", "A", 1),
        ("y", "Bobby", "Carl", "D", 4),
        ("y", None, "Carl", "D", 4),
        ("z", "Anna", "Carl", "H", 9),
    ],
    schema=["league", "home", "away", "result", "games"],
    orient="row",
)
EXPECTED_COUNTS = {
    ("x", "Anna", "Bobby", "H"): 5,
    ("x", "Bobby", "Anna", "A"): 1,
    ("y", "Bobby", "Carl", "D"): 4,
}
OPTIONS = {"by": "league", "weight": "games", "where": {"league": "!=z"}}


def count_cells(data, **options):
    rows, counts = load_labeled_rows(data, options, GameColumnSelector((), (), ())), Counter()
    for index, (count,) in enumerate(rows.counts):
        group = rows.grouping.groups.row(rows.grouping.group_indices[index])
        labels = rows.labels[rows.first_indices[index]], rows.labels[rows.second_indices[index]]
        counts[*group, *labels, rows.values[0][index]] += count
    return counts


@pytest.mark.parametrize("engine", ["polars", "lazy", "pandas", "duckdb", "csv", "jsonl", "sqlite"])
def test_engines_give_same_cells(engine, tmp_path):
    path = tmp_path / f"games.{engine}"
    if engine == "sqlite":
        with closing(sqlite3.connect(path)) as connection:
            ROWS.to_pandas().to_sql("games", connection, index=False)
    elif engine in ("csv", "jsonl"):
        (ROWS.write_csv if engine == "csv" else ROWS.write_ndjson)(path)
    readers = {
        "polars": ROWS.clone,
        "lazy": ROWS.lazy,
        "pandas": ROWS.to_pandas,
        "duckdb": lambda: duckdb.from_arrow(ROWS.to_arrow()),
    }
    assert (
        count_cells(readers[engine]() if engine in readers else path, **OPTIONS) == EXPECTED_COUNTS
    )


def test_tally_gives_same_cells():
    counts = tb.tally(
        ROWS, outcome="result", by=["league", "home", "away"], weight="games", case="merge"
    )
    cells = count_cells(counts, by="league", where={"league": "!=z"})
    assert (
        +Counter({(a, b.title(), c, d): n for (a, b, c, d), n in cells.items()}) == EXPECTED_COUNTS
    )


def test_total_row_is_dropped(tmp_path):
    path = tmp_path / "games.csv"
    path.write_text("home,away,won,lost\na,b,3,1\nb,c,2,5\nc,a,4,4\nTotal,Total,9,10\n")
    rows = load_labeled_rows(path, {}, GameColumnSelector((), (), ("won", "lost")))
    assert (rows.labels, rows.counts.sum()) == (("a", "b", "c"), 19)


def test_rows_without_label_are_reported():
    assert "Left out 1 row with no label in 'home' or 'away'." in tb.ratings(ROWS).notes


def test_unordered_engine_needs_time_for_order():
    relation = duckdb.from_arrow(ROWS.to_arrow())
    with pytest.raises(tb.InputError, match="Give time"):
        tb.ratings(relation, half_life=2)
    options = {"half_life": 2, "time": "games"}
    actual, expected = (tb.ratings(data, **options).table["strength"] for data in (relation, ROWS))
    assert actual.to_list() == pytest.approx(expected.to_list())


def test_spark_gives_same_cells(spark):
    frame = spark.createDataFrame(ROWS.rows(), ROWS.columns)
    assert count_cells(frame, **OPTIONS) == EXPECTED_COUNTS


@pytest.mark.parametrize("results", [{"wins": "games,lost"}, {"points": "games,lost"}])
def test_engine_aggregates_wins_and_points_like_polars(results):
    frame = pl.concat([ROWS, ROWS]).with_columns(lost=3)
    actual, expected = (
        tb.ratings(data, **results).table for data in (duckdb.from_arrow(frame.to_arrow()), frame)
    )
    assert_frame_equal(actual, expected)
