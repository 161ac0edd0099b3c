"""Seeded simulations that measure the error rates of verdicts and the coverage of intervals."""
