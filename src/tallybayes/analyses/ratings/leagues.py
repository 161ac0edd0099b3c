"""The fit of one league: the games of one group, whose players are rated against each other."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl

from tallybayes.analyses.common.ranks import summarize_ranks
from tallybayes.numerics.bradley_terry.fit import BradleyTerryFit
from tallybayes.typing import FloatArray, IntArray

MEAN_RATING = 1500.0
ELO_POINTS_PER_LOG_ODDS = 400 / math.log(10)
_STRENGTH_DECIMALS = 9  # Strengths that agree this far share a rank.


@dataclass(frozen=True, eq=False, kw_only=True)
class League:
    """The players of one group and their fitted strengths. The arrays follow `players`."""

    keys: pl.DataFrame
    """The group's row of the `by` columns, or a frame with no columns."""
    players: pl.Series
    game_counts: IntArray
    component_indices: IntArray
    """Two players have the same index if a chain of games connects them."""
    fit: BradleyTerryFit

    @property
    def ranks(self) -> IntArray:
        """One more than the number of players who are stronger."""
        keys = -self.fit.strengths.round(_STRENGTH_DECIMALS)
        return np.searchsorted(np.sort(keys), keys) + 1

    @property
    def rank_order(self) -> IntArray:
        """The indices of the players, strongest first."""
        return np.argsort(self.ranks, kind="stable")

    def compute_half_widths(self, tail: float) -> FloatArray:
        """Return the half-width of each strength's interval, and last that of the advantage."""
        return -NormalDist().inv_cdf(tail) * np.sqrt(self.fit.compute_variances())

    def build_table(self, tail: float) -> pl.DataFrame:
        """Return the result columns, strongest player first."""
        ranks, summary = self.ranks, summarize_ranks(self.fit.sample_strengths(), tail)
        ratings = MEAN_RATING + ELO_POINTS_PER_LOG_ODDS * self.fit.strengths
        half_widths = ELO_POINTS_PER_LOG_ODDS * self.compute_half_widths(tail)[:-1]
        columns = {
            "rank": ranks,
            "rank_lower": np.minimum(summary.rank_lower, ranks),
            "rank_upper": np.maximum(summary.rank_upper, ranks),
            "player": self.players,
            "games": self.game_counts,
            "strength": self.fit.strengths,
            "rating": ratings,
            "lower": ratings - half_widths,
            "upper": ratings + half_widths,
            "p_best": summary.p_best,
        }
        return pl.DataFrame(columns)[self.rank_order]

    def list_disconnected_sets(self) -> list[list[str]]:
        """Return the connected sets of players, largest first, or no sets if there is only one."""
        if not self.component_indices.any():
            return []
        frame = pl.DataFrame({"player": self.players, "set": self.component_indices})
        sets = frame[self.rank_order].group_by("set", maintain_order=True).agg("player")
        return sorted(sets["player"].to_list(), key=len, reverse=True)
