"""Invariants of the result of every registered verb: text, HTML, JSON and plots."""

import inspect
import json

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from rich.cells import cell_len

import tallybayes as tb
from tallybayes.registry import VERBS, VERBS_BY_NAME, OutputKind

LABELS = ["先手", "<b>$x^$</b>", "\x1b[31m[bold]", "_a very long label " * 4 + "!"]


def build_input_frame():
    rng = np.random.default_rng(1)
    is_success = rng.random(800) < np.repeat([0.2, 0.7], 400)
    columns = {"g": LABELS * 200, "won": is_success, "face": rng.choice(LABELS[:3], 800)}
    return pl.DataFrame(columns | {"opponent": (LABELS[1:] + LABELS[:1]) * 200})


RATE_OPTIONS, CATEGORY_OPTIONS = {"outcome": "won", "by": "g"}, {"outcome": "face"}
SCORE_OPTIONS = {"outcome": "face", "by": "g", "scores": [1, 2, 5]}
# A registered verb that is not listed here is called with RATE_OPTIONS.
OPTIONS_BY_VERB = {
    "estimate": [RATE_OPTIONS | {"threshold": 0.4}, CATEGORY_OPTIONS, SCORE_OPTIONS],
    "track": [{"outcome": "won", "keep": "g", "anytime": True}, RATE_OPTIONS, CATEGORY_OPTIONS],
    "forecast": [{"outcome": "won", "at_least": 50}, RATE_OPTIONS],
    "plan": [{"rate": 0.1, "lift": 0.5}, {"rate": 0.1, "width": 0.05}],
    "fair": [CATEGORY_OPTIONS],
    "rank": [RATE_OPTIONS, RATE_OPTIONS | {"pair": "face"}, SCORE_OPTIONS],
    "confusion": [{"actual": "g", "predicted": "face"}],
    "ratings": [{"players": ["g", "opponent"], "outcome": "won"}],
}
VERB_CALLS = {
    f"{verb.name}-{index}": (verb, options)
    for verb in VERBS
    if verb.output_kind is OutputKind.RESULT
    for index, options in enumerate(OPTIONS_BY_VERB.get(verb.name, [RATE_OPTIONS]))
}


@pytest.fixture(params=VERB_CALLS, scope="module")
def result(request):
    verb, options = VERB_CALLS[request.param]
    function = verb.load_function()
    has_data_parameter = "data" in inspect.signature(function).parameters
    return function(build_input_frame(), **options) if has_data_parameter else function(**options)


def test_text_fits_80_columns_without_control_characters(result):
    assert max(map(cell_len, repr(result).splitlines())) <= 80
    assert "\x1b" not in repr(result)


def test_options_refer_to_registered_verbs():
    assert OPTIONS_BY_VERB.keys() <= VERBS_BY_NAME.keys()


def test_summary_joins_headline_details_and_prior(result):
    summary = result.build_summary()
    parts = [summary.headline, *summary.details, summary.prior or ""]
    assert result.summary == " ".join(parts).strip()
    assert summary.prior is None or "prior" in summary.prior


def test_summary_has_no_prior_if_result_depends_on_none():
    summary = tb.changes([1]).build_summary()
    assert (summary.prior, summary.sentences) == (None, [summary.headline])


def test_html_escapes_labels(result):
    assert "<table>" in result._repr_html_()
    assert "<b>" not in result._repr_html_()


def test_json_is_strict(result):
    document = json.loads(result.to_json(), parse_constant=pytest.fail)
    assert document.keys() >= {"table", "verdicts", "summary", "notes"}
    assert len(document["table"]) == result.table.height


def test_plots_draw_on_given_axes_without_changing_rcparams(result):
    original_settings = dict(mpl.rcParams)
    for kind in result.kinds:
        ax = Figure().add_subplot()
        assert result.plot(kind=kind, ax=ax) is ax
        assert ax.has_data()
        ax.figure.draw_without_rendering()  # A missing glyph warns, which fails the test.
    assert dict(mpl.rcParams) == original_settings


@pytest.mark.parametrize(
    ("extension", "signature"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_japanese_labels_save_in_every_image_format(extension, signature, tmp_path):
    tb.estimate(build_input_frame(), **RATE_OPTIONS).save_plot(tmp_path / f"figure.{extension}")
    assert (tmp_path / f"figure.{extension}").read_bytes().startswith(signature)


@pytest.mark.parametrize(
    "distribution",
    [tb.Beta(2, 2), tb.Beta([0.5, 3], 0.5), *(tb.Dirichlet([a] * 3) for a in (0.1, 1, 10))],
    ids=repr,
)
def test_distribution_plot_renders_without_warnings(distribution):
    ax = distribution.plot()
    ax.figure.draw_without_rendering()
    assert ax.collections
    pyplot.close(ax.figure)


def test_long_table_is_truncated_to_head_and_tail():
    lines = tb.track([1, 0] * 5000).to_text().splitlines()
    assert "(10,001 rows, cut to the first and last)" in lines[:25]


def test_long_labels_are_not_truncated():
    names = [f"tests/unit/test_module_{n}.py::TestCheckout::test_is_ok" for n in range(5)]
    lines = tb.estimate(tb.Tally.from_trials([1] * 5, [3] * 5, names)).to_text().splitlines()
    assert lines[1:11:2] == names
    assert all("40%" in line and len(line) <= 80 for line in lines[2:11:2])


@pytest.mark.parametrize("verb", [tb.estimate, tb.forecast, tb.fair, tb.changes])
def test_json_states_the_prior(verb):
    assert json.loads(verb([1, 0, 1], prior=(2, 3)).to_json())["prior"] == [2, 3]
