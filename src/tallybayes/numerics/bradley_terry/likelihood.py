"""Games reduced to ordered pairs of players, and the derivatives of their log likelihood.

A parameter vector holds the strength of each player, followed by the first player's advantage.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from tallybayes.typing import FloatArray, IntArray

_MAX_DENSE_PAIRS_PER_ROW = 8


@dataclass(frozen=True, eq=False)
class PairCounts:
    """The weighted results of each ordered pair of distinct players that met."""

    player_count: int
    first: IntArray
    second: IntArray
    scores: FloatArray
    """The first player's wins, plus half the ties."""
    games: FloatArray
    ties: FloatArray
    has_advantage: bool

    @classmethod
    def from_rows(
        cls,
        player_count: int,
        first: IntArray,
        second: IntArray,
        results: FloatArray,
        has_advantage: bool,
    ) -> Self:
        """Sum `results`, the first player's [wins, ties, losses] × rows, by ordered pair."""
        keys = first * player_count + second
        if player_count**2 <= _MAX_DENSE_PAIRS_PER_ROW * len(keys):  # A table avoids the sort.
            is_present = np.bincount(keys) > 0
            pairs, indices = np.flatnonzero(is_present), (is_present.cumsum() - 1)[keys]
        else:
            pairs, indices = np.unique(keys, return_inverse=True)
        wins, ties, losses = (np.bincount(indices, values) for values in results)
        scores, games = wins + ties / 2, wins + ties + losses
        first, second = np.divmod(pairs, player_count)
        return cls(player_count, first, second, scores, games, ties, has_advantage)

    def compute_log_odds(self, parameters: FloatArray) -> FloatArray:
        """Return the log odds of each pair's first player."""
        return parameters[self.first] - parameters[self.second] + parameters[-1]

    def compute_squared_residuals(self, expected: FloatArray) -> FloatArray:
        """Return each pair's sum of (score - `expected`)² over its games."""
        return self.scores * (1 - 2 * expected) + self.games * expected**2 - self.ties / 4

    def evaluate_parameters(
        self, parameters: FloatArray, attenuation: FloatArray | float
    ) -> tuple[float, FloatArray, FloatArray]:
        """Return the log likelihood, and each pair's expected score and information per game.

        An `attenuation` a below 1 approximates the averages over uncertain log odds x: the
        expected score is expit(a x). The log likelihood and the information are its integral and
        its derivative.
        """
        log_odds = attenuation * self.compute_log_odds(parameters)
        magnitudes = abs(log_odds)
        odds = np.exp(-magnitudes)  # Of the weaker player, so that nothing overflows.
        is_first_stronger = log_odds > 0
        upsets = np.where(is_first_stronger, self.games - self.scores, self.scores)
        losses = (upsets * magnitudes + self.games * np.log1p(odds)) / attenuation
        stronger = 1 / (1 + odds)
        weaker = odds * stronger
        expected = np.where(is_first_stronger, stronger, weaker)
        return -losses.sum(), expected, attenuation * stronger * weaker

    def sum_by_parameter(self, values: FloatArray, second_sign: float = -1) -> FloatArray:
        """Return Xᵀ `values` for the design matrix X, or |X|ᵀ `values` if `second_sign` is 1."""
        size = self.player_count + 1
        sums = np.bincount(self.first, values, size)
        sums = sums + second_sign * np.bincount(self.second, values, size)
        sums[-1] = values.sum() * self.has_advantage
        return sums

    def build_dense_information(self, weights: FloatArray) -> FloatArray:
        """Return Xᵀ diag(`weights`) X as a dense matrix."""
        size = self.player_count + 1
        matrix = np.zeros((size, size))
        matrix[self.first, self.second] = -weights
        matrix[-1] = self.sum_by_parameter(weights) * self.has_advantage
        matrix = matrix + matrix.T
        np.fill_diagonal(matrix, self.sum_by_parameter(weights, 1))
        return matrix

    @cached_property
    def design_matrix(self) -> sparse.csr_array:
        """X, of pairs × parameters: 1 for the first player and the advantage, -1 for the second."""
        pair_count, width = len(self.first), 2 + self.has_advantage
        columns = [self.first, self.second, np.full(pair_count, self.player_count)][:width]
        return sparse.csr_array(
            (
                np.tile([1.0, -1, 1][:width], pair_count),
                np.column_stack(columns).ravel(),
                np.arange(pair_count + 1) * width,
            ),
            shape=(pair_count, self.player_count + 1),
        )

    def find_components(self) -> IntArray:
        """Return the index of each player's connected component in the graph of games."""
        shape = self.player_count, self.player_count
        graph = sparse.csr_array((np.ones(len(self.first)), (self.first, self.second)), shape)
        return connected_components(graph, directed=False)[1].astype(np.int64)
