"""Tables as pandas, Google Analytics and database clients write them."""

import duckdb
import pandas as pd
import polars as pl
import pytest

from tallybayes import tally
from tallybayes.errors import InputError

FRAME = pd.DataFrame({"variant": list("aabb"), "dev": list("xyxy"), "s": [1, 2, 3, 4], "n": 10})


@pytest.mark.parametrize(("method", "name"), [("to_csv", "a.csv"), ("to_excel", "a.xlsx")])
def test_index_name_below_column_levels_is_a_column(tmp_path, method, name):
    summary = FRAME.groupby("variant").agg({"s": ["sum", "count"], "n": ["sum"]})
    getattr(summary, method)(tmp_path / name)
    result = tally(tmp_path / name, successes="s sum", trials="n sum", by="variant")
    assert result.counts.tolist() == [[3, 17], [7, 13]]


def test_printed_frame_with_single_spaces_in_header(tally_content):
    result = tally_content(FRAME.to_string(), successes="s", trials="n")
    assert result.counts.tolist() == [[10, 30]]


def test_empty_stacked_table_does_not_take_rows_of_next_table(tally_content, get_cell_counts):
    content = "# Events\nEvent name,Event count\n\n# Pages\nPage,Views\nhome,5\ncart,2\n"
    with pytest.raises(InputError, match="empty"):
        tally_content(content, outcome="Event name", weight="Event count")
    result = tally_content(content, outcome="Page", weight="Views")
    assert get_cell_counts(result) == {"home": 5, "cart": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (str(duckdb.sql("select 'win' as r")), "box characters"),
        (str(pl.DataFrame({"r": ["win"]})), "box characters"),
        (" g │  r\n───┼─────\n a │ win\n", "box characters"),
        ("-[ RECORD 1 ]\nr | win\n", "expanded output"),
        ("TAP version 13\nok 1 a\nnot ok 2 b\n", "TAP"),
        ("COPY public.t (g, r) FROM stdin;\na\twin\n\\.\n", "SQL dump"),
    ],
    ids=["DuckDB", "Polars", "psql", "psql expanded", "TAP", "COPY"],
)
def test_tool_output_is_rejected_by_name(tally_content, content, message):
    with pytest.raises(InputError, match=message):
        tally_content(content)


@pytest.mark.parametrize(
    "content",
    [
        "db=# select r, g from t;\n r | g\n---+---\n win | a\n loss | b\n(2 rows)\n\ndb=# \n",
        " r\n-----\n win\n loss\n(2 rows)\n\nTime: 0.512 ms\n",
        "R\n----\nwin\nloss\n\n2 rows selected.\n",
        "r    g\n---- --\nwin  a\nloss b\n\n(2 rows affected)\n\nCompletion time: 2024-01-01\n",
        "ResponseId,r\nResponse ID,How did it end?\nR_1,win\nR_2,loss\n",
    ],
    ids=["psql session", "psql timing", "SQL*Plus", "sqlcmd", "Qualtrics"],
)
def test_messages_and_descriptions_are_not_outcomes(tally_content, get_cell_counts, content):
    assert get_cell_counts(tally_content(content, outcome="r")) == {"win": 1, "loss": 1}
