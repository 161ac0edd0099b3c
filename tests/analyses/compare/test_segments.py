"""Tables of totals whose rows are segments that the arms share."""

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tallybayes as tb

ROLES = {"successes": "orders", "trials": "visits", "by": "arm"}
SEGMENTS = pl.DataFrame(
    {
        "arm": ["control"] * 4 + ["treatment"] * 4,
        "country": ["fr", "fr", "us", "us"] * 2,
        "device": ["phone", "desktop"] * 4,
        "visits": [10_000, 5000, 20_000, 8000, 10_050, 4980, 19_900, 8040],
        "orders": [200, 400, 600, 960, 243, 476, 715, 1150],
        "revenue": np.arange(8) * 1.5,
    }
)


@pytest.mark.parametrize("options", [{}, {"final": True}])
@pytest.mark.parametrize("convert", [pl.DataFrame.clone, duckdb.from_arrow])
def test_shared_segments_give_result_of_arm_totals(convert, options):
    totals = SEGMENTS.group_by("arm").agg(pl.sum("visits", "orders"))
    expected = tb.compare(totals, **ROLES, **options)
    assert expected.decision == "better"
    report = tb.report(convert(SEGMENTS), **ROLES, **options)
    for result in tb.compare(convert(SEGMENTS), **ROLES, **options), report.results["compare"]:
        assert_frame_equal(result.verdicts, expected.verdicts)


def test_segments_under_different_mix_remain_overdispersion():
    visits = np.array([20_000, 2000, 20_000, 2000, 2000, 20_000, 2000, 20_000])
    table = SEGMENTS.with_columns(visits=visits, orders=visits * np.tile([2, 8, 3, 12], 2) // 100)
    result = tb.compare(table, **ROLES)
    assert result.verdict == "undecided"
    assert "different mix of 'country' and 'device'" in " ".join(result.build_summary().sentences)


def test_column_that_does_not_identify_rows_is_not_a_segment():
    result = tb.compare(SEGMENTS.drop("device"), **ROLES)
    assert_frame_equal(result.table, tb.compare(SEGMENTS.drop("device", "country"), **ROLES).table)


@pytest.mark.parametrize("options", [{}, {"final": True}])
def test_noise_within_shared_segments_keeps_false_positive_rate(options):
    rng = np.random.default_rng(0)
    run, segment, arm = np.indices((1000, 12, 2)).reshape(3, -1)
    rates = np.linspace(0.02, 0.2, 12)[segment] * rng.normal(1, 0.1, len(run))
    table = pl.DataFrame(
        {"run": run, "site": segment, "arm": arm, "orders": rng.binomial(5000, rates)}
    ).with_columns(visits=5000)
    result = tb.compare(table, **ROLES, within="run", correction="none", **options)
    assert "the gap varies with 'site'" in " ".join(result.build_summary().sentences)
    assert (result.verdicts["verdict"] == "different").mean() <= 0.05
