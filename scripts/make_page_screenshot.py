"""Regenerate docs/figures/page.png in Chromium: python -m scripts.make_page_screenshot."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from scripts.page_server import run_server
from tallybayes.web.pages import build_example_query

_OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "figures" / "page.png"


def main() -> None:
    """Save the example of `compare` at desktop width."""
    with run_server() as (_, url), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(f"{url}/compare?{build_example_query('compare')}")
        page.screenshot(path=_OUTPUT_PATH, full_page=True)


if __name__ == "__main__":
    main()
