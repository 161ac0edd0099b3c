"""Coverage of the intervals of `ratings`: of the ratings, the ranks and the advantage."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import expit

import tallybayes as tb
from scripts.calibration.result import CalibrationResult
from scripts.calibration.sampling import build_frame, compute_coverage

_ADVANTAGE = 0.3
# Players, games, the standard deviation of the strengths, and the tie rate of equal players.
_SETTINGS = (
    (4, 40, 1.0, 0.0),
    (10, 300, 0.1, 0.0),
    (10, 300, 2.0, 0.0),
    (20, 380, 0.6, 0.0),
    (20, 380, 0.6, 0.3),
    (20, 380, 0.6, 0.7),
    (50, 250, 1.0, 0.0),
)


def sample_games(
    rng: np.random.Generator,
    strengths: np.ndarray,
    game_count: int,
    tie_rate: float,
    decisive_player_count: int = 0,
) -> pl.DataFrame:
    """Return games between random opponents, for `strengths` of shape (runs, players).

    The first `decisive_player_count` players never tie.
    """
    run_count, player_count = strengths.shape
    first = np.broadcast_to(np.arange(game_count) % player_count, (run_count, game_count))
    second = (first + rng.integers(1, player_count, first.shape)) % player_count
    runs = np.arange(run_count)[:, None]
    expected = expit(strengths[runs, first] - strengths[runs, second] + _ADVANTAGE)
    p_tie, uniforms = 2 * tie_rate * np.minimum(expected, 1 - expected), rng.random(first.shape)
    p_tie *= np.minimum(first, second) >= decisive_player_count
    scores = np.mean([uniforms < expected - p_tie / 2, uniforms < expected + p_tie / 2], axis=0)
    return build_frame(["run", "game"], first=first, second=second, result=scores)


def _sample_strengths(
    rng: np.random.Generator, run_count: int, player_count: int, scale: float
) -> np.ndarray:
    strengths = rng.normal(0, scale, (run_count, player_count))
    return strengths - strengths.mean(axis=1, keepdims=True)


def _convert_to_ratings(strengths: np.ndarray) -> np.ndarray:
    return 1500 + 400 / np.log(10) * strengths


def measure_decisive_player_coverage(rng: np.random.Generator, run_count: int) -> float:
    """Return the coverage for a player who never ties, among 19 with a tie rate of 70%."""
    strengths = _sample_strengths(rng, run_count, 20, 0.6)
    games = sample_games(rng, strengths, 1000, 0.7, decisive_player_count=1)
    table = tb.ratings(games, by="run", advantage=True).table
    rows = table.filter(pl.col("player").cast(int) == 0).sort("run")
    return compute_coverage(rows, _convert_to_ratings(strengths[:, 0]))


def calibrate_unequal_tie_rates(
    rng: np.random.Generator, run_count: int = 1000
) -> Iterator[CalibrationResult]:
    """Yield the coverage of the rating of a player whose scores vary more than the others'."""
    name = "20 players, 1,000 games, 70% ties: the interval covers a player who never ties"
    coverage = measure_decisive_player_coverage(rng, run_count)
    yield CalibrationResult(name, "at least", 0.93, coverage, run_count)


def calibrate_intervals(
    rng: np.random.Generator, run_count: int = 500
) -> Iterator[CalibrationResult]:
    """Yield the coverage of the true ratings and ranks, and over all settings of the advantage."""
    advantage_coverages = []
    for player_count, game_count, scale, tie_rate in _SETTINGS:
        strengths = _sample_strengths(rng, run_count, player_count, scale)
        games = sample_games(rng, strengths, game_count, tie_rate)
        result = tb.ratings(games, by="run", advantage=True)
        table = result.table.sort("run", pl.col("player").cast(int))
        ranks = (-strengths).argsort(axis=1).argsort(axis=1) + 1
        coverages = {
            "rating": compute_coverage(table, _convert_to_ratings(strengths.ravel())),
            "rank": compute_coverage(
                table.select(lower="rank_lower", upper="rank_upper"), ranks.ravel()
            ),
        }
        setting = f"{player_count} players, {game_count} games, σ = {scale:g}, {tie_rate:.0%} ties"
        for quantity, coverage in coverages.items():
            name = f"{setting}: the interval covers the {quantity}"
            yield CalibrationResult(name, "at least", 0.93, coverage, run_count)
        bounds = result.fits.select(lower="advantage_lower", upper="advantage_upper")
        advantage_coverages.append(compute_coverage(bounds, _ADVANTAGE))
    name, coverage = "The interval covers the advantage", float(np.mean(advantage_coverages))
    yield CalibrationResult(name, "at least", 0.93, coverage, run_count * len(_SETTINGS))
