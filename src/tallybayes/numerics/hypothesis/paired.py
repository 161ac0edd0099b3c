"""The test of paired scores in [0, 1]: a baseline's score a, and its difference d to another arm.

Formula: the statistic is the self-normalized sum |Σd| / √(Σd²), which is McNemar's for binary
         scores. The bounds on Σd are ± c √(Σ(d - mean)² + c² s²). The second term stands for c²
         unseen items of the typical size s = (Σd² + 1) / (Σ|d| + 1), so that a few ties give a
         wide interval. The lift's bounds are Fieller's, from the same variances.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallybayes.numerics.hypothesis.bayes_factors import (
    compute_paired_log_factor,
    invert_paired_log_factor,
)
from tallybayes.typing import FloatArray

_TINY = 1e-300
_SIDES = np.array([[-1.0], [1.0]])


def compute_paired_terms(baseline_scores: FloatArray, differences: FloatArray) -> list[FloatArray]:
    """Return the terms whose sums over the items are `PairedEvidence.sums`."""
    a, d = baseline_scores, differences
    return [np.ones(a.shape), d, abs(d), d * d, a, a * a, a * d]


@dataclass(frozen=True, eq=False)
class PairedEvidence:
    """The `Evidence` of arms that were scored on the same items."""

    sums: FloatArray
    """[n, Σd, Σ|d|, Σd², Σa, Σa², Σad] × contrasts."""

    @cached_property
    def log_bayes_factors(self) -> FloatArray:
        """The log Bayes factor that the mean difference is not 0."""
        return compute_paired_log_factor(*self.sums[[0, 1, 3]])

    @property
    def estimates(self) -> FloatArray:
        """The observed [difference, lift] × contrasts. NaN where undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.sums[1] / self.sums[[0, 4]])

    def compute_statistics(self, continuity_correction: float) -> FloatArray:
        """Return the self-normalized sums. The correction is in typical nonzero differences."""
        excess = np.maximum(abs(self.sums[1]) - self._scale_correction(continuity_correction), 0)
        return np.asarray(excess / np.sqrt(self.sums[3] + _TINY))

    def compute_anytime_critical_values(self, log_threshold: float) -> FloatArray:
        """Return the statistics at which the log Bayes factors equal `log_threshold`."""
        return np.sqrt(self.sums[0] * invert_paired_log_factor(self.sums[0], log_threshold))

    def compute_bounds(
        self, critical_values: FloatArray, continuity_correction: float
    ) -> FloatArray:
        """Return [difference, lift] × [lower, upper] × contrasts."""
        n, sum_d, sum_abs, sum_dd, sum_a, sum_aa, sum_ad = self.sums
        c_squared, shift = critical_values**2, self._scale_correction(continuity_correction)
        unseen_squares = c_squared * ((sum_dd + 1) / (sum_abs + 1)) ** 2
        radii = shift + np.sqrt(c_squared * (sum_dd - sum_d**2 / n + unseen_squares))
        # Where the test rejects, its own radius also limits the bound that is nearer to 0.
        test_radii = shift + np.sqrt(c_squared * sum_dd)
        radii = np.where(-_SIDES * sum_d > test_radii, np.minimum(radii, test_radii), radii)
        differences = np.clip((sum_d + _SIDES * radii) / n, -1, 1)

        # The lifts L with (Σd - L Σa)² = radius² - 2 L c² cov(a, d) + L² c² var(a).
        quadratic = sum_a**2 - c_squared * (sum_aa - sum_a**2 / n + unseen_squares)
        linear = sum_d * sum_a - c_squared * (sum_ad - sum_a * sum_d / n)
        constant = sum_d**2 - radii**2
        with np.errstate(divide="ignore", invalid="ignore"):
            stable_sum = linear + np.copysign(np.sqrt(linear**2 - quadratic * constant), linear)
            roots = np.array([stable_sum / quadratic, constant / stable_sum])
        estimate = self.estimates[1]
        lower = roots[:, 0].max(axis=0, initial=-1, where=roots[:, 0] <= estimate)
        upper = roots[:, 1].min(axis=0, initial=np.inf, where=roots[:, 1] >= estimate)
        return np.array([differences, [lower, upper]])

    def _scale_correction(self, continuity_correction: float) -> FloatArray:
        return np.asarray(continuity_correction * self.sums[3] / (self.sums[2] + _TINY))
