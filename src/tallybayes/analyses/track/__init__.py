"""The `track` verb: the posterior after each step of a sequence."""

from tallybayes.analyses.track.result import Track
from tallybayes.analyses.track.verb import track
lazy from tallybayes.analyses.track.monitor import Monitor, follow

__all__ = ["Monitor", "Track", "follow", "track"]
