"""Formats that have no reader are rejected by name, and tables that resemble them are not."""

import gzip
import io
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from tallybayes.errors import InputError


def capture_bytes(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def write_zip(stream, member_name):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(member_name, "x\n1\n")


def write_tar(stream):
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))


def dump_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1), (0);")
        return "\n".join(connection.iterdump())


def encode_image(image_format):
    return capture_bytes(lambda stream: Image.new("RGB", (4, 4)).save(stream, image_format))


UNSUPPORTED_CASES = [
    ("YAML", "- result: win\n  day: 1\n- result: loss\n  day: 2\n"),
    ("YAML", "# Results\n---\nname: run\ngames:\n  - win\n  - loss\n"),
    ("YAML", "games:\n- win\n- loss\n"),
    ("YAML", "result: win\n---\nresult: loss\n"),
    ("YAML", gzip.compress(b"- win\n- loss\n" * 10_000)),
    ("XML", '<?xml version="1.0"?>\n<rows>\n<row x="1"/>\n</rows>'),
    ("XML", "<rows>\n<row>win</row>\n</rows>".encode("utf-16")),
    ("HTML", "<!DOCTYPE html>\n<html></html>"),
    ("HTML", "<table>\n<tr><td>win</td></tr></table>"),
    ("SQL dump", dump_sqlite()),
    ("SQL dump", "--\n-- PostgreSQL database dump\n--\n\nSET statement_timeout = 0;\n"),
    ("SQL dump", "/*!40101 SET NAMES utf8 */;\nDROP TABLE IF EXISTS `t`;\n"),
    ("SQL dump", "insert into t values (1);\ninsert into t values (0);\n"),
    ("TOML", '[run]\nresult = "win"\n'),
    ("Python or JavaScript", "{'result': 'win'}\n{'result': 'loss'}\n"),
    ("Git LFS", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"),
    *((name, encode_image(name)) for name in ("PDF", "PNG", "JPEG", "GIF", "TIFF", "BMP")),
    *(("pickle", pickle.dumps(["win", "loss"], protocol)) for protocol in (0, 2, 5)),
    ("NumPy", capture_bytes(lambda stream: np.save(stream, [1, 0]))),
    ("ZIP", capture_bytes(lambda stream: write_zip(stream, "a.csv"))),
    ("Word", capture_bytes(lambda stream: write_zip(stream, "word/document.xml"))),
    ("tar", capture_bytes(write_tar)),
]


@pytest.mark.parametrize(
    ("name", "content"), UNSUPPORTED_CASES, ids=[name for name, _ in UNSUPPORTED_CASES]
)
def test_unsupported_format_is_named(tally_content, name, content):
    with pytest.raises(InputError, match=rf"data\.csv is .*{name}.*not a supported format"):
        tally_content(content)


@pytest.mark.parametrize(
    "content",
    [
        "error: timeout\nerror: refused\nerror: timeout\n",
        "Status: final\nerror: timeout\nok\n",
        "<unk>\nword\n</s>\n<pad>\nword\n",
        "<b>Name</b>,x\na,1\nb,0\n",
        "<50\n<50\n>50\n",
        "[2026-03-01]\n[2026-03-01]\n[2026-03-02]\n",
        "[0-10)\n[0-10)\n[10-20)\n",
        "[deleted]\n[deleted]\n[removed]\n",
        "BMW\nBMW\nORCA\n",
        "ORC\nORC\nELF\n",
        "create table\ncreate table\ninsert\n",
    ],
)
def test_labels_that_resemble_a_format_are_counted(tally_content, content):
    assert tally_content(content, outcome=1).counts.sum() >= 2
