"""The `ratings` verb: the strength of each player, adjusted for the opponents."""

from typing import Unpack

import numpy as np
import polars as pl

from tallybayes.analyses.common.tables import append_columns, repeat_rows
from tallybayes.analyses.ratings.columns import GameColumnSelector, is_winner_first
from tallybayes.analyses.ratings.leagues import League
from tallybayes.analyses.ratings.outcomes import count_results
from tallybayes.analyses.ratings.result import Ratings
from tallybayes.data.labeled_rows import LabeledRows, load_labeled_rows, reject_options
from tallybayes.data.model.categories import make_dropped_rows_notes
from tallybayes.data.options import DataInput, DataOptions, to_string_tuple
from tallybayes.errors import InputError
from tallybayes.notes import NoteKind
from tallybayes.numerics.bradley_terry.fit import fit_bradley_terry
from tallybayes.numerics.bradley_terry.likelihood import PairCounts
from tallybayes.typing import ColumnNames, FloatArray, IntArray
from tallybayes.validation import compute_tail_probability, validate_positive_number

MAX_PLAYERS = 50_000
_MIN_PRIOR, _MAX_PRIOR = 1e-6, 1e6


def ratings(
    data: DataInput,
    *,
    players: ColumnNames = None,
    points: ColumnNames = None,
    wins: ColumnNames = None,
    advantage: bool = False,
    half_life: float | None = None,
    prior: float | None = None,
    level: float = 0.95,
    **options: Unpack[DataOptions],
) -> Ratings:
    """How strong is each player, given whom they met?

    Example: tallybayes ratings games.csv --players home,away --outcome result

    The result of a game is `outcome`, `points` or `wins`. With `by`, each group is rated alone.

    Args:
        players: The two columns that name the players. Default: a known pair, such as model_a and
            model_b, HomeTeam and AwayTeam, or White and Black.
        points: The two columns with each player's goals or points in the game.
        wins: The two columns with each player's total wins against the other.
        advantage: Fits the edge of the first player, such as the home team or White.
        half_life: The number of later games, or of periods if period is given, after which a game
            has half its weight. Games are in the order of time, a date column, or the rows.
        prior: The standard deviation of the strengths, in log odds. Default: fitted.
        level: The probability of each interval.
    """
    tail = compute_tail_probability(level)
    half_life = None if half_life is None else validate_positive_number("half_life", half_life)
    if (
        prior is not None
        and not _MIN_PRIOR <= validate_positive_number("prior", prior) <= _MAX_PRIOR
    ):
        raise InputError(
            f"prior is {prior:g}, but must be from {_MIN_PRIOR:g} to {_MAX_PRIOR:g}.", "prior"
        )
    reject_options(options, ["success", "failure", "categories"], "the results of games")
    names = (() if value is None else to_string_tuple(value) for value in (players, points, wins))
    rows = load_labeled_rows(data, options, GameColumnSelector(*names), in_order=bool(half_life))
    if advantage and is_winner_first(rows.columns.first, rows.columns.second):
        raise InputError(
            "advantage cannot be fitted, because the first player is the winner of every game. "
            "Omit advantage.",
            "advantage",
        )

    results, notes = count_results(rows)
    is_self_play = rows.first_indices == rows.second_indices
    has_games = results.any(axis=0)
    self_play_count = int(rows.row_counts[is_self_play & has_games].sum())
    notes += make_dropped_rows_notes(self_play_count, "with the same player on both sides")
    cell_indices = np.flatnonzero(has_games & ~is_self_play)
    if not len(cell_indices):
        reason = " ".join(note.text for note in notes if note.kind == NoteKind.DROPPED_ROWS)
        raise InputError(f"There are no games between two players to rate. {reason}".strip())
    is_periodic = options.get("period") is not None
    leagues = [
        _fit_league(rows, results, indices, bool(advantage), half_life, is_periodic, prior)
        for indices in _split_by_group(rows, cell_indices)
    ]
    tables = (
        append_columns(
            repeat_rows(league.keys, len(league.players)), league.build_table(tail).get_columns()
        )
        for league in leagues
    )
    # The note on the shared labels would describe the players as outcome categories.
    notes += [note for note in rows.typed_notes if note.kind != NoteKind.CATEGORIES]
    return Ratings(
        table=pl.concat(tables, rechunk=True),
        by=tuple(rows.grouping.groups.columns),
        level=float(level),
        typed_notes=tuple(notes),
        sources=rows.source_paths,
        half_life=half_life,
        _leagues=tuple(leagues),
        _has_advantage=bool(advantage),
        _is_prior_fitted=prior is None,
        _is_periodic=is_periodic,
        _first_column=rows.columns.first,
        _case=rows.case,
    )


def _split_by_group(rows: LabeledRows, cell_indices: IntArray) -> list[IntArray]:
    """Return the `cell_indices` of each group that has any."""
    group_indices = rows.grouping.group_indices[cell_indices]
    order = np.argsort(group_indices, kind="stable")
    return np.split(cell_indices[order], np.flatnonzero(np.diff(group_indices[order])) + 1)


def _fit_league(
    rows: LabeledRows,
    results: FloatArray,
    cell_indices: IntArray,
    has_advantage: bool,
    half_life: float | None,
    is_periodic: bool,
    prior: float | None,
) -> League:
    """Fit the players of the cells at `cell_indices`, which belong to one group."""
    first, second = rows.first_indices[cell_indices], rows.second_indices[cell_indices]
    results = results.take(cell_indices, axis=1)
    games, label_count = results.sum(axis=0), len(rows.labels)
    game_counts = np.bincount(first, games, label_count) + np.bincount(second, games, label_count)
    label_indices = np.flatnonzero(game_counts)
    if len(label_indices) > MAX_PLAYERS:
        raise InputError(
            f"There are {len(label_indices):,} players, and the limit is {MAX_PLAYERS:,}. Select "
            "fewer games with where, or split them with by.",
            "players",
        )
    if half_life and rows.step_indices is not None:
        ages = _compute_ages(rows.step_indices[cell_indices], games, is_periodic)
        results = results * np.exp2(-ages / half_life)
    player_indices = (game_counts > 0).cumsum() - 1
    pairs = PairCounts.from_rows(
        len(label_indices), player_indices[first], player_indices[second], results, has_advantage
    )
    groups = rows.grouping.groups
    return League(
        keys=groups.slice(rows.grouping.group_indices[cell_indices[0]], 1)
        if groups.width
        else groups,
        players=pl.Series([rows.labels[index] for index in label_indices], dtype=pl.String),
        game_counts=game_counts[label_indices].astype(np.int64),
        component_indices=pairs.find_components(),
        fit=fit_bradley_terry(pairs, None if prior is None else float(prior)),
    )


def _compute_ages(step_indices: IntArray, games: FloatArray, is_periodic: bool) -> FloatArray:
    """Return the number of games, or of periods with games, that are later than each cell."""
    _, indices = np.unique(step_indices, return_inverse=True)
    step_sizes = np.bincount(indices, games)
    elapsed = np.arange(len(step_sizes), dtype=np.float64) if is_periodic else step_sizes.cumsum()
    return (elapsed[-1] - elapsed)[indices]
