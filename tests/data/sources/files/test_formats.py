"""Format selection through `FILE_FORMATS`, and Parquet."""

import gzip
import io

import polars as pl
import pytest

from tallybayes import tally
from tallybayes.data.sources.base import PolarsSource
from tallybayes.data.sources.files import formats
from tallybayes.errors import InputError


def test_truncated_parquet_error_names_file(tally_content):
    stream = io.BytesIO()
    pl.DataFrame({"x": [1, 0]}).write_parquet(stream)
    with pytest.raises(InputError, match="truncated") as caught:
        tally_content(stream.getvalue()[:-20], "batch", outcome="x")
    assert "batch" in str(caught.value)


@pytest.mark.parametrize(
    "extension",
    ["gz", "CSV", *(name for entry in formats.FILE_FORMATS for name in entry.extensions)],
)
def test_list_with_known_extension_is_treated_as_paths(extension):
    with pytest.raises(InputError, match="There is no file"):
        tally([f"missing.{extension}"])


def test_list_with_unknown_extension_is_treated_as_labels():
    assert tally(["a.com", "b.org", "a.com"]).counts.tolist() == [[2, 1]]


def test_option_of_another_format_is_rejected(tally_content):
    with pytest.raises(InputError, match=r"sheet applies to workbook files.* is CSV") as caught:
        tally_content("x\n1\n0\n", sheet="games")
    assert caught.value.parameter == "sheet"


def test_registered_text_format_receives_decompressed_utf8(tally_content, monkeypatch):
    def open_word_list(file, read_options, exit_stack):
        return PolarsSource(pl.DataFrame({"x": file.path.read_text().split()[1:]}), file.name)

    word_list = formats.FileFormat(
        name="word list",
        extensions=("words",),
        is_text=True,
        matches=lambda file: file.read_prefix(5) == b"WORDS",
        open_source=open_word_list,
    )
    monkeypatch.setattr(formats, "FILE_FORMATS", (word_list, *formats.FILE_FORMATS))
    result = tally_content(gzip.compress("WORDS win loss win".encode("utf-16")))
    assert result.counts.tolist() == [[2, 1]]
    assert [path.name for path in result.source_paths] == ["data.csv"]
