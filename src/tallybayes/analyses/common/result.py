"""Base classes of verb results: text, HTML and JSON rendering, plotting and saving."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self
lazy from html import escape

import polars as pl
lazy from matplotlib.axes import Axes

from tallybayes.display.figures import DEFAULT_FIGURE_SIZE, FigureSize, draw_figure, save_figure
from tallybayes.display.formatting import format_level
from tallybayes.display.tables import (
    DisplayColumn,
    make_interval_column,
    render_html_table,
    render_text_table,
    wrap_sentences,
)
from tallybayes.notes import Note
from tallybayes.output import save_table
from tallybayes.output.text import format_json
from tallybayes.validation import validate_choice
lazy from tallybayes.data.model.counts import CountData


@dataclass(frozen=True)
class Summary:
    """The plain-language sentences of a result.

    Attributes:
        headline: The main finding.
        details: Supporting sentences, in decreasing order of importance.
        prior: The sentence that names the prior, or None if the result does not depend on one.
    """

    headline: str
    details: tuple[str, ...] = ()
    prior: str | None = None

    @classmethod
    def from_sentences(cls, sentences: Iterable[str], prior: str | None = None) -> Self:
        """Create a summary with the first of `sentences` as headline and the others as details."""
        headline, *details = sentences
        return cls(headline, tuple(details), prior)

    @property
    def sentences(self) -> list[str]:
        """All sentences in display order: headline, details, prior."""
        return [self.headline, *self.details, *([] if self.prior is None else [self.prior])]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(ABC):
    """The result of a verb: a table, a summary and plots.

    A subclass implements `build_summary`, `build_display_columns`, `draw_plot` and `kinds`.
    They run only on demand, so that they add nothing to the cost of the verb.

    Attributes:
        table: The unrounded statistics.
        by: The names of the group columns, which come first in `table`.
        level: The probability of each credible interval.
        typed_notes: How the input was parsed, and which rows were dropped.
        sources: The input files, which `save` and `save_plot` never overwrite.
    """

    table: pl.DataFrame
    by: tuple[str, ...] = ()
    level: float
    typed_notes: tuple[Note, ...] = ()
    sources: tuple[Path, ...] = ()

    @abstractmethod
    def build_summary(self) -> Summary:
        """Return the findings in plain language."""

    @abstractmethod
    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the columns of the printed table."""

    @abstractmethod
    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw the plot `kind`, one of `kinds`, on axes that are already styled."""

    @property
    @abstractmethod
    def kinds(self) -> tuple[str, ...]:
        """The valid values of `kind` for `plot` and `save_plot`. The first is the default."""

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return the width and height, in inches, of the figure for the plot `kind`."""
        return DEFAULT_FIGURE_SIZE

    def build_json_fields(self) -> dict[str, Any]:
        """Return the verb-specific fields of `to_json`: scalars, arrays or data frames."""
        return {}

    def list_findings(self) -> set[str]:
        """Return the members of `verdicts.FINDINGS` that occur in this result."""
        return set()

    def make_interval_column(self, kind: str = "interval") -> DisplayColumn:
        """Return the display column for `lower` and `upper`, with a header such as '95% HDI'."""
        return make_interval_column(f"{format_level(self.level)} {kind}")

    def build_display_tables(self) -> list[tuple[pl.DataFrame, list[DisplayColumn]]]:
        """Return each table to print, with its display columns."""
        return [(self.table, self.build_display_columns())]

    @property
    def notes(self) -> tuple[str, ...]:
        """The text of each note: how the input was parsed, and which rows were dropped."""
        return tuple(note.text for note in self.typed_notes)

    @property
    def summary(self) -> str:
        """The findings in plain language, as one paragraph."""
        return " ".join(self.build_summary().sentences)

    def _resolve_kind(self, kind: str | None) -> str:
        return self.kinds[0] if kind is None else validate_choice("kind", kind, self.kinds)

    def plot(self, kind: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw the plot `kind` on `ax`, or on a new pyplot figure, and return the axes."""
        kind = self._resolve_kind(kind)
        return draw_figure(partial(self.draw_plot, kind=kind), ax, self.get_figure_size(kind))

    def save_plot(self, path: str | os.PathLike[str], kind: str | None = None) -> None:
        """Save the plot `kind` as PNG, SVG or PDF, according to the extension of `path`."""
        kind = self._resolve_kind(kind)
        plot_function = partial(self.draw_plot, kind=kind)
        save_figure(plot_function, self.get_figure_size(kind), path, self.sources)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save `table` as CSV, Parquet, JSON or xlsx, according to the extension of `path`."""
        save_table(self.table, path, self.sources)

    def to_json(self) -> str:
        """Return the table, summary, notes and verb-specific fields as JSON. NaN becomes null."""
        fields = {"table": self.table, "verdicts": [], "summary": self.summary, "notes": self.notes}
        return format_json(fields | {"level": self.level, **self.build_json_fields()})

    def _render_text_blocks(self) -> list[str]:
        """Return the blocks of `to_text` that precede the summary."""
        return [render_text_table(*table) for table in self.build_display_tables()]

    def to_text(self) -> str:
        """Return the tables and the summary, 80 columns wide, without the notes."""
        summary_text = wrap_sentences(self.build_summary().sentences)
        return "\n\n".join([*self._render_text_blocks(), summary_text])

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.to_text(), wrap_sentences(self.notes)]))

    def _repr_html_(self) -> str:
        tables = "".join(render_html_table(*table) for table in self.build_display_tables())
        notes = escape(" ".join(self.notes))
        return f"<div>{tables}<p>{escape(self.summary)}</p><p><small>{notes}</small></p></div>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Decision(Result):
    """A result with verdicts.

    Attributes:
        verdicts: One row per hypothesis test: its key columns, then `bayes_factor`,
            `log_bayes_factor` and `verdict`.
    """

    verdicts: pl.DataFrame

    @property
    def verdict(self) -> str | None:
        """The verdict if `verdicts` has exactly one row, otherwise None."""
        return self.verdicts["verdict"][0] if self.verdicts.height == 1 else None

    def list_findings(self) -> set[str]:
        """Return the distinct verdicts."""
        return set(self.verdicts["verdict"].unique())

    def build_json_fields(self) -> dict[str, Any]:
        """Return `verdicts` and `verdict`."""
        return {"verdicts": self.verdicts, "verdict": self.verdict}


def build_base_fields(count_data: CountData, level: float) -> dict[str, Any]:
    """Return the `Result` constructor arguments `level`, `typed_notes` and `sources`."""
    return {
        "level": float(level),
        "typed_notes": count_data.typed_notes,
        "sources": count_data.source_paths,
    }
