"""The `simulate` verb: samples from a categorical distribution, as test data for other verbs."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from tallybayes.errors import InputError
from tallybayes.numerics.base.parallel import run_in_blocks
from tallybayes.numerics.base.random import XORSHIFT_DEFAULT_STATE, generate_xorshift128
from tallybayes.typing import FloatArray, IntArray
from tallybayes.validation import (
    validate_choice,
    validate_count_array,
    validate_integer,
    validate_seed,
)

MAX_SIMULATED_TRIALS = 200_000_000

_MAX_UINT32 = 2**32 - 1
_MAX_CATEGORIES_LINEAR_SEARCH = 32  # Up to here, one comparison per category beats binary search.


def simulate(
    p: Sequence[float],
    trials: int,
    *,
    seed: int | None = None,
    generator: Literal["pcg64", "xorshift128"] = "pcg64",
) -> IntArray:
    """What might a die with these weights roll?

    Example: tallybayes simulate 6,5,4,3,2,1 --trials 5000 --seed 1

    Args:
        p: A weight for each of the outcomes 1, 2, ... They need not sum to 1.
        trials: The number of samples.
        seed: Makes the samples reproducible. Without it, pcg64 is seeded by the operating system,
            and xorshift128 starts from Marsaglia's state.
        generator: The pseudorandom number generator.
    """
    weights = validate_count_array("p", p)
    if weights.ndim != 1 or len(weights) < 2 or not weights.any():
        raise InputError(
            f"p is {p!r:.60}, but must be two or more weights, not all 0. "
            "For a coin with a rate of 0.3, give 0.3,0.7.",
            "p",
        )
    trials = validate_integer("trials", trials, 0, MAX_SIMULATED_TRIALS)
    entropy = None if seed is None else validate_seed(seed)
    if validate_choice("generator", generator, ("pcg64", "xorshift128")) == "pcg64":
        uniforms = np.random.default_rng(entropy).random(trials)
    else:
        state = (
            XORSHIFT_DEFAULT_STATE
            if seed is None
            else np.random.SeedSequence(entropy).generate_state(4)
        )
        integers = generate_xorshift128(np.array(state, np.uint32), trials)
        uniforms = integers % _MAX_UINT32 / _MAX_UINT32
    cumulative_weights = np.cumsum(weights / weights.max())
    return _invert_cdf_inplace(uniforms, cumulative_weights[:-1] / cumulative_weights[-1])


def _invert_cdf_inplace(uniforms: FloatArray, cdf: FloatArray) -> IntArray:
    """Overwrite each of `uniforms` with the first 1-based category whose CDF exceeds it.

    `cdf` omits its last value, 1. The result is an integer view of the same memory.
    """
    outcomes = uniforms.view(np.int64)

    def compute_block(block: slice) -> None:
        if len(cdf) < _MAX_CATEGORIES_LINEAR_SEARCH:
            outcomes[block] = (uniforms[block] >= cdf[:, None]).sum(axis=0, dtype=np.uint8) + 1
        else:
            outcomes[block] = cdf.searchsorted(uniforms[block], side="right") + 1

    run_in_blocks(compute_block, len(uniforms))
    return outcomes
