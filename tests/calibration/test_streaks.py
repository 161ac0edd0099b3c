from scripts.calibration.verbs.streaks import (
    calibrate_dependent_trials,
    calibrate_independent_trials,
)


def test_false_positive_rate_is_bounded(assert_goals_reached):
    assert_goals_reached(calibrate_independent_trials, run_count=1000, row_count=8)


def test_dependence_is_detected(assert_goals_reached):
    assert_goals_reached(calibrate_dependent_trials, run_count=1000, row_count=4)
