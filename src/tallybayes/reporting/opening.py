"""The sentences that open a report."""

from collections import Counter
from dataclasses import dataclass

from tallybayes.analyses.common.result import Result
from tallybayes.analyses.common.verdicts import Assessment, SplitVerdict, Verdict
from tallybayes.analyses.compare.result import Comparison
from tallybayes.display.formatting import format_list
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.sections import SECTIONS

_MAX_NAMED_CONTRASTS = 6


@dataclass(frozen=True)
class Opening:
    """The main findings."""

    sentences: list[str]
    source_sentences: list[str]
    """`sentences` as the verbs wrote them, without a scope. The sections omit these."""


def build_opening(content: ReportContent) -> Opening:
    """Return the first sentences of the leading section, and the headlines that qualify them."""
    opening = Opening([], [])
    for index, name in enumerate(_select_opening_sections(content)):
        result = content.results[name]
        summary = result.build_summary()
        if isinstance(result, Comparison) and result.verdicts.height > _MAX_NAMED_CONTRASTS:
            mismatch = [summary.headline] * (result.split_verdict == SplitVerdict.MISMATCH)
            opening.sentences.extend([*mismatch, _describe_decision_counts(result)])
            opening.source_sentences.extend(mismatch)
            continue
        headline = summary.headline
        if scope := content.scopes.get(name):
            headline = f"{scope.capitalize()}, {headline[0].lower()}{headline[1:]}"
        detail_count = 0 if index else _count_opening_details(name, result)
        details = summary.details[:detail_count]
        opening.sentences.extend([headline, *details])
        opening.source_sentences.extend([summary.headline, *details])
    return opening


def _describe_decision_counts(comparison: Comparison) -> str:
    """Return the number of contrasts with each decision. The scorecard names them."""
    counts = Counter(comparison.verdicts["decision"])
    decisions = sorted(Assessment, key=lambda decision: decision == Assessment.UNDECIDED)
    phrases = (f"{counts[decision]:,} {decision}" for decision in decisions if counts[decision])
    return f"{counts.total():,} comparisons with the baseline: {format_list(phrases)}."


def _count_opening_details(name: str, result: Result) -> int:
    """Return the section's count or, for several contrasts, one sentence per further decision."""
    detail_count = SECTIONS[name].opening_detail_count
    if isinstance(result, Comparison) and result.verdicts.height > 1:
        detail_count = result.verdicts["decision"].n_unique() - 1
    return detail_count + (SplitVerdict.MISMATCH in result.list_findings())


def _select_opening_sections(content: ReportContent) -> list[str]:
    """Return the main section, and the others that have a verdict or that an option asked for."""
    findings = {name: result.list_findings() for name, result in content.results.items()}
    names = [
        name
        for name in content.results
        if name == content.main_name
        or findings[name] - {Verdict.UNDECIDED}
        # The last row of a track equals the estimate, so its headline would repeat it.
        or (name in content.requested_sections and name != "track")
    ]
    if SplitVerdict.MISMATCH in findings.get("compare", ()):
        return sorted(names, key=lambda name: name != "compare")
    if content.has_changed and content.time_column and content.main_name in ("rank", "estimate"):
        return sorted(names, key=lambda name: name != "changes")
    return names
