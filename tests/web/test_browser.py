"""The page end to end, in Chromium."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

import tallybayes as tb
from tallybayes.registry import VERBS
from tallybayes.web.pages import build_example_query

AB_TEST = Path(__file__).parents[2] / "examples" / "ab_test.csv"
MARKUP = '"><img src=x onerror=alert(1)>'
UNLABELED_CONTROLS_SCRIPT = """() => [...document.querySelectorAll('input, select, textarea')]
    .filter(e => e.type != 'hidden' && !e.labels.length && !e.ariaLabel
        && !e.hasAttribute('aria-labelledby'))
    .map(e => e.outerHTML)"""

expect.set_options(timeout=60_000)


@pytest.fixture
def page(browser, server_url):
    """A tab that must see no script error, CSP violation, dialog or foreign request."""
    page_errors, request_urls = [], []
    with browser.new_context(base_url=server_url) as context:
        page = context.new_page()
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda page_error: page_errors.append(page_error))
        page.on("request", lambda request: request_urls.append(request.url))
        yield page
    assert page_errors == []
    assert [url for url in request_urls if not url.startswith((server_url, "data:"))] == []


def open_example(page, verb_name):
    page.goto(f"/{verb_name}?{build_example_query(verb_name)}")


def assert_headline(page, result):
    expect(page.locator("#headline")).to_have_text(result.build_summary().headline)


def test_typing_updates_answer_and_url_survives_reload_and_back(page):
    page.goto("/")
    page.get_by_role("link", name="Conversions on an old and a new page").click()
    assert_headline(page, tb.compare("old=189/2093 new=296/2107"))
    page.get_by_label("Successes").nth(1).fill("190")
    assert_headline(page, tb.compare("old=189/2093 new=190/2107"))
    page.reload()
    assert_headline(page, tb.compare("old=189/2093 new=190/2107"))
    page.go_back()
    assert_headline(page, tb.compare("old=189/2093 new=296/2107"))
    expect(page.get_by_label("Successes").nth(1)).to_have_value("296")


def test_stale_reply_never_replaces_newer_one(page):
    open_example(page, "estimate")
    held_routes = []
    page.route("**/*row_count=10&*", lambda route: held_routes.append(route))
    with page.expect_request("**/*row_count=10&*"):
        page.get_by_label("Successes").first.fill("10")
    expect(page.locator("#progress")).to_be_visible()
    page.get_by_label("Successes").first.fill("100")
    assert_headline(page, tb.estimate("100/200"))
    held_routes[0].fulfill(response=held_routes[0].fetch())
    page.wait_for_timeout(200)
    assert_headline(page, tb.estimate("100/200"))
    expect(page.locator("#progress")).to_be_hidden()


def test_buttons_and_sliders_work_by_keyboard(page):
    page.goto("/estimate?row_count=1&row_trials=2")
    page.get_by_label("Add a success").press("Enter")
    page.get_by_label("Add a failure").press("Enter")
    page.get_by_label("Add a failure").press("Enter")
    assert_headline(page, tb.estimate("2/5"))
    initial_curve = page.locator("polyline.prior").get_attribute("points")
    page.get_by_role("slider").first.press("End")
    assert_headline(page, tb.estimate("2/5", prior=[1000, 1]))
    assert page.locator("polyline.prior").get_attribute("points") != initial_curve
    expect(page.get_by_role("slider").first).to_be_focused()
    page.get_by_role("button", name="Use the default prior").press("Enter")
    assert_headline(page, tb.estimate("2/5"))


def test_simplex_follows_added_outcomes(page):
    page.goto("/estimate?input=categories&row_count=1&row_count=2&row_count=3")
    page.get_by_text("Simplex").click()
    expect(page.locator("#kind-simplex[checked]")).to_be_attached()
    initial_figure = page.locator("figure img").get_attribute("src")
    page.get_by_label("Add one outcome").first.click()
    expect(page.locator("#shell-command")).to_contain_text("2,2,3")
    assert page.locator("figure img").get_attribute("src") != initial_figure
    expect(page.locator("#kind-simplex")).to_be_checked()


def test_error_keeps_inputs_and_clears(page):
    open_example(page, "estimate")
    page.get_by_label("Threshold").fill("high")
    expect(page.locator("#field-threshold .error")).to_contain_text("'high' is not a number")
    expect(page.get_by_label("Successes").first).to_have_value("168")
    page.get_by_label("Threshold").fill("80%")
    assert_headline(page, tb.estimate("168/200", threshold=0.8))
    expect(page.locator("#field-threshold .error")).to_be_empty()


def test_dropped_file_gives_preview_question_menus_and_download(page):
    page.goto("/")
    page.locator("#files").set_input_files(AB_TEST)
    assert_headline(page, tb.compare(AB_TEST, outcome="converted", by="variant"))
    expect(page.locator("#preview tbody tr")).to_have_count(5)
    page.locator("#option-time").select_option("day")
    expect(page.locator("#shell-command")).to_contain_text("ab_test.csv --by variant")
    expect(page.locator("#shell-command")).to_contain_text("--time day")
    expect(page.locator("#option-baseline option")).to_have_text(
        ["–", "new", "old", "type a value…"]
    )
    with page.expect_download() as download:
        page.get_by_role("link", name="table.csv").click()
    assert download.value.path().read_text().startswith("variant,")


def test_table_menu_suggests_a_question_for_each_table(page, tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(
            "CREATE TABLE ads(campaign, views, clicks); CREATE TABLE visits(bought);"
            "INSERT INTO ads VALUES ('a', 900, 30), ('b', 800, 70);"
            "INSERT INTO visits VALUES (1), (0), (1)"
        )
    page.goto("/")
    page.locator("#files").set_input_files(path)
    assert_headline(page, tb.estimate(path, table="visits"))
    page.locator("#option-table").select_option("ads")
    options = {"successes": "clicks", "trials": "views", "by": "campaign"}
    assert_headline(page, tb.compare(path, table="ads", **options))


def test_menu_accepts_a_typed_value(page):
    page.goto("/")
    page.locator("#files").set_input_files(AB_TEST)
    page.get_by_text("More ways to read the data").click()
    page.locator("#option-where").select_option(label="type a value…")
    page.keyboard.type("day>=2026-03-0")
    expect(page.locator("#error-where")).not_to_be_empty()
    page.keyboard.type("9")
    options = {"outcome": "converted", "by": "variant", "where": {"day": ">=2026-03-09"}}
    assert_headline(page, tb.compare(AB_TEST, **options))


def test_markup_in_labels_stays_text(page):
    content = f"arm,<b>won</b>\n{MARKUP[1:]},1\n<i>b</i>,0\n".encode()
    page.goto("/")
    page.locator("#files").set_input_files({"name": "<s>.csv", "mimeType": "", "buffer": content})
    expect(page.locator("#preview")).to_contain_text("<b>won</b>")
    assert page.locator("b, i, s, img[src=x]").count() == 0
    open_example(page, "compare")
    page.get_by_label("Name").first.fill(MARKUP)
    expect(page.locator("#answer")).to_contain_text(MARKUP)
    page.reload()
    expect(page.get_by_label("Name").first).to_have_value(MARKUP)


@pytest.mark.parametrize("verb", VERBS, ids=lambda verb: verb.name)
def test_example_fits_phone_with_labeled_controls(page, verb):
    page.set_viewport_size({"width": 375, "height": 700})
    open_example(page, verb.name)
    expect(page.locator("#headline")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate(UNLABELED_CONTROLS_SCRIPT) == []


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_page_follows_color_scheme(page, scheme, is_dark):
    page.emulate_media(color_scheme=scheme)
    page.goto("/")
    background = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(background) < 50) == is_dark
