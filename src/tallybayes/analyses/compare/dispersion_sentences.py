"""The sentences that report overdispersion."""

from tallybayes.display.formatting import format_labels, format_number
from tallybayes.typing import BoolArray, FloatArray

_CORRECTION_CLAUSE = "The intervals and verdicts are widened to allow for it."


def describe_heterogeneity(
    split_columns: tuple[str, ...], ratios: FloatArray, is_corrected: BoolArray
) -> list[str]:
    """Return the sentence on the largest of `Dispersion.ratios`, if any. Arrays are per arm."""
    if not ratios.any():
        return []
    finding = (
        f"the gap varies with {format_labels(split_columns)} {format_number(ratios.max())} times "
        "as much as chance allows"
    )
    if is_corrected[ratios.argmax()]:
        return [f"The counts are overdispersed: {finding}. {_CORRECTION_CLAUSE}"]
    return [f"Take care: {finding}, and this is its average. To see each gap, use within."]


def describe_row_dispersion(ratios: FloatArray, unbalanced_columns: tuple[str, ...]) -> list[str]:
    """Return the sentence on the largest of `Dispersion.ratios`, if any."""
    if not ratios.any():
        return []
    if unbalanced_columns:
        advice = (
            f"The groups have a different mix of {format_labels(unbalanced_columns)}, which can "
            "mislead: to compare like with like, give that as strata."
        )
    else:
        advice = (
            "If the rows are days or segments that the groups share, naming their column with time "
            "or strata gives a sharper answer. If they are items that every group tried, use pair."
        )
    return [
        f"A group's rows vary {format_number(ratios.max())} times as much as chance allows "
        f"(they are overdispersed). {_CORRECTION_CLAUSE} {advice}"
    ]


def describe_precaution(split_columns: tuple[str, ...], *, is_inferred_segment: bool) -> str:
    """Return the sentence for a limiting t-test on `split_columns` or, if empty, on the rows."""
    names = format_labels(split_columns)
    variation = f"it varies with {names}" if split_columns else "a group's rows vary"
    sentence = (
        "The verdict's interval is widened as a precaution: the gap must also be large beside how "
        f"much {variation}, which is uncertain when there are few "
        f"{'values' if split_columns else 'rows'}."
    )
    if is_inferred_segment:
        sentence += f" If the values of {names} are a few fixed categories, give that as strata."
    return sentence
