import io
import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tallybayes as tb
from tallybayes.registry import VERBS_BY_NAME

BASE_COMMAND = [sys.executable, "-m", "tallybayes"]
CAPTURED_STREAMS = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture
def games(tmp_path):
    path = tmp_path / "games.csv"
    path.write_text(
        'year,"side, or colour",result\n2024,a,win\n2024,b,loss\n2025,a,win\n2026,b,draw\n'
    )
    return path


def test_csv_format_prints_table_and_writes_notes_to_stderr(cli, games):
    status, stdout, stderr = cli(
        "estimate",
        games,
        "--outcome",
        "result",
        "--success",
        "win",
        "--prior",
        "2,3",
        "--format",
        "csv",
    )
    expected = tb.estimate(games, outcome="result", success="win", prior=(2, 3))
    assert status == 0
    assert_frame_equal(pl.read_csv(io.StringIO(stdout)), expected.table)
    assert "'win'" in stderr


@pytest.mark.parametrize(
    ("arguments", "trials"),
    [
        (["--where", "year=2024"], [2]),
        (["--where", "year=2024,2025"], [3]),
        (["--where", "year=2024", "--where", "side, or colour=a"], [1]),
        (["--by", "side, or colour"], [2, 2]),
        (["--by", 'year,"side, or colour"'], [1, 1, 1, 1]),
        (["--by", "year", "--by", "side, or colour"], [1, 1, 1, 1]),
    ],
)
def test_list_and_filter_options_are_parsed(cli, games, arguments, trials):
    stdout = cli(
        "estimate", games, "--outcome", "result", "--success", "win", "--format", "json", *arguments
    )[1]
    assert [row["trials"] for row in json.loads(stdout)["table"]] == trials


@pytest.mark.parametrize("level", ["0.9", "90%", "9/10"])
def test_numbers_accept_percentages_fractions_and_digit_groups(cli, level):
    document = json.loads(
        cli("forecast", "3/4", "--level", level, "--future", "5,000", "--format", "json")[1]
    )
    assert (document["level"], document["table"][0]["future"]) == (0.9, 5000)


def test_command_saves_table_and_figure(cli, tmp_path):
    table, figure = tmp_path / "t.parquet", tmp_path / "f.png"
    assert (
        cli("estimate", "1,2,3", "--output", table, "--plot", figure, "--kind", "simplex")[0] == 0
    )
    assert pl.read_parquet(table)["count"].to_list() == [1, 2, 3]
    assert figure.read_bytes().startswith(b"\x89PNG")


def test_tally_csv_output_round_trips(cli, games, tmp_path):
    saved = tmp_path / "saved.csv"
    saved.write_text(
        cli("tally", games, "--outcome", "result", "--success", "draw", "--format", "csv")[1]
    )
    assert tb.estimate(saved).table.select("successes", "trials").rows() == [(1, 4)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["estimate"], "168/200"),
        (["estimate", "12/10"], "more successes"),
        (["estimate", "missing.csv"], "missing.csv"),
        (["estimate", "1/2", "--level", "high"], "'high'"),
        (["estimate", "1/2", "--levl", "0.9"], "--level"),
        (["estimate", "1/2", "--where", "a"], "COLUMN=VALUE"),
        (["estimate", "1/2", "--plot", "f.png", "--kind", "pie", "--output", "t.csv"], "'density'"),
        (["estimate", "1/2", "--plot", "f.doc", "--output", "t.csv"], "'png'"),
        (["estimate", "1/2", "--plot", "f.png", "--output", "t.doc"], "t.doc"),
        (["estimat", "1/2"], "estimate"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(cli, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, stdout, stderr = cli(*arguments)
    assert (status, stdout, os.listdir()) == (2, "", [])
    assert message in stderr


def test_output_never_overwrites_input(cli, games):
    original_text = games.read_text()
    assert cli("estimate", games, "--outcome", "result", "--output", games)[0] == 2
    assert games.read_text() == original_text


@pytest.mark.parametrize("verb", VERBS_BY_NAME)
def test_help_starts_with_example(cli, verb):
    status, stdout, _ = cli(verb, "--help")
    assert status == 0
    assert f"Example: tallybayes {verb} " in "".join(stdout.splitlines()[:6])


def test_version_matches_package_metadata(cli):
    assert cli("--version")[1].strip() == version("tallybayes")


def test_completion_script_lists_options(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    script = tmp_path / "completion"
    assert cli("--install-completion", "--shell", "bash", "--output", script)[0] == 0
    assert "--half-life" in script.read_text()


def test_simulate_output_pipes_into_track():
    rolls = subprocess.check_output(
        [
            *BASE_COMMAND,
            *["simulate", "6,5,4,3,2,1", "--trials", "100", "--generator", "xorshift128"],
        ]
    )
    stdout = subprocess.run(
        [*BASE_COMMAND, "track", "-", "--format", "csv"], input=rolls, **CAPTURED_STREAMS
    ).stdout
    assert pl.read_csv(stdout)["count"][-6:].to_list() == [34, 20, 19, 16, 7, 4]


def test_broken_pipe_exits_without_traceback():
    with subprocess.Popen(
        [*BASE_COMMAND, "simulate", "1,1", "--trials", "1000000"], **CAPTURED_STREAMS
    ) as child:
        child.stdout.readline()
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_terminal_shows_progress_and_sigint_exits_without_traceback():
    controller_fd, terminal_fd = os.openpty()
    streams = {
        "stdin": subprocess.PIPE,
        "stderr": terminal_fd,
        "env": os.environ | {"TERM": "xterm"},
    }
    with (
        subprocess.Popen([*BASE_COMMAND, "estimate", "-"], **streams) as child,
        open(controller_fd, "rb", 0) as controller_file,
    ):
        received = b""
        while b"Working" not in received:
            received += controller_file.read(1000)
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == 130
        os.write(terminal_fd, b"end")
        while not received.endswith(b"end"):
            received += controller_file.read(1000)
    os.close(terminal_fd)
    assert b"Traceback" not in received


def test_verbs_do_not_import_slow_libraries():
    script = (
        "import sys; from tallybayes import *; repr([estimate('168/200'), track([1, 0])]);"
        "print({'pandas', 'matplotlib', 'scipy.stats'} & sys.modules.keys())"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], text=True, **CAPTURED_STREAMS).stdout
        == "set()\n"
    )


def test_label_that_resembles_data_is_an_option_value(cli, tmp_path):
    (path := tmp_path / "scores.csv").write_text("score\n1/2\n1\n1/2\n")
    stdout = cli("estimate", path, "--success", "1/2", "--format", "json")[1]
    assert json.loads(stdout)["table"][0]["successes"] == 2


def test_error_redacts_a_url_attached_to_a_flag(cli):
    status, _, stderr = cli("estimate", "1/9", "--format=postgresql://user:s3cret@host/db")
    assert status == 2
    assert "s3cret" not in stderr


def test_follow_reports_closed_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    status, _, stderr = cli("track", "-", "--follow")
    assert status == 2
    assert "standard input: it is closed" in stderr


def test_readers_that_polars_imports_on_first_use_work_in_a_new_process(tmp_path):
    frame = pl.DataFrame({"ok": [1, 0, 1]})
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_ipc(tmp_path / "b.arrow")
    frame.write_ndjson(tmp_path / "c.jsonl")
    frame.write_csv(tmp_path / "d.csv")
    frame.write_excel(tmp_path / "e.xlsx")
    paths, output_path = sorted(tmp_path.iterdir()), tmp_path / "estimate.parquet"
    command = [sys.executable, "-m", "tallybayes", "estimate", *paths, "--output", output_path]
    subprocess.run(command, check=True, **CAPTURED_STREAMS)
    assert pl.read_parquet(output_path)["trials"].to_list() == [15]
