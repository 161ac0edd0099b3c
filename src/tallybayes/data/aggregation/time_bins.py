"""Truncation of a time column until it has a bounded number of distinct values."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import cast

import polars as pl

from tallybayes.data.aggregation.batches import OUTCOME_ALIAS, TIME_ALIAS, BatchReader
from tallybayes.data.limits import MAX_GROUPS
from tallybayes.data.parsing.periods import truncate_times
from tallybayes.data.sources.base import BATCH_ROW_COUNT
from tallybayes.display.formatting import quote_label
from tallybayes.notes import Note, NoteKind
lazy from tallybayes.data.aggregation.time_runs import deduplicate_time_text
lazy from tallybayes.data.parsing.datetimes import TimeFormatDetector, convert_to_naive_utc

type BatchReducer = Callable[[Iterable[pl.DataFrame]], pl.DataFrame]

MAX_STRATUM_TIMES = 10_000
"""The number of distinct times above which a comparison truncates them."""
MAX_STEP_TIMES = 100_000
"""The number of distinct times above which a sequence of sums by time truncates them."""
TIME_RESOLUTIONS = (None, "second", "minute", "hour", "day", "month", "year")
"""The resolution of dates at each level. Each divides the next, so truncations compose."""
_SUB_HOUR_INTERVALS = {"second": "1s", "minute": "1m"}
_MAX_INTEGER_LEVEL, _MAX_FLOAT_LEVEL = 18, 200
_FLOAT_LEVEL_OFFSET = 24  # Floats are truncated to powers of 2, which is exact, from 2^-23.


class _RestartError(Exception):
    """The batches that were already yielded must be discarded and read again."""


class TimeBinner:
    """Truncates times to the finest resolution that leaves at most `max_count` distinct values.

    The resolution depends only on the set of times, not on their order or on the batch sizes.

    Attributes:
        level: The current resolution: 0 for none, else an index of `TIME_RESOLUTIONS` for dates,
            or an exponent for numbers. It only increases.
    """

    def __init__(
        self,
        column: str,
        date_format: str | None,
        max_count: int | None,
        min_resolution: str | None = None,
    ) -> None:
        """`min_resolution` applies to timestamps even if they have few distinct values."""
        self._column, self._max_count, self._min_resolution = (
            column,
            max_count or MAX_GROUPS,
            min_resolution,
        )
        self._detector = TimeFormatDetector(column, date_format)
        self._parses_batches = min_resolution is not None
        self._distinct_times: pl.Series | None = None
        self.level = 0

    def reduce_batches(self, reader: BatchReader, reduce: BatchReducer) -> pl.DataFrame:
        """Return `reduce` of the reader's batches, whose times are truncated if there are many.

        Few distinct times are cheaper to parse after the reduction, so they are left as they are.
        """
        while True:
            batches = reader.iter_batches(in_order=False)
            try:
                return reduce(self._iter_batches(batches, "" in reader.read_options.failure))
            except _RestartError:
                self._parses_batches, self._distinct_times, self.level = True, None, 0

    def bin_times(self, times: pl.Series) -> pl.Series:
        """Add the parsed `times` to those seen, and return them at the resulting resolution."""
        if self._min_resolution and times.dtype == pl.Datetime:
            self.level = max(self.level, TIME_RESOLUTIONS.index(self._min_resolution))
        seen = [] if self._distinct_times is None else [self._distinct_times]
        while True:
            is_last_level = self.level >= _get_max_level(times.dtype)
            # The head usually suffices to reject a level.
            head = _truncate_to_level(times.head(2 * self._max_count), self.level)
            if is_last_level or head.n_unique() <= self._max_count:
                truncated = _truncate_to_level(times, self.level)
                parts = [*(_truncate_to_level(part, self.level) for part in seen), truncated]
                frames = [part.drop_nulls().unique().to_frame("time") for part in parts]
                distinct = pl.concat(frames, how="vertical_relaxed").to_series().unique()
                if is_last_level or len(distinct) <= self._max_count:
                    self._distinct_times = distinct.head(self._max_count)
                    return truncated
            self.level += 1

    @property
    def probe_row_count(self) -> int:
        """The number of rows that `find_min_resolution` needs."""
        return 2 * self._max_count

    def find_min_resolution(self, times: pl.Series) -> str | None:
        """Return a resolution that any superset of the timestamps `times` requires, or None."""
        if times.dtype != pl.Datetime:
            return None
        probe = TimeBinner(self._column, None, self._max_count)
        probe.bin_times(times)
        return TIME_RESOLUTIONS[probe.level]

    def build_notes(self) -> list[Note]:
        """Return the notes on the format of the batches and on the resolution."""
        notes = self._detector.build_notes()
        if not self.level or self._distinct_times is None:
            return notes
        dtype = self._distinct_times.dtype
        if dtype.is_numeric():
            resolution = f"in steps of {_get_step(dtype, self.level):,}"
        else:
            resolution = f"by {TIME_RESOLUTIONS[self.level]}"
        text = f"Grouped the times in column {quote_label(self._column)} {resolution}."
        return [*notes, Note(NoteKind.TIMES, text)]

    def _iter_batches(
        self, batches: Iterator[pl.DataFrame], counts_blank_outcomes: bool
    ) -> Iterator[pl.DataFrame]:
        """Yield the batches unparsed, unless they have many times that seldom repeat."""
        time_count = row_count = 0
        for batch in () if self._parses_batches else batches:
            time_count += cast(int, batch[TIME_ALIAS].to_physical().hash().approx_n_unique())
            row_count += batch.height
            if time_count > max(self._max_count, row_count // 20):
                if row_count > batch.height:  # Earlier batches were yielded unparsed.
                    raise _RestartError
                self._parses_batches, batches = True, chain([batch], batches)
                break
            yield batch
        yield from self._iter_truncated(batches, counts_blank_outcomes)

    def _iter_truncated(
        self, batches: Iterable[pl.DataFrame], counts_blank_outcomes: bool
    ) -> Iterator[pl.DataFrame]:
        """Yield the batches with truncated times, and restart if the inferred format changes."""
        format_names = set()
        for batch in self._iter_slices(batches):
            raw_times = batch[TIME_ALIAS]
            outcomes = batch.get_column(OUTCOME_ALIAS, default=pl.Series())
            if outcomes.has_nulls() and not counts_blank_outcomes:
                # A footer row has no outcome, and its text must not influence the time format.
                raw_times = raw_times.set(outcomes.is_null(), None)
            indices = None
            if raw_times.dtype == pl.String:
                resolution = TIME_RESOLUTIONS[min(self.level, len(TIME_RESOLUTIONS) - 1)]
                raw_times, indices = deduplicate_time_text(raw_times, resolution)
            values = raw_times.drop_nulls()
            if values.is_empty():
                yield batch.with_columns(pl.lit(None).alias(TIME_ALIAS))
                continue
            self._detector.update(values)
            format_names.add(self._detector.format_name)
            if len(format_names) > 1:
                raise _RestartError
            times = self.bin_times(self._detector.parse_times(values))
            if raw_times.has_nulls():
                positions = raw_times.is_not_null().cum_sum().cast(pl.Int64) - 1
                times = times.gather(positions.set(raw_times.is_null(), None))
            yield batch.with_columns(times if indices is None else times[indices])

    def _iter_slices(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Yield bounded slices. The first is small, since text parses faster above level 0."""
        head_row_count = self._max_count * 9 // 8
        for batch in batches:
            for rows in batch.iter_slices(BATCH_ROW_COUNT):
                yield from filter(len, [rows[:head_row_count], rows[head_row_count:]])
                head_row_count = 0


def _get_max_level(dtype: pl.DataType) -> int:
    if dtype in (pl.Date, pl.Datetime):
        return len(TIME_RESOLUTIONS) - 1
    if dtype in (pl.Time, pl.Duration):
        return TIME_RESOLUTIONS.index("hour")
    if dtype.is_integer():
        return _MAX_INTEGER_LEVEL
    return _MAX_FLOAT_LEVEL if dtype.is_float() else 0


def _get_step(dtype: pl.DataType, level: int) -> float:
    step: float = 10**level if dtype.is_integer() else 2 ** (level - _FLOAT_LEVEL_OFFSET)
    return step


def _truncate_to_level(times: pl.Series, level: int) -> pl.Series:
    if not level:
        return times
    if times.dtype.is_numeric():
        step = _get_step(times.dtype, level)
        return times // step * step
    resolution = TIME_RESOLUTIONS[level] or ""
    if resolution not in _SUB_HOUR_INTERVALS or times.dtype in (pl.Time, pl.Duration):
        return truncate_times(times, resolution)
    timestamps = convert_to_naive_utc(times).cast(pl.Datetime("us"))
    return timestamps.dt.truncate(_SUB_HOUR_INTERVALS[resolution])
