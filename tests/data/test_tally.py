"""The public `Tally` class."""

import polars as pl
import pytest

from tallybayes import InputError, tally


def test_save_rejects_source_path(tally_content, tmp_path):
    with pytest.raises(InputError, match="is an input"):
        tally_content("x\n1\n").save(tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "x\n1\n"


def test_reprs_escape_control_characters_and_html():
    result = tally(["\x1b[31m<b>", "a"])
    assert "\x1b" not in repr(result)
    assert "<b>" not in result._repr_html_()


def test_files_with_differently_named_outcomes_are_rejected(tmp_path):
    paths = [tmp_path / f"{name}.csv" for name in ("clicked", "bought")]
    for path in paths:
        path.write_text(f"{path.stem}\nyes\nno\nyes\n")
    with pytest.raises(InputError, match=r"'clicked' in .*clicked.csv, but 'bought' in"):
        tally(paths)
    assert tally(paths, outcome="1").counts.tolist() == [[4, 2]]


def test_enum_groups_keep_their_order():
    arms = pl.Series(["new", "old", None], dtype=pl.Enum(["old", "new"]))
    result = tally(pl.DataFrame({"arm": arms, "ok": [1, 0, 1]}), by="arm")
    assert result.groups["arm"].to_list() == ["old", "new", None]
