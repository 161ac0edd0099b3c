"""Parameters of a verb, derived from its signature and docstring, and their text form.

The command line and the report's rerun command are built from these, so an option is declared
only where the verb or `DataOptions` annotates it.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from types import NoneType
from typing import (
    Annotated,
    Any,
    Literal,
    TypeAliasType,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

lazy from docstring_parser import parse_from_object

from tallybayes.errors import InputError
from tallybayes.typing import ColumnName
from tallybayes.validation import split_comma_list

TRUE_TEXT = "true"

# An operator with = takes precedence, so that a column may be named age>30.
_CONDITION_PATTERN = re.compile(r"([^=]*?)([<>!]?=)(.*)|([^<>]*)([<>])(.*)", re.DOTALL)
_NAMED_NUMBER_SEPARATOR = re.compile(r"(?<=[\d%]), +(?=[^=,]+=)")  # The comma in "a=1, b=2".
_DATA_DESCRIPTION = "Files, a glob, a URL, - for standard input, or counts such as 168/200."
_GROUPED_INTEGER_PATTERN = re.compile(r"\d+|[1-9]\d{0,2}(,\d{3})+")


class ValueKind(Enum):
    """How a parameter's value is written as text."""

    DATA = auto()
    FLAG = auto()
    CHOICE = auto()
    PATH = auto()
    NAME = auto()
    NAMES = auto()
    NUMBER = auto()
    INTEGER = auto()
    NUMBERS = auto()
    CONDITIONS = auto()


@dataclass(frozen=True)
class ParameterSpec:
    """One parameter of a verb."""

    name: str
    kind: ValueKind
    default: Any
    """`inspect.Parameter.empty` if the parameter is required."""
    choices: tuple[str, ...] = ()
    is_label: bool = False
    """Whether the values are labels in the data, and so may be of any scalar type."""
    is_column: bool = False
    """Whether the annotation is `ColumnName` or `ColumnNames`."""
    accepts_true: bool = False
    """Whether the option may be given without a value, which means True."""
    accepts_false: bool = False
    """Whether False disables an automatic value, as in `cluster=False`."""
    accepts_names: bool = False
    """Whether `NUMBERS` may be a mapping, written as `control=90,treatment=10`."""
    is_positional: bool = False
    is_data_option: bool = False
    """Whether it is one of the `DataOptions`, which the verbs share."""
    description: str | None = None

    @property
    def flag(self) -> str:
        """The command-line spelling, such as `--date-format`."""
        return f"--{self.name.replace('_', '-')}"

    def parse_texts(self, texts: Sequence[str]) -> Any:
        """Return the value that `texts` spell, one text for each occurrence of the option."""
        if self.accepts_true and [text.lower() for text in texts] == [TRUE_TEXT]:
            return True
        if texts[0] in self.choices:
            return texts[0]
        try:
            if self.accepts_names and "=" in texts[0]:
                return _parse_named_numbers(texts)
            return _PARSERS[self.kind](texts) if self.kind in _PARSERS else texts[0]
        except ValueError as error:
            raise InputError(f"{self.name}: {error}", self.name) from None

    def format_value(self, value: Any) -> list[str]:
        """Return the texts that `parse_texts` turns into `value`."""
        if value is True and self.accepts_true:
            return [TRUE_TEXT]
        match self.kind:
            case ValueKind.CONDITIONS:
                return [f"{column}={_format_names(values)}" for column, values in value.items()]
            case ValueKind.NUMBERS if isinstance(value, Mapping):
                pairs = [f"{name}={_format_number(number)}" for name, number in value.items()]
                return [_format_names(pairs)]
            case ValueKind.NUMBERS if not isinstance(value, str):
                return [",".join(map(_format_number, _to_list(value)))]
            case ValueKind.NAMES:
                return [_format_names(value)]
            case _:
                return [str(value)]


def describe_parameters(
    function: Callable[..., Any], include_descriptions: bool = False
) -> list[ParameterSpec]:
    """Return the parameters of a function or dataclass, with `**options` expanded.

    Args:
        function: A verb, or a dataclass of options.
        include_descriptions: Whether to parse the docstrings, which only help texts need.
    """
    read_descriptions = _read_descriptions if include_descriptions else lambda _: {}
    hints, descriptions = get_type_hints(function), read_descriptions(function)
    specs: dict[str, ParameterSpec] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is not parameter.VAR_KEYWORD:
            specs[name] = ParameterSpec(
                name,
                default=parameter.default,
                is_positional=parameter.kind is not parameter.KEYWORD_ONLY,
                description=descriptions.get(name),
                **_classify_annotation(name, hints[name]),
            )
            continue
        (typed_dict,) = get_args(hints[name])
        descriptions = read_descriptions(typed_dict)
        for key, hint in get_type_hints(typed_dict).items():
            fields: dict[str, Any] = _classify_annotation(key, hint) | {
                "description": descriptions.get(key)
            }
            specs.setdefault(key, ParameterSpec(key, default=None, is_data_option=True, **fields))
    return list(specs.values())


def _read_descriptions(documented: Any) -> dict[str, str]:
    """Return the description of each parameter or attribute, those of base classes included."""
    owners = documented.__mro__[::-1] if isinstance(documented, type) else [documented]
    return {
        item.arg_name: " ".join((item.description or "").split())
        for owner in owners
        if owner.__module__ != "builtins"
        for item in parse_from_object(owner).params
    } | {"data": _DATA_DESCRIPTION}


def _iter_union_members(hint: Any) -> Iterator[Any]:
    if isinstance(hint, TypeAliasType):
        yield hint
        yield from _iter_union_members(hint.__value__)
    elif get_origin(hint) is Annotated:
        yield from _iter_union_members(get_args(hint)[0])
    elif get_origin(hint) is Union:
        for member in get_args(hint):
            yield from _iter_union_members(member)
    elif hint is not NoneType:
        yield hint


def _classify_annotation(name: str, hint: Any) -> dict[str, Any]:
    """Return the fields of a `ParameterSpec` that follow from the annotation."""
    members = list(_iter_union_members(hint))
    origins: list[Any] = list(map(get_origin, members))
    literals = [
        value for member in members if get_origin(member) is Literal for value in get_args(member)
    ]
    choices = tuple(value for value in literals if isinstance(value, str))
    candidates = {
        ValueKind.DATA: name == "data",
        ValueKind.NUMBERS: Sequence[float] in members,
        ValueKind.CONDITIONS: Mapping in origins,
        ValueKind.NAMES: Sequence in origins,
        ValueKind.NAME: str in members,
        ValueKind.NUMBER: float in members,
        ValueKind.INTEGER: int in members,
        ValueKind.CHOICE: bool(choices),
        ValueKind.PATH: Path in members,
        ValueKind.FLAG: bool in members,
    }
    kind = next(kind for kind in candidates if candidates[kind])
    is_label = bool in members and int in members
    return {
        "kind": kind,
        "choices": choices,
        "is_label": is_label,
        "is_column": ColumnName in members,
        "accepts_true": bool in members and not is_label,
        "accepts_false": any(value is False for value in literals),
        "accepts_names": kind is ValueKind.NUMBERS and Mapping in origins,
    }


def _parse_number(text: str) -> float:
    """Return a number written as 0.05, 5% or 1/20."""
    numerator, slash, denominator = text.strip().partition("/")
    try:
        value = float(numerator.replace("%", "e-2", 1))
        return value / float(denominator) if slash else value
    except ValueError, ZeroDivisionError:
        raise ValueError(f"{text!r} is not a number such as 0.25, 25% or 1/4.") from None


def _parse_integer(text: str) -> int | float:
    """Return a count written as 5000, 5,000 or 5e3. The verb rejects a fractional one."""
    if _GROUPED_INTEGER_PATTERN.fullmatch(text):
        return int(text.replace(",", ""))
    return _parse_number(text)


def _parse_numbers(texts: Sequence[str]) -> list[float]:
    """Return numbers written as 9,3,3,1 or 9:3:3:1."""
    return [_parse_number(part) for text in texts for part in re.split("[,:]", text)]


def _parse_named_numbers(texts: Sequence[str]) -> dict[str, float]:
    """Return numbers written as control=90,treatment=10."""
    numbers: dict[str, float] = {}
    for item in (item for text in texts for item in _NAMED_NUMBER_SEPARATOR.split(text)):
        for pair in _parse_names([item]):
            name, equals, number = pair.rpartition("=")
            if not equals:
                raise ValueError(f"{pair!r} is not NAME=NUMBER, such as control=90.")
            if name.strip() in numbers:
                raise ValueError(f"{name.strip()!r} is given twice.")
            numbers[name.strip()] = _parse_number(number)
    return numbers


def _parse_names(texts: Sequence[str]) -> list[str]:
    return [name for text in texts for name in split_comma_list(text, keep_comma_before_space=True)]


def _parse_conditions(texts: Sequence[str]) -> dict[str, list[str]]:
    """Return `where` from texts such as league=A, year=2024,2025 or day>=2026-03-01."""
    conditions: dict[str, list[str]] = {}
    for text in texts:
        if not (match := _CONDITION_PATTERN.fullmatch(text)):
            raise ValueError(f"{text!r} is not COLUMN=VALUE or a comparison, such as day>=5.")
        column, operator, operands = filter(lambda group: group is not None, match.groups())
        prefix = "" if operator == "=" else operator
        values = [prefix + operand for operand in _parse_names([operands])]
        conditions.setdefault(column, []).extend(values)
    return conditions


_PARSERS: dict[ValueKind, Callable[[Sequence[str]], Any]] = {
    ValueKind.NUMBER: lambda texts: _parse_number(texts[0]),
    ValueKind.INTEGER: lambda texts: _parse_integer(texts[0]),
    ValueKind.NUMBERS: _parse_numbers,
    ValueKind.NAMES: _parse_names,
    ValueKind.CONDITIONS: _parse_conditions,
}


def _to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _format_number(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def _format_names(value: Any) -> str:
    return ",".join(f'"{name}"' if "," in name else name for name in map(str, _to_list(value)))
