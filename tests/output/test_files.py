import polars as pl
import pytest

from tallybayes import output
from tallybayes.errors import InputError


def test_parquet_round_trip_is_exact(sample_table, tmp_path):
    output.save_table(sample_table, tmp_path / "a.PARQUET")
    assert pl.read_parquet(tmp_path / "a.PARQUET").equals(sample_table)


def test_validate_table_path_rejects_invalid_paths(tmp_path):
    (tmp_path / "directory.csv").mkdir()
    for name, message in [("a.doc", "extension must be"), ("no/a.csv", "does not exist")]:
        with pytest.raises(InputError, match=message):
            output.validate_table_path(tmp_path / name)
    with pytest.raises(InputError, match="is a directory"):
        output.validate_table_path(tmp_path / "directory.csv")


def test_interrupted_write_preserves_existing_file(tmp_path):
    def write_then_interrupt(temporary_path):
        temporary_path.write_text("partial")
        raise KeyboardInterrupt

    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        output.write_atomically(path, write_then_interrupt)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_replaced_file_keeps_permissions(sample_table, tmp_path):
    (path := tmp_path / "a.csv").touch(0o600)
    output.save_table(sample_table, path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_save_table_rejects_input_path_and_its_symlink(sample_table, tmp_path):
    (source := tmp_path / "a.csv").write_text("data")
    (link := tmp_path / "b.csv").symlink_to(source)
    for path in source, link:
        with pytest.raises(InputError, match="is an input"):
            output.save_table(sample_table, path, [source])
    assert source.read_text() == "data"
