"""Encoding detection, and transcoding to UTF-8."""

import codecs
from contextlib import ExitStack
from dataclasses import replace

lazy import chardet

from tallybayes.data.limits import MAX_DECOMPRESSED_BYTES
from tallybayes.data.sources.files.locations import LocalFile, iter_chunks, write_temporary_file
from tallybayes.display.formatting import quote_label
from tallybayes.errors import InputError
from tallybayes.notes import Note, NoteKind

_DETECTION_BYTES = 1 << 23
# chardet models prose. Given a table of short labels, it confuses cp1252 with most other
# single-byte encodings, and prefers cp1251 or cp1256 to cp932, so those are not candidates.
_DETECTED_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("utf-32", "utf-32-le", "utf-32-be", "cp1252", "cp1254"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)


def transcode_to_utf8(
    file: LocalFile, encoding: str | None, exit_stack: ExitStack
) -> tuple[LocalFile, list[Note]]:
    """Return `file` if it is UTF-8, and otherwise a temporary UTF-8 copy.

    If `encoding` is None it is the declared or else the detected one, and the notes name any
    result other than UTF-8.
    """
    notes = []
    if encoding is None:
        encoding = file.declared_encoding or detect_encoding(file)
        text = f"Read {file.name} as {encoding} text; if labels look wrong, give encoding."
        notes.append(Note(NoteKind.SOURCE, text))
    try:
        if codecs.lookup(encoding).name in ("ascii", "utf-8", "utf-8-sig"):
            return file, []
        with file.path.open(encoding=encoding, newline="") as stream:
            chunks = iter_chunks(stream)
            path = write_temporary_file(chunks, file.name, MAX_DECOMPRESSED_BYTES, exit_stack)
    except LookupError:
        raise InputError(
            f"encoding is {quote_label(encoding)}, but must name a text encoding, such as cp932.",
            parameter="encoding",
        ) from None
    except UnicodeError:
        raise make_decode_error(file, encoding) from None
    return replace(file, path=path), notes


def make_decode_error(file: LocalFile, encoding: str) -> InputError:
    """Return the `InputError` for a file with bytes that are invalid in `encoding`."""
    return InputError(
        f"{file.name} is not {encoding} text throughout. Give encoding (--encoding), such as "
        "cp1252, or save the file as UTF-8.",
        parameter="encoding",
    )


def detect_encoding(file: LocalFile) -> str:
    """Return the codec name that chardet detects, or raise `InputError` for binary data."""
    encoding = chardet.detect(
        file.read_prefix(_DETECTION_BYTES + 1),
        max_bytes=_DETECTION_BYTES,
        include_encodings=_DETECTED_ENCODINGS,
        # chardet excludes cp932 if a few labels repeat. Such text is seldom valid as cp1252.
        no_match_encoding="cp932",
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise InputError(
            f"{file.name} is not text in a detectable encoding, nor a supported binary format. "
            "If it is text, give encoding (--encoding).",
            parameter="data",
        )
    return encoding
