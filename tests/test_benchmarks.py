"""Tests of benchmark discovery and formatting. Nothing here asserts on a measured time."""

import pytest

from benchmarks import suites
from benchmarks.__main__ import format_duration, format_row, main
from benchmarks.timing import Measurement
from scripts.discovery import find_functions, find_module_names


@pytest.mark.parametrize("suite", find_module_names(suites))
def test_suite_imports_and_defines_benchmarks(suite):
    assert find_functions(suites, suite, "benchmark_")


def test_main_runs_only_selected_suite(monkeypatch, capsys):
    monkeypatch.setattr("benchmarks.suites.plan.time_call", lambda *_: 0.25)
    main(["plan"])
    lines = capsys.readouterr().out.strip().splitlines()
    assert lines[0] == "## `plan`"
    assert "| `plan`, 5% to 6% | 250 ms |  |  |  |  |  |" in lines
    assert all(line.startswith("| `plan`") for line in lines[4:])


def test_main_rejects_empty_selection(capsys):
    with pytest.raises(SystemExit):
        main(["track", "--keyword", "large", "--skip-large"])
    assert "--keyword 'large'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(1234, "1230 s"), (0.9996, "1 s"), (0.07571, "75.7 ms"), (2.354e-4, "235 µs")],
)
def test_format_duration_selects_unit(seconds, expected):
    assert format_duration(seconds) == expected


def test_format_row_marks_missed_speedup_goal():
    measurement = Measurement("task", 0.5, "peer", 2.0, speedup_goal=5, peak_bytes=12_000_000)
    assert format_row(measurement) == "| task | 500 ms | peer | 2 s | 4× | 5× (missed) | 12 MB |"
