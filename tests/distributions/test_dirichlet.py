import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb

ALPHA = [2.0, 3.5, 7.0]


def test_dirichlet_matches_scipy():
    actual, expected, x = tb.Dirichlet(ALPHA), stats.dirichlet(ALPHA), [0.2, 0.3, 0.5]
    for method in "mean", "var", "cov":
        assert_allclose(getattr(actual, method)(), getattr(expected, method)(), rtol=1e-13)
    assert_allclose(actual.pdf(x), expected.pdf(x), rtol=1e-13)
    assert actual.marginals() == tb.Beta(ALPHA, [10.5, 9, 5.5])


def test_mode_is_unique_maximum_or_nan():
    modes = tb.Dirichlet([[2, 3, 1], [1, 1, 1], [0.5, 3, 3]]).mode()
    assert_allclose(modes, [[1 / 3, 2 / 3, 0], [np.nan] * 3, [np.nan] * 3])
    assert tb.Dirichlet([0.5, 3]).mode().tolist() == [0, 1]


def test_pdf_on_simplex_boundary():
    assert_allclose(tb.Dirichlet([[1, 2, 2], [0.5] * 3]).pdf([0, 0.5, 0.5]), [6, np.inf])


def test_predictive_pmf_matches_scipy():
    counts = [c for c in itertools.product(range(7), repeat=3) if sum(c) == 6]
    expected = stats.dirichlet_multinomial(ALPHA, 6).pmf(counts)
    assert_allclose(tb.Dirichlet(ALPHA).predictive_pmf(counts), expected, rtol=1e-12)


def test_samples_with_small_concentrations_sum_to_one():
    samples = tb.Dirichlet([1e-4] * 4).sample(4000, rng=0)
    assert_allclose(samples.sum(axis=1), 1)
    assert_allclose(samples.mean(axis=0), 0.25, atol=0.03)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: tb.Dirichlet([1]), "two or more"),
        (lambda: tb.Dirichlet(ALPHA).update([1, 2]), "needs 3"),
        (lambda: tb.Dirichlet(ALPHA).pdf([0.5, 0.5, 0.5]), "sum of x is 1.5"),
        (lambda: tb.Dirichlet([ALPHA] * 2).plot(), "one Dirichlet at a time"),
    ],
)
def test_invalid_input_error_names_parameter_and_value(invalid_call, message):
    with pytest.raises(tb.InputError, match=message):
        invalid_call()
