"""The HTML of a report: the opening, the scorecard, a section for each result, and the method."""

from collections.abc import Iterable
from importlib.metadata import version
from importlib.resources import files
from string import Template
lazy from html import escape

import numpy as np
import polars as pl

from tallybayes.analyses.common.verdicts import SplitVerdict
from tallybayes.analyses.compare.result import Comparison
from tallybayes.display.formatting import (
    escape_control_characters,
    format_count_with_noun,
    format_label,
    format_list,
)
from tallybayes.display.tables import DisplayColumn, compute_min_table_width, render_html_table
from tallybayes.notes import NoteKind
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.figures import render_figure_html
from tallybayes.reporting.opening import Opening
from tallybayes.reporting.scorecard import render_scorecard
from tallybayes.reporting.sections import SECTIONS
from tallybayes.reporting.sensitivity import compute_sensitivity

_MAX_EXPANDED_ROWS = 12
_MAX_NARROW_TABLE_WIDTH = 44  # The characters that fit on a 375-pixel screen.
_ORDERED_SECTIONS = ("changes", "track", "streaks")


def _escape_text(text: str) -> str:
    return escape(escape_control_characters(text))


def _render_elements(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{_escape_text(text)}</{tag}>" for text in texts)


def _render_table(table: pl.DataFrame, columns: list[DisplayColumn], max_rows: int) -> str:
    is_wide = compute_min_table_width(table, columns, max_rows) > _MAX_NARROW_TABLE_WIDTH
    markup = render_html_table(table, columns, max_rows, inline_styles=False)
    return f'<div class="table{" wide" * is_wide}" tabindex="0">{markup}</div>'


def _render_result_table(
    table: pl.DataFrame, columns: list[DisplayColumn], max_rows: int, can_collapse: bool
) -> str:
    markup = _render_table(table, columns, max_rows)
    if not can_collapse or table.height <= _MAX_EXPANDED_ROWS:
        return markup
    return f"<details><summary>Table of {table.height:,} rows</summary>{markup}</details>"


def _format_section_title(name: str, content: ReportContent) -> str:
    title = SECTIONS[name].title
    if name == "estimate" and not content.count_data.is_rate:
        title = "What is the score?" if content.has_values else "What are the shares?"
    return f"{title[:-1]}, {scope}?" if (scope := content.scopes.get(name)) else title


def _render_section(name: str, content: ReportContent, sentences: Iterable[str]) -> str:
    """Return a section. Beside a comparison, long tables and a repeated estimate are collapsed."""
    result, can_collapse = content.results[name], "compare" in content.results
    is_specific = name in content.requested_sections or name in content.scopes
    is_collapsed = can_collapse and name == "estimate" and not is_specific
    is_collapsed = is_collapsed and not content.data_options.get("period")
    tables = "".join(
        _render_result_table(
            table, columns, SECTIONS[name].max_rows, can_collapse and not is_collapsed
        )
        for table, columns in result.build_display_tables()
    )
    heading = f"<h2>{_format_section_title(name, content)}</h2>"
    body = f"{_render_elements('p', sentences)}{render_figure_html(result)}{tables}"
    if is_collapsed:
        body = f"<details><summary>Each group's estimate on its own</summary>{body}</details>"
    return f'<section id="{name}">{heading}{body}</section>\n'


def _render_sections(content: ReportContent, used_sentences: Iterable[str]) -> str:
    """Return the sections, without `used_sentences` or a sentence of an earlier section."""
    seen_sentences, sections = set(used_sentences), []
    for name, result in content.results.items():
        sentences = [s for s in result.build_summary().sentences if s not in seen_sentences]
        seen_sentences.update(sentences)
        sections.append(_render_section(name, content, sentences))
    return "".join(sections)


def _describe_counts(content: ReportContent) -> str:
    """Return what was counted, such as 'converted: 2,000 trials, by variant'."""
    if content.row_verb:
        return ""
    count_data = content.count_data
    metric_names = count_data.metric_names
    totals = count_data.counts.sum(axis=1)
    if count_data.has_metrics:
        totals = np.bincount(count_data.groups[:, 0].rle_id().to_numpy(), totals)
    else:
        totals = totals.sum(keepdims=True)
    text = format_count_with_noun(int(totals.max()), "trial")
    if len(totals) > 1:
        text = f"{'up to ' * bool(np.ptp(totals))}{text} each"
    if metric_names:
        text = f"{format_list(map(format_label, metric_names))}: {text}"
    group_columns = format_list(map(format_label, (*content.within, *content.by)))
    return f"{text}, by {group_columns}" if group_columns else text


def _describe_loading(content: ReportContent) -> list[str]:
    sentences = [note.text for note in content.typed_notes]
    if file_names := _format_file_names(content, 5):
        sentences.insert(0, f"The data is from {file_names}.")
    if all(note.kind is not NoteKind.DROPPED_ROWS for note in content.typed_notes):
        sentences.append("No row was left out.")
    if not content.results.keys().isdisjoint(_ORDERED_SECTIONS):
        time_column = content.time_column
        order = format_label(time_column) if time_column else "the rows, as no time was given"
        sentences.append(f"The trials are in the order of {order}.")
    return sentences


def _format_file_names(content: ReportContent, max_count: int) -> str:
    paths = content.results[content.main_name].sources
    return format_list((format_label(path.name) for path in paths), max_count)


def _render_prior(content: ReportContent, prior_sentence: str | None) -> str:
    """Return the main result's prior and, if it is a count for each category, its influence."""
    if prior_sentence is None:
        return ""
    text = f"A prior is what is assumed before the data is seen. {prior_sentence}"
    markup = f"<h3>The prior</h3>{_render_elements('p', [text])}"
    if content.row_verb:
        return markup
    name = content.main_name
    sensitivity = compute_sensitivity(
        content.results[name], content.calls[name], "scores" in content.options
    )
    return (
        f"{markup}<h3>How much the answer moves under other priors</h3>"
        + _render_elements("p", [" ".join(sensitivity.sentences)])
        + _render_table(sensitivity.table, sensitivity.columns, sensitivity.table.height)
    )


def render_page(content: ReportContent, opening: Opening, title: str | None, command: str) -> str:
    """Return the whole page, with all text from the user escaped."""
    prior_sentence = content.results[content.main_name].build_summary().prior
    comparison = content.results.get("compare")
    template_directory = files(__package__) / "templates"
    return Template((template_directory / "page.html").read_text("utf-8")).substitute(
        style=(template_directory / "page.css").read_text("utf-8"),
        title=_escape_text(
            str(title or f"What {_format_file_names(content, 2) or 'the data'} says")
        ),
        overview=_escape_text(_describe_counts(content)),
        answer_class="alert" if SplitVerdict.MISMATCH in content.list_findings() else "",
        answer=_render_elements("p", opening.sentences),
        scorecard=render_scorecard(comparison) if isinstance(comparison, Comparison) else "",
        sections=_render_sections(content, [*opening.source_sentences, prior_sentence or ""]),
        loading=_render_elements("li", _describe_loading(content)),
        prior=_render_prior(content, prior_sentence),
        command=_escape_text(command),
        version=version("tallybayes"),
    )
