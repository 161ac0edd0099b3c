"""The result of `ratings`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
lazy import scipy
lazy from matplotlib.axes import Axes

from tallybayes.analyses.common.ranks import MAX_JSON_PAIRWISE_ITEMS, build_pairwise_table
from tallybayes.analyses.common.result import Result, Summary
from tallybayes.analyses.common.tables import append_columns, format_qualified_group_name
from tallybayes.analyses.common.verdicts import format_leading_names
from tallybayes.analyses.ratings.leagues import ELO_POINTS_PER_LOG_ODDS, League
from tallybayes.analyses.ratings.plots import plot_intervals
from tallybayes.data.options import Label, to_string_tuple
from tallybayes.data.parsing.columns import suggest_closest_match
from tallybayes.data.parsing.labels import compute_match_keys, convert_to_label
from tallybayes.display.axes import compute_interval_figure_size
from tallybayes.display.figures import FigureSize
from tallybayes.display.formatting import (
    format_count_with_noun,
    format_group_name,
    format_label,
    format_level,
    format_list,
    format_number,
    format_percent,
    format_probability,
    quote_label,
)
from tallybayes.display.tables import (
    DisplayColumn,
    make_count_interval_column,
    make_label_columns,
    make_value_column,
)
from tallybayes.errors import InputError
from tallybayes.validation import compute_tail_probability

_MAX_DESCRIBED_LEAGUES = 3
_MAX_NAMED_SETS = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ratings(Result):
    """Each player's rating and rank, strongest first.

    Attributes:
        half_life: The age at which a game has half its weight, or None.
    """

    half_life: float | None
    _leagues: tuple[League, ...]
    _has_advantage: bool
    _is_prior_fitted: bool
    _is_periodic: bool
    _first_column: str
    _case: str | None

    @cached_property
    def fits(self) -> pl.DataFrame:
        """One row per group: `prior`, `dispersion` and, if fitted, `advantage` with its bounds."""
        fits = [league.fit for league in self._leagues]
        columns = [
            pl.Series("prior", [fit.prior_scale for fit in fits]),
            pl.Series("dispersion", [fit.dispersion for fit in fits]),
        ]
        if self._has_advantage:
            tail = compute_tail_probability(self.level)
            advantages = pl.Series("advantage", [fit.advantage for fit in fits])
            widths = pl.Series([league.compute_half_widths(tail)[-1] for league in self._leagues])
            columns += [
                advantages,
                (advantages - widths).alias("advantage_lower"),
                (advantages + widths).alias("advantage_upper"),
            ]
        return append_columns(pl.concat(league.keys for league in self._leagues), columns)

    @property
    def advantage(self) -> float | None:
        """The first player's edge in log odds. None if not fitted, or for several groups."""
        return self._get_fit_value("advantage")

    @property
    def advantage_interval(self) -> tuple[float, float] | None:
        """The credible interval of `advantage`, or None if that is None."""
        lower, upper = map(self._get_fit_value, ("advantage_lower", "advantage_upper"))
        return None if lower is None or upper is None else (lower, upper)

    @property
    def prior(self) -> float | None:
        """The standard deviation of the strengths, given or fitted. None for several groups."""
        return self._get_fit_value("prior")

    @cached_property
    def pairwise(self) -> pl.DataFrame:
        """For each ordered pair of a group, the `probability` that `first` is above `second`."""
        tables = []
        for league in self._leagues:
            order = league.rank_order
            draws = league.fit.sample_strengths()[:, order]
            tables.append(build_pairwise_table(league.keys, league.players.gather(order), draws))
        return pl.concat(tables)

    def predict(
        self,
        first: Label,
        second: Label,
        *,
        neutral: bool = False,
        group: Label | tuple[Label, ...] | None = None,
    ) -> float:
        """Return the expected score of `first` against `second`, where a tie scores one half.

        Args:
            first: The player who has the advantage, if one was fitted.
            second: The opponent.
            neutral: Whether to omit the advantage.
            group: The value of each `by` column. Required if there are several groups.
        """
        league = self._find_league(group)
        first_strength, second_strength = (
            league.fit.strengths[self._find_player(league, name)] for name in (first, second)
        )
        advantage = 0 if neutral else league.fit.advantage
        return float(scipy.special.expit(first_strength - second_strength + advantage))

    def _get_fit_value(self, name: str) -> float | None:
        return self.fits[name][0] if self.fits.height == 1 and name in self.fits else None

    def _match_labels(self, labels: pl.Series, label: Label) -> pl.Series:
        key = compute_match_keys(pl.Series([convert_to_label(label)]), self._case)
        return compute_match_keys(labels, self._case) == key[0]

    def _find_player(self, league: League, name: Label) -> int:
        indices = self._match_labels(league.players, name).arg_true()
        if indices.is_empty():
            suggestion = suggest_closest_match(convert_to_label(name), league.players)
            raise InputError(f"There is no player {quote_label(name)}.{suggestion}")
        return indices[0]

    def _find_league(self, group: Label | tuple[Label, ...] | None) -> League:
        if group is None and len(self._leagues) == 1:
            return self._leagues[0]
        labels = () if group is None else to_string_tuple(group)
        if self.by and len(labels) == len(self.by):
            masks = map(self._match_labels, self.fits.select(self.by), labels, strict=True)
            if len(indices := pl.select(pl.all_horizontal(masks)).to_series().arg_true()):
                return self._leagues[indices[0]]
        names = format_list(format_group_name(row, self.by) for row in self.fits.to_dicts())
        raise InputError(f"group is {group!r}, but must be one of: {names}.", "group")

    def build_summary(self) -> Summary:
        """Describe the leader and the advantage of the first groups, and unconnected players."""
        sentences, offset = [], 0
        for index, league in enumerate(self._leagues):
            rows, offset = (
                self.table.slice(offset, len(league.players)),
                offset + len(league.players),
            )
            parts = _describe_disconnected_sets(league)
            if index < _MAX_DESCRIBED_LEAGUES:
                parts = [*self._describe_leader(rows), *parts, *self._describe_advantage(index)]
            if parts and self.by:
                parts[0] = (
                    f"{format_qualified_group_name(rows.row(0, named=True), self.by)}: {parts[0]}"
                )
            sentences += parts
        if len(self._leagues) > 1:
            sentences.append(f"Each of the {len(self._leagues):,} groups is rated on its own.")
        if self.half_life:
            noun = "later period" if self._is_periodic else "later game"
            age = format_count_with_noun(self.half_life, noun)
            sentences.append(f"A game counts half as much after {age}.")
        return Summary.from_sentences(sentences, self._describe_prior())

    def _describe_leader(self, rows: pl.DataFrame) -> list[str]:
        leader, runner_up = rows.head(2).to_dicts()
        name, other_name = _format_player(leader["player"]), _format_player(runner_up["player"])
        rating = _format_rating(leader["rating"])
        if runner_up["rank"] == 1:
            names = format_leading_names(
                rows.filter(rank=1), lambda row: _format_player(row["player"])
            )
            return [f"{names} share the highest rating, {rating}."]
        score = scipy.special.expit(leader["strength"] - runner_up["strength"])
        sentences = [
            f"{name} has the highest rating, {rating}, and is the strongest of the "
            f"{rows.height:,} players with probability {format_probability(leader['p_best'])}.",
            f"Against {other_name}, who is next, expect {name} to score "
            f"{format_percent(score, 0, 1)}{' on neutral ground' * self._has_advantage}, with a "
            "tie as half a win.",
        ]
        if (contenders := rows.slice(1).filter(rank_lower=1)).height:
            names = format_leading_names(contenders, lambda row: _format_player(row["player"]))
            sentences.append(f"{names} could also be the strongest.")
        return sentences

    def _describe_advantage(self, league_index: int) -> list[str]:
        if not self._has_advantage:
            return []
        row = self.fits.row(league_index, named=True)
        points, lower, upper = (
            f"{round(ELO_POINTS_PER_LOG_ODDS * row[name]):+,}"
            for name in ("advantage", "advantage_lower", "advantage_upper")
        )
        score = format_percent(scipy.special.expit(row["advantage"]), 0, 1)
        return [
            f"Being the {quote_label(self._first_column)} side is worth {points} rating points "
            f"({format_level(self.level)} interval: {lower} to {upper}), or a score of {score} "
            "between equal players."
        ]

    def _describe_prior(self) -> str:
        if self._is_prior_fitted and self.prior is None:
            return "This starts from a prior that is fitted to each group's games."
        spread = format_number(float(f"{ELO_POINTS_PER_LOG_ODDS * self.fits['prior'][0]:.3g}"))
        origin = "fitted to the games" if self._is_prior_fitted else "as given"
        return f"This starts from a prior spread of {spread} points around 1500, {origin}."

    def build_display_columns(self) -> list[DisplayColumn]:
        """Return the rank, player, games, rating and the intervals of the rating and the rank."""
        return [
            *make_label_columns(self.by),
            make_value_column("rank"),
            *make_label_columns(["player"]),
            make_value_column("games", is_optional=True),
            make_value_column("rating", _format_rating),
            DisplayColumn(
                f"{format_level(self.level)} interval",
                lambda row: f"{_format_rating(row['lower'])} to {_format_rating(row['upper'])}",
            ),
            make_count_interval_column("ranks", "rank_lower", "rank_upper"),
            make_value_column("p_best", format_probability),
        ]

    def build_json_fields(self) -> dict[str, Any]:
        """Return the prior, the advantage and, for up to 100 players, `pairwise`."""
        has_pairwise = self.table.height <= MAX_JSON_PAIRWISE_ITEMS
        return {
            "prior": self.prior,
            "advantage": self.advantage,
            "advantage_interval": self.advantage_interval,
            "fits": self.fits,
            "pairwise": self.pairwise if has_pairwise else None,
        }

    @property
    def kinds(self) -> tuple[str, ...]:
        """`intervals` of the ratings, and of the `ranks`."""
        return ("intervals", "ranks")

    def get_figure_size(self, kind: str) -> FigureSize:
        """Return a figure size that fits one label per player."""
        return compute_interval_figure_size(self.table.height)

    def draw_plot(self, ax: Axes, kind: str) -> None:
        """Draw each player's rating or rank, with its interval."""
        plot_intervals(ax, self.table, self.by, self.level, shows_ranks=kind == "ranks")


def _format_player(name: str) -> str:
    """Quote a name that contains a comma, as in PGN, so that a list of names is unambiguous."""
    return quote_label(name) if "," in name else format_label(name)


def _format_rating(rating: float) -> str:
    return str(round(rating))


def _describe_disconnected_sets(league: League) -> list[str]:
    if not (sets := league.list_disconnected_sets()):
        return []
    names = [format_list(map(_format_player, players), 4) for players in sets[:_MAX_NAMED_SETS]]
    if len(sets) > _MAX_NAMED_SETS:
        names.append(f"and {format_count_with_noun(len(sets) - _MAX_NAMED_SETS, 'more set')}")
    return [
        f"The players form {len(sets):,} sets that never met, so the games do not say how one set "
        f"compares with another: {'; '.join(names)}."
    ]
