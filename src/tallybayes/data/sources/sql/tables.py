"""Resolution of the options `table` and `query`, for every kind of database."""

from collections.abc import Sequence

from tallybayes.data.options import ReadOptions
from tallybayes.data.parsing.columns import suggest_closest_match
from tallybayes.data.sources.base import summarize_error
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError


def validate_query(read_options: ReadOptions) -> str | None:
    """Return `query` in a form that can be enclosed in parentheses, or None if it is omitted."""
    if read_options.query is None:
        return None
    if read_options.table is not None:
        raise InputError("table and query are both given. Omit one of them.", "query")
    return read_options.query.rstrip("; \t\r\n") + "\n"  # The newline ends a trailing comment.


def resolve_table_name(
    table: str | None, table_names: Sequence[str], view_names: Sequence[str], database_name: str
) -> str:
    """Return the name that matches `table` or, if that is None, the only table or view."""
    names = sorted([*table_names, *view_names])
    if not names:
        raise InputError(f"There are no tables in {database_name}.", "data")
    if table is None:
        candidates = table_names or view_names
    else:
        candidates = [table] if table in names else [n for n in names if n.lower() == table.lower()]
    if len(candidates) == 1:
        return candidates[0]
    if table is None:
        raise InputError(
            f"There are several tables in {database_name}: {format_labels(names, 20)}. "
            "Give table (--table) or query (--query).",
            "table",
        )
    raise InputError(
        f"There is no table {quote_label(table)} in {database_name}."
        f"{suggest_closest_match(table, names)} Its tables are {format_labels(names, 20)}.",
        "table",
    )


def format_source_name(table_name: str | None, database_name: str) -> str:
    """Return the name in messages of a table or, if `table_name` is None, of the query."""
    if table_name is None:
        return f"the query on {database_name}"
    return f"table {quote_label(table_name)} of {database_name}"


def make_query_error(source_name: str, error: Exception) -> InputError:
    """Return the `InputError` for a failed connection or query."""
    return InputError(f"Cannot read {source_name}: {summarize_error(error)}.", "data")


def make_missing_driver_error(database_name: str, extra: str) -> InputError:
    """Return the `InputError` that names the package extra with a database's driver."""
    return InputError(
        f"The driver for {database_name} is not installed. "
        f"Install it with: pip install 'tallybayes[{extra}]'",
        "data",
    )
