from scripts.calibration.verbs.changes import (
    calibrate_autocorrelation,
    calibrate_daily_totals,
    calibrate_localization,
    calibrate_many_groups,
    calibrate_outages,
    calibrate_power_in_groups,
    calibrate_seasonality,
    calibrate_short_sequences,
)


def test_error_rates_reach_goals_on_short_sequences(assert_goals_reached):
    assert_goals_reached(calibrate_short_sequences, run_count=200, row_count=5)


def test_false_positive_rate_is_bounded_on_overdispersed_totals(assert_goals_reached):
    assert_goals_reached(calibrate_daily_totals, run_count=150, row_count=7)


def test_localization_reaches_goals_on_long_sequences(assert_goals_reached):
    assert_goals_reached(calibrate_localization, run_count=10, row_count=3)


def test_autocorrelated_noise_is_not_a_change(assert_goals_reached):
    assert_goals_reached(calibrate_autocorrelation, run_count=200, row_count=9)


def test_error_rates_reach_goals_with_seasonality(assert_goals_reached):
    assert_goals_reached(calibrate_seasonality, run_count=150, row_count=8)


def test_outages_are_found(assert_goals_reached):
    assert_goals_reached(calibrate_outages, run_count=100, row_count=4)


def test_false_discoveries_are_rare_among_many_groups(assert_goals_reached):
    assert_goals_reached(calibrate_many_groups, run_count=5, row_count=11)


def test_changes_are_found_among_many_groups(assert_goals_reached):
    assert_goals_reached(calibrate_power_in_groups, run_count=5, row_count=2)
