import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import tallybayes as tb
from tests import exact


@pytest.mark.parametrize("method", ["mean", "median", "var", "std"])
def test_broadcast_summaries_match_scipy(method):
    a, b = [[0.5], [3], [170]], [0.5, 34]
    assert_allclose(getattr(tb.Beta(a, b), method)(), getattr(stats.beta(a, b), method)(), 1e-12)


@pytest.mark.parametrize(
    ("a", "b", "mode"),
    [
        *[(3, 2, 2 / 3), (1, 3, 0), (3, 1, 1), (0.5, 2, 0), (2, 0.5, 1), (0.5, 1, 0), (1, 0.5, 1)],
        *[(1, 1, np.nan), (0.5, 0.5, np.nan), (0.2, 0.9, np.nan)],
    ],
)
def test_mode_is_interior_boundary_or_nan(a, b, mode):
    assert_allclose(tb.Beta(a, b).mode(), mode)


@pytest.mark.parametrize(("a", "b", "x"), [(2, 3, 0.4), (0.1, 7, 1e-250), (3e9, 7e9, 0.30001)])
def test_pdf_matches_mpmath(a, b, x):
    assert tb.Beta(a, b).pdf(x) == pytest.approx(float(exact.compute_beta_pdf(a, b, x)), rel=1e-10)


def test_pdf_on_boundary_and_outside_support():
    assert_allclose(tb.Beta([0.5, 1, 2], 3).pdf(0), [np.inf, 3, 0])
    assert tb.Beta(2, 2).pdf([-1, 2]).tolist() == [0, 0]


def test_interval_for_small_rate():
    assert_allclose(tb.Beta(51, 99951).interval(), [0.00038, 0.00066], rtol=0.005)


def test_from_mean_sets_shapes():
    assert tb.Beta.from_mean(0.25, 8) == tb.Beta(2, 6)


@pytest.mark.parametrize("bounds", [(0.02, 0.08), (1e-7, 1e-5), (0.001, 0.999), (0.7, 0.7001)])
@pytest.mark.parametrize("level", [0.5, 0.95])
def test_from_interval_reproduces_bounds(bounds, level):
    assert_allclose(tb.Beta.from_interval(*bounds, level).interval(level), bounds, rtol=1e-8)


def test_samples_are_reproducible_and_match_cdf():
    beta = tb.Beta([0.3, 40], [2, 7])
    samples = beta.sample(4000, rng=1)
    assert np.array_equal(samples, beta.sample(4000, rng=np.random.default_rng(1)))
    assert min(stats.kstest(u, "uniform").pvalue for u in beta.cdf(samples).T) > 0.01


def test_beta_is_immutable():
    input_array = np.array([1.0, 2.0])
    beta = tb.Beta(input_array, 3)
    input_array[0] = 9
    assert beta == pickle.loads(pickle.dumps(beta)) == tb.Beta([1, 2], [3, 3])
    with pytest.raises(AttributeError):
        beta.alpha = 4
    with pytest.raises(ValueError, match="read-only"):
        beta.alpha[0] = 4


@given(st.lists(st.tuples(*[st.integers(0, 10**12)] * 2), min_size=1, max_size=20))
def test_batched_update_equals_single_update(batches):
    stepwise = prior = tb.Beta(0.5, 0.5)
    for successes, failures in batches:
        stepwise = stepwise.update(successes=successes, failures=failures)
    successes, failures = np.sum(batches, axis=0)
    assert stepwise == prior.update(successes=successes, failures=failures)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: tb.Beta(0, 1), "alpha is 0"),
        (lambda: tb.Beta(1, [1, np.nan]), r"beta\[1\] is nan"),
        (lambda: tb.Beta("x", 1), "alpha is 'x'"),
        (lambda: tb.Beta([1, 2], [1, 2, 3]), "broadcast"),
        (lambda: tb.Beta(1, 1).update(successes=-1), "successes is -1"),
        (lambda: tb.Beta(1, 1).interval(95), "write 0.95"),
        (lambda: tb.Beta(1, 1).ppf(1.5), "p is 1.5"),
        (lambda: tb.Beta([1, 2], 1).ppf([0.1, 0.2, 0.3]), r"p \(3,\)"),
        (lambda: tb.Beta(1, 1).cdf(np.nan), "x is nan"),
        (lambda: tb.Beta(1, 1).predictive(2.5), "trials is 2.5"),
        (lambda: tb.Beta(1, 1).sample(-1), "size is -1"),
        (lambda: tb.Beta.from_interval(0.5, 0.2), "below upper"),
    ],
)
def test_invalid_input_error_names_parameter_and_value(invalid_call, message):
    with pytest.raises(tb.InputError, match=message):
        invalid_call()


def test_text_and_html_repr():
    assert repr(tb.Beta(170, 34)) == "Beta(170, 34)"
    assert "77.9% to 88.1%" in tb.Beta(170, 34)._repr_html_()
