import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.display.formatting import (
    format_bayes_factor,
    format_label,
    format_percent,
    format_probability,
    redact_url,
)


@pytest.mark.parametrize(
    ("rate", "lower", "upper", "expected"),
    [
        (0.8333, 0.779, 0.881, "83.3%"),
        (0.5, 0.09, 0.91, "50%"),
        (0.30123456, 0.3009, 0.3015, "30.123%"),
        (1.2e-5, 6e-6, 2e-5, "0.00120%"),
        (0.99996, 0.9, 1, "99.996%"),
        (1e-80, 1e-80, 0.051, "<0.001%"),
        (1 - 1e-15, 0.894, 1, ">99.999%"),
        (float("nan"), 0, 1, "–"),
    ],
)
def test_format_percent_precision_follows_interval_width(rate, lower, upper, expected):
    assert format_percent(rate, lower, upper) == expected


@given(st.floats(0, 1, exclude_min=True, exclude_max=True))
def test_open_interval_values_never_format_as_0_or_100_percent(rate):
    assert 0 < float(format_percent(rate, 0, 1).strip("<>%")) < 100
    assert format_probability(rate) not in ("0.0%", "100.0%")


def test_format_label_escapes_control_characters():
    assert format_label("\x1b[31mred\n") == r"\x1b[31mred\n"


def test_format_label_elides_middle():
    assert format_label("tests/a_long_path::test_one", 15) == "tests/a…est_one"


def test_format_bayes_factor_does_not_overflow():
    assert format_bayes_factor(23025.85) == "10^10,000"


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("https://example.org/s/secret/data.csv", "https://example.org/..."),
        ("https://example.org:8443;token=secret", "https://example.org:8443/..."),
        ("postgresql://user:secret@db.example.org", "postgresql://db.example.org"),
        ("postgresql://user:sec/ret@db.example.org/shop", "postgresql:///..."),
        ("old=https://example.org?key=secret", "old=https://example.org/..."),
        ("logs/a@b.csv", "logs/a@b.csv"),
    ],
)
def test_redact_url_keeps_only_scheme_and_host(location, expected):
    assert redact_url(location) == expected
