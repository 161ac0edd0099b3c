from scripts.calibration.verbs.track import calibrate_bands, calibrate_threshold


def test_anytime_band_has_simultaneous_coverage(assert_goals_reached):
    assert_goals_reached(calibrate_bands, run_count=1000, row_count=6)


def test_threshold_verdicts_of_a_stream_hold_their_error_rate(assert_goals_reached):
    assert_goals_reached(calibrate_threshold, run_count=40, row_count=3)
