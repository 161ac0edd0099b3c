from collections import Counter, defaultdict
from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest

from tallybayes import InputError, tally
from tallybayes.data.aggregation import cells, units
from tallybayes.data.design import load_design, reader
from tallybayes.data.loading import load_counts, load_reusable_counts
from tallybayes.data.sources import unit_sampling
from tallybayes.notes import NoteKind

OPTIONS = {"outcome": "ok", "by": "arm"}
START = datetime(2026, 3, 1)


@pytest.fixture(params=["polars", "csv", "parquet", "pandas", "arrow", "duckdb"])
def convert(request, tmp_path):
    """Return a function that converts a Polars frame to one kind of input."""

    def convert_frame(frame):
        path = tmp_path / f"rows.{'csv' if request.param == 'csv' else 'parquet'}"
        (frame.write_csv if request.param == "csv" else frame.write_parquet)(path)
        match request.param:
            case "polars":
                return frame
            case "pandas":
                return frame.to_pandas()
            case "arrow":
                return frame.to_arrow()
            case "duckdb":
                return duckdb.connect().read_parquet(str(path))
        return path

    return convert_frame


def make_log(row_count=600, user_count=80, seed=0):
    generator = np.random.default_rng(seed)
    users = generator.integers(user_count, size=row_count)
    return pl.DataFrame(
        {
            "user_id": [f"u{user}" for user in users],
            "arm": np.where(users % 2, "A", "B"),
            "ok": generator.integers(2, size=row_count),
        }
    )


def add_times(frame, step=timedelta(days=1), step_count=9):
    offsets = np.random.default_rng(1).integers(step_count, size=frame.height)
    times = pl.Series("day", [START + step * int(offset) for offset in offsets])
    return frame.with_columns(times.dt.date() if step.days else times)


def list_members(design, histogram=None):
    """Return {(*group, successes, failures): number of members}, with the labels as text."""
    histogram = histogram or design.clusters
    groups = design.count_data.groups.rows() or [()]
    bins = zip(histogram.group_indices, histogram.counts, histogram.multiplicities, strict=True)
    return {(*map(str, groups[index]), *counts): size for index, counts, size in bins}


def count_clusters(frame, get_group=lambda rows: (rows[0]["arm"],)):
    rows_by_user = defaultdict(list)
    for row in frame.iter_rows(named=True):
        rows_by_user[row["user_id"]].append(row)
    return Counter(
        (*map(str, get_group(rows)), sum(r["ok"] for r in rows), sum(1 - r["ok"] for r in rows))
        for rows in rows_by_user.values()
    )


@pytest.mark.parametrize("cluster", [None, "user_id"])
def test_histogram_matches_row_loop(convert, cluster):
    frame = make_log()
    design = load_design(convert(frame), OPTIONS, cluster=cluster)
    assert design.cluster == "user_id"
    assert list_members(design) == count_clusters(frame)
    assert design.count_data == tally(frame, **OPTIONS)
    has_note = any(note.kind is NoteKind.COLUMNS for note in design.count_data.typed_notes)
    assert has_note == (cluster is None)


def test_histogram_applies_where_and_label_merging(convert):
    frame = make_log().with_columns(site=pl.int_range(pl.len()) % 3)
    is_odd = pl.int_range(pl.len()) % 2 == 1
    padded = frame.with_columns(
        pl.when(is_odd).then(pl.col("arm", "user_id") + " ").otherwise(pl.col("arm", "user_id"))
    )
    design = load_design(convert(padded), OPTIONS | {"where": {"site": [0, 2]}})
    assert list_members(design) == count_clusters(frame.filter(pl.col("site") != 1))


def test_cluster_belongs_to_period_of_first_row(convert):
    frame = add_times(make_log())
    expected = count_clusters(frame, lambda rows: (rows[0]["arm"], min(r["day"] for r in rows)))
    given = load_design(convert(frame), OPTIONS | {"time": "day"}, is_comparison=True)
    inferred = load_design(convert(frame), OPTIONS, is_comparison=True)
    for design in given, inferred.by_period:
        members = list_members(design)
        assert {(arm, day[:10], *rest): n for (arm, day, *rest), n in members.items()} == expected
    assert list_members(inferred) == count_clusters(frame)
    assert given.by_period is inferred.count_data.time is None


def test_cluster_belongs_to_most_frequent_stratum(convert):
    frame = make_log().with_columns(
        site=pl.Series(np.random.default_rng(2).choice(["x", "y"], 600))
    )

    def get_group(rows):
        return rows[0]["arm"], max("xy", key=[row["site"] for row in rows].count)

    design = load_design(convert(frame), OPTIONS, strata="site", is_comparison=True)
    assert list_members(design) == count_clusters(frame, get_group)
    assert (design.count_data.counts == design.clusters.sum_by_group(4)).all()


def test_estimate_keeps_rows_in_their_own_period(convert):
    frame, options = add_times(make_log(), step_count=20), OPTIONS | {"period": "week"}
    design = load_design(convert(frame), options)
    assert design.cluster == "user_id"
    assert design.count_data.by == ("arm", "day")
    assert design.count_data == tally(frame, **options)


def test_trials_without_unit_are_separate_clusters(convert):
    frame = pl.DataFrame(
        {"user": ["a", "a", "b", None, None, "NA", ""], "ok": [1, 0, 1, 1, 0, 0, 0]}
    )
    design = load_design(convert(frame), {"outcome": "ok"})
    assert list_members(design) == {(1, 1): 1, (1, 0): 2, (0, 1): 3}


def test_totals_are_summed_by_unit(convert):
    frame = pl.DataFrame({"user": [1, 1, 2, 3], "s": [1, 2, 3, 4], "n": [5, 5, 10, 17]})
    design = load_design(convert(frame), {"successes": "s", "trials": "n"})
    assert list_members(design) == {(3, 7): 2, (4, 13): 1}


@pytest.mark.parametrize("name", ["userId", "User ID", "visitor-id", "ITEM", "doc_id"])
def test_unit_name_ignores_case_and_separators(name):
    assert load_design(make_log().rename({"user_id": name}), OPTIONS).cluster == name


@pytest.mark.parametrize("is_comparison", [False, True])
@pytest.mark.parametrize(
    ("change", "options", "cluster"),
    [
        (lambda frame: frame, {}, False),
        (lambda frame: frame.rename({"user_id": "browser"}), {}, None),
        (lambda frame: frame.with_columns(user_id=pl.int_range(pl.len())), {}, None),
        (lambda frame: frame.with_columns(user_id=pl.lit(None, pl.String)), {}, None),
        (lambda frame: frame.with_columns(user_id=pl.col("arm")), {}, None),
        (lambda frame: frame.with_columns(user_id=pl.concat_list("user_id")), {}, None),
        (lambda frame: frame, {"by": "user_id"}, None),
        (lambda frame: frame, {"where": {"user_id": ["u1", "u2", "u3"]}}, None),
    ],
)
def test_inapplicable_unit_leaves_plain_counts(change, options, cluster, is_comparison):
    frame, options = change(make_log()), OPTIONS | options
    design = load_design(frame, options, cluster=cluster, is_comparison=is_comparison)
    expected = load_counts(frame, options)
    assert (design.clusters, design.pair) == (None, ())
    assert (design.count_data, design.count_data.notes) == (expected, expected.notes)


def test_first_unit_column_that_repeats_is_used():
    frame = make_log().rename({"user_id": "item"}).with_columns(user_id=pl.int_range(pl.len()))
    assert load_design(frame, OPTIONS).cluster == "item"


def test_shared_units_are_pairs(convert):
    frame = pl.DataFrame({"item": [*range(20)] * 2, "arm": ["A"] * 20 + ["B"] * 20})
    data = convert(add_times(frame.with_columns(ok=(pl.col("item") % 3).clip(0, 1))))
    design = load_design(data, OPTIONS, is_comparison=True)
    assert (design.pair, design.clusters, design.by_period) == (("item",), None, None)
    assert design.count_data == load_design(data, OPTIONS, pair="item").count_data
    assert load_design(data, OPTIONS).clusters is None
    assert load_design(data, OPTIONS, cluster=False, is_comparison=True).pair == ()


def test_few_users_in_both_arms_are_clusters():
    frame = pl.concat([make_log(), make_log().head(5).with_columns(arm=pl.lit("A"))])
    design = load_design(frame, OPTIONS, is_comparison=True)
    assert (design.cluster, design.pair) == ("user_id", ())


def test_hash_sample_finds_repeats_beyond_its_size(monkeypatch):
    monkeypatch.setattr(unit_sampling, "_SAMPLE_SIZE", 400)
    monkeypatch.setattr(unit_sampling, "BATCH_ROW_COUNT", 100)
    check_duplicates, sizes = unit_sampling._has_duplicates, []

    def record_size(hashes):
        sizes.append(len(hashes))
        return check_duplicates(hashes)

    monkeypatch.setattr(unit_sampling, "_has_duplicates", record_size)
    frame = pl.DataFrame({"user": np.arange(20_000), "ok": np.arange(20_000) % 2})
    assert load_design(frame, {"outcome": "ok"}).cluster is None
    assert max(sizes) <= 500
    assert load_design(pl.concat([frame, frame]), {"outcome": "ok"}).cluster == "user"


def test_partitioned_passes_give_same_histogram(monkeypatch):
    monkeypatch.setattr(cells, "_MAX_BUFFERED_ROWS", 50)
    monkeypatch.setattr(units, "_MAX_CELLS_PER_PASS", 100)
    frame = make_log(2000, 400)
    design = load_design(frame, OPTIONS)
    assert list_members(design) == count_clusters(frame)
    assert design.count_data == tally(frame, **OPTIONS)


def test_unit_is_shared_between_file_formats(tmp_path):
    frame = pl.DataFrame({"user": [1, 2, 3], "ok": [1, 0, 1]})
    frame.write_csv(tmp_path / "a.csv")
    frame.write_parquet(tmp_path / "b.parquet")
    design = load_design([tmp_path / "a.csv", tmp_path / "b.parquet"], {"outcome": "ok"})
    assert list_members(design) == {(2, 0): 2, (0, 2): 1}


def test_rows_without_time_count_in_plain_numbers(convert):
    frame = add_times(make_log().drop("user_id"))
    frame = frame.with_columns(pl.when(pl.int_range(pl.len()) % 10 > 0).then("day"))
    design = load_design(convert(frame), OPTIONS, is_comparison=True)
    assert design.count_data == tally(frame, **OPTIONS)
    assert design.count_data.notes == tally(frame, **OPTIONS).notes
    assert design.by_period.count_data.counts.sum() == 540


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda frame: frame, {"time": False}),
        (lambda frame: frame.with_columns(signup=pl.col("day")), {}),
        (lambda frame: frame.with_columns(pl.col("day").dt.to_string("%d/%m/%Y")), {}),
        (lambda frame: frame.with_columns(day=pl.Series(["2026-03-01"] * 599 + ["soon"])), {}),
    ],
)
def test_unusable_date_column_is_ignored(change, options):
    frame = change(add_times(make_log().drop("user_id")))
    design = load_design(frame, OPTIONS | options, is_comparison=True)
    assert design.by_period is None
    assert design.count_data == tally(frame, **OPTIONS)


def test_many_timestamps_are_truncated_equally_in_every_engine(convert, monkeypatch):
    monkeypatch.setattr(reader, "MAX_STRATUM_TIMES", 50)
    frame = add_times(make_log().drop("user_id"), timedelta(seconds=1), 40 * 3600)
    design = load_design(convert(frame), OPTIONS | {"time": "day"}, is_comparison=True)
    hours = frame.with_columns(pl.col("day").dt.truncate("1h"))
    assert design.count_data == tally(hours, outcome="ok", by=["arm", "day"])
    assert "Grouped the times in column 'day' by hour." in design.count_data.notes


@pytest.mark.parametrize(("scale", "step"), [(1, 100), (1 / 1024, 1 / 64)])
def test_many_numeric_times_are_truncated(monkeypatch, scale, step):
    monkeypatch.setattr(reader, "MAX_STRATUM_TIMES", 50)
    frame = make_log().drop("user_id").with_columns(t=pl.int_range(pl.len()) * scale)
    design = load_design(frame, OPTIONS | {"time": "t"}, is_comparison=True)
    expected = frame.with_columns(pl.col("t") // step * step)
    assert design.count_data == tally(expected, outcome="ok", by=["arm", "t"])


def test_later_file_decides_order_of_day_and_month(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_STRATUM_TIMES", 5)
    for name, day in ("a", "02/03"), ("b", "02/13"):
        rows = [f"{'AB'[hour % 2]},1,{day}/2026 {hour}:30" for hour in range(20)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["arm,ok,t", *rows, ""]))
    design = load_design(tmp_path / "*.csv", OPTIONS | {"time": "t"}, is_comparison=True)
    assert set(design.count_data.groups["t"]) == {date(2026, 2, 3), date(2026, 2, 13)}


def test_rows_of_totals_are_kept_by_every_engine(convert):
    frame = pl.DataFrame({"arm": [*"AAABB"], "s": [1, 1, 4, 2, 3], "n": [9, 9, 7, 8, 30]})
    options = {"successes": "s", "trials": "n", "by": "arm"}
    design = load_design(convert(frame), options, is_comparison=True)
    expected = {("A", 1, 8): 2, ("A", 4, 3): 1, ("B", 2, 6): 1, ("B", 3, 27): 1}
    assert list_members(design, design.rows) == expected
    assert design.count_data == tally(frame, **options)
    reloaded = load_design(load_reusable_counts(convert(frame), options), {}, is_comparison=True)
    assert list_members(reloaded, reloaded.rows) == expected


def test_reusable_counts_give_same_design(convert):
    frame = add_times(make_log())
    counts = load_reusable_counts(convert(frame), OPTIONS, infer_unit=True)
    design = load_design(counts, {}, is_comparison=True)
    expected = load_design(convert(frame), OPTIONS, is_comparison=True)
    assert list_members(design) == count_clusters(frame)
    assert list_members(design.by_period) == list_members(expected.by_period)
    assert load_counts(counts, {}) == tally(frame, **OPTIONS)


def test_blank_arm_is_dropped_with_note():
    frame = make_log()
    blank_rows = pl.DataFrame({"user_id": ["x", "x", "y"], "arm": [None, "", " "], "ok": [1, 0, 1]})
    design = load_design(pl.concat([blank_rows, frame]), OPTIONS, is_comparison=True)
    assert list_members(design) == count_clusters(frame)
    assert design.count_data.notes[-1] == "Left out the rows with a blank 'arm' (3 trials)."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cluster": "user_id", "pair": "user_id"}, "cluster or pair"),
        ({"strata": "user_id", "pair": "user_id"}, "strata or pair"),
        ({"strata": "user_id", "within": "USER_ID"}, "both name column"),
        ({"cluster": True}, "one column or False"),
        ({"cluster": "person"}, "no column 'person'"),
    ],
)
def test_invalid_columns_are_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        load_design(make_log(), OPTIONS, is_comparison=True, **arguments)


def test_engines_give_same_clusters(load_into_engine):
    frame = add_times(make_log(), timedelta(minutes=7), 40)
    options = OPTIONS | load_into_engine(frame)
    design = load_design(options.pop("data"), options, is_comparison=True)

    def get_group(rows):
        return rows[0]["arm"], min(row["day"] for row in rows).replace(minute=0)

    assert list_members(design) == count_clusters(frame)
    assert list_members(design.by_period) == count_clusters(frame, get_group)


def test_unit_is_shared_between_databases(tmp_path):
    frame = make_log()
    for index, rows in enumerate(frame.iter_slices(300)):
        with duckdb.connect(tmp_path / f"{index}.duckdb") as connection:
            connection.from_arrow(rows.to_arrow()).create("events")
    assert list_members(load_design(tmp_path / "*.duckdb", OPTIONS)) == count_clusters(frame)
