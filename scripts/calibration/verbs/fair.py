"""False positive rate of `fair` under repeated looks, and its power."""

from collections.abc import Iterator

import numpy as np

import tallybayes as tb
from scripts.calibration.result import CalibrationResult

_LOOK_COUNT = 300
_ROLLS_PER_FACE_PER_LOOK = 5


def _detect_bias(counts: np.ndarray) -> np.ndarray:
    """Return whether each row of `counts`, of shape (runs, faces), has the verdict `biased`."""
    verdicts = tb.fair(tb.Tally.from_counts(counts), correction="none").verdicts
    return (verdicts["verdict"] == "biased").to_numpy()


def simulate_fair_die(rng: np.random.Generator, run_count: int, face_count: int) -> float:
    """Return the proportion of fair dice that have the verdict `biased` at any look."""
    counts = np.zeros((run_count, face_count), dtype=np.int64)
    is_rejected = np.zeros(run_count, dtype=bool)
    probabilities = np.full(face_count, 1 / face_count)
    for _ in range(_LOOK_COUNT):
        counts += rng.multinomial(_ROLLS_PER_FACE_PER_LOOK * face_count, probabilities, run_count)
        is_rejected |= _detect_bias(counts)
    return is_rejected.mean()


def calibrate_fair_dice(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield the false positive rate for 2, 6 and 20 faces."""
    for face_count, die_name in (2, "coin"), (6, "d6"), (20, "d20"):
        name = f"Fair {die_name}, looked at {_LOOK_COUNT} times: ever `biased`"
        measured = simulate_fair_die(rng, run_count, face_count)
        yield CalibrationResult(name, "at most", 0.05, measured, run_count)


def calibrate_biased_d20(
    rng: np.random.Generator, run_count: int = 10_000
) -> Iterator[CalibrationResult]:
    """Yield the power for a d20 whose face probabilities all deviate by 10%."""
    counts = rng.multinomial(5000, np.tile([0.045, 0.055], 10), run_count)
    name = "d20 with each face 10% off, 5,000 rolls: `biased`"
    yield CalibrationResult(name, "at least", 0.9, _detect_bias(counts).mean(), run_count)


def calibrate_tolerance(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield how often a bias exactly at the tolerance of 10% has the verdict `fair` at any look."""
    for scenario, expected, trials_per_look in [
        ("Coin", [1, 1], 20),
        ("Coin", [1, 1], 500),
        ("d6", [1] * 6, 1000),
        ("1:100 split", [1, 100], 10_000),
        ("Event of 1 in 100,000", [1, 99_999], 10**7),
    ]:
        probabilities = np.divide(expected, sum(expected))
        probabilities[1:] *= (1 - 0.9 * probabilities[0]) / (1 - probabilities[0])
        probabilities[0] *= 0.9
        counts = rng.multinomial(trials_per_look, probabilities, (50, run_count)).cumsum(axis=0)
        tally = tb.Tally.from_counts(counts.reshape(-1, len(expected)))
        verdicts = tb.fair(tally, expected=expected, tolerance=0.1, correction="none").verdicts
        is_fair = (verdicts["verdict"] == "fair").to_numpy().reshape(-1, run_count)
        name = f"{scenario} off by the tolerance, 50 looks of {trials_per_look:,}: ever `fair`"
        yield CalibrationResult(name, "at most", 0.05, is_fair.any(axis=0).mean(), run_count)


def calibrate_many_groups(
    rng: np.random.Generator, run_count: int = 300
) -> Iterator[CalibrationResult]:
    """Yield how often any of 100 groups in one call has a false verdict at any of 30 looks."""
    for scenario, probabilities, expected, trials_per_look, false_verdict in [
        ("fair coins", [0.5, 0.5], [1, 1], 100, "biased"),
        ("fair d6s", [1 / 6] * 6, [1] * 6, 6, "biased"),
        ("correct 1:100 splits", [1 / 101, 100 / 101], [1, 100], 100, "biased"),
        ("coins off by the tolerance", [0.45, 0.55], [1, 1], 500, "fair"),
    ]:
        has_false_verdict = [
            any(
                false_verdict
                in tb.fair(tb.Tally.from_counts(counts), expected=expected).verdicts["verdict"]
                for counts in rng.multinomial(trials_per_look, probabilities, (30, 100)).cumsum(0)
            )
            for _ in range(run_count)
        ]
        name = f"100 {scenario}, 30 looks of {trials_per_look}: any ever `{false_verdict}`"
        yield CalibrationResult(name, "at most", 0.05, np.mean(has_false_verdict), run_count)
