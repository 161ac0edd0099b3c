"""Bayesian answers about counts: what is the rate, which is better, is it fair, did it change?"""

# Each name loads on first use, so that a command imports only its own verb.
lazy from tallybayes.analyses.changes import changes
lazy from tallybayes.analyses.common.result import Decision, Result
lazy from tallybayes.analyses.compare import compare
lazy from tallybayes.analyses.confusion import confusion
lazy from tallybayes.analyses.estimate import estimate
lazy from tallybayes.analyses.fair import fair
lazy from tallybayes.analyses.forecast import forecast
lazy from tallybayes.analyses.plan import plan
lazy from tallybayes.analyses.rank import rank
lazy from tallybayes.analyses.ratings import ratings
lazy from tallybayes.analyses.simulate import simulate
lazy from tallybayes.analyses.streaks import streaks
lazy from tallybayes.analyses.track import follow, track
lazy from tallybayes.data.options import DataOptions
lazy from tallybayes.data.tally import Tally, tally
lazy from tallybayes.distributions.beta import Beta
lazy from tallybayes.distributions.beta_binomial import BetaBinomial
lazy from tallybayes.distributions.dirichlet import Dirichlet
lazy from tallybayes.errors import InputError
lazy from tallybayes.reporting import Report, report

__all__ = [
    "Beta",
    "BetaBinomial",
    "DataOptions",
    "Decision",
    "Dirichlet",
    "InputError",
    "Report",
    "Result",
    "Tally",
    "changes",
    "compare",
    "confusion",
    "estimate",
    "fair",
    "follow",
    "forecast",
    "plan",
    "rank",
    "ratings",
    "report",
    "simulate",
    "streaks",
    "tally",
    "track",
]
