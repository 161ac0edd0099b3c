"""Print a Markdown table of timings for each suite: python -m benchmarks [SUITE ...]."""

import argparse
from collections.abc import Sequence

from benchmarks import suites
from benchmarks.timing import Measurement
from scripts.discovery import create_rng, find_functions, find_module_names

_SEED = 20
_TABLE_HEADER = (
    "| Job | tallybayes | Peer | Peer's time | Ratio | Goal | Peak memory |\n"
    "|---|--:|---|--:|--:|--:|--:|"
)


def _format_significant(value: float) -> str:
    """Return `value` with 3 significant digits, without an exponent below 1e6."""
    return f"{float(f'{value:.3g}'):g}"


def format_duration(seconds: float) -> str:
    """Return `seconds` in s, ms or µs, whichever gives a rounded value of at least 1."""
    if seconds >= 0.9995:
        return f"{_format_significant(seconds)} s"
    if seconds >= 0.9995e-3:
        return f"{_format_significant(seconds * 1e3)} ms"
    return f"{_format_significant(seconds * 1e6)} µs"


def format_row(measurement: Measurement) -> str:
    """Return `measurement` as a Markdown table row."""
    peer_seconds, goal = measurement.peer_seconds, measurement.speedup_goal
    speedup = peer_seconds / measurement.seconds if peer_seconds else None
    is_missed = speedup is not None and goal is not None and speedup < goal
    peak_megabytes = measurement.peak_bytes / 1e6
    cells = [
        measurement.name,
        format_duration(measurement.seconds),
        measurement.peer_name,
        "" if peer_seconds is None else format_duration(peer_seconds),
        "" if speedup is None else f"{_format_significant(speedup)}×",
        "" if goal is None else f"{goal:.3g}×{' (missed)' if is_missed else ''}",
        f"{peak_megabytes:,.0f} MB" if peak_megabytes >= 1 else "",
    ]
    return f"| {' | '.join(cells)} |"


def main(argv: Sequence[str] | None = None) -> None:
    """Run the selected `benchmark_*` functions."""
    suite_names = find_module_names(suites)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=suite_names, help="default: all suites")
    parser.add_argument(
        "-k", "--keyword", default="", help="run only the functions whose name contains KEYWORD"
    )
    parser.add_argument(
        "--skip-large",
        action="store_true",
        help="skip the benchmark_large_* functions, which take minutes and 2 GB of temporary disk",
    )
    arguments = parser.parse_args(argv)
    selected_functions = [
        (suite, function)
        for suite in arguments.suites or suite_names
        for function in find_functions(suites, suite, "benchmark_")
        if arguments.keyword in function.__name__
        and not (arguments.skip_large and function.__name__.startswith("benchmark_large_"))
    ]
    if not selected_functions:
        parser.error(f"no selected benchmark function matches --keyword {arguments.keyword!r}")
    previous_suite = None
    for suite, function in selected_functions:
        if suite != previous_suite:
            print(f"\n## `{suite}`\n\n{_TABLE_HEADER}")
            previous_suite = suite
        for measurement in function(create_rng(_SEED, function)):
            print(format_row(measurement), flush=True)


if __name__ == "__main__":
    main()
