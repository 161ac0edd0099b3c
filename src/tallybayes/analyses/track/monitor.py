"""`follow`: `track` on a pipe or a growing file, in constant memory."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self, Unpack

import numpy as np
import polars as pl

from tallybayes.analyses.common.priors import Prior
from tallybayes.analyses.common.tables import (
    build_result_table,
    count_reported_categories,
    repeat_rows,
    sum_trials,
)
from tallybayes.analyses.common.verdicts import Verdict
from tallybayes.analyses.track.result import Track
from tallybayes.analyses.track.settings import Totals, TrackSettings
from tallybayes.analyses.track.steps import get_kept_column_name
from tallybayes.data.aggregation.incremental import Increment, IncrementalAggregator
from tallybayes.data.model.counts import CountData
from tallybayes.data.model.sequences import encode_one_hot
from tallybayes.data.options import (
    DataInput,
    DataOptions,
    ReadOptions,
    to_string_tuple,
    validate_data_options,
)
from tallybayes.data.sources.live_input import LiveInput
from tallybayes.data.sources.streams import StreamSource
from tallybayes.errors import InputError
from tallybayes.notes import Note
from tallybayes.numerics.base.cumulative import (
    compute_exponentially_weighted_sum,
    compute_grouped_cumulative_sum,
)
from tallybayes.typing import ColumnNames, FloatArray, IntArray
from tallybayes.validation import validate_choice

STOPPING_VERDICTS = (Verdict.ABOVE.value, Verdict.BELOW.value)


@dataclass(frozen=True)
class _Steps:
    """Steps with the cumulative totals of their groups.

    Attributes:
        count_data: Defines the groups and the categories.
        group_indices: The group of each step.
        numbers: The number of each step within its group, from 1.
        counts: Steps × categories.
        weighted_counts: With `half_life`, the exponentially weighted `counts`.
        columns: The time, the kept columns and the outcome.
    """

    count_data: CountData
    group_indices: IntArray
    numbers: IntArray
    counts: IntArray
    weighted_counts: FloatArray | None
    columns: pl.DataFrame

    def select_steps(self, indices: IntArray) -> Self:
        weighted = self.weighted_counts
        return replace(
            self,
            group_indices=self.group_indices[indices],
            numbers=self.numbers[indices],
            counts=self.counts[indices],
            weighted_counts=None if weighted is None else weighted[indices],
            columns=self.columns[indices],
        )

    def select_last_steps(self, end: int) -> Self:
        """Return the last step before index `end` of each group, in the order of the groups."""
        _, distances = np.unique(self.group_indices[:end][::-1], return_index=True)
        return self.select_steps(end - 1 - distances)

    def compute_totals(self, *, is_weighted: bool) -> Totals:
        weighted = self.weighted_counts if is_weighted else None
        counts = self.counts if weighted is None else weighted
        return counts[:, : count_reported_categories(self.count_data)], sum_trials(counts)

    def build_keys(self) -> pl.DataFrame:
        groups = self.count_data.groups
        return build_result_table(
            groups[self.group_indices] if groups.width else groups,
            {"step": self.numbers, **self.columns.to_dict()},
        )


class _StreamTracker:
    """Computes the steps of a stream, and retains the last of each group."""

    def __init__(
        self,
        live_input: LiveInput,
        read_options: ReadOptions,
        settings: TrackSettings,
        stop_on: Collection[str],
    ) -> None:
        self._input, self._read_options = live_input, read_options
        self._settings, self._stop_on = settings, stop_on
        self._last_steps: _Steps | None = None
        self._time: str | None = None
        self._notes: tuple[Note, ...] = ()

    def build_result(self) -> Track | None:
        if (steps := self._last_steps) is None:
            return None
        return self._settings.build_result(
            replace(steps.count_data, typed_notes=self._notes),
            steps.build_keys(),
            self._compute_columns(steps),
            np.arange(len(steps.numbers)),
            self._time,
        )

    def _compute_columns(self, steps: _Steps) -> dict[str, Any]:
        totals, raw_totals = (steps.compute_totals(is_weighted=flag) for flag in (True, False))
        return self._settings.compute_columns(steps.count_data, totals, raw_totals)

    def _iter_step_table(self, steps: _Steps, indices: IntArray) -> Iterator[pl.DataFrame]:
        """Yield the table of the steps at `indices`, unless there are none."""
        if len(indices):
            steps = steps.select_steps(indices)
            keys = repeat_rows(steps.build_keys(), count_reported_categories(steps.count_data))
            yield build_result_table(keys, self._compute_columns(steps))

    def iter_tables(self) -> Iterator[pl.DataFrame]:
        every, stop_index = self._settings.every, None
        with ExitStack() as stack:
            source = StreamSource(self._input, self._read_options, stack)
            aggregator = IncrementalAggregator(source, self._read_options)
            for increment in aggregator.iter_increments():
                if stop_index is not None:  # The source completes its notes when it ends.
                    continue
                steps = _accumulate_steps(self._last_steps, increment, self._settings.half_life)
                end = len(steps.numbers)
                indices = np.arange(end - increment.steps.step_count, end)
                if (stop_index := self._find_stop_index(steps, indices)) is not None:
                    indices, end = indices[indices <= stop_index], stop_index + 1
                    self._input.request_stop()
                self._last_steps, self._notes = steps.select_last_steps(end), aggregator.notes
                self._time = increment.steps.time
                yield from self._iter_step_table(
                    steps, indices[steps.numbers[indices] % every == 0]
                )
        if aggregator.label_error and not self._input.is_stopped:
            raise aggregator.label_error
        self._notes, last_steps = aggregator.notes, self._last_steps
        assert last_steps is not None
        yield from self._iter_step_table(last_steps, np.flatnonzero(last_steps.numbers % every))

    def _find_stop_index(self, steps: _Steps, indices: IntArray) -> int | None:
        """Return the first of `indices` that has a verdict in `stop_on`, whatever `every` is."""
        if not (self._stop_on and len(indices)):
            return None
        counts, trials = steps.compute_totals(is_weighted=False)
        totals = counts[indices], trials[indices]
        verdicts = self._settings.build_verdicts(steps.count_data, pl.DataFrame(), totals)
        matches = verdicts["verdict"].is_in(self._stop_on).arg_true()
        return int(indices[matches[0] // counts.shape[1]]) if len(matches) else None


class Monitor:
    """The result of `follow`. Iterate over it once, for a dict per row of `track`'s table."""

    def __init__(self, live_input: LiveInput, tracker: _StreamTracker) -> None:
        # The generators do not refer to `self`, so that dropping it closes the files at once.
        self._input, self._tracker = live_input, tracker
        self._tables = tracker.iter_tables()
        self._rows = (row for table in self._tables for row in table.iter_rows(named=True))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[str, Any]:
        return next(self._rows)

    def iter_tables(self) -> Iterator[pl.DataFrame]:
        """Return the same rows as frames: one for each group of rows that arrived together."""
        return self._tables

    def stop(self) -> None:
        """End the iteration after the rows already read. A signal handler may call this."""
        self._input.request_stop()

    @property
    def result(self) -> Track | None:
        """The latest step of each group, or None before the first row."""
        return self._tracker.build_result()


def _accumulate_steps(
    last_steps: _Steps | None, increment: Increment, half_life: float | None
) -> _Steps:
    """Return `last_steps`, followed by the steps of `increment` with their cumulative totals."""
    new, count_data = increment.steps, increment.count_data
    step_count, category_count = new.step_count, new.category_count
    outcomes = pl.repeat(None, step_count, dtype=pl.String, eager=True)
    if (counts := new.counts) is None:
        counts = encode_one_hot(new.label_to_category[new.codes], category_count)
        outcomes = pl.Series(new.labels, dtype=pl.String)[pl.Series(new.codes)]
    kept_columns = [column for column in new.columns if column.name not in count_data.by]
    columns = pl.DataFrame(
        {get_kept_column_name(column.name): column for column in kept_columns}
        | {"outcome": outcomes}
    )
    groups = np.zeros(step_count, np.int64) if new.group_indices is None else new.group_indices
    numbers, weighted_counts = np.ones(step_count, np.int64), counts.astype(np.float64)
    if last_steps is not None:  # Each group's totals so far are its first increment.

        def prepend_counts(old_counts: Any, new_counts: Any) -> Any:
            aligned = np.zeros((len(old_counts), category_count), new_counts.dtype)
            aligned[:, increment.category_map] = old_counts
            return np.concatenate([aligned, new_counts])

        groups = np.concatenate([increment.group_map[last_steps.group_indices], groups])
        numbers = np.concatenate([last_steps.numbers, numbers])
        counts = prepend_counts(last_steps.counts, counts)
        if half_life:
            weighted_counts = prepend_counts(last_steps.weighted_counts, weighted_counts)
        columns = pl.concat([last_steps.columns, columns], how="vertical_relaxed")
    group_indices = groups.astype(np.int64)
    order = group_indices.argsort(kind="stable")
    offsets = np.flatnonzero(np.diff(group_indices[order], prepend=-1))
    numbers[order] = compute_grouped_cumulative_sum(numbers[order], offsets)
    counts[order] = compute_grouped_cumulative_sum(counts[order], offsets)
    if half_life:
        weighted_counts[order] = compute_exponentially_weighted_sum(
            weighted_counts[order], offsets, half_life
        )
    return _Steps(
        count_data, group_indices, numbers, counts, weighted_counts if half_life else None, columns
    )


def follow(
    data: DataInput,
    *,
    prior: Prior = None,
    level: float = 0.95,
    keep: ColumnNames = None,
    every: int = 1,
    half_life: float | None = None,
    anytime: bool = False,
    threshold: float | None = None,
    stop_on: str | Sequence[str] = (),
    **options: Unpack[DataOptions],
) -> Monitor:
    """Return an iterator over the rows of `track`'s table, as CSV or JSON Lines rows arrive.

    The other arguments are those of `track`.

    Args:
        data: The path of a file, which is followed without end; or a pipe, an open file or "-"
            for standard input, which is read to its end.
        stop_on: The verdicts, "above" or "below", that end the iteration at the first row that
            gives one. Requires `threshold`.
    """
    settings = TrackSettings.from_arguments(prior, level, every, half_life, anytime, threshold)
    settings = replace(settings, is_stream=True)
    verdicts = [validate_choice("stop_on", v, STOPPING_VERDICTS) for v in to_string_tuple(stop_on)]
    if verdicts and threshold is None:
        raise InputError("stop_on requires threshold, the rate to test against.", "stop_on")
    read_options = validate_data_options(options, retained_columns=keep or ())
    if read_options.period:
        raise InputError("follow reports by rows, so give every instead of period.", "period")
    live_input = LiveInput(data)
    return Monitor(live_input, _StreamTracker(live_input, read_options, settings, verdicts))
