"""Reduction of the rows of a source to counts."""
