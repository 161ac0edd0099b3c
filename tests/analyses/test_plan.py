import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tallybayes.numerics.hypothesis.bayes_factors import compute_two_sample_log_factor


def compute_exact_power(trials, rates, threshold):
    """Sum over all pairs of success counts within the central 1 - 1e-7 of each binomial."""
    counts = [
        np.arange(*stats.binom.interval(1 - 1e-7, trials, rate) + np.arange(2)) for rate in rates
    ]
    pairs = np.array(np.meshgrid(*counts)).reshape(2, -1)
    mass = stats.binom.pmf(pairs, trials, np.array(rates)[:, None]).prod(axis=0)
    has_correct_sign = (pairs[1] - pairs[0]) * (rates[1] - rates[0]) > 0
    return mass @ (
        has_correct_sign
        & (compute_two_sample_log_factor(pairs, trials - pairs) >= np.log(threshold))
    )


@pytest.mark.parametrize(
    ("rate", "lift", "arms", "power"),
    [
        (0.05, 0.2, 2, 0.8),
        (0.1, 7, 4, 0.8),
        (0.99, -0.02, 2, 0.95),
        (1e-6, 1, 3, 0.5),
        (0.05, -1, 2, 0.8),
    ],
)
def test_planned_power_matches_exact_enumeration(rate, lift, arms, power):
    result = tb.plan(rate, lift=lift, arms=arms, power=power)
    expected_power = compute_exact_power(result.trials, (rate, rate * (1 + lift)), 20 * (arms - 1))
    assert_allclose(result.table["power"][0], expected_power, atol=0.002)
    assert power <= result.table["power"][0] < power + 0.03
    assert result.table["total_trials"][0] == arms * result.trials


def test_five_to_six_percent_requires_about_18000_trials_per_arm():
    assert 17_500 < tb.plan(0.05, lift=0.2).trials < 19_000


def test_planned_designs_need_under_half_the_trials():
    row = tb.plan(0.05, lift=0.2).table.row(0, named=True)
    assert 8150 < row["final_trials"] <= 8500 < row["horizon_trials"] <= 8800


@pytest.mark.parametrize("prefix", ["", "horizon_", "final_"])
def test_smallest_lift_inverts_planned_trials(prefix):
    trials = tb.plan(0.1, lift=0.3, arms=3).table[f"{prefix}trials"][0]
    assert_allclose(tb.plan(0.1, trials=trials, arms=3).table[f"{prefix}lift"], 0.3, rtol=2e-3)


@pytest.mark.parametrize(("rate", "level"), [(0.05, 0.95), (0.3, 0.99), (0.5, 0.75)])
def test_clean_reruns_is_smallest_count_that_luck_rarely_gives(rate, level):
    result = tb.plan(rate, lift=-1, level=level)
    rerun_count = result.table["clean_reruns"][0]
    assert (1 - rate) ** rerun_count <= 1 - level < (1 - rate) ** (rerun_count - 1)
    assert f"{rerun_count} clean reruns" in result.summary


@pytest.mark.parametrize(("rate", "width", "level"), [(0.5, 0.1, 0.95), (0.01, 0.02, 0.8)])
def test_width_plan_returns_minimum_trials(rate, width, level):
    trials = tb.plan(rate, width=width, level=level).trials - np.arange(2)
    lower, upper = stats.beta.interval(level, 1 + trials * rate, 1 + trials * (1 - rate))
    assert upper[0] - lower[0] <= width < upper[1] - lower[1]


def test_prior_concentration_reduces_required_trials():
    flat, strong = (tb.plan(0.5, width=0.1, prior=prior).trials for prior in (1, 51))
    assert flat - strong == 100


@pytest.mark.parametrize(
    ("rate", "options", "message"),
    [
        (0.05, {}, "Give exactly one of lift"),
        (0.05, {"lift": 0.2, "width": 0.1}, "Give exactly one of lift"),
        (0.05, {"trials": 100, "margin": 0.1}, "Give exactly one of lift"),
        (0.9, {"trials": 10}, "detects no increase"),
        (0.05, {"lift": -1.1}, "between -1 and 19"),
        (5, {"lift": 0.2}, "For 5%, write 0.05"),
        (0.05, {"lift": 0}, "not 0"),
        (0.05, {"lift": 20}, "between -1 and 19"),
        (0.05, {"lift": float("nan")}, "lift is nan"),
        (0.05, {"lift": 0.2, "arms": 1}, "arms is 1"),
        (0.05, {"lift": 0.2, "power": 80}, "For 80%, write 0.8"),
        (0.5, {"lift": 1e-9}, "more than 1,000,000,000,000 trials"),
        (0.5, {"width": 1e-9}, "more than 1,000,000,000,000 trials"),
    ],
)
def test_invalid_input_raises_descriptive_error(rate, options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.plan(rate, **options)


@pytest.mark.parametrize(
    "goal", [{"lift": 0.2}, {"width": 0.01}, {"trials": 500}, {"margin": 0.02}]
)
def test_plot_marks_planned_trials(goal):
    result = tb.plan(0.05, **goal)
    ax = result.plot(ax=Figure().add_subplot())
    assert_allclose(ax.lines[-1].get_xydata(), [[result.trials, result.goal]], rtol=0.01)


def test_cli_accepts_percentages(cli):
    status, stdout, _ = cli("plan", "5%", "--lift", "-20%")
    assert status == 0
    assert stdout.strip() == tb.plan(0.05, lift=-0.2).to_text()
