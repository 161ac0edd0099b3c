"""Counts with their clusters, pairs and periods, given or inferred from the table."""

from tallybayes.data.design.loading import load_design
from tallybayes.data.design.model import DesignData

__all__ = ["DesignData", "load_design"]
