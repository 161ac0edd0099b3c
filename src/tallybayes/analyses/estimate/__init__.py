"""The `estimate` verb: the posterior of a rate or of category proportions."""

from tallybayes.analyses.estimate.result import Estimate
from tallybayes.analyses.estimate.verb import estimate

__all__ = ["Estimate", "estimate"]
