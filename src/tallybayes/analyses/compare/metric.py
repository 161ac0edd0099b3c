"""What a comparison measures: its scale, its direction, and the format of its differences."""

from dataclasses import dataclass

import polars as pl

from tallybayes.analyses.common.direction import DirectionArgument, resolve_directions
from tallybayes.analyses.common.quantity import Quantity
from tallybayes.analyses.common.reductions import Reduction
from tallybayes.analyses.common.scores import Scores, format_score
from tallybayes.analyses.common.verdicts import format_percentage_points
from tallybayes.display.formatting import format_signed_percent
from tallybayes.typing import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Metric:
    """The measured quantity, and the direction that is better."""

    quantity: Quantity
    name: str | None
    """The name by which `lower_is_better` may refer to the only metric."""
    column: str | None
    """The key column that names each arm's metric, if there are several."""
    lower_is_better: DirectionArgument
    has_categories: bool
    """Whether the proportions of several categories are compared."""

    @property
    def scores(self) -> Scores | None:
        """The scores of the categories, or None for a rate."""
        return self.quantity.scores

    @property
    def reduction(self) -> Reduction:
        """How the rows of a cluster or item become one value."""
        return self.quantity.reduction

    @property
    def span(self) -> float:
        """The factor from a difference on [0, 1] to one on the metric's scale."""
        return 1.0 if self.scores is None else self.scores.span

    @property
    def lift_offset(self) -> float:
        """The distance, on [0, 1], from 0 to the lowest score. 0 if there is no lift."""
        return 0.0 if self.scores is None else max(self.scores.minimum / self.scores.span, 0)

    @property
    def has_lift(self) -> bool:
        """Whether a ratio is meaningful: false if the metric can be negative."""
        return self.scores is None or self.scores.minimum >= 0

    @property
    def noun(self) -> str:
        """The quantity with the metric's name, such as "rate of 'errors'"."""
        return self.quantity.name

    def format_subject(self, groups: str, *, is_plural: bool = False) -> str:
        """Return a phrase such as 'the rate of B', or "the rate of 'errors' for B"."""
        noun = self.quantity.noun
        name = self.quantity.name.replace(noun, noun + "s" * is_plural, 1)
        return f"the {name} {'for' if self.quantity.subject else 'of'} {groups}"

    def find_lower_is_better(self, keys: pl.DataFrame) -> BoolArray:
        """Return a mask of the rows of `keys` for which lower is better."""
        metrics = keys[self.column] if self.column else self.name
        return resolve_directions(self.lower_is_better, metrics, keys.height)

    def convert_rates(self, rates: FloatArray) -> FloatArray:
        """Return `rates`, which are in [0, 1], on the metric's scale."""
        return rates if self.scores is None else self.scores.convert_to_scores(rates)

    def format_difference(self, difference: float, lower: float, upper: float) -> str:
        """Format a signed difference, in percentage points or on the scale of the scores."""
        if self.scores is None:
            return format_signed_percent(difference, lower, upper, "")
        return format_score(difference, lower, upper, is_signed=True)

    def format_margin(self, margin: float) -> str:
        """Format a margin on the metric's scale, such as '0.5 points'."""
        return format_percentage_points(margin) if self.scores is None else f"{margin:.6g}"
