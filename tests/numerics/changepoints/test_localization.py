"""The location of a single change point against its directly computed posterior."""

import numpy as np
from scipy import special

from tallybayes.numerics.changepoints.localization import compute_location_intervals
from tallybayes.numerics.changepoints.search import search_changepoints
from tests.numerics.changepoints.series import build_series, encode_one_hot


def test_location_and_interval_match_exact_posterior():
    outcomes = np.random.default_rng(5).random(300) < np.repeat([0.7, 0.4], 150)
    positions, left_successes = np.arange(1, 300), outcomes.cumsum()[:-1]
    right_successes = outcomes.sum() - left_successes
    log_posterior = special.betaln(1 + left_successes, 1 + positions - left_successes)
    log_posterior += special.betaln(1 + right_successes, 301 - positions - right_successes)
    segmentation = search_changepoints(build_series(encode_one_hot(outcomes)), 3.0)
    assert segmentation.changepoints.tolist() == [positions[log_posterior.argmax()]]
    expected = positions[special.softmax(log_posterior).cumsum().searchsorted([0.025, 0.975])]
    bounds = compute_location_intervals(
        segmentation.cumulative_counts, segmentation.changepoints, 0.025
    )
    assert np.ravel(bounds).tolist() == expected.tolist()
