"""`rank` for groups that share their items. Each item has weight 1 in every group."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.ranks import MAX_PAIRWISE_ITEMS, summarize_ranks
from tallybayes.analyses.common.shared_items import select_shared_items
from tallybayes.analyses.common.tables import partition_groups
from tallybayes.analyses.rank.fit import RankFit, RowSummary
from tallybayes.data.design import DesignData
from tallybayes.data.model.counts import CountData
from tallybayes.display.formatting import format_group_name
from tallybayes.errors import InputError
from tallybayes.numerics.base.ragged import compute_offsets
from tallybayes.numerics.hierarchical.paired_shrinkage import (
    convert_angles_to_rates,
    fit_paired_posterior,
)
from tallybayes.numerics.hierarchical.quadrature import match_beta_moments
from tallybayes.typing import BoolArray, FloatArray, IntArray

_MIN_VARIANCE = 1e-30


@dataclass(frozen=True, eq=False, kw_only=True)
class PairedFit(RankFit):
    """The joint posterior of groups that share their items. Each group is a row."""

    item_values: Sequence[FloatArray]
    """Items × groups, for each partition."""
    summary: RowSummary

    def summarize_rows(self, order: IntArray) -> RowSummary:
        """Return `summary` in `order`."""
        columns, rank_bounds = self.summary
        return RowSummary({name: columns[name][order] for name in columns}, rank_bounds[:, order])

    def iter_order_draws(self, partition_rows: Iterable[IntArray]) -> Iterator[FloatArray]:
        """Yield the same draws that the rank intervals use."""
        for values, prior, rows in zip(self.item_values, self.prior, partition_rows, strict=True):
            angles = fit_paired_posterior(values, prior).angles[rows - rows.min()]
            yield (-angles if self.is_reversed[rows[0]] else angles).T


def collect_shared_items(
    design: DesignData, quantity: Quantity
) -> tuple[CountData, list[FloatArray]]:
    """Return each group's counts on the shared items, and each partition's items × groups values.

    The groups are sorted by partition, as `partition_groups` orders the `within` columns.
    """
    count_data, within = design.count_data, list(design.within)
    cells = count_data.groups
    key_columns = [name for name in cells.columns if name not in design.pair]
    if not (label_columns := [name for name in key_columns if name not in within]):
        raise InputError("pair requires by, the column that identifies the groups.", "by")
    groups, cell_groups = partition_groups(cells, within + label_columns)
    partitions, group_partitions = partition_groups(groups, within)
    group_counts = np.bincount(group_partitions)
    if group_counts.max() > MAX_PAIRWISE_ITEMS:
        raise InputError(
            f"pair supports at most {MAX_PAIRWISE_ITEMS:,} groups, but there are "
            f"{group_counts.max():,}. Check that by and pair are not swapped, or omit pair.",
            "pair",
        )

    def format_partition(index: int) -> str:
        return (
            f" in {format_group_name(partitions.row(index, named=True), within)}" if within else ""
        )

    items = select_shared_items(design, quantity, cell_groups, group_partitions, format_partition)
    blocks = np.split(items.values, compute_offsets(items.item_counts * group_counts)[1:-1])
    counts = np.zeros((groups.height, count_data.counts.shape[1]), dtype=np.int64)
    np.add.at(counts, cell_groups[items.cell_indices], count_data.counts[items.cell_indices])
    group_data = replace(
        count_data,
        groups=groups.select(key_columns),
        by=tuple(key_columns),
        counts=counts,
        typed_notes=count_data.typed_notes + items.notes,
    )
    return group_data, [
        block.reshape(-1, count) for block, count in zip(blocks, group_counts, strict=True)
    ]


def fit_paired_groups(
    item_values: Sequence[FloatArray], alpha: FloatArray, tail: float, is_reversed: BoolArray
) -> PairedFit:
    """Fit each partition's items × groups. `is_reversed` has one element per group."""
    offsets = compute_offsets(np.array([values.shape[1] for values in item_values]))
    mean, lower, upper, p_best, variance = np.empty((5, offsets[-1]))
    population_mean, population_variance, p_values = np.empty((3, len(item_values)))
    rank_bounds = np.empty((2, offsets[-1]), dtype=np.int64)
    for index, values in enumerate(item_values):
        span, group_count = slice(offsets[index], offsets[index + 1]), values.shape[1]
        angles, mean[span], p_values[index] = fit_paired_posterior(values, alpha)
        ranks = summarize_ranks((-angles if is_reversed[span.start] else angles).T, tail)
        rank_bounds[:, span], p_best[span] = ranks[:2], ranks.p_best
        rates = convert_angles_to_rates(angles)
        lower[span], upper[span] = np.quantile(rates, [tail, 1 - tail], axis=1)
        variance[span] = rates.var(axis=1)
        population_mean[index] = mean[span].mean()
        population_variance[index] = rates.var() * (group_count + 1) / max(group_count - 1, 1)
    lower, upper = np.minimum(lower, mean), np.maximum(upper, mean)
    return PairedFit(
        means=mean,
        summary=RowSummary(
            {"mean": mean, "lower": lower, "upper": upper, "p_best": p_best}, rank_bounds
        ),
        shapes=_match_beta(mean, variance),
        is_reversed=is_reversed,
        population_shapes=_match_beta(population_mean, population_variance),
        is_heterogeneous=p_values < tail,
        prior=np.tile(alpha, (len(item_values), 1)),
        item_values=item_values,
    )


def _match_beta(mean: FloatArray, variance: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the moment-matched shapes, with `variance` limited so that they sum to at least 1."""
    mean = mean.clip(1e-15, 1 - 1e-15)
    return match_beta_moments(mean, 1 - mean, variance.clip(_MIN_VARIANCE, mean * (1 - mean) / 2))
