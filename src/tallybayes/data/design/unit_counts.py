"""The number of units in each arm, for the check of the allocation."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from tallybayes.data.design.model import DesignData
from tallybayes.data.design.reader import DesignReader
from tallybayes.data.loading import has_uncounted_units
from tallybayes.data.model.counts import CountData
from tallybayes.data.options import ReadOptions
lazy from tallybayes.data.operations.arm_units import count_arm_units


def add_unit_counts(
    reader: DesignReader, design: DesignData, read_options: ReadOptions
) -> DesignData:
    """Set `unit_counts`. If some rows lack the given time, this reads the input again."""
    names = [*design.arm_columns, *design.partition_columns]
    totals = _count_units(design, names)
    if has_uncounted_units(design.count_data):
        exposures = design.exposures or _load_exposures(reader, design, read_options)
        if names and set(names) <= set(exposures.count_data.groups.columns):
            totals = totals.update(_count_units(exposures, names), on=names)

    def set_unit_counts(item: DesignData) -> DesignData:
        return replace(item, count_data=replace(item.count_data, unit_counts=totals))

    by_period = design.by_period and set_unit_counts(design.by_period)
    return replace(set_unit_counts(design), by_period=by_period)


def _load_exposures(
    reader: DesignReader, design: DesignData, read_options: ReadOptions
) -> DesignData:
    """Return `design` with every trial, whatever its outcome and its time."""
    opened = reader.opened
    read_options = replace(
        read_options,
        extra_keys=reader.within + reader.strata + design.pair,
        retained_columns=(design.cluster,) if design.cluster else (),
        period=None,
    )
    if isinstance(opened, CountData):
        opened = opened.exposures or opened
        read_options = replace(read_options, success=(), failure=(), categories=(), time=None)
    reader = replace(reader, opened=opened, pair=design.pair, uses_time=False, min_cluster_size=1)
    untimed = reader.read_design(read_options, is_unit_inferred=False)
    return untimed.exposures or untimed


def _count_units(design: DesignData, names: Sequence[str]) -> pl.DataFrame:
    return count_arm_units(design.count_data, names, design.clusters, design.pair)
