"""Seasonal adjustment against series with known factors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from tallybayes.numerics.changepoints.seasonality import adjust_for_seasonality
from tests.numerics.changepoints.series import build_series

DAYS = np.arange(3, 87)  # The first and the last week are incomplete.


def adjust_rates(rates, trials=10**8):
    successes = np.random.default_rng(1).binomial(trials, rates)
    counts = np.c_[successes, trials - successes]
    adjustment = adjust_for_seasonality(build_series(counts), DAYS, 7)
    return adjustment, np.diff(adjustment.counts.prefix_sums), counts.T


@pytest.mark.parametrize("logit", [-7, 0, 5])
def test_adjustment_removes_pattern_and_preserves_change(logit):
    has_changed = DAYS >= 45
    rates = special.expit(logit - 0.5 * (DAYS % 7 >= 5) + 0.1 * has_changed)
    adjustment, adjusted, _ = adjust_rates(rates)
    assert adjustment.is_seasonal.tolist() == [True]
    residuals = np.log(adjusted[0] / adjusted[1]) - 0.1 * has_changed
    assert_allclose(residuals, residuals.mean(), rtol=0, atol=0.02)


def test_adjustment_preserves_rare_event_counts():
    _, adjusted, counts = adjust_rates(np.where(DAYS % 7 >= 5, 1e-5, 1e-4))
    assert_allclose(adjusted[0], counts[0], rtol=1e-3)


@pytest.mark.parametrize("trials", [100, 10**6])
def test_single_outage_is_not_a_pattern(trials):
    adjustment, adjusted, counts = adjust_rates(np.where(DAYS == 40, 0.6, 3e-4), trials)
    assert adjustment.is_seasonal.tolist() == [False]
    assert (adjusted == counts).all()
