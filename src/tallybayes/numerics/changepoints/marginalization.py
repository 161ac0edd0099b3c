"""The marginal likelihood of each series, summed over all segmentations at its grid nodes.

Formula: with M[j, i] the marginal likelihood of the segment from node i to node j, times the width
         of node i, the sum over all placements of k change points is an entry of M^(k + 1). Terms
         are added until one is below 1e-12 of their sum. M is scaled by the maximum-weight path to
         each node, which prevents overflow, and by a factor per change point that keeps the
         significant terms above 1e-250.
Range:   up to about 500 nodes per series.
"""

from collections.abc import Callable

import numpy as np
lazy import scipy

from tallybayes.numerics.base.parallel import run_in_blocks
from tallybayes.numerics.changepoints.candidates import compute_node_widths
from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts
from tallybayes.typing import FloatArray, IntArray

_LOG_TOLERANCE = np.log(1e-12)
_MIN_EXPONENT = -600.0  # Avoids the slow path of `exp` for subnormal results.
_BATCH_SIZE = 1 << 19  # Node pairs of one batch, which the forward recursion reads from cache.
_BAND_SIZE = 1 << 16  # Node pairs that fit in cache.


def compute_segmentation_log_prior(
    changepoint_counts: IntArray, position_counts: IntArray
) -> FloatArray:
    """Return the log prior of one placement of k change points in n positions, given k >= 1."""
    k, n = changepoint_counts, position_counts
    log_binomial = -scipy.special.betaln(k + 1, np.maximum(n - k, 0) + 1) - np.log(n + 1)
    return -k * np.log(2) - np.log1p(-(0.5**n)) - log_binomial


def marginalize_segmentations(
    counts: CumulativeCounts, positions: IntArray, log_threshold: float
) -> tuple[FloatArray, IntArray]:
    """Return each series' log Bayes factor for a change, and sorted probable change points.

    `positions` holds the grid nodes. Only a series whose log Bayes factor is at least
    `log_threshold` gets change points.
    """
    node_offsets = positions.searchsorted(counts.offsets)
    node_counts = np.diff(node_offsets) + 1
    pending = np.flatnonzero(node_counts > 2)
    pending = pending[np.argsort(-node_counts[pending], kind="stable")]
    batches = []
    while len(pending):
        batch, pending = np.split(pending, [max(_BATCH_SIZE // node_counts[pending[0]] ** 2, 1)])
        batches.append(batch)
    log_factor, changepoints = np.zeros(len(node_counts)), [positions[:0]]

    def compute_block(block: slice) -> None:
        batch = batches[block.start]
        # Shorter series are padded with their last node, whose width of 0 contributes nothing.
        node_indices = np.minimum(
            node_offsets[batch, None] + np.arange(node_counts[batch[0]]),
            node_offsets[batch + 1, None],
        )
        log_factor[batch], batch_changepoints = _marginalize_batch(
            counts, batch, positions[node_indices], log_threshold
        )
        changepoints.append(batch_changepoints)

    run_in_blocks(compute_block, len(batches), 1)
    return log_factor, np.sort(np.concatenate(changepoints))


def _marginalize_batch(
    counts: CumulativeCounts, series_indices: IntArray, positions: IntArray, log_threshold: float
) -> tuple[FloatArray, IntArray]:
    """Return the log Bayes factors and change points for `positions` of series × nodes."""
    widths, position_counts = compute_node_widths(positions), positions[:, -1] - positions[:, 0] - 1
    log_scale_per_changepoint = np.log(np.count_nonzero(widths, axis=1) / (2 * position_counts))
    with np.errstate(divide="ignore"):
        log_weights = np.log(widths) + log_scale_per_changepoint[:, None]
    log_weights[:, 0] = 0
    matrix, log_max_path = _build_transition_matrix(counts, series_indices, positions, log_weights)
    log_null = counts.compute_log_evidence(series_indices, positions[:, 0], positions[:, -1])
    changepoint_counts = np.arange(positions.shape[1] - 1)[:, None]
    log_coefficients = (
        compute_segmentation_log_prior(changepoint_counts, position_counts)
        - changepoint_counts * log_scale_per_changepoint
        + (log_max_path - log_null)
    )
    path_sums, log_terms = _run_forward_recursion(matrix, log_coefficients)
    log_factor = np.asarray(np.logaddexp.reduce(log_terms))
    rows = np.flatnonzero(log_factor >= log_threshold)
    remaining, nodes = log_terms.argmax(axis=0)[rows], np.full(len(rows), -1)
    changepoints = [rows[:0]]
    # Backtrack from the last node, selecting the most probable previous change point each time.
    while len(rows):
        nodes = (matrix[rows, nodes] * path_sums[remaining, rows]).argmax(axis=1)
        changepoints.append(positions[rows, nodes])
        is_active = remaining > 0
        rows, nodes, remaining = rows[is_active], nodes[is_active], remaining[is_active] - 1
    return log_factor, np.concatenate(changepoints)


def _build_transition_matrix(
    counts: CumulativeCounts, series_indices: IntArray, positions: IntArray, log_weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the scaled M as series × stop × start, and each series' maximum log path weight."""
    node_count = positions.shape[1]
    matrix = np.zeros((len(series_indices), node_count, node_count))
    log_node_scales = log_weights.copy()
    compute_band = _make_log_evidence_function(counts, series_indices, positions)
    band_height = max(_BAND_SIZE // positions.size, 1)
    for band_start in range(1, node_count, band_height):
        band_stop = min(band_start + band_height, node_count)
        band = compute_band(slice(band_start, band_stop), slice(band_stop - 1))
        for node, log_evidence in enumerate(band.transpose(1, 0, 2), band_start):
            log_paths = log_evidence[:, :node] + log_node_scales[:, :node]
            log_max_path = log_paths.max(axis=1)
            log_node_scales[:, node] += log_max_path
            log_paths -= log_max_path[:, None]
            np.exp(log_paths, out=matrix[:, node, :node], where=log_paths > _MIN_EXPONENT)
    return matrix, log_max_path


def _make_log_evidence_function(
    counts: CumulativeCounts, series_indices: IntArray, positions: IntArray
) -> Callable[[slice, slice], FloatArray]:
    """Return a function from node slices (stops, starts) to log evidence, series × stop × start.

    `gammaln` is tabulated if there are far fewer possible integer counts than segments.
    """
    # The last row of `prefix_sums` and of `shapes` is the sum over the categories.
    prefix_sums = counts.sum_counts(positions[:, :1], positions)
    prefix_sums = np.concatenate([prefix_sums, prefix_sums.sum(axis=0, keepdims=True)])
    alpha = counts.alpha[:, series_indices]
    shapes = np.concatenate([alpha, alpha.sum(axis=0, keepdims=True)])[..., None]
    table_size, gammaln = int(prefix_sums.max()) + 1, scipy.special.gammaln
    is_tabulated = prefix_sums.dtype.kind == "i" and 4 * table_size < positions.shape[1] ** 2
    if is_tabulated:
        tables = gammaln(shapes + np.arange(table_size)) - gammaln(shapes)
        table_indices = prefix_sums + table_size * np.arange(len(series_indices))[:, None]

    def compute_log_rising(row: int, stops: slice, starts: slice) -> FloatArray:
        start_sums = prefix_sums[row, :, None, starts]
        if is_tabulated:
            return tables[row].take(table_indices[row, :, stops, None] - start_sums, mode="clip")
        segment_counts = np.maximum(prefix_sums[row, :, stops, None] - start_sums, 0)
        shape = shapes[row, ..., None]
        return gammaln(shape + segment_counts) - gammaln(shape)

    def compute_log_evidence(stops: slice, starts: slice) -> FloatArray:
        category_terms = (compute_log_rising(row, stops, starts) for row in range(len(alpha)))
        return sum(category_terms, -compute_log_rising(-1, stops, starts))

    return compute_log_evidence


def _run_forward_recursion(
    matrix: FloatArray, log_coefficients: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the sums over paths of 1, 2, ... segments to each node, and the log terms.

    Row k of the terms is the contribution of k + 1 change points to each series' Bayes factor.
    """
    path_sums, log_terms, log_total = [matrix[:, :, 0]], [], np.full(len(matrix), -np.inf)
    for log_coefficient in log_coefficients[1:]:
        path_sums.append(np.matvec(matrix, path_sums[-1]))
        log_terms.append(log_coefficient + np.log(np.maximum(path_sums[-1][:, -1], 1e-300)))
        log_total = np.logaddexp(log_total, log_terms[-1])
        if (log_terms[-1] < log_total + _LOG_TOLERANCE).all():
            break
    return np.array(path_sums), np.array(log_terms)
