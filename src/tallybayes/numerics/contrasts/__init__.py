"""Distributions of the difference and the lift between two rates."""
