"""The page over HTTP, against a server on the loopback interface."""

import io
import os
import re
import shlex
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import polars as pl
import pytest
import uvicorn
from polars.testing import assert_frame_equal

import tallybayes
from scripts.page_server import upload_file
from tallybayes.parameters import describe_parameters
from tallybayes.registry import VERBS, OutputKind
from tallybayes.web import app
from tallybayes.web.pages import build_example_query
from tallybayes.web.uploads import MAX_UPLOAD_BYTES, UploadStore

AB_TEST = Path(__file__).parents[2] / "examples" / "ab_test.csv"
RATE_QUERY = "row_count=168&row_trials=200"


def send_request(url, path, headers=None, body=None, method="GET"):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=60)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.headers, response.read()
    finally:
        connection.close()


def get_html(url, path):
    status, _, body = send_request(url, path)
    assert status == 200
    return body.decode()


def extract_text(html, element_id):
    return unescape(re.search(rf'id="{element_id}"[^>]*>(?:<code>)?([^<]*)', html)[1])


@pytest.mark.parametrize("verb", VERBS, ids=lambda verb: verb.name)
def test_example_matches_its_command_and_python_call(verb, server_url, cli, tmp_path, monkeypatch):
    query = build_example_query(verb.name)
    assert f'href="/{verb.name}?{query}"' in unescape(get_html(server_url, "/"))
    html = get_html(server_url, f"/{verb.name}?{query}")
    option_names = {spec.name for spec in describe_parameters(verb.load_function())}
    table_html = get_html(server_url, f"/{verb.name}?input=rows")
    assert set(re.findall(r'id="field-(\w+)"', table_html)) == option_names - {"data", "query"}
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(dict(parse_qsl(query)).get("rows", ""))
    value = eval(extract_text(html, "python-call"), {"tallybayes": tallybayes})
    status, stdout, _ = cli(*shlex.split(extract_text(html, "shell-command"))[1:])
    assert status == 0
    if verb.output_kind is OutputKind.RESULT:
        assert extract_text(html, "headline") == value.build_summary().headline
        assert stdout == value.to_text() + "\n"
    for link in re.findall(r'href="([^"]*report.html[^"]*)"', html):
        assert b"</html>" in send_request(server_url, unescape(link))[2]


def test_downloads_equal_library_output(server_url):
    def download_file(name):
        return send_request(server_url, f"/estimate/{name}?{RATE_QUERY}&prior=2,3")[2]

    expected = tallybayes.estimate("168/200", prior=[2, 3]).table
    assert_frame_equal(pl.read_csv(download_file("table.csv")), expected)
    assert download_file("figure.png").startswith(b"\x89PNG")
    expected_report = tallybayes.report("168/200", prior=[2, 3], include="estimate")
    assert download_file("report.html").decode() == expected_report


def test_simulation_without_seed_matches_its_download_and_call(server_url):
    html = get_html(server_url, "/simulate?p=1,1,1&trials=60")
    link = unescape(re.search(r'href="([^"]*table.csv[^"]*)"', html)[1])
    expected = eval(extract_text(html, "python-call"), {"tallybayes": tallybayes})
    assert pl.read_csv(send_request(server_url, link)[2])["outcome"].to_list() == list(expected)


def test_simulation_size_is_limited(server_url):
    query = "p=1,1&trials=200000000"
    html = get_html(server_url, f"/simulate?{query}")
    assert "limited to 1,000,000" in extract_text(html, "error-trials")
    assert send_request(server_url, f"/simulate/table.csv?{query}")[0] == 400


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (f"/compare?{RATE_QUERY}", "add a row"),
        (f"/ratings?{RATE_QUERY}", "Choose Rows or File"),
        (f"/estimate?row_name=a&row_name=a&{RATE_QUERY}&{RATE_QUERY}", "Two rows are named 'a'"),
    ],
)
def test_error_in_typed_counts_appears_beside_the_grid(server_url, path, expected):
    assert expected in extract_text(get_html(server_url, path), "error-data")


def test_error_appears_beside_its_field_without_flags(server_url):
    rows = "genotype\nAA\nAa\naa\n"
    html = get_html(server_url, "/estimate?" + urlencode({"input": "rows", "rows": rows}))
    assert "letter case" in extract_text(html, "error-case")
    assert "--" not in extract_text(html, "error-case")
    assert rows in html


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.org"},
        {"Host": "127.0.0.1:1"},
        {"Origin": "http://example.org"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"},
    ],
)
def test_foreign_host_or_origin_is_refused(server_url, headers):
    assert send_request(server_url, "/", headers)[0] == 403


def test_oversized_requests_are_refused_before_their_body(server_url):
    headers = {"Content-Length": str(MAX_UPLOAD_BYTES + 1)}
    assert send_request(server_url, "/uploads", headers, method="POST")[0] == 413
    assert send_request(server_url, "/estimate?rows=" + "1" * 31_000)[0] == 414


@pytest.mark.parametrize("key", ["data", "rows", "upload", "row_count", "row_name", "query"])
@pytest.mark.parametrize("mode", ["rates", "rows", "file"])
def test_no_field_names_a_path(server_url, key, mode):
    html = get_html(server_url, "/tally?" + urlencode({"input": mode, key: AB_TEST}))
    assert "converted" not in html
    assert "4,200" not in html


def test_upload_name_cannot_leave_its_directory(tmp_path):
    store = UploadStore(tmp_path)
    upload = store.get_upload(store.add_upload([("../a.csv", io.BytesIO()), ("..", io.BytesIO())]))
    assert [Path(path).resolve().parent for path in upload.paths] == [upload.directory] * 2


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_uploads_are_deleted_on_exit(private_server, tmp_path, signal_number):
    process, url = private_server
    location = upload_file(url, "ab_test.csv", AB_TEST.read_bytes())
    assert location.startswith("/compare?")
    assert str(tmp_path) not in get_html(url, location)
    report = get_html(url, location.replace("?", "/report.html?"))
    assert "tallybayes report ab_test.csv" in report
    assert str(tmp_path) not in report
    assert len(list(tmp_path.rglob("ab_test.csv"))) == 1
    process.send_signal(signal_number)
    assert process.wait(30) == 128 + signal_number
    assert os.listdir(tmp_path) == []


def test_stalled_upload_does_not_block_other_requests(server_url):
    connection = HTTPConnection(urlsplit(server_url).netloc)
    headers = {"Content-Length": "1000", "Content-Type": "multipart/form-data; boundary=B"}
    connection.request("POST", "/uploads", b"--B\r\n", headers)
    assert 'id="headline"' in get_html(server_url, f"/estimate?{RATE_QUERY}")
    connection.close()


def test_slow_computation_does_not_block_other_requests(tmp_path, monkeypatch):
    started, released = threading.Event(), threading.Event()

    def render_blocked_page(*_):
        started.set()
        return "released" if released.wait(60) else "timed out"

    monkeypatch.setattr(app, "render_verb_page", render_blocked_page)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as executor:
        port = listener.getsockname()[1]
        server = uvicorn.Server(uvicorn.Config(app.create_app(port, tmp_path), log_config=None))
        executor.submit(server.run, [listener])
        url = f"http://127.0.0.1:{port}"
        try:
            slow_page = executor.submit(get_html, url, "/estimate")
            assert started.wait(60)
            assert "What do your counts say?" in get_html(url, "/")
            released.set()
            assert slow_page.result() == "released"
        finally:
            server.should_exit = True


def test_port_in_use_is_reported(server_url, cli):
    status, _, stderr = cli("serve", "--port", urlsplit(server_url).port, "--no-browser")
    assert status == 2
    assert "Choose another port" in stderr
