import json

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats

import tallybayes as tb

TOTALS_OPTIONS = {"successes": "wins", "trials": "n", "by": "arm"}


def build_totals_table(rows, *key_columns):
    return pl.DataFrame(rows, [*key_columns, "arm", "wins", "n"], orient="row")


def test_two_arm_table_matches_monte_carlo():
    result = tb.compare("A=200/4000 B=233/4000", prior=1)
    baseline, treatment = result.table.iter_rows(named=True)
    a, b = np.random.default_rng(0).beta([201, 234], [3801, 3768], (10**6, 2)).T
    assert (treatment["group"], treatment["successes"], treatment["trials"]) == ("B", 233, 4000)
    assert_allclose([treatment["p_best"], treatment["p_beats_baseline"]], 0.948, atol=5e-4)
    assert_allclose(baseline["expected_loss"], (b - a).clip(0).mean(), rtol=3e-3)
    for name, draws in ("difference", b - a), ("lift", b / a - 1):
        quantiles = [treatment[name + suffix] for suffix in ("_lower", "", "_upper")]
        assert_allclose(quantiles, np.quantile(draws, [0.025, 0.5, 0.975]), atol=draws.std() / 80)
        assert np.isnan(baseline[name])
    assert_allclose(
        [treatment["lower"], treatment["upper"]], np.quantile(b, [0.025, 0.975]), atol=5e-5
    )
    assert result.verdict == "undecided"


@pytest.mark.parametrize(
    "counts", ["A=200/4000 B=233/4000", "A=200/4000 B=245/4000", "A=5/90 B=6/90 C=7/90"]
)
def test_undecided_summary_does_not_claim_equality(counts):
    summary = tb.compare(counts).summary
    assert summary.startswith("Undecided")
    assert "not yet show" in summary
    assert "no difference" not in summary


@pytest.mark.parametrize("baseline_counts", ["10/100000", "99/100"])
def test_default_rate_interval_is_jeffreys_whatever_the_other_arm(baseline_counts):
    row = tb.compare(f"prod={baseline_counts} canary=10/100").table.row(1, named=True)
    assert_allclose([row["lower"], row["upper"]], stats.beta.interval(0.95, 10.5, 90.5))


def test_arm_without_successes_gets_bound_and_is_not_called_higher():
    result = tb.compare("A=7/9000 B=0/150")
    assert result.table["p_best"][1] > 0.5
    assert "is the higher" not in result.summary
    assert "B (below 1.66%)" in result.summary
    assert_allclose(result.data.display_rows.select("difference", "lift").row(0), [-7 / 9000, -1])


def test_arm_without_trials_is_never_best():
    result = tb.compare("A=5/100 B=0/0 C=9/100")
    first, second = tb.compare("A=5/100 C=9/100").table["p_best"]
    assert_allclose(result.table["p_best"], [first, 0, second])
    ax = result.plot("rates", ax=Figure().add_subplot())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["C", "A", "B"]


def test_blank_label_is_no_arm():
    table = build_totals_table([("a", 10, 100), (None, 3, 7), ("b", 40, 100)])
    result = tb.compare(table, **TOTALS_OPTIONS)
    assert (result.table["arm"].to_list(), result.verdict) == (["a", "b"], "different")
    assert "blank" in result.notes[-1]


@pytest.mark.parametrize(
    ("names", "baseline", "expected"),
    [
        (["z", "a", "m"], None, "z"),
        (["new", "Old", "x"], None, "Old"),
        (["before", "x", "CONTROL"], None, "CONTROL"),
        (["control", "b", "B"], "B", "B"),
        (["control", "Blue", "x"], " blue", "Blue"),
        ([1, 2, 3], "2", 2),
    ],
)
def test_baseline_is_selected_and_named(names, baseline, expected):
    result = tb.compare(tb.Tally.from_trials([5, 9, 14], [50] * 3, names), baseline=baseline)
    assert result.baselines["group"].to_list() == [expected]
    assert result.verdicts["group"].to_list() == [name for name in names if name != expected]
    assert f"the baseline, {'group 2' if expected == 2 else expected}" in result.summary


def test_table_baseline_defaults_to_first_sorted_group_or_first_row():
    table = build_totals_table([("z", 5, 50), ("a", 9, 50)])
    assert tb.compare(table, **TOTALS_OPTIONS).baselines.rows() == [("a",)]
    assert tb.compare(table, successes="wins", trials="n").baselines.to_dicts() == [{"row": 1}]


def test_evidence_threshold_scales_with_arm_count():
    two_arms, three_arms = (
        tb.compare(f"A=200/4000 B=275/4000{third_arm}") for third_arm in ("", " C=200/4000")
    )
    assert 20 < two_arms.verdicts["bayes_factor"][0] == three_arms.verdicts["bayes_factor"][0] < 40
    assert (two_arms.verdict, three_arms.verdicts["verdict"][0]) == ("different", "undecided")
    assert_allclose(three_arms.table["p_best"].sum(), 1)


def test_equivalent_requires_margin_and_precedes_different():
    counts = "A=50000/1000000 B=52000/1000000"
    verdicts = [tb.compare(counts, margin=margin).verdict for margin in (None, 0.002, 0.005)]
    assert verdicts == ["different", "different", "equivalent"]
    assert tb.compare("A=5/100 B=5/100", margin=0.005).verdict == "undecided"


@pytest.mark.parametrize(("counts", "margin"), [("A=10/100000 B=0/1", 0.01), ("0/10 0/10", 0.1)])
def test_prior_alone_does_not_imply_equivalence(counts, margin):
    result = tb.compare(counts, margin=margin, prior=[1, 1000])
    assert result.verdicts["p_within_margin"][0] > 0.95
    assert result.verdict == "undecided"
    assert "needs the whole interval within" in result.summary


def test_large_arms_without_successes_are_equivalent():
    assert tb.compare("A=0/10000 B=0/10000", margin=0.01).verdict == "equivalent"


@pytest.mark.parametrize("counts", ["0/0 0/0", "0/100 0/100", "7/20 7/20", "900/4000 900/4000"])
def test_equal_counts_have_zero_difference_and_lift(counts):
    assert tb.compare(counts).table.select("difference", "lift").row(1) == (0, 0)


def test_empty_arm_is_reported_and_not_equivalent():
    result = tb.compare("A=10/100000 B=0/0", margin=0.01)
    assert result.verdict == "undecided"
    assert "no trials for B" in result.summary
    assert np.isfinite(result.table.row(1)[1:-2]).all()


@pytest.mark.parametrize("counts", ["A=1/1e9 B=1e9/1e9", "A=0/1e15 B=1e15/1e15", "A=0/9 B=9/9"])
def test_disjoint_posteriors_give_finite_statistics(counts):
    result = tb.compare(counts)
    assert result.verdict == "different"
    # Without a success in the baseline, the lift has no upper bound.
    assert np.isfinite(result.table.row(1)[1:-2]).all()
    assert np.isfinite(result.verdicts.drop("decision_lift_upper").row(0)[1:-2]).all()
    assert np.isinf(result.verdicts["decision_lift_upper"][0]) == counts.startswith("A=0")
    assert json.loads(result.to_json())["verdicts"][0]["log_bayes_factor"] > 3


def test_partitions_match_separate_comparisons():
    rows = [
        ("fr", "new", 30, 100), ("fr", "old", 9, 100),
        ("de", "a", 400, 5000), ("de", "b", 410, 5000), ("de", "control", 520, 5000),
        ("jp", "x", 0, 20), ("jp", "y", 1, 25),
        ("uk", "only", 3, 10),
    ]  # fmt: skip
    table = build_totals_table(rows, "country")
    options = {"margin": 0.02, "correction": "none", **TOTALS_OPTIONS}
    combined = tb.compare(table, within="Country", **options)
    for country in "fr", "de", "jp":
        separate = tb.compare(table.filter(country=country), **options)
        assert_frame_equal(combined.table.filter(country=country).drop("country"), separate.table)
        assert_frame_equal(
            combined.verdicts.filter(country=country).drop("country"), separate.verdicts
        )
    assert "Each of the 4 tests is judged on its own" in combined.summary
    assert "no other group to set against only in country uk" in combined.summary


def simulate_daily_totals(rng, log_rate_std):
    rates = 0.1 * np.exp(rng.normal(0, log_rate_std, 30))
    return build_totals_table(
        [(day, arm, rng.binomial(5000, rates[day]), 5000) for day in range(30) for arm in "AB"],
        "day",
    )


def test_compare_warns_on_overdispersed_rows():
    rng = np.random.default_rng(0)
    binomial = simulate_daily_totals(rng, log_rate_std=0)
    overdispersed = simulate_daily_totals(rng, log_rate_std=0.2)
    assert "overdispersed" not in tb.compare(binomial, **TOTALS_OPTIONS).summary
    assert "time or strata" in tb.compare(overdispersed.drop("day"), **TOTALS_OPTIONS).summary
    assert "overdispersed" not in tb.compare(overdispersed, time="day", **TOTALS_OPTIONS).summary


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["successes", "trials"], {}),
        (["successes", "failures"], {}),
        (["failures", "trials"], {"failures": "failures", "trials": "trials"}),
    ],
)
@pytest.mark.parametrize("within", [None, "site"])
def test_overdispersion_warning_is_independent_of_column_naming(columns, options, within):
    totals_table = simulate_daily_totals(np.random.default_rng(0), log_rate_std=0.2)
    table = totals_table.select(
        "arm",
        site=pl.col("day") % 2,
        successes="wins",
        failures=pl.col("n") - pl.col("wins"),
        trials="n",
    )
    expected = tb.compare(table, by="arm", within=within, successes="successes", trials="trials")
    result = tb.compare(table.select("arm", "site", *columns), by="arm", within=within, **options)
    assert "overdispersed" in result.summary
    assert result.to_json() == expected.to_json()


def test_row_dispersion_matches_pearson_chi_square():
    table = simulate_daily_totals(np.random.default_rng(0), log_rate_std=0.2)
    tests = [
        stats.chi2_contingency([rows["wins"], rows["n"] - rows["wins"]])
        for rows in table.partition_by("arm")
    ]
    expected = sum(test.statistic for test in tests) / sum(test.dof for test in tests)
    assert_allclose(
        json.loads(tb.compare(table.drop("day"), **TOTALS_OPTIONS).to_json())["dispersion"],
        expected,
    )


@pytest.mark.parametrize("parameter", ["strata", "pair", "time"])
def test_within_rejects_column_of_other_parameter(parameter):
    table = simulate_daily_totals(np.random.default_rng(0), log_rate_std=0)
    with pytest.raises(
        tb.InputError, match=f"within and {parameter} both name column 'day'"
    ) as error:
        tb.compare(table, within="day", **{parameter: "day"}, **TOTALS_OPTIONS)
    assert error.value.parameter == "within"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("5/10", {}, "two groups or more"),
        ("A=5/10", {}, "two groups or more"),
        (tb.Tally.from_counts([[1, 2, 3], [3, 2, 1]]), {"lower_is_better": True}, "Give success"),
        ("A=1/9 Blue=2/9", {"baseline": "Blu"}, "Did you mean 'Blue'"),
        ("A=1/9 B=2/9", {"margin": 5}, "For 5%, write 0.05"),
        ("A=1/9 B=2/9", {"horizon": 0}, "horizon is 0"),
        ("A=1/9 B=2/9", {"horizon": 9, "final": True}, "horizon or final, not both"),
        ("A=1/9 B=2/9", {"final": "no"}, "final is 'no'"),
        ("A=1/9 B=2/9", {"correction": "holm"}, "correction"),
        ("A=1/9 B=2/9", {"level": 1}, "level is 1"),
        ("A=1/9 B=2/9", {"prior": [1, 2, 3]}, "2 categories"),
        ("A=1/9 B=2/9", {"strata": "x", "pair": "y"}, "not both"),
        (
            build_totals_table([("a", 1, 9), ("b", 1, 9)]),
            TOTALS_OPTIONS | {"pair": "arm"},
            "by names only 'arm'",
        ),
        ("A=1/9 B=2/9", {"strata": "x"}, "no column 'x'"),
        (
            build_totals_table(
                [(1, "a", 1, 9), (1, "b", 1, 9), (2, "b", 1, 9), (2, "c", 1, 9)], "site"
            ),
            {"within": "site", "baseline": "a", **TOTALS_OPTIONS},
            "no rows in site 2",
        ),
        (
            build_totals_table([("a", 1, 9), ("b", 1, 9)]).rename({"arm": "lift"}),
            TOTALS_OPTIONS | {"by": "lift"},
            "column 'lift' has the same name",
        ),
    ],
)
def test_invalid_input_raises_descriptive_error(data, options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.compare(data, **options)


@pytest.mark.parametrize("arm_count", [2, 50, 70])
def test_plots_have_one_row_per_arm_without_label_overlap(arm_count):
    names = [f"先${arm}$" for arm in range(arm_count)]
    result = tb.compare(tb.Tally.from_trials(np.arange(arm_count) + 50, 10**7, names), margin=1e-6)
    for kind in result.kinds:
        figure = Figure(figsize=result.get_figure_size(kind), layout="constrained")
        ax = result.plot(kind, ax=figure.add_subplot())
        figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
        assert len(ax.collections[1].get_offsets()) == arm_count - (kind != "rates")
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_cli_output_matches_api(cli):
    status, stdout, _ = cli(
        "compare", "A=200/4000", "B=300/4000", "--baseline", "B", "--margin", "1%"
    )
    assert status == 0
    assert (
        stdout.strip() == tb.compare("A=200/4000 B=300/4000", baseline="B", margin=0.01).to_text()
    )


def test_cookie_cats_p_best_matches_reference(real_data):
    result = tb.compare(real_data / "cookie_cats.csv", outcome="retention_7", by="version", prior=1)
    assert_allclose(result.table["p_best"][0], 0.99922266, atol=5e-9)
