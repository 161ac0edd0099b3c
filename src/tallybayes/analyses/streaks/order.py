"""Validation of the order of trials that share a time."""

from dataclasses import replace

import numpy as np
import scipy

from tallybayes.data.model.counts import CountData
from tallybayes.display.formatting import format_count_with_noun, quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind
from tallybayes.typing import BoolArray, IntArray

_MAX_SORTED_PROBABILITY = 1e-3


def check_shared_times(count_data: CountData, is_success: BoolArray) -> CountData:
    """Return `count_data`, with a note if trials of one group share a time.

    Raises:
        InputError: If those trials are sorted by outcome, which would make any data streaky.
    """
    sequence = count_data.sequence
    if sequence is None or sequence.time is None:
        return count_data
    times = sequence.columns[sequence.time]
    if sequence.counts is not None:
        indices = np.flatnonzero(sequence.counts.any(axis=1))
        sequence, times = sequence.select_steps(indices), times.gather(indices)
    is_tied = (times[1:] == times[:-1]).fill_null(False).to_numpy()
    if (group_indices := sequence.group_indices) is not None:
        is_tied = is_tied & (group_indices[1:] == group_indices[:-1])
    if not is_tied.any():
        return count_data
    column = quote_label(times.name)
    if _is_sorted_within_times(is_success, is_tied, sequence.group_offsets):
        raise InputError(
            f"The rows that share a value of {column} are sorted by outcome, so their order is not "
            "that of the trials. Give time, a column that is unique within each group.",
            "time",
        )
    rows = format_count_with_noun(int(is_tied.sum()), "row")
    text = f"Kept the order of the data for {rows} with the same {column} as the previous row."
    return replace(count_data, typed_notes=(*count_data.typed_notes, Note(NoteKind.TIMES, text)))


def _is_sorted_within_times(
    is_success: BoolArray, is_tied: BoolArray, group_offsets: IntArray
) -> bool:
    """Return whether all blocks of equal times are sorted in one direction, beyond chance.

    `is_tied[i]` joins trial i + 1 to the block of trial i. A group must have two blocks with both
    outcomes, because a single one may be a change point.

    Formula: k successes in n exchangeable trials are sorted with probability 1 / C(n, k).
    """
    switches = np.flatnonzero(is_tied & (is_success[1:] != is_success[:-1]))
    is_falling, switch_groups = is_success[switches], group_offsets.searchsorted(switches, "right")
    if (is_falling.any() and not is_falling.all()) or np.diff(switch_groups).all():
        return False
    starts = np.append(0, np.flatnonzero(~is_tied) + 1)
    trials = np.diff(starts, append=len(is_success))
    successes = np.add.reduceat(is_success, starts, dtype=np.int64)
    log_probabilities = np.log1p(trials) + scipy.special.betaln(
        successes + 1, trials - successes + 1
    )
    return bool(log_probabilities.sum() < np.log(_MAX_SORTED_PROBABILITY))
