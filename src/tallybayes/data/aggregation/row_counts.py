"""The successes and failures of each row of a table of totals or of a funnel."""

from collections.abc import Sequence

import polars as pl

from tallybayes.data.aggregation.source_rows import format_row_location
from tallybayes.data.model.roles import ColumnRoles
from tallybayes.data.sources.base import ROW_COUNT_COLUMN, Source
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError


def split_trials(source: Source, roles: ColumnRoles, batch: pl.DataFrame) -> list[pl.Series]:
    """Return the successes and failures of a table that has a trials column, and validate them."""
    first, *others, trials = (batch[name] for name in roles.count_columns)
    complement = trials - first
    is_invalid = complement != others[0] if others else complement < 0
    if is_invalid.any():
        index = is_invalid.arg_true()[0]
        values = " and ".join(
            f"{batch[name][index]:,} {role}"
            for role, name in zip(roles.total_roles[:-1], roles.count_columns, strict=False)
        )
        column = f" in column {quote_label(first.name)}" if roles.metrics else ""
        raise InputError(
            f"{format_row_location(source, batch, index)}: there are {values} in "
            f"{trials[index]:,} trials{column}. Correct the row, or check the role of each column."
        )
    return [first, complement] if roles.total_roles[0] == "successes" else [complement, first]


def split_funnel_step(
    source: Source, columns: Sequence[str], batch: pl.DataFrame
) -> tuple[list[pl.Series], int]:
    """Return the successes and failures of a step, from its column and that of an earlier step.

    A flag that is set without the earlier one is not a trial. The second result counts such rows.
    """
    later, earlier = (batch[name] for name in columns)
    if not (is_skipped := later > earlier).any():
        return [later, earlier - later], 0
    if (is_invalid := is_skipped & (later > 1)).any():
        index = is_invalid.arg_true()[0]
        raise InputError(
            f"{format_row_location(source, batch, index)}: {quote_label(later.name)} is "
            f"{later[index]:,}, but the earlier step {quote_label(earlier.name)} is "
            f"{earlier[index]:,}. Correct the row, or check the order of funnel.",
            "funnel",
        )
    later = later.set(is_skipped, 0)
    row_counts = is_skipped * batch.get_column(ROW_COUNT_COLUMN, default=pl.Series([1]))
    return [later, earlier - later], int(row_counts.sum())
