"""The rows of `track`: for each group, step 0 (the prior) and then one row per step."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tallybayes.analyses.common.posterior import POSTERIOR_BLOCK_SIZE, BlockFiller
from tallybayes.analyses.common.tables import (
    build_result_table,
    count_reported_categories,
    repeat_rows,
    sum_trials,
)
from tallybayes.data.model.counts import CountData
from tallybayes.errors import InputError
from tallybayes.numerics.base.cumulative import (
    BlockwiseCumulativeCounts,
    compute_exponentially_weighted_count,
    compute_exponentially_weighted_sum,
    compute_grouped_cumulative_count,
    compute_grouped_cumulative_sum,
)
from tallybayes.typing import FloatArray, IntArray

MAX_TRACK_ROWS = 50_000_000

_RESERVED_COLUMNS = {"step", "outcome", "category", "count", "successes", "trials"}
_RESERVED_COLUMNS |= {"mle", "mean", "mode", "lower", "upper", "anytime_lower", "anytime_upper"}
_RESERVED_COLUMNS |= {"decision_lower", "decision_upper", "verdict"}


def get_kept_column_name(name: str) -> str:
    """Return the table's name for the input column `name`, with a suffix if it is reserved."""
    return f"{name}_kept" if name in _RESERVED_COLUMNS else name


@lru_cache(maxsize=4)
def _build_enum_series(labels: tuple[str, ...]) -> pl.Series:
    """Return `labels` as an Enum, followed by a null."""
    return pl.Series([*labels, None], dtype=pl.Enum(labels))


class TrackSteps:
    """A count sequence with a zero row, step 0, inserted at the start of each group.

    Attributes:
        group_offsets: The row index of each group's step 0.
        row_count: The number of steps, including each step 0.
        codes: The label index of each row, or None if the steps hold totals.
        counts: The increment of each row, of shape (row_count, reported_category_count).
    """

    def __init__(self, count_data: CountData) -> None:
        assert count_data.sequence is not None
        self.groups, self.sequence = count_data.groups, count_data.sequence
        self.group_offsets = self.sequence.group_offsets[:-1] + np.arange(len(count_data.counts))
        self.row_count = int(self.sequence.group_offsets[-1]) + len(self.group_offsets)
        reported_count = count_reported_categories(count_data)
        if (table_height := self.row_count * reported_count) > MAX_TRACK_ROWS:
            raise InputError(
                f"The table would have {table_height:,} rows, but the limit is {MAX_TRACK_ROWS:,}. "
                "Give every to report only every nth step, or success to report one category.",
                "every",
            )
        codes = self.sequence.codes
        self.codes = None if codes is None else self._insert_zero_rows(codes)
        self.counts = self._compute_step_counts(reported_count)

    def _insert_zero_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        if len(self.group_offsets) == 1:
            return np.concatenate([np.zeros((1, *values.shape[1:]), values.dtype), values])
        return np.insert(values, self.sequence.group_offsets[:-1], 0, axis=0)

    def _compute_step_counts(self, reported_count: int) -> NDArray[Any]:
        if self.codes is None:
            assert self.sequence.counts is not None
            return self._insert_zero_rows(self.sequence.counts[:, :reported_count])
        categories = self.sequence.label_to_category
        success_codes = (categories == 0).nonzero()[0].tolist()
        if reported_count == len(success_codes) == 1:  # Ten times as fast as a table lookup.
            counts = (self.codes == success_codes[0])[:, None]
        else:
            counts = (categories[:, None] == np.arange(reported_count)).take(self.codes, axis=0)
        counts[self.group_offsets] = False
        return counts

    def _compute_step_trials(self) -> NDArray[Any]:
        if self.sequence.counts is None:
            return self._insert_zero_rows(np.ones(self.sequence.group_offsets[-1], np.uint8))
        return self._insert_zero_rows(sum_trials(self.sequence.counts))

    @cached_property
    def step_numbers(self) -> IntArray:
        """The index of each row within its group."""
        return compute_grouped_cumulative_count(self.group_offsets, self.row_count)

    def compute_totals(self) -> tuple[IntArray, IntArray]:
        """Return the cumulative counts and trials within each group."""
        counts = compute_grouped_cumulative_sum(self.counts, self.group_offsets)
        if self.codes is not None:
            return counts, self.step_numbers
        step_trials = self._compute_step_trials()
        return counts, compute_grouped_cumulative_sum(step_trials, self.group_offsets)

    def prepare_totals(self) -> tuple[IntArray, IntArray, BlockFiller | None]:
        """Return the arrays of `compute_totals`, and None.

        For one long binary sequence, return uninitialized arrays and a callback that fills one
        block of them, so that the caller can consume each block while it is in cache.
        """
        is_long_rate = self.counts.size == self.row_count > POSTERIOR_BLOCK_SIZE
        if self.codes is None or len(self.group_offsets) > 1 or not is_long_rate:
            return *self.compute_totals(), None
        totals = BlockwiseCumulativeCounts(self.counts.reshape(-1), POSTERIOR_BLOCK_SIZE)
        self.step_numbers = totals.trials  # Replaces the cached property's own array.
        return totals.successes[:, None], totals.trials, totals.fill_block

    def compute_decayed_totals(self, half_life: float) -> tuple[FloatArray, FloatArray]:
        """Return exponentially weighted cumulative counts and trials within each group.

        A step that is `k` steps old has weight `0.5 ** (k / half_life)`.
        """
        if self.codes is not None:
            return (
                compute_exponentially_weighted_sum(self.counts, self.group_offsets, half_life),
                compute_exponentially_weighted_count(self.step_numbers, half_life),
            )
        increments = np.vstack([self.counts.T, self._compute_step_trials()]).T
        totals = compute_exponentially_weighted_sum(increments, self.group_offsets, half_life)
        return totals[:, :-1], totals[:, -1]

    def select_every_nth_row(self, every: int) -> tuple[IntArray, IntArray]:
        """Return the indices of every nth and each group's last row, and the new group offsets."""
        is_selected = self.step_numbers % every == 0
        is_selected[self.group_offsets - 1] = True
        row_indices = is_selected.nonzero()[0]
        return row_indices, row_indices.searchsorted(self.group_offsets)

    def build_key_columns(self) -> pl.DataFrame:
        """Return the group columns, `step`, the `keep` and time columns, and `outcome`."""
        sequence, groups = self.sequence, self.groups
        positions = sequence.positions
        step_numbers = self.step_numbers if positions is None else self._insert_zero_rows(positions)
        columns = [column for column in sequence.columns if column.name not in groups.columns]
        if columns:
            step_indices = np.arange(sequence.group_offsets[-1], dtype=np.uint32)
            source_indices = pl.Series(self._insert_zero_rows(step_indices))
            source_indices.scatter(self.group_offsets, None)
            columns = [column[source_indices] for column in columns]
        kept_columns = {get_kept_column_name(column.name): column for column in columns}
        if groups.width:
            groups = repeat_rows(groups, np.diff(sequence.group_offsets) + 1)
        return build_result_table(
            groups, {"step": step_numbers, **kept_columns, "outcome": self._build_outcome_column()}
        )

    def _build_outcome_column(self) -> pl.Series:
        if self.codes is None:
            return pl.repeat(None, self.row_count, dtype=pl.String, eager=True)
        labels = _build_enum_series(self.sequence.labels)
        label_count = len(self.sequence.labels)
        if label_count == 2 and self.row_count > POSTERIOR_BLOCK_SIZE:
            # Five times as fast as a gather.
            outcomes = labels[1:2].zip_with(pl.Series(self.codes == 1), labels[:1])
            return outcomes.scatter(self.group_offsets, None)
        indices = self.codes.astype(np.uint32)
        indices[self.group_offsets] = label_count
        return labels[pl.Series(indices)]
