"""Rendering of data frames as text tables, HTML tables and sparklines, and text wrapping."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
lazy from html import escape

import polars as pl
from rich.cells import cell_len, set_cell_size

from tallybayes.display.formatting import (
    escape_control_characters,
    format_label,
    format_number,
    format_percent,
    format_percent_interval,
)

TEXT_WIDTH = 80
MAX_DISPLAY_ROWS = 60  # Thirty experiments of two arms are displayed without truncation.
_MAX_EDGE_ROWS = 10  # The rows of a truncated table's head, and those of its tail.
_SPARKLINE_LABEL_WIDTH = 12
_MAX_SPARKLINE_BARS = 36

type TableRow = dict[str, Any]


@dataclass(frozen=True)
class DisplayColumn:
    """The header and cell formatter of a displayed column.

    If a text table is too wide, columns with `is_optional` are dropped from right to left.
    """

    header: str
    format_cell: Callable[[TableRow], str]
    is_label: bool = False
    is_optional: bool = False


def make_label_columns(names: Iterable[str], null_label: str | None = None) -> list[DisplayColumn]:
    """Return columns of labels or timestamps. Nulls are displayed as `null_label`."""

    def make_column(name: str) -> DisplayColumn:
        def format_cell(row: TableRow) -> str:
            return format_label(null_label if row[name] is None else row[name])

        return DisplayColumn(format_label(name), format_cell, is_label=True)

    return [make_column(name) for name in names]


def make_value_column(
    name: str,
    format_value: Callable[[Any], str] = format_number,
    header: str | None = None,
    is_optional: bool = False,
) -> DisplayColumn:
    """Return a column that applies `format_value` to the frame's column `name`."""
    return DisplayColumn(
        header or name, lambda row: format_value(row[name]), is_optional=is_optional
    )


def make_rate_column(
    name: str, header: str | None = None, is_optional: bool = False
) -> DisplayColumn:
    """Return a column of rates, with the precision that each row's `lower` and `upper` support."""
    return DisplayColumn(
        header or name,
        lambda row: format_percent(row[name], row["lower"], row["upper"]),
        is_optional=is_optional,
    )


def make_interval_column(header: str, lower: str = "lower", upper: str = "upper") -> DisplayColumn:
    """Return a column of rate intervals, from the bound columns named `lower` and `upper`."""
    return DisplayColumn(header, lambda row: format_percent_interval(row[lower], row[upper]))


def make_count_interval_column(header: str, lower: str, upper: str) -> DisplayColumn:
    """Return a column of count intervals, from the bound columns named `lower` and `upper`."""
    return DisplayColumn(
        header,
        lambda row: f"{format_number(row[lower])} to {format_number(row[upper])}",
    )


def _format_cells(
    table: pl.DataFrame, columns: Sequence[DisplayColumn], max_rows: int
) -> list[list[str]]:
    """Return each column's header and cells. Above `max_rows`, only the head and tail are kept."""
    edge_row_count = min(max_rows // 2 - 2, _MAX_EDGE_ROWS)
    rows: list[TableRow | None]  # None marks the omitted rows.
    if table.height <= max_rows:
        rows = [*table.to_dicts()]
    else:
        head, tail = table.head(edge_row_count), table.tail(edge_row_count)
        rows = [*head.to_dicts(), None, *tail.to_dicts()]
    return [
        [column.header, *("…" if row is None else column.format_cell(row) for row in rows)]
        for column in columns
    ]


def _build_truncation_caption(table: pl.DataFrame, max_rows: int) -> list[str]:
    return (
        [f"({table.height:,} rows, cut to the first and last)"] if table.height > max_rows else []
    )


def _elide_cell(cell: str, width: int, prefix_width: int) -> str:
    if cell_len(cell) <= width:
        return cell
    suffix = set_cell_size(cell[::-1], width - prefix_width - 1)[::-1]
    return f"{set_cell_size(cell, prefix_width)}…{suffix}"


def _fit_cells_to_width(cells: Sequence[str], width: int, align_left: bool) -> list[str]:
    """Pad or elide cells to `width`, at the position that keeps the most cells distinct."""
    if max(map(cell_len, cells)) > width:
        prefix_widths = sorted(range(width), key=lambda prefix_width: abs(2 * prefix_width - width))
        candidates = (
            [_elide_cell(cell, width, prefix_width) for cell in cells]
            for prefix_width in prefix_widths
        )
        cells = max(candidates, key=lambda candidate: len(set(candidate)))
    padded = ((cell, " " * (width - cell_len(cell))) for cell in cells)
    return [cell + padding if align_left else padding + cell for cell, padding in padded]


def _join_columns(aligned_columns: Iterable[Sequence[str]]) -> list[str]:
    return ["  ".join(line) for line in zip(*aligned_columns, strict=True)]


def render_text_table(table: pl.DataFrame, columns: Sequence[DisplayColumn]) -> str:
    """Render an aligned table with whole labels.

    To fit `TEXT_WIDTH`, optional columns are dropped. If that is not enough, labels that do not
    fit beside their values get a line of their own.
    """
    cells = _format_cells(table, columns, MAX_DISPLAY_ROWS)
    widths = {i: max(map(cell_len, column)) for i, column in enumerate(cells)}

    def compute_excess_width() -> int:
        return sum(widths.values()) + 2 * (len(widths) - 1) - TEXT_WIDTH

    for i in reversed(range(len(columns))):
        if columns[i].is_optional and compute_excess_width() > 0:
            del widths[i]
    aligned = [_fit_cells_to_width(cells[i], widths[i], columns[i].is_label) for i in widths]
    key_count = max((n + 1 for n, i in enumerate(widths) if columns[i].is_label), default=0)
    lines = _join_columns(aligned)
    if (excess_width := compute_excess_width()) > 0 and 0 < key_count < len(aligned):
        keys, values = _join_columns(aligned[:key_count]), _join_columns(aligned[key_count:])
        key_width = max(cell_len(keys[0]) - excess_width, 0)
        lines = [
            f"{set_cell_size(key, key_width)}  {value}"
            if cell_len(key.rstrip()) <= key_width
            else f"{key.rstrip()}\n{' ' * key_width}  {value}"
            for key, value in zip(keys, values, strict=True)
        ]
    return "\n".join([*map(str.rstrip, lines), *_build_truncation_caption(table, MAX_DISPLAY_ROWS)])


def render_sparklines(names: Sequence[str], rate_series: Sequence[pl.Series]) -> str:
    """Render one line per series of rates: its name, a sparkline and the sparkline's range."""
    width = min(max(cell_len(name) for name in names), _SPARKLINE_LABEL_WIDTH)
    lines = []
    for name, rates in zip(
        _fit_cells_to_width(names, width, align_left=True), rate_series, strict=True
    ):
        bar_count = min(len(rates) - 1, _MAX_SPARKLINE_BARS)
        values = rates.gather(
            [(i + 1) * (len(rates) - 1) // bar_count for i in range(bar_count)]
        ).to_list()
        minimum, maximum = min(values), max(values)
        heights = (round(7 * (value - minimum) / (maximum - minimum or 1)) for value in values)
        line = "".join("▁▂▃▄▅▆▇█"[height] for height in heights)
        lines.append(f"{name}  {line}  {format_percent_interval(minimum, maximum)}")
    return "\n".join(lines)


def compute_min_table_width(
    table: pl.DataFrame, columns: Sequence[DisplayColumn], max_rows: int
) -> int:
    """Return the width in characters of the required columns, if cells wrap at every space."""
    cells = _format_cells(table, [column for column in columns if not column.is_optional], max_rows)
    return sum(max(map(cell_len, " ".join(column).split()), default=0) + 1 for column in cells)


def render_html_table(
    table: pl.DataFrame,
    columns: Sequence[DisplayColumn],
    max_rows: int = MAX_DISPLAY_ROWS,
    inline_styles: bool = True,
) -> str:
    """Render an HTML table with every cell escaped.

    `inline_styles` aligns the cells without a style sheet, as a notebook requires.
    """
    column_attributes = [
        f'class="{"label" if column.is_label else "number"}{" optional" * column.is_optional}"'
        + f' style="text-align:{"left" if column.is_label else "right"}"' * inline_styles
        for column in columns
    ]

    def render_row(tag: str, line: Sequence[str]) -> str:
        cells = zip(column_attributes, map(escape, line), strict=True)
        content = "".join(f"<{tag} {attributes}>{cell}</{tag}>" for attributes, cell in cells)
        return f"<tr>{content}</tr>"

    header, *lines = zip(*_format_cells(table, columns, max_rows), strict=True)
    caption = "".join(
        f"<caption>{line}</caption>" for line in _build_truncation_caption(table, max_rows)
    )
    body = "".join(render_row("td", line) for line in lines)
    return f"<table>{caption}<thead>{render_row('th', header)}</thead><tbody>{body}</tbody></table>"


def wrap_sentences(sentences: Iterable[str]) -> str:
    """Wrap each sentence separately to `TEXT_WIDTH`, with control characters escaped."""
    fill = partial(textwrap.fill, width=TEXT_WIDTH, break_on_hyphens=False)
    return "\n".join(fill(escape_control_characters(sentence)) for sentence in sentences)
