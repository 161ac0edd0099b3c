"""Table serialization to files and streams. File writes are atomic and never replace an input."""

from tallybayes.output.files import save_table, validate_table_path, write_atomically
from tallybayes.output.text import serialize_table_to_json, write_csv

__all__ = [
    "save_table",
    "serialize_table_to_json",
    "validate_table_path",
    "write_atomically",
    "write_csv",
]
