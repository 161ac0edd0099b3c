import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tallybayes.numerics.base.scalars import MAX_SCALAR_ROWS, map_parameter, map_rows


def compute_outputs(xp, x, y, scale):
    return scale * xp.log(x), xp.where(x > y, xp.sqrt(x), xp.maximum(y, 1.5))


@pytest.mark.parametrize("deduplicate", [False, True])
@pytest.mark.parametrize("row_count", [0, 1, MAX_SCALAR_ROWS, MAX_SCALAR_ROWS + 1, 1000])
def test_map_rows_matches_numpy(row_count, deduplicate):
    columns = np.random.default_rng(0).integers(1, 5, (2, row_count)).astype(float)
    actual = map_rows(compute_outputs, columns, 3.0, deduplicate=deduplicate)
    assert_allclose(actual, compute_outputs(np, *columns, 3.0), rtol=1e-15)


def test_map_rows_returns_infinity_where_floats_raise():
    with np.errstate(all="ignore"):
        actual = map_rows(lambda xp, x: (1 / x, xp.log(x)), np.array([[0.0, 1]]))
    assert_array_equal(actual, [[np.inf, 1], [-np.inf, 0]])


@pytest.mark.parametrize("row_count", [1, 100])
def test_map_parameter_gives_one_output_per_value(row_count):
    x, exponents = np.linspace(2, 3, row_count), np.array([1.0, 2, 3])

    def compute_powers(xp, x):
        powers, multiples = map_parameter(xp, lambda k: (x**k, x * k), exponents)
        return [*powers, *multiples]

    expected = np.vstack([x ** exponents[:, None], x * exponents[:, None]])
    assert_allclose(map_rows(compute_powers, x[None]), expected)


@pytest.mark.parametrize("row_count", [1, 100])
def test_overflow_gives_infinity(row_count):
    actual = map_rows(lambda xp, x: (xp.expm1(x),), np.full((1, row_count), 710.0))
    assert np.isposinf(actual).all()
