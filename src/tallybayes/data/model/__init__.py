"""The records that hold counts, and their groups and categories. No I/O."""
