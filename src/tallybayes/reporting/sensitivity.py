"""Prior sensitivity: how far the main result moves under alternative priors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from tallybayes.analyses.common.result import Decision, Result
from tallybayes.analyses.common.scores import format_score
from tallybayes.display.formatting import format_group_name, format_level, format_percent
from tallybayes.display.tables import DisplayColumn, TableRow, make_label_columns

_ALTERNATIVE_PRIORS = {
    "Weaker (Jeffreys): ½ of each": 0.5,
    "Flat: 1 of each": 1,
    "Stronger: 2 of each": 2,
}
_MAX_NEGLIGIBLE_SHIFT = 0.1  # As a fraction of the interval's width.


@dataclass(frozen=True)
class Sensitivity:
    """The estimate with the largest shift, in one table row for each prior."""

    table: pl.DataFrame
    columns: list[DisplayColumn]
    sentences: list[str]


def compute_sensitivity(
    result: Result, call: Callable[..., Result], has_scores: bool
) -> Sensitivity:
    """Repeat `call`, which computed `result`, with each alternative prior."""
    results = {"As on this page": result}
    results |= {name: call(prior=prior) for name, prior in _ALTERNATIVE_PRIORS.items()}
    keys = [*result.by, *["category"] * ("category" in result.table.columns)]
    # Sorting aligns the rows, since the order of a ranking depends on the prior.
    tables = [each.table.sort(keys) if keys else each.table for each in results.values()]
    means = np.array([table["mean"].to_numpy() for table in tables])
    shifts = np.abs(means - means[0]).max(axis=0)
    widths = (tables[0]["upper"] - tables[0]["lower"]).to_numpy()
    row_index = int(shifts.argmax())
    row_name = format_group_name(tables[0].row(row_index, named=True), keys)
    subject = (
        f"The estimate that moves most, for {row_name}," if shifts.size > 1 else "The estimate"
    )
    scale, unit = (1, "") if has_scores else (100, " percentage points")
    points = np.format_float_positional(scale * shifts[row_index], 2, fractional=False, trim="-")
    sentences = [
        f"{subject} moves by up to {points}{unit} under these priors.",
        "That is small beside the interval, so the choice of prior matters little."
        if (shifts <= _MAX_NEGLIGIBLE_SHIFT * widths).all()
        else "Where there is this little data, the choice of prior matters.",
    ]
    decisions = [
        each for each in results.values() if isinstance(each, Decision) and each.verdicts.height
    ]
    if decisions:
        is_stable = len({tuple(each.verdicts["verdict"]) for each in decisions}) == 1
        sentences.append("No verdict changes." if is_stable else "Some verdicts change too.")
    rows = pl.concat(table[row_index].select("mean", "lower", "upper") for table in tables)
    format_value = format_score if has_scores else format_percent

    def format_cells(row: TableRow, *names: str) -> str:
        return " to ".join(format_value(row[name], row["lower"], row["upper"]) for name in names)

    columns = [
        *make_label_columns(["prior"]),
        DisplayColumn("estimate", lambda row: format_cells(row, "mean")),
        DisplayColumn(
            f"{format_level(result.level)} interval",
            lambda row: format_cells(row, "lower", "upper"),
        ),
    ]
    return Sensitivity(rows.with_columns(prior=pl.Series(list(results))), columns, sentences)
