"""Portable Game Notation."""

import pytest

from tallybayes.data.loading import load_sequence
from tallybayes.data.sources.files import pgn
from tallybayes.errors import InputError

GAMES = r"""% An escaped line.
[Event "Club \"A\""]
[Date "2026.03.02"]
[White "Müller, K."]
[Result "1-0"]

1. e4 { [%clk 0:03:00] a comment that quotes a tag:
[Result "0-1"] } e5 ; [Result "0-1"] {
2. Nf3 (2. f4 $1) 1-0

[Event "Club "A""][Date "2026.03.01"] [White "Li"]
[Result "1/2-1/2"]
; [Result "1-0"]
[ECO "B20"]
1. e4 c5 1/2-1/2
[Event "Forfeit"]
[Date "2026.03.03"]
[Result "0-1"]

[Event "Adjourned"]
[Date "????.??.??"]
[Result "*"]

1. d4 *
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
def test_each_game_is_one_row(tally_content, get_cell_counts, newline, encoding):
    result = tally_content(GAMES.replace("\n", newline).encode(encoding))
    assert get_cell_counts(result) == {"1-0": 1, "1/2-1/2": 1, "0-1": 1}
    assert "Left out 1 row with no outcome." in result.notes


def test_tags_are_columns_across_batches(tally_content, get_cell_counts, monkeypatch):
    monkeypatch.setattr(pgn, "_BATCH_GAME_COUNT", 1)
    result = tally_content(GAMES, outcome="White", where={"Event": 'Club "A"'})
    assert get_cell_counts(result) == {"Li": 1, "Müller, K.": 1}
    assert get_cell_counts(tally_content(GAMES, outcome="ECO")) == {"B20": 1}


def test_date_tag_orders_games(tmp_path):
    (path := tmp_path / "games.pgn").write_text(GAMES, encoding="utf-8")
    sequence = load_sequence(path, {"time": "Date"}).sequence
    assert [sequence.labels[code] for code in sequence.codes] == ["1/2-1/2", "1-0", "0-1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GAMES + '[Event "Tru', "line 25 has an incomplete"),
        (GAMES + "{ unclosed", "line 25 has an incomplete"),
        ("".join(f'[T{index} "x"]\n' for index in range(2001)), "2,000 tag names"),
    ],
    ids=["tag", "comment", "tag count"],
)
def test_invalid_pgn_is_rejected(tally_content, content, message):
    with pytest.raises(InputError, match=message):
        tally_content(content)
