"""Error rates, interval coverage and power of `compare`, under each design.

The runs of a simulation are the partitions of one call, each judged alone.
"""

import bisect
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

import tallybayes as tb
from scripts.calibration.result import CalibrationResult
from scripts.calibration.sampling import (
    TOTAL_COLUMNS,
    build_frame,
    compute_coverage,
    measure_power,
    sample_informative_weights,
    sample_totals,
)

DESIGNS = "open", "horizon", "final"

_LOOK_COUNT = 50
_TRIALS_PER_LOOK = 1000
_TRIALS_PER_DAY = 2000
_ITEMS_PER_LOOK = 4
_EVENT = f"looked at {_LOOK_COUNT} times: ever `different`"
_IS_DIFFERENT = pl.col("verdict") == "different"
_DATE = (pl.lit(date(2026, 1, 1)) + pl.duration(days="day")).alias("day")
_SAMPLE_SIZES = {
    "5% of 10,000 per arm": (0.05, (10_000, 10_000)),
    "30% of 40 per arm": (0.3, (40, 40)),
    "0.05% of 10,000 per arm": (5e-4, (10_000, 10_000)),
    "2% of 200 against 20,000": (0.02, (200, 20_000)),
}
"""The rate and the arms' trials of typical, small, rare-event and 1:100 tests."""
SCORE_DISTRIBUTIONS = {
    "even stars": ([1, 2, 3, 4, 5], [0.1, 0.2, 0.4, 0.2, 0.1]),
    "skewed stars": ([1, 2, 3, 4, 5], [0.05, 0.03, 0.07, 0.2, 0.65]),
    "nearly all five stars": ([1, 2, 3, 4, 5], [0.01, 0.01, 0.03, 0.1, 0.85]),
    "net promoter scores": ([-100, 0, 100], [0.2, 0.3, 0.5]),
}
"""The scores and the probabilities of the categories."""
_CONTAINS_ZERO = pl.lit(0).is_between("decision_lower", "decision_upper")


def get_design_options(design: str, trials: int) -> dict[str, Any]:
    """Return the options of `compare` for one of `DESIGNS`, planned for `trials` per arm."""
    return {"open": {}, "horizon": {"horizon": trials}, "final": {"final": True}}[design]


def _compute_verdicts(frame: pl.DataFrame, **options: Any) -> pl.DataFrame:
    # No verdict or decision interval depends on the prior. A strong one makes the posterior
    # columns nearly normal, and so much faster to compute for small counts.
    defaults = {"by": "arm", "within": "run", "correction": "none", "prior": 1000}
    return tb.compare(frame, **TOTAL_COLUMNS | defaults | options).verdicts


def _compute_event_rate(
    looks: Iterable[pl.DataFrame], event: pl.Expr = _IS_DIFFERENT, **options: Any
) -> float:
    """Return the proportion of runs in which `event` holds for any arm in any frame of `looks`."""
    has_occurred = False
    for frame in looks:
        is_event = _compute_verdicts(frame, **options).select(event).to_numpy()
        has_occurred |= is_event.reshape(frame["run"].n_unique(), -1).any(axis=1)
    return float(np.mean(has_occurred))


def _sample_looks(
    rng: np.random.Generator, run_count: int, rates: ArrayLike, trials: ArrayLike, look_count: int
) -> Iterator[pl.DataFrame]:
    """Yield the cumulative totals at evenly spaced looks, which end at `trials` in each arm."""
    step_trials = np.asarray(trials) // look_count
    increments = rng.binomial(step_trials, rates, (look_count, run_count, len(step_trials)))
    for look, successes in enumerate(increments.cumsum(axis=0), start=1):
        yield build_frame(["run", "arm"], successes=successes, trials=step_trials * look)


def simulate_equal_arms(
    rng: np.random.Generator, run_count: int, arm_count: int, rate: float = 0.05
) -> float:
    """Return the false positive rate over all looks at `arm_count` arms with the same `rate`.

    Each contrast is tested at the level that the correction selects if none is rejected.
    """
    trials = [_TRIALS_PER_LOOK * _LOOK_COUNT] * arm_count
    looks = _sample_looks(rng, run_count, rate, trials, _LOOK_COUNT)
    return _compute_event_rate(looks, level=1 - 0.05 / (arm_count - 1))


def simulate_design(
    rng: np.random.Generator, run_count: int, design: str, rate: float, trials: tuple[int, int]
) -> float:
    """Return the false positive rate of a design: over 20 looks, or at one look if it is final."""
    looks = _sample_looks(rng, run_count, rate, trials, 1 if design == "final" else 20)
    return _compute_event_rate(looks, **get_design_options(design, min(trials)))


def simulate_ramped_allocation(
    rng: np.random.Generator, run_count: int, rate: float = 0.05, **options: Any
) -> float:
    """Return the false positive rate for two equal arms whose allocation is confounded with time.

    The second arm's allocation rises from 1% to 50% while both rates rise to `1.5 * rate`. The
    dates are in the column `day`.
    """
    allocation = np.linspace(0.01, 0.5, _LOOK_COUNT)
    treatment_trials = rng.binomial(_TRIALS_PER_DAY, allocation, (run_count, _LOOK_COUNT))
    trials = np.stack([_TRIALS_PER_DAY - treatment_trials, treatment_trials], axis=2)
    rates = rate * np.linspace(1, 1.5, _LOOK_COUNT)[:, None]
    frame = sample_totals(rng, ["run", "day", "arm"], rates, trials)
    looks = (frame.filter(pl.col("day") <= day).with_columns(_DATE) for day in range(_LOOK_COUNT))
    return _compute_event_rate(looks, **options)


def simulate_daily_noise(
    rng: np.random.Generator,
    run_count: int,
    rate: float = 0.05,
    trials: tuple[int, int] = (10_000, 10_000),
    has_dates: bool = True,
    has_day_numbers: bool = False,
    day_count: int = 28,
    **options: Any,
) -> float:
    """Return the false positive rate after `day_count` days on which each rate varies by 10%."""
    rates = rate * rng.gamma(100, 0.01, (run_count, day_count, 2))
    frame = sample_totals(rng, ["run", "day", "arm"], rates, np.array(trials))
    if not has_day_numbers:
        frame = frame.with_columns(_DATE) if has_dates else frame.drop("day")
    return _compute_event_rate([frame], **options)


def simulate_daily_looks(
    rng: np.random.Generator,
    run_count: int,
    noise: float = 0.1,
    day_count: int = 14,
    daily_trials: int = 10_000,
    max_size_ratio: float = 1,
    **options: Any,
) -> float:
    """Return the false positive rate of a look on every day from the second to `day_count`.

    `noise` is the coefficient of variation of each arm's daily rate. The median day has
    `daily_trials` per arm, and the largest up to `max_size_ratio` times as many as the smallest.
    """
    rates = 0.05 * rng.gamma(noise**-2, noise**2, (run_count, day_count, 2))
    trials = daily_trials * max_size_ratio ** rng.uniform(-0.5, 0.5, (run_count, day_count, 1))
    frame = sample_totals(rng, ["run", "day", "arm"], rates, trials.astype(np.int64))
    looks = (frame.filter(pl.col("day") < stop) for stop in range(2, day_count + 1))
    return _compute_event_rate(looks, time="day", **options)


def measure_dated_power(
    rng: np.random.Generator, run_count: int, design: str, trials: int, day_count: int
) -> float:
    """Return the power for 5% against 6% in `trials` per arm over days without overdispersion."""
    rates = np.broadcast_to([0.05, 0.06], (run_count, day_count, 2))
    frame = sample_totals(rng, ["run", "day", "arm"], rates, trials // day_count)
    return _compute_event_rate([frame.with_columns(_DATE)], **get_design_options(design, trials))


def simulate_repeated_users(
    rng: np.random.Generator,
    run_count: int,
    rate: float = 0.2,
    user_counts: tuple[int, int] = (300, 300),
    **options: Any,
) -> float:
    """Return the false positive rate on an event log with about nine rows per `user_id`."""
    arms = np.repeat([0, 1], user_counts)
    user_rates = rng.beta(2 * rate, 2 * (1 - rate), run_count * len(arms))
    users = np.arange(len(user_rates)).repeat(rng.geometric(1 / 9, len(user_rates)))
    columns = {"run": users // len(arms), "arm": arms[users % len(arms)], "user_id": users}
    frame = pl.DataFrame(columns | {"converted": rng.random(len(users)) < user_rates[users]})
    return _compute_event_rate([frame], outcome="converted", successes=None, trials=None, **options)


def simulate_paired_arms(
    rng: np.random.Generator,
    run_count: int,
    rate: float = 0.5,
    design: str = "open",
    trials_per_item: int = 10,
) -> float:
    """Return the false positive rate for two arms with equal mean rates but unequal item rates."""
    item_count = _ITEMS_PER_LOOK * _LOOK_COUNT
    item_logits = rng.normal(np.log(rate / (1 - rate)), 1.5, (run_count, item_count, 1))
    rates = 1 / (1 + np.exp(-rng.normal(item_logits, 1, (run_count, item_count, 2))))
    frame = sample_totals(rng, ["run", "item", "arm"], rates, trials_per_item)
    step = item_count if design == "final" else _ITEMS_PER_LOOK
    looks = (frame.filter(pl.col("item") < stop) for stop in range(step, item_count + 1, step))
    return _compute_event_rate(looks, pair="item", **get_design_options(design, item_count))


def measure_paired_coverage(rng: np.random.Generator, run_count: int, item_count: int) -> float:
    """Return the lesser coverage of the final design's intervals, for paired rates 55% and 70%."""
    outcomes = rng.choice(
        [[1, 1], [1, 0], [0, 1], [0, 0]], (run_count, item_count), p=[0.5, 0.05, 0.2, 0.25]
    )
    frame = build_frame(["run", "item", "arm"], successes=outcomes, trials=1)
    return _compute_coverage(_compute_verdicts(frame, pair="item", final=True), 0.55, 0.7)


def simulate_equal_segments(rng: np.random.Generator, run_count: int, design: str) -> float:
    """Return the proportion of runs in which any of 100 segments is `different` in 30 looks."""
    # Each run needs its own calls, because the correction spans all the partitions of a call.
    options = {"correction": "fdr", **get_design_options(design, 30_000)}
    look_count = 1 if design == "final" else 30
    rates = [
        _compute_event_rate(_sample_looks(rng, 100, 0.1, [30_000] * 2, look_count), **options)
        for _ in range(run_count)
    ]
    return float(np.mean(np.array(rates) > 0))


def simulate_difference_at_margin(
    rng: np.random.Generator, run_count: int, design: str, rate: float, trials: tuple[int, int]
) -> float:
    """Return the proportion of runs that are ever `equivalent` with the truth at the margin."""
    margin = 4 * np.sqrt(rate * (1 - rate) * sum(1 / count for count in trials))
    look_count = 1 if design == "final" else min(_LOOK_COUNT, *trials)
    looks = _sample_looks(rng, run_count, [rate + margin, rate], trials, look_count)
    options = get_design_options(design, min(trials))
    return _compute_event_rate(looks, pl.col("verdict") == "equivalent", margin=margin, **options)


def measure_coverage_at_stopping(rng: np.random.Generator, run_count: int, design: str) -> float:
    """Return the lesser coverage of the two intervals at the first `different`, for a 5% lift."""
    trials = 300_000 if design == "open" else 125_000
    looks = _sample_looks(rng, run_count, [0.05, 0.0525], [trials] * 2, _LOOK_COUNT)
    options = get_design_options(design, trials)
    rejections = pl.concat(
        _compute_verdicts(look, **options).filter(_IS_DIFFERENT) for look in looks
    )
    return _compute_coverage(rejections.unique("run", keep="first"), 0.05, 0.0525)


def measure_canary_coverage(rng: np.random.Generator, run_count: int, rate: float) -> float:
    """Return the coverage of the interval of `rate` in 100 trials, beside 0.01% of 100,000."""
    rates = np.tile([1e-4, rate], (run_count, 1))
    frame = sample_totals(rng, ["run", "arm"], rates, np.array([100_000, 100]))
    table = tb.compare(frame, **TOTAL_COLUMNS, by="arm", within="run").table.filter(arm=1)
    return table.select(pl.lit(rate).is_between("lower", "upper").mean()).item()


def _compute_coverage(verdicts: pl.DataFrame, baseline_rate: float, rate: float) -> float:
    """Return the lesser of the coverages of the difference and of the lift."""
    coverages = verdicts.select(
        difference=pl.lit(rate - baseline_rate).is_between("decision_lower", "decision_upper"),
        lift=pl.lit(rate / baseline_rate - 1).is_between(
            "decision_lift_lower", "decision_lift_upper"
        ),
    )
    return min(coverages.mean().row(0))


def simulate_difference_at_noninferiority_margin(
    rng: np.random.Generator, run_count: int, design: str
) -> float:
    """Return the proportion of runs that ever clear an error rate that is worse by the margin."""
    looks = _sample_looks(
        rng, run_count, [0.05, 0.06], [10_000] * 2, 1 if design == "final" else 20
    )
    is_cleared = pl.col("decision").is_in(["better", "equivalent", "noninferior"])
    options = get_design_options(design, 10_000)
    return _compute_event_rate(looks, is_cleared, margin=0.01, lower_is_better=True, **options)


def simulate_equal_metrics(rng: np.random.Generator, run_count: int) -> float:
    """Return the proportion of runs in which any step of an equal funnel is `different`.

    Each metric is tested at the level that the correction selects if none is rejected.
    """
    carts = rng.binomial(5000, 0.2, (run_count, 2))
    frame = build_frame(["run", "arm"], visit=5000, cart=carts, purchase=rng.binomial(carts, 0.3))
    options = {"funnel": ["visit", "cart", "purchase"], "successes": None, "trials": None}
    verdicts = _compute_verdicts(frame, final=True, level=1 - 0.05 / 3, **options)
    return verdicts.filter(_IS_DIFFERENT)["run"].n_unique() / run_count


def simulate_split(
    rng: np.random.Generator, run_count: int, proportion: float, units: int, look_count: int
) -> float:
    """Return the proportion of runs with a `mismatch` at some look, for an intended 1:1 split.

    A level of 0.1% needs more runs than calls can afford. The verdict is monotonic in the size of
    the larger arm, so `compare` is called only to find the smallest such size that it rejects.
    """
    step = units // look_count
    totals = step * np.arange(1, look_count + 1)
    critical_sizes = [_find_critical_arm_size(total) for total in totals.tolist()]
    sizes = rng.binomial(step, proportion, (run_count, look_count)).cumsum(axis=1)
    return float((np.maximum(sizes, totals - sizes) >= critical_sizes).any(axis=1).mean())


def _find_critical_arm_size(total: int) -> int:
    """Return the smallest size of the larger of two arms of `total` units that is a `mismatch`."""

    def is_mismatch(size: int) -> bool:
        counts = tb.Tally.from_trials([0, 0], [size, total - size])
        return tb.compare(counts, split="1:1").split_verdict == "mismatch"

    return bisect.bisect_left(range(total), True, lo=total // 2, key=is_mismatch)


def _build_category_frame(counts: ArrayLike) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Return a frame and the options of `compare`, for `counts` of runs × arms × categories."""
    options = {"outcome": "answer", "weight": "n", "successes": None, "trials": None}
    return build_frame(["run", "arm", "answer"], n=counts), options


def measure_score_coverage(
    rng: np.random.Generator, run_count: int, distribution: str, answer_count: int
) -> dict[str, float]:
    """Return the coverage of the mean score, and of the difference between two equal arms."""
    scores, probabilities = SCORE_DISTRIBUTIONS[distribution]
    frame, options = _build_category_frame(
        rng.multinomial(answer_count, probabilities, (run_count, 2))
    )
    options |= {"by": "arm", "within": "run", "correction": "none", "final": True}
    result = tb.compare(frame, scores=dict(enumerate(scores)), **options)
    is_covered = pl.lit(0).is_between("difference_lower", "difference_upper")
    return {
        "mean": compute_coverage(result.table, np.dot(scores, probabilities)),
        "difference": result.table.filter(arm=1).select(is_covered.mean()).item(),
        "decision": result.verdicts.select(_CONTAINS_ZERO.mean()).item(),
    }


def simulate_equal_proportions(
    rng: np.random.Generator, run_count: int, design: str, trials: int, **extra: Any
) -> float:
    """Return the false positive rate for two arms with the same five proportions."""
    look_count, probabilities = 1 if design == "final" else 10, [0.4, 0.3, 0.2, 0.09, 0.01]
    steps = rng.multinomial(trials // look_count, probabilities, (look_count, run_count, 2))
    frames, (options, *_) = zip(*map(_build_category_frame, steps.cumsum(axis=0)), strict=True)
    return _compute_event_rate(frames, **options, **extra, **get_design_options(design, trials))


def measure_weighted_coverage(rng: np.random.Generator, run_count: int) -> float:
    """Return the coverage of the difference if a fifth of each arm is oversampled fourfold."""
    is_oversampled = rng.random((run_count, 2, 200)) < 0.5
    outcomes = rng.random(is_oversampled.shape) < np.where(is_oversampled, 0.5, 0.3)
    frame = build_frame(["run", "arm", "row"], y=outcomes, w=np.where(is_oversampled, 0.25, 1))
    options = {"outcome": "y", "successes": None, "trials": None, "sample_weight": "w"}
    return _compute_event_rate([frame], _CONTAINS_ZERO, final=True, **options)


def simulate_informative_weights(rng: np.random.Generator, run_count: int) -> float:
    """Return the false positive rate of the final design if heavy rows succeed more often."""
    frame = sample_informative_weights(rng, ["run", "arm", "row"], (run_count, 2, 500), 0.1)
    options = {"outcome": "answer", "successes": None, "trials": None, "sample_weight": "weight"}
    return _compute_event_rate([frame], final=True, **options)


def measure_reduced_coverage(
    rng: np.random.Generator, run_count: int, reduce: str, role: str
) -> float:
    """Return the coverage of pass@5 or pass^3 on 50 tasks with uniform rates and 10 tries each."""
    frame = sample_totals(rng, ["run", "task", "arm"], rng.random((run_count, 50, 2)), 10)
    options = {"by": "arm", "within": "run", "reduce": reduce, role: "task"}
    table = tb.compare(frame, **TOTAL_COLUMNS, **options).table
    return compute_coverage(table, {"pass@5": 5 / 6, "pass^3": 1 / 4}[reduce])


def _make_error_result(name: str, measured: float, run_count: int) -> CalibrationResult:
    return CalibrationResult(name, "at most", 0.05, measured, run_count)


def calibrate_equal_arms(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate for two and for five arms."""
    for arm_count in 2, 5:
        measured = simulate_equal_arms(rng, run_count, arm_count)
        yield _make_error_result(f"{arm_count} equal arms, {_EVENT}", measured, run_count)


def calibrate_designs(
    rng: np.random.Generator, run_count: int = 10_000
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate of each design at each sample size."""
    for design in DESIGNS:
        for size_name, (rate, trials) in _SAMPLE_SIZES.items():
            count = run_count * 5 if design == "final" else run_count // 2
            measured = simulate_design(rng, count, design, rate, trials)
            name = f"Equal arms, {size_name}, {design} design: ever `different`"
            yield _make_error_result(name, measured, count)


def calibrate_ramp(rng: np.random.Generator, run_count: int = 500) -> Iterator[CalibrationResult]:
    """Yield the false positive rate of a ramped allocation, with `time` given, inferred and off."""
    name = "Equal arms, the split ramped from 1% to 50% while the rate drifts"
    for case, rate, time, goal in (
        ("given `time`", 0.05, "day", 0.05),
        ("with a date column", 0.05, None, 0.05),
        ("with a date column and a rate of 0.1%", 0.001, None, 0.05),
        ("with `time=False`", 0.05, False, None),
    ):
        measured = simulate_ramped_allocation(rng, run_count, rate, time=time)
        yield CalibrationResult(f"{name}, {case}, {_EVENT}", "at most", goal, measured, run_count)


def calibrate_daily_noise(
    rng: np.random.Generator, run_count: int = 4000
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate when each arm's daily rate varies independently."""
    for case, options in {
        "10,000 a day": {},
        "10,000 a day, no date column": {"has_dates": False},
        "10,000 a day, given `time`": {"time": "day"},
        "2,000 a day": {"trials": (2000, 2000)},
        "20 a day": {"trials": (20, 20)},
        "a rate of 0.05%": {"rate": 5e-4},
        "500 against 50,000 a day": {"trials": (500, 50_000)},
    }.items():
        name = f"Equal arms whose daily rates vary by 10% for 28 days, {case}: `different`"
        yield _make_error_result(name, simulate_daily_noise(rng, run_count, **options), run_count)
    for trials in 10_000, 1000, 400:
        measured = simulate_daily_noise(rng, 3 * run_count, trials=(trials, trials), final=True)
        name = f"The same at {trials:,} a day, final design: `different`"
        yield _make_error_result(name, measured, 3 * run_count)
    measured = simulate_daily_noise(rng, run_count, trials=(1000, 1000), horizon=28_000)
    name = "The same at 1,000 a day, at the horizon: `different`"
    yield _make_error_result(name, measured, run_count)
    segment_run_count = min(run_count, 1500)  # Keeps the table under the row limit for segments.
    measured = simulate_daily_noise(rng, segment_run_count, has_day_numbers=True)
    name = "The same at 10,000 a day, with day numbers as segments: `different`"
    yield _make_error_result(name, measured, segment_run_count)


def calibrate_short_tests(
    rng: np.random.Generator, run_count: int = 10_000
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate and the power when few days or rows measure the dispersion."""
    cases: dict[str, dict[str, Any]] = {
        **{
            f"{count} days, given `time`": {"day_count": count, "time": "day"}
            for count in (3, 5, 7)
        },
        **{f"{count} days, with a date column": {"day_count": count} for count in (2, 3)},
        "2 segments in the same mix": {"day_count": 2, "has_day_numbers": True},
        "2 rows per arm": {"day_count": 2, "has_dates": False},
    }
    for design, trials in ("open", 24_000), ("final", 8500):
        for case, options in cases.items():
            measured = simulate_daily_noise(rng, run_count, final=design == "final", **options)
            name = f"Equal arms whose rates vary by 10% over {case}, {design} design: `different`"
            yield _make_error_result(name, measured, run_count)
        for day_count in 2, 3, 7, 14, 28:
            power = measure_dated_power(rng, run_count // 4, design, trials, day_count)
            name = f"5% against 6%, {trials:,} per arm in {day_count} days, {design} design"
            yield CalibrationResult(f"{name}: `different`", "at least", None, power, run_count // 4)


def calibrate_daily_looks(
    rng: np.random.Generator, run_count: int = 10_000
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate of daily looks when each arm's daily rate varies."""
    cases: dict[str, dict[str, Any]] = {
        "5%, looked at on days 2 to 14": {"noise": 0.05},
        "10%, looked at on days 2 to 14": {},
        "30%, looked at on days 2 to 14": {"noise": 0.3},
        "30%, looked at on days 2 to 14, 1,000 a day": {"noise": 0.3, "daily_trials": 1000},
        "10%, looked at on days 2 to 28": {"day_count": 28},
        "10%, looked at on days 2 to 14, of up to tenfold size": {"max_size_ratio": 10},
        "10%, looked at on days 2 to 14, horizon design": {"horizon": 140_000},
    }
    for case, options in cases.items():
        name = f"Equal arms whose rates vary by {case}: ever `different`"
        yield _make_error_result(name, simulate_daily_looks(rng, run_count, **options), run_count)


def calibrate_repeated_users(
    rng: np.random.Generator, run_count: int = 500
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate on event logs with a column `user_id`."""
    for case, options in {
        "300 users per arm": {},
        "10 users per arm, final design": {"user_counts": (10, 10), "final": True},
        "300 users per arm at 0.5%, final design": {"rate": 0.005, "final": True},
        "30 users against 3,000 at 5%, final design": {
            "rate": 0.05,
            "user_counts": (30, 3000),
            "final": True,
        },
    }.items():
        measured = simulate_repeated_users(rng, run_count, **options)
        name = f"Equal arms, about nine rows per `user_id`, {case}: `different`"
        yield _make_error_result(name, measured, run_count)


def calibrate_paired_arms(
    rng: np.random.Generator, run_count: int = 300
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate and the coverage of paired comparisons."""
    name = f"Equal arms with `pair` and 10 trials per item, {_EVENT}"
    yield _make_error_result(name, simulate_paired_arms(rng, run_count), run_count)
    for design, count in ("horizon", 3 * run_count), ("final", 15 * run_count):
        measured = simulate_paired_arms(rng, count, design=design, trials_per_item=1)
        name = f"Equal arms with `pair` on 200 items, {design} design: ever `different`"
        yield _make_error_result(name, measured, count)
    for item_count in 15, 200:
        measured = measure_paired_coverage(rng, 10 * run_count, item_count)
        name = f"`pair` on {item_count} items, final design: the decision intervals hold the truth"
        yield CalibrationResult(name, "at least", 0.94, measured, 10 * run_count)


def calibrate_equal_segments(
    rng: np.random.Generator, run_count: int = 200
) -> Iterator[CalibrationResult]:
    """Yield the probability of any false discovery among 100 partitions."""
    measured = simulate_equal_segments(rng, run_count, "open")
    name = "100 equal segments with `within`, looked at 30 times: any `different`"
    yield _make_error_result(name, measured, run_count)


def calibrate_equivalence(
    rng: np.random.Generator, run_count: int = 1000
) -> Iterator[CalibrationResult]:
    """Yield the rate of a false `equivalent` for each design and sample size."""
    for design in DESIGNS:
        for size_name, (rate, trials) in _SAMPLE_SIZES.items():
            if design == "open" or rate == 0.05:
                measured = simulate_difference_at_margin(rng, run_count, design, rate, trials)
                name = f"The truth at the margin, {size_name}, {design} design: ever `equivalent`"
                yield _make_error_result(name, measured, run_count)


def calibrate_intervals(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield the coverage of the decision intervals at stopping, and of a small arm's rate."""
    for design in "open", "horizon":
        measured = measure_coverage_at_stopping(rng, run_count, design)
        name = f"A lift of 5%, {design} design: the intervals at the first `different` hold it"
        yield CalibrationResult(name, "at least", 0.9, measured, run_count)
    for rate in 0.005, 0.1:
        measured = measure_canary_coverage(rng, run_count, rate)
        name = f"{rate:.1%} of 100 beside 0.01% of 100,000: the rate's interval holds the truth"
        yield CalibrationResult(name, "at least", 0.92, measured, run_count)


def calibrate_power(
    rng: np.random.Generator, run_count: int = 10_000
) -> Iterator[CalibrationResult]:
    """Yield the power of each design to detect a lift of 20% on a rate of 5%."""
    power = measure_power(rng, run_count, trials=24_000, rate=0.05, lift=0.2)
    name = "5% against 6%, 24,000 trials per arm: `different`"
    yield CalibrationResult(name, "at least", 0.85, power, run_count)
    for design, trials in ("horizon", 8800), ("final", 8500):
        looks = _sample_looks(rng, 5 * run_count, [0.05, 0.06], [trials] * 2, 1)
        power = _compute_event_rate(looks, **get_design_options(design, trials))
        name = f"5% against 6%, {trials:,} trials per arm, {design} design: `different`"
        yield CalibrationResult(name, "at least", 0.8, power, 5 * run_count)


def calibrate_decisions(
    rng: np.random.Generator, run_count: int = 1000
) -> Iterator[CalibrationResult]:
    """Yield the rate of a false `noninferior`, and of a false discovery in a funnel."""
    for design in DESIGNS:
        measured = simulate_difference_at_noninferiority_margin(rng, run_count, design)
        name = f"Errors up by the margin, {design} design: ever `noninferior` or more favourable"
        yield _make_error_result(name, measured, run_count)
    name = "Equal arms in a funnel of three metrics, final design: any `different`"
    yield _make_error_result(name, simulate_equal_metrics(rng, 5 * run_count), 5 * run_count)


def calibrate_split(
    rng: np.random.Generator, run_count: int = 100_000
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate and the power of the split check."""
    measured = simulate_split(rng, run_count, 0.5, 100_000, _LOOK_COUNT)
    name = f"A true 1:1 split, looked at {_LOOK_COUNT} times: ever `mismatch`"
    yield CalibrationResult(name, "at most", 0.001, measured, run_count)
    measured = simulate_split(rng, run_count // 2, 0.49, 100_000, 2)
    name = "A 49:51 split of 100,000 units, intended as 1:1: `mismatch`"
    yield CalibrationResult(name, "at least", 0.9, measured, run_count // 2)


def calibrate_scores(
    rng: np.random.Generator, run_count: int = 10_000
) -> Iterator[CalibrationResult]:
    """Yield the coverage of the intervals of mean scores."""
    for distribution in SCORE_DISTRIBUTIONS:
        for answer_count in 30, 300:
            coverages = measure_score_coverage(rng, run_count, distribution, answer_count)
            for interval, measured in coverages.items():
                name = f"`scores`, {answer_count} {distribution}: the {interval} interval covers"
                yield CalibrationResult(name, "at least", 0.93, measured, run_count)


def calibrate_proportions(
    rng: np.random.Generator, run_count: int = 1000
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate for several categories."""
    for design, trials in ("open", 5000), ("horizon", 5000), ("final", 5000), ("final", 40):
        count = 5 * run_count if design == "final" else run_count
        measured = simulate_equal_proportions(rng, count, design, trials)
        name = f"Five equal proportions, {trials:,} per arm, {design} design: ever `different`"
        yield _make_error_result(name, measured, count)
    for design in "open", "horizon":
        measured = simulate_equal_proportions(rng, 2 * run_count, design, 100, scores=True)
        name = f"Equal `scores`, 100 per arm, {design} design: ever `different`"
        yield _make_error_result(name, measured, 2 * run_count)


def calibrate_units(rng: np.random.Generator, run_count: int = 2000) -> Iterator[CalibrationResult]:
    """Yield the coverage with `sample_weight` and with `reduce`."""
    name = "`sample_weight`, final design: the decision interval holds the truth"
    yield CalibrationResult(
        name, "at least", 0.93, measure_weighted_coverage(rng, run_count), run_count
    )
    name = "Equal arms with successes in proportion to `sample_weight`, final design: `different`"
    yield _make_error_result(name, simulate_informative_weights(rng, run_count), run_count)
    for reduce, role, count in ("pass@5", "cluster", run_count), ("pass^3", "pair", run_count // 4):
        measured = measure_reduced_coverage(rng, count, reduce, role)
        name = f"{reduce} on 50 tasks with `{role}`: the rate's interval holds the truth"
        yield CalibrationResult(name, "at least", 0.93, measured, count)
