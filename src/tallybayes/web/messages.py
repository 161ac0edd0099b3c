"""The library's errors and notes, reworded to name the page's fields instead of flags."""

import re

from tallybayes.display.formatting import escape_control_characters
from tallybayes.errors import InputError
from tallybayes.registry import VerbSpec
from tallybayes.web.forms import DISABLED_TEXT, describe_form_parameters, is_column_option
from tallybayes.web.inputs import PageInput

# Each alternative but the first, which skips the user's labels, may name an option.
_MESSAGE_PATTERN = re.compile(
    r"""(?<!\w)'[^']*'
    | (?P<removed> \ or\ query\ \(--query\) | \ \(--[^)]*\) )
    | \b(?P<keyword>[a-z_]+)=(?P<value>"[^"]*"|False|True)
    | --(?P<flag>[a-z][a-z-]+)
    | `(?P<code>\w+)`
    | \b(?P<name>
        [a-z]+(?:_[a-z]+)+
        | [a-z]+(?=\ \(--) | ^[a-z]+(?=[ :])
        | (?<=,\ )successes(?=\ with) | (?<=successes\ with\ )trials
        | (?<=,\ or\ )(?!by\b|time\b|counts\ such)[a-z]+
        | (?:(?<=[Gg]ive\ )|(?<=[Oo]mit\ )|(?<=needs\ )|(?<=requires\ ))[a-z]+
    )\b""",
    re.VERBOSE,
)
_VALUE_TEXTS = {"False": DISABLED_TEXT, "True": "yes"}


def format_field_label(option_name: str) -> str:
    """Return the label of an option, such as 'Date format'."""
    return option_name.replace("_", " ").capitalize()


def replace_option_names(verb: VerbSpec, message: str) -> str:
    """Return `message` with field labels in place of command-line flags and keyword names."""
    specs = describe_form_parameters(verb)

    def replace_match(match: re.Match[str]) -> str:
        if match["removed"]:
            return ""
        name = match["keyword"] or match["flag"] or match["code"] or match["name"] or ""
        if (name := name.replace("-", "_")) not in specs:
            return match[0]
        if value := match["value"]:
            return f"“{format_field_label(name)}: {_VALUE_TEXTS.get(value, value.strip('"'))}”"
        return f"“{format_field_label(name)}”"

    return _MESSAGE_PATTERN.sub(replace_match, message)


def format_message(verb: VerbSpec, page_input: PageInput, message: str) -> str:
    """Return an error or a note in the page's terms, with no private path."""
    message = replace_option_names(verb, page_input.replace_source_names(message))
    return escape_control_characters(re.sub("^the ", "The ", message))


def describe_error(verb: VerbSpec, page_input: PageInput, error: InputError) -> tuple[str, str]:
    """Return the option that `error` concerns, or "data", and the message to show beside it."""
    spec = describe_form_parameters(verb).get(error.parameter or str(error).partition(" ")[0])
    if spec and is_column_option(spec) and not page_input.is_table:  # Typed counts have no columns.
        if spec.name == "by":
            return "data", "This question needs two or more groups. Choose Rates, and add a row."
        return "data", "This question needs a table with columns. Choose Rows or File."
    return spec.name if spec else "data", format_message(verb, page_input, str(error))
