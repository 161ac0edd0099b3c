"""Input dispatch through `INPUT_READERS`."""

import subprocess
import sys

import polars as pl

from tallybayes import tally
from tallybayes.data.sources import dispatch
from tallybayes.data.sources.base import PolarsSource

IMPORTED_MODULES_SCRIPT = """
import sys, tallybayes
tallybayes.tally(sys.argv[1], outcome="x")
print(*sys.modules)
"""


def test_registered_reader_supports_data_options(monkeypatch):
    class Database:
        games = pl.DataFrame({"side": ["a", "b", "a"], "result": ["win", "loss", "loss"]})

    reader = dispatch.InputReader(
        lambda data: isinstance(data, Database),
        lambda data, read_options, exit_stack: [PolarsSource(data.games)],
    )
    monkeypatch.setattr(dispatch, "INPUT_READERS", (reader, *dispatch.INPUT_READERS))
    assert tally(Database(), outcome="result", by="side").counts.tolist() == [[1, 1], [0, 1]]


def test_ascii_csv_imports_no_other_reader(tmp_path):
    (tmp_path / "data.csv").write_text("x\n1\n0\n")
    command = [sys.executable, "-c", IMPORTED_MODULES_SCRIPT, tmp_path / "data.csv"]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "tallybayes.data.sources.files.csv" in modules
    assert modules.isdisjoint({"narwhals", "python_calamine", "sqlalchemy", "urllib.request"})
