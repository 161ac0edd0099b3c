"""The Dirichlet distribution: the conjugate prior and posterior of category proportions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes
lazy from scipy import stats

from tallybayes.display.figures import draw_figure
from tallybayes.display.tables import DisplayColumn
from tallybayes.distributions.base import (
    Distribution,
    SampleSize,
    Seed,
    resolve_sampling_arguments,
    validate_concentrations,
)
from tallybayes.distributions.beta import Beta
from tallybayes.distributions.plots import (
    SIMPLEX_FIGURE_SIZE,
    draw_beta_densities,
    draw_simplex_density,
)
from tallybayes.errors import InputError
from tallybayes.numerics.base.random import sample_dirichlet
from tallybayes.numerics.special.dirichlet import (
    compute_dirichlet_log_density,
    compute_dirichlet_mode,
    compute_dirichlet_multinomial_log_pmf,
    compute_log_evidence,
    sum_other_categories,
)
from tallybayes.typing import FloatArray
from tallybayes.validation import (
    validate_broadcast_shape,
    validate_count_array,
    validate_elements,
    validate_integer_count_array,
    validate_probability_array,
)

_SUM_TOLERANCE = 1e-6  # Accepts proportions that were rounded to float32.


class Dirichlet(Distribution):
    """Independent Dirichlet distributions, with the categories on the last axis.

    The density is the product of x_i^(alpha_i - 1), divided by B(alpha).
    """

    alpha: FloatArray

    def __init__(self, alpha: ArrayLike) -> None:
        self._set_parameters(alpha=validate_concentrations("alpha", alpha))
        if self.alpha.ndim == 0 or self.alpha.shape[-1] < 2:
            raise InputError(
                f"alpha is {alpha!r:.60}, but must have two or more categories, as in [1, 1, 1].",
                parameter="alpha",
            )

    def _validate_category_axis(self, name: str, values: FloatArray) -> FloatArray:
        category_count = self.alpha.shape[-1]
        if values.shape[-1:] != (category_count,):
            raise InputError(
                f"{name} has shape {values.shape}, but needs {category_count} elements on its "
                "last axis, one per category.",
                parameter=name,
            )
        validate_broadcast_shape(alpha=self.alpha, **{name: values})
        return values

    def update(self, counts: ArrayLike) -> Dirichlet:
        """Return the posterior after observing `counts`."""
        counts = self._validate_category_axis("counts", validate_count_array("counts", counts))
        return Dirichlet(self.alpha + counts)

    def log_evidence(self, counts: ArrayLike) -> FloatArray:
        """Return the log marginal likelihood of one particular sequence with these counts."""
        counts = self._validate_category_axis("counts", validate_count_array("counts", counts))
        return compute_log_evidence(self.alpha, counts)[()]

    def predictive_pmf(self, counts: ArrayLike) -> FloatArray:
        """Return the probability that future trials yield `counts`, in any order."""
        counts = self._validate_category_axis(
            "counts", validate_integer_count_array("counts", counts)
        )
        return np.exp(compute_dirichlet_multinomial_log_pmf(self.alpha, counts))

    def marginals(self) -> Beta:
        """Return the marginal distribution of each category's proportion."""
        return Beta(self.alpha, sum_other_categories(self.alpha))

    def mean(self) -> FloatArray:
        """Return the mean (EAP), which is also each category's probability in the next trial."""
        return self.alpha / self.alpha.sum(axis=-1, keepdims=True)

    def mode(self) -> FloatArray:
        """Return the mode (MAP), or NaN where there is no unique mode."""
        return compute_dirichlet_mode(self.alpha)

    def var(self) -> FloatArray:
        """Return the variance of each proportion."""
        return self.marginals().var()

    def cov(self) -> FloatArray:
        """Return the covariance matrix of the proportions, on the last two axes."""
        mean, diagonal = self.mean(), np.arange(self.alpha.shape[-1])
        covariance = (
            -mean[..., None] * mean[..., None, :] / (self.alpha.sum(axis=-1) + 1)[..., None, None]
        )
        covariance[..., diagonal, diagonal] = self.var()
        return covariance

    def logpdf(self, x: ArrayLike) -> FloatArray:
        """Return the log density at proportions `x`, which must sum to 1."""
        x = self._validate_category_axis("x", validate_probability_array("x", x))
        total = np.asarray(x.sum(axis=-1))
        validate_elements("The sum of x", total, abs(total - 1) < _SUM_TOLERANCE, "1")
        alpha, proportions = np.moveaxis(self.alpha, -1, 0), np.moveaxis(x, -1, 0) / total
        return compute_dirichlet_log_density(alpha, proportions)[()]

    def pdf(self, x: ArrayLike) -> FloatArray:
        """Return the density at proportions `x`, which must sum to 1."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    def sample(self, size: SampleSize = None, rng: Seed = None) -> FloatArray:
        """Return random proportions of shape (*size, *alpha.shape)."""
        shape, generator = resolve_sampling_arguments(size, self.alpha.shape, rng)
        return sample_dirichlet(self.alpha, shape, generator)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the density on the simplex for three categories, and otherwise the marginals."""
        if self.alpha.ndim > 1:
            raise InputError(
                f"alpha has shape {self.alpha.shape}, but must be one-dimensional: "
                "plot() draws one Dirichlet at a time."
            )
        labels = [str(i + 1) for i in range(len(self.alpha))]
        if len(labels) == 3:
            return draw_figure(
                lambda ax: draw_simplex_density(ax, self.alpha, labels), ax, SIMPLEX_FIGURE_SIZE
            )
        marginals = self.marginals()
        a, b = marginals.alpha, marginals.beta
        return draw_figure(
            lambda ax: draw_beta_densities(ax, a, b, *marginals.interval(), labels), ax
        )

    def to_scipy(self) -> Any:
        """Return the equivalent frozen `scipy.stats.dirichlet`, which has no batch axes."""
        if self.alpha.ndim > 1:
            raise InputError(
                f"alpha has shape {self.alpha.shape}, but scipy.stats.dirichlet requires one "
                "dimension. Select one group, as in Dirichlet(posterior.alpha[0]), or convert "
                "marginals()."
            )
        return stats.dirichlet(self.alpha)

    def _build_summary_table(self) -> tuple[dict[str, FloatArray], list[DisplayColumn]]:
        return self.marginals()._build_summary_table()
