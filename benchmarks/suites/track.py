"""Benchmarks of `track`, from the input to the complete table."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import tallybayes as tb
from benchmarks.datasets import create_temporary_csv
from benchmarks.peers import compare_with_pandas, time_r_interval, time_scipy_interval
from benchmarks.timing import Measurement, measure_command, measure_peak_memory, time_call

_PANDAS_SCRIPT = """
import sys, numpy as np, pandas as pd
from scipy.special import betaincinv
data = pd.read_csv(sys.argv[1], usecols=["result"])
successes, trials = (data.result == "win").cumsum(), np.arange(1, len(data) + 1)
alpha, beta = 1 + successes, 1 + trials - successes
pd.DataFrame({
    "step": trials, "outcome": data.result, "successes": successes, "trials": trials,
    "mle": successes / trials, "mean": alpha / (alpha + beta), "mode": successes / trials,
    "lower": betaincinv(alpha, beta, 0.025), "upper": betaincinv(alpha, beta, 0.975),
}).to_parquet(sys.argv[2])
"""


def _fill_columns(row_count: int, column_count: int = 7) -> list[np.ndarray]:
    """Allocate and fill as many columns as `track` returns: a lower bound on its time."""
    return [np.full(row_count, 0.5) for _ in range(column_count)]


def _time_interleaved(*functions: Callable[[], object]) -> list[float]:
    """Return each function's minimum time. Calls alternate, so machine load affects all alike."""
    timings = [[time_call(function) for function in functions] for _ in range(2)]
    return [min(durations) for durations in zip(*timings, strict=True)]


def benchmark_arrays(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `track` on boolean arrays, against the Beta quantiles of SciPy and R."""
    for size, rate, r_goal, scipy_goal in [
        (10**7, 0.3, 150, 250),
        (10**6, 1e-5, 100, 60),
        (10**4, 0.3, None, 15),
        (200, 0.84, None, 1),
    ]:
        outcomes = rng.random(size) < rate
        run_track = partial(tb.track, outcomes)
        seconds = time_call(run_track, 15)
        make_measurement = partial(
            Measurement,
            f"`track`, {size:,} trials at a rate of {rate:g}",
            peak_bytes=measure_peak_memory(run_track) if size > 10**5 else 0,
        )
        if size == 10**7:
            seconds, fill_seconds = _time_interleaved(run_track, partial(_fill_columns, size))
            yield make_measurement(
                seconds, "filling seven columns", fill_seconds, speedup_goal=1 / 1.4
            )
        alpha = 1.0 + np.append(0, np.cumsum(outcomes))
        beta = 2.0 + np.arange(size + 1) - alpha
        scipy_seconds = time_scipy_interval(alpha, beta)
        yield make_measurement(seconds, "SciPy", scipy_seconds, speedup_goal=scipy_goal)
        if r_goal:
            yield make_measurement(seconds, "R", time_r_interval(alpha, beta), speedup_goal=r_goal)


def benchmark_options(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `track` on a million trials with non-default options and inputs."""
    size = 10**6
    outcomes, rolls = rng.random(size) < 0.62, rng.integers(1, 7, size)
    frame = pl.DataFrame(
        {"team": rng.integers(0, 1000, size), "won": np.where(outcomes, "win", "loss")}
    )
    for name, data, options in [
        ("trials, prior 0.5, level 0.99", outcomes, {"prior": 0.5, "level": 0.99}),
        ("trials, `threshold`", outcomes, {"threshold": 0.6}),
        ("labels in 1,000 groups", frame, {"by": "team"}),
    ]:
        seconds = time_call(partial(tb.track, data, **options), 2)
        yield Measurement(f"`track`, a million {name}", seconds)
    variants = {"`anytime`": {"anytime": True}, "`half_life` 50": {"half_life": 50}}
    plain_seconds, *variant_seconds = _time_interleaved(
        *(partial(tb.track, outcomes, **options) for options in [{}, *variants.values()])
    )
    for variant, seconds in zip(variants, variant_seconds, strict=True):
        name = f"`track`, a million trials, {variant}"
        yield Measurement(name, seconds, "plain `track`", plain_seconds, speedup_goal=1 / 3)
    seconds, fill_seconds = _time_interleaved(
        partial(tb.track, rolls), partial(_fill_columns, 6 * size, 9)
    )
    name = "`track`, a million rolls of a die"
    yield Measurement(name, seconds, "filling nine columns", fill_seconds, speedup_goal=1 / 2.5)


def benchmark_follow(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `follow` on a backlog of rows, with a gate that is evaluated at every row."""
    with create_temporary_csv(rng, 10**6, probabilities=[0.3, 0.7]) as path:

        def follow_file() -> None:
            with path.open("rb") as stream:
                gate = {"threshold": 0.01, "stop_on": "below"}
                list(tb.follow(stream, outcome="result", every=1000, **gate))

        yield Measurement("`track --follow --fail-on`, a million rows", time_call(follow_file, 2))


def benchmark_plot(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time saving the trajectory plot of a long sequence as a PNG file."""
    result = tb.track(rng.random(10**7) < 0.3)
    with tempfile.TemporaryDirectory() as directory:
        seconds = time_call(partial(result.save_plot, Path(directory, "plot.png"), "trajectory"), 2)
    yield Measurement("The figure of 10 million steps", seconds)


def benchmark_large_parquet_output(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time the command from CSV to Parquet, against a pandas script."""
    with create_temporary_csv(rng, 10**7, probabilities=[0.3, 0.7]) as path:
        output_path = path.with_name("output.parquet")
        yield compare_with_pandas(
            "`track`, 10 million rows to Parquet",
            ["track", path, "--outcome", "result", "--output", output_path],
            [_PANDAS_SCRIPT, path, output_path],
            repeat_count=3,
            peer_repeat_count=1,
            speedup_goal=10,
        )


def benchmark_large_csv(rng: np.random.Generator) -> Iterator[Measurement]:
    """Measure the time and peak memory of the command on a 2 GB file."""
    with create_temporary_csv(rng, 10**8) as path:
        usage = measure_command("track", path, "--outcome", "result", "--every", "100000")
    name = "`track --every 100000`, CSV of 100 million rows"
    yield Measurement(name, usage.seconds, peak_bytes=usage.peak_bytes)
