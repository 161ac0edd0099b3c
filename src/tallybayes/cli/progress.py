"""A spinner on standard error during long computations, shown only in a terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

_SPINNER_DELAY_SECONDS = 1.0  # A shorter computation never imports Rich's live display.


def _run_spinner(finished: threading.Event) -> None:
    if finished.wait(_SPINNER_DELAY_SECONDS):
        return
    columns = SpinnerColumn(), "Working", TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as progress:
        progress.add_task("", total=None)
        finished.wait()


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a spinner and the elapsed time while the block runs."""
    finished = threading.Event()
    spinner_thread = threading.Thread(target=_run_spinner, args=[finished], daemon=True)
    if sys.stderr.isatty():
        spinner_thread.start()
    try:
        yield
    finally:
        finished.set()
        if spinner_thread.is_alive():
            spinner_thread.join()
