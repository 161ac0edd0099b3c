"""The records of a comparison: its options, statistics and decisions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from tallybayes.analyses.common.multiple_testing import Correction
from tallybayes.analyses.common.priors import JEFFREYS_CONCENTRATION
from tallybayes.analyses.common.verdicts import Verdict
from tallybayes.analyses.compare.design import ComparisonDesign
from tallybayes.analyses.compare.metric import Metric
from tallybayes.analyses.compare.split import SplitCheck
from tallybayes.notes import Note
from tallybayes.numerics.hypothesis.decisions import Evidence, StoppingRule, VarianceEstimates
from tallybayes.typing import BoolArray, FloatArray, IntArray

ARM_COLUMNS = ("mean", "lower", "upper", "p_best", "expected_loss")
CONTRAST_COLUMNS = (
    "p_beats_baseline",
    *(name + suffix for name in ("difference", "lift") for suffix in ("", "_lower", "_upper")),
)
DECISION_COLUMNS = {
    "difference": ("decision_lower", "decision_upper"),
    "lift": ("decision_lift_lower", "decision_lift_upper"),
}
DECISION_BOUND_COLUMNS = [name for names in DECISION_COLUMNS.values() for name in names]


@dataclass(frozen=True, eq=False)
class ComparisonOptions:
    """The validated statistical options of `compare`."""

    metric: Metric
    baseline: object
    prior: FloatArray
    """The Beta shape parameters of every arm."""
    level: float
    tail_probability: float
    margin: float | None
    """On the metric's scale."""
    stopping_rule: StoppingRule
    correction: Correction

    @property
    def scaled_margin(self) -> float | None:
        """`margin` as a difference on [0, 1]."""
        return None if self.margin is None else self.margin / self.metric.span


@dataclass(frozen=True, eq=False)
class ComparisonStatistics:
    """Per-arm and per-contrast statistics. Each comparison method fills the arrays in place."""

    counts: FloatArray
    """Effective successes and failures, of shape (arm_count, 2)."""
    posterior_shapes: FloatArray
    """Each arm's Beta posterior, of shape (arm_count, 2)."""
    arm_statistics: FloatArray
    """One row per name in `ARM_COLUMNS`, and one column per arm."""
    contrast_statistics: FloatArray
    """One row per name in `CONTRAST_COLUMNS`, and one column per contrast."""
    p_within_margin: FloatArray
    """P(|difference| < margin) for each contrast, or 0 without a margin."""

    @property
    def effective_trials(self) -> FloatArray:
        """Each arm's effective number of trials."""
        return self.counts.sum(axis=1)

    @property
    def observed_rates(self) -> FloatArray:
        """Each arm's rate without the prior, or NaN without trials."""
        trials = self.effective_trials
        return np.asarray(self.counts[:, 0] / np.where(trials > 0, trials, np.nan))

    @property
    def rate_bounds(self) -> FloatArray:
        """A writable view of the rows `lower` and `upper`."""
        return self.arm_statistics[1:3]

    @property
    def p_best(self) -> FloatArray:
        """A writable view of the row `p_best`."""
        return self.arm_statistics[3]

    @property
    def expected_loss(self) -> FloatArray:
        """A writable view of the row `expected_loss`."""
        return self.arm_statistics[4]

    @property
    def p_beats_baseline(self) -> FloatArray:
        """A writable view of the row `p_beats_baseline`."""
        return self.contrast_statistics[0]

    @property
    def contrast_quantiles(self) -> FloatArray:
        """A writable view of shape (2, 3, contrast_count).

        Axis 0 is difference and lift; axis 1 is median, lower bound and upper bound.
        """
        return self.contrast_statistics[1:].reshape(2, 3, -1, copy=False)


class MethodDiagnostics(NamedTuple):
    """What a comparison method reports about itself."""

    sentences: tuple[str, ...] = ()
    """Summary sentences that describe the method and its warnings."""
    notes: tuple[Note, ...] = ()
    """The notes on the data that was used, and then the method's own."""
    columns: tuple[pl.Series, ...] = ()
    """Extra table columns, such as each arm's clusters, items or effective trials."""
    dispersion: float | None = None
    """The largest significant Pearson dispersion of any partition."""
    is_adjusted: bool = False
    """Whether clusters, strata, weights or overdispersion determine the effective trials."""
    precaution: str = ""
    """The summary sentence for `Decisions.is_limited_by_variances`."""


class MethodResult(NamedTuple):
    """The output of a comparison method: independent or paired."""

    design: ComparisonDesign
    statistics: ComparisonStatistics
    evidence: Evidence
    unit_counts: IntArray
    """Each arm's trials, clusters or shared items: the quantity that `horizon` refers to."""
    diagnostics: MethodDiagnostics
    variances: VarianceEstimates | None = None
    """The variation between periods, strata or rows, if there are any."""


class Decisions(NamedTuple):
    """The outcome of the tests."""

    verdicts: pl.DataFrame
    """One row per contrast. The last column is `decision`, or `verdict` for proportions."""
    alpha: float
    """The significance level of each test, after the correction for multiple testing."""
    sample_sizes: IntArray
    """The unit count of each contrast's smaller arm."""
    is_limited_by_variances: bool
    """Whether the t-test on `MethodResult.variances` prevents a verdict or widens an interval."""


@dataclass(frozen=True, eq=False)
class ComparisonData:
    """A computed comparison: the input of its summary and its plots."""

    options: ComparisonOptions
    method: MethodResult
    decisions: Decisions
    table: pl.DataFrame
    """One row per arm."""
    split: SplitCheck | None

    @property
    def design(self) -> ComparisonDesign:
        """The arms and their partitions."""
        return self.method.design

    @property
    def verdicts(self) -> pl.DataFrame:
        """One row per contrast."""
        return self.decisions.verdicts

    @property
    def baselines(self) -> pl.DataFrame:
        """The keys of each partition's baseline arm."""
        return self.design.keys[self.design.baseline_indices]

    @property
    def metric(self) -> Metric:
        """The measured quantity."""
        return self.options.metric

    @property
    def has_undecided_contrast(self) -> bool:
        """Whether a decision is undecided or, if there is no direction, a verdict."""
        return Verdict.UNDECIDED.value in self.verdicts[:, -1]

    @property
    def is_last_look(self) -> bool:
        """Whether the stopping rule allows no further look at any contrast."""
        rule, sample_sizes = self.options.stopping_rule, self.decisions.sample_sizes
        return rule.is_final or bool(rule.horizon and (sample_sizes >= rule.horizon).all())

    @property
    def shows_observed_values(self) -> bool:
        """Whether text and figures show observed values in place of posterior point estimates.

        The default prior weighs one trial, which distorts an estimate from few effective trials.
        """
        is_default_prior = bool((self.options.prior == JEFFREYS_CONCENTRATION).all())
        return is_default_prior and self.method.diagnostics.is_adjusted

    @property
    def arm_rows(self) -> pl.DataFrame:
        """`table`, with the point estimate to show as `mean`."""
        if not self.shows_observed_values:
            return self.table
        observed = self.metric.convert_rates(self.method.statistics.observed_rates)
        return self.table.with_columns(
            mean=np.where(np.isnan(observed), self.table["mean"], observed)
        )

    @property
    def display_rows(self) -> pl.DataFrame:
        """One row per contrast: `arm_rows`, `verdicts`, `baseline_mean` and `is_lower_better`.

        The intervals of the difference and the lift are the decision intervals. Their point
        estimate is the posterior median, unless the prior determines it or moves it out of the
        interval; then it is the observed value, which is NaN without trials.
        """
        design, counts, arm_rows = self.design, self.method.statistics.counts, self.arm_rows
        rows = arm_rows[design.treatment_indices].with_columns(
            *self.verdicts.drop(design.label_columns),
            baseline_mean=arm_rows["mean"][design.contrast_indices[0]],
            is_lower_better=design.is_lower_better[design.treatment_indices],
        )
        uses_median = counts.all(axis=1)[design.contrast_indices].all(axis=0)
        uses_median &= not self.shows_observed_values
        scales = [[self.metric.span], [1 if self.metric.has_lift else np.nan]]
        return build_contrast_rows(rows, self.method.evidence.estimates * scales, uses_median)


def build_contrast_rows(
    rows: pl.DataFrame, estimates: FloatArray, uses_median: BoolArray
) -> pl.DataFrame:
    """Return `rows` with the decision intervals in place of the posterior ones.

    The observed `estimates`, [difference, lift] × rows, replace each posterior median that is
    outside its interval or not in `uses_median`.
    """
    for (name, bounds), observed in zip(DECISION_COLUMNS.items(), estimates, strict=True):
        lower, upper = (rows[bound] for bound in bounds)
        is_inside = rows[name].is_between(lower, upper).to_numpy()
        rows = rows.with_columns(
            pl.Series(name, np.where(uses_median & is_inside, rows[name], observed)),
            lower.alias(f"{name}_lower"),
            upper.alias(f"{name}_upper"),
        )
    return rows
