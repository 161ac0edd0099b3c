"""The lift of a quantity `offset + rate`, such as a mean score whose scale does not start at 0."""

import numpy as np

from tallybayes.typing import FloatArray

_TINY = 1e-300


def convert_to_lifts(
    differences: FloatArray, successes: FloatArray, failures: FloatArray, offset: float
) -> FloatArray:
    """Return the lift at each of `differences`, for counts of [baseline, treatment] × contrasts.

    Formula: d / (offset + b), where b is the regression of the baseline's rate on the difference
             d. It increases with d and has its sign, so it maps quantiles and bounds.
    Range:   offset > 0.
    Error:   agrees with Fieller's bounds to first order in the lift.
    """
    trials = successes + failures + _TINY
    rates = successes / trials
    variances = (successes + 0.5) * (failures + 0.5) / (trials + 1) ** 3
    slopes = variances[0] / variances.sum(axis=0)
    baselines = rates[0] - slopes * (differences - (rates[1] - rates[0]))
    baselines = np.clip(baselines, np.maximum(-differences, 0), np.minimum(1 - differences, 1))
    return np.asarray(differences / (offset + baselines))
