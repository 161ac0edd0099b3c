"""The `rank` verb: hierarchical shrinkage and ranking of many groups."""

from tallybayes.analyses.rank.result import Ranking
from tallybayes.analyses.rank.verb import rank

__all__ = ["Ranking", "rank"]
