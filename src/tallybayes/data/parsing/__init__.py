"""Column names, labels, integers, datetimes and filters, parsed from text."""
