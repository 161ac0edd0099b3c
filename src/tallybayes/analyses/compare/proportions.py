"""Comparison of the proportions of several categories.

Each category is compared as a rate, so that clusters, strata, pairs and weights apply unchanged.
A group differs from its baseline if any of its C categories does at the significance level α / C.
"""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from tallybayes.analyses.common.multiple_testing import select_alpha
from tallybayes.analyses.common.priors import build_marginal_priors
from tallybayes.analyses.common.scores import Scores
from tallybayes.analyses.common.tables import append_columns, build_result_table, repeat_rows
from tallybayes.analyses.common.verdicts import (
    Verdict,
    build_verdict_table,
    compute_bayes_factor,
    select_labels,
)
from tallybayes.analyses.compare.arm_table import compute_table_values, expand_to_arms
from tallybayes.analyses.compare.decisions import create_test, find_verdict_conditions
from tallybayes.analyses.compare.methods import compare_arms
from tallybayes.analyses.compare.statistics import (
    ARM_COLUMNS,
    CONTRAST_COLUMNS,
    DECISION_BOUND_COLUMNS,
    ComparisonOptions,
    Decisions,
    MethodResult,
)
from tallybayes.data.design import DesignData
from tallybayes.errors import InputError
from tallybayes.typing import FloatArray

MAX_CATEGORIES = 500
"""Bounds the time, which is that of one comparison per category."""

_DIRECTIONAL_COLUMNS = "p_best", "expected_loss", "p_beats_baseline"


def compare_categories(data: DesignData, options: ComparisonOptions) -> list[MethodResult]:
    """Compare each category's proportion. `options.prior` has one concentration per category."""
    if (category_count := len(data.count_data.categories)) > MAX_CATEGORIES:
        raise InputError(
            f"The outcome has {category_count:,} categories, but compare takes the proportions of "
            f"at most {MAX_CATEGORIES}. Give scores to compare a mean, or success for a rate.",
            "outcome",
        )
    priors = build_marginal_priors(options.prior, category_count)
    metric, quantity = options.metric, options.metric.quantity
    metrics = (
        replace(metric, quantity=replace(quantity, scores=Scores(indicator, 0, 1, quantity.noun)))
        for indicator in np.eye(category_count)
    )
    return [
        compare_arms(data, replace(options, metric=metric, prior=prior))
        for metric, prior in zip(metrics, priors, strict=True)
    ]


def compute_category_decisions(
    methods: list[MethodResult], options: ComparisonOptions
) -> tuple[Decisions, FloatArray]:
    """Return the groups' verdicts, and `DECISION_BOUND_COLUMNS` × contrasts × categories.

    A group's Bayes factor is its largest category's divided by C, which is an e-value.
    """
    design, tests = methods[0].design, [create_test(method, options) for method in methods]
    # Two categories are complements, and so are one test.
    test_count = len(tests) if len(tests) > 2 else 1

    def count_rejections(alpha: float) -> int:
        rejections = [test.find_rejections(alpha / test_count) for test in tests]
        return int(np.any(rejections, axis=0).sum())

    treatments = design.treatment_indices
    alpha = select_alpha(count_rejections, len(treatments), options.level, options.correction)
    bounds = np.stack([test.compute_bounds(alpha / test_count).reshape(4, -1) for test in tests], 2)
    conditions = {
        verdict: np.asarray(mask.all(axis=1) if verdict is Verdict.EQUIVALENT else mask.any(axis=1))
        for verdict, mask in find_verdict_conditions(bounds[0], bounds[1], options.margin).items()
    }
    log_factors = np.max([method.evidence.log_bayes_factors for method in methods], axis=0)
    verdicts = build_verdict_table(
        design.select_treatment_keys(), log_factors - math.log(test_count), conditions
    )
    is_limited = any(test.is_limited_by_variances(alpha / test_count) for test in tests)
    return Decisions(verdicts, alpha, tests[0].sample_sizes, is_limited), bounds


def build_category_table(
    categories: tuple[str, ...],
    methods: list[MethodResult],
    decisions: Decisions,
    bounds: FloatArray,
    margin: float | None,
) -> pl.DataFrame:
    """Return one row per arm and category. A baseline's contrast columns are NaN or null."""
    design, category_count = methods[0].design, len(categories)
    arm_count = len(design.counts)
    log_factors = np.column_stack([method.evidence.log_bayes_factors for method in methods])
    test_values = np.array([*bounds, compute_bayes_factor(log_factors)]).transpose(2, 0, 1)
    values = np.stack(list(map(compute_table_values, methods, test_values, strict=True)), 2)
    names = (*ARM_COLUMNS, *CONTRAST_COLUMNS, *DECISION_BOUND_COLUMNS, "bayes_factor")
    columns = dict(zip(names, values.reshape(len(names), -1), strict=True))

    row_arms = np.arange(arm_count).repeat(category_count)
    overall_verdicts = expand_to_arms([decisions.verdicts["verdict"]], design)[0][row_arms]
    conditions = find_verdict_conditions(
        columns["decision_lower"], columns["decision_upper"], margin
    )
    verdicts = select_labels("verdict", conditions, len(row_arms))
    table = build_result_table(
        repeat_rows(design.keys, category_count),
        {
            "category": pl.Series(categories * arm_count, dtype=pl.String),
            "count": design.counts.ravel(),
            "trials": design.counts.sum(axis=1)[row_arms],
            **_collect_method_columns(methods),
            **{name: columns[name] for name in names if name not in _DIRECTIONAL_COLUMNS},
            "verdict": verdicts.set(overall_verdicts.is_null(), None),
        },
    )
    return append_columns(table, [overall_verdicts.alias("overall_verdict")])


def _collect_method_columns(methods: list[MethodResult]) -> dict[str, pl.Series]:
    """Return the methods' extra columns, by arm and then by category."""
    frames = [{column.name: column for column in method.diagnostics.columns} for method in methods]
    # Only the categories that are overdispersed may have `effective_trials`.
    return {
        name: pl.Series(
            np.column_stack(
                [
                    frame.get(name, method.statistics.effective_trials)
                    for frame, method in zip(frames, methods, strict=True)
                ]
            ).ravel()
        )
        for name in max(frames, key=len)
    }
