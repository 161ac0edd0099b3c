"""The reader of Portable Game Notation (PGN), which gives one row of tag pairs per game."""

import mmap
import re
from collections.abc import Iterator
from itertools import batched

import polars as pl

from tallybayes.data.limits import MAX_FIELD_COUNT, MAX_LOG_BYTES, check_file_size
from tallybayes.data.sources.base import PolarsSource, Source
from tallybayes.data.sources.defaults import SourceDefaults
from tallybayes.data.sources.files.encoding import make_decode_error
from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.errors import InputError

_RESULT_TAG = "Result"
_BATCH_GAME_COUNT = 20_000
# The standard's placeholders: `?`, a date that is wholly unknown, and an unfinished game.
_UNKNOWN_VALUES = frozenset({"", "?", "????.??.??", "*"})
# A quote that is not followed by `]` is part of the value: some programs do not escape it.
_TAG = r'\[\s*(\w[\w+#=:-]*)\s*"((?:[^"\\\r\n]++|\\[^\r\n]|"(?!\s*\]))*+)"\s*\]'
_TAG_OR_COMMENT_PATTERN = re.compile(rf"{_TAG}|[;%][^\r\n]*")
_ESCAPE_PATTERN = re.compile(r'\\(["\\])')
# A comment may contain brackets, as in {[%clk 0:03:00]}.
_MOVETEXT = r"(?:[^\[{;%]++|\{[^}]*+\}|[;%][^\r\n]*+)*+"
_PREAMBLE_PATTERN = re.compile(_MOVETEXT.encode())
_SECTION_PATTERN = re.compile(rf"((?:(?:[;%][^\r\n]*+\s*+)*+{_TAG}\s*+)++){_MOVETEXT}".encode())


def open_pgn(file: LocalFile) -> Source:
    """Open a PGN file that is encoded in UTF-8. The moves are skipped."""
    check_file_size(file.name, file.path.stat().st_size, MAX_LOG_BYTES)
    frames, tag_names = [], dict[str, None]()
    for games in batched(_iter_games(file), _BATCH_GAME_COUNT, strict=False):
        tag_names |= dict.fromkeys(name for game in games for name in game)
        if len(tag_names) > MAX_FIELD_COUNT:
            raise InputError(
                f"{file.name} has more than {MAX_FIELD_COUNT:,} tag names, which is the limit.",
                parameter="data",
            )
        frames.append(pl.DataFrame(games, schema=dict.fromkeys(tag_names, pl.String)))
    source = PolarsSource(pl.concat(frames, how="diagonal"), file.name)
    if _RESULT_TAG in tag_names:
        source.defaults = SourceDefaults(outcome_columns=(_RESULT_TAG,))
    return source


def _iter_games(file: LocalFile) -> Iterator[dict[str, str | None]]:
    """Yield the tag pairs of each game."""
    for section in _iter_tag_sections(file):
        game: dict[str, str | None] = {}
        for name, value in _TAG_OR_COMMENT_PATTERN.findall(section):
            if not name:
                continue
            # Games without movetext share a section. Each starts with the same tag.
            if name in game and name == next(iter(game)) and len(game) > 1:
                yield game
                game = {}
            text = _ESCAPE_PATTERN.sub(r"\1", value) if "\\" in value else value
            game[name] = None if text in _UNKNOWN_VALUES else text
        yield game


def _iter_tag_sections(file: LocalFile) -> Iterator[str]:
    """Yield the text of each run of tag pairs."""
    with (
        file.path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        preamble = _PREAMBLE_PATTERN.match(content)
        offset = preamble.end() if preamble else 0
        while offset < len(content):
            if not (match := _SECTION_PATTERN.match(content, offset)):
                line_number = content[:offset].count(b"\n") + 1
                raise InputError(
                    f"In {file.name}, line {line_number:,} has an incomplete PGN tag pair or "
                    "comment. If the file is truncated, save or download it again.",
                    parameter="data",
                )
            try:
                yield match[1].decode()
            except UnicodeDecodeError:
                raise make_decode_error(file, "utf-8") from None
            offset = match.end()
