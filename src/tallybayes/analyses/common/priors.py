"""Parsing of the `prior` argument, the default priors, and their descriptions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tallybayes.display.formatting import format_count_with_noun, format_parameter_value
from tallybayes.distributions.base import validate_concentrations
from tallybayes.distributions.beta import Beta
from tallybayes.distributions.dirichlet import Dirichlet
from tallybayes.errors import InputError
from tallybayes.numerics.special.dirichlet import sum_other_categories
from tallybayes.typing import FloatArray

# A plain union, not a `type` alias: the command line inspects its members.
Prior = Beta | Dirichlet | float | Sequence[float] | None

JEFFREYS_CONCENTRATION = 0.5
"""The concentration of each category under the Jeffreys prior, Beta(½, ½) for a rate."""

_MAX_LISTED_PARAMETERS = 6


def get_prior_parameters(prior: Beta | Dirichlet | float | Sequence[float]) -> FloatArray:
    """Return the concentrations of `prior`, with categories on the last axis."""
    if isinstance(prior, Beta):
        return np.stack([prior.alpha, prior.beta], axis=-1)
    return prior.alpha if isinstance(prior, Dirichlet) else validate_concentrations("prior", prior)


def resolve_prior(prior: Prior, category_count: int, default: float = 1.0) -> FloatArray:
    """Return one concentration per category. `prior=None` gives each the value `default`."""
    if category_count < 2:
        raise InputError(
            "The data has only one outcome category, but at least 2 are required. "
            "Give success to count that outcome, or categories to list every possible outcome.",
            "success",
        )
    if prior is None:
        return np.full(category_count, default)
    alpha = get_prior_parameters(prior)
    if alpha.shape not in ((), (1,), (category_count,)):
        raise InputError(
            f"prior is {prior!r:.60}, but the data has {category_count} categories. "
            "Give a single concentration, or one per category.",
            "prior",
        )
    return np.full(category_count, alpha)


def build_marginal_priors(alpha: FloatArray, reported_count: int) -> FloatArray:
    """Return the Beta shapes of the first `reported_count` categories, as categories × 2."""
    return np.stack([alpha, sum_other_categories(alpha)], axis=1)[:reported_count]


def format_prior(alpha: FloatArray) -> str:
    """Return a phrase that names the prior, such as 'a flat prior, Beta(1, 1)'."""
    parameters = [
        format_parameter_value(value if value == round(value) else float(f"{value:.4g}"))
        for value in alpha[:_MAX_LISTED_PARAMETERS]
    ]
    if len(alpha) > _MAX_LISTED_PARAMETERS:
        parameters = [*parameters[:3], "…"]
    name = f"{'Beta' if len(alpha) == 2 else 'Dirichlet'}({', '.join(parameters)})"
    return f"a flat prior, {name}" if (alpha == 1).all() else f"the prior {name}"


def build_prior_sentence(alpha: FloatArray, trials: ArrayLike) -> str:
    """Name the prior, and count the groups whose `trials` are below its total concentration."""
    group_trials, total_concentration = np.ravel(trials), float(alpha.sum())
    dominated_count = int((group_trials < total_concentration).sum())
    if not dominated_count:
        return f"This starts from {format_prior(alpha)}."
    group_count = len(group_trials)
    scope = f" in {dominated_count:,} of the {group_count:,} groups" if group_count > 1 else ""
    return (
        f"This starts from {format_prior(alpha)}, which counts for "
        f"{format_count_with_noun(total_concentration, 'trial')} and so outweighs the data{scope}."
    )
