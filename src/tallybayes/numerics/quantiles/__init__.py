"""Quantiles and intervals of the Beta and beta-binomial distributions."""
