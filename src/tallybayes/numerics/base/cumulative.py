"""Cumulative sums over a sequence that stores several groups contiguously.

`group_offsets` holds the index of each group's first row.
"""

import math
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.linalg.lapack import dtbtrs

from tallybayes.numerics.base.parallel import BLOCK_SIZE
from tallybayes.typing import BoolArray, FloatArray, IntArray

_MIN_BLOCK_ROW_COUNT = 64
_SETTLING_HALF_LIVES = 64  # After these, a weight is below the rounding error of the sum.


def compute_grouped_cumulative_sum(values: NDArray[Any], group_offsets: IntArray) -> IntArray:
    """Return the cumulative sums along the first axis, restarting at each group."""
    totals = values.astype(np.int64)
    if len(group_offsets) > 1:
        totals[group_offsets[1:]] -= np.add.reduceat(totals, group_offsets)[:-1]
    # NumPy makes one pass per column, so each block, with the row before it, must fit in cache.
    block_size = max(BLOCK_SIZE // math.prod(totals.shape[1:]), _MIN_BLOCK_ROW_COUNT)
    for start in range(0, len(totals), block_size):
        block = totals[start : start + block_size + 1]
        np.add.accumulate(block, out=block)
    return totals


def compute_grouped_cumulative_count(group_offsets: IntArray, row_count: int) -> IntArray:
    """Return the index of each row within its group: 0, 1, 2, ..."""
    indices = np.arange(row_count)
    if len(group_offsets) > 1:
        indices -= group_offsets.repeat(np.diff(group_offsets, append=row_count))
    return indices


class BlockwiseCumulativeCounts:
    """Cumulative `successes` and `trials` of one group's Bernoulli outcomes, filled per block.

    The success count before each block is cheap to precompute. Any thread can then fill a block
    just before it reads it, so the values are still in cache.
    """

    def __init__(self, outcomes: BoolArray, block_size: int) -> None:
        self._outcomes, self._block_indices = outcomes, np.arange(block_size)
        self.successes = np.empty(len(outcomes), np.int64)
        self.trials = np.empty(len(outcomes), np.int64)
        block_successes = (
            np.count_nonzero(outcomes[start : start + block_size])
            for start in range(0, len(outcomes), block_size)
        )
        self._preceding_successes = list(accumulate(block_successes, initial=0))

    def fill_block(self, block: slice) -> None:
        """Fill `successes[block]` and `trials[block]`. `block` must align with `block_size`."""
        successes = self.successes[block]
        successes[:] = self._outcomes[block]
        successes[0] += self._preceding_successes[block.start // len(self._block_indices)]
        np.cumsum(successes, out=successes)
        np.add(self._block_indices[: len(successes)], block.start, out=self.trials[block])


def compute_exponentially_weighted_count(indices: IntArray, half_life: float) -> FloatArray:
    """Return the weighted sum of `indices` ones, rounded as `compute_exponentially_weighted_sum`.

    Only the rows up to the fixed point of the recurrence are solved.
    """
    row_count = int(min(int(indices.max()), _SETTLING_HALF_LIVES * half_life + 1)) + 1
    ones = np.minimum(np.arange(row_count), 1)[:, None]
    totals = compute_exponentially_weighted_sum(ones, np.zeros(1, np.int64), half_life)
    return totals[:, 0].take(indices, mode="clip")


def compute_exponentially_weighted_sum(
    values: NDArray[Any], group_offsets: IntArray, half_life: float
) -> FloatArray:
    """Return cumulative sums of values[row, column], with weights halving every `half_life` rows.

    Formula: total[i] - 2^(-1/half_life) total[i-1] = values[i], a bidiagonal system. LAPACK
             solves it as fast as `scipy.signal.lfilter`, which takes half a second to import.
    """
    band = np.full((2, len(values)), -(0.5 ** (1 / half_life)), order="F")
    band[1, group_offsets[1:] - 1] = 0
    right_hand_side = np.array(values, dtype=np.float64, order="F")
    return dtbtrs(band, right_hand_side, uplo="L", diag="U", overwrite_b=True)[0]
