"""The anytime-valid test of a rate against a threshold, with the verdicts above and below.

The test depends only on the current counts, so it may be repeated after every trial. Its
alternative is centered on the threshold, and is independent of the verb's `prior`.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from tallybayes.analyses.common.multiple_testing import (
    Correction,
    build_correction_sentence,
    compute_log_threshold,
)
from tallybayes.analyses.common.quantity import RATE, Quantity
from tallybayes.analyses.common.tables import format_qualified_group_name
from tallybayes.analyses.common.verdicts import Verdict, build_verdict_table, format_leading_names
from tallybayes.numerics.base.parallel import run_in_blocks
from tallybayes.numerics.base.ragged import find_unique_pairs
from tallybayes.numerics.hypothesis.confidence_sequence import compute_likelihood_interval
from tallybayes.numerics.hypothesis.goodness_of_fit import compute_goodness_of_fit_log_factor
from tallybayes.numerics.special.stirling import compute_deviance
from tallybayes.typing import FloatArray, IntArray

_MIN_NULL_PROPORTION = 1e-30  # Keeps the Bayes factor finite for a threshold of 0 or 1.
_MIN_ROWS_TO_DEDUPLICATE = 256
_MAX_EXACT_INTEGER = 2.0**53


def build_threshold_verdicts(
    keys: pl.DataFrame,
    counts: FloatArray,
    threshold: float,
    level: float,
    correction: Correction,
    quantity: Quantity = RATE,
) -> pl.DataFrame:
    """Return a verdict table with the confidence sequence `decision_lower`, `decision_upper`.

    The interval excludes `threshold` exactly where the verdict is `above` or `below`.

    Args:
        keys: The key columns of each test.
        counts: Tests × (successes, failures). Effective counts may be fractional.
        threshold: The rate under the null hypothesis.
        level: One minus the probability of ever giving a wrong verdict.
        correction: The multiple testing correction. Successive steps of one sequence are a
            single test, and take "none".
        quantity: The scale of the returned bounds. `counts` and `threshold` are those of a rate.
    """
    null_proportions = np.maximum([threshold, 1 - threshold], _MIN_NULL_PROPORTION)
    unique_counts, inverse = _find_unique_counts(counts)
    unique_factors = compute_goodness_of_fit_log_factor(null_proportions, unique_counts)
    log_factors, (successes, failures) = unique_factors[inverse], counts.T
    log_threshold = compute_log_threshold(log_factors[successes + failures > 0], level, correction)
    unique_bounds = np.empty((2, len(unique_counts)))

    def compute_block(block: slice) -> None:
        observed = np.ascontiguousarray(unique_counts[block].T)
        # The log likelihood ratio of the observed rate to the threshold.
        expected = observed.sum(axis=0) * null_proportions[:, None]
        deviance = compute_deviance(observed, expected).sum(axis=0)
        max_log_ratio = log_threshold + np.maximum(deviance - unique_factors[block], 0)
        unique_bounds[:, block] = compute_likelihood_interval(
            observed[0], observed[1], max_log_ratio
        )

    run_in_blocks(compute_block, len(unique_counts))
    lower, upper = (bound[inverse] for bound in unique_bounds)
    is_rejected = log_factors >= log_threshold
    if threshold in (0, 1):  # One outcome is impossible under the null hypothesis.
        is_rejected |= (failures if threshold else successes) > 0
    is_above = successes * (1 - threshold) > failures * threshold
    conditions = {Verdict.ABOVE: is_rejected & is_above, Verdict.BELOW: is_rejected}
    bounds = quantity.scale_columns({"decision_lower": lower, "decision_upper": upper})
    return build_verdict_table(keys, log_factors, conditions, bounds)


def _find_unique_counts(counts: FloatArray) -> tuple[FloatArray, IntArray | slice]:
    """Return the distinct rows of many integer `counts`, and the index that restores `counts`."""
    if len(counts) < _MIN_ROWS_TO_DEDUPLICATE:
        return counts, slice(None)
    integers = np.minimum(counts.T, _MAX_EXACT_INTEGER).astype(np.int64, order="C")
    if (integers != counts.T).any():
        return counts, slice(None)
    successes, failures, inverse = find_unique_pairs(integers[0], integers[1])
    return np.stack([successes, failures], axis=1, dtype=np.float64), inverse


def describe_threshold_verdicts(
    verdicts: pl.DataFrame,
    key_columns: Sequence[str],
    threshold: float,
    level: float,
    correction: Correction,
    quantity: Quantity = RATE,
) -> list[str]:
    """Return the sentences for a table from `build_threshold_verdicts`."""
    rate = quantity.format_threshold(threshold)
    relation = "exactly" if threshold in quantity.bounds else "on either side of"
    if verdicts.height == 1:
        verdict, lower, upper = verdicts["verdict", "decision_lower", "decision_upper"].row(0)
        finding = f"Verdict: {verdict} {rate}."
        if verdict == Verdict.UNDECIDED:
            finding = f"Verdict: undecided. It may be {relation} {rate}."
        return [
            finding,
            f"The verdict rests on the range {quantity.format_interval(lower, upper)}, "
            "which holds however often you look.",
        ]
    format_name = partial(format_qualified_group_name, keys=key_columns)
    sentences = []
    for verdict in Verdict.BELOW, Verdict.ABOVE:
        if (rows := verdicts.filter(verdict=verdict.value)).height:
            names = format_leading_names(rows, format_name)
            sentences.append(f"{verdict.capitalize()} {rate}: {names}.")
    if undecided_count := (verdicts["verdict"] == Verdict.UNDECIDED.value).sum():
        sentences.append(
            f"Undecided, and possibly {relation} {rate}: "
            f"{undecided_count:,} of the {verdicts.height:,}."
        )
    return [
        *sentences,
        build_correction_sentence(verdicts.height, "above or below", level, correction),
    ]
