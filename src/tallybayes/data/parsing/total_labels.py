"""Classification of the labels that mark total rows."""

from enum import IntEnum

import numpy as np
import polars as pl

from tallybayes.data.parsing.labels import (
    convert_to_label_series,
    drop_frequent_repeats,
    normalize_label_series,
)


class LabelKind(IntEnum):
    """What a label suggests about its row."""

    ORDINARY = 0
    BLANK = 1
    """Empty or a placeholder, as in the rows that SQL's ROLLUP adds."""
    STATISTIC = 2
    """Such as Average: a summary beside a total, or a survey response."""
    POSSIBLE_TOTAL = 3
    """Such as All regions, Total Recall or the identifier test_cart_total."""
    TOTAL = 4
    """Such as Total, North subtotal or Total: Account."""


_TOTAL_WORDS = (
    r"(?:sub|sous)?[- ]?total(?:s|e|es|t|en|i)?|(?:sub|eind)?totaal|(?:zwischen|gesamt)?summe"
    r"|(?:ins)?gesamt(?:ergebnis)?|итого?|всего|toplam|razem|ogółem|celkem|yhteensä|összesen"
    r"|合計|総計|総数|小計|總計|合计|总计|小计|합계|총계|소계"
)
_PATTERNS = {
    LabelKind.TOTAL: (
        rf"(?:.*[ :-]|grand_|sub_)?(?:{_TOTAL_WORDS})(?: ?[:(].*| g[eé]n[eé]ral| geral)?"
        r"|計|sub-?totals?\b.*"
    ),
    LabelKind.POSSIBLE_TOTAL: (
        rf".*\b(?:{_TOTAL_WORDS})(?:\b|_).*|(?:all|alle|overall|(?:grand )?sum)(?:\b|_).*"
        rf"|.*_(?:{_TOTAL_WORDS})|combined|both(?: .*)?|summa?|suma|全国|全体|.*計"
    ),
    LabelKind.STATISTIC: r"(?:.* )?(?:average|avg|mean|median|min|max|minimum|maximum)|平均",
    LabelKind.BLANK: r"|null|nan|<na>|\\n",
}
_PUNCTUATION = " -–—_*=:.[]"
TOTAL_KEYWORDS = ("tota", "summe", "gesamt", "toplam", "razem", "celkem")
"""An ASCII label of the kind `LabelKind.TOTAL` contains one, in some letter case."""
_ASCII_KEYWORDS = [*TOTAL_KEYWORDS, "sum", "all", "combined", "both"]
_ASCII_KEYWORDS += ["average", "avg", "mean", "median", "min", "max", "null", "nan", "<na>"]
_CANDIDATE_PATTERN = rf"(?i-u:{'|'.join(_ASCII_KEYWORDS)})|[^\x00-\x7f]|^(?:[^0-9A-Za-z]|$)"
"""A fast test that passes every label that matches `_PATTERNS` once it is normalized."""


def classify_labels(column: pl.Series) -> pl.Series:
    """Return the `LabelKind` of each value of a series of any dtype, as UInt8."""
    if not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        is_blank = (column.fill_nan(None) if column.dtype.is_float() else column).is_null()
        return is_blank.cast(pl.UInt8)
    values = convert_to_label_series(drop_frequent_repeats(column))
    if (is_candidate := values.str.contains(_CANDIDATE_PATTERN)).any():
        candidates = values.filter(is_candidate).unique()
        if (kinds := _match_patterns(candidates)).max():
            labels = convert_to_label_series(column)
            return labels.replace_strict(candidates, kinds, default=0, return_dtype=pl.UInt8)
    return pl.Series(column.name, np.zeros(len(column), np.uint8))


def _match_patterns(labels: pl.Series) -> pl.Series:
    keys = normalize_label_series(labels).str.to_lowercase().str.strip_chars(_PUNCTUATION)
    keys = keys.str.replace(r"^\((.*)\)$", "$1")
    kinds = (
        pl.when(keys.str.contains(f"^(?:{pattern})$")).then(pl.lit(kind.value, pl.UInt8))
        for kind, pattern in _PATTERNS.items()
    )
    return pl.select(pl.coalesce(kinds).fill_null(0)).to_series()
