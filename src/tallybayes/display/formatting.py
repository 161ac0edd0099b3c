"""Formatting of numbers and user-supplied labels for results and error messages."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import datetime, time

MISSING_VALUE_TEXT = "–"


def _choose_decimal_count(percentage: float, lower: float | None, upper: float | None) -> int:
    """Return the decimal count that resolves the interval into 30 to 300 steps.

    Without an interval, return the count that gives `percentage` three significant digits.
    """
    if lower is not None and upper is not None and 0 < upper - lower < math.inf:
        return min(max(1 - math.floor(math.log10(100 * (upper - lower) / 3)), 0), 13)
    return max(2 - math.floor(math.log10(abs(percentage))), 0) if percentage else 0


def format_percent(
    rate: float | None, lower: float | None = None, upper: float | None = None
) -> str:
    """Format `rate` with the precision that the interval from `lower` to `upper` supports.

    Only the exact values 0 and 1 are formatted as 0% and 100%.
    """
    if rate is None or math.isnan(rate):
        return MISSING_VALUE_TEXT
    if rate in (0, 1):
        return f"{rate:.0%}"
    percentage, decimal_count = 100 * rate, _choose_decimal_count(100 * rate, lower, upper)
    if lower is not None and min(percentage, 100 - percentage) < (
        resolution := 10.0 ** -(decimal_count + 2)
    ):
        # Further digits are insignificant relative to the interval width.
        return (
            f"<{resolution:.{decimal_count + 2}f}%"
            if percentage < 50
            else f">99.{'9' * (decimal_count + 2)}%"
        )
    if 0 < percentage < 1e-7:
        return f"{percentage:.1e}%"
    while decimal_count < 14 and round(percentage, decimal_count) in (0, 100):
        decimal_count += 1
    text = f"{percentage:.{decimal_count}f}"
    return f"{text if lower is not None or '.' not in text else text.rstrip('0').rstrip('.')}%"


def format_percent_interval(lower: float, upper: float) -> str:
    """Format an interval of rates, such as '78.4% to 88.4%'."""
    return f"{format_percent(lower, lower, upper)} to {format_percent(upper, lower, upper)}"


def format_signed_percent(
    change: float | None, lower: float | None = None, upper: float | None = None, unit: str = "%"
) -> str:
    """Format a lift or a difference as a signed percentage. A nonzero value never rounds to 0."""
    if change is None or math.isnan(change):
        return MISSING_VALUE_TEXT
    percentage = 100 * change
    if percentage == 0:
        return f"0{unit}"
    if not 1e-7 <= abs(percentage) < 1e7:
        return f"{percentage:+.1e}{unit}"
    decimal_count = _choose_decimal_count(percentage, lower, upper)
    while round(percentage, decimal_count) == 0:
        decimal_count += 1
    return f"{percentage:+,.{decimal_count}f}{unit}"


def format_probability(probability: float | None) -> str:
    """Format a probability, clamped to '<0.1%' and '>99.9%' so that it never implies certainty."""
    if probability is None or math.isnan(probability):
        return MISSING_VALUE_TEXT
    return (
        "<0.1%"
        if probability < 0.001
        else ">99.9%"
        if probability > 0.999
        else f"{probability:.1%}"
    )


def format_level(level: float) -> str:
    """Format a credible level, such as '95%'."""
    return f"{100 * level:.12g}%"


def format_number(value: float | None) -> str:
    """Format an integer in full, and any other value with about three significant digits."""
    if value is None or math.isnan(value):
        return MISSING_VALUE_TEXT
    is_integer = value == round(value) if math.isfinite(value) else False
    return (
        f"{value:,.0f}"
        if (is_integer or abs(value) >= 100) and abs(value) < 1e16
        else f"{value:.3g}"
    )


def format_parameter_value(value: float) -> str:
    """Format a distribution parameter with six significant digits, or in full from 1e5 to 1e16."""
    return f"{value:.0f}" if 1e5 <= value < 1e16 else f"{value:.6g}"


def format_bayes_factor(log_bayes_factor: float) -> str:
    """Format a Bayes factor from its natural logarithm, without overflow."""
    if math.isnan(log_bayes_factor) or abs(log_bayes_factor) < math.log(1e6):
        return format_number(float(f"{math.exp(log_bayes_factor):.3g}"))
    return f"10^{log_bayes_factor / math.log(10):,.0f}"


def format_count_with_noun(count: float, noun: str, plural_noun: str | None = None) -> str:
    """Format a count with its noun, such as '1 trial' or '2,000 trials'."""
    return f"{format_number(count)} {noun if count == 1 else plural_noun or noun + 's'}"


def escape_control_characters(text: str) -> str:
    """Replace control and format characters with escape sequences, for safe terminal output."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1]
        if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else character
        for character in text
    )


def format_label(value: object, max_length: int = 60) -> str:
    """Format a label or timestamp as one printable line of at most `max_length` characters."""
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    text = "(blank)" if value is None or value == "" else escape_control_characters(str(value))
    # Elide the middle, because long labels such as test paths differ at their ends.
    return (
        text
        if len(text) <= max_length
        else f"{text[: max_length // 2]}…{text[-((max_length - 1) // 2) :]}"
    )


def redact_url(location: str) -> str:
    """Reduce a URL to its scheme, host and port. Return text with no URL unchanged.

    Any other part may hold a secret: the credentials, the path, parameters, query and fragment.
    """
    prefix, separator, remainder = location.partition("://")
    if not separator:
        return location
    authority, *tail = re.split(r"[/?#;]", remainder, maxsplit=1)
    # An @ after the first separator may end a password that contains that separator.
    host = "" if "@" in "".join(tail) else authority.rpartition("@")[2]
    return f"{prefix}://{host}{'/...' if any(tail) else ''}"


def format_group_name(
    row: Mapping[str, object], key_columns: Iterable[str], max_length: int = 60
) -> str:
    """Join the values of `key_columns` in `row`, each of at most `max_length` characters."""
    return " / ".join(format_label(row[key], max_length) for key in key_columns) or "all"


def format_list(items: Iterable[str], max_items: int = 5) -> str:
    """Join items as 'a, b and c'. Items beyond `max_items` are replaced by their count."""
    names = list(items)
    if len(names) > max_items:
        names = [*names[:max_items], f"{len(names) - max_items:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def quote_label(value: object) -> str:
    """Quote a column name or label for a message, with control characters escaped."""
    return "(blank)" if value is None or value == "" else f"'{format_label(value)}'"


def format_labels(values: Iterable[object], max_items: int = 8) -> str:
    """Format column names or labels as a quoted list for a message."""
    return format_list(map(quote_label, values), max_items)
