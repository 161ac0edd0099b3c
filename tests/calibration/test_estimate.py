from scripts.calibration.verbs.estimate import (
    calibrate_clustered_intervals,
    calibrate_informative_weights,
    calibrate_mean_scores,
    calibrate_reductions,
    calibrate_weighted_clusters,
)


def test_clustered_intervals_cover_population_mean(assert_goals_reached):
    assert_goals_reached(calibrate_clustered_intervals, run_count=400, row_count=16)


def test_intervals_cover_mean_scores(assert_goals_reached):
    assert_goals_reached(calibrate_mean_scores, run_count=10_000, row_count=10)


def test_intervals_cover_reduced_values(assert_goals_reached):
    assert_goals_reached(calibrate_reductions, run_count=2000, row_count=9)


def test_intervals_cover_weighted_rate_of_clusters(assert_goals_reached):
    assert_goals_reached(calibrate_weighted_clusters, run_count=1000, row_count=3)


def test_intervals_cover_rate_that_depends_on_weights(assert_goals_reached):
    assert_goals_reached(calibrate_informative_weights, run_count=1000, row_count=3)
