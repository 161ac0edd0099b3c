"""Quick versions of the simulations in scripts/calibration, at another seed or other rates."""

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def assert_goals_reached(rng):
    """Return a function that runs a `calibrate_*` function and asserts every row's goal."""

    def assert_results(calibrate, run_count, row_count):
        results = list(calibrate(rng, run_count))
        assert len(results) == row_count
        assert [result for result in results if not result.is_goal_reached] == []

    return assert_results
