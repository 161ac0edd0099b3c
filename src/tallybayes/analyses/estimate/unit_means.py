"""`estimate` with `scores` or `reduce`: the posterior of the mean value of trials or clusters.

Each unit has a value in [0, 1]. Its distribution has a Dirichlet posterior, and the posterior of
its mean is approximated by the Beta with the same mean and variance. For binary values that Beta
is exact.
"""

from dataclasses import dataclass

import numpy as np

from tallybayes.analyses.common.effective_counts import (
    compute_mean_shapes,
    compute_unit_moments,
    count_units,
)
from tallybayes.analyses.common.posterior import CountArray
from tallybayes.analyses.common.priors import JEFFREYS_CONCENTRATION, Prior, resolve_prior
from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.scores import Scores
from tallybayes.analyses.estimate.cluster_sample import compute_sequential_test_counts
from tallybayes.analyses.estimate.fit import EstimateFit, SummaryOptions
from tallybayes.data.model.histograms import CountHistogram
from tallybayes.numerics.special.dirichlet import compute_log_evidence
from tallybayes.typing import FloatArray

_DEFAULT_PRIOR_TOTAL = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitMeanFit(EstimateFit):
    """The posterior of each group's mean value."""

    moments: FloatArray
    """The unit moments of the data, as groups × 3."""
    prior_moments: FloatArray
    counts: CountArray | None
    """Groups × categories, if the units are single trials."""

    def compute_prior_shapes(self) -> FloatArray:
        """Return the Beta with the prior's mean and variance."""
        return compute_mean_shapes(self.prior_moments[None]).T

    def compute_concentrations(self) -> FloatArray | None:
        """Return the prior plus the counts, if the units are single trials."""
        return None if self.counts is None else self.alpha + self.counts

    def compute_shapes(self) -> FloatArray:
        """Return the Beta with each posterior's mean and variance, as 2 × groups."""
        return compute_mean_shapes(self.moments + self.prior_moments)

    def compute_test_counts(self) -> FloatArray:
        """Return the effective counts for a sequential test."""
        return compute_sequential_test_counts(self.moments)

    def compute_log_evidence(self) -> FloatArray:
        """Return the log probability of each group's sequence, or NaN with clusters or weights."""
        if self.counts is None or self.counts.dtype.kind == "f":
            return np.full(len(self.moments), np.nan)
        return compute_log_evidence(self.alpha, self.counts)


def fit_unit_means(
    counts: CountArray,
    clusters: CountHistogram | None,
    quantity: Quantity,
    prior: Prior,
    options: SummaryOptions,
) -> UnitMeanFit:
    """Return the posterior for `counts` of groups × categories, or for their `clusters`."""
    scores = quantity.scores
    if scores:
        alpha, prior_moments = _resolve_score_prior(prior, scores)
    else:
        alpha = resolve_prior(prior, 2, JEFFREYS_CONCENTRATION)
        prior_moments = np.append(alpha, 0)
    moments = compute_unit_moments(counts, clusters, scores, quantity.reduction)
    with np.errstate(invalid="ignore"):  # With no trials, 0/0 gives the intended NaN.
        totals = counts @ scores.scaled_values if scores else counts[:, 0]
        columns: dict[str, CountArray] = {"mle": totals / counts.sum(axis=1)}
        if clusters is not None:
            cluster_counts = count_units(moments)
            columns = {"clusters": cluster_counts} | columns
            columns["cluster_mean"] = moments[:, 0] / cluster_counts
    columns |= options.summarize_betas(*compute_mean_shapes(moments + prior_moments))
    return UnitMeanFit(
        alpha=alpha,
        columns=quantity.scale_columns(columns),
        moments=moments,
        prior_moments=prior_moments,
        counts=counts if clusters is None else None,
    )


def _resolve_score_prior(prior: Prior, scores: Scores) -> tuple[FloatArray, FloatArray]:
    """Return the concentration of each category, and the unit moments of the whole prior.

    By default, one pseudo-trial is divided equally among the distinct scores. An end of the scale
    that no category has also gets a share, so that the posterior variance is never 0.
    """
    values = scores.scaled_values
    levels, level_indices, level_sizes = np.unique(values, return_inverse=True, return_counts=True)
    is_end_unobserved = np.array([levels[-1] < 1, levels[0] > 0])
    if prior is None:
        end_concentration = _DEFAULT_PRIOR_TOTAL / (len(levels) + is_end_unobserved.sum())
        alpha = end_concentration / level_sizes[level_indices]
    else:
        alpha = resolve_prior(prior, len(values))
        end_concentration = alpha.min()
    moments = compute_unit_moments(alpha[None], None, scores)[0]
    moments[:2] += end_concentration * is_end_unobserved
    return alpha, moments
