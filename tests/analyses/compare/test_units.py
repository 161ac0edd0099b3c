"""`reduce`, `sample_weight`, and the horizon with strata and pairs."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import tallybayes as tb

TRIES = np.random.default_rng(0).random((2, 30, 5)) < np.linspace(0, 1, 30)[:, None]
RUNS = pl.DataFrame(
    dict(zip(["model", "problem"], np.indices(TRIES.shape).reshape(3, -1), strict=False))
).with_columns(passed=TRIES.ravel())


def sample_log(row_count, rates=(0.3, 0.3)):
    rng = np.random.default_rng(1)
    arms = rng.integers(2, size=row_count)
    return pl.DataFrame(
        {
            "arm": arms,
            "day": np.arange(row_count) // 200,
            "site": rng.integers(3, size=row_count),
            "w": rng.gamma(2, size=row_count),
            "y": rng.random(row_count) < np.array(rates)[arms],
        }
    )


@pytest.mark.parametrize("role", ["cluster", "pair"])
@pytest.mark.parametrize(
    ("reduce", "function", "size"),
    [("any", np.any, 5), ("all", np.all, 5), ("pass@3", np.any, 3), ("pass^2", np.all, 2)],
)
def test_reduce_matches_enumeration_of_subsets(role, reduce, function, size):
    result = tb.compare(RUNS, outcome="passed", by="model", reduce=reduce, **{role: "problem"})
    expected = function(TRIES[..., list(combinations(range(5), size))], axis=-1).mean(axis=(1, 2))
    assert_allclose(result.table["cluster_mean"], expected)
    assert_allclose(result.table["mean"], expected, atol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "problem", "reduce": "pass@5"}, "but '29' has 4 trials"),
        ({"pair": "problem", "reduce": "pass^5"}, "but '29' has 4 trials"),
        ({"reduce": "any"}, "Give cluster or pair"),
        ({"reduce": "pass@0"}, "must be 'mean'"),
    ],
)
def test_invalid_reduce_raises_descriptive_error(options, message):
    with pytest.raises(tb.InputError, match=message):
        tb.compare(RUNS[:-1], outcome="passed", by="model", **options)


def test_cruxeval_matches_published_pass_at_5(real_data):
    path = real_data / "cruxeval_codellama7b.csv"
    result = tb.compare(path, outcome="passed", by="task", cluster="problem", reduce="pass@5")
    assert_allclose(result.table["cluster_mean"], [0.44991071, 0.40286706], atol=1e-8)


def test_sample_weight_gives_weighted_rate_and_kish_trials():
    frame = sample_log(1000)
    w = pl.col("w")
    expected = frame.group_by("arm").agg(
        rate=(w * pl.col("y")).sum() / w.sum(), trials=w.sum() ** 2 / (w**2).sum()
    )
    _, rates, trials = expected.sort("arm").to_numpy().T
    table = tb.compare(frame, outcome="y", by="arm", sample_weight="w").table
    assert_allclose(table["effective_trials"], trials)
    assert_allclose(table["mean"], (rates * trials + 0.5) / (trials + 1))


@pytest.mark.parametrize("option", [{}, {"strata": "site"}, {"time": "day", "horizon": 300}])
def test_weight_scale_is_irrelevant_and_equal_weights_are_none(option):
    frame, options = sample_log(1000), {"outcome": "y", "by": "arm", **option}

    def compute_values(data, **weight):
        return tb.compare(data, **options, **weight).verdicts.select(pl.col(pl.Float64))

    weighted = compute_values(frame, sample_weight="w")
    assert_allclose(
        compute_values(frame.with_columns(pl.col("w") / 1e4), sample_weight="w"), weighted
    )
    equal = compute_values(frame.with_columns(w=0.37), sample_weight="w")
    assert_allclose(equal, compute_values(frame))
    assert weighted["decision_upper"][0] - weighted["decision_lower"][0] > 1.1 * (
        equal["decision_upper"][0] - equal["decision_lower"][0]
    )


def test_printed_rate_stays_with_data_when_effective_trials_are_few():
    frame = pl.DataFrame({"arm": list("aabb"), "s": [2, 22, 8, 32], "n": 100})
    result = tb.compare(frame, successes="s", trials="n", by="arm")
    assert result.table["effective_trials"].max() < 10
    assert [line.split()[3] for line in result.to_text().splitlines()[1:3]] == ["12%", "20%"]


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_stratified_verdict_is_frozen_at_horizon(cluster):
    frame = sample_log(2000).with_columns(unit=pl.int_range(pl.len()) // 2)
    frame = frame.with_columns(y=pl.col("y") | ((pl.col("day") > 4) & (pl.col("arm") == 1)))
    options = {"outcome": "y", "by": "arm", "strata": "site", "horizon": 250, "cluster": cluster}
    result = tb.compare(frame, time="day", **options)
    expected = tb.compare(frame.filter(pl.col("day") <= (3 if cluster else 2)), **options)
    assert_allclose(
        *(item.table.select(pl.col(pl.Float64, pl.Int64)) for item in (result, expected))
    )
    assert (result.verdict, tb.compare(frame, **options).verdict) == ("undecided", "different")
    assert any("horizon was reached" in note for note in result.notes)


def test_paired_verdict_is_frozen_when_shared_items_reach_horizon():
    # The second model lags by two days, so 12 items are shared at the end of day 4.
    frame = RUNS.with_columns(day=pl.col("problem") // 4 + 2 * pl.col("model"))
    options = {"outcome": "passed", "by": "model", "pair": "problem", "horizon": 10}
    result = tb.compare(frame, time="day", **options)
    expected = tb.compare(frame.filter(pl.col("day") <= 4), **options)
    assert result.table["items"].to_list() == [12, 12]
    assert result.table.equals(expected.table)
    assert result.verdicts.equals(expected.verdicts)


def test_shared_unit_column_is_pair_for_scores():
    frame = RUNS.group_by("model", item="problem").agg(stars=pl.sum("passed"))
    options = {"outcome": "stars", "by": "model", "scores": True}
    expected = tb.compare(frame, pair="item", **options)
    assert tb.compare(frame, **options).table.equals(expected.table)
