import io
import json
import os

import polars as pl
import pytest

from tallybayes import output


def render_csv(table):
    stream = io.BytesIO()
    output.write_csv(table, stream)
    return stream.getvalue().decode()


def test_write_csv_escapes_formulas_and_control_characters_and_omits_nan(sample_table):
    assert render_csv(sample_table).splitlines() == [
        "'=name,day,mean",
        f"'=1+2,2024-01-31,{1 / 3}",
        "'@x,2024-01-31,",
        "-1,2024-01-31,-0.5",
        r"\x1b[31m\x9b,2024-01-31,inf",
    ]


def test_write_csv_escapes_categorical_and_enum_labels():
    for dtype in pl.Categorical, pl.Enum(["=1"]):
        assert render_csv(pl.DataFrame({"x": pl.Series(["=1"], dtype=dtype)})) == "x\n'=1\n"


def test_write_csv_writes_one_header_for_any_batch_count():
    table = pl.select(step=pl.int_range(450_000))
    assert pl.read_csv(render_csv(table).encode()).equals(table)
    assert render_csv(table.clear()) == "step\n"


def test_write_csv_propagates_broken_pipe_error(sample_table):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb", buffering=0) as stream, pytest.raises(BrokenPipeError):
        output.write_csv(sample_table, stream)


def test_json_writes_nan_as_null_and_escapes_control_characters(sample_table):
    text = output.serialize_table_to_json(sample_table)
    assert text.isprintable()
    assert [row["=name"] for row in json.loads(text)] == sample_table["=name"].to_list()
    assert json.loads(text)[1]["mean"] is None
