"""The result of `confusion`."""

from dataclasses import dataclass
from typing import Any

import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.priors import format_prior
from tallybayes.analyses.common.result import Result, Summary
from tallybayes.analyses.common.tables import format_qualified_group_name
from tallybayes.analyses.confusion.plots import (
    compute_matrix_figure_size,
    plot_matrix,
    plot_metrics,
)
from tallybayes.display.axes import MAX_LABELED_ROWS, compute_interval_figure_size
from tallybayes.display.figures import FigureSize
from tallybayes.display.formatting import (
    format_count_with_noun,
    format_level,
    format_percent,
    format_percent_interval,
    quote_label,
)
from tallybayes.display.tables import (
    MAX_DISPLAY_ROWS,
    DisplayColumn,
    TableRow,
    make_label_columns,
    make_rate_column,
    make_value_column,
)
from tallybayes.typing import FloatArray

_CLASS_METRICS = ("precision", "recall", "f1")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Confusion(Result):
    """A classifier's accuracy and macro F1, and each class's precision, recall and F1.

    Attributes:
        matrix: The nonzero cells: the `by` columns, `actual`, `predicted` and `count`.
        categories: The classes that occur, in order.
        prior: The pseudocounts of a correct and of a wrong prediction.
    """

    matrix: pl.DataFrame
    categories: tuple[str, ...]
    prior: FloatArray

    @property
    def _overall_rows(self) -> pl.DataFrame:
        return self.table.filter(pl.col("category").is_null())

    def build_summary(self) -> Summary:
        """Describe the accuracy and, for one group, the weakest class and the commonest error."""
        accuracies = self.table.filter(metric="accuracy").sort("mean", maintain_order=True)
        if accuracies.height > 1:
            lowest, highest = (accuracies.row(index, named=True) for index in (0, -1))
            sentences = [
                f"Of {accuracies.height:,} groups, {format_qualified_group_name(highest, self.by)} "
                f"has the highest estimated accuracy: {self._describe_estimate(highest)}.",
                f"The lowest is that of {format_qualified_group_name(lowest, self.by)}: "
                f"{self._describe_estimate(lowest)}.",
            ]
        else:
            row = accuracies.row(0, named=True)
            sentences = [
                f"The classifier got {round(row['mle'] * row['support']):,} of "
                f"{format_count_with_noun(row['support'], 'prediction')} right, an accuracy of "
                f"{self._describe_estimate(row)}.",
                *self._describe_baseline(row),
                *self._describe_classes(),
                *self._describe_commonest_error(),
            ]
        return Summary.from_sentences(
            sentences, f"Each metric starts from {format_prior(self.prior)}."
        )

    def _describe_estimate(self, row: TableRow) -> str:
        bounds = row["lower"], row["upper"]
        interval = f"{format_level(self.level)} interval: {format_percent_interval(*bounds)}"
        return f"{format_percent(row['mle'], *bounds)} ({interval})"

    def _describe_baseline(self, accuracy: TableRow) -> list[str]:
        """Say if the accuracy's interval reaches that of always predicting the commonest class."""
        supports = self.matrix.group_by("actual", maintain_order=True).agg(pl.sum("count"))
        label, count = supports.row(supports["count"].arg_max() or 0)
        if supports.height == 1 or count / accuracy["support"] < accuracy["lower"]:
            return []
        return [
            f"Always answering {quote_label(label)} would be right in "
            f"{format_percent(count / accuracy['support'])} of these cases."
        ]

    def _describe_classes(self) -> list[str]:
        recalls = self.table.filter(metric="recall")
        if recalls.height == 1:
            recall, precision = recalls.row(0, named=True), self.table.filter(metric="precision")
            name = quote_label(recall["category"])
            sentences = [f"It never predicted {name}."]
            if self.matrix["predicted"].eq(recall["category"]).any():
                estimate = self._describe_estimate(precision.row(0, named=True))
                sentences = [f"When it predicted {name}, the share right was {estimate}."]
            if recall["support"]:
                estimate = self._describe_estimate(recall)
                sentences.append(f"Of the actual cases of {name}, it found {estimate}.")
            return sentences
        recalls = recalls.filter(pl.col("support") > 0)
        recalls = recalls.filter(pl.col("mle") == pl.min("mle"))
        weakest = recalls.sort("support", descending=True, maintain_order=True).row(0, named=True)
        if weakest["mle"] == 1:
            return []
        cases = format_count_with_noun(weakest["support"], "case")
        subject = "The class" if recalls.height == 1 else f"One of the {recalls.height:,} classes"
        return [
            f"{subject} that it found least often is {quote_label(weakest['category'])}: "
            f"{self._describe_estimate(weakest)} of {cases}."
        ]

    def _describe_commonest_error(self) -> list[str]:
        errors = self.matrix.filter(pl.col("actual") != pl.col("predicted"))
        errors = errors.filter(pl.col("count") == pl.max("count"), pl.col("count") > 1)
        if errors.is_empty():
            return []
        row = errors.row(0, named=True)
        subject = "Its most frequent mistake"
        if errors.height > 1:
            subject = f"One of its {errors.height:,} most frequent mistakes"
        return [
            f"{subject} is to predict {quote_label(row['predicted'])} for "
            f"{quote_label(row['actual'])}: {format_count_with_noun(row['count'], 'time')}."
        ]

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the keys, the observed value and the interval."""
        return [
            *make_label_columns(self.by),
            *make_label_columns(["metric", "category"], null_label="(all)"),
            make_value_column("support", is_optional=True),
            make_rate_column("mle", "observed"),
            self.make_interval_column(),
        ]

    def build_display_tables(self) -> list[tuple[pl.DataFrame, list[DisplayColumn]]]:
        """Return `table` or, if that is long, the overall metrics and one row per class."""
        columns = self.build_display_columns()
        if self.table.height <= MAX_DISPLAY_ROWS:
            return [(self.table, columns)]
        observed = [self.table.filter(metric=name)["mle"].alias(name) for name in _CLASS_METRICS]
        classes = self.table.filter(metric="f1").select(
            *self.by, "category", "support", "lower", "upper"
        )
        class_columns = [
            *make_label_columns([*self.by, "category"]),
            make_value_column("support", is_optional=True),
            *(make_value_column(name, "{:.1%}".format) for name in _CLASS_METRICS),
            self.make_interval_column("interval of f1"),
        ]
        return [(self._overall_rows, columns), (classes.with_columns(observed), class_columns)]

    def build_json_fields(self) -> dict[str, Any]:
        """Return the prior and the nonzero cells of the matrix."""
        return {"prior": self.prior, "matrix": self.matrix}

    @property
    def kinds(self) -> tuple[str, ...]:
        """The `matrix`, summed over the groups, and the `intervals` of the metrics."""
        return ("matrix", "intervals")

    def _select_plotted_metrics(self) -> pl.DataFrame:
        return self.table if self.table.height <= MAX_LABELED_ROWS else self._overall_rows

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return a figure size that fits the labels."""
        if kind == "matrix":
            return compute_matrix_figure_size(len(self.categories))
        return compute_interval_figure_size(self._select_plotted_metrics().height)

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw the matrix or the intervals. A long table shows only its overall metrics."""
        if kind == "matrix":
            plot_matrix(ax, self.matrix, self.categories, self._overall_rows.height // 2)
        else:
            plot_metrics(ax, self._select_plotted_metrics(), self.by, self.level)
