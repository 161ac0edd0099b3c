"""Benchmarks of reading and counting: merges, and large logs against Polars' own group-bys."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import tallybayes as tb
from benchmarks.timing import Measurement, time_call

_ROW_COUNT = 10**7
_USER_COUNT = 10**6
_IRREGULAR_ROW_INTERVAL_BYTES = 2**20
_SUMS = pl.col("converted").sum(), pl.len()


@contextmanager
def _create_event_log(rng: np.random.Generator, *columns: str) -> Iterator[Path]:
    """Yield the path of a CSV file with `variant`, `converted` and the given other columns."""
    users = rng.integers(_USER_COUNT, size=_ROW_COUNT)
    microseconds = np.sort(rng.integers(30 * 86_400 * 10**6, size=_ROW_COUNT))
    frame = pl.DataFrame(
        {
            "user_id": users,
            "timestamp": np.datetime64("2026-03-01", "us") + microseconds,
            "variant": pl.Series(["A", "B"]).gather(users % 2),
            "converted": (rng.random(_ROW_COUNT) < 0.05).astype(np.int8),
        }
    )
    with tempfile.TemporaryDirectory() as directory:
        frame.select(*columns, "variant", "converted").write_csv(path := Path(directory, "log.csv"))
        yield path


def _time_query(query: pl.LazyFrame) -> float:
    return time_call(partial(query.collect, engine="streaming"))


def benchmark_merges(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time the sum of saved tallies that have the column `role` and distinct groups."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.csv") for index in range(1000)]
        for path in paths:
            groups = [f"shop {path.stem}-{shop}" for shop in range(20)]
            tb.Tally.from_counts(rng.integers(99, size=(20, 2)), ["b", "a"], groups).save(path)
        for count in 100, 1000:
            seconds = time_call(partial(tb.tally, paths[:count]), 1)
            yield Measurement(f"`tally` of {count:,} saved tallies", seconds)


def benchmark_layouts(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time the fixed cost of a small table, and the layouts that have their own reading rules."""
    row_count, steps = 10**6, {"viewed": 0.8, "clicked": 0.4, "converted": 0.1}
    draws, trials = rng.random(row_count), rng.integers(10, 100, row_count)
    frame = pl.DataFrame(
        {
            "variant": pl.Series(["A", "B"]).gather(rng.integers(2, size=row_count)),
            "shop": "shop" + pl.Series(rng.integers(10_000, size=row_count)).cast(pl.String),
            "item": "item" + pl.Series(rng.integers(20, size=row_count)).cast(pl.String),
            "orders": rng.binomial(trials, 0.2),
            "visits": trials,
            **{name: (draws < rate).astype(np.int8) for name, rate in steps.items()},
        }
    )
    count_log = partial(tb.tally, outcome="converted", by="variant")
    count_totals = partial(tb.tally, frame, successes="orders", trials="visits", by="variant")
    yield Measurement("`tally`, a frame of 200 rows", time_call(partial(count_log, frame[:200])))
    yield Measurement(
        "`tally`, 10,000 groups of 20 categories in a million rows",
        time_call(partial(tb.tally, frame, outcome="item", by="shop")),
    )
    yield Measurement(
        "`tally`, a million rows of totals",
        time_call(count_totals),
        'the call with `totals="keep"`',
        time_call(partial(count_totals, totals="keep")),
    )
    with tempfile.TemporaryDirectory() as directory:
        frame[:200].write_csv(path := Path(directory, "log.csv"))
        yield Measurement("`tally`, a CSV of 200 rows", time_call(partial(count_log, path)))
        frame.select("variant", *steps).write_csv(path)
        yield Measurement(
            "`tally`, a funnel of three steps in a CSV of a million rows",
            time_call(partial(tb.tally, path, funnel=list(steps), by="variant")),
            "one metric",
            time_call(partial(count_log, path)),
        )


def benchmark_large_irregular_rows(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time a CSV file in which every block has an irregular row, against the clean file."""
    with _create_event_log(rng, "user_id") as path:
        count_log = partial(tb.tally, path, outcome="converted", by="variant")
        peer_seconds, content = time_call(count_log), path.read_bytes()
        rows = {"a comment": b"# restart", "a short row": b"7,A", "a long row": b"7,A,0,,,,"}
        for name, row in rows.items():
            with path.open("wb") as file:
                for start in range(0, len(content), _IRREGULAR_ROW_INTERVAL_BYTES):
                    block = content[start : start + _IRREGULAR_ROW_INTERVAL_BYTES]
                    file.write(block.replace(b"\n", b"\n%b\n" % row, 1) if start else block)
            yield Measurement(
                f"`tally`, CSV of 10 million rows with {name} in every block",
                time_call(count_log),
                "the clean file",
                peer_seconds,
                speedup_goal=1 / 3,
            )


def benchmark_large_groups(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time verbs on a log against the group-bys that they need."""
    with _create_event_log(rng) as path:
        yield Measurement(
            "`compare`, two groups in a CSV of 10 million rows",
            time_call(partial(tb.compare, path, outcome="converted", by="variant")),
            "Polars' group-by",
            _time_query(pl.scan_csv(path).group_by("variant").agg(_SUMS)),
            speedup_goal=1 / 1.2,
        )
    with _create_event_log(rng, "user_id") as path:
        rows = pl.scan_csv(path)
        yield Measurement(
            "`estimate`, a million groups in a CSV of 10 million rows",
            time_call(partial(tb.estimate, path, outcome="converted", by="user_id")),
            "Polars' group-by and sort",
            _time_query(rows.group_by("user_id").agg(_SUMS).sort("user_id")),
            speedup_goal=1 / 1.3,
        )
        users = rows.group_by("variant", "user_id").agg(_SUMS)
        peer_seconds = _time_query(users.group_by("variant", "converted", "len").len("users"))
        for verb in tb.estimate, tb.compare:
            yield Measurement(
                f"`{verb.__name__}` with `cluster`, a million users in a CSV of 10 million rows",
                time_call(
                    partial(verb, path, outcome="converted", by="variant", cluster="user_id")
                ),
                "Polars' two group-bys",
                peer_seconds,
                speedup_goal=1 / 1.3,
            )


def benchmark_large_timestamps(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time verbs with `time` on distinct timestamps, against reading the file without it."""
    with _create_event_log(rng, "timestamp") as path:
        options = {"outcome": "converted", "by": "variant"}
        peer_seconds = time_call(partial(tb.tally, path, **options))
        for verb in tb.compare, tb.changes:
            yield Measurement(
                f"`{verb.__name__}` with `time`, CSV of 10 million distinct timestamps",
                time_call(partial(verb, path, time="timestamp", **options)),
                "`tally` without `time`",
                peer_seconds,
                speedup_goal=1 / 3,
            )
