"""Agreement of the power that `plan` predicts with the simulated power of `compare`."""

from collections.abc import Iterator

import numpy as np

import tallybayes as tb
from scripts.calibration.result import CalibrationResult
from scripts.calibration.sampling import TOTAL_COLUMNS, measure_power, sample_totals
from scripts.calibration.verbs.compare import DESIGNS, get_design_options


def measure_power_error(
    rng: np.random.Generator, run_count: int, rate: float, lift: float, arm_count: int, power: float
) -> float:
    """Return the simulated power at the planned sample size, minus the requested `power`."""
    trials = tb.plan(rate, lift=lift, arms=arm_count, power=power).trials
    return measure_power(rng, run_count, trials, rate, lift, arm_count) - power


def measure_design_power_error(
    rng: np.random.Generator, run_count: int, design: str, rate: float, **goal: float
) -> float:
    """Return the simulated power minus 80%, for the `goal` of `plan` under one design.

    `design` is "open", "horizon" or "final".
    """
    row = tb.plan(rate, **goal).table.row(0, named=True)
    prefix = "" if design == "open" else f"{design}_"
    trials = row.get(f"{prefix}trials", row["trials"])
    lift = row.get(f"{prefix}lift", row.get("lift", 0))
    rates = np.tile([rate, rate * (1 + lift)], (run_count, 1))
    verdicts = tb.compare(
        sample_totals(rng, ["run", "arm"], rates, trials),
        **TOTAL_COLUMNS,
        **get_design_options(design, trials),
        by="arm",
        within="run",
        margin=goal.get("margin"),
        correction="none",
    ).verdicts
    return (verdicts["verdict"] == ("different" if lift else "equivalent")).mean() - 0.8


def calibrate_planned_designs(
    rng: np.random.Generator, run_count: int = 5000
) -> Iterator[CalibrationResult]:
    """Yield the power error of each kind of goal under each design."""
    for parameter, value in ("lift", 0.2), ("trials", 2000), ("margin", 0.01):
        for design in DESIGNS:
            error = measure_design_power_error(rng, run_count, design, 0.05, **{parameter: value})
            name = f"`{parameter}={value}` at 5%, {design} design: power minus the requested 80%"
            yield CalibrationResult(name, "within", 0.03, error, run_count)


def calibrate_planned_power(
    rng: np.random.Generator, run_count: int = 10_000
) -> Iterator[CalibrationResult]:
    """Yield the power error for a typical, a negative and a rare-event lift."""
    for rate, lift, arm_count, power in (
        (0.05, 0.2, 2, 0.8),
        (0.4, -0.25, 4, 0.9),
        (1e-3, 1, 2, 0.5),
    ):
        error = measure_power_error(rng, run_count, rate, lift, arm_count, power)
        name = f"{lift:+.0%} on {rate:.1%}, {arm_count} arms: power minus the requested {power:.0%}"
        yield CalibrationResult(name, "within", 0.03, error, run_count)
