import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import tallybayes as tb
from tallybayes.notes import NoteKind

TOTALS_OPTIONS = {"successes": "successes", "trials": "trials", "by": "arm"}


def build_totals_table(successes, trials):
    """Return a long table from arrays of shape (stratum_count, arm_count), without empty rows."""
    day, arm = np.indices(np.shape(successes)).reshape(2, -1)
    table = pl.DataFrame(
        {"day": day, "arm": arm, "successes": np.ravel(successes), "trials": np.ravel(trials)}
    )
    return table.filter(pl.col("trials") > 0)


def test_stratum_weights_are_common_to_all_arms():
    successes, trials = (
        np.array([[90, 9, 30], [2, 25, 8]]),
        np.array([[100, 10, 40], [20, 200, 50]]),
    )
    table = tb.compare(
        build_totals_table(successes, trials), strata="day", prior=1, **TOTALS_OPTIONS
    ).table
    weights = 1 / (1 / trials).sum(axis=1)
    weights /= weights.sum()
    effective_trials = 1 / (weights**2 @ (1 / trials))
    assert_allclose(table["effective_trials"], effective_trials)
    assert_allclose(
        table["mean"],
        (1 + effective_trials * (weights @ (successes / trials))) / (2 + effective_trials),
    )
    assert table["trials"].to_list() == [120, 210, 90]


def test_incomplete_stratum_is_dropped_with_note():
    table = build_totals_table([[5, 9], [70, 0]], [[50, 50], [80, 0]])
    result = tb.compare(table, strata="day", prior=1, **TOTALS_OPTIONS)
    assert_allclose(result.table["mean"], [6 / 52, 10 / 52])
    assert "Left out 80 trials" in result.notes[-1]
    assert result.typed_notes[-1].kind is NoteKind.DROPPED_ROWS


def test_disjoint_strata_raise_error():
    with pytest.raises(tb.InputError, match="no stratum can be compared"):
        tb.compare(
            build_totals_table([[5, 0], [0, 9]], [[50, 0], [0, 50]]), strata="day", **TOTALS_OPTIONS
        )


@pytest.mark.parametrize("seed", range(6))
def test_times_merge_until_min_trials_per_period(seed):
    rng = np.random.default_rng(seed)
    trials = rng.integers(1, 15, (rng.integers(3, 90), 2 + seed % 2))
    table, periods, start = build_totals_table(rng.binomial(trials, 0.3), trials), [], 0
    for day in range(len(trials)):
        if min(trials[start:day].sum(axis=0).min(), trials[day:].sum(axis=0).min()) >= 30:
            start = day
        periods.append(start)
    merged = table.with_columns(day=pl.Series(periods).gather(table["day"]))
    by_time = tb.compare(
        table.sample(fraction=1, shuffle=True, seed=0), time="day", **TOTALS_OPTIONS
    )
    assert_frame_equal(by_time.table, tb.compare(merged, strata="day", **TOTALS_OPTIONS).table)


def test_times_before_arm_start_are_excluded():
    trials = np.array([[5000, 0]] * 10 + [[2500, 2500]] * 2)
    table = build_totals_table(trials * np.repeat([5, 10], [10, 2])[:, None] // 100, trials)
    assert tb.compare(table, **TOTALS_OPTIONS).table["difference"][1] > 0.04
    result = tb.compare(table, time="day", **TOTALS_OPTIONS)
    assert abs(result.table["difference"][1]) < 1e-6
    assert "Left out 50,000 trials" in result.notes[-1]


def test_disjoint_time_ranges_are_pooled_with_warning():
    table = build_totals_table([[50, 0], [0, 120]], [[500, 0], [0, 500]])
    result = tb.compare(table, time="day", **TOTALS_OPTIONS)
    assert_frame_equal(
        result.table.drop("effective_trials"), tb.compare(table, **TOTALS_OPTIONS).table
    )
    assert "drift over time could pass for a difference" in result.summary


@pytest.mark.parametrize("option", ["time", "strata", "pair"])
def test_split_partitions_match_separate_comparisons(option):
    rng = np.random.default_rng(0)
    trial_arrays = [
        rng.integers(1, trial_limit, (20, arm_count))
        for arm_count, trial_limit in ((2, 40), (3, 9), (2, 2), (2, 25))
    ]
    partitions = [build_totals_table(rng.binomial(trials, 0.4), trials) for trials in trial_arrays]
    table = pl.concat(
        partition.with_columns(test=test) for test, partition in enumerate(partitions)
    )
    options = {option: "day", "baseline": 1, "margin": 0.2, "correction": "none", **TOTALS_OPTIONS}
    combined = tb.compare(table, within="test", **options)
    for test, partition in enumerate(partitions):
        separate = tb.compare(partition, **options)
        assert_frame_equal(combined.table.filter(test=test).drop("test"), separate.table)
        assert_frame_equal(combined.verdicts.filter(test=test).drop("test"), separate.verdicts)


def test_tally_with_time_is_stratified_by_period():
    options = {"outcome": "converted", "by": "variant", "time": "day"}
    tally = tb.tally("examples/ab_test.csv", **options)
    assert_frame_equal(tb.compare(tally).table, tb.compare("examples/ab_test.csv", **options).table)


def test_berkeley_difference_vanishes_within_departments(real_data):
    options = {"outcome": "Admit", "success": "Admitted", "weight": "Freq", "by": "Gender"}
    pooled = tb.compare(real_data / "UCBAdmissions.csv", **options)
    stratified = tb.compare(real_data / "UCBAdmissions.csv", strata="Dept", **options)
    assert (pooled.verdict, round(100 * pooled.table["difference"][1])) == ("different", 14)
    assert stratified.verdict == "undecided"
    assert stratified.table["difference"][1] < 0 < stratified.table["difference_upper"][1]
    assert "the gap varies with 'Dept'" in stratified.summary
