"""The table of a comparison, with one row per arm, on the metric's scale."""

import numpy as np
import polars as pl

from tallybayes.analyses.common.tables import (
    append_columns,
    select_values,
    split_into_columns,
    sum_trials,
)
from tallybayes.analyses.common.verdicts import compute_bayes_factor
from tallybayes.analyses.compare.design import ComparisonDesign
from tallybayes.analyses.compare.statistics import (
    ARM_COLUMNS,
    CONTRAST_COLUMNS,
    Decisions,
    MethodResult,
)
from tallybayes.typing import FloatArray

# Rows of `compute_table_values`, by how they scale with the scores.
_RATE_ROWS, _DIFFERENCE_ROWS, _LIFT_ROWS = slice(3), np.array([4, 6, 7, 8]), slice(9, 12)
_NULL_LABEL = pl.Series([None], dtype=pl.String)


def compute_table_values(method: MethodResult, test_values: FloatArray) -> FloatArray:
    """Return `ARM_COLUMNS`, `CONTRAST_COLUMNS` and the rows of `test_values`, × arms.

    `test_values` has one column per contrast. A baseline's contrasts are NaN.
    """
    design, statistics, metric = method.design, method.statistics, method.design.metric
    contrast_values = np.concatenate([statistics.contrast_statistics, test_values])
    values = np.full((len(ARM_COLUMNS) + len(contrast_values), len(design.counts)), np.nan)
    values[: len(ARM_COLUMNS)] = statistics.arm_statistics
    values[len(ARM_COLUMNS) :, design.treatment_indices] = contrast_values
    if metric.scores is not None:
        values[_RATE_ROWS] = metric.convert_rates(values[_RATE_ROWS])
        values[_DIFFERENCE_ROWS] *= metric.span
        values[_LIFT_ROWS] *= 1 if metric.has_lift else np.nan
    return values


def build_arm_table(method: MethodResult, decisions: Decisions) -> pl.DataFrame:
    """Return one row per arm. A baseline's contrast columns are NaN or null."""
    design, verdicts = method.design, decisions.verdicts
    counts = np.array([design.counts[:, 0], sum_trials(design.counts)])
    count_columns = split_into_columns(("successes", "trials"), counts)
    values = compute_table_values(
        method, compute_bayes_factor(method.evidence.log_bayes_factors)[None]
    )
    return append_columns(
        design.keys,
        [
            *(count_columns[1:] if design.metric.scores else count_columns),
            *method.diagnostics.columns,
            *split_into_columns((*ARM_COLUMNS, *CONTRAST_COLUMNS, "bayes_factor"), values),
            *expand_to_arms(
                [verdicts.get_column(name) for name in ("verdict", "decision")], design
            ),
        ],
    )


def expand_to_arms(columns: list[pl.Series], design: ComparisonDesign) -> list[pl.Series]:
    """Return each arm's labels from `columns`, which have one per contrast. A baseline has null."""
    indices = np.zeros(len(design.counts), dtype=np.int64)
    indices[design.treatment_indices] = np.arange(1, len(design.treatment_indices) + 1)
    return [
        select_values(_NULL_LABEL.alias(column.name).append(column), indices) for column in columns
    ]
