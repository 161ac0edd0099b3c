"""Sample size planning: the trials for a target power, or for a target interval width."""

from tallybayes.analyses.plan.result import Plan
from tallybayes.analyses.plan.verb import plan

__all__ = ["Plan", "plan"]
