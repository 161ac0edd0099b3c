"""Dotted names for the fields of structs and of nested dicts."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tallybayes import tally
from tallybayes.data.sources.files.columnar import LargeParquetSource
from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.errors import InputError

ROWS = [
    {"doc": None, "ok": True},
    {"doc": {"meta": {"subject": "law"}, "tags": ["a"]}, "ok": True},
    {"doc": {"meta": {"subject": "law"}, "tags": []}, "ok": False},
    {"doc": {"meta": {"subject": "art"}, "tags": []}, "ok": True},
]
EXPECTED = {"law": 2, "art": 1}


@pytest.mark.parametrize(
    "convert",
    [list, pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.Table.from_pylist],
)
def test_nested_field_of_frame_has_dotted_name(get_cell_counts, convert):
    assert get_cell_counts(tally(convert(ROWS), outcome="doc.meta.subject")) == EXPECTED


@pytest.mark.parametrize("method", ["write_parquet", "write_ipc", "write_ipc_stream"])
def test_struct_field_of_file_has_dotted_name(tmp_path, get_cell_counts, method):
    getattr(pl.DataFrame(ROWS), method)(path := tmp_path / "rows")
    assert get_cell_counts(tally(path, outcome="doc.meta.subject")) == EXPECTED
    assert tally(path).counts.tolist() == [[3, 1]]


def test_large_parquet_reader_flattens_structs(tmp_path):
    pl.DataFrame(ROWS).write_parquet(path := tmp_path / "rows")
    (batch,) = LargeParquetSource(LocalFile(path, "rows")).iter_batches(["doc.meta.subject"], False)
    assert batch.to_dict(as_series=False) == {"doc.meta.subject": [None, "law", "law", "art"]}


def test_column_with_dotted_name_takes_precedence(get_cell_counts):
    frame = pl.DataFrame({"a": [{"b": "field"}], "a.b": ["column"]})
    assert get_cell_counts(tally(frame, outcome="a.b")) == {"column": 1}


def test_nested_key_may_be_a_number():
    assert tally([{"scores": {1: True}}], outcome="scores.1").counts.tolist() == [[1, 0]]


def test_list_of_dicts_and_scalars_is_rejected():
    with pytest.raises(InputError, match="one dict per row"):
        tally([{"ok": True}, 1])
