"""The `changes` verb: change point detection in sequences of counts."""

from tallybayes.analyses.changes.result import Changes
from tallybayes.analyses.changes.verb import changes

__all__ = ["Changes", "changes"]
