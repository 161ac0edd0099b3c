"""The design of a comparison: its arms, their partitions and each partition's baseline.

An arm is one value of the `by` columns in one partition, and a partition is one value of the
`within` columns. A contrast compares a treatment arm with the baseline of its partition.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from tallybayes.analyses.common.tables import partition_groups
from tallybayes.analyses.compare.metric import Metric
from tallybayes.data.design import DesignData
from tallybayes.data.limits import check_cell_count
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.grouping import Grouping
from tallybayes.data.parsing.columns import normalize_column_name, suggest_closest_match
from tallybayes.data.parsing.labels import (
    convert_to_label,
    convert_to_label_series,
    normalize_label,
)
from tallybayes.display.formatting import format_label, format_labels, quote_label
from tallybayes.display.tables import TableRow
from tallybayes.errors import InputError
from tallybayes.typing import BoolArray, FloatArray, IntArray

_DEFAULT_BASELINE_RANKS = {"control": 0, "baseline": 1, "old": 2, "before": 3}
"""The arm with the lowest rank in a partition is its baseline; ties go to the first arm."""
_NO_MATCH_RANK = len(_DEFAULT_BASELINE_RANKS)


@dataclass(frozen=True, eq=False)
class ComparisonDesign:
    """The arms of a comparison, sorted by partition."""

    keys: pl.DataFrame
    """The `by` and `within` columns, with one row per arm."""
    by: tuple[str, ...]
    within: tuple[str, ...]
    metric: Metric
    counts: IntArray
    """The raw counts, of shape (arm_count, category_count)."""
    is_lower_better: BoolArray
    """The direction of each arm's metric."""
    partition_indices: IntArray
    """The partition index of each arm."""
    partition_offsets: IntArray
    """The index of each partition's first arm."""
    partition_sizes: IntArray
    """The number of arms in each partition."""
    baseline_indices: IntArray
    """The index of each partition's baseline arm."""
    has_named_baselines: bool
    """Whether `baseline`, or a label such as control, selected every partition's baseline."""
    contrast_indices: IntArray
    """Baseline arm indices, then treatment arm indices, of shape (2, contrast_count)."""
    group_arm_indices: IntArray
    """The arm index of each group of the `CountData`."""

    @property
    def treatment_indices(self) -> IntArray:
        """The index of each contrast's treatment arm, in ascending order."""
        return self.contrast_indices[1]

    @property
    def group_partition_indices(self) -> IntArray:
        """The partition index of each group of the `CountData`."""
        return self.partition_indices[self.group_arm_indices]

    @property
    def label_columns(self) -> list[str]:
        """The key columns in display order."""
        return [*self.within, *self.by]

    def select_treatment_keys(self) -> pl.DataFrame:
        """Return the keys of each contrast's treatment arm."""
        indices = self.treatment_indices
        # A slice costs a tenth as much as a gather.
        return self.keys.slice(indices.item(), 1) if len(indices) == 1 else self.keys[indices]

    def iter_buckets(
        self, arm_mask: BoolArray | None = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield each bucket: the partitions of one size, which are computed as one array.

        Args:
            arm_mask: The arms to include. Default: all.

        Yields:
            Partition indices, and arm indices of shape (partition_count, partition_size).
        """
        sizes, offsets = self.partition_sizes, self.partition_offsets
        if arm_mask is not None:
            sizes = np.bincount(self.partition_indices[arm_mask], minlength=len(sizes))
            offsets = sizes.cumsum() - sizes
        for size in set(sizes.tolist()) - {0}:
            partitions = (sizes == size).nonzero()[0]
            indices = offsets[partitions, None] + np.arange(size)
            yield partitions, indices if arm_mask is None else arm_mask.nonzero()[0][indices]

    def sum_by_arm(self, values: FloatArray) -> FloatArray:
        """Sum `values`, which has one row per group of the counts, over each arm's groups."""
        sums = np.zeros((len(self.counts), values.shape[1]))
        np.add.at(sums, self.group_arm_indices, values)
        return sums

    def iter_strata(
        self, groups: pl.DataFrame, split_columns: Sequence[str], values: FloatArray
    ) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
        """Yield each bucket's `values` by stratum, sorted by partition and then by `split_columns`.

        A stratum is one value of `split_columns` in one partition; it may be a time.
        `groups` and `values` have one row per group of the counts.

        Yields:
            The bucket's arm indices, each stratum's partition index within the bucket, and values
            of shape (stratum_count, partition_size, value_count), which are 0 for a missing group.
        """
        _, group_strata = partition_groups(groups, [*self.within, *split_columns])
        group_partitions = self.group_partition_indices
        for bucket_partitions, arm_indices in self.iter_buckets():
            size = arm_indices.shape[1]
            rows = (self.partition_sizes[group_partitions] == size).nonzero()[0]
            partitions, strata = group_partitions[rows], group_strata[rows]
            strata = (np.cumsum(np.bincount(strata) > 0) - 1)[strata]  # Renumber consecutively.
            stratum_count = int(strata.max()) + 1
            check_cell_count(stratum_count * size, 2)
            stratum_values = np.zeros((stratum_count, size, values.shape[1]))
            arm_positions = self.group_arm_indices[rows] - self.partition_offsets[partitions]
            if groups.width == self.keys.width + len(split_columns):
                stratum_values[strata, arm_positions] = values[rows]
            else:  # A time subdivides the strata.
                np.add.at(stratum_values, (strata, arm_positions), values[rows])
            stratum_partitions = np.empty(stratum_count, dtype=np.int64)
            stratum_partitions[strata] = bucket_partitions.searchsorted(partitions)
            yield arm_indices, stratum_partitions, stratum_values

    def format_arm_partition(self, arm_index: int) -> str:
        """Return `format_partition` for the arm at `arm_index`."""
        return self.format_partition(self.keys.row(arm_index, named=True))

    def format_partition(self, row: TableRow) -> str:
        """Return a suffix such as ' for clicks in country fr', or '' if there is one partition."""
        column = self.metric.column
        suffix = format_partition_suffix(row, [name for name in self.within if name != column])
        return f" for {format_label(row[column])}{suffix}" if column else suffix


def format_partition_suffix(row: TableRow, within: Sequence[str]) -> str:
    """Return a suffix such as ' in country fr', or '' if `within` is empty."""
    parts = (f"{format_label(column)} {format_label(row[column])}" for column in within)
    return f" in {' / '.join(parts)}" if within else ""


def build_design(data: DesignData, baseline: object, metric: Metric) -> ComparisonDesign:
    """Return the design of `data`, whose strata, items or times may subdivide the arms."""
    count_data, within, by = data.count_data, data.within, tuple(data.arm_columns)
    if not by and set(count_data.by) - {metric.column}:
        raise InputError(
            f"by names only {format_labels(count_data.by)}, which strata, pair, time or within "
            "also names. Give by a column that none of them uses.",
            parameter="by",
        )
    if not by:
        raise _make_single_arm_error(within)
    keys, counts, partition_indices, group_arm_indices = _aggregate_arms(count_data, by, within)
    sizes, arm_count = np.bincount(partition_indices), len(counts)
    if len(sizes) == arm_count:
        raise _make_single_arm_error(within)

    labels = [keys.get_column(name) for name in by]
    ranks = _rank_default_baselines(labels) if baseline is None else _rank_matches(labels, baseline)
    offsets, arm_indices = sizes.cumsum() - sizes, np.arange(arm_count)
    # Encoding (rank, index) as one integer gives each partition's min and argmin in one reduction.
    min_ranks, baseline_indices = np.divmod(
        np.minimum.reduceat(ranks * arm_count + arm_indices, offsets), arm_count
    )
    if baseline is not None:
        unmatched_offsets = offsets[(min_ranks == _NO_MATCH_RANK) & (sizes > 1)]
        if unmatched_offsets.size:
            row = keys.row(int(unmatched_offsets[0]), named=True)
            raise InputError(
                f"baseline {quote_label(baseline)} has no rows"
                f"{format_partition_suffix(row, within)}. Give a group that occurs at every "
                "value of within, or exclude that value with where.",
                parameter="baseline",
            )
    arm_baselines = baseline_indices[partition_indices]
    is_treatment = arm_baselines != arm_indices
    return ComparisonDesign(
        keys=keys,
        by=by,
        within=within,
        metric=metric,
        counts=counts,
        is_lower_better=metric.find_lower_is_better(keys),
        partition_indices=partition_indices,
        partition_offsets=offsets,
        partition_sizes=sizes,
        baseline_indices=baseline_indices,
        has_named_baselines=max(min_ranks.tolist()) < _NO_MATCH_RANK,
        contrast_indices=np.array([arm_baselines, arm_indices]).compress(is_treatment, axis=1),
        group_arm_indices=group_arm_indices,
    )


def _make_single_arm_error(within: Sequence[str]) -> InputError:
    subject = "each value of within" if within else "the data"
    return InputError(
        f"compare requires two groups or more, but {subject} has only one. Give by, the group "
        "column, or counts such as A=200/4000 B=233/4000. For a single rate, use estimate.",
        parameter="by",
    )


def _aggregate_arms(
    count_data: CountData, by: tuple[str, ...], within: tuple[str, ...]
) -> tuple[pl.DataFrame, IntArray, IntArray, IntArray]:
    """Return each arm's keys, counts and partition index, and each group's arm index."""
    keys, counts = count_data.groups, count_data.counts
    group_arm_indices = np.arange(len(counts))
    if keys.width > len(by) + len(within):
        keys, group_arm_indices = partition_groups(keys, by + within)
        counts = Grouping(keys, group_arm_indices).sum_by_group(counts)
    if not within:
        return keys, counts, np.zeros(len(counts), dtype=np.int64), group_arm_indices
    _, partition_indices = partition_groups(keys, within)
    order = np.argsort(partition_indices, kind="stable")
    inverse_order = np.argsort(order)
    return keys[order], counts[order], partition_indices[order], inverse_order[group_arm_indices]


def _rank_default_baselines(label_columns: list[pl.Series]) -> IntArray:
    """Return each arm's lowest `_DEFAULT_BASELINE_RANKS` entry over `label_columns`."""
    ranks = [
        [_DEFAULT_BASELINE_RANKS.get(str(label).lower(), _NO_MATCH_RANK) for label in labels]
        for labels in map(pl.Series.to_list, label_columns)
    ]
    return reduce(np.minimum, map(np.array, ranks))


def _rank_matches(label_columns: list[pl.Series], baseline: object) -> IntArray:
    """Rank arms against `baseline`: 0 if equal, 1 if equal once normalized, else no match."""
    parts = baseline if isinstance(baseline, list | tuple) else [baseline]
    baseline_name = " / ".join(map(convert_to_label, parts))
    arm_labels = zip(*map(convert_to_label_series, label_columns), strict=True)
    arm_names = [" / ".join(labels) for labels in arm_labels]
    baseline_key = _normalize_arm_name(baseline_name)
    ranks = {
        name: int(name != baseline_name)
        for name in set(arm_names)
        if _normalize_arm_name(name) == baseline_key
    }
    if not ranks:
        raise InputError(
            f"baseline is {quote_label(baseline_name)}, but the groups are "
            f"{format_labels(dict.fromkeys(arm_names))}."
            f"{suggest_closest_match(baseline_name, arm_names)}",
            parameter="baseline",
        )
    return np.array([ranks.get(name, _NO_MATCH_RANK) for name in arm_names])


def _normalize_arm_name(name: str) -> list[str]:
    """Return the case-folded labels of `name`, which commas or slashes separate."""
    labels = name.replace(",", "/").split("/")
    return [normalize_column_name(normalize_label(label)) for label in labels]
