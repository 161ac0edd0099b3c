"""Saved tallies read back unchanged."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes import InputError, Tally, tally
from tallybayes.data.operations.merge import merge_counts

EDGE_CASE_LABELS = [
    *["=1+2", "'=1", "+", "-1", "@x", "NA", "null", "Total", "007", "7", "2.0", "1", "0", "AA"],
    *["Aa", "win", "Win", "loss", "a,b", 'a"b', "a\nb", "a;b", "# c", "#", "\x1b[31m", "[bold]"],
    *["$x$", "先", "category", "count", "not a", "---", "a\rb", "_x000D_", "2024-01-01"],
]


LABEL_LISTS = st.lists(st.sampled_from(EDGE_CASE_LABELS), min_size=2, max_size=4, unique=True)


EXTENSIONS = st.sampled_from(["csv", "parquet", "json", "xlsx"])


def assert_round_trips(result, path):
    result.save(path)
    restored = tally(path)
    assert restored.is_rate == result.is_rate
    assert restored.table.rows() == result.table.rows()
    assert restored == result


@pytest.mark.parametrize("extension", ["csv", "parquet", "json", "xlsx"])
def test_edge_case_labels_round_trip(tmp_path, extension):
    counts = np.arange(len(EDGE_CASE_LABELS) ** 2).reshape(len(EDGE_CASE_LABELS), -1)
    assert_round_trips(
        Tally.from_counts(counts, EDGE_CASE_LABELS, EDGE_CASE_LABELS), tmp_path / f"a.{extension}"
    )


@given(LABEL_LISTS, st.none() | LABEL_LISTS, st.booleans(), EXTENSIONS, st.randoms())
def test_random_tally_round_trips(tmp_path_factory, categories, groups, is_rate, extension, rng):
    counts = [[rng.randint(0, 2) for _ in categories] for _ in groups or [0]]
    result = Tally.from_counts(counts if groups else counts[0], categories, groups)
    if is_rate:
        result = tally(result, success=categories[0])
    assert_round_trips(result, tmp_path_factory.getbasetemp() / f"saved.{extension}")


@pytest.mark.parametrize("name", ["category", "count", "role", "=x", "# n"])
def test_reserved_group_column_name_round_trips(tmp_path, name):
    result = tally({name: ["a", None], "x": ["in", "out"]}, outcome="x", by=name, success="in")
    assert_round_trips(result, tmp_path / "a.csv")


def test_category_named_total_round_trips(tmp_path):
    assert_round_trips(Tally.from_counts({"a": 1, "b": 2, "total": 3}), tmp_path / "a.csv")


def test_plain_tally_saves_without_role_column(tmp_path):
    result = tally({"g": ["a", "b"], "x": ["win", "loss"]}, outcome="x", by="g")
    result.save(tmp_path / "a.csv")
    assert pl.read_csv(tmp_path / "a.csv").equals(result.table)
    assert tally(tmp_path / "a.csv", outcome="category", weight="count").counts.tolist() == [[1, 1]]


def test_xlsx_distinguishes_dates_from_similar_labels(tmp_path):
    saved = Tally.from_counts([[1, 2]], ["2024-01-01 00:00:00", "a 00:00:00"], [date(2024, 1, 2)])
    saved.save(tmp_path / "saved.xlsx")
    assert tally(tmp_path / "saved.xlsx") == saved


@pytest.mark.parametrize(
    "group_lists",
    [
        [["x", "y"], ["z", "a"], ["x", "b"]],
        [["y", "x"], ["z", "a"], ["x", "b"]],
        [["Shop", "x"], ["shop", "y"], ["z"]],
        [["Shop", "shop"], ["SHOP", "y"], ["z"]],
    ],
    ids=["one sorted", "none sorted", "case differs between files", "case differs in a file"],
)
@pytest.mark.parametrize("last_categories", [["b", "a"], ["d", "c"]])
def test_saved_files_sum_as_their_tallies_do(tmp_path, group_lists, last_categories):
    category_lists = [["b", "a"], ["b", "a"], last_categories]
    paths = [tmp_path / f"{index}.csv" for index in range(3)]
    for path, groups, categories in zip(paths, group_lists, category_lists, strict=True):
        Tally.from_counts(np.arange(2 * len(groups)).reshape(-1, 2), categories, groups).save(path)
    for count in 2, 3:
        result, expected = tally(paths[:count]), merge_counts(*map(tally, paths[:count]))
        assert (result.table.rows(), result.notes) == (expected.table.rows(), expected.notes)


@pytest.mark.parametrize(
    ("count", "message"), [("x", r"1\.csv, data row 2: 'count'"), ("", r"1\.csv is a saved tally")]
)
def test_error_names_the_saved_file_with_the_invalid_count(tmp_path, count, message):
    for index, value in enumerate([1, count, 3]):
        content = f"category,count,role\nb,1,share\na,{value},share\n"
        (tmp_path / f"{index}.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        tally(tmp_path / "*.csv")
