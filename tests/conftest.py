import csv
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tallybayes.cli.app import run_command_line

os.environ["MPLBACKEND"] = "agg"
# A background job ignores SIGINT, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of third-party data files, which the repository does not hold."""
    directory = os.environ.get("TALLYBAYES_DATA")
    if not directory:
        pytest.skip("TALLYBAYES_DATA does not name a directory of data files")
    return Path(directory)


@pytest.fixture(scope="session")
def reference():
    """Return a reader of the tables in tests/reference: name -> rows of text."""

    def read_reference_table(name):
        with open(Path(__file__).parent / "reference" / f"{name}.csv", newline="") as file:
            return list(csv.DictReader(file))

    return read_reference_table


@pytest.fixture
def cli(capsysbinary):
    """Return a runner of command lines in this process: arguments -> (status, output, errors)."""

    def run_cli(*arguments):
        status = run_command_line([str(argument) for argument in arguments])
        return status, *(text.decode() for text in capsysbinary.readouterr())

    return run_cli


@pytest.fixture(scope="module")
def browser():
    if not (executable_path := shutil.which("chromium")):
        pytest.skip("the browser tests need chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)
