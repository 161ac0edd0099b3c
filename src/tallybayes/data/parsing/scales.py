"""The order of the responses of common rating scales, from lowest to highest."""

from collections.abc import Sequence
from functools import cache

from tallybayes.data.parsing.labels import normalize_label, sort_naturally

_BIPOLAR_MODIFIERS = (
    *("extremely", "completely", "totally", "strongly", "very", "mostly", ""),
    *("moderately", "fairly", "somewhat", "tend to", "slightly"),
)
_MIDPOINTS = ("neutral", "neither", "undecided", "medium", "moderate", "average", "mixed")
_BIPOLAR_PAIRS = (
    ("disagree", "agree"),
    ("dissatisfied", "satisfied"),
    ("unsatisfied", "satisfied"),
    ("unlikely", "likely"),
    ("unhappy", "happy"),
    ("unimportant", "important"),
    ("unfavorable", "favorable"),
    ("unfavourable", "favourable"),
    ("disapprove", "approve"),
    ("oppose", "support"),
    ("oppose", "favor"),
    ("difficult", "easy"),
    ("negative", "positive"),
    ("low", "high"),
)
_UNIPOLAR_MODIFIERS = (
    *("not at all", "not", "not very", "not so", "not too", "a little", "slightly"),
    *("somewhat", "moderately", "fairly", "", "quite", "very", "extremely"),
)
_UNIPOLAR_ADJECTIVES = (
    *("", "important", "likely", "satisfied", "useful", "helpful", "confident"),
    *("familiar", "interested", "concerned", "happy"),
)
_LISTED_SCALES = (
    "terrible, very poor, very bad, poor, bad, below average, fair, neutral, average, ok, okay, "
    "satisfactory, above average, good, very good, great, excellent, outstanding",
    "never, almost never, very rarely, rarely, seldom, occasionally, sometimes, often, frequently, "
    "very often, very frequently, usually, most of the time, almost always, always",
    "none, very low, low, medium, moderate, high, very high, critical",
    "none, minimal, mild, moderate, severe, very severe",
    "much worse, worse, somewhat worse, slightly worse, same, about the same, no change, "
    "slightly better, somewhat better, better, much better",
    "definitely not, probably not, possibly, maybe, probably, probably yes, definitely, "
    "definitely yes",
    "detractor, passive, promoter",
)
_NON_RESPONSES = (
    *("not sure", "unsure", "don't know", "no opinion", "not applicable", "other"),
    "prefer not to say",
)
_MAX_SCALE_LABELS = 15


def sort_outcome_labels(labels: Sequence[str]) -> list[str]:
    """Return `labels` in the order of a rating scale that has them all, or in natural order."""
    if 1 < len(labels) <= _MAX_SCALE_LABELS and labels[0][:1].isalpha():
        keys = {label: _normalize_response(label) for label in labels}
        responses = set(keys.values()).difference(_NON_RESPONSES)
        for scale in _list_scales() if len(responses) > 1 else ():
            if responses.issubset(scale):
                order = [*scale, *_NON_RESPONSES]
                return sorted(labels, key=lambda label: (order.index(keys[label]), label))
    return sort_naturally(labels)


def _normalize_response(label: str) -> str:
    words = normalize_label(label).lower().replace("’", "'").replace("_", " ").replace("-", " ")
    return "neither" if words.startswith("neither ") else " ".join(words.split())


@cache
def _list_scales() -> list[list[str]]:
    scales = [scale.split(", ") for scale in _LISTED_SCALES]
    for negative, positive in _BIPOLAR_PAIRS:
        negatives = [f"{modifier} {negative}".strip() for modifier in _BIPOLAR_MODIFIERS]
        positives = [f"{modifier} {positive}".strip() for modifier in _BIPOLAR_MODIFIERS[::-1]]
        scales.append([*negatives, *_MIDPOINTS, *positives])
    for adjective in _UNIPOLAR_ADJECTIVES:
        scales.append([f"{modifier} {adjective}".strip() for modifier in _UNIPOLAR_MODIFIERS])
    return scales
