import pytest

from scripts.calibration.verbs.fair import (
    calibrate_biased_d20,
    calibrate_many_groups,
    calibrate_tolerance,
    simulate_fair_die,
)


@pytest.mark.parametrize("face_count", [2, 6, 20])
def test_false_positive_rate_is_bounded_for_fair_dice(rng, face_count):
    assert simulate_fair_die(rng, 300, face_count) <= 0.05


def test_power_reaches_goal_for_biased_d20(assert_goals_reached):
    assert_goals_reached(calibrate_biased_d20, run_count=1000, row_count=1)


def test_bias_at_tolerance_is_rarely_fair(assert_goals_reached):
    assert_goals_reached(calibrate_tolerance, run_count=200, row_count=5)


def test_false_verdicts_are_rare_among_many_groups(assert_goals_reached):
    assert_goals_reached(calibrate_many_groups, run_count=20, row_count=4)
