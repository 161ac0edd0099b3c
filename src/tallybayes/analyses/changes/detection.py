"""The steps from counts to change points: seasonal adjustment, search and multiple testing."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeGuard

import numpy as np
import polars as pl

from tallybayes.analyses.common.multiple_testing import Correction, compute_log_threshold
from tallybayes.analyses.common.verdicts import compute_evidence_threshold
from tallybayes.numerics.changepoints.cumulative_counts import CumulativeCounts
from tallybayes.numerics.changepoints.overdispersed_search import (
    finalize_dispersion,
    search_overdispersed_changepoints,
)
from tallybayes.numerics.changepoints.overdispersion import MAX_AUTOCORRELATION, Dispersion
from tallybayes.numerics.changepoints.search import (
    Segmentation,
    search_changepoints,
)
from tallybayes.numerics.changepoints.seasonality import adjust_for_seasonality
from tallybayes.typing import BoolArray, FloatArray, IntArray

_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and weeks start on Monday.
_MAX_DAYS_PER_DAILY_STEP = 2  # On average, which allows for gaps such as weekends.
_DAYS_PER_MONTH = 31
_SHORT_SERIES_AUTOCORRELATION = 0.5
_MIN_STEPS_PER_CORRELATION_TIME = 50


@dataclass(frozen=True)
class Detection:
    """The change points of the series that changed, and the adjustments that were made."""

    segmentation: Segmentation
    is_changed: BoolArray
    test_count: int
    """The number of series in which a change was possible."""
    effective_counts: CumulativeCounts
    """The observed counts, deflated by `dispersion` but not seasonally adjusted."""
    dispersion: FloatArray
    seasonality: dict[str, BoolArray]
    """For each cycle that was tested, "day" or "week", the series that have its pattern."""


def detect_changes(
    counts: CumulativeCounts,
    times: pl.Series | None,
    level: float,
    correction: Correction,
    *,
    has_single_trials: bool,
) -> Detection:
    """Segment each series. `times` holds the time of each step, if there is a time column."""
    trials = (totals := counts.sum_series_counts()).sum(axis=0)
    step_counts = np.diff(counts.offsets)
    adjusted, residual_fractions = counts, np.ones(len(trials))
    seasonality: dict[str, BoolArray] = {}
    cycles = _build_calendar_cycles(times)
    for cycle in cycles:
        adjustment = adjust_for_seasonality(adjusted, cycle.periods, cycle.length)
        adjusted = adjustment.counts
        seasonality[cycle.name] = adjustment.is_seasonal | seasonality.get(cycle.name, False)
        residual_fractions *= adjustment.residual_fractions
    min_log_threshold = float(np.log(compute_evidence_threshold(level)))
    if has_single_trials:
        segmentation, noisy_series = search_changepoints(adjusted, min_log_threshold), None
    else:
        segmentation, noisy_series = search_overdispersed_changepoints(
            adjusted,
            min_log_threshold,
            residual_fractions,
            _compute_max_autocorrelation(counts, times),
            shares_noise_prior=correction == "fdr",
        )
    # A series with one step or one outcome cannot change, so it does not raise the threshold.
    is_tested = (step_counts > 1) & (totals.max(axis=0) < trials)
    log_threshold = compute_log_threshold(segmentation.log_factor[is_tested], level, correction)
    is_changed = is_tested & (segmentation.log_factor >= log_threshold)
    if noisy_series is None:
        dispersion = Dispersion(np.ones(len(trials)), np.ones(len(trials)))
    else:
        dispersion = finalize_dispersion(noisy_series, segmentation, is_changed)
    return Detection(
        segmentation=replace(
            segmentation, changepoints=segmentation.select_changepoints(is_changed)
        ),
        is_changed=is_changed,
        test_count=int(is_tested.sum()),
        effective_counts=dispersion.deflate_counts(counts),
        dispersion=dispersion.ratio,
        seasonality=seasonality,
    )


class _Cycle(NamedTuple):
    name: str
    periods: IntArray
    """The period number of each step."""
    length: int
    """The periods per cycle."""


def _has_dates(times: pl.Series | None) -> TypeGuard[pl.Series]:
    return times is not None and times.dtype in (pl.Date, pl.Datetime)


def _build_calendar_cycles(times: pl.Series | None) -> list[_Cycle]:
    """Return the cycles to test, each for the pattern that the previous ones leave."""
    if not _has_dates(times):
        return []
    if times.dtype == pl.Datetime:
        times = times.dt.replace_time_zone(None)  # A pattern follows the local time.
    hours = times.dt.epoch("s").to_numpy() // 3600 + 24 * _EPOCH_WEEKDAY
    weekdays = _Cycle("week", hours // 24, 7)
    if not np.ptp(hours % 24):
        return [weekdays]
    # Hours of the week fit a weekend that does not start at midnight, as in a log kept in UTC.
    return [_Cycle("day", hours, 24), weekdays, _Cycle("week", hours, 7 * 24)]


def _compute_max_autocorrelation(counts: CumulativeCounts, times: pl.Series | None) -> FloatArray:
    """Return the largest lag-1 autocorrelation that each series' noise may have.

    Strongly autocorrelated noise and a few changes fit a short series equally well. A deviation
    that lasts for days is taken as noise. With longer or undated steps, it is noise only if it is
    short relative to the series. For steps longer than a month, that limit applies per month.
    """
    step_counts = np.diff(counts.offsets)
    limits = np.maximum(
        1 - _MIN_STEPS_PER_CORRELATION_TIME / step_counts, _SHORT_SERIES_AUTOCORRELATION
    )
    if _has_dates(times):
        durations = times[counts.offsets[1:] - 1] - times[counts.offsets[:-1]]
        step_days = durations.dt.total_days().to_numpy() / np.maximum(step_counts - 1, 1)
        limits **= np.maximum(step_days / _DAYS_PER_MONTH, 1)
        limits[step_days <= _MAX_DAYS_PER_DAILY_STEP] = MAX_AUTOCORRELATION
    return limits
