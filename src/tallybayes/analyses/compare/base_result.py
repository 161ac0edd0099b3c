"""What the results of `compare` share: the baselines, the design and the split check."""

from dataclasses import dataclass
from typing import Any
lazy from html import escape

import polars as pl

from tallybayes.analyses.common.result import Decision
from tallybayes.analyses.common.verdicts import SplitVerdict
from tallybayes.analyses.compare.statistics import ComparisonData
from tallybayes.display.tables import wrap_sentences


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseComparison(Decision):
    """A comparison of groups with a baseline.

    Attributes:
        data: The design and statistics from which the summary and the plots are built.
    """

    data: ComparisonData

    @property
    def margin(self) -> float | None:
        """The equivalence margin, if one was given."""
        return self.data.options.margin

    @property
    def baselines(self) -> pl.DataFrame:
        """The group columns of the baseline, with one row per value of `within`."""
        return self.data.baselines

    @property
    def split_verdict(self) -> str | None:
        """Either "ok" or "mismatch" if `split` was given, otherwise None."""
        return None if self.data.split is None else self.data.split.verdict.value

    @property
    def split_sentence(self) -> str | None:
        """The outcome of the split check in plain language, or None if `split` was not given."""
        return None if self.data.split is None else self.data.split.sentence

    def list_findings(self) -> set[str]:
        """Return the verdicts that occur, and "mismatch" if the split check failed."""
        return super().list_findings() | {SplitVerdict.MISMATCH.value} & {self.split_verdict}

    def build_json_fields(self) -> dict[str, Any]:
        """Return the verdicts, the baselines, the design and any significant dispersion."""
        return super().build_json_fields() | {
            "split_verdict": self.split_verdict,
            "baselines": self.baselines,
            "prior": self.data.options.prior,
            "margin": self.margin,
            "dispersion": self.data.method.diagnostics.dispersion,
            "horizon": self.data.options.stopping_rule.horizon,
            "final": self.data.options.stopping_rule.is_final,
        }

    def to_text(self) -> str:
        """Return the tables and the summary. A split mismatch precedes the tables."""
        if self.split_verdict != SplitVerdict.MISMATCH:
            return super().to_text()
        warning, *sentences = self.build_summary().sentences
        blocks = [wrap_sentences([warning]), *self._render_text_blocks(), wrap_sentences(sentences)]
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        html = super()._repr_html_()
        if self.split_verdict != SplitVerdict.MISMATCH:
            return html
        warning = escape(self.split_sentence or "")
        return f"<p><strong>{warning}</strong></p>{html.replace(f'<p>{warning} ', '<p>', 1)}"
