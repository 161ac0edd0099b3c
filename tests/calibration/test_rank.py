from scripts.calibration.verbs.rank import (
    calibrate_equal_groups,
    calibrate_group_intervals,
    calibrate_mean_scores,
    calibrate_paired_groups,
    calibrate_rank_intervals,
)


def test_intervals_cover_group_rates(assert_goals_reached):
    assert_goals_reached(calibrate_group_intervals, run_count=400, row_count=5)


def test_false_positive_rate_is_bounded_for_equal_groups(assert_goals_reached):
    assert_goals_reached(calibrate_equal_groups, run_count=400, row_count=1)


def test_rank_intervals_cover_true_ranks(assert_goals_reached):
    assert_goals_reached(calibrate_rank_intervals, run_count=50, row_count=5)


def test_paired_intervals_cover_rates_and_ranks(assert_goals_reached):
    assert_goals_reached(calibrate_paired_groups, run_count=60, row_count=6)


def test_intervals_cover_mean_scores(assert_goals_reached):
    assert_goals_reached(calibrate_mean_scores, run_count=40, row_count=5)
