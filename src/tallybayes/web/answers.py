"""A verb's return value, as the parts of the page and as downloads."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from tallybayes.analyses.common.result import Result, Summary
from tallybayes.data.tally import Tally
from tallybayes.display.figures import render_figure
from tallybayes.display.tables import make_value_column, render_html_table
from tallybayes.output import save_table
from tallybayes.reporting import Report
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.opening import build_opening
from tallybayes.web.prior_plot import PriorPlot, build_prior_plot

_FIGURE_DPI = 130
_MAX_TABLE_ROWS = 40
_LISTED_OUTCOME_COUNT = 20


@dataclass(frozen=True)
class Answer:
    """What the page shows of a return value."""

    summary: Summary
    table_markups: list[str]
    notes: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    kind: str = ""
    figure_url: str = ""
    download_names: tuple[str, ...] = ("table.csv", "table.xlsx")
    prior_plot: PriorPlot | None = None


def build_answer(value: Any, kind: str | None) -> Answer:
    """Return the answer for a `Result`, `ReportContent`, `Tally` or array of outcomes."""
    render_table = partial(render_html_table, max_rows=_MAX_TABLE_ROWS, inline_styles=False)
    if isinstance(value, ReportContent):
        answer = build_answer(next(iter(value.results.values())), kind)
        summary = Summary.from_sentences(build_opening(value).sentences)
        notes = tuple(note.text for note in value.typed_notes)
        return replace(answer, summary=summary, notes=notes, download_names=())
    if isinstance(value, Tally):
        summary = Summary(f"Counted {value.counts.sum():,} trials.")
        return Answer(summary, [render_table(*value.build_display_table())], value.notes)
    if not isinstance(value, Result):
        counts = _to_outcome_table(value)["outcome"].value_counts().sort("outcome")
        first_outcomes = ", ".join(map(str, value[:_LISTED_OUTCOME_COUNT]))
        details = (f"They begin {first_outcomes}. The table downloads have them all.",)
        summary = Summary(f"Simulated {len(value):,} outcomes.", details if len(value) else ())
        return Answer(summary, [render_table(counts, list(map(make_value_column, counts.columns)))])
    kind = _choose_kind(value, kind)
    draw_axes, png = partial(value.draw_plot, kind=kind), BytesIO()
    render_figure(draw_axes, value.get_figure_size(kind), png, "png", _FIGURE_DPI)
    return Answer(
        value.build_summary(),
        [render_table(*table) for table in value.build_display_tables()],
        value.notes,
        value.kinds,
        kind,
        f"data:image/png;base64,{b64encode(png.getvalue()).decode()}",
        ("table.csv", "table.xlsx", "figure.png", "figure.svg"),
        build_prior_plot(value),
    )


def render_download(value: Any, file_name: str, query: Mapping[str, str]) -> bytes:
    """Return the content of `file_name`, one of `Answer.download_names`, as the verb saves it."""
    with TemporaryDirectory(prefix="tallybayes-") as directory:
        path = Path(directory, file_name)
        if not isinstance(value, Result | Tally | Report):
            save_table(_to_outcome_table(value), path)
        elif isinstance(value, Result) and path.stem == "figure":
            value.save_plot(path, _choose_kind(value, query.get("kind")))
        else:
            value.save(path)
        return path.read_bytes()


def _choose_kind(result: Result, kind: str | None) -> str:
    """Return `kind`, or the default if a change of inputs has made it inapplicable."""
    return kind if kind in result.kinds else result.kinds[0]


def _to_outcome_table(outcomes: Any) -> pl.DataFrame:
    return pl.DataFrame({"outcome": outcomes})
