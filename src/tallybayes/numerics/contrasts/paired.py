"""Contrasts between arms evaluated on the same items.

Two arms with one trial per item have a Dirichlet posterior over the four joint outcomes, which is
integrated by quadrature. `cells` holds its concentrations, as [both, first only, second only,
neither] × pairs. Every other design uses the Bayesian bootstrap of `sample_paired_rates`.

Formula: with a Gamma variable for each cell, the CDF of either contrast is P(A X <= B Y + C Z),
         where X and Y are the two discordant cells. U = Y / (Y + Z) is a Beta variable independent
         of X / (X + Y + Z), so the probability is the expectation over U of a Beta CDF.
Error:   quantiles by quadrature, below 1e-6 of the interval width for concentrations from 0.25.
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from tallybayes.numerics.base.quadrature import build_tanh_sinh_rule
from tallybayes.numerics.base.root_finding import invert_cdf
from tallybayes.numerics.quantiles.beta import compute_beta_ppf
from tallybayes.numerics.special.beta_cdf import compute_beta_tail
from tallybayes.numerics.special.logit_beta import (
    compute_mode_log_density,
    compute_relative_log_density,
)
from tallybayes.typing import BoolArray, FloatArray, IntArray

DRAW_COUNT = 16384

_BLOCK_SIZE = 8 * DRAW_COUNT  # Arms × FFT size that fit in cache.
_MAX_LOG_RATIO = 700.0


def compute_paired_p_best_and_loss(cells: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each arm's P(best) and expected loss, each as 2 × pairs."""
    wins, defeats = cells[1:3], cells[2:0:-1]
    p_best = compute_beta_tail(defeats, wins, 0.5, upper=False)
    a, b = wins
    tie_density = np.exp(
        compute_mode_log_density(a, b) + compute_relative_log_density(a, b, np.log(b / a))
    )
    losses = np.maximum((defeats - wins) * p_best[::-1] + 2 * tie_density, 0) / cells.sum(axis=0)
    return p_best, losses


def compute_paired_contrast_quantiles(cells: FloatArray, tail: float) -> FloatArray:
    """Return [difference, lift] × [median, lower, upper] × pairs, second arm against first."""
    both, first_only, second_only, _ = cells
    total, pair_count, discordant = cells.sum(axis=0), cells.shape[1], first_only + second_only
    first_successes, second_successes = both + first_only, both + second_only
    difference = (second_only - first_only) / total
    center = np.array([difference, np.log(second_successes / first_successes)])
    difference_variance = (discordant / total - difference**2) / (total + 1)
    scale = np.sqrt([difference_variance, discordant / (first_successes * second_successes)])
    z = np.array([[0], [1], [-1]]) * NormalDist().inv_cdf(tail)
    distribution = _PairedContrast(np.tile(cells, 2), np.arange(2 * pair_count) >= pair_count)
    contrast_indices = np.arange(2 * pair_count).reshape(2, 1, pair_count).repeat(3, axis=1).ravel()
    bound = np.where(contrast_indices < pair_count, 1, _MAX_LOG_RATIO)
    quantiles = invert_cdf(
        lambda points, rows: distribution.compute_cdf(points, contrast_indices[rows]),
        np.tile(np.repeat([0.5, tail, 1 - tail], pair_count), 2),
        (center[:, None] + z * scale[:, None]).ravel(),
        scale.ravel()[contrast_indices],
        (-bound, bound),
    ).reshape(2, 3, pair_count)
    return np.array([quantiles[0], np.expm1(quantiles[1])])


def compute_paired_p_within_margin(cells: FloatArray, margin: float) -> FloatArray:
    """Return P(|second - first| <= `margin`) for each pair."""
    rows = np.arange(cells.shape[1])
    distribution = _PairedContrast(cells, np.zeros(len(rows), dtype=bool))
    points = np.full(len(rows), margin)
    mass = distribution.compute_cdf(points, rows) - distribution.compute_cdf(-points, rows)
    return np.clip(mass, 0, 1)


class _PairedContrast:
    """Distributions of paired contrasts, with the quadrature nodes of U precomputed."""

    def __init__(self, cells: FloatArray, is_ratio: BoolArray) -> None:
        both, first_only, second_only, neither = cells
        probabilities, self.weights = build_tanh_sinh_rule(0.2, 24.0)
        self.is_ratio, self.concordant = is_ratio, np.where(is_ratio, both, both + neither)
        self.discordant = np.array([first_only, second_only])
        self.u_nodes = compute_beta_ppf(
            self.discordant[..., None], self.concordant[:, None], probabilities
        )

    def compute_cdf(self, points: FloatArray, rows: IntArray) -> FloatArray:
        """Return P(difference <= point) or P(log ratio <= point); a negative point swaps arms."""
        y_arm, magnitude, is_ratio = (points < 0).astype(np.intp), abs(points), self.is_ratio[rows]
        x_weight = np.where(is_ratio, np.exp(-magnitude), np.maximum(1 - magnitude, 0))[:, None]
        z_weight = np.where(is_ratio, -np.expm1(-magnitude), magnitude)[:, None]
        bound = z_weight + self.u_nodes[y_arm, rows] * np.where(is_ratio[:, None], x_weight, 1)
        a, b = (
            self.discordant[1 - y_arm, rows],
            self.discordant[y_arm, rows] + self.concordant[rows],
        )
        node_cdf = compute_beta_tail(
            a[:, None], b[:, None], bound / (x_weight + bound), upper=False
        )
        cdf = node_cdf @ self.weights
        return np.where(y_arm, 1 - cdf, cdf)


def sample_paired_rates(scores: FloatArray, prior: FloatArray) -> FloatArray:
    """Return posterior rates as arms × draws, from mean outcomes `scores` of items × arms.

    The prior is a set of pseudo-items of total weight alpha + beta, on which each arm's score is
    Beta(alpha, beta). An arm with one trial per item then has exactly its conjugate posterior.

    Formula: the Dirichlet weights of the items are a seeded permutation of evenly spaced
             exponential quantiles, and each draw is a further cyclic shift of them against the
             shuffled items. All draws together are one circular convolution, whose cost grows
             with items + draws rather than items × draws.
    Error:   the standard error of a probability is at most about 0.004.
    """
    rng, (item_count, arm_count) = np.random.default_rng(0), scores.shape
    # An extra arm with a constant score of 1 gives the total weight of each draw.
    weighted_sums = np.ones((arm_count + 1, DRAW_COUNT))
    shuffled_scores = np.ones((arm_count + 1, item_count))
    prior_draws = rng.beta(prior[0], prior[1], DRAW_COUNT + arm_count - 1)
    weighted_sums[:-1] = np.lib.stride_tricks.sliding_window_view(prior_draws, DRAW_COUNT)
    weighted_sums *= rng.standard_gamma(prior.sum(), DRAW_COUNT)
    shuffled_scores[:-1] = scores[rng.permutation(item_count)].T
    fft_size = max(1 << (item_count - 1).bit_length(), DRAW_COUNT)
    block_size = max(_BLOCK_SIZE // fft_size, 1)
    for start in range(0, arm_count + 1, block_size):
        block = slice(start, start + block_size)
        spectra = np.fft.rfft(shuffled_scores[block], fft_size) * _compute_weight_spectrum(fft_size)
        weighted_sums[block] += np.fft.irfft(spectra)[:, :: fft_size // DRAW_COUNT]
    return weighted_sums[:-1] / weighted_sums[-1]


def compute_sample_quantiles(draws: FloatArray, tail: float) -> FloatArray:
    """Return [median, lower, upper] × rows, from `draws` of rows × `DRAW_COUNT`."""
    tail_count = int(tail * DRAW_COUNT)
    return np.sort(draws)[:, [DRAW_COUNT // 2, tail_count, DRAW_COUNT - 1 - tail_count]].T


@lru_cache(maxsize=1)
def _compute_weight_spectrum(fft_size: int) -> NDArray[np.complex128]:
    """Return the real FFT of the permuted exponential weights."""
    ranks = np.random.default_rng(1).permutation(fft_size)
    return np.fft.rfft(-np.log((ranks + 0.5) / fft_size))
