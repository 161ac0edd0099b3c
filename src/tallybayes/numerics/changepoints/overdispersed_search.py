"""The change point search for steps of several trials, whose noise may exceed the binomial."""

from dataclasses import replace

import numpy as np

from tallybayes.numerics.base.ragged import compute_sorted_union
from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts
from tallybayes.numerics.changepoints.integrated_noise import (
    NoisySeries,
    compute_component_prior,
    compute_mixture_log_ratio,
    fit_component_prior,
)
from tallybayes.numerics.changepoints.localization import find_best_splits
from tallybayes.numerics.changepoints.marginalization import (
    compute_segmentation_log_prior,
)
from tallybayes.numerics.changepoints.overdispersion import Dispersion, DispersionEstimator
from tallybayes.numerics.changepoints.search import (
    Segmentation,
    compute_segmentation_log_factor,
    search_changepoints,
)
from tallybayes.typing import BoolArray, FloatArray

_MAX_REFITS = 4
_MIN_STEPS_FOR_POINT_ESTIMATE = 500
_REFIT_RATIO = 1.05  # A smaller change of the dispersion does not justify another search.


def search_overdispersed_changepoints(
    counts: CumulativeCounts,
    log_threshold: float,
    residual_fractions: FloatArray,
    max_autocorrelation: FloatArray,
    *,
    shares_noise_prior: bool,
) -> tuple[Segmentation, NoisySeries]:
    """Segment series with multiple trials per step, and return their noise model too.

    The search alternates with estimating the dispersion within the segments that it found. The
    first search treats the steps as independent. From the second on, the dispersion only increases.

    `residual_fractions` is each series' proportion of degrees of freedom that seasonal adjustment
    left. `max_autocorrelation` is the largest that is attributed to noise, not to changes.
    With `shares_noise_prior`, the other series inform each one's prior of the noise parameters.
    """
    estimator = DispersionEstimator(counts, residual_fractions)
    dispersion = estimator.estimate_independent(estimator.find_jumps())
    segmentation = search_changepoints(dispersion.deflate_counts(counts), log_threshold)
    for iteration in range(_MAX_REFITS):
        previous = dispersion.ratio
        estimate = estimator.estimate(segmentation.changepoints, max_autocorrelation)
        is_stale = estimate > _REFIT_RATIO * previous
        if not iteration:
            is_stale |= previous > _REFIT_RATIO * estimate
        if not is_stale.any():
            break
        dispersion = replace(dispersion, ratio=np.where(is_stale, estimate, previous))
        segmentation = _repeat_search(
            segmentation, dispersion.deflate_counts(counts), is_stale, log_threshold
        )
    series = NoisySeries(counts, dispersion, residual_fractions, max_autocorrelation)
    log_factor = _limit_log_factor(segmentation, series, shares_noise_prior=shares_noise_prior)
    return replace(segmentation, log_factor=log_factor), series


def finalize_dispersion(
    series: NoisySeries, segmentation: Segmentation, is_changed: BoolArray
) -> Dispersion:
    """Return the dispersion for the intervals, once only the series in `is_changed` are segmented.

    The search's estimate is too low for an unsegmented series whose change points were discarded,
    and too uncertain for a short one.
    """
    counts, ratio = series.counts, series.dispersion.ratio.copy()
    needs_refit = (ratio > 1) & (np.diff(counts.offsets) < _MIN_STEPS_FOR_POINT_ESTIMATE)
    needs_refit[counts.find_series_indices(segmentation.changepoints)] = True
    needs_refit &= ~is_changed
    if needs_refit.any() and len(indices := np.flatnonzero(needs_refit & series.can_have_noise())):
        ratio[indices] = np.maximum(ratio[indices], series.estimate_unsegmented_dispersion(indices))
    return replace(series.dispersion, ratio=ratio)


def _limit_log_factor(
    segmentation: Segmentation, series: NoisySeries, *, shares_noise_prior: bool
) -> FloatArray:
    """Return the log Bayes factors, limited to those with the noise parameters integrated out.

    Formula: a Bayes factor is the term of one segmentation over that segmentation's posterior
             probability (Chib's identity). The term is evaluated with the noise integrated out, and
             the probability is that of the search. The best single change point replaces a
             segmentation that overfits. A series without change points is unchanged.
    """
    counts, log_factor = segmentation.cumulative_counts, segmentation.log_factor.copy()
    has_noise = series.can_have_noise()
    changepoints = segmentation.select_changepoints(has_noise)
    if not len(changepoints):
        return log_factor
    changed, changepoint_counts = np.unique_counts(counts.find_series_indices(changepoints))
    position_counts = np.diff(counts.offsets)[changed] - 1
    log_terms = compute_segmentation_log_factor(counts, changepoints)
    log_weights = compute_segmentation_log_prior(changepoint_counts, position_counts)
    log_weights -= np.minimum(log_terms - log_factor, 0)[changed]
    log_evidence = series.compute_log_evidence(changed, changepoints)

    # A series informs the prior by its noise within segments, or else its changes would be learned
    # as autocorrelation. One without change points is split too: it may have a weak change.
    fitted = np.flatnonzero(has_noise) if shares_noise_prior else changed
    rows = fitted.searchsorted(changed)
    splits, split_log_posterior = find_best_splits(counts, fitted)
    fitted_log_evidence = series.compute_log_evidence(fitted, splits)
    split_log_terms = fitted_log_evidence[..., rows] - split_log_posterior[rows]
    split_log_terms += compute_segmentation_log_prior(np.ones_like(changed), position_counts)
    prior = compute_component_prior(series.max_autocorrelation[fitted])
    if shares_noise_prior and len(fitted) > 1:
        fitted_log_evidence[..., rows] = log_evidence
        prior = fit_component_prior(prior, fitted_log_evidence)

    log_ratio = compute_mixture_log_ratio(
        prior[..., rows],
        np.maximum(log_evidence + log_weights, split_log_terms),
        series.compute_log_evidence(changed, changepoints[:0]),
    )
    log_factor[changed] = np.minimum(log_factor[changed], log_ratio)
    return log_factor


def _repeat_search(
    previous: Segmentation, counts: CumulativeCounts, is_stale: BoolArray, log_threshold: float
) -> Segmentation:
    """Search `counts` for the series in `is_stale`, and retain `previous` for the others."""
    stale_counts, steps = counts.select_series(np.flatnonzero(is_stale))
    update = search_changepoints(stale_counts, log_threshold)
    log_factor = previous.log_factor.copy()
    log_factor[is_stale] = update.log_factor
    changepoints = compute_sorted_union(
        previous.select_changepoints(~is_stale), steps[update.changepoints]
    )
    return Segmentation(counts, log_factor, changepoints)
