"""Delimited text: dialect variants, invalid content and block boundaries."""

import gzip
import random

import pytest

from tallybayes.data.loading import load_sequence
from tallybayes.data.sources.files import csv
from tallybayes.errors import InputError

BASE_CSV = "name,hits,tries\nAnn,3,1200\nBob,5,7\nCy,0,4\n"
TOTALS_OPTIONS = {"successes": "hits", "trials": "tries", "by": "name"}
EXPECTED_COUNTS = [[3, 1197], [5, 2], [0, 4]]

EQUIVALENT_VARIANTS = {
    "crlf": BASE_CSV.replace("\n", "\r\n"),
    "cr": BASE_CSV.replace("\n", "\r"),
    "mixed line ends": BASE_CSV.replace("7\n", "7\r"),
    "bom": "\ufeff" + BASE_CSV,
    "no last line end": BASE_CSV.rstrip(),
    "semicolons": BASE_CSV.replace(",", ";"),
    "tabs": BASE_CSV.replace(",", "\t"),
    "pipes": BASE_CSV.replace(",", "|"),
    "spaces": BASE_CSV.replace(",", " "),
    "aligned": "  name hits tries\n   Ann    3  1200\n   Bob    5     7\n    Cy    0     4\n",
    "printed by R": '"name" "hits" "tries"\n"1" "Ann" 3 1200\n"2" "Bob" 5 7\n"3" "Cy" 0 4\n',
    "markdown": "| name | hits | tries |\n|---|--:|--:|\n| Ann | 3 | 1200 |\n| Bob | 5 | 7 |\n"
    "| Cy | 0 | 4 |\n",
    "padded": BASE_CSV.replace(",", " , "),
    "padded quotes": BASE_CSV.replace("1200", ' "1,200" '),
    "thousands": BASE_CSV.replace("1200", '"1,200"'),
    "thousands with a space": BASE_CSV.replace("1200", "1\u202f200"),
    "point zero": BASE_CSV.replace("5", "5.0"),
    "exponent": BASE_CSV.replace("1200", "1.2E+03"),
    "full width": BASE_CSV.replace("5", "５"),
    "capitals": BASE_CSV.replace("name,hits", " NAME ,Hits"),
    "title": "Hits and tries, by name\n\n" + BASE_CSV,
    "padded title": "Season 1,,\nMade:,today,\n,,\n" + BASE_CSV,
    "sep line": "sep=;\n" + BASE_CSV.replace(",", ";"),
    "comments": "# one, two\n#three\n"
    + BASE_CSV.replace("Bob", "# a, b\n# padded,,\nBob")
    + "# end",
    "header as a comment": "# " + BASE_CSV,
    "blank rows": BASE_CSV.replace("Bob", "\n,,\n  \nBob") + "\n\n",
    "trailing separators": BASE_CSV.replace("\n", ",\n"),
    "trailing separators below the header": BASE_CSV.replace("\n", ",\n").replace("s,\n", "s\n"),
    "units row": BASE_CSV.replace("Ann", ",-,-\nAnn"),
    "header repeated": BASE_CSV.replace("Bob", "name,hits,tries\nBob"),
    "labelled total": BASE_CSV + "Total,8,1211\n",
    "unlabelled total": BASE_CSV + ",8,1211\n",
    "total with a gap above": BASE_CSV + "Di,,9\nTotal,8,1220\n",
    "footnote": BASE_CSV + "\nSource: the club",
    "footnote with no gap": BASE_CSV + "Source: the club\n",
    "printed by psql": BASE_CSV.replace(",", " | ").replace("Ann", "-----+---+---\nAnn")
    + "(3 rows)\n",
    "aligned with tabs": "name\t\thits\ttries\nAnn\t\t3\t1200\nBob\t5\t7\nCy\t\t0\t4\n",
    "aligned with gaps": "name  hits  tries\r\nAnn   3     1200\r\nBob   5  7\r\nCy  0  4\r\n",
    "tabs and stray quotes": 'say\tname\thits\ttries\n"a\tAnn\t3\t1200\n'
    'b\t"Bob"\t5\t7\nc"\tCy\t0\t4\n',
    "padding on one row": "name,hits,tries,note\nAnn,3,1200,\nBob,5,7,,,,,,,\nCy,0,4,x\n",
    "stray quotes": 'name,note,hits,tries\nAnn,5" tall,3,1200\nBob,6" tall,5,7\nCy,,0,4\n',
    "line break in quotes": 'name,note,hits,tries\nAnn,"a\n# b",3,1200\nBob,,5,7\nCy,,0,4\n',
    "numbered by #": "#,name,hits,tries\n1,Ann,3,1200\n2,Bob,5,7\n3,Cy,0,4\n",
    "code fence": f"```csv\n{BASE_CSV}```\n",
    "utf-16": BASE_CSV.replace(",", "\t").encode("utf-16"),
    "utf-16 with no bom": BASE_CSV.encode("utf-16-le"),
    "gzip": gzip.compress(BASE_CSV.encode()),
}


@pytest.mark.parametrize("variant", EQUIVALENT_VARIANTS)
def test_dialect_variants_give_equal_counts(tally_content, variant):
    result = tally_content(EQUIVALENT_VARIANTS[variant], **TOTALS_OPTIONS)
    assert result.groups.to_series().to_list() == ["Ann", "Bob", "Cy"]
    assert result.counts.tolist() == EXPECTED_COUNTS


INVALID_VARIANTS = {
    "negative": (BASE_CSV.replace("5", "-5"), "data.csv, row 3: 'hits' is '-5'.*negative"),
    "fraction": (BASE_CSV.replace("5", "2.5"), "row 3: 'hits' is '2.5'.*whole number"),
    "point or thousands": (BASE_CSV.replace("1200", "1.200"), "row 2.*write 1200"),
    "word": (BASE_CSV.replace("5", "five"), "row 3: 'hits' is 'five'.*not a number"),
    "too many successes": (BASE_CSV.replace("5", "9"), "row 3: there are 9 successes in 7 trials"),
    "too many fields": (BASE_CSV.replace("1200", "1,200"), "row 2 has 4 fields.*quotes"),
    "too many fields, the last empty": (
        "name,hits,tries,note\nAnn,0,1,200,\nBob,5,7,\n",
        "row 2 has 5 fields",
    ),
    "a gap in aligned columns": ("name hits tries\nAnn 3 9\nBob   7\nCy 0 4\n", "row 3 has 2 f"),
    "truncated quoted field": (BASE_CSV + '"Di', "row 5, a quote is not closed"),
    "truncated gzip": (gzip.compress(BASE_CSV.encode())[:-9], "Cannot read .*data.csv.*truncated"),
    "misspelled column": (
        BASE_CSV.replace("tries", "trys"),
        "no column 'tries' in .*Did you mean 'trys'",
    ),
    "duplicate column": ("name,hits,tries,hits\nAnn,1,2,2\n", "Columns 2 and 4 .* named 'hits'"),
    "empty": ("", "data.csv is empty"),
    "comments only": ("# nothing\n", "data.csv is empty"),
    "header only": ("name,hits,tries\n", "no usable rows in .*data.csv"),
    "no counts": ("name,hits,tries\nAnn,,\n", "no usable rows.*1 row with no count"),
    "web page": ("<!DOCTYPE html><html></html>", "web page"),
    "binary": (bytes(range(256)) * 9, "data.csv"),
}


@pytest.mark.parametrize("variant", INVALID_VARIANTS)
def test_invalid_content_raises_specific_error(tally_content, variant):
    content, message = INVALID_VARIANTS[variant]
    with pytest.raises(InputError, match=message):
        tally_content(content, **TOTALS_OPTIONS)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("blood\n" + "AB\n" * 6 + "O\nA", {"AB": 6, "O": 1, "A": 1}),
        ("blood,note\nAB,x\nO,y\nA", {"AB": 1, "O": 1, "A": 1}),
    ],
)
def test_last_line_needs_no_terminator(tally_content, get_cell_counts, content, expected):
    assert get_cell_counts(tally_content(content, outcome="blood")) == expected


@pytest.mark.parametrize(
    ("content", "outcome", "expected"),
    [
        ("#general,1\n#random,0\n#general,1\n#dev,1\nalice,0\nbob,1\n", 2, [4, 2]),
        ("#general,1\n#random,0\n#dev,1\n", 2, [2, 1]),
        ("# a note\n#dev,1\nalice,0\nbob,1\n", 2, [2, 1]),
        ("#channel,ok\n#dev,1\nalice,0\nbob,1\n", 2, [2, 1]),
        ("prompt,passed\nhi,1\n# Task,0\n## Step,0\nbye,1\n", "passed", [2, 2]),
        ("prompt,passed\n# Task,0\n# a comment\nbye,1\n# one, two, three\n", "passed", [1, 1]),
        ('prompt\tpassed\n# Task\t0\n# a 5" nail\nbye\t1\n', "passed", [1, 1]),
        ('prompt,passed\n# a 5" nail\nhi,0\n# a 6" nail\nbye,1\n', "passed", [1, 1]),
        ("# exported, today\nprompt,passed\nhi,1\nbye,0\n", 2, [1, 1]),
    ],
)
def test_hash_line_with_table_shape_is_data(tally_content, content, outcome, expected):
    assert tally_content(content, outcome=outcome).counts.tolist() == [expected]


def test_grand_total_with_trailing_label_is_dropped(tally_content):
    content = (
        "# ------\n# Free form 1\n# ------\n\nDevice,Sessions,Conversions\n"
        ",1000,40,Grand total\ndesktop,600,30\nmobile,400,10\n"
    )
    result = tally_content(content, successes="Conversions", trials="Sessions")
    assert result.counts.tolist() == [[40, 960]]


@pytest.mark.parametrize("seed", range(12))
def test_irregular_rows_are_counted_without_block_fallback(tally_content, monkeypatch, seed):
    generator = random.Random(seed)
    monkeypatch.setattr(csv, "BLOCK_BYTES", generator.choice([64, 300, 1 << 20]))
    monkeypatch.delattr(csv.CsvSource, "_parse_block_with_csv")
    templates = ["a,{},x", "#b,{},x", '"c,\n# d",{},x', "e,{}", "f,{},x,,,,,", "g---h,{},x"]
    templates = templates if seed % 2 else ["1,{},x", "2,{},x,,,,,"]  # These allow a projection.
    lines, expected = ["side,result,note", "a,win,x"], {"win": 1, "loss": 0}
    for _ in range(150):
        outcome = generator.choice(["win", "loss"])
        expected[outcome] += 1
        lines.append(generator.choice(templates).format(outcome))
        if generator.random() < 0.1:
            lines.append(generator.choice(["# comment", "", "# a,b,c,d", ",,", lines[0]]))
    result = tally_content(generator.choice(["\n", "\r\n"]).join(lines), outcome="result")
    assert result.counts.tolist() == [list(expected.values())]


@pytest.mark.parametrize("block_bytes", [24, 37, 64])
def test_blocks_end_at_row_boundaries(tally_content, tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(csv, "BLOCK_BYTES", block_bytes)
    rows = [f'{i % 3},"a\n""b""",{"win" if i % 4 else "loss"}\n' for i in range(40)]
    content = "side,note,result\n" + "".join(rows)
    assert tally_content(content, outcome="result").counts.tolist() == [[30, 10]]
    sequence = load_sequence(tmp_path / "data.csv", {"outcome": "result"}, every=8).sequence
    assert sequence.counts.tolist() == [[6, 2]] * 5
    with pytest.raises(InputError, match="row 42 has 4 fields"):
        tally_content(content + "1,a,win,x\n", outcome="result")


def test_first_cell_is_not_a_compression_signature(tally_content):
    assert tally_content("term,ok\nx^2,1\ny,0\n", outcome="ok").counts.tolist() == [[1, 1]]
