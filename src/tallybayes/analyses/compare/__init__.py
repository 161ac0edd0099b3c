"""Comparison of the rates, mean scores or proportions of several arms against a baseline."""

from tallybayes.analyses.compare.proportion_result import ProportionComparison
from tallybayes.analyses.compare.result import Comparison
from tallybayes.analyses.compare.verb import compare

__all__ = ["Comparison", "ProportionComparison", "compare"]
