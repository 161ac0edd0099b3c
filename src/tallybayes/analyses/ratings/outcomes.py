"""Conversion of outcomes, points or totals to the first player's wins, ties and losses."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from tallybayes.analyses.ratings.columns import is_result_column, is_tie_column, is_winner_first
from tallybayes.data.labeled_rows import LabeledRows, PairColumns, factorize_labels
from tallybayes.data.model.categories import make_dropped_rows_notes
from tallybayes.data.parsing.columns import normalize_column_name
from tallybayes.data.parsing.labels import (
    compute_merge_keys,
    compute_missing_label_mask,
    normalize_label_series,
    sort_naturally,
)
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.typing import FloatArray, IntArray

_TIE_PATTERN = (
    r"^(?:tied?|drawn?|drew|equal|=|引き?分け?|(?:tie[ _(-]*)?both[ _-]?(?:bad|good)\)?)$"
)
_UNFINISHED_GAME = "*"
_HOME_SCORES = {"h": 1, "d": 0.5, "a": 0}
# NFKC turns ½ into 1⁄2, whose fraction slash is then replaced.
_CHESS_SCORES = {"1-0": 1, "1/2-1/2": 0.5, "0.5-0.5": 0.5, "0-1": 0}
_POINT_SCORES = {"1": 1, "0.5": 0.5, "0.50": 0.5, ".5": 0.5, "0,5": 0.5, "1/2": 0.5, "0": 0}
_BOOLEAN_SCORES = {"true": 1, "false": 0}
_SIGN_SCORES = {"1": 1, "+1": 1, "0": 0.5, "-1": 0}
_TIE_FLAG_SCORES = {"1": 0.5, "true": 0.5, "yes": 0.5, "0": 1, "false": 1, "no": 1}
_RESULT_SCORES = np.array([[1], [0.5], [0]])


def count_results(rows: LabeledRows) -> tuple[FloatArray, list[Note]]:
    """Return the first player's [wins, ties, losses] × cells, and notes on how they were read."""
    counts = rows.counts.T.astype(np.float64)
    if rows.columns.count_columns:
        return np.array([counts[0], np.zeros(counts.shape[1]), counts[1]]), []
    notes: list[Note] = []
    if len(rows.values) == 2:
        scores = (np.sign(_parse_points(rows.values[0]) - _parse_points(rows.values[1])) + 1) / 2
    elif rows.values:
        scores, notes = _decode_outcomes(rows)
    else:
        scores = np.ones(counts.shape[1])
    notes += make_dropped_rows_notes(int(rows.row_counts[np.isnan(scores)].sum()), "with no result")
    return (scores == _RESULT_SCORES) * counts, notes


def _parse_points(column: pl.Series) -> FloatArray:
    """Return the numbers in `column`, with NaN for a missing value."""
    labels, indices = factorize_labels(column)
    is_missing = compute_missing_label_mask(labels)
    keys = normalize_label_series(labels).str.replace("−", "-")
    numbers = keys.cast(pl.Float64, strict=False)
    if len(invalid := labels.filter(~(is_missing | numbers.is_finite().fill_null(False)))):
        raise InputError(
            f"Column {quote_label(column.name)} must hold numbers of points, but has "
            f"{format_labels(invalid.sort())}. Correct these cells, or leave them empty.",
            "points",
        )
    return numbers.to_numpy()[indices]


def _decode_outcomes(rows: LabeledRows) -> tuple[FloatArray, list[Note]]:
    """Return the first player's score in each cell, by the first notation that fits all cells."""
    labels, indices = factorize_labels(rows.values[0])
    keys = _compute_outcome_keys(labels)
    is_missing = (compute_missing_label_mask(labels) | (keys == _UNFINISHED_GAME)).to_numpy()
    is_tie = keys.str.contains(_TIE_PATTERN).to_numpy()

    winner_scores = _match_winners(rows, labels, indices)
    is_named = ~np.isnan(winner_scores)
    winner_scores[is_tie[indices] & ~is_named] = 0.5
    is_invalid = np.isnan(winner_scores) & ~is_missing[indices]
    if is_named.any() and not is_invalid.any():
        text = f"Read {quote_label(rows.values[0].name)} as the name of the winner."
        return winner_scores, [Note(NoteKind.CATEGORIES, text)]
    invalid_labels = labels.gather(np.unique(indices[is_invalid]))
    for notation in _iter_notations(rows.columns):
        scores = np.where(is_tie, 0.5, [notation.get(key, np.nan) for key in keys])
        unmatched_labels = labels.filter(np.isnan(scores) & ~is_missing)
        if unmatched_labels.is_empty():
            _check_zero_is_unambiguous(rows, keys)
            return scores[indices], _describe_notation(rows, labels, scores)
        invalid_labels = min(invalid_labels, unmatched_labels, key=len)
    first, second = quote_label(rows.columns.first), quote_label(rows.columns.second)
    raise InputError(
        f"Cannot read {format_labels(sort_naturally(invalid_labels.to_list()))} as the result of a "
        f"game. Column {quote_label(rows.values[0].name)} has the labels "
        f"{format_labels(sort_naturally(labels.filter(~is_missing).to_list()), 12)}. It must use "
        f"one notation: the name of that row's winner; {first} and {second}; H, D and A; 1-0, "
        "1/2-1/2 and 0-1; or the first player's 1, 0.5 and 0, or 1, 0 and -1. Each may include "
        "tie or draw.",
        "outcome",
    )


def _compute_outcome_keys(labels: pl.Series) -> pl.Series:
    return compute_merge_keys(labels, None).str.replace_many({"⁄": "/", "−": "-", "–": "-"})


def _check_zero_is_unambiguous(rows: LabeledRows, keys: pl.Series) -> None:
    """Raise `InputError` if 0 is a tie in the whole table, but a loss in the selected rows."""
    if rows.unfiltered_labels is None or "0" not in keys or "-1" in keys:
        return
    if "-1" in _compute_outcome_keys(rows.unfiltered_labels):
        name = quote_label(rows.values[0].name)
        raise InputError(
            f"Cannot tell whether 0 in column {name} is a tie or a loss, because -1 occurs only in "
            "rows that where does not select. If 0 is a tie, give by in place of where. If it is "
            f"a loss, add a condition on {name} to where that excludes -1.",
            "where",
        )


def _match_winners(rows: LabeledRows, labels: pl.Series, indices: IntArray) -> FloatArray:
    """Return 1 where the outcome names the cell's first player, 0 for the second, or else NaN."""
    player_keys = compute_merge_keys(pl.Series(rows.labels, dtype=pl.String), rows.case)
    player_indices = {key: index for index, key in enumerate(player_keys)}
    keys = compute_merge_keys(labels, rows.case)
    winners = np.array([player_indices.get(key, -1) for key in keys])[indices]
    return np.select(
        [winners == rows.first_indices, winners == rows.second_indices], [1, 0], np.nan
    )


def _iter_notations(columns: PairColumns) -> Iterator[Mapping[str, float]]:
    """Yield mappings from outcome keys to the first player's score, in order of precedence."""
    if is_winner_first(columns.first, columns.second) and is_tie_column(columns.value_columns[0]):
        yield _TIE_FLAG_SCORES
    first, second = map(normalize_column_name, (columns.first, columns.second))
    yield {first: 1, second: 0}
    # These notations refer to one side, which need not be the first column.
    is_home_second = "home" in second or "away" in first or "visit" in first
    is_white_second = "white" in second or "black" in first
    is_second_result = is_result_column(columns.value_columns[0], columns.second, columns.first)
    for scores, is_reversed in (
        (_HOME_SCORES, is_home_second),
        (_CHESS_SCORES, is_white_second),
        (_POINT_SCORES, is_second_result),
        (_BOOLEAN_SCORES, is_second_result),
        (_SIGN_SCORES, is_second_result),
    ):
        yield {key: 1 - score if is_reversed else score for key, score in scores.items()}


def _describe_notation(rows: LabeledRows, labels: pl.Series, scores: FloatArray) -> list[Note]:
    meanings = {
        1: f"a win for {quote_label(rows.columns.first)}",
        0: f"a win for {quote_label(rows.columns.second)}",
        0.5: "a tie",
    }
    clauses = [
        f"{format_labels(labels.filter(scores == score).sort(), 3)} as {meaning}"
        for score, meaning in meanings.items()
        if (scores == score).any()
    ]
    return [Note(NoteKind.CATEGORIES, f"Read {', '.join(clauses)}.")] if clauses else []
