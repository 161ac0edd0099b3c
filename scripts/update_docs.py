"""Run the examples in the manual, and write their output and figures back.

    python -m scripts.update_docs [PAGE ...]

A `console` block contains `$ command` lines, and a `pycon` block `>>> statement` lines. The lines
below each are its output. tests/test_docs.py runs the same examples, and fails on a stale page.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any

PROJECT_ROOT = Path(__file__).parents[1]
FIGURE_DIRECTORY = Path("docs/figures")
PAGES = [PROJECT_ROOT / "README.md", *sorted((PROJECT_ROOT / "docs").rglob("*.md"))]

# Third-party files, which are read from the directory $TALLYBAYES_DATA and never committed.
_EXTERNAL_DATA_FILES = ("fujii.csv",)
_BLOCK_PATTERN = re.compile(
    r"^```(?P<language>console|pycon)\n(?P<body>.*?)^```$", re.MULTILINE | re.DOTALL
)
_COMMAND_PATTERN = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
_STATEMENT_PATTERN = re.compile(r"^>>> (.*(?:\n\.\.\. .*)*)\n", re.MULTILINE)


def _run_command(command: str) -> str:
    """Return the interleaved stdout and stderr of a shell `command`."""
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        command,
        shell=True,
        env=os.environ | {"PATH": search_path, "COLUMNS": "80", "PYTHONWARNINGS": "error"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ).stdout


def _run_statement(statement: str, namespace: dict[str, Any]) -> str:
    """Execute `statement` in `namespace` as the interactive interpreter does; return its stdout."""
    code = compile(statement.replace("\n... ", "\n") + "\n", "<example>", "single")
    with redirect_stdout(io.StringIO()) as output:
        exec(code, namespace)
    return output.getvalue()


def find_external_data_files(page: Path) -> list[str]:
    """Return the names of the third-party data files that the examples of `page` read."""
    source = "".join(block["body"] for block in _BLOCK_PATTERN.finditer(page.read_text("utf-8")))
    return [name for name in _EXTERNAL_DATA_FILES if name in source]


def render_page(page: Path, working_directory: Path) -> str:
    """Return the text of `page` with regenerated output.

    The examples run in `working_directory`, which must be empty, and write their files there.
    """
    shutil.copytree(PROJECT_ROOT / "examples", working_directory / "examples")
    (working_directory / FIGURE_DIRECTORY).mkdir(parents=True)
    for name in find_external_data_files(page):
        shutil.copy(Path(os.environ["TALLYBAYES_DATA"]) / name, working_directory)
    namespace: dict[str, Any] = {}

    def render_block(block: re.Match[str]) -> str:
        if block["language"] == "console":
            matches = _COMMAND_PATTERN.finditer(block["body"])
            examples = [match[0] + _run_command(match[1]) for match in matches]
        else:
            matches = _STATEMENT_PATTERN.finditer(block["body"])
            examples = [match[0] + _run_statement(match[1], namespace) for match in matches]
        return f"```{block['language']}\n{''.join(examples)}```"

    with chdir(working_directory):
        return _BLOCK_PATTERN.sub(render_block, page.read_text("utf-8"))


def main() -> None:
    """Rewrite the pages named on the command line, or all pages."""
    os.environ["MPLBACKEND"] = "agg"
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with tempfile.TemporaryDirectory() as directory:
            page.write_text(render_page(page, Path(directory)), "utf-8")
            shutil.copytree(
                directory / FIGURE_DIRECTORY, PROJECT_ROOT / FIGURE_DIRECTORY, dirs_exist_ok=True
            )


if __name__ == "__main__":
    main()
