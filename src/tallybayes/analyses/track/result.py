"""`Track`, the result of `track`."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.priors import build_prior_sentence
from tallybayes.analyses.common.proportion_result import ProportionResult
from tallybayes.analyses.common.result import Decision, Summary
from tallybayes.analyses.track.plots import draw_density_sequence, draw_trajectories
from tallybayes.display.axes import format_figure_label, set_title
from tallybayes.display.formatting import (
    MISSING_VALUE_TEXT,
    format_count_with_noun,
    format_level,
    format_percent_interval,
)
from tallybayes.display.tables import (
    DisplayColumn,
    make_interval_column,
    make_label_columns,
    make_rate_column,
    make_value_column,
    render_sparklines,
)
from tallybayes.typing import IntArray
lazy from tallybayes.analyses.common.threshold import describe_threshold_verdicts

_MAX_SPARKLINES = 8
_MAX_PLOTTED_SERIES = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Track(ProportionResult, Decision):
    """The result of `track`: one row per group, step and reported category.

    With `threshold`, `verdicts` describes the rows of `final`.

    Attributes:
        time: The name of the time column in `table`, if there is one.
        kept_columns: The input columns that were copied to `table`.
    """

    time: str | None
    kept_columns: tuple[str, ...]
    half_life: float | None
    threshold: float | None
    _group_offsets: IntArray
    """The step index at which each group starts, followed by the total number of steps."""

    @property
    def final(self) -> pl.DataFrame:
        """The rows of each group's last step."""
        rows_per_step = self._reported_category_count
        indices = (self._group_offsets[1:, None] - 1) * rows_per_step + np.arange(rows_per_step)
        return self.table[indices.ravel()]

    def _extract_series(self, max_series: int) -> list[pl.DataFrame]:
        """Return the steps of the first `max_series` (group, category) pairs of `final`."""
        rows_per_step, series = self._reported_category_count, []
        for index in range(min(max_series, (len(self._group_offsets) - 1) * rows_per_step)):
            group, category = divmod(index, rows_per_step)
            start, end = (self._group_offsets[group : group + 2] * rows_per_step).tolist()
            rows = self.table[start + category : end]
            series.append(rows if self.is_rate else rows.gather_every(rows_per_step))
        return series

    def build_summary(self) -> Summary:
        """Describe the final estimate, verdicts, `half_life`, anytime band and prior."""
        final, details = self.final, []
        headline = self._describe_extremes(
            final, "is now" if self.half_life else "over all steps is"
        )
        if self.threshold is not None:
            # A bound on the probability of any false verdict also bounds their proportion.
            details += describe_threshold_verdicts(
                self.verdicts, self._key_columns, self.threshold, self.level, "fdr"
            )
        if self.half_life:
            steps = format_count_with_noun(self.half_life, "step")
            details.append(f"Recent steps count most: a count loses half its weight in {steps}.")
        if "anytime_lower" in final.columns:
            bounds = final.select("anytime_lower", "anytime_upper").row(0)
            band = f", now {format_percent_interval(*bounds)}," if final.height == 1 else ""
            details.append(
                f"The anytime band{band} holds a steady rate at every step at once with "
                f"{format_level(self.level)} probability, so you may stop whenever you like."
            )
        group_trials = final["trials"].to_numpy()[:: self._reported_category_count]
        return Summary(headline, tuple(details), build_prior_sentence(self.alpha, group_trials))

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the keys, step, kept columns, outcome, counts, estimates and intervals."""
        return self._build_columns(is_brief=False)

    def _build_columns(self, *, is_brief: bool) -> list[DisplayColumn]:
        """Return the display columns; if `is_brief`, without the outcome, the MLE and the mode."""
        columns = [
            *make_label_columns(self.by),
            make_value_column("step"),
            *make_label_columns(self.kept_columns, null_label=MISSING_VALUE_TEXT),
        ]
        if not self.is_rate:
            columns += make_label_columns(["category"])
        elif not is_brief and self.table["outcome"].null_count() < self.table.height:
            (outcome,) = make_label_columns(["outcome"], null_label=MISSING_VALUE_TEXT)
            columns.append(replace(outcome, is_optional=True))
        columns += self._make_count_columns(is_optional=True)
        columns += [make_rate_column("mean")] if is_brief else self._make_point_estimate_columns()
        columns.append(self.make_interval_column())
        if "anytime_lower" in self.table.columns:
            columns.append(make_interval_column("anytime band", "anytime_lower", "anytime_upper"))
        if self.threshold is not None:
            columns.append(make_value_column("verdict", str))
        return columns

    def format_step_lines(self, rows: pl.DataFrame) -> list[str]:
        """Return one self-contained line for each of `rows`, which have the columns of `table`."""
        columns = self._build_columns(is_brief=True)
        return [
            "  ".join(f"{column.header} {column.format_cell(row)}" for column in columns)
            for row in rows.iter_rows(named=True)
        ]

    def _render_text_blocks(self) -> list[str]:
        """Return the table and, for at most `_MAX_SPARKLINES` series, a sparkline of each mean."""
        blocks = super()._render_text_blocks()
        if (final := self.final).height <= _MAX_SPARKLINES and final.height < self.table.height:
            labels = self._format_row_labels(final) if self._key_columns else ["mean"]
            means = [rows["mean"] for rows in self._extract_series(final.height)]
            blocks.append(render_sparklines(labels, means))
        return blocks

    @property
    def kinds(self) -> tuple[str, ...]:
        """`trajectory` (with intervals), `mean`, `mode` and, for a single rate, `densities`."""
        kinds = "trajectory", "mean", "mode"
        return (*kinds, "densities") if self.is_rate and len(self._group_offsets) == 2 else kinds

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw the estimates against the step or time, or the posterior density at each step."""
        if kind == "densities":
            draw_density_sequence(ax, self.table, self.alpha)
            set_title(ax, "The posterior after each step")
            ax.set_xlabel(format_figure_label(self.quantity.name, 60))
            return
        final, series = self.final, self._extract_series(_MAX_PLOTTED_SERIES)
        labels = self._format_row_labels(final.head(len(series))) if self._key_columns else None
        draw_trajectories(ax, series, labels, kind, self.time, self.level, self.threshold)
        title = "The estimate" if kind == "trajectory" else f"The posterior {kind}"
        title += " after each step"
        if final.height > len(series):
            title += f" (the first {len(series)} of {final.height:,})"
        set_title(ax, title)
        ax.set_ylabel(format_figure_label(self.quantity.name, 50))
