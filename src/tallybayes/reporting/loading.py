"""Reads the data of a report once: as reusable counts, or as rows for one verb."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from tallybayes.data.caching import CachingPathArguments
from tallybayes.data.loading import load_reusable_counts
from tallybayes.data.model.counts import CountData
from tallybayes.data.options import DataInput, DataOptions, to_string_tuple, validate_data_options
from tallybayes.data.sources.dispatch import OpenSources, normalize_input, open_sources
from tallybayes.errors import InputError
from tallybayes.reporting.content import Options, ReportContent
from tallybayes.reporting.sections import SECTIONS, is_section_requested, list_verb_options
from tallybayes.validation import split_comma_list, validate_choice

_KEY_OPTIONS = ("within", "strata", "pair", "cluster")
_ROW_SECTIONS = {name: test for name, section in SECTIONS.items() if (test := section.has_columns)}


@contextmanager
def open_content(
    data: DataInput,
    options: Options,
    data_options: DataOptions,
    include: str | Sequence[str] | None,
) -> Iterator[ReportContent]:
    """Yield the content of a report, with no results yet. Its rows are valid inside the block."""
    included = tuple(
        validate_choice("include", name.strip(), tuple(SECTIONS))
        for text in to_string_tuple(include or ())
        for name in split_comma_list(text)
    )
    row_verb = next((n for n in _ROW_SECTIONS if is_section_requested(n, options, included)), None)
    if row_verb and (other_names := [name for name in included if name != row_verb]):
        raise InputError(
            f"include names {other_names[0]}, but a report from {row_verb} has no other section.",
            "include",
        )
    with ExitStack() as stack:
        if not (row_verb or included):
            data, row_verb = _infer_row_verb(normalize_input(data), options, data_options, stack)
        if not row_verb:
            keys = [
                key for name in _KEY_OPTIONS for key in to_string_tuple(options.get(name) or ())
            ]
            data = load_reusable_counts(
                data,
                data_options,
                keys,
                infer_unit="cluster" not in options,
                count_units="split" in options,
            )
        yield ReportContent(data, options, data_options, included, row_verb)


def _infer_row_verb(
    data: DataInput, options: Options, data_options: DataOptions, exit_stack: ExitStack
) -> tuple[DataInput, str | None]:
    """Return the input to read, and the verb that the column names imply if no option names any.

    The input is the open sources, since a URL or standard input cannot be opened twice.
    """
    read_options = validate_data_options(data_options)
    candidates = [name for name in _ROW_SECTIONS if options.keys() <= list_verb_options(name)]
    names_counts = read_options.measure_columns or read_options.outcome_labels or read_options.by
    if names_counts or not candidates or isinstance(data, CountData | np.ndarray):
        return data, None
    sources = OpenSources(open_sources(data, read_options, exit_stack))
    row_verb = next((name for name in candidates if _ROW_SECTIONS[name](sources[0].columns)), None)
    return data if isinstance(data, CachingPathArguments) else sources, row_verb
