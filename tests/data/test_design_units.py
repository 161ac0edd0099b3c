"""The number of units in each arm, units in several arms, and the design of a ranking."""

import numpy as np
import polars as pl
import pytest

from tallybayes.data.design import load_design
from tallybayes.data.loading import load_reusable_counts
from tallybayes.data.sources.base import IN_MEMORY_SOURCE_NAME, PolarsSource


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(2)
    users = rng.integers(0, 200, 500)
    return pl.DataFrame(
        {
            "user_id": users,
            "arm": np.where((users % 3 == 0) ^ (rng.random(500) < 0.03), "A", "B"),
            "site": np.where(users % 2, "x", "y"),
            "paid": pl.Series(rng.integers(0, 3, 500)).replace(2, None),
            "visit": rng.integers(0, 2, 500),
            "cart": np.zeros(500, dtype=int),
        }
    )


@pytest.mark.parametrize("cluster", [None, False])
@pytest.mark.parametrize(
    "measure",
    [
        {"outcome": "visit"},
        {"outcome": "paid"},
        {"outcome": "paid,visit"},
        {"funnel": "visit,cart"},
    ],
)
def test_unit_counts_do_not_depend_on_outcomes(events, load_into_engine, measure, cluster):
    size = pl.len() if cluster is False else pl.col("user_id").n_unique()
    expected = sorted(events.group_by("arm", "site").agg(size).rows())
    source, options = load_into_engine(events), measure | {"by": "arm"}
    reusable = load_reusable_counts(events, options, "site", infer_unit=True, count_units=True)
    for data, data_options in (
        (events, options),
        (source.pop("data"), options | source),
        (reusable, {}),
    ):
        design = load_design(
            data, data_options, cluster=cluster, within="site", is_comparison=True, count_units=True
        )
        assert design.count_data.unit_counts.rows() == expected


@pytest.mark.parametrize("cluster", ["user_id", False])
@pytest.mark.parametrize("measure", [{"outcome": "paid"}, {"funnel": "visit,cart"}])
def test_unit_counts_need_no_second_pass(events, measure, cluster, monkeypatch):
    passes, iter_batches = [], PolarsSource.iter_batches

    def record_pass(source, *arguments):
        passes.append(source.name)
        return iter_batches(source, *arguments)

    monkeypatch.setattr(PolarsSource, "iter_batches", record_pass)
    options = measure | {"by": "arm"}
    for data in events, load_reusable_counts(events, options, cluster or (), count_units=True):
        data_options = options if data is events else {}
        load_design(data, data_options, cluster=cluster, is_comparison=True, count_units=True)
    assert passes.count(IN_MEMORY_SOURCE_NAME) == 2


@pytest.mark.parametrize("period", [None, "day"])
@pytest.mark.parametrize("cluster", [None, False])
@pytest.mark.parametrize("first_day", [None, "2026-01-01"])
def test_unit_counts_do_not_depend_on_times(events, first_day, cluster, period):
    events = events.with_columns(day=pl.Series([first_day, "2026-01-02"] * 250))
    size = pl.len() if cluster is False else pl.col("user_id").n_unique()
    options = {"outcome": "paid", "by": "arm", "time": "day", "period": period}
    reusable = load_reusable_counts(events, options, infer_unit=True, count_units=True)
    for data, data_options in (events, options), (reusable, {}):
        design = load_design(
            data, data_options, cluster=cluster, is_comparison=True, count_units=True
        )
        assert design.count_data.unit_counts.rows() == sorted(
            events.group_by("arm").agg(size).rows()
        )


def test_unit_counts_of_totals_are_trials():
    data = {"arm": [*"AAB"], "visit": [10, 20, 40], "cart": [3, 4, 5], "paid": [1, 1, 2]}
    for options in {"funnel": "visit,cart,paid"}, {"successes": "paid,cart", "trials": "visit"}:
        design = load_design(data, options | {"by": "arm"}, is_comparison=True, count_units=True)
        assert design.count_data.unit_counts.rows() == [("A", 30), ("B", 40)]
    design = load_design("A=3/30 B=4/40", {}, is_comparison=True, count_units=True)
    assert design.count_data.unit_counts.rows() == [("A", 30), ("B", 40)]


@pytest.mark.parametrize("has_repeats_within_arm", [False, True])
@pytest.mark.parametrize("outcome", ["visit", "visit,cart"])
def test_units_in_several_arms_are_counted(events, outcome, has_repeats_within_arm):
    events = events if has_repeats_within_arm else events.unique(["user_id", "arm"])
    expected = (events.group_by("user_id").agg(pl.col("arm").n_unique())["arm"] > 1).sum()
    design = load_design(events, {"outcome": outcome, "by": "arm"}, is_comparison=True)
    assert design.overlapping_unit_count == expected > 1
    assert f"Found {expected} values of 'user_id' in more than" in " ".join(design.count_data.notes)


def test_smallest_cluster_is_named(load_into_engine):
    frame = pl.DataFrame({"task_id": [*"aaabbccc"], "passed": [1, 0] * 4})
    for source in {"data": frame}, load_into_engine(frame):
        data = source.pop("data")
        for size, expected in (2, None), (3, "b"):
            design = load_design(data, source | {"outcome": "passed"}, min_cluster_size=size)
            assert design.smallest_cluster_label == expected


def test_ranking_infers_pair_and_ignores_time():
    data = {"model": [*"aabb"], "item": [1, 2, 1, 2], "day": ["2026-01-01"] * 4, "ok": [1, 0, 1, 1]}
    options, keywords = (
        {"outcome": "ok", "by": "model"},
        {"is_comparison": True, "is_ranking": True},
    )
    assert load_design(data, options, **keywords).pair == ("item",)
    design = load_design(data, options | {"time": "day"}, cluster=False, **keywords)
    assert (design.count_data.groups.columns, design.by_period) == (["model"], None)


def test_scored_categories_infer_pair():
    data = {"model": [*"aaabbb"], "item": [1, 2, 3] * 2, "grade": [1, 3, 5, 2, 4, 5]}
    options = {"outcome": "grade", "by": "model"}
    assert load_design(data, options, is_comparison=True, has_scores=True).pair == ("item",)
    assert load_design(data, options, is_comparison=True).pair == ()


@pytest.mark.parametrize(("arms", "role"), [("AABBAABB", "cluster"), ("AAAABBBB", "pair")])
def test_units_that_differ_in_letter_case_are_distinct(load_into_engine, arms, role):
    frame = pl.DataFrame(
        {"user_id": ["aB1", "ab1", "Ab1", "AB1"] * 2, "arm": [*arms], "x": [1] * 8}
    )
    source, options = load_into_engine(frame), {"outcome": "x", "by": "arm"}
    for data, data_options in (frame, options), (source.pop("data"), options | source):
        reusable = load_reusable_counts(data, data_options, infer_unit=True)
        for arguments in (data, data_options), (reusable, {}):
            design = load_design(*arguments, is_comparison=True)
            assert getattr(design, role) in ("user_id", ("user_id",))


def test_single_unit_is_no_pair_with_several_metrics():
    data = {"user_id": [7] * 4, "arm": [*"AABB"], "x": [1, 0, 1, 1], "y": [0, 1, 0, 0]}
    design = load_design(data, {"outcome": "x,y", "by": "arm"}, is_comparison=True)
    assert (design.pair, design.cluster) == ((), None)
