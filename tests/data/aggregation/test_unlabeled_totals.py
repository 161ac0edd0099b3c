"""Totals that only their counts reveal, in a table with one count column or two detail rows."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from tallybayes import InputError, tally

OPTIONS = {"outcome": "x", "weight": "n"}


def build_table(counts):
    return pl.DataFrame({"x": [f"label {index}" for index in range(len(counts))], "n": counts})


def classify_table(counts):
    try:
        result = tally(build_table(counts), **OPTIONS)
    except InputError:
        return "error"
    return "counted" if result.counts.sum() == sum(counts) else "dropped"


@pytest.mark.parametrize(
    ("counts", "row_number"),
    [([512, 305, 283, 134, 1234], 5), ([51_234, 21_034, 17_905, 12_295], 1)],
)
def test_decisive_sum_is_dropped(load_into_engine, counts, row_number):
    for source in {"data": build_table(counts)}, load_into_engine(build_table(counts)):
        result = tally(**source, **OPTIONS)
        assert result.counts.sum() == max(counts)
        assert any(note.startswith(f"Left out row {row_number} ") for note in result.notes)
        assert tally(**source, **OPTIONS, totals="keep").counts.sum() == sum(counts)


@pytest.mark.parametrize(
    "counts",
    [[41, 30, 12, 83], [6123, 3881, 10_004], [5000, 1667, 1667, 1666], [412, 305, 283, 1000]],
    ids=["small", "two details", "designed half", "round"],
)
def test_ambiguous_sum_requires_totals(counts):
    table = build_table(counts)
    with pytest.raises(InputError, match=f"exact sum of the other {len(counts) - 1} rows"):
        tally(table, **OPTIONS)
    assert tally(table, **OPTIONS, totals="drop").counts.sum() == max(counts)
    assert tally(table, **OPTIONS, totals="keep").counts.sum() == sum(counts)


@pytest.mark.parametrize("counts", [[5, 3, 2], [5, 3, 2, 10], [50, 30, 15, 5], [100, 200, 300]])
def test_probable_coincidence_is_counted_with_note(load_into_engine, counts):
    for source in {"data": build_table(counts)}, load_into_engine(build_table(counts)):
        result = tally(**source, **OPTIONS)
        assert result.counts.sum() == sum(counts)
        assert any("although it is the sum" in note for note in result.notes)
        assert tally(**source, **OPTIONS, totals="drop").counts.sum() == max(counts)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"x": ["win", "loss", "win", "loss"]}, OPTIONS),
        ({"x": ["a", "b", "c", "d"]}, OPTIONS | {"where": {"x": "a,b,c,d"}}),
        ({"category": ["a", "b", "c", "d"]}, {}),
    ],
    ids=["repeated outcome", "listed outcome", "saved tally"],
)
def test_sum_with_ordinary_outcome_is_counted(columns, options):
    counts = {"n" if options else "count": [21_034, 12_295, 17_905, 51_234]}
    assert tally(columns | counts, **options).counts.sum() == 2 * 51_234


def test_rating_that_equals_the_sum_is_not_dropped():
    with pytest.raises(InputError, match="where 'x' is '5'"):
        tally({"x": [1, 2, 3, 4, 5], "n": [1003, 2011, 5002, 12_001, 20_017]}, **OPTIONS)


def test_sum_of_two_rows_of_trials_requires_totals():
    columns = {"g": ["A", "B", "Σύνολο"], "s": [31, 45, 76], "n": [100, 120, 220]}
    with pytest.raises(InputError, match=r"row 3, where 'g' is 'Σύνολο'.*other 2 rows"):
        tally(columns, successes="s", trials="n")


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([512, 305, 1234, 283, 134], "row 3,.*exactly 2 times"),
        ([1234, 817, 512, 305, 417, 283, 134], "row 1,.*exactly 3 times"),
        ([512, 305, 817, 283, 134, 417], "row 3,.*exact sums of their adjacent rows"),
    ],
)
def test_inner_totals_require_where(load_into_engine, counts, message):
    for source in {"data": build_table(counts)}, load_into_engine(build_table(counts)):
        with pytest.raises(InputError, match=message):
            tally(**source, **OPTIONS)


def generate_counts(generator):
    """Return 3 to 12 counts of any scale and skew, sorted in half of the tables."""
    shares = generator.lognormal(0, generator.uniform(0.3, 2), generator.integers(3, 13))
    counts = 1 + generator.poisson(10 ** generator.uniform(1, 5) * shares / shares.sum())
    counts *= generator.choice([1, 1, 1, 10])
    return [counts, counts, np.sort(counts), -np.sort(-counts)][generator.integers(4)].tolist()


def test_random_table_seldom_loses_a_row():
    generator, table_count = np.random.default_rng(1), 40_000
    tables = (generate_counts(generator) for _ in range(table_count))
    # No other table can lose a row.
    results = Counter(classify_table(t) for t in tables if sum(t) in (2 * t[0], 2 * t[-1]))
    assert results["counted"] > 100
    assert results["dropped"] <= 1e-4 * table_count
    assert results["error"] <= 2e-3 * table_count
