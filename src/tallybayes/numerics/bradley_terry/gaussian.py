"""The Laplace approximation around one parameter vector, with a dense or a sparse solver.

The precision matrix is Xᵀ diag(weights) X + diag(prior_precision). Adding a constant to all
strengths does not change the likelihood, so variances and draws are those of centered strengths.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import override

import numpy as np
lazy from scipy import sparse

from tallybayes.errors import InputError
from tallybayes.numerics.bradley_terry.likelihood import PairCounts
from tallybayes.typing import FloatArray

MAX_DENSE_PLAYERS = 1000
_SEED = 1952
_DENSE_ELEMENT_COUNT = 400_000
_MIN_DENSE_DRAWS, _MAX_DENSE_DRAWS = 1000, 5000
_SPARSE_BLOCK_COUNT, _SPARSE_BLOCK_SIZE = 25, 16
_MAX_SOLVER_ITERATIONS = 10_000


class Gaussian(ABC):
    """A Normal distribution of the deviations from the estimates."""

    @abstractmethod
    def solve_system(self, gradient: FloatArray) -> FloatArray:
        """Return the Newton step for a gradient whose strengths sum to 0."""

    @abstractmethod
    def count_effective_strengths(self) -> float:
        """Return the number of strengths that the games determine, rather than the prior."""

    @abstractmethod
    def compute_variances(self) -> FloatArray:
        """Return the variance of each parameter."""

    @abstractmethod
    def sample_deviations(self) -> FloatArray:
        """Return fixed draws × players, of the strengths' deviations."""


def build_gaussian(pairs: PairCounts, weights: FloatArray, prior_precision: FloatArray) -> Gaussian:
    """Return the approximation with the solver that suits the number of players."""
    gaussian_type = DenseGaussian if pairs.player_count <= MAX_DENSE_PLAYERS else SparseGaussian
    return gaussian_type(pairs, weights, prior_precision)


class DenseGaussian(Gaussian):
    """Inverts the precision matrix. Only the draws have a sampling error."""

    def __init__(self, pairs: PairCounts, weights: FloatArray, prior_precision: FloatArray) -> None:
        precision = pairs.build_dense_information(weights) + np.diag(prior_precision)
        # The constant vector is an eigenvector, whose eigenvalue may be tiny. Raising it improves
        # the condition number, and does not affect centered strengths.
        precision[:-1, :-1] += precision.diagonal()[:-1].mean() / pairs.player_count
        self._covariance, self._strength_precision = np.linalg.inv(precision), prior_precision[0]

    @override
    def solve_system(self, gradient: FloatArray) -> FloatArray:
        return self._covariance @ gradient

    @override
    def count_effective_strengths(self) -> float:
        variances = self.compute_variances()[:-1]
        return float(len(variances) - 1 - self._strength_precision * variances.sum())

    @override
    def compute_variances(self) -> FloatArray:
        variances, row_means = (
            self._covariance.diagonal().copy(),
            self._covariance[:-1, :-1].mean(1),
        )
        variances[:-1] += row_means.mean() - 2 * row_means
        return np.maximum(variances, 0)

    @override
    def sample_deviations(self) -> FloatArray:
        covariance = self._covariance[:-1, :-1]
        player_count = len(covariance)
        draw_count = np.clip(
            _DENSE_ELEMENT_COUNT // player_count, _MIN_DENSE_DRAWS, _MAX_DENSE_DRAWS
        )
        noise = np.random.default_rng(_SEED).standard_normal((draw_count, player_count))
        draws = noise @ np.linalg.cholesky((covariance + covariance.T) / 2).T
        draws -= draws.mean(axis=1, keepdims=True)
        return draws


class SparseGaussian(Gaussian):
    """Solves by conjugate gradients, in memory proportional to the number of pairs.

    Formula: a draw solves H x = z, where z has the covariance H. A variance is the conditional
             variance 1 / Hᵢᵢ, plus the sample variance of the conditional mean (Rao-Blackwell).
    Error:   the second term has a relative standard error of 7%, and is usually the smaller one.
    """

    def __init__(self, pairs: PairCounts, weights: FloatArray, prior_precision: FloatArray) -> None:
        self._root = sparse.diags_array(np.sqrt(weights)) @ pairs.design_matrix
        self._matrix = (self._root.T @ self._root + sparse.diags_array(prior_precision)).tocsr()
        self._diagonal, self._prior_precision = self._matrix.diagonal(), prior_precision

    @override
    def solve_system(self, gradient: FloatArray) -> FloatArray:
        return self._solve_columns(gradient[:, None], 1e-6)[:, 0]

    @override
    def count_effective_strengths(self) -> float:
        # A strength's variance exceeds 1 / Hᵢᵢ by that of its opponents. To second order:
        inverse_diagonal = 1 / self._diagonal
        variances = inverse_diagonal**2 * (self._matrix.power(2) @ inverse_diagonal)
        return float(np.maximum(1 - self._prior_precision * variances, 0)[:-1].sum())

    @override
    def compute_variances(self) -> FloatArray:
        return self._draws_and_variances[1]

    @override
    def sample_deviations(self) -> FloatArray:
        return self._draws_and_variances[0]

    @cached_property
    def _draws_and_variances(self) -> tuple[FloatArray, FloatArray]:
        rng, blocks = np.random.default_rng(_SEED), []
        squares = np.zeros(len(self._diagonal))
        for _ in range(_SPARSE_BLOCK_COUNT):
            # Each element of z sums many terms, so uniform noise of variance 1 suffices for pairs.
            noise = rng.uniform(-(3**0.5), 3**0.5, (self._root.shape[0], _SPARSE_BLOCK_SIZE))
            prior_noise = rng.standard_normal((len(squares), _SPARSE_BLOCK_SIZE))
            targets = self._root.T @ noise + np.sqrt(self._prior_precision)[:, None] * prior_noise
            targets[:-1] -= targets[:-1].mean(axis=0)
            draws = self._solve_columns(targets, 1e-4)
            draws[:-1] -= draws[:-1].mean(axis=0)
            squares += ((draws - targets / self._diagonal[:, None]) ** 2).sum(axis=1)
            blocks.append(draws[:-1].T)
        draws = np.concatenate(blocks)
        return draws, 1 / self._diagonal + squares / len(draws)

    def _solve_columns(self, targets: FloatArray, tolerance: float) -> FloatArray:
        """Run Jacobi-preconditioned conjugate gradients on all columns. SciPy's takes only one."""
        solution, residual = np.zeros(targets.shape), targets.copy()
        direction = residual / self._diagonal[:, None]
        norms = np.einsum("ij,ij->j", residual, direction)
        max_norms = tolerance**2 * norms
        for _ in range(_MAX_SOLVER_ITERATIONS):
            if (norms <= max_norms).all():
                return solution
            product = self._matrix @ direction
            step_sizes = norms / np.einsum("ij,ij->j", direction, product)
            solution += step_sizes * direction
            residual -= step_sizes * product
            scaled_residual = residual / self._diagonal[:, None]
            previous_norms, norms = norms, np.einsum("ij,ij->j", residual, scaled_residual)
            direction = scaled_residual + norms / previous_norms * direction
        raise make_convergence_error()


def make_convergence_error() -> InputError:
    """Return the error for strengths that the games and the prior barely determine."""
    return InputError(
        "The strengths did not converge, because too few games connect the players. "
        "Give a smaller prior, such as 1.",
        "prior",
    )
