"""The data argument and the data options that every verb accepts.

To add an option, declare it on `DataOptions` and give `ReadOptions` a field of the same name.
Validation, the command line and the lists of required columns derive from the declaration.
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Annotated, Any, Literal, TypedDict, Union, get_args, get_origin

from tallybayes.data.parsing.columns import suggest_closest_match
from tallybayes.data.parsing.labels import convert_to_label
from tallybayes.data.parsing.periods import Period
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note
from tallybayes.validation import validate_choice

type DataInput = Any
"""A path, paths, a glob, a URL, count literals, a frame, a sequence of outcomes or a `Tally`."""

type Label = str | int | float | bool


class PathArguments(tuple[str, ...]):
    """Paths, globs or URLs, as a type that cannot be mistaken for a sequence of outcomes."""


class TableLayout(Enum):
    """The ways in which a table holds counts. Options of different layouts are incompatible."""

    LONG = auto()
    TOTALS = auto()
    WIDE = auto()
    FUNNEL = auto()


@dataclass(frozen=True)
class Option:
    """The properties of a data option that its type does not express."""

    layout: TableLayout | None = None
    """Set if the option names columns that hold the counted values in this layout."""
    names_columns: bool = False
    """Whether the values (for a mapping, the keys) name other columns that must be read."""
    names_outcomes: bool = False
    """Whether the values are outcome labels, and so define the categories."""
    affects_rows: bool = False
    """Whether the option filters or rewrites rows, so that existing counts must be reread."""
    locates_table: bool = False
    """Whether the option selects or decodes the table, and so precedes the column options."""


class DataOptions(TypedDict, total=False):
    """How to read the data. Every verb accepts these keywords."""

    outcome: Annotated[str | Sequence[str] | None, Option(layout=TableLayout.LONG)]
    """Column with one outcome per row, or one column per metric. Default: the only candidate."""
    success: Annotated[Label | Sequence[Label] | None, Option(names_outcomes=True)]
    """Label or labels that count as a success. The result is a rate."""
    failure: Annotated[Label | Sequence[Label] | None, Option(names_outcomes=True)]
    """Label or labels that count as a failure. Rows with any other label are dropped."""
    categories: Annotated[Label | Sequence[Label] | None, Option(names_outcomes=True)]
    """All possible outcomes, in order, observed or not. The result is their proportions."""
    weight: Annotated[str | Literal[False] | None, Option(layout=TableLayout.LONG)]
    """Column with the frequency of each row. Default: that of a frequency table, such as Freq."""
    sample_weight: Annotated[str | None, Option(names_columns=True)]
    """Column of fractional survey weights. Only their ratios matter."""
    successes: Annotated[str | Sequence[str] | None, Option(layout=TableLayout.TOTALS)]
    """Column of successes in a table of totals, or one per metric. Requires trials or failures."""
    trials: Annotated[str | None, Option(layout=TableLayout.TOTALS)]
    """Column of trials in a table of totals."""
    failures: Annotated[str | None, Option(layout=TableLayout.TOTALS)]
    """Column of failures in a table of totals."""
    counts: Annotated[str | Sequence[str] | None, Option(layout=TableLayout.WIDE)]
    """Columns of a wide table, one per category."""
    funnel: Annotated[str | Sequence[str] | None, Option(layout=TableLayout.FUNNEL)]
    """Columns of flags or totals, one per step in order. Each conversion is a metric."""
    by: Annotated[str | Sequence[str] | None, Option(names_columns=True)]
    """Column or columns that define the groups."""
    time: Annotated[str | Literal[False] | None, Option(names_columns=True)]
    """Column of dates or numbers that orders the rows. Default: the row order."""
    period: Annotated[Period | None, Option(affects_rows=True)]
    """Truncate time to the start of this period. Weeks start on Monday."""
    where: Annotated[Mapping[str, Any] | None, Option(names_columns=True, affects_rows=True)]
    """Keep only the rows with these values, such as league=A."""
    case: Annotated[Literal["merge", "keep"] | None, Option(affects_rows=True)]
    """Whether labels that differ only in letter case are one label (merge) or not (keep)."""
    totals: Annotated[Literal["keep", "drop"] | None, Option()]
    """Whether a row that may be the total of other rows is data (keep) or not (drop)."""
    date_format: Annotated[str | None, Option()]
    """The strftime format of the dates, such as %d/%m/%Y."""
    encoding: Annotated[str | None, Option(locates_table=True)]
    """The text encoding of the file, such as cp932. Default: detected."""
    sheet: Annotated[str | int | None, Option(locates_table=True)]
    """The sheet of a workbook, by name or by position from 1."""
    table: Annotated[str | None, Option(locates_table=True)]
    """The table of a database. May be omitted if there is only one."""
    query: Annotated[str | None, Option(locates_table=True)]
    """A SQL query that selects the rows of a database, in place of table."""
    record_path: Annotated[str | None, Option(locates_table=True)]
    """The dotted path of the list of rows in a JSON file. A * matches every key."""


@dataclass(frozen=True)
class ReadOptions:
    """Validated `DataOptions` as strings, and the additional columns that a verb requests."""

    outcome: tuple[str, ...] = ()
    success: tuple[str, ...] = ()
    failure: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    weight: str | None = None
    sample_weight: str | None = None
    successes: tuple[str, ...] = ()
    trials: str | None = None
    failures: str | None = None
    counts: tuple[str, ...] = ()
    funnel: tuple[str, ...] = ()
    by: tuple[str, ...] | None = None
    """None permits default groups, whereas an empty tuple requests a single group."""
    time: str | None = None
    period: Period | None = None
    where: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    case: str | None = None
    totals: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    table: str | None = None
    query: str | None = None
    record_path: str | None = None
    extra_keys: tuple[str, ...] = ()
    """Columns to group by after those of `by`."""
    retained_columns: tuple[str, ...] = ()
    """Columns to retain in the count sequence."""
    counts_exposures: bool = False
    """Whether to set `CountData.exposures` too, from the same pass over a table."""
    infers_weight: bool = True
    """Whether an omitted `weight` may be inferred."""
    notes: tuple[Note, ...] = ()
    """The notes on the options that were inferred."""

    @property
    def measure_columns(self) -> tuple[str, ...]:
        """The columns that hold the counted values."""
        return self._collect_values(_MEASURE_OPTIONS)

    @property
    def requested_columns(self) -> tuple[str, ...]:
        """Every column that an option or the verb names."""
        return self._collect_values(_COLUMN_OPTIONS) + self.extra_keys + self.retained_columns

    @property
    def outcome_labels(self) -> tuple[str, ...]:
        """Every outcome label that an option names."""
        return self._collect_values(_OUTCOME_OPTIONS)

    @property
    def affects_rows(self) -> bool:
        """Whether any option is set that filters or rewrites rows."""
        return any(getattr(self, name) for name in _ROW_OPTIONS)

    def _collect_values(self, option_names: Iterable[str]) -> tuple[str, ...]:
        values: list[str] = []
        for name in option_names:
            value = getattr(self, name)
            values += [value] if isinstance(value, str) else value or ()
        return tuple(values)


class Arity(Enum):
    """The number of values that an option accepts."""

    ONE = auto()
    MANY = auto()
    MAPPING = auto()


@dataclass(frozen=True)
class OptionSpec:
    """One option of `DataOptions`, as its annotation declares it."""

    name: str
    arity: Arity
    choices: tuple[str, ...]
    accepts_false: bool
    """Whether False disables a default."""
    metadata: Option

    @classmethod
    def from_annotation(cls, name: str, annotation: object) -> OptionSpec:
        """Derive the arity and choices from `Annotated[type, Option(...)]`."""
        hint, metadata = get_args(annotation)
        members = get_args(hint) if get_origin(hint) is Union else (hint,)
        members = tuple(getattr(member, "__value__", member) for member in members)
        arguments = {get_origin(member): get_args(member) for member in members}
        literals = arguments.get(Literal, ())
        arity = Arity.MANY if Sequence in arguments else Arity.ONE
        arity = Arity.MAPPING if Mapping in arguments else arity
        choices = tuple(literal for literal in literals if literal is not False)
        return cls(name, arity, choices, False in literals, metadata)

    def validate_value(self, value: object) -> Any:
        """Return `value` in the form that `ReadOptions` stores."""
        name = self.name
        if self.choices:
            return validate_choice(name, value, self.choices)
        if self.arity is Arity.MANY:
            return to_string_tuple(value)
        if self.arity is Arity.MAPPING:
            if not isinstance(value, Mapping):
                raise InputError(
                    f"{name} is {quote_label(value)}, but must map columns to values: "
                    '{"league": "A"}.',
                    name,
                )
            return {convert_to_label(key): to_string_tuple(item) for key, item in value.items()}
        if len(values := to_string_tuple(value)) != 1:
            raise InputError(f"{name} is {quote_label(value)}, but must be one name.", name)
        return values[0]


OPTION_SPECS = {
    name: OptionSpec.from_annotation(name, annotation)
    for name, annotation in DataOptions.__annotations__.items()
}
DEFAULT_READ_OPTIONS = ReadOptions()

_METADATA = {name: spec.metadata for name, spec in OPTION_SPECS.items()}
_MEASURE_OPTIONS = [name for name, option in _METADATA.items() if option.layout]
_COLUMN_OPTIONS = [
    name for name, option in _METADATA.items() if option.layout or option.names_columns
]
_OUTCOME_OPTIONS = [name for name, option in _METADATA.items() if option.names_outcomes]
_ROW_OPTIONS = [name for name, option in _METADATA.items() if option.affects_rows]


def to_string_tuple(values: object) -> tuple[str, ...]:
    """Convert a scalar or an iterable to a tuple of labels."""
    if isinstance(values, str | os.PathLike) or not isinstance(values, Iterable):
        return (convert_to_label(values),)
    return tuple(map(convert_to_label, values))


def validate_data_options(
    options: Mapping[str, Any],
    extra_keys: str | Iterable[str] = (),
    retained_columns: str | Iterable[str] = (),
) -> ReadOptions:
    """Validate the keywords in `options`. None, and False where it applies, read as if omitted."""
    if not (options or extra_keys or retained_columns):
        return DEFAULT_READ_OPTIONS
    for name in options.keys() - OPTION_SPECS.keys():
        suggestion = suggest_closest_match(name, OPTION_SPECS)
        raise InputError(f"There is no option {quote_label(name)}.{suggestion}")
    values = {
        name: OPTION_SPECS[name].validate_value(value)
        for name, value in options.items()
        if value is not None and not (value is False and OPTION_SPECS[name].accepts_false)
    }
    _check_table_layout([name for name, value in values.items() if value != ()])
    return ReadOptions(
        **values,
        infers_weight=options.get("weight") is not False,
        extra_keys=to_string_tuple(extra_keys or ()),
        retained_columns=to_string_tuple(retained_columns or ()),
    )


def _check_table_layout(option_names: Collection[str]) -> None:
    """Reject options that belong to different table layouts, or that specify half of one."""
    names_by_layout: dict[TableLayout | None, list[str]] = {}
    for name in _MEASURE_OPTIONS:
        if name in option_names:
            names_by_layout.setdefault(_METADATA[name].layout, []).append(name)
    if len(names_by_layout) > 1:
        first, second, *_ = (names[0] for names in names_by_layout.values())
        raise InputError(
            f"{first} and {second} describe different table layouts. Pass outcome (with "
            "weight), or successes with trials or failures, or counts, or funnel."
        )
    total_names = names_by_layout.get(TableLayout.TOTALS, [])
    if len(total_names) == 1:
        hint = " To name the success label, use success." if total_names == ["successes"] else ""
        raise InputError(f"A table of totals needs successes with trials or failures.{hint}")
    for name in _OUTCOME_OPTIONS:
        if (total_names or "funnel" in option_names) and name in option_names:
            table = "a table of totals" if total_names else "a funnel"
            raise InputError(f"{name} names labels, but {table} has none. Omit {name}.", name)
