"""Summary columns of a Dirichlet or Beta posterior: mle, mean, mode, lower and upper."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallybayes.numerics.base.parallel import BLOCK_SIZE, run_in_blocks
from tallybayes.numerics.quantiles.beta import (
    compute_beta_interval,
    fill_quantiles,
    try_fill_large_shape_quantiles,
)
from tallybayes.numerics.quantiles.fixed_total import (
    MIN_FIXED_TOTAL_ROWS,
    try_fill_fixed_total_quantiles,
)
from tallybayes.numerics.quantiles.intervals import compute_beta_hdi
from tallybayes.numerics.special.dirichlet import (
    compute_beta_mode,
    compute_dirichlet_mode,
    sum_other_categories,
)
from tallybayes.typing import FloatArray

type CountArray = NDArray[Any]
"""Integer counts, or floating-point counts after exponential weighting."""
type BlockFiller = Callable[[slice], object]

POSTERIOR_BLOCK_SIZE = 2 * BLOCK_SIZE
"""Elements per block. Each pass is so cheap that smaller blocks cause GIL contention."""


def compute_marginal_shapes(
    alpha: FloatArray, counts: CountArray, trials: CountArray
) -> tuple[FloatArray, FloatArray]:
    """Return the flattened shapes (a, b) of the marginal Beta of each row and reported category."""
    a = counts + alpha[: counts.shape[1]]
    return a.reshape(-1), _compute_second_shape(alpha, counts, trials).reshape(-1)


def _compute_second_shape(alpha: FloatArray, counts: CountArray, trials: CountArray) -> FloatArray:
    """Return each marginal's b. Subtracting the counts first preserves a tiny `alpha`."""
    return (trials[:, None] - counts) + sum_other_categories(alpha)[: counts.shape[1]]


def compute_interval_columns(
    a: FloatArray, b: FloatArray, level: float, interval: str
) -> dict[str, FloatArray]:
    """Return `lower` and `upper` of Beta(a, b), for the `interval` "central" or "hdi"."""
    is_hdi = interval == "hdi"
    lower, upper = (
        compute_beta_hdi(a, b, level) if is_hdi else compute_beta_interval(a, b, (1 - level) / 2)
    )
    return {"lower": lower, "upper": upper}


def compute_posterior_columns(
    alpha: FloatArray,
    counts: CountArray,
    trials: CountArray,
    tail_probability: float | None,
    fill_block: BlockFiller | None = None,
) -> dict[str, FloatArray]:
    """Return the flattened columns `mle`, `mean`, `mode`, `lower` and `upper`.

    This is the hot path of `track`: each block is read once, and its outputs are written in
    place while it is in cache.

    Args:
        alpha: The prior concentration of each category.
        counts: Shape (row_count, reported_category_count).
        trials: Shape (row_count,).
        tail_probability: The mass in each tail of the interval. None omits `lower` and `upper`.
        fill_block: Called with each slice of rows before `counts` and `trials` are read there.
    """
    reported_count = counts.shape[1]
    reported_alpha, concentrations = alpha[:reported_count], alpha.tolist()
    total_alpha, min_alpha = math.fsum(concentrations), min(concentrations)
    is_symmetric = min_alpha == max(concentrations)
    is_flat = is_symmetric and min_alpha == 1
    is_long_weighted = counts.dtype.kind == "f" and counts.size >= MIN_FIXED_TOTAL_ROWS
    mle, mean = np.empty(counts.shape), np.empty(counts.shape)
    mode = mle if is_flat else np.empty(counts.shape)
    columns = {"mle": mle, "mean": mean, "mode": mode}
    if tail_probability is not None:
        columns |= {"lower": np.empty(counts.shape), "upper": np.empty(counts.shape)}

    def compute_block(block: slice) -> None:
        if fill_block:
            fill_block(block)
        a, total = counts[block].astype(np.float64, "C"), trials[block, None].astype(np.float64)
        if reported_count > 1:  # Broadcasting along a short axis would slow every later pass.
            total = total.repeat(reported_count).reshape(a.shape)
        with np.errstate(invalid="ignore"):  # With no trials, 0/0 gives the intended NaN.
            np.divide(a, total, out=mle[block])
            if min_alpha >= 1 and not is_flat:
                mode_numerator = a + (reported_alpha - 1)
                np.divide(mode_numerator, total + (total_alpha - len(alpha)), out=mode[block])
        a += min_alpha if is_symmetric else reported_alpha
        total += total_alpha
        np.divide(a, total, out=mean[block])
        if min_alpha < 1:
            b = _compute_second_shape(alpha, counts[block], trials[block])
            mode[block] = compute_beta_mode(a, b) if len(alpha) == 2 else compute_dirichlet_mode(a)
        if tail_probability is None:
            return
        lower, upper = columns["lower"][block], columns["upper"][block]
        buffers = {False: lower, True: upper}
        if try_fill_large_shape_quantiles(a, total, mean[block], tail_probability, buffers):
            return
        if min_alpha >= 1:
            b = _compute_second_shape(alpha, counts[block], trials[block])
        if not (
            is_long_weighted
            and try_fill_fixed_total_quantiles(a, b, total, tail_probability, buffers)
        ):
            buffers = {False: lower.reshape(-1), True: upper.reshape(-1)}
            fill_quantiles(a.reshape(-1), b.reshape(-1), tail_probability, buffers)

    run_in_blocks(compute_block, len(counts), max(POSTERIOR_BLOCK_SIZE // reported_count, 1))
    return {name: column.reshape(-1) for name, column in columns.items()}
