"""Signals and I/O errors end the command without a traceback or a leftover file."""

import os
import signal
import subprocess
import sys
import time

import pytest

resource = pytest.importorskip("resource")

BASE_COMMAND = [sys.executable, "-m", "tallybayes"]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_parquet_write_leaves_no_temporary_file(signal_number, tmp_path):
    arguments = ["simulate", "1,1", "--trials", "10000000", "--output", tmp_path / "out.parquet"]
    with subprocess.Popen([*BASE_COMMAND, *arguments], stderr=subprocess.PIPE) as process:
        wait_until(lambda: os.listdir(tmp_path))
        process.send_signal(signal_number)
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal_number
    assert set(os.listdir(tmp_path)) <= {"out.parquet"}


def test_sigterm_removes_spooled_standard_input(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*BASE_COMMAND, "estimate", "-"], stdin=subprocess.PIPE, env=environment
    ) as process:
        process.stdin.write(b"1\n0\n" * 1_000_000)
        wait_until(lambda: os.listdir(tmp_path))
        process.terminate()
        assert process.wait(30) == 143
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("extension", ["csv", "parquet", "json", "xlsx"])
def test_file_size_limit_gives_error_and_keeps_existing_file(extension, tmp_path):
    path = tmp_path / f"out.{extension}"
    path.write_text("original")
    process = subprocess.run(
        [*BASE_COMMAND, "simulate", "1,1,1,1,1,1", "--trials", "20000", "--output", path],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert process.returncode == 2
    assert process.stderr.startswith("Error: Cannot write")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["original"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("output_format", ["text", "csv"])
def test_full_standard_output_gives_error(output_format):
    with open("/dev/full", "wb") as full_device:
        process = subprocess.run(
            [*BASE_COMMAND, "estimate", "1/2", "--format", output_format],
            stdout=full_device,
            stderr=subprocess.PIPE,
        )
    assert process.returncode == 2
    assert process.stderr == b"Error: I/O failed: No space left on device.\n"


def test_closed_standard_output_still_saves_table(tmp_path):
    process = subprocess.run(
        [*BASE_COMMAND, "estimate", "1/2", "--output", tmp_path / "out.csv"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: os.close(1),
    )
    assert (process.returncode, process.stderr) == (0, b"")
    assert (tmp_path / "out.csv").read_text().startswith("successes,")
