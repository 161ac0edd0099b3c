"""Verdicts: their values, the Bayes factor threshold, the verdict table and their display."""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum, auto
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.tables import append_columns, select_values, split_into_columns
from tallybayes.display.axes import MAX_LABELED_ROWS
from tallybayes.display.figures import BLUE, GREEN, GREY, PINK, RED
from tallybayes.display.formatting import (
    format_bayes_factor,
    format_group_name,
    format_list,
    format_number,
)
from tallybayes.display.tables import TableRow, make_value_column
from tallybayes.typing import BoolArray, FloatArray


class Verdict(StrEnum):
    """The outcome of a hypothesis test. Result tables hold the values as plain strings."""

    UNDECIDED = auto()
    DIFFERENT = auto()
    EQUIVALENT = auto()
    BIASED = auto()
    FAIR = auto()
    CHANGED = auto()
    ABOVE = auto()
    BELOW = auto()
    STREAKY = auto()
    ALTERNATING = auto()


class Assessment(StrEnum):
    """A value of the column `decision`: a verdict, given the direction that is better."""

    UNDECIDED = auto()
    BETTER = auto()
    WORSE = auto()
    EQUIVALENT = auto()
    NONINFERIOR = auto()


class SplitVerdict(StrEnum):
    """Whether the arms' sizes agree with the intended allocation."""

    OK = auto()
    MISMATCH = auto()


FINDINGS = tuple(dict.fromkeys(map(str, [*Verdict, *Assessment, SplitVerdict.MISMATCH])))
"""Every value that `list_findings` may return."""

ASSESSMENT_COLORS = {
    Assessment.UNDECIDED: GREY,
    Assessment.BETTER: GREEN,
    Assessment.WORSE: RED,
    Assessment.EQUIVALENT: BLUE,
    Assessment.NONINFERIOR: PINK,
}
VERDICT_COLORS = {
    Verdict.UNDECIDED: GREY,
    Verdict.DIFFERENT: BLUE,
    Verdict.EQUIVALENT: GREEN,
    Verdict.BIASED: RED,
    Verdict.FAIR: GREEN,
    Verdict.STREAKY: RED,
    Verdict.ALTERNATING: BLUE,
}
VERDICT_DISPLAY_COLUMNS = [
    make_value_column("log_bayes_factor", format_bayes_factor, "factor"),
    make_value_column("verdict", str),
]

_FINDING_INDICES = {finding: index for index, finding in enumerate(FINDINGS)}
_FINDING_SERIES = pl.Series(FINDINGS)
_LOG_MAX_FLOAT = float(np.log(np.finfo(np.float64).max))
_MAX_LISTED_NAMES = 4


def compute_evidence_threshold(level: float) -> float:
    """Return the Bayes factor that a verdict requires.

    By Ville's inequality, under the null hypothesis the probability that the factor ever reaches
    it is at most `1 - level`.
    """
    return 1 / (1 - level)


def compute_bayes_factor(log_bayes_factor: FloatArray) -> FloatArray:
    """Return `exp(log_bayes_factor)`, saturating at the largest finite float."""
    return np.exp(np.minimum(log_bayes_factor, _LOG_MAX_FLOAT))


def build_verdict_table(
    keys: pl.DataFrame,
    log_bayes_factor: FloatArray,
    conditions: Mapping[Verdict, BoolArray],
    extra_columns: Mapping[str, FloatArray] | None = None,
) -> pl.DataFrame:
    """Return `keys`, `bayes_factor`, `log_bayes_factor`, `extra_columns` and `verdict`.

    Each row gets the first verdict in `conditions` whose mask is true there, or else undecided.
    """
    statistics = {
        "bayes_factor": compute_bayes_factor(log_bayes_factor),
        "log_bayes_factor": log_bayes_factor,
        **(extra_columns or {}),
    }
    columns = split_into_columns(list(statistics), np.array(list(statistics.values())))
    verdicts = select_labels("verdict", conditions, len(log_bayes_factor))
    return append_columns(keys, [*columns, verdicts])


def select_labels[T: (Verdict, Assessment)](
    name: str, conditions: Mapping[T, BoolArray], row_count: int
) -> pl.Series:
    """Return the column `name`: each row's first key whose mask is true there, or undecided."""
    indices = np.full(row_count, _FINDING_INDICES[Verdict.UNDECIDED])
    for label in reversed(list(conditions)):
        indices[conditions[label]] = _FINDING_INDICES[label]
    return select_values(_FINDING_SERIES, indices).alias(name)


def format_evidence_threshold(level: float) -> str:
    """Format the Bayes factor that a single verdict requires."""
    return format_number(round(compute_evidence_threshold(level), 6))


def format_percentage_points(difference: float) -> str:
    """Format a user-supplied difference of rates, such as '0.5 points'."""
    number = f"{100 * difference:.6g}"
    return f"{number} point{'' if number == '1' else 's'}"


def format_leading_names(rows: pl.DataFrame, format_name: Callable[[TableRow], str]) -> str:
    """List the names of the first rows, and the number of rows omitted."""
    names = list(map(format_name, rows.head(_MAX_LISTED_NAMES).iter_rows(named=True)))
    if rows.height > _MAX_LISTED_NAMES:
        names[-1] = f"{rows.height - _MAX_LISTED_NAMES + 1:,} more"
    return format_list(names)


def build_evidence_sentence(hypothesis: str, log_bayes_factor: float, level: float) -> str:
    """Return the sentence that compares the Bayes factor for `hypothesis` with the threshold."""
    threshold = format_evidence_threshold(level)
    rule = f"{threshold} is enough, however often you look"
    if log_bayes_factor < np.log(compute_evidence_threshold(level)):
        rule = f"a verdict needs {threshold}"
    factor = format_bayes_factor(log_bayes_factor)
    return f"The evidence for {hypothesis} (the Bayes factor) is {factor}, and {rule}."


def build_tick_labels(rows: pl.DataFrame, columns: Sequence[str]) -> list[str] | None:
    """Return one tick label per row, or None if there are more than `MAX_LABELED_ROWS` rows."""
    if rows.height > MAX_LABELED_ROWS:
        return None
    return [format_group_name(row, columns) for row in rows.iter_rows(named=True)]


def draw_verdict_markers(
    ax: Axes, verdicts: pl.Series, centers: FloatArray, colors: Mapping[Any, str] = VERDICT_COLORS
) -> None:
    """Add a legend entry per verdict. Undecided rows get hollow markers, legible without color."""
    for verdict in sorted(verdicts.unique()):
        face_color = "white" if verdict == Verdict.UNDECIDED else None
        color = colors[verdict]
        ax.plot([], [], "o-", color=color, mfc=face_color, markersize=5, label=verdict)
    if len(verdicts) <= MAX_LABELED_ROWS:
        indices = (verdicts == Verdict.UNDECIDED.value).arg_true().to_numpy()
        ax.scatter(centers[indices], indices, s=12, c="white", linewidths=0, zorder=4)
