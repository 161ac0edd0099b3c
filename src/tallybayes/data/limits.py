"""Input size limits, which stop a wrong option or a corrupt file from exhausting memory or disk."""

from tallybayes.errors import InputError

MAX_CATEGORIES = 100_000
MAX_GROUPS = 20_000_000
MAX_CELLS = 100_000_000
MAX_TRIALS = 2**53  # Above this, float64 cannot represent every integer.
MAX_DOWNLOAD_BYTES = 4 * 2**30
MAX_DECOMPRESSED_BYTES = 16 * 2**30
MAX_WORKBOOK_BYTES = 2**30  # Decompressed size. A workbook cannot be streamed.
MAX_SHEET_CELLS = 50_000_000
MAX_JSON_BYTES = 2**28  # A JSON document is parsed in memory; JSON Lines is streamed.
MAX_JSON_DEPTH = 32  # Objects at a greater depth do not become columns.
MAX_FIELD_COUNT = 2_000  # PGN tag names, or nested JSON fields that no option names.
MAX_LOG_BYTES = 2**31  # JUnit XML, PGN and lm-evaluation-harness rows are held in memory.
MAX_XML_DEPTH = 100
MAX_ARROW_STREAM_BYTES = 2**31
MAX_LINE_BYTES = 2**24
MAX_KEY_SCAN_ROWS = 100_000  # A JSON Lines key must first occur within this many rows.

_MIN_DECOMPRESSION_LIMIT_BYTES = 2**28  # Up to this size, any compression ratio is accepted.
_MAX_COMPRESSION_RATIO = 500  # Event logs reach 5 to 50; a file of zero bytes reaches 1,000.


def compute_decompression_limit(compressed_bytes: int) -> int:
    """Return the maximum decompressed size, in bytes, of a file of `compressed_bytes`."""
    limit = max(_MAX_COMPRESSION_RATIO * compressed_bytes, _MIN_DECOMPRESSION_LIMIT_BYTES)
    return min(limit, MAX_DECOMPRESSED_BYTES)


def check_file_size(file_name: str, size_bytes: int, max_bytes: int) -> None:
    """Raise `InputError` if `size_bytes` exceeds `max_bytes`."""
    if size_bytes > max_bytes:
        raise InputError(
            f"{file_name} is larger than {max_bytes / 2**20:,.0f} MiB, which is the limit. "
            "Save it as an uncompressed local CSV or Parquet file, which has no size limit."
        )


def check_sheet_size(file_name: str, cell_count: int) -> None:
    """Raise `InputError` if a sheet's used range exceeds `MAX_SHEET_CELLS`."""
    if cell_count > MAX_SHEET_CELLS:
        raise InputError(
            f"A sheet of {file_name} spans {cell_count:,} cells, and the limit is "
            f"{MAX_SHEET_CELLS:,}. Delete stray cells outside the table, or save the sheet as CSV."
        )


def check_category_count(category_count: int) -> None:
    """Raise `InputError` above `MAX_CATEGORIES`, which suggests an ID or a measurement column."""
    if category_count > MAX_CATEGORIES:
        raise InputError(
            f"The outcome has more than {MAX_CATEGORIES:,} different labels, which is the limit. "
            "Is it an ID? Set outcome to a categorical column, with labels such as win and loss.",
            parameter="outcome",
        )


def check_group_count(combination_count: int) -> None:
    """Raise `InputError` if the distinct (group, outcome) pairs exceed `MAX_GROUPS`."""
    if combination_count > MAX_GROUPS:
        raise InputError(
            f"There are more than {MAX_GROUPS:,} combinations of group and outcome, which is the "
            "limit. Set by to columns with fewer distinct values, or filter the rows with where."
        )


def check_cell_count(row_count: int, category_count: int) -> None:
    """Raise `InputError` if a `row_count` × `category_count` matrix exceeds `MAX_CELLS`."""
    if row_count * category_count > MAX_CELLS:
        raise InputError(
            f"{row_count:,} groups or steps with {category_count:,} categories make more than "
            f"{MAX_CELLS:,} counts, which is the limit. Set success to reduce the categories to "
            "two, or use fewer groups or steps."
        )


def check_trial_count(trial_count: float) -> None:
    """Raise `InputError` above `MAX_TRIALS`, where sums are no longer exact."""
    if trial_count > MAX_TRIALS:
        raise InputError(
            f"The counts add up to {trial_count:.4g}, and the limit is {MAX_TRIALS:,}. "
            "Check that the selected columns contain counts."
        )
