import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import special

import tallybayes as tb
from tallybayes.notes import NoteKind

OPTIONS = {"successes": "successes", "trials": "trials", "by": "model", "pair": "item"}


def build_item_table(successes, trials=1):
    """Return a long table from `successes`, of shape (item_count, model_count)."""
    item, model = np.indices(np.shape(successes)).reshape(2, -1)
    return pl.DataFrame(
        {"item": item, "model": model, "successes": np.ravel(successes), "trials": trials}
    )


def build_joint_scores(both, first_only, second_only, neither):
    """Return binary scores of two models, from the item count of each joint outcome."""
    return np.repeat(
        [[1, 1], [1, 0], [0, 1], [0, 0]], [both, first_only, second_only, neither], axis=0
    )


@pytest.mark.parametrize("baseline", [0, 1])
def test_binary_two_arm_comparison_matches_closed_form(baseline):
    result = tb.compare(
        build_item_table(build_joint_scores(60, 2, 17, 21)), prior=1, baseline=baseline, **OPTIONS
    )
    p_first = special.betainc(17.5, 2.5, 0.5)
    assert_allclose(result.table["p_best"], [p_first, 1 - p_first], rtol=1e-10)
    assert_allclose(result.table["mean"], [63 / 102, 78 / 102])
    assert_allclose(
        result.table["difference"][1 - baseline], (-1) ** baseline * 15 / 102, atol=0.003
    )
    assert result.verdict == "different"
    assert "draws" not in result.summary


def test_unpaired_comparison_misses_paired_difference():
    table = build_item_table(build_joint_scores(60, 2, 17, 21))
    assert tb.compare(table, **OPTIONS | {"pair": None, "cluster": False}).verdict == "undecided"


def test_few_ties_give_wide_interval():
    result = tb.compare(build_item_table(build_joint_scores(3, 0, 0, 2)), margin=0.05, **OPTIONS)
    assert result.verdict == "undecided"
    assert result.table["difference_upper"][1] > 0.2
    assert result.verdicts["decision_upper"][0] > 0.5


@pytest.mark.parametrize("trials", [1, 3])
def test_identical_scores_give_exactly_zero_difference(trials):
    successes = np.random.default_rng(0).binomial(trials, 0.6, (23, 1)).repeat(2, axis=1)
    table = tb.compare(build_item_table(successes, trials), **OPTIONS).table
    assert table.select("difference", "lift", "p_beats_baseline").row(1) == (0, 0, 0.5)


def test_large_sample_decision_intervals_match_posterior_intervals():
    table = build_item_table(build_joint_scores(6000, 500, 1500, 2000))
    result = tb.compare(table, final=True, **OPTIONS)
    assert_allclose(
        result.verdicts.select(pl.col("^decision_.*$")).row(0),
        result.table.select("difference_lower", "difference_upper", "lift_lower", "lift_upper").row(
            1
        ),
        rtol=2e-3,
    )


def test_shared_unit_column_is_inferred_as_pair():
    table = build_item_table(build_joint_scores(60, 2, 17, 21))
    inferred = tb.compare(table, **OPTIONS | {"pair": None})
    assert_frame_equal(inferred.verdicts, tb.compare(table, **OPTIONS).verdicts)


def test_duplicated_trials_add_no_evidence():
    single, repeated = (
        tb.compare(build_item_table(trials * build_joint_scores(9, 2, 6, 9), trials), **OPTIONS)
        for trials in (1, 10)
    )
    assert_frame_equal(single.verdicts, repeated.verdicts)
    assert_frame_equal(
        single.table.drop("successes", "trials"), repeated.table.drop("successes", "trials")
    )


def test_sampled_statistics_match_bayesian_bootstrap():
    rng = np.random.default_rng(0)
    successes = rng.binomial(10, special.expit(rng.normal(0, 2, (40, 1)) + np.array([0, 0.2, 0.3])))
    result = tb.compare(build_item_table(successes, 10), prior=1e-3, margin=0.05, **OPTIONS)
    rates = rng.dirichlet(np.ones(40), 200_000) @ successes / 10
    table, differences = result.table, rates[:, 1:] - rates[:, :1]
    assert_allclose(table["p_best"], np.bincount(rates.argmax(axis=1)) / len(rates), atol=0.012)
    assert_allclose(table["p_beats_baseline"][1:], (differences > 0).mean(axis=0), atol=0.012)
    assert_allclose(
        result.verdicts["p_within_margin"], (abs(differences) < 0.05).mean(axis=0), atol=0.012
    )
    assert_allclose(
        table["expected_loss"], rates.max(axis=1).mean() - rates.mean(axis=0), atol=1e-3
    )
    for prefix, draws in (
        ("", rates),
        ("difference_", differences),
        ("lift_", differences / rates[:, :1]),
    ):
        bounds = table.select(f"{prefix}lower", f"{prefix}upper").tail(draws.shape[1]).to_numpy()
        assert_allclose(bounds.T, np.quantile(draws, [0.025, 0.975], axis=0), atol=draws.std() / 10)
    assert "fixed set of 16,384 draws" in result.summary


def test_result_is_invariant_to_row_order():
    table = build_item_table(np.random.default_rng(0).binomial(3, 0.5, (30, 3)), 3)
    original, reversed_order = (
        tb.compare(rows, **OPTIONS).table for rows in (table, table.reverse())
    )
    assert_frame_equal(original, reversed_order, check_exact=True)


def test_unshared_items_are_dropped_with_note():
    result = tb.compare(build_item_table(build_joint_scores(5, 2, 6, 9))[1:], **OPTIONS)
    assert result.table["items"].to_list() == [21, 21]
    assert "Left out 1 item " in result.notes[-1]
    assert result.typed_notes[-1].kind is NoteKind.DROPPED_ROWS
    with pytest.raises(tb.InputError, match="no item can be paired"):
        tb.compare(build_item_table(build_joint_scores(1, 0, 0, 1))[[0, 3]], **OPTIONS)


def test_pair_rejects_arm_count_above_limit():
    with pytest.raises(tb.InputError, match="at most 2,000 groups"):
        tb.compare(build_item_table(np.ones((2, 2001), dtype=int)), **OPTIONS)


def test_humaneval_sampling_matches_two_arm_closed_form(real_data):
    options = {"outcome": "pass1", "by": "model", "pair": "example_id", "prior": 1}
    all_models = tb.compare(real_data / "humaneval+.jsonl", **options).table
    assert (all_models.height, all_models["successes"].sum()) == (49, 4556)
    assert_allclose(all_models["p_best"].sum(), 1)
    where = {"model": all_models["model"][:2].to_list()}
    two_models = tb.compare(real_data / "humaneval+.jsonl", where=where, **options).table
    columns = "mean", "p_beats_baseline", "difference", "difference_lower", "difference_upper"
    assert_allclose(
        all_models.select(columns).row(1), two_models.select(columns).row(1), atol=0.004
    )
