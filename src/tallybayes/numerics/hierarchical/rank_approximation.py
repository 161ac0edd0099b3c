"""Draws of many Beta variables, and their rank intervals in time linear in their number."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
lazy import scipy

from tallybayes.numerics.base.parallel import BLOCK_SIZE, run_in_blocks
from tallybayes.numerics.base.random import sample_log_gamma
from tallybayes.typing import FloatArray, IntArray

_MIN_SERIES_SHAPE = 5.0
_MIN_DRAW_PAIRS = 1 << 16
_MAX_GRID_CELLS = 1 << 18
_NORMAL_TABLE_SIZE = 1 << 12
_BLOCK_SIZE = 2 * BLOCK_SIZE
_MIN_ULPS_PER_CELL = 8
_MAX_ABS_LOGIT = 36.0  # Beyond this, 1 - rate is rounding error.


@lru_cache(maxsize=4)
def get_stratified_normals(variable_count: int, draw_count: int) -> FloatArray:
    """Return a fixed Latin hypercube sample of standard normals, as variables × draws."""
    quantiles = scipy.special.ndtri((np.arange(draw_count) + 0.5) / draw_count).astype(np.float32)
    return np.random.default_rng(0).permuted(np.tile(quantiles, (variable_count, 1)), axis=1)


def sample_beta_logits(a: FloatArray, b: FloatArray, normals: FloatArray) -> FloatArray:
    """Return logits of Beta(a, b) variates. `normals` has the shape (*a.shape, draw_count).

    Formula: the Cornish-Fisher expansion of `normals` to the third cumulant, with
             ψ(a) ≈ log(a - 1/2). A variable with a shape below 5 gets exact, seeded variates.
    Error:   below 0.006 in the CDF, and decreasing with the smaller shape.
    """
    inverse_a, inverse_b = (1 / (shape[..., None] - 0.5).clip(1, np.inf) for shape in (a, b))
    curvature = (inverse_b - inverse_a) / 6
    logits = (curvature * normals + np.sqrt(inverse_a + inverse_b)) * normals
    logits += np.log(inverse_b / inverse_a) - curvature
    if (is_exact := np.minimum(a, b) < _MIN_SERIES_SHAPE).any():
        rng, size = np.random.default_rng(0), (int(is_exact.sum()), normals.shape[-1])
        log_a, log_b = (sample_log_gamma(shape[is_exact, None], size, rng) for shape in (a, b))
        logits[is_exact] = log_a - log_b
    return np.asarray(logits)


def approximate_rank_intervals(
    shapes: tuple[FloatArray, FloatArray],
    intervals: tuple[FloatArray, FloatArray],
    multiplicities: IntArray,
    tail: float,
    is_reversed: bool = False,
) -> IntArray:
    """Return [best, worst] × rows: the rank intervals of hundreds of independent Betas or more.

    Formula: given its value x, a variable is exceeded by M(x) = Σ S(x) others on average, with
             variance V(x) = Σ S(x) (1 - S(x)), where S are the survival functions. The interval
             is M at the variable's own bounds, widened by adding V in quadrature. M and V are
             tabulated on a grid of logits, from pairs of draws of every variable.
    Error:   the tabulation adds about V / 2 to the variance, which the interval includes.

    Args:
        shapes: The shapes a and b of each row.
        intervals: The quantiles of each row at `tail` and 1 - `tail`.
        multiplicities: The number of variables that each row represents.
        tail: The probability beyond each end of the interval.
        is_reversed: Whether the lowest value has rank 1.
    """
    total, row_count = int(multiplicities.sum()), len(multiplicities)
    (a, b), weights = shapes, multiplicities.astype(np.float64) if total > row_count else None
    if multiplicities.max() * _MIN_DRAW_PAIRS > total:
        pair_counts = np.ceil(multiplicities * (_MIN_DRAW_PAIRS / total)).astype(np.int64)
        a, b, weights = (x.repeat(pair_counts) for x in (a, b, multiplicities / pair_counts))
    cell_count = min(len(a), _MAX_GRID_CELLS)
    extremes = _compute_logits(np.array([intervals[0].min(), intervals[1].max()]), np.float64)
    extremes = extremes.clip(-_MAX_ABS_LOGIT, _MAX_ABS_LOGIT)
    # A margin of one cell keeps rounding errors from moving a bound off the grid.
    extremes += np.array([-1, 1]) * (np.ptp(extremes) / cell_count + 1e-9)
    best_logit, worst_logit = (extremes if is_reversed else extremes[::-1]).tolist()
    best_bounds, worst_bounds = intervals if is_reversed else intervals[::-1]
    cell_width = (worst_logit - best_logit) / cell_count
    # float32 is twice as fast, and is used wherever it resolves both the cells and the ranks.
    relative_step = min(abs(cell_width) / max(*abs(extremes), 1) / _MIN_ULPS_PER_CELL, 1 / total)
    dtype: Any = np.float32 if relative_step >= np.finfo(np.float32).epsneg else np.float64
    normals = get_stratified_normals(2, _NORMAL_TABLE_SIZE).astype(dtype)
    normals = np.tile(normals, _BLOCK_SIZE // _NORMAL_TABLE_SIZE).T

    def find_cells(logits: FloatArray) -> NDArray[np.int32]:
        """Return cell indices that increase with the rank. Overwrites `logits`."""
        logits -= best_logit
        logits *= 1 / cell_width
        logits += 2.0
        # Cell 0 is empty. Cell 1 and the last cell hold everything beyond the grid.
        return logits.clip(1.0, cell_count + 2.0, out=logits).astype(np.int32)

    draw_cells = np.empty((2, len(a)), dtype=np.int64)

    def sample_block(block: slice) -> None:
        block_a, block_b = a[block].astype(dtype), b[block].astype(dtype)
        draws = sample_beta_logits(block_a, block_b, normals[: len(block_a)])
        cells = find_cells(draws).T
        draw_cells[0, block], draw_cells[1, block] = np.minimum(*cells), np.maximum(*cells)

    run_in_blocks(sample_block, len(a), _BLOCK_SIZE)
    # Element i is the weight in cells 0 to i, of the better or the worse draw of each pair.
    better, worse = (
        np.bincount(cells, weights, cell_count + 3).cumsum().astype(dtype) for cells in draw_cells
    )
    expected = (better + worse) / 2
    squared_noise = 0.75 * float(scipy.special.ndtri(tail)) ** 2 * np.maximum(better - worse, 0)
    rank_bounds = np.empty((2, row_count), dtype=np.int64)

    def evaluate_block(block: slice) -> None:
        # Both ends are rounded outwards to the edges of their cells.
        best_cells = find_cells(_compute_logits(best_bounds[block], dtype)).astype(np.intp) - 1
        worst_cells = find_cells(_compute_logits(worst_bounds[block], dtype)).astype(np.intp)
        best, worst = (expected.take(cells, mode="clip") for cells in (best_cells, worst_cells))
        best += 1.0
        half_width = np.maximum(worst - best, 0.0)
        half_width *= 0.5
        squared_width = half_width * half_width
        best -= np.sqrt(squared_width + squared_noise.take(best_cells, mode="clip")) - half_width
        worst += np.sqrt(squared_width + squared_noise.take(worst_cells, mode="clip")) - half_width
        np.maximum(best, worst, out=worst)
        for bound, output in zip((best, worst), rank_bounds[:, block], strict=True):
            output[:] = np.rint(bound, out=bound).clip(1.0, float(total), out=bound)

    run_in_blocks(evaluate_block, row_count, _BLOCK_SIZE)
    return rank_bounds


def _compute_logits(rates: FloatArray, dtype: DTypeLike) -> FloatArray:
    """Return the logits of `rates`, several times as fast as SciPy's `logit`."""
    with np.errstate(divide="ignore", under="ignore"):
        odds = (rates / (1.0 - rates)).astype(dtype, copy=False)
        return np.log(odds, out=odds)
