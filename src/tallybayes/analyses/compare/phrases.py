"""Names, intervals and sentences on the design, for the summary of any comparison."""

import polars as pl

from tallybayes.analyses.common.multiple_testing import build_correction_sentence
from tallybayes.analyses.common.result import Summary
from tallybayes.analyses.common.tables import format_qualified_group_name
from tallybayes.analyses.common.verdicts import (
    SplitVerdict,
    Verdict,
    build_evidence_sentence,
    format_leading_names,
)
from tallybayes.analyses.compare.design import ComparisonDesign
from tallybayes.analyses.compare.metric import Metric
from tallybayes.analyses.compare.statistics import ComparisonData
from tallybayes.display.formatting import format_number
from tallybayes.display.tables import TableRow


def assemble_summary(data: ComparisonData, findings: list[str], prior: str) -> Summary:
    """Return `findings`, the missing data and the method. A split mismatch comes first."""
    sentences = [*findings, *_describe_missing_data(data), *data.method.diagnostics.sentences]
    if data.decisions.is_limited_by_variances:
        sentences.append(data.method.diagnostics.precaution)
    if (split := data.split) is not None:
        index = 0 if split.verdict is SplitVerdict.MISMATCH else len(findings)
        sentences.insert(index, split.sentence)
    return Summary.from_sentences(sentences, prior=prior)


def format_baseline_name(design: ComparisonDesign) -> str | None:
    """Return the baseline's name, or None if it differs between partitions."""
    keys = design.keys[design.contrast_indices[0]]
    labels = pl.DataFrame([keys[name] for name in design.by])
    if labels.n_unique() > 1:
        return None
    return format_qualified_group_name(labels.row(0, named=True), labels.columns)


def format_baseline_phrase(design: ComparisonDesign) -> str:
    """Return a phrase such as 'the baseline, control'."""
    name = format_baseline_name(design)
    return f"the baseline, {name}" if name else "their contest's baseline"


def format_arm_name(design: ComparisonDesign, row: TableRow) -> str:
    """Return the name of the arm in `row`, with its partition."""
    return format_qualified_group_name(row, design.by) + design.format_partition(row)


def format_arm_names(design: ComparisonDesign, rows: pl.DataFrame) -> str:
    """Return the leading arm names of `rows`, and the number of the remaining ones."""
    return format_leading_names(rows, lambda row: format_arm_name(design, row))


def format_margin(data: ComparisonData) -> str:
    """Return the margin with its unit, such as '1 point'."""
    return data.metric.format_margin(data.options.margin or 0)


def _format_magnitude(metric: Metric, row: TableRow, difference: float) -> str:
    """Return |difference| at the precision of the interval in `row`."""
    bounds = row["difference_lower"], row["difference_upper"]
    return metric.format_difference(abs(difference), *bounds).strip("+")


def format_difference(metric: Metric, row: TableRow, difference: float) -> str:
    """Return `difference` as a magnitude and a direction, such as '0.8 points higher'."""
    magnitude = _format_magnitude(metric, row, difference)
    unit = "" if metric.scores else " point" if magnitude == "1" else " points"
    return f"{magnitude}{unit} {'lower' if difference < 0 else 'higher'}"


def format_difference_interval(metric: Metric, row: TableRow) -> str:
    """Return the difference's interval, such as 'between 0.3 and 1.3 points lower'."""
    lower, upper = row["difference_lower"], row["difference_upper"]
    if lower <= 0 <= upper:
        start, end = format_difference(metric, row, lower), upper
    else:
        smaller, end = sorted((lower, upper), key=abs)
        start = _format_magnitude(metric, row, smaller)
    return f"between {start} and {format_difference(metric, row, end)}"


def format_negation(data: ComparisonData) -> str:
    """Return 'not yet', or 'not' at the last look, where more data is no option."""
    return "not" if data.is_last_look else "not yet"


def describe_undecided_arms(data: ComparisonData, rows: pl.DataFrame) -> list[str]:
    """Return the sentence that lists the undecided contrasts in `rows`, if there are any."""
    if not rows.height:
        return []
    return [
        f"Undecided against {format_baseline_phrase(data.design)}: "
        f"{format_arm_names(data.design, rows)}. The data does {format_negation(data)} show a "
        "difference there, and does not rule one out: the intervals say how large it "
        "could be."
    ]


def describe_multiple_testing(data: ComparisonData) -> list[str]:
    """Return the baselines if they differ, the correction, and the threshold of each test."""
    design, options, sentences = data.design, data.options, []
    if format_baseline_name(design) is None:
        sentences.append(f"The baselines are {format_arm_names(design, data.baselines)}.")
    if (count := data.verdicts.height) > 1:
        sentences.append(
            build_correction_sentence(count, Verdict.DIFFERENT, options.level, options.correction)
        )
    if options.stopping_rule.is_open:
        threshold = format_number(round(1 / data.decisions.alpha, 6))
        sentences.append(f"Each needs a Bayes factor of {threshold}, however often you look.")
    return sentences


def describe_evidence(data: ComparisonData) -> list[str]:
    """Return the sentence on the only contrast's Bayes factor, if that decides the verdict."""
    if not data.options.stopping_rule.is_open or data.decisions.is_limited_by_variances:
        return []
    factor = data.verdicts["log_bayes_factor"][0]
    return [build_evidence_sentence("a real difference", factor, data.options.level)]


def describe_stopping_rule(data: ComparisonData) -> list[str]:
    """Return whether further looks are allowed, or else the options that need less data."""
    rule, sample_sizes = data.options.stopping_rule, data.decisions.sample_sizes
    if rule.is_final:
        return ["This holds if it is the only look at the data: testing again later spoils it."]
    if rule.horizon is None:
        if not data.has_undecided_contrast:
            return []
        return [
            "A planned test needs about half the data: give horizon, the planned trials a group, "
            "or final if this is your only look."
        ]
    horizon, finished_count = f"{rule.horizon:,}", int((sample_sizes >= rule.horizon).sum())
    if data.is_last_look:
        return [f"The horizon of {horizon} a group is reached, so this is the last look."]
    if finished_count:
        return [
            f"{finished_count:,} of the {len(sample_sizes):,} comparisons have reached the horizon "
            f"of {horizon} a group, so this is the last look at those."
        ]
    return [
        f"The smallest group is at {int(sample_sizes.min()):,} of the planned {horizon}. You may "
        "look as often as you like until it gets there."
    ]


def _describe_missing_data(data: ComparisonData) -> list[str]:
    """Return sentences on arms without trials and on partitions with a single arm."""
    design, sentences = data.design, []
    if (empty_arms := design.keys.filter(~design.counts.any(axis=1))).height:
        names = format_arm_names(design, empty_arms)
        sentences.append(f"There are no trials for {names}: only the prior speaks there.")
    if (singleton_indices := design.partition_offsets[design.partition_sizes == 1]).size:
        names = format_arm_names(design, design.keys[singleton_indices])
        sentences.append(f"There is no other group to set against {names}.")
    return sentences
