"""Goodness-of-fit test of category counts against expected proportions."""

from tallybayes.analyses.fair.faces import has_die_categories
from tallybayes.analyses.fair.result import Fairness
from tallybayes.analyses.fair.verb import fair

__all__ = ["Fairness", "fair", "has_die_categories"]
