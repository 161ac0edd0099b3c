import re
import shlex
import threading
from functools import partial
from html import unescape
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tallybayes as tb
from tallybayes.parameters import describe_parameters
from tallybayes.reporting.sections import SECTIONS

EXAMPLES = Path(__file__).parents[2] / "examples"
GAMES = {"outcome": "result", "time": "date"}
LEAGUE = {"successes": "hits", "trials": "at_bats"}
MODELS = {"outcome": "passed", "by": "model"}


pytestmark = pytest.mark.usefixtures("disable_figures")


def extract_rerun_command(page):
    return unescape(re.search("<pre><code>(.*)</code>", page)[1])


@pytest.mark.parametrize(
    ("name", "options", "verbs"),
    [
        ("games.csv", GAMES, "estimate changes track streaks"),
        ("games.csv", {"outcome": "result"}, "estimate"),
        ("games.csv", GAMES | {"by": "side"}, "compare estimate changes track streaks"),
        ("league.csv", LEAGUE | {"by": "player"}, "rank estimate"),
        ("league.csv", LEAGUE, "rank estimate"),
        ("league.csv", LEAGUE | {"cluster": "player"}, "estimate"),
        ("models.csv", MODELS | {"pair": "item"}, "compare estimate"),
        ("die.csv", {}, "fair estimate"),
    ],
)
def test_report_selects_applicable_sections(name, options, verbs):
    page = tb.report(EXAMPLES / name, **options)
    assert list(page.results) == verbs.split()
    section_ids = ["answer", *["scorecard"] * ("compare" in verbs), *verbs.split(), "method"]
    assert re.findall('<section id="(.*?)"', page) == section_ids
    main = verbs.split()[0]
    standalone_result = getattr(tb, main)(EXAMPLES / name, **options)
    assert_frame_equal(page.results[main].table, standalone_result.table, rel_tol=1e-12)


def test_unobserved_face_appears_in_every_section():
    page = tb.report([1, 2, 4, 5, 6] * 30, include="changes,track,forecast")
    assert repr(page).startswith("Biased")
    for result in page.results.values():
        assert "3" in result.table["category"]


def test_forecast_uses_last_segment():
    days = pl.DataFrame({"day": range(40), "won": [80, 81] * 10 + [20, 21] * 10, "games": 100})
    page = tb.report(days, successes="won", trials="games", time="day", future=100)
    assert page.results["forecast"].table.select("successes", "trials").row(0) == (410, 2000)
    assert "changed" in repr(page).splitlines()[0]


def test_stratified_report_pools_estimate():
    table = {
        "arm": list("ABAB"),
        "site": list("xxyy"),
        "s": [9, 90, 10, 1],
        "n": [10, 100, 100, 10],
    }
    page = tb.report(table, successes="s", trials="n", by="arm", strata="site")
    assert page.results["estimate"].table["trials"].to_list() == [220]


@pytest.mark.parametrize(
    ("data", "conclusion"), [("0/3", "prior matters."), ("300/1000", "little")]
)
def test_report_states_prior_sensitivity(data, conclusion):
    s, n = map(int, data.split("/"))
    means = np.array([(s + a) / (n + 2 * a) for a in (0.5, 1, 2)])
    expected = 100 * np.abs(means - means[1]).max()
    match = re.search(r"moves by up to ([\d.]+) percentage points[^<]*", tb.report(data))
    assert float(match[1]) == float(f"{expected:.2g}")
    assert conclusion in match[0]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("A=20/400 B=33/400", {"margin": 0.01, "prior": tb.Beta(0.5, 3), "level": 0.9}),
        ("red=3,green=5,blue=1", {"title": "-It's mine-"}),
        ("A=20/400 B=33/400", {"split": {"A": 1, "B": 1}, "final": True, "lower_is_better": True}),
        ("a=3,9,20 b=8,9,11", {"scores": True, "correction": "none", "cluster": False}),
        ("315,108,101,32", {"expected": [9, 3, 3, 1]}),
        (EXAMPLES / "games.csv", GAMES | {"where": {"side": ["first"]}, "success": "loss"}),
    ],
)
def test_rerun_command_reproduces_page(data, options, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = tb.report(data, **options)
    assert cli(*shlex.split(extract_rerun_command(page))[1:])[0] == 0
    assert Path("report.html").read_text("utf-8") == page


def test_frame_input_gives_python_rerun_call():
    page = tb.report(pl.DataFrame({"x": [1, 0, 1]}), outcome="x")
    assert extract_rerun_command(page).startswith("tallybayes.report(data, outcome='x')")


def test_url_is_requested_once_and_token_is_redacted():
    request_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            request_paths.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=EXAMPLES)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        page = tb.report(f"http://127.0.0.1:{server.server_port}/games.csv?key=secret", **GAMES)
        server.shutdown()
    assert request_paths == ["/games.csv?key=secret"]
    assert "secret" not in page


def test_report_lists_dropped_rows():
    assert "Left out 1 row" in tb.report([1, 0, None, 1])
    assert "No row was left out" in tb.report([1, 0, 1])


def test_invalid_section_option_raises():
    with pytest.raises(tb.InputError, match="baseline"):
        tb.report("A=1/2 B=2/3", baseline="C")


def test_command_saves_or_prints_page(cli, tmp_path):
    assert cli("report", "3/4")[1] == tb.report("3/4")
    data = tmp_path / "data.html"
    data.write_text("result\nwin\nloss\n")
    for target, message in (data, "is an input"), (tmp_path / "page.csv", ".html"):
        status, _, stderr = cli("report", data, "--output", target)
        assert status == 2
        assert message in stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["result\nwin\nloss\n"]


def test_label_text_is_not_mistaken_for_dropped_rows():
    assert "No row was left out." in tb.report(["kept", "left out"] * 20)


def test_inferred_total_columns_give_rank_section():
    table = pl.DataFrame({"successes": range(10, 30, 2), "trials": 50})
    explicit = tb.report(table, successes="successes", trials="trials")
    assert list(tb.report(table).results) == list(explicit.results)
    assert "rank" in explicit.results


def test_options_are_declared_as_in_the_verbs():
    verb_specs = [spec for name in SECTIONS for spec in describe_parameters(getattr(tb, name))]
    for spec in describe_parameters(tb.report):
        if spec.name not in ("title", "include", "future"):
            assert spec in verb_specs


def test_option_that_no_section_takes_raises():
    with pytest.raises(tb.InputError, match="pair is an option of compare"):
        tb.report(EXAMPLES / "models.csv", outcome="passed", pair="item")


def test_include_adds_sections_in_row_order():
    page = tb.report(EXAMPLES / "die.csv", include=["changes", "track"])
    assert list(page.results) == ["fair", "estimate", "changes", "track"]
    assert "Did it change, in the order of the rows?" in page
    with pytest.raises(tb.InputError, match="include"):
        tb.report("3/4", include="plan")


@pytest.mark.parametrize(
    ("data", "options"),
    [("A=20/400 B=53/400", {}), ("3/10", {"future": 5}), (EXAMPLES / "die.csv", {})],
)
def test_each_sentence_appears_once(data, options):
    page = tb.report(data, **options)
    for result in page.results.values():
        for sentence in result.build_summary().sentences:
            assert unescape(page).count(sentence) == 1


def test_findings_omit_undecided_of_unrequested_sections():
    days = pl.DataFrame(
        {"day": [*range(20)] * 2, "arm": ["A"] * 20 + ["B"] * 20, "s": [10] * 20 + [20] * 20}
    ).with_columns(n=100)
    page = tb.report(days, successes="s", trials="n", by="arm", time="day")
    assert page.results["changes"].list_findings() == {"undecided"}
    assert page.list_findings() == {"different", "better"}
    assert "undecided" in tb.report("A=20/400 B=21/400").list_findings()
