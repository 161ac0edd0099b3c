"""Cyclopts commands, built from the `ParameterSpec`s of a verb and of its output options."""

import inspect
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, Token

from tallybayes.cli.exit_status import ExitStatus
from tallybayes.cli.gates import list_constituent_verbs, list_findings
from tallybayes.cli.output import VerbCall, select_output_class
from tallybayes.data.sources.literals import parse_data_arguments
from tallybayes.errors import InputError
from tallybayes.parameters import TRUE_TEXT, ParameterSpec, ValueKind, describe_parameters
from tallybayes.registry import VerbSpec
lazy from tallybayes.web.server import serve

_VERB_GROUP, _DATA_GROUP, _OUTPUT_GROUP = map(
    Group.create_ordered, ("Options", "Reading the data", "Output")
)

# For the kinds that `ParameterSpec` parses: the type that sets the token count, and the metavar.
_TEXT_TYPES: dict[ValueKind, tuple[Any, str]] = {
    ValueKind.CONDITIONS: (list[str], "COLUMN=VALUE"),
    ValueKind.NAMES: (list[str], "NAMES"),
    ValueKind.NAME: (str, "NAME"),
    ValueKind.NUMBERS: (str, "NUMBERS"),
    ValueKind.NUMBER: (str, "NUMBER"),
    ValueKind.INTEGER: (str, "NUMBER"),
}
_NUMERIC_KINDS = (ValueKind.NUMBER, ValueKind.INTEGER, ValueKind.NUMBERS)
_OPTION_OR_DATA_PATTERN = re.compile(r"^--|^-$|\*|://|^([^=,]+=)?\d+/\d+$")
_NATIVE_TYPES: dict[ValueKind, Any] = {
    ValueKind.DATA: str,
    ValueKind.FLAG: bool,
    ValueKind.PATH: Path,
}


def build_command(verb: VerbSpec, include_help: bool) -> Callable[..., object]:
    """Return the command for `verb`. Parsing its docstrings is slow, so `include_help` gates it."""
    function, output_class = verb.load_function(), select_output_class(verb)
    verb_specs = describe_parameters(function, include_help)
    findings = ", ".join(list_findings(list_constituent_verbs(verb)))
    output_specs = describe_parameters(output_class, include_help)
    flags = {spec.name: spec.flag for spec in verb_specs}

    def format_help(text: str | None) -> str:
        """Return `text` with each parameter in backticks as its flag."""
        text = re.sub(r"`(\w+)`", lambda match: flags.get(match[1], match[1]), text or "")
        return text.replace("{findings}", findings)

    parameters = [
        *(
            _build_parameter(
                replace(item, description=format_help(item.description)),
                _DATA_GROUP if spec.is_data_option else _VERB_GROUP,
            )
            for spec in verb_specs
            for item in ([spec, _build_negated_spec(spec)] if spec.accepts_false else [spec])
        ),
        *(
            _build_parameter(
                replace(spec, description=format_help(spec.description)), _OUTPUT_GROUP
            )
            for spec in output_specs
        ),
    ]

    def run_verb(*arguments: Any, **options: Any) -> ExitStatus:
        for spec in verb_specs:
            if spec.accepts_false and options.pop(_build_negated_spec(spec).name, False):
                if options.get(spec.name) is not None:
                    raise InputError(
                        f"Give {spec.flag} or {_build_negated_spec(spec).flag}, not both."
                    )
                options[spec.name] = False
        output_options = output_class(
            **{spec.name: options.pop(spec.name) for spec in output_specs if spec.name in options}
        )
        if verb_specs[0].kind is ValueKind.DATA:
            arguments = (parse_data_arguments(arguments),)
        return output_options.write_output(VerbCall(verb, arguments, options))

    return _attach_signature(run_verb, parameters, format_help(inspect.getdoc(function)))


def build_serve_command() -> Callable[..., object]:
    """Return the command that starts the local page."""
    specs = describe_parameters(serve, include_descriptions=True)
    parameters = [_build_parameter(spec, _VERB_GROUP) for spec in specs]
    return _attach_signature(
        lambda **options: serve(**options), parameters, inspect.getdoc(serve) or ""
    )


def _attach_signature(
    command: Callable[..., object], parameters: list[inspect.Parameter], docstring: str
) -> Callable[..., object]:
    """Give `command` its `parameters`, and `docstring` with unwrapped lines."""
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    description = docstring.partition("\nArgs:")[0]
    command.__doc__ = re.sub(r"(?<=\S)\n(?=\S)", " ", description)
    return command


def insert_implicit_values(verb: VerbSpec, argv: Sequence[str]) -> list[str]:
    """Return `argv` with a value for each option whose value is optional and was omitted.

    The value is omitted if the next token is missing, is an option, or names data.
    """
    flags = {
        spec.flag
        for spec in describe_parameters(verb.load_function())
        if spec.accepts_true and spec.kind is not ValueKind.FLAG
    }
    return [
        f"{token}={TRUE_TEXT}" if token in flags and _is_option_or_data(following) else token
        for token, following in pairwise([*argv, "--"])
    ]


def _is_option_or_data(token: str) -> bool:
    return bool(_OPTION_OR_DATA_PATTERN.search(token)) or os.path.isfile(token)


def _build_negated_spec(spec: ParameterSpec) -> ParameterSpec:
    """Return the flag that sets the parameter of `spec` to False, such as `--no-cluster`."""
    description = f"Do not choose a column for {spec.name} automatically."
    return ParameterSpec(f"no_{spec.name}", ValueKind.FLAG, False, description=description)


def _build_parameter(spec: ParameterSpec, group: Group) -> inspect.Parameter:
    """Return the signature parameter from which Cyclopts reads `spec`."""

    def convert_tokens(_: object, tokens: Sequence[Token]) -> Any:
        return spec.parse_texts([token.value for token in tokens])

    settings: dict[str, Any] = {"group": group, "help": spec.description, "negative": ()}
    if spec.kind in _TEXT_TYPES:
        annotation, metavar = _TEXT_TYPES[spec.kind]
        settings |= {"converter": convert_tokens, "metavar": metavar}
        settings["allow_leading_hyphen"] = spec.kind in _NUMERIC_KINDS
    else:
        annotation = _NATIVE_TYPES.get(spec.kind) or Literal[*spec.choices]
    if spec.default is False:
        settings["show_default"] = False
    kind: Any = inspect.Parameter.KEYWORD_ONLY
    if spec.kind is ValueKind.DATA:
        kind = inspect.Parameter.VAR_POSITIONAL
    elif spec.is_positional:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Parameter(
        spec.name,
        kind,
        default=spec.default,
        annotation=Annotated[annotation, Parameter(**settings)],
    )
