"""PMF, tail probabilities and quantiles of the beta-binomial distribution, for any trial count.

Formula: the tail that excludes the mean is summed. In a long tail, only the first and last 128
         terms are summed directly. The terms between them are smooth, so their sum is an integral
         over Gauss-Legendre panels that double in length from both ends, plus two Euler-Maclaurin
         corrections.
Error:   relative, that of the terms plus 1e-13.
"""

import numpy as np

from tallybayes.numerics.base.parallel import BLOCK_SIZE, run_in_blocks
from tallybayes.numerics.base.quadrature import build_gauss_legendre_rule
from tallybayes.numerics.quantiles.beta import compute_beta_ppf
from tallybayes.numerics.special.dirichlet import compute_dirichlet_multinomial_log_pmf
from tallybayes.typing import FloatArray

_DIRECT_TERM_COUNT = 128
_NODES_PER_PANEL = 12
# The midpoint rule's f'/24 - 7 f'''/5760, as weights on the four terms around the endpoint.
_EULER_MACLAURIN_WEIGHTS = np.array([17, -291, 291, -17]) / 5760
_TIE_TOLERANCE = 1e-12  # A tail within this relative distance of p counts as equal to it.
_MAX_NEWTON_ITERATIONS = 8
_MAX_BISECTIONS = 64


def compute_beta_binomial_log_pmf(
    a: FloatArray, b: FloatArray, trials: FloatArray, k: FloatArray
) -> FloatArray:
    """Return the log probability of k successes, for 0 <= k <= trials."""
    alpha = np.stack(np.broadcast_arrays(a, b), axis=-1)
    counts = np.stack(np.broadcast_arrays(k, trials - k), axis=-1)
    return compute_dirichlet_multinomial_log_pmf(alpha, counts)


def _build_half_sum_rule(
    term_counts: FloatArray, panel_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return nodes[row, node] and weights for half of a long sum, as distances from its end."""
    direct_nodes = np.arange(_DIRECT_TERM_COUNT + 2.0)
    direct_weights = np.where(direct_nodes < _DIRECT_TERM_COUNT, 1.0, 0.0)
    direct_weights[-4:] += _EULER_MACLAURIN_WEIGHTS
    start = _DIRECT_TERM_COUNT - 0.5
    edges = start * ((term_counts[:, None] - 1) / 2 / start) ** np.linspace(0, 1, panel_count + 1)
    panel_widths, rule = np.diff(edges)[..., None], build_gauss_legendre_rule(_NODES_PER_PANEL)
    panel_nodes = edges[:, :-1, None] + panel_widths * rule.nodes
    panel_weights, row_count = panel_widths * rule.weights, len(term_counts)
    nodes, weights = (
        np.hstack([np.tile(direct, (row_count, 1)), panels.reshape(row_count, -1)])
        for direct, panels in ((direct_nodes, panel_nodes), (direct_weights, panel_weights))
    )
    return nodes, weights


def _sum_lower_tail(a: FloatArray, b: FloatArray, trials: FloatArray, k: FloatArray) -> FloatArray:
    """Return the sum of the PMF over 0..k, for 1-D arrays."""
    tail = np.empty_like(k)
    order = np.argsort(k)  # The rows of a block then have similar term counts.

    def compute_block(block: slice) -> None:
        block_rows = order[block]
        is_long = k[block_rows] > 2 * _DIRECT_TERM_COUNT
        for uses_quadrature, rows in (False, block_rows[~is_long]), (True, block_rows[is_long]):
            if not len(rows):
                continue
            max_counts = k[rows, None]
            if uses_quadrature:
                panel_count = int(np.ceil(np.log2(max_counts.max() / (2 * _DIRECT_TERM_COUNT - 1))))
                nodes, weights = _build_half_sum_rule(k[rows] + 1, panel_count)
                counts = np.hstack([nodes, max_counts - nodes])
                weights = np.hstack([weights, weights])
            else:
                nodes = np.arange(max_counts.max() + 1)
                counts = np.minimum(nodes, max_counts)
                weights = (nodes <= max_counts).astype(np.float64)
            parameters = a[rows, None], b[rows, None], trials[rows, None]
            terms = np.exp(compute_beta_binomial_log_pmf(*parameters, counts))
            tail[rows] = (terms * weights).sum(axis=1)

    terms_per_row = int(min(k.max(initial=0) + 1, 512))
    run_in_blocks(compute_block, len(k), max(BLOCK_SIZE // terms_per_row, 1))
    return tail


def compute_beta_binomial_tails(
    a: FloatArray, b: FloatArray, trials: FloatArray, k: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return P(K <= k) and P(K > k), for 1-D arrays and any integer k."""
    is_upper = k >= trials * (a / (a + b))
    # An upper tail is a lower tail of the failure count.
    k, a, b = (
        np.where(is_upper, trials - k - 1, k),
        np.where(is_upper, b, a),
        np.where(is_upper, a, b),
    )
    rows, tail = k >= 0, np.zeros_like(k)
    tail[rows] = np.minimum(_sum_lower_tail(a[rows], b[rows], trials[rows], k[rows]), 1)
    return np.where(is_upper, 1 - tail, tail), np.where(is_upper, tail, 1 - tail)


def compute_beta_binomial_ppf(
    a: FloatArray, b: FloatArray, trials: FloatArray, p: FloatArray
) -> FloatArray:
    """Return the smallest k with P(K <= k) >= p, for 1-D arrays."""
    quantiles = np.where(p == 1, trials, 0.0)
    rows = ((p > 0) & (p < 1) & (trials > 0)).nonzero()[0]
    a, b, trials, p = (array[rows] for array in (a, b, trials, p))
    # Start from the Beta that has the mean and variance of (K + 1/2) / (trials + 1).
    shape_scale = (trials + 1) / (a + b + trials + 1)
    k = np.floor((trials + 1) * compute_beta_ppf(a * shape_scale, b * shape_scale, p))
    lower, upper = np.zeros_like(k), trials.copy()
    for iteration in range(_MAX_NEWTON_ITERATIONS + _MAX_BISECTIONS):
        if not len(rows):
            break
        if iteration >= _MAX_NEWTON_ITERATIONS:
            k = np.floor((lower + upper) / 2)
        k = np.clip(k, lower, upper - 1)
        cdf, sf = compute_beta_binomial_tails(a, b, trials, k)
        residual = np.where(
            p > 0.5, (1 - p) * (1 + _TIE_TOLERANCE) - sf, cdf - p * (1 - _TIE_TOLERANCE)
        )
        is_upper_bound = residual >= 0
        # If the next PMF term toward the root exceeds the residual, the bracket closes at once.
        pmf = np.exp(
            compute_beta_binomial_log_pmf(a, b, trials, np.where(is_upper_bound, k, k + 1))
        )
        is_adjacent = abs(residual) < pmf * (1 - 1e-9)
        lower = np.where(is_upper_bound, np.where(is_adjacent, k, lower), k + 1)
        upper = np.where(is_upper_bound, k, np.where(is_adjacent, k + 1, upper))
        quantiles[rows] = upper
        k = k - np.trunc(residual / np.maximum(pmf, 1e-300))
        is_active = lower < upper
        rows = rows[is_active]
        a, b, trials, p, k, lower, upper = (
            array[is_active] for array in (a, b, trials, p, k, lower, upper)
        )
    return quantiles
