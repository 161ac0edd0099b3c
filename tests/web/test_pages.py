"""Suggestions, menus, messages and the prior panel, without a server."""

import io
import re
import shlex
import sqlite3
import zipfile
from contextlib import closing
from html import unescape
from pathlib import Path
from urllib.parse import urlencode

import duckdb
import pytest
import xlsxwriter
from starlette.datastructures import QueryParams

import tallybayes as tb
from tallybayes.data.sources.files import csv
from tallybayes.registry import VERBS, VERBS_BY_NAME
from tallybayes.web.inputs import PageInput, has_data_parameter
from tallybayes.web.messages import replace_option_names
from tallybayes.web.pages import render_verb_page
from tallybayes.web.prior_plot import build_prior_plot
from tallybayes.web.suggestions import suggest_question
from tallybayes.web.uploads import UploadStore

EXAMPLES = Path(__file__).parents[2] / "examples"
GAMES = "home,away,winner\n" + "a,b,a\nb,c,c\nc,a,a\n" * 3
PREDICTIONS = "label,prediction\n" + "cat,cat\ndog,cat\ndog,dog\n" * 3
OUTCOMES = "layout,won\n" + "x,1\ny,0\nx,0\ny,1\ny,1\n" * 4
JUNIT = '<testsuite><testcase name="a"/><testcase name="b"><failure/></testcase></testsuite>'


class UploadedFiles:
    """An upload of `files`, a mapping from name to content, and the pages on it."""

    def __init__(self, directory, files):
        self.store = UploadStore(directory)
        streams = [
            (name, io.BytesIO(content.encode() if isinstance(content, str) else content))
            for name, content in files.items()
        ]
        self.token = self.store.add_upload(streams)

    def build_query(self, **options):
        items = {"input": "file", "upload": self.token, **options}
        return QueryParams(urlencode(items, doseq=True))

    def get_suggestion(self):
        query = self.build_query()
        return suggest_question(PageInput.from_query(query, self.store), query)

    def render_page(self, verb_name, **options):
        return render_verb_page(VERBS_BY_NAME[verb_name], self.build_query(**options), self.store)


def list_menu_entries(html, name):
    menu = re.search(rf'<select id="option-{name}".*?</select>', html, re.DOTALL)[0]
    return [unescape(value) for value in re.findall(r'<option value="([^"]+)"', menu)]


@pytest.mark.parametrize(
    ("content", "expected_verb", "expected_options"),
    [
        (OUTCOMES, "compare", {"outcome": "won", "by": "layout"}),
        (GAMES, "ratings", {}),
        (PREDICTIONS, "confusion", {}),
        (JUNIT, "estimate", {"outcome": "outcome"}),
        (
            "campaign,impressions,clicks\nA,1000,30\nB,1200,50\n",
            "compare",
            {"successes": "clicks", "trials": "impressions", "by": "campaign"},
        ),
        (
            "day,ill,tested\n2026-01-01,3,50\n2026-01-02,9,70\n",
            "changes",
            {"successes": "ill", "trials": "tested", "time": "day"},
        ),
        (
            "host,guest,host goals,guest goals\na,b,3,1\nb,c,0,2\nc,a,1,1\n",
            "ratings",
            {"players": ["host", "guest"], "points": ["host goals", "guest goals"]},
        ),
        (
            "party,votes\nRed,400\nBlue,380\n",
            "estimate",
            {"outcome": "party", "weight": ["votes"]},
        ),
        (
            "region,answer\n" + "N,Agree\nS,Disagree\nN,Neutral\nS,Agree\n" * 2,
            "compare",
            {"outcome": "answer", "by": "region"},
        ),
        (
            "plan,nps\n" + "free,3\npro,10\nfree,9\npro,7\n" * 2,
            "compare",
            {"outcome": "nps", "scores": "nps", "by": "plan"},
        ),
        (
            "book,stars_1,stars_2,stars_3\nx,1,5,9\ny,7,5,2\n",
            "compare",
            {"counts": ["stars_1", "stars_2", "stars_3"], "scores": "1,2,3", "by": "book"},
        ),
        ("roll\n3\n1\n6\n2\n5\n4\n6\n", "fair", {"outcome": "roll"}),
    ],
)
def test_suggestion_suits_the_columns(content, expected_verb, expected_options, tmp_path):
    upload = UploadedFiles(tmp_path, {"data.txt": content})
    assert upload.get_suggestion() == (expected_verb, expected_options)


def test_evaluation_log_suggests_its_scorer(tmp_path, real_data):
    content = (real_data / "inspect_popularity.eval").read_bytes()
    suggestion = UploadedFiles(tmp_path, {"run.eval": content}).get_suggestion()
    assert suggestion == ("estimate", {"outcome": "match"})


def test_command_and_call_give_the_answer_for_several_files(tmp_path, cli, monkeypatch):
    files = {"a[1].log": "ok\n1\n0\n1\n", "3,4": "ok\n0\n0\n1\n"}
    upload = UploadedFiles(tmp_path, files)
    assert upload.get_suggestion() == ("compare", {"outcome": "ok", "by": "file"})
    html = upload.render_page("compare", outcome="ok", by="file")
    monkeypatch.chdir(tmp_path / upload.token)
    command, call = map(unescape, re.findall("<code>(.*?)</code>", html))
    result = eval(call, {"tallybayes": tb})
    assert result.build_summary().headline in unescape(html)
    assert cli(*shlex.split(command)[1:])[1] == result.to_text() + "\n"


def test_menus_offer_columns_labels_and_conditions(tmp_path):
    upload = UploadedFiles(tmp_path, {"data.csv": OUTCOMES})
    html = upload.render_page("report", outcome="won", by="layout")
    column_options = "outcome by sample_weight successes funnel strata pair within players"
    for name in [*column_options.split(), "points", "wins", "actual", "predicted"]:
        assert list_menu_entries(html, name) == ["layout", "won"]
    for name in "cluster", "weight":
        assert list_menu_entries(html, name) == ["layout", "won", "(none)"]
    assert list_menu_entries(html, "success") == list_menu_entries(html, "failure") == ["0", "1"]
    assert list_menu_entries(html, "baseline") == ["x", "y"]
    assert list_menu_entries(html, "where") == ["layout=x", "layout=y", "won=0", "won=1"]
    assert list_menu_entries(html, "scores") == ["true", "nps"]
    assert "any" in list_menu_entries(html, "reduce")


def test_sheet_menu_lists_the_sheets(tmp_path):
    with xlsxwriter.Workbook(content := io.BytesIO()) as workbook:
        workbook.add_worksheet("notes").write_column(0, 0, ["author", "me"])
        workbook.add_worksheet("log").write_column(0, 0, ["won", 1, 0, 1])
    upload = UploadedFiles(tmp_path, {"book.xlsx": content.getvalue()})
    assert upload.get_suggestion() == ("estimate", {"sheet": "log", "outcome": "won"})
    assert list_menu_entries(upload.render_page("tally"), "sheet") == ["notes", "log"]


@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect], ids=["sqlite", "duckdb"])
def test_uploaded_database_offers_its_tables_and_reads_no_other_file(connect, tmp_path):
    outside_path, path = tmp_path / "outside.csv", tmp_path / "shop.db"
    outside_path.write_text("word\nconfidential\n")
    view_source = f"read_csv('{outside_path}')" if connect is duckdb.connect else "visits"
    with closing(connect(path)) as connection:
        connection.execute("CREATE TABLE visits AS SELECT 1 AS ok UNION ALL SELECT 0")
        connection.execute(f"CREATE VIEW linked AS SELECT * FROM {view_source}")
        connection.commit()
    upload = UploadedFiles(tmp_path, {"shop.db": path.read_bytes()})
    html = upload.render_page("tally", table="visits")
    assert list_menu_entries(html, "table") == ["visits", "linked"]
    assert "Counted 2 trials" in html
    query = f"SELECT * FROM '{outside_path}'"
    for options in {"table": "linked"}, {"table": outside_path}, {"query": query}:
        html = upload.render_page("tally", **options)
        assert "confidential" not in html
        assert str(tmp_path / upload.token) not in html


def test_file_name_and_archive_reach_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("outside.csv").write_text("word\nconfidential\n")
    upload = UploadedFiles(tmp_path, {"a=outside.csv": "ok\n1\n0\n"})
    assert "Counted 2 trials" in upload.render_page("tally")
    (tmp_path / upload.token / "a=outside.csv").unlink()
    assert "Drop the file again" in upload.render_page("tally")
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("../outside.csv", "ok\n1\n")
    upload = UploadedFiles(tmp_path, {"a.zip": content.getvalue()})
    assert "confidential" not in upload.render_page("tally")
    assert Path("outside.csv").read_text() == "word\nconfidential\n"


@pytest.mark.parametrize("verb", [*filter(has_data_parameter, VERBS)], ids=lambda verb: verb.name)
def test_upload_is_counted_again_only_when_data_option_changes(verb, tmp_path, monkeypatch):
    content = {"ratings": GAMES, "confusion": PREDICTIONS}.get(verb.name, OUTCOMES)
    options = {"outcome": "won", "by": "layout"} if content is OUTCOMES else {}
    upload, opened_sources = UploadedFiles(tmp_path, {"data.csv": content}), []
    initialize = csv.CsvSource.__init__
    monkeypatch.setattr(
        csv.CsvSource, "__init__", lambda *args: opened_sources.append(initialize(*args))
    )

    def count_reads(**other_options):
        opened_sources.clear()
        assert 'id="headline"' in upload.render_page(verb.name, **options, **other_options)
        return len(opened_sources)

    assert count_reads() > 0
    assert count_reads(level=0.9, prior=2, margin="1%", threshold="50%") == 0
    assert count_reads(case="keep") > 0


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Or give cluster=False (--no-cluster).", "Or give “Cluster: (none)”."),
        ('Give case="merge" (--case merge).', "Give “Case: merge”."),
        ("Give table (--table) or query (--query).", "Give “Table”."),
        ("The row's date_format is 'date_format'.", "The row's “Date format” is 'date_format'."),
    ],
)
def test_messages_name_fields(message, expected):
    assert replace_option_names(VERBS_BY_NAME["compare"], message) == expected


@pytest.mark.parametrize(
    ("verb_name", "data", "options", "expected_concentrations", "is_conjugate"),
    [
        ("estimate", "3/9", {}, [1, 1], True),
        ("estimate", "3,4,5", {"prior": [1, 2, 3]}, [1, 2, 3], True),
        ("estimate", "3,4,5,6", {"scores": True}, [0.25] * 4, False),
        ("compare", "a=3/9 b=4/9", {}, [0.5, 0.5], True),
        ("fair", "3,4,5", {"sides": 4}, [1] * 4, True),
        ("track", [1, 0, 1], {"half_life": 5}, [0.5, 0.5], True),
        ("rank", "a=3/9 b=4/9 c=1/9", {}, [1, 1], False),
        (
            "estimate",
            EXAMPLES / "models.csv",
            {"outcome": "passed", "cluster": "item"},
            [0.5, 0.5],
            False,
        ),
    ],
)
def test_prior_panel_shows_the_prior_that_the_verb_used(
    verb_name, data, options, expected_concentrations, is_conjugate
):
    plot = build_prior_plot(getattr(tb, verb_name)(data, **options))
    assert list(plot.concentrations.values()) == expected_concentrations
    assert ("posterior" in plot.curves) == is_conjugate
