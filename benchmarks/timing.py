"""Measurement of the wall-clock time and peak memory of calls and processes."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import NamedTuple

_EXECUTABLE = Path(sys.executable).with_name("tallybayes")
_REPEAT_BUDGET_SECONDS = 1.0
_MAX_REPEAT_COUNT = 2000
_POLL_INTERVAL_SECONDS = 0.003


@dataclass(frozen=True)
class Measurement:
    """The time and peak memory of tallybayes on one task, and optionally the time of a peer."""

    name: str
    seconds: float
    peer_name: str = ""
    peer_seconds: float | None = None
    _: KW_ONLY
    speedup_goal: float | None = None
    """The goal for `peer_seconds / seconds`."""
    peak_bytes: int = 0
    """0 if not measured."""


class ProcessUsage(NamedTuple):
    """The wall-clock time and peak anonymous resident memory of a process. Ordered by time."""

    seconds: float
    peak_bytes: int


def time_call(function: Callable[[], object], min_repeat_count: int = 3) -> float:
    """Return the minimum time of repeated calls to `function`, in seconds.

    After `min_repeat_count` calls, a function that takes under a second is repeated until the
    calls after the first total one second. The first call may include imports.
    """
    durations: list[float] = []
    while len(durations) < min_repeat_count or (
        max(sum(durations[1:]), min(durations)) < _REPEAT_BUDGET_SECONDS
        and len(durations) < _MAX_REPEAT_COUNT
    ):
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
        del result  # Deallocate outside the timed interval.
    return min(durations)


def measure_peak_memory(function: Callable[[], object]) -> int:
    """Return the peak bytes that Python and NumPy allocate in `function`, excluding Polars."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _read_anonymous_rss(pid: int) -> int:
    """Return the resident bytes of process `pid` that no file backs, or 0 outside Linux."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        return 1024 * int(status.split("RssAnon:")[1].split()[0])
    except OSError, IndexError:
        return 0


def _measure_process(argv: Sequence[str | Path]) -> ProcessUsage:
    """Run `argv` with its output discarded, polling its memory."""
    start, peak_bytes = time.perf_counter(), 0
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, _read_anonymous_rss(process.pid))
            time.sleep(_POLL_INTERVAL_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, argv)
    return ProcessUsage(time.perf_counter() - start, peak_bytes)


def measure_command(*arguments: str | Path, repeat_count: int = 1) -> ProcessUsage:
    """Return the usage of the fastest of `repeat_count` runs of `tallybayes ARGUMENTS`."""
    return min(_measure_process([_EXECUTABLE, *arguments]) for _ in range(repeat_count))


def measure_script(source: str, *arguments: str | Path) -> ProcessUsage:
    """Return the usage of a Python process that executes `source`."""
    return _measure_process([sys.executable, "-c", source, *arguments])
