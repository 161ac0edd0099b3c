"""Simultaneous coverage of the anytime band of `track`, and the error rate of its verdicts."""

import io
from collections.abc import Iterator

import numpy as np
import polars as pl

import tallybayes as tb
from scripts.calibration.result import CalibrationResult

# Name, column prefix and goal. A pointwise interval has no simultaneous guarantee.
_BANDS = ("anytime band", "anytime_", 0.05), ("plain interval", "", None)
_STREAM_ROW_COUNT = 2000


def calibrate_bands(rng: np.random.Generator, run_count: int = 4000) -> Iterator[CalibrationResult]:
    """Yield the proportion of sequences in which each band excludes the true rate at any step."""
    for rate, step_count in (0.84, 200), (0.5, 1000), (0.02, 1000):
        outcomes = rng.random(run_count * step_count) < rate
        frame = pl.DataFrame({"run": np.arange(run_count).repeat(step_count), "outcome": outcomes})
        table = tb.track(frame, outcome="outcome", by="run", anytime=True).table
        for band_name, prefix, goal in _BANDS:
            is_covered = pl.lit(rate).is_between(f"{prefix}lower", f"{prefix}upper")
            error_count = table.filter(~is_covered, pl.col("step") > 0)["run"].n_unique()
            name = f"The {band_name} ever misses a rate of {rate:.0%} in {step_count:,} trials"
            yield CalibrationResult(name, "at most", goal, error_count / run_count, run_count)


def calibrate_threshold(
    rng: np.random.Generator, run_count: int = 500
) -> Iterator[CalibrationResult]:
    """Yield the proportion of streams that a verdict stops although the rate is the threshold."""
    for rate, group_count in (0.99, 1), (0.5, 1), (0.9, 5):
        error_count, groups = 0, np.arange(_STREAM_ROW_COUNT) % group_count
        for _ in range(run_count):
            frame = pl.DataFrame({"group": groups, "ok": rng.random(len(groups)) < rate})
            stream = io.StringIO(frame.write_csv())
            options = {"outcome": "ok", "by": "group", "every": _STREAM_ROW_COUNT}
            rows = tb.follow(stream, threshold=rate, stop_on=["above", "below"], **options)
            error_count += any(row["verdict"] != "undecided" for row in rows)
        name = f"`--follow` ever gives above or below at a true rate of {rate:.0%}, in "
        name += f"{_STREAM_ROW_COUNT:,} rows" + f" of {group_count} groups" * (group_count > 1)
        yield CalibrationResult(name, "at most", 0.05, error_count / run_count, run_count)
