"""Detection of total and subtotal rows."""

from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

from tallybayes import InputError, tally
from tallybayes.data.aggregation import total_rows
from tallybayes.data.sources import base

CASES = Path(__file__).parent / "cases"
TOTALS = {"successes": "s", "trials": "n"}

DAILY_TOTALS = "day,arm,s,n\n1,A,1,10\n1,B,2,10\n2,A,3,10\n2,B,4,10\n"


@pytest.mark.parametrize(
    ("rows", "successes"),
    [
        ("a,1,2\nb,2,3\nTotal,3,5\n", 3),
        ("a,1,2\nb,2,3\n合計,3,5\n", 3),
        ("Total,3,5\na,1,2\nb,2,3\n", 3),
        ("a,1,2\nb,2,3\nc,3,5\n", 6),
        ("a,1,2\nTotal,1,2\n", 1),
        ("a,30,100\n,30,100\n", 30),
        ("All Saints,9,10\nb,10,12\nAll,19,22\n", 19),
        ("cart total,9,10\nb,10,12\nTotal,19,22\n", 19),
        ("a,11,20\n,13,20\n,9,20\n", 33),
        ("a,1,2\nb,2,3\nc,4,9\nΣύνολο,7,14\n", 7),
        ("Σύνολο,7,14\na,1,2\nb,2,3\nc,4,9\n", 7),
        ("a,1,2\nb,2,3\nd,7,14\nc,4,9\n", 14),
        ("a,1,2\nb,2,3\nTotal: Campaigns,3,5\nTotal: Account,9,20\nTotal: Search,4,7\n", 3),
        ("a,1,2\nb,2,3\nTotal: Search,1,2\nTotal: Account,3,5\n", 3),
    ],
)
def test_first_or_last_row_is_dropped_only_if_total(tally_content, rows, successes):
    assert tally_content("g,s,n\n" + rows, successes="s", trials="n").counts[0, 0] == successes


@pytest.mark.parametrize(
    ("rows", "trials"),
    [
        ("a,1\nb,1\nc,0\nTotal,2\n", 3),
        ("a,1\nb,1\nc,0\n,2\n", 3),
        ("a,1\nb,0\nc,0\nTotal,1\n", 3),
        ("a,win\nb,loss\nc,win\nTotal,3\n", 3),
        ("a,1\nb,0\nc,0\n,1\n", 4),
        ("all,1\nb,0\nc,0\nall,1\n", 4),
        ("a,1\nb,2\nc,3\n,6\n", 4),
    ],
)
def test_sum_row_below_outcome_column_is_dropped(tally_content, rows, trials):
    assert tally_content("g,x\n" + rows, outcome="x").counts.sum() == trials


@pytest.mark.parametrize(
    "totals",
    [
        "Total,A,4,20\nTotal,B,6,20\n",
        "Subtotal,A,4,20\nSubtotal,B,6,20\nGrand total,,10,40\n",
        "1,All,3,20\n2,All,7,20\nAll,A,4,20\nAll,B,6,20\nAll,All,10,40\n",
    ],
)
def test_subtotals_are_dropped(tally_content, totals):
    result = tally_content(DAILY_TOTALS + totals, successes="s", trials="n", by="arm")
    assert result.counts.tolist() == [[4, 16], [6, 14]]
    assert "with totals of the other rows" in result.notes[0]


def test_inconsistent_subtotals_require_where(tally_content):
    table, options = (
        DAILY_TOTALS + "Total,A,5,21\nTotal,B,6,20\n",
        {"successes": "s", "trials": "n"},
    )
    with pytest.raises(InputError, match=r"row 6, where 'day' is 'Total'.*where"):
        tally_content(table, **options)
    assert tally_content(table, where={"day": "Total"}, **options).counts.tolist() == [[11, 30]]
    assert tally_content(table, where={"day": [1, 2, "Total"]}, **options).counts.sum() == 81


@pytest.mark.parametrize(
    "rows",
    [
        "x,All,5\nx,Some,2\ny,All,4\ny,None,9\n",
        "x,Poor,2\nx,Average,5\nx,Good,8\n,Good,5\n",
        "Total Recall,a,1\nAlien,a,9\nTotal Recall,b,1\nAlien,b,9\n",
    ],
)
def test_labels_resembling_totals_are_counted(tally_content, rows):
    assert tally_content("g,x,n\n" + rows, outcome="x", weight="n").counts.sum() == 20


@pytest.mark.parametrize(
    ("file_name", "options", "expected"),
    [
        ("total_one.csv", TOTALS, [30, 70]),
        ("one_campaign.csv", {"successes": "Clicks", "trials": "Impr."}, [40, 1960]),
        ("rollup.csv", TOTALS, [10, 30]),
        ("rollup.csv", {**TOTALS, "where": {"g": "A"}}, [7, 13]),
        ("total_allregions.csv", TOTALS, [75, 175]),
        ("total_avg.csv", TOTALS, [70, 130]),
        ("total_recall.csv", TOTALS, [890, 240]),
        ("total_recall.csv", {**TOTALS, "totals": "drop"}, [890, 240]),
        ("total_one.csv", {**TOTALS, "totals": "keep"}, [60, 140]),
        ("ga4_grand_total.csv", {"successes": "Conversions", "trials": "Sessions"}, [40, 960]),
        ("blank_party.csv", {"counts": "Red,Blue,Green"}, [600, 1000, 400]),
    ],
)
def test_exported_table_has_expected_counts(file_name, options, expected):
    assert tally(CASES / file_name, **options).counts.tolist() == [expected]


@pytest.mark.parametrize(
    ("file_name", "options", "row_number", "dropped_sum", "kept_sum"),
    [
        ("total_round.csv", TOTALS, 5, 250, 500),
        ("first_total_off_by_one.csv", {"outcome": "Status", "weight": "Views"}, 2, 1000, 2001),
        ("survey_all.csv", {"outcome": "answer", "weight": "n"}, 4, 50, 100),
    ],
)
def test_doubtful_row_requires_totals(file_name, options, row_number, dropped_sum, kept_sum):
    with pytest.raises(InputError, match=f'row {row_number},.*totals="drop".*totals="keep"'):
        tally(CASES / file_name, **options)
    assert tally(CASES / file_name, totals="drop", **options).counts.sum() == dropped_sum
    assert tally(CASES / file_name, totals="keep", **options).counts.sum() == kept_sum


def test_named_subtotals_require_where():
    path, options = CASES / "named_subtotals.csv", {"successes": "yes", "trials": "votes"}
    with pytest.raises(InputError, match=r"row 8,.*3 times.*where"):
        tally(path, **options)
    assert tally(path, where={"nr": "<10"}, **options).counts.tolist() == [[140, 260]]


def test_missing_marker_under_counts_is_not_zero(tally_content):
    result = tally_content("g,a,b\nx,1,\ny,#DIV/0!,5\nz,2,7\nw,,\n", counts="a,b")
    assert result.counts.tolist() == [[3, 7]]
    assert "Left out 2 rows with no count." in result.notes


def iter_formats(table, directory):
    """Yield `table` in each format and engine."""
    table.write_csv(directory / "table.csv")
    table.write_ndjson(directory / "table.jsonl")
    table.write_parquet(directory / "table.parquet")
    yield from (directory / f"table.{extension}" for extension in ("csv", "jsonl", "parquet"))
    yield from (table, table.to_pandas(), duckdb.from_arrow(table.to_arrow()))


@pytest.mark.parametrize(
    ("label", "where", "expected"),
    [("Σύνολο", {"g": "!=a"}, [71, 139]), (None, {"n": ">=90"}, [100, 200])],
)
def test_total_is_dropped_when_condition_excludes_details(label, where, expected, tmp_path):
    columns = {"g": [*"abcd", label], "s": [30, 50, 20, 1, 101], "n": [100, 110, 90, 10, 310]}
    for data in iter_formats(pl.DataFrame(columns), tmp_path):
        assert tally(data, where=where, **TOTALS).counts.tolist() == [expected], data


def test_fractional_average_is_dropped(tmp_path):
    columns = {"g": ["A", "B", "Total", "Average"], "s": [30.0, 41, 71, 35.5]}
    for data in iter_formats(pl.DataFrame(columns).with_columns(n=4 * pl.col("s")), tmp_path):
        assert tally(data, **TOTALS).counts.tolist() == [[71, 213]], data


@pytest.mark.parametrize("step", [1, -1])
def test_named_subtotals_without_grand_total_require_where(step, tmp_path):
    columns = {"g": [*"abNcdS"], "s": [30, 50, 80, 20, 40, 60], "n": [100, 110, 210, 90, 100, 190]}
    for data in iter_formats(pl.DataFrame(columns)[::step], tmp_path):
        with pytest.raises(InputError, match="totals under ordinary labels"):
            tally(data, **TOTALS)
        assert tally(data, where={"g": "!=N,S"}, **TOTALS).counts.tolist() == [[140, 260]]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([("a", 5, 10), (None, 5, 10)], TOTALS),
        ([("a", 5, 10), ("b", 0, 0), ("c", 0, 0), ("d", 5, 10)], TOTALS),
        ([("a", 1, 10), ("b", 2, 10), ("Σύνολο", 7, 30), ("c", 4, 10)], TOTALS),
        ([("a", 1, 30), ("b", 0, 20), (None, 1, 50)], {"outcome": "s", "weight": "n"}),
    ],
)
def test_possible_coincidence_is_error_in_every_format(rows, options, tmp_path):
    table = pl.DataFrame(rows, ["g", "s", "n"], orient="row")
    for data in iter_formats(table, tmp_path):
        with pytest.raises(InputError, match='totals="keep"'):
            tally(data, **options)
        assert tally(data, totals="keep", **options).counts.sum() == table["n"].sum()


def test_small_blank_subtotals_require_totals(tally_content):
    content = "g,k,s,n\na,x,0,3\na,y,0,2\na,,0,5\nb,x,2,3\nb,y,1,2\nb,,3,5\n"
    with pytest.raises(InputError, match="row 4, where 'k' is blank"):
        tally_content(content, **TOTALS)
    assert tally_content(content, totals="drop", **TOTALS).counts.tolist() == [[3, 7]]


def test_row_of_flags_is_never_a_total(tmp_path):
    table = pl.DataFrame({"g": [*"abcd"], "visit": [1, 0, 0, 1], "cart": [1, 0, 0, 1]})
    for data in iter_formats(table, tmp_path):
        assert tally(data, funnel="visit,cart").counts.tolist() == [[2, 0]], data


def test_total_is_found_when_last_count_column_has_ties(tmp_path):
    columns = {"g": [*"abcΣ"], "x": [1, 2, 3, 6], "y": [2, 1, 1, 4], "z": [0] * 4}
    for data in iter_formats(pl.DataFrame(columns), tmp_path):
        assert tally(data, counts="x,y,z").counts.tolist() == [[6, 4, 0]], data


@pytest.mark.parametrize("repeat_count", [1, 1000])
@pytest.mark.parametrize("label", ["Total", None])
def test_sum_of_measurements_is_dropped(label, repeat_count, tmp_path):
    values = [100, 400, 250] * repeat_count
    table = pl.DataFrame({"g": ["a"] * len(values) + [label], "ms": [*values, sum(values)]})
    for data in iter_formats(table, tmp_path):
        assert tally(data, outcome="ms").counts.tolist() == [[repeat_count] * 3], data
        counts = tally(data, outcome="ms", success=">300").counts.tolist()
        assert counts == [[repeat_count, 2 * repeat_count]], data


def test_named_totals_of_each_outcome_require_where(tmp_path):
    areas = {"Country": [100, 70], "East": [30, 45], "West": [50, 5], "Isles": [20, 20]}
    rows = [
        (area, *cell) for area, votes in areas.items() for cell in zip("AB", votes, strict=True)
    ]
    options = {"outcome": "party", "weight": "votes"}
    for data in iter_formats(
        pl.DataFrame(rows, ["area", "party", "votes"], orient="row"), tmp_path
    ):
        with pytest.raises(InputError, match=r"'Country'.*exactly 2 times"):
            tally(data, **options)
        assert tally(data, where={"area": "!=Country"}, **options).counts.tolist() == [[100, 70]]
        assert tally(data, by="area", **options).counts.sum() == 340


def add_totals(details, style):
    """Return `details`, whose keys are g and k, with total rows in the given style."""
    sums = pl.col("s", "n").sum()
    grand_total, subtotals = details.select(sums), details.group_by("g").agg(sums).sort("g")
    parts = {
        "none": [details],
        "last": [details, grand_total.with_columns(g=pl.lit("Grand total"))],
        "first": [grand_total.with_columns(g=pl.lit("Σύνολο"), k=pl.lit("Όλα")), details],
        "rollup": [details, subtotals, grand_total],
        "blank subtotals": [subtotals, details],
        "labeled subtotals": [details, subtotals.with_columns(k=pl.lit("Subtotal"))],
        "cube": [details, subtotals, details.group_by("k").agg(sums).sort("k"), grand_total],
    }[style]
    table = pl.concat(parts, how="diagonal").select(details.columns)
    return table.sort("g", "k", nulls_last=True) if style == "rollup" else table


@pytest.mark.parametrize("group_count", [3, 700])
@pytest.mark.parametrize(
    "style", ["none", "last", "first", "rollup", "blank subtotals", "labeled subtotals", "cube"]
)
def test_random_table_has_equal_counts_in_every_format(style, group_count, tmp_path):
    generator = np.random.default_rng([group_count, len(style)])
    trials = generator.integers(1, 500, 3 * group_count)
    details = pl.DataFrame(
        {
            "g": [f"g{index // 3}" for index in range(len(trials))],
            "k": ["x", "y", "z"] * group_count,
            "s": generator.binomial(trials, 0.3),
            "n": trials,
        }
    )
    expected = [[details["s"].sum(), trials.sum() - details["s"].sum()]]
    for data in iter_formats(add_totals(details, style), tmp_path):
        assert tally(data, **TOTALS).counts.tolist() == expected, data


@pytest.mark.parametrize("style", ["last", "first", "rollup"])
def test_totals_are_dropped_beyond_the_buffer(style, monkeypatch):
    monkeypatch.setattr(base, "BATCH_ROW_COUNT", 50)
    monkeypatch.setattr(total_rows, "_MAX_BUFFERED_ROWS", 100)
    keys = {"g": [f"g{index // 2}" for index in range(400)], "k": ["x", "y"] * 200}
    table = add_totals(pl.DataFrame(keys).with_columns(s=1, n=3), style)
    result = tally(table.with_columns(w=1).lazy(), where={"w": 1}, **TOTALS)
    assert result.counts.tolist() == [[400, 800]]


@pytest.mark.parametrize("row_count", [30, 3000])
@pytest.mark.parametrize("is_first", [False, True])
def test_total_of_outcome_log_is_dropped_in_every_format(row_count, is_first, tmp_path):
    details = pl.DataFrame({"id": [f"u{index}" for index in range(row_count)]})
    details = details.with_columns(x=pl.Series([1, 0, 0] * (row_count // 3)))
    parts = [details, pl.DataFrame({"id": "Total", "x": row_count // 3})]
    for data in iter_formats(pl.concat(parts[::-1] if is_first else parts), tmp_path):
        counts = tally(data, outcome="x").counts.tolist()
        assert counts == [[row_count // 3, 2 * row_count // 3]], data


def test_inexact_total_of_outcome_log_requires_totals(tally_content):
    content = "g,x\na,1\nb,1\nc,0\nTotal,67%\n"
    with pytest.raises(InputError, match="row 5, where 'g' is 'Total'"):
        tally_content(content, outcome="x")
    assert tally_content(content, outcome="x", totals="drop").counts.tolist() == [[2, 1]]


def test_outcome_log_is_read_once(monkeypatch):
    requests, iter_batches = [], base.PolarsSource.iter_batches

    def record_request(source, column_names, with_row_numbers):
        requests.append(list(column_names))
        return iter_batches(source, column_names, with_row_numbers)

    monkeypatch.setattr(base.PolarsSource, "iter_batches", record_request)
    tally(pl.LazyFrame({"id": range(3000), "x": [0, 1, 1] * 1000}), outcome="x")
    assert requests == [["x"]]


def test_sparse_label_column_is_not_taken_for_totals():
    generator = np.random.default_rng(0)
    for row_count in generator.integers(4, 40, 100):
        trials = generator.integers(50, 150, row_count)
        columns = {
            "day": range(row_count),
            "comment": [None if draw < 0.6 else "sale" for draw in generator.random(row_count)],
            "s": generator.binomial(trials, 0.3),
            "n": trials,
        }
        assert tally(pl.DataFrame(columns), **TOTALS).counts.sum() == trials.sum()
