"""Gauss-Legendre, sinc and tanh-sinh quadrature, with cumulative integrals at the nodes."""

from functools import cache
from typing import NamedTuple

import numpy as np

from tallybayes.numerics.base.parallel import MAX_MATMUL_PRODUCTS
from tallybayes.typing import FloatArray


class QuadratureRule(NamedTuple):
    """A quadrature rule on (0, 1), with nodes in ascending order.

    `integration_matrix @ (weights * f)` is the integral of f from 0 to each node.
    """

    nodes: FloatArray
    weights: FloatArray
    integration_matrix: FloatArray


@cache
def build_gauss_legendre_rule(node_count: int) -> QuadratureRule:
    """Return the Gauss-Legendre rule. Its cumulative integral is that of the interpolant."""
    legendre = np.polynomial.legendre
    x, weights = legendre.leggauss(node_count)
    projection = (np.arange(node_count) + 0.5)[:, None] * legendre.legvander(x, node_count - 1).T
    integration_matrix = legendre.legvander(x, node_count) @ legendre.legint(projection, lbnd=-1)
    return QuadratureRule((1 + x) / 2, weights / 2, integration_matrix)


@cache
def _build_sinc_integration_matrix(node_count: int) -> FloatArray:
    """Return the matrix 1/2 + Si(pi (i - j)) / pi, where Si is the sine integral.

    `scipy.special.sici` agrees to 5e-16, but importing `scipy.special` was measured at 0.3 s,
    and a comparison of arms with large counts does not otherwise load it.
    """
    rule, indices = build_gauss_legendre_rule(16), np.arange(node_count)
    panel_integrals = np.sinc(indices[:-1, None] + rule.nodes) @ rule.weights
    integrals = np.cumulative_sum(panel_integrals, include_initial=True)
    lags = indices[:, None] - indices
    return 0.5 + np.sign(lags) * integrals[abs(lags)]


def integrate_sinc_cumulative(masses: FloatArray) -> FloatArray:
    """Return cumulative integrals of masses[node, column] on a uniform grid, by sinc quadrature."""
    matrix, integrals = _build_sinc_integration_matrix(len(masses)), np.empty(masses.shape)
    block_size = MAX_MATMUL_PRODUCTS // matrix.size
    for start in range(0, masses.shape[1], block_size):
        block = slice(start, start + block_size)
        np.matmul(matrix, masses[:, block], out=integrals[:, block])
    return integrals


@cache
def build_tanh_sinh_rule(step: float, max_logit: float) -> tuple[FloatArray, FloatArray]:
    """Return nodes and weights on (0, 1) for integrands with endpoint singularities.

    The logits of the nodes lie within ±`max_logit`.
    """
    max_index = int(np.arcsinh(max_logit / np.pi) / step)
    t = step * np.arange(-max_index, max_index + 1)
    nodes = 1 / (1 + np.exp(-np.pi * np.sinh(t)))
    weights = np.cosh(t) * nodes * nodes[::-1]
    return nodes, weights / weights.sum()
