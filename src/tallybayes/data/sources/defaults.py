"""`SourceDefaults`, the option values that a file format implies."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class RateLabels:
    """The success and failure labels of an outcome column. Rows with other labels are dropped."""

    success: tuple[str, ...]
    failure: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class SourceDefaults:
    """What a format defines about its columns. `schema_inference` applies it to omitted options."""

    outcome_columns: tuple[str, ...] = ()
    """The candidates for `outcome`. If there are several, `outcome` is required."""
    rate_labels: Mapping[str, RateLabels] = field(default_factory=dict)
    """The default `success` and `failure` for each outcome column that has them."""
    by: tuple[str, ...] | None = None
    """The default `by`."""
    time: str | None = None
    """The default `time`, wherever rows are ordered or truncated to periods."""
    case: str | None = None
    """The default `case`."""
    partition_column: str | None = None
    """A column whose values each repeat the same trials, and so must not be pooled."""
    nested_columns: frozenset[str] = frozenset()
    """Fields of nested objects, which rank below top-level fields as the inferred outcome."""
