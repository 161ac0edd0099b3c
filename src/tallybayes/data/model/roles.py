"""The resolved role of each column of a table."""

from dataclasses import dataclass, replace
from typing import Self

from tallybayes.notes import Note

METRIC_COLUMN = "metric"
"""The first group column of counts that have several metrics."""
FUNNEL_STEP_ROLE = "step"


@dataclass(frozen=True)
class Metric:
    """One of several measures of the same rows."""

    name: str
    outcome: str | None = None
    totals: tuple[str, ...] = ()
    """Without an `outcome`: the column of successes, then the column of trials."""


@dataclass(frozen=True)
class ColumnRoles:
    """The column names for each role, as one table spells them. An unused role is empty."""

    outcome: str | None = None
    """With several outcome columns, the first."""
    count_columns: tuple[str, ...] = ()
    """A weight column, one column per category, or the columns that `total_roles` describes."""
    total_roles: tuple[str, ...] = ()
    """For a table of totals, the role of each count column: successes, failures or trials.

    In a funnel, each has `FUNNEL_STEP_ROLE`.
    """
    metrics: tuple[Metric, ...] = ()
    """Empty unless the options name several outcomes, several successes or a funnel."""
    has_metric_column: bool = False
    """Whether `by` starts with `METRIC_COLUMN`, whose values must never be pooled."""
    has_flags: bool = False
    """Whether each row of a funnel is one unit, as opposed to totals."""
    sample_weight: str | None = None
    by: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    """The additional group columns that a verb requests, without those in `by`."""
    keep: tuple[str, ...] = ()
    """The columns to retain in the count sequence."""
    time: str | None = None
    period: str | None = None
    """The unit, from "second" to "year", to which an engine may truncate `time`."""
    unit: str | None = None
    """The column of `keep` that identifies clusters. An engine may merge identical clusters."""
    where: tuple[str, ...] = ()
    """The filtered columns, in the order of `ReadOptions.where`."""
    notes: tuple[Note, ...] = ()
    """The roles that were inferred."""

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The columns whose values identify a group."""
        return self.by + self.keys

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        """The columns of outcome labels."""
        names = [metric.outcome for metric in self.metrics] or [self.outcome]
        return tuple(name for name in names if name is not None)

    @property
    def is_funnel(self) -> bool:
        """Whether the count columns are the steps of a funnel."""
        return FUNNEL_STEP_ROLE in self.total_roles

    @property
    def has_counts_per_row(self) -> bool:
        """Whether each row holds the unweighted counts of all categories over several trials."""
        return bool(self.count_columns) and not (
            self.outcome_columns or self.has_flags or self.sample_weight
        )

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns whose values are used individually, and so must not be summed."""
        names = (*self.group_columns, *self.keep, *self.outcome_columns, self.time, *self.where)
        names = (*names, self.sample_weight)
        return tuple(name for name in dict.fromkeys(names) if name is not None)

    @property
    def used_columns(self) -> tuple[str, ...]:
        """Every column that has a role, without duplicates."""
        return tuple(dict.fromkeys(self.label_columns + self.count_columns))

    def add_metric_column(self) -> Self:
        """Return the roles after reading, in which several metrics form the first group column."""
        if len(self.metrics) < 2:
            return self
        return replace(self, by=(METRIC_COLUMN, *self.by), has_metric_column=True)

    def select_metric(self, metric: Metric) -> Self:
        """Return the roles with the measure columns of `metric` alone."""
        if metric.outcome is not None:
            return replace(self, outcome=metric.outcome)
        total_roles = (self.total_roles[0], self.total_roles[-1])
        return replace(self, count_columns=metric.totals, total_roles=total_roles)
