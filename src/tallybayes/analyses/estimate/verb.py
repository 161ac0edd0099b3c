"""The `estimate` verb: the posterior of a rate or of category proportions."""

from numbers import Real
from typing import Literal, Unpack

from tallybayes.analyses.common.multiple_testing import Correction, validate_correction
from tallybayes.analyses.common.priors import JEFFREYS_CONCENTRATION, Prior, resolve_prior
from tallybayes.analyses.common.proportion_result import build_result_fields
from tallybayes.analyses.common.quantity import Quantity, resolve_quantity
from tallybayes.analyses.common.reductions import parse_reduction
from tallybayes.analyses.common.scores import Scores, ScoresArgument
from tallybayes.analyses.common.tables import (
    build_count_columns,
    build_result_table,
    compute_independent_counts,
    count_reported_categories,
    rename_group_columns,
    repeat_rows,
    sum_trials,
)
from tallybayes.analyses.estimate.fit import EstimateFit, SummaryOptions, fit_independent_trials
from tallybayes.analyses.estimate.result import NO_VERDICTS, Estimate
from tallybayes.data.design import DesignData, load_design
from tallybayes.data.options import DataInput, DataOptions
from tallybayes.errors import InputError
from tallybayes.typing import ColumnName
from tallybayes.validation import compute_tail_probability, validate_choice, validate_probability
lazy from tallybayes.analyses.common.threshold import build_threshold_verdicts
lazy from tallybayes.analyses.estimate.clustered import fit_clustered_trials
lazy from tallybayes.analyses.estimate.unit_means import fit_unit_means

_OPTIONAL_COLUMNS = {"clusters", "cluster_mean", "effective_trials"}


def estimate(
    data: DataInput,
    *,
    prior: Prior = None,
    level: float = 0.95,
    interval: Literal["central", "hdi"] = "central",
    threshold: float | None = None,
    correction: Correction = "fdr",
    cluster: ColumnName | Literal[False] | None = None,
    reduce: str = "mean",
    scores: ScoresArgument = None,
    **options: Unpack[DataOptions],
) -> Estimate:
    """What is the rate, and how sure can I be?

    Example: tallybayes estimate games.csv --outcome result --by side

    Args:
        data: A file, a data frame, a sequence of outcomes, a tally, or counts such as 168/200.
        prior: The prior pseudocount of each category. Default: 1, the flat prior; with
            clusters, 0.5, the Jeffreys prior; with scores, one trial over all categories.
        level: The probability of each credible interval.
        interval: The equal-tailed interval (central) or the highest-density interval (hdi).
        threshold: Adds the probability that the rate exceeds this value, and the verdict above,
            below or undecided, which is valid under repeated looks.
        correction: With threshold: control the false discovery rate over all rows (fdr), or
            judge each row alone (none).
        cluster: Column that identifies people or items whose repeated trials are not independent.
            Default: a column named as a unit, such as user_id, if its values repeat.
        reduce: How a cluster's trials become one value: mean, any, all, pass@5 or pass^3.
        scores: Estimate the mean score. True for numeric categories, one number per category,
            a mapping from category to number, or nps for the net promoter score.
    """
    compute_tail_probability(level)  # Validates `level` before any data is read.
    validate_choice("interval", interval, ("central", "hdi"))
    validate_correction(correction)
    reduction = parse_reduction(reduce)
    if threshold is not None and (scores is None or scores is False):
        threshold = validate_probability("threshold", threshold)
    design = load_design(
        data, options, cluster=cluster, min_cluster_size=reduction.subset_size or 1
    )
    quantity = resolve_quantity(design, scores, reduction)
    summary_options = SummaryOptions(level, interval, _scale_threshold(threshold, quantity.scores))
    fit = _fit_design(design, quantity, prior, summary_options)

    count_data = design.count_data
    reported_count = 1 if quantity.scores else count_reported_categories(count_data)
    counts, trials = count_data.counts[:, :reported_count], sum_trials(count_data.counts)
    columns = (
        {"trials": trials} if quantity.scores else build_count_columns(count_data, counts, trials)
    )
    if count_data.weights:
        effective_trials = sum_trials(compute_independent_counts(count_data))
        columns["effective_trials"] = effective_trials.repeat(reported_count)
    verdict_columns = () if threshold is None else ("verdict",)
    count_data = rename_group_columns(
        count_data, [*_OPTIONAL_COLUMNS & (columns | fit.columns).keys(), *verdict_columns]
    )
    groups = repeat_rows(count_data.groups, reported_count)
    table = build_result_table(groups, columns | fit.columns)
    verdicts = NO_VERDICTS
    if summary_options.threshold is not None:
        keys = groups if reported_count == 1 else table[:, : groups.width + 1]
        verdicts = build_threshold_verdicts(
            keys, fit.compute_test_counts(), summary_options.threshold, level, correction, quantity
        )
    return Estimate(
        table=table,
        verdicts=verdicts,
        counts=count_data.counts,
        interval=interval,
        threshold=threshold,
        correction=correction,
        cluster=design.cluster,
        time=count_data.time and count_data.by[-1],
        _fit=fit,
        **build_result_fields(count_data, fit.alpha, level, quantity),
    )


def _scale_threshold(threshold: float | None, scores: Scores | None) -> float | None:
    """Return `threshold` in [0, 1]. With `scores`, validate it against their range."""
    if threshold is None or scores is None:
        return threshold
    if not (isinstance(threshold, Real) and scores.minimum <= threshold <= scores.maximum):
        raise InputError(
            f"threshold is {threshold!r:.60}, but with scores it must be a number from "
            f"{scores.minimum:g} to {scores.maximum:g}.",
            "threshold",
        )
    return scores.convert_to_rate(float(threshold))


def _fit_design(
    design: DesignData, quantity: Quantity, prior: Prior, options: SummaryOptions
) -> EstimateFit:
    """Return the posterior by the method that applies to `design` and `quantity`."""
    count_data, counts = design.count_data, compute_independent_counts(design.count_data)
    if quantity.scores or not quantity.reduction.is_mean:
        return fit_unit_means(counts, design.clusters, quantity, prior, options)
    if design.clusters is not None:
        alpha = resolve_prior(prior, len(count_data.categories), JEFFREYS_CONCENTRATION)
        return fit_clustered_trials(count_data, design.clusters, alpha, options)
    alpha = resolve_prior(prior, len(count_data.categories))
    return fit_independent_trials(counts, count_reported_categories(count_data), alpha, options)
