"""The result of `fair`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.multiple_testing import Correction, build_correction_sentence
from tallybayes.analyses.common.priors import build_prior_sentence
from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.result import Decision, Summary
from tallybayes.analyses.common.tables import format_qualified_group_name, sum_trials
from tallybayes.analyses.common.verdicts import (
    VERDICT_DISPLAY_COLUMNS,
    Verdict,
    build_evidence_sentence,
    compute_evidence_threshold,
    format_leading_names,
)
from tallybayes.analyses.fair.plots import plot_bayes_factors, plot_relative_deviations
from tallybayes.data.model.counts import CountData
from tallybayes.display.axes import compute_interval_figure_size
from tallybayes.display.figures import FigureSize
from tallybayes.display.formatting import (
    format_count_with_noun,
    format_label,
    format_level,
    format_number,
    format_percent,
)
from tallybayes.display.tables import (
    DisplayColumn,
    make_label_columns,
    make_rate_column,
    make_value_column,
)
from tallybayes.numerics.special.stirling import compute_deviance
from tallybayes.typing import FloatArray

DEFAULT_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fairness(Decision):
    """Each category's posterior and expected proportion, and a verdict for each group.

    In `verdicts`, `bias_bound` is the largest relative deviation of any proportion that the
    decision intervals contain.

    Attributes:
        count_data: The counts, including unobserved categories.
        expected: The expected proportion of each category.
        tolerance: The relative tolerance of the verdict fair: the given one, or the default.
        prior: The Dirichlet concentration parameters.
        correction: The correction for testing several groups.
    """

    count_data: CountData
    expected: FloatArray
    tolerance: float
    prior: FloatArray
    correction: Correction
    _has_faces: bool
    _log_threshold: float

    @property
    def kinds(self) -> tuple[str, ...]:
        """The plot kinds: relative deviations and, for several groups, Bayes factors."""
        return ("shares",) if self.verdict else ("evidence", "shares")

    def build_summary(self) -> Summary:
        """Return the verdicts, the bound on the bias, and the prior."""
        return Summary.from_sentences(
            self._describe_single_group() if self.verdict else self._describe_multiple_groups(),
            prior=build_prior_sentence(self.prior, sum_trials(self.count_data.counts)),
        )

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the counts, the expected proportion and the posterior estimate."""
        is_rate = self.count_data.is_rate
        if is_rate:
            header = Quantity.from_counts(self.count_data).count_header
            count_columns = [
                make_value_column("successes", header=header),
                make_value_column("trials"),
            ]
        else:
            count_columns = [*make_label_columns(["category"]), make_value_column("count")]
        return [
            *make_label_columns(self.by),
            *count_columns,
            make_value_column("expected", format_percent),
            make_rate_column("mean", "rate" if is_rate else "share"),
            self.make_interval_column(),
        ]

    def build_display_tables(self) -> list[tuple[pl.DataFrame, list[DisplayColumn]]]:
        """Return the proportions and, for several groups, the verdicts by descending evidence."""
        tables = [(self._build_decision_table(), self.build_display_columns())]
        if self.verdict:
            return tables
        bound_column = make_value_column("bias_bound", _format_relative_bias, "bias at most")
        columns = [*make_label_columns(self.by), bound_column, *VERDICT_DISPLAY_COLUMNS]
        return [*tables, (self._sort_verdicts(), columns)]

    def build_json_fields(self) -> dict[str, Any]:
        """Return the verdicts, the prior and the tolerance."""
        return super().build_json_fields() | {"prior": self.prior, "tolerance": self.tolerance}

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return a figure size that fits one label per row."""
        rows = self.table if kind == "shares" else self.verdicts
        return compute_interval_figure_size(rows.height)

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw one row per proportion for "shares", or one per group for "evidence"."""
        if kind == "evidence":
            plot_bayes_factors(ax, self.verdicts, self.by, self._log_threshold)
        else:
            plot_relative_deviations(
                ax,
                self._build_decision_table(),
                self.verdicts,
                self.by,
                self.level,
                tolerance=self.tolerance,
                success_label=self.count_data.categories[0] if self.count_data.is_rate else None,
            )

    def _build_decision_table(self) -> pl.DataFrame:
        """Return `table` with the decision intervals, which agree with the verdicts, as bounds."""
        return self.table.with_columns(lower="decision_lower", upper="decision_upper")

    def _format_category_count(self) -> str:
        return f"{len(self.expected):,} {'faces' if self._has_faces else 'outcomes'}"

    def _describe_single_group(self) -> list[str]:
        row, level = self.verdicts.row(0, named=True), format_level(self.level)
        bound, tolerance = _format_relative_bias(row["bias_bound"]), format_level(self.tolerance)
        evidence = build_evidence_sentence("a bias", row["log_bayes_factor"], self.level)
        categories = self._format_category_count()
        bound_clause = (
            f"with {level} confidence, each of the {categories} comes up as often as it should, "
            f"give or take {bound} of that"
        )
        if self.verdict == Verdict.BIASED:
            sentences = [
                f"Biased: the {categories} do not follow the expected shares.",
                self._describe_largest_deviance(),
                evidence,
            ]
            if row["bias_bound"] <= DEFAULT_TOLERANCE:
                sentences.append(f"The bias is small: {bound_clause}.")
            return sentences
        if self.verdict == Verdict.FAIR:
            sentences = [f"Fair, to a tolerance of {tolerance}: {bound_clause}."]
            if row["bayes_factor"] >= compute_evidence_threshold(self.level):
                sentences.append("There is clear evidence of a bias, but it is that small.")
            return sentences
        direction = "more or less" if row["bias_bound"] < 1 else "more"
        return [
            f"Undecided: the data does not yet show a bias among the {categories}, and does not "
            "show fairness either.",
            f"An outcome could still come up {bound} {direction} often than it should. Larger "
            f"biases are ruled out with {level} confidence, and the verdict fair needs that down "
            f"to {tolerance}.",
            evidence,
        ]

    def _describe_largest_deviance(self) -> str:
        """Describe the category with the largest deviance, or the first if there are only two."""
        counts = self.count_data.counts[0].astype(np.float64)
        is_binary = len(counts) <= 2
        deviances = compute_deviance(counts, counts.sum() * self.expected)
        index = 0 if is_binary else int(deviances.argmax())
        row = self.table.row(index, named=True)
        label = format_label(self.count_data.categories[index])
        return (
            f"The outcome '{label}'{'' if is_binary else ' stands out most: it'} came up "
            f"{format_count_with_noun(counts[index], 'time')} in {row['trials']:,}, against an "
            f"expected {format_number(row['trials'] * row['expected'])}."
        )

    def _describe_multiple_groups(self) -> list[str]:
        verdicts, sentences = self._sort_verdicts(), []
        headings = {
            Verdict.BIASED: "Biased",
            Verdict.FAIR: f"Fair, to a tolerance of {format_level(self.tolerance)}",
            Verdict.UNDECIDED: "Undecided, so shown to be neither biased nor fair",
        }
        for verdict, heading in headings.items():
            if (rows := verdicts.filter(verdict=verdict.value)).height:
                names = format_leading_names(
                    rows, lambda row: format_qualified_group_name(row, self.by)
                )
                sentences.append(f"{heading}: {names}.")
        return [
            *sentences,
            f"Each group is tested on the same {self._format_category_count()}.",
            build_correction_sentence(verdicts.height, Verdict.BIASED, self.level, self.correction),
        ]

    def _sort_verdicts(self) -> pl.DataFrame:
        """Return `verdicts` by descending Bayes factor."""
        return self.verdicts.sort("log_bayes_factor", descending=True, maintain_order=True)


def _format_relative_bias(bias: float) -> str:
    """Return `bias` as a percentage with three significant digits."""
    return f"{format_number(float(f'{100 * bias:.3g}'))}%"
