import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats

import tallybayes as tb
from tallybayes.analyses.fair import has_die_categories


def test_loaded_die_is_biased_with_dirichlet_marginals():
    counts = np.array([34, 20, 19, 16, 7, 4])
    result = tb.fair("34,20,19,16,7,4")
    assert result.verdict == "biased"
    assert_allclose(result.table["expected"], 1 / 6)
    assert_allclose(result.table["mean"], (counts + 1) / 106)
    bounds = stats.beta.interval(0.95, counts + 1, 105 - counts)
    assert_allclose(result.table.select("lower", "upper").to_numpy().T, bounds)


@pytest.mark.parametrize(
    ("rolls", "options", "counts"),
    [
        ([1, 2, 4, 5, 6], {}, [30, 30, 0, 30, 30, 30]),
        ([2, 3, 4, 5, 6], {}, [0, 30, 30, 30, 30, 30]),
        ([1, 2, 3, 4, 5], {"sides": 6}, [30, 30, 30, 30, 30, 0]),
        ([0, 1, 2], {"sides": 4}, [30, 30, 30, 0]),
        ([1], {"sides": 4}, [30, 0, 0, 0]),
        (["heads"], {"sides": 2}, [30, 0]),
        ([1, 4], {"categories": [4, 1, 9]}, [30, 30, 0]),
    ],
)
def test_unobserved_face_has_zero_count(rolls, options, counts):
    result = tb.fair(rolls * 30, **options)
    assert result.table["count"].to_list() == counts
    assert result.verdict == "biased"


def test_explicit_categories_or_weights_disable_face_inference():
    assert tb.fair([1, 2, 4] * 9, categories=[1, 2, 4]).table.height == 3
    assert (
        tb.fair(list(range(2, 13)), expected=[1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1]).table.height == 11
    )


@pytest.mark.parametrize("face_count", [5, 7, 9, 11, 19, 99])
def test_one_face_short_of_standard_die_requires_sides(face_count):
    rolls = list(range(1, face_count + 1)) * 300
    with pytest.raises(tb.InputError, match=f"Give sides, either {face_count + 1} or {face_count}"):
        tb.fair(rolls)
    assert f"the {face_count} faces" in tb.fair(rolls, sides=face_count).build_summary().headline
    headline = tb.fair(rolls, sides=face_count + 1).build_summary().headline
    assert headline.startswith(f"Biased: the {face_count + 1} faces")
    assert tb.fair(",".join(["300"] * face_count)).table.height == face_count


def test_three_faces_add_note_on_possible_fourth():
    assert "give sides" in tb.fair([1, 2, 3] * 30).notes[-1]


@pytest.mark.parametrize(
    ("outcomes", "is_die"),
    [
        ([1, 2, 4, 6], True),
        ([1, 6], False),
        ([1, 2, 3, 4, 5], False),
        ([0, 1], False),
        ("ab", False),
    ],
)
def test_has_die_categories_detects_standard_dice(outcomes, is_die):
    assert has_die_categories(tb.tally(list(outcomes))) == is_die


def test_only_explicit_tolerance_overrides_bayes_factor():
    verdicts = [
        tb.fair("51000/100000", tolerance=tolerance).verdict for tolerance in (None, 0.1, 0.01)
    ]
    assert verdicts == ["biased", "fair", "biased"]
    assert tb.fair("5020/10000").verdict == "fair"


def test_undecided_summary_reports_bias_bound():
    result = tb.fair("10,10,10,10,10,10")
    bound = 6 * result.table["decision_upper"].max() - 1
    assert result.verdict == "undecided"
    assert_allclose(result.verdicts["bias_bound"], bound)
    assert f"come up {bound:.1%}" in result.summary
    assert "does not show fairness" in result.summary


def test_zero_trials_are_undecided_despite_strong_prior():
    assert tb.fair("0,0,0", prior=1e6).verdict == "undecided"


def test_expected_accepts_weights_probability_or_mapping():
    assert tb.fair("315,108,101,32").verdict == "biased"
    assert tb.fair("315,108,101,32", expected=[9, 3, 3, 1]).verdict == "undecided"
    rate, weights = (tb.fair("1200/10000", expected=expected) for expected in (0.1, [1, 9]))
    assert_frame_equal(rate.verdicts, weights.verdicts)
    assert rate.table.columns[:3] == ["successes", "trials", "expected"]
    from_mapping = tb.fair(["tall"] * 30 + ["short"] * 10, expected={"tall": 3, "short": 1})
    assert from_mapping.table.select("category", "expected").rows() == [
        ("tall", 0.75),
        ("short", 0.25),
    ]


def test_each_group_has_its_own_verdict():
    counts = [[9000] * 4, [30, 10, 10, 2], [3, 2, 3, 2]]
    tally = tb.Tally.from_counts(counts, groups=["red", "blue", "grey"])
    result = tb.fair(tally, correction="none")
    assert result.verdicts["verdict"].to_list() == ["fair", "biased", "undecided"]
    assert_frame_equal(result.table[4:8].drop("group"), tb.fair("30,10,10,2").table)
    assert "Each of the 3 tests is judged on its own" in result.summary


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([1, 2, 7], {}, "Give sides.*categories"),
        ([5, 6], {}, "Give sides.*categories"),
        (["heads"], {}, "Give sides.*categories"),
        ([1, 2, 7], {"sides": 6}, "range from 1 to 7"),
        ("1,2,3", {"sides": 2}, "there are 3 categories"),
        ("5/10", {"sides": 6}, "give expected"),
        ("1,2,3", {"sides": 10**9}, "sides is"),
        ("1,2,3", {"expected": [1, 2]}, "has 2 weights"),
        ("1,2,3", {"expected": [1, 0, 1]}, r"expected\[1\] is 0"),
        ("5/10", {"expected": 50}, "write 0.5"),
        ("5/10", {"tolerance": 10}, "write 0.1"),
    ],
)
def test_invalid_input_raises_descriptive_error(data, options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.fair(data, **options)


@pytest.mark.parametrize("die_count", [1, 3, 70])
def test_plot_labels_do_not_overlap(die_count):
    result = tb.fair(tb.Tally.from_counts(np.random.default_rng(0).poisson(50, (die_count, 20))))
    for kind in result.kinds:
        figure = Figure(figsize=result.get_figure_size(kind), layout="constrained")
        ax = result.plot(kind, ax=figure.add_subplot())
        figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
        row_count = die_count * (20 if kind == "shares" else 1)
        assert len(boxes) == (row_count if row_count <= 60 else 0)
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_cli_accepts_expected_ratio(cli):
    status, stdout, _ = cli("fair", "315,108,101,32", "--expected", "9:3:3:1")
    assert status == 0
    assert stdout.strip() == tb.fair("315,108,101,32", expected=[9, 3, 3, 1]).to_text()


@pytest.mark.parametrize("name", ["d20_wizdice_purple_labels.csv", "d20_chessex_gemini_labels.csv"])
def test_real_d20_rolls_are_biased(real_data, name):
    result = tb.fair(real_data / name)
    assert (result.verdict, result.table.height) == ("biased", 20)


def test_tiny_prior_gives_finite_statistics():
    result = tb.fair("50,0", prior=1e-20)
    assert result.verdict == "biased"
    assert np.isfinite(result.table.drop("category").to_numpy()).all()
    assert np.isfinite(result.verdicts["bias_bound"][0])


def test_correction_raises_threshold_and_widens_only_decision_intervals():
    tally = tb.Tally.from_trials([565] + [500] * 99, 1000)
    corrected, alone = (tb.fair(tally, correction=name) for name in ("fdr", "none"))
    assert (corrected.verdicts["verdict"][0], alone.verdicts["verdict"][0]) == (
        "undecided",
        "biased",
    )
    assert corrected.table["decision_lower"][0] < 0.5 < alone.table["decision_lower"][0]
    assert_frame_equal(
        corrected.table["mean", "lower", "upper"], alone.table["mean", "lower", "upper"]
    )


@pytest.mark.parametrize("correction", ["fdr", "none"])
def test_decision_interval_of_rate_excludes_expected_exactly_if_biased(correction):
    result = tb.fair(tb.Tally.from_trials(np.arange(301), 300), expected=0.2, correction=correction)
    excludes_expected = (result.table["decision_lower"] > 0.2) | (
        result.table["decision_upper"] < 0.2
    )
    assert excludes_expected.to_list() == (result.verdicts["verdict"] == "biased").to_list()


NAMED_SPLIT = {"arm": ["treatment", "control"], "users": [9500, 500]}
BINARY_SPLIT = {"arm": [0, 1], "users": [9500, 500]}
SPLIT_OPTIONS = {"outcome": "arm", "weight": "users"}


@pytest.mark.parametrize(
    ("split", "expected"), [(NAMED_SPLIT, [95, 5]), (NAMED_SPLIT, 0.95), (BINARY_SPLIT, [95, 5])]
)
def test_unequal_unnamed_weights_require_ordered_categories(split, expected):
    for data, options in (
        (pl.DataFrame(split), SPLIT_OPTIONS),
        (tb.tally(pl.DataFrame(split), **SPLIT_OPTIONS), {}),
    ):
        with pytest.raises(tb.InputError, match=r"without names.*=WEIGHT"):
            tb.fair(data, **options, expected=expected)
        assert tb.fair(data, **options, expected=[1, 1]).verdict == "biased"


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (NAMED_SPLIT, {"expected": {"treatment": 95, "control": 5}}),
        (NAMED_SPLIT, {"expected": {"Control": 5, "treatment": 95}}),
        (NAMED_SPLIT, {"expected": {"control": 5, "treatment": 95}, "success": "treatment"}),
        (
            NAMED_SPLIT,
            {"expected": {"control": 5, "treatment": 95}, "categories": ["treatment", "control"]},
        ),
        (NAMED_SPLIT, {"expected": [5, 95], "categories": ["control", "treatment"]}),
        (BINARY_SPLIT, {"expected": {0: 95, 1: 5}}),
        (BINARY_SPLIT, {"expected": 0.05}),
    ],
)
def test_weights_follow_names_or_declared_order(data, options):
    result = tb.fair(pl.DataFrame(data), **SPLIT_OPTIONS, **options)
    assert_allclose(result.table["mean"], result.table["expected"], rtol=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"counts": ["a", "b"], "expected": [95, 5]},
        {"counts": ["a", "b"], "expected": {"b": 5, "a": 95}},
        {"successes": "a", "failures": "b", "expected": [95, 5]},
        {"successes": "a", "failures": "b", "expected": {"failure": 5, "success": 95}},
    ],
)
def test_count_columns_have_their_own_order(options):
    result = tb.fair(pl.DataFrame({"a": [9500], "b": [500]}), **options)
    assert_allclose(result.table["mean"], result.table["expected"], rtol=0.01)


def test_expected_names_must_include_every_category():
    with pytest.raises(tb.InputError, match=r"expected.*'control'"):
        tb.fair(pl.DataFrame(NAMED_SPLIT), **SPLIT_OPTIONS, expected={"treatment": 95, "ctrl": 5})


def test_cli_accepts_expected_names(cli, tmp_path):
    pl.DataFrame(NAMED_SPLIT).write_csv(path := tmp_path / "split.csv")
    arguments = "fair", path, "--outcome", "arm", "--weight", "users", "--expected"
    status, stdout, _ = cli(*arguments, "treatment=95,control=5")
    assert status == 0
    assert "Biased" not in stdout
    assert cli(*arguments, "95:5")[0] == 2


def test_no_decision_interval_excludes_expected_share_without_verdict():
    result = tb.fair("12,11,12,12,13,0")
    assert result.verdict == "undecided"
    assert result.table["decision_lower"].max() <= 1 / 6 <= result.table["decision_upper"].min()


def test_one_face_against_the_others_requires_expected():
    rolls = [1, 2, 3, 4, 5, 6] * 50
    with pytest.raises(tb.InputError, match="Give expected"):
        tb.fair(rolls, success=6)
    assert tb.fair(rolls, success=6, expected=1 / 6).verdict == "undecided"
    assert tb.fair(rolls, success=[2, 4, 6]).table["expected"].item() == 0.5
