"""The false positive rate, power and interval coverage of `streaks`."""

from collections.abc import Iterator

import numpy as np

import tallybayes as tb
from scripts.calibration.result import CalibrationResult
from scripts.calibration.sampling import build_frame, compute_coverage


def _test_chains(
    rng: np.random.Generator,
    run_count: int,
    trials: int,
    after_success: float,
    after_failure: float,
) -> tb.Decision:
    """Return `streaks` of stationary Markov chains, each of which is judged alone."""
    hits = np.empty((run_count, trials), dtype=bool)
    rates = after_failure / (1 - after_success + after_failure)
    for index in range(trials):
        hits[:, index] = rng.random(run_count) < rates
        rates = np.where(hits[:, index], after_success, after_failure)
    frame = build_frame(["run", "trial"], hit=hits)
    return tb.streaks(frame, outcome="hit", by="run", correction="none")


def calibrate_independent_trials(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield how often independent trials get a verdict, or a `p_longest_run` of at most 5%."""
    for trials, rate in (20, 0.5), (200, 0.5), (200, 0.84), (2000, 0.02):
        result = _test_chains(rng, run_count, trials, rate, rate)
        measured = {
            "a verdict": (result.verdicts["verdict"] != "undecided").mean(),
            "`p_longest_run` ≤ 5%": (result.table["p_longest_run"] <= 0.05).mean(),
        }
        for event, proportion in measured.items():
            name = f"{trials:,} independent trials at {rate:.0%}: {event}"
            yield CalibrationResult(name, "at most", 0.05, proportion, run_count)


def calibrate_dependent_trials(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield the power of each verdict, and the coverage of the rate after a success."""
    for verdict, rates in ("streaky", (0.6, 0.4)), ("alternating", (0.4, 0.6)):
        result = _test_chains(rng, run_count, 500, *rates)
        setting = f"500 trials, {rates[0]:.0%} after a success and {rates[1]:.0%} after a failure"
        power = (result.verdicts["verdict"] == verdict).mean()
        yield CalibrationResult(f"{setting}: `{verdict}`", "at least", 0.8, power, run_count)
        bounds = result.table.select(lower="after_success_lower", upper="after_success_upper")
        name, coverage = f"{setting}: the interval covers", compute_coverage(bounds, rates[0])
        yield CalibrationResult(name, "at least", 0.93, coverage, run_count)
