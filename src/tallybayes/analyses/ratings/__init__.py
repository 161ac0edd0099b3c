"""Bradley-Terry ratings of players from the results of their games."""

from tallybayes.analyses.ratings.columns import has_game_columns
from tallybayes.analyses.ratings.result import Ratings
from tallybayes.analyses.ratings.verb import ratings

__all__ = ["Ratings", "has_game_columns", "ratings"]
