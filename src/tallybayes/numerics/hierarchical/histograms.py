"""Compressed histograms of the groups' counts: the sufficient statistics of the likelihood."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from tallybayes.numerics.base.ragged import concatenate_ranges, find_run_offsets, sum_by_unique_pair
from tallybayes.typing import FloatArray, IntArray

_PANEL_NODE_COUNT = 8
_MANTISSA_BITS = 52
_FRACTIONAL_COUNT_SCALE = 16


@dataclass(frozen=True)
class Histogram:
    """Values and weights with Σ weight · f(value) = Σ f(count) over the groups of each partition.

    Partition i has the rows `offsets[i]:offsets[i + 1]`, at least one.
    """

    values: FloatArray
    weights: FloatArray
    offsets: IntArray

    def slice_partitions(self, partitions: slice) -> Histogram:
        """Return the histograms of a contiguous range of partitions."""
        offsets = self.offsets[partitions.start : partitions.stop + 1]
        rows = slice(offsets[0], offsets[-1])
        return Histogram(self.values[rows], self.weights[rows], offsets - offsets[0])

    def repeat_per_row(self, parameter: FloatArray) -> FloatArray:
        """Expand `parameter` from partitions × nodes to rows × nodes."""
        return np.repeat(parameter, np.diff(self.offsets), axis=0)

    def sum_by_partition(self, terms: FloatArray) -> FloatArray:
        """Reduce `terms` from rows × nodes to their weighted sums, partitions × nodes."""
        return np.add.reduceat(terms * self.weights[:, None], self.offsets[:-1], axis=0)


def build_histogram(
    partition_indices: IntArray, counts: IntArray | FloatArray, multiplicities: IntArray
) -> Histogram:
    """Return each partition's histogram, where `counts[i]` occurs `multiplicities[i]` times.

    Formula: a panel is half an octave of counts. If it holds more than 8 distinct counts, 8
             Chebyshev nodes replace them, with weights that sum every polynomial of degree 7
             exactly. A partition thus has at most a few hundred rows for any number of groups.
    Error:   for f(v) = lgamma(a + v) - lgamma(v), about 1e-10 · min(a, v) per group.
             Floating-point counts are first rounded to multiples of 1/16.
    """
    if counts.dtype.kind == "f":
        scaled_counts = np.rint(counts * _FRACTIONAL_COUNT_SCALE).astype(np.int64)
        scaled = build_histogram(partition_indices, scaled_counts, multiplicities)
        return Histogram(scaled.values / _FRACTIONAL_COUNT_SCALE, scaled.weights, scaled.offsets)
    row_partitions, integer_values, weights = sum_by_unique_pair(
        partition_indices, counts.astype(np.int64, copy=False), multiplicities
    )
    values = integer_values.astype(np.float64)
    # The exponent of the square is floor(2 log2(value + 1)), plus a constant.
    exponents = np.square(values + 1.0).view(np.int64)
    exponents >>= _MANTISSA_BITS
    panel_offsets = find_run_offsets(row_partitions, exponents)
    panel_starts, panel_sizes = panel_offsets[:-1], np.diff(panel_offsets)
    is_dense = panel_sizes > _PANEL_NODE_COUNT
    if not is_dense.any():
        return Histogram(values, weights, find_run_offsets(row_partitions))
    kept_rows = concatenate_ranges(panel_starts[~is_dense], panel_sizes[~is_dense])
    kept_weights = weights[kept_rows]
    nodes, node_weights = _compress_panels(values, weights, panel_offsets)
    node_partitions = row_partitions[panel_starts[is_dense]].repeat(_PANEL_NODE_COUNT)
    row_partitions = np.append(row_partitions[kept_rows], node_partitions)
    order = np.argsort(row_partitions, kind="stable")
    return Histogram(
        np.append(values[kept_rows], nodes[is_dense])[order],
        np.append(kept_weights, node_weights[is_dense])[order],
        find_run_offsets(row_partitions[order]),
    )


def _compress_panels(
    values: FloatArray, weights: FloatArray, offsets: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return nodes and weights, panels × nodes, with the same moments. Overwrites `weights`."""
    lower, upper, sizes = values[offsets[:-1]], values[offsets[1:] - 1], np.diff(offsets)
    center, half_width = (upper + lower) / 2, np.maximum(upper - lower, 1) / 2
    scaled_values = values - center.repeat(sizes)
    scaled_values /= half_width.repeat(sizes)
    moments = np.empty((_PANEL_NODE_COUNT, len(sizes)))
    for moment in moments:
        moment[:] = np.add.reduceat(weights, offsets[:-1])
        weights *= scaled_values
    unit_nodes = chebyshev.chebpts1(_PANEL_NODE_COUNT)
    node_weights = np.linalg.solve(np.vander(unit_nodes, increasing=True).T, moments).T
    return center[:, None] + half_width[:, None] * unit_nodes, node_weights.astype(np.float64)
