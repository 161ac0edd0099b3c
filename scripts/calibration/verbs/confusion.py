"""Interval coverage of the metrics of `confusion`, and the bias of their means."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import tallybayes as tb
from scripts.calibration.result import CalibrationResult
from scripts.calibration.sampling import compute_coverage

# Classes, predictions per class, and whether the class sizes are fixed, or random and unequal.
_SETTINGS = ((2, 50, False), (10, 20, False), (10, 20, True), (1000, 10, False), (1000, 10, True))
_MAX_PREDICTIONS_PER_CALL = 500_000


def _sample_predictions(
    rng: np.random.Generator, run_count: int, class_count: int, class_size: int, is_balanced: bool
) -> tuple[pl.DataFrame, dict[str, np.ndarray]]:
    """Return predictions, and the true metrics as runs × classes or runs × 1.

    Half of a class's errors go to the next class, and half are uniform over the other classes.
    """
    prevalences = np.ones(class_count) if is_balanced else np.linspace(1, 3, class_count)
    prevalences /= prevalences.sum()
    recalls = rng.uniform(0.55, 0.98, (run_count, class_count))
    shape = run_count, class_count * class_size
    actual = rng.choice(class_count, shape, p=prevalences)
    if is_balanced:
        actual = np.broadcast_to(np.arange(class_count).repeat(class_size), shape)
    offsets = np.where(rng.random(shape) < 0.5, 1, rng.integers(1, class_count, shape))
    is_error = rng.random(shape) > np.take_along_axis(recalls, actual, axis=1)
    frame = pl.DataFrame(
        {
            "run": np.arange(run_count).repeat(shape[1]),
            "actual": actual.ravel(),
            "predicted": ((actual + is_error * offsets) % class_count).ravel(),
        }
    )
    correct, missed = prevalences * recalls, prevalences * (1 - recalls)
    uniform_errors = (missed.sum(axis=1, keepdims=True) - missed) / (class_count - 1)
    predicted = correct + (np.roll(missed, 1, axis=1) + uniform_errors) / 2
    f1 = 2 * correct / (prevalences + predicted)
    return frame, {
        "accuracy": correct.sum(axis=1, keepdims=True),
        "macro_f1": f1.mean(axis=1, keepdims=True),
        "precision": correct / predicted,
        "recall": recalls,
        "f1": f1,
    }


def calibrate_intervals(
    rng: np.random.Generator, run_count: int = 2000
) -> Iterator[CalibrationResult]:
    """Yield each metric's coverage and, for 1,000 classes at fewer runs, the bias of its mean."""
    for class_count, class_size, is_balanced in _SETTINGS:
        setting_run_count = run_count if class_count < 1000 else run_count // 5
        batch_size = min(_MAX_PREDICTIONS_PER_CALL // (class_count * class_size), setting_run_count)
        tables = []
        for _ in range(batch_count := setting_run_count // batch_size):
            frame, true_metrics = _sample_predictions(
                rng, batch_size, class_count, class_size, is_balanced
            )
            table = tb.confusion(frame, by="run").table
            for metric, values in true_metrics.items():
                rows = table.filter(metric=metric)
                true_values = values[rows["run"], rows["category"].cast(int).fill_null(0)]
                tables.append(rows.with_columns(true_value=true_values))
        table, total_runs = pl.concat(tables), batch_count * batch_size
        sizes = "exactly" if is_balanced else "on average"
        setting = f"{class_count:,} classes of {sizes} {class_size}"
        for (metric,), rows in table.group_by("metric", maintain_order=True):
            coverage = compute_coverage(rows, rows["true_value"].to_numpy())
            name = f"{setting}: the interval covers `{metric}`"
            yield CalibrationResult(name, "at least", 0.92, coverage, total_runs)
            if class_count == 1000:
                # Fixed class sizes raise the observed precision p by p(1 - p) recall / size.
                max_bias = 0.015 if is_balanced and metric == "precision" else 0.01
                bias = (rows["mean"] - rows["true_value"]).mean()
                name = f"{setting}: bias of `{metric}`"
                yield CalibrationResult(name, "within", max_bias, bias, total_runs)
