"""Print a calibration table for each verb: python -m scripts.calibration [VERB ...]."""

import argparse
import inspect
import sys
from collections.abc import Iterator, Sequence

from scripts.calibration import verbs
from scripts.calibration.result import CalibrationResult
from scripts.discovery import create_rng, find_functions, find_module_names

_TABLE_HEADER = "| Simulation | Goal | Measured | Runs |\n|---|---|--:|--:|"
_MIN_RUN_COUNT = 2  # With one run, a result has no column that identifies the run.


def run_simulations(verb: str, seed: int, scale: float) -> Iterator[CalibrationResult]:
    """Run each `calibrate_*` function of `verb` with `scale` times its default `run_count`."""
    for function in find_functions(verbs, verb, "calibrate_"):
        default_run_count = inspect.signature(function).parameters["run_count"].default
        run_count = max(round(default_run_count * scale), _MIN_RUN_COUNT)
        yield from function(create_rng(seed, function), run_count)


def format_row(result: CalibrationResult) -> str:
    """Return `result` as a Markdown table row."""
    goal = "" if result.goal is None else f"{result.goal_kind} {100 * result.goal:g}%"
    decimals = 2 if result.goal is not None and result.goal < 0.005 else 1
    measured = f"{result.measured:z.{decimals}%}{'' if result.is_goal_reached else ' (missed)'}"
    return f"| {result.name} | {goal} | {measured} | {result.run_count:,} |"


def main(argv: Sequence[str] | None = None) -> int:
    """Run the selected simulations. Return exit status 1 if any misses its goal, otherwise 0."""
    verb_names = find_module_names(verbs)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verbs", nargs="*", choices=verb_names, help="default: all verbs")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each run count")
    arguments = parser.parse_args(argv)
    has_missed_goal = False
    for verb in arguments.verbs or verb_names:
        print(f"\n## `{verb}`\n\n{_TABLE_HEADER}")
        for result in run_simulations(verb, arguments.seed, arguments.scale):
            print(format_row(result), flush=True)
            has_missed_goal |= not result.is_goal_reached
    return int(has_missed_goal)


if __name__ == "__main__":
    sys.exit(main())
