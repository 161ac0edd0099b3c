import numpy as np
import pytest
from scipy import stats

import tallybayes as tb

DIE_WEIGHTS = [6, 5, 4, 3, 2, 1]


def test_xorshift128_matches_reference_samples():
    samples = tb.simulate(DIE_WEIGHTS, 100_000, generator="xorshift128")
    assert samples[:10].tolist() == [5, 1, 3, 4, 1, 3, 3, 1, 1, 1]
    assert np.bincount(samples[:100])[1:].tolist() == [34, 20, 19, 16, 7, 4]
    assert np.bincount(samples)[1:].tolist() == [28669, 23738, 19074, 14164, 9510, 4845]


@pytest.mark.parametrize("generator", ["pcg64", "xorshift128"])
@pytest.mark.parametrize("category_count", [3, 50])
def test_seeded_samples_are_reproducible_and_follow_weights(generator, category_count):
    weights = np.arange(category_count + 1.0)[::-1]
    samples, same_seed_samples, other_seed_samples = (
        tb.simulate(weights, 50_000, seed=seed, generator=generator) for seed in (1, 1, 2)
    )
    assert np.array_equal(samples, same_seed_samples)
    assert not np.array_equal(samples, other_seed_samples)
    assert samples.max() == category_count  # The last category has weight 0.
    expected = weights[:-1] / weights.sum() * 50_000
    assert stats.chisquare(np.bincount(samples)[1:], expected).pvalue > 0.001


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        ([0.3], {}, "two or more"),
        ([0, 0], {}, "not all 0"),
        ([1, -1], {}, r"p\[1\] is -1"),
        (DIE_WEIGHTS, {"trials": 10**12}, "trials is"),
        (DIE_WEIGHTS, {"seed": -1}, "seed is -1"),
        (DIE_WEIGHTS, {"generator": "mt"}, "generator is 'mt'"),
    ],
)
def test_invalid_input_error_names_value(p, options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.simulate(p, **{"trials": 5} | options)
