import json

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import tallybayes as tb
from tallybayes.data.loading import load_reusable_counts

STREAKY = ([1] * 12 + [0] * 8) * 5
ALTERNATING = [1, 0, 1, 0, 1, 1, 0, 1, 0, 1] * 10
BALANCED = [1, 1, 0, 0] * 25


def test_fujii_longest_run(real_data):
    result = tb.streaks(real_data / "fujii.csv", outcome="result")
    assert (result.longest_run, result.verdict) == (29, "undecided")
    assert result.p_longest_run == pytest.approx(0.185, abs=0.001)


def test_kobe_transitions_stay_within_games(real_data):
    result = tb.streaks(real_data / "kobe_2009_finals.csv", outcome="shot", success="H", by="game")
    counts = result.table.select(pl.col("^(successes|trials)_after_.*$").sum())
    assert counts.row(0) == (20, 20 + 35, 35, 35 + 38)
    assert result.list_findings() == {"undecided"}


@pytest.mark.parametrize(
    ("trials", "verdict"),
    [(STREAKY, "streaky"), (ALTERNATING, "alternating"), (BALANCED, "undecided")],
)
def test_verdict_follows_direction_of_dependence(trials, verdict):
    result = tb.streaks(trials)
    assert result.verdict == json.loads(result.to_json())["verdict"] == verdict
    assert result.summary.startswith(verdict.capitalize())
    assert_frame_equal(tb.streaks(trials, success=0).verdicts, result.verdicts, rel_tol=1e-3)


def test_rates_are_beta_posteriors_of_transitions():
    row = tb.streaks(STREAKY, prior=[2, 3]).table.row(0, named=True)
    for name, posterior in ("success", stats.beta(57, 8)), ("failure", stats.beta(6, 38)):
        actual = [row[f"after_{name}{suffix}"] for suffix in ("", "_lower", "_upper")]
        assert actual == pytest.approx([posterior.mean(), *posterior.interval(0.95)])


@pytest.mark.parametrize("trials", [[1], [0], [1] * 50, [0] * 50, [1] * 49 + [0], [0] + [1] * 49])
def test_sequences_without_contrast_have_no_evidence(trials):
    result = tb.streaks(trials)
    assert (result.verdict, result.verdicts["bayes_factor"][0]) == ("undecided", 1)
    assert result.longest_run == sum(trials)
    assert 0 < result.p_longest_run <= 1
    assert "nan" not in result.to_text().lower()


def test_interleaved_groups_are_sorted_by_time_in_any_engine():
    sequences = {"a": STREAKY, "b": ALTERNATING, "c": BALANCED}
    frame = pl.concat(
        pl.DataFrame({"test": name, "run": range(100), "passed": trials})
        for name, trials in sequences.items()
    ).sample(fraction=1, shuffle=True, seed=1)
    expected = pl.concat(tb.streaks(trials).table for trials in sequences.values())
    options = {"outcome": "passed", "by": "test", "time": "run"}
    for data in frame, duckdb.from_arrow(frame.to_arrow()):
        result = tb.streaks(data, **options)
        assert_frame_equal(result.table.drop("test"), expected)
    assert result.verdicts["verdict"].to_list() == ["streaky", "alternating", "undecided"]
    assert result.summary.startswith("Streaky: a. Alternating: b. Undecided")
    assert_frame_equal(tb.streaks(load_reusable_counts(frame, options)).table, result.table)


@pytest.mark.parametrize("descending", [False, True])
def test_shared_times_keep_row_order_unless_sorted_by_outcome(descending):
    frame = pl.DataFrame({"day": np.arange(100) // 20, "hit": BALANCED})
    result = tb.streaks(frame, outcome="hit", time="day")
    assert_frame_equal(result.table, tb.streaks(BALANCED).table)
    assert any("95 rows with the same 'day'" in note for note in result.notes)
    with pytest.raises(tb.InputError, match="sorted by outcome"):
        tb.streaks(frame.sort("hit", descending=descending), outcome="hit", time="day")


def test_change_point_within_one_time_is_not_rejected():
    frame = pl.DataFrame({"day": np.arange(100) // 20, "hit": [1] * 50 + [0] * 50})
    frame = pl.concat(frame.with_columns(test=pl.lit(name)) for name in "ab")
    result = tb.streaks(frame, outcome="hit", time="day", by="test")
    assert result.list_findings() == {"streaky"}
    assert "If the rows were sorted by outcome" in result.summary


def test_summary_warns_if_rows_may_be_sorted_by_outcome():
    assert "sorted by outcome" in tb.streaks(sorted(BALANCED)).summary
    assert "sorted by outcome" not in tb.streaks(STREAKY).summary


def test_correction_raises_threshold_for_many_groups():
    marginal = ([1] * 4 + [0] * 4) * 12
    frame = {"group": np.arange(1001).repeat([96] + [4] * 1000), "hit": marginal + BALANCED * 40}
    assert "streaky" in tb.streaks(frame, by="group", correction="none").list_findings()
    assert tb.streaks(frame, by="group").list_findings() == {"undecided"}


def test_first_of_two_labels_is_the_success():
    result = tb.streaks(list("HHHTT"))
    assert result.longest_run == 3
    assert any(note.startswith("Took 'H' as the success") for note in result.notes)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("168/200", {}, "order"),
        ({"successes": [3, 4], "trials": [5, 5]}, {}, "order of single trials"),
        ({"hit": [1, 0], "n": [3, 1]}, {"weight": "n"}, "order of single trials"),
        (list("abc"), {}, "Give success"),
    ],
)
def test_data_without_ordered_binary_trials_is_rejected(data, options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.streaks(data, **options)
