"""Parquet and Arrow IPC."""

import io
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tallybayes import tally
from tallybayes.data.options import PathArguments, ReadOptions
from tallybayes.data.sources.files import columnar
from tallybayes.data.sources.files.formats import open_files
from tallybayes.errors import InputError


def serialize_arrow(create_writer, compression=None):
    table = pa.table({"g": pa.array(list("aab")).dictionary_encode(), "x": [True, False, True]})
    stream, options = io.BytesIO(), pa.ipc.IpcWriteOptions(compression=compression)
    with create_writer(stream, table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=2)
    return stream.getvalue()


@pytest.fixture
def large_parquet_path(tmp_path):
    """A file of 2^32 + 2^20 rows, whose row groups all refer to the same column chunk."""
    stream = io.BytesIO()
    pq.write_table(pa.table({"x": pa.repeat(True, 2**20)}), stream)
    content = stream.getvalue()
    metadata, row_group = (pq.read_metadata(io.BytesIO(content)) for _ in range(2))
    for _ in range(2**12):
        metadata.append_row_groups(row_group)
    metadata.write_metadata_file(footer := io.BytesIO())
    footer_offset = -8 - int.from_bytes(content[-8:-4], "little")
    (path := tmp_path / "large.parquet").write_bytes(
        content[:footer_offset] + footer.getvalue()[4:]
    )
    return path


@pytest.mark.parametrize("create_writer", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_arrow_variants_give_equal_counts(tally_content, create_writer, compression):
    result = tally_content(serialize_arrow(create_writer, compression), "data[1]", by="g")
    assert result.counts.tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("create_writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_truncated_arrow_is_rejected(tally_content, create_writer):
    with pytest.raises(InputError, match="truncated"):
        tally_content(serialize_arrow(create_writer)[:-30], outcome="x")


def test_parquet_beyond_32_bit_row_count_is_streamed(large_parquet_path):
    with ExitStack() as stack:
        (source,) = open_files(PathArguments([str(large_parquet_path)]), ReadOptions(), stack)
        assert source.read_head(2)["x"].to_list() == [True, True]
        assert next(source.iter_batches(["x"], False))["x"].sum() == columnar.BATCH_ROW_COUNT


def test_large_parquet_error_names_missing_dependency(large_parquet_path, monkeypatch):
    monkeypatch.setattr(columnar, "find_spec", lambda _name: None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        tally(large_parquet_path)
