"""Labelled files, directories, and the columns derived from paths."""

import json
import sqlite3
from contextlib import closing

import polars as pl
import pytest

from tallybayes import compare, tally
from tallybayes.errors import InputError

WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
    "xlsx": pl.DataFrame.write_excel,
}


def write_outcomes(path, win_count, loss_count, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = pl.DataFrame({"result": ["win"] * win_count + ["loss"] * loss_count, **columns})
    WRITERS[path.suffix[1:]](frame, path)
    return path


def get_group_counts(result):
    return dict(zip(result.groups.rows(), result.counts.tolist(), strict=True))


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("extension", WRITERS)
def test_labels_file_and_directory_are_columns(tmp_path, extension):
    old_path = write_outcomes(tmp_path / "a" / f"x.{extension}", 1, 2)
    write_outcomes(tmp_path / "b" / f"x.{extension}", 3, 1)
    write_outcomes(tmp_path / "b" / f"y.{extension}", 1, 1)
    for data in {"old": old_path, "new": "b"}, [f"old={old_path}", f"new=b/*.{extension}"]:
        assert get_group_counts(tally(data)) == {("old",): [1, 2], ("new",): [4, 2]}
    assert get_group_counts(tally(tmp_path, by="directory")) == {("a",): [1, 2], ("b",): [4, 2]}
    assert tally("b", by="file").groups["file"].to_list() == [f"x.{extension}", f"y.{extension}"]
    assert tally(tmp_path, where={"file": f"b/x.{extension}"}).counts.tolist() == [[3, 1]]


def test_label_and_path_may_contain_equals_sign(tmp_path):
    write_outcomes(tmp_path / "seed=1" / "a.csv", 1, 2)
    write_outcomes(tmp_path / "b.csv", 2, 1)
    result = tally({"lr=0.1": "seed=1/a.csv", "lr=0.2": "b.csv"})
    assert get_group_counts(result) == {("lr=0.1",): [1, 2], ("lr=0.2",): [2, 1]}
    assert tally("seed=1/a.csv").groups.width == 0


def test_labelled_files_compare_as_count_literals(tmp_path):
    write_outcomes(tmp_path / "a.jsonl", 10, 20)
    write_outcomes(tmp_path / "b.jsonl", 20, 10)
    result = compare({"old": "a.jsonl", "new": "b.jsonl"})
    assert result.table.equals(compare("old=10/30 new=20/30").table)


def test_own_column_precedes_path_column_but_not_label(tmp_path):
    write_outcomes(tmp_path / "a.csv", 1, 1, file=["p", "q"], group=["u", "v"])
    assert tally("a.csv", outcome="result", by="file").groups["file"].to_list() == ["p", "q"]
    result = tally("old=a.csv", outcome="result")
    assert get_group_counts(result) == {("old",): [1, 1]}
    assert "replace their own column" in " ".join(result.notes)


def test_header_below_title_is_found_with_path_column(tmp_path):
    (tmp_path / "a.csv").write_text("Season,one\nside,result\nx,red\ny,blue\n")
    result = tally("a.csv", outcome="result", by="file,side")
    assert result.groups.rows() == [("a.csv", "x"), ("a.csv", "y")]


@pytest.mark.parametrize("options", [{}, {"success": "loss"}])
def test_saved_tallies_may_be_labelled(tmp_path, options):
    tally(["win", "loss", "loss"], **options).save("a.csv")
    tally(["win", "loss"], **options).save("b.csv")
    first_counts = [2, 1] if options else [1, 2]
    result = tally({"old": "a.csv", "new": "b.csv"})
    assert get_group_counts(result) == {("old",): first_counts, ("new",): [1, 1]}


def test_hive_partitions_equal_unpartitioned_table(tmp_path):
    frame = pl.DataFrame(
        {"city": ["São Paulo", "a/b", None, "a/b"], "result": ["win", "loss", "win", "win"]}
    )
    frame.to_pandas().to_parquet("table", partition_cols=["city"], index=False)
    (tmp_path / "table" / "_SUCCESS").write_text(json.dumps({"ok": True}))
    (tmp_path / "table" / ".part.crc").write_bytes(b"\0\1")
    expected = get_group_counts(tally(frame, by="city"))
    for data in "table", "table/*/*.parquet":
        assert get_group_counts(tally(data, by="city")) == expected


def test_delta_table_is_rejected(tmp_path):
    write_outcomes(tmp_path / "a.parquet", 1, 1)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta Lake table"):
        tally(tmp_path)


def test_labelled_databases_are_filtered_and_summed():
    for name, rows in ("a", "('x', 1, 5), ('y', 2, 7)"), ("b", "('x', 3, 4), ('x', 1, 9)"):
        with closing(sqlite3.connect(f"{name}.db", autocommit=True)) as connection:
            connection.execute("create table t (g text, s integer, n integer)")
            connection.execute(f"insert into t values {rows}")
    where = {"file": ["a.db", "b.db"], "g": "x"}
    result = tally({"old": "a.db", "new": "b.db"}, successes="s", trials="n", where=where)
    assert get_group_counts(result) == {("old",): [1, 4], ("new",): [4, 9]}
