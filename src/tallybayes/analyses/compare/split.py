"""The `split` argument: a sequential test of the arms' sizes against the intended allocation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from tallybayes.analyses.common.multiple_testing import Correction, compute_log_threshold
from tallybayes.analyses.common.named_numbers import align_named_numbers, parse_numbers_argument
from tallybayes.analyses.common.tables import partition_groups
from tallybayes.analyses.common.verdicts import SplitVerdict
from tallybayes.analyses.compare.design import ComparisonDesign, format_partition_suffix
from tallybayes.data.design import DesignData
from tallybayes.data.model.counts import UNIT_TOTAL_COLUMN
from tallybayes.data.options import Label
from tallybayes.data.parsing.labels import convert_to_label_series
from tallybayes.display.formatting import (
    format_label,
    format_labels,
    format_list,
    format_percent,
)
from tallybayes.errors import InputError
from tallybayes.numerics.hypothesis.goodness_of_fit import compute_goodness_of_fit_log_factor
from tallybayes.typing import FloatArray, IntArray
from tallybayes.validation import validate_elements

type SplitArgument = str | Sequence[float] | Mapping[Label, float] | None

_LEVEL = 0.999
_MIN_RELATIVE_WEIGHT = 1e-9


class Allocation(NamedTuple):
    """A validated `split` argument."""

    weights: FloatArray
    names: list[str] | None
    """The arm of each weight, or None if they are in the order of the table."""


@dataclass(frozen=True)
class SplitCheck:
    """The outcome of the test for a sample ratio mismatch."""

    verdict: SplitVerdict
    sentence: str


class _Bucket(NamedTuple):
    """Partitions that have the same intended proportions."""

    partitions: IntArray
    proportions: FloatArray
    label_indices: IntArray
    """Of shape (partition_count, arm_count)."""
    unit_counts: FloatArray
    """Of shape (partition_count, arm_count)."""


def parse_allocation(split: SplitArgument) -> Allocation | None:
    """Return the weights of `split`, or None if it is None."""
    if split is None:
        return None
    weights, names = parse_numbers_argument("split", split)
    validate_elements("split", weights, (weights > 0) & (weights < np.inf), "finite and above 0")
    is_valid = weights >= _MIN_RELATIVE_WEIGHT * weights.max()
    validate_elements("split", weights, is_valid, f"at least {_MIN_RELATIVE_WEIGHT} of the largest")
    if len(weights) < 2:
        raise InputError(
            f"split is {split!r:.60}, but must have one weight per group, such as 1:1 or "
            "control=90,treatment=10.",
            "split",
        )
    return Allocation(weights / weights.max(), names)


def check_split(
    allocation: Allocation, data: DesignData, design: ComparisonDesign, correction: Correction
) -> SplitCheck:
    """Test the arms' unit counts in each partition against `allocation`.

    The metrics of an experiment share its units, so it has one test for all of them.
    """
    unit_totals = data.count_data.unit_counts
    assert unit_totals is not None
    unit_columns = (data.cluster,) if data.cluster else data.pair
    units = f"values of {format_labels(unit_columns)}" if unit_columns else "trials"
    within = [name for name in design.within if name != design.metric.column]
    partition_keys, partitions = partition_groups(unit_totals, within)
    arm_names, table_names = (_join_labels(keys, design.by) for keys in (unit_totals, design.keys))
    labels = list(dict.fromkeys([*table_names, *arm_names]))
    indices_by_label = {label: index for index, label in enumerate(labels)}
    label_indices = np.array([indices_by_label[name] for name in arm_names])
    order = np.lexsort((label_indices, partitions))
    partitions, cell_labels = partitions[order], label_indices[order]
    cell_counts = unit_totals[UNIT_TOTAL_COLUMN].to_numpy()[order].astype(np.float64)
    _check_weight_order(allocation, labels, design, data.count_data.preserves_input_order)

    buckets = list(_iter_buckets(allocation, labels, partitions, cell_labels, cell_counts))
    log_factors = np.zeros(int(partitions.max()) + 1)
    for bucket in buckets:
        log_factors[bucket.partitions] = compute_goodness_of_fit_log_factor(
            bucket.proportions, bucket.unit_counts
        )
    mismatch_count = int(
        (log_factors >= compute_log_threshold(log_factors, _LEVEL, correction)).sum()
    )
    if not mismatch_count:
        return SplitCheck(SplitVerdict.OK, "The groups' sizes agree with the intended split.")

    worst = int(log_factors.argmax())
    bucket = next(bucket for bucket in buckets if worst in bucket.partitions)
    suffix = (
        format_partition_suffix(partition_keys.row(worst, named=True), within) if within else ""
    )
    sizes = _describe_sizes(bucket, int(bucket.partitions.searchsorted(worst)), labels)
    others = f" The split is also off in {mismatch_count - 1:,} more." if mismatch_count > 1 else ""
    return SplitCheck(
        SplitVerdict.MISMATCH,
        f"Split mismatch: the {units}{suffix} are not divided as intended: {sizes}.{others} "
        "Find the cause before you trust any result here.",
    )


def _join_labels(keys: pl.DataFrame, columns: Sequence[str]) -> list[str]:
    """Return each row's labels in `columns` joined by slashes, as `baseline` spells them."""
    rows = zip(*(convert_to_label_series(keys[name]).to_list() for name in columns), strict=True)
    return [" / ".join(label or "" for label in row) for row in rows]


def _check_weight_order(
    allocation: Allocation, labels: list[str], design: ComparisonDesign, is_caller_order: bool
) -> None:
    """Reject unequal positional weights unless the order of `labels` is evidently the caller's.

    The baseline, whose weight is usually written first, must be first. A sorted order is evident
    for letters and numbers, or after a named baseline if the other weights are equal.
    """
    if allocation.names is not None or (allocation.weights == 1).all():
        return
    is_evident = (
        is_caller_order
        or all(len(label) == 1 or label.isdecimal() for label in labels)
        or (design.has_named_baselines and not np.ptp(allocation.weights[1:]))
    )
    baselines = _join_labels(design.keys[design.baseline_indices], design.by)
    if not (is_evident and set(baselines) == {labels[0]}):
        names = dict.fromkeys([baselines[0], *labels])
        pairs = zip(names, allocation.weights / allocation.weights.sum(), strict=False)
        example = ",".join(f"{format_label(name)}={100 * weight:.3g}" for name, weight in pairs)
        raise InputError(
            "split has unequal weights without names, and their order is ambiguous: the groups are "
            f"{format_labels(labels)}. Name each group, as in {example:.100}.",
            "split",
        )


def _iter_buckets(
    allocation: Allocation,
    labels: list[str],
    partitions: IntArray,
    label_indices: IntArray,
    unit_counts: FloatArray,
) -> Iterator[_Bucket]:
    """Yield the partitions with their intended proportions. The arrays have one row per arm.

    If some partition has every label, and each has a weight, an absent arm has 0 units. Otherwise
    the partitions are experiments with arms of their own, and each takes the weights of those.
    """
    weights, sizes = allocation.weights, np.bincount(partitions)
    if allocation.names is not None:
        weights = align_named_numbers("split", weights, allocation.names, labels)
    if len(weights) == len(labels) and sizes.max() == len(labels):
        counts = np.zeros((len(sizes), len(labels)))
        counts[partitions, label_indices] = unit_counts
        all_indices = np.broadcast_to(np.arange(len(labels)), counts.shape)
        yield _Bucket(np.arange(len(sizes)), weights / weights.sum(), all_indices, counts)
        return
    offsets = sizes.cumsum() - sizes
    for size in sorted(set(sizes.tolist()) - {1}):
        selected = (sizes == size).nonzero()[0]
        rows = offsets[selected, None] + np.arange(size)
        if allocation.names is not None:
            bucket_weights = weights[label_indices[rows]]
        elif len(weights) == size or (len(sizes) > 1 and (weights == 1).all()):
            bucket_weights = np.broadcast_to(np.resize(weights, size), rows.shape)
        else:
            raise InputError(
                f"split has {len(weights):,} weights, but there are {size:,} groups: "
                f"{format_labels(labels[index] for index in label_indices[rows[0]])}. Give one "
                "weight per group.",
                "split",
            )
        for unique in np.unique(bucket_weights, axis=0):
            mask = (bucket_weights == unique).all(axis=1)
            yield _Bucket(
                selected[mask],
                unique / unique.sum(),
                label_indices[rows[mask]],
                unit_counts[rows[mask]],
            )


def _describe_sizes(bucket: _Bucket, row: int, labels: list[str]) -> str:
    """Return each arm's observed and intended proportion, the largest deviations first."""
    counts, intended = bucket.unit_counts[row], bucket.proportions
    observed = counts / counts.sum()
    order = np.argsort(-(abs(observed - intended) / np.sqrt(intended)).round(12), kind="stable")
    return format_list(
        (
            f"{format_label(labels[bucket.label_indices[row, index]])} has {counts[index]:,.0f} "
            f"({format_percent(observed[index])}, not {format_percent(intended[index])})"
            for index in order
        ),
        max_items=3,
    )
