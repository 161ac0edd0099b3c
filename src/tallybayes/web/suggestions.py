"""The question that a table suggests, from the names and the values of its columns."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, islice
from typing import Any, NamedTuple
from urllib.parse import urlencode

import polars as pl
from starlette.datastructures import QueryParams

from tallybayes.analyses.fair import has_die_categories
from tallybayes.data.model.counts import CountData
from tallybayes.data.parsing.columns import ColumnResolver
from tallybayes.data.parsing.datetimes import is_date_series
from tallybayes.data.parsing.labels import match_binary_labels, sort_naturally
from tallybayes.errors import InputError
from tallybayes.registry import VERBS, VERBS_BY_NAME
from tallybayes.reporting.sections import SECTIONS
from tallybayes.web.forms import parse_options
from tallybayes.web.inputs import PageInput
from tallybayes.web.preview import FILE_COLUMN, Preview, read_preview, select_table_options

type Options = dict[str, str | list[str]]

_MAX_ATTEMPTS = 6
_MAX_COLUMNS = 60
_MAX_TABLES = 20
_MAX_COMPARED_GROUPS = 7
_MAX_CATEGORIES = 20


def _compile_words(words: str) -> re.Pattern[str]:
    """Return a pattern that finds one of the space-separated `words`, or its plural, in a name."""
    return re.compile(rf"(?<![a-z])({words.replace(' ', '|')})(e?s)?(?![a-z])", re.IGNORECASE)


_GROUP_PATTERN = _compile_words(
    "variant variation version arm group treatment condition bucket cohort model test name title"
)
_OUTCOME_PATTERN = _compile_words(
    "outcome result status success pass passed correct converted conversion clicked retention won"
)
_SUCCESS_PATTERN = _compile_words("success conversion click hit win passed death error y")
_TRIAL_PATTERN = _compile_words(
    "trial tries attempt total visitor user session impression view request bat game n"
)
_SCORE_PATTERN = _compile_words("star rating score nps satisfaction")
_FREQUENCY_PATTERN = _compile_words("freq frequency count")
_INDEX_PATTERN = _compile_words(r"id userid index rownames? run epoch year item ^$")


class Suggestion(NamedTuple):
    """A verb, and the query of its page without the data."""

    verb_name: str
    options: Options


def suggest_question(page_input: PageInput, query: QueryParams) -> Suggestion:
    """Return the first candidate that the verb accepts, or else the first candidate.

    The counts of the accepted one are cached, so its page does not read the file again.
    """
    table_options = select_table_options(query) or _select_largest_table(page_input)
    suggestions = [Suggestion(VERBS[0].name, table_options)]
    with suppress(InputError):  # The verb's page shows the error beside its field.
        candidates = _iter_candidates(read_preview(page_input, table_options))
        suggestions = [
            Suggestion(verb_name, table_options | options)
            for verb_name, options in islice(candidates, _MAX_ATTEMPTS)
        ]
    return next((each for each in suggestions if _is_accepted(each, page_input)), suggestions[0])


def _select_largest_table(page_input: PageInput) -> dict[str, Any]:
    """Return `table` or `sheet` for the table with the longest preview, if there are several."""

    def count_rows(table_options: dict[str, Any]) -> int:
        try:
            return read_preview(page_input, table_options).sample.height
        except InputError:
            return 0

    choices = [{k: name} for k, names in page_input.list_tables().items() for name in names]
    return max(choices[:_MAX_TABLES], key=count_rows, default={})


def _is_accepted(suggestion: Suggestion, page_input: PageInput) -> bool:
    verb = VERBS_BY_NAME[suggestion.verb_name]
    query = QueryParams(urlencode(suggestion.options, doseq=True))
    try:
        page_input.call_verb(verb, parse_options(verb, query))
    except InputError:
        return False
    return True


def _iter_candidates(preview: Preview) -> Iterator[Suggestion]:
    """Yield questions, from the most specific evidence to the least."""
    for name, section in SECTIONS.items():
        if section.has_columns and section.has_columns(ColumnResolver(preview.sample.columns, "")):
            yield Suggestion(name, {})
    table = _TableProfile(preview)
    for outcome in preview.defaults.outcome_columns[:1]:  # Test reports and evaluation logs.
        for group in table.list_groups(outcome):
            if group == FILE_COLUMN or group in (preview.defaults.by or ("model",)):
                yield table.build_group_question({"outcome": outcome}, group)
        yield Suggestion("estimate", {"outcome": outcome})
    yield from table.iter_game_questions()
    yield from table.iter_score_total_questions()
    yield from table.iter_total_questions()
    yield from table.iter_outcome_questions()
    yield Suggestion("estimate", {})


class _TableProfile:
    """The columns of a preview, classified by their values."""

    def __init__(self, preview: Preview) -> None:
        self._labels, self._file_count = preview.labels, preview.file_count
        self._sample = sample = preview.sample[:, :_MAX_COLUMNS]
        self._dates, self._texts, self._integers = list[str](), list[str](), dict[str, pl.Series]()
        for column in sample:
            values = column.replace("", None)
            numbers = values.str.replace_all(r",(\d{3})", "$1").cast(float, strict=False)
            if values.null_count() == len(values):
                continue
            if numbers.null_count() > values.null_count():
                is_date = is_date_series(values.drop_nulls())
                (self._dates if is_date else self._texts).append(column.name)
            elif ((numbers >= 0) & (numbers % 1 == 0)).all():
                self._integers[column.name] = numbers
        self._counts = [
            name
            for name, numbers in self._integers.items()
            if not _INDEX_PATTERN.search(name)
            and (len(numbers) < 4 or not numbers.diff()[1:].eq(1).all())
        ]

    def list_groups(self, *used_columns: str) -> list[str]:
        """Return the columns that may define groups, the likeliest first."""
        names = [
            name
            for name in self._sample.columns
            if (name in self._texts or _GROUP_PATTERN.search(name))
            and name not in used_columns
            and self._sample[name].n_unique() > 1
        ]
        names.sort(key=lambda name: not _GROUP_PATTERN.search(name))
        return [*names, *[FILE_COLUMN] * (self._file_count > 1)]

    def build_group_question(self, options: Options, group: str) -> Suggestion:
        """Return `compare` for a few groups, and `rank` for many."""
        verb_name = "compare" if self._count_groups(group) <= _MAX_COMPARED_GROUPS else "rank"
        return Suggestion(verb_name, options | {"by": group})

    def iter_game_questions(self) -> Iterator[Suggestion]:
        """Yield `ratings` if two columns hold the same names, and never the same in one row."""
        for players in combinations(self._texts, 2):
            first, second = (self._sample[name] for name in players)
            shared_count = len(set(first) & set(second))
            if shared_count >= max(2, first.n_unique() / 2) and not (first == second).any():
                options: Options = {"players": list(players)}
                for name, pattern in ("wins", "win"), ("points", "goal|point|score"):
                    columns = [c for c in self._counts if re.search(pattern, c, re.IGNORECASE)]
                    if len(columns) == 2:
                        yield Suggestion("ratings", options | {name: columns})
                yield Suggestion("ratings", options)
                return

    def iter_score_total_questions(self) -> Iterator[Suggestion]:
        """Yield a question on a column of counts for each score, such as stars_1 to stars_5."""
        columns = [
            name
            for name in self._counts
            if _SCORE_PATTERN.search(name) and re.search(r"(^|\D)\d(\D|$)", name)
        ]
        if len(columns) > 2:
            scores = ",".join(re.findall(r"\d", name)[0] for name in columns)
            options: Options = {"counts": columns, "scores": scores}
            yield from (self.build_group_question(options, g) for g in self.list_groups()[:1])
            yield Suggestion("estimate", options)

    def iter_total_questions(self) -> Iterator[Suggestion]:
        """Yield questions on two columns of counts, of which one never exceeds the other."""
        if any(map(_OUTCOME_PATTERN.search, self._list_binary_columns())) or (
            self._is_frequency_table() and not _TRIAL_PATTERN.search(self._sample.columns[1])
        ):
            return
        pairs = [
            (successes, trials)
            for successes in self._counts
            for trials in self._counts
            if not match_binary_labels(self._labels[trials])
            and (self._integers[trials].n_unique() > 1 or _TRIAL_PATTERN.search(trials))
            and not _SCORE_PATTERN.search(successes)
            and (differences := self._integers[trials] - self._integers[successes]).ge(0).all()
            and differences.gt(0).any()
        ]
        matches = {
            pair: bool(_SUCCESS_PATTERN.search(pair[0])) + bool(_TRIAL_PATTERN.search(pair[1]))
            for pair in pairs
        }
        pair = max(pairs, key=matches.__getitem__, default=None)
        # Without such names, a flag and any count would pass for totals.
        if pair is None or (not matches[pair] and pair[0] in self._list_binary_columns()):
            return
        options: Options = {"successes": pair[0], "trials": pair[1]}
        if groups := self.list_groups(*pair):
            is_named = _GROUP_PATTERN.search(groups[0])
            yield self.build_group_question(
                options, groups[0] if is_named else max(groups, key=self._count_groups)
            )
        elif self._dates:
            yield Suggestion("changes", options | {"time": self._dates[0]})
        yield Suggestion("rank" if self._sample.height > 1 else "estimate", options)

    def iter_outcome_questions(self) -> Iterator[Suggestion]:
        """Yield questions on a column with one outcome per row."""
        weights = [name for name in self._counts if _FREQUENCY_PATTERN.search(name)][:1]
        if self._is_frequency_table():
            weights = self._sample.columns[1:]
        names = [
            name
            for name in self._sample.columns
            if (
                name in self._texts
                or name in self._counts
                or self._sample.width == 1 + len(weights)
            )
            and name not in weights
            and 0 < len(self._labels[name]) <= _MAX_CATEGORIES
        ]
        for name in sorted(names, key=self._compute_outcome_priority):
            labels = self._labels[name]
            options: Options = {"outcome": name}
            options |= {"weight": weights} if weights else {}
            if self._has_numeric_scores(name):
                options["scores"] = "nps" if "nps" in name.lower() else "true"
            elif has_die_categories(CountData.from_counts(dict.fromkeys(labels, 1))):
                yield Suggestion("fair", options)
            groups = [
                group
                for group in self.list_groups(name)
                if (group == FILE_COLUMN or self._count_groups(group) <= self._sample.height / 2)
                and not group.endswith("?")  # Another question of a survey.
            ]
            if groups:
                yield self.build_group_question(options, groups[0])
            yield Suggestion("estimate", options)

    def _count_groups(self, name: str) -> int:
        return self._sample[name].n_unique() if name in self._sample else self._file_count

    def _is_frequency_table(self) -> bool:
        """Return whether the table is a column of distinct labels and a column of counts."""
        if self._sample.width != 2:
            return False
        labels, counts = self._sample.columns
        return (
            self._sample[labels].is_unique().all()
            and labels not in self._dates
            and not _INDEX_PATTERN.search(labels)
            and counts in self._counts
            and not (match_binary_labels(self._labels[counts]) or self._has_numeric_scores(counts))
        )

    def _list_binary_columns(self) -> list[str]:
        return [name for name in self._sample.columns if match_binary_labels(self._labels[name])]

    def _has_numeric_scores(self, name: str) -> bool:
        is_binary = match_binary_labels(self._labels[name])
        return name in self._integers and bool(_SCORE_PATTERN.search(name)) and not is_binary

    def _compute_outcome_priority(self, name: str) -> tuple[bool, ...]:
        """Return a key that sorts the likeliest outcome column first."""
        labels = self._labels[name]
        return (
            len(labels) < 2,
            not (_OUTCOME_PATTERN.search(name) or name.endswith("?")),
            not (self._has_numeric_scores(name) or labels != sort_naturally(labels)),  # A scale.
            not match_binary_labels(labels),
            bool(_GROUP_PATTERN.search(name)),
            len(labels) > 2,
        )
