"""Merging, regrouping and serialization of existing counts."""
