"""Rendering of numbers and tables as text, HTML and figures, independent of any analysis."""
