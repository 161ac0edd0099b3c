"""Resolution of paths, URLs and streams to decompressed, seekable local files."""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from io import BufferedIOBase, Reader, TextIOBase
from pathlib import Path
from typing import IO, Any
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zlib
lazy from compression import zstd
lazy from http.client import HTTPException, InvalidURL
lazy from tempfile import TemporaryDirectory
lazy from urllib.error import HTTPError
lazy from urllib.parse import quote
lazy from urllib.request import urlopen

import polars as pl

from tallybayes.data.limits import (
    MAX_DECOMPRESSED_BYTES,
    MAX_DOWNLOAD_BYTES,
    check_file_size,
    compute_decompression_limit,
)
from tallybayes.data.options import PathArguments
from tallybayes.data.sources.base import make_read_error, summarize_error
from tallybayes.data.sources.files.paths import (
    STDIN_LOCATION,
    build_file_labels,
    expand_path_pattern,
    parse_hive_partitions,
    split_label,
)
from tallybayes.display.formatting import escape_control_characters, redact_url
from tallybayes.errors import InputError

LABEL_COLUMN = "group"

_CHUNK_SIZE = 1 << 20
_HTTP_TIMEOUT_SECONDS = 30  # Socket timeout for the connection and for each read.
_COMPLETE_HTTP_STATUSES = (200, 203)  # Not 202 (accepted), 204 (no content) or 206 (partial).
_URL_SAFE_CHARACTERS = "%/:=&?~#+!$,;'@()*[]"
_SIGNATURE_BYTES = 10
# Keyed by a regular expression for the signature. The lambdas defer each lazy import.
_DECOMPRESSORS: dict[bytes, Callable[[Path], BufferedIOBase]] = {
    rb"\x1f\x8b": lambda path: gzip.GzipFile(path),
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": lambda path: bz2.BZ2File(path),
    rb"\xfd7zXZ\x00": lambda path: lzma.LZMAFile(path),  # noqa: SIM115
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda path: zstd.ZstdFile(path),
}


@dataclass(frozen=True)
class LocalFile:
    """A regular file on disk: the user's input, or a temporary copy of it."""

    path: Path
    name: str
    """The name used in messages, with control characters escaped and URL secrets removed."""
    original_path: Path | None = None
    """The resolved path of the user's file, or None for a download or a pipe."""
    declared_encoding: str | None = None
    """The `charset` of an HTTP response, or UTF-8 for the copy of a text stream."""
    given_path: str | None = None
    """The path as given or as a glob matched it, with symbolic links unresolved."""
    path_columns: Mapping[str, pl.Series] = field(default_factory=dict)
    """One-row columns derived from the location: the label, `file`, `directory` and Hive keys."""
    partition_columns: tuple[str, ...] = ()
    """The Hive keys below a directory argument. They are columns even if no option names them."""

    def read_prefix(self, byte_count: int) -> bytes:
        """Return the first `byte_count` bytes, or all of a shorter file."""
        with self.path.open("rb") as stream:
            return stream.read(byte_count)


def resolve_input_files(data: PathArguments | IO[Any], exit_stack: ExitStack) -> list[LocalFile]:
    """Return the files that `data` refers to. Closing `exit_stack` deletes temporary copies."""
    try:
        if isinstance(data, PathArguments):
            labelled_files = [
                (label, file)
                for label, location in map(split_label, data)
                for file in _iter_files(location, exit_stack)
            ]
        else:
            labelled_files = [(None, _copy_stream(data, "the open file", exit_stack))]
        labels, files = zip(*labelled_files, strict=True)
        _check_distinct_files(files)
        return [_decompress_file(file, exit_stack) for file in _set_path_columns(files, labels)]
    except OSError as error:
        file_name = escape_control_characters(str(error.filename or "the data"))
        raise InputError(
            f"Cannot read {file_name}: {error.strerror or error}.", parameter="data"
        ) from None


def iter_chunks(stream: Reader[bytes] | Reader[str]) -> Iterator[bytes]:
    """Yield the content of `stream` in chunks. Text is encoded as UTF-8."""
    # `read1` returns after one system call, so signal handlers run while a pipe is being filled.
    read_chunk = stream.read1 if isinstance(stream, BufferedIOBase) else stream.read
    while chunk := read_chunk(_CHUNK_SIZE):
        yield chunk.encode() if isinstance(chunk, str) else chunk


def write_temporary_file(
    chunks: Iterable[bytes], file_name: str, max_bytes: int, exit_stack: ExitStack
) -> Path:
    """Write `chunks` to a file that lasts until `exit_stack` closes, and return its path.

    Raises `InputError`, naming `file_name`, before the size would exceed `max_bytes`, or if the
    file cannot be written. An error from reading `chunks` propagates unchanged.
    """
    with _translate_write_errors(file_name):
        path = Path(exit_stack.enter_context(TemporaryDirectory(prefix="tallybayes-")), "data")
        output = exit_stack.enter_context(path.open("wb", buffering=0))
    with output:
        for chunk in chunks:
            check_file_size(file_name, output.tell() + len(chunk), max_bytes)
            with _translate_write_errors(file_name):
                while chunk:  # An unbuffered write may be partial.
                    chunk = chunk[output.write(chunk) :]
    return path


@contextmanager
def _translate_write_errors(file_name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot copy {file_name} to the temporary directory: {error.strerror or error}. "
            "Free some space, or set TMPDIR to another directory."
        ) from None


def _iter_files(location: str, exit_stack: ExitStack) -> Iterator[LocalFile]:
    """Yield the files of one `location`: `-`, a URL, a path, a directory or a glob."""
    if location == STDIN_LOCATION:
        yield _copy_stream(getattr(sys.stdin, "buffer", sys.stdin), "standard input", exit_stack)
    elif "://" in location and not os.path.exists(location):
        yield _download_file(location, exit_stack)
    else:
        root = os.path.expanduser(location)
        for path in expand_path_pattern(location):
            file_name = escape_control_characters(path)
            with open(path, "rb") as stream:
                if stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
                    file = LocalFile(Path(path), file_name, Path(path).resolve())
                else:  # A pipe can be read only once.
                    file = _copy_stream(stream, file_name, exit_stack)
            keys = parse_hive_partitions(os.path.relpath(path, root)) if os.path.isdir(root) else ()
            yield replace(file, given_path=path, partition_columns=tuple(keys))


def _download_file(url: str, exit_stack: ExitStack) -> LocalFile:
    file_name = escape_control_characters(redact_url(url))
    try:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("the scheme of a file's URL must be http or https")
        if re.match(r"\w+://[^/]*@", url):
            raise ValueError("a user name and password in the URL are not supported")
        quoted_url = quote(url, safe=_URL_SAFE_CHARACTERS)
        with urlopen(quoted_url, timeout=_HTTP_TIMEOUT_SECONDS) as response:
            if response.status not in _COMPLETE_HTTP_STATUSES:
                raise OSError(f"the response has HTTP status {response.status}, not the whole file")
            check_file_size(file_name, response.length or 0, MAX_DOWNLOAD_BYTES)
            chunks = iter_chunks(response)
            path = write_temporary_file(chunks, file_name, MAX_DOWNLOAD_BYTES, exit_stack)
            if response.length:  # The part of Content-Length that was not received.
                raise OSError("the download was truncated")
    except InputError:  # It is a ValueError, and already has its message.
        raise
    except (OSError, ValueError, HTTPException) as error:
        if isinstance(error, HTTPError):
            error.close()
        # The message of InvalidURL quotes a part of the URL, which may be a password.
        reason = "the URL is invalid" if isinstance(error, InvalidURL) else summarize_error(error)
        raise InputError(
            f"Cannot fetch {file_name}: {reason}. Check the URL, or download the file and give "
            "its path.",
            parameter="data",
        ) from None
    return LocalFile(path, file_name, declared_encoding=response.headers.get_content_charset())


def _copy_stream(stream: IO[Any] | None, file_name: str, exit_stack: ExitStack) -> LocalFile:
    if stream is None or getattr(stream, "closed", False):
        raise InputError(f"Cannot read {file_name}: it is closed. Give a path.", parameter="data")
    original_path = None
    # A file behind the descriptor, as with redirected stdin, must not be overwritten by output.
    with suppress(OSError, AttributeError):
        descriptor_path = Path(f"/dev/fd/{stream.fileno()}")
        original_path = descriptor_path.resolve() if descriptor_path.is_file() else None
    try:
        chunks = iter_chunks(stream)
        path = write_temporary_file(chunks, file_name, MAX_DECOMPRESSED_BYTES, exit_stack)
    except UnicodeError as error:
        raise InputError(
            f"Cannot read {file_name}: {summarize_error(error)}. Open it in binary mode.",
            parameter="data",
        ) from None
    encoding = "utf-8" if isinstance(stream, TextIOBase) else None
    return LocalFile(path, file_name, original_path, encoding)


def _check_distinct_files(files: Iterable[LocalFile]) -> None:
    seen_paths = set()
    for file in files:
        if (path := file.original_path or file.path) in seen_paths:
            raise InputError(
                f"{file.name} is named twice, so its rows would be counted twice. "
                "Remove the duplicate.",
                parameter="data",
            )
        seen_paths.add(path)


def _set_path_columns(
    files: Sequence[LocalFile], labels: Sequence[str | None]
) -> Iterator[LocalFile]:
    """Yield `files` with `path_columns`. Among labelled files, the default label is `file`."""
    file_names, directory_names = build_file_labels(
        [file.given_path for file in files], [file.name for file in files]
    )
    group_labels = [label or name for label, name in zip(labels, file_names, strict=True)]
    label_column = pl.Series(LABEL_COLUMN, group_labels, pl.Enum([*dict.fromkeys(group_labels)]))
    is_labelled = any(labels)
    for index, file in enumerate(files):
        values = {"file": file_names[index], "directory": directory_names[index]}
        values |= parse_hive_partitions(file.given_path or "")
        columns = {name: pl.Series(name, [value], pl.String) for name, value in values.items()}
        if is_labelled:
            columns[LABEL_COLUMN] = label_column.slice(index, 1)
        yield replace(file, path_columns=columns)


def _decompress_file(file: LocalFile, exit_stack: ExitStack) -> LocalFile:
    """Return a decompressed temporary copy of a compressed file, and any other file unchanged."""
    prefix = file.read_prefix(_SIGNATURE_BYTES)
    signature = next((pattern for pattern in _DECOMPRESSORS if re.match(pattern, prefix)), None)
    if signature is None:
        return file
    max_bytes = compute_decompression_limit(file.path.stat().st_size)
    try:
        with _DECOMPRESSORS[signature](file.path) as stream:
            file_name = f"{file.name}, decompressed,"
            path = write_temporary_file(iter_chunks(stream), file_name, max_bytes, exit_stack)
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise make_read_error(file.name, error) from None
    return replace(file, path=path)
