"""Rank intervals and pairwise probabilities from fixed draws of a joint posterior.

Every `draws` argument has the shape draws × items, and a larger value is better. The draws must
be continuous: equal values within one draw are ranked in an unspecified order.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from matplotlib.axis import Axis
lazy from matplotlib.ticker import MaxNLocator

from tallybayes.analyses.common.tables import append_columns, repeat_rows
from tallybayes.errors import InputError
from tallybayes.numerics.base.parallel import run_in_blocks
from tallybayes.typing import FloatArray, IntArray

MAX_PAIRWISE_ITEMS = 2000
MAX_JSON_PAIRWISE_ITEMS = 100
_MAX_COUNTED_ITEMS = 64  # Up to this count, comparing all pairs is faster than sorting.
_BLOCK_ELEMENT_COUNT = 1 << 17


class RankSummary(NamedTuple):
    """Each item's equal-tailed interval of ranks, counted from 1, and its probability of rank 1."""

    rank_lower: IntArray
    rank_upper: IntArray
    p_best: FloatArray


def summarize_ranks(draws: FloatArray, tail: float) -> RankSummary:
    """Return rank intervals that exclude at most the fraction `tail` of the draws at each end."""
    draw_count, item_count = draws.shape
    ranks = _count_ranks(draws) if item_count <= _MAX_COUNTED_ITEMS else _sort_ranks(draws)
    # NumPy sorts 32-bit integers with SIMD instructions on more processors than narrower ones.
    sorted_ranks = ranks.astype(np.int32, order="C", copy=False)
    sorted_ranks.sort(axis=1)
    excluded_count = math.floor(tail * draw_count)
    return RankSummary(
        sorted_ranks[:, excluded_count].astype(np.int64),
        sorted_ranks[:, -1 - excluded_count].astype(np.int64),
        np.count_nonzero(sorted_ranks == 1, axis=1) / draw_count,
    )


def _count_ranks(draws: FloatArray) -> NDArray[np.integer]:
    """Return ranks as items × draws, by comparing every pair of items."""
    values = np.ascontiguousarray(draws.T)
    ranks = np.ones(values.shape, np.uint8)
    for index, value in enumerate(values[:-1]):
        is_exceeded = (value >= values[index + 1 :]).view(np.uint8)
        ranks[index + 1 :] += is_exceeded
        ranks[index] += len(is_exceeded) - is_exceeded.sum(axis=0, dtype=np.uint8)
    return ranks


def _sort_ranks(draws: FloatArray) -> NDArray[np.integer]:
    """Return ranks as items × draws, by sorting each draw."""
    draw_count, item_count = draws.shape
    ranks = np.empty(draws.shape, np.min_scalar_type(item_count))
    descending_ranks = np.arange(item_count, 0, -1, dtype=ranks.dtype)

    def rank_block(block: slice) -> None:
        np.put_along_axis(ranks[block], draws[block].argsort(axis=1), descending_ranks, axis=1)

    run_in_blocks(rank_block, draw_count, max(_BLOCK_ELEMENT_COUNT // item_count, 1))
    return ranks.T


def compute_pairwise_probabilities(draws: FloatArray) -> FloatArray:
    """Return items × items: the probability that the row's item exceeds the column's item."""
    draw_count, item_count = draws.shape
    if item_count > MAX_PAIRWISE_ITEMS:
        raise InputError(
            f"pairwise would compare {item_count:,} items with each other, and the limit is "
            f"{MAX_PAIRWISE_ITEMS:,}. Select fewer with where."
        )
    values = np.ascontiguousarray(draws.T)
    probabilities = np.full((item_count, item_count), 0.5)
    for index in range(item_count - 1):
        greater_counts = np.count_nonzero(values[index] > values[index + 1 :], axis=1)
        probabilities[index, index + 1 :] = greater_counts / draw_count
        probabilities[index + 1 :, index] = (draw_count - greater_counts) / draw_count
    return probabilities


def build_pairwise_table(
    partition_keys: pl.DataFrame, labels: pl.Series, draws: FloatArray
) -> pl.DataFrame:
    """Return `first`, `second` and `probability` for each ordered pair of distinct items.

    Args:
        partition_keys: One row of key columns that precede the others, or a frame with no columns.
        labels: The label of each item.
        draws: Draws × items. `probability` is the fraction in which `first` exceeds `second`.
    """
    probabilities = compute_pairwise_probabilities(draws)
    first, second = np.nonzero(~np.eye(len(labels), dtype=bool))
    columns = [
        labels.gather(first).alias("first"),
        labels.gather(second).alias("second"),
        pl.Series("probability", probabilities[first, second]),
    ]
    return append_columns(repeat_rows(partition_keys, len(first)), columns)


def format_rank_axis(axis: Axis, max_rank: int) -> None:
    """Set integer ticks from 1 to at most `max_rank`."""
    locator = MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10])
    ticks = np.array(locator.tick_values(0, max_rank))
    axis.set_ticks(np.unique(ticks[ticks <= max_rank].clip(1)))
    axis.set_major_formatter("{x:,.0f}")
