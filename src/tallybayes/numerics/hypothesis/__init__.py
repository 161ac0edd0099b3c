"""Bayes factors, power and confidence sequences."""
