"""The output of `track --follow`: one line per reported step, as text, CSV or JSON Lines."""

import io
import signal
import sys
from collections.abc import Callable

import polars as pl

from tallybayes.analyses.track.monitor import Monitor
from tallybayes.analyses.track.result import Track
from tallybayes.errors import InputError
from tallybayes.output.text import serialize_table_to_json, write_csv


def print_steps(
    monitor: Monitor, output_format: str, print_notes: Callable[[Track], None]
) -> tuple[Track, bool]:
    """Print the steps until the input ends or SIGINT arrives.

    Args:
        monitor: The steps.
        output_format: "text", "csv" or "json".
        print_notes: Called with the first result, so that a misread column shows at once.

    Returns:
        The final result, and whether SIGINT ended the input.
    """
    is_interrupted = False

    def stop_monitor(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        monitor.stop()
        signal.signal(signal.SIGINT, previous_handler)  # A second Ctrl-C ends at once.

    previous_handler = signal.signal(signal.SIGINT, stop_monitor)
    try:
        first_result = None
        for table in monitor.iter_tables():
            is_first, first_result = first_result is None, first_result or monitor.result
            assert first_result is not None
            if is_first:
                print_notes(first_result)
            _print_table(table, first_result, output_format, include_header=is_first)
    except InputError:
        if is_interrupted and monitor.result is None:  # No row had arrived.
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    result = monitor.result
    assert result is not None
    return result, is_interrupted


def _print_table(
    table: pl.DataFrame, result: Track, output_format: str, *, include_header: bool
) -> None:
    if output_format == "csv":
        write_csv(table, buffer := io.BytesIO())
        # `write_csv` escapes line breaks, so the header is one line.
        lines = buffer.getvalue()
        sys.stdout.buffer.write(lines if include_header else lines.partition(b"\n")[2])
        sys.stdout.buffer.flush()
    elif output_format == "json":
        lines = table.write_ndjson().encode()
        if not lines.isascii() or b"\x7f" in lines:  # A label may have control characters.
            rows = (serialize_table_to_json(row)[1:-1] for row in table.iter_slices(1))
            lines = "".join(f"{row}\n" for row in rows).encode()
        sys.stdout.buffer.write(lines)
        sys.stdout.buffer.flush()
    else:
        print(*result.format_step_lines(table), sep="\n", flush=True)
