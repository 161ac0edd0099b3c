"""Constructors of single count series for the change point tests."""

import numpy as np

from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts, accumulate_counts


def build_series(counts, alpha=(1.0, 1.0)):
    prefix_sums = accumulate_counts(np.array(counts))
    return CumulativeCounts(
        prefix_sums, np.array([0, len(counts)]), np.c_[list(alpha)], np.array([False])
    )


def encode_one_hot(outcomes, category_count=2):
    return np.eye(category_count, dtype=np.int64)[np.array(outcomes, dtype=int)]
