"""The verdicts of `track` with `threshold`."""

import numpy as np
import polars as pl
import pytest

import tallybayes as tb


def test_each_step_has_the_verdict_of_estimate():
    outcomes = np.random.default_rng(2).random(300) < 0.7
    result = tb.track(outcomes, threshold=0.9, every=20)
    assert set(result.table["verdict"]) == {"undecided", "below"}
    for row in result.table[1:].iter_rows(named=True):
        expected = tb.estimate(f"{row['successes']}/{row['trials']}", threshold=0.9).verdicts
        assert row["verdict"] == expected["verdict"][0]
        assert row["decision_upper"] == pytest.approx(expected["decision_upper"][0], rel=1e-9)
    assert (result.verdict, result.list_findings()) == ("below", {"below"})
    assert "Verdict: below 90%." in result.summary


def test_groups_share_the_error_rate():
    frame = pl.DataFrame({"team": ["a"] * 60 + ["b"] * 60, "ok": [1] * 60 + [1, 0] * 30})
    verdicts = tb.track(frame, outcome="ok", by="team", threshold=0.5).verdicts
    assert verdicts.select("team", "verdict").rows() == [("a", "above"), ("b", "undecided")]
    expected = tb.estimate("30/60", threshold=0.5, level=0.975).verdicts
    assert verdicts["decision_lower"][1] == pytest.approx(expected["decision_lower"][0], rel=1e-9)


def test_each_category_has_a_verdict():
    verdicts = tb.track(list("aaaabbbbbc") * 50, threshold=0.4).verdicts
    expected = [("a", "undecided"), ("b", "above"), ("c", "below")]
    assert verdicts.select("category", "verdict").rows() == expected


def test_plot_draws_the_threshold():
    lines = tb.track([1, 0, 1], threshold=0.9).plot().lines
    assert [list(line.get_ydata()) for line in lines if "90%" in line.get_label()] == [[0.9, 0.9]]
