"""`Changes`, the result of `changes`."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.changes.plots import (
    MAX_OVERLAID_SERIES,
    MAX_TIMELINE_ROWS,
    draw_segments,
    draw_timeline,
)
from tallybayes.analyses.changes.summary import (
    MAX_DESCRIBED_GROUPS,
    SegmentedSeries,
    describe_dispersion,
    describe_multiple_series,
    describe_seasonality,
    describe_segment_prior,
    describe_single_series,
)
from tallybayes.analyses.common.multiple_testing import Correction, build_correction_sentence
from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.result import Decision, Summary
from tallybayes.analyses.common.tables import format_qualified_group_name
from tallybayes.analyses.common.verdicts import (
    Verdict,
    compute_evidence_threshold,
    format_leading_names,
)
from tallybayes.display.axes import compute_interval_figure_size, format_figure_label, set_title
from tallybayes.display.figures import DEFAULT_FIGURE_SIZE, SERIES_COLORS, FigureSize
from tallybayes.display.formatting import format_count_with_noun
from tallybayes.display.tables import (
    DisplayColumn,
    TableRow,
    make_label_columns,
    make_rate_column,
    make_value_column,
)
from tallybayes.numerics.base.ragged import concatenate_ranges
from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts
from tallybayes.typing import BoolArray, FloatArray, IntArray

# With fewer totals, a single change accounts for most of the estimated overdispersion.
_MIN_STEPS_FOR_RELIABLE_DISPERSION = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Changes(Decision):
    """The result of `changes`: a row per segment and reported category, and a verdict per group.

    Attributes:
        dispersion: The long-run variance of the steps over that of independent trials. With
            `by`, an array in the order of `verdicts`.
        categories: The category labels, or None for a rate.
        quantity: The name of what is measured.
        correction: The correction for testing several groups.
    """

    dispersion: float | FloatArray
    categories: tuple[str, ...] | None
    quantity: Quantity
    correction: Correction
    _cumulative_counts: CumulativeCounts
    _times: pl.Series | None
    _row_offsets: IntArray
    _test_count: int
    _seasonality: dict[str, BoolArray]
    _prior: FloatArray
    _prior_dominated_count: int

    @cached_property
    def _groups_by_evidence(self) -> IntArray:
        """All group indices, by descending Bayes factor."""
        return np.argsort(-self.verdicts["log_bayes_factor"].to_numpy(), kind="stable")

    @cached_property
    def _changed_groups(self) -> IntArray:
        """The indices of the groups that changed, by descending Bayes factor."""
        is_changed = (self.verdicts["verdict"] == Verdict.CHANGED.value).to_numpy()
        return self._groups_by_evidence[is_changed[self._groups_by_evidence]]

    def _extract_series(self, group_index: int) -> SegmentedSeries:
        start, end = self._cumulative_counts.offsets[group_index : group_index + 2].tolist()
        start_row, end_row = self._row_offsets[group_index : group_index + 2].tolist()
        verdict_row = self.verdicts.row(int(group_index), named=True)
        return SegmentedSeries(
            name=format_qualified_group_name(verdict_row, self.by),
            table=self.table[start_row:end_row],
            categories=self.categories,
            cumulative_counts=self._cumulative_counts.prefix_sums[:, start : end + 1],
            times=None if self._times is None else self._times[start:end],
        )

    def build_json_fields(self) -> dict[str, Any]:
        """Return the verdicts, the prior of each segment and the dispersion."""
        return super().build_json_fields() | {"prior": self._prior, "dispersion": self.dispersion}

    def build_summary(self) -> Summary:
        """Describe the changes, the evidence for them, the overdispersion and the prior."""
        if (max_steps := int(np.diff(self._cumulative_counts.offsets).max())) == 1:
            return Summary("There is only one step, so nothing can be said about a change.")
        changed_count = len(self._changed_groups)
        subject = "shares" if self.categories else self.quantity.name
        if self.verdicts.height == 1:
            log_factor = self.verdicts["log_bayes_factor"][0]
            sentences = describe_single_series(
                self._extract_series(0), subject, log_factor, self.level
            )
        else:
            top_series = [*map(self._extract_series, self._changed_groups[:MAX_DESCRIBED_GROUPS])]
            sentences = describe_multiple_series(
                top_series, subject, changed_count, self.verdicts.height
            )
            sentences += self._describe_correction()
        sentences += describe_seasonality(self._seasonality)
        may_mask_change = max_steps < _MIN_STEPS_FOR_RELIABLE_DISPERSION and not changed_count
        sentences += describe_dispersion(np.atleast_1d(self.dispersion), may_mask_change)
        prior = describe_segment_prior(self._prior, self._prior_dominated_count)
        return Summary.from_sentences(sentences, prior)

    def _describe_correction(self) -> list[str]:
        """Describe the multiple testing, and name the groups that only it leaves undecided."""
        near_misses = self.verdicts[self._groups_by_evidence].filter(
            pl.col("verdict") == Verdict.UNDECIDED.value,
            pl.col("bayes_factor") >= compute_evidence_threshold(self.level),
        )
        if self._test_count < 2 or not (len(self._changed_groups) or near_misses.height):
            return []
        sentences = [
            build_correction_sentence(
                self._test_count, Verdict.CHANGED, self.level, self.correction
            )
        ]
        if untested_count := self.verdicts.height - self._test_count:
            groups = format_count_with_noun(untested_count, "group")
            sentences.append(f"That leaves out {groups} with only one outcome or one step.")
        if near_misses.height:
            names = format_leading_names(
                near_misses, lambda row: format_qualified_group_name(row, self.by)
            )
            sentences.append(f"Judged alone, {names} would be called changed.")
        return sentences

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return each segment's keys, position, counts, mean and interval."""
        format_position = self._extract_series(0).format_position

        def format_start_interval(row: TableRow) -> str:
            if row["start"] == 1:
                return ""
            lower, upper = format_position(row, "start_lower"), format_position(row, "start_upper")
            return lower if lower == upper else f"{lower} to {upper}"

        if len(self._changed_groups):
            extent = DisplayColumn("start may be", format_start_interval, is_optional=True)
        else:
            extent = DisplayColumn("end", partial(format_position, column="end"), is_optional=True)
        return [
            *make_label_columns(self.by),
            DisplayColumn("start", partial(format_position, column="start")),
            extent,
            *make_label_columns(["category"] if self.categories else []),
            make_value_column(
                "count" if self.categories else "successes",
                header=self.quantity.count_header,
                is_optional=True,
            ),
            make_value_column("trials"),
            make_rate_column("mean"),
            self.make_interval_column(),
        ]

    def build_display_tables(self) -> list[tuple[pl.DataFrame, list[DisplayColumn]]]:
        """Return the groups that changed, by descending Bayes factor, or all groups if none did."""
        if not len(groups := self._changed_groups):
            return super().build_display_tables()
        indices = concatenate_ranges(self._row_offsets[groups], np.diff(self._row_offsets)[groups])
        return [(self.table[indices], self.build_display_columns())]

    @property
    def _max_overlaid_series(self) -> int:
        return 1 if self.categories else MAX_OVERLAID_SERIES

    @property
    def kinds(self) -> tuple[str, ...]:
        """`segments` and, if there are groups and at least one changed, `timeline`."""
        if not len(self._changed_groups) or not self.by:
            return ("segments",)
        can_overlay = len(self._changed_groups) <= self._max_overlaid_series
        return ("segments", "timeline") if can_overlay else ("timeline", "segments")

    def _select_plotted_groups(self, kind: str) -> IntArray:
        groups = self._changed_groups if len(self._changed_groups) else self._groups_by_evidence
        if kind == "timeline":
            return groups[:MAX_TIMELINE_ROWS]
        # In table order, each group gets the same color as in the plots of other verbs.
        return np.sort(groups[: self._max_overlaid_series])

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return the figure size for the plot `kind`."""
        if kind == "timeline":
            return compute_interval_figure_size(len(self._select_plotted_groups(kind)))
        return DEFAULT_FIGURE_SIZE

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw the groups that changed or, if none did, those with the largest Bayes factors."""
        all_series = [*map(self._extract_series, self._select_plotted_groups(kind))]
        plot_function = draw_timeline if kind == "timeline" else draw_segments
        plot_function(ax, all_series, self.level)
        if kind == "segments":
            self.quantity.format_axis(ax.yaxis)
        title = self._format_title(all_series)
        if kind == "segments" and len(self.categories or ()) > len(SERIES_COLORS):
            title += f" ({len(SERIES_COLORS)} of the categories shown)"
        set_title(ax, title)

    def _format_title(self, all_series: list[SegmentedSeries]) -> str:
        group_count, changed_count = self.verdicts.height, len(self._changed_groups)
        if group_count == 1:
            change_count = format_count_with_noun(all_series[0].change_count, "change")
            return change_count if changed_count else "No change found"
        title = f"{changed_count or 'None'} of {group_count:,} groups changed"
        if len(all_series) == 1:
            title += f": {format_figure_label(all_series[0].name)}"
        if len(all_series) < (changed_count or group_count):
            title += f" ({len(all_series)} shown)"
        return title
