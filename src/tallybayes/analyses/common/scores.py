"""The `scores` argument: a number for each category, and the scale of the mean score.

A mean score is analysed as a rate: the scores are scaled to [0, 1], reduced to effective counts,
and the results are scaled back.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tallybayes.analyses.common.named_numbers import align_named_numbers, parse_numbers_argument
from tallybayes.data.model.counts import CountData
from tallybayes.data.options import Label
from tallybayes.display.formatting import format_labels, format_signed_percent
from tallybayes.errors import InputError
from tallybayes.typing import FloatArray
from tallybayes.validation import validate_elements

type ScoresArgument = bool | Literal["nps"] | str | Sequence[float] | Mapping[Label, float] | None

_NPS_VALUES = {float(answer): -100.0 for answer in range(7)} | {7: 0, 8: 0, 9: 100, 10: 100}
_NUMBERED_LABEL_PATTERN = re.compile(r"(\D*?)([-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(\D*)")
_MAX_MAGNITUDE = 1e100


@dataclass(frozen=True, eq=False)
class Scores:
    """The score of each category, and the range that is mapped to [0, 1]."""

    values: FloatArray
    minimum: float
    maximum: float
    name: str = "mean score"
    """The name of the mean in sentences and figures."""

    @property
    def span(self) -> float:
        """The factor from a difference of rates to a difference of mean scores."""
        return self.maximum - self.minimum

    @property
    def scaled_values(self) -> FloatArray:
        """`values`, scaled to [0, 1]."""
        return (self.values - self.minimum) / self.span

    def convert_to_scores(self, rates: FloatArray) -> FloatArray:
        """Return the mean scores that correspond to `rates` in [0, 1]."""
        return self.minimum + self.span * rates

    def convert_to_rate(self, score: float) -> float:
        """Invert `convert_to_scores`."""
        return (score - self.minimum) / self.span


def resolve_scores(scores: ScoresArgument, count_data: CountData) -> Scores | None:
    """Return the score of each category of `count_data`, or None if `scores` is None or False."""
    if scores is None or scores is False:
        return None
    categories = count_data.categories
    if scores is True:
        return _create_scores(_parse_numeric_labels(categories, "True"))
    if isinstance(scores, str) and scores.strip().lower() == "nps":
        return _create_nps_scores(categories)
    numbers, names = parse_numbers_argument("scores", scores)
    validate_elements("scores", numbers, abs(numbers) < _MAX_MAGNITUDE, "a finite number")
    if names is not None:
        values = align_named_numbers("scores", numbers, names, categories, allow_unused=True)
        return _create_scores(values, numbers)
    if count_data.is_rate:
        raise InputError(
            f"scores is a list, but the binary outcome {format_labels(categories)} has no natural "
            "order. Give scores as a mapping from each category to its number.",
            "scores",
        )
    if len(numbers) != len(categories):
        raise InputError(
            f"scores has {len(numbers):,} numbers, but there are {len(categories):,} categories: "
            f"{format_labels(categories)}. Give one number per category, or a mapping. To include "
            "unobserved categories, list all of them in categories.",
            "scores",
        )
    return _create_scores(numbers)


def _create_scores(values: FloatArray, possible_values: FloatArray | None = None) -> Scores:
    """Return `values` with the range of `possible_values`, which defaults to `values`."""
    possible_values = values if possible_values is None else possible_values
    minimum, maximum = float(possible_values.min()), float(possible_values.max())
    if minimum == maximum:
        raise InputError(
            f"Every category has the score {minimum:g}, but scores requires two distinct values. "
            "List every possible outcome in categories, or give scores as a mapping.",
            "scores",
        )
    return Scores(values, minimum, maximum)


def _create_nps_scores(categories: Sequence[str]) -> Scores:
    answers = _parse_numeric_labels(categories, "'nps'").tolist()
    invalid = [
        label
        for label, answer in zip(categories, answers, strict=True)
        if answer not in _NPS_VALUES
    ]
    if invalid:
        raise InputError(
            "scores is 'nps', which requires integers from 0 to 10, but the categories include "
            f"{format_labels(invalid)}.",
            "scores",
        )
    values = np.array([_NPS_VALUES[answer] for answer in answers], dtype=np.float64)
    return Scores(values, -100.0, 100.0, "net promoter score")


def _parse_numeric_labels(categories: Sequence[str], argument_text: str) -> FloatArray:
    """Return the number in each label. All labels may share a prefix or suffix, as in stars_1."""
    matches = [_NUMBERED_LABEL_PATTERN.fullmatch(label.lower()) for label in categories]
    parts = [match.groups() for match in matches if match]
    affixes = {(prefix, suffix.removesuffix("s")) for prefix, _, suffix in parts}
    if len(parts) == len(categories) and len(affixes) == 1:
        # After a prefix, as in q-1, a hyphen is a separator; ".5" has no integer part.
        prefix = parts[0][0]
        numbers = np.array([float(number) for _, number, _ in parts])
        if not prefix.endswith(".") and (abs(numbers) < _MAX_MAGNITUDE).all():
            return abs(numbers) if prefix[-1:].isalpha() else numbers
    raise InputError(
        f"scores is {argument_text}, which requires numeric categories, but they are "
        f"{format_labels(categories)}. Give one score per category, as a list or a mapping.",
        "scores",
    )


def format_score(value: float, lower: float, upper: float, *, is_signed: bool = False) -> str:
    """Format a mean score, or a difference of two, with the precision of its interval."""
    text = format_signed_percent(value / 100, lower / 100, upper / 100, "")
    return text if is_signed else text.removeprefix("+")
