"""`SegmentedSeries`, one group's part of a `changes` result, and the sentences that describe it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tallybayes.analyses.common.priors import format_prior
from tallybayes.analyses.common.rate_phrases import format_rate_bound
from tallybayes.analyses.common.verdicts import format_evidence_threshold
from tallybayes.display.formatting import (
    format_bayes_factor,
    format_count_with_noun,
    format_label,
    format_number,
    format_percent,
)
from tallybayes.display.tables import TableRow
from tallybayes.typing import BoolArray, FloatArray, IntArray

MAX_DESCRIBED_GROUPS = 5

_MIN_REPORTED_DISPERSION = 1.5


@dataclass(frozen=True)
class SegmentedSeries:
    """One group's segments, and the cumulative counts from which they were derived."""

    name: str
    table: pl.DataFrame
    categories: tuple[str, ...] | None
    """None for a rate."""
    cumulative_counts: IntArray
    """Shape (category_count, step_count + 1)."""
    times: pl.Series | None

    @property
    def rows_per_segment(self) -> int:
        """The number of reported categories."""
        return len(self.categories) if self.categories else 1

    @property
    def change_count(self) -> int:
        """The number of change points."""
        return self.table.height // self.rows_per_segment - 1

    def get_matrix(self, column: str) -> FloatArray:
        """Return `column` with shape (segment_count, rows_per_segment)."""
        return self.table[column].to_numpy().reshape(-1, self.rows_per_segment)

    def get_rows_around_change(self, change_number: int) -> tuple[TableRow, TableRow]:
        """Return the rows before and after the 1-based `change_number`.

        They belong to the category with the largest change on the arcsine scale.
        """
        means = self.get_matrix("mean")[change_number - 1 : change_number + 1]
        before, after = np.arcsin(np.sqrt(means))
        index = change_number * self.rows_per_segment + int(abs(after - before).argmax())
        previous_index = index - self.rows_per_segment
        return self.table.row(previous_index, named=True), self.table.row(index, named=True)

    def format_position(self, row: TableRow, column: str) -> str:
        """Format the step number in `column`, or the corresponding time if the series has times."""
        if self.times is None:
            return format_number(row[column])
        return format_label(row[f"{column}_time"])

    def format_start(self, row: TableRow) -> str:
        """Format the start of a segment, such as 'at step 121' or 'on 1847-06-01'."""
        position = self.format_position(row, "start")
        if self.times is not None and self.times.dtype.is_temporal():
            return f"{'at' if ':' in position else 'on'} {position}"
        return f"at {'step' if self.times is None else format_label(self.times.name)} {position}"


def format_rates_around_change(before: TableRow, after: TableRow) -> tuple[str, str]:
    """Format the means of both rows, with the precision that the wider interval supports.

    A rate with no successes or no failures gives its bound instead.
    """
    widest_row = max(before, after, key=lambda row: row["upper"] - row["lower"])
    bounds = widest_row["lower"], widest_row["upper"]
    old_rate, new_rate = (
        ("successes" in row and format_rate_bound(row)) or format_percent(row["mean"], *bounds)
        for row in (before, after)
    )
    return old_rate, new_rate


def _describe_change(series: SegmentedSeries, change_number: int) -> str:
    """Return a clause such as 'it fell from 99% to 70% at step 121 (likely between ...)'."""
    before, after = series.get_rows_around_change(change_number)
    old_rate, new_rate = format_rates_around_change(before, after)
    subject = f"the share of '{format_label(after['category'])}'" if series.categories else "it"
    lower, upper = (series.format_position(after, name) for name in ("start_lower", "start_upper"))
    interval = "" if lower == upper else f" (likely between {lower} and {upper})"
    verb = "rose" if after["mean"] > before["mean"] else "fell"
    return f"{subject} {verb} from {old_rate} to {new_rate} {series.format_start(after)}{interval}"


def _describe_changes(series: SegmentedSeries) -> str:
    """Describe all changes if there are at most two, otherwise only the last."""
    last_change = _describe_change(series, series.change_count)
    if series.change_count == 1:
        return last_change
    if series.change_count == 2:
        return f"{_describe_change(series, 1)}; then {last_change}"
    return f"the last time, {last_change}"


def describe_single_series(
    series: SegmentedSeries, subject: str, log_bayes_factor: float, level: float
) -> list[str]:
    """Describe the changes of an ungrouped series, and the Bayes factor."""
    evidence = (
        f"The data favours a change over none by {format_bayes_factor(log_bayes_factor)} to 1"
    )
    if series.change_count:
        count = {1: "once", 2: "twice"}.get(series.change_count, f"{series.change_count:,} times")
        return [f"The {subject} changed {count}: {_describe_changes(series)}.", f"{evidence}."]
    sentences = [f"No change in the {subject} was found, which does not rule one out."]
    if log_bayes_factor > 1:
        sentences.append(f"{evidence}, short of the {format_evidence_threshold(level)} needed.")
    return sentences


def describe_multiple_series(
    top_series: list[SegmentedSeries], subject: str, changed_count: int, group_count: int
) -> list[str]:
    """Count the groups that changed, and describe `top_series`, those with the most evidence."""
    if not changed_count:
        return [
            f"None of the {group_count:,} groups shows a change in the {subject}, "
            "which does not rule one out."
        ]
    sentences = [f"The {subject} changed in {changed_count:,} of the {group_count:,} groups."]
    if changed_count > MAX_DESCRIBED_GROUPS:
        sentences.append(f"These {MAX_DESCRIBED_GROUPS} are the clearest.")
    for series in top_series:
        count = f" changed {series.change_count:,} times" if series.change_count > 2 else ""
        sentences.append(f"{series.name}{count}: {_describe_changes(series)}.")
    if changed_count < group_count:
        sentences.append("No change was found in the rest.")
    return sentences


def describe_dispersion(dispersion: FloatArray, may_mask_change: bool) -> list[str]:
    """Describe the overdispersion of the groups above `_MIN_REPORTED_DISPERSION`, if any.

    `may_mask_change` means that no change was detected, and that there are too few steps to
    distinguish one from overdispersion.
    """
    reported = dispersion[dispersion > _MIN_REPORTED_DISPERSION]
    if not len(reported):
        return []
    groups = format_count_with_noun(len(reported), "group")
    prefix = f"In {groups}, the" if len(dispersion) > 1 else "The"
    ratio = f"{'up to ' if len(reported) > 1 else ''}{format_number(round(reported.max(), 1))}"
    text = f"{prefix} steps vary more than chance would make them, so {ratio} trials count as one."
    return [f"{text} With so few steps, that could hide a change." if may_mask_change else text]


def describe_seasonality(seasonality: dict[str, BoolArray]) -> list[str]:
    """Describe each cycle for which at least one group was adjusted."""
    sentences = []
    for cycle, is_seasonal in seasonality.items():
        if seasonal_count := int(is_seasonal.sum()):
            groups = format_count_with_noun(seasonal_count, "group")
            prefix = f"In {groups}, a" if len(is_seasonal) > 1 else "A"
            sentences.append(
                f"{prefix} pattern repeats every {cycle}. It is not counted as a change."
            )
    return sentences


def describe_segment_prior(alpha: FloatArray, prior_dominated_count: int) -> str:
    """Name the prior `alpha`, and count the segments in which it outweighs the data."""
    text = f"Each segment starts from {format_prior(alpha)}"
    if prior_dominated_count:
        segments = format_count_with_noun(prior_dominated_count, "segment")
        text += f", which outweighs the data in {segments}"
    return f"{text}."
