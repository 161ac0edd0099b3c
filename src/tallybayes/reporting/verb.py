"""The `report` verb and its result."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack
lazy from html import escape

from tallybayes import output
from tallybayes.analyses.common.direction import DirectionArgument
from tallybayes.analyses.common.multiple_testing import Correction
from tallybayes.analyses.common.priors import Prior
from tallybayes.analyses.common.result import Result
from tallybayes.analyses.common.scores import ScoresArgument
from tallybayes.analyses.compare.split import SplitArgument
from tallybayes.data.options import DataInput, DataOptions, Label
from tallybayes.display.tables import wrap_sentences
from tallybayes.errors import InputError
from tallybayes.reporting.command_line import format_rerun_command
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.html import render_page
from tallybayes.reporting.loading import open_content
from tallybayes.reporting.opening import build_opening
from tallybayes.reporting.sections import compute_sections
from tallybayes.typing import ColumnName, ColumnNames
from tallybayes.validation import compute_tail_probability


class Report(str):
    """A self-contained HTML page. The string is the page's source."""

    results: dict[str, Result]
    """The result of each verb on the page, by the verb's name."""
    notes: tuple[str, ...]
    """How the data was read, and which rows were dropped."""
    opening_sentences: list[str]
    """The findings that the page starts with."""
    _findings: set[str]

    def list_findings(self) -> set[str]:
        """Return the verdicts and decisions on the page, and `mismatch` if the split fails.

        `undecided` counts only in the first section and in those that an option asked for.
        """
        return set(self._findings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the page atomically. `path` must end in .html or .htm."""
        validate_report_path(path)
        output.write_atomically(
            path,
            lambda temporary_path: temporary_path.write_bytes(self.encode()),
            next(iter(self.results.values())).sources,
        )

    def to_text(self) -> str:
        """Return the sentences that open the page."""
        return wrap_sentences(self.opening_sentences)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        # An iframe isolates the page's CSS from the notebook.
        css = "width:100%;height:48rem;border:0"
        return f'<div><iframe title="Report" style="{css}" srcdoc="{escape(self)}"></iframe></div>'


def validate_report_path(path: str | os.PathLike[str]) -> None:
    """Raise `InputError` unless `path` has an HTML extension."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot save a report as {path}. The path must end in .html.")


def report(
    data: DataInput,
    *,
    title: str | None = None,
    baseline: Label | None = None,
    split: SplitArgument = None,
    lower_is_better: DirectionArgument = False,
    margin: float | None = None,
    horizon: int | None = None,
    final: bool = False,
    cluster: ColumnName | Literal[False] | None = None,
    strata: ColumnNames = None,
    pair: ColumnNames = None,
    within: ColumnNames = None,
    reduce: str = "mean",
    scores: ScoresArgument = None,
    correction: Correction = "fdr",
    sides: int | None = None,
    expected: float | Sequence[float] | Mapping[Label, float] | None = None,
    tolerance: float | None = None,
    threshold: float | None = None,
    future: int | None = None,
    players: ColumnNames = None,
    points: ColumnNames = None,
    wins: ColumnNames = None,
    advantage: bool = False,
    half_life: float | None = None,
    actual: ColumnName | None = None,
    predicted: ColumnName | None = None,
    include: str | Sequence[str] | None = None,
    prior: Prior = None,
    level: float = 0.95,
    **options: Unpack[DataOptions],
) -> Report:
    """What does this data say? One page to pass on.

    Example: tallybayes report games.csv --outcome result --output report.html

    The page holds the analyses that suit the data, and needs no network. Each option goes to every
    verb that has it.

    Args:
        title: The page's heading. Default: the name of the file.
        baseline: The group that the others are compared with.
        split: The intended allocation, such as 1:1 or control=90,treatment=10. A mismatch leads.
        lower_is_better: Whether a lower value is better, or the metrics for which it is.
        margin: A difference too small to matter.
        horizon: The planned trials per group. The first look at or past it is the last.
        final: This is the only look at the data.
        cluster: Column that identifies units with several trials, such as users. Default: a column
            named as a unit, such as user_id, if its values repeat.
        strata: Columns to stratify the comparison by.
        pair: Column that identifies the items that all groups share.
        within: Columns that partition the data into separate comparisons, such as experiments.
        reduce: How a cluster's or an item's rows become one value: mean, any, all, pass@5, pass^3.
        scores: The value of each category: true for numeric labels, nps, a list or a mapping.
        correction: With fdr, each verb controls the false discovery rate over its tests. With none,
            each test is judged alone.
        sides: For fair: the number of faces.
        expected: For fair: the proportions of the outcomes to test against.
        tolerance: For fair: the largest relative deviation that is fair.
        threshold: For estimate: adds the verdict above, below or undecided for this rate.
        future: Adds a forecast of this many trials.
        players: For ratings: the two columns that name the players.
        points: For ratings: the two columns with each player's goals or points.
        wins: For ratings: the two columns with each player's total wins against the other.
        advantage: For ratings: fits the edge of the first player.
        half_life: For ratings or track: the games or steps after which one has half its weight.
        actual: For confusion: the column of true classes.
        predicted: For confusion: the column of predicted classes.
        include: Verbs whose sections to add, such as changes,track for the order of the rows.
        prior: The prior of every verb. Default: each verb's own.
        level: The probability of each interval.
    """
    arguments = _select_given_arguments(locals())
    content = compute_report_content(data, **arguments | {"level": level}, **options)
    opening = build_opening(content)
    command = format_rerun_command(data, {**options, **arguments})
    page = Report(render_page(content, opening, title, command))
    page.results, page.notes = content.results, tuple(note.text for note in content.typed_notes)
    page.opening_sentences, page._findings = opening.sentences, content.list_findings()
    return page


def compute_report_content(data: DataInput, **keywords: Any) -> ReportContent:
    """Return the results of `report(data, **keywords)`, without its figures and its HTML."""
    defaults = report.__kwdefaults__ or {}
    data_options: Any = {name: value for name, value in keywords.items() if name not in defaults}
    keywords = defaults | keywords
    compute_tail_probability(keywords["level"])
    arguments = _select_given_arguments(keywords)
    verb_options = {k: v for k, v in arguments.items() if k not in ("title", "include")}
    with open_content(data, verb_options, data_options, keywords["include"]) as content:
        compute_sections(content)
    return content


def _select_given_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments of `report` that are neither None nor their defaults."""
    return {
        name: value
        for name, default in (report.__kwdefaults__ or {}).items()
        if (value := arguments[name]) is not None
        and not (name == "scores" and value is False)
        and not (type(value) is type(default) and value == default)
    }
