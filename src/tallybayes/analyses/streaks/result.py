"""The result of `streaks`."""

from dataclasses import dataclass
from typing import Any

import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.multiple_testing import Correction, build_correction_sentence
from tallybayes.analyses.common.priors import format_prior
from tallybayes.analyses.common.result import Decision, Summary
from tallybayes.analyses.common.tables import format_qualified_group_name
from tallybayes.analyses.common.verdicts import (
    VERDICT_DISPLAY_COLUMNS,
    Verdict,
    build_evidence_sentence,
    format_leading_names,
)
from tallybayes.analyses.streaks.plots import plot_rate_intervals, plot_rate_scatter
from tallybayes.display.axes import MAX_LABELED_ROWS, compute_interval_figure_size
from tallybayes.display.figures import DEFAULT_FIGURE_SIZE, FigureSize
from tallybayes.display.formatting import (
    MISSING_VALUE_TEXT,
    format_count_with_noun,
    format_level,
    format_percent,
    format_probability,
)
from tallybayes.display.tables import (
    DisplayColumn,
    TableRow,
    make_interval_column,
    make_label_columns,
    make_rate_column,
    make_value_column,
)
from tallybayes.typing import FloatArray

_HEADLINES = {
    Verdict.STREAKY: "Streaky: a success is more likely after a success than after a failure.",
    Verdict.ALTERNATING: (
        "Alternating: a success is less likely after a success than after a failure."
    ),
    Verdict.UNDECIDED: "Undecided: the data does not show that one outcome depends on the last.",
}
_DEPENDENCE_SENTENCES = {
    Verdict.STREAKY: (
        "Intervals that take streaky trials as independent are too narrow. A rate that changes "
        "over time also looks streaky."
    ),
    Verdict.ALTERNATING: "Intervals that take alternating trials as independent are too wide.",
}
_SORTED_ROWS_SENTENCE = (
    "If the rows were sorted by outcome, their order and the verdict mean nothing: give time."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Streaks(Decision):
    """Each group's rates after a success and after a failure, its longest run and its verdict.

    Attributes:
        prior: The pseudocounts of successes and of failures.
        correction: The correction for testing several groups.
    """

    prior: FloatArray
    correction: Correction

    @property
    def longest_run(self) -> int | None:
        """The most successes in a row, or None for several groups."""
        return self.table["longest_run"][0] if self.verdict else None

    @property
    def p_longest_run(self) -> float | None:
        """The probability of a run that long in independent trials, or None for several groups."""
        return self.table["p_longest_run"][0] if self.verdict else None

    @property
    def _rows(self) -> pl.DataFrame:
        """`table` with the verdicts."""
        return self.table.with_columns(self.verdicts["log_bayes_factor"], self.verdicts["verdict"])

    @property
    def _has_only_one_switch(self) -> bool:
        """Whether the outcome changes at most once in every group, as in sorted rows."""
        to_failure = self.table["trials_after_success"] - self.table["successes_after_success"]
        return bool((to_failure + self.table["successes_after_failure"] <= 1).all())

    def _sort_rows(self) -> pl.DataFrame:
        return self._rows.sort("log_bayes_factor", descending=True, maintain_order=True)

    def _stack_rates(self) -> pl.DataFrame:
        """Return two rows per group: the trials after a success, then those after a failure."""
        frames = (
            self.table.select(
                group_index=pl.int_range(pl.len()),
                previous=pl.lit(name),
                successes=f"successes_after_{name}",
                trials=f"trials_after_{name}",
                mean=f"after_{name}",
                lower=f"after_{name}_lower",
                upper=f"after_{name}_upper",
            )
            for name in ("success", "failure")
        )
        return pl.concat(frames).sort("group_index", maintain_order=True)

    def build_summary(self) -> Summary:
        """Return the verdicts and, for one group, the evidence and the longest run."""
        sentences = self._describe_single_group() if self.verdict else self._describe_groups()
        return Summary.from_sentences(
            sentences, f"The rates start from {format_prior(self.prior)}."
        )

    def _describe_single_group(self) -> list[str]:
        row = self._rows.row(0, named=True)
        verdict = Verdict(row["verdict"])
        sentences = [_HEADLINES[verdict]]
        if row["trials_after_success"] and row["trials_after_failure"]:
            sentences += [
                f"The rate is about {_format_rate(row, 'success')} after a success, and "
                f"{_format_rate(row, 'failure')} after a failure.",
                build_evidence_sentence("a dependence", row["log_bayes_factor"], self.level),
            ]
        else:
            sentences.append("That takes trials after a success and trials after a failure.")
        if row["longest_run"] > 1:
            sentences.append(
                f"The longest run is {row['longest_run']:,} successes. Among "
                f"{format_count_with_noun(row['trials'], 'independent trial')}, the chance of a "
                f"run at least that long is {format_probability(row['p_longest_run'])}."
            )
        if verdict is Verdict.STREAKY and self._has_only_one_switch:
            sentences.insert(1, f"The outcome switches only once. {_SORTED_ROWS_SENTENCE}")
        if verdict in _DEPENDENCE_SENTENCES:
            sentences.append(_DEPENDENCE_SENTENCES[verdict])
        return sentences

    def _describe_groups(self) -> list[str]:
        all_rows, sentences = self._sort_rows(), []
        for verdict in _HEADLINES:
            if (rows := all_rows.filter(verdict=verdict.value)).height:
                names = format_leading_names(
                    rows, lambda row: format_qualified_group_name(row, self.by)
                )
                heading = verdict.capitalize()
                if verdict is Verdict.UNDECIDED:
                    heading += ", so not shown to depend on the last outcome"
                sentences.append(f"{heading}: {names}.")
        findings = self.list_findings()
        if Verdict.STREAKY in findings and self._has_only_one_switch:
            sentences.append(f"No group's outcome switches more than once. {_SORTED_ROWS_SENTENCE}")
        sentences += [
            text for verdict, text in _DEPENDENCE_SENTENCES.items() if verdict in findings
        ]
        verdicts = "streaky or alternating"
        return [
            *sentences,
            build_correction_sentence(all_rows.height, verdicts, self.level, self.correction),
        ]

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the columns for several groups: both rates, the longest run and the verdict."""
        return [
            *make_label_columns(self.by),
            make_value_column("trials", is_optional=True),
            DisplayColumn("after success", lambda row: _format_rate(row, "success")),
            DisplayColumn("after failure", lambda row: _format_rate(row, "failure")),
            make_value_column("longest_run", header="run", is_optional=True),
            make_value_column("p_longest_run", format_probability, "P(run)", is_optional=True),
            *VERDICT_DISPLAY_COLUMNS,
        ]

    def build_display_tables(self) -> list[tuple[pl.DataFrame, list[DisplayColumn]]]:
        """Return one group's two rates, or one row per group by descending evidence."""
        if not self.verdict:
            return [(self._sort_rows(), self.build_display_columns())]
        columns = [
            DisplayColumn("after a", lambda row: row["previous"], is_label=True),
            make_value_column("successes"),
            make_value_column("trials"),
            make_rate_column("mean", "rate"),
            make_interval_column(f"{format_level(self.level)} interval"),
        ]
        return [(self._stack_rates(), columns)]

    def build_json_fields(self) -> dict[str, Any]:
        """Return the verdicts, the prior and, for one group, the longest run."""
        run_fields = {"longest_run": self.longest_run, "p_longest_run": self.p_longest_run}
        return super().build_json_fields() | {"prior": self.prior, **run_fields}

    @property
    def kinds(self) -> tuple[str, ...]:
        """The `intervals` of both rates, if their labels fit, and a `scatter` of several groups."""
        if self.table.height == 1:
            return ("intervals",)
        has_labels = 2 * self.table.height <= MAX_LABELED_ROWS
        return ("intervals", "scatter") if has_labels else ("scatter",)

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return a figure size that fits two labels per group."""
        if kind == "scatter":
            return DEFAULT_FIGURE_SIZE
        return compute_interval_figure_size(2 * self.table.height)

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw the two rates of each group: as intervals, or as the coordinates of a point."""
        if kind == "scatter":
            plot_rate_scatter(ax, self._rows)
        else:
            plot_rate_intervals(ax, self._stack_rates(), self.verdicts, self.by, self.level)


def _format_rate(row: TableRow, previous: str) -> str:
    name = f"after_{previous}"
    if not row[f"trials_{name}"]:
        return MISSING_VALUE_TEXT
    return format_percent(row[name], row[f"{name}_lower"], row[f"{name}_upper"])
