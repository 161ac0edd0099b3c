"""Interpolated quantiles and weighted trials of `track` with `half_life`, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special

import tallybayes as tb
from tallybayes.numerics.quantiles.fixed_total import try_fill_fixed_total_quantiles


@pytest.mark.parametrize("tail", [0.25, 0.025, 1e-5])
@pytest.mark.parametrize("total", [4.5, 73.6, 1444.2, 30_000.5])
def test_quantiles_are_within_the_error_bound(total, tail):
    rng = np.random.default_rng(0)
    odds = np.exp(rng.uniform(-1, 1, 30_000) * np.log(3 * total))
    totals = np.where(np.arange(len(odds)) < 100, total / 2, total)
    a, b = totals * odds / (1 + odds), totals / (1 + odds)
    buffers = {False: np.empty(len(a)), True: np.empty(len(a))}
    assert try_fill_fixed_total_quantiles(a, b, totals, tail, buffers)
    rows = slice(None, None, 10)
    assert_allclose(buffers[False][rows], special.betaincinv(a[rows], b[rows], tail), rtol=1e-12)
    assert_allclose(buffers[True][rows], special.betainccinv(a[rows], b[rows], tail), rtol=1e-12)


@pytest.mark.parametrize("rates", [(0.6, 0.4), (0, 1), (0.5, 0.3, 0.2)])
def test_long_weighted_sequence_matches_a_linear_filter(rates):
    outcomes = np.random.default_rng(1).choice(len(rates), 40_000, p=rates)
    table = tb.track(outcomes, categories=range(len(rates)), half_life=20).table
    rows = table.filter(category="1")[1::50]
    counts, trials = signal.lfilter([1], [1, -(0.5**0.05)], [outcomes == 1, outcomes >= 0])[:, ::50]
    assert (table["count"] <= table["trials"]).all()
    assert_allclose(rows["trials"], trials, rtol=1e-13)
    a, b = counts + 0.5, trials - counts + 0.5 * (len(rates) - 1)
    assert_allclose(rows["lower"], special.betaincinv(a, b, 0.025), rtol=1e-11)
