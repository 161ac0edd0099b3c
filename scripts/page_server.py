"""A `tallybayes serve` process and a client of it, for tests, benchmarks and screenshots."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

open_url = build_opener(ProxyHandler({})).open
"""`urlopen` without a proxy, which could not reach the loopback interface."""


@contextmanager
def run_server(
    temporary_directory: Path | None = None,
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    """Run the server on a free port, and yield the process and its URL."""
    command = [sys.executable, "-m", "tallybayes", "serve", "--port", "0", "--no-browser"]
    environment = os.environ | ({"TMPDIR": str(temporary_directory)} if temporary_directory else {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            assert process.stdout is not None
            yield process, re.findall(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()


def upload_file(url: str, file_name: str, content: bytes) -> str:
    """Upload a file, fetch the suggested page, and return the path and query of that page."""
    header = f'--B\r\nContent-Disposition: form-data; name="files"; filename="{file_name}"\r\n\r\n'
    body = header.encode() + content + b"\r\n--B--\r\n"
    request = Request(f"{url}/uploads", body, {"Content-Type": "multipart/form-data; boundary=B"})
    with open_url(request) as response:
        return str(response.url).removeprefix(url)
