"""The result of `compare` for the proportions of several categories."""

from dataclasses import dataclass

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.priors import build_prior_sentence
from tallybayes.analyses.common.result import Summary
from tallybayes.analyses.common.verdicts import (
    Verdict,
    format_leading_names,
)
from tallybayes.analyses.compare.base_result import BaseComparison
from tallybayes.analyses.compare.display import (
    make_contrast_columns,
    make_factor_columns,
    make_unit_columns,
)
from tallybayes.analyses.compare.phrases import (
    assemble_summary,
    describe_evidence,
    describe_multiple_testing,
    describe_stopping_rule,
    describe_undecided_arms,
    format_arm_name,
    format_arm_names,
    format_baseline_phrase,
    format_difference,
    format_margin,
)
from tallybayes.analyses.compare.plots import compute_figure_size, plot_arm_means, plot_contrasts
from tallybayes.analyses.compare.statistics import MethodResult, build_contrast_rows
from tallybayes.display.figures import FigureSize
from tallybayes.display.formatting import format_label
from tallybayes.display.tables import (
    DisplayColumn,
    TableRow,
    make_label_columns,
    make_rate_column,
    make_value_column,
)
from tallybayes.distributions.dirichlet import Dirichlet

_MAX_DESCRIBED_ARMS = 3


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProportionComparison(BaseComparison):
    """Each group's proportions, and their contrasts with the baseline's.

    `table` has one row per group and category, and `verdicts` one per group but the baseline.

    Attributes:
        methods: The comparison of each category.
    """

    methods: list[MethodResult]

    @property
    def posterior(self) -> Dirichlet:
        """The posterior of each group's proportions, from its effective counts."""
        shapes = [method.statistics.posterior_shapes[:, 0] for method in self.methods]
        return Dirichlet(np.column_stack(shapes))

    @property
    def kinds(self) -> tuple[str, ...]:
        """The plot kinds: differences from the baseline, lifts, and the groups' proportions."""
        return "difference", "lift", "rates"

    @property
    def _keys(self) -> list[str]:
        return [*self.data.design.label_columns, "category"]

    def _build_contrast_rows(self) -> pl.DataFrame:
        """Return the rows of the groups other than the baselines, with observed contrasts."""
        estimates = np.stack([method.evidence.estimates for method in self.methods], axis=2)
        rows = self.table.filter(pl.col("verdict").is_not_null())
        return build_contrast_rows(rows, estimates.reshape(2, -1), np.zeros(rows.height, bool))

    def build_summary(self) -> Summary:
        """Return the verdicts, the categories that differ, the method and the prior."""
        data = self.data
        design, baseline = data.design, format_baseline_phrase(data.design)
        verdicts = self.verdicts.with_row_index("\0index").sort(
            "log_bayes_factor", descending=True, maintain_order=True
        )
        different, equivalent, undecided = (
            verdicts.filter(verdict=verdict.value)
            for verdict in (Verdict.DIFFERENT, Verdict.EQUIVALENT, Verdict.UNDECIDED)
        )
        findings = []
        if different.height:
            subject = data.metric.format_subject(
                format_arm_names(design, different), is_plural=True
            )
            findings.append(f"Different: {subject} differ from those of {baseline}.")
            rows, size = self._build_contrast_rows(), len(self.methods)
            findings += [
                self._describe_categories(rows.slice(index * size, size))
                for index in different["\0index"].head(_MAX_DESCRIBED_ARMS)
            ]
        if equivalent.height:
            names = format_arm_names(design, equivalent)
            findings.append(
                f"Equivalent: {data.metric.format_subject(names, is_plural=True)} are all within "
                f"{format_margin(data)} of those of {baseline}."
            )
        findings += describe_undecided_arms(data, undecided)
        if verdicts.height > 1:
            findings += describe_multiple_testing(data)
        elif not equivalent.height:
            findings += describe_evidence(data)
        findings += describe_stopping_rule(data)
        findings.append(f"The intervals hold for all {len(self.methods):,} categories at once.")
        prior = build_prior_sentence(data.options.prior, data.method.statistics.effective_trials)
        return assemble_summary(data, findings, prior)

    def _describe_categories(self, rows: pl.DataFrame) -> str:
        """Return the categories of one arm whose intervals exclude 0, the largest gap first."""

        def format_category(row: TableRow) -> str:
            difference = format_difference(self.data.metric, row, row["difference"])
            return f"{format_label(row['category'])} is {difference}"

        name = format_arm_name(self.data.design, rows.row(0, named=True))
        rows = rows.filter((pl.col("difference_lower") > 0) | (pl.col("difference_upper") < 0))
        rows = rows.sort(pl.col("difference").abs(), descending=True, maintain_order=True)
        return f"In {name}, {format_leading_names(rows, format_category)}."

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the columns of the table of proportions."""
        return [
            *make_label_columns(self._keys),
            make_value_column("count", is_optional=True),
            *make_unit_columns(self.table, self.by),
            make_rate_column("mean", "share"),
            self.make_interval_column(),
        ]

    def build_display_tables(self) -> list[tuple[pl.DataFrame, list[DisplayColumn]]]:
        """Return the proportions, their contrasts, and the verdicts if there are several."""
        contrast_columns = [
            *make_label_columns(self._keys),
            *make_contrast_columns(self.data.metric),
            make_value_column("verdict", str),
        ]
        tables = [
            (self.table, self.build_display_columns()),
            (self._build_contrast_rows(), contrast_columns),
        ]
        columns = [
            *make_label_columns(self.data.design.label_columns),
            *make_factor_columns(self.data.options.stopping_rule),
            make_value_column("verdict", str),
        ]
        return [*tables, (self.verdicts, columns)] if self.verdicts.height > 1 else tables

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return a figure size that fits one label per row."""
        contrast_count = self.verdicts.height * len(self.methods)
        return compute_figure_size(self.table.height if kind == "rates" else contrast_count)

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw one interval per group and category for "rates", else one per contrast."""
        if kind == "rates":
            plot_arm_means(ax, self.data, self.table, self._keys, self.table["verdict"].is_null())
        else:
            plot_contrasts(ax, self.data, self._build_contrast_rows(), self._keys, kind)
