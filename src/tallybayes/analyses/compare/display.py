"""Display columns of the tables of a comparison."""

import math

import polars as pl

from tallybayes.analyses.compare.metric import Metric
from tallybayes.display.formatting import (
    MISSING_VALUE_TEXT,
    format_bayes_factor,
    format_signed_percent,
)
from tallybayes.display.tables import DisplayColumn, TableRow, make_value_column
from tallybayes.numerics.hypothesis.decisions import StoppingRule


def make_unit_columns(table: pl.DataFrame, keys: tuple[str, ...]) -> list[DisplayColumn]:
    """Return the columns that count clusters or shared items, if `table` has them."""
    return [
        make_value_column(name, header=header, is_optional=True)
        for name, header in {"items": "shared items", "clusters": "clusters"}.items()
        if name in table.columns and name not in keys
    ]


def make_factor_columns(stopping_rule: StoppingRule) -> list[DisplayColumn]:
    """Return the column of the Bayes factor, unless a planned test decides without it."""
    column = make_value_column("log_bayes_factor", format_bayes_factor, "factor", is_optional=True)
    return [column] if stopping_rule.is_open else []


def make_contrast_columns(metric: Metric) -> list[DisplayColumn]:
    """Return the columns of the difference and of any lift, each with its decision interval."""

    def format_cell(row: TableRow, name: str) -> str:
        bounds = row[f"{name}_lower"], row[f"{name}_upper"]
        if math.isnan(bounds[0]):
            return MISSING_VALUE_TEXT
        format_value = format_signed_percent if name == "lift" else metric.format_difference
        estimate, lower, upper = (
            "+∞" if value == math.inf else format_value(value, *bounds)
            for value in (row[name], *bounds)
        )
        return f"{estimate} ({lower} to {upper})"

    header = "difference" if metric.scores else "difference in points"
    difference = DisplayColumn(header, lambda row: format_cell(row, "difference"))
    lift = DisplayColumn("lift", lambda row: format_cell(row, "lift"), is_optional=True)
    return [difference, lift] if metric.has_lift else [difference]
