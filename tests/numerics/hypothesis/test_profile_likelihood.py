import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from tallybayes.numerics.hypothesis.profile_likelihood import compute_profile_bounds


def compute_profile_deviance(cells, contrast, is_lift):
    """Minimize the deviance over the first rate, at a fixed difference or lift."""
    successes, failures = cells[:2], cells[2:]
    trials = successes + failures

    def compute_deviance(first_rate):
        second_rate = first_rate * (1 + contrast) if is_lift else first_rate + contrast
        rates = np.clip([first_rate, second_rate], 0, 1)
        fitted = np.concatenate([trials * rates, trials * (1 - rates)])
        return 2 * special.rel_entr(cells, fitted).sum()

    bounds = (
        (0, min(1, 1 / (1 + contrast))) if is_lift else (max(0, -contrast), min(1, 1 - contrast))
    )
    options = {"xatol": 1e-15 * bounds[1]}
    interior = optimize.minimize_scalar(compute_deviance, bounds=bounds, options=options).fun
    return min(interior, *map(compute_deviance, bounds))


def sample_cells(rng, count, max_trials):
    trials = np.exp(rng.uniform(0, np.log(max_trials), (2, count))).round()
    successes = rng.binomial(trials.astype(int), rng.beta(0.3, 0.3, (2, count)))
    return np.concatenate([successes, trials - successes])


@pytest.mark.parametrize("critical_value", [1.96, 3.3, 12])
def test_profile_deviance_at_each_bound_is_squared_critical_value(critical_value):
    cells = sample_cells(np.random.default_rng(0), 40, 1e4)
    bounds = compute_profile_bounds(cells, np.full(40, critical_value), 0)
    checked_count = 0
    for (is_lift, _, index), bound in np.ndenumerate(bounds):
        if -0.9999 < bound < (1e4 if is_lift else 0.9999):
            deviance = compute_profile_deviance(cells[:, index], bound, is_lift)
            assert_allclose(deviance, critical_value**2, rtol=1e-4)
            checked_count += 1
    assert checked_count > 60


@pytest.mark.parametrize("correction", [0, 0.5])
def test_scalar_and_array_paths_agree_and_contain_estimate(correction):
    rng = np.random.default_rng(1)
    cells = sample_cells(rng, 1500, 1e15) * rng.choice([0.37, 1], 1500)
    critical_values = np.exp(rng.uniform(-3, 6, 1500))
    bounds = compute_profile_bounds(cells, critical_values, correction)
    separate = [
        compute_profile_bounds(cells[:, [index]], critical_values[[index]], correction)
        for index in range(1500)
    ]
    assert_allclose(np.concatenate(separate, axis=2), bounds, rtol=1e-6, atol=1e-14)
    rates = cells[:2] / (cells[:2] + cells[2:])
    assert (bounds[0, 0] <= rates[1] - rates[0] + 1e-14).all()
    assert (bounds[0, 1] >= rates[1] - rates[0] - 1e-14).all()


def test_bounds_without_successes_have_closed_form():
    bounds = compute_profile_bounds(np.array([[0.0], [0], [100], [400]]), np.array([2.0]), 0)
    assert_allclose(bounds[0, :, 0], [np.expm1(-2 / 100), -np.expm1(-2 / 400)], rtol=1e-5)
    assert bounds[1, :, 0].tolist() == [-1, np.inf]
