"""The `streaks` verb: a first-order Markov chain against independent trials, for each group."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from tallybayes.analyses.common.multiple_testing import (
    Correction,
    compute_log_threshold,
    validate_correction,
)
from tallybayes.analyses.common.priors import Prior, resolve_prior
from tallybayes.analyses.common.result import build_base_fields
from tallybayes.analyses.common.tables import ColumnValues, build_result_table, sum_trials
from tallybayes.analyses.common.verdicts import Verdict, build_verdict_table
from tallybayes.analyses.streaks.order import check_shared_times
from tallybayes.analyses.streaks.result import Streaks
from tallybayes.data.loading import load_sequence
from tallybayes.data.model.counts import CountData
from tallybayes.data.options import DataInput, DataOptions
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.numerics.hypothesis.bayes_factors import compute_two_sample_log_factor
from tallybayes.numerics.quantiles.beta import compute_beta_interval
from tallybayes.numerics.serial_dependence import compute_run_probability, count_transitions
from tallybayes.typing import BoolArray
from tallybayes.validation import compute_tail_probability


def streaks(
    data: DataInput,
    *,
    prior: Prior = None,
    level: float = 0.95,
    correction: Correction = "fdr",
    **options: Unpack[DataOptions],
) -> Streaks:
    """Does one outcome depend on the last?

    Example: tallybayes streaks games.csv --outcome result

    The data needs one trial per row, in order. With `by`, each group is its own sequence.

    Args:
        prior: The prior pseudocount of successes and of failures. It does not affect the verdict.
            Default: 1, the flat prior.
        level: The probability of each interval. Also sets the Bayes factor threshold.
        correction: With several groups, fdr controls the false discovery rate, and none judges
            each group alone.
    """
    tail = compute_tail_probability(level)
    validate_correction(correction)
    count_data = _require_two_categories(load_sequence(data, options))
    concentration = resolve_prior(prior, len(count_data.categories))
    is_success = _extract_trials(count_data)
    count_data = check_shared_times(count_data, is_success)
    trials = sum_trials(count_data.counts)
    has_trials, groups = trials > 0, count_data.groups
    groups = groups.filter(has_trials) if groups.width else groups
    successes, trials = count_data.counts[has_trials, 0], trials[has_trials]

    transitions, longest_runs = count_transitions(is_success, np.append(0, trials.cumsum()))
    columns: dict[str, ColumnValues] = {"successes": successes, "trials": trials}
    for name, counts in zip(("success", "failure"), transitions.swapaxes(0, 1), strict=True):
        alpha, beta = counts + concentration[:, None]
        lower, upper = compute_beta_interval(alpha, beta, tail)
        columns |= {
            f"successes_after_{name}": counts[0],
            f"trials_after_{name}": counts[0] + counts[1],
            f"after_{name}": alpha / (alpha + beta),
            f"after_{name}_lower": lower,
            f"after_{name}_upper": upper,
        }
    columns["longest_run"] = longest_runs
    columns["p_longest_run"] = compute_run_probability(
        trials, longest_runs, successes + concentration[0], trials - successes + concentration[1]
    )

    to_success, to_failure = transitions.astype(np.float64)
    log_factors = compute_two_sample_log_factor(to_success, to_failure)
    # Without trials after both outcomes, or with one outcome after both, the models coincide.
    is_testable = transitions.any(axis=0).all(axis=0) & transitions.any(axis=1).all(axis=0)
    log_factors[~is_testable] = 0
    log_threshold = compute_log_threshold(log_factors, level, correction)
    is_dependent = log_factors >= log_threshold
    is_positive = to_success[0] * to_failure[1] > to_success[1] * to_failure[0]
    conditions = {Verdict.STREAKY: is_dependent & is_positive, Verdict.ALTERNATING: is_dependent}
    return Streaks(
        table=build_result_table(groups, columns),
        verdicts=build_verdict_table(groups, log_factors, conditions),
        by=tuple(groups.columns),
        prior=concentration,
        correction=correction,
        **build_base_fields(count_data, level),
    )


def _require_two_categories(count_data: CountData) -> CountData:
    """Reject more than two categories. Of two that are not a rate, the first is the success."""
    categories = count_data.categories
    if len(categories) > 2:
        raise InputError(
            f"streaks needs successes and failures, but the outcomes are "
            f"{format_labels(categories)}. Give success.",
            "success",
        )
    if count_data.is_rate:
        return count_data
    text = f"Took {quote_label(categories[0])} as the success. Give success to select the other."
    return replace(count_data, typed_notes=(*count_data.typed_notes, Note(NoteKind.ANALYSIS, text)))


def _extract_trials(count_data: CountData) -> BoolArray:
    """Return whether each trial is a success, sorted by group and then in order."""
    sequence = count_data.sequence
    if sequence is not None and sequence.codes is not None:
        return (sequence.label_to_category == 0)[sequence.codes]
    if sequence is not None and sequence.counts is not None:
        step_trials = sum_trials(sequence.counts)
        if step_trials.max() == 1:
            return sequence.counts[step_trials > 0, 0] > 0
    raise InputError(
        "streaks needs the order of single trials, but the data has totals, or several trials "
        "with one time. Give one row per trial, without weight or period. For a database, time "
        "must be unique within each group.",
        "data",
    )
