"""Recognition of formats that have no reader, so that they are never counted as lines of CSV."""

import re
from dataclasses import dataclass

from tallybayes.data.sources.files.locations import LocalFile
from tallybayes.errors import InputError

_PREFIX_BYTES = 1 << 16
_EXPORT_ADVICE = "Export its table as CSV, JSON or Parquet."
_CSV_OUTPUT_ADVICE = "Write the table as CSV, for example with psql --csv or duckdb -csv."
_EXTRACT_ADVICE = "Extract it, and give the files that it contains."

XML_PROLOG = rb"(?:\s++|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*)?>)*+"
"""A regular expression, for use with DOTALL, that matches what precedes an XML root element."""

_SQL_COMMENTS = rb"(?:\s++|--[^\n]*+|/\*.*?\*/;?|\\(?:restrict|connect) [^\n]*+)*+"
_SQL_NAME = rb"[\w.`\"\[\]]+"
_SQL_STATEMENT = (
    rb"(?:PRAGMA \w+ ?=\w+|BEGIN(?: TRANSACTION)?|START TRANSACTION|SET [\w@]+ ?=[^;\n]+"
    rb"|SET NAMES \w+|USE " + _SQL_NAME + rb");[ \t\r]*\n"
    rb"|CREATE TABLE (?:IF NOT EXISTS )?" + _SQL_NAME + rb"\s*\("
    rb"|(?:CREATE|DROP) (?:TABLE|DATABASE|SCHEMA) [^;,\n]+;[ \t\r]*\n"
    rb"|COPY " + _SQL_NAME + rb" [^\n]*FROM stdin;"
    rb"|INSERT INTO " + _SQL_NAME + rb"\s*(?:\(|VALUES)"
)
_YAML_KEY = rb"""(?:[\w.$/-]++(?: [\w.-]++){0,3}|"[^"\n]*+"|'[^'\n]*+'):(?: |$)"""
_YAML_NODE_PATTERN = re.compile(rb"- |-$|" + _YAML_KEY)
_YAML_MARKER_PATTERN = re.compile(rb"---(?: .*)?|\.\.\.|%YAML .*")
_YAML_EXTENSIONS = (".yaml", ".yml")


@dataclass(frozen=True)
class _Signature:
    """The description of a format in messages, and the pattern that its files start with."""

    description: str
    pattern: bytes
    advice: str = _EXPORT_ADVICE


_BINARY_SIGNATURES = (
    _Signature("a PDF document", rb"%PDF-\d"),
    _Signature("a PNG image", rb"\x89PNG\r\n"),
    _Signature("a JPEG image", rb"\xff\xd8\xff"),
    _Signature("a GIF image", rb"GIF8[79]a.{0,16}[\0\x80-\xff]"),
    _Signature("a TIFF image", rb"II\*\0|MM\0\*"),
    _Signature("a BMP image", rb"BM.{4}\0{4}.{2}\0\0"),
    _Signature(
        "an image, audio or video file", rb"RIFF.{4}(WEBP|WAVE|AVI )|\0{3}.ftyp|ID3[\x02-\x04]"
    ),
    _Signature("a Python pickle", rb"\x80[\x02-\x05]|\([dl]p0\n|c[\w.]+\n\w+\np0\n"),
    _Signature("a NumPy array file", rb"\x93NUMPY"),
    _Signature("an HDF5 file", rb"\x89HDF\r\n"),
    _Signature("a MATLAB file", rb"MATLAB \d\.\d MAT-file"),
    _Signature("an R data file", rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]"),
    _Signature("an SPSS file", rb"\$FL[23]@"),
    _Signature("a Stata file", rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0"),
    _Signature("a SAS file", rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}"),
    _Signature("an Avro file", rb"Obj\x01"),
    _Signature("an ORC file", rb"ORC[\0-\x08\x0b\x0e-\x1f]|ORC\n[\0-\x08]"),
    _Signature("a Feather version 1 file", rb"FEA1.{0,64}\0", "Save it as Feather version 2."),
    _Signature("a Microsoft Access database", rb"\0\x01\0\0Standard (Jet|ACE) DB"),
    _Signature("a PostgreSQL dump", rb"PGDMP\x01", "Restore it, and give the database URL."),
    _Signature(
        "a Word or PowerPoint document", rb"PK\x03\x04.*(word/document|ppt/presentation)\.xml"
    ),
    _Signature("a ZIP archive", rb"PK\x03\x04|PK\x05\x06", _EXTRACT_ADVICE),
    _Signature("a tar archive", rb".{257}ustar(\0| {2}\0)", _EXTRACT_ADVICE),
    _Signature("a 7z archive", rb"7z\xbc\xaf", _EXTRACT_ADVICE),
    _Signature("a RAR archive", rb"Rar!\x1a", _EXTRACT_ADVICE),
    _Signature("an LZ4 archive", rb'\x04"M\x18', _EXTRACT_ADVICE),
    _Signature("an executable", rb"\x7fELF|MZ\x90\0"),
)
_TEXT_SIGNATURES = (
    _Signature(
        "an HTML web page",
        rb"(?i)\s*<!DOCTYPE html|" + XML_PROLOG + rb"<(html|head|body|table|div|meta)[\s>]",
        f"{_EXPORT_ADVICE} For a URL, give that of the raw file.",
    ),
    # An element must close: <NA> and <unk> are labels.
    _Signature(
        "XML other than a JUnit report",
        rb"\s*<(\?xml|!DOCTYPE|!--)|\s*(<\w[^<>]*>\s*){0,8}"
        rb"<(?P<tag>[A-Za-z_][\w:.-]*+)(\s[^<>]*)?(/>|>[^<]*</(?P=tag)>)\s*(<|\z)",
    ),
    _Signature(
        "an SQL dump",
        rb"(?i)" + _SQL_COMMENTS + rb"(?:" + _SQL_STATEMENT + rb")"
        rb"|(--\s*)+(PostgreSQL database|MySQL|MariaDB|phpMyAdmin SQL) dump",
        "Load it into a database, and give the database file or URL.",
    ),
    _Signature(
        "text with Python or JavaScript literals",
        rb"""\s*(\[\s*)?\{\s*('[^'\n]*'|\w+)\s*:|\s*\[\s*'[^'\n]*'\s*,|\s*//[^\n]*\s*[\[{]""",
        "Write it as JSON, with double quotes and no comments.",
    ),
    _Signature(
        "a table drawn with box characters",
        r"(?:[^\n]*\n)?\s*(?:(?:┌|┏|╔|╭|╒)(?:─|━|═)|(?:─)+┼)".encode(),
        _CSV_OUTPUT_ADVICE,
    ),
    _Signature(
        "the expanded output of psql or MySQL",
        rb"\s*(-\[ RECORD 1 \]|\*+ 1\. row \*)",
        _CSV_OUTPUT_ADVICE,
    ),
    _Signature(
        "a TAP test report", rb"TAP version \d|1\.\.\d+\s+(not )?ok ", "Write it as JUnit XML."
    ),
    _Signature("an iCalendar or vCard file", rb"BEGIN:V(CALENDAR|CARD)\s"),
    _Signature("an RTF document", rb"\{\\rtf"),
    _Signature("a LaTeX document", rb"(\s|%[^\n]*)*+\\(documentclass|begin\{)"),
    _Signature("an ARFF file", rb"(?i)(\s|%[^\n]*)*+@relation\s"),
    _Signature("a TOML or INI file", rb"(\s|[#;][^\n]*)*+\[\[?[\w. -]+\]\]?\s*\n[\w.-]+ *="),
    _Signature(
        "a Git LFS pointer", rb"version https://git-lfs", "Run `git lfs pull` to fetch the file."
    ),
)


def check_binary_format(file: LocalFile) -> None:
    """Raise `InputError` if `file` has the signature of a binary format that has no reader."""
    _check_signatures(file, file.read_prefix(_PREFIX_BYTES), _BINARY_SIGNATURES)


def check_text_format(file: LocalFile) -> None:
    """Raise `InputError` if the UTF-8 `file` has a text format that has no reader."""
    prefix = file.read_prefix(_PREFIX_BYTES).removeprefix(b"\xef\xbb\xbf")
    _check_signatures(file, prefix, _TEXT_SIGNATURES)
    if file.name.lower().endswith(_YAML_EXTENSIONS) or _is_yaml(prefix):
        raise _make_unsupported_format_error(file, "YAML", "Convert it to JSON or CSV.")


def _make_unsupported_format_error(
    file: LocalFile, description: str, advice: str = _EXPORT_ADVICE
) -> InputError:
    """Return the `InputError` that names the unsupported format of `file`."""
    return InputError(
        f"{file.name} is {description}, which is not a supported format. {advice}", parameter="data"
    )


def _check_signatures(file: LocalFile, prefix: bytes, signatures: tuple[_Signature, ...]) -> None:
    for signature in signatures:
        if re.match(signature.pattern, prefix, re.DOTALL):
            raise _make_unsupported_format_error(file, signature.description, signature.advice)


def _is_yaml(prefix: bytes) -> bool:
    """Return whether every unindented line is a YAML key, sequence item or document marker.

    YAML has no signature. A table with `key: value` lines above its header fails this test.
    """
    if b":" not in prefix and b"-" not in prefix:
        return False
    lines = prefix.splitlines()[: -1 if len(prefix) >= _PREFIX_BYTES - 3 else None]
    lines = [line.rstrip() for line in lines if line.strip() and not line.lstrip().startswith(b"#")]
    nodes = [line for line in lines if not _YAML_MARKER_PATTERN.fullmatch(line)]
    unindented_nodes = [line for line in nodes if not line.startswith(b" ")]
    if not (unindented_nodes and _YAML_NODE_PATTERN.match(nodes[0])):
        return False
    # Repeated keys without a marker between them are labels, such as "error: timeout".
    keys = [line.partition(b":")[0] for line in unindented_nodes if not line.startswith(b"-")]
    has_valid_keys = len(set(keys)) == len(keys) or len(nodes) < len(lines)
    return (
        len(nodes) > 1 and has_valid_keys and all(map(_YAML_NODE_PATTERN.match, unindented_nodes))
    )
