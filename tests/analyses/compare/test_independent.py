from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats

import tallybayes as tb
from scripts.calibration.sampling import TOTAL_COLUMNS, build_frame, sample_totals

OPTIONS = {**TOTAL_COLUMNS, "by": "arm"}
LOG_OPTIONS = {"outcome": "converted", "by": "arm"}
T_TEST_LEVEL = 1 - 0.9 * 0.05
RAMPED_TRIALS = np.linspace([1950, 50], [1000, 1000], 14).astype(int)
DRIFTING_RATES = np.linspace([0.05, 0.05], [0.15, 0.15], 14)


def sample_dated_totals(rates, trials):
    frame = sample_totals(np.random.default_rng(0), ["day", "arm"], rates, trials)
    frame = frame.with_columns(day=pl.lit(date(2026, 1, 1)) + pl.duration(days="day"))
    return frame.filter(pl.col("trials") > 0)


def sample_event_log(user_count):
    rng = np.random.default_rng(0)
    users = np.arange(user_count).repeat(rng.geometric(0.2, user_count))
    converted = rng.random(len(users)) < rng.beta(1, 3, user_count)[users]
    columns = {"user_id": users, "arm": users % 2, "site": users // 2 % 3, "converted": converted}
    return pl.DataFrame(columns)


def test_clusters_give_mean_of_rates_and_effective_trials_from_their_variance():
    log = sample_event_log(200)
    table = tb.compare(log, cluster="user_id", **LOG_OPTIONS).table
    users = log.group_by("arm", "user_id").agg(pl.col("converted").mean())
    rates = np.array([users.filter(arm=arm)["converted"] for arm in (0, 1)])
    means = rates.mean(axis=1)
    variances = (100 * rates.var(axis=1) + means * (1 - means)) / 101
    effective_trials = 100 * means * (1 - means) / variances
    assert table["clusters"].to_list() == [100, 100]
    assert table["trials"].sum() == log.height
    assert_allclose(table["effective_trials"], effective_trials)
    assert_allclose(table["mean"], (0.5 + means * effective_trials) / (1 + effective_trials))


@pytest.mark.parametrize("options", [{}, {"strata": "site"}, {"time": "site"}, {"horizon": 150}])
def test_duplicating_a_users_only_row_adds_no_evidence(options):
    log = sample_event_log(400).unique("user_id", keep="first")
    repeated = tb.compare(pl.concat([log] * 5), **options, **LOG_OPTIONS)
    assert_frame_equal(repeated.verdicts, tb.compare(log, **options, **LOG_OPTIONS).verdicts)
    assert repeated.table["clusters"].to_list() == [200, 200]


def test_cluster_false_gives_plain_result():
    log = sample_event_log(200)
    expected = tb.compare(log.drop("user_id"), **LOG_OPTIONS)
    assert_frame_equal(tb.compare(log, cluster=False, **LOG_OPTIONS).table, expected.table)


def test_date_column_is_time_if_mix_changes():
    frame = sample_dated_totals(DRIFTING_RATES, RAMPED_TRIALS)
    result = tb.compare(frame, **OPTIONS)
    assert_frame_equal(result.table, tb.compare(frame, time="day", **OPTIONS).table)
    assert "time=False" in " ".join(result.notes)
    assert abs(result.table["difference"][1]) < 0.01
    assert tb.compare(frame, time=False, **OPTIONS).table["difference"][1] > 0.015


@pytest.mark.parametrize(
    ("rates", "trials"),
    [
        (DRIFTING_RATES, 1000),
        (np.full((14, 2), 0.1), np.repeat([[900, 0], [0, 900]], 7, axis=0)),
        (np.full((15, 2), 0.1), np.repeat([[900, 0], [450, 450], [0, 900]], [7, 1, 7], axis=0)),
    ],
    ids=["constant mix", "before and after", "one shared day"],
)
def test_date_column_leaves_plain_result_without_confounding(rates, trials):
    frame = sample_dated_totals(rates, trials)
    totals = frame.group_by("arm").agg(pl.col("successes", "trials").sum())
    result, expected = (tb.compare(table, **OPTIONS) for table in (frame, totals))
    assert_frame_equal(result.table, expected.table, check_exact=True)
    assert result.summary == expected.summary


def test_inferred_time_stops_at_horizon_like_given_time():
    frame = sample_dated_totals(DRIFTING_RATES, RAMPED_TRIALS)
    inferred, given = (
        tb.compare(frame, time=time, horizon=2000, **OPTIONS) for time in (None, "day")
    )
    assert_frame_equal(inferred.table, given.table)
    assert 2000 <= inferred.table["trials"][1] < 3000


def test_partition_without_trials_is_undecided():
    frame = sample_dated_totals(DRIFTING_RATES, RAMPED_TRIALS).with_columns(site=0)
    empty = frame.with_columns(pl.col("successes", "trials") * 0, site=1)
    result = tb.compare(pl.concat([frame, empty]), within="site", **OPTIONS)
    assert result.verdicts["verdict"][1] == "undecided"
    assert_allclose(result.verdicts.select("decision_lower", "decision_upper").row(1), [-1, 1])


def test_each_partition_decides_on_time_separately():
    frames = [sample_dated_totals(DRIFTING_RATES, trials) for trials in (RAMPED_TRIALS, 1000)]
    table = pl.concat(frame.with_columns(site=site) for site, frame in enumerate(frames))
    combined = tb.compare(table, within="site", correction="none", **OPTIONS)
    expected = pl.concat(tb.compare(frame, **OPTIONS).verdicts for frame in frames)
    assert_frame_equal(combined.verdicts.drop("site"), expected)
    assert "In 1 of the 2 contests" in combined.summary


@pytest.mark.parametrize("options", [{}, {"time": "day"}, {"strata": "day"}, {"time": False}])
def test_overdispersion_gives_interval_of_t_test_on_daily_rates(options):
    rates = np.random.default_rng(1).normal(0.2, 0.03, (20, 2))
    frame = sample_dated_totals(rates, 5000)
    result = tb.compare(frame, final=True, **options, **OPTIONS)
    first, second = frame["successes"].to_numpy().reshape(-1, 2).T / 5000
    t_test = stats.ttest_ind if options.get("time") is False else stats.ttest_rel
    assert_allclose(
        result.verdicts.select("decision_lower", "decision_upper").row(0),
        t_test(second, first).confidence_interval(T_TEST_LEVEL),
        atol=6e-4,
    )
    assert "overdispersed" in result.summary


def test_daily_noise_is_detected_in_log_with_timestamps():
    rng = np.random.default_rng(0)
    seconds, arms = rng.integers(0, 14 * 86_400, 100_000), rng.integers(0, 2, 100_000)
    rates = rng.normal(0.2, 0.02, (14, 2))[seconds // 86_400, arms]
    log = pl.DataFrame({"at": seconds, "arm": arms, "converted": rng.random(100_000) < rates})
    log = log.with_columns(at=pl.lit(datetime(2026, 1, 1)) + pl.duration(seconds="at"))
    daily = log.with_columns(pl.col("at").dt.date())
    tables = [tb.compare(table, **LOG_OPTIONS).table for table in (log, daily)]
    assert_allclose(tables[0]["effective_trials"], tables[1]["effective_trials"], rtol=0.1)
    assert (tables[0]["effective_trials"] < tables[0]["trials"] / 3).all()


def test_constant_odds_ratio_of_small_arm_is_not_overdispersion():
    frame = sample_dated_totals(np.tile([1e-4, 0.1], (14, 1)), np.array([100_000, 100]))
    result = tb.compare(frame, **OPTIONS)
    assert result.verdict == "different"
    assert "overdispersed" not in result.summary


def build_daily_totals(*arm_successes, trials=10_000):
    successes = np.transpose(arm_successes)
    frame = build_frame(["day", "arm"], successes=successes, trials=trials)
    return frame.with_columns(day=pl.lit(date(2026, 1, 1)) + pl.duration(days="day"))


@pytest.mark.parametrize("time", [None, "day"])
@pytest.mark.parametrize("final", [False, True])
def test_insignificant_dispersion_of_three_days_gives_interval_of_t_test(time, final):
    first, second = np.array([[2000, 2040, 1980], [2190, 2120, 2220]])
    result = tb.compare(build_daily_totals(first, second), time=time, final=final, **OPTIONS)
    totals = tb.compare(build_daily_totals([first.sum()], [second.sum()], trials=30_000), **OPTIONS)
    assert (totals.verdict, result.verdict) == ("different", "undecided")
    alpha_fraction = 1 if final else 0.4 * (2 / 6) ** 1.5
    level = 1 - (1 - T_TEST_LEVEL) * alpha_fraction
    assert_allclose(
        result.verdicts.select("decision_lower", "decision_upper").row(0),
        stats.ttest_rel(second / 10_000, first / 10_000).confidence_interval(level),
        atol=5e-4,
    )
    assert_allclose(result.table["upper"], totals.table["upper"])
    assert "widened as a precaution" in result.summary
    assert "is enough" not in result.summary


def test_gap_beyond_plausible_noise_is_different_after_two_days():
    result = tb.compare(build_daily_totals([8, 12], [73, 67], trials=100), **OPTIONS)
    assert result.verdict == "different"


def test_doubled_rate_is_different_after_three_days():
    result = tb.compare(build_daily_totals([50, 55, 44], [95, 112, 99], trials=1000), **OPTIONS)
    assert result.verdict == "different"


def test_t_test_uses_corrected_significance_level():
    frame = build_daily_totals([2000, 2040, 1980], [2690, 2650, 2720])
    sites = [frame.with_columns(site=0)] + [
        build_daily_totals([2000] * 3, [2000] * 3).with_columns(site=site) for site in range(1, 10)
    ]
    for correction, expected in ("none", "different"), ("fdr", "undecided"):
        result = tb.compare(pl.concat(sites), within="site", correction=correction, **OPTIONS)
        assert result.verdicts["verdict"][0] == expected
