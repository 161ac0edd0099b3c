"""Atomic file writes, and selection of a table format by file extension."""

import os
import shutil
from collections.abc import Callable, Collection
from pathlib import Path

import polars as pl

from tallybayes.errors import InputError
from tallybayes.output.excel import save_workbook
from tallybayes.output.text import save_csv, save_json


def _save_parquet(table: pl.DataFrame, path: Path) -> None:
    # Probabilities barely compress, so the fastest codec costs little in file size.
    # Given a path, Polars' writer thread would recreate the file after an interrupt removed it.
    with path.open("wb") as file:
        table.write_parquet(file, compression="snappy")


_WRITERS_BY_EXTENSION: dict[str, Callable[[pl.DataFrame, Path], None]] = {
    ".csv": save_csv,
    ".parquet": _save_parquet,
    ".json": save_json,
    ".xlsx": save_workbook,
}


def _resolve_output_path(path: str | os.PathLike[str]) -> Path:
    """Return the absolute path of the output file, with `~` and symbolic links resolved."""
    output_path = Path(os.path.realpath(os.path.expanduser(path)))
    if not os.path.isdir(output_path.parent):
        raise InputError(
            f"Cannot write {path}: directory {output_path.parent} does not exist. Create it."
        )
    if os.path.exists(output_path) and not output_path.is_file():
        raise InputError(f"Cannot write {path}: it is a directory or a device. Give a file path.")
    return output_path


def write_atomically(
    path: str | os.PathLike[str],
    write: Callable[[Path], object],
    input_paths: Collection[Path] = (),
) -> None:
    """Call `write` on a temporary file in the directory of `path`, then rename it to `path`.

    Raises:
        InputError: If `path` is one of `input_paths` or cannot be written.
    """
    output_path = _resolve_output_path(path)
    output_exists = os.path.exists(output_path)
    if output_exists and any(
        input_path.exists() and output_path.samefile(input_path) for input_path in input_paths
    ):
        raise InputError(
            f"{path} is an input, and would be overwritten. Choose another output path."
        )
    temporary_path = output_path.with_name(f".{os.urandom(6).hex()}{Path(path).suffix}")
    try:
        temporary_path.touch()
        if output_exists:  # Preserve restrictive permissions before any data is written.
            shutil.copymode(output_path, temporary_path)
        write(temporary_path)
        temporary_path.replace(output_path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    except pl.exceptions.PolarsError as error:  # Polars wraps some I/O errors.
        raise InputError(f"Cannot write {path}: {str(error).partition('\n')[0]}.") from None
    finally:
        if os.path.exists(temporary_path):
            temporary_path.unlink()


def validate_table_path(path: str | os.PathLike[str]) -> None:
    """Reject an unsupported extension or an invalid location, before the analysis runs."""
    if Path(path).suffix.lower() not in _WRITERS_BY_EXTENSION:
        raise InputError(
            f"Cannot save a table as {path}. "
            f"The extension must be one of {', '.join(_WRITERS_BY_EXTENSION)}."
        )
    _resolve_output_path(path)


def save_table(
    table: pl.DataFrame, path: str | os.PathLike[str], input_paths: Collection[Path] = ()
) -> None:
    """Save `table` atomically, in the format given by the extension of `path`."""
    validate_table_path(path)
    write_atomically(
        path,
        lambda temporary_path: _WRITERS_BY_EXTENSION[Path(path).suffix.lower()](
            table, temporary_path
        ),
        input_paths,
    )
