"""The options that `track` and `follow` share, and the table columns that they determine."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from tallybayes.analyses.common.posterior import BlockFiller, CountArray, compute_posterior_columns
from tallybayes.analyses.common.priors import (
    JEFFREYS_CONCENTRATION,
    Prior,
    build_marginal_priors,
    resolve_prior,
)
from tallybayes.analyses.common.proportion_result import build_result_fields
from tallybayes.analyses.common.tables import (
    ColumnValues,
    build_count_columns,
    build_result_table,
    count_reported_categories,
    repeat_rows,
)
from tallybayes.analyses.track.result import Track
from tallybayes.analyses.track.steps import get_kept_column_name
from tallybayes.data.model.counts import CountData
from tallybayes.errors import InputError
from tallybayes.numerics.hypothesis.confidence_sequence import compute_confidence_sequence
from tallybayes.typing import FloatArray, IntArray
from tallybayes.validation import (
    compute_tail_probability,
    validate_integer,
    validate_positive_number,
    validate_probability,
)
lazy from tallybayes.analyses.common.threshold import build_threshold_verdicts

type Totals = tuple[CountArray, CountArray]
"""Cumulative counts of steps × reported categories, and the cumulative trials of each step."""

_MAX_LEVEL = math.nextafter(1, 0)
_NO_VERDICTS = pl.DataFrame(schema={"verdict": pl.String})
_VERDICT_TABLE_COLUMNS = ("decision_lower", "decision_upper", "verdict")


@dataclass(frozen=True)
class TrackSettings:
    """The validated options of `track`."""

    prior: Prior
    level: float
    every: int
    half_life: float | None
    anytime: bool
    threshold: float | None
    is_stream: bool = False
    """Whether groups and categories may appear after earlier steps have been reported."""

    @classmethod
    def from_arguments(
        cls,
        prior: Prior,
        level: float,
        every: int,
        half_life: float | None,
        anytime: bool,
        threshold: float | None,
    ) -> Self:
        """Validate the arguments. `prior` is validated once the categories are known."""
        compute_tail_probability(level)
        every = validate_integer("every", every, 1)
        if half_life is not None:
            half_life = validate_positive_number("half_life", half_life)
        if threshold is not None:
            threshold = validate_probability("threshold", threshold)
            if half_life:
                raise InputError(
                    "threshold tests a constant rate, but half_life estimates a drifting one. "
                    "Give one of them, or use changes to test for a drift.",
                    "threshold",
                )
        return cls(prior, float(level), every, half_life, anytime, threshold)

    def resolve_alpha(self, count_data: CountData) -> FloatArray:
        """Return the prior. With `half_life` its influence never vanishes, so it is weaker."""
        default = JEFFREYS_CONCENTRATION if self.half_life else 1.0
        return resolve_prior(self.prior, len(count_data.categories), default)

    def build_verdicts(
        self, count_data: CountData, keys: pl.DataFrame, totals: Totals
    ) -> pl.DataFrame:
        """Return the verdict of each step and reported category.

        Several sequences share the error rate equally (Bonferroni). A false discovery rate
        procedure would need a step that is common to all of them. In a stream their final number
        is unknown, so while there are n, each gets the fraction 1 / (n (n + 1)). The k-th never
        gets more than 1 / (k (k + 1)), and those fractions sum to 1.
        """
        assert self.threshold is not None
        counts, trials = totals
        test_counts = np.stack([counts, trials[:, None] - counts], axis=-1, dtype=np.float64)
        divisor = len(count_data.counts) * counts.shape[1]
        if self.is_stream and (count_data.by or not count_data.is_rate):
            divisor *= divisor + 1
        level = min(1 - (1 - self.level) / divisor, _MAX_LEVEL)
        return build_threshold_verdicts(
            keys, test_counts.reshape(-1, 2), self.threshold, level, "none"
        )

    def compute_columns(
        self,
        count_data: CountData,
        totals: Totals,
        raw_totals: Totals,
        fill_block: BlockFiller | None = None,
    ) -> dict[str, ColumnValues]:
        """Return the columns after `outcome`.

        Args:
            count_data: Supplies the categories and the number of groups.
            totals: The totals, which are exponentially weighted with `half_life`.
            raw_totals: The unweighted totals, which the anytime guarantees require.
            fill_block: Fills uninitialized totals. See `compute_posterior_columns`.
        """
        alpha, tail_probability = self.resolve_alpha(count_data), (1 - self.level) / 2
        posterior = compute_posterior_columns(alpha, *totals, tail_probability, fill_block)
        columns = build_count_columns(count_data, *totals) | posterior
        if self.anytime:
            priors = build_marginal_priors(
                resolve_prior(self.prior, len(alpha)), totals[0].shape[1]
            )
            columns["anytime_lower"], columns["anytime_upper"] = compute_confidence_sequence(
                priors, *raw_totals, self.level
            )
        if self.threshold is not None:
            verdicts = self.build_verdicts(count_data, pl.DataFrame(), raw_totals)
            columns |= {name: verdicts[name] for name in _VERDICT_TABLE_COLUMNS}
        return columns

    def build_result(
        self,
        count_data: CountData,
        keys: pl.DataFrame,
        columns: dict[str, ColumnValues],
        group_offsets: IntArray,
        time: str | None,
    ) -> Track:
        """Return the result for `keys` with one row per step, and `compute_columns`."""
        reported_count = count_reported_categories(count_data)
        table = build_result_table(repeat_rows(keys, reported_count), columns)
        result = Track(
            table=table,
            verdicts=_NO_VERDICTS,
            time=time and get_kept_column_name(time),
            kept_columns=tuple(keys.columns[len(count_data.by) + 1 : -1]),
            half_life=self.half_life,
            threshold=self.threshold,
            _group_offsets=np.concatenate([group_offsets, [keys.height]]),
            **build_result_fields(count_data, self.resolve_alpha(count_data), self.level),
        )
        if self.threshold is None:
            return result
        final = result.final
        counts = final["successes" if count_data.is_rate else "count"].to_numpy()
        totals = counts.reshape(-1, reported_count), final["trials"].to_numpy()[::reported_count]
        key_names = [*count_data.by, *([] if count_data.is_rate else ["category"])]
        final_keys = pl.DataFrame([final[name] for name in key_names])
        return replace(result, verdicts=self.build_verdicts(count_data, final_keys, totals))
