"""Timings of tallybayes and of peer implementations, measured in the same run."""
