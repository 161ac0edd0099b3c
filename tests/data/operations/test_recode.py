"""Recoding of the categories of existing counts."""

from tallybayes import tally


def test_recoding_replaces_only_category_note(tally_content):
    content = "結果\n" + "勝ちました\n負けました\n引き分けでした\n" * 20
    original = tally_content(content.encode("cp932"))
    (category_note,) = (note for note in original.notes if "3 categories" in note)
    (encoding_note,) = (note for note in original.notes if "cp932" in note.lower())
    recoded = tally(original, success="勝ちました")
    assert recoded.counts.tolist() == [[20, 40]]
    assert encoding_note in recoded.notes
    assert category_note not in recoded.notes
