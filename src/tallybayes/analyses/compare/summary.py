"""The plain-language summary of a comparison of rates or mean scores."""

import math

import numpy as np
import polars as pl

from tallybayes.analyses.common.priors import build_prior_sentence
from tallybayes.analyses.common.result import Summary
from tallybayes.analyses.common.tables import format_qualified_group_name
from tallybayes.analyses.common.verdicts import (
    Assessment,
    Verdict,
    format_leading_names,
)
from tallybayes.analyses.compare.phrases import (
    assemble_summary,
    describe_evidence,
    describe_multiple_testing,
    describe_stopping_rule,
    describe_undecided_arms,
    format_arm_name,
    format_baseline_phrase,
    format_difference,
    format_difference_interval,
    format_margin,
    format_negation,
)
from tallybayes.analyses.compare.statistics import ComparisonData
from tallybayes.display.formatting import (
    format_label,
    format_level,
    format_percent,
    format_probability,
    format_signed_percent,
)
from tallybayes.display.tables import TableRow


def build_comparison_summary(data: ComparisonData) -> Summary:
    """Return the verdicts, then the best arm, the caveats, the method and the prior."""
    has_two_arms = data.table.height == 2
    findings = [
        *(_describe_single_contrast(data) if has_two_arms else _describe_multiple_contrasts(data)),
        *describe_stopping_rule(data),
        *([] if data.design.within else _describe_best_arm(data)),
        *_describe_inconclusive_equivalence(data),
        *([] if data.metric.scores else _describe_rate_bounds(data)),
    ]
    prior = build_prior_sentence(data.options.prior, data.method.statistics.effective_trials)
    if (scores := data.metric.scores) is not None:
        prior = f"{prior[:-1]}, on the scale from {scores.minimum:g} to {scores.maximum:g}."
    return assemble_summary(data, findings, prior)


def _describe_single_contrast(data: ComparisonData) -> list[str]:
    """Return the decision, interval and evidence of a comparison of two arms."""
    row, level = data.display_rows.row(0, named=True), format_level(data.options.level)
    metric, baseline = data.metric, format_baseline_phrase(data.design)
    treatment = format_qualified_group_name(row, data.design.by)
    subject, interval = metric.format_subject(treatment), format_difference_interval(metric, row)
    detail = f"With {level} confidence it is {interval}."
    match row["decision"]:
        case Assessment.EQUIVALENT:
            margin = format_margin(data)
            return [f"Equivalent: {subject} is within {margin} of that of {baseline}.", detail]
        case Assessment.NONINFERIOR:
            margin = format_margin(data)
            return [
                f"Noninferior: {subject} is not worse than that of {baseline}, by more than "
                f"{margin}.",
                detail,
            ]
        case Assessment.UNDECIDED:
            subject = subject if metric.noun != "rate" else treatment
            reference = f"that of {baseline}" if metric.noun != "rate" else baseline
            headline = (
                f"Undecided: the data does {format_negation(data)} show whether {subject} differs "
                f"from {reference}."
            )
            detail = (
                f"That does not make them the same: {treatment} could be anywhere {interval} "
                f"({level} interval)."
            )
        case decision:
            lift = format_signed_percent(row["lift"], row["lift_lower"], row["lift_upper"])
            relative_change = f" (a relative change of {lift})" if row["lift"] < math.inf else ""
            headline = (
                f"Different: {subject} is {format_difference(metric, row, row['difference'])} "
                f"than that of {baseline}{relative_change}, which is {decision}."
            )
    return [headline, detail, *describe_evidence(data)]


def _describe_multiple_contrasts(data: ComparisonData) -> list[str]:
    """Return the arms under each decision, by descending evidence, and the threshold."""
    design, baseline = data.design, format_baseline_phrase(data.design)
    contrasts = data.display_rows.sort("log_bayes_factor", descending=True, maintain_order=True)
    metric, margin = data.metric, format_margin(data)
    if metric.noun != "rate":
        baseline += f", in the {metric.noun}"

    def format_contrast(row: TableRow) -> str:
        difference = format_difference(metric, row, row["difference"])
        return f"{format_arm_name(design, row)} ({difference})"

    def format_metric_contrast(row: TableRow) -> str:
        name = format_label(row[metric.column or ""])
        return f"{name} ({format_difference(metric, row, row['difference'])})"

    def describe_decision(heading: str, rows: pl.DataFrame) -> str:
        if design.within != (metric.column,) or contrasts.select(design.by).n_unique() > 1:
            return (
                f"{heading[0].upper()}{heading[1:]}: {format_leading_names(rows, format_contrast)}."
            )
        treatment = format_qualified_group_name(rows.row(0, named=True), design.by)
        separator = "," if "," in heading else ""
        metrics = format_leading_names(rows, format_metric_contrast)
        return f"{treatment} is {heading}{separator} on {metrics}."

    headings = {
        Assessment.BETTER: f"better than {baseline}",
        Assessment.WORSE: f"worse than {baseline}",
        Assessment.EQUIVALENT: f"within {margin} of {baseline}",
        Assessment.NONINFERIOR: f"at most {margin} worse than {baseline}",
    }
    return [
        *(
            describe_decision(heading, rows)
            for decision, heading in headings.items()
            if (rows := contrasts.filter(decision=decision.value)).height
        ),
        *describe_undecided_arms(data, contrasts.filter(decision=Assessment.UNDECIDED.value)),
        *describe_multiple_testing(data),
    ]


def _describe_best_arm(data: ComparisonData) -> list[str]:
    """Return the arm with the highest P(best), unless that is redundant or due to the prior."""
    table, verdicts, statistics = data.table, data.verdicts["verdict"], data.method.statistics
    if (len(verdicts) == 1 and not data.has_undecided_contrast) or 0 in table["trials"]:
        return []
    best_index, is_lower_better = int(np.argmax(statistics.p_best)), data.design.is_lower_better[0]
    gains = statistics.observed_rates * (-1 if is_lower_better else 1)
    row = table.row(best_index, named=True)
    name = format_qualified_group_name(row, data.design.by)
    p_best = format_probability(row["p_best"])
    if p_best == format_probability(1 / table.height) or gains[best_index] == gains.min():
        return []
    adjective = ("low" if is_lower_better else "high") + ("er" if table.height == 2 else "est")
    if (verdicts == Verdict.DIFFERENT.value).all():
        return [f"{name} is the {adjective} with probability {p_best}."]
    return [
        f"If they do differ, {name} is the {adjective} with probability {p_best}. That is not the "
        f"chance that they differ{'' if data.is_last_look else ', and is no reason to stop'}."
    ]


def _describe_inconclusive_equivalence(data: ComparisonData) -> list[str]:
    """Return the condition of the equivalence test, if a contrast is undecided."""
    if data.options.margin is None or Verdict.UNDECIDED.value not in data.verdicts["verdict"]:
        return []
    return [f"The verdict equivalent needs the whole interval within {format_margin(data)} of 0."]


def _describe_rate_bounds(data: ComparisonData) -> list[str]:
    """Return the bound on each rate that is observed to be 0, and on each observed to be 1."""
    sentences, rates = [], data.method.statistics.observed_rates
    for rate, direction, bound in (0, "below", "upper"), (1, "above", "lower"):

        def format_bound(row: TableRow, direction: str = direction, bound: str = bound) -> str:
            value = format_percent(row[bound], row["lower"], row["upper"])
            return f"{format_arm_name(data.design, row)} ({direction} {value})"

        if (rows := data.table.filter(pl.Series(rates == rate))).height:
            subject = data.metric.format_subject(format_leading_names(rows, format_bound))
            sentences.append(f"With {rate:.0%} so far, only a bound is known for {subject}.")
    return sentences
