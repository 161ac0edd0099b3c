"""Encoding detection and transcoding."""

import random

import pytest

from tallybayes.errors import InputError
from tallybayes.notes import NoteKind


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["Zoé Müller", "François", "São Paulo"]),
        ("cp932", ["先手の勝ち", "後手の勝ち", "引き分け"]),
        ("cp932", ["先", "後", "○", "●"]),
        ("cp1252", ["it’s", "£5 – €6"]),
        ("cp932", ["成功", "失敗"]),
        ("cp1252", ["Málaga", "Logroño"]),
        ("cp1252", ["£5", "£9"]),
        ("cp932", ["○", "●"]),
        ("cp949", ["성공", "실패"]),
        ("gbk", ["北京市", "上海市", "广东省"]),
        ("cp950", ["對照組", "實驗組", "台北"]),
        ("cp1254", ["Muğla", "Eskişehir", "Diyarbakır"]),
        ("utf-8", ["é", "e", "f"]),
    ],
)
def test_encoding_is_detected(tally_content, encoding, labels):
    result = tally_content("\n".join(["label", *labels * 50, ""]).encode(encoding), outcome="label")
    assert set(result.categories) == set(labels)


def test_encoding_is_detected_after_long_ascii_prefix(tally_content):
    content = "label\n" + "plain\n" * 50_000 + "très élevé, déjà\n".replace(",", "") * 3
    for encoding in "utf-8", "cp1252":
        assert (
            "très élevé déjà" in tally_content(content.encode(encoding), outcome="label").categories
        )


def test_explicit_encoding_is_used_and_validated(tally_content):
    assert tally_content("x\né\n".encode("cp850"), outcome="x", encoding="cp850").categories == (
        "é",
    )
    with pytest.raises(InputError, match="not UTF-8 text"):
        tally_content("x\né\n".encode("cp850"), outcome="x", encoding="utf-8")
    with pytest.raises(InputError, match="encoding is 'klingon'"):
        tally_content("x\na\n", encoding="klingon")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"])
@pytest.mark.parametrize(
    "labels",
    [["a", "b"], ["é", "e"], ["先手の勝ち", "後手の勝ち", "引き分け"], ["Победа", "Ничья"]],
)
def test_wide_encoding_is_detected(tally_content, get_cell_counts, encoding, labels):
    result = tally_content("\n".join(["label", *labels * 50, ""]).encode(encoding), outcome="label")
    assert get_cell_counts(result) == dict.fromkeys(labels, 50)
    (note,) = (note for note in result.typed_notes if note.kind is NoteKind.SOURCE)
    assert encoding[:6] in note.text


def test_utf16_declared_as_utf8_is_rejected(tally_content):
    with pytest.raises(InputError, match="Give encoding") as caught:
        tally_content("x\na\nb\n".encode("utf-16-le"), encoding="utf-8")
    assert caught.value.parameter == "encoding"


def test_cp932_is_detected_after_long_ascii_prefix(tally_content, get_cell_counts):
    content = "label\n" + "plain\n" * 200_000 + "○\n●\n○\n"
    result = tally_content(content.encode("cp932"), outcome="label")
    assert get_cell_counts(result) == {"plain": 200_000, "○": 2, "●": 1}


def test_non_utf8_text_beyond_detection_limit_is_rejected(tally_content, monkeypatch):
    monkeypatch.setattr("tallybayes.data.sources.files.encoding._DETECTION_BYTES", 100)
    content = "label\n" + "plain\n" * 100 + "é\n"
    assert tally_content(content, outcome="label").categories == ("plain", "é")
    with pytest.raises(InputError, match="Give encoding"):
        tally_content(content.encode("cp1252"), outcome="label")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_with_byte_order_mark_is_read(tally_content, get_cell_counts, encoding):
    generator = random.Random(0)
    for _ in range(40):
        labels = [chr(code) for code in generator.sample(range(0x4E00, 0x9FA0), 2)]
        content = "\r\n".join(["\ufeffr", *labels, ""]).encode(encoding)
        assert get_cell_counts(tally_content(content, outcome="r")) == dict.fromkeys(labels, 1)
