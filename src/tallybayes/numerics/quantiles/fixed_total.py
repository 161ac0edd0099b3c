"""Beta quantiles for many rows that share a + b, interpolated in a cached table.

Exponentially weighted counts converge to a constant total, so their quantiles are a function of
one variable.

Formula: a cubic through four neighboring nodes, which are uniform in log(a/b).
Range:   cells whose midpoint passes the error check. Other rows are computed directly.
Error:   relative to the smaller of x and 1 - x, that of the nodes plus 2e-13 or rounding.
"""

from functools import lru_cache

import numpy as np

from tallybayes.numerics.quantiles.beta import QuantileBuffers, compute_beta_interval
from tallybayes.typing import FloatArray

MIN_FIXED_TOTAL_ROWS = 30_000
"""Twice the rows that cost as much as building a table."""

_CELL_COUNT = 8192
_MIN_SHAPE = 1.0  # Below it, the quantiles vary too fast for the grid.
_TOLERANCE = 2e-13
# Maps the values at -1, 0, 1 and 2 to the coefficients of their cubic, highest order first.
_CUBIC_MATRIX = np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-2, -3, 6, -1], [0, 6, 0, 0]]) / 6


@lru_cache(maxsize=4)
def _build_table(total: float, tail: float) -> tuple[float, FloatArray]:
    """Return the cell width, and coefficients[side, order, cell] with NaN for unusable cells."""
    width = 2 * np.log(total / _MIN_SHAPE) / _CELL_COUNT
    # Nodes and midpoints alternate, with one extra node at each end.
    odds = np.exp(width * (np.arange(-2, 2 * _CELL_COUNT + 3) - _CELL_COUNT) / 2)
    values = np.array(compute_beta_interval(total * odds / (1 + odds), total / (1 + odds), tail))
    nodes, midpoints = values[:, ::2], values[:, 3:-2:2]
    windows = np.lib.stride_tricks.sliding_window_view(nodes, 4, axis=1)
    # Differences from the cell's first node avoid cancellation in the higher orders.
    coefficients = np.einsum("ok,sck->soc", _CUBIC_MATRIX, windows - windows[..., 1:2], order="C")
    coefficients[:, -1] = windows[..., 1]
    errors = abs(np.einsum("soc,o->sc", coefficients, 0.5 ** np.arange(3, -1, -1)) - midpoints)
    max_errors = _TOLERANCE * np.minimum(midpoints, 1 - midpoints) + 2 * np.spacing(midpoints)
    is_unusable = ~(errors <= max_errors).all(axis=0)
    is_unusable[[0, -1]] = True  # Rows outside the grid are clipped to these cells.
    coefficients[..., is_unusable] = np.nan
    return width, coefficients


def try_fill_fixed_total_quantiles(
    a: FloatArray, b: FloatArray, total: FloatArray, tail: float, buffers: QuantileBuffers
) -> bool:
    """Fill both `buffers` and return True, if most rows have the last row's `total` = a + b.

    `total` broadcasts against the other arrays, which have the same shape.
    """
    last_total = float(total.flat[-1])
    if last_total <= 4 * _MIN_SHAPE:
        return False
    has_other_total = total != last_total
    if 2 * np.count_nonzero(has_other_total) > total.size:
        return False
    width, coefficients = _build_table(last_total, tail)
    bounds = buffers[False], buffers[True]
    position = np.log(a / b)
    position *= 1 / width
    floor = np.floor(position)
    position -= floor
    cells = floor.astype(np.intp)
    cells += _CELL_COUNT // 2
    for bound, (leading, *others) in zip(bounds, coefficients, strict=True):
        leading.take(cells, mode="clip", out=bound)
        for coefficient in others:
            bound *= position
            bound += coefficient.take(cells, mode="clip", out=floor)
    if (is_unsolved := np.isnan(bounds[0]) | has_other_total).any():
        exact_bounds = compute_beta_interval(a[is_unsolved], b[is_unsolved], tail)
        for bound, exact in zip(bounds, exact_bounds, strict=True):
            bound[is_unsolved] = exact
    return True
