"""Generate the coefficients of the normal, Gamma and Chebyshev expansions of Beta quantiles.

    python -m scripts.make_series        (needs python-flint)

The two series are derived in exact rational arithmetic. Their monomials are ordered as in
`numerics.quantiles.polynomials.build_monomials`.
"""

import math
from pathlib import Path

import numpy as np
from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx
from scipy.special import ndtr

from tallybayes.numerics.quantiles import chebyshev, normal_series
from tallybayes.numerics.quantiles.beta import compute_beta_isf, compute_beta_ppf
from tallybayes.numerics.quantiles.gamma_series import compute_series_scale
from tallybayes.numerics.quantiles.polynomials import (
    COEFFICIENT_DIRECTORY,
    build_monomials,
    count_monomials,
)
from tallybayes.typing import FloatArray

NORMAL_DEGREE = 14
GAMMA_ORDER = 12
TRUNCATION_TOLERANCE = 2e-14
"""The relative error that the omitted terms may add."""

RING = fmpq_mpoly_ctx.get(("x", "y"))
X, Y = RING.gens()
ZERO, ONE = RING.constant(0), RING.constant(1)
type Series = list[fmpq_mpoly]


def compute_product_term(p: Series, q: Series, n: int) -> fmpq_mpoly:
    """Return term n of the product of two series, whose missing terms are 0."""
    return sum((p[i] * q[n - i] for i in range(n + 1) if i < len(p) and n - i < len(q)), ZERO)


def collect_powers_of_y(polynomial: fmpq_mpoly, term_count: int) -> Series:
    """Return the polynomials in x that multiply y^0 .. y^(term_count-1)."""
    coefficients = [ZERO] * term_count
    for (i, k), value in polynomial.terms():
        coefficients[k] = coefficients[k] + value * X**i
    return coefficients


def get_monomial_index(i: int, j: int) -> int:
    """Return the index of x^i y^j among the monomials."""
    return count_monomials(i + j - 1) + j


def derive_normal_terms(order: int) -> Series:
    """Return u_0 .. u_order, with x for eps / sigma^2 and y for z.

    The quantile u(z) solves (1 + sigma u - eps u^2)(u'' + z u') = (u + sigma - 2 eps u) u'^2.
    Its term w of order n solves w'' - z w' - w + R = 0, where R contains lower orders only.
    """
    u, derivative, second_order_term = [Y], [ONE], [Y]
    left_factor, right_factor, derivative_squared = [ONE], [Y], [ONE]
    for n in range(1, order + 1):
        left_factor.append(u[n - 1] - X * compute_product_term(u, u, n - 2))
        right_factor.append(ONE if n == 1 else -2 * X * u[n - 2])
        derivative_squared.append(compute_product_term(derivative, derivative, n))
        lower_order_terms = compute_product_term(
            left_factor, second_order_term, n
        ) - compute_product_term(right_factor, derivative_squared, n)
        residual, w = collect_powers_of_y(lower_order_terms, n + 2), [ZERO] * (n + 4)
        for k in range(n + 1, -1, -1):
            w[k] = (residual[k] + (k + 2) * (k + 1) * w[k + 2]) / (k + 1)
        u.append(sum((coefficient * Y**k for k, coefficient in enumerate(w)), ZERO))
        derivative.append(u[n].derivative("y"))
        second_order_term.append(derivative[n].derivative("y") + Y * derivative[n])
        right_factor[n] += u[n]
        derivative_squared[n] += 2 * derivative[n]
    return u


def build_normal_table(degree: int) -> FloatArray:
    """Return [parity, monomial of (sigma^2, eps), power of z], the odd part divided by sigma."""
    table = np.zeros((2, count_monomials(degree), 2 * degree + 3))
    for n, term in enumerate(derive_normal_terms(2 * degree + 1)):
        for (j, k), value in term.terms():
            table[n % 2, get_monomial_index(n // 2 - int(j), int(j)), int(k)] = float(value)
    return table


def compute_normal_limits(table: FloatArray, degree: int) -> FloatArray:
    """Return [z bin, degree]: the largest h^2 at which the next two orders are negligible."""
    skew2 = np.linspace(0, 1, 41)  # sigma^2 / h^2, which leaves eps / h^2 = (1 - skew2) / 4.
    basis = build_monomials(skew2, (1 - skew2) / 4, degree + 1)
    z = np.arange(0, normal_series.MAX_Z_SCORE + 1e-9, normal_series.Z_BIN_WIDTH / 10)
    coefficients_by_z = table @ z ** np.arange(table.shape[2])[:, None]
    limits = np.full((len(z), degree + 1), np.inf)
    for d, parity in np.ndindex(degree + 1, 2):
        monomial_slice = slice(count_monomials(d), count_monomials(d + 1))
        magnitude = abs(
            coefficients_by_z[parity, monomial_slice].T
            @ basis[monomial_slice]
            * skew2 ** (parity / 2)
        ).max(axis=1)
        power = 2 * (d + 1) + parity + 1  # The quantile's factor h adds 1 to the power.
        max_h2 = (TRUNCATION_TOLERANCE / np.maximum(magnitude, 1e-300)) ** (2 / power)
        limits[:, d] = np.minimum(limits[:, d], max_h2)
    # For larger h^2, the lower quantile is far below the mean, and subtraction would cancel.
    limits = np.minimum(limits, 1 / np.maximum(z, 1)[:, None] ** 2)
    return np.maximum.accumulate(np.minimum.accumulate(limits)[::10], axis=1)


def derive_gamma_terms(order: int) -> Series:
    """Return c_0 .. c_order, with x for a and y for g: v = t / g is the sum of c_k / nu^2k.

    Equal densities give log t' + (a-1) log v - g (v-1) + (a-1) S(t) = constant, where S(t) is
    log(sinh(t/2nu) / (t/2nu)). Term k solves (a - g) c + g c' + R = constant.
    """

    def compute_log_term(series: Series, log_series: Series, k: int) -> fmpq_mpoly:
        """Return term k of the logarithm, minus term k of the series itself."""
        return -sum((j * log_series[j] * series[k - j] for j in range(1, k)), ZERO) / k

    v, derivative, log_v, log_derivative = [ONE], [ONE], [ZERO], [ZERO]
    even_powers: list[Series] = [[] for _ in range(order + 1)]  # v^2m at index m.
    for k in range(1, order + 1):
        log_sinh_term = ZERO
        for m in range(1, k + 1):
            factors = (v, v) if m == 1 else (even_powers[m - 1], even_powers[1])
            even_powers[m].append(compute_product_term(*factors, k - m))
            weight = fmpq.bernoulli(2 * m) / (2 * m * math.factorial(2 * m))
            log_sinh_term += weight * Y ** (2 * m) * even_powers[m][k - m]
        log_v_term, log_derivative_term = (
            compute_log_term(v, log_v, k),
            compute_log_term(derivative, log_derivative, k),
        )
        residual = collect_powers_of_y(
            log_derivative_term + (X - 1) * (log_v_term + log_sinh_term), 2 * k + 1
        )
        c, coefficient = ZERO, ZERO
        for m in range(2 * k, 0, -1):
            coefficient = residual[m] + (X + m) * coefficient
            c += coefficient * Y ** (m - 1)
        v.append(c)
        derivative.append(c + Y * c.derivative("y"))
        log_v.append(log_v_term + v[k])
        log_derivative.append(log_derivative_term + derivative[k])
    return v


def build_gamma_table(order: int) -> FloatArray:
    """Return [k, monomial of (a, g)]."""
    table = np.zeros((order + 1, count_monomials(2 * order)))
    for k, term in enumerate(derive_gamma_terms(order)):
        for (i, j), value in term.terms():
            table[k, get_monomial_index(int(i), int(j))] = float(value)
    return table


def compute_gamma_limits(table: FloatArray, order: int) -> FloatArray:
    """Return, per order, the largest `compute_series_scale` / nu with a negligible next term."""
    grid = np.geomspace(1e-4, 1e5, 120)
    a, g = (axis.ravel() for axis in np.meshgrid(grid, grid))
    powers = 2 * np.arange(1, order + 2)
    magnitudes = abs(table[1:] @ build_monomials(a, g, 2 * order + 2))
    magnitudes /= compute_series_scale(a, g) ** powers[:, None]
    return np.maximum.accumulate((TRUNCATION_TOLERANCE / magnitudes.max(axis=1)) ** (1 / powers))


def build_chebyshev_table() -> FloatArray:
    """Return [order in h, in s, in z] of G, divided by 4: the bases in h and s are doubled."""
    nodes = np.polynomial.chebyshev.chebpts1(chebyshev.TERM_COUNT)
    h, s, z = np.meshgrid((nodes + 1) / 2, nodes, (nodes + 1) / 2, indexing="ij")
    h2, tail = chebyshev.MAX_H2 * h * h, ndtr(-chebyshev.MAX_Z_SCORE * z)
    a, b = 2 / (h2 * (1 + s)), 2 / (h2 * (1 - s))
    # Per-row tail probabilities bypass the Chebyshev expansion, so the fit is not circular.
    values = np.log(compute_beta_ppf(a, b, tail) / compute_beta_isf(b, a, tail) * b / a)
    inverse_vandermonde = np.linalg.inv(
        np.polynomial.chebyshev.chebvander(nodes, chebyshev.TERM_COUNT - 1)
    )
    return (
        np.einsum(
            "ia,jb,kc,abc->ijk",
            inverse_vandermonde,
            inverse_vandermonde,
            inverse_vandermonde,
            values,
            optimize=True,
        )
        / 4
    )


def build_series_tables() -> dict[str, FloatArray]:
    """Return the four series tables by name. Each limit comes from the first omitted term."""
    normal, gamma = build_normal_table(NORMAL_DEGREE + 1), build_gamma_table(GAMMA_ORDER + 1)
    return {
        "normal_terms": normal[:, : count_monomials(NORMAL_DEGREE), : 2 * NORMAL_DEGREE + 3],
        "normal_limits": compute_normal_limits(normal, NORMAL_DEGREE),
        "gamma_terms": gamma[: GAMMA_ORDER + 1, : count_monomials(2 * GAMMA_ORDER)],
        "gamma_limits": compute_gamma_limits(gamma, GAMMA_ORDER),
    }


if __name__ == "__main__":
    for name, array in build_series_tables().items():
        np.save(Path(COEFFICIENT_DIRECTORY, f"{name}.npy"), np.ascontiguousarray(array))
    np.save(
        Path(COEFFICIENT_DIRECTORY, "chebyshev_terms.npy"),
        np.ascontiguousarray(build_chebyshev_table()),
    )
