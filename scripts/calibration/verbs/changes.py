"""False positive rate, power and localization accuracy of `changes`."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

import tallybayes as tb
from scripts.calibration.result import CalibrationResult
from scripts.calibration.sampling import TOTAL_COLUMNS, build_frame, sample_totals

_INDEPENDENT_RUNS = {"by": "run", "correction": "none"}
_START_TIME = datetime(2026, 1, 5)  # A Monday.


def _compute_detection_rate(result: tb.Decision) -> float:
    """Return the proportion of runs with the verdict `changed`."""
    return (result.verdicts["verdict"] == "changed").mean()


def _detect_in_outcomes(outcomes: np.ndarray) -> float:
    """Return the detection rate for `outcomes`, of shape (runs, steps)."""
    frame = build_frame(["run", "index"], outcome=outcomes)
    return _compute_detection_rate(tb.changes(frame, outcome="outcome", **_INDEPENDENT_RUNS))


def _analyze_totals(
    rng: np.random.Generator, rates: np.ndarray, trials: ArrayLike, unit: str = "days"
) -> tb.Decision:
    """Run `changes` on dated totals, one step per `unit`, for `rates` of shape (runs, steps)."""
    frame = sample_totals(rng, ["run", "step"], rates, trials)
    frame = frame.with_columns(time=_START_TIME + pl.duration(**{unit: "step"}))
    return tb.changes(frame, **TOTAL_COLUMNS, time="time", **_INDEPENDENT_RUNS)


def _sample_noise(
    rng: np.random.Generator, shape: tuple[int, int], autocorrelation: float
) -> np.ndarray:
    """Return stationary AR(1) multipliers with mean 1 and standard deviation 10%."""
    noise = rng.normal(size=shape)
    for step in range(1, shape[1]):
        noise[:, step] *= np.sqrt(1 - autocorrelation**2)
        noise[:, step] += autocorrelation * noise[:, step - 1]
    return 1 + 0.1 * noise


def calibrate_short_sequences(
    rng: np.random.Generator, run_count: int = 500
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate and the power on 200 single trials."""
    shape = run_count, 200
    for rate in 0.5, 0.8, 0.02:
        measured = _detect_in_outcomes(rng.random(shape) < rate)
        name = f"200 trials at a constant {rate:.0%}: `changed`"
        yield CalibrationResult(name, "at most", 0.03, measured, run_count)
    measured = _detect_in_outcomes(rng.choice(3, shape, p=[0.5, 0.3, 0.2]))
    name = "200 trials with 3 constant shares: `changed`"
    yield CalibrationResult(name, "at most", 0.03, measured, run_count)
    power = _detect_in_outcomes(rng.random(shape) < np.repeat([0.8, 0.5], 100))
    name = "80% falling to 50% after 100 of 200 trials: `changed`"
    yield CalibrationResult(name, "at least", 0.75, power, run_count)


def calibrate_daily_totals(
    rng: np.random.Generator, run_count: int = 500
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate and the power on overdispersed daily totals."""

    def simulate_days(
        trials: np.ndarray,
        rate_multipliers: ArrayLike = 1.0,
        beta_shapes: tuple[float, float] = (20, 180),  # Mean 10%, standard deviation 2%.
    ) -> float:
        rates = rng.beta(*beta_shapes, (run_count, trials.shape[-1])) * rate_multipliers
        return _compute_detection_rate(_analyze_totals(rng, rates, trials))

    false_positive_rates = {
        "14 days of 1,000": simulate_days(np.full(14, 1000)),
        "90 days of 1,000": simulate_days(np.full(90, 1000)),
        "90 days of very unequal size": simulate_days(
            rng.lognormal(6, 1, (run_count, 90)).astype(int)
        ),
        "60 days alternating between 5,000 and 50": simulate_days(np.tile([5000, 50], 30)),
        "365 days that grow from 50 to 20,000": simulate_days(
            np.geomspace(50, 20_000, 365).astype(int)
        ),
        "60 days with rates from Beta(0.5, 9.5)": simulate_days(
            np.full(60, 1000), beta_shapes=(0.5, 9.5)
        ),
    }
    for scenario, measured in false_positive_rates.items():
        name = f"Constant but overdispersed, {scenario}: `changed`"
        yield CalibrationResult(name, "at most", 0.05, measured, run_count)
    power = simulate_days(np.full(90, 1000), rate_multipliers=np.repeat([1, 1.3], 45))
    name = "90 overdispersed days of 1,000, a rise of 30% halfway: `changed`"
    yield CalibrationResult(name, "at least", 0.65, power, run_count)


def calibrate_autocorrelation(
    rng: np.random.Generator, run_count: int = 800
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate and the power for daily rates with AR(1) noise."""
    for day_count, trials, rate, autocorrelation, goal in [
        (84, 10_000, 0.05, 0.5, 0.05),
        (84, 1_000_000, 0.05, 0.5, 0.05),
        (84, 100, 0.3, 0.5, 0.05),
        (84, 1_000_000, 0.0001, 0.5, 0.05),
        (28, 10_000, 0.05, 0.5, 0.05),
        (28, 1_000_000, 0.05, 0.5, 0.05),
        (28, 10_000, 0.05, 0.8, None),
        (365, 10_000, 0.05, 0.7, 0.05),
    ]:
        rates = rate * _sample_noise(rng, (run_count, day_count), autocorrelation)
        name = (
            f"{day_count} steady days of {trials:,} at {100 * rate:g}%, noise of 10% with "
            f"autocorrelation {autocorrelation}: `changed`"
        )
        measured = _compute_detection_rate(_analyze_totals(rng, rates, trials))
        yield CalibrationResult(name, "at most", goal, measured, run_count)
    rates = 0.05 * _sample_noise(rng, (run_count, 84), 0.5) * np.repeat([1, 1.4], 42)
    power = _compute_detection_rate(_analyze_totals(rng, rates, 10_000))
    name = "84 days of 10,000 at 5% with that noise at 0.5, a rise of 40% halfway: `changed`"
    yield CalibrationResult(name, "at least", 0.9, power, run_count)


def calibrate_steady_intervals(
    rng: np.random.Generator, run_count: int = 500
) -> Iterator[CalibrationResult]:
    """Yield how often the interval of an undecided series covers its long-run rate."""
    for day_count, autocorrelation, goal in (
        (84, 0, 0.93),
        (84, 0.5, 0.9),
        (28, 0.5, None),
        (84, 0.8, None),
        (28, 0.8, None),
    ):
        rates = 0.05 * _sample_noise(rng, (run_count, day_count), autocorrelation)
        undecided = _analyze_totals(rng, rates, 10_000).table.filter(pl.len().over("run") == 1)
        coverage = undecided.select(pl.lit(0.05).is_between("lower", "upper").mean()).item()
        name = (
            f"{day_count} steady days of 10,000, noise of 10% with autocorrelation "
            f"{autocorrelation}: the interval of an `undecided` series covers the rate"
        )
        yield CalibrationResult(name, "at least", goal, coverage, run_count)


def calibrate_seasonality(
    rng: np.random.Generator, run_count: int = 300
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate and the power with a weekly or a daily pattern."""
    weekly = np.tile([1, 1, 1, 1, 1, 0.8, 0.8], 12)
    daily = 1 + 0.3 * np.sin(2 * np.pi * np.arange(240) / 24)
    for scenario, unit, trials, rates, rise in [
        ("84 days of 10,000 at 5%, weekends 20% lower", "days", 10_000, 0.05 * weekly, 0.05),
        ("84 days of 100 at 20%, weekends 20% lower", "days", 100, 0.2 * weekly, 0.3),
        ("84 days of 1,000,000 at 0.01%, weekends 20% lower", "days", 10**6, 1e-4 * weekly, 0.15),
        ("240 hours of 10,000 at 5%, a daily cycle of ±30%", "hours", 10_000, 0.05 * daily, 0.05),
    ]:
        for event, multiplier, goal_kind, goal in [
            ("no change", 1, "at most", 0.05),
            (f"a {rise:.0%} rise halfway", 1 + rise, "at least", 0.5),
        ]:
            run_rates = np.tile(rates * np.repeat([1, multiplier], len(rates) // 2), (run_count, 1))
            measured = _compute_detection_rate(_analyze_totals(rng, run_rates, trials, unit))
            name = f"{scenario}, {event}: `changed`"
            yield CalibrationResult(name, goal_kind, goal, measured, run_count)


def calibrate_outages(
    rng: np.random.Generator, run_count: int = 100
) -> Iterator[CalibrationResult]:
    """Yield how often a one-hour outage is a segment whose interval covers its rate."""
    for trials, has_noise, goal in [
        (100_000, True, 0.9),
        (1000, False, 0.9),
        (100, False, 0.9),
        (20, False, 0.85),
    ]:
        failure_rates = 0.0003 * rng.lognormal(0, 0.5 * has_noise, (run_count, 720))
        outage_indices = rng.integers(720, size=run_count)
        failure_rates[np.arange(run_count), outage_indices] = 0.6
        outages = _analyze_totals(rng, 1 - failure_rates, trials, "hours").table.filter(
            pl.col("start") == pl.lit(pl.Series(outage_indices + 1)).gather("run"),
            pl.col("end") == pl.col("start"),
            pl.lit(0.4).is_between("lower", "upper"),
        )
        name = (
            f"One hour at 40% among 720 {'noisy ' if has_noise else ''}hours of {trials:,} at "
            "99.97%: it is a segment, and its interval covers 40%"
        )
        yield CalibrationResult(name, "at least", goal, outages.height / run_count, run_count)


def _find_changed_groups(
    rng: np.random.Generator, rates: np.ndarray, trials: int, *, is_dated: bool
) -> np.ndarray:
    """Return whether each group is `changed` in one call, for `rates` of shape (groups, steps)."""
    frame = sample_totals(rng, ["group", "step"], rates, trials)
    if is_dated:
        frame = frame.with_columns(step=_START_TIME + pl.duration(days="step"))
    verdicts = tb.changes(frame, **TOTAL_COLUMNS, by="group", time="step").verdicts
    return (verdicts["verdict"] == "changed").to_numpy()


def calibrate_many_groups(
    rng: np.random.Generator, run_count: int = 50
) -> Iterator[CalibrationResult]:
    """Yield how often any of 100 constant groups in one call is `changed`."""

    def sample_noisy_rates(step_count: int, autocorrelation: float = 0.5) -> np.ndarray:
        return 0.05 * _sample_noise(rng, (100, step_count), autocorrelation)

    def sample_mixed_rates() -> np.ndarray:
        return np.where(np.arange(100)[:, None] < 20, sample_noisy_rates(28), 0.05)

    days = "days of 10,000"
    for scenario, trials, sample_rates in [
        ("100 trials at 80%", 1, lambda: np.full((100, 100), 0.8)),
        ("100 trials at 2%", 1, lambda: np.full((100, 100), 0.02)),
        ("8 overdispersed steps of 1,000", 1000, lambda: rng.beta(20, 180, (100, 8))),
        ("14 overdispersed steps of 1,000", 1000, lambda: rng.beta(20, 180, (100, 14))),
        ("60 overdispersed steps of 1,000", 1000, lambda: rng.beta(20, 180, (100, 60))),
        ("30 steps with rates from Beta(0.5, 9.5)", 1000, lambda: rng.beta(0.5, 9.5, (100, 30))),
        ("28 steps of 10,000 with autocorrelation 0.5", 10_000, lambda: sample_noisy_rates(28)),
        ("84 steps of 10,000 with autocorrelation 0.5", 10_000, lambda: sample_noisy_rates(84)),
        (f"28 {days} with autocorrelation 0.5", 10_000, lambda: sample_noisy_rates(28)),
        (f"28 {days} with autocorrelation 0.8", 10_000, lambda: sample_noisy_rates(28, 0.8)),
        (f"28 {days}, 20 with autocorrelated noise and 80 with none", 10_000, sample_mixed_rates),
    ]:
        has_change = [
            _find_changed_groups(rng, sample_rates(), trials, is_dated=days in scenario).any()
            for _ in range(run_count)
        ]
        name = f"100 constant groups of {scenario}: any `changed`"
        yield CalibrationResult(name, "at most", 0.05, np.mean(has_change), run_count)


def calibrate_power_in_groups(
    rng: np.random.Generator, run_count: int = 20
) -> Iterator[CalibrationResult]:
    """Yield the power among 100 groups, where one or all of them change."""
    for changed_count, event in (1, "one doubling halfway: it is"), (100, "all doubling: each is"):
        rates = np.full((100, 14), 0.05)
        rates[:changed_count, 7:] = 0.1
        is_found = [
            _find_changed_groups(rng, rates, 1000, is_dated=False)[:changed_count]
            for _ in range(run_count)
        ]
        name = f"100 groups of 14 steps of 1,000 at 5%, {event} `changed`"
        yield CalibrationResult(name, "at least", 0.5, np.mean(is_found), run_count)


def calibrate_localization(
    rng: np.random.Generator, run_count: int = 60
) -> Iterator[CalibrationResult]:
    """Yield the accuracy of the number and the locations of three change points in 1e6 trials."""
    has_three_changes, is_within_tolerance, is_covered = [], [], []
    for _ in range(run_count):
        changepoints = rng.integers(-100_000, 100_000, 3) + np.array([250_000, 500_000, 750_000])
        rates = np.repeat([0.3, 0.4, 0.3, 0.4], np.diff([0, *changepoints, 1_000_000]))
        segments = tb.changes(rng.random(len(rates)) < rates).table[1:]
        # Steps are 1-based, and `changepoints` are 0-based.
        start, lower, upper = segments["start", "start_lower", "start_upper"].to_numpy().T - 1
        nearest = abs(start - changepoints[:, None]).argmin(axis=1)
        has_three_changes.append(len(start) == 3)
        is_within_tolerance.append(abs(start[nearest] - changepoints) <= 500)
        is_covered.append((lower[nearest] <= changepoints) & (changepoints <= upper[nearest]))
    for event, goal, indicators in [
        ("exactly three are reported", 0.9, has_three_changes),
        ("located within 500 trials", 0.95, is_within_tolerance),
        ("the interval covers the change point", 0.9, is_covered),
    ]:
        name = f"A million trials with three changes between 30% and 40%: {event}"
        yield CalibrationResult(name, "at least", goal, np.mean(indicators), run_count)
