"""Inference of the unit, date and segment columns.

An inferred column never causes an error, and never changes the counts where it does not apply.
"""

from contextlib import suppress
from dataclasses import replace

from tallybayes.data.design.model import DesignData, add_overlap, sum_over_time
from tallybayes.data.design.reader import DesignReader, UnusedUnitError
from tallybayes.data.options import ReadOptions
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.notes import NoteKind
lazy from tallybayes.data.aggregation.datasets import Dataset
lazy from tallybayes.data.sources.default_columns import MAX_SEGMENTED_ROW_COUNT

_MAX_SEGMENT_TIMES = 2  # More times per group show the dispersion by themselves.


def infer_design(
    reader: DesignReader, read_options: ReadOptions, *, infer_unit: bool
) -> DesignData:
    """Return the design. A retained column in `read_options` is the given cluster column."""
    dataset = reader.create_dataset(read_options)
    has_defaults = bool(dataset.roles.by) or not reader.is_comparison
    infers_time = reader.uses_time and not (reader.strata or reader.pair)
    if has_defaults and infers_time and dataset.roles.time is None:
        date_column = dataset.find_date_column()
    else:
        date_column = None
    if read_options.retained_columns:
        return _load_with_periods(reader, read_options, date_column)
    overlaps = []
    for column in dataset.iter_repeated_unit_columns() if infer_unit and has_defaults else ():
        with suppress(InputError):  # If the fault is not in this column, it recurs below.
            unit_options = replace(read_options, retained_columns=(column,))
            try:
                return _load_with_periods(reader, unit_options, date_column, is_unit_inferred=True)
            except UnusedUnitError as error:
                overlaps.append((column, error.overlapping_unit_count))
    design = _load_with_periods(reader, read_options, date_column)
    design = replace(design, by_segment=_load_segments(reader, design, dataset))
    return add_overlap(design, *overlaps[0]) if overlaps else design


def _load_segments(reader: DesignReader, design: DesignData, dataset: Dataset) -> DesignData | None:
    """Return the value of `DesignData.by_segment`, which periods make unnecessary."""
    group_count = len(design.count_data.counts)
    row_count = design.rows.multiplicities.sum() if design.rows and reader.uses_time else 0
    timed = design.by_period
    has_periods = timed and len(timed.count_data.counts) > _MAX_SEGMENT_TIMES * group_count
    if has_periods or not group_count < row_count <= MAX_SEGMENTED_ROW_COUNT:
        return None
    with suppress(InputError):
        if strata := tuple(dataset.find_segment_columns()):
            options = replace(dataset.read_options, extra_keys=reader.within + strata)
            segment_reader = replace(reader, strata=strata, uses_time=False)
            segmented = segment_reader.read_independent_rows(options)
            if segmented.count_data.counts.any(axis=1).sum() == row_count:
                return segmented
    return None


def _load_with_periods(
    reader: DesignReader,
    read_options: ReadOptions,
    date_column: str | None,
    *,
    is_unit_inferred: bool = False,
) -> DesignData:
    """Return the design, with `by_period` if there is a usable `date_column`."""
    if date_column is None:
        return reader.read_design(read_options, is_unit_inferred)
    column = quote_label(date_column)
    try:
        timed_options = replace(read_options, time=date_column)
        timed = reader.read_design(timed_options, is_unit_inferred, is_time_inferred=True)
    except UnusedUnitError:
        raise
    except InputError as error:
        design = reader.read_design(read_options, is_unit_inferred)
        text = f"Did not check the groups' mix over time in column {column}. {error}"
        return design.add_note(NoteKind.TIMES, text)
    if timed.pair:
        return timed
    notes = timed.count_data.typed_notes
    # A row without a time counts in the plain numbers, and totals keep their rows.
    if timed.count_data.roles.count_columns or any(
        note.kind is NoteKind.DROPPED_ROWS for note in notes
    ):
        design = reader.read_design(read_options, is_unit_inferred)
    else:
        design = sum_over_time(timed)
    if design.pair:
        return design
    text = f"Took column {column} as the time. To ignore it, give time=False (--no-time)."
    return replace(design, by_period=timed.add_note(NoteKind.COLUMNS, text))
