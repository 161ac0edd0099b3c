"""`DesignData`, and its transformations that need no further read of the input."""

from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from tallybayes.data.model.counts import CountData
from tallybayes.data.model.grouping import group_rows, sort_by_first_appearance
from tallybayes.data.model.histograms import CountHistogram
from tallybayes.data.model.roles import METRIC_COLUMN
from tallybayes.data.operations.blank_groups import drop_blank_groups, find_blank_labels
from tallybayes.display.formatting import format_count_with_noun, quote_label
from tallybayes.notes import Note, NoteKind


@dataclass(frozen=True, eq=False)
class DesignData:
    """Counts, and the resolved columns that say how the trials depend on each other."""

    count_data: CountData
    """Grouped by `by`, `within`, `strata` or `pair`, and any time, but not by `cluster`."""
    within: tuple[str, ...] = ()
    strata: tuple[str, ...] = ()
    pair: tuple[str, ...] = ()
    cluster: str | None = None
    """None with sample weights, whose sums then count each cluster as one trial."""
    clusters: CountHistogram | None = None
    """Each cluster is in one group: that of its first period and its most frequent stratum."""
    rows: CountHistogram | None = None
    """The rows of a table of totals that nothing else subdivides, for their dispersion."""
    by_segment: DesignData | None = None
    """With `rows`: the same data with one group per row, and the columns for that as `strata`."""
    by_period: DesignData | None = None
    """The same data split by the table's only date column, for the caller to use or ignore."""
    exposures: DesignData | None = None
    """The design of `count_data.exposures`."""
    overlapping_unit_count: int = 0
    """The number of units that occur in several arms of a comparison without `pair`."""
    smallest_cluster_label: object = None
    """The label of the smallest cluster, if it has fewer trials than `min_cluster_size`."""

    @property
    def arm_columns(self) -> list[str]:
        """The columns of `by` that have no other role."""
        other_columns = (*self.within, *self.strata, *self.pair, self.count_data.time)
        return [name for name in self.count_data.by if name not in other_columns]

    @property
    def partition_columns(self) -> list[str]:
        """The columns of `within` that partition the units, which all metrics share."""
        has_metrics = self.count_data.has_metrics
        return [name for name in self.within if not (has_metrics and name == METRIC_COLUMN)]

    def add_note(self, kind: NoteKind, text: str) -> Self:
        """Return the design with another note."""
        notes = (*self.count_data.typed_notes, Note(kind, text))
        return replace(self, count_data=replace(self.count_data, typed_notes=notes))


def drop_weighted_clusters(design: DesignData) -> DesignData:
    """Return the design without its clusters if the weights already account for them."""
    if not design.count_data.weights:
        return design
    by_period = design.by_period and drop_weighted_clusters(design.by_period)
    return replace(design, cluster=None, clusters=None, by_period=by_period)


def add_overlap(design: DesignData, column: str, unit_count: int) -> DesignData:
    """Return the design with the number of units that are in several arms, and its note."""
    if not unit_count:
        return design
    by_period = design.by_period and add_overlap(design.by_period, column, unit_count)
    design = replace(design, overlapping_unit_count=unit_count, by_period=by_period)
    values = format_count_with_noun(unit_count, "value")
    text = f"Found {values} of {quote_label(column)} in more than one group."
    return design.add_note(NoteKind.ANALYSIS, text)


def sum_over_time(design: DesignData) -> DesignData:
    """Return the design as if it had been read without its time column."""
    count_data = design.count_data
    keys = pl.DataFrame([column for column in count_data.groups if column.name != count_data.time])
    grouping = group_rows(keys, len(count_data.counts), "keep")
    grouping = sort_by_first_appearance(grouping) if count_data.preserves_input_order else grouping
    count_data = replace(
        count_data,
        groups=grouping.groups,
        counts=grouping.sum_by_group(count_data.counts),
        weights=count_data.weights and count_data.weights.map_arrays(grouping.sum_by_group),
        typed_notes=tuple(n for n in count_data.typed_notes if n.kind is not NoteKind.TIMES),
        time=None,
        roles=replace(count_data.roles, time=None),
    )
    clusters = design.clusters and design.clusters.map_groups(grouping.group_indices)
    return replace(design, count_data=count_data, clusters=clusters)


def drop_blank_arms(design: DesignData) -> DesignData:
    count_data = drop_blank_groups(design.count_data, design.arm_columns)
    if count_data is design.count_data:
        return design
    is_arm = ~find_blank_labels(design.count_data.groups, design.arm_columns)
    return replace(
        design,
        count_data=count_data,
        clusters=design.clusters and design.clusters.select_groups(is_arm),
        rows=design.rows and design.rows.select_groups(is_arm),
        by_segment=design.by_segment and drop_blank_arms(design.by_segment),
        by_period=design.by_period and drop_blank_arms(design.by_period),
    )
