"""Input that exceeds a limit is rejected with bounded memory use."""

import gzip
import os
import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pytest

from tallybayes import tally
from tallybayes.data import limits
from tallybayes.data.aggregation import cells
from tallybayes.data.loading import load_sequence
from tallybayes.errors import InputError

MEMORY_LIMITED_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
from tallybayes import tally
try:
    tally(sys.argv[1], outcome="id")
except ValueError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_DATA")
def test_id_outcome_is_rejected_within_memory_limit(tmp_path):
    pl.select(id=pl.int_range(3_000_000)).write_csv(tmp_path / "ids.csv")
    command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, tmp_path / "ids.csv"]
    environment = os.environ | {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    assert "more than 100,000 different labels" in process.stdout


def test_id_outcome_is_rejected_before_engine_aggregation():
    with pytest.raises(InputError, match="Is it an ID"):
        tally(duckdb.sql("select i from range(1000000000000) as t(i)"), outcome="i")


def test_cell_limit_is_enforced():
    table = {"g": np.arange(20_000), "x": np.arange(20_000), "w": np.ones(20_000)}
    with pytest.raises(InputError, match="100,000,000 counts"):
        tally(table, outcome="x", by="g")
    with pytest.raises(InputError, match="100,000,000 counts"):
        load_sequence(table, {"outcome": "x", "weight": "w"})


def test_group_limit_is_enforced(monkeypatch):
    monkeypatch.setattr(limits, "MAX_GROUPS", 10)
    frame = pl.DataFrame({"g": range(11), "x": [1] * 11})
    for data in frame, frame.to_pandas():
        with pytest.raises(InputError, match="combinations of group and outcome"):
            tally(data, outcome="x", by="g")


def test_group_limit_is_enforced_before_batches_are_merged(monkeypatch):
    monkeypatch.setattr(limits, "MAX_GROUPS", 10_000)
    monkeypatch.setattr(cells, "BATCH_ROW_COUNT", 100)
    monkeypatch.setattr(cells, "_MAX_BUFFERED_ROWS", 1000)
    aggregate_batch, batch_sizes = cells._aggregate_batch, []
    monkeypatch.setattr(
        cells,
        "_aggregate_batch",
        lambda *arguments: batch_sizes.append(len(arguments[0])) or aggregate_batch(*arguments),
    )
    with pytest.raises(InputError, match="combinations of group and outcome"):
        tally(pl.select(g=pl.int_range(50_000), x=1), outcome="x", by="g")
    assert max(batch_sizes) == 1000


def test_decompression_limit_is_enforced(tally_content):
    with pytest.raises(InputError, match="decompressed, is larger than 256 MiB"):
        tally_content(gzip.compress(bytes(2**24)) * 17)


def test_line_length_limit_is_enforced(tally_content):
    with pytest.raises(InputError, match="line longer than 16 MiB"):
        tally_content(b"x" * (2**24 + 1))
