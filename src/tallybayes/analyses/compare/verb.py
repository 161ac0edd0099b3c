"""The `compare` verb: its options, and the choice between a mean and proportions."""

from typing import Any, Literal, Unpack

from tallybayes.analyses.common.direction import DirectionArgument
from tallybayes.analyses.common.multiple_testing import Correction, validate_correction
from tallybayes.analyses.common.priors import JEFFREYS_CONCENTRATION, Prior, resolve_prior
from tallybayes.analyses.common.quantity import resolve_quantity
from tallybayes.analyses.common.reductions import Reduction, parse_reduction
from tallybayes.analyses.common.scores import ScoresArgument
from tallybayes.analyses.compare.arm_table import build_arm_table
from tallybayes.analyses.compare.decisions import compute_decisions
from tallybayes.analyses.compare.methods import compare_arms
from tallybayes.analyses.compare.metric import Metric
from tallybayes.analyses.compare.proportion_result import ProportionComparison
from tallybayes.analyses.compare.proportions import (
    build_category_table,
    compare_categories,
    compute_category_decisions,
)
from tallybayes.analyses.compare.result import Comparison
from tallybayes.analyses.compare.split import SplitArgument, check_split, parse_allocation
from tallybayes.analyses.compare.statistics import (
    ComparisonData,
    ComparisonOptions,
)
from tallybayes.data.design import DesignData, load_design
from tallybayes.data.model.roles import METRIC_COLUMN
from tallybayes.data.options import DataInput, DataOptions, Label
from tallybayes.display.formatting import format_labels
from tallybayes.errors import InputError
from tallybayes.numerics.hypothesis.decisions import StoppingRule
from tallybayes.typing import ColumnName, ColumnNames
from tallybayes.validation import (
    compute_tail_probability,
    validate_integer,
    validate_open_probability,
    validate_positive_number,
)


def compare(
    data: DataInput,
    *,
    baseline: Label | None = None,
    margin: float | None = None,
    lower_is_better: DirectionArgument = False,
    split: SplitArgument = None,
    scores: ScoresArgument = None,
    horizon: int | None = None,
    final: bool = False,
    cluster: ColumnName | Literal[False] | None = None,
    reduce: str = "mean",
    strata: ColumnNames = None,
    pair: ColumnNames = None,
    within: ColumnNames = None,
    correction: Correction = "fdr",
    prior: Prior = None,
    level: float = 0.95,
    **options: Unpack[DataOptions],
) -> Comparison | ProportionComparison:
    """Which is better, and by how much?

    Example: tallybayes compare A=200/4000 B=233/4000

    Compares each group's rate, mean score or proportions with the baseline's. By default, the
    verdicts and their intervals remain valid under optional stopping. Given `time`, and neither
    `strata` nor `pair`, the comparison is stratified by period. A table's only date column is used
    as `time` if the groups' mix changes over it.

    Args:
        baseline: The reference group. Default: the group named control, baseline, old or before;
            else the first group of literal counts; else the first in sorted order.
        margin: A difference that does not matter, such as 0.01 for one percentage point, or a
            number on the scale of scores. Enables the decisions equivalent and noninferior.
        lower_is_better: A lower value is better, as for errors: for all metrics, or those named.
        split: The intended allocation of units, such as 1:1 or control=90,treatment=10. Checks
            for a sample ratio mismatch.
        scores: Compare mean scores. Alone, it takes numeric labels as they are. Otherwise one
            number per category, a mapping such as low=0,high=1, or nps.
        horizon: The planned trials per group (clusters or items, with those options). Look as
            often as you like until then; the first look at or past it is the last.
        final: This is the only look at the data.
        cluster: Column that identifies units with several trials, such as users. Each unit counts
            once. Default: a column named as a unit, such as user_id, if its values repeat.
        reduce: How the rows of a cluster or item become one value: mean, any, all, pass@K or
            pass^K.
        strata: Columns to stratify by, such as a department.
        pair: Column that identifies the items that all groups share, such as benchmark questions.
        within: Columns that partition the data into separate comparisons.
        correction: With fdr, the false discovery rate over all the tests is at most 1 - level.
            With none, each test is judged alone.
        prior: The Beta prior: one shape parameter for both outcomes, or two for the successes and
            the failures. For proportions, one per category. Default: Jeffreys' prior, 0.5. No
            verdict depends on it.
        level: The coverage of each interval. A verdict's error rate is at most 1 - level.
    """
    tail_probability, reduction = compute_tail_probability(level), parse_reduction(reduce)
    stopping_rule, allocation = _validate_stopping_rule(horizon, final), parse_allocation(split)
    validate_correction(correction)
    loaded = load_design(
        data,
        options,
        cluster=cluster,
        pair=pair,
        strata=strata,
        within=within,
        is_comparison=True,
        has_scores=scores is not None and scores is not False,
        count_units=allocation is not None,
        min_cluster_size=reduction.subset_size or 1,
        keeps_time=horizon is not None,
    )
    count_data, metric = (
        loaded.count_data,
        _resolve_metric(loaded, scores, reduction, lower_is_better),
    )
    category_count = len(count_data.categories) if metric.has_categories else 2
    resolved = ComparisonOptions(
        metric=metric,
        baseline=baseline,
        prior=resolve_prior(prior, category_count, default=JEFFREYS_CONCENTRATION),
        level=level,
        tail_probability=tail_probability,
        margin=None if margin is None else _validate_margin(margin, metric),
        stopping_rule=stopping_rule,
        correction=correction,
    )
    if metric.has_categories:
        methods = compare_categories(loaded, resolved)
        method = max(methods, key=lambda method: method.diagnostics.dispersion or 0)
        decisions, bounds = compute_category_decisions(methods, resolved)
        table = build_category_table(count_data.categories, methods, decisions, bounds, margin)
    else:
        method = compare_arms(loaded, resolved)
        decisions = compute_decisions(method, resolved)
        table = build_arm_table(method, decisions)
    design, split_check = method.design, None
    if allocation is not None:
        split_check = check_split(allocation, loaded, design, correction)
    fields: dict[str, Any] = {
        "table": table,
        "verdicts": decisions.verdicts,
        "by": tuple(design.keys.columns),
        "level": level,
        "typed_notes": method.diagnostics.notes,
        "sources": count_data.source_paths,
        "data": ComparisonData(resolved, method, decisions, table, split_check),
    }
    if metric.has_categories:
        return ProportionComparison(methods=methods, **fields)
    return Comparison(**fields)


def _resolve_metric(
    data: DesignData,
    scores: ScoresArgument,
    reduction: Reduction,
    lower_is_better: DirectionArgument,
) -> Metric:
    """Return the metric, or raise `InputError` if an argument does not apply to `data`."""
    count_data = data.count_data
    quantity = resolve_quantity(data, scores, reduction)
    has_categories = not (count_data.is_rate or quantity.scores)
    if has_categories and lower_is_better:
        raise InputError(
            "lower_is_better requires a rate or a mean score, but the categories are "
            f"{format_labels(count_data.categories)}. Give success or scores.",
            "lower_is_better",
        )
    return Metric(
        name=count_data.metric_name,
        column=METRIC_COLUMN if count_data.has_metrics and METRIC_COLUMN in data.within else None,
        quantity=quantity,
        lower_is_better=lower_is_better,
        has_categories=has_categories,
    )


def _validate_margin(margin: float, metric: Metric) -> float:
    if metric.scores is None:
        return validate_open_probability("margin", margin)
    if validate_positive_number("margin", margin) >= metric.span:
        raise InputError(
            f"margin is {margin!r}, but must be below {metric.span:g}, the range of the scores.",
            "margin",
        )
    return float(margin)


def _validate_stopping_rule(horizon: int | None, final: bool) -> StoppingRule:
    if final not in (True, False):
        raise InputError(f"final is {final!r}, but must be True or False.", parameter="final")
    if horizon is None:
        return StoppingRule(is_final=bool(final))
    if final:
        raise InputError(
            "Give horizon or final, not both: horizon allows repeated looks up to a planned size, "
            "and final allows one look.",
            parameter="horizon",
        )
    return StoppingRule(horizon=validate_integer("horizon", horizon, 1))
