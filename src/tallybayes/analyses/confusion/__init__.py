"""Classifier metrics with credible intervals, from actual and predicted labels."""

from tallybayes.analyses.confusion.columns import has_confusion_columns
from tallybayes.analyses.confusion.result import Confusion
from tallybayes.analyses.confusion.verb import confusion

__all__ = ["Confusion", "confusion", "has_confusion_columns"]
