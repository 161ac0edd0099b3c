"""`--fail-on`: the check of a call and of its result against `VerbSpec.findings`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tallybayes.analyses.common.result import Decision
from tallybayes.analyses.common.verdicts import FINDINGS, Assessment, Verdict
from tallybayes.data.parsing.columns import suggest_closest_match
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.registry import VERBS, VERBS_BY_NAME, OutputKind, VerbSpec

_DIRECTIONAL_FINDINGS = set[str](Assessment) - set[str](Verdict)


def list_findings(verbs: Iterable[VerbSpec]) -> list[str]:
    """Return the distinct findings of `verbs`."""
    return list(dict.fromkeys(finding for verb in verbs for finding in verb.findings))


def list_constituent_verbs(verb: VerbSpec) -> Sequence[VerbSpec]:
    """Return the verbs whose results a call of `verb` may contain."""
    return VERBS if verb.output_kind is OutputKind.PAGE else [verb]


@dataclass(frozen=True)
class Gate:
    """The findings that make one call exit with status 1.

    A finding that the call can never give is an error, since its gate would always pass.
    """

    verb: VerbSpec
    options: Mapping[str, Any]
    findings: Collection[str]

    def validate_call(self) -> None:
        """Raise `InputError` for a finding that the verb and its options rule out."""
        verbs = list_constituent_verbs(self.verb)
        for finding in self.findings:
            if finding not in FINDINGS:
                suggestion = suggest_closest_match(finding, FINDINGS)
                raise _make_error(finding, f"is not a verdict or a decision.{suggestion}", verbs)
        self._validate_findings(verbs, f"{self.verb.name} never gives.")

    def validate_result(self, result: Any) -> None:
        """Raise `InputError` for a finding that the kind of data rules out."""
        is_report = self.verb.output_kind is OutputKind.PAGE
        results = result.results if is_report else {self.verb.name: result}
        verbs = [VERBS_BY_NAME[name] for name in results]
        self._validate_findings(verbs, "no section of this report gives.")
        if not any(
            isinstance(item, Decision) and "decision" in item.verdicts.columns
            for item in results.values()
        ):
            for finding in sorted(_DIRECTIONAL_FINDINGS.intersection(self.findings)):
                problem = "requires success or scores: several categories have no direction."
                raise _make_error(finding, problem)

    def select_findings(self, result: Any) -> list[str]:
        """Return those of `findings` that occur in `result`."""
        return sorted(result.list_findings() & set(self.findings)) if self.findings else []

    def _validate_findings(self, verbs: Sequence[VerbSpec], problem: str) -> None:
        for finding in self.findings:
            requirements = [verb.findings[finding] for verb in verbs if finding in verb.findings]
            if not requirements:
                raise _make_error(finding, problem, verbs)
            if all(name and self.options.get(name) is None for name in requirements):
                raise _make_error(finding, f"requires --{requirements[0]}.")


def _make_error(finding: str, problem: str, verbs: Iterable[VerbSpec] = ()) -> InputError:
    choices = list_findings(verbs)
    hint = f" The choices are {format_labels(choices, len(choices))}." if choices else ""
    return InputError(f"fail_on has {quote_label(finding)}, which {problem}{hint}", "fail_on")
