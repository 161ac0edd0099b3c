"""Count literals: `168/200`, `A=200/4000 B=233/4000`, `34,20,19` and `red=3,green=5`."""

import os
import re
from collections.abc import Sequence

from tallybayes.data.model.counts import CountData
from tallybayes.data.options import DataInput, PathArguments
from tallybayes.data.parsing.integers import parse_count
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError

_NUMBER = r"\s*[-+]?\d[\d_.]*(?:e\d+)?\s*"
_NUMBER_WITH_COMMAS = r"\s*[-+]?\d[\d_.,]*(?:e\d+)?\s*"
_NUMBER_PATTERN = re.compile(_NUMBER)
_RATE_PATTERN = re.compile(
    rf"(?:(?P<group>.+)=)?(?P<successes>{_NUMBER_WITH_COMMAS})/(?P<trials>{_NUMBER_WITH_COMMAS})",
    re.DOTALL,
)
_COUNT_LIST_PATTERN = re.compile(rf"(?:(?P<group>[^=]+)=)?(?P<counts>{_NUMBER}(?:,{_NUMBER})+),?")
_NAMED_COUNTS_PATTERN = re.compile(rf"[^=,]+={_NUMBER}(?:,[^=,]+={_NUMBER})*,?")
_LITERAL_PATTERNS = (_RATE_PATTERN, _COUNT_LIST_PATTERN, _NAMED_COUNTS_PATTERN)
_GROUP_SEPARATOR_PATTERN = re.compile(r"(?<=\d)[,;]?\s+|(?<=\d),(?=[^=,/]+=[\d,]+/)")


def parse_data_arguments(arguments: Sequence[str]) -> DataInput:
    """Parse a command's data arguments as count literals, or else as paths, URLs or `-`."""
    if not arguments:
        raise InputError(
            "data is missing. Give a file, - for standard input, or counts such as 168/200.",
            parameter="data",
        )
    return parse_count_literals(arguments) or PathArguments(arguments)


def is_count_literal(text: str) -> bool:
    """Return whether `text` has the syntax of a count literal and is not an existing file."""
    is_match = "://" not in text and any(pattern.fullmatch(text) for pattern in _LITERAL_PATTERNS)
    return is_match and not os.path.isfile(text)


def parse_count_literals(arguments: Sequence[str]) -> CountData | None:
    """Return the counts in `arguments`, or None if no argument is a count literal."""
    literals = _tokenize_arguments(arguments)
    is_literal = list(map(is_count_literal, literals))
    if not any(is_literal):
        return None
    for pattern, parse_matches in (
        (_RATE_PATTERN, _parse_rates),
        (_COUNT_LIST_PATTERN, _parse_lists),
    ):
        matches = [match for literal in literals if (match := pattern.fullmatch(literal))]
        if len(matches) == len(literals):
            return parse_matches(matches)
    if all(map(_NAMED_COUNTS_PATTERN.fullmatch, literals)):
        return _parse_named_counts(literals)
    mismatch = literals[is_literal.index(False)] if False in is_literal else literals[-1]
    raise InputError(
        f"{quote_label(mismatch)} does not have the same form as the other counts. Write rates as "
        "A=200/4000 B=233/4000, and shares as 34,20,19 or red=3,green=5. Files cannot be mixed "
        "with either.",
        parameter="data",
    )


def _tokenize_arguments(arguments: Sequence[str]) -> Sequence[str]:
    """Split a single argument that contains several groups, or join bare numbers into a list."""
    if len(arguments) == 1:
        tokens = _GROUP_SEPARATOR_PATTERN.split(arguments[0].strip())
        are_lists = all("=" in token and _COUNT_LIST_PATTERN.fullmatch(token) for token in tokens)
        are_groups = are_lists or all(map(_RATE_PATTERN.fullmatch, tokens))
        return tokens if are_groups and is_count_literal(tokens[0]) else arguments
    numbers = [argument.rstrip(",") for argument in arguments]
    if all(map(_NUMBER_PATTERN.fullmatch, numbers)) and not any(map(os.path.isfile, arguments)):
        return [",".join(numbers)]
    return arguments


def _parse_literal_count(text: str, literal: str) -> int:
    """Parse one number, `text`, of `literal`."""
    try:
        return parse_count(text) or 0
    except ValueError as error:
        raise InputError(
            f"{quote_label(literal)} has {quote_label(text.strip())}, {error}.", parameter="data"
        ) from None


def _get_group_labels(matches: Sequence[re.Match[str]]) -> list[str] | None:
    """Return the group labels, with the 1-based position for a missing one; None if all are."""
    if not any(match["group"] for match in matches):
        return None
    return [match["group"] or str(position) for position, match in enumerate(matches, 1)]


def _parse_rates(matches: Sequence[re.Match[str]]) -> CountData:
    successes = [_parse_literal_count(match["successes"], match[0]) for match in matches]
    trials = [_parse_literal_count(match["trials"], match[0]) for match in matches]
    for match, success_count, trial_count in zip(matches, successes, trials, strict=True):
        if success_count > trial_count:
            raise InputError(
                f"{quote_label(match[0])} has more successes than trials. Write successes/trials.",
                parameter="data",
            )
    if len(matches) == 1:
        return CountData.from_trials(successes[0], trials[0], _get_group_labels(matches))
    return CountData.from_trials(successes, trials, _get_group_labels(matches))


def _parse_lists(matches: Sequence[re.Match[str]]) -> CountData:
    rows = [
        [_parse_literal_count(text, match[0]) for text in match["counts"].split(",")]
        for match in matches
    ]
    if len(set(map(len, rows))) > 1:
        raise InputError(
            "The lists of counts differ in length. Give each list one count per category.",
            parameter="data",
        )
    counts = rows[0] if len(rows) == 1 else rows
    return CountData.from_counts(counts, groups=_get_group_labels(matches))


def _parse_named_counts(literals: Sequence[str]) -> CountData:
    pairs = [item.split("=") for literal in literals for item in literal.split(",") if item]
    counts = [_parse_literal_count(text, f"{category}={text}") for category, text in pairs]
    return CountData.from_counts(counts, [category for category, _ in pairs])
