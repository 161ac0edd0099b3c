"""Timings of peer implementations that several suites use."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import betaincinv
lazy from bayesian_testing.experiments import BinaryDataTest

from benchmarks.timing import Measurement, measure_command, measure_script, time_call

# Quantile functions are timed on this many evenly spaced rows, and the time is extrapolated.
_MAX_SAMPLE_SIZE = 100_000

_R_SCRIPT = """
shapes <- matrix(readBin(commandArgs(TRUE)[1], "double", 1e7), ncol = 2)
compute_bounds <- function() {
  c(qbeta(0.025, shapes[, 1], shapes[, 2]), qbeta(0.975, shapes[, 1], shapes[, 2]))
}
cat(min(replicate(3, system.time(compute_bounds())[["elapsed"]])))
"""


def _sample_shapes(alpha: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, float]:
    """Return evenly spaced shapes as a (2, sample size) array, and the extrapolation factor."""
    indices = np.linspace(0, len(alpha) - 1, min(len(alpha), _MAX_SAMPLE_SIZE)).astype(int)
    return np.array([alpha[indices], beta[indices]]), len(alpha) / len(indices)


def compute_scipy_interval(alpha: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the central 95% interval of Beta(alpha, beta), computed with `betaincinv`."""
    return betaincinv(alpha, beta, 0.025), betaincinv(alpha, beta, 0.975)


def time_scipy_interval(alpha: np.ndarray, beta: np.ndarray) -> float:
    """Return the seconds that SciPy takes for both interval bounds of every row."""
    shapes, scale = _sample_shapes(alpha, beta)
    return scale * time_call(lambda: compute_scipy_interval(*shapes), 2)


def time_r_interval(alpha: np.ndarray, beta: np.ndarray) -> float | None:
    """Return the seconds that R's `qbeta` takes, excluding start-up. None if R is not installed."""
    if not shutil.which("Rscript"):
        return None
    shapes, scale = _sample_shapes(alpha, beta)
    with tempfile.NamedTemporaryFile() as file:
        shapes.tofile(file.name)
        return scale * float(subprocess.check_output(["Rscript", "-e", _R_SCRIPT, file.name]))


def time_bayesian_testing(successes: Sequence[int], trials: Sequence[int]) -> float:
    """Return the seconds that bayesian-testing takes for one experiment, with default options."""

    def evaluate_experiment() -> object:
        experiment = BinaryDataTest()
        for arm, counts in enumerate(zip(trials, successes, strict=True)):
            experiment.add_variant_data_agg(str(arm), *counts)
        return experiment.evaluate()

    return time_call(evaluate_experiment)


def compare_with_pandas(
    name: str,
    command_arguments: Sequence[str | Path],
    script_arguments: Sequence[str | Path],
    *,
    repeat_count: int,
    peer_repeat_count: int,
    speedup_goal: float,
) -> Measurement:
    """Time a `tallybayes` command and an equivalent pandas script as whole processes.

    `script_arguments` starts with the script's source. The runs are interleaved, so that machine
    load affects both alike, and the fastest run of each is reported.
    """
    usages, peer_usages = [], []
    for repeat_index in range(repeat_count):
        usages.append(measure_command(*command_arguments))
        if repeat_index < peer_repeat_count:
            peer_usages.append(measure_script(*script_arguments))
    usage = min(usages)
    return Measurement(
        name,
        usage.seconds,
        "pandas and SciPy",
        min(peer_usages).seconds,
        speedup_goal=speedup_goal,
        peak_bytes=usage.peak_bytes,
    )
