"""Reading of a UTF-8 file in blocks that end at row boundaries."""

import codecs
import io
import operator
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from tallybayes.data.limits import MAX_LINE_BYTES
from tallybayes.data.sources.files.encoding import make_decode_error
from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.errors import InputError

BLOCK_BYTES = 1 << 23
HEAD_BLOCK_BYTES = 1 << 17
"""The block size for reading only the first rows."""

_SLICE_BYTES = 1 << 19
_MAX_QUOTE_BACKTRACK_LINES = 1000


def count_bytes(block: bytes, byte: bytes) -> int:
    """Return `block.count(byte)`, several times as fast, by comparing cache-sized slices."""
    codes = np.frombuffer(block, np.uint8)
    starts = range(0, len(codes), _SLICE_BYTES)
    return sum(
        int(np.count_nonzero(codes[start : start + _SLICE_BYTES] == ord(byte))) for start in starts
    )


def decode_block(file: LocalFile, block: bytes) -> str:
    """Decode a block of `file` as UTF-8, or raise `InputError`."""
    try:
        return block.decode()
    except UnicodeDecodeError:
        raise make_decode_error(file, "UTF-8") from None


def iter_lines(file: LocalFile, block: bytes) -> Iterator[str]:
    """Iterate over the decoded lines of `block`, with their terminators unchanged."""
    return io.StringIO(decode_block(file, block), newline="")


def split_lines(file: LocalFile, block: bytes) -> pl.Series:
    """Return the lines of `block`, without their line feeds."""
    text = decode_block(file, block).removesuffix("\n")
    return pl.Series("line", [text]).str.split("\n").explode()


def iter_row_blocks(
    file: LocalFile, offset: int = 0, block_bytes: int = BLOCK_BYTES, *, has_quoting: bool = True
) -> Iterator[tuple[bytes, bool]]:
    """Yield `(block, is_last)`, where each block is about `block_bytes` of complete rows.

    Args:
        file: A UTF-8 file.
        offset: The number of bytes to skip after any byte order mark.
        block_bytes: The initial block size. It doubles whenever a row does not fit.
        has_quoting: Whether a line break between double quotes is part of a field.
    """
    file_bytes = file.path.stat().st_size
    if file.read_prefix(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
        offset += len(codecs.BOM_UTF8)
    with file.path.open("rb") as stream:
        while offset < file_bytes:
            # Extending the read to the end of the line avoids a copy when the block is sliced.
            stream.seek(offset + block_bytes)
            extended_bytes = block_bytes + len(stream.readline(block_bytes // 8))
            length = min(extended_bytes, file_bytes - offset, MAX_LINE_BYTES)
            stream.seek(offset)
            block, is_last = stream.read(length), offset + length == file_bytes
            end = len(block) if is_last else _find_last_row_end(block, has_quoting)
            if end:
                yield block[:end], is_last
                offset += end
            elif is_last or block_bytes >= MAX_LINE_BYTES:
                raise InputError(
                    f"{file.name} has a line longer than {MAX_LINE_BYTES // 2**20} MiB, which is "
                    "the limit. Give a table with one row per line."
                )
            else:
                block_bytes *= 2


def iter_task_results[T](tasks: Iterable[Callable[[], T]], worker_count: int) -> Iterator[T]:
    """Yield the result of each task in order, while `worker_count` threads run the next ones."""
    if not worker_count:
        yield from map(operator.call, tasks)
        return
    with ThreadPoolExecutor(worker_count) as executor:
        yield from executor.map(operator.call, tasks, buffersize=worker_count)


def _find_last_row_end(block: bytes, has_quoting: bool) -> int:
    """Return the offset after the last line break outside quotes, else after the last of all."""
    terminator = b"\n" if b"\n" in block else b"\r"
    last_line_end = end = block.rfind(terminator) + 1
    quote_count = count_bytes(block[:end], b'"') if has_quoting and b'"' in block else 0
    for _ in range(_MAX_QUOTE_BACKTRACK_LINES):
        if quote_count % 2 == 0:
            return end or last_line_end
        line_start = block.rfind(terminator, 0, block.rfind(b'"', 0, end)) + 1
        quote_count, end = quote_count - block.count(b'"', line_start, end), line_start
    return last_line_end
