"""The `lower_is_better` argument: the metrics for which a lower value is the better one."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from tallybayes.data.parsing.columns import normalize_column_name, suggest_closest_match
from tallybayes.display.formatting import format_labels, quote_label
from tallybayes.errors import InputError
from tallybayes.typing import BoolArray
from tallybayes.validation import expand_comma_lists

type DirectionArgument = bool | str | Sequence[str]


def resolve_directions(
    lower_is_better: DirectionArgument, metrics: pl.Series | str | None, row_count: int
) -> BoolArray:
    """Return a mask of the rows for which lower is better.

    Args:
        lower_is_better: True for every metric, or the names of some.
        metrics: Each row's metric, the name of the only metric, or None if it has no name.
        row_count: The number of rows.
    """
    if isinstance(lower_is_better, bool | np.bool_):
        return np.full(row_count, lower_is_better)
    requested = [lower_is_better] if isinstance(lower_is_better, str) else lower_is_better
    if not isinstance(requested, Sequence) or not all(isinstance(name, str) for name in requested):
        raise InputError(
            f"lower_is_better is {lower_is_better!r:.60}, but must be True, False or metric names.",
            "lower_is_better",
        )
    if not isinstance(metrics, pl.Series):
        metrics = pl.repeat(metrics, row_count, dtype=pl.String, eager=True)
    metrics = metrics.cast(pl.String)
    available = metrics.drop_nulls().unique(maintain_order=True).to_list()
    keys = list(map(normalize_column_name, available))
    selected = []
    for name in expand_comma_lists(requested, lambda name: normalize_column_name(name) in keys):
        if (key := normalize_column_name(name)) not in keys:
            raise _make_unknown_metric_error(name, available)
        selected.append(name if name in available else available[keys.index(key)])
    return metrics.is_in(selected).fill_null(False).to_numpy()


def _make_unknown_metric_error(name: str, metrics: Sequence[str]) -> InputError:
    reason = f"the metrics are {format_labels(metrics)}." if metrics else "the metric has no name."
    return InputError(
        f"lower_is_better names {quote_label(name)}, but {reason}"
        f"{suggest_closest_match(name, metrics)} For every metric, give True (the option alone, "
        "after the data).",
        "lower_is_better",
    )
