"""File formats, detected from their first bytes."""
