"""The `fair` verb: a goodness-of-fit test, with a verdict per group."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Unpack

import numpy as np

from tallybayes.analyses.common.multiple_testing import (
    Correction,
    compute_log_threshold,
    validate_correction,
)
from tallybayes.analyses.common.posterior import compute_marginal_shapes
from tallybayes.analyses.common.priors import Prior, resolve_prior
from tallybayes.analyses.common.result import build_base_fields
from tallybayes.analyses.common.tables import (
    build_count_columns,
    build_result_table,
    count_reported_categories,
    repeat_rows,
    sum_trials,
)
from tallybayes.analyses.common.verdicts import (
    Verdict,
    build_verdict_table,
)
from tallybayes.analyses.fair.expected import add_named_categories, compute_expected_proportions
from tallybayes.analyses.fair.faces import has_numbered_faces, resolve_categories
from tallybayes.analyses.fair.result import DEFAULT_TOLERANCE, Fairness
from tallybayes.data.limits import MAX_CATEGORIES
from tallybayes.data.loading import load_counts
from tallybayes.data.options import DataInput, DataOptions, Label
from tallybayes.numerics.hypothesis.goodness_of_fit import (
    ProportionEvidence,
    compute_goodness_of_fit_log_factor,
)
from tallybayes.numerics.quantiles.beta import compute_beta_interval
from tallybayes.typing import BoolArray, FloatArray
from tallybayes.validation import (
    compute_tail_probability,
    validate_integer,
    validate_open_probability,
    validate_positive_array,
)


def fair(
    data: DataInput,
    *,
    sides: int | None = None,
    expected: float | Sequence[float] | Mapping[Label, float] | None = None,
    tolerance: float | None = None,
    prior: Prior = None,
    level: float = 0.95,
    correction: Correction = "fdr",
    **options: Unpack[DataOptions],
) -> Fairness:
    """Is this die or coin fair?

    Example: tallybayes fair 34,20,19,16,7,4

    The verdicts remain valid under optional stopping. With `by`, each group gets its own verdict.

    Args:
        sides: The number of faces, including unobserved ones.
        expected: The null proportions, as one weight per category: by name, such as
            treatment=95,control=5, or in order, such as 9:3:3:1. A rate also accepts one
            probability. Default: equal proportions.
        tolerance: The largest relative deviation from an expected proportion that is fair. If
            given, it takes precedence over the Bayes factor. Default: 0.1, without precedence.
        prior: The Dirichlet concentration: one number, or one per category. Default: flat.
        level: The probability of each interval. Also sets the Bayes factor threshold.
        correction: With several groups, fdr controls the false discovery rate, and none judges
            each group alone.
    """
    tail = compute_tail_probability(level)
    tolerance = None if tolerance is None else validate_open_probability("tolerance", tolerance)
    sides = None if sides is None else validate_integer("sides", sides, 2, MAX_CATEGORIES)
    validate_correction(correction)
    names, weights = None, None
    if isinstance(expected, Mapping):
        names, expected = list(expected), list(expected.values())
    if expected is not None:
        weights = np.atleast_1d(validate_positive_array("expected", expected))
    has_categories = options.get("categories") is not None
    count_data = load_counts(data, options)
    if names is not None and not has_categories:
        count_data = add_named_categories(count_data, names)
    weight_count = 0 if weights is None else len(weights)
    count_data = resolve_categories(count_data, sides, weight_count, has_categories)
    proportions = compute_expected_proportions(count_data, weights, names, has_categories)
    concentration = resolve_prior(prior, len(count_data.categories))

    counts, trials = count_data.counts, sum_trials(count_data.counts)
    rows_per_group = count_reported_categories(count_data)
    alpha, beta = compute_marginal_shapes(concentration, counts[:, :rows_per_group], trials)
    lower, upper = compute_beta_interval(alpha, beta, tail)
    test = _test_groups(proportions, counts.astype(np.float64), tolerance, level, correction)
    columns = build_count_columns(count_data, counts[:, :rows_per_group], trials) | {
        "expected": proportions[None, :rows_per_group].repeat(len(trials), axis=0).ravel(),
        "mean": alpha / (alpha + beta),
        "lower": lower,
        "upper": upper,
        "decision_lower": test.lower[:, :rows_per_group].ravel(),
        "decision_upper": test.upper[:, :rows_per_group].ravel(),
    }

    deviations = np.maximum(test.upper / proportions - 1, 1 - test.lower / proportions)
    return Fairness(
        table=build_result_table(repeat_rows(count_data.groups, rows_per_group), columns),
        verdicts=build_verdict_table(
            count_data.groups,
            test.log_bayes_factors,
            {Verdict.FAIR: test.is_fair, Verdict.BIASED: test.is_biased},
            {"bias_bound": deviations.max(axis=1)},
        ),
        by=tuple(count_data.groups.columns),
        count_data=count_data,
        expected=proportions,
        tolerance=tolerance or DEFAULT_TOLERANCE,
        prior=concentration,
        correction=correction,
        _has_faces=sides is not None or has_numbered_faces(count_data),
        _log_threshold=test.log_threshold,
        **build_base_fields(count_data, level),
    )


class _TestResult(NamedTuple):
    log_bayes_factors: FloatArray
    log_threshold: float
    """The log Bayes factor that the verdict biased requires."""
    is_biased: BoolArray
    is_fair: BoolArray
    lower: FloatArray
    """The decision intervals' lower bounds, as groups × categories."""
    upper: FloatArray


def _test_groups(
    proportions: FloatArray,
    counts: FloatArray,
    tolerance: float | None,
    level: float,
    correction: Correction,
) -> _TestResult:
    """Return the verdicts, with the false discovery rate controlled for biased and for fair."""
    has_trials, evidence = counts.any(axis=1), ProportionEvidence(proportions, counts)
    bias_factors = compute_goodness_of_fit_log_factor(proportions, counts)
    fair_factors = evidence.compute_equivalence_log_factor(tolerance or DEFAULT_TOLERANCE)
    bias_threshold = compute_log_threshold(bias_factors[has_trials], level, correction)
    is_biased = bias_factors >= bias_threshold
    if tolerance is None:  # Only an explicit tolerance takes precedence over the Bayes factor.
        fair_factors[is_biased] = -np.inf
    # At a lower threshold, an interval could exclude its expected proportion without a verdict.
    fair_threshold = max(
        compute_log_threshold(fair_factors[has_trials], level, correction), bias_threshold
    )
    is_fair = fair_factors >= fair_threshold
    lower, upper = evidence.compute_bounds(
        np.where(is_biased & ~is_fair, bias_threshold, fair_threshold)
    )
    if len(proportions) > 2:  # One of many marginal intervals can reject without the joint test.
        np.minimum(lower, proportions, out=lower, where=~is_biased[:, None])
        np.maximum(upper, proportions, out=upper, where=~is_biased[:, None])
    return _TestResult(bias_factors, bias_threshold, is_biased, is_fair, lower, upper)
