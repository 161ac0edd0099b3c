"""`Quantity`: the name and the number format of what a result measures."""

from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import NDArray
lazy from matplotlib.axis import Axis
lazy from matplotlib.ticker import ScalarFormatter

from tallybayes.analyses.common.reductions import MEAN_REDUCTION, Reduction
from tallybayes.analyses.common.scores import Scores, ScoresArgument, format_score, resolve_scores
from tallybayes.data.model.counts import CountData
from tallybayes.display.axes import format_figure_label, format_percent_axis
from tallybayes.display.formatting import (
    format_label,
    format_level,
    format_parameter_value,
    format_percent,
    quote_label,
)
from tallybayes.display.tables import DisplayColumn
lazy from tallybayes.data.design import DesignData

_AFFIRMATIVE_LABELS = ("success", "1", "true", "yes", "y", "t")
_NEGATIVE_LABELS = ("false", "no", "n", "f")
_GENERIC_METRICS = ("successes", "success", "outcome")
_SCALED_COLUMNS = {
    "mle",
    "cluster_mean",
    "mean",
    "mode",
    "lower",
    "upper",
    "decision_lower",
    "decision_upper",
}
_REDUCED_RATE_NOUNS = {"mean": "rate", "any": "at-least-once rate", "all": "every-time rate"}
_MAX_HEADER_LENGTH = 24


@dataclass(frozen=True)
class Quantity:
    """A rate, the proportions of several categories, or a mean score."""

    success_label: str | None = "success"
    """The category that is counted. None for proportions and scores."""
    metric: str | None = None
    """The name of the only metric, if it has one."""
    has_metrics: bool = False
    """Whether the first key column names each row's metric."""
    scores: Scores | None = None
    reduction: Reduction = MEAN_REDUCTION

    @classmethod
    def from_counts(
        cls,
        count_data: CountData,
        scores: Scores | None = None,
        reduction: Reduction = MEAN_REDUCTION,
    ) -> Self:
        """Return the quantity that `count_data` measures."""
        label = count_data.categories[0] if count_data.is_rate and scores is None else None
        metric = count_data.metric_name
        metric = None if metric is None or metric.lower() in _GENERIC_METRICS else metric
        return cls(label, metric, count_data.has_metrics, scores, reduction)

    def select_metric(self, metric: str) -> Self:
        """Return the quantity of the rows of one metric."""
        return replace(self, metric=metric, has_metrics=False)

    @property
    def _subject_names(self) -> list[str]:
        """The success label and the metric, without those that carry no information."""
        label, metrics = self.success_label, [] if self.metric is None else [self.metric]
        if label is None or label.lower() in _AFFIRMATIVE_LABELS or label == self.metric:
            return metrics
        needs_metric = label.lower() in _NEGATIVE_LABELS or label.isdecimal()
        return [label, *metrics] if needs_metric else [label]

    @property
    def subject(self) -> str:
        """What is counted, such as "'errors'" or "'no' in 'clicked'". Empty if it has no name."""
        return " in ".join(map(quote_label, self._subject_names))

    @property
    def noun(self) -> str:
        """The kind of quantity, such as 'rate', 'pass@5 rate', 'share' or 'mean score'."""
        if self.scores:
            return self.scores.name
        if self.success_label is None:
            return "share"
        return _REDUCED_RATE_NOUNS.get(self.reduction.name, f"{self.reduction.name} rate")

    @property
    def name(self) -> str:
        """`noun` with `subject`, such as "rate of 'errors'"."""
        if not self.subject:
            return self.noun
        return f"{self.noun} {'in' if self.success_label is None else 'of'} {self.subject}"

    @property
    def count_header(self) -> str:
        """The header of the displayed count of successes."""
        names = self._subject_names
        if self.success_label is None or self.has_metrics or len(names) > 1:
            return "count"
        if not names:
            return "successes"
        header = format_label(names[0])
        return header if len(header) <= _MAX_HEADER_LENGTH else "count"

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest possible value."""
        return (self.scores.minimum, self.scores.maximum) if self.scores else (0.0, 1.0)

    def scale_columns(self, columns: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Return `columns`, with the estimates and bounds converted from [0, 1] to scores."""
        if not self.scores:
            return columns
        names = columns.keys() & _SCALED_COLUMNS
        return columns | {name: self.scores.convert_to_scores(columns[name]) for name in names}

    def format_value(self, value: float, lower: float, upper: float) -> str:
        """Format `value` with the precision that the interval from `lower` to `upper` supports."""
        return (format_score if self.scores else format_percent)(value, lower, upper)

    def format_interval(self, lower: float, upper: float) -> str:
        """Format an interval, such as '78.4% to 88.4%' or '3.9 to 4.4'."""
        return " to ".join(self.format_value(bound, lower, upper) for bound in (lower, upper))

    def format_threshold(self, threshold: float) -> str:
        """Format a value that the user gave."""
        return format_parameter_value(threshold) if self.scores else format_level(threshold)

    def make_column(
        self, name: str, header: str | None = None, is_optional: bool = False
    ) -> DisplayColumn:
        """Return a column of values, with the precision of each row's `lower` and `upper`."""
        return DisplayColumn(
            header or name,
            lambda row: self.format_value(row[name], row["lower"], row["upper"]),
            is_optional=is_optional,
        )

    def make_interval_column(self, level: float, kind: str = "interval") -> DisplayColumn:
        """Return the column of `lower` and `upper`, with a header such as '95% HDI'."""
        return DisplayColumn(
            f"{format_level(level)} {kind}",
            lambda row: self.format_interval(row["lower"], row["upper"]),
        )

    def format_axis(self, axis: Axis, prefix: str = "") -> None:
        """Set the tick format of `axis`, and label it with `prefix` and `name`."""
        if self.scores:
            axis.set_major_formatter(ScalarFormatter(useOffset=False))
        else:
            format_percent_axis(axis)
        axis.set_label_text(format_figure_label(prefix + self.name, 70))


RATE = Quantity()
"""A rate with no name."""


def resolve_quantity(design: DesignData, scores: ScoresArgument, reduction: Reduction) -> Quantity:
    """Return the quantity of `design`. Raise `InputError` if `reduction` does not apply to it."""
    count_data = design.count_data
    quantity = Quantity.from_counts(count_data, resolve_scores(scores, count_data), reduction)
    reduction.validate_data(
        has_units=bool(design.cluster or design.pair), is_rate=quantity.success_label is not None
    )
    if reduction.subset_size and design.cluster and design.clusters:
        min_size = design.clusters.counts.sum(axis=1).min(initial=reduction.subset_size)
        reduction.validate_unit_size(design.cluster, design.smallest_cluster_label, int(min_size))
    return quantity
