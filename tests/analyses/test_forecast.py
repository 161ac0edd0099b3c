import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb


def test_rate_forecast_matches_scipy():
    row = tb.forecast("168/200", prior=2, future=50, at_least=45).table.row(0, named=True)
    predictive = stats.betabinom(50, 170, 34)
    assert (row["future"], row["count_lower"], row["count_upper"]) == (
        50,
        *predictive.interval(0.95),
    )
    assert_allclose(
        [row["count_mean"], row["p_at_least"]], [predictive.mean(), predictive.sf(44)], 1e-11
    )


def test_next_trial_probability_equals_posterior_mean():
    table = tb.forecast("34,20,19,16,7,4", future=1, at_least=1).table
    assert_allclose(table["p_at_least"], tb.estimate("34,20,19,16,7,4").table["mean"], rtol=1e-12)


@pytest.mark.parametrize("options", [{"future": 0}, {"future": 2.5}, {"future": 5, "at_least": 6}])
def test_invalid_option_error_names_option(options):
    with pytest.raises(tb.InputError, match=f"{[*options][-1]} is"):
        tb.forecast("1/2", **options)


def test_summary_gives_bound_with_no_successes_or_no_failures():
    upper = stats.betabinom(100, 1, 51).ppf(0.975)
    assert f"expect at most {upper:.0f} successes" in tb.forecast("0/50").summary
    assert f"expect at least {100 - upper:.0f} successes" in tb.forecast("50/50").summary


def test_summary_does_not_name_group_with_no_trials_or_no_successes():
    assert "the most from c:" in tb.forecast(["a=0/2", "b=0/0", "c=9/100"]).summary


def test_summary_describes_every_metric():
    data = {"cart": [1, 1, 0, 0], "purchase": [1, 0, 0, 0]}
    summary = tb.forecast(pl.DataFrame(data), outcome=list(data), future=60).summary
    assert "expect about 30 with 'cart'" in summary
    assert "expect about 20 with 'purchase'" in summary


@pytest.mark.parametrize("verb", [tb.estimate, tb.forecast])
def test_summary_states_that_blank_group_is_not_compared(verb):
    data = pl.DataFrame({"g": ["a", "b", None], "s": [1, 3, 9], "n": [10] * 3})
    options = {"successes": "s", "trials": "n", "by": "g"}
    assert "blank labels aside" in verb(data, **options).summary
    assert "blank" not in verb(data.head(2), **options).summary
