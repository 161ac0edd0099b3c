import os
import re
import shutil
import subprocess
import sys

import pytest

from scripts.update_docs import (
    FIGURE_DIRECTORY,
    PAGES,
    PROJECT_ROOT,
    find_external_data_files,
    render_page,
)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT_ROOT)))
def test_example_output_matches_page(page, tmp_path, request):
    if find_external_data_files(page):
        request.getfixturevalue("real_data")  # Skips the test if TALLYBAYES_DATA is unset.
    text = page.read_text("utf-8")
    assert render_page(page, tmp_path) == text, "Stale output: run python -m scripts.update_docs"
    assert "Traceback" not in text
    for file_name in re.findall(r"docs/figures/([\w.-]+)", text):
        assert (PROJECT_ROOT / FIGURE_DIRECTORY / file_name).exists()


def test_readme_commands_succeed(cli, tmp_path, monkeypatch):
    shutil.copytree(PROJECT_ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    readme = (PROJECT_ROOT / "README.md").read_text("utf-8")
    commands = re.findall(r"(?:`|\./run )tallybayes (?!serve)([^`\n]+)", readme)
    assert len(commands) > 10
    assert [command for command in commands if cli(*command.split())[0] != 0] == []
    assert {"trajectory.png", "report.html"} < set(os.listdir())


def test_manual_builds_without_broken_links(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    process = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "expected_loss" in (tmp_path / "api" / "index.html").read_text("utf-8")
