"""The test of no difference, and the confidence bounds that invert it.

A statistic is compared with a critical value. The stopping rule and the significance level only
set that value, and the bounds use the same one, so they exclude 0 exactly when the test rejects.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np
lazy import scipy

from tallybayes.numerics.hypothesis.boundaries import compute_horizon_critical_values
from tallybayes.typing import BoolArray, FloatArray, IntArray

_CONTINUITY_CORRECTION = 0.5
"""In successes. Without it, small counts reach false positive rates of 15% to 20% at α = 5%."""
_SMALLEST_BOUND = 1e-300
_STUDENT_ALPHA_FRACTION = 0.9
"""The rest of α covers the t-test's approximation error for replicates of unequal size."""
_MAX_LOOK_ALPHA_FRACTION = 0.4
_MAX_SPENDING_FREEDOM = 6
_SPENDING_EXPONENT = 1.5
_MIN_TAIL = 1e-100  # Keeps Student's quantile finite.
_MIN_NOTABLE_WIDENING = 1.05


class Evidence(Protocol):
    """The sufficient statistics of an array of contrasts."""

    @property
    def log_bayes_factors(self) -> FloatArray:
        """The log Bayes factor for a difference."""

    @property
    def estimates(self) -> FloatArray:
        """The observed [difference, lift] × contrasts. NaN where undefined."""

    def compute_statistics(self, continuity_correction: float) -> FloatArray:
        """Return the absolute z-statistics."""

    def compute_anytime_critical_values(self, log_threshold: float) -> FloatArray:
        """Return values that the statistics reach exactly if the factors reach the threshold."""

    def compute_bounds(
        self, critical_values: FloatArray, continuity_correction: float
    ) -> FloatArray:
        """Return [difference, lift] × [lower, upper] × contrasts."""


@dataclass(frozen=True)
class StoppingRule:
    """When the data may be looked at. By default, any number of times."""

    horizon: int | None = None
    """The planned sample size of an arm. The first look at or past it is the last."""
    is_final: bool = False
    """Whether there is only one look."""

    @property
    def is_open(self) -> bool:
        """Whether the number of looks and the sample size are both unlimited."""
        return self.horizon is None and not self.is_final


class VarianceEstimates(NamedTuple):
    """Each contrast's variance between replicates, over the variance that its evidence assumes.

    The estimate is `scaled_terms + offsets`. Both are 0 where there are no replicates.
    """

    scaled_terms: FloatArray
    """The term that is proportional to χ², to which Student's quantile applies."""
    offsets: FloatArray
    """The constant term, which arises from replicates of unequal size."""
    max_ratios: FloatArray
    """The largest plausible true ratios. They limit Student's quantile, which is 12.7 at 1 df."""
    degrees_of_freedom: FloatArray


@dataclass(frozen=True, eq=False)
class HypothesisTest:
    """Two-sided tests of an array of contrasts.

    Given `variances`, a rejection must also pass Student's t-test. This intersection has at most
    the error rate of either test, and so needs no preliminary test of the variance.
    """

    evidence: Evidence
    stopping_rule: StoppingRule
    sample_sizes: IntArray
    """The sample size of each contrast, in the units of `StoppingRule.horizon`."""
    variances: VarianceEstimates | None = None

    def find_rejections(self, alpha: float) -> BoolArray:
        """Return a mask of the contrasts that differ from 0 at the significance level `alpha`."""
        if self.stopping_rule.is_open:
            is_rejected = self.evidence.log_bayes_factors >= -math.log(alpha)
            if self.variances is None:
                return is_rejected
            # The margin absorbs the rounding error of the anytime critical values.
            minimums = self._compute_critical_values(alpha) * (1 - 1e-12)
            return is_rejected & (self._compute_statistics() >= minimums)
        return self._compute_statistics() >= self._compute_critical_values(alpha)

    def compute_margins(self, alpha: float, signs: FloatArray) -> FloatArray:
        """Return `signs` times the statistics, minus the critical values. At least 0 rejects."""
        return signs * self._compute_statistics() - self._compute_critical_values(alpha)

    def is_limited_by_variances(self, alpha: float) -> bool:
        """Return whether the t-test prevents a rejection, or widens an interval notably."""
        if self.variances is None:
            return False
        nominal = replace(self, variances=None)
        widening = self._compute_critical_values(alpha) / nominal._compute_critical_values(alpha)
        is_prevented = nominal.find_rejections(alpha) & ~self.find_rejections(alpha)
        return bool((is_prevented | (widening > _MIN_NOTABLE_WIDENING)).any())

    def compute_bounds(self, alpha: float) -> FloatArray:
        """Return [difference, lift] × [lower, upper] × contrasts, with coverage 1 - `alpha`."""
        critical_values = self._compute_critical_values(alpha)
        bounds = self.evidence.compute_bounds(critical_values, self._continuity_correction)
        is_rejected = self.find_rejections(alpha)
        if np.count_nonzero(((bounds[:, 0] > 0) | (bounds[:, 1] < 0)) != is_rejected):
            # A bound within the solver's tolerance of 0 takes its sign from the test.
            signs = np.where(is_rejected, np.sign(self.evidence.estimates[0]), 0)
            for side, values in zip((1, -1), bounds.swapaxes(0, 1), strict=True):
                excluding = np.maximum(side * values, _SMALLEST_BOUND)
                values[:] = side * np.where(signs == side, excluding, np.minimum(side * values, 0))
        return bounds

    @property
    def _continuity_correction(self) -> float:
        return 0.0 if self.stopping_rule.is_open else _CONTINUITY_CORRECTION

    def _compute_statistics(self) -> FloatArray:
        return self.evidence.compute_statistics(self._continuity_correction)

    def _compute_critical_values(self, alpha: float) -> FloatArray:
        values = self._compute_nominal_critical_values(alpha)
        if self.variances is None:
            return values
        scaled_terms, offsets, max_ratios, freedom = self.variances
        if self.stopping_rule.is_open:
            tails = alpha / 2 * _compute_look_alpha_fractions(freedom)
        else:
            tails = scipy.special.ndtr(-values)
        tails = np.maximum(_STUDENT_ALPHA_FRACTION * tails, _MIN_TAIL)
        quantiles = scipy.special.stdtrit(freedom, tails)
        ratios = np.minimum(scaled_terms * (quantiles / values) ** 2 + offsets, max_ratios)
        return values * np.sqrt(np.maximum(ratios, 1))

    def _compute_nominal_critical_values(self, alpha: float) -> FloatArray:
        if self.stopping_rule.is_final:
            return np.full(len(self.sample_sizes), -NormalDist().inv_cdf(alpha / 2))
        if (horizon := self.stopping_rule.horizon) is not None:
            return compute_horizon_critical_values(self.sample_sizes / horizon, alpha)
        return self.evidence.compute_anytime_critical_values(-math.log(alpha))


def _compute_look_alpha_fractions(degrees_of_freedom: FloatArray) -> FloatArray:
    """Return the fraction of α that the t-test gets at one look of an open design.

    Each look adds replicates, and the t-statistics of the first looks are weakly correlated, so
    their errors accumulate. The constants are the result of simulating daily looks at noise levels
    from 0 to 30%, to keep the total error rate within α.
    """
    progress = np.minimum(degrees_of_freedom / _MAX_SPENDING_FREEDOM, 1)
    return _MAX_LOOK_ALPHA_FRACTION * progress**_SPENDING_EXPONENT
