from scripts.calibration.verbs.ratings import calibrate_intervals, measure_decisive_player_coverage


def test_intervals_cover_ratings_ranks_and_advantage(assert_goals_reached):
    assert_goals_reached(calibrate_intervals, run_count=150, row_count=15)


def test_interval_covers_player_who_never_ties(rng):
    assert measure_decisive_player_coverage(rng, 400) >= 0.93
