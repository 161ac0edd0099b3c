"""A test of serial dependence between successive trials, and the longest run."""

from tallybayes.analyses.streaks.result import Streaks
from tallybayes.analyses.streaks.verb import streaks

__all__ = ["Streaks", "streaks"]
