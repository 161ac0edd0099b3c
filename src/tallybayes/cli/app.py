"""The entry point of the command, and its exit statuses."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn, TextIO
lazy from importlib.metadata import version

lazy from cyclopts import App, CycloptsError

from tallybayes.cli.exit_status import ExitStatus
from tallybayes.errors import InputError
from tallybayes.registry import VERBS
lazy from tallybayes.cli.commands import build_command, build_serve_command, insert_implicit_values
lazy from tallybayes.display.formatting import escape_control_characters, redact_url

_HELP = """Bayesian answers about counts, from a raw file or typed in.

Example: tallybayes compare A=200/4000 B=233/4000
"""


def run_command_line(argv: Sequence[str]) -> int:
    """Run the command line `argv`, without the program name, and return its exit status."""
    app = App(
        "tallybayes",
        _HELP,
        version=lambda: version("tallybayes"),
        help_format="plaintext",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
        result_action="return_value",
    )
    # Only the top-level help and shell completion need every verb imported.
    requested_verbs = [verb for verb in VERBS if verb.name in argv[:1]]
    include_help = not requested_verbs or not {"--help", "-h"}.isdisjoint(argv)
    if requested_verbs or "--version" not in argv:
        for index, verb in enumerate(requested_verbs or VERBS):
            app.command(build_command(verb, include_help), name=verb.name, sort_key=index)
        if not requested_verbs:
            app.command(build_serve_command(), name="serve", sort_key=len(VERBS))
    if not requested_verbs:
        app.register_install_completion_command(help="Set up completion for bash, zsh or fish.")
    if sys.platform != "win32":  # Importing Polars sets SA_RESTART, so SIGINT cannot end a read.
        signal.siginterrupt(signal.SIGINT, True)
    try:
        status = app(insert_implicit_values(requested_verbs[0], argv) if requested_verbs else argv)
    except (InputError, CycloptsError) as error:
        message = str(error)
        for token in argv:  # Cyclopts echoes the tokens that it cannot use.
            value = token.partition("=")[2] if token.startswith("--") else token
            message = message.replace(value, redact_url(value))
        print("Error:", *map(escape_control_characters, message.splitlines()), file=sys.stderr)
        if isinstance(error, CycloptsError):
            help_command = ["tallybayes", *(verb.name for verb in requested_verbs), "--help"]
            print("For an example and the options:", *help_command, file=sys.stderr)
        return ExitStatus.BAD_INPUT
    return status if isinstance(status, ExitStatus) else ExitStatus.SUCCESS


def _raise_system_exit(signal_number: int, _: object) -> NoReturn:
    """Unwind the stack, so that temporary files are removed, with the shell's status for it."""
    sys.exit(128 + signal_number)


def _redirect_to_null_device(stream: TextIO) -> None:
    """Discard the buffered output of `stream`, which would fail again at interpreter shutdown."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _import_polars_without_connectors() -> None:
    """Import Polars, and defer its readers other than CSV, which take a tenth of start-up."""

    def is_lazy(importer: str | None, name: str, _: object) -> bool:
        # False would also cancel the standard library's own lazy imports.
        is_standard = (importer or "").partition(".")[0] in sys.stdlib_module_names
        return is_standard or name.startswith(("polars.io", "polars.catalog"))

    sys.set_lazy_imports_filter(is_lazy)
    sys.set_lazy_imports("all")
    try:
        import_module("polars.io.csv")
    finally:
        sys.set_lazy_imports("normal")
        sys.set_lazy_imports_filter(None)


def main() -> NoReturn:
    """Run the process's command line. Signals and I/O errors end it without a traceback."""
    # Imports dominate a short run, and garbage collection would slow them by a tenth.
    gc.set_threshold(200_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The kernels run their own thread pool.
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:  # The descriptor is closed. Files are still saved.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        getattr(sys, name).reconfigure(encoding="utf-8", errors="backslashreplace")
    for signal_number in filter(None, [signal.SIGTERM, getattr(signal, "SIGHUP", None)]):
        if signal.getsignal(signal_number) == signal.SIG_DFL:  # nohup ignores SIGHUP.
            signal.signal(signal_number, _raise_system_exit)
    try:
        if sys.argv[1:] != ["--version"]:
            _import_polars_without_connectors()
        status = run_command_line(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = ExitStatus.INTERRUPTED
    except BrokenPipeError:
        _redirect_to_null_device(sys.stdout)
        status = ExitStatus.BROKEN_PIPE
    except OSError as error:
        _redirect_to_null_device(sys.stdout)
        with suppress(OSError):
            print(f"Error: I/O failed: {error.strerror or error}.", file=sys.stderr, flush=True)
        _redirect_to_null_device(sys.stderr)
        status = ExitStatus.BAD_INPUT
    gc.freeze()  # Skips the collection of every module at interpreter shutdown.
    sys.exit(status)
