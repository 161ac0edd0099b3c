"""The result of `compare` for a rate or a mean score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.result import Summary
from tallybayes.analyses.common.verdicts import Verdict
from tallybayes.analyses.compare.base_result import BaseComparison
from tallybayes.analyses.compare.display import (
    make_contrast_columns,
    make_factor_columns,
    make_unit_columns,
)
from tallybayes.analyses.compare.plots import compute_figure_size, plot_arm_means, plot_contrasts
from tallybayes.analyses.compare.summary import build_comparison_summary
from tallybayes.display.figures import FigureSize
from tallybayes.display.formatting import format_probability
from tallybayes.display.tables import (
    DisplayColumn,
    make_label_columns,
    make_value_column,
)
from tallybayes.distributions.beta import Beta
from tallybayes.typing import IntArray

_MAX_UNSORTED_ARMS = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(BaseComparison):
    """Each group's posterior rate or mean score, and its contrast with the baseline.

    The contrast columns are NaN or null in a baseline's row.
    """

    @property
    def decision(self) -> str | None:
        """The decision if `verdicts` has exactly one row, otherwise None."""
        return self.verdicts["decision"][0] if self.verdicts.height == 1 else None

    @property
    def posterior(self) -> Beta:
        """The posterior of each row of `table`. A mean score is scaled to [0, 1]."""
        return Beta(*self.data.method.statistics.posterior_shapes.T)

    @property
    def kinds(self) -> tuple[str, ...]:
        """The plot kinds: differences from the baseline, lifts, and the groups' rates."""
        has_lift = self.data.metric.has_lift
        return ("difference", "lift", "rates") if has_lift else ("difference", "rates")

    def list_findings(self) -> set[str]:
        """Return the verdicts and decisions. A noninferior contrast is not undecided."""
        findings = super().list_findings() - {Verdict.UNDECIDED.value}
        return findings | set(self.verdicts["decision"].unique())

    def build_summary(self) -> Summary:
        """Return the verdicts, the effect size, the method and the prior."""
        return build_comparison_summary(self.data)

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the columns of the table of arms."""
        quantity = self.data.metric.quantity
        successes = make_value_column("successes", header=quantity.count_header, is_optional=True)
        return [
            *make_label_columns(self.data.design.label_columns),
            *([] if quantity.scores else [successes]),
            make_value_column("trials", is_optional=True),
            *make_unit_columns(self.table, self.by),
            quantity.make_column("mean", quantity.noun),
            quantity.make_interval_column(self.level),
            make_value_column("p_best", format_probability, f"P({self._get_superlative()})"),
        ]

    def _get_superlative(self) -> str:
        is_lower_better = self.data.design.is_lower_better
        return "lowest" if is_lower_better.all() else "best" if is_lower_better.any() else "highest"

    def build_display_tables(self) -> list[tuple[pl.DataFrame, list[DisplayColumn]]]:
        """Return the arms and the contrasts. A partition of many arms lists the best first."""
        design, arm_rows = self.data.design, self.data.arm_rows
        contrast_columns = [
            *make_label_columns(design.label_columns),
            *make_contrast_columns(self.data.metric),
            *make_factor_columns(self.data.options.stopping_rule),
            make_value_column("decision", str),
        ]
        order = self._compute_display_order(arm_rows)
        contrast_order = np.argsort(np.argsort(order)[design.treatment_indices])
        return [
            (arm_rows[order], self.build_display_columns()),
            (self.data.display_rows[contrast_order], contrast_columns),
        ]

    def _compute_display_order(self, arm_rows: pl.DataFrame) -> IntArray:
        design = self.data.design
        losses = np.where(design.is_lower_better, 1, -1) * arm_rows["mean"].to_numpy()
        losses[~design.counts.any(axis=1)] = np.inf
        is_sorted = design.partition_sizes[design.partition_indices] > _MAX_UNSORTED_ARMS
        return np.lexsort((np.where(is_sorted, losses, 0), design.partition_indices))

    def build_json_fields(self) -> dict[str, Any]:
        """Return the fields of every comparison, and `decision`."""
        return super().build_json_fields() | {"decision": self.decision}

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return a figure size that fits one label per row."""
        return compute_figure_size((self.table if kind == "rates" else self.verdicts).height)

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw one interval per arm for "rates", else one per contrast."""
        data, keys = self.data, self.data.design.label_columns
        if kind == "rates":
            is_baseline = self.table["verdict"].is_null()
            plot_arm_means(ax, data, data.arm_rows, keys, is_baseline)
        else:
            plot_contrasts(ax, data, data.display_rows, keys, kind)
