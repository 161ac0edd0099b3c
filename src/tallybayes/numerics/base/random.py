"""Gamma and Dirichlet sampling, and a vectorized form of Marsaglia's xorshift128 generator."""

import math

import numpy as np
from numpy.typing import NDArray
lazy import scipy

from tallybayes.typing import FloatArray

type UInt32Array = NDArray[np.uint32]

XORSHIFT_DEFAULT_STATE = (123456789, 362436069, 521288629, 88675123)


def sample_log_gamma(
    alpha: FloatArray, shape: tuple[int, ...], rng: np.random.Generator
) -> FloatArray:
    """Return logarithms of Gamma(alpha) variates. The variates underflow for small `alpha`.

    Formula: Gamma(alpha) is distributed as Gamma(alpha + 1) U^(1/alpha), for U uniform.
    """
    if alpha.min(initial=1) >= 1:
        return np.log(rng.standard_gamma(alpha, shape))
    return np.log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha


def sample_dirichlet(
    alpha: FloatArray, shape: tuple[int, ...], rng: np.random.Generator
) -> FloatArray:
    """Return Dirichlet(alpha) variates of the given shape, with the categories on the last axis.

    `Generator.dirichlet` is no substitute: it accepts only a 1-D `alpha`, not a batch, and it maps
    a seed to different variates if any `alpha` is below 1.
    """
    if alpha.min(initial=1) < 1:
        return scipy.special.softmax(sample_log_gamma(alpha, shape, rng), axis=-1)
    variates = rng.standard_gamma(alpha, shape)
    return np.divide(variates, np.einsum("...i->...", variates)[..., None], out=variates)


def _run_xorshift_lanes(states: UInt32Array, step_count: int) -> UInt32Array:
    """Return words[4 + step_count, lane]: each lane's initial state, followed by its output.

    The last four words of a lane are its final state.
    """
    words = np.empty((4 + step_count, states.shape[1]), np.uint32)
    words[:4] = states
    for i in range(step_count):
        t, w = words[i] ^ (words[i] << 11), words[i + 3]
        words[i + 4] = w ^ (w >> 19) ^ t ^ (t >> 8)
    return words


def generate_xorshift128(state: UInt32Array, word_count: int) -> UInt32Array:
    """Return the next `word_count` 32-bit outputs from a four-word `state`.

    The stream is split into about sqrt(word_count) lanes of that length, which advance together.
    """
    lane_count = lane_length = math.isqrt(word_count) + 1
    # A step is linear over GF(2), so jumping ahead XORs the images of the state's set bits.
    basis_states = np.packbits(np.eye(128, dtype=np.uint8), axis=1).view(np.uint32)
    jump_matrix = _run_xorshift_lanes(basis_states.T, lane_length)[-4:]
    lane_states = np.empty((lane_count, 4), np.uint32)
    lane_states[0] = state
    for lane in range(1, lane_count):
        bits = np.unpackbits(lane_states[lane - 1].view(np.uint8)).view(np.bool_)
        lane_states[lane] = np.bitwise_xor.reduce(jump_matrix[:, bits], axis=1)
    return _run_xorshift_lanes(lane_states.T, lane_length)[4:].T.reshape(-1)[:word_count]
