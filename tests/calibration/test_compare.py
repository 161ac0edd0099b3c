import pytest

from scripts.calibration.sampling import measure_power
from scripts.calibration.verbs.compare import (
    measure_coverage_at_stopping,
    measure_dated_power,
    measure_reduced_coverage,
    measure_score_coverage,
    simulate_daily_looks,
    simulate_daily_noise,
    simulate_design,
    simulate_difference_at_margin,
    simulate_difference_at_noninferiority_margin,
    simulate_equal_arms,
    simulate_equal_proportions,
    simulate_informative_weights,
    simulate_paired_arms,
    simulate_ramped_allocation,
    simulate_repeated_users,
)


@pytest.mark.parametrize("arm_count", [2, 5])
def test_false_positive_rate_is_bounded_for_equal_arms(rng, arm_count):
    assert simulate_equal_arms(rng, 150, arm_count, rate=0.3) <= 0.05


def test_time_stratification_removes_confounding_by_ramped_allocation(rng):
    assert simulate_ramped_allocation(rng, 60, rate=0.2) <= 0.05
    assert simulate_ramped_allocation(rng, 20, rate=0.2, time=False) > 0.5


def test_false_positive_rate_is_bounded_for_repeated_paired_trials(rng):
    assert simulate_paired_arms(rng, 20, rate=0.7) <= 0.05


def test_power_reaches_goal(rng):
    assert measure_power(rng, 2000, trials=24_000, rate=0.05, lift=0.2) >= 0.85


@pytest.mark.parametrize("design", ["horizon", "final"])
def test_false_positive_rate_is_bounded_for_rare_events_and_unequal_arms(rng, design):
    assert simulate_design(rng, 500, design, 0.02, (200, 20_000)) <= 0.05


@pytest.mark.parametrize("has_dates", [True, False])
def test_overdispersion_is_corrected(rng, has_dates):
    assert simulate_daily_noise(rng, 300, has_dates=has_dates) <= 0.05


def test_inferred_cluster_bounds_false_positive_rate(rng):
    assert simulate_repeated_users(rng, 100) <= 0.05
    assert simulate_repeated_users(rng, 100, cluster=False) > 0.1


def test_skewed_clusters_in_small_arm_keep_false_positive_rate_bounded(rng):
    assert simulate_repeated_users(rng, 250, 0.05, (30, 600), final=True) <= 0.04


def test_equivalent_is_rare_at_margin(rng):
    assert simulate_difference_at_margin(rng, 150, "open", 0.1, (5000, 5000)) <= 0.05


def test_interval_at_first_rejection_holds_truth(rng):
    assert measure_coverage_at_stopping(rng, 200, "open") >= 0.9


def test_final_design_allows_for_mild_overdispersion(rng):
    assert simulate_daily_noise(rng, 3000, trials=(1000, 1000), final=True) <= 0.055


@pytest.mark.parametrize("final", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"day_count": 3, "time": "day"},
        {"day_count": 3},
        {"day_count": 2, "has_day_numbers": True},
        {"day_count": 2, "has_dates": False},
    ],
    ids=["given time", "date column", "segments", "rows"],
)
def test_false_positive_rate_is_bounded_for_few_days_or_rows(rng, options, final):
    assert simulate_daily_noise(rng, 4000, final=final, **options) <= 0.05


@pytest.mark.parametrize("noise", [0.05, 0.1, 0.3])
def test_false_positive_rate_is_bounded_over_early_daily_looks(rng, noise):
    assert simulate_daily_looks(rng, 2000, noise, day_count=7) <= 0.05


def test_week_without_overdispersion_keeps_power(rng):
    assert measure_dated_power(rng, 10_000, "open", 24_000, 7) >= 0.85


def test_noninferior_is_rare_at_margin(rng):
    assert simulate_difference_at_noninferiority_margin(rng, 1000, "final") <= 0.05


def test_score_intervals_cover_for_thirty_answers(rng):
    assert min(measure_score_coverage(rng, 1000, "even stars", 30).values()) >= 0.93


def test_false_positive_rate_is_bounded_for_proportions(rng):
    assert simulate_equal_proportions(rng, 1000, "final", 200) <= 0.05


def test_pass_at_k_interval_covers(rng):
    assert measure_reduced_coverage(rng, 500, "pass@5", "cluster") >= 0.93


def test_false_positive_rate_is_bounded_if_outcome_depends_on_weights(rng):
    assert simulate_informative_weights(rng, 2000) <= 0.05
