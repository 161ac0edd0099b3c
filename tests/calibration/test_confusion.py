from scripts.calibration.verbs.confusion import calibrate_intervals


def test_intervals_cover_metrics(assert_goals_reached):
    assert_goals_reached(calibrate_intervals, run_count=1000, row_count=35)
