import numpy as np
from numpy.testing import assert_allclose
from scipy import special

from tallybayes.numerics.best_arm.probability import compute_p_best_and_loss
from tallybayes.numerics.best_arm.two_arm_series import sum_two_arm_series


def test_series_matches_reference_where_it_converges(reference):
    actual, expected = [], []
    for row in reference("beta_compare"):
        if series := sum_two_arm_series(*(float(row[name]) for name in ("a1", "b1", "a2", "b2"))):
            actual.append(series[1])
            expected.append(float(row["p_second_greater"]))
    assert len(actual) > 50
    assert_allclose(actual, expected, rtol=0, atol=1e-12)


def test_density_product_is_ratio_of_beta_functions():
    a, b, c, d = 1.5, 99.5, 8.25, 92.5
    expected = special.beta(a + c, b + d) / (special.beta(a, b) * special.beta(c, d))
    assert_allclose(sum_two_arm_series(a, b, c, d)[2], expected, rtol=1e-12)


def test_single_pairs_match_batch_for_shapes_of_any_scale():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(-2, rng.choice([1, 3, 9], (2, 600, 1)), (2, 600, 2))
    b[:300, 1] = b[:300, 0] * a[:300, 1] / a[:300, 0]  # Equal means.
    p_best, losses = np.swapaxes(list(map(compute_p_best_and_loss, a, b, strict=True)), 0, 1)
    expected_p_best, expected_losses = compute_p_best_and_loss(a, b)
    assert_allclose(p_best, expected_p_best, rtol=0, atol=1e-9)
    assert (abs(losses - expected_losses) <= 1e-8 * expected_losses.max(axis=1)[:, None]).all()
