"""The verdicts and decisions of a comparison, and the decision intervals on which they rest."""

from collections.abc import Mapping

import numpy as np

from tallybayes.analyses.common.multiple_testing import select_alpha
from tallybayes.analyses.common.tables import append_columns
from tallybayes.analyses.common.verdicts import (
    Assessment,
    Verdict,
    build_verdict_table,
    select_labels,
)
from tallybayes.analyses.compare.statistics import (
    DECISION_BOUND_COLUMNS,
    ComparisonOptions,
    Decisions,
    MethodResult,
)
from tallybayes.numerics.hypothesis.decisions import HypothesisTest
from tallybayes.typing import BoolArray, FloatArray


def create_test(method: MethodResult, options: ComparisonOptions) -> HypothesisTest:
    """Return the tests of the contrasts of `method`."""
    unit_counts = method.unit_counts[method.design.contrast_indices]
    sample_sizes = np.minimum(unit_counts[0], unit_counts[1])
    return HypothesisTest(method.evidence, options.stopping_rule, sample_sizes, method.variances)


def compute_decisions(method: MethodResult, options: ComparisonOptions) -> Decisions:
    """Test every contrast at one significance level, which allows for their number."""
    design, metric, test = method.design, options.metric, create_test(method, options)
    treatments = design.treatment_indices
    alpha = select_alpha(
        lambda alpha: int(np.count_nonzero(test.find_rejections(alpha))),
        len(treatments),
        options.level,
        options.correction,
    )
    bounds = test.compute_bounds(alpha).reshape(4, -1)
    bounds[:2] *= metric.span
    if not metric.has_lift:
        bounds[2:] = np.nan
    conditions = find_verdict_conditions(bounds[0], bounds[1], options.margin)
    columns = dict(zip(DECISION_BOUND_COLUMNS, bounds, strict=True))
    if options.margin is not None:
        columns["p_within_margin"] = method.statistics.p_within_margin
    keys = design.select_treatment_keys()
    verdicts = build_verdict_table(keys, method.evidence.log_bayes_factors, conditions, columns)
    gains = np.where(design.is_lower_better[treatments], -bounds[1::-1], bounds[:2])
    assessments = _find_assessment_conditions(gains, conditions, options.margin)
    decisions = select_labels("decision", assessments, len(treatments))
    is_limited = test.is_limited_by_variances(alpha)
    return Decisions(append_columns(verdicts, [decisions]), alpha, test.sample_sizes, is_limited)


def find_verdict_conditions(
    lower: FloatArray, upper: FloatArray, margin: float | None
) -> dict[Verdict, BoolArray]:
    """Return the mask of each verdict, in order of precedence, from bounds on the difference."""
    conditions = {Verdict.DIFFERENT: (lower > 0) | (upper < 0)}
    if margin is None:
        return conditions
    return {Verdict.EQUIVALENT: np.maximum(-lower, upper) < margin} | conditions


def _find_assessment_conditions(
    gains: FloatArray, verdicts: Mapping[Verdict, BoolArray], margin: float | None
) -> dict[Assessment, BoolArray]:
    """Return the mask of each decision, in order of precedence.

    `gains` holds the lower and the upper bound of the difference in the direction that is better.
    """
    conditions = {Assessment.BETTER: gains[0] > 0, Assessment.WORSE: gains[1] < 0}
    if margin is None:
        return conditions
    return {
        Assessment.EQUIVALENT: verdicts[Verdict.EQUIVALENT],
        **conditions,
        Assessment.NONINFERIOR: gains[0] > -margin,
    }
