"""Base class of `Estimate`, `Track` and `Forecast`, whose rows each describe one proportion."""

from dataclasses import dataclass
from typing import Any

import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.rate_phrases import (
    find_extreme_indices,
    format_rate_estimate,
    format_short_rate_estimate,
)
from tallybayes.analyses.common.result import Result, build_base_fields
from tallybayes.data.model.counts import CountData
from tallybayes.data.operations.blank_groups import find_blank_labels
from tallybayes.display.axes import MAX_LABELED_ROWS, draw_intervals, select_rows_to_plot, set_title
from tallybayes.display.formatting import (
    format_group_name,
    format_level,
)
from tallybayes.display.tables import DisplayColumn, TableRow, make_value_column
from tallybayes.typing import FloatArray

_MAX_METRICS = 8  # Described in the summary.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProportionResult(Result):
    """A result with one row per group for a rate, or per group and category otherwise.

    Attributes:
        categories: The category labels. For a rate, the success comes first.
        is_rate: Whether only the first category is reported.
        alpha: The prior concentration of each category.
        quantity: The name and scale of what is measured. With scores, there is one row per group.
    """

    categories: tuple[str, ...]
    is_rate: bool
    alpha: FloatArray
    quantity: Quantity

    @property
    def _has_category_rows(self) -> bool:
        return not (self.is_rate or self.quantity.scores)

    @property
    def _key_columns(self) -> tuple[str, ...]:
        return (*self.by, "category") if self._has_category_rows else self.by

    @property
    def _reported_category_count(self) -> int:
        return len(self.categories) if self._has_category_rows else 1

    def build_json_fields(self) -> dict[str, Any]:
        """Return the prior concentrations."""
        return {"prior": self.alpha} | super().build_json_fields()

    def _format_row_labels(self, rows: pl.DataFrame) -> list[str]:
        return [format_group_name(row, self._key_columns) for row in rows.iter_rows(named=True)]

    def _format_name_in_metric(self, row: TableRow) -> str:
        """Return the name of `row` without its metric."""
        return format_group_name(row, self._key_columns[self.quantity.has_metrics :])

    def _make_count_columns(self, is_optional: bool = False) -> list[DisplayColumn]:
        trials = make_value_column("trials", is_optional=is_optional)
        if self.quantity.scores:
            return [trials]
        name, header = "successes" if self.is_rate else "count", self.quantity.count_header
        return [make_value_column(name, header=header, is_optional=is_optional), trials]

    def _make_point_estimate_columns(self) -> list[DisplayColumn]:
        names = "mle", "mean", "mode"
        return [self.quantity.make_column(name, is_optional=name != "mean") for name in names]

    def _select_named_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows that a sentence may name: those with trials and no blank group label."""
        has_trials = rows["trials"].to_numpy() > 0
        for is_selected in has_trials & ~find_blank_labels(rows, self.by), has_trials:
            if is_selected.any():
                return rows.filter(is_selected)
        return rows

    def _split_metrics(self, rows: pl.DataFrame) -> list[tuple[Quantity, pl.DataFrame]]:
        """Return the quantity and the rows of each metric that the summary describes."""
        if not self.quantity.has_metrics:
            return [(self.quantity, rows)]
        metrics = rows[self.by[0]]
        return [
            (self.quantity.select_metric(metric), rows.filter(metrics == metric))
            for metric in metrics.unique(maintain_order=True)[:_MAX_METRICS]
        ]

    def _describe_blank_exclusion(self, rows: pl.DataFrame, named_rows: pl.DataFrame) -> str:
        """Return a clause if `named_rows` omits rows that have trials, otherwise ''."""
        has_exclusion = named_rows.height < (rows["trials"] > 0).sum()
        return ", blank labels aside" if has_exclusion else ""

    def _describe_extremes(
        self, rows: pl.DataFrame, predicate: str = "is", center_column: str = "mean"
    ) -> str:
        """Describe the only row, or those with the extreme `center_column`, of each metric."""
        sentences, has_ranges = [], False
        for quantity, metric_rows in self._split_metrics(rows):
            clause = f"{quantity.name} {predicate}"
            sentence, has_range = self._describe_metric(
                metric_rows, quantity, clause, center_column
            )
            sentences.append(sentence)
            has_ranges |= has_range
        if has_ranges:
            level = format_level(self.level)
            sentences.append(f"Each range holds its true value with {level} probability.")
        return " ".join(sentences)

    def _describe_metric(
        self, rows: pl.DataFrame, quantity: Quantity, clause: str, center_column: str
    ) -> tuple[str, bool]:
        """Return the sentence on one metric's `rows`, and whether it leaves the level unstated."""
        named_rows = self._select_named_rows(rows)
        indices = find_extreme_indices(named_rows, center_column, quantity)
        highest, lowest = (named_rows.row(index, named=True) for index in indices)
        estimate = format_rate_estimate(highest, self.level, center_column, quantity)
        if rows.height == 1 or rows.select(center_column, "lower", "upper").n_unique() == 1:
            return f"{'The' if rows.height == 1 else 'Each'} {clause} {estimate}.", False
        highest_name, lowest_name = map(self._format_name_in_metric, (highest, lowest))
        if indices[0] == indices[1]:
            return f"For {highest_name}, the {clause} {estimate}.", False
        highest_text, lowest_text = (
            format_short_rate_estimate(row, center_column, quantity) for row in (highest, lowest)
        )
        # If no group has a success, or none a failure, only the trial counts order them.
        if highest["mle"] == lowest["mle"] and highest["mle"] in quantity.bounds:
            finding = f"{highest_text} for {highest_name} and {lowest_text} for {lowest_name}"
        else:
            finding = (
                f"highest for {highest_name} ({highest_text}) and "
                f"lowest for {lowest_name} ({lowest_text})"
            )
        return f"The {clause} {finding}{self._describe_blank_exclusion(rows, named_rows)}.", True

    def _draw_intervals(self, ax: Axes, column_names: tuple[str, str, str], title: str) -> None:
        """Draw one interval per row. `column_names` names the center, lower and upper columns."""
        preserve_order = self._has_category_rows or self.quantity.has_metrics
        rows = select_rows_to_plot(self.table, column_names[0], preserve_order)
        if not preserve_order:
            rows = rows.sort(pl.col("trials") == 0, maintain_order=True)
        has_labels = rows.height <= MAX_LABELED_ROWS
        labels = self._format_row_labels(rows) if has_labels else None
        center, lower, upper = (rows[name].to_numpy() for name in column_names)
        draw_intervals(ax, labels, center, lower, upper)
        set_title(ax, f"{title}, with {format_level(self.level)} intervals")
        if not has_labels:
            ax.set_ylabel(f"{self.table.height:,} rows, highest first")


def build_result_fields(
    count_data: CountData, alpha: FloatArray, level: float, quantity: Quantity | None = None
) -> dict[str, Any]:
    """Return the `ProportionResult` constructor arguments other than `table`."""
    return build_base_fields(count_data, level) | {
        "by": count_data.by,
        "categories": count_data.categories,
        "is_rate": count_data.is_rate,
        "alpha": alpha,
        "quantity": quantity or Quantity.from_counts(count_data),
    }
