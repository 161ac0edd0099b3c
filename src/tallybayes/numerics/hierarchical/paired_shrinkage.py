"""Shrinkage of the rates of groups that share their items.

Formula: on the variance-stabilizing scale φ = arcsin √rate, the deviations of the G groups from
         their mean are Normal(0, τ²), with τ uniform on (0, π/4). The Bayesian bootstrap over the
         items gives the sampling errors, whose deviations have the mean variance v. Given τ, each
         observed deviation is multiplied by B = τ² / (τ² + v), and its error by √B. The error that
         all groups share is unchanged.
Error:   that of `sample_paired_rates`. B is exact if the errors are exchangeable.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.numerics.contrasts.paired import sample_paired_rates
from tallybayes.typing import FloatArray

_MAX_SPREAD = np.pi / 4
_SPREAD_NODE_COUNT = 512
_STRATUM_COUNT = 64  # Equiprobable values of B.
_MAX_GROUPS_WITH_ALL_DRAWS = 128
_THINNING_STRIDE = 4
_MIN_VARIANCE = 1e-300


class PairedPosterior(NamedTuple):
    """The joint posterior of the groups of one partition."""

    angles: FloatArray
    """Groups × draws of φ. They are not clipped to [0, π/2], so that none are tied."""
    mean: FloatArray
    """Each group's rate at zero sampling error, averaged over τ. It increases with the score."""
    p_value: float
    """The fraction of the errors whose spread reaches that of the observed rates."""


def convert_angles_to_rates(angles: FloatArray) -> FloatArray:
    """Return sin² φ, with φ clipped to [0, π/2]."""
    return np.asarray(np.sin(angles.clip(0, np.pi / 2)) ** 2)


def fit_paired_posterior(values: FloatArray, prior: FloatArray) -> PairedPosterior:
    """Return the posterior for `values` in [0, 1] of items × groups, and a Beta `prior`."""
    item_count, group_count = values.shape
    stride = 1 if group_count <= _MAX_GROUPS_WITH_ALL_DRAWS else _THINNING_STRIDE
    rates = sample_paired_rates(values, prior)[:, ::stride].clip(0, 1)
    # Rounding removes the dependence of a sum on the order of the items, which would break ties.
    totals = values.sum(axis=0).round(9)
    observed = np.arcsin(np.sqrt((totals + prior[0]) / (item_count + prior.sum())))
    errors = np.arcsin(np.sqrt(rates)) - observed[:, None]
    common_errors = errors.mean(axis=0)
    errors -= common_errors
    deviations, error_spreads = observed - observed.mean(), np.einsum("ij,ij->j", errors, errors)
    spread, degrees = float(deviations @ deviations), max(group_count - 1, 1)
    variance = max(float(error_spreads.mean()) / degrees, _MIN_VARIANCE)
    factors = _compute_shrinkage_quantiles(spread, variance, group_count - 1)

    centers = observed.mean() + deviations[:, None] * factors
    strata = errors.reshape(group_count, _STRATUM_COUNT, -1) * np.sqrt(factors)[:, None]
    strata += centers[..., None]
    return PairedPosterior(
        angles=strata.reshape(group_count, -1) + common_errors,
        mean=convert_angles_to_rates(centers).mean(axis=1),
        p_value=float(np.mean(error_spreads >= spread)),
    )


def _compute_shrinkage_quantiles(spread: float, variance: float, degrees: int) -> FloatArray:
    """Return evenly spaced posterior quantiles of B, given the sum of squared deviations.

    With τ = √v sinh u, B is tanh² u, and the density of u is
    cosh(u)^(1 - degrees) exp(-spread / (2 v cosh² u)).
    """
    edges = np.linspace(0, np.arcsinh(_MAX_SPREAD / np.sqrt(variance)), _SPREAD_NODE_COUNT + 1)
    cosh = np.cosh((edges[:-1] + edges[1:]) / 2)
    log_density = (1 - degrees) * np.log(cosh) - spread / (2 * variance * cosh**2)
    cdf = np.append(0, np.exp(log_density - log_density.max()).cumsum())
    probabilities = (np.arange(_STRATUM_COUNT) + 0.5) / _STRATUM_COUNT
    return np.asarray(np.tanh(np.interp(probabilities * cdf[-1], cdf, edges)) ** 2)
