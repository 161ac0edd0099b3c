from numpy.testing import assert_allclose

from scripts.make_series import build_chebyshev_table, build_series_tables
from tallybayes.numerics.quantiles.polynomials import load_coefficients


def test_stored_coefficients_match_generator_script():
    assert_allclose(build_chebyshev_table(), load_coefficients("chebyshev_terms"), atol=1e-14)
    for name, table in build_series_tables().items():
        assert_allclose(table, load_coefficients(name), rtol=1e-9)
