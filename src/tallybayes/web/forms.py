"""The parameters that a request may set, and their values in a query."""

import inspect
from functools import cache
from typing import Any

from starlette.datastructures import QueryParams

from tallybayes.data.options import OPTION_SPECS
from tallybayes.errors import InputError
from tallybayes.parameters import TRUE_TEXT, ParameterSpec, ValueKind, describe_parameters
from tallybayes.registry import VerbSpec
from tallybayes.web.inputs import EXCLUDED_OPTIONS

DISABLED_TEXT = "(none)"
"""The menu entry that sets an option to False."""

_MAX_VALUES = {("simulate", "trials"): 1_000_000}
"""Limits on options whose cost grows with their value, since every keystroke is a request."""


@cache
def describe_form_parameters(verb: VerbSpec) -> dict[str, ParameterSpec]:
    """Return the parameters of `verb` that a request may set."""
    specs = describe_parameters(verb.load_function(), include_descriptions=True)
    return {
        spec.name: spec
        for spec in specs
        if spec.name not in EXCLUDED_OPTIONS and spec.kind is not ValueKind.PATH
    }


def get_texts(query: QueryParams, *names: str) -> list[str]:
    """Return the values of the keys `names` that are not blank."""
    return [text for name in names for text in query.getlist(name) if text.strip()]


def is_column_option(spec: ParameterSpec) -> bool:
    """Return whether the values of `spec` are column names."""
    if spec.is_data_option and spec.kind in (ValueKind.NAME, ValueKind.NAMES):
        option = OPTION_SPECS[spec.name].metadata
        return bool(option.layout or option.names_columns)
    return spec.is_column


def parse_options(verb: VerbSpec, query: QueryParams) -> dict[str, Any]:
    """Return the keyword arguments of `verb` that `query` gives."""
    options: dict[str, Any] = {}
    for name, spec in describe_form_parameters(verb).items():
        if not (texts := get_texts(query, name)):
            if spec.default is inspect.Parameter.empty:
                raise InputError(f"{name} is required.", name)
        elif spec.accepts_false and DISABLED_TEXT in texts:
            options[name] = False
        elif spec.accepts_true and TRUE_TEXT in texts:
            options[name] = True
        elif spec.kind is ValueKind.NAMES:  # Each menu gives one name, which may contain a comma.
            options[name] = texts if len(texts) > 1 else texts[0]
        else:
            options[name] = spec.parse_texts(texts)
        if (limit := _MAX_VALUES.get((verb.name, name))) and options.get(name, 0) > limit:
            raise InputError(f"{name} is limited to {limit:,} here. The command allows more.", name)
    return options


def select_shared_items(
    source: VerbSpec, target: VerbSpec, query: QueryParams
) -> list[tuple[str, str]]:
    """Return the options of `query` that `target` accepts in the same form as `source`."""
    source_specs = describe_form_parameters(source)
    return [
        (name, text)
        for name, spec in describe_form_parameters(target).items()
        if name in source_specs and source_specs[name].kind is spec.kind
        for text in get_texts(query, name)
    ]
