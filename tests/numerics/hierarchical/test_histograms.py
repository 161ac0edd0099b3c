"""Sums over a compressed histogram against sums over the raw counts."""

import numpy as np
import pytest
from scipy import special

from tallybayes.numerics.hierarchical.histograms import build_histogram


@pytest.mark.parametrize("a", [0.3, 30.0])
def test_compressed_histogram_preserves_log_gamma_sum(a):
    counts = np.random.default_rng(2).lognormal(8, 2, 20_000).astype(np.int64) + 1
    histogram = build_histogram(np.zeros_like(counts), counts, np.ones(len(counts), int))
    assert len(histogram.values) < 400
    histogram_terms, raw_terms = (
        special.gammaln(a + values) - special.gammaln(values)
        for values in (histogram.values, counts)
    )
    assert histogram.weights @ histogram_terms == pytest.approx(raw_terms.sum(), abs=2e-6 * a)
