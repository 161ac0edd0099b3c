"""Complete rows of text from a pipe or a growing file, as they arrive."""

import codecs
import os
import re
import select
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import TextIOBase
from typing import IO, Any

from tallybayes.data.limits import MAX_LINE_BYTES
from tallybayes.data.options import DataInput
from tallybayes.data.sources.files.paths import STDIN_LOCATION, expand_path_pattern
from tallybayes.display.formatting import escape_control_characters, format_count_with_noun
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind

_POLL_SECONDS = 0.1
_REFILL_SECONDS = 0.005
_CHUNK_BYTES = 1 << 20
_FINGERPRINT_BYTES = 1 << 12
_QUOTED_FIELD_PATTERN = re.compile(rb'(?<![^,;|\r\n]) *"(?:[^"]++|"")*+("?)')


@dataclass(frozen=True)
class Chunk:
    """The bytes that have arrived since the last chunk. They are empty after an idle poll."""

    content: bytes
    starts_file: bool = False
    """Whether a truncation or a rotation precedes `content`."""


class LiveInput:
    """Standard input, an open file or a pipe up to its end, or a regular file's path for ever.

    Attributes:
        name: The name used in messages.
        declared_encoding: The encoding of a stream that was opened in text mode.
        is_stopped: Whether `request_stop` has been called.
    """

    def __init__(self, data: DataInput) -> None:
        self.is_stopped, self._restart_count = False, 0
        self.declared_encoding: str | None = None
        self._path: str | None = None
        self._stream: IO[Any] | None = None
        if hasattr(data, "read"):
            self.name, self._stream = "the open file", getattr(data, "buffer", data)
            if isinstance(data, TextIOBase):
                self.declared_encoding = data.encoding or "utf-8"
            return
        locations = list(data) if isinstance(data, list | tuple) else [data]
        is_one_path = len(locations) == 1 and isinstance(locations[0], str | os.PathLike)
        location = os.fspath(locations[0]) if is_one_path else None
        if location == STDIN_LOCATION:
            if sys.stdin is None:
                raise InputError("Cannot read standard input: it is closed. Give a path.", "data")
            self.name, self._stream = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
        elif (
            location is not None
            and "://" not in location
            and expand_path_pattern(location) == [os.path.expanduser(location)]
        ):
            self.name = escape_control_characters(location)
            self._path = os.path.expanduser(location)
        else:
            raise InputError(
                "follow reads one input: the path of a file, - for standard input, or an open "
                "file. To follow several files, pipe their rows to standard input.",
                "data",
            )

    @property
    def notes(self) -> list[Note]:
        """The note on truncations and rotations, if there were any."""
        times = format_count_with_noun(self._restart_count, "time")
        text = f"{self.name} was truncated or replaced {times}. Its new rows were added to the old."
        return [Note(NoteKind.SOURCE, text)] if self._restart_count else []

    def request_stop(self) -> None:
        """End `iter_chunks` within `_POLL_SECONDS`. A signal handler or a thread may call this."""
        self.is_stopped = True

    def iter_chunks(self) -> Iterator[Chunk]:
        """Yield the input until it ends or `request_stop` is called."""
        try:
            if self._path is None:
                assert self._stream is not None
                yield from self._iter_stream_chunks(self._stream)
            elif stat.S_ISREG(os.stat(self._path).st_mode):
                yield from self._iter_file_chunks(self._path)
            else:
                with open(self._path, "rb") as stream:
                    yield from self._iter_stream_chunks(stream)
        except OSError as error:
            message = f"Cannot read {self.name}: {error.strerror or error}."
            raise InputError(message, "data") from None

    def _iter_stream_chunks(self, stream: IO[Any]) -> Iterator[Chunk]:
        if stream.closed:
            raise InputError(f"Cannot read {self.name}: it is closed. Give a path.", "data")
        read_bytes = getattr(stream, "read1", stream.read)
        while not self.is_stopped:
            if _wait_until_readable(stream, _POLL_SECONDS) is False:
                yield Chunk(b"")
                continue
            content = part = read_bytes(_CHUNK_BYTES)
            # A pipe holds little, and each chunk has a fixed cost, so a backlog is read at once.
            deadline = time.monotonic() + _POLL_SECONDS
            while (
                part
                and len(content) < _CHUNK_BYTES
                and time.monotonic() < deadline
                and _wait_until_readable(stream, _REFILL_SECONDS)
            ):
                content += (part := read_bytes(_CHUNK_BYTES))
            yield Chunk(content.encode() if isinstance(content, str) else content)
            if not part:
                return

    def _iter_file_chunks(self, path: str) -> Iterator[Chunk]:
        """Follow `path` by name, as `tail -F` does.

        The content continues wherever the bytes last read are still at their offset. That
        detects a truncated file that has regrown, and does not recount a file that was replaced
        by a longer copy of itself.
        """
        offset, fingerprint = 0, b""
        with ExitStack() as stack:
            stream = stack.enter_context(open(path, "rb", buffering=0))
            while not self.is_stopped:
                stream.seek(offset - len(fingerprint))
                content = stream.read(len(fingerprint) + _CHUNK_BYTES)
                if not content.startswith(fingerprint):
                    offset, fingerprint = 0, b""
                    self._restart_count += 1
                    yield Chunk(b"", starts_file=True)
                elif new_content := content[len(fingerprint) :]:
                    offset, fingerprint = offset + len(new_content), content[-_FINGERPRINT_BYTES:]
                    yield Chunk(new_content)
                elif _is_replaced(path, stream, offset):
                    stack.close()
                    stream = stack.enter_context(open(path, "rb", buffering=0))
                else:
                    time.sleep(_POLL_SECONDS)
                    yield Chunk(b"")


class RowBuffer:
    """Transcodes chunks to UTF-8, and withholds the last row until it is complete."""

    def __init__(self, name: str, encoding: str, *, has_quoting: bool) -> None:
        """`has_quoting` is whether a line break between double quotes is part of a field."""
        self._name, self._has_quoting, self._pending = name, has_quoting, b""
        self._decoder = codecs.getincrementaldecoder(encoding)()

    def take_rows(self, content: bytes, *, is_last: bool = False) -> bytes:
        """Append `content`, and remove and return the complete rows."""
        text = (self._pending + self._decoder.decode(content, is_last).encode()).removeprefix(
            codecs.BOM_UTF8
        )
        end = len(text) if is_last else self._find_row_end(text)
        rows, self._pending = text[:end], text[end:]
        if len(self._pending) > MAX_LINE_BYTES:
            raise InputError(
                f"{self._name} has a row longer than {MAX_LINE_BYTES // 2**20} MiB, which is the "
                "limit. Check for a quote that is not closed."
            )
        return rows

    def discard_partial_row(self) -> bool:
        """Prepare for a new file, and return whether an incomplete row was discarded."""
        has_partial_row, self._pending = bool(self._pending.strip()), b""
        self._decoder.reset()
        return has_partial_row

    def _find_row_end(self, text: bytes) -> int:
        """Return the offset after the last complete row that is not blank.

        Trailing blank rows wait for the next row, since at the end of a table they are no data.
        """
        # A final carriage return may be the first half of a line break.
        terminator = b"\n" if b"\n" in text else b"\r"
        lines = text[: text.removesuffix(b"\r").rfind(terminator) + 1]
        if not (content_end := len(lines.rstrip(b"\r\n"))):
            return 0
        if self._has_quoting and b'"' in lines:
            terminators = _QUOTED_FIELD_PATTERN.findall(lines)
            if terminators[-1:] == [b""]:
                return 0
        return lines.index(terminator, content_end) + 1


def _wait_until_readable(stream: IO[Any], timeout: float) -> bool | None:
    """Return whether `stream` is readable within `timeout` seconds, or None if that is unknown."""
    with suppress(OSError, TypeError):  # An in-memory stream, or a pipe on Windows.
        return bool(select.select([stream], [], [], timeout)[0])
    return None


def _is_replaced(path: str, stream: IO[bytes], offset: int) -> bool:
    """Return whether `path` names a new file, and `stream` has no bytes after `offset`.

    While the new file is empty, the writer may still be appending to the old one.
    """
    with suppress(FileNotFoundError):
        new, old = os.stat(path), os.fstat(stream.fileno())
        return not os.path.samestat(new, old) and new.st_size > 0 and old.st_size <= offset
    return False
