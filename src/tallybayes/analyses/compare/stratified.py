"""Stratification by columns or by period.

Every arm gets the same stratum weights, so that unequal allocation between strata or over time
does not confound the comparison.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallybayes.analyses.common.effective_counts import (
    average_strata,
    compute_trials_per_unit,
    normalize_moments,
    sum_by_partition,
)
from tallybayes.analyses.compare.design import ComparisonDesign
from tallybayes.analyses.compare.dispersion import PearsonSums, compute_heterogeneity_sums
from tallybayes.analyses.compare.periods import (
    assign_dispersion_blocks,
    convert_to_days,
    detect_mix_changes,
    find_overlap,
    find_period_offsets,
)
from tallybayes.data.model.counts import CountData
from tallybayes.numerics.base.ragged import find_run_offsets
from tallybayes.typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Stratification:
    """The arms under common stratum weights. Masks and counts have one element per partition."""

    moments: FloatArray
    """Each arm's weighted moments, of shape (arm_count, 3)."""
    heterogeneity: PearsonSums
    """The variation of the arms' odds ratios between strata."""
    stratum_counts: IntArray
    """The number of strata with units from every arm."""
    dropped_unit_counts: IntArray
    """The number of units in strata, or at times, where some arm has none."""
    has_overlap: BoolArray
    """Whether the arms ran at the same times. False for strata that are not times."""
    has_mix_change: BoolArray
    """Whether the allocation differs between times or strata."""


def stratify_arms(
    count_data: CountData,
    design: ComparisonDesign,
    split_columns: Sequence[str],
    group_sums: FloatArray,
    group_units: IntArray,
) -> Stratification:
    """Average over the strata of `split_columns`, or the periods of a time.

    `group_sums` holds each group's input to `normalize_moments`, and `group_units` its unit count.
    """
    arm_count, partition_count = len(design.counts), len(design.partition_sizes)
    arm_moments = np.empty((arm_count, 3))
    heterogeneity = np.empty((len(PearsonSums._fields), arm_count))
    stratum_counts, dropped_unit_counts = np.zeros((2, partition_count), dtype=np.int64)
    has_overlap, has_mix_change = np.zeros((2, partition_count), dtype=bool)
    is_time = count_data.time in split_columns
    days = [convert_to_days(count_data.groups[split_columns[0]])] if is_time else []
    width = group_sums.shape[1]
    for arm_indices, partitions, values in design.iter_strata(
        count_data.groups, split_columns, np.column_stack([group_sums, group_units, *days])
    ):
        bucket, moments = design.partition_indices[arm_indices[:, 0]], values[..., :width]
        units = values[..., width].astype(np.int64)
        total_units = sum_by_partition(units.sum(axis=1), partitions)
        has_mix_change[bucket] = detect_mix_changes(partitions, units)
        if is_time:
            is_retained, has_overlap[bucket] = find_overlap(partitions, units)
            units *= is_retained[:, None]
            offsets = find_period_offsets(partitions, units)
            moments = np.add.reduceat(moments * is_retained[:, None, None], offsets)
            partitions, units = partitions[offsets], np.add.reduceat(units, offsets)
        moments = normalize_moments(moments)
        arm_moments[arm_indices], is_complete = average_strata(partitions, moments)
        stratum_counts[bucket] = np.bincount(partitions, is_complete)
        used_units = sum_by_partition(units.sum(axis=1) * is_complete, partitions)
        dropped_unit_counts[bucket] = total_units - used_units
        moments = moments * is_complete[:, None, None]
        if is_time:
            # A missing group has day 0, so the day of a time is the one of largest magnitude.
            blocks = assign_dispersion_blocks(
                partitions, units, abs(values[offsets, :, -1]).max(axis=1).astype(np.int64)
            )
            moments, _ = average_strata(blocks, moments)
            partitions = partitions[find_run_offsets(blocks)[:-1]]
        trials_per_unit = compute_trials_per_unit(arm_moments[arm_indices])[partitions, :, None]
        heterogeneity[:, arm_indices] = compute_heterogeneity_sums(
            partitions, moments[..., :2] * trials_per_unit
        )
    return Stratification(
        arm_moments,
        PearsonSums._make(heterogeneity),
        stratum_counts,
        dropped_unit_counts,
        has_overlap,
        has_mix_change,
    )
