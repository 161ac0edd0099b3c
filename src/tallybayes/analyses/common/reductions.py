"""The `reduce` argument: how the rows of one cluster or item become one value in [0, 1].

Formula: for s successes in n rows, pass@k is 1 - C(n - s, k) / C(n, k) and pass^k is
         C(s, k) / C(n, k). Both are unbiased. "any" and "all" are these with k = n.
Error:   relative, about 1e-16 n log n in each ratio of binomial coefficients.
"""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
lazy import scipy

from tallybayes.display.formatting import format_count_with_noun, quote_label
from tallybayes.errors import InputError
from tallybayes.typing import FloatArray, IntArray

_SUBSET_PATTERN = re.compile(r"pass([@^])([1-9]\d{0,14})")


@dataclass(frozen=True)
class Reduction:
    """A validated `reduce` argument."""

    name: str = "mean"
    """The canonical spelling, such as "pass@5"."""
    quantifier: Literal["any", "all"] | None = None
    """How many of the rows must be successes. None for the mean."""
    subset_size: int | None = None
    """The k of pass@k and pass^k. None uses all the rows."""

    @property
    def is_mean(self) -> bool:
        """Whether this is the default reduction."""
        return self.quantifier is None

    def compute_values(self, counts: IntArray | FloatArray) -> FloatArray:
        """Return each unit's value, from successes and failures on the last axis of `counts`."""
        successes, failures = np.moveaxis(counts.astype(np.float64), -1, 0)
        trials = successes + failures
        if self.quantifier is None:
            return np.asarray(successes / np.maximum(trials, 1))
        matching = successes if self.quantifier == "all" else failures
        if (size := self.subset_size) is None:
            p_all_matching = (matching == trials).astype(np.float64)
        else:
            log_ratios = _compute_log_falling_factorial(matching, size)
            log_ratios -= _compute_log_falling_factorial(trials, size)
            p_all_matching = np.where(matching >= size, np.exp(log_ratios), 0)
        return p_all_matching if self.quantifier == "all" else 1 - p_all_matching

    def validate_unit_size(self, column: str, label: object, trial_count: int) -> None:
        """Raise `InputError` if the smallest unit, `label` of `column`, has fewer than k rows."""
        if self.subset_size is not None and trial_count < self.subset_size:
            raise InputError(
                f"reduce is {self.name!r}, which requires at least {self.subset_size:,} trials for "
                f"each value of {quote_label(column)}, but {quote_label(label)} has "
                f"{format_count_with_noun(trial_count, 'trial')}. Give a smaller k, or exclude "
                "that value with where.",
                "reduce",
            )

    def validate_data(self, *, has_units: bool, is_rate: bool) -> None:
        """Raise `InputError` unless this is the mean, or there are units with a binary outcome."""
        if not self.is_mean and not has_units:
            raise InputError(
                f"reduce is {self.name!r}, but there is no unit whose rows it could reduce. Give "
                "cluster or pair, the column that identifies the units.",
                "reduce",
            )
        if not self.is_mean and not is_rate:
            raise InputError(
                f"reduce is {self.name!r}, which requires a binary outcome without scores. Give "
                "success, the category to count.",
                "reduce",
            )

    def describe_value(self) -> str:
        """Return a phrase for a unit's value, such as 'whether any of its trials counted'."""
        if self.quantifier is None:
            return "its own rate"
        if self.subset_size is None:
            return f"whether {self.quantifier} of its trials counted"
        quantity = "at least one" if self.quantifier == "any" else "every one"
        return f"the chance that {quantity} of {self.subset_size:,} tries passes ({self.name})"


MEAN_REDUCTION = Reduction()


def parse_reduction(reduce: object) -> Reduction:
    """Return the reduction that `reduce` names."""
    name = reduce.replace(" ", "").lower() if isinstance(reduce, str) else ""
    if name == "mean":
        return MEAN_REDUCTION
    if name in ("any", "all"):
        return Reduction(name, "any" if name == "any" else "all")
    if match := _SUBSET_PATTERN.fullmatch(name):
        return Reduction(name, "any" if match[1] == "@" else "all", int(match[2]))
    raise InputError(
        f"reduce is {reduce!r:.60}, but must be 'mean', 'any', 'all', or a form such as 'pass@5' "
        "or 'pass^3'.",
        "reduce",
    )


def _compute_log_falling_factorial(counts: FloatArray, size: int) -> FloatArray:
    """Return log(n! / (n - `size`)!), where n is `counts` raised to at least `size`."""
    counts = np.maximum(counts, size)
    return np.asarray(scipy.special.gammaln(counts + 1) - scipy.special.gammaln(counts - size + 1))
