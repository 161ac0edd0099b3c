"""`estimate` with clusters: the mean of the cluster rates, in each group and category.

With few clusters the posterior is that of a hierarchical beta-binomial model. That model gives
large clusters more weight, and assumes Beta-distributed rates, so it is biased if either is wrong.
The design-based posterior, a Beta of the effective counts, assumes neither, but needs many
clusters. It replaces the model where there are enough, and otherwise extends the model's
interval if the two disagree.
"""

from dataclasses import dataclass

import numpy as np

from tallybayes.analyses.common.posterior import CountArray, compute_posterior_columns
from tallybayes.analyses.common.priors import build_marginal_priors
from tallybayes.analyses.common.tables import count_reported_categories, sum_trials
from tallybayes.analyses.estimate.cluster_sample import ClusterSample
from tallybayes.analyses.estimate.fit import EstimateFit, SummaryOptions
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.histograms import CountHistogram
from tallybayes.numerics.hierarchical.marginal import compute_mean_rate_posterior
from tallybayes.numerics.hierarchical.model import HierarchicalModel
from tallybayes.numerics.hierarchical.quadrature import match_beta_moments
from tallybayes.typing import BoolArray, FloatArray

_MIN_DESIGN_BASED_CLUSTERS = 300  # Required with a success, and also with a failure.
_MAX_RELATIVE_SHIFT = 0.06  # Of the interval width. At the level 0.95, it costs 0.6% of coverage.


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusteredFit(EstimateFit):
    """The posterior of μ, the mean of the cluster rates, in each row of the table."""

    sample: ClusterSample
    priors: FloatArray
    """The shapes of the Beta prior of μ, as rows × 2."""
    scaled_priors: FloatArray
    """`priors`, rescaled in the rows where an outcome is rare."""
    shapes: FloatArray
    """(a, b) of the moment-matched Beta, as 2 × rows."""
    reported_count: int

    @property
    def is_prior_scaled(self) -> bool:
        """Whether the prior of any row was rescaled."""
        return bool((self.scaled_priors != self.priors).any())

    def compute_prior_shapes(self) -> FloatArray:
        """Return each row's prior of μ."""
        return self.scaled_priors

    def compute_shapes(self) -> FloatArray:
        """Return the Beta with each posterior's mean and variance, as 2 × rows."""
        return self.shapes

    def compute_test_counts(self) -> FloatArray:
        """Return the effective counts for a sequential test."""
        return self.sample.compute_test_counts()

    def compute_log_evidence(self) -> FloatArray:
        """Return each group's log marginal likelihood under the hierarchical model."""
        if self.reported_count > 1:  # Each category has a separate model.
            return np.full(len(self.priors) // self.reported_count, np.nan)
        log_evidence, has_clusters = np.zeros(len(self.priors)), self.sample.cluster_counts > 0
        row_indices = np.flatnonzero(has_clusters)

        def compute_block(submodel: HierarchicalModel, block: slice) -> None:
            log_evidence[row_indices[block]] = compute_mean_rate_posterior(submodel).log_evidence

        if len(row_indices):
            model = _build_model(self.sample, self.priors, has_clusters)
            model.run_in_partition_blocks(compute_block)
        return log_evidence


def fit_clustered_trials(
    count_data: CountData, histogram: CountHistogram, alpha: FloatArray, options: SummaryOptions
) -> ClusteredFit:
    """Fit each group and reported category separately. `alpha` is the prior of μ."""
    group_count, reported_count = len(count_data.counts), count_reported_categories(count_data)
    sample = ClusterSample.from_histogram(histogram, group_count, reported_count)
    priors = np.tile(build_marginal_priors(alpha, reported_count), (group_count, 1))
    counts, trials = count_data.counts[:, :reported_count], sum_trials(count_data.counts)

    shapes = priors.T + sample.proportions * sample.compute_effective_trials()
    columns: dict[str, CountArray] = {
        "clusters": sample.cluster_counts.astype(np.int64),
        "mle": compute_posterior_columns(alpha, counts, trials, None)["mle"],
        "cluster_mean": np.where(sample.cluster_counts > 0, sample.proportions[0], np.nan),
        **options.summarize_betas(*shapes),
    }

    is_modeled, scaled_priors = _select_modeled_rows(sample), priors.copy()
    if is_modeled.any():
        model = _build_model(sample, priors, is_modeled)
        statistics = np.empty((7, len(model.prior)))

        def compute_block(submodel: HierarchicalModel, block: slice) -> None:
            statistics[:, block] = _summarize_mean_rate(submodel, options)

        model.run_in_partition_blocks(compute_block)
        fitted = dict(
            zip(("mean", "mode", "lower", "upper", "p_above"), statistics[:5], strict=True)
        )
        _extend_biased_intervals(fitted, {name: columns[name][is_modeled] for name in columns})
        for name in fitted.keys() & columns.keys():
            columns[name][is_modeled] = fitted[name]
        shapes[:, is_modeled] = statistics[5:]
        scaled_priors[is_modeled] = model.prior

    if not count_data.is_rate:  # Separately fitted means need not sum to 1.
        means = columns["mean"].reshape(group_count, reported_count)
        columns["mean"] = (means / means.sum(axis=1, keepdims=True)).ravel()
        shapes = shapes.sum(axis=0) * np.array([columns["mean"], 1 - columns["mean"]])
    return ClusteredFit(
        alpha=alpha,
        columns=columns,
        sample=sample,
        priors=priors,
        scaled_priors=scaled_priors,
        shapes=shapes,
        reported_count=reported_count,
    )


def _extend_biased_intervals(
    fitted: dict[str, FloatArray], design_based: dict[str, FloatArray]
) -> None:
    """Extend the `fitted` intervals over the `design_based` ones where their centers disagree."""
    widths = [columns["upper"] - columns["lower"] for columns in (fitted, design_based)]
    shift = np.abs(fitted["mean"] - design_based["cluster_mean"])
    is_biased = shift > _MAX_RELATIVE_SHIFT * np.minimum(*widths)
    for name, extend in ("lower", np.minimum), ("upper", np.maximum):
        extend(fitted[name], design_based[name], out=fitted[name], where=is_biased)


def _select_modeled_rows(sample: ClusterSample) -> BoolArray:
    """Return whether each row requires the hierarchical model."""
    informative_counts = np.minimum(
        sample.sum_by_row(sample.successes > 0), sample.sum_by_row(sample.successes < sample.trials)
    )
    # If every cluster has one trial, the design-based posterior is exact.
    has_repeats = sample.sum_by_row(sample.trials) > sample.cluster_counts
    return has_repeats & (informative_counts < _MIN_DESIGN_BASED_CLUSTERS)


def _build_model(
    sample: ClusterSample, priors: FloatArray, is_selected: BoolArray
) -> HierarchicalModel:
    """Return a model with one partition per selected row. Each must have a cluster."""
    entries = is_selected[sample.row_indices]
    partition_indices = (is_selected.cumsum() - 1)[sample.row_indices[entries]]
    return HierarchicalModel.from_counts(
        (partition_indices, sample.successes[entries], sample.trials[entries]),
        sample.multiplicities[entries],
        priors[is_selected],
    )


def _summarize_mean_rate(model: HierarchicalModel, options: SummaryOptions) -> list[FloatArray]:
    """Return mean, mode, lower, upper, p_above, and the Beta shapes a and b."""
    level, interval, threshold = options
    posterior = compute_mean_rate_posterior(model)
    # With no successes (or no failures), the mode is at 0 (or 1), outside the quadrature nodes.
    has_mode_at_zero, has_mode_at_one = ((model.totals < 0.5) & (model.prior <= 1)).T
    boundary_cases = [has_mode_at_zero & has_mode_at_one, has_mode_at_zero, has_mode_at_one]
    mode = np.select(boundary_cases, [np.nan, 0.0, 1.0], posterior.compute_mode())
    compute_quantile = posterior.compute_quantile
    lower, upper = compute_quantile((1 - level) / 2), compute_quantile((1 + level) / 2)
    if interval == "hdi":
        hdi_lower, hdi_upper = posterior.compute_hdi(level)
        lower = np.select(boundary_cases, [lower, 0.0, compute_quantile(1 - level)], hdi_lower)
        upper = np.select(boundary_cases, [upper, compute_quantile(level), 1.0], hdi_upper)
    p_above = posterior.compute_p_above(0.5 if threshold is None else threshold)
    a, b = match_beta_moments(*posterior.moments)
    return [posterior.moments[0], mode, lower, upper, p_above, a, b]
