import json
import re
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import signal, stats

import tallybayes as tb

TOTAL_OPTIONS = {"successes": "s", "trials": "n"}


def simulate_outcomes(rates, lengths, seed=1):
    rates = np.repeat(rates, lengths)
    return np.random.default_rng(seed).random(len(rates)) < rates


def detect_daily_changes(successes, trials):
    days = [date(2025, 1, 1) + timedelta(day) for day in range(len(successes))]
    data = pl.DataFrame({"day": days, "s": successes, "n": np.broadcast_to(trials, len(days))})
    return tb.changes(data, **TOTAL_OPTIONS, time="day")


def detect_hourly_changes(rates):
    hours = [datetime(2026, 1, 5) + timedelta(hours=hour) for hour in range(len(rates))]
    successes = np.random.default_rng(8).binomial(10_000, rates)
    data = pl.DataFrame({"hour": hours, "s": successes, "n": 10_000})
    return tb.changes(data, **TOTAL_OPTIONS, time="hour")


def simulate_test_runs(test_count, flaky_indices):
    rates = np.full((test_count, 120), 0.98)
    rates[flaky_indices, 70:] = 0.4
    test, run = np.indices(rates.shape).reshape(2, -1)
    passed = np.random.default_rng(2).random(rates.size) < rates.ravel()
    return pl.DataFrame({"test": test, "run": run + 1, "passed": passed})


def test_last_semmelweis_change_is_june_1847(real_data):
    path = real_data / "semmelweis_monthly_deaths.csv"
    result = tb.changes(path, successes="deaths", trials="births", time="date")
    assert result.verdict == "changed"
    assert result.table["start_time"][-1] == date(1847, 6, 1)
    assert result.table.select("successes", "trials").sum().row(0) == (2202, 26166)
    assert result.dispersion > 2
    assert "on 1847-06-01" in result.build_summary().headline


def test_single_change_gives_two_segments():
    result = tb.changes([1] * 10 + [0] * 12, prior=1)
    assert result.table.select("start", "end", "successes").rows() == [(1, 10, 10), (11, 22, 0)]
    expected = 1 / 14, *stats.beta(1, 13).interval(0.95)
    assert_allclose(result.table.select("mean", "lower", "upper").row(1), expected, rtol=1e-12)
    assert result.dispersion == 1
    assert (
        "once: it fell from above 71.5% to below 24.7% at step 11"
        in result.build_summary().headline
    )


def test_two_step_bayes_factor_matches_closed_form():
    # The marginal likelihood is 1/2 · 1/2 with a change, and 1/6 without.
    assert tb.changes([1, 0]).verdicts["bayes_factor"][0] == pytest.approx(1.5)


def test_level_sets_bayes_factor_threshold():
    outcomes = [1] * 6 + [0] * 6
    factor = tb.changes(outcomes).verdicts["bayes_factor"][0]
    actual = [tb.changes(outcomes, level=1 - multiplier / factor) for multiplier in (1.01, 0.99)]
    assert [(result.verdict, result.table.height) for result in actual] == [
        ("changed", 2),
        ("undecided", 1),
    ]


def test_segment_posterior_depends_only_on_its_own_counts():
    result = tb.changes(simulate_outcomes([0.0001, 0.1], [100_000, 300]))
    successes, trials = result.table.select("successes", "trials").to_numpy().T
    expected = stats.beta(successes + 0.5, trials - successes + 0.5)
    assert result.table.height == 2
    assert_allclose(result.table["mean"], expected.mean())
    assert_allclose(result.table.select("lower", "upper").to_numpy().T, expected.interval(0.95))
    assert "Beta(0.5, 0.5)" in result.build_summary().prior


def test_changes_in_million_trials_are_located_within_300_steps():
    result = tb.changes(simulate_outcomes([0.3, 0.4, 0.3], [312_345, 400_000, 287_655]))
    assert_allclose(result.table["start"], [1, 312_346, 712_346], rtol=0, atol=300)
    assert json.loads(result.to_json())["verdicts"][0]["log_bayes_factor"] > 1000


def test_many_changes_are_all_located():
    starts = tb.changes(simulate_outcomes([0.2, 0.6] * 50, 1000)).table["start"]
    assert_allclose(starts, np.arange(1, 100_000, 1000), rtol=0, atol=60)


def test_short_outage_gets_exact_bounds():
    result = tb.changes(simulate_outcomes([1, 0, 1], [100_007, 30, 100_000]))
    outage = result.table.row(1, named=True)
    assert (outage["start"], outage["end"]) == (100_008, 100_037)
    assert outage["start_upper"] - outage["start_lower"] <= 2
    assert outage["upper"] < 0.15
    assert "to below 8.0% at step 100,008" in result.summary


def test_changes_detects_shift_in_category_proportions():
    rng = np.random.default_rng(3)
    segment_outcomes = [
        rng.choice(list("abc"), 300, p=p) for p in ([0.2, 0.4, 0.4], [0.6, 0.3, 0.1])
    ]
    result = tb.changes(np.concatenate(segment_outcomes))
    assert result.table["category"].to_list() == list("abcabc")
    assert abs(result.table["start"][-1] - 301) < 15
    assert_allclose(result.table["mean"].to_numpy().reshape(2, 3).sum(axis=1), 1)
    assert "the share of 'a' rose" in result.summary


def test_rows_with_equal_time_are_summed_and_sorted():
    days = np.arange(3000) // 100
    rows = pl.DataFrame({"day": days, "y": simulate_outcomes([0.2, 0.5], 1500)})
    totals = rows.group_by("day").agg(s=pl.col("y").sum(), n=pl.len())
    result = tb.changes(rows.reverse(), outcome="y", time="day")
    assert result.table.equals(tb.changes(totals, **TOTAL_OPTIONS, time="day").table)
    assert result.table.select("start_time", "end_time").rows() == [(0, 14), (15, 29)]


@pytest.mark.parametrize(("trials", "rates"), [(10**6, [1e-5, 3e-5]), (10**11, [0.3, 0.3001])])
def test_changes_handles_rare_events_and_huge_counts(trials, rates):
    result = detect_daily_changes(
        np.random.default_rng(4).binomial(trials, np.repeat(rates, 20)), trials
    )
    assert result.table["start_time"].to_list() == [date(2025, 1, 1), date(2025, 1, 21)]
    assert max(map(len, repr(result).splitlines())) <= 80


def test_overdispersion_widens_interval():
    rng = np.random.default_rng(5)
    successes = rng.binomial(1000, rng.beta(20, 180, 3000))
    result = detect_daily_changes(successes, 1000)
    assert result.verdict == "undecided"
    normal_interval = stats.norm(successes.mean(), stats.sem(successes)).interval(0.95)
    assert_allclose(
        result.table.select("lower", "upper").row(0), np.divide(normal_interval, 1000), atol=1e-4
    )


def test_summary_warns_on_too_few_steps():
    assert "only one step" in tb.changes([1]).summary
    assert "could hide a change" in detect_daily_changes([10, 900], 1000).summary


def test_changes_handles_steps_with_zero_trials():
    assert detect_daily_changes([0] * 5, 0).verdict == "undecided"
    result = detect_daily_changes(
        [10, 0, 11, 9, 0, 0, 50, 0, 52, 49], [100, 0, 100, 100, 0, 0, 100, 0, 100, 100]
    )
    assert result.table.select("start_lower", "start_upper", "successes").row(1) == (5, 7, 151)


def test_changes_finds_flaky_tests_among_1000_groups():
    data = simulate_test_runs(1000, [7, 400, 801])
    result = tb.changes(data, outcome="passed", by="test", time="run")
    assert result.verdicts.filter(verdict="changed")["test"].to_list() == [7, 400, 801]
    assert_allclose(result.table.filter(pl.col("start") > 1)["start_time"], [71] * 3, atol=8)
    assert (
        result.build_summary().headline == "The rate of 'passed' changed in 3 of the 1,000 groups."
    )
    for test in 7, 8:
        ungrouped = tb.changes(data.filter(test=test)["passed"])
        assert_allclose(
            result.verdicts["bayes_factor"][test], ungrouped.verdicts["bayes_factor"][0]
        )
        assert_allclose(result.table.filter(test=test)["upper"], ungrouped.table["upper"])


def test_groups_of_unequal_length_are_independent():
    sequences = {
        "a": [1],
        "b": [1] * 20 + [0] * 20,
        "c": [1] * 700 + [0] * 9 + [1] * 50,
        "d": [0, 1],
    }
    data = pl.DataFrame([(g, y) for g in sequences for y in sequences[g]], ["g", "y"], orient="row")
    actual = tb.changes(data, outcome="y", by="g").verdicts["log_bayes_factor"]
    assert_allclose(
        actual, [tb.changes(y).verdicts["log_bayes_factor"][0] for y in sequences.values()]
    )


def test_cli_prints_changed_group(cli, tmp_path):
    simulate_test_runs(5, [3]).write_csv(path := tmp_path / "runs.csv")
    exit_code, stdout, _ = cli(
        "changes", path, "--outcome", "passed", "--by", "test", "--time", "run"
    )
    assert exit_code == 0
    assert "test 3: it fell" in stdout


def test_changes_rejects_unordered_counts_and_excess_categories():
    with pytest.raises(tb.InputError, match="no order"):
        tb.changes("168/200")
    with pytest.raises(tb.InputError, match="2 to 200 categories"):
        tb.changes(list(range(201)))


@pytest.mark.parametrize("flaky_indices", [[], [1], [0, 1, 2, 3, 4]])
def test_plots_draw_on_given_axes(flaky_indices):
    result = tb.changes(
        simulate_test_runs(6, flaky_indices), outcome="passed", by="test", time="run"
    )
    for kind in result.kinds:
        ax = Figure().add_subplot()
        assert result.plot(kind, ax=ax) is ax
        ax.figure.draw_without_rendering()
        assert ax.get_title("left").startswith(
            f"{len(flaky_indices) or 'None'} of 6 groups changed"
        )


def test_isolated_failure_does_not_shift_outage_start():
    actual = tb.changes([1] * 280 + [0] + [1] * 6 + [0] * 8).table
    assert actual.select("start", "successes").rows() == [(1, 286), (288, 0)]


@pytest.mark.parametrize(
    "outage_hours",
    [
        [0],
        [300],
        [719],
        [300, 301, 302],
        [100, 400, 650],
        sorted(np.random.default_rng(1).choice(720, 26, replace=False)),
    ],
)
def test_outages_are_segments_and_are_drawn_at_their_rate(outage_hours):
    rates = np.full(720, 0.9997)
    rates[outage_hours] = 0.4
    result = detect_hourly_changes(rates)
    outages = result.table.filter(pl.col("mean") < 0.99)
    actual = [
        hour for start, end in outages["start", "end"].rows() for hour in range(start - 1, end)
    ]
    assert actual == outage_hours
    assert_allclose(outages["mean"], 0.4, atol=0.015)
    ax = result.plot(ax=Figure().add_subplot())
    assert ax.lines[0].get_ydata().min() == pytest.approx(0.4, abs=0.015)
    assert ax.collections[0].get_offsets()[:, 1].min() == pytest.approx(0.4, abs=0.015)


def test_weekly_pattern_is_not_a_change_and_rates_are_unadjusted():
    weekly = np.tile([1, 1, 1, 0.5, 0.5, 1, 1], 12)  # The series starts on a Wednesday.
    rates = 0.05 * weekly * np.repeat([1, 1.1], 42)
    result = detect_daily_changes(np.random.default_rng(9).binomial(10**5, rates), 10**5)
    assert result.table["start"].to_list() == [1, 43]
    assert_allclose(result.table["mean"], result.table["successes"] / (42 * 10**5), rtol=1e-4)
    assert "A pattern repeats every week" in result.summary


def detect_in_groups(sequences, **options):
    rows = [(group, outcome) for group, outcomes in enumerate(sequences) for outcome in outcomes]
    data = pl.DataFrame(rows, ["g", "y"], orient="row")
    return tb.changes(data, outcome="y", by="g", **options)


def test_correction_raises_threshold_with_number_of_tests():
    sequences = [[1] * 7 + [0] * 7] + [[1, 0] * 7] * 30
    corrected, alone = (detect_in_groups(sequences, correction=name) for name in ("fdr", "none"))
    assert 20 < alone.verdicts["bayes_factor"][0] < 31 * 20
    assert alone.verdicts["verdict"].to_list() == ["changed"] + ["undecided"] * 30
    assert corrected.verdicts["verdict"].to_list() == ["undecided"] * 31
    assert (corrected.table.height, alone.table.height) == (31, 32)
    assert "Judged alone, g 0 would be called changed" in corrected.summary
    with pytest.raises(tb.InputError, match="correction"):
        detect_in_groups(sequences, correction="bonferroni")


def test_groups_with_one_outcome_do_not_raise_threshold():
    result = detect_in_groups([[1] * 7 + [0] * 7] + [[1] * 14] * 30)
    assert result.verdicts["verdict"].to_list() == ["changed"] + ["undecided"] * 30


def test_weekend_that_starts_after_midnight_is_not_a_change():
    hours = np.arange(6 * 168)
    rates = np.where((hours - 9) % 168 >= 120, 0.04, 0.05) * np.where(hours >= 500, 1.05, 1)
    assert_allclose(detect_hourly_changes(rates).table["start"], [1, 501], atol=12)


def test_drift_is_not_a_weekly_pattern():
    successes = np.random.default_rng(9).binomial(10**5, np.linspace(0.05, 0.08, 84))
    assert "pattern" not in detect_daily_changes(successes, 10**5).summary


def test_two_weekends_are_not_changes():
    rates = np.tile([0.05] * 3 + [0.04] * 2 + [0.05] * 2, 2)
    result = detect_daily_changes(np.random.default_rng(9).binomial(10**6, rates), 10**6)
    assert result.verdict == "undecided"


def test_cli_finds_broken_test_in_junit_reports(cli, tmp_path):
    for run in range(1, 31):
        failure = "<failure/>" if run > 20 else ""
        cases = [f'<testcase classname="m" name="stable_{index}"/>' for index in range(50)]
        cases.append(f'<testcase classname="m" name="broken">{failure}</testcase>')
        suite = f'<testsuite name="s" timestamp="2026-03-{31 - run:02}T10:00:00">'
        (tmp_path / f"run{run}.xml").write_text(f"{suite}{''.join(cases)}</testsuite>")
    status, stdout, _ = cli("changes", tmp_path / "*.xml", "--by", "test")
    assert status == 0
    assert "changed in 1 of the 51 groups." in stdout
    # The timestamps run against the file names, and take precedence.
    assert re.search(r"m\.broken: it rose .* 2026-03-11", " ".join(stdout.split()))


@pytest.mark.parametrize(
    ("file_name", "time", "start"),
    [
        ("time_month_dot_year.csv", "month", "on 2024-01-01"),
        ("time_versions.csv", "release", "at release 1.10"),
    ],
)
def test_times_that_resemble_decimals_are_in_order(file_name, time, start):
    result = tb.changes(Path(__file__).with_name(file_name), **TOTAL_OPTIONS, time=time)
    assert f"it rose from 10.01% to 20.01% {start}" in result.build_summary().headline


def test_periods_are_steps():
    hours = np.arange(24 * 30)
    times = [datetime(2026, 3, 1) + timedelta(hours=int(hour)) for hour in hours]
    events = pl.DataFrame({"time": times, "y": simulate_outcomes([0.1, 0.7], 24 * 15)})
    table = tb.changes(events, outcome="y", time="time", period="day").table
    assert table.select("start", "end", "trials").rows() == [(1, 15, 360), (16, 30, 360)]
    assert table["start_time"].dt.day().to_list() == [1, 16]


def test_short_autocorrelated_groups_are_not_changed():
    rng = np.random.default_rng(10)
    noise = signal.lfilter([1], [1, -0.5], rng.normal(0, 0.087, (2000, 48)))[:, 20:]
    group, day = np.indices(noise.shape).reshape(2, -1)
    successes = rng.binomial(10_000, 0.05 * (1 + noise.ravel()))
    data = pl.DataFrame({"g": group, "day": day.astype("datetime64[D]"), "s": successes})
    result = tb.changes(data.with_columns(n=10_000), **TOTAL_OPTIONS, by="g", time="day")
    assert result.verdicts["verdict"].unique().to_list() == ["undecided"]


def test_bayes_factor_without_correction_ignores_other_groups():
    rates = np.tile(np.repeat([0.05, 0.1], 7), 3)
    group, day = np.indices((3, 14)).reshape(2, -1)
    successes = np.random.default_rng(10).binomial(1000, rates)
    data = pl.DataFrame({"g": group, "day": day, "s": successes, "n": 1000})
    grouped = tb.changes(data, **TOTAL_OPTIONS, by="g", time="day", correction="none")
    alone = tb.changes(data.filter(g=1), **TOTAL_OPTIONS, time="day")
    assert alone.verdict == "changed"
    assert_allclose(grouped.verdicts["bayes_factor"][1], alone.verdicts["bayes_factor"][0])


def test_shift_in_daily_category_totals_is_found():
    rng = np.random.default_rng(10)
    counts = rng.multinomial(1000, np.repeat([[0.5, 0.3, 0.2], [0.5, 0.2, 0.3]], 10, axis=0))
    day, label = np.indices(counts.shape).reshape(2, -1)
    data = pl.DataFrame({"day": day, "y": np.array(list("abc"))[label], "w": counts.ravel()})
    result = tb.changes(data, outcome="y", weight="w", time="day", categories=list("abcd"))
    assert result.table["start"].unique().sort().to_list() == [1, 11]


@pytest.mark.parametrize(("autocorrelation", "min_coverage"), [(0.5, 0.9), (0.8, 0.87)])
def test_undecided_interval_allows_for_autocorrelation(autocorrelation, min_coverage):
    rng = np.random.default_rng(4)
    innovations = rng.normal(0, 0.1 * np.sqrt(1 - autocorrelation**2), (300, 114))
    rates = 0.05 * (1 + signal.lfilter([1], [1, -autocorrelation], innovations)[:, 30:])
    runs, days = np.indices(rates.shape).reshape(2, -1)
    data = pl.DataFrame({"run": runs, "day": days, "s": rng.binomial(3000, rates).ravel()})
    data = data.with_columns(pl.col("day").cast(pl.Date), n=3000)
    table = tb.changes(data, **TOTAL_OPTIONS, by="run", time="day").table
    assert table.height == 300
    assert ((table["lower"] < 0.05) & (table["upper"] > 0.05)).mean() >= min_coverage


def test_text_and_plot_name_the_metric():
    data = pl.DataFrame({"errors": simulate_outcomes([0.1, 0.6], [100, 100])})
    result = tb.changes(data, outcome="errors")
    assert result.summary.startswith("The rate of 'errors' changed once")
    assert "errors" in result.to_text().splitlines()[0].split()
    assert result.plot(ax=Figure().add_subplot()).get_ylabel() == "rate of 'errors'"


def test_broken_test_with_reruns_is_located_exactly():
    result = detect_daily_changes([1] * 45 + [0] * 15, [1] * 45 + [3] * 15)
    assert result.dispersion == 1
    assert result.table["start_lower", "start_upper"].row(1) == (46, 46)
