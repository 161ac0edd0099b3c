"""Uploaded files, which requests refer to by a random token and never by a path."""

import os
import re
import secrets
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tallybayes.data.caching import CachingPathArguments
from tallybayes.errors import InputError

MAX_UPLOAD_BYTES = 1 << 30
MAX_UPLOAD_FILES = 1000
UPLOAD_LIMIT_TEXT = "An upload is limited to 1 GiB and 1,000 files. The command reads more."

_MAX_STORED_BYTES = 4 * MAX_UPLOAD_BYTES
_UNSAFE_NAME_PATTERN = re.compile(r'^\.*$|[\x00-\x1f\x7f/\\:*?"<>|]')
_MAX_NAME_BYTES = 200


@dataclass(frozen=True)
class Upload:
    """The files of one drop."""

    directory: Path
    file_names: tuple[str, ...]
    paths: CachingPathArguments
    byte_count: int


class UploadStore:
    """Uploads in `directory`. Beyond 4 GiB in all, the oldest are deleted."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._uploads: dict[str, Upload] = {}
        self._lock = threading.Lock()

    def add_upload(self, files: Sequence[tuple[str, BinaryIO]]) -> str:
        """Store each (name, stream) of `files`, and return the token of the upload."""
        file_names = tuple(_sanitize_file_name(name) for name, _ in files)
        if len({name.casefold() for name in file_names}) < len(files):
            raise InputError("Two of the files have the same name. Rename one.", "data")
        token = secrets.token_hex(16)
        directory = self._directory / token
        paths = [directory / name for name in file_names]
        try:
            directory.mkdir()
            for path, (_, stream) in zip(paths, files, strict=True):
                with path.open("wb") as file:
                    shutil.copyfileobj(stream, file)
        except OSError as error:
            shutil.rmtree(directory, ignore_errors=True)
            raise InputError(f"Cannot store the upload: {error.strerror}.", "data") from None
        byte_count = sum(path.stat().st_size for path in paths)
        upload = Upload(directory, file_names, CachingPathArguments(map(str, paths)), byte_count)
        with self._lock:
            self._uploads[token] = upload
            while sum(each.byte_count for each in self._uploads.values()) > _MAX_STORED_BYTES:
                shutil.rmtree(self._uploads.pop(next(iter(self._uploads))).directory)
        return token

    def get_upload(self, token: str) -> Upload:
        """Return the upload of `token`."""
        upload = self._uploads.get(token)
        # The reader would take the name of a missing file for a glob or for label=path.
        if upload and all(map(os.path.isfile, upload.paths)):
            return upload
        message = "Uploaded files are deleted when the page is stopped. Drop the file again."
        raise InputError(message if token else "Drop a file to begin.", "data")

    def strip_directories(self, text: str) -> str:
        """Return `text` with each uploaded file named without its directory."""
        return re.sub(rf"{re.escape(str(self._directory))}[/\\][0-9a-f]{{32}}[/\\]", "", text)


def _sanitize_file_name(name: str) -> str:
    """Return a name that stays inside the upload's directory, with its extension kept."""
    short_name = name.encode(errors="replace")[-_MAX_NAME_BYTES:].decode(errors="ignore")
    return _UNSAFE_NAME_PATTERN.sub("_", short_name)
