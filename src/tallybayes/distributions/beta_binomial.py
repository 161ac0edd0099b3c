"""The beta-binomial distribution: the predictive distribution of a success count."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import stats

from tallybayes.display.tables import DisplayColumn, make_count_interval_column, make_value_column
from tallybayes.distributions.base import (
    Distribution,
    validate_concentrations,
    validate_evaluation_points,
)
from tallybayes.numerics.base.parallel import apply_to_unique_rows
from tallybayes.numerics.quantiles.beta_binomial import (
    compute_beta_binomial_log_pmf,
    compute_beta_binomial_ppf,
    compute_beta_binomial_tails,
)
from tallybayes.typing import FloatArray
from tallybayes.validation import (
    compute_tail_probability,
    validate_broadcast_shape,
    validate_elements,
    validate_integer_count_array,
    validate_probability_array,
)

MAX_TRIALS = 10**15


class BetaBinomial(Distribution):
    """The number of successes in `trials` trials whose shared rate is Beta(alpha, beta).

    The probability of k is C(trials, k) B(alpha + k, beta + trials - k) / B(alpha, beta).
    """

    trials: FloatArray
    alpha: FloatArray
    beta: FloatArray

    def __init__(self, trials: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> None:
        trials = validate_integer_count_array("trials", trials)
        validate_elements("trials", trials, trials <= MAX_TRIALS, f"at most {MAX_TRIALS:,}")
        self._set_parameters(
            trials=trials.copy(),
            alpha=validate_concentrations("alpha", alpha),
            beta=validate_concentrations("beta", beta),
        )

    def mean(self) -> FloatArray:
        """Return the expected number of successes."""
        return self.trials * (self.alpha / (self.alpha + self.beta))

    def var(self) -> FloatArray:
        """Return the variance."""
        total = self.alpha + self.beta
        return self.mean() * (self.beta / total) * ((total + self.trials) / (total + 1))

    def std(self) -> FloatArray:
        """Return the standard deviation."""
        return np.sqrt(self.var())

    def _broadcast_with_parameters(
        self, values: FloatArray
    ) -> tuple[tuple[int, ...], list[FloatArray]]:
        """Return the broadcast shape, and alpha, beta, trials and `values` as 1-D arrays."""
        shape = validate_broadcast_shape(parameters=self.alpha, values=values)
        arrays = (self.alpha, self.beta, self.trials, values)
        return shape, [np.broadcast_to(array, shape).reshape(-1) for array in arrays]

    def logpmf(self, k: ArrayLike) -> FloatArray:
        """Return the log probability of exactly `k` successes."""
        k = validate_evaluation_points("k", k)
        shape, (a, b, trials, counts) = self._broadcast_with_parameters(k)
        clipped_counts = np.clip(np.floor(counts), 0, trials)
        log_pmf = compute_beta_binomial_log_pmf(a, b, trials, clipped_counts)
        return np.where(counts == clipped_counts, log_pmf, -np.inf).reshape(shape)[()]

    def pmf(self, k: ArrayLike) -> FloatArray:
        """Return the probability of exactly `k` successes."""
        return np.exp(self.logpmf(k))

    def _compute_tails(self, k: ArrayLike) -> FloatArray:
        """Return the CDF and the survival function at `k`, stacked on the first axis."""
        shape, columns = self._broadcast_with_parameters(
            np.floor(validate_evaluation_points("k", k))
        )
        tails = apply_to_unique_rows(
            lambda *arrays: np.array(compute_beta_binomial_tails(*arrays)), *columns
        )
        return tails.reshape(2, *shape)

    def cdf(self, k: ArrayLike) -> FloatArray:
        """Return the probability of at most `k` successes."""
        return self._compute_tails(k)[0]

    def sf(self, k: ArrayLike) -> FloatArray:
        """Return the probability of more than `k` successes."""
        return self._compute_tails(k)[1]

    def ppf(self, p: ArrayLike) -> FloatArray:
        """Return the smallest k such that cdf(k) >= `p`."""
        shape, columns = self._broadcast_with_parameters(validate_probability_array("p", p))
        return apply_to_unique_rows(compute_beta_binomial_ppf, *columns).reshape(shape)[()]

    def interval(self, level: float = 0.95) -> tuple[FloatArray, FloatArray]:
        """Return the inclusive bounds of the equal-tailed interval, of probability >= `level`."""
        tail = compute_tail_probability(level)
        lower, upper = self.ppf(np.reshape([tail, 1 - tail], (2,) + (1,) * self.alpha.ndim))
        return lower, upper

    def to_scipy(self) -> Any:
        """Return the equivalent frozen `scipy.stats.betabinom`."""
        return stats.betabinom(self.trials.astype(np.int64)[()], self.alpha[()], self.beta[()])

    def _build_summary_table(self) -> tuple[dict[str, FloatArray], list[DisplayColumn]]:
        lower, upper = self.interval()
        columns = [
            make_value_column("mean"),
            make_count_interval_column("95% interval", "lower", "upper"),
        ]
        return {"mean": self.mean(), "lower": lower, "upper": upper}, columns
