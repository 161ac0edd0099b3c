from datetime import date

import mpmath as mp
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats

import tallybayes as tb
from tests import exact

STATISTIC_COLUMNS = ["mle", "mean", "mode", "lower", "upper"]


def test_track_matches_published_shogi_estimates(real_data):
    result = tb.track(
        real_data / "fujii.csv", outcome="result", prior=(2, 2), keep=["date", "first_or_second"]
    )
    actual = result.table.head(3).select(STATISTIC_COLUMNS).to_numpy()
    expected = [[np.nan, 500, 500, 94, 905], [1000, 600, 666, 194, 932], [1000, 666, 750, 283, 947]]
    assert_allclose(np.floor(1000 * actual), expected)
    assert result.table.columns[:4] == ["step", "date", "first_or_second", "outcome"]
    assert result.final.select("step", "successes", "trials").row(0) == (200, 168, 200)


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.sampled_from([0.5, 1, (2, 7)]))
def test_each_row_equals_estimate_of_prefix(outcomes, prior):
    table = tb.track(outcomes, prior=prior).table
    cumulative_counts = tb.Tally.from_trials(
        np.cumsum([0, *outcomes]), np.arange(len(outcomes) + 1)
    )
    assert_frame_equal(
        table[:, 2:], tb.estimate(cumulative_counts, prior=prior).table[:, 1:], rel_tol=1e-12
    )
    assert table["outcome"].to_list() == [
        None,
        *(str(is_success).lower() for is_success in outcomes),
    ]


def test_long_sequence_matches_scipy():
    outcomes = np.random.default_rng(1).random(400_000) < 0.3
    table = tb.track(outcomes, prior=(2.5, 3.5), level=0.9).table
    assert np.array_equal(table["successes"][1:], np.cumsum(outcomes))
    assert np.array_equal(table["step"], np.arange(400_001))
    sampled_rows = table.gather_every(997)
    posterior = stats.beta(
        2.5 + sampled_rows["successes"], 3.5 + sampled_rows["trials"] - sampled_rows["successes"]
    )
    assert_allclose(
        sampled_rows["mean", "lower", "upper"].to_numpy().T,
        [posterior.mean(), *posterior.interval(0.9)],
        1e-10,
    )


def test_categories_get_one_row_per_step():
    table = tb.track(["b", "a", "b"], categories=["a", "b", "c"]).table
    assert table["step"].to_list() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert table["count"].to_list() == [0, 0, 0, 0, 1, 0, 1, 1, 0, 1, 2, 0]
    assert_allclose(table["mean"][-3:], [2 / 6, 3 / 6, 1 / 6])


@pytest.mark.parametrize(
    "options", [{}, {"every": 7}, {"half_life": 5, "every": 4, "anytime": True}]
)
@pytest.mark.parametrize("labels", [["win", "loss"], ["a", "b", "c"]])
def test_groups_are_tracked_independently(options, labels):
    rng = np.random.default_rng(2)
    rows = pl.DataFrame({"g": rng.choice(list("xyz"), 90), "y": rng.choice(labels, 90)})
    options |= {"outcome": "y"}
    grouped = tb.track(rows, by="g", **options).table
    for name in "xyz":
        expected = tb.track(rows.filter(g=name), **options).table
        assert_frame_equal(grouped.filter(g=name).drop("g"), expected, check_dtypes=False)


def test_every_selects_nth_and_last_rows():
    outcomes = np.random.default_rng(3).random(25) < 0.5
    downsampled, full = (tb.track(outcomes, every=every).table.drop("outcome") for every in (10, 1))
    assert_frame_equal(downsampled, full[[0, 10, 20, 25]])


def test_totals_are_sorted_by_time():
    rows = pl.DataFrame({"day": ["2026-01-02", "2026-01-01"], "successes": [3, 1], "n": [10, 5]})
    table = tb.track(rows, successes="successes", trials="n", time="day").table
    assert table.select("step", "day", "successes", "trials").rows() == [
        (0, None, 0, 0),
        (1, date(2026, 1, 1), 1, 5),
        (2, date(2026, 1, 2), 4, 15),
    ]


def test_reserved_column_name_gets_kept_suffix():
    table = tb.track(
        pl.DataFrame({"step": [20, 10], "won": [1, 0]}), outcome="won", time="step"
    ).table
    assert table.select("step", "step_kept").rows() == [(0, None), (1, 10), (2, 20)]


def test_half_life_discounts_counts_but_not_prior():
    outcomes = np.random.default_rng(4).random(300) < 0.7
    weights = 0.5 ** (np.arange(300)[::-1] / 20)
    last_row = tb.track(outcomes, half_life=20, prior=(2, 3)).final.row(0, named=True)
    posterior = stats.beta(2 + weights @ outcomes, 3 + weights @ ~outcomes)
    assert_allclose(
        [last_row["mean"], last_row["lower"]], [posterior.mean(), posterior.ppf(0.025)], rtol=1e-12
    )


def test_half_life_defaults_to_jeffreys_prior():
    outcomes = [1] + [0] * 97
    expected = tb.track(outcomes, half_life=10, prior=0.5).table
    assert_frame_equal(tb.track(outcomes, half_life=10).table, expected)


def test_half_life_follows_outage_after_long_run_without_failures():
    row = tb.track([1] * 20_000 + [1, 0, 0, 1, 0] * 40, half_life=20).final.row(0, named=True)
    assert row["lower"] < 0.4 < row["upper"] < 0.6


def test_summary_gives_bound_once_successes_have_decayed():
    assert "is now below " in tb.track([1] + [0] * 300, half_life=10).summary


@pytest.mark.parametrize("trials", [10**9, 10**12, 10**14, 10**15])
@pytest.mark.parametrize("successes", [1, 2, 1000])
def test_anytime_bounds_converge_for_extreme_counts(successes, trials):
    totals = pl.DataFrame({"s": [successes], "n": [trials]})
    final = tb.track(totals, successes="s", trials="n", anytime=True).final
    # In the Poisson limit, the evidence under the flat prior is s! / n^(s + 1).
    for bound in final.select("anytime_lower", "anytime_upper").row(0):
        assert stats.poisson.logpmf(successes, bound * trials) == pytest.approx(
            np.log(0.05 / trials), abs=1e-3
        )


@pytest.mark.parametrize("rate", [0, 0.001, 0.4, 1])
def test_anytime_bounds_solve_likelihood_equation(rate):
    outcomes = np.random.default_rng(5).random(50_000) < rate
    table = tb.track(outcomes, anytime=True, prior=(2, 3)).table
    assert table.select("anytime_lower", "anytime_upper").row(0) == (0, 1)
    for successes, trials, *bounds in table[[1, 10, 5000, 50_000]][
        "successes", "trials", "anytime_lower", "anytime_upper"
    ].rows():
        log_threshold = (
            mp.log(0.05)
            + exact.compute_log_beta(2 + successes, 3 + trials - successes)
            - exact.compute_log_beta(2, 3)
        )
        assert [bounds[0] == 0, bounds[1] == 1] == [successes == 0, successes == trials]
        for x in set(bounds) - {0, 1}:
            assert float(
                successes * mp.log(x) + (trials - successes) * mp.log1p(-x) - log_threshold
            ) == pytest.approx(0, abs=1e-7)


def test_text_has_sparkline_within_80_columns():
    text = tb.track([0] * 50 + [1] * 500, anytime=True).to_text()
    assert "▁" in text
    assert "█" in text
    assert max(map(len, text.splitlines())) <= 80


def test_track_rejects_table_above_row_limit():
    with pytest.raises(tb.InputError, match="Give every"):
        tb.track(np.arange(300_000) % 200)


@pytest.mark.parametrize("options", [{"every": 0}, {"half_life": -1}, {"level": 95}])
def test_invalid_option_error_names_option(options):
    with pytest.raises(tb.InputError, match=f"{next(iter(options))} is"):
        tb.track([1, 0], **options)


@pytest.mark.parametrize(
    ("category_count", "prior"),
    [(2, (1.5e5, 3e5)), (2, (9e5, 2e6)), (2, (3e7, 1e6)), (3, (1e6, 2e6, 3e6))],
)
def test_large_shape_fast_path_meets_error_bound(category_count, prior):
    """A concentrated prior is equivalent to the prefix of a much longer sequence."""
    outcomes = np.random.default_rng(6).integers(0, category_count, 150_000)
    table = tb.track(outcomes, prior=prior).table
    if category_count == 2:
        assert np.array_equal(table["successes"], np.append(0, outcomes.cumsum()))
        assert np.array_equal(table["trials"], np.arange(150_001))
    else:
        table = table.filter(category="0").rename({"count": "successes"})
    steps = [0, 65_535, 65_536, 131_071, 150_000]
    for successes, trials, lower, upper in table[steps][
        "successes", "trials", "lower", "upper"
    ].rows():
        a, b = prior[0] + successes, sum(prior[1:]) + trials - successes
        assert exact.compute_quantile_error(a, b, (1 - 0.95) / 2, lower) < 1e-13
        assert exact.compute_quantile_error(a, b, (1 - 0.95) / 2, upper, upper=True) < 1e-13
