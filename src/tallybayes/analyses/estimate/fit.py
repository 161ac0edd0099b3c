"""The interface between `estimate` and its methods, and the method for independent trials."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tallybayes.analyses.common.posterior import (
    CountArray,
    compute_interval_columns,
    compute_marginal_shapes,
    compute_posterior_columns,
)
from tallybayes.analyses.common.priors import build_marginal_priors
from tallybayes.analyses.common.tables import sum_trials
from tallybayes.numerics.base.parallel import apply_to_unique_rows
from tallybayes.numerics.base.ragged import find_unique_pairs
from tallybayes.numerics.special.beta_cdf import compute_beta_tail
from tallybayes.numerics.special.dirichlet import compute_beta_mode, compute_log_evidence
from tallybayes.typing import FloatArray


class SummaryOptions(NamedTuple):
    """The validated arguments that select the posterior summaries."""

    level: float
    interval: str
    threshold: float | None
    """In [0, 1], also for scores."""

    def summarize_betas(self, a: FloatArray, b: FloatArray) -> dict[str, FloatArray]:
        """Return `mean`, `mode`, `lower`, `upper` and, given `threshold`, `p_above`."""
        columns = {"mean": a / (a + b), "mode": compute_beta_mode(a, b)}
        columns |= compute_interval_columns(a, b, self.level, self.interval)
        if self.threshold is not None:
            columns["p_above"] = compute_beta_tail(a, b, self.threshold, upper=True)
        return columns


@dataclass(frozen=True, eq=False, kw_only=True)
class EstimateFit(ABC):
    """The posterior of each table row."""

    alpha: FloatArray
    """The prior concentration of each category."""
    columns: dict[str, CountArray]
    """The table's columns after `trials`."""

    @abstractmethod
    def compute_prior_shapes(self) -> FloatArray:
        """Return the shapes of the rows' Beta priors, as priors × 2, in any order."""

    def compute_concentrations(self) -> FloatArray | None:
        """Return groups × categories if the posterior is a Dirichlet, and otherwise None."""
        return None

    @abstractmethod
    def compute_shapes(self) -> FloatArray:
        """Return the shapes of the exact or moment-matched Beta, as 2 × rows."""

    @abstractmethod
    def compute_test_counts(self) -> FloatArray:
        """Return the effective successes and failures for a sequential test, as rows × 2."""

    @abstractmethod
    def compute_log_evidence(self) -> FloatArray:
        """Return each group's log marginal likelihood, or NaN if the method has no likelihood."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ConjugateFit(EstimateFit):
    """The Dirichlet posterior of independent trials."""

    counts: CountArray
    """Groups × categories. With sampling weights, the effective counts, which are floats."""
    reported_count: int

    def compute_prior_shapes(self) -> FloatArray:
        """Return the marginal prior of each reported category."""
        return build_marginal_priors(self.alpha, self.reported_count)

    def compute_concentrations(self) -> FloatArray | None:
        """Return the prior plus the counts, unless they are those of a rate."""
        return self.alpha + self.counts if self.reported_count > 1 else None

    def compute_shapes(self) -> FloatArray:
        """Return the shapes of the marginal Betas, as 2 × rows."""
        counts = self.counts[:, : self.reported_count]
        return np.array(compute_marginal_shapes(self.alpha, counts, sum_trials(self.counts)))

    def compute_test_counts(self) -> FloatArray:
        """Return each row's count and that of all other categories, as rows × 2."""
        counts = self.counts[:, : self.reported_count]
        others = sum_trials(self.counts)[:, None] - counts
        return np.stack([counts.ravel(), others.ravel()], axis=1, dtype=np.float64)

    def compute_log_evidence(self) -> FloatArray:
        """Return the log probability of each group's sequence, or NaN for effective counts."""
        if self.counts.dtype.kind == "f":
            return np.full(len(self.counts), np.nan)
        return compute_log_evidence(self.alpha, self.counts)


def _compute_columns_once(
    alpha: FloatArray, counts: CountArray, trials: CountArray, tail_probability: float | None
) -> dict[str, FloatArray]:
    """Return `compute_posterior_columns`, once per distinct row if rates have few trials each."""
    is_integer_rate = counts.shape[1] == 1 and counts.dtype.kind == "i"
    if not (
        is_integer_rate and 2 * (int(counts.max()) + 1) * (int(trials.max()) + 1) < len(trials)
    ):
        return compute_posterior_columns(alpha, counts, trials, tail_probability)
    successes, trials, inverse = find_unique_pairs(counts[:, 0], trials)
    columns = compute_posterior_columns(alpha, successes[:, None], trials, tail_probability)
    return {name: column.take(inverse) for name, column in columns.items()}


def fit_independent_trials(
    counts: CountArray, reported_count: int, alpha: FloatArray, options: SummaryOptions
) -> ConjugateFit:
    """Return the posterior of the first `reported_count` categories of groups × categories."""
    level, interval, threshold = options
    reported, trials = counts[:, :reported_count], sum_trials(counts)
    central_tail = (1 - level) / 2 if interval == "central" else None
    columns = _compute_columns_once(alpha, reported, trials, central_tail)
    if threshold is not None or interval == "hdi":
        a, b = compute_marginal_shapes(alpha, reported, trials)
        if interval == "hdi":
            columns |= compute_interval_columns(a, b, level, interval)
        if threshold is not None:
            compute_tail = partial(compute_beta_tail, x=threshold, upper=True)
            columns["p_above"] = apply_to_unique_rows(compute_tail, a, b)
    return ConjugateFit(alpha=alpha, columns=columns, counts=counts, reported_count=reported_count)
