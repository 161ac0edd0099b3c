"""The report, rendered in Chromium."""

from pathlib import Path

import numpy as np
import pytest

import tallybayes as tb

EXAMPLES = Path(__file__).parents[2] / "examples"
LABELS = ["<script>alert(1)</script>", '"><img src=x.png>', "$a^b$ 先", "very_long_name_" * 8]

OVERFLOWING_ELEMENTS_SCRIPT = """() => [...document.querySelectorAll('html, body *')]
    .filter(e => e.getBoundingClientRect().right > innerWidth + 0.5)
    .map(e => e.outerHTML.slice(0, 80))"""
BRIGHTNESS_SCRIPT = """() => ['color', 'backgroundColor']
    .map(part => getComputedStyle(document.body)[part].match(/\\d+/g)[1]).map(Number)"""


def build_markup_label_report():
    rng = np.random.default_rng(1)
    table = {"<b>arm</b>": LABELS * 50, "won": rng.integers(0, 2, 200), "n": np.arange(200)}
    return tb.report(table, outcome="won", by="<b>arm</b>", time="n", title="</title><i>x")


def build_experiments_report():
    table = {
        "experiment": [f"checkout_button_test_{n // 2}" for n in range(60)],
        "variant": ["control", "treatment"] * 30,
        "orders": np.random.default_rng(1).binomial(20_000, 0.1, 60),
        "users": [20_000] * 60,
    }
    return tb.report(table, successes="orders", trials="users", by="variant", within="experiment")


REPORT_BUILDERS = {
    "markup labels": build_markup_label_report,
    "experiments": build_experiments_report,
    "die": lambda: tb.report(EXAMPLES / "die.csv"),
    "league": lambda: tb.report(EXAMPLES / "league.csv", successes="hits", trials="at_bats"),
}
REAL_FILE_OPTIONS = {
    "cookie_cats.csv": {"outcome": ["retention_1", "retention_7"], "by": "version", "split": "1:1"},
    "llmfao_votes.csv": {},
    "fujii.csv": {"outcome": "result", "time": "date", "by": "first_or_second"},
    "humaneval+.jsonl": {"outcome": "pass1", "by": "model"},
    "d20_wizdice_purple_labels.csv": {},
    "semmelweis_monthly_deaths.csv": {"successes": "deaths", "trials": "births", "time": "date"},
}


@pytest.mark.parametrize("name", [*REPORT_BUILDERS, *REAL_FILE_OPTIONS])
def test_page_is_self_contained_and_fits_narrow_viewport(name, browser, tmp_path, request):
    if name in REAL_FILE_OPTIONS:
        report = tb.report(request.getfixturevalue("real_data") / name, **REAL_FILE_OPTIONS[name])
    else:
        report = REPORT_BUILDERS[name]()
    report.save(path := tmp_path / "report.html")
    assert path.stat().st_size < 2_000_000
    requests, page_errors = [], []
    with browser.new_page(viewport={"width": 375, "height": 700}) as page:
        page.on("request", lambda page_request: requests.append(page_request.url))
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda page_error: page_errors.append(page_error))
        page.goto(path.as_uri())
        page.locator("details").evaluate_all("all => all.forEach(e => e.open = true)")
        assert page.evaluate(OVERFLOWING_ELEMENTS_SCRIPT) == []
        images = page.locator("img").evaluate_all("all => all.map(i => [i.naturalWidth, i.alt])")
        assert len(images) == len(report.results)
        assert all(0 < width < 1000 and len(alt) > 40 for width, alt in images)
        assert page.locator("script, b, i").count() == 0
        if name == "markup labels":
            assert page.title() == "</title><i>x"
            assert all(label in page.inner_text("main") for label in LABELS[:3])
        page.emulate_media(color_scheme="dark")
        foreground, background = page.evaluate(BRIGHTNESS_SCRIPT)
        assert foreground > 200 > 50 > background
        page.emulate_media(media="print", color_scheme="dark")
        foreground, background = page.evaluate(BRIGHTNESS_SCRIPT)
        assert foreground < 50 < 200 < background
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page_errors == []
