"""The likelihood ratio test of two independent rates, from real-valued counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tallybayes.numerics.base.scalars import Real, map_rows
from tallybayes.numerics.hypothesis.bayes_factors import (
    compute_two_sample_log_factor,
    fit_common_rate,
)
from tallybayes.numerics.hypothesis.offset_lift import convert_to_lifts
from tallybayes.numerics.hypothesis.profile_likelihood import compute_profile_bounds
from tallybayes.typing import FloatArray


@dataclass(frozen=True, eq=False)
class TwoSampleEvidence:
    """The `Evidence` of 2 × 2 tables. The statistic is the square root of the deviance G."""

    cells: FloatArray
    """The counts [s1, s2, f1, f2] × contrasts, of successes and failures."""
    lift_offset: float = 0.0
    """The lift is that of this number plus the rate."""

    @cached_property
    def log_bayes_factors(self) -> FloatArray:
        """The log Bayes factor that the two rates differ."""
        return compute_two_sample_log_factor(self.cells[:2], self.cells[2:])

    @property
    def estimates(self) -> FloatArray:
        """The observed [difference, lift] × contrasts. NaN where undefined."""
        s1, s2, f1, f2 = self.cells
        with np.errstate(divide="ignore", invalid="ignore"):
            baseline_totals = s1 + self.lift_offset * (s1 + f1)
            return (s2 * f1 - s1 * f2) / ((s2 + f2) * np.array([s1 + f1, baseline_totals]))

    def compute_statistics(self, continuity_correction: float) -> FloatArray:
        """Return √G, after moving `continuity_correction` successes to the trailing arm."""
        return np.sqrt(2 * map_rows(_compute_half_deviance, self.cells, continuity_correction)[0])

    def compute_anytime_critical_values(self, log_threshold: float) -> FloatArray:
        """Return the critical values of Robbins' mixture confidence sequence.

        Formula: the sequence holds the rates whose likelihood exceeds the marginal likelihood
                 divided by the threshold. That is c² = G - 2 log(Bayes factor / threshold).
        """
        occam_penalty = map_rows(_compute_half_deviance, self.cells, 0)[0] - self.log_bayes_factors
        return np.sqrt(2 * (np.maximum(occam_penalty, 0) + log_threshold))

    def compute_bounds(
        self, critical_values: FloatArray, continuity_correction: float
    ) -> FloatArray:
        """Return profile likelihood bounds: [difference, lift] × [lower, upper] × contrasts."""
        bounds = compute_profile_bounds(self.cells, critical_values, continuity_correction)
        if self.lift_offset:
            bounds[1] = convert_to_lifts(
                bounds[0], self.cells[:2], self.cells[2:], self.lift_offset
            )
        return bounds


def _compute_half_deviance(
    xp: Any, s1: Real, s2: Real, f1: Real, f2: Real, continuity_correction: float
) -> tuple[Real]:
    """Return G / 2, after moving `continuity_correction` successes to the trailing arm."""
    _, expected_counts, excess = fit_common_rate((s1, s2, f1, f2))
    if continuity_correction:
        excess = xp.copysign(xp.maximum(abs(excess) - continuity_correction, 0.0), excess)
    total = 0.0
    for expected, residual in zip(expected_counts, (-excess, excess, excess, -excess), strict=True):
        total += (expected + residual) * xp.log1p(xp.maximum(residual / expected, 1e-16 - 1))
    return (abs(total),)
