"""The HTML of the first screen and of each verb's page."""

import math
import secrets
from functools import cache
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.datastructures import QueryParams

from tallybayes.display.formatting import escape_control_characters
from tallybayes.display.tables import make_label_columns, render_html_table
from tallybayes.errors import InputError
from tallybayes.registry import VERBS, VERBS_BY_NAME, OutputKind, VerbSpec
from tallybayes.reporting.command_line import format_python_call, format_shell_command
from tallybayes.reporting.sections import SECTIONS
from tallybayes.reporting.verb import compute_report_content
from tallybayes.web.answers import build_answer
from tallybayes.web.examples import EXAMPLES
from tallybayes.web.fields import FormBuilder
from tallybayes.web.forms import describe_form_parameters, parse_options, select_shared_items
from tallybayes.web.inputs import (
    INPUT_KEYS,
    PASTED_FILE_NAME,
    GridRow,
    PageInput,
    has_data_parameter,
)
from tallybayes.web.messages import describe_error, format_field_label, format_message
from tallybayes.web.preview import Preview, read_preview, select_table_options
from tallybayes.web.uploads import MAX_UPLOAD_BYTES, UPLOAD_LIMIT_TEXT, UploadStore

REPORT_VERB = VERBS_BY_NAME["report"]

_SEED_LIMIT = 1_000_000
_PREVIEW_ROW_COUNT = 5
_PREVIEW_COLUMN_COUNT = 30

_TEMPLATES = Environment(
    loader=PackageLoader("tallybayes.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {"printable": escape_control_characters, "log10": math.log10}
_TEMPLATES.globals |= {"max_upload_bytes": MAX_UPLOAD_BYTES, "upload_limit": UPLOAD_LIMIT_TEXT}


@cache
def _list_questions() -> dict[str, str]:
    """Return the first line of each verb's docstring."""
    return {verb.name: (verb.load_function().__doc__ or "").splitlines()[0] for verb in VERBS}


def build_example_query(verb_name: str) -> str:
    """Return the query string of a verb's example."""
    return urlencode(EXAMPLES[verb_name].query, doseq=True) if verb_name in EXAMPLES else ""


def render_index_page() -> str:
    """Return the first screen."""
    return _TEMPLATES.get_template("index.html").render(
        questions=_list_questions(), examples=EXAMPLES, build_example_query=build_example_query
    )


def select_input_items(query: QueryParams) -> list[tuple[str, str]]:
    """Return the items of `query` that hold the data."""
    return [(key, text) for key, text in query.multi_items() if key in INPUT_KEYS]


def render_verb_page(verb: VerbSpec, query: QueryParams, store: UploadStore) -> str:
    """Return the form of `verb` with the inputs of `query`, and their answer or error."""
    page_input = PageInput.from_query(query, store)
    context: dict[str, Any] = dict.fromkeys(["answer", "preview", "upload"])
    errors: dict[str, str] = {}
    try:
        if has_data_parameter(verb) and page_input.is_table:
            context["upload"] = page_input.get_upload()
            context["preview"] = read_preview(page_input, select_table_options(query))
        context |= _build_answer_context(verb, page_input, query)
    except InputError as error:
        errors = dict([describe_error(verb, page_input, error)])
    form = FormBuilder(verb, query, page_input, context["preview"], page_input.list_tables())
    return _TEMPLATES.get_template("verb.html").render(
        verb=verb,
        questions=_list_questions(),
        has_data_parameter=has_data_parameter(verb),
        page_input=page_input,
        grid_rows=[*page_input.grid_rows] or [GridRow()],
        fields=form.build_fields(next(iter(errors), None)),
        errors=errors,
        preview_markup=context["preview"] and _render_preview_table(context["preview"]),
        link_queries={other.name: _build_link_query(verb, other, query) for other in VERBS},
        format_message=lambda message: format_message(verb, page_input, message),
        pasted_file_name=PASTED_FILE_NAME,
        **context,
    )


def _build_link_query(source: VerbSpec, target: VerbSpec, query: QueryParams) -> str:
    """Return the query that asks `target` about the same data or, without any, its example."""
    if source is target or (has_data_parameter(source) and has_data_parameter(target)):
        return urlencode([*select_input_items(query), *select_shared_items(source, target, query)])
    return build_example_query(target.name)


def _render_preview_table(preview: Preview) -> str:
    columns = make_label_columns(preview.sample.columns[:_PREVIEW_COLUMN_COUNT], "")
    return render_html_table(preview.sample.head(_PREVIEW_ROW_COUNT), columns, inline_styles=False)


def _build_answer_context(
    verb: VerbSpec, page_input: PageInput, query: QueryParams
) -> dict[str, Any]:
    is_random = "seed" in describe_form_parameters(verb) and not query.get("seed")
    if is_random and query.get("generator") != "xorshift128":  # That one has a default state.
        # The downloads and the command need the seed to give the same outcomes.
        query = QueryParams([*query.multi_items(), ("seed", str(secrets.randbelow(_SEED_LIMIT)))])
    options = parse_options(verb, query)
    if verb is REPORT_VERB:  # Only the download needs the report's own figures and HTML.
        value = compute_report_content(page_input.open_data(), **options)
    else:
        value = page_input.call_verb(verb, options)
    data = page_input.describe_data() if has_data_parameter(verb) else None
    report_parameters = describe_form_parameters(REPORT_VERB)
    return {
        "answer": build_answer(value, query.get("kind")),
        "query_string": str(query),
        "has_report": verb.name in SECTIONS or verb.output_kind is OutputKind.PAGE,
        "unreported_labels": [format_field_label(k) for k in options if k not in report_parameters],
        "shell_command": format_shell_command(verb, data, options),
        "python_call": format_python_call(verb, data, options),
    }
