"""The list of verbs. It holds only strings, so importing it loads no analysis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from importlib import import_module
from typing import Any


class OutputKind(Enum):
    """What a verb returns, which determines its output options."""

    RESULT = auto()
    """A `Result`: a table, sentences and figures."""
    TABLE = auto()
    """A `Tally` or an array of outcomes."""
    PAGE = auto()
    """A `Report`."""


@dataclass(frozen=True)
class VerbSpec:
    """A verb: the function `name` in the module `import_path`."""

    name: str
    import_path: str
    output_kind: OutputKind = OutputKind.RESULT
    findings: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    """The values of `--fail-on`, each with the option that it requires, if any."""
    follow_function_name: str | None = None
    """The function in the same module that `--follow` calls. It returns a `Monitor`."""

    def load_function(self, name: str | None = None) -> Callable[..., Any]:
        """Import the verb's module and return its function `name`, by default the verb."""
        return getattr(import_module(self.import_path), name or self.name)


_THRESHOLD_FINDINGS = dict.fromkeys(["above", "below", "undecided"], "threshold")
_COMPARISON_FINDINGS = {
    **dict.fromkeys(["better", "worse", "different", "undecided"]),
    **dict.fromkeys(["equivalent", "noninferior"], "margin"),
    "mismatch": "split",
}

VERBS = (
    VerbSpec("estimate", "tallybayes.analyses.estimate", findings=_THRESHOLD_FINDINGS),
    VerbSpec(
        "track",
        "tallybayes.analyses.track",
        findings=_THRESHOLD_FINDINGS,
        follow_function_name="follow",
    ),
    VerbSpec("forecast", "tallybayes.analyses.forecast"),
    VerbSpec("compare", "tallybayes.analyses.compare", findings=_COMPARISON_FINDINGS),
    VerbSpec("plan", "tallybayes.analyses.plan"),
    VerbSpec(
        "fair", "tallybayes.analyses.fair", findings=dict.fromkeys(["biased", "fair", "undecided"])
    ),
    VerbSpec("rank", "tallybayes.analyses.rank"),
    VerbSpec(
        "changes", "tallybayes.analyses.changes", findings=dict.fromkeys(["changed", "undecided"])
    ),
    VerbSpec("ratings", "tallybayes.analyses.ratings"),
    VerbSpec("confusion", "tallybayes.analyses.confusion"),
    VerbSpec(
        "streaks",
        "tallybayes.analyses.streaks",
        findings=dict.fromkeys(["streaky", "alternating", "undecided"]),
    ),
    VerbSpec("report", "tallybayes.reporting", OutputKind.PAGE),
    VerbSpec("tally", "tallybayes.data.tally", OutputKind.TABLE),
    VerbSpec("simulate", "tallybayes.analyses.simulate", OutputKind.TABLE),
)

VERBS_BY_NAME = {verb.name: verb for verb in VERBS}
