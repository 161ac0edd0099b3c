"""Mode, density and marginal likelihood of the Dirichlet, and of the Beta as its binary case.

Categories are on the last axis, unless a function states otherwise.

Differences of `gammaln` cancel catastrophically under a concentrated prior. The marginal
likelihoods write each Gamma function in Stirling's form instead, and collect the large terms into
sums whose terms have the same sign. For them:

Range: alpha > 0 and counts >= 0, not necessarily integers, up to 1e15.
Error: below 1e-13, relative for magnitudes above 1 and absolute otherwise.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
lazy import scipy

from tallybayes.numerics.special.stirling import (
    HALF_LOG_TAU,
    compute_deviance,
    compute_stirling_remainder,
)
from tallybayes.typing import FloatArray

_BOUNDARY_THRESHOLD = 1e-200  # For a smaller proportion, the deviance could underflow.
_DOMINANT_PROPORTION = 0.75  # Above it, the complement is summed rather than subtracted.


def sum_other_categories(alpha: FloatArray) -> FloatArray:
    """Return, for each category, the sum over all the other categories.

    Subtracting a dominant category from the total would cancel catastrophically.
    """
    if alpha.shape[-1] == 2:
        return alpha[..., ::-1]
    total = alpha.sum(axis=-1, keepdims=True)
    is_dominant = alpha > _DOMINANT_PROPORTION * total
    nondominant_total = np.where(is_dominant, 0, alpha).sum(axis=-1, keepdims=True)
    return np.where(is_dominant, nondominant_total, total - alpha)


def compute_beta_mode(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return the mode: 0 or 1 for a monotone density, NaN for a uniform or U-shaped one."""
    a_exponent, b_exponent = a - 1, b - 1
    if min(a_exponent.min(initial=1), b_exponent.min(initial=1)) > 0:
        return np.asarray(a_exponent / (a_exponent + b_exponent))
    with np.errstate(all="ignore"):
        mode = np.maximum(a_exponent, 0) / (np.maximum(a_exponent, 0) + np.maximum(b_exponent, 0))
    is_increasing = (a_exponent == 0) & (b_exponent < 0)
    is_decreasing = (b_exponent == 0) & (a_exponent < 0)
    boundary_mode = np.where(is_increasing, 1.0, np.where(is_decreasing, 0.0, np.nan))
    return np.where((a_exponent > 0) | (b_exponent > 0), mode, boundary_mode)


def compute_dirichlet_mode(alpha: FloatArray) -> FloatArray:
    """Return the joint mode, or NaN where there is no unique mode."""
    if alpha.shape[-1] == 2:
        return compute_beta_mode(alpha, alpha[..., ::-1])
    exponents = alpha - 1
    total = exponents.sum(axis=-1, keepdims=True)
    has_mode = (exponents >= 0).all(axis=-1, keepdims=True) & (total > 0)
    return exponents / np.where(has_mode, total, np.nan)


def _compute_log_normalizer(alpha: FloatArray) -> FloatArray:
    """Return alpha log(alpha) - alpha - lgamma(alpha)."""
    return 0.5 * np.log(alpha) - HALF_LOG_TAU - compute_stirling_remainder(np.asarray(alpha))


def compute_dirichlet_log_density(
    alpha: Sequence[FloatArray] | FloatArray, x: Sequence[FloatArray] | FloatArray
) -> FloatArray:
    """Return the log density at points `x` on the simplex. Categories are on the first axis.

    Formula: Stirling's form, in which the terms that grow with alpha are deviances.
             On the boundary, the direct product, which gives 0, a finite limit or infinity.
    Error:   absolute, about 1e-15 (1 + |alpha - x sum(alpha)|), equal to the effect of rounding x.
    """
    total_concentration = np.asarray(sum(alpha))
    with np.errstate(all="ignore"):
        log_density = -_compute_log_normalizer(total_concentration)
        for concentration, proportion in zip(alpha, x, strict=True):
            deviance = compute_deviance(concentration, total_concentration * proportion)
            term = -deviance - np.log(proportion)
            if np.any(is_on_boundary := proportion < _BOUNDARY_THRESHOLD):
                log_scale = concentration * (1 + np.log(total_concentration / concentration))
                boundary_term = scipy.special.xlogy(concentration - 1, proportion) + log_scale
                term = np.where(is_on_boundary, boundary_term, term)
            log_density = log_density + term + _compute_log_normalizer(concentration)
    return log_density


def compute_beta_log_density(a: FloatArray, b: FloatArray, x: FloatArray) -> FloatArray:
    """Return the log density of Beta(a, b), for 0 <= x <= 1."""
    return compute_dirichlet_log_density((a, b), (x, 1 - x))


def _move_categories_to_first_axis(
    alpha: ArrayLike, counts: ArrayLike
) -> tuple[FloatArray, FloatArray]:
    """Return both arrays with the categories first, where NumPy sums a short axis fastest."""
    arrays = [np.asarray(values, dtype=np.float64) for values in (alpha, counts)]
    ndim = max(array.ndim for array in arrays)
    axes = (ndim - 1, *range(ndim - 1))
    alpha, counts = (
        np.ascontiguousarray(
            array.reshape((1,) * (ndim - array.ndim) + array.shape).transpose(axes)
        )
        for array in arrays
    )
    if len(alpha) != len(counts):
        alpha, counts = np.broadcast_arrays(alpha, counts)
    return alpha, counts


def _compute_rising_factorial_correction(x: FloatArray, n: FloatArray) -> FloatArray:
    """Return the lower-order terms of lgamma(x + n) - lgamma(x)."""
    return (
        compute_stirling_remainder(np.asarray(x + n))
        - compute_stirling_remainder(np.asarray(x))
        - 0.5 * np.log1p(n / x)
    )


def compute_log_rising_factorial(x: ArrayLike, n: ArrayLike) -> FloatArray:
    """Return lgamma(x + n) - lgamma(x)."""
    x, n = np.asarray(x, dtype=np.float64), np.asarray(n, dtype=np.float64)
    leading_terms = n * (np.log(x + n) - 1) + x * np.log1p(n / x)
    return leading_terms + _compute_rising_factorial_correction(x, n)


def _compute_evidence_terms(
    alpha: FloatArray, counts: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the log Occam factor, the posterior mean and the trial count.

    The Occam factor is the evidence divided by the likelihood at the posterior mean.
    Categories are on the first axis.
    """
    total_concentration, trials = alpha.sum(axis=0), counts.sum(axis=0)
    mean = (alpha + counts) / (total_concentration + trials)
    category_terms = _compute_rising_factorial_correction(alpha, counts) - compute_deviance(
        alpha, total_concentration * mean
    )
    total_term = _compute_rising_factorial_correction(total_concentration, trials)
    return category_terms.sum(axis=0) - total_term, mean, trials


def compute_log_evidence(alpha: ArrayLike, counts: ArrayLike) -> FloatArray:
    """Return log B(alpha + counts) - log B(alpha): the log marginal likelihood of one sequence."""
    alpha, counts = _move_categories_to_first_axis(alpha, counts)
    log_occam_factor, mean, _ = _compute_evidence_terms(alpha, counts)
    # log(mean) is inaccurate near 1, so a dominant category uses the sum of the other means.
    is_dominant = mean > _DOMINANT_PROPORTION
    complement = np.minimum(np.where(is_dominant, 0, mean).sum(axis=0), 0.5)
    log_likelihoods = counts * np.where(is_dominant, np.log1p(-complement), np.log(mean))
    return log_occam_factor + log_likelihoods.sum(axis=0)


def compute_log_evidence_ratio(alpha: ArrayLike, counts: ArrayLike) -> FloatArray:
    """Return log(evidence / maximum likelihood), which is at most 0."""
    alpha, counts = _move_categories_to_first_axis(alpha, counts)
    log_occam_factor, mean, trials = _compute_evidence_terms(alpha, counts)
    return log_occam_factor - compute_deviance(counts, trials * mean).sum(axis=0)


def compute_log_bayes_factor(alpha: ArrayLike, counts: ArrayLike) -> FloatArray:
    """Return log(evidence / likelihood at the prior mean).

    Formula: Stirling's form, whose large terms are the deviances of alpha + counts from their
             expected values. It takes one logarithm per category.
    Error:   as that of `compute_deviance`.
    """
    alpha, counts = _move_categories_to_first_axis(alpha, counts)
    total_concentration, trials = alpha.sum(axis=0), counts.sum(axis=0)
    posterior, growth = alpha + counts, trials / total_concentration + 1
    ratio = alpha * growth
    ratio /= posterior
    log_ratio = np.log(ratio)
    terms = np.subtract(ratio, 1, out=ratio)
    terms -= log_ratio
    terms *= posterior
    log_ratio *= 0.5
    terms += log_ratio
    terms += compute_stirling_remainder(posterior)
    terms -= compute_stirling_remainder(alpha)
    total_term = compute_stirling_remainder(np.asarray(total_concentration + trials))
    total_term -= compute_stirling_remainder(np.asarray(total_concentration))
    return terms.sum(axis=0) - total_term - (len(alpha) - 1) / 2 * np.log(growth)


def _compute_log_factorial_remainder(n: FloatArray) -> FloatArray:
    """Return log n! - (n log n - n)."""
    positive_n = np.asarray(np.where(n > 0, n, 1e6))
    remainder = 0.5 * np.log(positive_n) + HALF_LOG_TAU + compute_stirling_remainder(positive_n)
    return np.where(n > 0, remainder, 0.0)


def compute_dirichlet_multinomial_log_pmf(alpha: ArrayLike, counts: ArrayLike) -> FloatArray:
    """Return the log probability of `counts`, summed over all orderings of the trials."""
    counts = np.asarray(counts, dtype=np.float64)
    category_counts = np.ascontiguousarray(np.moveaxis(counts, -1, 0))
    return (
        compute_log_evidence_ratio(alpha, counts)
        + _compute_log_factorial_remainder(category_counts.sum(axis=0))
        - _compute_log_factorial_remainder(category_counts).sum(axis=0)
    )
