"""The `track` verb: the posterior after each step of a sequence."""

from typing import Unpack

from tallybayes.analyses.common.priors import Prior
from tallybayes.analyses.track.result import Track
from tallybayes.analyses.track.settings import Totals, TrackSettings
from tallybayes.analyses.track.steps import TrackSteps
from tallybayes.data.loading import load_sequence
from tallybayes.data.options import DataInput, DataOptions
from tallybayes.typing import ColumnNames, IntArray


def track(
    data: DataInput,
    *,
    prior: Prior = None,
    level: float = 0.95,
    keep: ColumnNames = None,
    every: int = 1,
    half_life: float | None = None,
    anytime: bool = False,
    threshold: float | None = None,
    **options: Unpack[DataOptions],
) -> Track:
    """How did the estimate develop?

    Example: tallybayes track games.csv --outcome result --prior 2,2 --plot trajectory.png

    Args:
        data: A file, a data frame, a sequence of outcomes or a tally, with the trials in order.
        prior: The prior pseudocount of each category. Default: 1, the flat prior; with
            half_life, 0.5, the Jeffreys prior.
        level: The probability of each credible interval.
        keep: Input columns to copy to the table.
        every: Report only every nth step, and the last.
        half_life: For a drifting rate: the number of steps in which a count loses half its weight.
        anytime: Adds a confidence sequence, a wider band that is valid at all steps simultaneously.
        threshold: Adds each step's verdict: above or below this rate, or undecided. It is valid at
            all steps simultaneously.
    """
    settings = TrackSettings.from_arguments(prior, level, every, half_life, anytime, threshold)
    # Exponential weighting requires every step, so with `half_life` rows are selected afterwards.
    count_data = load_sequence(
        data, options, retained_columns=keep or (), every=1 if half_life else settings.every
    )
    steps = TrackSteps(count_data)
    selection: slice | IntArray = slice(None)
    group_offsets = steps.group_offsets
    totals: Totals
    raw_totals: Totals
    if settings.half_life:
        if settings.every > 1:
            selection, group_offsets = steps.select_every_nth_row(settings.every)
        counts, trials = steps.compute_decayed_totals(settings.half_life)
        totals, fill_block = (counts[selection], trials[selection]), None
        raw_totals = totals  # Only `anytime` reads them.
        if settings.anytime:
            raw_counts, raw_trials = steps.compute_totals()
            raw_totals = raw_counts[selection], raw_trials[selection]
    else:
        raw_counts, raw_trials, fill_block = steps.prepare_totals()
        totals = raw_totals = raw_counts, raw_trials
    # This call must precede every other use of the totals, because it runs `fill_block`.
    columns = settings.compute_columns(count_data, totals, raw_totals, fill_block)
    keys = steps.build_key_columns()
    keys = keys if isinstance(selection, slice) else keys[selection]
    if columns["trials"] is steps.step_numbers:  # One conversion to Polars serves both columns.
        columns["trials"] = keys.get_column("step")
    return settings.build_result(count_data, keys, columns, group_offsets, steps.sequence.time)
