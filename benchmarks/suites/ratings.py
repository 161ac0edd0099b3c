"""Benchmarks of `ratings`.

arena-rank pins a NumPy that has no build for this Python. It is timed only if the environment
variable ARENA_RANK_PYTHON names an interpreter that has it installed.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
lazy import evalica

import tallybayes as tb
from benchmarks.timing import Measurement, measure_command, time_call
from scripts.calibration.verbs.ratings import sample_games

_ARENA_RANK_SCRIPT = """
import sys, time, numpy, pandas
from arena_rank.models.bradley_terry import BradleyTerry
from arena_rank.utils.data_utils import PairDataset
votes = pandas.read_csv(sys.argv[1])
start = time.perf_counter()
dataset = PairDataset.from_pandas(votes)
results = BradleyTerry(n_competitors=len(dataset.competitors)).compute_ratings_and_cis(dataset)
numpy.asarray(results["rating_lower"])
print(time.perf_counter() - start)
"""


def _sample_votes(rng: np.random.Generator, player_count: int) -> pl.DataFrame:
    """Return a million votes in the arena's format."""
    games = sample_games(rng, rng.normal(0, 0.6, (1, player_count)), 1_000_000, tie_rate=0.3)
    return games.select(
        model_a=pl.format("model-{}", "first"),
        model_b=pl.format("model-{}", "second"),
        winner=pl.col("result").replace_strict({1.0: "model_a", 0.5: "tie", 0.0: "model_b"}),
    )


def benchmark_arena_votes(rng: np.random.Generator) -> Iterator[Measurement]:
    """Time `ratings` with its intervals, beside evalica's point estimate and arena-rank."""
    name, votes = "`ratings`, a million votes among 200 players", _sample_votes(rng, 200)
    seconds, frame = time_call(partial(tb.ratings, votes)), votes.to_pandas()
    winner = evalica.Winner
    winners = frame["winner"].map({"model_a": winner.X, "model_b": winner.Y, "tie": winner.Draw})
    fit_peer = partial(evalica.bradley_terry, frame["model_a"], frame["model_b"], winners)
    yield Measurement(name, seconds, "evalica, no intervals", time_call(fit_peer), speedup_goal=1)
    if python := os.environ.get("ARENA_RANK_PYTHON"):
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            votes.write_csv(file.name)
            output = subprocess.check_output([python, "-c", _ARENA_RANK_SCRIPT, file.name])
        yield Measurement(name, seconds, "arena-rank", float(output.split()[-1]), speedup_goal=20)


def benchmark_many_players(rng: np.random.Generator) -> Iterator[Measurement]:
    """Measure the command's time and memory with the sparse solver."""
    with tempfile.TemporaryDirectory() as directory:
        _sample_votes(rng, 20_000).write_parquet(path := Path(directory) / "votes.parquet")
        usage = measure_command("ratings", path)
    name = "`tallybayes ratings`, a million votes among 20,000 players"
    yield Measurement(name, usage.seconds, peak_bytes=usage.peak_bytes)
