import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import tallybayes as tb

pytestmark = pytest.mark.usefixtures("disable_figures")


def parse_scorecard_rows(page):
    section = re.search('<section id="scorecard".*?</section>', page)[0]
    return ElementTree.fromstring(section).findall(".//tbody/tr")


def get_cell_texts(row):
    return ["".join(cell.itertext()) for cell in row]


def get_positions(row):
    """Return the x coordinates of 0, the lower bound and the upper bound."""
    zero, interval = row.findall(".//line")
    return [float(x.rstrip("%")) for x in (zero.get("x1"), interval.get("x1"), interval.get("x2"))]


def test_scorecard_draws_each_decision_interval_on_one_axis():
    rng = np.random.default_rng(5)
    rates = np.column_stack([np.full(30, 0.1), np.resize([0.07, 0.1, 0.13], 30)]).ravel()
    table = pl.DataFrame(
        {
            "test": np.arange(30).repeat(2),
            "arm": ["old", "new"] * 30,
            "s": rng.binomial(9000, rates),
        }
    ).with_columns(n=9000)
    page = tb.report(table, successes="s", trials="n", by="arm", within="test")
    rows, verdicts = parse_scorecard_rows(page), page.results["compare"].verdicts
    assert [get_cell_texts(row)[0] for row in rows] == [f"{n} / new" for n in range(30)]
    assert [get_cell_texts(row)[-1] for row in rows] == verdicts["decision"].to_list()
    assert set(verdicts["decision"]) == {"better", "worse", "undecided"}
    better, worse, undecided = (
        (verdicts["decision"] == name).sum() for name in ("better", "worse", "undecided")
    )
    counts = f"{better} better, {worse} worse and {undecided} undecided"
    assert page.opening_sentences == [f"30 comparisons with the baseline: {counts}."]
    positions = np.array(list(map(get_positions, rows)))
    bounds = verdicts.select("decision_lift_lower", "decision_lift_upper").to_numpy()
    scale = np.ptp(positions) / np.ptp(bounds)
    assert positions[:, 1:] - positions[:, :1] == pytest.approx(scale * bounds, abs=0.15)


def test_scorecard_gives_rates_lift_and_direction():
    (row,) = parse_scorecard_rows(tb.report("A=1000/10000 <B>=1500/10000", lower_is_better=True))
    label, rates, lift, _, decision = get_cell_texts(row)
    assert (label, rates, decision) == ("<B>", "10.00% → 15.00%", "worse")
    assert lift.startswith("+50% ")


@pytest.mark.parametrize("data", ["A=0/50 B=9/50", "A=0/5 B=0/5", "A=3/9 B=0/0", "A=5/5 B=5/5"])
def test_scorecard_stays_finite_on_extreme_counts(data):
    (row,) = parse_scorecard_rows(tb.report(data))
    assert not re.search("nan|inf", ElementTree.tostring(row, "unicode"))
