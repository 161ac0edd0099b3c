"""Quantiles of the difference, or the log ratio, of two Beta variables, by Fourier inversion.

It covers shapes too small for the Cornish-Fisher expansion, at a fraction of the cost of root
finding on `compute_contrast_cdf`.

Formula: both variables (or their logarithms) are discretized on Gaussian nodes in windows of
         equal length, so one fixed matrix gives their Fourier coefficients. The contrast's
         coefficients are the product of one with the conjugate of the other, with a period of two
         windows. An inverse FFT brackets each quantile, and one Halley step refines it.
Error:   estimated and returned with the quantiles. It is large for small shapes, whose spectrum
         decays slowly, and where one variable has a much smaller variance than the other.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallybayes.numerics.base.quadrature import build_gauss_legendre_rule
from tallybayes.numerics.base.scalars import Real, map_rows
from tallybayes.numerics.contrasts.cdf import compute_term_variance
from tallybayes.numerics.special.logit_beta import compute_log_expit, compute_truncation_bounds
from tallybayes.typing import BoolArray, FloatArray

_NODE_COUNT, _MODE_COUNT, _FFT_SIZE = 224, 112, 512
_MIN_RELATIVE_SCALE = 1 / 110  # Smallest resolvable standard deviation over the window length.
_FREQUENCIES = np.pi * np.arange(1, _MODE_COUNT + 1)
# The signs shift the contrast's period from (-1, 1) to (0, 2).
_INTEGRATION_FACTORS = (-1) ** np.arange(1, _MODE_COUNT + 1) / (1j * _FREQUENCIES)
_DERIVATIVE_FACTORS = (1j * _FREQUENCIES) ** np.arange(3)[:, None, None, None]
_UNIFORM_CDF = np.arange(_FFT_SIZE) / _FFT_SIZE


def compute_fourier_quantiles(
    a: FloatArray, b: FloatArray, is_ratio: BoolArray, probabilities: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return quantiles and their densities as probabilities × rows, and each row's maximum error.

    The error is NaN if it is unknown. `a` and `b` have shape [first, second] × rows.
    `probabilities` is a column vector.
    """
    with np.errstate(all="ignore"):
        cutoff = 16 - math.log(probabilities.min())
        windows = map_rows(_compute_windows, np.concatenate([a, b, is_ratio[None]]), cutoff)
        starts, length = windows[:2], windows[2]
        spectra, mean_error = _compute_spectra(a, b, is_ratio, starts, length)
        # With u - 1 the contrast in units of the window length, u lies in (0, 2). Its CDF is u / 2
        # plus the real part of Σ coefficients (exp(iωu) - 1).
        padded = np.zeros((len(length), _FFT_SIZE // 2 + 1), np.complex128)
        coefficients = np.multiply(
            spectra[:, 1] * spectra[:, 0].conj(),
            _INTEGRATION_FACTORS,
            out=padded[:, 1 : _MODE_COUNT + 1],
        )
        periodic_part = np.fft.irfft(padded) * (_FFT_SIZE / 2)
        cdf, rows = periodic_part + _UNIFORM_CDF, np.arange(len(padded))
        targets = probabilities + periodic_part[:, 0]
        upper_index = np.maximum((cdf >= targets[..., None]).argmax(axis=2), 1)
        lower_cdf, upper_cdf = cdf[rows, upper_index - 1], cdf[rows, upper_index]
        u = (upper_index - (upper_cdf - targets) / (upper_cdf - lower_cdf)) * (2 / _FFT_SIZE)
        phasors = np.exp(-1j * np.pi * u)[..., None].repeat(_MODE_COUNT, axis=2).cumprod(axis=2)
        columns = np.empty((8, *u.shape))
        columns[:3] = np.vecdot(phasors, coefficients * _DERIVATIVE_FACTORS).real
        columns[3], columns[4] = u, targets
        columns[5] = abs(coefficients[:, -8:]).max(axis=1) * (_MODE_COUNT / 3) + mean_error
        columns[6:] = windows[2:4, None]
        results = map_rows(_refine_quantile, columns.reshape(8, -1)).reshape(3, *u.shape)
        return results[0], results[1], results[2].max(axis=0) * windows[4]


def _compute_windows(
    xp: Any, a1: Real, a2: Real, b1: Real, b2: Real, ratio_flag: Real, cutoff: float
) -> list[Real]:
    """Return both windows' starts, their length, the contrast at u = 0, and a factor on the error.

    The factor is NaN if a variable is too narrow for the nodes, and 1 otherwise.
    """
    is_ratio, bounds = ratio_flag > 0, []
    for a, b in (a1, b1), (a2, b2):
        for logit in compute_truncation_bounds(a, b, cutoff, xp):
            log_rate = compute_log_expit(logit, xp)
            bounds.append(xp.where(is_ratio, log_rate, xp.exp(log_rate)))
    lower1, upper1, lower2, upper2 = bounds
    length = xp.maximum(upper1 - lower1, upper2 - lower2)
    # A window that would extend past a rate of 1 is shifted to end there, where nodes are densest.
    start1, start2 = (xp.minimum(lower, 1 - ratio_flag - length) for lower in (lower1, lower2))
    min_variance = xp.minimum(
        compute_term_variance(a1, b1, is_ratio, xp), compute_term_variance(a2, b2, is_ratio, xp)
    )
    is_resolved = min_variance > (_MIN_RELATIVE_SCALE * length) ** 2
    return [start1, start2, length, start2 - start1 - length, xp.where(is_resolved, 1.0, math.nan)]


def _compute_spectra(
    a: FloatArray, b: FloatArray, is_ratio: BoolArray, starts: FloatArray, length: FloatArray
) -> tuple[NDArray[np.complex128], FloatArray]:
    """Return the Fourier coefficients as rows × 2 × modes, and an estimate of their error.

    The estimate is the error of the two discretized means, in standard deviations.
    """
    nodes, weights, cosines, sines = _build_rule(bool(np.cos(math.tau * a).sum() < 0))
    x = starts[..., None] + length[:, None] * nodes
    np.exp(x, out=x, where=is_ratio[:, None])
    mass = (a - ~is_ratio)[..., None] * np.log(x) + (b - 1.0)[..., None] * np.log1p(-x)
    mass = np.exp(mass - mass.max(axis=2, keepdims=True)) * weights
    mass /= mass.sum(axis=2, keepdims=True)
    n = a + b
    mean_error = abs(np.vecdot(mass, x) * n - a) * np.sqrt((n + 1.0) / (a * b))
    mass = mass.swapaxes(0, 1)  # One small matrix product per row keeps BLAS single-threaded.
    left, right = mass[..., : _NODE_COUNT // 2], mass[..., : _NODE_COUNT // 2 - 1 : -1]
    spectra = np.empty((len(length), 2, _MODE_COUNT), np.complex128)
    spectra.real, spectra.imag = (left + right) @ cosines, (left - right) @ sines
    return spectra, mean_error[0] + mean_error[1]


@cache
def _build_rule(has_half_integer_shapes: bool) -> tuple[FloatArray, ...]:
    """Return nodes, weights, and the real and imaginary parts of exp(-iω (x - 1/2)).

    The nodes are symmetric about 1/2, so the parts are nodes × modes for the first half only.
    A density is a power of x at each end. Gauss-Legendre converges geometrically for integer
    powers, and Gauss-Chebyshev for the half-integer powers that Jeffreys' prior gives.
    """
    if has_half_integer_shapes:
        angles = (np.arange(_NODE_COUNT) + 0.5) * (np.pi / _NODE_COUNT)
        nodes, weights = np.sin(angles / 2) ** 2, np.sin(angles)
    else:
        nodes, weights, _ = build_gauss_legendre_rule(_NODE_COUNT)
    phases = (0.5 - nodes[: _NODE_COUNT // 2, None]) * _FREQUENCIES
    return nodes, weights, np.cos(phases), np.sin(phases)


def _refine_quantile(
    _xp: Any,
    value: Real,
    slope: Real,
    curvature: Real,
    u: Real,
    target: Real,
    cdf_error: Real,
    length: Real,
    origin: Real,
) -> list[Real]:
    """Return the quantile, its density and its error, after a Halley step from `u`.

    `value`, `slope` and `curvature` are those of the periodic part of the CDF.
    """
    slope = slope + 0.5
    step = (value + u / 2 - target) / slope
    bend = step * curvature / slope
    error = cdf_error / abs(slope) + abs(step) * bend * bend
    return [origin + (u - step / (1 - bend / 2)) * length, slope / length, error * length]
