"""The example that the first screen offers for each verb, as the query of its page."""

from collections.abc import Sequence
from dataclasses import dataclass

type Query = dict[str, str | Sequence[object]]


@dataclass(frozen=True)
class Example:
    """A caption, and the inputs that it describes."""

    caption: str
    query: Query


def _build_rate_query(**counts: tuple[int, int]) -> Query:
    successes, trials = zip(*counts.values(), strict=True)
    return {"row_name": list(counts), "row_count": successes, "row_trials": trials}


def _build_rows_query(*lines: str, **options: str | Sequence[str]) -> Query:
    return {"input": "rows", "rows": "\n".join(lines), **options}


_WIN_RATE: Query = {"row_count": "168", "row_trials": "200"}
_TWO_PAGES = _build_rate_query(old=(189, 2093), new=(296, 2107))
_GAMES = _build_rows_query("result", *"WWLWWWLWLLWWWWLWWWLWWWWWLWWLWW", outcome="result")

EXAMPLES = {
    "estimate": Example("168 wins in 200 games", _WIN_RATE),
    "track": Example("30 games, one by one", _GAMES),
    "forecast": Example("The next 20 games, after 168 wins in 200", _WIN_RATE | {"future": "20"}),
    "compare": Example("Conversions on an old and a new page", _TWO_PAGES),
    "plan": Example("To find a lift of 20% on a rate of 5%", {"rate": "5%", "lift": "20%"}),
    "fair": Example(
        "100 rolls of a suspect die",
        {"input": "categories", "row_name": range(1, 7), "row_count": [34, 20, 19, 16, 7, 4]},
    ),
    "rank": Example(
        "Six shops, one with only four orders",
        _build_rate_query(
            North=(88, 100),
            South=(410, 500),
            East=(4, 4),
            West=(150, 200),
            Harbor=(27, 40),
            Station=(270, 300),
        ),
    ),
    "changes": Example(
        "A test that became flaky",
        _build_rows_query(
            "result", *["pass"] * 60, *["fail", "pass", "fail"] * 10, outcome="result"
        ),
    ),
    "ratings": Example(
        "Four teams that did not all meet",
        _build_rows_query(
            "home,away,home_wins,away_wins",
            *["Lions,Bears,7,3", "Bears,Hawks,8,4", "Hawks,Otters,9,1", "Otters,Bears,2,8"],
            players=["home", "away"],
            wins=["home_wins", "away_wins"],
        ),
    ),
    "confusion": Example(
        "A spam filter on 1,000 messages",
        _build_rows_query(
            "actual,predicted,messages",
            *["spam,spam,84", "spam,ham,16", "ham,spam,9", "ham,ham,891"],
            actual="actual",
            predicted="predicted",
            weight="messages",
            success="spam",
        ),
    ),
    "streaks": Example(
        "A test that fails in bursts",
        _build_rows_query("result", *(["pass"] * 15 + ["fail"] * 5) * 3, outcome="result"),
    ),
    "report": Example("A read-out of the two pages", _TWO_PAGES),
    "tally": Example("Wins and losses in a list", _GAMES),
    "simulate": Example(
        "50 rolls of a loaded die", {"p": "6,5,4,3,2,1", "trials": "50", "seed": "1"}
    ),
}
