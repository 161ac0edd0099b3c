"""Several metrics and funnels. Each metric must equal the same analysis of its column alone."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

from tallybayes import InputError, changes, forecast, tally, track
from tallybayes.data.design import load_design
from tallybayes.data.loading import load_reusable_counts
from tallybayes.data.sources.files.csv import CsvSource

METRICS = ["retained", "clicked", "error"]
STEPS = ["visit", "cart", "purchase"]


@pytest.fixture(scope="module")
def events():
    rng, row_count = np.random.default_rng(0), 600
    users = rng.integers(0, 150, row_count)
    visit = rng.random(row_count) < 0.8
    cart = visit & (rng.random(row_count) < 0.5)
    clicked = pl.Series(rng.choice(["yes", "no", ""], row_count)).replace("", None)
    return pl.DataFrame(
        {
            "user_id": users,
            "arm": np.where(users % 2, "A", "B"),
            "site": np.where(users % 3, "x", "y"),
            "day": [date(2026, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 20, row_count)],
            "retained": rng.random(row_count) < 0.4,
            "clicked": clicked,
            "error": rng.integers(0, 2, row_count),
            "visit": visit.astype(int),
            "cart": cart.astype(int),
            "purchase": (cart & (rng.random(row_count) < 0.5)).astype(int),
        }
    )


def list_rows(count_data, metric=None):
    rows = zip(count_data.groups.rows(), count_data.counts.tolist(), strict=True)
    return [
        (key[1:] if metric else key, counts) for key, counts in rows if metric in (None, key[0])
    ]


def list_clusters(design, metric=None):
    keys, bins = design.count_data.groups.rows(), design.clusters
    rows = zip(bins.group_indices, bins.counts.tolist(), bins.multiplicities, strict=True)
    return [
        (keys[index][1:] if metric else keys[index], counts, size)
        for index, counts, size in rows
        if metric in (None, keys[index][0])
    ]


def assert_metrics_equal_single_columns(events, **source):
    result = tally(**source, outcome=METRICS, by="arm")
    assert result.metric_names == tuple(METRICS)
    assert (result.by, result.categories) == (("metric", "arm"), ("success", "failure"))
    for metric in METRICS:
        assert list_rows(result, metric) == list_rows(tally(events, outcome=metric, by="arm"))


@pytest.mark.parametrize("extension", ["csv", "parquet", "ndjson", "json", "ipc"])
def test_metrics_from_files(events, tmp_path, extension):
    path = tmp_path / f"events.{extension}"
    getattr(events, f"write_{extension}")(path)
    assert_metrics_equal_single_columns(events, data=path)


@pytest.mark.parametrize("method_name", ["clone", "lazy", "to_pandas", "to_arrow"])
def test_metrics_from_frames(events, method_name):
    assert_metrics_equal_single_columns(events, data=getattr(events, method_name)())


def test_metrics_from_engines(events, load_into_engine):
    source = load_into_engine(events)
    assert_metrics_equal_single_columns(events, **source)
    for options in {"funnel": STEPS}, {"outcome": ["user_id", "error"], "success": ">0"}:
        assert tally(**source, **options, by="arm") == tally(events, **options, by="arm")
    data, options = source.pop("data"), {"outcome": METRICS, "by": "arm", "time": False}
    design = load_design(data, options | source, is_comparison=True)
    assert list_clusters(design) == list_clusters(load_design(events, options, is_comparison=True))


@pytest.mark.parametrize("options", [{"outcome": METRICS}, {"funnel": STEPS[::-1]}])
def test_large_batch_gives_same_counts(events, options):
    small, large = (tally(pl.concat([events] * n), **options, by="arm") for n in (1, 10))
    assert large.counts.tolist() == (10 * small.counts).tolist()
    assert [note.row_count for note in large.typed_notes if note.row_count] == [
        10 * note.row_count for note in small.typed_notes if note.row_count
    ]


def test_file_is_read_once(events, tmp_path, monkeypatch):
    events.write_csv(path := tmp_path / "events.csv")
    calls, iter_batches = [], CsvSource.iter_batches
    monkeypatch.setattr(
        CsvSource, "iter_batches", lambda *args: calls.append(args) or iter_batches(*args)
    )
    tally(path, outcome=",".join(METRICS), by="arm")
    assert len(calls) == 1


@pytest.mark.parametrize("is_reused", [False, True])
@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ({"time": False}, {"within": "site"}),
        ({"time": False}, {"strata": "site", "cluster": "user_id"}),
        ({"time": "day"}, {"cluster": False}),
        ({"time": "day", "period": "week"}, {"cluster": False}),
        ({"time": False}, {"pair": "site"}),
    ],
)
def test_design_equals_single_columns(events, options, keywords, is_reused):
    options, keywords = options | {"by": "arm"}, keywords | {"is_comparison": True}
    data, data_options = events, options | {"outcome": METRICS}
    if is_reused:
        data, data_options = load_reusable_counts(data, data_options, "site", infer_unit=True), {}
    design = load_design(data, data_options, **keywords)
    assert design.within[0] == "metric"
    assert design.arm_columns == ["arm"]
    for metric in METRICS:
        expected = load_design(events, options | {"outcome": metric}, **keywords)
        assert list_rows(design.count_data, metric) == list_rows(expected.count_data)
        assert design.cluster == expected.cluster
        if expected.clusters:
            assert list_clusters(design, metric) == list_clusters(expected)


@pytest.mark.parametrize("outcome", [METRICS, ["cart", "visit"]])
def test_saved_tally_never_pools_metrics(events, tmp_path, outcome):
    original = tally(events, outcome=outcome, by=["arm", "site"])
    original.save(path := tmp_path / "tally.csv")
    assert tally(path).metric_names == (original + original).metric_names == tuple(outcome)
    for data in original, path:
        assert tally(data, by="arm") == tally(events, outcome=outcome, by="arm")
        assert load_design(data, {}, is_comparison=True).within == ("metric",)


def test_ordered_verbs_treat_metric_as_group(events):
    for verb, options in (track, {}), (changes, {"time": "day"}), (forecast, {"future": 5}):
        table = verb(events, outcome=METRICS, **options).table
        expected = verb(events, outcome="clicked", **options).table
        actual = table.filter(pl.col("metric") == "clicked")
        assert_frame_equal(actual.select(cs.numeric()), expected.select(cs.numeric()))


def test_column_name_with_comma_is_one_metric(tally_content):
    content = 'a,b,"a,b"\n1,1,0\n1,0,0\n'
    result = tally_content(content, outcome="a,b")
    assert (result.has_metrics, result.metric_name) == (False, "a,b")
    assert result.counts.tolist() == [[0, 2]]
    assert tally_content(content, outcome=["a,b", "b"]).metric_names == ("a,b", "b")


def test_success_labels_may_differ_between_metrics():
    data = {"shot": ["hit", "miss", "hit"], "plan": ["paid", "free", "trial"]}
    result = tally(data, outcome="shot,plan", success=["hit", "paid"])
    assert result.counts.tolist() == [[2, 1], [1, 2]]


def test_categorical_metrics_share_categories():
    data = {"q1": ["Agree", "Disagree", None], "q2": ["Neutral", "Agree", "Agree"]}
    result = tally(data, outcome="q1,q2")
    assert result.categories == ("Disagree", "Neutral", "Agree")
    assert result.counts.tolist() == [[1, 0, 1], [0, 1, 2]]
    assert "For 'q1', left out 1 row with no outcome." in result.notes


def test_several_successes_share_trials(load_into_engine):
    totals = pl.DataFrame(
        {"arm": [*"AAB", "Total"], "n": [10, 20, 40, 70], "x": [1, 2, 9, 12], "y": [5, None, 7, 12]}
    )
    for source in {"data": totals}, load_into_engine(totals), load_into_engine(totals[:3]):
        result = tally(**source, successes="y,x", trials="n", by="arm")
        assert result.groups.rows() == [("y", "A"), ("y", "B"), ("x", "A"), ("x", "B")]
        assert result.counts.tolist() == [[5, 5], [7, 33], [3, 27], [9, 31]]
        assert "Left out 1 row with no count for 'y'." in result.notes


def test_funnel_flags_equal_funnel_totals(events):
    visit, cart, purchase = events.select(STEPS).sum().row(0)
    expected = [[cart, visit - cart], [purchase, cart - purchase], [purchase, visit - purchase]]
    words = events.select(pl.col(STEPS).replace_strict({0: "No", 1: "Yes"}))
    ticks = events.select(pl.col(STEPS).replace(0, None))
    for data in events, words, ticks, events.group_by("day").agg(pl.col(STEPS).sum()):
        result = tally(data, funnel=STEPS)
        assert result.metric_names == ("cart/visit", "purchase/cart", "purchase/visit")
        assert result.counts.tolist() == expected
    assert tally(events, funnel="visit,cart").metric_name == "cart/visit"


def test_funnel_excludes_flag_without_earlier_step(load_into_engine):
    flags = pl.DataFrame([(1, 0, 1), (1, 0, 1), (1, 1, 1), (1, 1, 0)], STEPS, orient="row")
    for source in {"data": flags}, load_into_engine(flags):
        result = tally(**source, funnel=STEPS)
        assert result.counts.tolist() == [[2, 2], [1, 1], [3, 1]]
        assert "Left out 2 rows with 'purchase' but no 'cart' for 'purchase/cart'." in result.notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"funnel": "n"}, "at least two different columns"),
        ({"funnel": "x,n"}, "row 1: 'n' is 9, but the earlier step 'x' is 3"),
        ({"funnel": "n,x", "success": 1}, "a funnel has none"),
        ({"funnel": "n,x", "outcome": "flag"}, "different table layouts"),
        ({"successes": "x,flag", "failures": "n"}, "cannot share failures"),
        ({"successes": "flag,n", "trials": "x"}, "9 successes in 3 trials in column 'n'"),
        ({"outcome": "flag,color"}, "'flag' is a rate, but column 'color' has the categories"),
        ({"outcome": "flag,x", "by": "metric"}, "its own column of that name"),
        ({"outcome": "flag,absent"}, "no column 'absent'"),
    ],
)
def test_invalid_metrics_are_rejected(options, message):
    data = {"n": [9, 8], "x": [3, 4], "flag": [1, 0], "color": ["red", "blue"], "metric": [1, 2]}
    with pytest.raises(InputError, match=message):
        tally(data, **options)
