"""One read of an open input, with given unit and time columns."""

from dataclasses import dataclass, replace

from tallybayes.data.design.model import DesignData, add_overlap
from tallybayes.data.loading import OpenInput, count_input
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.roles import METRIC_COLUMN
from tallybayes.data.operations.blank_groups import find_blank_labels
from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import ColumnResolver
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import NoteKind
lazy from tallybayes.data.aggregation.clusters import (
    UnitCounts,
    aggregate_table_rows,
    aggregate_units,
)
lazy from tallybayes.data.aggregation.datasets import CountDataset, Dataset, TableDataset
lazy from tallybayes.data.aggregation.time_bins import MAX_STRATUM_TIMES, TimeBinner
lazy from tallybayes.data.aggregation.units import find_unit_label
lazy from tallybayes.data.operations.recode import recode_categories

_MIN_SHARED_UNIT_FRACTION = 0.5  # Pairing discards the units that some group lacks.
_MAX_INFERRED_PAIR_ARMS = 1000
_CLUSTER_TIME_RESOLUTION = "hour"  # Finer first times would make every cluster distinct.


@dataclass(frozen=True)
class DesignReader:
    """An open input, and the columns and options of the verb that reads it."""

    opened: OpenInput
    within: tuple[str, ...]
    strata: tuple[str, ...]
    pair: tuple[str, ...]
    is_comparison: bool
    is_contrast: bool
    """Whether this is a comparison and not a ranking."""
    uses_time: bool
    min_cluster_size: int
    has_scores: bool

    def read_design(
        self, read_options: ReadOptions, is_unit_inferred: bool, *, is_time_inferred: bool = False
    ) -> DesignData:
        """Return the design. A retained column in `read_options` identifies the units.

        Raises:
            UnusedUnitError: If `is_unit_inferred`, and no group has a repeated unit.
        """
        if not read_options.retained_columns:
            return self.read_independent_rows(read_options)
        by_time = self._is_split_by_time(read_options)
        dataset, binner = self.create_dataset(read_options, has_unit=True), None
        if self.uses_time and (time := dataset.roles.time):
            max_count = None if read_options.period else MAX_STRATUM_TIMES
            binner = TimeBinner(time, read_options.date_format, max_count, _CLUSTER_TIME_RESOLUTION)
        units = aggregate_units(dataset, by_time=by_time, binner=binner)
        design = self._build_design(units.count_data)
        columns = [*design.count_data.by, *design.within]
        column = quote_label(units.column)
        advice = "To count each row on its own, give cluster=False (--no-cluster)."
        # Pairing cannot honour given strata or a given time.
        may_pair = not self.strata and (is_time_inferred or design.count_data.time is None)
        if is_unit_inferred and may_pair and self._has_shared_units(design, units):
            pair = (units.column,)
            paired = replace(self, pair=pair, uses_time=False).read_independent_rows(
                replace(read_options, extra_keys=self.within + pair, retained_columns=(), time=None)
            )
            text = f"The groups share their values of {column}, so it was taken as pair. {advice}"
            return paired.add_note(NoteKind.COLUMNS, text)
        overlapping_unit_count = self._count_overlapping_units(design, units)
        if is_unit_inferred and not units.has_repeated_rows(columns):
            raise UnusedUnitError(overlapping_unit_count)
        if self.min_cluster_size > 1 and (
            unit_hash := units.find_small_cluster(columns, self.min_cluster_size)
        ):
            label = find_unit_label(dataset, unit_hash, by_time=by_time)
            design = replace(design, smallest_cluster_label=label)
        count_data, clusters = units.build_clusters(columns)
        count_data = replace(count_data, by=design.count_data.by)
        design = replace(design, count_data=count_data, cluster=units.column, clusters=clusters)
        if units.exposures:
            count_data, clusters = units.exposures.build_clusters(columns)
            design = replace(design, exposures=DesignData(count_data, clusters=clusters))
        design = add_overlap(design, units.column, overlapping_unit_count)
        text = f"Values of {column} repeat, so it was taken as cluster. {advice}"
        return design.add_note(NoteKind.COLUMNS, text) if is_unit_inferred else design

    def read_independent_rows(self, read_options: ReadOptions) -> DesignData:
        """Return the design of rows that have no unit column."""
        if self.is_contrast and not (self.strata or self.pair):
            dataset = self.create_dataset(read_options)
            has_time = self.uses_time and dataset.roles.time is not None
            if dataset.roles.by and not has_time and (rows_dataset := dataset.select_count_rows()):
                count_data, rows = aggregate_table_rows(rows_dataset)
                return replace(self._build_design(count_data), rows=rows)
        count_data = count_input(
            self.opened,
            read_options,
            rows_as_groups=self.is_comparison,
            by_time=self._is_split_by_time(read_options),
            max_time_count=MAX_STRATUM_TIMES,
        )
        return self._build_design(count_data)

    def _is_split_by_time(self, read_options: ReadOptions) -> bool:
        return self.uses_time if self.is_contrast else read_options.period is not None

    def create_dataset(self, read_options: ReadOptions, *, has_unit: bool = False) -> Dataset:
        """Return the input as a dataset. If `has_unit`, an engine may merge identical units."""
        if isinstance(self.opened, CountData):
            count_data = recode_categories(self.opened, read_options)
            include_time = self.uses_time or read_options.period is not None
            return CountDataset(count_data, read_options, include_time=include_time, in_order=False)
        dataset = TableDataset(self.opened, read_options)
        # An engine gives each unit its first time, and compares the labels as they are written.
        splits_units = not self.is_contrast and read_options.period is not None
        if has_unit and not splits_units and read_options.case != "merge":
            dataset.enable_unit_merging(_CLUSTER_TIME_RESOLUTION)
        return dataset

    def _build_design(self, count_data: CountData) -> DesignData:
        """Resolve the names of the verb's columns."""
        resolver = ColumnResolver(count_data.groups.columns, "the data")
        within, strata, pair = map(resolver.resolve_names, (self.within, self.strata, self.pair))
        for parameter, names in {"strata": strata, "pair": pair, "time": [count_data.time]}.items():
            if duplicates := [name for name in within if name in names]:
                raise InputError(
                    f"within and {parameter} both name column {format_labels(duplicates)}. "
                    "Remove it from one of them.",
                    "within",
                )
        if not self.is_contrast:
            count_data = count_data.move_time_to_by()
        # In a saved tally with no other group column, the values of that column are the arms.
        has_other_arms = len(count_data.by) > 1 or bool(count_data.roles.metrics)
        if self.is_comparison and count_data.has_metrics and has_other_arms:
            within = tuple(dict.fromkeys((METRIC_COLUMN, *within)))
        # The exposures of existing counts have other groups, so `_load_exposures` regroups them.
        counts = None if isinstance(self.opened, CountData) else count_data.exposures
        exposures = DesignData(counts, pair=pair) if counts else None
        return DesignData(count_data, within, strata, pair, exposures=exposures)

    def _count_overlapping_units(self, design: DesignData, units: UnitCounts) -> int:
        if not (self.is_contrast and (arm_columns := design.arm_columns)):
            return 0
        is_arm = ~find_blank_labels(design.count_data.groups, arm_columns)
        return units.count_overlapping_units(arm_columns, design.partition_columns, is_arm)

    def _has_shared_units(self, design: DesignData, units: UnitCounts) -> bool:
        """Return whether most units occur in every arm, so that `pair` applies."""
        count_data, arm_columns = design.count_data, design.arm_columns
        has_values = count_data.is_rate or self.has_scores
        if not (self.is_comparison and has_values and arm_columns) or count_data.weights:
            return False
        if count_data.groups.select(arm_columns).n_unique() > _MAX_INFERRED_PAIR_ARMS:
            return False
        is_arm = ~find_blank_labels(count_data.groups, arm_columns)
        shared, total = units.count_shared_units(arm_columns, design.within, is_arm)
        return bool(
            shared.all()
            and shared.max(initial=0) > 1
            and shared.sum() >= _MIN_SHARED_UNIT_FRACTION * total.sum()
        )


class UnusedUnitError(InputError):
    """An inferred unit column does not apply, because no group has a repeated unit."""

    def __init__(self, overlapping_unit_count: int) -> None:
        super().__init__("No group has a repeated unit.")
        self.overlapping_unit_count = overlapping_unit_count
