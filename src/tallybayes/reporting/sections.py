"""The sections of a report: which verbs apply to the data, and with which arguments.

An option of `report` goes to every verb whose signature has it.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import polars as pl

from tallybayes.analyses.confusion import has_confusion_columns
from tallybayes.analyses.fair import has_die_categories
from tallybayes.analyses.ratings import has_game_columns
from tallybayes.data.loading import load_counts
from tallybayes.data.model.counts import CountData
from tallybayes.data.options import to_string_tuple
from tallybayes.data.parsing.columns import ColumnResolver
from tallybayes.display.formatting import format_list, quote_label
from tallybayes.errors import InputError
from tallybayes.registry import VERBS_BY_NAME
from tallybayes.reporting.content import Options, ReportContent, VerbCall

_MAX_COMPARED_GROUPS = 7
_MAX_TRACKED_PROPORTIONS = 20
_MAX_TRACK_STEPS = 1500  # The resolution of a figure.
_MAX_TIED_TIME_FRACTION = 0.1  # Rows of one time may be in any order, even sorted by outcome.
_COIN_LABELS = ({"heads", "tails"}, {"head", "tail"}, {"h", "t"})


@dataclass(frozen=True)
class Section:
    """How one verb appears in a report."""

    title: str
    is_applicable: Callable[[ReportContent], bool] = lambda _: False
    """Whether to run the verb when none of `trigger_options` is given."""
    trigger_options: tuple[str, ...] = ()
    """The options of `report` that request the section. If requested, its errors are raised."""
    excluded_options: tuple[str, ...] = ()
    """The options that the verb accepts, but does not receive in a report."""
    is_required: bool = False
    """Whether an `InputError` is raised even if the section was not requested."""
    has_columns: Callable[[ColumnResolver], bool] | None = None
    """Set for a verb that reads the rows itself: whether the columns suffice without options."""
    adjust_call: Callable[[ReportContent, VerbCall], VerbCall] = lambda _, call: call
    max_rows: int = 60
    opening_detail_count: int = 1
    """How many of the summary's details open the report, if this is its main section."""


@cache
def list_verb_options(name: str) -> frozenset[str]:
    """Return the parameter names of the verb `name`."""
    return frozenset(inspect.signature(VERBS_BY_NAME[name].load_function()).parameters)


def _is_coin(count_data: CountData) -> bool:
    return {name.lower() for name in count_data.categories} in _COIN_LABELS


def _is_die_or_coin(content: ReportContent) -> bool:
    count_data = content.count_data
    has_faces = has_die_categories(count_data) or _is_coin(count_data)
    return has_faces and "scores" not in content.options


def _can_rank(content: ReportContent) -> bool:
    has_many_groups = content.group_count > _MAX_COMPARED_GROUPS
    return has_many_groups and content.has_values and not content.count_data.weights


def _should_compare(content: ReportContent) -> bool:
    if content.has_values:
        return content.group_count > 1 and not _can_rank(content)
    return 1 < content.group_count <= _MAX_COMPARED_GROUPS and "fair" not in content.results


def _should_rank(content: ReportContent) -> bool:
    return "compare" not in content.results and _can_rank(content)


def _has_time(content: ReportContent) -> bool:
    return content.time_column is not None


def _has_timed_trials(content: ReportContent) -> bool:
    """Return whether each row is one success or failure, and `time` orders a group's rows."""
    sequence = content.count_data.sequence
    if sequence is None or sequence.codes is None or sequence.time is None:
        return False
    times = sequence.columns[sequence.time]
    is_tied = (times[1:] == times[:-1]).to_numpy()
    if sequence.group_indices is not None:
        is_tied = is_tied & (np.diff(sequence.group_indices) == 0)
    has_order = is_tied.sum() <= _MAX_TIED_TIME_FRACTION * len(is_tied)
    return bool(has_order) and content.count_data.is_rate and not content.data_options.get("period")


def _should_track(content: ReportContent) -> bool:
    count_data = content.count_data
    if not _has_time(content):
        return False
    series_count = max(content.groups.height, 1)
    if count_data.is_rate:
        return series_count <= _MAX_COMPARED_GROUPS
    return series_count * len(count_data.categories) <= _MAX_TRACKED_PROPORTIONS


def _adjust_fair_call(content: ReportContent, call: VerbCall) -> VerbCall:
    """Reject `expected` where it is most likely the allocation of the groups."""
    count_data = content.count_data
    if "expected" in content.options and content.group_count > 1:
        text = (
            "expected tests each group's outcomes, not the sizes of the groups. To check the "
            "allocation, give split, such as --split 1:1."
        )
        if count_data.is_rate and not (_is_coin(count_data) or "fair" in content.included_sections):
            raise InputError(f"{text} To test the outcomes, add --include fair.", "expected")
        content.add_note(text)
    return partial(call, categories=content.data_options.get("categories"))


def _pool_adjusted_groups(content: ReportContent, call: VerbCall, name: str) -> VerbCall:
    """Pool the groups where their raw rates would contradict shrunken or stratified ones."""
    is_adjusted = "strata" in content.options or "rank" in content.results
    is_adjusted = is_adjusted or not content.by
    if not is_adjusted or content.results.keys().isdisjoint({"compare", "rank"}):
        return call
    content.scopes[name] = "over all groups"
    return partial(call, by=content.within)


def _adjust_estimate_call(content: ReportContent, call: VerbCall) -> VerbCall:
    """Pool the groups if necessary, and count each item of `pair` once."""
    call = _pool_adjusted_groups(content, call, "estimate")
    pair = to_string_tuple(content.options.get("pair") or ())
    if len(pair) != 1 or "cluster" in content.options:
        return call
    item_counts = load_counts(content.count_data, {"by": call.keywords.get("by")}, extra_keys=pair)
    has_repeats = item_counts.counts.sum(axis=1).max() > 1
    return partial(call, cluster=pair[0]) if has_repeats or "reduce" in content.options else call


def _mark_row_order(content: ReportContent, call: VerbCall, name: str) -> VerbCall:
    if not content.time_column:
        content.scopes[name] = "in the order of the rows"
    return call


def _adjust_track_call(content: ReportContent, call: VerbCall) -> VerbCall:
    sequence = content.count_data.sequence
    if sequence is None or call.keywords.keys() & {"period", "half_life"}:
        return call
    step_count = int(np.diff(sequence.group_offsets).max())
    return partial(call, every=max(step_count // _MAX_TRACK_STEPS, 1))


def _adjust_forecast_call(content: ReportContent, call: VerbCall) -> VerbCall:
    """Choose `future`, and use only each group's last segment if the rate changed over time."""
    count_data = content.count_data
    call = _pool_adjusted_groups(content, call, "forecast")
    keywords = {"future": _choose_future_trials(count_data), **call.keywords}
    if not (content.time_column and content.has_changed):
        return partial(call, **keywords)
    content.scopes["forecast"] = "going by the trials since the last change"
    changes, end = content.results["changes"], pl.col("end")
    last_end = end.max().over(changes.by) if changes.by else end.max()
    roles: Options = {"successes": "successes", "trials": "trials"}
    if not count_data.is_rate:
        roles = {"outcome": "category", "weight": "count", "categories": count_data.categories}
    keywords = {"by": changes.by, "case": "keep", **roles, **keywords}
    return partial(call.func, changes.table.filter(end == last_end), **keywords)


def _choose_future_trials(count_data: CountData) -> int:
    """Return a power of ten in which the rarest outcome is expected at least three times."""
    totals = count_data.counts.sum(axis=0) + 1
    proportion = totals.min() / totals.sum() if count_data.is_rate else 1 / len(totals)
    return 10 ** min(max(math.ceil(math.log10(3 / proportion)), 2), 8)


SECTIONS = {
    "ratings": Section(
        "How strong is each player?",
        trigger_options=("players", "points", "wins", "advantage"),
        has_columns=has_game_columns,
    ),
    "confusion": Section(
        "How good are the predictions?",
        trigger_options=("actual", "predicted"),
        has_columns=has_confusion_columns,
    ),
    "fair": Section(
        "Is it fair?",
        _is_die_or_coin,
        ("sides", "expected", "tolerance"),
        adjust_call=_adjust_fair_call,
    ),
    "compare": Section(
        "How do the groups differ?",
        _should_compare,
        ("baseline", "margin", "split", "horizon", "final", "strata"),
        opening_detail_count=2,
    ),
    "rank": Section(
        "How do the groups rank?",
        _should_rank,
        excluded_options=("period",),
    ),
    "estimate": Section(
        "What is the rate?",
        lambda _: True,
        ("threshold",),
        is_required=True,
        adjust_call=_adjust_estimate_call,
    ),
    "changes": Section(
        "Did it change?",
        _has_time,
        adjust_call=partial(_mark_row_order, name="changes"),
        opening_detail_count=3,
    ),
    "track": Section(
        "How did the estimate develop?",
        _should_track,
        ("half_life",),
        excluded_options=("threshold",),
        adjust_call=_adjust_track_call,
        max_rows=12,
    ),
    "streaks": Section(
        "Does one outcome depend on the last?",
        _has_timed_trials,
        adjust_call=partial(_mark_row_order, name="streaks"),
    ),
    "forecast": Section(
        "What will the next trials bring?",
        trigger_options=("future",),
        excluded_options=("period",),
        adjust_call=_adjust_forecast_call,
    ),
}
"""The section of each verb, in page order."""


def is_section_requested(name: str, options: Options, included_sections: tuple[str, ...]) -> bool:
    """Return whether `include` names the verb `name`, or one of its trigger options is given."""
    return name in included_sections or not options.keys().isdisjoint(
        SECTIONS[name].trigger_options
    )


def _build_call(content: ReportContent, name: str) -> VerbCall:
    """Return the call of the verb `name` with the options that it accepts."""
    section, accepted_names = SECTIONS[name], list_verb_options(name)
    keywords = {key: value for key, value in content.options.items() if key in accepted_names}
    if content.row_verb:
        keywords |= content.data_options
    else:
        # The counts have absorbed the other data options.
        if content.data_options.get("time") is False:
            keywords["time"] = False
        if period := content.data_options.get("period"):
            keywords["period"] = period
        if content.within and "within" not in accepted_names:
            keywords["by"] = (*content.within, *content.by)
        if (fairness := content.results.get("fair")) and not content.count_data.is_rate:
            # An unobserved face is a category in every later section.
            faces = fairness.table["category"].unique(maintain_order=True)
            keywords["categories"] = faces.to_list()
    keywords = {k: v for k, v in keywords.items() if k not in section.excluded_options}
    verb = VERBS_BY_NAME[name].load_function()
    return section.adjust_call(content, partial(verb, content.data, **keywords))


def _describe_unsupported_cluster(content: ReportContent, name: str) -> str | None:
    """Return why the verb `name` would be overconfident, or None if it would not."""
    if content.row_verb or "cluster" in list_verb_options(name) or content.cluster is None:
        return None
    return (
        f"It takes each row as independent, but values of {quote_label(content.cluster)} repeat. "
        "To count each row on its own, give cluster=False (--no-cluster)."
    )


def compute_sections(content: ReportContent) -> None:
    """Run the verb of each requested or applicable section, and store its result in `content`."""
    skipped_names: dict[str, list[str]] = {}
    for name, section in SECTIONS.items():
        if name != content.row_verb and (content.row_verb or section.has_columns):
            continue
        if content.row_verb or is_section_requested(
            name, content.options, content.included_sections
        ):
            content.requested_sections.add(name)
        is_requested = name in content.requested_sections
        if not (is_requested or section.is_applicable(content)):
            continue
        if reason := _describe_unsupported_cluster(content, name):
            skipped_names.setdefault(reason, []).append(name)
            continue
        try:
            call = _build_call(content, name)
            content.results[name], content.calls[name] = call(), call
        except InputError as error:
            if is_requested or section.is_required:
                raise
            skipped_names.setdefault(str(error), []).append(name)
    for reason, names in skipped_names.items():
        content.add_note(f"The page has no section from {format_list(names)}. {reason}")
    _reject_unused_options(content, [name for names in skipped_names.values() for name in names])
    if not content.row_verb:
        _describe_scopes(content)


def _reject_unused_options(content: ReportContent, skipped_names: list[str]) -> None:
    """Raise `InputError` for an option that no section received, and that no note explains."""
    names = [*content.results, *skipped_names]
    for option in content.options:
        if not any(option in list_verb_options(name) for name in names):
            verbs = format_list(name for name in SECTIONS if option in list_verb_options(name))
            raise InputError(
                f"{option} is an option of {verbs}, but this data gives a report from "
                f"{format_list(names, len(names))}. Omit {option}, or name the groups with by.",
                option,
            )


def _describe_scopes(content: ReportContent) -> None:
    """Qualify an estimate that spans a change, and say how to compare unranked groups."""
    if content.time_column and content.has_changed and not content.data_options.get("period"):
        content.scopes.setdefault("estimate", "over the whole period")
    if not content.has_values and content.group_count > _MAX_COMPARED_GROUPS:
        content.add_note("To rank the groups, give success, the outcome to count, or scores.")
