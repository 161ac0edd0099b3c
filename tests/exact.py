"""High-precision reference implementations in mpmath, independent of the package's algorithms."""

import mpmath as mp

mp.mp.dps = 60


def compute_log_beta(*shapes):
    return sum(mp.loggamma(mp.mpf(x)) for x in shapes) - mp.loggamma(mp.fsum(shapes))


def compute_beta_pdf(a, b, x):
    a, b, x = map(mp.mpf, (a, b, x))
    return mp.exp((a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - compute_log_beta(a, b))


def _sum_hypergeometric_series(a, b, x):
    total = term = mp.mpf(1)
    n = 0
    while term > total * mp.eps:
        term *= (a + b + n) / (a + 1 + n) * x
        total, n = total + term, n + 1
    return compute_beta_pdf(a, b, x) * x * (1 - x) / a * total


def compute_beta_cdf(a, b, x):
    """Return the Beta CDF by its hypergeometric series (DLMF 8.17.8), or by quadrature."""
    a, b, x = map(mp.mpf, (a, b, x))
    if x > a / (a + b):
        return 1 - compute_beta_cdf(b, a, 1 - x)
    if a + b > 1e5 and min(a, b) > 1e4:
        width = 45 * mp.sqrt(a * b / (a + b) ** 3)
        knots, scale = mp.linspace(x - width, x, 46), compute_beta_pdf(a, b, x)
        return scale * mp.quad(
            lambda t: compute_beta_pdf(a, b, t) / scale, knots, method="gauss-legendre"
        )
    if x > 0.95:  # The series converges slowly near 1, so sum its complement at higher precision.
        with mp.workdps(420):
            return 1 - _sum_hypergeometric_series(b, a, 1 - x)
    return _sum_hypergeometric_series(a, b, x)


def compute_beta_sf(a, b, x):
    return compute_beta_cdf(b, a, 1 - mp.mpf(x))


def compute_quantile_error(a, b, p, x, upper=False):
    """Return the relative error of the quantile `x`, estimated by one Newton step."""
    tail = compute_beta_sf(a, b, x) if upper else compute_beta_cdf(a, b, x)
    return float(abs(tail - p) / compute_beta_pdf(a, b, x) / x)


def compute_beta_binomial_pmf(n, a, b, k):
    a, b = mp.mpf(a), mp.mpf(b)
    return mp.binomial(n, k) * mp.exp(compute_log_beta(a + k, b + (n - k)) - compute_log_beta(a, b))
