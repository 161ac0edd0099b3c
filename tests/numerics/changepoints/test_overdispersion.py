"""The long-run dispersion estimator against known dispersions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from tallybayes.numerics.changepoints.overdispersion import MAX_AUTOCORRELATION, DispersionEstimator
from tests.numerics.changepoints.series import build_series, encode_one_hot

NO_CHANGEPOINTS = np.array([], dtype=np.int64)


def estimate_dispersion(counts):
    estimator = DispersionEstimator(build_series(counts), np.ones(1))
    return estimator.estimate(NO_CHANGEPOINTS, np.array([MAX_AUTOCORRELATION]))


@given(st.lists(st.integers(0, 2), min_size=1, max_size=30))
def test_single_trials_have_unit_dispersion(outcomes):
    assert estimate_dispersion(encode_one_hot(outcomes, 3)) == 1


@pytest.mark.parametrize(("a", "b"), [(1e9, 9e9), (20, 180), (0.5, 9.5)])
def test_dispersion_matches_beta_binomial_variance_inflation(a, b):
    rng = np.random.default_rng(6)
    successes = rng.binomial(1000, rng.beta(a, b, 50_000))
    estimator = DispersionEstimator(build_series(np.c_[successes, 1000 - successes]), np.ones(1))
    actual = estimator.estimate_independent(estimator.find_jumps()).ratio
    assert actual == pytest.approx(1 + 999 / (a + b + 1), rel=0.06)


@pytest.mark.parametrize("autocorrelation", [0.3, 0.5, 0.8])
@pytest.mark.parametrize("step_count", [50_000, 300_000])
def test_dispersion_matches_long_run_variance_of_ar1_noise(autocorrelation, step_count):
    rng = np.random.default_rng(6)
    innovations = rng.normal(0, 0.02 * np.sqrt(1 - autocorrelation**2), step_count)
    successes = rng.binomial(2000, 0.5 + signal.lfilter([1], [1, -autocorrelation], innovations))
    expected = 1 + 2000 * 0.02**2 / 0.25 * (1 + autocorrelation) / (1 - autocorrelation)
    actual = estimate_dispersion(np.c_[successes, 2000 - successes])
    assert actual == pytest.approx(expected, rel=0.1)


def test_independent_dispersion_ignores_outage():
    failures = np.random.default_rng(6).binomial(10_000, np.where(np.arange(720) == 99, 0.6, 3e-4))
    estimator = DispersionEstimator(build_series(np.c_[10_000 - failures, failures]), np.ones(1))
    assert estimator.estimate_independent(estimator.find_jumps()).ratio == pytest.approx(1, abs=0.1)
