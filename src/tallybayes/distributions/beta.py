"""The Beta distribution: the conjugate prior and posterior of a binomial rate."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import scipy
lazy from matplotlib.axes import Axes
lazy from scipy import stats

from tallybayes.display.figures import draw_figure
from tallybayes.display.tables import DisplayColumn, make_interval_column, make_rate_column
from tallybayes.distributions.base import (
    Distribution,
    SampleSize,
    Seed,
    resolve_sampling_arguments,
    validate_concentrations,
    validate_evaluation_points,
)
from tallybayes.distributions.beta_binomial import BetaBinomial
from tallybayes.distributions.plots import draw_beta_densities
from tallybayes.errors import InputError
from tallybayes.numerics.base.random import sample_log_gamma
from tallybayes.numerics.best_arm.probability import compute_expected_loss, compute_p_best
from tallybayes.numerics.quantiles.beta import (
    compute_beta_interval,
    compute_beta_isf,
    compute_beta_ppf,
)
from tallybayes.numerics.quantiles.intervals import compute_beta_hdi, fit_beta_to_interval
from tallybayes.numerics.special.beta_cdf import compute_beta_tail
from tallybayes.numerics.special.dirichlet import (
    compute_beta_log_density,
    compute_beta_mode,
    compute_log_evidence,
)
from tallybayes.typing import FloatArray
from tallybayes.validation import (
    compute_tail_probability,
    validate_broadcast_shape,
    validate_count_array,
    validate_elements,
    validate_open_probability,
    validate_open_probability_array,
    validate_positive_array,
    validate_probability_array,
)


class Beta(Distribution):
    """Independent Beta distributions, one for each element of the broadcast parameters.

    The density is x^(alpha-1) (1-x)^(beta-1) / B(alpha, beta).
    """

    alpha: FloatArray
    beta: FloatArray

    def __init__(self, alpha: ArrayLike, beta: ArrayLike) -> None:
        self._set_parameters(
            alpha=validate_concentrations("alpha", alpha),
            beta=validate_concentrations("beta", beta),
        )

    @classmethod
    def from_mean(cls, mean: ArrayLike, strength: ArrayLike) -> Beta:
        """Return the Beta with the given `mean` and with alpha + beta = `strength`."""
        mean = validate_open_probability_array("mean", mean)
        strength = validate_positive_array("strength", strength)
        validate_broadcast_shape(mean=mean, strength=strength)
        return cls(mean * strength, (1 - mean) * strength)

    @classmethod
    def from_interval(cls, lower: ArrayLike, upper: ArrayLike, level: float = 0.95) -> Beta:
        """Return the Beta whose equal-tailed interval at `level` is (`lower`, `upper`)."""
        lower = validate_open_probability_array("lower", lower)
        upper = validate_open_probability_array("upper", upper)
        validate_broadcast_shape(lower=lower, upper=upper)
        validate_elements("lower", lower, lower < upper, "below upper")
        lower, upper = np.broadcast_arrays(lower, upper)
        a, b = fit_beta_to_interval(lower, upper, compute_tail_probability(level))
        requirement = (
            "closer to upper or farther from it: the fit to this interval did not converge"
        )
        validate_elements("lower", lower, ~np.isnan(a), requirement)
        return cls(a, b)

    def _validate_counts(
        self, successes: ArrayLike, failures: ArrayLike
    ) -> tuple[FloatArray, FloatArray]:
        successes = validate_count_array("successes", successes)
        failures = validate_count_array("failures", failures)
        validate_broadcast_shape(alpha=self.alpha, successes=successes, failures=failures)
        return successes, failures

    def update(self, *, successes: ArrayLike = 0, failures: ArrayLike = 0) -> Beta:
        """Return the posterior after observing `successes` and `failures`."""
        successes, failures = self._validate_counts(successes, failures)
        return Beta(self.alpha + successes, self.beta + failures)

    def log_evidence(self, *, successes: ArrayLike = 0, failures: ArrayLike = 0) -> FloatArray:
        """Return the log marginal likelihood of one particular sequence with these counts."""
        counts = np.stack(np.broadcast_arrays(*self._validate_counts(successes, failures)), axis=-1)
        return compute_log_evidence(np.stack([self.alpha, self.beta], axis=-1), counts)[()]

    def predictive(self, trials: ArrayLike = 1) -> BetaBinomial:
        """Return the predictive distribution of the success count in `trials` future trials."""
        return BetaBinomial(trials, self.alpha, self.beta)

    def mean(self) -> FloatArray:
        """Return the mean (EAP), which is also the probability that the next trial succeeds."""
        return self.alpha / (self.alpha + self.beta)

    def mode(self) -> FloatArray:
        """Return the mode (MAP): 0 or 1 for a monotone density, NaN if uniform or U-shaped."""
        return compute_beta_mode(self.alpha, self.beta)[()]

    def median(self) -> FloatArray:
        """Return the median."""
        return self.ppf(0.5)

    def var(self) -> FloatArray:
        """Return the variance."""
        total = self.alpha + self.beta
        return self.mean() * (self.beta / total) / (total + 1)

    def std(self) -> FloatArray:
        """Return the standard deviation."""
        return np.sqrt(self.var())

    def _validate_points(self, x: ArrayLike) -> FloatArray:
        x = validate_evaluation_points("x", x)
        validate_broadcast_shape(alpha=self.alpha, x=x)
        return x

    def _validate_probabilities(self, p: ArrayLike) -> FloatArray:
        p = validate_probability_array("p", p)
        validate_broadcast_shape(alpha=self.alpha, p=p)
        return p

    def logpdf(self, x: ArrayLike) -> FloatArray:
        """Return the log density at `x`."""
        x = self._validate_points(x)
        clipped_x = np.clip(x, 0, 1)
        log_density = compute_beta_log_density(self.alpha, self.beta, clipped_x)
        return np.where(x == clipped_x, log_density, -np.inf)[()]

    def pdf(self, x: ArrayLike) -> FloatArray:
        """Return the density at `x`."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> FloatArray:
        """Return the probability that the rate is at most `x`."""
        clipped_x = np.clip(self._validate_points(x), 0, 1)
        return compute_beta_tail(self.alpha, self.beta, clipped_x, upper=False)[()]

    def sf(self, x: ArrayLike) -> FloatArray:
        """Return the probability that the rate exceeds `x`, to full relative precision."""
        clipped_x = np.clip(self._validate_points(x), 0, 1)
        return compute_beta_tail(self.alpha, self.beta, clipped_x, upper=True)[()]

    def ppf(self, p: ArrayLike) -> FloatArray:
        """Return the `p`-quantile: the inverse of `cdf`."""
        return compute_beta_ppf(self.alpha, self.beta, self._validate_probabilities(p))[()]

    def isf(self, p: ArrayLike) -> FloatArray:
        """Return the rate that is exceeded with probability `p`: the inverse of `sf`."""
        return compute_beta_isf(self.alpha, self.beta, self._validate_probabilities(p))[()]

    def interval(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """Return the lower and upper bounds of the equal-tailed credible interval."""
        lower, upper = compute_beta_interval(self.alpha, self.beta, compute_tail_probability(level))
        return lower[()], upper[()]

    def hdi(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """Return the bounds of the highest density interval, the shortest at `level`.

        For a monotone or U-shaped density, it starts at 0 or ends at 1.
        """
        level = validate_open_probability("level", level)
        lower, upper = compute_beta_hdi(self.alpha, self.beta, level)
        return lower[()], upper[()]

    def _get_arm_parameters(self) -> tuple[FloatArray, FloatArray]:
        if not self.alpha.ndim or not self.alpha.shape[-1]:
            raise InputError(
                f"alpha and beta have shape {self.alpha.shape}, so there are no arms to compare. "
                "Pass arrays with one arm per element of the last axis: Beta([11, 21], [91, 81])."
            )
        return self.alpha, self.beta

    def p_best(self) -> FloatArray:
        """Return the probability that each arm has the highest rate. Arms are on the last axis."""
        return compute_p_best(*self._get_arm_parameters())

    def expected_loss(self) -> FloatArray:
        """Return E[highest rate - arm's rate] for each arm. Arms are on the last axis."""
        return compute_expected_loss(*self._get_arm_parameters())

    def sample(self, size: SampleSize = None, rng: Seed = None) -> FloatArray:
        """Return random rates of shape (*size, *alpha.shape)."""
        shape, generator = resolve_sampling_arguments(size, self.alpha.shape, rng)
        alpha_log_variates = sample_log_gamma(self.alpha, shape, generator)
        beta_log_variates = sample_log_gamma(self.beta, shape, generator)
        return scipy.special.expit(alpha_log_variates - beta_log_variates)

    def plot(self, *, ax: Axes | None = None, level: float = 0.95) -> Axes:
        """Draw each density with its equal-tailed interval shaded, and return the axes."""
        a, b, tail = self.alpha.ravel(), self.beta.ravel(), compute_tail_probability(level)
        return draw_figure(
            lambda ax: draw_beta_densities(ax, a, b, *compute_beta_interval(a, b, tail)), ax
        )

    def to_scipy(self) -> Any:
        """Return the equivalent frozen `scipy.stats.beta`."""
        return stats.beta(self.alpha[()], self.beta[()])

    def _build_summary_table(self) -> tuple[dict[str, FloatArray], list[DisplayColumn]]:
        lower, upper = self.interval()
        columns = [make_rate_column("mean"), make_interval_column("95% interval")]
        return {"mean": self.mean(), "lower": lower, "upper": upper}, columns
