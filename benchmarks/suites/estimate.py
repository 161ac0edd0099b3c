"""Benchmarks of `estimate`, including command start-up and inputs that exceed memory."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import tallybayes as tb
from benchmarks.datasets import create_temporary_csv, sample_group_totals
from benchmarks.peers import compare_with_pandas
from benchmarks.timing import Measurement, measure_command, measure_script, time_call

_GROUPED_OPTIONS = "--outcome", "result", "--by", "team"
_PANDAS_SCRIPT = """
import sys, pandas as pd
from scipy import stats
data = pd.read_csv(sys.argv[1])
table = (data.result == "win").groupby(data.team).agg(successes="sum", trials="size")
alpha, beta = 1 + table.successes, 1 + table.trials - table.successes
table["mean"] = alpha / (alpha + beta)
table["lower"], table["upper"] = stats.beta.interval(0.95, alpha, beta)
print(table)
"""
_DUCKDB_SETUP_SCRIPT = """
import duckdb
rows = duckdb.sql("select i % 3 as variant, i % 10 < 3 as won from range(1000000000) as t(i)")
"""
_DUCKDB_ESTIMATE_SCRIPT = """
import tallybayes as tb
assert tb.estimate(rows, outcome="won", by="variant").table["trials"].sum() == 10**9
"""
_DUCKDB_COUNT_SCRIPT = 'rows.aggregate("variant, won, count(*)").fetchall()'


def benchmark_counts(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `estimate` on data that is already counted."""
    totals = sample_group_totals(rng, 10**6)
    for name, function in {
        "a count literal": partial(tb.estimate, "168/200"),
        "a million groups": partial(tb.estimate, totals),
        "a million groups, `hdi`": partial(tb.estimate, totals, interval="hdi"),
    }.items():
        yield Measurement(f"`estimate`, {name}", time_call(function, 2))


def benchmark_clusters(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `estimate` with `cluster`."""
    items, trials = np.arange(10_000), rng.integers(10, 500, 10_000)
    successes = rng.binomial(trials, rng.beta(20, 56, len(trials)))
    frame = pl.DataFrame(
        {"item": items, "group": items // 10, "successes": successes, "trials": trials}
    )
    run_estimate = partial(
        tb.estimate, frame, successes="successes", trials="trials", cluster="item"
    )
    yield Measurement("`estimate`, 10,000 clusters", time_call(run_estimate))
    seconds = time_call(partial(run_estimate, by="group"))
    yield Measurement("`estimate`, 1,000 groups of 10 clusters", seconds)


def benchmark_startup(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time the command on a small file, where imports dominate, against a pandas script."""
    with create_temporary_csv(rng, 200, probabilities=[0.3, 0.7]) as path:
        yield compare_with_pandas(
            "`estimate --by`, 200 rows",
            ["estimate", path, *_GROUPED_OPTIONS],
            [_PANDAS_SCRIPT, path],
            repeat_count=9,
            peer_repeat_count=9,
            speedup_goal=2.5,
        )


def benchmark_large_csv(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time the command against a pandas script, and against linear scaling to a 2 GB file."""
    with create_temporary_csv(rng, 10**7, probabilities=[0.3, 0.7]) as path:
        baseline = compare_with_pandas(
            "`estimate --by`, CSV of 10 million rows",
            ["estimate", path, *_GROUPED_OPTIONS],
            [_PANDAS_SCRIPT, path],
            repeat_count=5,
            peer_repeat_count=3,
            speedup_goal=3.5,
        )
    yield baseline
    with create_temporary_csv(rng, 10**8, probabilities=[0.3, 0.7]) as path:
        usage = measure_command("estimate", path, *_GROUPED_OPTIONS, repeat_count=2)
    yield Measurement(
        "`estimate --by`, CSV of 100 million rows",
        usage.seconds,
        "ten times the run above",
        10 * baseline.seconds,
        peak_bytes=usage.peak_bytes,
    )


def benchmark_large_cardinality(rng: np.random.Generator) -> Iterator[Measurement]:
    """Measure the time and peak memory of the command with many groups or many categories."""
    with create_temporary_csv(rng, 10**7, group_count=10**6) as path:
        usage = measure_command("estimate", path, *_GROUPED_OPTIONS)
    name = "`estimate --by`, a million groups in a CSV of 10 million rows"
    yield Measurement(name, usage.seconds, peak_bytes=usage.peak_bytes)
    labels = [f"item{index}" for index in range(10_000)]
    with create_temporary_csv(rng, 10**7, outcome_labels=labels) as path:
        usage = measure_command("estimate", path, "--outcome", "result")
    name = "`estimate`, 10,000 categories in a CSV of 10 million rows"
    yield Measurement(name, usage.seconds, peak_bytes=usage.peak_bytes)


def benchmark_many_groups(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `threshold` on a million groups, and `cluster` on thousands."""
    for name, min_trials, max_trials in ("", 10, 500), (" with distinct counts", 10**5, 10**7):
        trials = rng.integers(min_trials, max_trials, 10**6)
        counts = tb.Tally.from_trials(rng.binomial(trials, rng.beta(20, 56, len(trials))), trials)
        yield Measurement(
            f"`estimate` with `threshold`, a million groups{name}",
            time_call(partial(tb.estimate, counts, threshold=0.25)),
            "the call without `threshold`",
            time_call(partial(tb.estimate, counts)),
        )
    users = rng.integers(0, 40_000, 200_000)
    is_success = rng.random(len(users)) < rng.beta(2, 5, 40_000)[users]
    frame = pl.DataFrame({"shop": users // 20, "user_id": users, "bought": is_success})
    yield Measurement(
        "`estimate` with `cluster`, 2,000 groups of 20 users",
        time_call(lambda: tb.estimate(frame, outcome="bought", by="shop", cluster="user_id")),
    )


def benchmark_large_duckdb_relation(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `estimate` on a DuckDB relation, against the same aggregation in DuckDB alone."""
    usage = measure_script(_DUCKDB_SETUP_SCRIPT + _DUCKDB_ESTIMATE_SCRIPT)
    yield Measurement(
        "`estimate`, a DuckDB relation of a billion rows",
        usage.seconds,
        "DuckDB's own count",
        measure_script(_DUCKDB_SETUP_SCRIPT + _DUCKDB_COUNT_SCRIPT).seconds,
        peak_bytes=usage.peak_bytes,
    )
