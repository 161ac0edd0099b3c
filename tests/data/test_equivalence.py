"""Random tables, with and without total rows, give equal counts from every format and engine."""

import gzip
from collections import Counter

import numpy as np
import polars as pl
import pytest

from tallybayes import tally

FRAME_CONVERTERS = {
    "polars": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "pandas": pl.DataFrame.to_pandas,
    "objects": lambda frame: frame.to_pandas().astype(object),
    "arrow": pl.DataFrame.to_arrow,
    "mapping": lambda frame: frame.to_dict(as_series=False),
}
FILE_WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "txt": lambda frame, path: frame.write_csv(path, separator=" ", null_value='""'),
    "gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "xlsx": pl.DataFrame.write_excel,
}
GROUPS = ["a", "b c", "007", "7", "NA", "é,", "Total Recall"]
COUNT_LAYOUTS = [
    {"successes": "win", "trials": "n"},
    {"successes": "win", "failures": "loss"},
    {"counts": ["loss", "win"]},
]
TOTAL_STYLES = ["none", "last", "first", "blank", "unknown_label", "subtotals", "rollup"]


def generate_count_table(rng, total_style, items_per_group):
    """Return a table with total rows in `total_style`, and {group: [wins, losses]}."""
    grand_label = {"blank": None, "rollup": None, "unknown_label": "Yhteensä"}.get(
        total_style, "Total"
    )
    rows, expected = [], {}

    def make_row(group, item, counts):
        return group, item, int(counts[0]), int(counts[1]), int(sum(counts))

    for group in map(str, rng.choice(GROUPS, rng.integers(3, 6), replace=False)):
        counts = rng.integers(1, 500, (items_per_group, 2))
        rows += [make_row(group, f"item {index}", pair) for index, pair in enumerate(counts)]
        expected[group] = counts.sum(axis=0).tolist()
        if total_style in ("subtotals", "rollup"):
            rows.append(make_row(group, grand_label, expected[group]))
    if total_style != "none":
        grand_total = make_row(grand_label, None, np.sum(list(expected.values()), axis=0))
        rows.insert(0 if total_style == "first" else len(rows), grand_total)
    return pl.DataFrame(rows, ["g", "product", "win", "loss", "n"], orient="row"), expected


def iter_event_layouts(rng):
    """Yield a random event log in each table layout, with its options and expected counts."""
    groups = [*GROUPS, None]
    rows = [
        (groups[rng.integers(len(groups))], ["win", "loss"][rng.integers(2)])
        for _ in range(rng.integers(1, 60))
    ]
    row_counts = Counter(rows)
    expected = {group: [row_counts[group, "win"], row_counts[group, "loss"]] for group, _ in rows}
    events = pl.DataFrame(rows, schema={"g": str, "x": str}, orient="row")
    yield events, {"outcome": "x"}, expected
    # Counts this small may equal a sum of the others by chance.
    weighted = events.group_by("g", "x").agg(n=pl.len().cast(pl.Int64)).sort("g", "x")
    yield weighted, {"outcome": "x", "weight": "n", "totals": "keep"}, expected
    sums = {label: (pl.col("x") == label).sum() for label in ("win", "loss")}
    wide = events.group_by("g").agg(n=pl.len(), **sums).sort("g").cast({pl.UInt32: pl.Int64})
    yield wide, COUNT_LAYOUTS[rng.integers(3)] | {"totals": "keep"}, expected


def iter_tables(seed):
    """Yield (table, options, expected counts by group)."""
    rng = np.random.default_rng(seed)
    yield from iter_event_layouts(rng)
    for total_style in TOTAL_STYLES:
        # An engine examines its 1,000 largest rows for totals, so the last seed exceeds that.
        items_per_group = 400 if seed == SEEDS[-1] else rng.integers(2, 6)
        frame, expected = generate_count_table(rng, total_style, items_per_group)
        yield frame, COUNT_LAYOUTS[rng.integers(3)], expected


SEEDS = range(3)


def assert_counts(result, expected):
    assert result.is_rate
    assert dict(zip(result.groups["g"], result.counts.tolist(), strict=True)) == expected


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("library", FRAME_CONVERTERS)
def test_frames_give_expected_counts(library, seed):
    for frame, options, expected in iter_tables(seed):
        assert_counts(tally(FRAME_CONVERTERS[library](frame), by="g", **options), expected)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("extension", FILE_WRITERS)
def test_files_give_expected_counts(tmp_path, extension, seed):
    for frame, options, expected in iter_tables(seed):
        FILE_WRITERS[extension](frame, path := tmp_path / f"table.{extension}")
        assert_counts(tally(path, by="g", **options), expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_engines_give_expected_counts(load_into_engine, seed):
    for frame, options, expected in iter_tables(seed):
        assert_counts(tally(by="g", **options, **load_into_engine(frame)), expected)
