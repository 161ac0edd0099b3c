"""Files, data frames, arrays and literals, as sources of rows."""
