"""Each section equals its verb, called alone on the same source."""

import inspect
import io
import sqlite3
from contextlib import closing
from datetime import date, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tallybayes as tb

pytestmark = pytest.mark.usefixtures("disable_figures")

ARMS = {"outcome": "won", "by": "arm"}


def build_event_log(arm_count=2, rows_per_user=4, user_count=240):
    rng = np.random.default_rng(3)
    users = np.arange(user_count).repeat(rows_per_user)
    rates = rng.beta(1, 1, user_count)[users]
    days = [date(2026, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 40, len(users))]
    return pl.DataFrame(
        {
            "user_id": users,
            "arm": [f"arm {user % arm_count}" for user in users],
            "site": np.where(users < user_count / 2, "x", "y"),
            "day": days,
            "won": rng.random(len(users)) < rates,
            "error": rng.random(len(users)) < 0.2,
            "stars": rng.integers(1, 6, len(users)),
            "w": rng.uniform(0.5, 2, len(users)),
        }
    ).with_columns(bought=pl.col("won") & ~pl.col("error"))


def write_source(kind, frame, directory):
    if kind == "duckdb":
        frame.write_parquet(path := directory / "log.parquet")
        return duckdb.connect().read_parquet(str(path))
    if kind == "sqlite":
        with closing(sqlite3.connect(path := directory / "log.sqlite")) as connection, connection:
            connection.execute(f"create table log ({', '.join(frame.columns)})")
            rows = frame.cast({"day": pl.String}).rows()
            connection.executemany(f"insert into log values ({','.join('?' * frame.width)})", rows)
        return path
    frame.write_csv(path := directory / "log.csv")
    return path


def assert_sections_equal_verbs(data, options, verbs):
    page = tb.report(data, **options)
    assert list(page.results) == verbs.split()
    report_parameters = inspect.signature(tb.report).parameters
    for name, result in page.results.items():
        verb = getattr(tb, name)
        parameters = inspect.signature(verb).parameters
        keywords = {
            k: v for k, v in options.items() if k in parameters or k not in report_parameters
        }
        if "within" in options and "within" not in parameters:
            keywords["by"] = [options["within"], options["by"]]
        if name == "estimate" and ("strata" in options or "rank" in page.results):
            keywords["by"] = ()
        expected = verb(data, **keywords)
        assert_frame_equal(result.table, expected.table, rel_tol=1e-9)
        assert result.summary == expected.summary
    return page


@pytest.mark.parametrize("kind", ["csv", "sqlite", "duckdb"])
@pytest.mark.parametrize(
    ("options", "verbs"),
    [
        ({}, "compare estimate"),
        ({"cluster": "user_id", "final": True, "correction": "none"}, "compare estimate"),
        ({"cluster": False, "time": False, "horizon": 400}, "compare estimate"),
        ({"time": "day"}, "compare estimate"),
        ({"time": "day", "period": "week"}, "compare estimate"),
        ({"time": "day", "period": "week", "cluster": False}, "compare estimate changes track"),
        ({"strata": "site"}, "compare estimate"),
        ({"within": "site", "margin": 0.2, "threshold": 0.4}, "compare estimate"),
        ({"reduce": "pass@2", "split": "1:1"}, "compare estimate"),
        ({"outcome": ["won", "error"], "lower_is_better": "error"}, "compare estimate"),
        ({"outcome": ["won", "error"], "within": "site", "split": "1:1"}, "compare estimate"),
        ({"outcome": None, "funnel": ["won", "bought"], "cluster": False}, "compare estimate"),
        ({"outcome": "stars", "scores": True}, "compare estimate"),
        ({"outcome": "stars", "cluster": False}, "compare estimate"),
        ({"sample_weight": "w", "cluster": False}, "compare estimate"),
    ],
    ids=repr,
)
def test_sections_equal_verbs(kind, options, verbs, tmp_path):
    data = write_source(kind, build_event_log(), tmp_path)
    assert_sections_equal_verbs(data, ARMS | options, verbs)


def test_inferred_cluster_widens_headline_and_skips_row_level_verbs():
    log = build_event_log()
    page = tb.report(log, **ARMS, time="day", future=10)
    assert page.opening_sentences[0] == tb.compare(log, **ARMS, time="day").build_summary().headline
    assert all("clusters" in result.table.columns for result in page.results.values())
    assert "no section from changes, track and forecast" in " ".join(page.notes)


@pytest.mark.parametrize(("rows_per_time", "has_streaks"), [(1, True), (20, False)])
def test_streaks_need_times_that_order_the_rows(rows_per_time, has_streaks):
    indices = np.arange(400)
    log = pl.DataFrame({"step": indices // rows_per_time, "won": (indices + 5) % 20 < 10})
    assert ("streaks" in tb.report(log, outcome="won", time="step").results) == has_streaks
    assert "streaks" in tb.report(log, outcome="won", time="step", include="streaks").results


def test_pgn_file_gives_ratings_without_options(tmp_path):
    games = [("Ann", "Bob", "1-0"), ("Bob", "Cy", "1/2-1/2"), ("Cy", "Ann", "0-1")] * 4
    (path := tmp_path / "games.pgn").write_text(
        "".join(
            f'[White "{white}"]\n[Black "{black}"]\n[Result "{result}"]\n\n1. e4 e5 {result}\n\n'
            for white, black, result in games
        )
    )
    page = assert_sections_equal_verbs(path, {}, "ratings")
    assert page.opening_sentences[0].startswith("Ann has the highest rating")


def test_many_clustered_groups_are_ranked():
    assert_sections_equal_verbs(build_event_log(arm_count=8), ARMS, "rank estimate")


@pytest.mark.parametrize("options", [{}, {"pair": "item"}, {"lower_is_better": True}], ids=repr)
def test_many_groups_with_shared_items_are_ranked_in_pairs(options):
    log = build_event_log(rows_per_user=8, user_count=30).rename({"user_id": "item"})
    log = log.with_columns(arm=pl.int_range(pl.len()) % 8)
    page = assert_sections_equal_verbs(log, ARMS | options, "rank estimate")
    assert page.results["estimate"].cluster == "item"


def test_labeled_files_are_groups(tmp_path):
    paths = {"old": tmp_path / "a.csv", "new": tmp_path / "b.csv"}
    for index, path in enumerate(paths.values()):
        build_event_log(rows_per_user=1).filter(arm=f"arm {index}").write_csv(path)
    page = assert_sections_equal_verbs(paths, {"outcome": "won"}, "compare estimate")
    assert f"old={paths['old']} new={paths['new']}" in page


def test_split_mismatch_leads():
    page = tb.report("A=100/1000 B=150/1500", split="1:1")
    assert page.opening_sentences[0] == page.results["compare"].split_sentence
    assert '<section id="answer" class="alert"' in page
    assert "mismatch" in page.list_findings()
    assert 'class="alert"' not in tb.report("A=100/1000 B=150/1010", split="1:1")


def test_expected_with_groups_points_to_split():
    with pytest.raises(tb.InputError, match="--split 1:1"):
        tb.report("A=100/1000 B=150/1000", expected=[1, 1])
    assert "fair" in tb.report("A=100/1000 B=150/1000", expected=0.1, include="fair").results


def build_games(first_column, second_column, outcome_column):
    rng = np.random.default_rng(2)
    players = np.array([rng.choice(list("abcd"), 2, replace=False) for _ in range(80)])
    winners = players[np.arange(80), rng.integers(0, 2, 80)]
    return pl.DataFrame(
        {first_column: players[:, 0], second_column: players[:, 1], outcome_column: winners}
    )


@pytest.mark.parametrize("kind", ["csv", "duckdb"])
@pytest.mark.parametrize(
    ("columns", "options", "verb"),
    [
        (("model_a", "model_b", "winner"), {}, "ratings"),
        (("x", "y", "z"), {"players": "x,y", "outcome": "z", "advantage": True}, "ratings"),
        (("model_a", "model_b", "winner"), {"outcome": "winner"}, "estimate"),
        (("actual", "other", "predicted"), {}, "confusion"),
        (("x", "y", "z"), {"actual": "x", "predicted": "z", "success": "a"}, "confusion"),
    ],
)
def test_label_pairs_give_their_own_section(kind, columns, options, verb, tmp_path):
    assert_sections_equal_verbs(write_source(kind, build_games(*columns), tmp_path), options, verb)


def test_stream_is_read_once_while_columns_are_inspected():
    games = build_games("white", "black", "winner").write_csv().encode()
    assert list(tb.report(io.BytesIO(games)).results) == ["ratings"]
    page = tb.report(io.BytesIO(b"result\nwin\nloss\nwin\n"))
    assert page.results["estimate"].table["trials"].to_list() == [3]


def test_ratings_reject_options_of_other_sections():
    games = build_games("white", "black", "winner")
    for options in {"margin": 0.1}, {"include": "changes"}:
        with pytest.raises(tb.InputError, match=next(iter(options))):
            tb.report(games, advantage=True, **options)


def test_streaky_log_is_mentioned_in_opening():
    log = pl.DataFrame({"n": range(400), "won": ([True] * 4 + [False] * 4) * 50})
    options = {"outcome": "won", "time": "n"}
    page = assert_sections_equal_verbs(log, options, "estimate changes track streaks")
    assert page.results["streaks"].build_summary().headline in page.opening_sentences
    assert "streaky" in page.list_findings()
