import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import gammainccinv, ndtr

import tallybayes as tb
from tallybayes.numerics.quantiles import chebyshev, gamma_series, normal_series
from tallybayes.numerics.quantiles.beta import try_fill_large_shape_quantiles
from tallybayes.numerics.quantiles.polynomials import load_coefficients
from tests.exact import compute_quantile_error

TOLERANCE = 1e-12
SHAPES = st.floats(-2, 12).map(lambda exponent: 10**exponent)


@pytest.fixture(scope="module")
def reference_columns(reference):
    names = ("a", "b", "p", "x", "one_minus_x")
    return np.array([[float(row[name]) for name in names] for row in reference("beta_quantiles")]).T


def compute_max_interval_error(a, b, level, rows=slice(None)):
    """Return the largest relative error of either bound, over `rows` of one vectorized call."""
    tail = (1 - level) / 2
    cases = zip(*(array[rows] for array in (a, b, *tb.Beta(a, b).interval(level))), strict=True)
    return max(
        max(
            compute_quantile_error(a, b, tail, lower),
            compute_quantile_error(a, b, tail, upper, upper=True),
        )
        for a, b, lower, upper in cases
    )


def test_vectorized_quantiles_match_reference_table(reference_columns):
    a, b, p, x, complement = reference_columns
    assert_allclose(tb.Beta(a, b).ppf(p), x, rtol=TOLERANCE, atol=0)
    assert_allclose(tb.Beta(b, a).isf(p), complement, rtol=TOLERANCE, atol=0)


def test_scalar_quantiles_match_reference_table(reference_columns):
    actual = [(tb.Beta(a, b).ppf(p), tb.Beta(b, a).isf(p)) for a, b, p in reference_columns[:3].T]
    assert_allclose(np.transpose(actual), reference_columns[3:], rtol=TOLERANCE, atol=0)


@pytest.mark.parametrize(
    ("a", "b", "p", "expected"),
    [
        (9093, 1000, 0.025, 0.8950182679130728),
        (0.014453211685708007, 100.6210159043856, 0.01024, 1.2273814444518837e-140),
        (200, 2, 1e-60, 0.48970503636005449),
        (np.float32(5), np.float32(5), np.float32(0.5), 0.5),
    ],
)
def test_ppf_on_known_failure_cases_of_other_libraries(a, b, p, expected):
    assert_allclose(tb.Beta(a, b).ppf(p), expected, rtol=TOLERANCE)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999, 1 - 1e-9])
@pytest.mark.parametrize("row_count", [1, 2000])
def test_normal_series_is_accurate_around_degree_limits(level, row_count):
    limits = normal_series.get_degree_limits(normal_series.compute_z_score((1 - level) / 2))
    for h2 in np.outer(limits[[1, 2, 4, 7, -1]], [0.999, 1.001]).ravel():
        a, b = np.full(row_count, 1.1 / h2), np.full(row_count, 11 / h2)
        assert compute_max_interval_error(a, b, level, [0]) < TOLERANCE


def test_interval_when_mean_rounds_to_one():
    assert tb.Beta(1e30, 1e6).interval() == (1, 1)


@pytest.mark.parametrize("factor", [0.9999, 1.0001])
def test_chebyshev_is_accurate_around_domain_boundary(factor):
    scale = factor * 2 / chebyshev.MAX_H2
    a, b = np.array([1, 0.6, 3, 0.5005]) * scale, np.array([1, 3, 0.6, 500.5]) * scale
    assert compute_max_interval_error(a, b, 0.95) < TOLERANCE
    level = 1 - 2 * ndtr(-chebyshev.MAX_Z_SCORE * factor)
    a, b = np.array([1.0, 1, 2, 40]), np.array([1.0, 900, 1, 7])
    assert compute_max_interval_error(a, b, level) < TOLERANCE


def test_chebyshev_meets_error_bound_over_domain():
    rng = np.random.default_rng(1)
    for level in rng.uniform(0.001, 0.999, 12):
        a, b = 10 ** rng.uniform(0, 2, 6), 10 ** rng.uniform(0, 9, 6)
        assert compute_max_interval_error(a, b, level) < 2e-13


@pytest.mark.parametrize("factor", [0.999, 1.001])
@pytest.mark.parametrize("a", [0.05, 0.4, 3.0, 20.0])
def test_gamma_series_is_accurate_around_order_limits(a, factor):
    scale = gamma_series.compute_series_scale(a, gammainccinv(a, 5e-6))
    for b in scale / load_coefficients("gamma_limits")[[1, 2, 4, 7, -1]] * factor - (a - 1) / 2:
        assert compute_max_interval_error(np.array([a]), np.array([b]), 1 - 1e-5) < TOLERANCE


@pytest.mark.parametrize("prior", [0.5, 1.0])
@pytest.mark.parametrize("rate", [1e-4, 0.3, 0.9999])
def test_intervals_are_accurate_over_long_sequence(rate, prior):
    successes = np.cumsum(np.random.default_rng(2).random(250_000) < rate)
    a, b = prior + successes, prior + np.arange(1, 250_001) - successes
    rows = np.unique(np.geomspace(1, 250_000, 12).astype(int)) - 1
    assert compute_max_interval_error(a, b, 0.95, rows) < TOLERANCE
    # Per-row probabilities take different code paths, which cross-checks every row.
    expected = tb.Beta(a, b).ppf(np.append(0.3, np.full(len(a) - 1, 0.025)))
    assert_allclose(tb.Beta(a, b).interval()[0][1:], expected[1:], rtol=TOLERANCE)


@given(SHAPES, SHAPES)
def test_ppf_is_monotone_from_zero_to_one(a, b):
    x = tb.Beta(a, b).ppf([0, 1e-300, 1e-30, 1e-5, 0.025, 0.5, 0.975, 1 - 1e-12, 1])
    assert (np.diff(x) >= 0).all()
    assert (x[0], x[-1]) == (0, 1)


@given(SHAPES, SHAPES, st.floats(0.001, 0.9999))
def test_swapping_shapes_reflects_interval(a, b, level):
    lower, upper = tb.Beta(a, b).interval(level)
    assert_allclose(tb.Beta(b, a).interval(level), (1 - upper, 1 - lower), rtol=0, atol=1e-13)


@pytest.mark.parametrize("factor", [0.999, 1.001])
def test_gamma_series_is_accurate_around_the_limit_of_its_pade_approximant(factor):
    a = np.array([0.3])
    b = gammainccinv(a, 0.025) / 1e-3 * factor
    assert compute_max_interval_error(a, b, 0.95) < 1e-13
    assert compute_max_interval_error(b, a, 0.95) < 1e-13


@pytest.mark.parametrize("tail", [0.5, 0.25, 0.025, 1e-5, 1e-12])
@pytest.mark.parametrize("rate", [1e-4, 0.05, 0.3, 0.5, 0.99])
def test_block_constant_coefficients_meet_error_bound(rate, tail):
    """Blocks of a sequence, from the limit of degree 1 to far beyond, against degree 4."""
    rng, z = np.random.default_rng(0), normal_series.compute_z_score(tail)
    first_total = 1.1 / normal_series.get_degree_limits(z)[1] / (rate * (1 - rate))
    for start in first_total * 1.3 ** np.arange(20):
        total = start + 32.0 * np.arange(2048)
        a = rate * start + rng.binomial(32, rate, len(total)).cumsum()
        center, half_width = normal_series.compute_center_and_half_width(a, total - a, z, 4)
        buffers = {False: np.empty(len(a)), True: np.empty(len(a))}
        assert try_fill_large_shape_quantiles(a, total, a / total, tail, buffers)
        assert_allclose(buffers[False], center - half_width, rtol=1e-13)
        assert_allclose(buffers[True], center + half_width, rtol=1e-13)
