"""`ReportContent`: the data and options of a report, and the results computed from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import polars as pl

from tallybayes.analyses.common.result import Result
from tallybayes.analyses.common.verdicts import Verdict
from tallybayes.data.design import load_design
from tallybayes.data.loading import load_counts
from tallybayes.data.model.counts import CountData
from tallybayes.data.options import DataInput, to_string_tuple
from tallybayes.data.parsing.columns import ColumnResolver
from tallybayes.notes import Note, NoteKind

type Options = Mapping[str, Any]
type VerbCall = partial[Result]


@dataclass
class ReportContent:
    """The input of a report, and the results computed so far, the main one first."""

    data: DataInput
    """`CountData` that every verb can regroup or, with `row_verb`, the rows."""
    options: Options
    """The options of the verbs that differ from their defaults."""
    data_options: Options
    included_sections: tuple[str, ...] = ()
    """The verbs that `include` names."""
    row_verb: str | None = None
    """The verb that reads the rows of `data` itself, such as ratings. It is the only section."""
    results: dict[str, Result] = field(default_factory=dict)
    calls: dict[str, VerbCall] = field(default_factory=dict)
    """The call that computed each result, for repeating it under another prior."""
    requested_sections: set[str] = field(default_factory=set)
    """The verbs that an option asked for, as opposed to those that suit the data."""
    scopes: dict[str, str] = field(default_factory=dict)
    """A phrase for each result that covers other trials than a reader would assume."""
    section_notes: list[Note] = field(default_factory=list)
    """The reasons for skipped sections, and options that would add one."""

    @property
    def count_data(self) -> CountData:
        """`data`, in a report whose verbs take counts."""
        assert isinstance(self.data, CountData)
        return self.data

    @property
    def main_name(self) -> str:
        """The verb of the first section."""
        return next(iter(self.results))

    @property
    def time_column(self) -> str | None:
        """The column that orders the trials."""
        return self.count_data.time_column

    @property
    def within(self) -> tuple[str, ...]:
        """The columns that partition the data, as the caller spelled them."""
        return to_string_tuple(self.options.get("within") or ())

    @property
    def by(self) -> tuple[str, ...]:
        """The group columns, without that of the metrics."""
        return self.count_data.by[self.count_data.has_metrics :]

    @property
    def has_values(self) -> bool:
        """Whether each group has one value, a rate or a mean score, as opposed to proportions."""
        return self.count_data.is_rate or "scores" in self.options

    @cached_property
    def groups(self) -> pl.DataFrame:
        """The metric, `by` and `within` of each group.

        Rows of totals are groups, unless they are times or clusters.
        """
        count_data = self.count_data
        rows_as_groups = bool(count_data.roles.total_roles) and not (
            self.time_column or self.options.get("cluster") or count_data.has_metrics
        )
        return load_counts(
            count_data,
            {},
            extra_keys=self.within,
            rows_as_groups=rows_as_groups,
            accepts_weights=True,
        ).groups

    @cached_property
    def group_count(self) -> int:
        """The largest number of groups that share a metric and a value of `within`."""
        groups, within = self.groups, self.within
        columns = groups.columns[: self.count_data.has_metrics]
        columns += ColumnResolver(groups.columns, "the data").resolve_names(within)
        if not columns:
            return max(groups.height, 1)
        return int(groups.select(pl.len().over(columns).max()).item())

    @cached_property
    def cluster(self) -> str | None:
        """The column, given or inferred, whose values have several trials within a group."""
        return load_design(
            self.count_data, {}, cluster=self.options.get("cluster"), within=self.within
        ).cluster

    @property
    def has_changed(self) -> bool:
        """Whether `changes` found a change point in any group."""
        changes = self.results.get("changes")
        return changes is not None and Verdict.CHANGED in changes.list_findings()

    @property
    def typed_notes(self) -> tuple[Note, ...]:
        """The distinct notes of all results, then `section_notes`."""
        notes = (note for result in self.results.values() for note in result.typed_notes)
        return tuple(dict.fromkeys([*notes, *self.section_notes]))

    def add_note(self, text: str) -> None:
        """Append a note to `section_notes`."""
        self.section_notes.append(Note(NoteKind.ANALYSIS, text))

    def list_findings(self) -> set[str]:
        """Return the findings of all results; undecided only of the main and requested ones."""
        decisive_names = {self.main_name, *self.requested_sections}
        return {
            finding
            for name, result in self.results.items()
            for finding in result.list_findings()
            if finding != Verdict.UNDECIDED or name in decisive_names
        }
