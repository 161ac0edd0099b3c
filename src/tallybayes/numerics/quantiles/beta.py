"""Beta quantiles. Each row is dispatched to the cheapest method that meets the error bound.

Range: shapes from 1e-100 to 1e100, and any probability.
Error: relative, below 1e-12 for shapes of at least 0.01. See the module of each method.
"""

import numpy as np
from numpy.typing import ArrayLike
lazy import scipy

from tallybayes.numerics.base.parallel import BLOCK_SIZE, apply_to_unique_rows, run_in_blocks
from tallybayes.numerics.quantiles import chebyshev, gamma_series, halley, normal_series
from tallybayes.numerics.quantiles.polynomials import partition_rows_by_order
from tallybayes.typing import FloatArray, IntArray

type QuantileBuffers = dict[bool, FloatArray]
"""Output arrays, keyed by `is_upper`: False for the lower tail, True for the upper tail."""

_MAX_UNPARTITIONED_DEGREE = 2  # If this degree suffices for a block, partitioning gains nothing.
_CHEBYSHEV_DEGREE_THRESHOLD = 7  # Above it, the Chebyshev expansion is the cheaper method.
_SMALL_BATCH_THRESHOLD = 1000  # Up to this row count, call overhead outweighs arithmetic.
# In a block of rare events the small shape repeats, and the Gamma series needs few terms.
_MAX_RARE_EVENT_COUNT = 3000
_MAX_RARE_EVENT_RATE = 0.01
_MAX_PADE_EXPONENT = 1e-3  # 1 - exp(-t) is t / (1 + t/2 + t^2/12), within t^4 / 720 of its value.


def _select_rows(values: float | FloatArray, rows: IntArray | slice) -> float | FloatArray:
    return values if isinstance(values, float) else values[rows]


def _find_unsolved_rows(buffers: QuantileBuffers, rows: IntArray | slice) -> IntArray:
    """Return the indices into `rows` at which the Gamma series wrote NaN."""
    return np.isnan(next(iter(buffers.values()))[rows]).nonzero()[0]


def _write_quantiles(
    center: FloatArray,
    half_width: FloatArray,
    buffers: QuantileBuffers,
    rows: IntArray | None = None,
) -> None:
    for is_upper, buffer in buffers.items():
        operation = np.add if is_upper else np.subtract
        if rows is None:
            operation(center, half_width, out=buffer)
        else:
            buffer[rows] = operation(center, half_width)


def _fill_from_normal_series(
    a: FloatArray,
    b: FloatArray,
    z: float | FloatArray,
    degree: int,
    buffers: QuantileBuffers,
    rows: IntArray | None = None,
) -> None:
    _write_quantiles(*normal_series.compute_center_and_half_width(a, b, z, degree), buffers, rows)


def _fill_from_chebyshev(
    a: FloatArray, b: FloatArray, z: float, buffers: QuantileBuffers, rows: IntArray | slice
) -> None:
    quantiles = chebyshev.approximate_quantiles(a, b, z)
    for is_upper, buffer in buffers.items():
        buffer[rows] = quantiles[int(is_upper)]


def _fill_from_gamma_series(
    a: FloatArray,
    b: FloatArray,
    tail: float | FloatArray,
    is_reflected: bool,
    buffers: QuantileBuffers,
    rows: IntArray | slice,
) -> None:
    """Write NaN for rows outside the range of the series. `is_reflected` means that a > b."""
    min_shape, max_shape = (b, a) if is_reflected else (a, b)
    upper_flags = tuple(is_upper != is_reflected for is_upper in buffers)
    exponents = gamma_series.compute_quantile_exponents(min_shape, max_shape, tail, upper_flags)
    for buffer, t in zip(buffers.values(), exponents, strict=True):
        if t.max() <= _MAX_PADE_EXPONENT:  # A quarter of the cost of `expm1`.
            t /= (t * (1 / 12) + 0.5) * t + 1.0
            buffer[rows] = 1.0 - t if is_reflected else t
        else:
            buffer[rows] = np.exp(-t) if is_reflected else -np.expm1(-t)


def _fill_from_halley(
    a: FloatArray, b: FloatArray, tail: float | FloatArray, buffers: QuantileBuffers, rows: IntArray
) -> None:
    """Solve for all buffers in one call: an upper tail of Beta(a, b) is a lower of Beta(b, a)."""
    stacked_a = np.concatenate([b if is_upper else a for is_upper in buffers])
    stacked_b = np.concatenate([a if is_upper else b for is_upper in buffers])
    tails = np.full((len(buffers), len(a)), tail).ravel()
    logits = apply_to_unique_rows(halley.solve_quantile_logits, stacked_a, stacked_b, tails)
    for (is_upper, buffer), t in zip(
        buffers.items(), logits.reshape(len(buffers), -1), strict=True
    ):
        buffer[rows] = scipy.special.expit(-t if is_upper else t)


def _dispatch_rows(
    a: FloatArray,
    b: FloatArray,
    tail: float | FloatArray,
    degree_limits: FloatArray,
    buffers: QuantileBuffers,
) -> None:
    """Try the normal series, the Chebyshev expansion, the Gamma series, then Halley's method."""
    z, h2 = normal_series.compute_z_score(tail), 1 / a + 1 / b
    can_use_chebyshev = isinstance(z, float) and z <= chebyshev.MAX_Z_SCORE
    if can_use_chebyshev:
        degree_limits = degree_limits[: _CHEBYSHEV_DEGREE_THRESHOLD + 1]
    for rows, degree in partition_rows_by_order(h2, degree_limits):
        _fill_from_normal_series(a[rows], b[rows], _select_rows(z, rows), degree, buffers, rows)
    remaining_rows = (h2 > degree_limits[-1]).nonzero()[0]
    if can_use_chebyshev and (is_in_domain := h2[remaining_rows] <= chebyshev.MAX_H2).any():
        rows, remaining_rows = remaining_rows[is_in_domain], remaining_rows[~is_in_domain]
        _fill_from_chebyshev(a[rows], b[rows], float(z), buffers, rows)
    is_a_larger = a[remaining_rows] > b[remaining_rows]
    for is_reflected, mask in (False, ~is_a_larger), (True, is_a_larger):
        if len(rows := remaining_rows[mask]):
            row_tails = _select_rows(tail, rows)
            _fill_from_gamma_series(a[rows], b[rows], row_tails, is_reflected, buffers, rows)
    if len(rows := remaining_rows[_find_unsolved_rows(buffers, remaining_rows)]):
        _fill_from_halley(a[rows], b[rows], _select_rows(tail, rows), buffers, rows)


def _is_rare_event_block(event_shape: FloatArray, other_shape: FloatArray) -> bool:
    """Return whether the shapes resemble the cumulative counts of a sequence of rare events."""
    if len(event_shape) <= _SMALL_BATCH_THRESHOLD:
        return False
    if event_shape[-1] > min(_MAX_RARE_EVENT_COUNT, _MAX_RARE_EVENT_RATE * other_shape[-1]):
        return False
    change_count = np.count_nonzero(event_shape[1:] != event_shape[:-1])
    return bool(change_count < _MAX_RARE_EVENT_RATE * len(event_shape))


def _find_minimum(values: FloatArray) -> float:
    """Return `values.min()`, with a fifth of its call overhead."""
    return values.item(values.argmin())


def _find_maximum(values: FloatArray) -> float:
    return values.item(values.argmax())


def _is_chebyshev_block(a: FloatArray, b: FloatArray, z: float | FloatArray, max_h2: float) -> bool:
    """Return whether bounds on h^2 show that all rows are in the Chebyshev expansion's range."""
    if not (isinstance(z, float) and z <= chebyshev.MAX_Z_SCORE and max_h2 <= chebyshev.MAX_H2):
        return False
    return 1 / _find_maximum(a) + 1 / _find_maximum(b) >= chebyshev.MIN_H2


def fill_quantiles(
    a: FloatArray, b: FloatArray, tail: float | FloatArray, buffers: QuantileBuffers
) -> None:
    """Write the quantiles of one 1-D block to `buffers`, for 0 < tail <= 1/2."""
    z = normal_series.compute_z_score(tail)
    degree_limits = normal_series.get_degree_limits(z if isinstance(z, float) else z.max())
    max_h2 = 1 / _find_minimum(a) + 1 / _find_minimum(b)
    degree = int(degree_limits.searchsorted(max_h2))
    is_reflected = a.item(-1) > b.item(-1)
    if degree <= _MAX_UNPARTITIONED_DEGREE:
        _fill_from_normal_series(a, b, z, degree, buffers)
    elif len(a) <= _SMALL_BATCH_THRESHOLD and _is_chebyshev_block(a, b, z, max_h2):
        _fill_from_chebyshev(a, b, float(z), buffers, slice(None))
    elif isinstance(tail, float) and _is_rare_event_block(*((b, a) if is_reflected else (a, b))):
        _fill_from_gamma_series(a, b, tail, is_reflected, buffers, slice(None))
        if len(rows := _find_unsolved_rows(buffers, slice(None))):
            row_buffers = {is_upper: np.empty(len(rows)) for is_upper in buffers}
            _dispatch_rows(a[rows], b[rows], tail, degree_limits, row_buffers)
            for is_upper, buffer in buffers.items():
                buffer[rows] = row_buffers[is_upper]
    else:
        _dispatch_rows(a, b, tail, degree_limits, buffers)


def try_fill_large_shape_quantiles(
    a: FloatArray, total: FloatArray, mean: FloatArray, tail: float, buffers: QuantileBuffers
) -> bool:
    """Fill both `buffers` and return True if the normal series of degree 2 suffices for every row.

    This fast path for long sequences takes `total` = a + b and `mean` = a / total, of the same
    shape as `a`. If it returns True, it may have overwritten `a` and `total`.
    """
    if a.size <= _SMALL_BATCH_THRESHOLD:
        return False
    z = float(normal_series.compute_z_score(tail))
    min_mean, max_mean = float(mean.min()), float(mean.max())
    extreme_mean, central_mean = min(min_mean, 1 - max_mean), min(max(min_mean, 0.5), max_mean)
    if not extreme_mean > 0:
        return False
    block_range = normal_series.BlockRange(
        float(total.min()),
        float(total.max()),
        1 / (central_mean * (1 - central_mean)),
        1 / (extreme_mean * (1 - extreme_mean)),
    )
    degree = normal_series.get_degree_limits(z).searchsorted(block_range.max_h2)
    if degree > 2:
        return False
    if degree == 2:
        _fill_from_normal_series(a, total - a, z, 2, buffers)
    else:  # The lower bounds hold the center at first, which keeps the block's memory small.
        center, half_width = buffers[False], a
        normal_series.evaluate_first_degree(mean, total, z, (center, half_width), block_range)
        np.add(center, half_width, out=buffers[True])
        center -= half_width
    return True


def _compute_quantiles(
    a: FloatArray, b: FloatArray, tail: float | FloatArray, upper_flags: tuple[bool, ...]
) -> FloatArray:
    """Return quantiles[side, row] for 1-D arrays, with one side for each of `upper_flags`."""
    quantiles = np.empty((len(upper_flags), len(a)))

    def compute_block(block: slice) -> None:
        buffers = {is_upper: quantiles[side, block] for side, is_upper in enumerate(upper_flags)}
        fill_quantiles(a[block], b[block], _select_rows(tail, block), buffers)

    # Dispatch makes a few hundred short calls per block, during which it holds the GIL.
    run_in_blocks(compute_block, len(a), min(max(len(a) // 8, BLOCK_SIZE), 4 * BLOCK_SIZE))
    return quantiles


def _broadcast_and_flatten(*values: ArrayLike) -> tuple[tuple[int, ...], list[FloatArray]]:
    """Return the broadcast shape, and each argument as a 1-D float64 array of that size."""
    arrays = [np.asarray(value, dtype=np.float64) for value in values]
    if len({array.shape for array in arrays}) > 1:
        arrays = list(np.broadcast_arrays(*arrays))
    return arrays[0].shape, [array.reshape(-1) for array in arrays]


def compute_beta_interval(a: ArrayLike, b: ArrayLike, tail: float) -> tuple[FloatArray, FloatArray]:
    """Return the bounds of the equal-tailed interval, for a tail probability 0 < tail <= 1/2."""
    shape, (a, b) = _broadcast_and_flatten(a, b)
    quantiles = _compute_quantiles(a, b, float(tail), (False, True))
    return quantiles[0].reshape(shape), quantiles[1].reshape(shape)


def _invert_tail(a: ArrayLike, b: ArrayLike, p: ArrayLike, is_survival: bool) -> FloatArray:
    shape, (a, b, p) = _broadcast_and_flatten(a, b, p)
    # For p > 1/2, 1 - p is exact, so switching to the smaller tail loses no precision.
    tails, uses_upper_tail = np.minimum(p, 1 - p), (p > 0.5) != is_survival
    quantiles = uses_upper_tail.astype(np.float64)
    for is_upper in False, True:
        rows = ((uses_upper_tail == is_upper) & (tails > 0)).nonzero()[0]
        if len(rows):
            row_tails = tails[rows]
            tail = float(row_tails[0]) if row_tails.min() == row_tails.max() else row_tails
            quantiles[rows] = _compute_quantiles(a[rows], b[rows], tail, (is_upper,))[0]
    return quantiles.reshape(shape)


def compute_beta_ppf(a: ArrayLike, b: ArrayLike, p: ArrayLike) -> FloatArray:
    """Return x such that P(X <= x) = p."""
    return _invert_tail(a, b, p, is_survival=False)


def compute_beta_isf(a: ArrayLike, b: ArrayLike, p: ArrayLike) -> FloatArray:
    """Return x such that P(X > x) = p."""
    return _invert_tail(a, b, p, is_survival=True)
