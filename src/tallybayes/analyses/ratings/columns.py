"""Resolution of the columns that hold the players and the results of games."""

import re
from dataclasses import dataclass

from tallybayes.analyses.common.game_columns import OUTCOME_COLUMN_NAMES, PLAYER_COLUMN_NAMES
from tallybayes.data.labeled_rows import PairColumns, find_named_column
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import ColumnResolver
from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind

_TIE_COLUMN_NAMES = ("tie", "tied", "draw", "drawn", "is_tie", "is_draw")
_POINT_WORDS = frozenset({"score", "goals", "points", "pts", "winner"})
_RESULT_WORDS = _POINT_WORDS | {"win", "wins", "won", "result", "outcome", "is"}
_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")


@dataclass(frozen=True)
class GameColumnSelector:
    """The options `players`, `points` and `wins`. An omitted option is empty."""

    players: tuple[str, ...]
    points: tuple[str, ...]
    wins: tuple[str, ...]

    def select_columns(self, columns: ColumnResolver, read_options: ReadOptions) -> PairColumns:
        """Return the players with their outcome, points or wins, or a winner and a loser alone."""
        sources = {"outcome": read_options.outcome, "points": self.points, "wins": self.wins}
        if len(given := [name for name, value in sources.items() if value]) > 1:
            raise InputError(
                f"{given[0]} and {given[1]} both give the results. Omit one.", given[1]
            )
        notes: tuple[Note, ...] = ()
        if self.players:
            first, second = _resolve_column_pair(columns, self.players, "players")
        else:
            first, second = _infer_player_columns(columns)
            text = f"Took columns {format_labels([first, second])} as the players."
            notes = (Note(NoteKind.COLUMNS, text),)
        if self.wins:
            wins = _align_sides(_resolve_column_pair(columns, self.wins, "wins"), first, second)
            return PairColumns(first, second, count_columns=wins, notes=notes)
        if self.points:
            points = _resolve_column_pair(columns, self.points, "points")
            return PairColumns(first, second, _align_sides(points, first, second), notes=notes)
        if outcomes := columns.resolve_names(read_options.outcome, "outcome"):
            if len(outcomes) > 1:
                raise InputError(
                    f"outcome names {format_labels(outcomes)}, but a game has one result. "
                    "For two columns of goals, give points.",
                    "outcome",
                )
            return PairColumns(first, second, outcomes, notes=notes)
        names = _find_result_columns(columns, first, second)
        if names is None:
            names = (_select_unused_column(columns, (first, second), read_options),)
        if names:
            noun, role = ("column", "outcome") if len(names) == 1 else ("columns", "points")
            notes += (Note(NoteKind.COLUMNS, f"Took {noun} {format_labels(names)} as the {role}."),)
        return PairColumns(first, second, names, notes=notes)


def has_game_columns(columns: ColumnResolver) -> bool:
    """Return whether the names of `columns` identify two players and the result of a game."""
    players = _find_player_columns(columns)
    return players is not None and _find_result_columns(columns, *players) is not None


def is_winner_first(first: str, second: str) -> bool:
    """Return whether the player columns `first` and `second` hold the winner and the loser."""
    return "winner" in first.lower() and "loser" in second.lower()


def is_tie_column(name: str) -> bool:
    """Return whether the column `name` is a flag for a tie."""
    return find_named_column(ColumnResolver([name], name), _TIE_COLUMN_NAMES) is not None


def is_result_column(
    name: str, player: str, opponent: str, result_words: frozenset[str] = _RESULT_WORDS
) -> bool:
    """Return whether the column `name` holds the results of the player column `player`.

    The name must consist of `result_words` and words of `player`, of which one is not in
    `opponent`. So `away_win` belongs to `AwayTeam`, but `result_vs_away` does not.
    """
    words, player_words, opponent_words = map(_split_words, (name, player, opponent))
    other_words = words - player_words
    has_side = bool(words & player_words - opponent_words)
    return has_side and bool(other_words) and other_words <= result_words


def _split_words(name: str) -> set[str]:
    return {word.casefold() for word in _WORD_PATTERN.findall(name)}


def _align_sides(names: tuple[str, str], first: str, second: str) -> tuple[str, str]:
    """Return two result columns in the order of the players, if their names identify them."""
    if is_result_column(names[0], second, first) and is_result_column(names[1], first, second):
        return names[1], names[0]
    return names


def _find_result_columns(
    columns: ColumnResolver, first: str, second: str
) -> tuple[str, ...] | None:
    """Return an outcome, two columns of points, or no columns if `first` always wins."""
    is_decided = is_winner_first(first, second)
    if name := find_named_column(
        columns, _TIE_COLUMN_NAMES if is_decided else OUTCOME_COLUMN_NAMES
    ):
        return (name,)
    if is_decided:
        return ()
    first_points, second_points = (
        [name for name in columns.names if is_result_column(name, *players, _POINT_WORDS)]
        for players in ((first, second), (second, first))
    )
    if len(first_points) == len(second_points) == 1:
        return first_points[0], second_points[0]
    return None


def _resolve_column_pair(
    columns: ColumnResolver, names: tuple[str, ...], parameter: str
) -> tuple[str, str]:
    resolved = columns.resolve_names(names, parameter)
    if len(resolved) != 2:
        raise InputError(
            f"{parameter} must name two different columns, but names {format_labels(resolved)}.",
            parameter,
        )
    return resolved[0], resolved[1]


def _find_player_columns(columns: ColumnResolver) -> tuple[str, str] | None:
    for names in PLAYER_COLUMN_NAMES:
        first, second = (find_named_column(columns, [name]) for name in names)
        if first and second:
            return first, second
    return None


def _infer_player_columns(columns: ColumnResolver) -> tuple[str, str]:
    if players := _find_player_columns(columns):
        return players
    raise InputError(
        f"Cannot infer the two player columns of {columns.source_name}, whose columns are "
        f"{format_labels(columns.names, 20)}. Give players (--players first,second).",
        "players",
    )


def _select_unused_column(
    columns: ColumnResolver, players: tuple[str, str], read_options: ReadOptions
) -> str:
    used_columns = {*players, *columns.resolve_names(read_options.requested_columns)}
    unused_columns = [name for name in columns.names if name not in used_columns]
    if len(unused_columns) == 1:
        return unused_columns[0]
    raise InputError(
        f"Cannot infer the results in {columns.source_name}, whose columns are "
        f"{format_labels(columns.names, 20)}. Give outcome for one column of results, points for "
        "two columns of goals, or wins for two columns of totals.",
        "outcome",
    )
