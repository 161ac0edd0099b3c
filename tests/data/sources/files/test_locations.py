"""Paths, globs, streams and URLs."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import threading
from compression import zstd
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tallybayes import tally
from tallybayes.data.loading import load_sequence
from tallybayes.data.options import PathArguments
from tallybayes.data.sources.files import locations
from tallybayes.errors import InputError

GAMES_CSV = b"side,result\na,win\nb,loss\na,win\n"


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.partition("?")[0]
        body = gzip.compress(GAMES_CSV) if name == "/compressed" else GAMES_CSV
        self.send_response({"/missing": 404, "/accepted": 202, "/partial": 206}.get(name, 200))
        if name == "/cyrillic":
            body = "result\nПобеда\n".encode("cp1251")
            self.send_header("Content-Type", "text/csv; charset=windows-1251")
        if name != "/unsized":
            content_length = {"/truncated": len(body) + 9, "/oversized": 2**40}.get(name, len(body))
            self.send_header("Content-Length", str(content_length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server_url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), RequestHandler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http_server.server_port}"
        http_server.shutdown()


@pytest.mark.parametrize("name", ["games.csv", "compressed", "unsized", "対局 1.csv"])
def test_url_is_downloaded(server_url, name):
    assert tally(f"{server_url}/{name}", outcome="result").counts.tolist() == [[2, 1]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing", "404"),
        ("accepted", "202"),
        ("partial", "206"),
        ("truncated", "truncated"),
        ("oversized", "larger than 4,096 MiB"),
    ],
)
def test_download_error_omits_url_token(server_url, name, message):
    with pytest.raises(InputError, match=message) as caught:
        tally(f"{server_url}/{name}?token=secret", outcome="result")
    assert "secret" not in str(caught.value)


def test_download_without_content_length_stops_at_limit(server_url, monkeypatch):
    monkeypatch.setattr(locations, "MAX_DOWNLOAD_BYTES", 10)
    with pytest.raises(InputError, match="which is the limit"):
        tally(f"{server_url}/unsized", outcome="result")


def test_files_are_aligned_by_column_name_in_natural_order(tmp_path):
    (tmp_path / "day2.csv").write_bytes(GAMES_CSV)
    (tmp_path / "day10.csv").write_text("Result;Side\nloss;a\n")
    paths = [tmp_path / "day2.csv", str(tmp_path / "day10.csv")]
    for data in paths, str(tmp_path / "day*.csv"):
        result = load_sequence(data, {"outcome": "result", "by": "side"})
        assert result.sequence.codes.tolist() == [0, 0, 1, 1]
        assert len(result.source_paths) == 2


def test_existing_path_with_brackets_is_not_a_glob(tally_content):
    assert tally_content(GAMES_CSV, "games [1].csv", outcome="result").counts.sum() == 3


def test_stdin_and_file_objects_are_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(GAMES_CSV))))
    for data in "-", io.BytesIO(GAMES_CSV), io.StringIO(GAMES_CSV.decode()):
        assert tally(data, outcome="result").counts.tolist() == [[2, 1]]


def test_invalid_paths_raise_specific_errors(tmp_path):
    path = tmp_path / "games.csv"
    path.write_bytes(GAMES_CSV)
    (tmp_path / "empty").mkdir()
    for data, message in [
        (tmp_path / "gmaes.csv", "There is no file .*Did you mean 'games.csv'"),
        (str(tmp_path / "*.tsv"), "There is no file"),
        (tmp_path / "empty", "no data file"),
        (f"old={tmp_path}/gmaes.csv", "Did you mean 'games.csv'"),
        ([path, path], "named twice"),
    ]:
        with pytest.raises(InputError, match=message):
            tally(data, outcome="result")


def test_glob_order_compares_every_number_in_the_path(tmp_path):
    directory = tmp_path / "2024" / "01" / "02" / "03"
    directory.mkdir(parents=True)
    file_names = ["run.csv", "run2.csv", "run10.csv"]
    for file_name in file_names:
        (directory / file_name).write_bytes(GAMES_CSV)
    result = tally(str(directory / "*.csv"), outcome="result")
    assert [path.name for path in result.source_paths] == file_names


def test_declared_charset_is_used(server_url):
    assert tally(f"{server_url}/cyrillic", outcome="result").categories == ("Победа",)


def test_labelled_url_keeps_its_query(server_url):
    result = tally({"old": f"{server_url}/a?v=1", "new": f"{server_url}/b?v=2"}, outcome="result")
    assert sorted(result.groups["group"]) == ["new", "old"]


@pytest.mark.parametrize("prefix", ["", "old="])
def test_unsupported_scheme_error_omits_password(prefix):
    with pytest.raises(InputError, match="must be http or https") as caught:
        locations.resolve_input_files(
            PathArguments([f"{prefix}sftp://a:secret@127.0.0.1/b"]), ExitStack()
        )
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("module", [gzip, bz2, lzma, zstd], ids=lambda module: module.__name__)
def test_compressed_file_is_read_within_limit(tally_content, monkeypatch, module):
    content = module.compress(GAMES_CSV) + module.compress(b"b,loss\n")
    assert tally_content(content, outcome="result").counts.tolist() == [[2, 2]]
    with pytest.raises(InputError, match="truncated or corrupt"):
        tally_content(module.compress(GAMES_CSV)[:-6], outcome="result")
    monkeypatch.setattr(locations, "compute_decompression_limit", lambda _: 10)
    with pytest.raises(InputError, match="decompressed, is larger"):
        tally_content(content, outcome="result")


def test_closed_input_is_rejected(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    (stream := io.BytesIO(GAMES_CSV)).close()
    for data in "-", stream:
        with pytest.raises(InputError, match="it is closed"):
            tally(data, outcome="result")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file size limit")
def test_failed_temporary_copy_is_reported_and_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    script = (
        "import resource, tallybayes; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
        "tallybayes.tally('-')"
    )
    command = [sys.executable, "-B", "-c", script]
    process = subprocess.run(command, input=GAMES_CSV * 9, capture_output=True)
    assert b"InputError: Cannot copy standard input to the temporary directory" in process.stderr
    assert not any(tmp_path.iterdir())
