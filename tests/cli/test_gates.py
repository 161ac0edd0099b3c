"""`--fail-on`, and `track --follow` on a real pipe."""

import io
import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import polars as pl
import pytest

from tallybayes.cli.app import run_command_line

FOLLOW_COMMAND = [sys.executable, "-m", "tallybayes", "track", "--follow"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@contextmanager
def start_follow(*arguments, **options):
    """Kill the process after a failed assertion, since it would never end."""
    with subprocess.Popen([*FOLLOW_COMMAND, *arguments], **PIPES, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("command", "expected_status"),
    [
        ("estimate 800/1000 --threshold 90% --fail-on below", 1),
        ("estimate 800/1000 --threshold 70% --fail-on below,undecided", 0),
        ("estimate 8/10 --threshold 70% --fail-on below --fail-on undecided", 1),
        ("fair 900,100 --fail-on biased", 1),
        ("fair 500,500 --fail-on biased", 0),
        ("compare A=100/1000 B=200/1000 --fail-on different", 1),
        ("compare A=200/1000 B=100/1000 --fail-on worse", 1),
        ("compare A=200/1000 B=100/1000 --lower-is-better --fail-on worse", 0),
        ("compare A=100/1000 B=125/1000 --margin 4% --fail-on worse,undecided", 0),
        ("compare A=100/1000 B=200/2000 --split 1:1 --fail-on mismatch", 1),
    ],
)
def test_exit_status_follows_the_verdict_after_saving(command, expected_status, tmp_path, capsys):
    path = tmp_path / "table.csv"
    assert run_command_line([*command.split(), "--output", str(path)]) == expected_status
    output = capsys.readouterr()
    assert pl.read_csv(path).height
    assert output.out
    assert ("because of --fail-on" in output.err) == bool(expected_status)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare A=1/9 B=2/9 --fail-on wrose", "Did you mean 'worse'"),
        ("compare A=1/9 B=2/9 --fail-on below", "compare never gives"),
        ("compare A=1/9 B=2/9 --fail-on mismatch", "requires --split"),
        ("compare A=1/9 B=2/9 --fail-on equivalent", "requires --margin"),
        ("compare A=1,2,3 B=3,2,1 --fail-on worse", "requires success or scores"),
        ("estimate 1/9 --fail-on undecided", "requires --threshold"),
        ("report 1/9 --fail-on worse", "no section of this report gives"),
        ("forecast 1/9 --fail-on below", "--fail-on"),
        ("fair 1,9 --fail-on=", "is not a verdict"),
        ("track - --follow --fail-on below", "requires --threshold"),
        ("track - --follow", "omit output"),
    ],
)
def test_impossible_gate_exits_with_2_and_saves_nothing(command, message, tmp_path, capsys):
    path = tmp_path / ("page.html" if command.startswith("report") else "table.csv")
    assert run_command_line([*command.split(), "--output", str(path)]) == 2
    assert message in capsys.readouterr().err
    assert not path.exists()


@pytest.mark.parametrize(("finding", "expected_status"), [("worse", 1), ("better,undecided", 0)])
def test_report_is_saved_whatever_the_gate(finding, expected_status, tmp_path):
    path = tmp_path / "page.html"
    command = ["report", "A=200/1000", "B=100/1000", "--fail-on", finding, "--output", str(path)]
    assert run_command_line(command) == expected_status
    assert "</html>" in path.read_text()


def test_follow_stops_with_status_1_while_the_pipe_is_open():
    arguments = ["-", "--threshold", "90%", "--fail-on", "below", "--format", "json"]
    with start_follow(*arguments, bufsize=0) as process:
        process.stdin.write(b'{"ok": true}\n{"ok": fal')
        assert json.loads(process.stdout.readline())["verdict"] == "undecided"
        process.stdin.write(b"se}\n" + b'{"ok": false}\n' * 50)
        assert process.wait(60) == 1
        verdicts = [json.loads(line)["verdict"] for line in process.stdout]
    assert verdicts == ["undecided"] * (len(verdicts) - 1) + ["below"]


def test_sigint_prints_the_final_result_with_the_unreported_rows(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("ok\n1\n0\n1\n1")
    with start_follow(path, "--every", "2", text=True) as process:
        assert process.stdout.readline().startswith("step 2  ok 1  trials 2")
        process.send_signal(signal.SIGINT)
        assert "step 3  ok 2  trials 3" in process.stdout.readline()
        assert "over all steps is about 60%" in process.stdout.read()
        assert "1 row that the writer had not finished" in process.stderr.read()
        assert process.wait(60) == 130


@pytest.mark.parametrize("output_format", ["text", "csv", "json"])
def test_follow_escapes_labels_and_ends_with_the_input(output_format, monkeypatch, capsys):
    content = "team,ok\n\x1b[2J\x9b,1\nb,0\nb,1\n".encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    command = f"track - --follow --by team --every 2 --format {output_format}"
    assert run_command_line(command.split()) == 0
    output = capsys.readouterr()
    assert not {"\x1b", "\x9b"} & set(output.out + output.err)
    if output_format != "text":
        read_table = pl.read_csv if output_format == "csv" else pl.read_ndjson
        assert read_table(output.out.encode())["trials"].to_list() == [2, 1]
