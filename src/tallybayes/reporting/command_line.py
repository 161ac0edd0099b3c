"""The shell command and the Python call that reproduce a call of a verb."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from tallybayes.analyses.common.priors import get_prior_parameters
from tallybayes.data.caching import CachingPathArguments
from tallybayes.data.model.counts import CountData
from tallybayes.data.options import DataInput, PathArguments, to_string_tuple
from tallybayes.data.sources.dispatch import normalize_input
from tallybayes.display.formatting import redact_url
from tallybayes.parameters import ParameterSpec, ValueKind, describe_parameters
from tallybayes.registry import VERBS_BY_NAME, OutputKind, VerbSpec

_MAX_LITERAL_COUNTS = 100


def format_rerun_command(data: DataInput, options: Mapping[str, Any]) -> str:
    """Return the shell command of a report or, if `data` has no such form, its Python call."""
    verb = VERBS_BY_NAME["report"]
    return format_shell_command(verb, data, options) or format_python_call(verb, data, options)


def format_shell_command(verb: VerbSpec, data: DataInput, options: Mapping[str, Any]) -> str | None:
    """Return the command that calls `verb`, or None if `data` has no command-line form.

    `data` is None for a verb that takes none.
    """
    if (arguments := [] if data is None else _format_data_arguments(data)) is None:
        return None
    for spec, value in _select_given_options(verb, options).items():
        arguments += _iter_flag_tokens(spec, value)
    if verb.output_kind is OutputKind.PAGE:
        arguments += ["--output", "report.html"]
    return shlex.join(["tallybayes", verb.name, *arguments])


def format_python_call(verb: VerbSpec, data: DataInput, options: Mapping[str, Any]) -> str:
    """Return the expression that calls `verb`. Data with no literal form is called `data`."""
    arguments = []
    if data is not None:
        texts = _format_data_arguments(data)
        arguments = [repr(texts if len(texts) > 1 else texts[0]) if texts else "data"]
    arguments += [
        f"{s.name}={value!r}" for s, value in _select_given_options(verb, options).items()
    ]
    suffix = '.save("report.html")' if verb.output_kind is OutputKind.PAGE else ""
    return f"tallybayes.{verb.name}({', '.join(arguments)}){suffix}"


def _select_given_options(verb: VerbSpec, options: Mapping[str, Any]) -> dict[ParameterSpec, Any]:
    """Return the options that differ from their defaults, sorted by name."""
    return {
        spec: value
        for spec in sorted(describe_parameters(verb.load_function()), key=lambda spec: spec.name)
        if (value := options.get(spec.name)) is not None
        and (spec.default is None or value != spec.default)
    }


def _format_data_arguments(data: DataInput) -> list[str] | None:
    # Normalizing any other input could consume an iterator or scan a long sequence.
    is_short = isinstance(data, list | tuple | dict) and len(data) <= _MAX_LITERAL_COUNTS
    if is_short or isinstance(data, str | os.PathLike):
        data = normalize_input(data)
    if isinstance(data, PathArguments):
        paths = data.display_names if isinstance(data, CachingPathArguments) else data
        return [f"./{path}" if re.match("-.", path) else redact_url(path) for path in paths]
    is_literal = isinstance(data, CountData) and data.preserves_input_order
    if is_literal and data.counts.size <= _MAX_LITERAL_COUNTS:
        return _format_count_literals(data)
    return None


def _format_count_literals(count_data: CountData) -> list[str] | None:
    rows, categories = count_data.counts.tolist(), count_data.categories
    prefixes = [f"{label}=" for label in count_data.groups[:, 0]] if count_data.by else [""]
    prefixed_rows = zip(prefixes, rows, strict=True)
    if count_data.is_rate:
        return [f"{prefix}{row[0]}/{sum(row)}" for prefix, row in prefixed_rows]
    if categories == to_string_tuple(range(1, len(categories) + 1)):
        return [prefix + ",".join(map(str, row)) for prefix, row in prefixed_rows]
    if count_data.by or any({",", "="} & set(category) for category in categories):
        return None
    return [",".join(map("{}={}".format, categories, rows[0], strict=True))]


def _iter_flag_tokens(spec: ParameterSpec, value: Any) -> Iterator[str]:
    if isinstance(value, bool) and not spec.is_label:
        if value or spec.accepts_false:
            yield spec.flag if value else spec.flag.replace("--", "--no-", 1)
        return
    if spec.kind is ValueKind.NUMBERS and not isinstance(value, str | Mapping):
        value = get_prior_parameters(value).ravel()
    for text in filter(None, spec.format_value(value)):
        yield from [f"{spec.flag}={text}"] if text.startswith("-") else [spec.flag, text]
