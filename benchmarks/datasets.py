"""Synthetic inputs that several suites use."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

import tallybayes as tb

_BATCH_ROW_COUNT = 10**7


def sample_group_totals(rng: np.random.Generator, group_count: int) -> tb.Tally:
    """Return `group_count` groups of 1 to 299 trials at a rate of 0.2."""
    trials = rng.integers(1, 300, group_count)
    return tb.Tally.from_trials(rng.binomial(trials, 0.2), trials)


@contextmanager
def create_temporary_csv(
    rng: np.random.Generator,
    row_count: int,
    group_count: int = 3,
    outcome_labels: Sequence[str] = ("win", "loss"),
    probabilities: Sequence[float] | None = None,
) -> Iterator[Path]:
    """Yield the path of a CSV file with the columns `row`, `team` and `result`.

    The file is written in batches to bound memory, in a temporary directory of its own.
    `probabilities` of None makes the `outcome_labels` equally likely.
    """
    groups = "team" + pl.int_range(group_count, eager=True).cast(str)
    outcomes = pl.Series(outcome_labels)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input.csv")
        with path.open("wb") as file:
            for start in range(0, row_count, _BATCH_ROW_COUNT):
                size = min(_BATCH_ROW_COUNT, row_count - start)
                columns = {
                    "row": np.arange(start, start + size),
                    "team": groups.gather(rng.integers(0, group_count, size)),
                    "result": outcomes.gather(rng.choice(len(outcomes), size, p=probabilities)),
                }
                pl.DataFrame(columns).write_csv(file, include_header=start == 0)
        yield path
