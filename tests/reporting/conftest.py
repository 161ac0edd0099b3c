import pytest

from tallybayes.reporting import html


@pytest.fixture
def disable_figures(monkeypatch):
    """Rendering dominates a report's run time, and test_browser.py checks the figures."""
    monkeypatch.setattr(html, "render_figure_html", lambda result: "")
